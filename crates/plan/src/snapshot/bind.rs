//! Binds a snapshot to its content, or says why the two do not belong together.

use snapwarden_model::record::content;
use snapwarden_model::record::snapshot::Source;
use snapwarden_model::{Content, Family, Snapshot, keys};

use super::create;
use crate::resolve::class;
use crate::types::{Flow, Patch, View, Wait, first};

/// Continues only if `content` is bound to `snapshot`. An import that is free and names this snapshot is bound here.
pub fn plan(view: &View, snapshot: &Snapshot, content: &Content) -> Flow {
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
        view.reread([&content.meta.key])?;
        return Err(Wait::ContentMisbound(key()).into());
    }
    if !is_import || (!is_free && snapshot.status.content.is_some()) {
        return Ok(());
    }
    if is_free && content.meta.is_terminating() {
        return Err(Wait::ContentTerminating(key()).into());
    }
    if let Some(name) = &snapshot.class {
        class::check_driver(class::named(view, snapshot.family, name)?, &content.meta.key, &content.driver)?;
    }
    first(create::add_finalizers(snapshot, content.policy).to("add the snapshot's finalizers"))?;

    let names = snapshot.family.names();
    // A group's content cannot change its class.
    let may_differ = content.class.is_none() || (is_free && snapshot.family == Family::Single);
    let class = snapshot.class.as_deref().filter(|class| may_differ && content.class.as_deref() != Some(class));
    let binding = Patch::of(&content.meta)
        .when(is_free, |it| it.set(&["spec", names.reference_field, "uid"], &*snapshot.meta.uid))
        .when(is_free, |it| it.add_finalizer(names.content_finalizer))
        .with(class, |it, class| it.set(&["spec", names.class_field], class))
        // A backup tool may have restored these annotations from an earlier object. They would let the data be deleted
        // too early.
        .when(content.being_deleted, |it| it.unannotate(names.being_deleted))
        .when(content.abandoned && !content.meta.is_terminating(), |it| it.unannotate(keys::ABANDON))
        .to("bind the content");
    if binding.is_some() {
        view.confirm(&snapshot.meta)?;
    }
    first(binding)
}
