//! Pods and Events. Nothing watches them: a rollback lists them when it needs them.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use super::container::{Container, ContainerSpec, ContainerStatus};
use super::decode::{Condition, is_ready};
use super::{DecodeError, Meta, Object, RawMeta};
use crate::{Kind, Str};

/// The most characters that are kept of an Event's message.
const MAX_MESSAGE_CHARS: usize = 1024;
/// The metadata that is read of a pod.
const METADATA: [&str; 7] =
    ["namespace", "name", "uid", "resourceVersion", "deletionTimestamp", "labels", "ownerReferences"];

#[derive(Clone, Debug)]
pub struct Pod {
    pub meta: Meta,
    /// The names of the PVCs that it uses, those of its ephemeral volumes included.
    pub claims: Box<[Str]>,
    /// Those of its ephemeral volumes alone, which are deleted with it.
    pub ephemeral_claims: Box<[Str]>,
    /// The kind and name of the workload that controls it. For a Deployment's pod, that is the Deployment.
    pub workload: Option<(Str, Str)>,
    pub is_ready: bool,
    pub has_finished: bool,
    /// Whether its phase is Running, although a container may be restarting.
    pub is_running: bool,
    /// Its containers and then its sidecar containers. A pod from a list has none.
    pub containers: Box<[Container]>,
    /// Its init containers that are no sidecar containers. A pod from a list has none.
    pub init_containers: Box<[Container]>,
    /// Whether any of its containers has started, an init container included. A pod from a list does not tell.
    pub has_started: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PodSpec {
    containers: Option<Vec<ContainerSpec>>,
    init_containers: Option<Vec<ContainerSpec>>,
    volumes: Option<Vec<PodVolume>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PodVolume {
    name: Str,
    persistent_volume_claim: Option<PvcSource>,
    ephemeral: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PvcSource {
    claim_name: Str,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct PodStatus {
    container_statuses: Option<Vec<ContainerStatus>>,
    init_container_statuses: Option<Vec<ContainerStatus>>,
    phase: Option<Str>,
    conditions: Option<Vec<Condition>>,
}

impl Pod {
    /// Drops what its record does not need, which is most of a pod, so that a list of thousands stays small.
    pub fn trim(json: String) -> String {
        let Ok(mut pod) = serde_json::from_str::<Map<String, Value>>(&json) else { return json };
        for (part, kept) in [("metadata", &METADATA[..]), ("spec", &["volumes"]), ("status", &["phase", "conditions"])]
        {
            if let Some(Value::Object(fields)) = pod.get_mut(part) {
                fields.retain(|field, _| kept.contains(&field.as_str()));
            }
        }
        Value::from(pod).to_string()
    }

    pub(super) fn decode(json: &str) -> Result<Pod, DecodeError> {
        let Object::<PodSpec, PodStatus> { mut metadata, spec, status } = serde_json::from_str(json)?;
        let meta = metadata.reduce(Kind::Pod)?;
        let (volumes, status) = (spec.volumes.unwrap_or_default(), status.unwrap_or_default());
        let named =
            volumes.iter().filter_map(|volume| Some(volume.persistent_volume_claim.as_ref()?.claim_name.clone()));
        let ephemeral = volumes.iter().filter(|volume| volume.ephemeral.is_some());
        let ephemeral_claims: Box<[Str]> =
            ephemeral.map(|it| format!("{}-{}", meta.key.name, it.name).into()).collect();
        let claim_of = |name: &Str| {
            let volume: &PodVolume = volumes.iter().find(|volume| volume.name == *name)?;
            let own = || volume.ephemeral.as_ref().map(|_| format!("{}-{name}", meta.key.name).into());
            volume.persistent_volume_claim.as_ref().map(|source| source.claim_name.clone()).or_else(own)
        };
        let statuses: Vec<ContainerStatus> =
            status.container_statuses.into_iter().chain(status.init_container_statuses).flatten().collect();
        let (sidecars, init_containers): (Vec<ContainerSpec>, Vec<ContainerSpec>) =
            spec.init_containers.into_iter().flatten().partition(ContainerSpec::is_sidecar);
        let containers = spec.containers.into_iter().flatten().chain(sidecars);
        Ok(Pod {
            containers: containers.map(|container| container.reduce(claim_of, &statuses)).collect(),
            init_containers: init_containers.into_iter().map(|it| it.reduce(claim_of, &statuses)).collect(),
            has_started: statuses.iter().any(ContainerStatus::has_started),
            is_running: status.phase.as_deref() == Some("Running"),
            claims: named.chain(ephemeral_claims.iter().cloned()).collect(),
            ephemeral_claims,
            workload: workload(&mut metadata),
            is_ready: is_ready(status.conditions) == Some(true),
            has_finished: matches!(status.phase.as_deref(), Some("Succeeded" | "Failed")),
            meta,
        })
    }
}

/// A Deployment names each of its ReplicaSets after itself and the label `pod-template-hash`.
fn workload(pod: &mut RawMeta) -> Option<(Str, Str)> {
    let owners = pod.owner_references.take()?.into_iter().filter_map(|it| serde_json::from_value(it).ok());
    let OwnerReference { kind, name, .. } =
        owners.into_iter().find(|it: &OwnerReference| it.controller == Some(true))?;
    let hash = pod.label("pod-template-hash").filter(|_| kind == "ReplicaSet");
    match hash.and_then(|hash| name.strip_suffix(&format!("-{hash}"))) {
        Some(deployment) => Some(("Deployment".into(), deployment.into())),
        None => Some((kind.into(), name.into())),
    }
}

/// A core/v1 Event that someone else has raised.
#[derive(Clone, Debug)]
pub struct CoreEvent {
    pub meta: Meta,
    /// The uid of the object that it is about.
    pub about: Option<Str>,
    pub reason: Str,
    pub message: Str,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RawEvent {
    metadata: RawMeta,
    involved_object: InvolvedObject,
    reason: Option<Str>,
    message: Option<String>,
}

#[derive(Deserialize)]
struct InvolvedObject {
    uid: Option<Str>,
}

impl CoreEvent {
    pub(super) fn decode(json: &str) -> Result<CoreEvent, DecodeError> {
        let RawEvent { mut metadata, involved_object, reason, message } = serde_json::from_str(json)?;
        let message: String = message.unwrap_or_default().chars().take(MAX_MESSAGE_CHARS).collect();
        let (meta, reason) = (metadata.reduce(Kind::Event)?, reason.unwrap_or_default());
        Ok(CoreEvent { meta, about: involved_object.uid, reason, message: message.into() })
    }
}
