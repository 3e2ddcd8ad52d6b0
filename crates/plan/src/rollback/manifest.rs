//! What the PVCs that a rollback makes look like.

use serde_json::{Map, Value, json};
use snapwarden_model::source::SourceRecord;
use snapwarden_model::swap::FormerPvc;
use snapwarden_model::{Pvc, Snapshot, keys, quantity};

use super::failure::{Checked, RollbackFailure};
use super::targets::{Origin, Target};
use crate::types::{Flow, View};

/// The most KiB of a PVC's labels, annotations and owners. They go into an annotation of a PV, which may have 256 KiB.
const MAX_METADATA_KIB: usize = 192;
/// The fields of a PVC's spec that describe its volume.
const OF_THE_VOLUME: [&str; 5] =
    ["storageClassName", "volumeAttributesClassName", "accessModes", "volumeMode", "resources"];
/// The annotations that Kubernetes and provisioners write as they bind a PVC, and our own.
const NOT_COPIED: [&str; 6] = [
    "pv.kubernetes.io/",
    "volume.kubernetes.io/",
    keys::STORAGE_PROVISIONER[1],
    "control-plane.alpha.kubernetes.io/leader",
    keys::ROLLBACK,
    keys::TRUNCATED,
];

/// The PVC that gets the name of a target.
pub(super) struct Manifest {
    pub metadata: Value,
    pub spec: Value,
}

/// The new PVC is like the current one or, if that is gone, like the one that the snapshot was taken of.
pub(super) fn for_target(view: &View, target: &Target) -> Checked<Manifest> {
    let mut manifest = match (target.current, target.origin) {
        (Some(pvc), _) => copy_of(view.fresh_json(&pvc.meta)?),
        (None, Origin::Pvc(from)) => {
            Manifest { metadata: json!({}), spec: plain_spec(view.fresh_json(&from.pvc.meta)?) }
        }
        (None, Origin::Snapshot(snapshot)) => {
            view.reread([&target.key])?;
            recorded(snapshot).ok_or_else(|| RollbackFailure::NoTemplate(target.key.clone()))?
        }
    };
    let changes = match target.origin {
        Origin::Snapshot(snapshot) => {
            let request = manifest.spec.pointer("/resources/requests/storage").and_then(Value::as_str);
            let sizes = request.into_iter().chain(snapshot.status.size.as_deref());
            // Of two equal sizes the request wins, so that it keeps its spelling.
            let size = sizes.rev().max_by_key(|size| quantity::stored(size));
            let size = size.ok_or_else(|| RollbackFailure::NoTemplate(target.key.clone()))?;
            let limits = manifest.spec.pointer("/resources/limits").filter(|_| Some(size) == request);
            json!({"resources": {"requests": {"storage": size}, "limits": limits}})
        }
        Origin::Pvc(from) => plain_spec(view.fresh_json(&from.pvc.meta)?),
    };
    if let (Value::Object(spec), Value::Object(changes)) = (&mut manifest.spec, changes) {
        spec.extend(changes);
    }
    if json!(manifest.metadata.to_string()).to_string().len() > MAX_METADATA_KIB << 10 {
        return Err(RollbackFailure::TooLarge { pvc: target.key.clone(), limit: MAX_METADATA_KIB }.into());
    }
    Ok(manifest)
}

pub(super) fn former(view: &View, pvc: &Pvc) -> Flow<FormerPvc> {
    let spec = plain_spec(view.fresh_json(&pvc.meta)?);
    Ok(FormerPvc { name: pvc.meta.key.name.clone(), uid: pvc.meta.uid.clone(), spec })
}

/// The part of a PVC's spec that another PVC of the same volume needs.
pub(super) fn plain_spec(pvc: &Value) -> Value {
    let field = |name: &str| (name.to_owned(), pvc["spec"][name].clone());
    OF_THE_VOLUME.into_iter().map(field).collect::<Map<_, _>>().into()
}

/// The copy keeps `dataSource`, which cannot be changed, so that it does not differ from a manifest in Git.
fn copy_of(pvc: &Value) -> Manifest {
    let metadata = &pvc["metadata"];
    let is_copied = |key: &str| !NOT_COPIED.iter().any(|prefix| key.starts_with(prefix));
    let annotations = metadata["annotations"].as_object().into_iter().flatten().filter(|(key, _)| is_copied(key));
    let annotations: Map<_, _> = annotations.map(|(key, value)| (key.clone(), value.clone())).collect();
    // No pod uses the PVC, so a pod that owns it is gone, and the garbage collector would delete the copy.
    let owners = metadata["ownerReferences"].as_array().into_iter().flatten();
    let owners: Vec<_> = owners.filter(|owner| owner["apiVersion"] != "v1" || owner["kind"] != "Pod").collect();
    let metadata = json!({"labels": metadata["labels"], "annotations": annotations, "ownerReferences": owners});
    Manifest { metadata, spec: pvc["spec"].clone() }
}

fn recorded(snapshot: &Snapshot) -> Option<Manifest> {
    let SourceRecord { storage_class, access_modes, volume_mode, size, metadata, .. } =
        snapshot.source_record.as_ref()?.read()?;
    let spec = json!({
        "storageClassName": storage_class,
        "accessModes": access_modes,
        "volumeMode": Some(volume_mode).filter(|mode| !mode.is_empty()),
        "resources": {"requests": {"storage": size}},
    });
    Some(Manifest { metadata: json!({"labels": metadata.labels, "annotations": metadata.annotations}), spec })
}
