//! Restores a snapshot to a temporary PVC. The PVC that is rolled back is not touched here.

use jiff::SignedDuration;
use serde_json::json;
use snapwarden_model::record::{CoreEvent, Rollback};
use snapwarden_model::{IndexKey, Key, Kind, Pvc, Snapshot, StorageClass, keys};

use super::failure::{Checked, RollbackFailure};
use super::provisioning::{self, Progress};
use super::targets::{Bound, Origin, Target, fail_on, volume_of};
use super::{manifest, names, placement};
use crate::drill::shared_location;
use crate::types::patch::delete;
use crate::types::{Draft, Flow, Selection, View, Wait, Write, first};

/// How often a Pending PVC's events are read.
const POLL: SignedDuration = SignedDuration::from_secs(5);

/// The PVC and PV with the target's new data.
pub(super) fn new_volume<'a>(view: &View<'a>, rollback: &Rollback, target: &Target<'a>) -> Checked<Bound<'a>> {
    let snapshot = match target.origin {
        Origin::Pvc(bound) => return Ok(bound),
        Origin::Snapshot(snapshot) => snapshot,
    };
    let key = names::temporary(&rollback.reference(), &target.key.name);
    let Some(pvc) = view.get::<Pvc>(&key) else { return Err(create(view, rollback, target, snapshot, &key)?.into()) };
    if pvc.restores.as_ref() != Some(&snapshot.meta.key) {
        return fail_on(view, &key, RollbackFailure::Changed(key.clone()));
    }
    if pvc.is_pending() && !pvc.meta.is_terminating() {
        return Err(pending(view, pvc)?.into());
    }
    let Some(pv) = volume_of(view, rollback, pvc)? else {
        return fail_on(view, &key, RollbackFailure::Unbound(key.clone()));
    };
    if pv.swap.is_none() {
        // The binder prefers an Available PV, and other provisioners make an empty one. Both ignore `dataSource`.
        if pv.csi.is_none() || pv.is_bound_by_controller {
            return Err(RollbackFailure::NotRestored(key).into());
        }
        placement::ensure_same_place(view, target, pv)?;
    }
    Ok(Bound { pvc, pv })
}

/// The temporary PVC has none of the old labels, so that no selector picks it up. It has the old annotations, since
/// provisioners read settings from them. Its owner is the rollback, in case that loses its finalizer.
fn create(view: &View, rollback: &Rollback, target: &Target, snapshot: &Snapshot, key: &Key) -> Checked<Write> {
    let manifest = manifest::for_target(view, target)?;
    let class = manifest.spec["storageClassName"].as_str().filter(|name| !name.is_empty());
    let class = Key::global(Kind::StorageClass, class.ok_or_else(|| RollbackFailure::NoTemplate(target.key.clone()))?);
    let Some(class) = view.fresh::<StorageClass>(&class)? else { return Err(RollbackFailure::Missing(class).into()) };
    if let Some(parameter) = shared_location(&class.parameters) {
        return Err(RollbackFailure::SharedLocation { class: class.meta.key.clone(), parameter }.into());
    }
    let node = placement::select_node(view, target, class)?;
    view.confirm(&rollback.meta)?;

    let (source, owner) = (&snapshot.meta.key, &rollback.meta);
    let data_source = json!({"apiGroup": source.kind.api_group(), "kind": source.kind.name(), "name": source.name});
    let owner = json!({
        "apiVersion": Kind::Rollback.api_version("v1"),
        "kind": Kind::Rollback.name(),
        "name": owner.key.name,
        "uid": owner.uid,
    });
    Ok(Draft::of(key, &[])
        .set(&["metadata", "annotations"], &manifest.metadata["annotations"])
        .annotate(keys::SELECTED_NODE, node)
        .set(&["metadata", "labels", keys::ROLLBACK], &rollback.meta.uid)
        .set(&["metadata", "ownerReferences"], [owner])
        .set(&["spec"], manifest::plain_spec(&json!({"spec": manifest.spec})))
        .set(&["spec", "dataSource"], data_source)
        .to("create the PVC to restore to"))
}

fn pending(view: &View, pvc: &Pvc) -> Checked<Wait> {
    let key = pvc.meta.key.clone();
    let fields = "involvedObject.kind=PersistentVolumeClaim";
    let mut events: Vec<&CoreEvent> = view.list(Selection::all(Kind::Event, &key.namespace).with_fields(fields))?;
    events.retain(|event| event.about.as_ref() == Some(&pvc.meta.uid));
    view.look_again_in(POLL);
    match provisioning::progress(events, view.at.now) {
        Progress::Running(report) => Ok(Wait::RollbackRestore { pvc: key, report }),
        Progress::Failed(reason) => fail_on(view, &key, RollbackFailure::Restore { pvc: key.clone(), reason }),
    }
}

/// Deletes the temporary PVCs that are left. Their volumes hold nothing but a copy of the snapshot.
pub(super) fn delete_temporary(view: &View, rollback: &Rollback) -> Flow {
    let (namespace, value) = (rollback.meta.key.namespace.clone(), rollback.meta.uid.clone());
    let labelled: Vec<&Pvc> =
        view.find(IndexKey::Labelled { kind: Kind::Pvc, namespace, label: keys::ROLLBACK.into(), value });
    let ours = labelled.into_iter().filter(|pvc| names::is_temporary(pvc) && !pvc.meta.is_terminating());
    first(ours.map(|pvc| delete(&pvc.meta, "delete the temporary PVC")))
}
