//! Releases a content whose snapshot is being deleted, or is gone.

use snapwarden_model::record::content::Search;
use snapwarden_model::{Content, Policy, keys};

use crate::types::{Patch, Write, encode, patch};

/// The next write that hands `content` over to the sidecar: the `being-deleted` annotation, and then, with the policy
/// `Delete`, the content's deletion.
///
/// Each write carries the resourceVersion whose policy we read, so it fails if the policy has changed since.
pub fn write(content: &Content) -> Option<Write> {
    let marked = mark(content).to("mark the content as no longer needed");
    let is_deleted = content.policy == Policy::Delete && !content.meta.is_terminating();
    marked.or_else(|| is_deleted.then(|| patch::delete(&content.meta, "delete the content")))
}

/// Tells the sidecar that `content` is no longer needed and, if it may have to [search](super::search) for its snapshot,
/// that this controller will not wait for the end of that.
pub fn mark(content: &Content) -> Patch<'_> {
    let names = content.family.names();
    let may_search = content.request.is_some() && !content.is_import() && content.has_finalizer();
    Patch::of(&content.meta)
        .add_finalizer(names.content_finalizer)
        .when(!content.being_deleted, |it| it.annotate(names.being_deleted, "yes"))
        .when(may_search && content.search.is_none(), |it| it.annotate(keys::SEARCH, encode(&Search::Allowed)))
}
