//! Copies a content's status to its snapshot, which is all that most users can read.

use serde_json::Value;
use snapwarden_model::record::content::Source;
use snapwarden_model::{Content, Snapshot, Str, quantity};

use crate::content::node_label;
use crate::report;
use crate::types::{Event, Flow, MemoUpdate, Patch, View, Wait, WaitName, Write, seconds};

/// Brings the status of an unready snapshot up to date.
pub(crate) fn progress(
    view: &View,
    snapshot: &Snapshot,
    content: &Content,
    ready: bool,
    group: Option<&Str>,
) -> Option<Write> {
    let (meta, status) = (&snapshot.meta, &snapshot.status);
    let created = content.status.created.filter(|_| status.created.is_none());
    let patch = fixed_fields(snapshot, content, group)
        .when(status.content.is_none(), |it| it.status(snapshot.family.names().bound_field, &*content.meta.key.name))
        .when(status.ready != Some(ready), |it| it.status("readyToUse", ready));
    let write = with_error(view, patch, snapshot, content, message(content).filter(|_| !content.status.ready))?;
    let cut = created.map(|time| Event::normal(meta, "SnapshotCreated", format!("cut at {}", seconds(time))));
    let usable = ready.then(|| Event::normal(meta, "SnapshotReady", "ready to use"));
    Some(write.with_events(cut.into_iter().chain(usable)))
}

/// A ready snapshot never turns unready, because the cached content may be stale. It only gains fields and loses an old
/// error.
pub(crate) fn ready(view: &View, snapshot: &Snapshot, content: &Content, group: Option<&Str>) -> Option<Write> {
    with_error(view, fixed_fields(snapshot, content, group), snapshot, content, None)
}

/// Shows why a deletion fails.
pub(crate) fn error(view: &View, snapshot: &Snapshot, content: &Content) -> Option<Write> {
    with_error(view, Patch::of(&snapshot.meta), snapshot, content, Some(message(content)?))
}

/// Reads the content before one failed call replaces another in the status. The one that is shown may be the later, from
/// a replica whose watch is ahead of ours, and that replica would not write it again.
pub fn confirm_error(view: &View, snapshot: &Snapshot, content: &Content) -> Flow {
    let shown = snapshot.status.error.as_ref().and_then(|error| error.message.as_deref());
    let shows_failed_call = matches!(shown.and_then(WaitName::split), Some((WaitName::Failed, _)));
    if shows_failed_call && message(content).is_some_and(|message| Some(&*message) != shown) {
        view.reread([&content.meta.key])?;
    }
    Ok(())
}

/// What an unready content is waiting for, as far as its fields tell.
pub fn pending(view: &View, content: &Content) -> Option<Wait> {
    let (key, driver) = (content.meta.key.clone(), content.driver.clone());
    if content.status.ready {
        return None;
    }
    Some(driver_problem(view, content).unwrap_or_else(|| match content.source {
        _ if content.status.handle.is_some() && content.status.created.is_none() => Wait::Cut { content: key, driver },
        _ if content.status.handle.is_some() => Wait::Readiness { content: key, driver },
        Source::Member { .. } => Wait::Group(key),
        Source::Volumes(_) if content.being_created => Wait::Cut { content: key, driver },
        _ => node_label::wait(view, content).unwrap_or(Wait::Sidecar { content: key, driver }),
    }))
}

/// The error of `content`, or else the lost connection, that keeps the driver from working on it.
pub(crate) fn driver_problem(view: &View, content: &Content) -> Option<Wait> {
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
fn fixed_fields<'a>(snapshot: &'a Snapshot, content: &Content, group: Option<&Str>) -> Patch<'a> {
    let (have, from) = (&snapshot.status, &content.status);
    Patch::of(&snapshot.meta)
        .with(from.created.filter(|_| have.created.is_none()), |it, time| it.status("creationTime", seconds(time)))
        .with(from.size.filter(|_| have.size.is_none()), |it, size| it.status("restoreSize", quantity::format(size)))
        .with(group.filter(|_| have.group.is_none()), |it, name| it.status("volumeGroupSnapshotName", &**name))
}

/// Completes `patch` so that the snapshot's error says `message`.
///
/// An error that comes back although the content has not changed is another controller's. It is worth no write of its
/// own, or the two would take turns for ever.
fn with_error(
    view: &View,
    patch: Patch,
    snapshot: &Snapshot,
    content: &Content,
    message: Option<Str>,
) -> Option<Write> {
    const PURPOSE: &str = "show the content's status";
    let shown = snapshot.status.error.as_ref().map(|error| error.message.clone().unwrap_or_default());
    let replaced_error = shown.clone().map(|shown| (shown, content.meta.version));
    let is_back = replaced_error.is_some() && replaced_error == view.memo().status.replaced_error;
    if shown == message || (is_back && patch.is_empty()) {
        return patch.to(PURPOSE);
    }
    let write = match message {
        None => patch.status("error", Value::Null).to(PURPOSE)?,
        Some(message) => {
            let time = content.status.error.as_ref().and_then(|error| error.time).unwrap_or(view.at.now);
            let event = Event::warning(&snapshot.meta, report::failure_reason(content), &*message);
            patch.error(&message, time).to(PURPOSE)?.with_events([event])
        }
    };
    Some(Write {
        memo_update: replaced_error.map(|(message, version)| MemoUpdate::ErrorReplaced(message, version)),
        ..write
    })
}
