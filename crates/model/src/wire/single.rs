//! `snapshot.storage.k8s.io/v1`.

use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{ClassFields, Policy, StatusError, schema};
use crate::{Str, Time};

/// A request for a snapshot of one volume, or for the use of one that exists.
#[derive(JsonSchema)]
pub struct VolumeSnapshot {
    /// What the user asks for.
    pub spec: SnapshotSpec,
    /// How far the request has got.
    pub status: Option<SnapshotStatus>,
}

/// Stands for one snapshot on the storage, as a PersistentVolume stands for a volume.
#[derive(JsonSchema)]
pub struct VolumeSnapshotContent {
    /// Which snapshot this is, and whose.
    pub spec: ContentSpec,
    /// What the driver has said of the snapshot.
    pub status: Option<ContentStatus>,
}

/// One way to take snapshots with one driver, which a VolumeSnapshot picks by name.
#[derive(JsonSchema)]
pub struct VolumeSnapshotClass(pub ClassFields);

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SnapshotSpec {
    /// Where the snapshot comes from. Exactly one field is set, and it cannot be changed.
    pub source: SnapshotSource,
    /// The VolumeSnapshotClass to take the snapshot with. Left out, it is filled in with the default class of the
    /// volume's driver.
    pub volume_snapshot_class_name: Option<Str>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SnapshotSource {
    /// Take a new snapshot of this claim, which is in the same namespace.
    pub persistent_volume_claim_name: Option<Str>,
    /// Import the existing snapshot that this VolumeSnapshotContent stands for.
    pub volume_snapshot_content_name: Option<Str>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SnapshotStatus {
    /// The VolumeSnapshotContent that stands for the data. Trust the pair only if that content names this snapshot too.
    pub bound_volume_snapshot_content_name: Option<Str>,
    /// The moment whose data the snapshot holds.
    #[schemars(with = "Option<schema::Timestamp>")]
    pub creation_time: Option<Time>,
    /// Whether a claim can be restored from the snapshot.
    pub ready_to_use: Option<bool>,
    /// The smallest size that a restored claim can have. Absent if the driver does not say.
    #[schemars(with = "Option<schema::Size>")]
    pub restore_size: Option<Quantity>,
    /// The last failure. It is cleared by the next success, and the operation is retried meanwhile.
    pub error: Option<StatusError>,
    /// The VolumeGroupSnapshot that this snapshot is a member of.
    pub volume_group_snapshot_name: Option<Str>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ContentSpec {
    /// The VolumeSnapshot that this content belongs to. For an import, give its name and namespace; the uid is filled
    /// in on binding.
    #[schemars(with = "schema::Reference")]
    pub volume_snapshot_ref: ObjectReference,
    /// What becomes of the data when the VolumeSnapshot is deleted: Delete removes it from the storage, and Retain
    /// keeps it and this object.
    pub deletion_policy: Policy,
    /// The name of the CSI driver whose storage holds the snapshot.
    pub driver: Str,
    /// The VolumeSnapshotClass that the snapshot was taken with. It may have been changed or deleted since.
    pub volume_snapshot_class_name: Option<Str>,
    /// Whether the snapshot is to be taken or exists already. Exactly one field is set, and it cannot be changed.
    pub source: ContentSource,
    /// The mode of the source volume: Filesystem or Block. It cannot be changed once it is set.
    pub source_volume_mode: Option<Str>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ContentSource {
    /// The driver's id of the volume to take a new snapshot of.
    pub volume_handle: Option<Str>,
    /// The driver's id of an existing snapshot to import.
    pub snapshot_handle: Option<Str>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ContentStatus {
    /// The driver's id of the snapshot.
    pub snapshot_handle: Option<Str>,
    /// The moment whose data the snapshot holds, in nanoseconds since the Unix epoch.
    pub creation_time: Option<i64>,
    /// The smallest size, in bytes, that a restored volume can have. Absent if the driver does not say.
    #[schemars(range(min = 0))]
    pub restore_size: Option<i64>,
    /// Whether a volume can be restored from the snapshot.
    pub ready_to_use: Option<bool>,
    /// The last failure. It is cleared by the next success, and the operation is retried meanwhile.
    pub error: Option<StatusError>,
    /// The driver's id of the group snapshot that this snapshot is a member of.
    pub volume_group_snapshot_handle: Option<Str>,
}
