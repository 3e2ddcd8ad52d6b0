//! Gives every PV its new PVC, once the rollback can no longer be undone. Only the swap records are trusted here.

use serde_json::{Map, Value};
use snapwarden_model::record::Namespace;
use snapwarden_model::swap::{Incoming, RollbackRef, SwapRecord};
use snapwarden_model::wire::rollback::ClaimStatus;
use snapwarden_model::{Key, Kind, Pvc};

use super::names;
use super::swap::delete_old_pvcs;
use super::together::all;
use super::volumes::{self, Volume, point, protect};
use crate::types::patch::delete;
use crate::types::{Draft, Flow, Patch, Step, View, Wait, Write, first};

/// Goes on once every PV is bound, and says to which PVCs.
pub(super) fn bind_all(view: &View, volumes: &[Volume]) -> Flow<Vec<ClaimStatus>> {
    delete_old_pvcs(view, volumes)?;
    let sources = volumes::incoming(volumes).filter_map(|(new, _)| new.find(view, &new.record.from));
    let sources = sources.filter(|pvc| !pvc.meta.is_terminating());
    first(sources.map(|pvc| delete(&pvc.meta, "delete the PVC that had the new PV")))?;
    all(volumes.iter().map(|volume| bind(view, volumes, *volume)))?;

    let status = volumes::incoming(volumes).map(|(new, _)| {
        let name = &new.record.to;
        let old = volumes.iter().find(|old| old.record.incoming.is_none() && old.record.from.name == *name);
        let bound_to = |volume: &Volume| volume.pv.pvc.as_ref().map(|key| key.name.clone());
        let restored = bound_to(&new).filter(|bound_to| bound_to != name);
        ClaimStatus { name: name.clone(), previous: old.and_then(bound_to), restored }
    });
    let mut status: Vec<_> = status.collect();
    status.sort_by(|one, other| one.name.cmp(&other.name));
    Ok(status)
}

/// Gives the PVs their reclaim policies back.
pub(super) fn release_all(volumes: &[Volume]) -> Flow {
    let policy = |record: &SwapRecord| record.incoming.as_ref().map_or(record.policy, |it| it.final_policy);
    first(volumes.iter().filter_map(|it| it.release(policy(it.record)).to("give the PV its reclaim policy back")))
}

fn bind(view: &View, volumes: &[Volume], volume: Volume) -> Flow {
    let Volume { pv, record } = volume;
    // The old PVCs hold a name and a part of the quota until they are gone.
    let replaced = record.incoming.as_ref().and_then(|it| it.replaces.as_ref());
    if let Some(pvc) = replaced.into_iter().chain([&record.from]).find_map(|former| volume.find(view, former)) {
        return Err(wait_for_deletion(pvc));
    }
    if volume.bound_pvc(view).is_some() {
        return Ok(());
    }
    let key = pv.pvc.clone().filter(|key| key.namespace == record.rollback.namespace && *key != volume.origin());
    let key = key.unwrap_or_else(|| volume.destination());
    let pvc = view.get::<Pvc>(&key);
    let asks_for_it = |pvc: &Pvc| pvc.volume_key().as_ref() == Some(&pv.meta.key);
    let patch = match pvc {
        Some(pvc) if pvc.meta.is_terminating() => return Err(wait_for_deletion(pvc)),
        Some(pvc) if asks_for_it(pvc) && (pv.is_bound_to(pvc) || pvc.is_pending() && volume.points_at(&key, None)) => {
            return Err(Wait::RollbackBinding(pv.meta.key.clone()).into());
        }
        Some(pvc) if asks_for_it(pvc) => point(protect(pv, record), &key, Some(&pvc.meta.uid)),
        // Someone else's PVC has the name, and has or needs another volume. It is left alone.
        Some(pvc) if pvc.volume_name.is_some() || pvc.volume_mode != pv.volume_mode => {
            let other = match record.incoming {
                Some(_) => names::unused(view, names::restored_names(&record.rollback, &record.to))?,
                None => names::unused(view, names::previous_names(&record.rollback, &record.from.name))?,
            };
            point(protect(pv, record), &other, None)
        }
        // The binder passes over a reserved PV that is smaller than the request, but not one that the PVC names.
        Some(pvc) if volume.points_at(&key, None) || volume.points_at(&key, Some(&pvc.meta.uid)) => {
            Patch::of(&pvc.meta).set(&["spec", "volumeName"], &*pv.meta.key.name)
        }
        _ if !volume.points_at(&key, None) => point(protect(pv, record), &key, None),
        _ => {
            ensure_namespace(view, &record.rollback, volumes)?;
            view.reread([&pv.meta.key])?;
            return Err(create(view, volume, &key).into());
        }
    };
    view.reread([pv.meta.key.clone(), key])?;
    first(patch.to("bind the PV to its new PVC"))
}

/// The PVC that gets the rollback's name is like the old one. Any other has no labels, annotations or owners.
fn create(view: &View, volume: Volume, key: &Key) -> Write {
    let (mut metadata, spec) = match volume.record.incoming.as_ref().filter(|_| *key == volume.destination()) {
        Some(incoming) => (incoming.metadata.clone(), &incoming.spec),
        None => (Value::Null, &volume.record.from.spec),
    };
    // The admission plugin OwnerReferencesPermissionEnforcement asks for a right on each owner that is to be blocked.
    if view.memo().refusal.reason.as_ref().is_some_and(|reason| reason.contains("blockOwnerDeletion")) {
        let owners = metadata.get_mut("ownerReferences").and_then(Value::as_array_mut).into_iter().flatten();
        owners.filter_map(Value::as_object_mut).for_each(|owner| drop(owner.remove("blockOwnerDeletion")));
    }
    let fields = metadata.as_object().into_iter().flatten();
    let draft = fields.fold(Draft::of(key, &[]), |draft, (field, value)| draft.set(&["metadata", field], value));
    draft.set(&["spec"], spec).set(&["spec", "volumeName"], &volume.pv.meta.key.name).to("create the new PVC")
}

/// Adds the old labels, annotations and owners that a PVC lacks because someone else has made it in the gap.
pub(super) fn complete_metadata(view: &View, volumes: &[Volume]) -> Flow {
    let complete = |(new, incoming): (Volume, &Incoming)| {
        let pvc = new.bound_pvc(view).filter(|pvc| pvc.meta.key == new.destination());
        // An admission policy that refuses them must not keep the rollback from ending.
        let Some(pvc) = pvc.filter(|_| view.memo().refusal.write.is_none()) else { return Ok(()) };
        let (has, mut patch) = (&view.fresh_json(&pvc.meta)?["metadata"], Patch::of(&pvc.meta));
        for field in ["labels", "annotations"] {
            let wanted = incoming.metadata[field].as_object().into_iter().flatten();
            let missing: Map<_, _> =
                wanted.filter(|(key, _)| has[field][key].is_null()).map(|(k, v)| (k.clone(), v.clone())).collect();
            patch = patch.when(!missing.is_empty(), |it| it.set(&["metadata", field], missing));
        }
        let owners = incoming.metadata["ownerReferences"].as_array().filter(|owners| !owners.is_empty());
        let owners = owners.filter(|_| has["ownerReferences"].is_null()).cloned();
        first(patch.with(owners, |it, owners| it.set(&["metadata", "ownerReferences"], owners)).to("label the new PVC"))
    };
    all(volumes::incoming(volumes).map(complete)).map(drop)
}

/// No PVC can be made in a namespace that is being deleted, and a new namespace of the same name may be someone else's.
/// The PVs then end as they would have without the rollback: `Released`, with their own reclaim policies.
fn ensure_namespace(view: &View, rollback: &RollbackRef, volumes: &[Volume]) -> Flow {
    let namespace = view.fresh::<Namespace>(&Key::global(Kind::Namespace, rollback.namespace.clone()))?;
    if namespace.is_some_and(|it| !it.meta.is_terminating() && it.meta.created <= Some(rollback.created)) {
        return Ok(());
    }
    first(volumes.iter().filter_map(|volume| {
        let (patch, from) = (volume.release(volume.record.policy), &volume.record.from);
        let patch = patch.when(volume.pv.pvc_uid.is_none(), |it| point(it, &volume.origin(), Some(&from.uid)));
        patch.to("release the PV of a deleted namespace")
    }))
}

fn wait_for_deletion(pvc: &Pvc) -> Step {
    Wait::RollbackDeletion { pvc: pvc.meta.key.clone(), finalizers: pvc.meta.finalizers.to_vec() }.into()
}
