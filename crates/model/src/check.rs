//! The annotations in which a snapshot holds a check that is under way, and the result of the last one.
//!
//! Whoever can edit the snapshot can write both, so nothing that runs is taken from either.

use serde::{Deserialize, Serialize};

use super::drill::Phase;
use super::{Key, Kind, Scope, Str, Time};

/// The value of [`super::keys::CHECK_RESULT`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CheckResult {
    /// Never `Running`.
    pub phase: Phase,
    pub time: Time,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// From the creation of the Job until its command started on the restored volumes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restore_seconds: Option<i64>,
    /// The PVCs of a group that the check had, unless it had them all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub claims: Option<Vec<Str>>,
    /// The generation of the schedule whose check it was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub generation: Option<i64>,
    /// Whether a schedule's own check of this snapshot has passed, whatever a user has run on it since.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub passed_schedule: bool,
    /// The uid of the snapshot. A result that was copied along with another snapshot's YAML is ignored.
    pub uid: Str,
}

impl CheckResult {
    /// Whether it says anything about the snapshot.
    pub fn is_verdict(&self) -> bool {
        matches!(self.phase, Phase::Passed | Phase::Failed)
    }

    /// Whether it has passed without some PVCs of its group, of which it says nothing.
    pub fn has_passed_in_part(&self) -> bool {
        self.phase == Phase::Passed && self.claims.is_some()
    }

    /// The phase in the words that users read.
    pub fn summary(&self) -> &'static str {
        match self.phase {
            Phase::Passed if self.has_passed_in_part() => "partly passed",
            Phase::Passed => "passed",
            Phase::Failed => "failed",
            Phase::Skipped => "skipped",
            Phase::Running => "running",
        }
    }

    /// For a group's result: whether it is about the member that was taken of `pvc`.
    pub fn covers(&self, pvc: &Str) -> bool {
        self.claims.as_ref().is_none_or(|claims| claims.contains(pvc))
    }
}

/// The value of [`super::keys::CHECK_STATE`], from a schedule's request until the Job has been deleted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CheckState {
    /// The uid of the snapshot.
    pub uid: Str,
    /// The name of the schedule that says what to run.
    pub schedule: Str,
    #[serde(default)]
    pub is_cluster_schedule: bool,
    pub requested: Time,
    /// When it got its turn. It has no Job before.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started: Option<Time>,
    /// Whether only the Job is left to delete.
    #[serde(default)]
    pub has_ended: bool,
}

impl CheckState {
    /// `namespace` is the snapshot's, so no state can name a schedule of another namespace.
    pub fn schedule_key(&self, namespace: &Str) -> Key {
        match self.is_cluster_schedule {
            true => Key::global(Kind::Schedule(Scope::Cluster), self.schedule.clone()),
            false => Key {
                kind: Kind::Schedule(Scope::Namespaced),
                namespace: namespace.clone(),
                name: self.schedule.clone(),
            },
        }
    }
}
