//! Whether a selected PVC or group has the snapshot that the latest run should have given it, and if not, why.

use jiff::SignedDuration;
use snapwarden_model::text::excerpt;
use snapwarden_model::wire::schedule::Behind;
use snapwarden_model::{Schedule, Snapshot, Time};

use super::run::{self, Turn};
use super::series::{Series, Subject, pvc_uid_of, time_of};
use super::spec::ValidSpec;
use crate::types::{View, Wait};

/// How long a snapshot may take to turn ready before its PVC counts as behind.
const SLOW_AFTER: SignedDuration = SignedDuration::from_hours(1);

pub(super) enum Standing {
    /// No run has been due since the PVC was created.
    New,
    /// It has its snapshot, or that is on its way.
    OnTime,
    /// It cannot have snapshots and has had none. It is listed, and does not count against the schedule.
    Skipped(Behind),
    Behind(Behind),
}

/// The time of the newest ready snapshot. One of an earlier PVC of the same name does not protect today's.
pub(super) fn last_success(view: &View, series: &Series) -> Option<Time> {
    let is_of_this_pvc =
        |it: &&Snapshot| pvc_uid_of(it).is_none_or(|uid| series.selected.iter().any(|pvc| pvc.meta.uid == *uid));
    series.live().filter(|it| it.is_ready()).filter(is_of_this_pvc).filter_map(time_of).find(|it| !view.is_before(*it))
}

pub(super) fn standing(view: &View, schedule: &Schedule, spec: &ValidSpec, series: &Series, turn: &Turn) -> Standing {
    let entry = |reason: &str, message: &str| Behind {
        namespace: series.namespace.clone(),
        pvc: series.claim_name().cloned(),
        reason: reason.into(),
        message: excerpt(message),
    };
    let behind = |reason: &str, message: &str| Standing::Behind(entry(reason, message));
    let success = last_success(view, series);
    let crowded = |count| behind("RunSkipped", &format!("it has {count} unready snapshots, and none can make room"));
    match turn {
        Turn::Obstructed(wait) if is_harmless(series, wait, success) => {
            return Standing::Skipped(entry(wait.name(), &wait.to_string()));
        }
        Turn::Obstructed(wait) => return behind(wait.name(), &wait.to_string()),
        Turn::Crowded(count) => return crowded(*count),
        Turn::Due(writes) => {
            let failure =
                writes.iter().find_map(|write| view.memo().independent.failed.get(&write.key)?.reason.as_ref());
            if let Some(reason) = failure {
                return behind("CreateFailed", reason);
            }
        }
        Turn::Nothing | Turn::Later => {}
    }

    let Some(run_time) = run::plausible(view, schedule.status.last_schedule_time) else { return Standing::New };
    if success >= Some(run_time) {
        return Standing::OnTime;
    }
    let since_success = || series.live().filter(|it| time_of(it).or(it.meta.created) > success);
    let unready: Vec<&Snapshot> = since_success().filter(|it| !it.is_ready()).collect();
    let has_own = since_success().any(|it| time_of(it) == Some(run_time));
    let is_missing = !has_own && matches!(turn, Turn::Nothing);
    if let (true, Err(count)) = (is_missing, run::room(schedule, spec, series)) {
        return crowded(count);
    }
    if let Some((it, error)) = unready.iter().find_map(|it| Some((it, it.status.error.as_ref()?))) {
        let error = error.message.as_deref().unwrap_or_default();
        return behind("SnapshotFailed", &format!("{} has failed: {error}", it.meta.key));
    }
    let is_slow = |it: &Snapshot| {
        let slow_from = it.meta.created.and_then(|created| created.checked_add(SLOW_AFTER).ok());
        time_of(it) < Some(run_time) || slow_from.is_some_and(|from| !view.is_before(from))
    };
    match unready.iter().rfind(|it| is_slow(it)) {
        Some(it) => behind("NotReady", &format!("{} is not ready yet", it.meta.key)),
        None if !is_missing => Standing::OnTime,
        None if series.selected.iter().all(|pvc| pvc.meta.created >= Some(run_time)) => Standing::New,
        None => behind(
            "NoSnapshot",
            "it has no snapshot from the latest run: that was deleted, or it was not selected then",
        ),
    }
}

/// Whether the obstacle is in the nature of the PVC. It is not if the PVC has had snapshots, if the PVC keeps its
/// group from having one, or if it is a mistake in the classes.
fn is_harmless(series: &Series, obstacle: &Wait, success: Option<Time>) -> bool {
    match obstacle {
        _ if series.subject == Subject::Group => false,
        Wait::ClaimTerminating(_) => true,
        Wait::ClassMissing(_) | Wait::ManyDefaultClasses { .. } => false,
        _ => success.is_none(),
    }
}
