//! Which snapshot of a series is checked, and what the checks say of the series. `check/run.rs` carries them out.
//!
//! A result counts whoever ran the check, so `kubectl volumesnapshot verify` can settle one that has failed. But a
//! user's check may prove less than the schedule's, so it neither puts that off nor frees the snapshot that last passed it.

use jiff::SignedDuration;
use snapwarden_model::check::{CheckResult, CheckState};
use snapwarden_model::drill::Phase;
use snapwarden_model::text::ending;
use snapwarden_model::{IndexKey, Key, Schedule, Scope, Snapshot, Str, Time, keys, time};

use super::behind::protects;
use super::duration::to_zoned;
use super::entry::{Entry, Part};
use super::hooks::{MAX_OUTPUT_CHARS, OUTPUT_FOLLOWS};
use super::selection::covers;
use super::series::Series;
use super::spec::ValidSpec;
use crate::check::run::explain_refusal;
use crate::check::{ValidVerify, split_log};
use crate::types::{Patch, View, Write, encode};
use crate::{lineage, rights};

/// A check that was skipped is tried again after this long, or as soon as the spec changes.
const RETRY_AFTER: SignedDuration = SignedDuration::from_mins(10);
/// How long a check may wait for its turn before its series is behind.
const QUEUE_LIMIT: SignedDuration = SignedDuration::from_hours(12);

/// The requests for the checks that are due.
pub(super) fn requests(view: &View, schedule: &Schedule, spec: &ValidSpec, all: &[Series]) -> Vec<Write> {
    if spec.verify.is_none() || rights::admitted_schedule(view, schedule).is_err() {
        return Vec::new();
    }
    let request = |snapshot: &Snapshot| {
        let state = CheckState {
            uid: snapshot.meta.uid.clone(),
            schedule: schedule.meta.key.name.clone(),
            is_cluster_schedule: schedule.scope == Scope::Cluster,
            requested: time::whole_seconds(view.at.now),
            started: None,
            has_ended: false,
        };
        let patch: Patch = Patch::of(&snapshot.meta).annotate(keys::CHECK_STATE, encode(&state));
        Some(patch.to("request a check")?.independent([].into()))
    };
    all.iter().filter_map(|series| request(due(view, schedule, spec, series)?)).collect()
}

/// What `schedule` checks `snapshot` with, if it may. This holds for each of [`requests`].
pub(crate) fn wanted_of(view: &View, schedule: &Schedule, snapshot: &Snapshot) -> Option<ValidVerify> {
    let spec: ValidSpec = ValidSpec::of(schedule).ok()?;
    let mut labels = snapshot.scheduled.iter().flat_map(|marks| &marks.schedules);
    let has_its_label: bool = labels.any(|key| IndexKey::Scheduled(key.clone()) == schedule.snapshots());
    let is_wanted: bool = has_its_label && !schedule.meta.is_terminating() && !snapshot.meta.is_terminating();
    let is_wanted: bool = is_wanted && may_check(view, schedule, &spec, snapshot);
    spec.verify.filter(|_| is_wanted && rights::admitted_schedule(view, schedule).is_ok())
}

/// Whoever may edit a snapshot can give it the schedule's label, so the PVCs themselves must be selected.
fn may_check(view: &View, schedule: &Schedule, spec: &ValidSpec, snapshot: &Snapshot) -> bool {
    let claim = |part: &Snapshot| Some(lineage::pvc_of(part)?.name);
    let claims: Option<Vec<Str>> = lineage::parts(view, snapshot).into_iter().map(claim).collect();
    let is_covered = |claims: Vec<Str>| covers(view, schedule, spec, &snapshot.meta.key.namespace, claims.iter());
    let is_on_request: bool = snapshot.scheduled.as_ref().is_some_and(|marks| marks.on_request == Some(true));
    (!schedule.spec.suspend || is_on_request) && claims.is_some_and(is_covered)
}

/// A series has one check at a time, of its newest snapshot.
fn due<'a>(view: &View, schedule: &Schedule, spec: &ValidSpec, series: &Series<'a>) -> Option<&'a Snapshot> {
    let verify: &ValidVerify = spec.verify.as_ref()?;
    if series.live().any(|snapshot| snapshot.check_state.is_some()) {
        return None;
    }
    let newest: &Entry = candidates(series).find(|entry| entry.time.is_some_and(|time| !view.is_before(time)))?;
    let is_due: bool = match (newest.snapshot.check_result.as_deref(), latest(series)) {
        (Some(own), _) if own.is_verdict() || schedule.spec.suspend => false,
        (Some(skipped), _) => skipped.generation != schedule.generation || is_older(view, skipped.time, RETRY_AFTER),
        (None, Some((earlier, result))) if result.phase == Phase::Passed && result.passed_schedule => {
            earlier.time.zip(newest.time).is_none_or(|(from, to)| are_apart(spec, from, to, verify.every))
        }
        (None, _) => true,
    };
    (is_due && may_check(view, schedule, spec, newest.snapshot)).then_some(newest.snapshot)
}

/// The ready snapshots that hold the data of the selected PVCs, the newest first.
fn candidates<'s, 'a>(series: &'s Series<'a>) -> impl Iterator<Item = &'s Entry<'a>> {
    series.live_entries().filter(|it| !series.selected.is_empty() && it.snapshot.is_ready() && protects(it, series))
}

/// The newest snapshot that has a result.
pub(super) fn latest<'s, 'a>(series: &'s Series<'a>) -> Option<(&'s Entry<'a>, &'a CheckResult)> {
    candidates(series).find_map(|entry| Some((entry, entry.snapshot.check_result.as_deref()?)))
}

/// Two nightly runs are a day apart even when the clocks have been put forward between them.
fn are_apart(spec: &ValidSpec, from: Time, to: Time, least: SignedDuration) -> bool {
    let local = |time: Time| Some(to_zoned(time, &spec.timetable.zone)?.datetime());
    let on_the_clock = local(from).zip(local(to)).map(|(from, to)| to.duration_since(from));
    to.duration_since(from).abs().max(on_the_clock.unwrap_or_default()) >= least
}

fn is_older(view: &View, time: Time, age: SignedDuration) -> bool {
    time.checked_add(age).is_ok_and(|end| !view.is_before(end))
}

/// The reason and the message for a series that is behind because its checks fail or cannot run.
pub(super) fn fault(
    view: &View,
    schedule: &Schedule,
    spec: &ValidSpec,
    series: &Series,
) -> Option<(&'static str, String)> {
    spec.verify.as_ref()?;
    if let Err(wait) = rights::admitted_schedule(view, schedule) {
        return Some((wait.name(), wait.to_string()));
    }
    let refusal = |it: &Snapshot| view.memo().independent.failure_of(&it.meta.key)?.reason.clone();
    if let Some(reason) = due(view, schedule, spec, series).and_then(refusal) {
        return Some(("CheckRefused", explain_refusal(&reason, &series.namespace)));
    }
    let is_stuck = |state: &CheckState| state.started.is_none() && is_older(view, state.requested, QUEUE_LIMIT);
    if let Some(queued) = series.live().find(|snapshot| snapshot.check_state.as_deref().is_some_and(is_stuck)) {
        let (key, hours) = (&queued.meta.key, QUEUE_LIMIT.as_hours());
        return Some(("CheckQueued", format!("the check of {key} has waited for its turn for over {hours} hours")));
    }
    let (entry, result) = latest(series)?;
    let message: String = for_status(schedule, entry.key(), &result.message);
    match result.phase {
        Phase::Passed | Phase::Running => None,
        Phase::Failed => Some(("CheckFailed", format!("{} has failed its check: {message}", entry.key()))),
        Phase::Skipped => Some(("CheckSkipped", format!("its check was skipped: {message}"))),
    }
}

/// A log stays in its namespace, and is marked so that no event repeats it. Its last lines say most.
fn for_status(schedule: &Schedule, snapshot: &Key, message: &str) -> String {
    match (split_log(message), schedule.scope) {
        ((start, None), _) => start.into(),
        ((start, Some(log)), Scope::Namespaced) => format!("{start}{OUTPUT_FOLLOWS}{}", ending(log, MAX_OUTPUT_CHARS)),
        ((start, Some(_)), Scope::Cluster) => format!("{start}. Its output is in an annotation of {snapshot}"),
    }
}

/// What a check has found of one volume's snapshot, which may have been checked with its group or by itself.
pub(super) fn verdict<'a>(entry: &Entry<'a>, part: &Part<'a>) -> Option<&'a CheckResult> {
    let covers = |result: &&CheckResult| part.pvc.as_ref().is_none_or(|pvc| result.covers(&pvc.name));
    entry.snapshot.check_verdict().filter(covers).or(part.snapshot.check_verdict())
}
