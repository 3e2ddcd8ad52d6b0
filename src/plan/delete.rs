//! Why a terminating snapshot or group is still there. What then becomes of its content is in [`super::erase`].

use super::patch::{self, Patch};
use super::step::{Flow, first};
use super::{View, Wait, Write, erase, members, mirror, ownership, restores};
use crate::api::{Content, Family, Key, Policy, Snapshot, keys};

/// `found` is whatever the cache holds under `key`, the name of the snapshot's content.
pub(super) fn plan(view: &View, snapshot: &Snapshot, key: &Key, found: Option<&Content>) -> Flow {
    let release = Patch::of(&snapshot.meta)
        .release(snapshot.family.words().snapshot_finalizer)
        .release(keys::BOUND_FINALIZER)
        .release(keys::MEMBER_FINALIZER)
        .to("let the snapshot go");
    let content = found.filter(|content| content.is_for(snapshot));
    if release.is_none() || content.is_some_and(|content| !ownership::owns_content(view, content)) {
        return Ok(());
    }
    wait_for_group(view, snapshot)?;
    let members = match snapshot.family {
        Family::Single => Vec::new(),
        Family::Group => view.find::<Snapshot>(snapshot.members()),
    };

    let Some(content) = content else {
        // Any instance may finish this, but the one whose job it is may have a new content on the way.
        if !view.is_overdue(&Wait::Peer) && !ownership::owns_snapshot(view, snapshot, None) {
            return Err(Wait::Peer.into());
        }
        view.confirm_others([key.clone()])?;
        members::dismiss(view, snapshot, &members, None)?;
        return first(release);
    };

    if !(content.being_deleted && content.meta.is_terminating()) {
        let unjoined = members::unjoined(view, content);
        restores::wait(view, snapshot, members.iter().chain(&unjoined).copied())?;
    }
    members::dismiss(view, snapshot, &members, Some(content))?;
    first(self::content(content))?;
    // A content that waits for its copies can do so alone, and the namespace need not wait with it.
    if content.policy == Policy::Retain || erase::waits_for_copies(view, content).is_some() {
        return first(release);
    }
    first(mirror::error(view, snapshot, content))?;
    Err(wait_for_content(view, content).into())
}

/// The next write that hands `content` over to the sidecar, by its policy.
///
/// Each is guarded by the version whose policy we read, so a policy that has changed since makes it fail.
pub(super) fn content(content: &Content) -> Option<Write> {
    let words = content.family.words();
    let marked = Patch::of(&content.meta)
        .hold(words.content_finalizer)
        .when(!content.being_deleted, |it| it.annotate(words.being_deleted, "yes"))
        .to("mark the content as no longer needed");
    let doomed = content.policy == Policy::Delete && !content.meta.is_terminating();
    marked.or_else(|| doomed.then(|| patch::delete(&content.meta, "delete the content")))
}

pub(super) fn wait_for_group(view: &View, member: &Snapshot) -> Flow {
    let Some(key) = member.group_key() else { return Ok(()) };
    // A group that has lost our finalizer is done with, and one that is deleted in the foreground waits for us.
    let holds = |group: &Snapshot| {
        !group.meta.is_terminating() || group.meta.has_finalizer(Family::Group.words().snapshot_finalizer)
    };
    match members::group_of(view, member) {
        Some(group) if holds(group) => Err(Wait::InGroup(key).into()),
        Some(_) => Ok(()),
        None => view.confirm_others([key]),
    }
}

pub(super) fn wait_for_content(view: &View, content: &Content) -> Wait {
    let key = content.meta.key.clone();
    if !content.has_finalizer() {
        return Wait::Finalizers { content: key, finalizers: content.meta.finalizers.to_vec() };
    }
    if let Some(scratch) = content.drill.as_ref().and_then(|drill| drill.scratch.as_ref()) {
        return Wait::Scratch { content: key, volume: scratch.request.name.as_str().into() };
    }
    if let Some(wait) = erase::waits_for_copies(view, content) {
        return wait;
    }
    let driver = content.driver.clone();
    mirror::trouble(view, content).unwrap_or(match erase::lacks_member_ids(content) {
        true => Wait::MemberIds { content: key, driver },
        false => Wait::Deletion { content: key, driver },
    })
}
