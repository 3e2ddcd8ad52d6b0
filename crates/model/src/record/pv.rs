//! A PersistentVolume, and the Nodes that its affinity is matched against.

use k8s_openapi::api::core::v1::{self as core, ObjectReference, VolumeNodeAffinity};
use serde::Deserialize;

use super::migration::{InTreeSource, InTreeVolume, Migration};
use super::{CsiVolume, DecodeError, Head, Meta, Object, Pvc, given};
use crate::selector::{Labels, NODE_NAME, Selector};
use crate::source::MountOptions;
use crate::swap::{ReclaimPolicy, SwapRecord};
use crate::{IndexKey, Key, Kind, Str, keys};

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
    csi: Option<CsiVolume>,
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

impl Pv {
    /// Whether it and this very PVC name each other.
    pub fn is_bound_to(&self, pvc: &Pvc) -> bool {
        self.pvc.as_ref() == Some(&pvc.meta.key)
            && self.pvc_uid.as_ref() == Some(&pvc.meta.uid)
            && pvc.volume_name.as_ref() == Some(&self.meta.key.name)
    }

    pub(super) fn index_keys(&self) -> Vec<IndexKey> {
        let swapping = self.swap.iter().map(|record| IndexKey::Swapping(record.rollback.uid.clone()));
        self.csi.iter().map(|csi| IndexKey::VolumeHandle(csi.handle.clone())).chain(swapping).collect()
    }

    pub(super) fn decode(json: &str) -> Result<Pv, DecodeError> {
        let Object::<Spec, Status> { mut metadata, spec, status } = serde_json::from_str(json)?;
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
            None => (spec.csi, None),
            Some(Ok((csi, topology))) => (Some(csi), Some(Migration::Translated { topology })),
            Some(Err(problem)) => (None, Some(Migration::Failed(problem))),
        };
        Ok(Pv {
            meta,
            csi,
            migration: migration.map(Box::new),
            pvc,
            pvc_uid: given(uid),
            volume_mode: spec.volume_mode,
            mount_options: spec.mount_options.unwrap_or_default(),
            affinity,
            phase: status.and_then(|status| status.phase).unwrap_or_default(),
            policy: spec.persistent_volume_reclaim_policy.unwrap_or_default(),
            is_bound_by_controller: metadata.has(keys::BOUND_BY_CONTROLLER),
            swap: metadata.parsed(keys::SWAP),
        })
    }
}

#[derive(Clone, Debug)]
pub struct Node {
    pub meta: Meta,
    pub labels: Labels,
}

impl Node {
    pub(super) fn decode(json: &str) -> Result<Node, DecodeError> {
        let Head { mut metadata } = serde_json::from_str(json)?;
        let meta = metadata.reduce(Kind::Node)?;
        let name = (NODE_NAME.into(), meta.key.name.clone());
        Ok(Node { labels: metadata.take_labels().into_iter().chain([name]).collect(), meta })
    }
}
