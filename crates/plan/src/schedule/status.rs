//! What a schedule shows of itself: its status, its events and its metrics.

use jiff::SignedDuration;
use serde_json::json;
use snapwarden_model::text::excerpt;
use snapwarden_model::wire::schedule::{Behind, Condition, Status};
use snapwarden_model::{Family, Schedule, Snapshot, Time, quantity, time};

use super::behind::{self, Standing};
use super::gauges::ScheduleGauges;
use super::run::{self, Turn};
use super::series::Series;
use super::spec::{BadSpec, ValidSpec};
use crate::types::{Event, MemoUpdate, Patch, View, Write, seconds};

/// The most entries in `status.behind`.
const MAX_LISTED: usize = 20;
/// While snapshots fail one after another, `status.behind` is written no more often than this.
const LIST_INTERVAL: SignedDuration = SignedDuration::from_secs(5);

/// Adds up the series of one schedule.
#[derive(Default)]
pub(super) struct Tally {
    behind: Vec<Behind>,
    skipped: Vec<Behind>,
    /// The last success of each series that should have had one.
    successes: Vec<Option<Time>>,
    snapshots: i64,
    bytes: i64,
}

impl Tally {
    pub fn add_snapshots(&mut self, view: &View, series: &Series) {
        for snapshot in series.live().filter(|it| it.is_ready()) {
            let size = |it: &Snapshot| it.status.size.as_ref().and_then(|it| quantity::parse(it).ok()).unwrap_or(0);
            let bytes = match snapshot.family {
                Family::Single => size(snapshot),
                Family::Group => view.find(snapshot.members()).into_iter().map(size).fold(0, i64::saturating_add),
            };
            (self.snapshots, self.bytes) = (self.snapshots + 1, self.bytes.saturating_add(bytes));
        }
    }

    pub fn add_selected(&mut self, view: &View, schedule: &Schedule, spec: &ValidSpec, series: &Series, turn: &Turn) {
        let success = behind::last_success(view, series);
        match behind::standing(view, schedule, spec, series, turn) {
            Standing::Skipped(entry) => return self.skipped.push(entry),
            Standing::New if success.is_none() => return,
            Standing::Behind(entry) => self.behind.push(entry),
            Standing::New | Standing::OnTime => {}
        }
        self.successes.push(success);
    }

    /// `status` with all that the series tell. Publishes the gauges too.
    pub fn into_status(self, view: &View, schedule: &Schedule, status: Status) -> Status {
        let stalest = self.successes.into_iter().min().flatten().map(time::whole_seconds);
        let count = |entries: &[Behind]| i64::try_from(entries.len()).unwrap_or(i64::MAX);
        let (behind, skipped) = (count(&self.behind), count(&self.skipped));
        view.publish(ScheduleGauges {
            is_ready: true,
            last_success: stalest,
            next_run: status.next_schedule_time,
            snapshots: self.snapshots,
            bytes: self.bytes,
            behind,
            skipped,
        });
        let listed: Vec<Behind> = self.behind.into_iter().chain(self.skipped).take(MAX_LISTED).collect();
        Status {
            conditions: conditions(view, schedule, None),
            last_successful_time: run::plausible(view, status.last_successful_time).max(stalest),
            behind: Some(listed).filter(|listed| !listed.is_empty()),
            behind_count: Some(behind + skipped),
            ..status
        }
    }
}

pub(super) fn not_ready(view: &View, schedule: &Schedule, fault: &BadSpec) -> Option<Write> {
    view.publish(ScheduleGauges::default());
    let status = Status {
        conditions: conditions(view, schedule, Some(fault)),
        next_schedule_time: None,
        active_run: None,
        behind: None,
        behind_count: None,
        ..schedule.status.clone()
    };
    let event = Event::warning(&schedule.meta, fault.reason, excerpt(&fault.message));
    Some(write(schedule, &status, "show why the schedule is not ready")?.with_events([event]))
}

pub(super) fn start_run(view: &View, schedule: &Schedule, status: Status) -> Option<Write> {
    let status = Status { conditions: conditions(view, schedule, None), ..status };
    let message = format!("Started the run for {}", seconds(status.last_schedule_time?));
    let event = Event::normal(&schedule.meta, "RunStarted", message);
    Some(write(schedule, &status, "start a run")?.with_events([event]).with_memo_update(MemoUpdate::RunStarted))
}

pub(super) fn update(view: &View, schedule: &Schedule, status: &Status) -> Option<Write> {
    let (old, write) = (&schedule.status, write(schedule, status, "update the schedule's status")?);
    if (&status.behind, status.behind_count) == (&old.behind, old.behind_count) {
        return Some(write);
    }
    let is_only_the_list =
        *status == Status { behind: status.behind.clone(), behind_count: status.behind_count, ..old.clone() };
    let not_before =
        run::plausible(view, view.memo().schedule.listed_behind_at).and_then(|it| it.checked_add(LIST_INTERVAL).ok());
    if is_only_the_list && not_before.is_some_and(|time| view.is_before(time)) {
        return None;
    }
    let identity = |it: &Behind| (it.namespace.clone(), it.pvc.clone(), it.reason.clone());
    let is_new = |new: &&Behind| !old.behind.iter().flatten().any(|old| identity(old) == identity(new));
    let event = status.behind.iter().flatten().find(is_new).map(|Behind { namespace, pvc, message, .. }| {
        let subject = pvc.as_ref().map_or(format!("The group in {namespace}"), |it| format!("PVC {namespace}/{it}"));
        let count = status.behind_count.unwrap_or(0);
        Event::warning(&schedule.meta, "ClaimsBehind", format!("{count} behind or skipped. {subject}: {message}"))
    });
    // An empty list holds nothing back, so the first failure after it shows at once.
    let listed_at = status.behind.as_ref().map(|_| MemoUpdate::ListedBehind(view.at.now));
    Some(Write { memo_update: listed_at, ..write.with_events(event) })
}

fn conditions(view: &View, schedule: &Schedule, fault: Option<&BadSpec>) -> Option<Vec<Condition>> {
    let (status, reason, message) = match fault {
        Some(fault) => ("False", fault.reason, excerpt(&fault.message)),
        None if schedule.spec.suspend => {
            ("True", "Suspended", "The schedule deletes nothing, and runs only on request".into())
        }
        None => ("True", "Scheduled", "The spec is valid".into()),
    };
    let unchanged = schedule.status.conditions.iter().flatten().find(|it| it.r#type == "Ready" && it.status == status);
    Some(vec![Condition {
        r#type: "Ready".into(),
        status: status.into(),
        reason: reason.into(),
        message,
        observed_generation: schedule.generation,
        last_transition_time: unchanged.map_or(time::whole_seconds(view.at.now), |it| it.last_transition_time),
    }])
}

/// A field that is `None` is sent as null, which removes it.
fn write(schedule: &Schedule, status: &Status, purpose: &'static str) -> Option<Write> {
    Patch::of(&schedule.meta)
        .when(*status != schedule.status, |patch| patch.set(&["status"], json!(status)))
        .to(purpose)
}
