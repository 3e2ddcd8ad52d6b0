//! How hooks that fail, or cannot run, show in a schedule's `status.behind`.

use snapwarden_model::record::Freeze;
use snapwarden_model::text::ending;
use snapwarden_model::wire::freeze::Failure;
use snapwarden_model::{IndexKey, Key, Schedule, Scope, Time};

use super::{FAILED, THAW_FAILED, check_available, freeze_of};
use crate::schedule::names;
use crate::schedule::run::{self, Turn};
use crate::schedule::series::Series;
use crate::schedule::spec::ValidSpec;
use crate::types::View;

/// In `status.behind`, the output of a hook or a check follows this, and has at most this many characters.
pub(in crate::schedule) const OUTPUT_FOLLOWS: &str = ". Its output ends: ";
pub(in crate::schedule) const MAX_OUTPUT_CHARS: usize = 200;

/// The reason and the message with which `series` is behind, if its hooks cannot run or have failed in the latest run.
pub(in crate::schedule) fn behind(
    view: &View,
    schedule: &Schedule,
    spec: &ValidSpec,
    series: &Series,
    turn: &Turn,
) -> Option<(String, String)> {
    spec.hooks.as_ref()?;
    if let Err(wait) = check_available(view, schedule) {
        return Some((wait.name().into(), wait.to_string()));
    }
    let key: Key = names::snapshot(schedule, series, latest_run(view, schedule, series)?);
    if let Some(freeze) = freeze_of(view, key.clone()).filter(|freeze| freeze.has_result()) {
        let of_hooks = freeze.status.failure.as_ref().filter(|_| !freeze.status.consistent.contains(&key.name));
        let of_thaw = freeze.status.pods.iter().find_map(|pod| pod.failure.as_ref());
        let (reason, failure) = of_hooks.map(|it| (FAILED, it)).or(of_thaw.map(|it| (THAW_FAILED, it)))?;
        return Some((reason.into(), describe(schedule, freeze, failure)));
    }
    if matches!(turn, Turn::Later | Turn::Due(_)) {
        // Hooks that fail in every run keep the schedule behind without a break, so that its alert fires.
        let mut listed = schedule.status.behind.iter().flatten().filter(|it| it.reason == FAILED);
        let entry = listed.find(|it| it.namespace == series.namespace && it.pvc.as_ref() == series.claim_name())?;
        return Some((entry.reason.clone(), entry.message.clone()));
    }
    let snapshot = series.live().find(|snapshot| snapshot.meta.key == key)?;
    Some((FAILED.into(), snapshot.freeze.as_ref()?.failure.clone()?))
}

/// The time of the latest run of `series`. One that has followed a rollback is not in the status, and its SnapshotRollback
/// may be gone. So it is known by its freeze, or by the snapshot that it has taken although the hooks failed.
fn latest_run(view: &View, schedule: &Schedule, series: &Series) -> Option<Time> {
    let in_status: Option<Time> = schedule.status.last_schedule_time;
    let Some(pvc) = series.selected.iter().find(|pvc| pvc.rolled_back.is_some()) else { return in_status };
    let is_own = |(time, key): &(Time, Key)| names::snapshot(schedule, series, *time) == *key;
    let freezes: Vec<&Freeze> = view.find(IndexKey::FreezesOf(pvc.meta.key.clone()));
    let ended = freezes.into_iter().filter(|freeze| freeze.has_result());
    let tried =
        ended.flat_map(|it| it.spec.snapshots.iter().map(|target| (it.spec.scheduled_for, it.snapshot(target))));
    let failed = series.live_entries().filter(|it| it.snapshot.freeze.as_ref().is_some_and(|it| it.failure.is_some()));
    let taken = failed.filter_map(|entry| Some((entry.time?, entry.key().clone())));
    let later = tried.chain(taken).filter(|(time, _)| run::plausible(view, Some(*time)) > in_status);
    later.filter(is_own).map(|(time, _)| time).max().or(in_status)
}

/// A ClusterSnapshotSchedule is read by people who may not read the namespace, so it shows no output.
fn describe(schedule: &Schedule, freeze: &Freeze, failure: &Failure) -> String {
    match schedule.scope {
        _ if failure.output.is_empty() => failure.message.clone(),
        Scope::Namespaced => {
            format!("{}{OUTPUT_FOLLOWS}{}", failure.message, ending(&failure.output, MAX_OUTPUT_CHARS))
        }
        Scope::Cluster => format!("{}. Its output is in the status of {}", failure.message, freeze.meta.key),
    }
}

/// A message from `status.behind` as it may go into an event, and so into the operator's log.
pub(in crate::schedule) fn without_output(message: &str) -> &str {
    message.split(OUTPUT_FOLLOWS).next().unwrap_or_default()
}
