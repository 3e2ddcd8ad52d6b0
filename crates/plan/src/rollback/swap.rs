//! Takes the names away from the old PVCs. Every write here can be undone, except for the last, which deletes them.

use snapwarden_model::record::PvPhase;
use snapwarden_model::swap::{FormerPvc, Incoming, ReclaimPolicy, RollbackRef, SwapRecord};
use snapwarden_model::{Pv, Pvc, keys};

use super::failure::{Checked, RollbackFailure};
use super::targets::{Bound, Origin, Target, fail_on};
use super::together::{all, all_checked};
use super::volumes::{self, Volume, point, protect};
use super::{manifest, names};
use crate::types::patch::delete;
use crate::types::{Flow, Patch, View, Wait, first};

/// Gives each new PV its swap record, which says what becomes of it and of the PVC that it replaces.
pub(super) fn record(view: &View, rollback: &RollbackRef, pairs: &[(&Target, Bound)], volumes: &[Volume]) -> Checked {
    for (volume, incoming) in volumes::incoming(volumes) {
        let pair = pairs.iter().find(|(_, new)| new.pv.meta.uid == volume.pv.meta.uid);
        let Some((target, _)) = pair else {
            return fail_on(view, &volume.origin(), RollbackFailure::Changed(volume.origin()));
        };
        if target.replaced().map(|pvc| &pvc.meta.uid) != incoming.replaces.as_ref().map(|pvc| &pvc.uid) {
            return fail_on(view, &target.key, RollbackFailure::Changed(target.key.clone()));
        }
    }
    let unrecorded = pairs.iter().filter(|(_, new)| new.pv.swap.is_none());
    all_checked(unrecorded.map(|(target, new)| record_one(view, rollback, target, *new))).map(drop)
}

fn record_one(view: &View, rollback: &RollbackRef, target: &Target, new: Bound) -> Checked {
    view.reread([&target.key])?;
    let manifest = manifest::for_target(view, target)?;
    let is_copy = matches!(target.origin, Origin::Snapshot(_));
    // If an admin has protected the PVC's data with `Retain`, its new volume needs the same protection.
    let own_policy = |old: &Pv| old.swap.as_ref().map_or(old.policy, |record| record.policy);
    let inherits_retain = is_copy && target.volume.map(own_policy) == Some(ReclaimPolicy::Retain);
    let incoming = Incoming {
        replaces: target.replaced().map(|pvc| manifest::former(view, pvc)).transpose()?,
        metadata: manifest.metadata,
        spec: manifest.spec,
        final_policy: if inherits_retain { ReclaimPolicy::Retain } else { new.pv.policy },
        is_copy,
        reserved: false,
    };
    let record = SwapRecord {
        rollback: rollback.clone(),
        from: manifest::former(view, new.pvc)?,
        to: target.key.name.clone(),
        policy: new.pv.policy,
        incoming: Some(incoming),
    };
    Ok(first(protect(new.pv, &record).to("protect the new PV"))?)
}

/// Deletes the old PVCs, once their PVs are safe and the new PVs are reserved for their names.
pub(super) fn delete_old_pvcs(view: &View, volumes: &[Volume]) -> Flow {
    let with_old = |(new, it): (_, &'_ Incoming)| Some((new, it.replaces.clone()?, Volume::replaced(&new, view)?));
    let old: Vec<(Volume, FormerPvc, &Pvc)> = volumes::incoming(volumes).filter_map(with_old).collect();

    all(old.iter().map(|(new, _, pvc)| annotate(new, pvc)))?;
    all(old.iter().map(|(new, former, pvc)| set_aside(view, &new.record.rollback, former, pvc)))?;
    all(volumes::incoming(volumes).filter(|(_, it)| !it.reserved).map(|(new, _)| reserve(new)))?;

    // A PVC that is made in the gap gets an empty volume unless the binder knows of the reservation by then.
    if let Some((new, ..)) = old.iter().find(|(new, ..)| new.pv.phase != PvPhase::Available) {
        return Err(Wait::RollbackBinding(new.pv.meta.key.clone()).into());
    }
    let pvs = old.iter().flat_map(|(new, _, pvc)| [Some(new.pv.meta.key.clone()), pvc.volume_key()]);
    view.reread(pvs.flatten())?;
    first(old.iter().map(|(.., pvc)| delete(&pvc.meta, "delete the old PVC")))
}

/// Undoing a rollback removes this annotation. That changes the PVC's version, so a deletion that is still on its way
/// to the API server is refused.
fn annotate(new: &Volume, pvc: &Pvc) -> Flow {
    let uid = &new.record.rollback.uid;
    let patch = Patch::of(&pvc.meta).when(pvc.rollback.as_ref() != Some(uid), |it| it.annotate(keys::ROLLBACK, &**uid));
    first(patch.to("annotate the old PVC"))
}

/// Protects the old PV and reserves it for the PVC that will keep it. From here on, no pod can start on `pvc`.
fn set_aside(view: &View, rollback: &RollbackRef, former: &FormerPvc, pvc: &Pvc) -> Flow {
    let Some(key) = pvc.volume_key() else { return Ok(()) };
    let Some(pv) = view.get::<Pv>(&key) else { return view.reread([&key]) };
    let record = match pv.swap.as_deref() {
        Some(record) if record.rollback.uid == rollback.uid => record.clone(),
        None if pv.is_bound_to(pvc) => SwapRecord {
            rollback: rollback.clone(),
            from: former.clone(),
            to: names::unused(view, names::previous_names(rollback, &former.name))?.name,
            policy: pv.policy,
            incoming: None,
        },
        _ => return Err(Wait::RollbackBinding(key).into()),
    };
    let previous = rollback.pvc(&record.to);
    if pv.policy == ReclaimPolicy::Retain && pv.pvc.as_ref() == Some(&previous) {
        return Ok(());
    }
    first(point(protect(pv, &record), &previous, None).to("protect the old PV"))
}

fn reserve(new: Volume) -> Flow {
    // `Available` shows that the binder has seen the reservation only if the PV had another phase before.
    if new.pv.phase == PvPhase::Available && new.pv.pvc_uid.is_some() {
        return Err(Wait::RollbackBinding(new.pv.meta.key.clone()).into());
    }
    first(point(new.with_reserved(true), &new.destination(), None).to("reserve the new PV"))
}
