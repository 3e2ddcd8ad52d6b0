//! A PersistentVolumeClaim: the source of a snapshot, or the target of a restore.

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use serde::Deserialize;

use super::{DecodeError, Meta, Object, given, label_index_keys};
use crate::pvc_metadata::PvcMetadata;
use crate::selector::Labels;
use crate::{Family, IndexKey, Key, Kind, Str, keys};

#[derive(Clone, Debug)]
pub struct Pvc {
    pub meta: Meta,
    pub labels: Labels,
    /// The annotations for its source record. Most PVCs have none.
    annotations: Option<Box<PvcMetadata>>,
    /// Its PV, once the phase is Bound.
    pub volume: Option<Key>,
    /// The PV that its spec names, in any phase.
    pub volume_name: Option<Str>,
    pub phase: Str,
    pub storage_class: Option<Str>,
    pub access_modes: Box<[Str]>,
    pub volume_mode: Option<Str>,
    /// Its capacity or, failing that, its request.
    pub size: Option<Str>,
    /// The VolumeSnapshot that is its data source, which may be in another namespace.
    pub restores: Option<Key>,
    /// The driver that Kubernetes has asked to provision it. Kept only for a Pending restore.
    pub provisioner: Option<Str>,
    /// Whether a pod that uses it has been given a node.
    pub has_consumer: bool,
    /// The uid of the rollback that is about to delete it. Tenants can write this too.
    pub rollback: Option<Str>,
    /// The whole object as JSON, for a role that may update PVCs but not patch them. A large one is not kept.
    pub whole: Option<Box<str>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    volume_name: Option<Str>,
    storage_class_name: Option<Str>,
    access_modes: Option<Box<[Str]>>,
    volume_mode: Option<Str>,
    resources: Option<Resources>,
    data_source: Option<DataSource>,
    data_source_ref: Option<DataSource>,
}

#[derive(Deserialize)]
struct Resources {
    requests: Option<Storage>,
}

#[derive(Deserialize)]
struct Storage {
    storage: Option<Quantity>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct DataSource {
    api_group: Option<Str>,
    kind: Str,
    namespace: Option<Str>,
    name: Str,
}

#[derive(Default, Deserialize)]
struct Status {
    phase: Option<Str>,
    capacity: Option<Storage>,
}

impl Pvc {
    pub fn is_pending(&self) -> bool {
        &*self.phase == "Pending"
    }

    pub fn volume_key(&self) -> Option<Key> {
        self.volume_name.clone().map(|name| Key::global(Kind::Pv, name))
    }

    pub fn has_our_finalizer(&self) -> bool {
        self.meta.has_finalizer(keys::PVC_FINALIZER)
    }

    /// Its labels and annotations, as a source record holds them.
    pub fn recorded_metadata(&self) -> PvcMetadata {
        self.annotations.as_deref().cloned().unwrap_or_default().with_labels(self.labels.iter().cloned())
    }

    pub(super) fn index_keys(&self) -> Vec<IndexKey> {
        let restore = self.restores.clone().filter(|_| self.is_pending()).map(IndexKey::Restores);
        label_index_keys(&self.meta.key, &self.labels).chain(restore).collect()
    }

    pub(super) fn decode(json: &str) -> Result<Pvc, DecodeError> {
        let Object::<Spec, Status> { mut metadata, spec, status } = serde_json::from_str(json)?;
        let (meta, status) = (metadata.reduce(Kind::Pvc)?, status.unwrap_or_default());
        let phase = given(status.phase).unwrap_or_else(|| "Pending".into());
        let sizes = [status.capacity, spec.resources.and_then(|resources| resources.requests)];
        let snapshot = Kind::Snapshot(Family::Single);
        let source = spec.data_source_ref.or(spec.data_source).filter(|source| {
            source.api_group.as_deref() == Some(snapshot.api_group()) && *source.kind == *snapshot.name()
        });
        let provisioner = keys::STORAGE_PROVISIONER.into_iter().find_map(|key| metadata.annotation(key));
        let annotations = PvcMetadata::of_annotations(metadata.annotations());
        Ok(Pvc {
            annotations: (annotations != PvcMetadata::default()).then(|| Box::new(annotations)),
            provisioner: provisioner.filter(|_| source.is_some() && &*phase == "Pending"),
            labels: metadata.take_labels(),
            volume: given(spec.volume_name.clone())
                .filter(|_| &*phase == "Bound")
                .map(|name| Key::global(Kind::Pv, name)),
            volume_name: given(spec.volume_name),
            phase,
            storage_class: given(spec.storage_class_name),
            access_modes: spec.access_modes.unwrap_or_default(),
            volume_mode: spec.volume_mode,
            size: sizes.into_iter().find_map(|size| Some(size?.storage?.0.into())),
            restores: source.map(|source| {
                let namespace = given(source.namespace).unwrap_or_else(|| meta.key.namespace.clone());
                Key::snapshot(Family::Single, namespace, source.name)
            }),
            has_consumer: metadata.has(keys::SELECTED_NODE),
            rollback: metadata.annotation(keys::ROLLBACK).filter(|uid| uid.len() <= 64),
            whole: None,
            meta,
        })
    }
}
