//! The restores that hold up a deletion.
//!
//! A PVC can name a snapshot of any namespace in its `dataSourceRef`. external-provisioner restores from it only if a
//! ReferenceGrant allows that, and we may not read those. So a PVC of another namespace is never named, and counts only
//! for a limited time. A restore that external-provisioner vouches for with its finalizer is waited for without limit.

use snapwarden_model::record::Variant;
use snapwarden_model::{Content, IndexKey, Key, Pvc, Snapshot, keys};

use crate::resolve::binding;
use crate::types::{FOREIGN_RESTORE_LIMIT, Flow, View, Wait};

/// Continues once no PVC restores from the terminating `snapshot`, or from the `members` that are deleted with it.
pub fn wait<'s>(view: &View, snapshot: &'s Snapshot, members: impl Iterator<Item = &'s Snapshot>) -> Flow {
    let is_local = |key: &Key| key.namespace == snapshot.meta.key.namespace;
    let (mut claims, mut held, mut has_foreign) = (Vec::new(), None, false);
    for source in members.chain([snapshot]) {
        for pvc in view.find::<Pvc>(IndexKey::Restores(source.meta.key.clone())) {
            if is_local(&pvc.meta.key) {
                claims.push(pvc.meta.key.clone());
            } else {
                has_foreign = has_foreign || may_be_under_way(view, pvc, source, snapshot);
            }
        }
        match source.meta.has_finalizer(keys::PROVISIONER_FINALIZER) {
            true if is_local(&source.meta.key) => held = held.or(Some(&source.meta.key)),
            is_held => has_foreign |= is_held,
        }
    }
    if !claims.is_empty() {
        return Err(Wait::Restore(claims).into());
    }
    if let Some(source) = held {
        return Err(Wait::Provisioner(source.clone()).into());
    }
    let limit = snapshot.meta.deleted.and_then(|deleted| deleted.checked_add(FOREIGN_RESTORE_LIMIT).ok());
    if has_foreign && limit.is_some_and(|limit| view.is_before(limit)) {
        return Err(Wait::CrossNamespaceRestore.into());
    }
    Ok(())
}

/// external-provisioner takes up only a PVC that Kubernetes has handed to its driver, and starts no restore from a
/// snapshot that is unready or terminating.
///
/// `deleted` is `source` itself or its group. Its content names the driver even if a member's content is already gone.
fn may_be_under_way(view: &View, pvc: &Pvc, source: &Snapshot, deleted: &Snapshot) -> bool {
    let came_too_late = pvc.meta.created.zip(source.meta.deleted).is_some_and(|(created, gone)| created > gone);
    let is_for_its_driver = || {
        let content = view.peek(&binding::content_key(view, deleted)).and_then(Content::of);
        content.is_some_and(|content| pvc.provisioner.as_ref() == Some(&content.driver))
    };
    source.is_ready() && !came_too_late && !pvc.meta.is_terminating() && is_for_its_driver()
}
