//! Snapshots that are not ready: when one is given up, and whether a series has room for another.

use snapwarden_model::{Content, Schedule, Time};

use super::entry::Entry;
use super::series::Series;
use super::spec::ValidSpec;
use super::suspension;
use crate::types::View;
use crate::{lineage, usage};

/// The most snapshots of a series that are under way or have failed.
const MAX_UNREADY: usize = 2;
/// The most unready snapshots of a series that we may not remove.
const MAX_STUCK: usize = 10;
/// The most snapshots of a series that have never been ready and go on failing after their deadline. An error whose text
/// changes, as with a request id, gets a new time whenever the call is repeated, so it never has its deadline.
const MAX_FAILING: usize = 10;

/// Whether `entry` is unready and has had its time.
pub(super) fn is_overdue(view: &View, spec: &ValidSpec, entry: &Entry) -> bool {
    let snapshot = entry.snapshot;
    let counts_from = match (is_cut(entry), &snapshot.status.error) {
        (false, _) => snapshot.meta.created,
        // It holds data, and a first upload can take days.
        (true, None) => None,
        // It may have been ready. A controller reports an error when it cannot find a content, and that may pass.
        (true, Some(error)) => error.time.map(|time| snapshot.meta.created.map_or(time, |created| created.max(time))),
    };
    !snapshot.is_ready() && has_passed(view, spec, counts_from) && !is_protected(view, entry)
}

/// The failed snapshots that must go before `series` may have another, or else how many unready ones it has.
pub(super) fn room<'s, 'a>(
    view: &View,
    schedule: &Schedule,
    spec: &ValidSpec,
    series: &'s Series<'a>,
) -> Result<Vec<&'s Entry<'a>>, usize> {
    let (mut under_way, mut failed, mut stuck) = (0, Vec::new(), 0);
    let newest_ready = series.live().find(|snapshot| snapshot.is_ready()).and_then(|snapshot| snapshot.meta.created);
    for entry in series.entries.iter().rev().filter(|entry| !entry.snapshot.is_ready()) {
        let has_error = entry.snapshot.status.error.is_some();
        if has_error && may_have_been_ready(view, spec, entry) {
            // However many old snapshots show an error, the schedule goes on.
            let is_old = has_failed_late(spec, entry) || entry.time <= schedule.status.last_successful_time;
            stuck += usize::from(!is_old);
        } else if is_long_upload(view, spec, entry) {
            // Some drivers show a snapshot that has failed as unready for ever. A later one has shown that the driver works.
            stuck += usize::from(entry.snapshot.meta.created >= newest_ready);
        } else if is_protected(view, entry) {
            stuck += 1;
        } else if has_error {
            failed.push(entry);
        } else {
            under_way += 1;
        }
    }
    let count = under_way + failed.len() + stuck;
    let excess = (under_way + failed.len() + 1).saturating_sub(MAX_UNREADY);
    // One that has been cut holds data and may yet turn ready, so the others go first, and of those the oldest.
    failed.sort_by_key(|entry| is_cut(entry));
    failed.truncate(if suspension::may_delete(view, schedule) { excess } else { 0 });
    if failed.len() == excess && stuck < MAX_STUCK { Ok(failed) } else { Err(count) }
}

/// The snapshots of `series` that go on failing, apart from the newest few.
pub(super) fn surplus<'s, 'a>(view: &View, spec: &ValidSpec, series: &'s Series<'a>) -> Vec<&'s Entry<'a>> {
    let is_failing = |entry: &&Entry| {
        !entry.snapshot.is_ready()
            && has_failed_late(spec, entry)
            && unready_content(view, entry).is_some()
            && !is_protected(view, entry)
            && !is_overdue(view, spec, entry)
    };
    series.live_entries().filter(is_failing).skip(MAX_FAILING).collect()
}

/// The content that shows that `entry`, although cut, has never been ready.
pub(super) fn unready_content<'a>(view: &View<'a>, entry: &Entry) -> Option<&'a Content> {
    lineage::content_of(view, entry.snapshot).filter(|content| is_cut(entry) && !content.status.ready)
}

fn may_have_been_ready(view: &View, spec: &ValidSpec, entry: &Entry) -> bool {
    is_cut(entry) && (unready_content(view, entry).is_none() || has_failed_late(spec, entry))
}

fn is_long_upload(view: &View, spec: &ValidSpec, entry: &Entry) -> bool {
    is_cut(entry) && entry.snapshot.status.error.is_none() && has_passed(view, spec, entry.snapshot.meta.created)
}

fn has_failed_late(spec: &ValidSpec, entry: &Entry) -> bool {
    let failed = entry.snapshot.status.error.as_ref().and_then(|error| error.time);
    failed
        .zip(entry.snapshot.meta.created)
        .is_some_and(|(failed, created)| failed.duration_since(created) > spec.deadline)
}

/// An import stands for data that exists already.
fn is_protected(view: &View, entry: &Entry) -> bool {
    let snapshot = entry.snapshot;
    snapshot.meta.is_terminating()
        || snapshot.is_import()
        || entry.is_pinned()
        || entry.has_two_schedules()
        || usage::use_of(view, snapshot).is_some()
}

fn is_cut(entry: &Entry) -> bool {
    entry.snapshot.status.created.is_some()
}

/// Whether a whole `deadline` has passed since `start`.
fn has_passed(view: &View, spec: &ValidSpec, start: Option<Time>) -> bool {
    start.and_then(|start| start.checked_add(spec.deadline).ok()).is_some_and(|end| !view.is_before(end))
}
