//! SnapshotSchedules and ClusterSnapshotSchedules. One set of rules serves both.
//!
//! | Question | File |
//! |---|---|
//! | Why is a schedule not Ready? | `spec.rs` |
//! | When is it due? | `timetable.rs`, `cron.rs` |
//! | Which PVCs does it select? | `selection.rs` |
//! | When does a run start, and why did it skip a PVC? | `run.rs` |
//! | What follows a rollback? | `after_rollback.rs` |
//! | Which PVCs are frozen together, and what if the hooks fail? | `hooks/mod.rs` |
//! | Why was a ready snapshot deleted, or kept? | `keep.rs`, `retention.rs`, `gone.rs` |
//! | Why was an unready one? | `unready.rs` |
//! | What is read before a deletion? | `prune.rs` |
//! | Which snapshot is checked? | `checks.rs` |
//! | Why is a PVC listed as behind? | `behind.rs` |
//!
//! The plugins use [`ValidSpec`], [`Timetable::runs_after`], and [`all_series`] with [`decisions`].

mod after_rollback;
mod behind;
pub(crate) mod checks;
mod cron;
mod duration;
mod entry;
mod gauges;
mod gone;
pub mod hooks;
mod keep;
mod names;
mod notice;
mod prune;
mod retention;
mod run;
mod selection;
mod series;
mod spec;
mod status;
pub(crate) mod suspension;
mod timetable;
mod unready;

use std::collections::BTreeSet;

pub use duration::{Period, fixed as fixed_duration};
pub use entry::time_of;
pub(crate) use gauges::ScheduleGauges;
pub use keep::{RetentionDecision, decisions};
pub use notice::retain_warning;
pub use retention::{KeptBy, Retention};
pub use selection::{is_previous, needs_snapshots, selected_pvcs};
pub use series::{Series, Subject, all_series};
use snapwarden_model::wire::schedule::{ActiveRun, Status};
use snapwarden_model::{Key, Kind, Schedule};
pub use spec::{BadSpec, ValidSpec};
pub use timetable::{Timetable, time_zone};

use self::gone::Gone;
use self::notice::Notice;
use self::run::{Run, Turn};
use self::status::Tally;
use super::types::{Flow, MAX_REQUESTS, Step, View, Write, first};

pub(super) fn plan(view: &View, schedule: &Schedule) -> Flow {
    if schedule.meta.is_terminating() {
        return Ok(());
    }
    crate::rights::record_admission(view, schedule)?;
    let spec = match usable_spec(view, schedule) {
        Ok(spec) => spec,
        Err(fault) => return first(status::not_ready(view, schedule, &fault)),
    };
    let all = all_series(view, schedule, &spec);
    let classes: Vec<_> = all.iter().map(|series| series.class(view, &spec)).collect();
    let notice = Notice::of(view, &spec, classes.iter().flatten().flatten().copied());
    let conditions = status::ready(view, schedule, notice.as_ref());
    if let Some(started) = run::start(view, schedule, &spec) {
        let next_schedule_time = run::next(view, schedule, &spec, started.last_schedule_time);
        let started = Status { next_schedule_time, conditions: conditions.clone(), ..started };
        first(status::start_run(schedule, &started, notice.as_ref()))?;
    }

    let run = Run::active(view, schedule, &spec);
    let (mut tally, mut turns) = (Tally::default(), Vec::new());
    for (series, class) in all.iter().zip(classes) {
        let turn = match (&run, class.err()) {
            (Some(run), obstacle) => run.turn(view, series, obstacle),
            (None, Some(obstacle)) => Turn::Obstructed { obstacle, is_awaited: false },
            (None, None) => Turn::Nothing,
        };
        turns.push((series, turn));
    }
    let list_pods: Option<Step> = run.as_ref().and_then(|run| hooks::arrange(view, run, &mut turns));
    let list_pods: Option<Step> = list_pods.or(after_rollback::arrange(view, schedule, &spec, &mut turns));
    for (series, turn) in &turns {
        tally.add_snapshots(series);
        if !series.selected.is_empty() {
            tally.add_selected(view, schedule, &spec, series, turn);
        }
    }
    let gone = Gone::observe(view, schedule, &spec, &all);
    let status = Status {
        conditions,
        active_run: schedule.status.active_run.and_then(|active| still_active(active, &turns)),
        next_schedule_time: run::next(view, schedule, &spec, schedule.status.last_schedule_time),
        gone_claims: gone.records(),
        ..schedule.status.clone()
    };
    let mut update = status::update(view, schedule, &tally.into_status(view, schedule, status), notice.as_ref());
    // A status that the API server does not take, as with an outdated CRD, must not stop the snapshots.
    first(update.take_if(|_| view.memo().refusal.write.is_none()))?;

    // Pruning waits for the run, unless it might then wait for ever.
    let mut writes = due(view, &all, writes_of(turns));
    if let Some(step) = list_pods.filter(|_| writes.is_empty()) {
        return Err(step);
    }
    if writes.is_empty() || run.is_some_and(|run| run.is_late(view)) {
        let deletions = prune::deletions(view, schedule, &spec, &all, &gone).into_iter();
        let written: BTreeSet<&Key> = writes.iter().map(|write| &write.key).collect();
        let deletions = due(view, &all, deletions.filter(|it| !written.contains(&it.key)));
        if !deletions.is_empty() {
            prune::relist_rollbacks(view, schedule)?;
        }
        writes.extend(deletions);
    }
    if writes.is_empty() {
        writes = due(view, &all, checks::requests(view, schedule, &spec, &all).into_iter());
    }
    if writes.is_empty() { first(update) } else { Err(Step::Write(writes)) }
}

fn usable_spec(view: &View, schedule: &Schedule) -> Result<ValidSpec, BadSpec> {
    let spec = ValidSpec::of(schedule)?;
    if view.is_watched(Kind::Snapshot(spec.family)) {
        return Ok(spec);
    }
    let message = "spec.mode is Group, but the operator cannot list VolumeGroupSnapshots and their classes: \
                   their CRDs or its permission is missing, or its feature gate is off";
    Err(BadSpec { reason: "GroupSnapshotsUnavailable", message: message.into() })
}

fn still_active(run: ActiveRun, turns: &[(&Series, Turn)]) -> Option<ActiveRun> {
    let has_work = turns.iter().any(|(_, turn)| matches!(turn, Turn::Later | Turn::Due(_)));
    let waits = turns.iter().any(|(_, turn)| matches!(turn, Turn::Obstructed { is_awaited: true, .. }));
    (has_work || waits).then_some(ActiveRun { obstructed: !has_work, ..run })
}

/// The stalest go first, so that a run which the next one cuts short does not always leave out the same PVCs.
fn writes_of(mut turns: Vec<(&Series, Turn)>) -> impl Iterator<Item = Write> {
    turns.sort_by_key(|(series, _)| series.entries.first().and_then(|newest| newest.time));
    turns.into_iter().flat_map(|(_, turn)| if let Turn::Due(writes) = turn { writes } else { Vec::new() })
}

/// As many of `writes` as one step takes, without those that have failed and are backing off.
///
/// Each step costs a plan, which looks at every series. With steps of a fixed size, the cost of a run would grow with
/// the square of their number.
fn due(view: &View, all: &[Series], writes: impl Iterator<Item = Write>) -> Vec<Write> {
    writes.filter(|write| view.is_due(write)).take(MAX_REQUESTS.max(all.len() / 2)).collect()
}

#[cfg(test)]
mod tests;
