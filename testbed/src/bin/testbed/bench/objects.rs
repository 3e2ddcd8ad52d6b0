//! The objects of the benchmark's clusters, as the user, the floor and the seed write them.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use testbed::{ApiError, Client, Kind, merged};

pub const DRIVER: &str = "bench.testbed.example.com";
pub const CLASS: &str = "bench";
/// The namespace of the bursts and of the finished snapshots.
pub const BUSY: &str = "busy";
/// A second tenant, with one claim.
pub const OTHER: &str = "other";
pub const SIZE: i64 = 1 << 30;

pub const SOURCE_FINALIZER: &str = "snapshot.storage.kubernetes.io/volumesnapshot-as-source-protection";
pub const BOUND_FINALIZER: &str = "snapshot.storage.kubernetes.io/volumesnapshot-bound-protection";
pub const CONTENT_FINALIZER: &str = "snapshot.storage.kubernetes.io/volumesnapshotcontent-bound-protection";
pub const CLAIM_FINALIZER: &str = "snapshot.storage.kubernetes.io/pvc-as-source-protection";
pub const BEING_CREATED: &str = "snapshot.storage.kubernetes.io/volumesnapshot-being-created";
pub const BEING_DELETED: &str = "snapshot.storage.kubernetes.io/volumesnapshot-being-deleted";

/// A snapshot that the user asks for. Claims' names are unique across namespaces, and so are snapshots'.
#[derive(Clone)]
pub struct Ask {
    pub namespace: &'static str,
    pub name: String,
    pub claim: String,
}

impl Ask {
    pub fn busy(series: &str, number: usize, claims: usize) -> Self {
        Self { namespace: BUSY, name: format!("{series}-{number}"), claim: format!("claim-{}", number % claims) }
    }

    pub fn other(name: &str) -> Self {
        Self { namespace: OTHER, name: name.into(), claim: "other-claim".into() }
    }

    pub fn snapshot(&self) -> Value {
        let spec = json!({"source": {"persistentVolumeClaimName": self.claim}, "volumeSnapshotClassName": CLASS});
        object(Kind::Snapshot, &self.name, json!({"spec": spec}))
    }
}

/// The name of a claim's PersistentVolume, and its handle too.
pub fn volume(claim: &str) -> String {
    format!("volume-of-{claim}")
}

pub fn object(kind: Kind, name: &str, fields: Value) -> Value {
    let (version, kind) = kind.type_meta();
    merged(json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}}), fields)
}

pub fn content(snapshot: &Metadata, claim: &str) -> Value {
    let (version, kind) = Kind::Snapshot.type_meta();
    let Metadata { namespace, name, uid, resource_version, .. } = snapshot;
    let spec = json!({
        "driver": DRIVER,
        "deletionPolicy": "Delete",
        "volumeSnapshotClassName": CLASS,
        "source": {"volumeHandle": volume(claim)},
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
    object(Kind::Content, &snapshot.content(), json!({"metadata": {"finalizers": [CONTENT_FINALIZER]}, "spec": spec}))
}

pub fn content_status(handle: &str) -> Value {
    let now = chrono::Utc::now().timestamp_nanos_opt();
    json!({"status": {"snapshotHandle": handle, "creationTime": now, "restoreSize": SIZE, "readyToUse": true}})
}

pub fn snapshot_status(content: &str) -> Value {
    let now = chrono::Utc::now().to_rfc3339_opts(chrono::SecondsFormat::Secs, true);
    json!({"status": {
        "boundVolumeSnapshotContentName": content,
        "creationTime": now,
        "restoreSize": "1Gi",
        "readyToUse": true,
    }})
}

/// A request whose reply is of no interest.
pub async fn send(client: &Client, method: &str, path: &str, body: &Value) -> Result<(), ApiError> {
    client.request::<IgnoredAny>(method, path, body).await.map(drop)
}

/// The few fields that are read, of any kind or list, so that measuring takes little of the machine.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Slim {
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
    pub r#continue: String,
}

impl Metadata {
    /// The name of this snapshot's content.
    pub fn content(&self) -> String {
        format!("snapcontent-{}", self.uid)
    }

    pub fn has(&self, finalizer: &str) -> bool {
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

/// A watch reports its failure as an object whose `status` is a word.
fn status<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Status, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Either {
        Fields(Status),
        Word(IgnoredAny),
    }
    Ok(if let Either::Fields(status) = Either::deserialize(deserializer)? { status } else { Status::default() })
}

#[derive(Deserialize)]
pub struct Event {
    pub r#type: String,
    pub object: Slim,
}

/// Follows a collection from a resource version, across broken connections, until the API server refuses to.
pub async fn follow(client: &Client, kind: Kind, mut after: String, mut each: impl FnMut(Event)) -> anyhow::Error {
    loop {
        let mut events = match client.watch::<Event>(&kind.collection(""), &after).await {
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
