//! Releases a content whose snapshot is being deleted, or is gone.

use snapwarden_model::{Content, Policy};

use crate::types::{Patch, Write, patch};

/// The next write that hands `content` over to the sidecar: the `being-deleted` annotation, and then, with the policy
/// `Delete`, the content's deletion.
///
/// Each write carries the resourceVersion whose policy we read, so it fails if the policy has changed since.
pub fn write(content: &Content) -> Option<Write> {
    let names = content.family.names();
    let marked = Patch::of(&content.meta)
        .add_finalizer(names.content_finalizer)
        .when(!content.being_deleted, |it| it.annotate(names.being_deleted, "yes"))
        .to("mark the content as no longer needed");
    let is_deleted = content.policy == Policy::Delete && !content.meta.is_terminating();
    marked.or_else(|| is_deleted.then(|| patch::delete(&content.meta, "delete the content")))
}
