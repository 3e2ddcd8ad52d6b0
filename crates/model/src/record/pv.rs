//! A PersistentVolume.

use k8s_openapi::api::core::v1::{self as core, ObjectReference, SecretReference, VolumeNodeAffinity};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use serde::Deserialize;

use super::migration::{InTreeSource, InTreeVolume, Migration};
use super::{CsiVolume, DecodeError, Meta, Object, Pvc, given};
use crate::selector::Selector;
use crate::source::MountOptions;
use crate::swap::{ReclaimPolicy, SwapRecord};
use crate::{IndexKey, Key, Kind, Parameters, Str, keys, names, parameter, quantity};

/// The Secrets that a volume is attached and mounted with, as the parameters of a StorageClass name them.
pub const MOUNT_SECRETS: [&str; 3] = ["controller-publish-secret", "node-stage-secret", "node-publish-secret"];

#[derive(Clone, Debug)]
pub struct Pv {
    pub meta: Meta,
    /// `None` for a volume that no CSI driver serves.
    pub csi: Option<CsiVolume>,
    /// `None` unless it has an in-tree source and has been migrated to a CSI driver.
    pub migration: Option<Box<Migration>>,
    /// The `claimRef`.
    pub pvc: Option<Key>,
    pub pvc_uid: Option<Str>,
    pub volume_mode: Option<Str>,
    pub mount_options: MountOptions,
    /// The terms of its node affinity. A node can reach the volume if it matches any of them.
    pub affinity: Box<[Selector]>,
    pub phase: PvPhase,
    pub policy: ReclaimPolicy,
    /// Whether the binder has picked it for its PVC from among the Available PVs.
    pub is_bound_by_controller: bool,
    pub swap: Option<Box<SwapRecord>>,
    pub storage_class: Option<Str>,
    /// Those of [`MOUNT_SECRETS`] that it has, each with the Secret as `NAMESPACE/NAME`.
    pub mount_secrets: Box<[(&'static str, Str)]>,
    /// The volume attributes that say where it lives. Most drivers have none.
    pub location: Option<Box<Parameters>>,
    /// Present while no PVC has it.
    pub offer: Option<Box<Offer>>,
}

/// What the binder compares with a PVC, besides the class and the volume mode.
#[derive(Clone, Debug)]
pub struct Offer {
    pub capacity: i64,
    pub access_modes: Vec<Str>,
    pub attributes_class: Option<Str>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum PvPhase {
    Available,
    Bound,
    /// Pending, Released or Failed.
    #[default]
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct Status {
    phase: Option<PvPhase>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    csi: Option<Csi>,
    storage_class_name: Option<Str>,
    volume_attributes_class_name: Option<Str>,
    access_modes: Option<Vec<Str>>,
    capacity: Option<Capacity>,
    claim_ref: Option<ObjectReference>,
    persistent_volume_reclaim_policy: Option<ReclaimPolicy>,
    volume_mode: Option<Str>,
    mount_options: Option<MountOptions>,
    node_affinity: Option<VolumeNodeAffinity>,
    aws_elastic_block_store: Option<core::AWSElasticBlockStoreVolumeSource>,
    azure_disk: Option<core::AzureDiskVolumeSource>,
    azure_file: Option<core::AzureFilePersistentVolumeSource>,
    cinder: Option<core::CinderPersistentVolumeSource>,
    gce_persistent_disk: Option<core::GCEPersistentDiskVolumeSource>,
    portworx_volume: Option<core::PortworxVolumeSource>,
    vsphere_volume: Option<core::VsphereVirtualDiskVolumeSource>,
}

#[derive(Deserialize)]
struct Capacity {
    storage: Option<Quantity>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Csi {
    driver: Str,
    volume_handle: Str,
    fs_type: Option<Str>,
    volume_attributes: Option<Parameters>,
    controller_publish_secret_ref: Option<SecretReference>,
    node_stage_secret_ref: Option<SecretReference>,
    node_publish_secret_ref: Option<SecretReference>,
}

impl Csi {
    fn mount_secrets(&self) -> Box<[(&'static str, Str)]> {
        let references =
            [&self.controller_publish_secret_ref, &self.node_stage_secret_ref, &self.node_publish_secret_ref];
        let spell =
            |secret: &SecretReference| Some(format!("{}/{}", secret.namespace.as_ref()?, secret.name.as_ref()?));
        let roles = MOUNT_SECRETS.into_iter().zip(references);
        roles.filter_map(|(role, secret)| Some((role, spell(secret.as_ref()?)?.into()))).collect()
    }

    fn take_location(&mut self) -> Option<Box<Parameters>> {
        let mut attributes = self.volume_attributes.take()?;
        attributes.retain(|key, value| parameter::is_part_of_location(key, value));
        (!attributes.is_empty()).then(|| Box::new(attributes))
    }

    fn into_volume(self) -> CsiVolume {
        CsiVolume { driver: self.driver, handle: self.volume_handle, fs_type: self.fs_type }
    }
}

impl Pv {
    /// Whether it and this very PVC name each other.
    pub fn is_bound_to(&self, pvc: &Pvc) -> bool {
        self.pvc.as_ref() == Some(&pvc.meta.key)
            && self.pvc_uid.as_ref() == Some(&pvc.meta.uid)
            && pvc.volume_name.as_ref() == Some(&self.meta.key.name)
    }

    pub(super) fn index_keys(&self) -> Vec<IndexKey> {
        let swapping = self.swap.iter().map(|record| IndexKey::Swapping(record.rollback.uid.clone()));
        let handle = self.csi.iter().map(|csi| IndexKey::VolumeHandle(csi.handle.clone()));
        let temporary = self.pvc.clone().filter(|pvc| pvc.name.contains(names::TEMPORARY_INFIX));
        let all = IndexKey::All { kind: Kind::Pv, namespace: Str::default() };
        handle.chain(swapping).chain(temporary.map(IndexKey::TemporaryVolumes)).chain([all]).collect()
    }

    pub(super) fn decode(json: &str) -> Result<Pv, DecodeError> {
        let Object::<Spec, Status> { mut metadata, mut spec, status } = serde_json::from_str(json)?;
        let mount_secrets = spec.csi.as_ref().map(Csi::mount_secrets).unwrap_or_default();
        let location = spec.csi.as_mut().and_then(Csi::take_location);
        let ObjectReference { namespace, name, uid, .. } = spec.claim_ref.unwrap_or_default();
        let required = spec.node_affinity.and_then(|affinity| affinity.required);
        let terms = required.into_iter().flat_map(|required| required.node_selector_terms);
        let affinity: Box<[Selector]> = terms.filter_map(Selector::from_node_term).collect();
        let pvc = namespace.zip(name).map(|(namespace, name)| Key::pvc(namespace, name));
        let meta = metadata.reduce(Kind::Pv)?;

        let in_tree = (spec.aws_elastic_block_store.map(InTreeSource::AwsEbs))
            .or(spec.azure_disk.map(InTreeSource::AzureDisk))
            .or(spec.azure_file.map(InTreeSource::AzureFile))
            .or(spec.cinder.map(InTreeSource::Cinder))
            .or(spec.gce_persistent_disk.map(InTreeSource::GcePd))
            .or(spec.portworx_volume.map(InTreeSource::Portworx))
            .or(spec.vsphere_volume.map(InTreeSource::Vsphere));
        let rest = InTreeVolume { name: &meta.key.name, metadata: &metadata, pvc: pvc.as_ref(), affinity: &affinity };
        let migrated = in_tree.zip(given(metadata.annotation(keys::MIGRATED_TO)));
        let (csi, migration) = match migrated.map(|(source, driver)| rest.translate(source, driver)) {
            None => (spec.csi.map(Csi::into_volume), None),
            Some(Ok((csi, topology))) => (Some(csi), Some(Migration::Translated { topology })),
            Some(Err(problem)) => (None, Some(Migration::Failed(problem))),
        };
        let pvc_uid = given(uid);
        let offer = pvc_uid.is_none().then(|| Offer {
            capacity: spec.capacity.and_then(|it| quantity::stored(&it.storage?.0)).unwrap_or_default(),
            access_modes: spec.access_modes.unwrap_or_default(),
            attributes_class: given(spec.volume_attributes_class_name),
        });
        Ok(Pv {
            meta,
            csi,
            migration: migration.map(Box::new),
            pvc,
            pvc_uid,
            volume_mode: spec.volume_mode,
            mount_options: spec.mount_options.unwrap_or_default(),
            affinity,
            phase: status.and_then(|status| status.phase).unwrap_or_default(),
            policy: spec.persistent_volume_reclaim_policy.unwrap_or_default(),
            is_bound_by_controller: metadata.has(keys::BOUND_BY_CONTROLLER),
            swap: metadata.parsed(keys::SWAP),
            storage_class: given(metadata.annotation(keys::BETA_STORAGE_CLASS).or(spec.storage_class_name)),
            mount_secrets,
            location,
            offer: offer.map(Box::new),
        })
    }
}
