//! Whether a freeze has held until the cuts, and how that shows: in its status, its events and its metrics.

use jiff::SignedDuration;
use serde_json::json;
use snapwarden_model::record::Freeze;
use snapwarden_model::wire::freeze::{Failure, Hooks, Phase, PodStatus, Thaw};
use snapwarden_model::{Kind, Time};

use super::hold::without_output;
use super::pod_exec::PodExec;
use super::pods::{self, ContainerState};
use super::{script, snapshots};
use crate::schedule::hooks;
use crate::types::{Event, ExecEnd, Flow, GaugeRow, Gauges, Histogram, Patch, Stage, StateAtThaw, View, Write, all};

pub(crate) const DURATIONS: Histogram = Histogram {
    name: "snapwarden_freeze_duration_seconds",
    help: "Time from the start of a schedule's before hook to the end of its after hook",
};

/// The write that records `pods`, and the result if `at_thaw` is still to be judged.
pub(super) fn record(
    view: &View,
    freeze: &Freeze,
    hooks: &Hooks,
    at_thaw: Option<StateAtThaw>,
    pods: Vec<PodStatus>,
) -> Flow<Option<Write>> {
    let events: Vec<Event> = pods.iter().zip(&freeze.status.pods).filter_map(|it| thaw_event(freeze, it)).collect();
    let patch: Patch = Patch::of(&freeze.meta).when(pods != freeze.status.pods, |it| it.status("pods", json!(pods)));
    let Some(StateAtThaw { mut cut, mut failure }) = at_thaw else {
        return Ok(patch.to("record a thaw").map(|write| write.with_events(events)));
    };

    let pod_execs: Vec<PodExec> = PodExec::all(view, freeze, hooks);
    if !cut.is_empty() {
        let interruptions: Vec<Option<Failure>> = all(pod_execs.iter().map(|it| interruption(view, freeze, it)))?;
        if let Some(interruption) = interruptions.into_iter().flatten().next() {
            (cut, failure) = (Vec::new(), Some(interruption));
        }
    }
    let duration: Option<SignedDuration> = duration(&pod_execs);
    let milliseconds: Option<i64> = duration.and_then(|it| it.as_millis().try_into().ok());
    let patch: Patch = patch.status("consistent", json!(cut)).status("milliseconds", milliseconds);
    let write: Option<Write> = match &failure {
        Some(failure) => failed(freeze, patch, failure),
        None => patch.status("phase", json!(Phase::Succeeded)).to("record the result of a freeze"),
    };
    let observation = duration.map(|duration| (DURATIONS.name, duration.unsigned_abs()));
    Ok(write.map(|write| Write { observation, ..write.with_events(events) }))
}

/// No event holds a hook's output, because the operator's log repeats them.
pub(super) fn failed(freeze: &Freeze, patch: Patch, failure: &Failure) -> Option<Write> {
    let patch: Patch = patch.status("phase", json!(Phase::Failed)).status("failure", json!(failure));
    let event: Event = Event::warning(&freeze.meta, hooks::FAILED, &failure.message);
    Some(patch.to("record the result of a freeze")?.with_events([event]))
}

/// Why the pod may not have stayed frozen until the operator thawed it.
fn interruption(view: &View, freeze: &Freeze, pod_exec: &PodExec) -> Flow<Option<Failure>> {
    let failure = |what: &str| Some(without_output(format!("{what} pod {}", pod_exec.pod.name)));
    if !pod_exec.has_frozen() {
        return Ok(failure("before has not succeeded in"));
    }
    // The script ends with its container, so its word covers a restart too.
    if let Some(release) = pod_exec.last(Stage::Release).filter(|_| pod_exec.is_supervised()) {
        return Ok(match &release.result.output {
            output if output.contains(script::HELD) => None,
            output if output.contains(script::TIMEOUT) => Some(snapshots::timed_out(pod_exec.hooks)),
            output if output.contains(script::BEFORE_ENDED) => Some(pod_exec.failure_of_before(release)),
            _ => failure("the container ended, or its connection did, during the freeze of"),
        });
    }
    // The kubelet reports a restart late, but no command runs in a container that has ended.
    let has_answered: bool =
        pod_exec.end_of(Stage::After).is_none_or(|end| matches!(end, ExecEnd::Exited(_) | ExecEnd::TimedOut));
    let is_same: bool = has_answered && pods::container_state(view, freeze, pod_exec.pod)? == ContainerState::Same;
    Ok(if is_same { None } else { failure("the container may have restarted during the freeze of") })
}

/// From the first `before` to the last exchange so far.
fn duration(pod_execs: &[PodExec]) -> Option<SignedDuration> {
    let start: Time = pod_execs.iter().filter_map(|it| it.last(Stage::Before)).map(|it| it.sent).min()?;
    let stages: [Stage; 4] = [Stage::Before, Stage::Release, Stage::Recover, Stage::After];
    let records = pod_execs.iter().flat_map(|it| stages.into_iter().filter_map(|stage| it.last(stage)));
    Some(records.map(|it| it.returned).max()?.duration_since(start).max(SignedDuration::ZERO))
}

/// Deleting the freeze is how a user says that no thaw is needed, so that sets off no alert.
pub(super) fn thaw_event(freeze: &Freeze, (new, old): (&PodStatus, &PodStatus)) -> Option<Event> {
    let failure: &Failure = new.failure.as_ref().filter(|_| old.failure.is_none() || new.thaw != old.thaw)?;
    let next: &str = if new.thaw == Thaw::Owed { "Trying again" } else { "Check that nothing is still frozen" };
    let is_given_up: bool = new.thaw == Thaw::GivenUp && !freeze.meta.is_terminating();
    let reason: &str = if is_given_up { Event::THAW_GIVEN_UP } else { hooks::THAW_FAILED };
    Some(Event::warning(&freeze.meta, reason, format!("{}. {next}", failure.message)))
}

pub(crate) struct ThawGauges {
    /// When the thaw that is owed should be done at the latest.
    due: Option<Time>,
}

impl ThawGauges {
    pub(super) fn of(freeze: &Freeze) -> ThawGauges {
        let start: Option<Time> = freeze.status.start_time.filter(|_| freeze.owed().next().is_some());
        let timeout: Option<SignedDuration> = freeze.status.hooks.as_ref().map(hooks::timeout);
        let has_failed: bool = freeze.owed().any(|pod| pod.failure.is_some());
        let due = |(start, timeout): (Time, SignedDuration)| {
            if has_failed { Some(start) } else { start.checked_add(timeout).ok() }
        };
        ThawGauges { due: start.zip(timeout).and_then(due) }
    }
}

impl Gauges for ThawGauges {
    const KINDS: &[Kind] = &[Kind::Freeze];
    const LABEL: &str = "freeze";
    const ROWS: &[GaugeRow<Self>] =
        &[("snapwarden_thaw_due_timestamp_seconds", "When a thaw that is still owed should be done", |it| {
            Some(it.due?.as_second())
        })];
}
