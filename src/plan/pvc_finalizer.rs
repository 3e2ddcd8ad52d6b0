//! Why a PVC has our finalizer, `pvc-as-source-protection`.
//!
//! The PVC has it while a snapshot of it is about to be created or is not ready yet, and no longer. A snapshot adds the
//! finalizer, but only the PVC's own plan removes it, so that two snapshots can never each leave that to the other.

use super::resolve::sources::Bound;
use super::resolve::{binding, ownership, sources};
use super::types::{Flow, MemoUpdate, Patch, View, Wait, Write, first};
use crate::api::{Content, IndexKey, Pvc, Snapshot, keys};

pub(super) fn plan(view: &View, claim: &Pvc) -> Flow {
    if !claim.has_our_finalizer() || !view.at.settings.role.binds() {
        return Ok(());
    }
    let is_needed = match Bound::of_claim(view, claim) {
        Ok(bound) => {
            !ownership::owns_volume(view, bound)
                || has_unready_snapshot(view, bound)
                || has_pending_snapshot(view, claim)
        }
        Err(Wait::VolumeMissing { .. }) => may_have_unready_snapshot(view, claim),
        Err(_) => false,
    };
    if is_needed {
        return Ok(());
    }
    first(write(claim, Patch::of(&claim.meta).remove_finalizer(keys::CLAIM_FINALIZER), "remove the PVC's finalizer"))
}

pub(super) fn add(claim: &Pvc) -> Option<Write> {
    write(claim, Patch::of(&claim.meta).add_finalizer(keys::CLAIM_FINALIZER), "add the PVC's finalizer")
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
        .filter(|volume| volume.claim.as_ref().is_some_and(|claim| claim.namespace == content.snapshot.namespace))
        .filter_map(|volume| Some(Bound::of_volume(view, volume)?.claim))
        .filter(|claim| finalized_pvcs.get(&claim.meta.key) != Some(&version));
    first(claims.filter_map(add).map(|write| write.with_memo_update(MemoUpdate::PvcFinalizerAdded(version))))
}

fn write(claim: &Pvc, patch: Patch, purpose: &'static str) -> Option<Write> {
    match &claim.whole {
        Some(whole) if !patch.is_empty() => patch.replacing(whole, purpose),
        _ => patch.to(purpose),
    }
}

fn has_unready_snapshot(view: &View, Bound { claim, csi, .. }: Bound) -> bool {
    view.any(IndexKey::BeingCreated(csi.handle.clone()), |content: &Content| {
        content.driver == csi.driver && content.snapshot.namespace == claim.meta.key.namespace
    })
}

/// The rule for a bound PVC whose PV is not in the cache, which may be stale. Only the PV says which contents are of this
/// PVC, so any unready one of its namespace counts. If the PV is really gone, Kubernetes soon marks the PVC as `Lost`.
fn may_have_unready_snapshot(view: &View, claim: &Pvc) -> bool {
    view.any(IndexKey::BeingCreatedIn(claim.meta.key.namespace.clone()), |_: &Content| true)
}

/// Whether some snapshot of `claim` is about to get a content: it has none yet, and nothing stands in its way.
fn has_pending_snapshot(view: &View, claim: &Pvc) -> bool {
    let can_continue = |snapshot: &Snapshot| !binding::is_member(snapshot) && !view.is_refused(&snapshot.meta.key);
    let selects = |group: &Snapshot| group.selector().is_some_and(|selector| selector.matches(&claim.labels));
    view.any(IndexKey::PendingSnapshots(claim.meta.key.clone()), can_continue)
        || view.any(IndexKey::PendingGroups(claim.meta.key.namespace.clone()), |group| {
            selects(group) && can_continue(group)
        })
}
