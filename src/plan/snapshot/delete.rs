//! Why a terminating snapshot or group is still there. What then becomes of its content is in [`super::erase`].

use super::{members, restores, status};
use crate::api::{Content, Family, Key, Policy, Snapshot, keys};
use crate::plan::content;
use crate::plan::content::release;
use crate::plan::resolve::{binding, ownership};
use crate::plan::types::{Flow, Patch, View, Wait, first};

/// `found` is whatever the cache holds under `key`, the name of the snapshot's content.
pub fn plan(view: &View, snapshot: &Snapshot, key: &Key, found: Option<&Content>) -> Flow {
    let release = Patch::of(&snapshot.meta)
        .remove_finalizer(snapshot.family.names().snapshot_finalizer)
        .remove_finalizer(keys::BOUND_FINALIZER)
        .remove_finalizer(keys::MEMBER_FINALIZER)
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
    first(release::write(content))?;
    // A content that waits for its copies can do so alone, and the namespace need not wait with it.
    if content.policy == Policy::Retain || content::delete::waits_for_copies(view, content).is_some() {
        return first(release);
    }
    first(status::error(view, snapshot, content))?;
    Err(wait_for_content(view, content).into())
}

pub fn wait_for_group(view: &View, member: &Snapshot) -> Flow {
    let Some(key) = member.group_key() else { return Ok(()) };
    // A group that has lost our finalizer is done with, and one that is deleted in the foreground waits for us.
    let holds = |group: &Snapshot| {
        !group.meta.is_terminating() || group.meta.has_finalizer(Family::Group.names().snapshot_finalizer)
    };
    match binding::group_of(view, member) {
        Some(group) if holds(group) => Err(Wait::InGroup(key).into()),
        Some(_) => Ok(()),
        None => view.confirm_others([key]),
    }
}

pub fn wait_for_content(view: &View, content: &Content) -> Wait {
    let key = content.meta.key.clone();
    if !content.has_finalizer() {
        return Wait::Finalizers { content: key, finalizers: content.meta.finalizers.to_vec() };
    }
    if let Some(scratch) = content.drill.as_ref().and_then(|drill| drill.scratch.as_ref()) {
        return Wait::Scratch { content: key, volume: scratch.request.name.as_str().into() };
    }
    if let Some(wait) = content::delete::waits_for_copies(view, content) {
        return wait;
    }
    let driver = content.driver.clone();
    status::trouble(view, content).unwrap_or(match content::delete::lacks_member_ids(content) {
        true => Wait::MemberIds { content: key, driver },
        false => Wait::Deletion { content: key, driver },
    })
}
