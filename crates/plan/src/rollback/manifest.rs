//! What the PVCs that a rollback makes look like.

use serde_json::{Map, Value, json};
use snapwarden_model::source::SourceRecord;
use snapwarden_model::swap::{FormerPvc, RollbackRef};
use snapwarden_model::{Key, Pvc, Str, keys, quantity};

use super::failure::{Checked, RollbackFailure, fail_on};
use super::targets::{Origin, Target};
use super::{managers, names};
use crate::restore::{Refusal, SourcePvc};
use crate::types::{Draft, Flow, View};

/// The most KiB of a PVC's metadata. It goes into an annotation of a PV, which may have 256 KiB.
const MAX_METADATA_KIB: usize = 192;
/// Much storage rounds sizes up to a multiple of this.
const GIBIBYTE: u64 = 1 << 30;
/// The fields of a PVC's spec that describe its volume.
const OF_THE_VOLUME: [&str; 4] = ["volumeAttributesClassName", "accessModes", "volumeMode", "resources"];
/// The annotations that Kubernetes and provisioners write as they bind a PVC, and our own.
const NOT_COPIED: [&str; 10] = [
    "pv.kubernetes.io/",
    "volume.kubernetes.io/",
    keys::STORAGE_PROVISIONER[1],
    "control-plane.alpha.kubernetes.io/leader",
    keys::PROVISIONED_FOR,
    keys::RESTORED_FROM,
    keys::ROLLBACK,
    keys::ROLLED_BACK,
    keys::SOURCE,
    keys::TRUNCATED,
];

/// A PVC to create, apart from its name and its volume.
pub(super) struct Manifest {
    /// Its labels, annotations and owners.
    pub metadata: Value,
    pub spec: Value,
    /// Who manages its fields. A create cannot say that.
    pub managed_fields: Vec<Value>,
}

impl Manifest {
    /// A PVC for the volume of `former`, with none of the labels that selectors and other tools go by.
    pub fn bare(former: &FormerPvc) -> Manifest {
        let metadata = json!({"annotations": {keys::PROVISIONED_FOR: former.first_name()}});
        Manifest { metadata, spec: former.spec.clone(), managed_fields: Vec::new() }
    }

    /// The PVC that keeps the volume which `rollback` takes from `former`.
    pub fn previous(rollback: &RollbackRef, former: &FormerPvc) -> Manifest {
        let mut manifest = Manifest::bare(former);
        manifest.metadata["labels"] = json!({keys::REPLACED_BY: names::label_value(&rollback.name)});
        manifest
    }

    pub fn class(&self) -> Option<Str> {
        let class = self.metadata["annotations"][keys::BETA_STORAGE_CLASS].as_str();
        class.or(self.spec["storageClassName"].as_str()).filter(|name| !name.is_empty()).map(Str::from)
    }

    pub fn requested_bytes(&self) -> Option<i64> {
        request_in(&self.spec).and_then(quantity::stored)
    }

    pub fn annotate(&mut self, key: &str, value: &str) {
        self.metadata["annotations"][key] = json!(value);
    }

    /// The admission plugin OwnerReferencesPermissionEnforcement asks for a right on each owner that is to be blocked.
    pub fn without_blocking_owners(mut self) -> Manifest {
        let owners = self.metadata.get_mut("ownerReferences").and_then(Value::as_array_mut).into_iter().flatten();
        for owner in owners.filter_map(Value::as_object_mut) {
            owner.remove("blockOwnerDeletion");
        }
        self
    }

    pub fn draft(&self, key: &Key) -> Draft {
        let fields = self.metadata.as_object().into_iter().flatten();
        let draft = fields.fold(Draft::of(key, &[]), |draft, (field, value)| draft.set(&["metadata", field], value));
        draft.set(&["spec"], &self.spec)
    }

    /// Raises the request to `size`. Of two equal sizes the request stays, so that it keeps its spelling.
    fn request_at_least(&mut self, size: Option<&str>) {
        if size.and_then(quantity::stored) > self.requested_bytes() {
            self.spec["resources"] = json!({"requests": {"storage": size}});
        }
    }
}

/// The PVC that gets the name of `target`. It is like the current one or, if that is gone, like the source's.
///
/// Its request is the larger of theirs, so that the quota counts the volume. A driver's rounding does not raise it, since
/// a request cannot be lowered again and the PVC's own manifest would then be refused.
pub(super) fn for_target(view: &View, target: &Target) -> Checked<Manifest> {
    let current = target.current.map(|pvc| copy_of(view, pvc)).transpose()?;
    let manifest = match target.origin {
        Origin::Pvc(from) => for_moved_volume(view, from, current)?,
        Origin::Snapshot(_) | Origin::Copy(_) => for_restored_volume(view, target, current)?,
    };
    // The binder gives a reserved PV to a PVC of any class, and someone may have made the target anew since the restore.
    let is_block = |pvc: &Pvc| pvc.volume_mode.as_deref() == Some("Block");
    if let Origin::Copy(copy) = target.origin
        && (copy.storage_class != manifest.class() || target.current.is_some_and(|it| is_block(it) != is_block(copy)))
    {
        return fail_on(view, &target.key, RollbackFailure::Changed(target.key.clone()));
    }
    // A PVC with no volume stays, and the binder gives it a reserved PV whatever its class and request.
    if let Some(pending) = target.current.filter(|_| target.replaced().is_none())
        && (pending.storage_class != manifest.class() || pending.requested_bytes() < manifest.requested_bytes())
    {
        return fail_on(view, &target.key, RollbackFailure::PendingMisfit(target.key.clone()));
    }
    let stored = json!([manifest.metadata, manifest.managed_fields]).to_string();
    if json!(stored).to_string().len() > MAX_METADATA_KIB << 10 {
        return Err(RollbackFailure::TooLarge { pvc: target.key.clone(), limit: MAX_METADATA_KIB }.into());
    }
    Ok(manifest)
}

fn for_moved_volume(view: &View, from: &Pvc, current: Option<Manifest>) -> Flow<Manifest> {
    let from = former(view, from)?;
    let Some(mut manifest) = current else { return Ok(Manifest::bare(&from)) };
    let class = &from.spec["storageClassName"];
    if manifest.class().as_deref() != class.as_str() {
        manifest.spec["storageClassName"] = class.clone();
        if let Some(annotations) = manifest.metadata["annotations"].as_object_mut() {
            annotations.remove(keys::BETA_STORAGE_CLASS);
        }
    }
    for field in OF_THE_VOLUME.into_iter().filter(|field| *field != "resources") {
        manifest.spec[field] = from.spec[field].clone();
    }
    manifest.request_at_least(request_in(&from.spec));
    Ok(manifest)
}

fn for_restored_volume(view: &View, target: &Target, current: Option<Manifest>) -> Checked<Manifest> {
    let source = source_record(view, target)?;
    let mut manifest = match (current, &source, target.origin) {
        (Some(current), ..) => current,
        (None, Some(record), _) => recorded(record),
        (None, None, Origin::Copy(copy)) => Manifest { metadata: json!({}), ..Manifest::bare(&former(view, copy)?) },
        (None, None, _) => return fail_on(view, &target.key, RollbackFailure::Unsafe(Refusal::NoClass)),
    };
    let capacity = target.current.and_then(|pvc| quantity::stored(pvc.size.as_ref()?));
    if let Some(SourceRecord { request, size, .. }) = &source {
        // Without a request there is only the capacity, which may be rounded. It counts if the target has less.
        manifest.request_at_least(request.as_deref().or(size.as_deref().filter(|it| quantity::stored(it) > capacity)));
    }
    // A volume that is larger than rounding explains would slip out of the quota.
    let gibibytes = |bytes: Option<i64>| bytes.map(|bytes| bytes.unsigned_abs().div_ceil(GIBIBYTE));
    let explained = gibibytes(capacity.max(manifest.requested_bytes()));
    let size = size_in_place_of_request(view, target)?;
    manifest.request_at_least(size.filter(|size| gibibytes(quantity::stored(size)) > explained));
    if manifest.requested_bytes().is_none() {
        let size = target.snapshot(view).and_then(|snapshot| snapshot.status.size.clone());
        manifest.request_at_least(size.or_else(|| target.source_pvc()?.request.clone()).as_deref());
    }
    Ok(manifest)
}

/// The size of the restored volume, if the source PVC's request is unknown or a tenant could have made it up.
fn size_in_place_of_request<'a>(view: &View<'a>, target: &Target<'a>) -> Flow<Option<&'a str>> {
    Ok(match target.snapshot(view) {
        Some(snapshot) if SourcePvc::is_doubtful(view, snapshot)? => snapshot.status.size.as_deref(),
        Some(_) => None,
        None => target.source_pvc().and_then(|copy| copy.request.as_deref()),
    })
}

/// What the snapshot says of its PVC. The temporary PVC has the same record, for when the snapshot is gone.
fn source_record(view: &View, target: &Target) -> Flow<Option<SourceRecord>> {
    match (target.snapshot(view), target.source_pvc()) {
        (Some(snapshot), _) => Ok(SourcePvc::of(view, snapshot)?.record()),
        (None, Some(copy)) => {
            let stored = view.fresh_json(&copy.meta)?["metadata"]["annotations"][keys::SOURCE].as_str();
            Ok(stored.and_then(|text| serde_json::from_str(text).ok()))
        }
        (None, None) => Ok(None),
    }
}

pub(super) fn former(view: &View, pvc: &Pvc) -> Flow<FormerPvc> {
    let whole = view.fresh_json(&pvc.meta)?;
    let mut spec: Map<_, _> = OF_THE_VOLUME.into_iter().map(|it| (it.to_owned(), whole["spec"][it].clone())).collect();
    // Without an empty name, Kubernetes would fill in the default class.
    spec.insert("storageClassName".into(), json!(pvc.storage_class.as_deref().unwrap_or_default()));
    let (name, uid) = (pvc.meta.key.name.clone(), pvc.meta.uid.clone());
    Ok(FormerPvc { name, uid, spec: spec.into(), provisioned_for: pvc.provisioned_for.clone() })
}

pub(super) fn request_in(spec: &Value) -> Option<&str> {
    spec.pointer("/resources/requests/storage")?.as_str()
}

/// The copy keeps `dataSource`, which cannot be changed, so that it does not differ from a manifest in Git.
fn copy_of(view: &View, pvc: &Pvc) -> Checked<Manifest> {
    let whole = view.fresh_json(&pvc.meta)?;
    if managers::manifest_names_volume(whole) {
        return Err(RollbackFailure::NamesItsVolume(pvc.meta.key.clone()).into());
    }
    let metadata = &whole["metadata"];
    let is_copied = |key: &str| !NOT_COPIED.iter().any(|prefix| key.starts_with(prefix));
    let annotations = metadata["annotations"].as_object().into_iter().flatten().filter(|(key, _)| is_copied(key));
    let annotations: Map<_, _> = annotations.map(|(key, value)| (key.clone(), value.clone())).collect();
    // No pod uses the PVC, so a pod that owns it is gone, and the garbage collector would delete the copy.
    let owners = metadata["ownerReferences"].as_array().into_iter().flatten();
    let owners: Vec<_> = owners.filter(|owner| !Pvc::is_reference_to_pod(owner)).collect();
    let mut spec = whole["spec"].as_object().cloned().unwrap_or_default();
    spec.remove("volumeName");
    Ok(Manifest {
        metadata: json!({"labels": metadata["labels"], "annotations": annotations, "ownerReferences": owners}),
        spec: spec.into(),
        managed_fields: managers::to_carry_over(whole),
    })
}

fn recorded(record: &SourceRecord) -> Manifest {
    let spec = json!({
        "storageClassName": record.storage_class,
        "volumeAttributesClassName": record.volume_attributes_class,
        "accessModes": record.access_modes,
        "volumeMode": Some(&record.volume_mode).filter(|mode| !mode.is_empty()),
    });
    let mut labels = record.metadata.labels.clone();
    labels.remove(keys::REPLACED_BY);
    let metadata = json!({"labels": labels, "annotations": record.metadata.annotations});
    Manifest { metadata, spec, managed_fields: Vec::new() }
}
