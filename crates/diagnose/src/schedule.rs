//! Tells a user why a schedule takes no snapshots, or fewer than it should.

use jiff::SignedDuration;
use snapwarden_model::wire::schedule::Behind;
use snapwarden_model::{Kind, Schedule, Snapshot, Time};
use snapwarden_plan::View;
use snapwarden_plan::schedule::{ValidSpec, all_series};

use super::error;
use super::remedy::{Command, Remedy, on, pods};
use super::run::{ready_condition, reported_fault};

/// A running operator starts a run well within this time.
const RESPONSE_TIME: SignedDuration = SignedDuration::from_secs(30);
/// How many snapshots are worth a command each.
const MAX_COMMANDS: usize = 5;
pub const NO_OPERATOR: &str = "NoOperator";

/// What is wrong with a schedule.
#[derive(Debug)]
pub struct Finding {
    pub state: &'static str,
    pub reason: String,
    pub message: String,
    pub remedy: Remedy,
}

/// What the PVCs and snapshots of a schedule add to its status.
pub struct Census {
    pub pvcs: usize,
    pub ready_snapshots: usize,
    /// The newest snapshot of each series, if it is not ready.
    unready: Vec<Snapshot>,
}

impl Census {
    pub fn of(view: &View, schedule: &Schedule, spec: &ValidSpec) -> Census {
        let all = all_series(view, schedule, spec);
        let newest = all.iter().filter_map(|series| series.live().next());
        Census {
            pvcs: all.iter().map(|series| series.selected.len()).sum(),
            ready_snapshots: all.iter().flat_map(|series| series.live()).filter(|it| it.is_ready()).count(),
            unready: newest.filter(|it| !it.is_ready()).cloned().collect(),
        }
    }

    /// `entry` with the whole error of the snapshot that it names. The status has only the start, and the driver's own
    /// words come last.
    pub fn complete(&self, entry: Behind) -> Behind {
        let whole = self.unready.iter().find_map(|snapshot| {
            let start = format!("{} has failed: ", snapshot.meta.key);
            error(snapshot).filter(|_| entry.message.starts_with(&start)).map(|error| start + error)
        });
        Behind { message: whole.unwrap_or(entry.message), ..entry }
    }
}

/// The first thing that is wrong. `census` is `None` if the user may not take one.
pub fn explain(schedule: &Schedule, census: Option<&Census>, now: Time) -> Option<Finding> {
    let (key, status) = (&schedule.meta.key, &schedule.status);
    let finding = |state, reason: &str, message: &str, advice, commands| {
        Some(Finding { state, reason: reason.into(), message: message.into(), remedy: Remedy { advice, commands } })
    };
    let edit = || vec![on("edit", key, &[])];
    if let Err(fault) = ValidSpec::of(schedule) {
        let advice = "Correct the spec. Until then, the schedule makes and deletes nothing.";
        return finding("failed", fault.reason, &fault.message, advice, edit());
    }
    if let Some(fault) = reported_fault(schedule) {
        let advice = "Give the operator what it lacks, or change the spec. Until then, it makes and deletes nothing.";
        return finding("failed", &fault.reason, &fault.message, advice, edit());
    }
    if let Some(step) = overdue_step(schedule, now) {
        let message = format!("the operator has yet to {step}, and none seems to be running");
        let advice = "Check that `snapwarden operator` runs, and read its log.";
        return finding("pending", NO_OPERATOR, &message, advice, vec![pods()]);
    }
    if schedule.spec.suspend {
        let resume = on("patch", key, &["--type=merge", "-p", r#"{"spec":{"suspend":false}}"#]);
        let message = "it is suspended, so it deletes nothing and runs only on request";
        return finding("suspended", "Suspended", message, "Resume it.", vec![resume]);
    }
    if census.map_or_else(|| selects_nothing(schedule), |census| census.pvcs == 0) {
        let scope = if key.kind.is_namespaced() { vec!["-n", &key.namespace] } else { vec!["-A"] };
        let pvcs = Command::of(["get", Kind::Pvc.plural(), "--show-labels"]).then(scope);
        let advice = "Label the PVCs, or correct the selector.";
        return finding("idle", "NoClaims", "it selects no PVC", advice, [vec![pvcs], edit()].concat());
    }
    let count = status.behind_count.filter(|count| *count > 0)?;
    let unready = census.iter().flat_map(|census| &census.unready).take(MAX_COMMANDS);
    let commands =
        unready.map(|it| on("volumesnapshot why", &it.meta.key, &[])).chain([on("volumesnapshot run", key, &[])]);
    let message = format!("{count} of its PVCs or groups {} behind or skipped", if count == 1 { "is" } else { "are" });
    finding("behind", "ClaimsBehind", &message, "Remove each cause, and then run the schedule.", commands.collect())
}

fn selects_nothing(schedule: &Schedule) -> bool {
    matches!(schedule.status.behind.as_deref(), Some([only]) if only.reason == Behind::NO_CLAIMS)
}

/// What a running operator would have done by now.
fn overdue_step(schedule: &Schedule, now: Time) -> Option<String> {
    let status = &schedule.status;
    if ready_condition(schedule).is_none() {
        return Some("read this spec".into());
    }
    if schedule.run_request.is_some() && schedule.run_request != status.last_run_request {
        return Some("start the run that was requested".into());
    }
    let due = status.next_schedule_time.filter(|due| now.duration_since(*due) > RESPONSE_TIME)?;
    Some(due.strftime("start the run that was due at %F %T UTC").to_string())
}
