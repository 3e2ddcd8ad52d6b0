//! A claim is held while a cut of it is pending or not yet ready, and no longer.
//!
//! Snapshots take the hold; only the claim's own plan gives it up, so that no two can each leave that to the other.

use super::resolve::sources::Bound;
use super::resolve::{binding, ownership, sources};
use super::types::{Flow, MemoUpdate, Patch, View, Write, first};
use crate::api::{Content, IndexKey, Pvc, Snapshot, keys};

pub(super) fn plan(view: &View, claim: &Pvc) -> Flow {
    if !claim.has_our_finalizer() || !view.at.settings.role.binds() {
        return Ok(());
    }
    if let Ok(bound) = Bound::of_claim(view, claim)
        && (!ownership::owns_volume(view, bound) || is_being_cut(view, bound) || is_asked_for(view, claim))
    {
        return Ok(());
    }
    first(write(claim, Patch::of(&claim.meta).remove_finalizer(keys::CLAIM_FINALIZER), "free the claim"))
}

pub(super) fn add(claim: &Pvc) -> Option<Write> {
    write(claim, Patch::of(&claim.meta).add_finalizer(keys::CLAIM_FINALIZER), "hold the claim")
}

/// Takes the holds that `content` should have and lacks: after a takeover, or when it starts again.
///
/// Once for each version of the content, since a controller that does not see groups would free the claim for ever.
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

fn is_being_cut(view: &View, Bound { claim, csi, .. }: Bound) -> bool {
    view.any(IndexKey::BeingCreated(csi.handle.clone()), |content: &Content| {
        content.driver == csi.driver && content.snapshot.namespace == claim.meta.key.namespace
    })
}

/// Whether some snapshot of `claim` is about to be bound: it names no content yet, and nothing stands in its way.
fn is_asked_for(view: &View, claim: &Pvc) -> bool {
    let can_go_on = |snapshot: &Snapshot| !binding::is_member(snapshot) && !view.is_refused(&snapshot.meta.key);
    let selects = |group: &Snapshot| group.selector().is_some_and(|selector| selector.matches(&claim.labels));
    view.any(IndexKey::PendingSnapshots(claim.meta.key.clone()), can_go_on)
        || view
            .any(IndexKey::PendingGroups(claim.meta.key.namespace.clone()), |group| selects(group) && can_go_on(group))
}
