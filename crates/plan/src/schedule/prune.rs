//! Which snapshots a schedule deletes: the ready ones that no rule keeps, and the unready ones past the deadline.

use std::collections::BTreeSet;

use snapwarden_model::record::Variant;
use snapwarden_model::text::excerpt;
use snapwarden_model::{Family, IndexKey, Key, Kind, Pvc, Schedule, Scope, Snapshot, Time};

use super::retention::KeptBy;
use super::series::{Series, is_import, pvc_uid_of, time_of};
use super::spec::ValidSpec;
use crate::types::patch::delete;
use crate::types::{Event, View, Write};

/// What retention says of one snapshot. If nothing keeps it, it is deleted, unless the schedule is suspended.
#[derive(Debug)]
pub struct RetentionDecision<'a> {
    pub snapshot: &'a Snapshot,
    pub kept_by: Vec<KeptBy>,
}

/// A verdict on each snapshot of `series` that is not being deleted, the newest first.
pub fn verdicts<'a>(view: &View, spec: &ValidSpec, series: &Series<'a>) -> Vec<RetentionDecision<'a>> {
    let verdict = |snapshot| RetentionDecision { snapshot, kept_by: Vec::from_iter(exemption(view, snapshot)) };
    let mut verdicts: Vec<RetentionDecision> = series.live().map(verdict).collect();
    if !has_outlived_its_pvc(view, spec, series) {
        let counted: Vec<&mut RetentionDecision> = verdicts.iter_mut().filter(|it| it.kept_by.is_empty()).collect();
        let times: Vec<Time> = counted.iter().filter_map(|it| time_of(it.snapshot)).collect();
        let pvc = series.pvc_key().and_then(|key| view.peek(&key).and_then(Pvc::of));
        let mut seen = BTreeSet::from_iter(pvc.map(|pvc| &pvc.meta.uid));
        for (verdict, kept_by) in counted.into_iter().zip(spec.retention.apply(&times, &spec.timetable.zone)) {
            verdict.kept_by = kept_by;
            // A PVC that is deleted by mistake often comes back empty. Its snapshots must not push out all of the data.
            let is_newest_of_its_pvc = pvc_uid_of(verdict.snapshot).is_some_and(|uid| seen.insert(uid));
            if is_newest_of_its_pvc && !is_past_claim_gone(view, spec, time_of(verdict.snapshot)) {
                verdict.kept_by.push(KeptBy::EarlierClaim);
            }
        }
    }
    for verdict in verdicts.iter_mut().filter(|it| it.kept_by.is_empty() && is_being_restored(view, it.snapshot)) {
        verdict.kept_by.push(KeptBy::Restoring);
    }
    verdicts
}

/// The deletions that are due in `series`.
pub(super) fn deletions(view: &View, schedule: &Schedule, spec: &ValidSpec, series: &Series) -> Vec<Write> {
    if schedule.spec.suspend {
        return Vec::new();
    }
    let verdicts = verdicts(view, spec, series);
    let expired: Vec<&Snapshot> = verdicts.iter().filter(|it| it.kept_by.is_empty()).map(|it| it.snapshot).collect();
    let mut writes = Vec::new();
    if !expired.is_empty() {
        // `within` rests on the newest snapshot alone, and the other reasons take no place from anything.
        use KeptBy::*;
        let takes_a_place = |rule: &KeptBy| matches!(rule, Newest | Last | Hourly | Daily | Weekly | Monthly | Yearly);
        let kept = verdicts.iter().filter(|it| it.kept_by.iter().any(takes_a_place));
        let pvc = series.pvc_key().filter(|_| has_outlived_its_pvc(view, spec, series));
        let preconditions = kept.map(|it| it.snapshot.meta.key.clone()).chain(pvc).chain(authority(schedule, series));
        let preconditions = view.preconditions(preconditions);
        writes.extend(expired.iter().map(|it| {
            let line = format!("deleted {}, because no rule of retention keeps it", it.meta.key);
            delete(&it.meta, "prune a snapshot").logged(line).independent(preconditions.clone())
        }));
    }
    let is_overdue = |snapshot: &&Snapshot| {
        let since = relapsed_at(spec, snapshot).or(snapshot.meta.created);
        let deadline = since.and_then(|since| since.checked_add(spec.deadline).ok());
        deadline.is_some_and(|deadline| !view.is_before(deadline))
    };
    let overdue = series.live().filter(|it| is_removable_unready(it)).filter(is_overdue);
    writes.extend(overdue.map(|it| delete_unready(view, schedule, series, it, "it was not ready by the deadline")));
    writes
}

/// When `snapshot` failed, if that was after its cut and its deadline. It was ready until then, or it would have gone.
/// A controller reports that when it cannot find a content, which may pass, so the deadline starts again.
pub(super) fn relapsed_at(spec: &ValidSpec, snapshot: &Snapshot) -> Option<Time> {
    let (failed, created) = (snapshot.status.error.as_ref()?.time?, snapshot.meta.created?);
    (snapshot.status.created.is_some() && failed - created > spec.deadline).then_some(failed)
}

/// Whether `snapshot` is unready, and may be deleted for that. An import stands for data that exists already.
pub(super) fn is_removable_unready(snapshot: &Snapshot) -> bool {
    !snapshot.is_ready() && !snapshot.meta.is_terminating() && protection(snapshot).is_none() && !is_import(snapshot)
}

/// The event keeps the snapshot's error, which would otherwise go with it.
pub(super) fn delete_unready(view: &View, schedule: &Schedule, series: &Series, it: &Snapshot, why: &str) -> Write {
    let error = it.status.error.as_ref().and_then(|error| error.message.as_ref());
    let error = error.map(|message| format!(". Its last error: {}", excerpt(message))).unwrap_or_default();
    let event =
        Event::warning(&schedule.meta, "UnreadySnapshotDeleted", format!("Deleted {}: {why}{error}", it.meta.key));
    let preconditions = view.preconditions(authority(schedule, series));
    let line = format!("deleted {}: {why}", it.meta.key);
    delete(&it.meta, "delete an unready snapshot").logged(line).with_events([event]).independent(preconditions)
}

/// The objects that allow `schedule` to delete anything in `series`.
fn authority(schedule: &Schedule, series: &Series) -> impl Iterator<Item = Key> + use<> {
    let namespace = (schedule.scope == Scope::Cluster).then(|| Key::global(Kind::Namespace, series.namespace.clone()));
    namespace.into_iter().chain([schedule.meta.key.clone()])
}

fn protection(snapshot: &Snapshot) -> Option<KeptBy> {
    let marks = snapshot.scheduled.as_ref()?;
    snapshot.is_pinned.then_some(KeptBy::Pinned).or((marks.schedules.len() > 1).then_some(KeptBy::TwoSchedules))
}

/// Why `snapshot` stays outside of retention, where it takes no place from another.
fn exemption(view: &View, snapshot: &Snapshot) -> Option<KeptBy> {
    protection(snapshot)
        .or((!snapshot.is_ready()).then_some(KeptBy::NotReady))
        .or_else(|| time_of(snapshot).is_none_or(|time| view.is_before(time)).then_some(KeptBy::Future))
}

fn has_outlived_its_pvc(view: &View, spec: &ValidSpec, series: &Series) -> bool {
    // After a disaster, old snapshots are imported before their PVC is restored, so they count from the import.
    let time = |it: &Snapshot| if is_import(it) { time_of(it).max(it.meta.created) } else { time_of(it) };
    spec.retention.after_claim_gone.is_some()
        && series.pvc_key().is_some_and(|key| key.is_valid() && view.peek(&key).is_none())
        && is_past_claim_gone(view, spec, series.live().filter(|it| it.is_ready()).filter_map(time).max())
}

fn is_past_claim_gone(view: &View, spec: &ValidSpec, newest: Option<Time>) -> bool {
    let end = spec.retention.after_claim_gone.zip(newest).and_then(|(it, from)| it.after(from, &spec.timetable.zone));
    end.is_some_and(|end| !view.is_before(end))
}

/// external-provisioner starts no restore from a snapshot that is being deleted.
fn is_being_restored(view: &View, snapshot: &Snapshot) -> bool {
    let is_local = |pvc: &Pvc| pvc.meta.key.namespace == snapshot.meta.key.namespace;
    let is_source = |source: &Snapshot| view.any(IndexKey::Restores(source.meta.key.clone()), is_local);
    match snapshot.family {
        Family::Single => is_source(snapshot),
        Family::Group => view.find(snapshot.members()).into_iter().any(is_source),
    }
}
