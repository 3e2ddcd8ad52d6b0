//! A fresh control plane, a driver and one contender, with the user's actions that are the same for all.

use std::path::Path;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use indicatif::MultiProgress;
use serde_json::Value;
use testbed::{Client, Cluster, Driver, Kind, Program, Role};
use tokio::runtime::Runtime;

use super::objects::*;
use super::observer::{Observer, Seen};
use super::{Contender, Options, Seeds, bar, usage};

/// Requests that the user has in flight during a burst: more than any contender, so that the user is never the limit.
pub const USER_CONCURRENCY: usize = 128;
/// Times come from the observer's watches, so this adds nothing to them.
const POLL: Duration = Duration::from_millis(50);
const QUIET: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
pub struct Setting<'a> {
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

pub struct Stage<'a> {
    setting: Setting<'a>,
    commands: Vec<Command>,
    pub programs: Vec<Program>,
    pub observer: Observer,
    client: Client,
    runtime: Runtime,
    pub driver: Driver,
    pub cluster: Cluster,
}

impl<'a> Stage<'a> {
    /// Sets up everything but the contender's processes.
    pub fn new(setting: &Setting<'a>, seed: &Path, audit: Audit) -> Result<Self> {
        let (audit, saved) = (audit == Audit::On, Some(seed.to_owned()));
        let cluster = Cluster::start(testbed::Options { audit, saved, realistic: true, ..Default::default() });
        let driver = Driver::in_memory(DRIVER, cluster.folder());
        setting.seeds.one_ask_per_claim().for_each(|ask| driver.add_volume(&volume(&ask.claim)));

        let mut commands = Vec::new();
        for &role in setting.contender.roles() {
            let user = cluster.service_account("default", role.name());
            cluster.grant(&user, &role.rules());
            let mut command = setting.contender.command(role, setting.options)?;
            command.arg(format!("--kubeconfig={}", user.kubeconfig.display()));
            command.args((role != Role::Controller).then(|| format!("--csi-address={}", driver.socket().display())));
            commands.push(command);
        }

        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let client = runtime.block_on(Client::connect(cluster.kubeconfig()))?;
        let observer = runtime.block_on(Observer::start(&client))?;
        Ok(Self { setting: *setting, commands, programs: Vec::new(), observer, client, runtime, driver, cluster })
    }

    /// Starts the contender and asks for a snapshot at once. Returns how long it took to be ready.
    pub fn launch(&mut self) -> Result<Duration> {
        let started = Instant::now();
        for (number, command) in self.commands.drain(..).enumerate() {
            self.programs.push(Program::start(command, &self.cluster.folder().join(format!("contender-{number}.log"))));
        }
        let ready = self.single(Ask::other("first"))?.1;
        self.settle()?;
        Ok(ready - started)
    }

    /// Takes one snapshot. Returns when it was asked for and when it was ready.
    pub fn single(&self, ask: Ask) -> Result<(Instant, Instant)> {
        let asks = [ask];
        let asked = self.ask(&asks)?;
        self.created(&asks, asked)?;
        Ok((asked, self.wait("ready", &asks, Seen::ready)?))
    }

    /// Creates the snapshots' objects, and returns when that began.
    pub fn ask(&self, asks: &[Ask]) -> Result<Instant> {
        self.send_all("POST", asks.iter().map(|ask| (Kind::Snapshot.collection(ask.namespace), ask.snapshot())))
    }

    /// Waits for every write of these creates, and returns how long they took.
    pub fn created(&self, asks: &[Ask], asked: Instant) -> Result<Duration> {
        Ok(self.wait("created", asks, |seen, ask| seen.created(ask, asked))? - asked)
    }

    /// Deletes the snapshots, and returns how long it took until they and their contents were gone.
    pub fn delete(&self, asks: &[Ask]) -> Result<Duration> {
        let stored = self.driver.snapshots().len();
        let requests = asks.iter().map(|ask| (Kind::Snapshot.path(ask.namespace, &ask.name), Value::Null));
        let asked = self.send_all("DELETE", requests)?;
        let gone = self.wait("deleted", asks, Seen::deleted)?;
        let removed = stored - self.driver.snapshots().len();
        ensure!(removed == asks.len(), "{} snapshots were deleted, and {removed} left the storage", asks.len());
        Ok(gone - asked)
    }

    /// How long it takes to fetch all snapshots, contents, claims and volumes, the four kinds side by side.
    pub fn list(&self, query: &str) -> Result<Duration> {
        let pages = async |kind: Kind| {
            let mut token = String::new();
            loop {
                let path = format!("{}?{query}&continue={token}", kind.collection(""));
                token = self.client.request::<Slim>("GET", &path, &Value::Null).await?.metadata.r#continue;
                if token.is_empty() {
                    return Ok(());
                }
            }
        };
        let started = Instant::now();
        self.in_time(try_join_all([Kind::Snapshot, Kind::Content, Kind::Claim, Kind::Volume].map(pages)))?;
        Ok(started.elapsed())
    }

    /// Waits until the contender has all but stopped using the CPU, so that work it put off is counted too.
    pub fn settle(&self) -> Result<()> {
        self.steady(QUIET, || usage::cpu(&self.programs).unwrap_or_default(), 10.0)
    }

    /// Waits for a period in which a counter grows by no more than `slack`.
    pub fn steady(&self, period: Duration, counter: impl Fn() -> f64, slack: f64) -> Result<()> {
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
        self.in_time(sends.buffer_unordered(USER_CONCURRENCY).try_collect::<()>())?;
        Ok(started)
    }

    /// The latest of the times at which the snapshots reached a stage.
    fn wait(&self, what: &str, asks: &[Ask], stage: impl Fn(&Seen, &Ask) -> Option<Instant>) -> Result<Instant> {
        let started = Instant::now();
        let progress = bar(&format!("{}: {what}", self.setting.contender.label()), asks.len());
        let progress = self.setting.bars.add(progress.with_finish(indicatif::ProgressFinish::AndClear));
        loop {
            let mut seen = self.observer.seen();
            if let Some(failure) = seen.failure.take() {
                return Err(failure);
            }
            let times: Vec<_> = asks.iter().filter_map(|ask| stage(&seen, ask)).collect();
            drop(seen);
            progress.set_position(times.len() as u64);
            if times.len() == asks.len() {
                return Ok(times.into_iter().max().unwrap_or(started));
            }
            if started.elapsed() > self.deadline() || !self.programs.iter().all(Program::is_running) {
                let logs: String = self.programs.iter().map(Program::tail).collect();
                bail!("{} of {} {what} after {:.0?}\n{logs}", times.len(), asks.len(), started.elapsed());
            }
            sleep(POLL);
        }
    }

    fn in_time<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.runtime.block_on(async { tokio::time::timeout(self.deadline(), work).await })?
    }

    fn deadline(&self) -> Duration {
        Duration::from_secs(self.setting.options.deadline as u64)
    }
}
