//! The life of a snapshot or a group: find its content or make one, bind the two, and show how the content fares.

use super::patch::Patch;
use super::step::{Flow, first};
use super::{Step, View, Wait, claim, classes, delete, drill, members, mirror, ownership, room, start};
use crate::api::record::content;
use crate::api::record::snapshot::Source;
use crate::api::{Content, Family, Key, Snapshot, keys, names};

pub(super) fn plan(view: &View, snapshot: &Snapshot) -> Flow {
    if !view.at.settings.role.binds() {
        return Ok(());
    }
    let key = content_key(view, snapshot);
    let content = view.get::<Content>(&key);
    if snapshot.meta.is_terminating() {
        return delete::plan(view, snapshot, &key, content);
    }
    if !ownership::owns_snapshot(view, snapshot, content) {
        return Ok(());
    }
    let progress = match content {
        Some(content) => follow(view, snapshot, content),
        None => without_content(view, snapshot, key),
    };
    match progress {
        Ok(()) => drill::request::plan(view, snapshot, content),
        // A write that is sure to be refused would hide what the snapshot is waiting for.
        Err(Step::Wait(_)) => {
            first(drill::request::acknowledge(view, snapshot).filter(|it| room::fits_result(snapshot, it)))
                .and(progress)
        }
        Err(_) => progress,
    }
}

/// Where the content of `snapshot` is, or will be.
pub fn content_key(view: &View, snapshot: &Snapshot) -> Key {
    if let Some(name) = &snapshot.status.content {
        return Key::content(snapshot.family, name.clone());
    }
    if let Source::Import(key) = &snapshot.source {
        return key.clone();
    }
    let is_ours = |key: &Key| view.get::<Content>(key).is_some_and(|content| content.snapshot == snapshot.meta.key);
    let as_member = names::content_of_member(&snapshot.meta.key.name).filter(|key| is_member(snapshot) || is_ours(key));
    as_member.unwrap_or_else(|| names::content_of(snapshot.family, &snapshot.meta.uid))
}

/// Whether a group, and not the snapshot itself, is to make its content.
pub(super) fn is_member(snapshot: &Snapshot) -> bool {
    let marked = snapshot.owner.is_some() || snapshot.meta.has_finalizer(keys::MEMBER_FINALIZER);
    marked && names::content_of_member(&snapshot.meta.key.name).is_some()
}

fn without_content(view: &View, snapshot: &Snapshot, key: Key) -> Flow {
    // Nobody makes the contents of a group that is ready.
    let is_left_out = is_member(snapshot) && members::group_of(view, snapshot).is_some_and(Snapshot::is_ready);
    if snapshot.status.content.is_some() || is_left_out {
        view.confirm_others([key.clone()])?;
        return Err(Wait::ContentLost(key).into());
    }
    match snapshot.source {
        Source::Import(_) => Err(Wait::ContentMissing(key).into()),
        _ if is_member(snapshot) => Err(Wait::Group(key).into()),
        _ => start::plan(view, snapshot),
    }
}

fn follow(view: &View, snapshot: &Snapshot, content: &Content) -> Flow {
    bind(view, snapshot, content)?;
    let protection = match content.source {
        // A backup tool has taken this member out of its group, finalizers and all.
        content::Source::Member { .. } if snapshot.owner.is_none() => Patch::of(&snapshot.meta),
        content::Source::Member { .. } => Patch::of(&snapshot.meta).hold(snapshot.family.words().snapshot_finalizer),
        _ => start::protect(snapshot, content.policy),
    };
    first(protection.to("protect the snapshot"))?;
    if snapshot.retry {
        first(
            content.gave_up.as_ref().and_then(|_| Patch::of(&content.meta).unannotate(keys::GAVE_UP).to("try again")),
        )?;
        first(Patch::of(&snapshot.meta).unannotate(keys::RETRY).to("acknowledge the retry"))?;
    }
    let group = members::join(view, snapshot, content)?;
    if snapshot.is_ready() {
        return first(mirror::ready(view, snapshot, content, group));
    }
    // It has been abandoned, and only someone else's finalizer keeps it. Nobody will finish it.
    if content.meta.is_terminating() && !content.has_finalizer() && !content.status.ready {
        let wait = if snapshot.status.content.is_some() { Wait::ContentLost } else { Wait::ContentTerminating };
        return Err(wait(content.meta.key.clone()).into());
    }
    claim::retake(view, content)?;

    // A group turns ready only after its members, because nobody makes members for a ready group.
    let members = members::make(view, snapshot, content);
    let wait = match &members {
        Err(Step::Wait(wait)) if content.status.ready => Some(wait.clone()),
        _ => pending(view, content),
    };
    let ready = members.is_ok() && wait.is_none();
    // A quick driver is done before a bare "bound" would be worth its write.
    let has_news = content.status.handle.is_some() || content.status.error.is_some();
    if has_news || wait.as_ref().is_some_and(|wait| view.is_overdue(wait)) {
        first(mirror::progress(view, snapshot, content, ready, group))?;
    }
    match members {
        Ok(()) | Err(Step::Wait(_)) => wait.map_or(Ok(()), |wait| Err(wait.into())),
        Err(step) => Err(step),
    }
}

/// Goes on only if `content` is this snapshot's, and makes it so if it is free to be.
fn bind(view: &View, snapshot: &Snapshot, content: &Content) -> Flow {
    let key = || content.meta.key.clone();
    let is_import = matches!(snapshot.source, Source::Import(_));
    if is_import != content.is_import() && snapshot.status.content.is_none() {
        return Err(Wait::ContentMismatch(key()).into());
    }
    let is_free = content.snapshot == snapshot.meta.key && content.snapshot_uid.is_none();
    if is_free && matches!(content.source, content::Source::Member { .. }) {
        return Err(Wait::Group(key()).into());
    }
    if !(content.is_for(snapshot) || (is_free && is_import)) {
        view.confirm_by_asking(&content.meta.key)?;
        return Err(Wait::ContentMisbound(key()).into());
    }
    if !is_import || (!is_free && snapshot.status.content.is_some()) {
        return Ok(());
    }
    if is_free && content.meta.is_terminating() {
        return Err(Wait::ContentTerminating(key()).into());
    }
    if let Some(name) = &snapshot.class {
        classes::check_driver(classes::named(view, snapshot.family, name)?, &content.meta.key, &content.driver)?;
    }
    first(start::protect(snapshot, content.policy).to("protect the snapshot"))?;

    let words = snapshot.family.words();
    // A group's content cannot change its class.
    let may_differ = content.class.is_none() || (is_free && snapshot.family == Family::Single);
    let class = snapshot.class.as_deref().filter(|class| may_differ && content.class.as_deref() != Some(class));
    let binding = Patch::of(&content.meta)
        .when(is_free, |it| it.set(&["spec", words.reference_field, "uid"], &*snapshot.meta.uid))
        .when(is_free, |it| it.hold(words.content_finalizer))
        .with(class, |it, class| it.set(&["spec", words.class_field], class))
        // Restored copies of these speak of an earlier life, and would let the data go too early.
        .when(content.being_deleted, |it| it.unannotate(words.being_deleted))
        .when(content.abandoned && !content.meta.is_terminating(), |it| it.unannotate(keys::ABANDON))
        .to("bind the content");
    if binding.is_some() {
        view.confirm(&snapshot.meta)?;
    }
    first(binding)
}

/// What an unready content is waiting for, as its snapshot sees it.
pub(super) fn pending(view: &View, content: &Content) -> Option<Wait> {
    let (key, driver) = (content.meta.key.clone(), content.driver.clone());
    if content.status.ready {
        return None;
    }
    Some(mirror::trouble(view, content).unwrap_or_else(|| match content.source {
        _ if content.status.handle.is_some() => Wait::Readiness { content: key, driver },
        content::Source::Member { .. } => Wait::Group(key),
        content::Source::Volumes(_) if content.being_created => Wait::Cut { content: key, driver },
        _ => super::node_label::wait(view, content).unwrap_or(Wait::Sidecar { content: key, driver }),
    }))
}
