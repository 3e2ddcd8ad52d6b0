//! What a rollback records on the PVC that it makes. That PVC has a new uid and a new volume, and is the same PVC to its
//! user.

use serde::{Deserialize, Serialize};

use super::{Str, Time};

/// The value of [`super::keys::ROLLED_BACK`]. Tenants can edit it, which affects only their own snapshots.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RolledBack {
    /// The PV that the rollback has given the PVC. On a PVC with another PV, the record is a copy and says nothing.
    pub volume: Str,
    /// The VolumeSnapshot that this PV was restored from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<Str>,
    /// The uid of the PVC before its first rollback.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub original_uid: Option<Str>,
    /// The creationTimestamp of the PVC before its first rollback.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub original_created: Option<Time>,
}
