//! A fresh control plane, a driver and one contender, with the user's actions that are the same for all.

use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use indicatif::MultiProgress;
use serde_json::Value;
use testbed::{Client, Cluster, Driver, Kind, Program, Role, User, until_within};
use tokio::runtime::Runtime;

use super::contender::Contender;
use super::objects::*;
use super::observer::{Observations, Observer};
use super::options::Options;
use super::progress::bar;
use super::seed::Seeds;
use super::{command, usage};

/// The user has more requests in flight during a burst than any contender, so that the user is never the limit.
pub const USER_CONCURRENCY: usize = 128;
/// Times come from the observer's watches, so this adds nothing to them.
const POLL: Duration = Duration::from_millis(50);
const QUIET: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
pub struct TrialConfig<'a> {
    pub options: &'a Options,
    pub seeds: &'a Seeds,
    pub contender: Contender,
    pub bars: &'a MultiProgress,
}

/// Whether the API server logs the contender's requests, which slows it.
#[derive(PartialEq)]
pub enum Audit {
    On,
    Off,
}

pub struct Environment<'a> {
    config: TrialConfig<'a>,
    accounts: Vec<(Role, User)>,
    /// How often the contender has been replaced. It keeps the names of snapshots apart.
    turn: usize,
    pub programs: Vec<Program>,
    pub observer: Observer,
    client: Client,
    runtime: Runtime,
    pub driver: Driver,
    pub cluster: Cluster,
}

impl<'a> Environment<'a> {
    /// Sets up everything but the contender's processes.
    pub fn new(config: &TrialConfig<'a>, seed: &Path, audit: Audit) -> Result<Self> {
        let (audit, saved) = (audit == Audit::On, Some(seed.to_owned()));
        let cluster = Cluster::start(testbed::Options { audit, saved, realistic: true, ..Default::default() });
        let driver = Driver::in_memory(DRIVER, cluster.folder());
        config.seeds.one_request_per_pvc().for_each(|request| driver.add_volume(&pv_name(&request.pvc)));

        let account = |role: Role| {
            let user = cluster.service_account("default", role.name());
            cluster.grant(&user, &role.rules());
            (role, user)
        };
        let accounts = [Role::Standalone, Role::Controller, Role::Sidecar].map(account).into();
        // Until its watch cache of a kind is full, the API server refuses such a list.
        for kind in [Kind::Snapshot, Kind::Content] {
            let path = format!("{}?resourceVersion=0&fieldSelector=metadata.name=none", kind.collection(""));
            let limit = Duration::from_secs(config.options.deadline as u64);
            until_within(limit, "the watch cache is full", || cluster.api.request("GET", &path, Value::Null).is_ok());
        }

        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let client = runtime.block_on(Client::connect(cluster.kubeconfig()))?;
        let observer = runtime.block_on(Observer::start(&client))?;
        Ok(Self {
            config: *config,
            accounts,
            turn: 0,
            programs: Vec::new(),
            observer,
            client,
            runtime,
            driver,
            cluster,
        })
    }

    /// Kills the processes that run, and makes `contender` the one to start next.
    pub fn replace_contender(&mut self, contender: Contender) {
        self.programs.drain(..).for_each(|program| program.kill());
        (self.config.contender, self.turn) = (contender, self.turn + 1);
    }

    pub fn spawn_contender(&mut self, flags: &[&str]) -> Result<()> {
        let TrialConfig { contender, options, .. } = self.config;
        for (role, user) in self.accounts.iter().filter(|(role, _)| contender.roles().contains(role)) {
            let mut command = command::build(contender, *role, options)?;
            command.args(flags).arg(format!("--kubeconfig={}", user.kubeconfig.display()));
            let socket = self.driver.socket().display();
            command.args((*role != Role::Controller).then(|| format!("--csi-address={socket}")));
            let log = self.cluster.folder().join(format!("{}-{}.log", role.name(), self.turn));
            self.programs.push(Program::start(command, &log));
        }
        Ok(())
    }

    /// Starts the contender and asks for a snapshot at once. Returns how long that took to be ready, and to be finished.
    pub fn start_contender(&mut self, flags: &[&str]) -> Result<(Duration, Duration)> {
        let started = Instant::now();
        self.spawn_contender(flags)?;
        let (requested_at, ready) = self.take_snapshot(self.first_request())?;
        let finished: Instant = requested_at + self.wait_created(&[self.first_request()], requested_at)?;
        self.wait_until_idle()?;
        Ok((ready - started, finished - started))
    }

    /// Waits until processes that do not have their Lease have done all that they do without it.
    pub fn wait_until_standby(&self) -> Result<()> {
        let message = if self.config.contender.is_upstream() { "acquire leader lease" } else { "caches are filled" };
        for program in &self.programs {
            until_within(self.deadline(), "the standby has started", || program.log().contains(message));
        }
        self.wait_until_idle()
    }

    /// The snapshot that shows that this turn's contender has started.
    pub fn first_request(&self) -> SnapshotRequest {
        SnapshotRequest::other(&format!("first-{}", self.turn))
    }

    /// Up to `count` snapshots, each of its own PVC.
    pub fn numbered_requests(&self, name: &str, count: usize) -> Vec<SnapshotRequest> {
        let (prefix, pvcs) = (format!("{name}-{}", self.turn), self.config.seeds.pvcs);
        (0..count.min(pvcs)).map(|number| SnapshotRequest::busy(&prefix, number, pvcs)).collect()
    }

    /// Waits until this many snapshots are ready, whatever their names, and returns when the last one was.
    pub fn wait_for_ready(&self, count: usize) -> Instant {
        until_within(self.deadline(), "the members are ready", || self.observer.observations().nth_ready(count))
    }

    /// Takes one snapshot. Returns when it was asked for and when it was ready.
    pub fn take_snapshot(&self, request: SnapshotRequest) -> Result<(Instant, Instant)> {
        let requests = [request];
        let requested_at = self.create(&requests)?;
        self.wait_created(&requests, requested_at)?;
        Ok((requested_at, self.wait("ready", &requests, Observations::ready)?))
    }

    /// Creates the snapshots' objects, and returns when that began.
    pub fn create(&self, requests: &[SnapshotRequest]) -> Result<Instant> {
        self.send_all(
            "POST",
            requests.iter().map(|request| (Kind::Snapshot.collection(request.namespace), request.snapshot())),
        )
    }

    /// Waits for every write of these creates, and returns how long they took.
    pub fn wait_created(&self, requests: &[SnapshotRequest], requested_at: Instant) -> Result<Duration> {
        Ok(self.wait("created", requests, |seen, request| seen.created(request, requested_at))? - requested_at)
    }

    /// Deletes the snapshots, and returns how long it took until they and their contents were gone.
    pub fn delete(&self, requests: &[SnapshotRequest]) -> Result<Duration> {
        let stored = self.driver.snapshots().len();
        let deletes =
            requests.iter().map(|request| (Kind::Snapshot.path(request.namespace, &request.name), Value::Null));
        let requested_at = self.send_all("DELETE", deletes)?;
        let gone = self.wait("deleted", requests, Observations::deleted)?;
        let removed = stored - self.driver.snapshots().len();
        ensure!(removed == requests.len(), "{} snapshots were deleted, and {removed} left the storage", requests.len());
        Ok(gone - requested_at)
    }

    /// Returns how long the watch cache takes to list all snapshots, contents, PVCs and PVs, in parallel.
    pub fn list(&self) -> Result<Duration> {
        let list =
            async |kind: Kind| Ok(self.client.read(&format!("{}?resourceVersion=0", kind.collection(""))).await?);
        let started = Instant::now();
        self.with_deadline(try_join_all([Kind::Snapshot, Kind::Content, Kind::Pvc, Kind::Volume].map(list)))?;
        Ok(started.elapsed())
    }

    /// Waits until the contender uses almost no CPU, so that its deferred work is counted too.
    pub fn wait_until_idle(&self) -> Result<()> {
        self.wait_until_steady(QUIET, || usage::cpu_millis(&self.programs).unwrap_or_default(), 10.0)
    }

    /// Waits for a period in which a counter grows by no more than `slack`.
    pub fn wait_until_steady(&self, period: Duration, counter: impl Fn() -> f64, slack: f64) -> Result<()> {
        let started = Instant::now();
        loop {
            let before = counter();
            sleep(period);
            if counter() - before <= slack {
                return Ok(());
            }
            ensure!(started.elapsed() < self.deadline(), "still busy after {:?}", self.deadline());
        }
    }

    fn send_all(&self, method: &str, requests: impl Iterator<Item = (String, Value)>) -> Result<Instant> {
        let started = Instant::now();
        let sends =
            stream::iter(requests).map(async |(path, body)| Ok(send(&self.client, method, &path, &body).await?));
        self.with_deadline(sends.buffer_unordered(USER_CONCURRENCY).try_collect::<()>())?;
        Ok(started)
    }

    /// Waits until every snapshot has reached the milestone, and returns when the last one did.
    fn wait(
        &self,
        what: &str,
        requests: &[SnapshotRequest],
        milestone: impl Fn(&Observations, &SnapshotRequest) -> Option<Instant>,
    ) -> Result<Instant> {
        let started = Instant::now();
        let progress = bar(&format!("{}: {what}", self.config.contender.label()), requests.len());
        let progress = self.config.bars.add(progress.with_finish(indicatif::ProgressFinish::AndClear));
        loop {
            let mut seen = self.observer.observations();
            if let Some(failure) = seen.failure.take() {
                return Err(failure);
            }
            let times: Vec<_> = requests.iter().filter_map(|request| milestone(&seen, request)).collect();
            drop(seen);
            progress.set_position(times.len() as u64);
            if times.len() == requests.len() {
                return Ok(times.into_iter().max().unwrap_or(started));
            }
            if started.elapsed() > self.deadline() || !self.programs.iter().all(Program::is_running) {
                let logs: String = self.programs.iter().map(Program::tail).collect();
                bail!("{} of {} {what} after {:.0?}\n{logs}", times.len(), requests.len(), started.elapsed());
            }
            sleep(POLL);
        }
    }

    fn with_deadline<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.runtime.block_on(async { tokio::time::timeout(self.deadline(), work).await })?
    }

    fn deadline(&self) -> Duration {
        Duration::from_secs(self.config.options.deadline as u64)
    }
}
