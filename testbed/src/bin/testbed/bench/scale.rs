//! The trials on a cluster with many finished snapshots. Such a control plane is slow to start, so the contenders take
//! turns on one, and each deletes the snapshots that it has taken.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::json;
use testbed::{Kind, Request};

use super::contender::Contender;
use super::environment::{Audit, Environment, TrialConfig};
use super::figures::{Figure, Figures};
use super::measure::Measure;
use super::objects::{DRIVER, OTHER_NAMESPACE, SnapshotRequest};
use super::usage::{self, CpuMeter};

/// The retry period is short, so that a takeover's time has little of the election in it.
const ELECTION: [&str; 3] =
    ["--leader-election", "--leader-election-namespace=default", "--leader-election-retry-period=50ms"];

/// `shared` holds the control plane from one trial of a measure to the next. A trial that fails leaves none.
pub fn run<'a>(measure: Measure, config: &TrialConfig<'a>, shared: &mut Option<Environment<'a>>) -> Result<Figures> {
    let (seed, [restart, listing, memory, cpu]) = match measure {
        Measure::Scale => (
            &config.seeds.small,
            [Figure::Restart, Figure::RestartToLastWrite, Figure::PeakMemory, Figure::CpuWhenSmall],
        ),
        _ => (
            &config.seeds.large,
            [Figure::LargeRestart, Figure::LargeRestartToLastWrite, Figure::LargePeakMemory, Figure::CpuWhenLarge],
        ),
    };
    let mut env = shared.take().map_or_else(|| Environment::new(config, seed, Audit::On), Ok)?;
    env.replace_contender(config.contender);
    let audited = env.cluster.audit().len();

    let (ready, finished) = env.start_contender(&[])?;
    let mut figures = vec![(restart, Some(ready.as_secs_f64())), (listing, Some(finished.as_secs_f64()))];
    figures.push((memory, usage::peak_mib(&env.programs)));
    let writes = writes_to_finished(&env, audited)?;
    let more = env.numbered_requests("more", config.options.growth_burst);
    let meter = CpuMeter::start(&env.programs);
    env.wait_created(&more, env.create(&more)?)?;
    env.wait_until_idle()?;
    figures.push((cpu, meter.per_snapshot(more.len())));
    env.delete(&[more, vec![env.first_request()]].concat())?;
    env.wait_until_idle()?;

    if measure == Measure::Scale {
        figures.push((Figure::RestartWrites, Some(writes as f64)));
        env.replace_contender(config.contender);
        figures.push(match config.contender {
            Contender::Floor => (Figure::CachedList, Some(env.list()?.as_secs_f64())),
            _ => (Figure::Takeover, Some(takeover(&mut env)?.as_secs_f64())),
        });
    }
    *shared = Some(env);
    Ok(figures)
}

/// Holds the Leases while the contender starts as a standby. Then it frees them, and asks for a snapshot at once.
fn takeover(env: &mut Environment) -> Result<Duration> {
    let sidecar = format!("external-snapshotter-leader-{}", DRIVER.replace('.', "-"));
    let leases = [sidecar.as_str(), "snapshot-controller-leader"];
    for lease in leases {
        let held = json!({"spec": {"holderIdentity": "benchmark", "leaseDurationSeconds": 3600}});
        env.cluster.api.create(Kind::Lease, lease, held);
    }
    env.spawn_contender(&ELECTION)?;
    env.wait_until_standby()?;

    let freed = Instant::now();
    for lease in leases {
        env.cluster.api.patch(Kind::Lease, lease, json!({"spec": {"holderIdentity": ""}}));
    }
    let ready = env.take_snapshot(env.first_request())?.1;
    env.delete(&[env.first_request()])?;
    env.wait_until_idle()?;
    env.programs.drain(..).for_each(|program| program.kill());
    leases.into_iter().for_each(|lease| env.cluster.api.delete(Kind::Lease, lease));
    Ok(ready - freed)
}

/// Counts the writes, events included, that are not about the one new snapshot. The first `audited` are older.
fn writes_to_finished(env: &Environment, audited: usize) -> Result<usize> {
    let SnapshotRequest { name, .. } = env.first_request();
    let new = env.cluster.api.within(OTHER_NAMESPACE).get(Kind::Snapshot, &name);
    let uid = new["metadata"]["uid"].as_str().context("its uid")?;
    let stray =
        |request: &Request| request.is_write() && request.namespace != OTHER_NAMESPACE && !request.name.contains(uid);
    Ok(env.cluster.audit().into_iter().skip(audited).filter(stray).count())
}
