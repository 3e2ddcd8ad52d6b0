//! The objects of the benchmark's clusters, as the user, the floor and the seed write them.

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use testbed::{ApiError, Client, Kind, merged};

pub const DRIVER: &str = "bench.testbed.example.com";
pub const CLASS: &str = "bench";
/// The namespace of the bursts and of the finished snapshots.
pub const BUSY_NAMESPACE: &str = "busy";
/// The namespace of a second tenant, which has one PVC.
pub const OTHER_NAMESPACE: &str = "other";
/// So many PVCs share a value of the label `app`.
pub const GROUP_SIZE: usize = 100;
pub const SIZE: i64 = 1 << 30;

pub const SOURCE_FINALIZER: &str = "snapshot.storage.kubernetes.io/volumesnapshot-as-source-protection";
pub const BOUND_FINALIZER: &str = "snapshot.storage.kubernetes.io/volumesnapshot-bound-protection";
pub const CONTENT_FINALIZER: &str = "snapshot.storage.kubernetes.io/volumesnapshotcontent-bound-protection";
pub const PVC_FINALIZER: &str = "snapshot.storage.kubernetes.io/pvc-as-source-protection";
pub const BEING_CREATED: &str = "snapshot.storage.kubernetes.io/volumesnapshot-being-created";
pub const BEING_DELETED: &str = "snapshot.storage.kubernetes.io/volumesnapshot-being-deleted";

/// A snapshot that the user asks for. PVC names are unique across namespaces, and so are snapshots'.
#[derive(Clone)]
pub struct SnapshotRequest {
    pub namespace: &'static str,
    pub name: String,
    pub pvc: String,
}

impl SnapshotRequest {
    pub fn busy(prefix: &str, number: usize, pvcs: usize) -> Self {
        Self { namespace: BUSY_NAMESPACE, name: format!("{prefix}-{number}"), pvc: format!("claim-{}", number % pvcs) }
    }

    pub fn other(name: &str) -> Self {
        Self { namespace: OTHER_NAMESPACE, name: name.into(), pvc: "other-claim".into() }
    }

    pub fn snapshot(&self) -> Value {
        let spec = json!({"source": {"persistentVolumeClaimName": self.pvc}, "volumeSnapshotClassName": CLASS});
        object(Kind::Snapshot, &self.name, json!({"spec": spec}))
    }
}

/// Returns the name of a PVC's PV, which is also its volume handle.
pub fn pv_name(pvc: &str) -> String {
    format!("volume-of-{pvc}")
}

pub fn object(kind: Kind, name: &str, fields: Value) -> Value {
    let (version, kind) = kind.type_meta();
    merged(json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}}), fields)
}

pub fn content(snapshot: &Metadata, pvc: &str) -> Value {
    let (version, kind) = Kind::Snapshot.type_meta();
    let Metadata { namespace, name, uid, resource_version, .. } = snapshot;
    let spec = json!({
        "driver": DRIVER,
        "deletionPolicy": "Delete",
        "volumeSnapshotClassName": CLASS,
        "source": {"volumeHandle": pv_name(pvc)},
        "sourceVolumeMode": "Filesystem",
        "volumeSnapshotRef": {
            "apiVersion": version,
            "kind": kind,
            "namespace": namespace,
            "name": name,
            "uid": uid,
            "resourceVersion": resource_version,
        },
    });
    object(
        Kind::Content,
        &snapshot.content_name(),
        json!({"metadata": {"finalizers": [CONTENT_FINALIZER]}, "spec": spec}),
    )
}

pub fn content_status(handle: &str) -> Value {
    let now = i64::try_from(Timestamp::now().as_nanosecond()).ok();
    json!({"status": {"snapshotHandle": handle, "creationTime": now, "restoreSize": SIZE, "readyToUse": true}})
}

pub fn snapshot_status(content: &str) -> Value {
    let now = format!("{:.0}", Timestamp::now());
    json!({"status": {
        "boundVolumeSnapshotContentName": content,
        "creationTime": now,
        "restoreSize": "1Gi",
        "readyToUse": true,
    }})
}

/// Sends a request, and discards the body of the response.
pub async fn send(client: &Client, method: &str, path: &str, body: &Value) -> Result<(), ApiError> {
    client.request::<IgnoredAny>(method, path, body).await.map(drop)
}

/// Only these fields of an object or list are decoded, so that measuring takes little of the machine.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PartialObject {
    pub metadata: Metadata,
    pub spec: Spec,
    #[serde(deserialize_with = "status")]
    pub status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub resource_version: String,
    pub deletion_timestamp: Option<IgnoredAny>,
    pub finalizers: Vec<String>,
    pub annotations: std::collections::HashMap<String, IgnoredAny>,
}

impl Metadata {
    pub fn content_name(&self) -> String {
        format!("snapcontent-{}", self.uid)
    }

    pub fn has_finalizer(&self, finalizer: &str) -> bool {
        self.finalizers.iter().any(|each| each == finalizer)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub source: Source,
    pub volume_snapshot_ref: Metadata,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Source {
    pub persistent_volume_claim_name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub ready_to_use: bool,
    pub snapshot_handle: String,
}

/// In a watch's ERROR event, the object's `status` is a string.
fn status<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Status, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum FieldsOrText {
        Fields(Status),
        Text(IgnoredAny),
    }
    Ok(if let FieldsOrText::Fields(status) = FieldsOrText::deserialize(deserializer)? {
        status
    } else {
        Status::default()
    })
}

#[derive(Deserialize)]
pub struct WatchEvent {
    pub r#type: String,
    pub object: PartialObject,
}

/// Watches a kind from a resource version, and reconnects until the API server refuses the watch.
pub async fn watch_forever(
    client: &Client,
    kind: Kind,
    mut after: String,
    mut each: impl FnMut(WatchEvent),
) -> anyhow::Error {
    loop {
        let mut events = match client.watch::<WatchEvent>(&kind.collection(""), &after).await {
            Ok(events) => events,
            Err(error) => return error.into(),
        };
        while let Some(event) = futures::StreamExt::next(&mut events).await {
            if event.r#type == "ERROR" {
                return anyhow::anyhow!("the watch of {kind:?} fell too far behind");
            }
            after.clone_from(&event.object.metadata.resource_version);
            each(event);
        }
    }
}
