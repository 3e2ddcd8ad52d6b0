//! `groupsnapshot.storage.k8s.io/v1`, whose fields are those of `v1beta2`.

use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ClassFields, Policy, StatusError, schema};
use crate::{Str, Time};

/// A request for snapshots of several volumes at one moment, or for the use of such a group that exists.
#[derive(JsonSchema)]
pub struct VolumeGroupSnapshot {
    /// What the user asks for.
    pub spec: SnapshotSpec,
    /// How far the request has got.
    pub status: Option<SnapshotStatus>,
}

/// Stands for one group snapshot on the storage.
#[derive(JsonSchema)]
pub struct VolumeGroupSnapshotContent {
    /// Which group snapshot this is, and whose.
    pub spec: ContentSpec,
    /// What the driver has said of the group snapshot.
    pub status: Option<ContentStatus>,
}

/// One way to take group snapshots with one driver, which a VolumeGroupSnapshot picks by name.
#[derive(JsonSchema)]
pub struct VolumeGroupSnapshotClass(pub ClassFields);

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SnapshotSpec {
    /// Where the group snapshot comes from. Exactly one field is set, and it cannot be changed.
    pub source: SnapshotSource,
    /// The VolumeGroupSnapshotClass to take the group snapshot with. Left out, it is filled in with the default class
    /// of the volumes' driver.
    pub volume_group_snapshot_class_name: Option<Str>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SnapshotSource {
    /// Take a new snapshot of all the claims in this namespace whose labels match, at one moment.
    #[schemars(with = "Option<schema::Selector>")]
    pub selector: Option<LabelSelector>,
    /// Import the existing group snapshot that this VolumeGroupSnapshotContent stands for.
    pub volume_group_snapshot_content_name: Option<Str>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SnapshotStatus {
    /// The VolumeGroupSnapshotContent that stands for the data. Trust the pair only if that content names this group
    /// snapshot too.
    pub bound_volume_group_snapshot_content_name: Option<Str>,
    /// The moment whose data the members hold.
    #[schemars(with = "Option<schema::Timestamp>")]
    pub creation_time: Option<Time>,
    /// Whether claims can be restored from all the members.
    pub ready_to_use: Option<bool>,
    /// The last failure. It is cleared by the next success, and the operation is retried meanwhile.
    pub error: Option<StatusError>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ContentSpec {
    /// The VolumeGroupSnapshot that this content belongs to. For an import, give its name and namespace; the uid is
    /// filled in on binding.
    #[schemars(with = "schema::Reference")]
    pub volume_group_snapshot_ref: ObjectReference,
    /// What becomes of the data when the VolumeGroupSnapshot is deleted: Delete removes it from the storage, and Retain
    /// keeps it and this object.
    pub deletion_policy: Policy,
    /// The name of the CSI driver whose storage holds the group snapshot.
    pub driver: Str,
    /// The VolumeGroupSnapshotClass that the group snapshot was taken with. It may have been deleted since.
    pub volume_group_snapshot_class_name: Option<Str>,
    /// Whether the group snapshot is to be taken or exists already. Exactly one field is set, and it cannot be changed.
    pub source: ContentSource,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ContentSource {
    /// The driver's ids of the volumes to take a new group snapshot of.
    pub volume_handles: Option<Vec<Str>>,
    /// The driver's ids of an existing group snapshot to import.
    pub group_snapshot_handles: Option<GroupHandles>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GroupHandles {
    /// The driver's id of the group snapshot.
    pub volume_group_snapshot_handle: Str,
    /// The driver's ids of its members.
    pub volume_snapshot_handles: Vec<Str>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ContentStatus {
    /// The driver's id of the group snapshot.
    pub volume_group_snapshot_handle: Option<Str>,
    /// The moment whose data the members hold.
    #[schemars(with = "Option<schema::Timestamp>")]
    pub creation_time: Option<Time>,
    /// Whether volumes can be restored from all the members.
    pub ready_to_use: Option<bool>,
    /// The last failure. It is cleared by the next success, and the operation is retried meanwhile.
    pub error: Option<StatusError>,
    /// The members, as the driver last reported them.
    pub volume_snapshot_info_list: Option<Vec<MemberInfo>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MemberInfo {
    /// The driver's id of the source volume.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub volume_handle: Option<Str>,
    /// The driver's id of the snapshot.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot_handle: Option<Str>,
    /// The moment whose data the snapshot holds, in nanoseconds since the Unix epoch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub creation_time: Option<i64>,
    /// Whether a volume can be restored from the snapshot.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready_to_use: Option<bool>,
    /// The smallest size, in bytes, that a restored volume can have.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restore_size: Option<i64>,
}

/// The members, as pairs of a volume and its snapshot.
#[derive(JsonSchema)]
pub struct HandlePairList(pub Vec<HandlePair>);

// All that `v1beta1` keeps of a `MemberInfo`. The two versions differ in no other field.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HandlePair {
    /// The driver's id of the source volume.
    pub volume_handle: Str,
    /// The driver's id of the snapshot.
    pub snapshot_handle: Str,
}

/// The field of a content's status that holds a list of [`MemberInfo`], since `v1beta2`.
pub const INFO_LIST: &str = "volumeSnapshotInfoList";
/// The field of a content's status that holds a list of [`HandlePair`], in `v1beta1`.
pub const PAIR_LIST: &str = "volumeSnapshotHandlePairList";
