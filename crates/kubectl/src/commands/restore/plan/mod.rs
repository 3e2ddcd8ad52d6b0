//! Decides on the PVC that restores a snapshot, or says why there can be none.
//!
//! external-provisioner refuses a bad restore only with an event on a PVC that stays Pending, and such a PVC holds up
//! the snapshot's deletion. So whatever can be checked is checked before the PVC exists.

mod checks;
mod destination;
mod group;
mod messages;
mod overrides;
mod size;

pub use destination::{Naming, is_copy, pvc_name};
pub use group::members;
pub use messages::{Refusal, Warning};
pub use overrides::Overrides;
use serde_json::{Value, json};
pub use size::{Bytes, bytes};
use snapwarden_diagnose::{Lookup, Visibility};
use snapwarden_model::pvc_metadata::PvcMetadata;
use snapwarden_model::source::SourceRecord;
use snapwarden_model::{Key, Kind, Pvc, Snapshot, StorageClass, Str, keys};

use crate::cluster::import::{self, Import};
use crate::cluster::source::{self, SourcePvc};

#[derive(Clone, Debug)]
pub struct PvcPlan {
    pub pvc: Key,
    /// The PVC to create, or `None` if an earlier run has created it.
    pub manifest: Option<Value>,
    /// The copy of the snapshot that a PVC in another namespace is filled from.
    pub copy: Option<Import>,
    /// The size that the user asked for, or that was chosen for them.
    pub size: Option<i64>,
    /// Whether the PVC stays Pending until a pod uses it, or `None` if its class cannot be read.
    pub needs_consumer: Option<bool>,
    pub warnings: Vec<Warning>,
}

/// `restored_from` is the annotation [`keys::RESTORED_FROM`] of the PVC `target`, if that exists and has one.
pub fn plan(
    visibility: &Visibility,
    snapshot: &Snapshot,
    target: &Key,
    restored_from: Option<&str>,
    overrides: &Overrides,
) -> Result<PvcPlan, Refusal> {
    if !target.is_valid() {
        return Err(Refusal::BadName(target.name.clone()));
    }
    if let Lookup::Found(pvc) = visibility.get::<Pvc>(target) {
        return existing(visibility, snapshot, pvc, restored_from, overrides);
    }
    checks::usable(snapshot)?;
    let copy = destination::copy(visibility, snapshot, target)?;
    let content = source::content(visibility, snapshot);
    let key = snapshot.meta.key.clone();
    let (source, mut warnings) = match SourcePvc::of(visibility, snapshot) {
        SourcePvc::Recorded(record) => (record, Vec::new()),
        SourcePvc::Live(record) => {
            let pvc = Key::pvc(key.namespace.clone(), record.pvc.clone());
            (record, vec![Warning::LivePvc { snapshot: key.clone(), pvc }])
        }
        SourcePvc::Unknown => (SourceRecord::default(), vec![Warning::NoSource(key.clone())]),
    };

    let size = checks::size(snapshot, &source, overrides)?;
    let mode = checks::volume_mode(content, &source, overrides, &mut warnings)?;
    let class_name = overrides.storage_class.as_ref().or(source.storage_class.as_ref()).ok_or(Refusal::NoClass)?;
    let class = checks::class(visibility, snapshot, content, &source, class_name, &mut warnings)?;
    warnings.extend(class.filter(|_| &*mode != "Block").and_then(|it| checks::mount_options(visibility, &source, it)));
    let access_modes = [&overrides.access_modes, &source.access_modes].into_iter().find(|modes| !modes.is_empty());

    let mut metadata = if overrides.drops_metadata { PvcMetadata::default() } else { source.metadata.clone() };
    warnings.extend(metadata.metadata_truncated.then(|| Warning::MetadataTruncated(key.clone())));
    metadata.annotations.insert(keys::RESTORED_FROM.into(), snapshot.meta.uid.clone());
    let data_source = destination::data_source(snapshot, target);
    let spec = json!({
        "dataSource": {"apiGroup": key.kind.api_group(), "kind": key.kind.name(), "name": data_source.name},
        "storageClassName": class_name,
        "accessModes": access_modes.map_or_else(|| json!(["ReadWriteOnce"]), |modes| json!(modes)),
        "volumeMode": mode,
        "resources": {"requests": {"storage": Bytes(size).quantity()}},
    });
    let manifest = Some(import::manifest(target, "v1", &metadata.labels, &metadata.annotations, spec));
    let needs_consumer = class.map(|class| class.waits_for_consumer);
    Ok(PvcPlan { pvc: target.clone(), manifest, copy, size: Some(size), needs_consumer, warnings })
}

/// The warning for a PVC that is bound to less than `asked`.
pub fn shortfall(pvc: &Pvc, asked: Option<i64>) -> Option<Warning> {
    let (has, asked) = (bytes(pvc.size.as_ref().filter(|_| pvc.volume.is_some())?)?, asked?);
    (has < asked).then(|| Warning::Smaller { pvc: pvc.meta.key.clone(), has: Bytes(has), asked: Bytes(asked) })
}

/// A PVC that exists is left alone. It counts as the result only if it was filled from this very snapshot.
fn existing(
    visibility: &Visibility,
    snapshot: &Snapshot,
    pvc: &Pvc,
    restored_from: Option<&str>,
    overrides: &Overrides,
) -> Result<PvcPlan, Refusal> {
    let key = pvc.meta.key.clone();
    if pvc.restores != Some(destination::data_source(snapshot, &key)) {
        return Err(Refusal::OtherContents(key));
    }
    let is_older = pvc.meta.created < snapshot.meta.created;
    if restored_from.map_or(is_older, |uid| *uid != *snapshot.meta.uid) {
        return Err(Refusal::OfEarlierSnapshot(key));
    }
    if pvc.meta.is_terminating() {
        return Err(Refusal::Terminating(key));
    }
    let differs = |wanted: &Option<Str>, has: &Option<Str>| wanted.is_some() && wanted != has;
    let has = pvc.size.as_deref().and_then(bytes);
    let ignored = [
        ("--size", pvc.volume.is_none() && overrides.size.is_some() && overrides.size != has),
        ("--storage-class", differs(&overrides.storage_class, &pvc.storage_class)),
        ("--volume-mode", differs(&overrides.volume_mode, &pvc.volume_mode)),
        ("--access-mode", overrides.access_modes.iter().any(|mode| !pvc.access_modes.contains(mode))),
    ];
    let ignored = ignored.into_iter().filter(|(_, differs)| *differs);
    let warnings = ignored.map(|(flag, _)| Warning::Ignored { pvc: key.clone(), flag }).collect();
    let class = pvc.storage_class.clone().map(|name| Key::global(Kind::StorageClass, name));
    let needs_consumer = class.and_then(|key| Some(visibility.get::<StorageClass>(&key).found()?.waits_for_consumer));
    let copy = destination::copy(visibility, snapshot, &key)?;
    Ok(PvcPlan { pvc: key, manifest: None, copy, size: overrides.size, needs_consumer, warnings })
}
