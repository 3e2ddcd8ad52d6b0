//! When a run starts, and what it does for each series.
//!
//! A run starts with a write to the schedule's status. That write fails if the schedule has changed meanwhile, and it
//! fixes the run's time, from which the names of the snapshots follow. So a crash or a second replica doubles nothing.

use jiff::SignedDuration;
use sha2::{Digest, Sha256};
use snapwarden_model::wire::schedule::{ActiveRun, Status};
use snapwarden_model::{Family, Key, Schedule, Snapshot, Time, keys, names, time};

use super::prune;
use super::series::{Series, Subject};
use super::spec::ValidSpec;
use crate::types::{Draft, View, Wait, Write, seconds};

/// A recorded time that is further ahead than this comes from a clock that was wrong.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(5);
/// The most unready snapshots in a series.
pub(super) const MAX_UNREADY: usize = 2;
/// The most unready snapshots in a series that we cannot remove, because they are pinned or their deletion hangs.
const MAX_STUCK: usize = 10;

/// What the latest run has left to do for one series.
pub(super) enum Turn {
    /// The snapshot has been made, or the run is over.
    Nothing,
    /// No snapshot can be taken of it.
    Obstructed(Wait),
    /// It has this many unready snapshots, and none of them can make room.
    Crowded(usize),
    /// Its offset within the spread has not come.
    Later,
    /// A create, or the deletes that make room for it.
    Due(Vec<Write>),
}

/// A time from the status, unless it is so far ahead that waiting for it would stop the schedule.
pub(super) fn plausible(view: &View, time: Option<Time>) -> Option<Time> {
    time.filter(|time| time.duration_since(view.at.now) <= CLOCK_SKEW)
}

/// The status that starts a run, if one is due or asked for. It takes the place of any run that is unfinished.
pub(super) fn start(view: &View, schedule: &Schedule, spec: &ValidSpec) -> Option<Status> {
    let (now, status) = (time::whole_seconds(view.at.now), &schedule.status);
    let last = plausible(view, status.last_schedule_time);
    let request = schedule.run_request.as_ref().filter(|it| status.last_run_request.as_ref() != Some(it));
    let time = match request {
        // Two requests within one second still get two names.
        Some(_) => {
            last.and_then(|last| last.checked_add(SignedDuration::from_secs(1)).ok()).map_or(now, |it| it.max(now))
        }
        None if schedule.spec.suspend => return None,
        None => spec.timetable.latest(now).filter(|due| Some(*due) > last.or(schedule.meta.created))?,
    };
    Some(Status {
        last_schedule_time: Some(time),
        last_run_request: request.or(status.last_run_request.as_ref()).cloned(),
        active_run: Some(ActiveRun { start_time: now, manual: request.is_some() }),
        ..status.clone()
    })
}

/// When the timetable next starts a run, given the time of the latest.
pub(super) fn next(view: &View, schedule: &Schedule, spec: &ValidSpec, last: Option<Time>) -> Option<Time> {
    let after = plausible(view, last).or(schedule.meta.created).map_or(view.at.now, |it| it.max(view.at.now));
    spec.timetable.next_after(after).filter(|next| !schedule.spec.suspend && view.is_before(*next))
}

/// A run that has snapshots left to create.
pub(super) struct Run<'a> {
    schedule: &'a Schedule,
    spec: &'a ValidSpec,
    time: Time,
    start: Time,
    /// Every offset is below this many seconds, so that each PVC has its turn before the next run.
    window: i64,
}

impl<'a> Run<'a> {
    pub fn active(view: &View, schedule: &'a Schedule, spec: &'a ValidSpec) -> Option<Run<'a>> {
        let run = schedule.status.active_run.filter(|run| run.manual || !schedule.spec.suspend)?;
        let until_next =
            spec.timetable.next_after(run.start_time).map_or(spec.spread, |next| next.duration_since(run.start_time));
        let window = if run.manual { 0 } else { until_next.as_secs().saturating_mul(9) / 10 };
        let time = plausible(view, schedule.status.last_schedule_time)?;
        Some(Run { schedule, spec, time, start: run.start_time, window })
    }

    pub fn turn(&self, view: &View, series: &Series) -> Turn {
        let hash = self.hash(series);
        let key = Key::snapshot(self.spec.family, series.namespace.clone(), self.name(series, hash));
        // A snapshot that someone has deleted since is not made again.
        if view.memo().independent.created.contains(&key) || view.peek(&key).is_some() {
            return Turn::Nothing;
        }
        let offset = i64::try_from(hash >> 1).unwrap_or(0) % self.spec.spread.as_secs().max(1) % self.window.max(1);
        if self.start.checked_add(SignedDuration::from_secs(offset)).ok().is_some_and(|due| view.is_before(due)) {
            return Turn::Later;
        }
        match room(self.schedule, self.spec, series) {
            Err(unready) => Turn::Crowded(unready),
            Ok(failed) if failed.is_empty() => Turn::Due(vec![self.create(series, &key)]),
            Ok(failed) => {
                let why = "it had failed, and the next snapshot is due";
                Turn::Due(failed.iter().map(|it| prune::delete_unready(view, self.schedule, series, it, why)).collect())
            }
        }
    }

    /// Tells apart the names that shortening or joining would make the same, and gives each PVC its offset.
    fn hash(&self, series: &Series) -> u64 {
        let Key { kind, name, .. } = &self.schedule.meta.key;
        let pvc = series.claim_name().map_or("", |name| name);
        let digest = Sha256::digest(format!("{kind}/{name}/{}/{pvc}", series.namespace));
        digest.iter().take(8).fold(0, |hash, byte| hash << 8 | u64::from(*byte))
    }

    /// At most 63 characters, because backup tools put the names of snapshots into labels.
    fn name(&self, series: &Series, hash: u64) -> String {
        let schedule = &self.schedule.meta.key.name;
        let stem = match &series.subject {
            Subject::Pvc(pvc) => &format!("{}-{pvc}", names::shorten(schedule, 16)),
            _ => &**schedule,
        };
        format!("{}-{}-{:010x}", names::shorten(stem, 36), self.time.strftime("%Y%m%d-%H%M%S"), hash >> 24)
    }

    /// The snapshot has no owner, so deleting the schedule does not delete it.
    fn create(&self, series: &Series, key: &Key) -> Write {
        let (spec, (label, value)) = (self.spec, self.schedule.label());
        let draft = Draft::of(key, &[])
            .set(&["metadata", "labels"], &spec.labels)
            .set(&["metadata", "annotations"], &spec.annotations)
            .set(&["metadata", "labels", label], value)
            .annotate(keys::SCHEDULED_FOR, seconds(self.time))
            .set(&["spec", spec.family.names().class_field], &spec.class);
        let draft = match spec.family {
            Family::Single => draft
                .annotate(keys::PVC_UID, series.selected.first().map(|pvc| &pvc.meta.uid))
                .set(&["spec", "source", "persistentVolumeClaimName"], series.claim_name()),
            Family::Group => draft.set(&["spec", "source", "selector"], &self.schedule.spec.selector),
        };
        draft.to("create a snapshot").independent([].into())
    }
}

/// The failed snapshots that must go before `series` may have another, or else how many unready ones it has.
pub(super) fn room<'a>(schedule: &Schedule, spec: &ValidSpec, series: &Series<'a>) -> Result<Vec<&'a Snapshot>, usize> {
    let has_never_been_ready = |it: &&Snapshot| !it.is_ready() && prune::relapsed_at(spec, it).is_none();
    let unready = series.snapshots.iter().rev().copied().filter(has_never_been_ready);
    let (mut removable, stuck): (Vec<_>, Vec<_>) = unready.partition(|it| prune::is_removable_unready(it));
    let (count, excess) = (removable.len() + stuck.len(), (removable.len() + 1).saturating_sub(MAX_UNREADY));
    removable.retain(|snapshot| snapshot.status.error.is_some() && !schedule.spec.suspend);
    // One that has been cut holds data and may yet turn ready, so the others go first, and of those the oldest.
    removable.sort_by_key(|snapshot| snapshot.status.created.is_some());
    removable.truncate(excess);
    if removable.len() == excess && stuck.len() < MAX_STUCK { Ok(removable) } else { Err(count) }
}
