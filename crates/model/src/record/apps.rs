//! StatefulSets and Deployments. Nothing watches them: a rollback lists them when it needs them.

use k8s_openapi::api::apps::v1::{StatefulSetOrdinals, StatefulSetPersistentVolumeClaimRetentionPolicy};
use k8s_openapi::api::core::v1::PersistentVolumeClaimVolumeSource;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{DecodeError, Meta, Object};
use crate::{Key, Kind, Str};

/// A StatefulSet or a Deployment.
#[derive(Clone, Debug)]
pub struct Workload {
    pub meta: Meta,
    /// Every change to its spec raises this.
    pub generation: i64,
    pub replicas: u32,
    /// The field managers of `spec.replicas`. A large object loses them in a list.
    pub scaled_by: Vec<Str>,
    /// The kind and name of the object that controls it.
    pub controller: Option<(Str, Str)>,
    /// Whether scaling it down deletes its PVCs.
    pub deletes_when_scaled: bool,
    /// Whether it is a StatefulSet with `podManagementPolicy: OrderedReady`.
    pub is_ordered: bool,
    /// The PVCs that its pod template names.
    shared_claims: Box<[Str]>,
    /// The names of a StatefulSet's `volumeClaimTemplates`.
    templates: Box<[String]>,
    first_ordinal: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    replicas: Option<u32>,
    ordinals: Option<StatefulSetOrdinals>,
    pod_management_policy: Option<Str>,
    template: Option<PodTemplate>,
    volume_claim_templates: Option<Vec<Metadata>>,
    persistent_volume_claim_retention_policy: Option<StatefulSetPersistentVolumeClaimRetentionPolicy>,
}

#[derive(Deserialize)]
struct Metadata {
    #[serde(default)]
    metadata: ObjectMeta,
}

#[derive(Deserialize)]
struct PodTemplate {
    spec: Option<PodSpec>,
}

#[derive(Deserialize)]
struct PodSpec {
    volumes: Option<Vec<Volume>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Volume {
    name: String,
    persistent_volume_claim: Option<PersistentVolumeClaimVolumeSource>,
}

impl Workload {
    pub const KINDS: [Kind; 2] = [Kind::StatefulSet, Kind::Deployment];

    /// The address of a workload whose kind is given as text, if that is one of [`Workload::KINDS`].
    pub fn key(kind: &str, namespace: &Str, name: &Str) -> Option<Key> {
        let kind: Kind = Workload::KINDS.into_iter().find(|it| it.name() == kind)?;
        Some(Key { kind, namespace: namespace.clone(), name: name.clone() }).filter(Key::is_valid)
    }

    /// Whether one of its pods would use the PVC `name`, if it had enough replicas.
    pub fn has_claim(&self, name: &str) -> bool {
        self.shares(name) || self.ordinal_of(name).is_some()
    }

    /// Whether one of its present replicas uses the PVC `name`.
    pub fn mounts(&self, name: &str) -> bool {
        let ordinals = self.first_ordinal..self.first_ordinal + u64::from(self.replicas);
        (self.replicas > 0 && self.shares(name)) || self.ordinal_of(name).is_some_and(|it| ordinals.contains(&it))
    }

    /// The PVCs that a pod which uses the PVC `name` has besides, as far as that name tells.
    pub fn claims_beside(&self, name: &str) -> Vec<Str> {
        let ordinal: Option<u64> = self.ordinal_of(name);
        let of_ordinal = self.templates.iter().filter_map(|template| Some(self.claim_of(template, ordinal?).into()));
        self.shared_claims.iter().cloned().chain(of_ordinal).collect()
    }

    fn shares(&self, claim: &str) -> bool {
        self.shared_claims.iter().any(|name| **name == *claim)
    }

    /// The claim template that the PVC `claim` is made from, and the ordinal of its pod.
    pub fn template_of(&self, claim: &str) -> Option<(&str, u64)> {
        let ordinal: u64 = claim.rsplit_once('-')?.1.parse().ok()?;
        Some((self.templates.iter().find(|template| self.claim_of(template, ordinal) == claim)?, ordinal))
    }

    pub fn has_template(&self, name: &str) -> bool {
        self.templates.iter().any(|template| template == name)
    }

    fn claim_of(&self, template: &str, ordinal: u64) -> String {
        format!("{template}-{}-{ordinal}", self.meta.key.name)
    }

    fn ordinal_of(&self, claim: &str) -> Option<u64> {
        self.template_of(claim).map(|(_, ordinal)| ordinal)
    }

    pub(super) fn decode(kind: Kind, json: &str) -> Result<Workload, DecodeError> {
        let Object::<Spec, IgnoredAny> { mut metadata, spec, .. } = serde_json::from_str(json)?;
        let meta: Meta = metadata.reduce(kind)?;
        let Metadata { metadata: ObjectMeta { managed_fields, owner_references, .. } } = serde_json::from_str(json)?;
        let scaled_by = managed_fields.into_iter().flatten().filter_map(|entry| {
            entry.fields_v1?.0.pointer("/f:spec/f:replicas")?;
            entry.manager.map(Str::from)
        });
        let controller = owner_references.into_iter().flatten().find(|owner| owner.controller == Some(true));

        let templates: Vec<String> =
            spec.volume_claim_templates.into_iter().flatten().filter_map(|it| it.metadata.name).collect();
        let mut volumes: Vec<Volume> = spec.template.and_then(|it| it.spec?.volumes).unwrap_or_default();
        // A claim template takes the place of a volume with its name.
        volumes.retain(|volume| !templates.contains(&volume.name));
        let shared_claims = volumes.into_iter().filter_map(|it| Some(it.persistent_volume_claim?.claim_name.into()));

        let when_scaled: Option<String> = spec.persistent_volume_claim_retention_policy.and_then(|it| it.when_scaled);
        Ok(Workload {
            generation: metadata.generation.unwrap_or_default(),
            replicas: spec.replicas.unwrap_or(1),
            scaled_by: scaled_by.collect(),
            controller: controller.map(|owner| (owner.kind.into(), owner.name.into())),
            deletes_when_scaled: when_scaled.as_deref() == Some("Delete"),
            is_ordered: kind == Kind::StatefulSet && spec.pod_management_policy.as_deref() != Some("Parallel"),
            shared_claims: shared_claims.collect(),
            templates: templates.into(),
            first_ordinal: spec.ordinals.and_then(|it| it.start?.try_into().ok()).unwrap_or_default(),
            meta,
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_stateful_set_has_the_pvcs_of_every_ordinal_and_mounts_those_of_its_replicas() {
        let volume = |name: &str, claim: &str| json!({"name": name, "persistentVolumeClaim": {"claimName": claim}});
        let set = json!({
            "metadata": {"namespace": "shop", "name": "db", "uid": "a", "resourceVersion": "1"},
            "spec": {
                "replicas": 2,
                "ordinals": {"start": 1},
                "template": {"spec": {"volumes": [volume("archive", "shared"), volume("data", "overridden")]}},
                "volumeClaimTemplates": [{"metadata": {"name": "data"}}],
            },
        });
        let set = Workload::decode(Kind::StatefulSet, &set.to_string()).unwrap();
        for (claims, has, mounts) in [
            (&["shared", "data-db-1", "data-db-2"][..], true, true),
            (&["data-db-0", "data-db-3"], true, false),
            (&["overridden", "data-db-01", "data-db-1-0", "data-db-1-before-20260101-0930", "data-db-"], false, false),
        ] {
            for claim in claims {
                assert_eq!((set.has_claim(claim), set.mounts(claim)), (has, mounts), "{claim}");
            }
        }
    }
}
