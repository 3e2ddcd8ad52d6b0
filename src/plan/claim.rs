//! A claim is held while a cut of it is pending or not yet ready, and no longer.
//!
//! Snapshots take the hold; only the claim's own plan gives it up, so that no two can each leave that to the other.

use super::patch::Patch;
use super::sources::{self, Bound};
use super::step::{Flow, first};
use super::{Note, View, Write, ownership, snapshot};
use crate::api::{Claim, Content, Snapshot, Topic, keys};

pub(super) fn plan(view: &View, claim: &Claim) -> Flow {
    if !claim.is_held() || !view.at.settings.role.binds() {
        return Ok(());
    }
    if let Ok(bound) = Bound::of_claim(view, claim)
        && (!ownership::owns_volume(view, bound) || is_being_cut(view, bound) || is_asked_for(view, claim))
    {
        return Ok(());
    }
    first(write(claim, Patch::of(&claim.meta).release(keys::CLAIM_FINALIZER), "free the claim"))
}

pub(super) fn hold(claim: &Claim) -> Option<Write> {
    write(claim, Patch::of(&claim.meta).hold(keys::CLAIM_FINALIZER), "hold the claim")
}

/// Takes the holds that `content` should have and lacks: after a takeover, or when it starts again.
///
/// Once for each version of the content, since a controller that does not see groups would free the claim for ever.
pub(super) fn retake(view: &View, content: &Content) -> Flow {
    if !content.needs_its_volumes() {
        return Ok(());
    }
    let (retaken, version) = (&view.memo().retaken, content.meta.version);
    let claims = sources::volumes_of(view, content)
        .into_iter()
        .filter(|volume| volume.claim.as_ref().is_some_and(|claim| claim.namespace == content.snapshot.namespace))
        .filter_map(|volume| Some(Bound::of_volume(view, volume)?.claim))
        .filter(|claim| retaken.get(&claim.meta.key) != Some(&version));
    first(claims.filter_map(hold).map(|write| write.noting(Note::Retakes(version))))
}

fn write(claim: &Claim, patch: Patch, purpose: &'static str) -> Option<Write> {
    match &claim.whole {
        Some(whole) if !patch.is_empty() => patch.replacing(whole, purpose),
        _ => patch.to(purpose),
    }
}

fn is_being_cut(view: &View, Bound { claim, csi, .. }: Bound) -> bool {
    view.any(Topic::Cutting(csi.handle.clone()), |content: &Content| {
        content.driver == csi.driver && content.snapshot.namespace == claim.meta.key.namespace
    })
}

/// Whether some snapshot of `claim` is about to be bound: it names no content yet, and nothing stands in its way.
fn is_asked_for(view: &View, claim: &Claim) -> bool {
    let can_go_on = |snapshot: &Snapshot| !snapshot::is_member(snapshot) && !view.is_refused(&snapshot.meta.key);
    let selects = |group: &Snapshot| group.selector().is_some_and(|selector| selector.matches(&claim.labels));
    view.any(Topic::Requests(claim.meta.key.clone()), can_go_on)
        || view.any(Topic::GroupRequests(claim.meta.key.namespace.clone()), |group| selects(group) && can_go_on(group))
}
