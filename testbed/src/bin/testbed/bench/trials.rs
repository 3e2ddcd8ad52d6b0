//! The steps of each kind of trial, and the figures that it yields.

use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result};
use testbed::Request;

use super::contender::Contender;
use super::environment::{Audit, Environment, TrialConfig};
use super::figures::{Figure, Figures, median};
use super::measure::Measure;
use super::objects::{OTHER_NAMESPACE, SnapshotRequest};
use super::usage::{self, CpuMeter};

pub const AUDITED_SNAPSHOTS: usize = 20;

pub fn run(measure: Measure, config: &TrialConfig) -> Result<Figures> {
    match measure {
        Measure::Quiet => quiet(config),
        Measure::Burst => burst(config),
        Measure::Requests => requests(config),
        Measure::Scale => scale(config),
    }
}

fn quiet(config: &TrialConfig) -> Result<Figures> {
    let mut env = Environment::new(config, &config.seeds.pvcs_only, Audit::Off)?;
    env.start_contender()?;
    let idle = usage::resident_mib(&env.programs);

    // A rate limit needs time to fill up again before the cluster counts as quiet.
    let (singles, rest) = match config.contender.is_throttled() {
        true => (config.options.singles.min(3), Duration::from_secs(3)),
        false => (config.options.singles, Duration::from_millis(100)),
    };
    let mut times = Vec::new();
    for request in numbered_requests(config, "single", singles) {
        sleep(rest);
        let (requested_at, ready) = env.take_snapshot(request)?;
        times.push((ready - requested_at).as_secs_f64() * 1000.0);
    }
    Ok(vec![(Figure::Latency, median(&times)), (Figure::IdleMemory, idle)])
}

fn burst(config: &TrialConfig) -> Result<Figures> {
    let options = config.options;
    let count = if config.contender.is_throttled() { options.throttled_burst } else { options.burst };
    let count = count.min(config.seeds.pvcs);
    let mut env = Environment::new(config, &config.seeds.pvcs_only, Audit::Off)?;
    env.start_contender()?;
    let meters = [CpuMeter::start(&env.programs), CpuMeter::start(&env.cluster.programs())];

    let (mut requests, latecomer) = (numbered_requests(config, "burst", count), [SnapshotRequest::other("latecomer")]);
    let requested_at = env.create(&requests)?;
    env.create(&latecomer)?;
    requests.extend(latecomer.clone());
    let creating = env.wait_created(&requests, requested_at)?;
    let ahead = {
        let seen = env.observer.observations();
        requests.iter().filter(|request| seen.ready(request) < seen.ready(&latecomer[0])).count()
    };
    env.wait_until_idle()?;
    let deleting = env.delete(&requests)?;
    env.wait_until_idle()?;

    Ok(vec![
        (Figure::Creates, Some(requests.len() as f64 / creating.as_secs_f64())),
        (Figure::Deletes, Some(requests.len() as f64 / deleting.as_secs_f64())),
        (Figure::Cpu, meters[0].per_snapshot(requests.len())),
        (Figure::ControlPlaneCpu, meters[1].per_snapshot(requests.len())),
        (Figure::Ahead, Some(100.0 * ahead as f64 / count as f64)),
    ])
}

fn requests(config: &TrialConfig) -> Result<Figures> {
    let mut env = Environment::new(config, &config.seeds.pvcs_only, Audit::On)?;
    env.start_contender()?;
    let work = || -> Vec<Request> { env.cluster.audit().into_iter().filter(Request::is_work).collect() };
    // The period is longer than the delay before a first retry.
    let quiet = || env.wait_until_steady(Duration::from_millis(1200), || work().len() as f64, 0.0);
    quiet()?;
    let before = work().len();

    let requests = numbered_requests(config, "counted", AUDITED_SNAPSHOTS.min(config.seeds.pvcs));
    env.wait_created(&requests, env.create(&requests)?)?;
    quiet()?;
    env.delete(&requests)?;
    quiet()?;

    let audited = work().split_off(before);
    let refused = audited.iter().filter(|request| request.code >= 400).count();
    let each = |count: usize| Some(count as f64 / requests.len() as f64);
    Ok(vec![(Figure::Requests, each(audited.len())), (Figure::Refused, each(refused))])
}

fn scale(config: &TrialConfig) -> Result<Figures> {
    let mut env = Environment::new(config, &config.seeds.large, Audit::On)?;
    let (paged, cached) = (env.list("limit=500")?, env.list("resourceVersion=0")?);
    let restart = env.start_contender()?;
    let mut figures = vec![
        (Figure::PeakMemory, usage::peak_mib(&env.programs)),
        (Figure::Restart, Some(restart.as_secs_f64())),
        (Figure::PagedList, Some(paged.as_secs_f64())),
        (Figure::CachedList, Some(cached.as_secs_f64())),
        (Figure::RestartWrites, Some(writes_to_finished(&env)? as f64)),
    ];
    // The floor keeps nothing that could grow, and default upstream is the same code as tuned.
    if !matches!(config.contender, Contender::Floor | Contender::Upstream) {
        figures.push((Figure::CpuWhenLarge, cpu_per_create(config, env)?));
        let mut env = Environment::new(config, &config.seeds.small, Audit::On)?;
        env.start_contender()?;
        figures.push((Figure::CpuWhenSmall, cpu_per_create(config, env)?));
    }
    Ok(figures)
}

/// Counts the writes, events included, that are not about the one new snapshot.
fn writes_to_finished(env: &Environment) -> Result<usize> {
    let new =
        env.cluster.api.within(OTHER_NAMESPACE).list(testbed::Kind::Snapshot).pop().context("the new snapshot")?;
    let uid = new["metadata"]["uid"].as_str().context("its uid")?;
    let stray =
        |request: &Request| request.is_write() && request.namespace != OTHER_NAMESPACE && !request.name.contains(uid);
    Ok(env.cluster.audit().into_iter().filter(stray).count())
}

fn cpu_per_create(config: &TrialConfig, env: Environment) -> Result<Option<f64>> {
    let requests = numbered_requests(config, "more", config.options.growth_burst.min(config.seeds.pvcs));
    let meter = CpuMeter::start(&env.programs);
    env.wait_created(&requests, env.create(&requests)?)?;
    env.wait_until_idle()?;
    Ok(meter.per_snapshot(requests.len()))
}

fn numbered_requests(config: &TrialConfig, name: &str, count: usize) -> Vec<SnapshotRequest> {
    (0..count).map(|number| SnapshotRequest::busy(name, number, config.seeds.pvcs)).collect()
}
