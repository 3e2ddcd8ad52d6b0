//! Copies a content's status to its snapshot, which is all that most users can read.

use serde_json::Value;

use super::patch::{Patch, seconds};
use super::{Note, Notice, View, Wait, Write, report};
use crate::api::{Content, Snapshot, Str, quantity};

/// Brings the status of an unready snapshot up to date.
pub(super) fn progress(
    view: &View,
    snapshot: &Snapshot,
    content: &Content,
    ready: bool,
    group: Option<&Str>,
) -> Option<Write> {
    let (meta, status) = (&snapshot.meta, &snapshot.status);
    let created = content.status.created.filter(|_| status.created.is_none());
    let (patch, failure) = copy_error(view, facts(snapshot, content, group), snapshot, content);
    let write = patch
        .when(status.content.is_none(), |it| it.status(snapshot.family.words().bound_field, &*content.meta.key.name))
        .when(status.ready != Some(ready), |it| it.status("readyToUse", ready))
        .to("show the content's status")?;
    let cut = created.map(|time| Notice::normal(meta, "SnapshotCreated", format!("cut at {}", seconds(time))));
    let usable = ready.then(|| Notice::normal(meta, "SnapshotReady", "ready to use"));
    Some(write.raising([failure, cut, usable].into_iter().flatten()))
}

/// A ready snapshot is never turned back by a content that may be stale. It only gains facts and loses an old error.
pub(super) fn ready(view: &View, snapshot: &Snapshot, content: &Content, group: Option<&Str>) -> Option<Write> {
    // Each error is cleared once, so that we do not take turns with a controller that insists on it.
    let message = snapshot.status.error.as_ref().map(|error| error.message.clone().unwrap_or_default());
    let stale = message.filter(|message| view.memo(&snapshot.meta).cleared.as_ref() != Some(message));
    let patch = facts(snapshot, content, group).when(stale.is_some(), |it| it.status("error", Value::Null));
    Some(Write { note: stale.map(Note::Clears), ..patch.to("show the content's status")? })
}

/// Shows why a deletion fails.
pub(super) fn error(view: &View, snapshot: &Snapshot, content: &Content) -> Option<Write> {
    content.status.error.as_ref()?;
    let (patch, failure) = copy_error(view, Patch::of(&snapshot.meta), snapshot, content);
    Some(patch.to("show the content's error")?.raising(failure))
}

/// What keeps the driver from getting on with `content`, if anything does.
pub(super) fn trouble(view: &View, content: &Content) -> Option<Wait> {
    if content.status.error.is_some() {
        return Some(Wait::Failed { content: content.meta.key.clone(), message: message(content)? });
    }
    view.at.driver.filter(|_| !view.at.connected).map(|driver| Wait::DriverDown(driver.name.clone()))
}

fn message(content: &Content) -> Option<Str> {
    let unexplained = || format!("{} has an error without a message", content.meta.key).into();
    Some(content.status.error.as_ref()?.message.clone().unwrap_or_else(unexplained))
}

/// The fields that are set once.
fn facts<'a>(snapshot: &'a Snapshot, content: &Content, group: Option<&Str>) -> Patch<'a> {
    let (have, from) = (&snapshot.status, &content.status);
    Patch::of(&snapshot.meta)
        .with(from.created.filter(|_| have.created.is_none()), |it, time| it.status("creationTime", seconds(time)))
        .with(from.size.filter(|_| have.size.is_none()), |it, size| it.status("restoreSize", quantity::format(size)))
        .with(group.filter(|_| have.group.is_none()), |it, name| it.status("volumeGroupSnapshotName", &**name))
}

fn copy_error<'a>(
    view: &View,
    patch: Patch<'a>,
    snapshot: &Snapshot,
    content: &Content,
) -> (Patch<'a>, Option<Notice>) {
    let message = message(content).filter(|_| !content.status.ready || snapshot.meta.is_terminating());
    match message {
        Some(message) if report::says(&snapshot.status.error, &message) => (patch, None),
        Some(message) => {
            let time = content.status.error.as_ref().and_then(|error| error.time).unwrap_or(view.at.now);
            let notice = Notice::warning(&snapshot.meta, report::failure_reason(content), &*message);
            (patch.error(&message, time), Some(notice))
        }
        None => (patch.when(snapshot.status.error.is_some(), |it| it.status("error", Value::Null)), None),
    }
}
