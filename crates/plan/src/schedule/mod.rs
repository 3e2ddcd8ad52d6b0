//! SnapshotSchedules and ClusterSnapshotSchedules. One set of rules serves both.
//!
//! | Question | File |
//! |---|---|
//! | Why is a schedule not Ready? | `spec.rs` |
//! | When is it due? | `timetable.rs` |
//! | When does a run start, and why did it skip a PVC? | `run.rs` |
//! | Why was a snapshot deleted, or kept? | `prune.rs`, `retention.rs` |
//! | Why is a PVC listed as behind? | `behind.rs` |
//!
//! The plugins use [`ValidSpec::parse`], [`Timetable::runs_after`], and [`all_series`] with [`verdicts`].

mod behind;
mod duration;
mod gauges;
mod prune;
mod retention;
mod run;
mod series;
mod spec;
mod status;
mod timetable;

pub use duration::Period;
pub(crate) use gauges::ScheduleGauges;
pub use prune::{RetentionDecision, verdicts};
pub use retention::{KeptBy, Retention};
pub use series::{Series, Subject, all_series, time_of};
use snapwarden_model::wire::schedule::Status;
use snapwarden_model::{Kind, Schedule};
pub use spec::{BadSpec, ValidSpec};
pub use timetable::{Timetable, time_zone};

use self::run::{Run, Turn};
use self::status::Tally;
use super::types::{Flow, MAX_REQUESTS, Step, View, Write, first};

pub(super) fn plan(view: &View, schedule: &Schedule) -> Flow {
    if schedule.meta.is_terminating() {
        return Ok(());
    }
    let spec = match usable_spec(view, schedule) {
        Ok(spec) => spec,
        Err(fault) => return first(status::not_ready(view, schedule, &fault)),
    };
    if let Some(started) = run::start(view, schedule, &spec) {
        let next_schedule_time = run::next(view, schedule, &spec, started.last_schedule_time);
        first(status::start_run(view, schedule, Status { next_schedule_time, ..started }))?;
    }

    let mut all = all_series(view, schedule, &spec);
    let run = Run::active(view, schedule, &spec);
    if run.is_some() {
        // The stalest go first, so that a run which the next one cuts short does not always leave out the same PVCs.
        all.sort_by_key(|series| series.snapshots.first().and_then(|newest| time_of(newest)));
    }
    let (mut tally, mut is_run_over) = (Tally::default(), true);
    let (mut for_the_run, mut deletions) = (Batch::default(), Batch::default());
    for series in &all {
        tally.add_snapshots(view, series);
        deletions.add(view, prune::deletions(view, schedule, &spec, series));
        if series.selected.is_empty() {
            continue;
        }
        let turn = match (series.obstacle(view, &spec), &run) {
            (Some(obstacle), _) => Turn::Obstructed(obstacle),
            (None, Some(run)) => run.turn(view, series),
            (None, None) => Turn::Nothing,
        };
        tally.add_selected(view, schedule, &spec, series, &turn);
        is_run_over &= !matches!(turn, Turn::Later | Turn::Due(_));
        if let Turn::Due(writes) = turn {
            for_the_run.add(view, writes);
        }
    }

    let status = Status {
        active_run: schedule.status.active_run.filter(|_| !is_run_over),
        next_schedule_time: run::next(view, schedule, &spec, schedule.status.last_schedule_time),
        ..schedule.status.clone()
    };
    first(status::update(view, schedule, &tally.into_status(view, schedule, status)))?;
    let writes = [for_the_run.0, deletions.0].into_iter().flatten().collect::<Vec<_>>();
    if writes.is_empty() { Ok(()) } else { Err(Step::Write(writes)) }
}

fn usable_spec(view: &View, schedule: &Schedule) -> Result<ValidSpec, BadSpec> {
    let spec = ValidSpec::parse(&schedule.spec, schedule.namespace_selector.as_ref())?;
    if view.is_watched(Kind::Snapshot(spec.family)) {
        return Ok(spec);
    }
    let message = "spec.mode is Group, but the operator cannot list VolumeGroupSnapshots and their classes: \
                   their CRDs or its permission is missing, or its feature gate is off";
    Err(BadSpec { reason: "GroupSnapshotsUnavailable", message: message.into() })
}

/// The writes for one step. Creates and deletes have a batch each, so that neither can starve the other.
#[derive(Default)]
struct Batch(Vec<Write>);

impl Batch {
    /// Leaves out the writes that have failed and are backing off.
    fn add(&mut self, view: &View, writes: Vec<Write>) {
        let is_due = |write: &Write| {
            view.memo().independent.failed.get(&write.key).is_none_or(|failure| !view.is_before(failure.retry_at))
        };
        let room = MAX_REQUESTS - self.0.len();
        self.0.extend(writes.into_iter().filter(is_due).take(room));
    }
}
