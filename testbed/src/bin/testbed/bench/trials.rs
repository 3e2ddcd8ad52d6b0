//! The steps of each kind of trial, and the figures that it yields.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::json;
use testbed::{Kind, Request};

use super::environment::{Audit, Environment, TrialConfig};
use super::figures::{Figure, Figures, median};
use super::measure::Measure;
use super::objects::{BUSY_NAMESPACE, CLASS, DRIVER, GROUP_SIZE, SnapshotRequest};
use super::scale;
use super::usage::{self, CpuMeter};

pub const AUDITED_SNAPSHOTS: usize = 20;
pub const SLOW_CALL: Duration = Duration::from_secs(2);

/// Each trial starts a control plane of its own, except those that keep one in `shared`.
pub fn run<'a>(measure: Measure, config: &TrialConfig<'a>, shared: &mut Option<Environment<'a>>) -> Result<Figures> {
    match measure {
        Measure::Quiet => quiet(config),
        Measure::Burst => burst(config),
        Measure::Requests => requests(config),
        Measure::SlowDriver => slow_driver(config),
        Measure::Group => group(config),
        Measure::Scale | Measure::LargeScale => scale::run(measure, config, shared),
    }
}

fn quiet(config: &TrialConfig) -> Result<Figures> {
    let mut env = Environment::new(config, &config.seeds.pvcs_only, Audit::Off)?;
    env.start_contender(&[])?;
    let idle = usage::resident_mib(&env.programs);

    // A rate limit needs time to fill up again before the cluster counts as quiet.
    let (singles, rest) = match config.contender.is_throttled() {
        true => (config.options.singles.min(3), Duration::from_secs(3)),
        false => (config.options.singles, Duration::from_millis(100)),
    };
    let mut times = Vec::new();
    for request in env.numbered_requests("single", singles) {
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
    env.start_contender(&[])?;
    let meters = [CpuMeter::start(&env.programs), CpuMeter::start(&env.cluster.programs())];

    let (mut requests, latecomer) = (env.numbered_requests("burst", count), [SnapshotRequest::other("latecomer")]);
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

fn slow_driver(config: &TrialConfig) -> Result<Figures> {
    let mut env = Environment::new(config, &config.seeds.pvcs_only, Audit::Off)?;
    env.start_contender(&[])?;
    env.driver.set(|settings| settings.latency = SLOW_CALL);
    let requests = env.numbered_requests("slow", config.options.slow_burst);
    let creating = env.wait_created(&requests, env.create(&requests)?)?;
    Ok(vec![(Figure::SlowCreates, Some(requests.len() as f64 / creating.as_secs_f64()))])
}

fn group(config: &TrialConfig) -> Result<Figures> {
    let mut env = Environment::new(config, &config.seeds.pvcs_only, Audit::Off)?;
    env.cluster.api.create(Kind::GroupClass, CLASS, json!({"driver": DRIVER, "deletionPolicy": "Delete"}));
    env.start_contender(&["--feature-gates=CSIVolumeGroupSnapshot=true"])?;
    let source = json!({"selector": {"matchLabels": {"app": "app-0"}}});
    let group = json!({"spec": {"source": source, "volumeGroupSnapshotClassName": CLASS}});
    let requested_at = Instant::now();
    env.cluster.api.within(BUSY_NAMESPACE).create(Kind::Group, "group", group);
    // The snapshot that showed the contender's start is ready too.
    let ready = env.wait_for_ready(GROUP_SIZE.min(config.seeds.pvcs) + 1);
    Ok(vec![(Figure::Group, Some((ready - requested_at).as_secs_f64()))])
}

fn requests(config: &TrialConfig) -> Result<Figures> {
    let mut env = Environment::new(config, &config.seeds.pvcs_only, Audit::On)?;
    env.start_contender(&[])?;
    let work = || -> Vec<Request> { env.cluster.audit().into_iter().filter(Request::is_work).collect() };
    // The period is longer than the delay before a first retry.
    let quiet = || env.wait_until_steady(Duration::from_millis(1200), || work().len() as f64, 0.0);
    quiet()?;
    let before = work().len();

    let requests = env.numbered_requests("counted", AUDITED_SNAPSHOTS);
    env.wait_created(&requests, env.create(&requests)?)?;
    quiet()?;
    env.delete(&requests)?;
    quiet()?;

    let audited = work().split_off(before);
    let refused = audited.iter().filter(|request| request.code >= 400).count();
    let each = |count: usize| Some(count as f64 / requests.len() as f64);
    Ok(vec![(Figure::Requests, each(audited.len())), (Figure::Refused, each(refused))])
}
