//! The annotations in which a restore drill stores its state and its result.
//!
//! A stored [`Drill`] that does not decode would lose its scratch volume, so every field that is added has a default.

use serde::{Deserialize, Serialize};

use super::call::{Capability, ScratchVolume, SecretRef, VolumeRequest};
use super::{Str, Time};

/// The request that a class makes for each new snapshot.
pub const ON_CREATE: &str = "on-create";

/// The longest request that is echoed in a result; the rest of a longer one is ignored.
pub(crate) const MAX_REQUEST_CHARS: usize = 128;

/// The value of [`super::keys::DRILL_RESULT`] on a snapshot. Tenants can edit it, so no CSI call is built from it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DrillResult {
    /// The value of [`super::keys::DRILL`] that this answers.
    pub request: Str,
    pub phase: Phase,
    /// When the drill entered this phase.
    pub time: Time,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// The uid of the snapshot. A stored result may lack it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uid: Option<Str>,
}

impl DrillResult {
    /// False for a result that was copied from another snapshot, along with the rest of its YAML.
    pub(crate) fn is_about(&self, snapshot_uid: &Str) -> bool {
        self.uid.as_ref().is_none_or(|uid| uid == snapshot_uid)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    /// The drill is queued or running.
    Running,
    Passed,
    /// The driver did not restore the snapshot.
    Failed,
    /// It could not be tried, which says nothing about the snapshot.
    Skipped,
}

/// The value of [`super::keys::DRILL_STATE`] on a content.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Drill {
    /// The uid of the content. A copy that a backup tool restores onto another content is ignored.
    pub content: Str,
    pub request: Str,
    /// Counts this content's drills, so that each scratch volume has a name of its own.
    pub serial: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub verdict: Option<Verdict>,
    /// Present for as long as the drill may have a volume on the storage.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scratch: Option<Scratch>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verdict {
    passed: bool,
    #[serde(default)]
    skipped: bool,
    pub time: Time,
    pub message: String,
}

impl Verdict {
    pub fn new(phase: Phase, time: Time, message: String) -> Verdict {
        Verdict { passed: phase == Phase::Passed, skipped: phase == Phase::Skipped, time, message }
    }

    pub fn phase(&self) -> Phase {
        match (self.passed, self.skipped) {
            (true, _) => Phase::Passed,
            (false, true) => Phase::Skipped,
            (false, false) => Phase::Failed,
        }
    }
}

/// All that is needed to make a scratch volume, to find it again after a crash, and to delete it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Scratch {
    pub request: VolumeRequest,
    pub capabilities: Vec<Capability>,
    pub secret: Option<SecretRef>,
    /// The number of the latest CreateVolume call. It is recorded before the call is sent.
    pub attempt: u32,
    /// Whether one of them has an unknown outcome.
    pub unsettled: bool,
    /// How many calls have failed with a transient error.
    pub failures: u32,
    pub volume: Option<ScratchVolume>,
    /// Whether the StorageClass was checked when the request was recorded. A stored request may not have been.
    #[serde(default)]
    pub checked: bool,
    /// When CreateVolume first ended in `ABORTED` or `DEADLINE_EXCEEDED`. `--drill-timeout` counts from then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub busy_since: Option<Time>,
    /// How many CreateVolume calls have failed, counting from the first that may have left a volume behind.
    #[serde(default)]
    pub searches: u32,
}
