//! The swap record: what a rollback writes on each PersistentVolume that it moves to another PVC.
//!
//! Tenants cannot write to PVs, so these records are all that a rollback trusts once it has touched one. They hold
//! enough to finish or undo the swap without the SnapshotRollback.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Key, Kind, Str, Time};

/// The value of [`super::keys::SWAP`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SwapRecord {
    pub rollback: RollbackRef,
    /// The PVC that the PV was bound to, and goes back to if the rollback fails.
    pub from: FormerPvc,
    /// The name of the PVC that the PV goes to.
    pub to: Str,
    /// The reclaim policy that the PV had. It is `Retain` for as long as the PV has this record.
    pub policy: ReclaimPolicy,
    /// Present on the PV that takes over the name. The PV that gives up the name has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub incoming: Option<Incoming>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RollbackRef {
    pub namespace: Str,
    pub name: Str,
    pub uid: Str,
    pub created: Time,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FormerPvc {
    pub name: Str,
    pub uid: Str,
    /// The spec for another PVC of the same volume: its class, modes and size.
    pub spec: Value,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Incoming {
    /// The PVC that has the name and is to be deleted, if there is one.
    pub replaces: Option<FormerPvc>,
    /// The labels, annotations and owners of the new PVC.
    pub metadata: Value,
    pub spec: Value,
    /// The reclaim policy that the PV has after a successful rollback.
    pub final_policy: ReclaimPolicy,
    /// Whether the PV is a copy that the rollback has restored, and so has no data of its own.
    pub is_copy: bool,
    /// Whether the PV is reserved for its new PVC. No PV is until every PV of the rollback has its record.
    pub reserved: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ReclaimPolicy {
    #[default]
    Retain,
    Delete,
    Recycle,
}

impl RollbackRef {
    pub fn key(&self) -> Key {
        Key { kind: Kind::Rollback, namespace: self.namespace.clone(), name: self.name.clone() }
    }

    /// A PVC in the rollback's namespace. A rollback binds no PV anywhere else.
    pub fn pvc(&self, name: &Str) -> Key {
        Key::pvc(self.namespace.clone(), name.clone())
    }
}
