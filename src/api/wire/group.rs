//! `groupsnapshot.storage.k8s.io/v1`, whose fields are those of `v1beta2`.

use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::{Deserialize, Serialize};

use super::{Policy, StatusError};
use crate::api::{Str, Time};

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SnapshotSpec {
    pub source: SnapshotSource,
    pub volume_group_snapshot_class_name: Option<Str>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SnapshotSource {
    pub selector: Option<LabelSelector>,
    pub volume_group_snapshot_content_name: Option<Str>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SnapshotStatus {
    pub bound_volume_group_snapshot_content_name: Option<Str>,
    pub creation_time: Option<Time>,
    pub ready_to_use: Option<bool>,
    pub error: Option<StatusError>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ContentSpec {
    pub volume_group_snapshot_ref: ObjectReference,
    pub deletion_policy: Policy,
    pub driver: Str,
    pub volume_group_snapshot_class_name: Option<Str>,
    pub source: ContentSource,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ContentSource {
    pub volume_handles: Option<Vec<Str>>,
    pub group_snapshot_handles: Option<GroupHandles>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GroupHandles {
    pub volume_group_snapshot_handle: Str,
    pub volume_snapshot_handles: Vec<Str>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ContentStatus {
    pub volume_group_snapshot_handle: Option<Str>,
    pub creation_time: Option<Time>,
    pub ready_to_use: Option<bool>,
    pub error: Option<StatusError>,
    pub volume_snapshot_info_list: Option<Vec<MemberInfo>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MemberInfo {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub volume_handle: Option<Str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot_handle: Option<Str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub creation_time: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready_to_use: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restore_size: Option<i64>,
}
