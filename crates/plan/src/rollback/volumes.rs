//! The PVs that carry a rollback's swap records, and the writes to them.
//!
//! Three facts about Kubernetes shape these writes:
//!
//! - A PV whose `claimRef` has a name and no uid is reserved: the binder gives it to the next PVC of that name, ahead of
//!   provisioning, and to no other. The binder marks it `Available` once it has seen that.
//! - The kubelet mounts a PVC only if its PV's `claimRef` has the PVC's uid. So no pod can start on a PVC whose PV
//!   has been pointed elsewhere.
//! - external-provisioner deletes a PV that is `Released` and has the policy `Delete`, without looking at any PVC.

use serde_json::{Value, json};
use snapwarden_model::record::PvPhase;
use snapwarden_model::swap::{Deletion, FormerPvc, Incoming, ReclaimPolicy, RollbackRef, SwapRecord};
use snapwarden_model::{IndexKey, Key, Pv, Pvc, Str, keys};

use crate::types::{Flow, Patch, View, encode};

/// A PV with a swap record.
#[derive(Clone, Copy)]
pub(super) struct Volume<'a> {
    pub pv: &'a Pv,
    pub record: &'a SwapRecord,
}

/// The PVs that `rollback` swaps, by name.
pub(super) fn of<'a>(view: &View<'a>, rollback: &RollbackRef) -> Vec<Volume<'a>> {
    with_records(view, rollback).filter(|volume| !volume.record.is_foreign).collect()
}

/// The PVs that the binder has given to a temporary PVC of `rollback`, and that it has to give back.
pub(super) fn foreign<'a>(view: &View<'a>, rollback: &RollbackRef) -> Vec<Volume<'a>> {
    with_records(view, rollback).filter(|volume| volume.record.is_foreign).collect()
}

fn with_records<'a>(view: &View<'a>, rollback: &RollbackRef) -> impl Iterator<Item = Volume<'a>> + use<'a> {
    let pvs: Vec<&Pv> = view.find(IndexKey::Swapping(rollback.uid.clone()));
    pvs.into_iter().filter_map(|pv| Some(Volume { pv, record: pv.swap.as_deref()? }))
}

/// The PV that gives up the name `pvc`.
pub(super) fn outgoing<'a>(volumes: &[Volume<'a>], pvc: &Str) -> Option<Volume<'a>> {
    volumes.iter().copied().find(|volume| volume.record.incoming.is_none() && volume.record.from.name == *pvc)
}

/// The PVs that take over a name.
pub(super) fn incoming<'a>(volumes: &[Volume<'a>]) -> impl Iterator<Item = (Volume<'a>, &'a Incoming)> {
    volumes.iter().filter_map(|volume| Some((*volume, volume.record.incoming.as_ref()?)))
}

/// Whether the rollback can only go forward: a PV is reserved for a name, and we have deleted the PVC that had it.
///
/// A deletion by someone else does not count, unless a new PVC of that name has taken the PV since and may be in use.
pub(super) fn is_past_return(view: &View, volumes: &[Volume]) -> Flow<bool> {
    let is_committed = |(volume, it): &(Volume, &Incoming)| {
        let is_taken = volume.pv.pvc_uid.is_some() && volume.pv.pvc == Some(volume.destination());
        it.reserved && volume.replaced(view).is_none() && (it.deletion != Deletion::NotSent || is_taken)
    };
    let Some((volume, _)) = incoming(volumes).find(is_committed) else { return Ok(false) };
    view.reread([volume.pv.meta.key.clone(), volume.destination()])?;
    Ok(true)
}

impl<'a> Volume<'a> {
    pub fn destination(&self) -> Key {
        self.record.rollback.pvc(&self.record.to)
    }

    pub fn origin(&self) -> Key {
        self.record.rollback.pvc(&self.record.from.name)
    }

    /// The very PVC that `former` describes, even if it is terminating.
    pub fn find(&self, view: &View<'a>, former: &FormerPvc) -> Option<&'a Pvc> {
        view.get::<Pvc>(&self.record.rollback.pvc(&former.name)).filter(|pvc| pvc.meta.uid == former.uid)
    }

    /// The PVC whose name this PV takes over, unless its deletion has been asked for.
    pub fn replaced(&self, view: &View<'a>) -> Option<&'a Pvc> {
        self.find(view, self.record.incoming.as_ref()?.replaces.as_ref()?).filter(|pvc| !pvc.meta.is_terminating())
    }

    /// The PVC that the binder has bound this PV to. Only then can the PV have the policy `Delete` again.
    pub fn bound_pvc(&self, view: &View<'a>) -> Option<&'a Pvc> {
        let is_bound = |pvc: &&Pvc| pvc.volume.is_some() && self.pv.is_bound_to(pvc) && !pvc.meta.is_terminating();
        view.get::<Pvc>(self.pv.pvc.as_ref()?).filter(is_bound).filter(|_| self.pv.phase == PvPhase::Bound)
    }

    pub fn points_at(&self, pvc: &Key, uid: Option<&Str>) -> bool {
        self.pv.pvc.as_ref() == Some(pvc) && self.pv.pvc_uid.as_ref() == uid
    }

    /// A patch that replaces this part of the record.
    pub fn with(&self, incoming: Incoming) -> Patch<'a> {
        protect(self.pv, &SwapRecord { incoming: Some(incoming), ..self.record.clone() })
    }

    /// A patch that ends the rollback's hold on the PV.
    pub fn release(&self, policy: ReclaimPolicy) -> Patch<'a> {
        with_policy(Patch::of(&self.pv.meta).unannotate(keys::SWAP), policy)
    }
}

/// Writes `record`, and keeps Kubernetes from reclaiming the PV.
///
/// With the annotation `bound-by-controller`, the binder could clear `claimRef`, and offer the PV to every namespace.
pub(super) fn protect<'a>(pv: &'a Pv, record: &SwapRecord) -> Patch<'a> {
    let patch = Patch::of(&pv.meta).annotate(keys::SWAP, encode(record)).unannotate(keys::BOUND_BY_CONTROLLER);
    with_policy(patch, ReclaimPolicy::Retain)
}

pub(super) fn with_policy(patch: Patch, policy: ReclaimPolicy) -> Patch {
    patch.set(&["spec", "persistentVolumeReclaimPolicy"], json!(policy))
}

/// Sets a PV's `claimRef`. Without a uid, that reserves the PV for the name.
pub(super) fn point<'a>(patch: Patch<'a>, pvc: &Key, uid: Option<&Str>) -> Patch<'a> {
    let reference = json!({"namespace": pvc.namespace, "name": pvc.name, "uid": uid, "resourceVersion": Value::Null});
    patch.set(&["spec", "claimRef"], reference)
}
