//! Connects the machine to the API server, the driver and the clock.

mod events;
mod exec;
mod requests;
mod standby;

use std::time::Duration;

use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use kube::Client;
use snapwarden_client::outages::Outages;
use snapwarden_client::watch::WatchMessage;
use snapwarden_csi::Driver;
use snapwarden_engine::{ApiError, Config, Effect, Machine, Metrics, RequestId};
use snapwarden_model::Time;
use snapwarden_model::call::{Outcome, Secrets};
use snapwarden_plan::ExecResult;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use self::events::{Delivery, Outbox};
use self::exec::Sessions;
pub use self::requests::read_secret;
use self::standby::REPORTS;
pub use self::standby::Standby;
use crate::client::ApiServerClock;

/// How long work that has begun may go on after the signal to stop.
const GRACE: Duration = Duration::from_secs(5);
/// How often the gauges are brought up to date while anything changes.
const GAUGE_PERIOD: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Parts {
    pub client: Client,
    pub api_server_clock: ApiServerClock,
    pub driver: Option<Driver>,
    pub config: watch::Receiver<Config>,
    pub metrics: Metrics,
    /// Set once every kind has been listed.
    pub synced: watch::Sender<bool>,
    pub outages: Outages,
    pub stop: CancellationToken,
}

impl Parts {
    /// Starts the watches.
    pub fn stand_by(&self) -> Standby {
        Standby::start(self.client.clone(), self.config.borrow().clone(), self.metrics.clone(), self.outages.clone())
    }
}

enum Finished {
    Request(RequestId, Result<String, ApiError>),
    Secret(RequestId, Result<Secrets, ApiError>),
    Call(RequestId, Outcome),
    Exec(RequestId, ExecResult),
    Event(Delivery),
}

struct Runner {
    machine: Machine,
    client: Client,
    api_server_clock: ApiServerClock,
    driver: Option<Driver>,
    config: Config,
    metrics: Metrics,
    outbox: Outbox,
    sessions: Sessions,
    running: FuturesUnordered<BoxFuture<'static, Finished>>,
    started: Instant,
}

/// Runs until `stop`, and then for as long as it takes to record what is in flight, within a grace period.
pub async fn run(parts: Parts, standby: Standby) {
    let Parts { client, api_server_clock, driver, mut config, metrics, synced, stop, .. } = parts;
    let first = config.borrow_and_update().clone();
    let Standby { mut machine, mut reports, mut watches } = standby;
    machine.set_config(first.clone());
    machine.take_over();
    // Without a driver, this is a channel that never changes.
    let (_unused, never) = watch::channel(false);
    let mut connected = driver.as_ref().map_or(never, Driver::connected);

    let (outbox, running, started) = (Outbox::default(), FuturesUnordered::new(), Instant::now());
    let sessions: Sessions = Sessions::default();
    let mut runner = Runner {
        machine,
        client,
        api_server_clock,
        driver,
        config: first,
        metrics,
        outbox,
        sessions,
        running,
        started,
    };
    runner.set_driver(*connected.borrow_and_update());
    let (mut last_resync, mut next_gauge_update, mut batch) = (Duration::ZERO, None, Vec::new());
    let mut timer = std::pin::pin!(sleep_until(started));

    loop {
        let clock = runner.tick();
        let resync = Some(runner.config.resync).filter(|period| !period.is_zero());
        if resync.is_some_and(|period| clock.saturating_sub(last_resync) >= period) {
            runner.machine.resync();
            last_resync = clock;
        }
        runner.dispatch(clock);
        if runner.machine.is_synced() && !*synced.borrow() {
            tracing::info!("caches are filled");
            synced.send_replace(true);
        }
        next_gauge_update = match next_gauge_update {
            Some(due) if due <= clock => runner.update_gauges().then_some(clock + GAUGE_PERIOD),
            due => due.or(Some(clock + GAUGE_PERIOD)),
        };

        let next_resync = resync.map(|period| last_resync.saturating_add(period));
        let due = [runner.machine.next_timer(), runner.outbox.due(), next_gauge_update, next_resync]
            .into_iter()
            .flatten()
            .min();
        let deadline = due.and_then(|due| started.checked_add(due));
        deadline.into_iter().for_each(|deadline| timer.as_mut().reset(deadline));
        tokio::select! {
            () = stop.cancelled() => break,
            Some(ended) = watches.join_next() => break tracing::error!(?ended, "a watch has ended"),
            Some(finished) = runner.running.next() => runner.take(finished),
            1.. = reports.recv_many(&mut batch, REPORTS) => runner.observe(batch.drain(..)),
            Ok(()) = config.changed() => {
                runner.config = config.borrow_and_update().clone();
                runner.machine.set_config(runner.config.clone());
            }
            Ok(()) = connected.changed() => runner.set_driver(*connected.borrow_and_update()),
            () = &mut timer, if deadline.is_some() => {}
            () = tokio::task::yield_now(), if runner.machine.has_work() => {}
        }
    }
    if tokio::time::timeout(GRACE, runner.drain(&mut reports)).await.is_err() {
        tracing::warn!("stopping with work in flight, which the next start takes up");
    }
    synced.send_replace(false);
    runner.metrics.stand_by();
}

impl Runner {
    fn tick(&mut self) -> Duration {
        let clock = self.started.elapsed();
        self.machine.set_time(clock, Time::now());
        self.machine.set_api_server_time(self.api_server_clock.now());
        clock
    }

    fn set_driver(&mut self, connected: bool) {
        if let Some(driver) = &self.driver {
            self.machine.set_driver(driver.info(), connected);
        }
    }

    fn observe(&mut self, reports: impl Iterator<Item = WatchMessage>) {
        self.tick();
        for WatchMessage { kind, version, watch_event, .. } in reports {
            self.machine.observe(kind, version, watch_event);
        }
    }

    /// Says whether the gauges will need another look even if nothing happens.
    fn update_gauges(&self) -> bool {
        let counts = self.machine.counts();
        self.metrics.publish(&counts);
        !counts.is_still()
    }

    /// Starts what the machine asks for, and then the events that are due.
    fn dispatch(&mut self, clock: Duration) {
        for effect in self.machine.poll() {
            self.start(effect, clock);
        }
        if self.machine.requests_in_flight() > 0 {
            self.outbox.yield_until_after(clock);
        }
        while let Some(outgoing) = self.outbox.pop(clock) {
            self.running.push(outgoing.send(self.client.clone()).map(Finished::Event).boxed());
        }
    }

    fn start(&mut self, effect: Effect, clock: Duration) {
        let client = self.client.clone();
        match effect {
            Effect::Request(request_id, request) => {
                let (version, role) = (self.machine.version_of(request.kind()), self.config.settings.role);
                self.running.push(
                    async move { Finished::Request(request_id, requests::send(&client, request, version, role).await) }
                        .boxed(),
                );
            }
            Effect::ReadSecret(request_id, secret) => {
                self.running.push(
                    async move { Finished::Secret(request_id, requests::read_secret(&client, &secret).await) }.boxed(),
                );
            }
            Effect::Call(request_id, call, secrets) => {
                let Some(driver) = self.driver.clone() else { return };
                let timeout = self.config.timeout;
                self.running.push(
                    async move { Finished::Call(request_id, driver.call(&call, &secrets, timeout).await) }.boxed(),
                );
            }
            Effect::Exec(request_id, exec) => {
                let result = self.sessions.exchange(&client, *exec);
                self.running.push(result.map(move |result| Finished::Exec(request_id, result)).boxed());
            }
            Effect::Event(event) => {
                match event.warning {
                    true => {
                        tracing::warn!(object = %event.about, reason = event.reason, detail = event.message, "event")
                    }
                    false => {
                        tracing::debug!(object = %event.about, reason = event.reason, detail = event.message, "event")
                    }
                }
                let driver = self.driver.as_ref().map(Driver::info);
                let version = self.machine.version_of(event.about.kind);
                let lane = self.machine.namespace_of(&event.about);
                if !self.outbox.push(&event, lane, version, driver.as_ref().map(|driver| &*driver.name), clock) {
                    self.metrics.event_dropped();
                }
            }
        }
    }

    fn take(&mut self, finished: Finished) {
        let clock = self.tick();
        match finished {
            Finished::Request(request_id, reply) => {
                self.outbox.yield_until_after(clock);
                self.machine.replied(request_id, reply.as_deref().map_err(Clone::clone));
            }
            Finished::Secret(request_id, result) => self.machine.secret_read(request_id, result),
            Finished::Call(request_id, outcome) => self.machine.call_returned(request_id, outcome),
            Finished::Exec(request_id, result) => self.machine.exec_returned(request_id, result),
            Finished::Event(delivery) => {
                self.outbox.delivered(&delivery, clock);
                if let Some(error) = delivery.error {
                    tracing::debug!(%error, "cannot raise an event");
                    self.metrics.event_dropped();
                }
            }
        }
    }

    /// Lets the work in flight finish, so that a reply from the driver is still stored, and sends the last events.
    async fn drain(&mut self, reports: &mut mpsc::Receiver<WatchMessage>) {
        self.machine.wind_down();
        loop {
            let clock = self.tick();
            self.dispatch(clock);
            let awaits_list: bool = self.machine.has_early_replies();
            if self.running.is_empty() && self.outbox.is_empty() && !self.machine.has_work() && !awaits_list {
                return;
            }
            let next_event: Instant = self.started + self.outbox.due().unwrap_or(clock);
            let is_idle: bool = self.running.is_empty();
            tokio::select! {
                Some(finished) = self.running.next() => self.take(finished),
                Some(report) = reports.recv(), if awaits_list => self.observe([report].into_iter()),
                () = sleep_until(next_event), if is_idle => {}
            }
        }
    }
}
