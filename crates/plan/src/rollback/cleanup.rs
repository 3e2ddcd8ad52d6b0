//! What becomes of the temporary PVCs of a rollback that has failed.
//!
//! | Its volume | What happens |
//! |---|---|
//! | None yet | The PVC is deleted. On a `Retain` class, a restore that is under way finishes first |
//! | A copy of a snapshot that stays | Both are deleted, whatever the class's reclaim policy |
//! | A copy of a snapshot that is going | Both stay, as they may be all that is left of the data |
//! | One that was Available | The PVC is deleted, and the PV is made Available again |
//! | Any other | Both stay, as a user has put it there |
//!
//! A tenant can give any PVC the name and label of a temporary one. So the reclaim policy `Retain` is overruled only for a
//! PVC whose uid the rollback has noted, while it ran or before that PVC had a volume.

use serde_json::Value;
use snapwarden_model::record::{PvPhase, Rollback};
use snapwarden_model::swap::{FormerPvc, ReclaimPolicy, SwapRecord};
use snapwarden_model::wire::rollback::Phase;
use snapwarden_model::{Family, IndexKey, Key, Kind, Pv, Pvc, Snapshot, StorageClass, Str, keys};

use super::targets::snapshot_of;
use super::volumes::{self, Volume, protect, with_policy};
use super::{finish, names, status};
use crate::restore::provisioning::Progress;
use crate::restore::{Members, binding, content_of};
use crate::types::patch::delete;
use crate::types::{Flow, Patch, View, Wait, all, first, some_of};

/// What has been decided for a temporary PVC that needs no write.
enum Fate<'a> {
    Kept(&'a Pvc),
    LeftAlone,
    StillRestoring(Wait),
}

/// Gives a wait if a copy has yet to be finished. The rollback can end meanwhile, but must keep its finalizer.
pub(super) fn plan(view: &View, rollback: &Rollback) -> Flow<Option<Wait>> {
    all(volumes::foreign(view, &rollback.reference()).into_iter().map(|volume| give_back(view, volume)))?;

    if !rollback.has_ended() && rollback.status.outcome == Some(Phase::Failed) {
        view.reread(rollback.status.claims.iter().map(|claim| names::temporary(&rollback.reference(), &claim.name)))?;
    }
    let mut copies: Vec<&Pvc> = temporary_pvcs(view, rollback);
    copies.retain(|pvc| !pvc.meta.is_terminating());
    let (mut last_copies, mut unfinished): (Vec<&Pvc>, Option<Wait>) = (Vec::new(), None);
    for fate in all(copies.into_iter().map(|copy| dispose_of(view, rollback, copy)))? {
        match fate {
            Fate::Kept(copy) => last_copies.push(copy),
            Fate::StillRestoring(wait) => unfinished = Some(wait),
            Fate::LeftAlone => {}
        }
    }
    status::record_kept(rollback, &last_copies)?;
    first(last_copies.into_iter().filter_map(|copy| {
        let patch = Patch::of(&copy.meta).set(&["metadata", "labels", keys::ROLLBACK], Value::Null);
        patch.set(&["metadata", "ownerReferences"], Value::Null).to("keep the copy of a snapshot that is going")
    }))?;
    delete_late_volumes(view, rollback)?;
    Ok(unfinished)
}

/// The PVCs with the name and the label of one of the temporary PVCs of `rollback`.
pub(super) fn temporary_pvcs<'a>(view: &View<'a>, rollback: &Rollback) -> Vec<&'a Pvc> {
    let (namespace, value) = (rollback.meta.key.namespace.clone(), rollback.meta.uid.clone());
    let mut pvcs: Vec<&Pvc> =
        view.find(IndexKey::Labelled { kind: Kind::Pvc, namespace, label: keys::ROLLBACK.into(), value });
    pvcs.retain(|pvc| names::is_temporary(pvc));
    pvcs
}

fn dispose_of<'a>(view: &View, rollback: &Rollback, copy: &'a Pvc) -> Flow<Fate<'a>> {
    let deletion = delete(&copy.meta, "delete the temporary PVC");
    let Some(pv) = volume_of(view, copy)? else {
        status::note_temporary(view, rollback, &[copy])?;
        return wait_for_volume(view, rollback, copy)?.map(Fate::StillRestoring).ok_or_else(|| deletion.into());
    };
    if pv.swap.is_some() {
        return Ok(Fate::LeftAlone);
    }
    if !binding::was_provisioned_for(pv, &copy.meta) {
        if !was_bound_by_mistake(rollback, copy, pv) {
            return Ok(Fate::Kept(copy));
        }
        let (name, uid) = (copy.meta.key.name.clone(), copy.meta.uid.clone());
        let record = SwapRecord {
            rollback: rollback.reference(),
            from: FormerPvc { name: name.clone(), uid, spec: Value::Null, provisioned_for: None },
            to: name,
            policy: pv.policy,
            incoming: None,
            is_foreign: true,
        };
        return first(protect(pv, &record).to("protect a PV that was bound by mistake")).map(|()| Fate::LeftAlone);
    }
    let is_promised = rollback.status.claims.iter().any(|it| it.restored.as_ref() == Some(&copy.meta.key.name));
    if is_promised || !has_lasting_snapshot(view, copy)? {
        retain_like_its_class(view, pv)?;
        return Ok(Fate::Kept(copy));
    }
    if pv.policy != ReclaimPolicy::Delete {
        if !rollback.status.temporary_uids.contains(&copy.meta.uid) {
            return Ok(Fate::LeftAlone);
        }
        first(with_policy(Patch::of(&pv.meta), ReclaimPolicy::Delete).to("have the copy deleted with its PVC"))?;
    }
    let line = format!(
        "deleted {} with {}, a copy of a snapshot that still exists, because the rollback has failed",
        copy.meta.key, pv.meta.key
    );
    Err(deletion.logged(line).into())
}

/// A provisioner finishes a volume even if its PVC is deleted. On a `Retain` class that volume would stay for good once the
/// rollback is gone, since nothing else shows it to be a copy. So both stay until the restore ends, or `spec.timeout`.
fn wait_for_volume(view: &View, rollback: &Rollback, copy: &Pvc) -> Flow<Option<Wait>> {
    if !is_looked_after(rollback, copy) || !copy.is_pending() || super::ensure_in_time(view, rollback).is_err() {
        return Ok(None);
    }
    if !class_retains(view, copy.storage_class.as_ref())? || !has_lasting_snapshot(view, copy)? {
        return Ok(None);
    }
    Ok(match super::copy::progress(view, copy)? {
        Progress::Running(report) => Some(Wait::RollbackRestore { pvc: copy.meta.key.clone(), report }),
        Progress::Failed(_) => None,
    })
}

/// Whether `rollback` has noted `copy` as its own, and is still there to tidy up after it.
fn is_looked_after(rollback: &Rollback, copy: &Pvc) -> bool {
    rollback.meta.has_finalizer(keys::ROLLBACK_FINALIZER) && rollback.status.temporary_uids.contains(&copy.meta.uid)
}

fn class_retains(view: &View, name: Option<&Str>) -> Flow<bool> {
    let Some(name) = name else { return Ok(false) };
    Ok(view.fresh::<StorageClass>(&Key::global(Kind::StorageClass, name.clone()))?.is_some_and(|class| class.retains))
}

/// A copy gets the policy `Delete` just before it is deleted, and its snapshot can go in between.
fn retain_like_its_class(view: &View, pv: &Pv) -> Flow {
    let retains: bool = pv.policy == ReclaimPolicy::Delete && class_retains(view, pv.storage_class.as_ref())?;
    let patch = Patch::of(&pv.meta).when(retains, |it| with_policy(it, ReclaimPolicy::Retain));
    first(patch.to("retain a copy that stays"))
}

/// Whether `pv` was Available until the binder gave it to `copy`, whose volume `rollback` is waiting for.
///
/// A tenant can give any PVC the name and label of a temporary one. If that made its PV Available, the tenant's data would
/// go to the next PVC of any namespace.
fn was_bound_by_mistake(rollback: &Rollback, copy: &Pvc, pv: &Pv) -> bool {
    let mut own_names = rollback.status.claims.iter().map(|claim| names::temporary(&rollback.reference(), &claim.name));
    let is_awaited: bool = !rollback.has_ended() || is_looked_after(rollback, copy);
    pv.is_bound_by_controller && is_awaited && own_names.any(|key| key == copy.meta.key)
}

/// Whether the temporary PVC `copy` can be deleted and made again with no loss.
pub(super) fn is_empty_and_replaceable(view: &View, copy: &Pvc) -> Flow<bool> {
    Ok(volume_of(view, copy)?.is_none() && has_lasting_snapshot(view, copy)?)
}

/// The PV that would be released with `copy`. The binder and the provisioner write to a PV before its PVC shows it.
fn volume_of<'a>(view: &View<'a>, copy: &Pvc) -> Flow<Option<&'a Pv>> {
    let provisioned = Key::global(Kind::Pv, format!("pvc-{}", copy.meta.uid));
    view.reread([copy.volume_key().unwrap_or(provisioned)])?;
    let claimed: Vec<&Pv> = view.find(IndexKey::TemporaryVolumes(copy.meta.key.clone()));
    Ok(claimed.into_iter().find(|pv| pv.pvc_uid.as_ref() == Some(&copy.meta.uid)))
}

fn has_lasting_snapshot(view: &View, copy: &Pvc) -> Flow<bool> {
    view.reread(&copy.restores)?;
    snapshot_of(view, copy).map_or(Ok(false), |snapshot| lasts(view, snapshot))
}

/// Whether `snapshot` could be restored again. A member goes with its group.
pub(super) fn lasts(view: &View, snapshot: &Snapshot) -> Flow<bool> {
    let group = snapshot.group_key().filter(|key| view.is_watched(key.kind));
    view.reread(group.iter().chain([&snapshot.meta.key]))?;
    let stays = |it: &Snapshot| it.is_ready() && !it.meta.is_terminating();
    let has_its_group = |key: Key| view.get::<Snapshot>(&key).is_some_and(|it| snapshot.is_owned_by(it) && stays(it));
    Ok(stays(snapshot) && group.is_none_or(has_its_group))
}

/// A provisioner can finish after its PVC has been deleted. On a `Retain` class, nothing else would delete that volume.
fn delete_late_volumes(view: &View, rollback: &Rollback) -> Flow {
    let sources: &[Key] = rollback.snapshots();
    if sources.first().is_none_or(|key| !view.is_watched(key.kind)) {
        return Ok(());
    }
    let source_lasts = |key: &Key| {
        let snapshot = view.get::<Snapshot>(key).filter(|it| it.meta.created <= rollback.meta.created);
        snapshot.map_or(Ok(false), |snapshot| lasts_whole(view, snapshot))
    };
    let unkept = rollback.status.claims.iter().filter(|claim| claim.restored.is_none());
    for key in unkept.map(|claim| names::temporary(&rollback.reference(), &claim.name)) {
        let is_left = |pv: &&Pv| {
            let own_uid = pv.pvc_uid.as_ref().filter(|uid| rollback.status.temporary_uids.contains(uid));
            let was_made_for_it = own_uid.is_some_and(|uid| binding::is_named_after(&pv.meta.key.name, uid));
            was_made_for_it && pv.phase == PvPhase::Other && pv.policy == ReclaimPolicy::Retain && pv.swap.is_none()
        };
        let claimed: Vec<&Pv> = view.find(IndexKey::TemporaryVolumes(key.clone()));
        let Some(pv) = claimed.into_iter().find(is_left) else { continue };
        view.reread([&key])?;
        if view.get::<Pvc>(&key).is_none() && !all(sources.iter().map(source_lasts))?.contains(&false) {
            let source: String = some_of(sources);
            let line = format!("had {} deleted, a copy of {source} that came too late for the rollback", pv.meta.key);
            let write = with_policy(Patch::of(&pv.meta), ReclaimPolicy::Delete).to("delete a copy that came too late");
            first(write.map(|write| write.logged(line)))?;
        }
    }
    Ok(())
}

fn lasts_whole(view: &View, snapshot: &Snapshot) -> Flow<bool> {
    let is_whole = match snapshot.family {
        Family::Single => true,
        Family::Group => Members::of(snapshot, content_of(view, snapshot)?, view.find(snapshot.members())).is_whole(),
    };
    Ok(is_whole && lasts(view, snapshot)?)
}

/// Makes a PV that the binder gave to a temporary PVC Available again. It is `Retain` for as long as it is Released.
pub(super) fn give_back(view: &View, volume: Volume) -> Flow {
    let Volume { pv, record } = volume;
    view.reread([volume.origin(), pv.meta.key.clone()])?;
    match volume.find(view, &record.from) {
        Some(copy) if copy.meta.is_terminating() => return Err(finish::wait_for_deletion(copy)),
        Some(copy) => return Err(delete(&copy.meta, "delete the temporary PVC").into()),
        None => {}
    }
    // A binder that has not seen the PVC go would bind the PV to it again.
    match (pv.pvc_uid.as_ref() == Some(&record.from.uid), pv.phase) {
        (true, PvPhase::Other) => first(Patch::of(&pv.meta).set(&["spec", "claimRef"], Value::Null).to("free the PV")),
        (false, PvPhase::Available | PvPhase::Bound) => {
            first(volume.release(record.policy).to("give the PV its reclaim policy back"))
        }
        _ => Err(Wait::RollbackBinding(pv.meta.key.clone()).into()),
    }
}
