//! SnapshotSchedule and ClusterSnapshotSchedule, of `snapwarden.io/v1`.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::schema;
use crate::{Str, Time};

/// Takes snapshots of this namespace's PVCs on a schedule, and deletes those that its retention does not keep.
#[derive(JsonSchema)]
pub struct SnapshotSchedule {
    /// When to take snapshots, of what, and which to keep.
    pub spec: Spec,
    /// How the schedule is doing.
    pub status: Option<Status>,
}

/// A SnapshotSchedule for the PVCs of many namespaces.
#[derive(JsonSchema)]
pub struct ClusterSnapshotSchedule {
    /// When to take snapshots, of what, and which to keep.
    pub spec: ClusterSpec,
    /// How the schedule is doing.
    pub status: Option<Status>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterSpec {
    /// The namespaces to work in. Left out or empty, it selects all of them.
    #[schemars(with = "Option<schema::Selector>")]
    pub namespace_selector: Option<LabelSelector>,
    #[serde(flatten)]
    pub common: Spec,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    /// When to run, as in a CronJob: five fields such as "30 2 * * *", or a macro such as @daily.
    #[schemars(length(min = 1, max = 256))]
    pub schedule: String,
    /// The IANA time zone of the schedule and of the retention's days, such as Europe/Berlin. The default is UTC.
    #[schemars(length(max = 64))]
    pub time_zone: Option<String>,
    /// The PVCs to take snapshots of. An empty selector, {}, selects all of them.
    #[schemars(with = "schema::Selector")]
    pub selector: LabelSelector,
    /// Each takes one VolumeSnapshot of each PVC. Group takes one VolumeGroupSnapshot in each namespace.
    #[serde(default)]
    pub mode: Mode,
    /// While this is true, nothing is deleted, and only the annotation snapwarden.io/run starts a run.
    #[serde(default)]
    pub suspend: bool,
    /// Each PVC's snapshot is delayed by a fixed offset within this duration, such as 10m. The default is 0.
    #[schemars(with = "Option<Span>")]
    pub spread: Option<String>,
    /// A snapshot that is still not ready this long after it was created is deleted. The default is 24h.
    #[schemars(with = "Option<Span>")]
    pub deadline: Option<String>,
    /// What each new snapshot gets.
    pub template: Option<Template>,
    /// Which ready snapshots to keep, for each PVC or group. A snapshot stays if any rule keeps it, and the newest
    /// always stays. With no rule, all stay.
    pub retention: Option<Retention>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Mode {
    #[default]
    Each,
    Group,
}

#[derive(JsonSchema)]
#[schemars(extend("maxLength" = 64, "pattern" = r"^\s*[0-9][0-9A-Za-z.,\s]*$"))]
pub struct Span(pub String);

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Template {
    /// The VolumeSnapshotClass or, in the mode Group, the VolumeGroupSnapshotClass. Left out, it is the driver's default.
    #[schemars(length(max = 253))]
    pub class_name: Option<Str>,
    /// Labels for each snapshot. It inherits none from the schedule or the PVC.
    #[schemars(extend("maxProperties" = 64))]
    pub labels: Option<BTreeMap<String, String>>,
    /// Annotations for each snapshot.
    #[schemars(extend("maxProperties" = 64))]
    pub annotations: Option<BTreeMap<String, String>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Retention {
    /// Keep this many of the newest snapshots.
    #[schemars(with = "Option<Count>")]
    pub last: Option<u32>,
    /// Keep the newest snapshot of each of this many hours. Hours without a snapshot are not counted.
    #[schemars(with = "Option<Count>")]
    pub hourly: Option<u32>,
    /// Keep the newest snapshot of each of this many days.
    #[schemars(with = "Option<Count>")]
    pub daily: Option<u32>,
    /// Keep the newest snapshot of each of this many weeks, which begin on Monday.
    #[schemars(with = "Option<Count>")]
    pub weekly: Option<u32>,
    /// Keep the newest snapshot of each of this many months.
    #[schemars(with = "Option<Count>")]
    pub monthly: Option<u32>,
    /// Keep the newest snapshot of each of this many years.
    #[schemars(with = "Option<Count>")]
    pub yearly: Option<u32>,
    /// Keep all snapshots within this duration of the newest one, such as 36h, 2d, 6mo or 1y.
    #[schemars(with = "Option<Span>")]
    pub within: Option<String>,
    /// Delete the snapshots of a PVC that no longer exists, this long after its newest one. Left out, they stay.
    #[schemars(with = "Option<Span>")]
    pub after_claim_gone: Option<String>,
}

#[derive(JsonSchema)]
#[schemars(extend("minimum" = 0, "maximum" = 100_000))]
pub struct Count(pub i32);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// Ready is False while the spec cannot be used. The schedule then makes and deletes nothing.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Option<Vec<Condition>>,
    /// The time of the latest run, whether it was due or was asked for.
    #[schemars(with = "Option<schema::Timestamp>")]
    pub last_schedule_time: Option<Time>,
    /// Every PVC that can have snapshots has had a ready one from this time or later.
    #[schemars(with = "Option<schema::Timestamp>")]
    pub last_successful_time: Option<Time>,
    /// When the next run is due. Absent while the schedule is suspended or not Ready.
    #[schemars(with = "Option<schema::Timestamp>")]
    pub next_schedule_time: Option<Time>,
    /// The value of the annotation snapwarden.io/run that last started a run.
    pub last_run_request: Option<Str>,
    /// Present while the latest run has snapshots left to create.
    pub active_run: Option<ActiveRun>,
    /// Up to 20 of the PVCs or groups that are behind or are skipped.
    pub behind: Option<Vec<Behind>>,
    /// How many PVCs or groups are behind or are skipped.
    pub behind_count: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// The name of the condition.
    pub r#type: String,
    /// True or False.
    pub status: String,
    /// The cause, in one word.
    pub reason: String,
    /// The cause, in a sentence.
    pub message: String,
    /// The generation of the spec that this is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// When the status of the condition last changed.
    #[schemars(with = "schema::Timestamp")]
    pub last_transition_time: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ActiveRun {
    /// When the operator began the run. The offsets of `spread` count from here.
    #[schemars(with = "schema::Timestamp")]
    pub start_time: Time,
    /// Whether the annotation snapwarden.io/run started it. Such a run is not spread.
    pub manual: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Behind {
    /// The namespace of the PVC or group.
    pub namespace: Str,
    /// The name of the PVC. Absent for a group.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[serde(rename = "claim")]
    pub pvc: Option<Str>,
    /// The cause, in one word.
    pub reason: String,
    /// The cause, in a sentence.
    pub message: String,
}
