//! Restores a snapshot to a temporary PVC. The PVC that is rolled back is not touched here.

use jiff::SignedDuration;
use serde_json::{Value, json};
use snapwarden_model::record::{CoreEvent, Rollback};
use snapwarden_model::source::{MountOptions, SourceRecord};
use snapwarden_model::{Key, Kind, Pv, Pvc, Selection, Snapshot, StorageClass, Str, keys};

use super::failure::{Checked, RollbackFailure, fail_on};
use super::targets::{Bound, Origin, Target, has_owner, volume_of};
use super::{cleanup, finish, manifest, names, placement, status};
use crate::restore::provisioning::{self, Progress};
use crate::restore::{self, Overrides, Plan, Purpose, Request, SourcePvc, binding, clone, mount};
use crate::types::patch::delete;
use crate::types::{Flow, Patch, Step, View, Wait, Write, encode, first};

/// How often a Pending PVC's events are read.
const POLL: SignedDuration = SignedDuration::from_secs(5);

/// The PVC and PV with the target's new data.
pub(super) fn new_volume<'a>(view: &View<'a>, rollback: &Rollback, target: &Target<'a>) -> Checked<Bound<'a>> {
    let pvc = match target.origin {
        Origin::Snapshot(snapshot) => return Err(create(view, rollback, target, snapshot)?.into()),
        Origin::Copy(copy) if copy.is_pending() => return Err(follow_restore(view, rollback, target, copy)?.into()),
        Origin::Copy(pvc) | Origin::Pvc(pvc) => pvc,
    };
    let key = &pvc.meta.key;
    let Some(pv) = volume_of(view, rollback, pvc)? else {
        return fail_on(view, key, RollbackFailure::Unbound(key.clone()));
    };
    if matches!(target.origin, Origin::Copy(_)) && pv.swap.is_none() {
        // The binder prefers an Available PV, and other provisioners make an empty one. Both ignore `dataSource`.
        if pv.csi.is_none() || !binding::was_provisioned_for(pv, &pvc.meta) {
            return Err(RollbackFailure::NotRestored(key.clone()).into());
        }
        disown_last_copy(view, target, pvc)?;
        placement::ensure_same_place(view, target, pv)?;
        mount_options(view, target, pv)?;
    }
    Ok(Bound { pvc, pv })
}

/// The garbage collector deletes a temporary PVC with its rollback, without asking whether the snapshot is still there.
fn disown_last_copy(view: &View, target: &Target, copy: &Pvc) -> Flow {
    let has_snapshot = target.snapshot(view).is_some_and(|snapshot| !snapshot.meta.is_terminating());
    if has_snapshot || !has_owner(view, copy)? {
        return Ok(());
    }
    let patch = Patch::of(&copy.meta).set(&["metadata", "ownerReferences"], Value::Null);
    first(patch.to("keep the copy of a snapshot that is going from the garbage collector"))
}

/// The mount options with which the restored `pv` can stand in for the old volume. Fails if none would do.
pub(super) fn mount_options(view: &View, target: &Target, pv: &Pv) -> Checked<MountOptions> {
    let source = target.snapshot(view).map(|snapshot| SourcePvc::of(view, snapshot)).transpose()?;
    let file_system = source.and_then(|source| source.record()?.volume?.fs_type);
    Ok(mount::check_volume(pv, target.volume, file_system.as_ref())?)
}

/// The temporary PVC for `target`, and the node to restore for.
pub(super) fn plan<'a>(
    view: &View<'a>,
    rollback: &Rollback,
    target: &Target,
    snapshot: &Snapshot,
) -> Checked<(Plan<'a>, Option<Str>)> {
    let manifest = manifest::for_target(view, target)?;
    let text = |field: &str| manifest.spec[field].as_str().map(Str::from);
    let access_modes = manifest.spec["accessModes"].as_array().into_iter().flatten();
    let overrides = Overrides {
        size: status::restore_size(rollback, &target.key),
        min_size: manifest.requested_bytes(),
        storage_class: Some(manifest.class().ok_or(restore::Refusal::NoClass)?),
        attributes_class: Some(text("volumeAttributesClassName").unwrap_or_default()),
        volume_mode: text("volumeMode"),
        access_modes: access_modes.filter_map(|mode| mode.as_str().map(Str::from)).collect(),
        drops_metadata: true,
    };
    let is_one_of_several = rollback.snapshots() != std::slice::from_ref(&snapshot.meta.key);
    let request = Request {
        snapshot,
        pvc: &names::temporary(&rollback.reference(), &target.key.name),
        purpose: Purpose::Replacement { old: target.volume, is_one_of_several },
        overrides: &overrides,
    };
    let mut plan = restore::plan(view, &request)?;

    // Provisioners read settings from annotations. No label is copied, so that no selector picks the PVC up.
    let annotations = manifest.metadata["annotations"].as_object().into_iter().flatten();
    let annotations = annotations.filter_map(|(key, value)| Some((key.as_str(), value.as_str()?)));
    let annotations = annotations.filter(|(key, value)| !clone::is_ownership_mark(key, value));
    plan.metadata.annotations.extend(annotations.map(|(key, value)| (key.into(), value.into())));
    let node = plan.class.map(|class| placement::select_node(view, target, class)).transpose()?.flatten();
    Ok((plan, node))
}

/// Its owner is the rollback, in case that loses its finalizer.
fn create(view: &View, rollback: &Rollback, target: &Target, snapshot: &Snapshot) -> Checked<Write> {
    let (plan, node) = plan(view, rollback, target, snapshot)?;
    let source = SourcePvc::of(view, snapshot)?.record().map(|record| SourceRecord { volume: None, ..record });
    view.confirm(&rollback.meta)?;

    let owner = json!({
        "apiVersion": Kind::Rollback.api_version("v1"),
        "kind": Kind::Rollback.name(),
        "name": rollback.meta.key.name,
        "uid": rollback.meta.uid,
    });
    Ok(plan
        .draft(&names::temporary(&rollback.reference(), &target.key.name))
        .annotate(keys::SELECTED_NODE, node)
        .annotate(keys::SOURCE, source.as_ref().map(encode))
        .set(&["metadata", "labels", keys::ROLLBACK], &rollback.meta.uid)
        .set(&["metadata", "ownerReferences"], [owner])
        .to("create the PVC to restore to"))
}

/// The next step for a temporary PVC that is Pending.
fn follow_restore(view: &View, rollback: &Rollback, target: &Target, copy: &Pvc) -> Checked<Step> {
    let key = copy.meta.key.clone();
    let smaller = status::restore_size(rollback, &target.key).filter(|size| Some(*size) < copy.requested_bytes());
    if copy.meta.is_terminating() {
        return match smaller {
            Some(_) => Ok(finish::wait_for_deletion(copy)),
            None => fail_on(view, &key, RollbackFailure::Terminating(key.clone())),
        };
    }
    if smaller.is_some() && cleanup::is_empty_and_replaceable(view, copy)? {
        return Ok(delete(&copy.meta, "delete the temporary PVC that is too large to restore to").into());
    }
    match progress(view, copy)? {
        Progress::Running(report) => Ok(Wait::RollbackRestore { pvc: key, report }.into()),
        Progress::Failed(reason) => {
            if let Some(size) = size_to_try_next(view, target, copy)? {
                status::record_restore_size(rollback, &target.key, size)?;
            }
            fail_on(view, &key, RollbackFailure::Restore { pvc: key.clone(), reason })
        }
    }
}

/// How the provisioner is getting on with the Pending PVC `copy`.
pub(super) fn progress(view: &View, copy: &Pvc) -> Flow<Progress> {
    let of_pvcs: Selection =
        Selection::all(Kind::Event, &copy.meta.key.namespace).with_fields("involvedObject.kind=PersistentVolumeClaim");
    let mut events: Vec<&CoreEvent> = view.list(of_pvcs)?;
    events.retain(|event| event.about.as_ref() == Some(&copy.meta.uid));
    view.look_again_in(POLL);
    Ok(provisioning::progress(events, view.at.now))
}

/// Some storage restores only to the snapshot's own size. If the PVC has been expanded since, the volume is restored at
/// that size, and Kubernetes expands it again when it is under the PVC's request.
fn size_to_try_next(view: &View, target: &Target, copy: &Pvc) -> Flow<Option<i64>> {
    let (Some(snapshot), Some(class)) = (target.snapshot(view), copy.storage_class.clone()) else { return Ok(None) };
    let size = restore::size_of_snapshot(snapshot, &SourcePvc::of(view, snapshot)?);
    let Some(size) = size.filter(|size| Some(*size) < copy.requested_bytes()) else { return Ok(None) };
    let class = view.fresh::<StorageClass>(&Key::global(Kind::StorageClass, class))?;
    Ok(class.is_some_and(|class| class.allows_expansion).then_some(size))
}
