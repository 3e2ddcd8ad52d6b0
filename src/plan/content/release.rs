//! Releases a content whose snapshot is being deleted, or is gone.

use crate::api::{Content, Policy};
use crate::plan::types::{Patch, Write, patch};

/// The next write that hands `content` over to the sidecar, by its policy.
///
/// Each is guarded by the version whose policy we read, so a policy that has changed since makes it fail.
pub fn write(content: &Content) -> Option<Write> {
    let names = content.family.names();
    let marked = Patch::of(&content.meta)
        .add_finalizer(names.content_finalizer)
        .when(!content.being_deleted, |it| it.annotate(names.being_deleted, "yes"))
        .to("mark the content as no longer needed");
    let doomed = content.policy == Policy::Delete && !content.meta.is_terminating();
    marked.or_else(|| doomed.then(|| patch::delete(&content.meta, "delete the content")))
}
