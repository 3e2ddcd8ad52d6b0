//! Puts every PV back as it was, for a rollback that has failed or was deleted before it replaced a PVC.

use snapwarden_model::swap::ReclaimPolicy;
use snapwarden_model::{Pvc, keys};

use super::together::all;
use super::volumes::{self, Volume, point};
use crate::types::{Event, Flow, Patch, View, Wait, first};

pub(super) fn plan(view: &View, volumes: &[Volume]) -> Flow {
    let (new, old): (Vec<Volume>, Vec<Volume>) = volumes.iter().partition(|it| it.record.incoming.is_some());
    all(old.iter().map(|old| point_back(view, *old)))?;

    // Until its annotation is gone, a deletion of an old PVC may still arrive, and the rollback would have to go on.
    // This write also has the binder look at the PVC again, in case it has marked it `Lost`.
    view.reread(new.iter().map(Volume::destination))?;
    let annotated = new
        .iter()
        .filter_map(|new| new.replaced(view).filter(|pvc| pvc.rollback.as_ref() == Some(&new.record.rollback.uid)));
    first(annotated.filter_map(|pvc| Patch::of(&pvc.meta).unannotate(keys::ROLLBACK).to("keep the old PVC")))?;

    let reserved = volumes::incoming(volumes).filter(|(_, it)| it.reserved).map(|(new, _)| new);
    first(reserved.filter_map(|new| {
        point(new.with_reserved(false), &new.origin(), Some(&new.record.from.uid)).to("take back the reservation")
    }))?;

    // An old PV keeps its record for as long as the record of a new one could lead to the deletion of its PVC.
    all(new.iter().map(|new| release(view, *new)))?;
    all(old.iter().map(|old| release(view, *old))).map(drop)
}

fn point_back(view: &View, volume: Volume) -> Flow {
    let (origin, uid) = (volume.origin(), Some(&volume.record.from.uid));
    if volume.points_at(&origin, uid) || living_origin(view, volume).is_none() {
        return Ok(());
    }
    view.reread([&origin])?;
    first(point(Patch::of(&volume.pv.meta), &origin, uid).to("give the PV back to its PVC"))
}

fn release(view: &View, volume: Volume) -> Flow {
    let Volume { pv, record } = volume;
    view.reread(pv.pvc.iter().cloned().chain([volume.origin(), pv.meta.key.clone()]))?;
    if volume.bound_pvc(view).is_some() {
        return first(volume.release(record.policy).to("give the PV its reclaim policy back"));
    }
    let to_origin = |policy| point(volume.release(policy), &volume.origin(), Some(&record.from.uid));
    if record.incoming.as_ref().is_some_and(|it| it.is_copy) {
        return first(to_origin(record.policy).to("release the restored PV"));
    }
    if living_origin(view, volume).is_some() {
        point_back(view, volume)?;
        return Err(Wait::RollbackBinding(pv.meta.key.clone()).into());
    }
    // Someone has deleted the PVC during the rollback. They may not have meant the data to go with it.
    let message =
        format!("{} was deleted during a rollback, so this PV keeps the reclaim policy Retain", volume.origin());
    let event = Event::warning(&pv.meta, "RollbackVolumeRetained", message);
    first(to_origin(ReclaimPolicy::Retain).to("retain the PV").map(|write| write.with_events([event])))
}

fn living_origin<'a>(view: &View<'a>, volume: Volume<'a>) -> Option<&'a Pvc> {
    volume.find(view, &volume.record.from).filter(|pvc| !pvc.meta.is_terminating())
}
