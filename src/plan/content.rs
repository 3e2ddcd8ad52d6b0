//! The life of a content: keep it tied to its snapshot, and have the driver make it, describe it or delete it.

use super::patch::Patch;
use super::step::{Flow, first};
use super::{View, Wait, answer, cut, delete, drill, erase, inspect, node_label, ownership};
use crate::api::record::content::Source;
use crate::api::{Content, Policy, Snapshot};

pub(super) fn plan(view: &View, content: &Content) -> Flow {
    let role = view.at.settings.role;
    node_label::plan(view, content)?;
    if !ownership::owns_content(view, content) {
        return Ok(());
    }
    if content.meta.is_terminating() && !content.has_finalizer() {
        return Ok(());
    }
    if is_abandoned(content) {
        return erase::abandon(content);
    }
    let standing = if role.binds() { tie(view, content)? } else { None };
    if role.calls() {
        realise(view, content)?;
    }
    standing.map_or(Ok(()), |wait| Err(wait.into()))
}

/// Whether it is to go without the driver, and so without waiting for a call that hangs.
pub fn is_abandoned(content: &Content) -> bool {
    content.meta.is_terminating() && content.abandoned
}

/// Whether it is to go: it is terminating, and no snapshot needs it.
pub(super) fn is_released(content: &Content) -> bool {
    content.meta.is_terminating() && (content.being_deleted || content.snapshot_uid.is_none())
}

/// Checks a bound content against its snapshot. The wait, if any, does not hold up the driver's work.
fn tie(view: &View, content: &Content) -> Flow<Option<Wait>> {
    let (meta, words) = (&content.meta, content.family.words());
    let Some(uid) = &content.snapshot_uid else { return Ok(None) };
    first(Patch::of(meta).hold(words.content_finalizer).to("protect the content"))?;
    if content.being_deleted && (meta.is_terminating() || content.policy == Policy::Retain) {
        return Ok(None);
    }
    if let Some(snapshot) = view.get::<Snapshot>(&content.snapshot).filter(|snapshot| content.is_for(snapshot)) {
        let in_use = meta.is_terminating() && !snapshot.meta.is_terminating();
        return Ok(in_use.then(|| Wait::InUse(content.snapshot.clone())));
    }
    // Its user deleted it, and the API server did not wait for us. A member's content goes with its group.
    if view.saw_slip_away(uid) && matches!(content.source, Source::Volumes(_)) {
        first(delete::content(content))?;
    }
    view.confirm_by_asking(&content.snapshot)?;
    // A restart forgets such a deletion, but nobody can be relying on a snapshot that has never been ready.
    if content.is_ours && !content.status.ready {
        first(delete::content(content))?;
    }
    if meta.is_terminating() {
        first(Patch::of(meta).annotate(words.being_deleted, "yes").to("mark an orphan as no longer needed"))?;
    }
    Ok(Some(Wait::Orphaned(content.snapshot.clone())))
}

/// The sidecar's half.
fn realise(view: &View, content: &Content) -> Flow {
    cut::settle(view, content)?;
    first(answer::record(view, content))?;
    drill::run::plan(view, content)?;
    if is_released(content) && !content.being_created {
        return erase::plan(view, content);
    }
    if content.status.ready && content.status.handle.is_some() {
        return Ok(());
    }
    match &content.source {
        Source::Volumes(volumes) => cut::plan(view, content, volumes),
        Source::Member { group, .. } => inspect::member(view, content, group),
        Source::Import { .. } => inspect::plan(view, content),
    }
}
