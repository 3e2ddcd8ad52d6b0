//! The life of `standalone`, `sidecar`, `controller` and `operator`: get ready, wait for the Lease, work, and stop.

use std::future::pending;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use prometheus_client::registry::Registry;
use snapwarden_client::outages::Outages;
use snapwarden_csi as csi;
use snapwarden_engine as engine;
use snapwarden_model::lease;
use snapwarden_plan::Role;
use tokio::signal::unix::Signal;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::admin::health::{Health, Phase};
use crate::admin::{http, metrics};
use crate::config::flags::Options;
use crate::config::reload::Reloader;
use crate::election::{self, Candidate};
use crate::exit::Exit;
use crate::logging::Verbosity;
use crate::{client, crds, runner};

pub async fn run(
    mut options: Options,
    verbosity: Verbosity,
    mut hangup: Signal,
    stop: CancellationToken,
) -> Result<(), Exit> {
    let mut registry = Registry::default();
    let config = watch::Sender::new(options.engine.clone());
    if let Some(path) = options.config_file.take() {
        let reloader = Reloader::start(path, config.clone(), verbosity, &mut registry)?;
        tokio::spawn(async move { reloader.run(&mut hangup).await });
    }
    metrics::register(&mut registry);
    let driver = options.driver.map(|driver| csi::Options {
        socket: driver.socket,
        min_version: driver.min_version,
        timeout: config.borrow().timeout,
        metrics: csi::Metrics::register(&mut registry),
    });
    let election = options.election.map(|options| (options, election::Metrics::register(&mut registry)));
    let health = Arc::new(Health::new(if driver.is_some() { Phase::WaitingForDriver } else { Phase::WaitingForCrds }));
    health.outages.register(&mut registry);
    let api_server_clock = client::ApiServerClock::default();
    let mut parts = runner::Parts {
        client: client::connect(&options.client, api_server_clock.clone()).await.map_err(Exit::failure)?,
        api_server_clock,
        driver: None,
        config: config.subscribe(),
        metrics: engine::Metrics::register(&mut registry, options.engine.settings.role),
        synced: health.synced.clone(),
        outages: health.outages.clone(),
        stop: stop.clone(),
    };
    // The server starts before any wait, so that the probes can say what the process waits for.
    if let Some(options) = options.http {
        http::start(options, registry, health.clone()).await?;
    }

    if let Some(limit) = options.crd_timeout {
        let Some(found) = stop.run_until_cancelled(crds::wait(&parts.client, limit)).await else { return Ok(()) };
        found?;
    }
    let mut supervisor = None;
    if let Some(options) = driver {
        let Some(connected) = stop.run_until_cancelled(csi::Driver::connect(options)).await else { return Ok(()) };
        let (driver, task) = connected.map_err(Exit::failure)?;
        health.driver_connected.get_or_init(|| driver.connected());
        (parts.driver, supervisor) = (Some(driver), Some(task));
    }
    let incompatible_driver = async {
        match supervisor {
            Some(supervisor) => Exit::failure(supervisor.run().await),
            None => pending().await,
        }
    };
    match election {
        Some((options, metrics)) => work_as_leader(parts, &health, incompatible_driver, options, metrics).await,
        None => work(parts.stand_by(), parts, &health, incompatible_driver).await,
    }
}

async fn work_as_leader(
    parts: runner::Parts,
    health: &Health,
    fatal: impl Future<Output = Exit>,
    options: election::Options,
    metrics: election::Metrics,
) -> Result<(), Exit> {
    let mut fatal = pin!(fatal);
    let (driver, limit) = (parts.driver.as_ref(), options.lease);
    let (info, connected) = (driver.map(csi::Driver::info), driver.map(csi::Driver::connected));
    let lease_name = match parts.config.borrow().settings.role {
        Role::Operator => lease::OPERATOR.into(),
        _ => info.as_ref().map_or(lease::CONTROLLER.into(), |info| lease::of_driver(&info.name)),
    };
    let mut candidate = Candidate::new(parts.client.clone(), options, lease_name, metrics);
    loop {
        health.phase.send_replace(Phase::Standby);
        let election = async {
            // A replica that gave up the Lease because it cannot list lets the others try first.
            if health.outages.reason().is_some() {
                sleep(limit).await;
            }
            candidate.acquire(|| can_work(connected.clone(), &health.outages)).await
        };
        let mut standby = parts.stand_by();
        let mut leader = tokio::select! {
            leader = standby.until(election) => leader,
            exit = &mut fatal => return Err(exit),
            () = parts.stop.cancelled() => return Ok(()),
        };
        let term = runner::Parts { stop: parts.stop.child_token(), ..parts.clone() };
        let step_down = term.stop.clone();
        let fatal = async {
            tokio::select! {
                exit = &mut fatal => return exit,
                () = driver_disconnected_for(connected.clone(), limit) => step_down.cancel(),
                () = health.outages.last_for(limit) => {
                    tracing::warn!(reason = health.outages.reason(), "stepping down: a list or watch keeps failing");
                    step_down.cancel();
                }
            }
            pending().await
        };
        // The Lease is renewed until the last call has ended. Once it is lost, there is no time left to finish anything.
        let outcome = tokio::select! {
            biased;
            exit = leader.keep_renewing(&health.renewal_overdue) => return Err(exit),
            outcome = work(standby, term, health, fatal) => outcome,
        };
        let is_orderly_exit = outcome.is_ok() && parts.stop.is_cancelled();
        candidate = leader.step_down(!is_orderly_exit).await;
        health.renewal_overdue.send_replace(None);
        if outcome.is_err() || is_orderly_exit {
            return outcome;
        }
    }
}

/// Returns once every list and watch works and the driver, if this role has one, is connected.
async fn can_work(connected: Option<watch::Receiver<bool>>, outages: &Outages) {
    outages.are_over().await;
    if let Some(mut connected) = connected {
        _ = connected.wait_for(|connected| *connected).await;
    }
}

/// Returns once the driver has been away for `limit`. A leader without a driver would block a replica with one.
async fn driver_disconnected_for(connected: Option<watch::Receiver<bool>>, limit: Duration) {
    if let Some(mut connected) = connected {
        while connected.wait_for(|connected| !connected).await.is_ok() {
            if timeout(limit, connected.wait_for(|connected| *connected)).await.is_err() {
                return tracing::warn!("stepping down: the CSI driver has been away for {limit:?}");
            }
        }
    }
    pending().await
}

/// Runs the engine until a stop is asked for or `fatal` completes, and lets it finish what is in flight.
async fn work(
    standby: runner::Standby,
    parts: runner::Parts,
    health: &Health,
    fatal: impl Future<Output = Exit>,
) -> Result<(), Exit> {
    let stop = parts.stop.clone();
    let mut engine = Box::pin(runner::run(parts, standby));
    health.phase.send_replace(Phase::Working);
    let outcome = tokio::select! {
        biased;
        () = stop.cancelled() => Ok(()),
        exit = fatal => Err(exit),
        () = &mut engine => return if stop.is_cancelled() { Ok(()) } else { Err(Exit::failure("the engine stopped")) },
    };
    health.phase.send_replace(Phase::Stopping);
    stop.cancel();
    engine.await;
    outcome
}
