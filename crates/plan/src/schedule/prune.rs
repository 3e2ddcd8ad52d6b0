//! The deletions of a schedule: ready snapshots that nothing keeps, and unready ones that have had their time.

use std::collections::BTreeSet;

use snapwarden_model::text::excerpt;
use snapwarden_model::{Key, Kind, Schedule, Scope, Selection};

use super::entry::Entry;
use super::gone::Gone;
use super::keep::{self, Verdict};
use super::series::Series;
use super::spec::ValidSpec;
use super::{suspension, unready};
use crate::types::patch::delete;
use crate::types::{Event, Flow, View, Write};

/// The deletions that are due, series by series.
pub(super) fn deletions(view: &View, schedule: &Schedule, spec: &ValidSpec, all: &[Series], gone: &Gone) -> Vec<Write> {
    if !suspension::may_delete(view, schedule) {
        return Vec::new();
    }
    let mut writes = Vec::new();
    for (series, verdict) in all.iter().zip(keep::verdicts(view, spec, all, gone)) {
        writes.extend(delete_expired(view, schedule, series, &verdict, gone));
        let overdue = series.live_entries().filter(|entry| unready::is_overdue(view, spec, entry));
        writes.extend(overdue.map(|entry| delete_unready(view, schedule, entry, "it was not ready by the deadline")));
        let surplus = unready::surplus(view, spec, series).into_iter();
        writes
            .extend(surplus.map(|entry| delete_unready(view, schedule, entry, "it goes on failing, as later ones do")));
    }
    writes
}

/// A rollback that the watch is late with has no key that a deletion could name as a precondition.
pub(super) fn relist_rollbacks(view: &View, schedule: &Schedule) -> Flow {
    if !view.is_watched(Kind::Rollback) {
        return Ok(());
    }
    view.relist(Selection::all(Kind::Rollback, &schedule.meta.key.namespace))
}

fn delete_expired(view: &View, schedule: &Schedule, series: &Series, verdict: &Verdict, gone: &Gone) -> Vec<Write> {
    let expired: Vec<&Entry> = series.live_entries().filter(|entry| verdict.reasons(entry).is_empty()).collect();
    let Some(first) = expired.first() else { return Vec::new() };
    let pvcs = expired.iter().flat_map(|entry| &entry.parts).filter_map(|part| part.pvc.as_ref());
    let members = expired.iter().flat_map(|entry| members(entry));
    let keys: BTreeSet<&Key> =
        verdict.witnesses.iter().copied().chain(members).chain(pvcs.filter(|key| key.is_valid())).collect();
    let preconditions = view.preconditions(keys.into_iter().cloned().chain(authority(schedule, first)));
    let prune = |entry: &&Entry| {
        let why = match gone.has_outlived_its_pvcs(view, entry) {
            true => "its PVC has been gone for longer than afterClaimGone",
            false => "no rule of retention keeps it",
        };
        let write =
            delete(&entry.snapshot.meta, "prune a snapshot").logged(format!("deleted {}, because {why}", entry.key()));
        write.independent(preconditions.clone())
    };
    expired.iter().map(prune).collect()
}

/// The event keeps the snapshot's error, which would otherwise go with it.
pub(super) fn delete_unready(view: &View, schedule: &Schedule, entry: &Entry, why: &str) -> Write {
    let (key, snapshot) = (entry.key(), entry.snapshot);
    let error = snapshot.status.error.as_ref().and_then(|error| error.message.as_ref());
    let error = error.map(|message| format!(". Its last error: {}", excerpt(message))).unwrap_or_default();
    let event = Event::warning(&schedule.meta, "UnreadySnapshotDeleted", format!("Deleted {key}: {why}{error}"));
    let content = unready::unready_content(view, entry).map(|content| &content.meta.key);
    let preconditions = view.preconditions(members(entry).chain(content).cloned().chain(authority(schedule, entry)));
    let write = delete(&snapshot.meta, "delete an unready snapshot").logged(format!("deleted {key}, because {why}"));
    write.with_events([event]).independent(preconditions)
}

/// The deletion of a group carries the group's version, which a pin on a member does not change.
fn members<'s>(entry: &'s Entry) -> impl Iterator<Item = &'s Key> {
    entry.keys().filter(|key| *key != entry.key())
}

/// The objects that allow `schedule` to delete anything in the namespace of `entry`.
fn authority(schedule: &Schedule, entry: &Entry) -> impl Iterator<Item = Key> + use<> {
    let namespace = Key::global(Kind::Namespace, entry.key().namespace.clone());
    (schedule.scope == Scope::Cluster).then_some(namespace).into_iter().chain([schedule.meta.key.clone()])
}
