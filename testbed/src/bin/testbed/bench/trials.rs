//! What is done to a contender, and which figures come of it.

use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result};
use testbed::Request;

use super::Contender;
use super::figures::{Figure, median};
use super::objects::{Ask, OTHER};
use super::stage::{Audit, Setting, Stage};
use super::usage::{self, Meter};

/// Snapshots whose requests are counted.
pub const COUNTED: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Measure {
    /// Idle memory, and the time that one snapshot takes
    Quiet,
    /// Creates and deletes per second, CPU per snapshot, and fairness between namespaces
    Burst,
    /// API requests per snapshot
    Requests,
    /// Memory, restart and CPU per snapshot among many finished snapshots
    Scale,
}

/// `None` is a figure that this system cannot give.
pub type Figures = Vec<(Figure, Option<f64>)>;

impl Measure {
    pub fn run(self, setting: &Setting) -> Result<Figures> {
        match self {
            Self::Quiet => quiet(setting),
            Self::Burst => burst(setting),
            Self::Requests => requests(setting),
            Self::Scale => scale(setting),
        }
    }

    /// Such a trial spends minutes waiting for the contender's own rate limit, so several can share the machine.
    pub fn only_waits(self, contender: Contender) -> bool {
        contender.is_throttled() && matches!(self, Self::Burst | Self::Requests)
    }
}

fn quiet(setting: &Setting) -> Result<Figures> {
    let mut stage = Stage::new(setting, &setting.seeds.bare, Audit::Off)?;
    stage.launch()?;
    let idle = usage::resident(&stage.programs);

    // A rate limit needs time to fill up again before the cluster counts as quiet.
    let (singles, rest) = match setting.contender.is_throttled() {
        true => (setting.options.singles.min(3), Duration::from_secs(3)),
        false => (setting.options.singles, Duration::from_millis(100)),
    };
    let mut times = Vec::new();
    for ask in series(setting, "single", singles) {
        sleep(rest);
        let (asked, ready) = stage.single(ask)?;
        times.push((ready - asked).as_secs_f64() * 1000.0);
    }
    Ok(vec![(Figure::Latency, median(&times)), (Figure::IdleMemory, idle)])
}

fn burst(setting: &Setting) -> Result<Figures> {
    let options = setting.options;
    let count = if setting.contender.is_throttled() { options.throttled_burst } else { options.burst };
    let count = count.min(setting.seeds.claims);
    let mut stage = Stage::new(setting, &setting.seeds.bare, Audit::Off)?;
    stage.launch()?;
    let meters = [Meter::start(&stage.programs), Meter::start(&stage.cluster.programs())];

    let (mut asks, latecomer) = (series(setting, "burst", count), [Ask::other("latecomer")]);
    let asked = stage.ask(&asks)?;
    stage.ask(&latecomer)?;
    asks.extend(latecomer.clone());
    let creating = stage.created(&asks, asked)?;
    let ahead = {
        let seen = stage.observer.seen();
        asks.iter().filter(|ask| seen.ready(ask) < seen.ready(&latecomer[0])).count()
    };
    stage.settle()?;
    let deleting = stage.delete(&asks)?;
    stage.settle()?;

    Ok(vec![
        (Figure::Creates, Some(asks.len() as f64 / creating.as_secs_f64())),
        (Figure::Deletes, Some(asks.len() as f64 / deleting.as_secs_f64())),
        (Figure::Cpu, meters[0].each(asks.len())),
        (Figure::ControlPlaneCpu, meters[1].each(asks.len())),
        (Figure::Ahead, Some(100.0 * ahead as f64 / count as f64)),
    ])
}

fn requests(setting: &Setting) -> Result<Figures> {
    let mut stage = Stage::new(setting, &setting.seeds.bare, Audit::On)?;
    stage.launch()?;
    let work = || -> Vec<Request> { stage.cluster.audit().into_iter().filter(Request::is_work).collect() };
    // Longer than a first retry takes to come.
    let quiet = || stage.steady(Duration::from_millis(1200), || work().len() as f64, 0.0);
    quiet()?;
    let before = work().len();

    let asks = series(setting, "counted", COUNTED.min(setting.seeds.claims));
    stage.created(&asks, stage.ask(&asks)?)?;
    quiet()?;
    stage.delete(&asks)?;
    quiet()?;

    let requests = work().split_off(before);
    let refused = requests.iter().filter(|request| request.code >= 400).count();
    let each = |count: usize| Some(count as f64 / asks.len() as f64);
    Ok(vec![(Figure::Requests, each(requests.len())), (Figure::Refused, each(refused))])
}

fn scale(setting: &Setting) -> Result<Figures> {
    let mut stage = Stage::new(setting, &setting.seeds.large, Audit::On)?;
    let (paged, cached) = (stage.list("limit=500")?, stage.list("resourceVersion=0")?);
    let restart = stage.launch()?;
    let mut figures = vec![
        (Figure::PeakMemory, usage::peak(&stage.programs)),
        (Figure::Restart, Some(restart.as_secs_f64())),
        (Figure::PagedList, Some(paged.as_secs_f64())),
        (Figure::CachedList, Some(cached.as_secs_f64())),
        (Figure::RestartWrites, Some(writes_to_finished(&stage)? as f64)),
    ];
    // The floor keeps nothing that could grow, and default upstream is the same code as tuned.
    if !matches!(setting.contender, Contender::Floor | Contender::Upstream) {
        figures.push((Figure::CpuWhenLarge, cpu_per_create(setting, stage)?));
        let mut stage = Stage::new(setting, &setting.seeds.small, Audit::On)?;
        stage.launch()?;
        figures.push((Figure::CpuWhenSmall, cpu_per_create(setting, stage)?));
    }
    Ok(figures)
}

/// Every write, events included, that is not about the one new snapshot.
fn writes_to_finished(stage: &Stage) -> Result<usize> {
    let new = stage.cluster.api.within(OTHER).list(testbed::Kind::Snapshot).pop().context("the new snapshot")?;
    let uid = new["metadata"]["uid"].as_str().context("its uid")?;
    let stray = |request: &Request| request.is_write() && request.namespace != OTHER && !request.name.contains(uid);
    Ok(stage.cluster.audit().into_iter().filter(stray).count())
}

fn cpu_per_create(setting: &Setting, stage: Stage) -> Result<Option<f64>> {
    let asks = series(setting, "more", setting.options.growth_burst.min(setting.seeds.claims));
    let meter = Meter::start(&stage.programs);
    stage.created(&asks, stage.ask(&asks)?)?;
    stage.settle()?;
    Ok(meter.each(asks.len()))
}

fn series(setting: &Setting, name: &str, count: usize) -> Vec<Ask> {
    (0..count).map(|number| Ask::busy(name, number, setting.seeds.claims)).collect()
}
