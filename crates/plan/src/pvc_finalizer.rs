//! Why a PVC has our finalizer, `pvc-as-source-protection`.
//!
//! The PVC has it while a snapshot of it is about to be created or is not ready yet, and no longer. A snapshot adds the
//! finalizer, but only the PVC's own plan removes it, so that two snapshots can never each leave that to the other.

use snapwarden_model::{Content, IndexKey, Pvc, Snapshot, keys};

use super::resolve::sources::Bound;
use super::resolve::{binding, ownership, sources};
use super::types::{Flow, MemoUpdate, Patch, View, Wait, Write, first};

pub(super) fn plan(view: &View, pvc: &Pvc) -> Flow {
    if !pvc.has_our_finalizer() || !view.at.settings.role.is_controller() {
        return Ok(());
    }
    let is_needed = match Bound::of_pvc(view, pvc) {
        Ok(bound) => {
            !ownership::owns_volume(view, bound) || has_unready_snapshot(view, bound) || has_pending_snapshot(view, pvc)
        }
        Err(Wait::VolumeMissing { .. }) => may_have_unready_snapshot(view, pvc),
        Err(_) => false,
    };
    if is_needed {
        return Ok(());
    }
    first(write(pvc, Patch::of(&pvc.meta).remove_finalizer(keys::PVC_FINALIZER), "remove the PVC's finalizer"))
}

pub(super) fn add(pvc: &Pvc) -> Option<Write> {
    write(pvc, Patch::of(&pvc.meta).add_finalizer(keys::PVC_FINALIZER), "add the PVC's finalizer")
}

/// Adds the finalizers that the PVCs of `content` lack, such as after a takeover from another controller.
///
/// It does so once for each version of the content, because a controller that does not see groups would remove them
/// again for ever.
pub(super) fn add_missing(view: &View, content: &Content) -> Flow {
    if !content.needs_its_volumes() {
        return Ok(());
    }
    let (finalized_pvcs, version) = (&view.memo().finalized_pvcs, content.meta.version);
    let claims = sources::volumes_of(view, content)
        .into_iter()
        .filter(|volume| volume.pvc.as_ref().is_some_and(|pvc| pvc.namespace == content.snapshot.namespace))
        .filter_map(|volume| Some(Bound::of_volume(view, volume)?.pvc))
        .filter(|pvc| finalized_pvcs.get(&pvc.meta.key) != Some(&version));
    first(claims.filter_map(add).map(|write| write.with_memo_update(MemoUpdate::PvcFinalizerAdded(version))))
}

fn write(pvc: &Pvc, patch: Patch, purpose: &'static str) -> Option<Write> {
    match &pvc.whole {
        Some(whole) if !patch.is_empty() => patch.replacing(whole, purpose),
        _ => patch.to(purpose),
    }
}

fn has_unready_snapshot(view: &View, Bound { pvc, csi, .. }: Bound) -> bool {
    view.any(IndexKey::BeingCreated(csi.handle.clone()), |content: &Content| {
        content.driver == csi.driver && content.snapshot.namespace == pvc.meta.key.namespace
    })
}

/// The rule for a bound PVC whose PV is not in the cache, which may be stale. Only the PV says which contents are of this
/// PVC, so any unready one of its namespace counts. If the PV is really gone, Kubernetes soon marks the PVC as `Lost`.
fn may_have_unready_snapshot(view: &View, pvc: &Pvc) -> bool {
    view.any(IndexKey::BeingCreatedIn(pvc.meta.key.namespace.clone()), |_: &Content| true)
}

/// Whether some snapshot of `pvc` is about to get a content: it has none yet, and nothing stands in its way.
fn has_pending_snapshot(view: &View, pvc: &Pvc) -> bool {
    let can_continue = |snapshot: &Snapshot| !binding::is_member(snapshot) && !view.is_refused(&snapshot.meta.key);
    let selects = |group: &Snapshot| group.selector().is_some_and(|selector| selector.matches(&pvc.labels));
    let groups = IndexKey::PendingGroups(pvc.meta.key.namespace.clone());
    view.any(IndexKey::PendingSnapshots(pvc.meta.key.clone()), can_continue)
        || (view.is_watched(groups.kind()) && view.any(groups, |group| selects(group) && can_continue(group)))
}
