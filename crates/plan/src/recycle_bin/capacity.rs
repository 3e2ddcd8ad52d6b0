//! How many snapshots the recycle bin of a namespace holds, and when a deletion waits for room.

use jiff::SignedDuration;
use snapwarden_model::{Content, Family, IndexKey, Key, Policy, Snapshot, Str};

use crate::types::{Draft, Flow, View, Wait, Write};

/// The most snapshots in the bin of one namespace. No quota counts them, so a tenant could otherwise fill the storage.
pub const CAPACITY: usize = 10_000;
/// How often a deletion that waits for room asks whether its namespace is being deleted.
const NAMESPACE_POLL: SignedDuration = SignedDuration::from_secs(30);

/// Continues if the bin has room, or the namespace is being deleted. Deletions that are in flight are not counted.
pub(super) fn wait_for_room(view: &View, snapshot: &Snapshot) -> Flow {
    let namespace: &Str = &snapshot.meta.key.namespace;
    let count: usize = view.find::<Content>(IndexKey::RecycleBin(namespace.clone())).len();
    if count < CAPACITY || is_namespace_terminating(view, snapshot)? {
        return Ok(());
    }
    view.look_again_in(NAMESPACE_POLL);
    Err(Wait::RecycleBinFull { namespace: namespace.clone(), limit: CAPACITY }.into())
}

/// Those of a namespace's `contents` whose snapshot, of which `is_terminating` knows, waits for room in the bin.
pub fn waiting<'a>(contents: &[&'a Content], is_terminating: impl Fn(&Content) -> bool) -> Vec<&'a Content> {
    let is_full: bool = contents.iter().filter(|content| content.takes_room_in_recycle_bin()).count() >= CAPACITY;
    let is_bound_for_bin = |it: &Content| {
        let is_on_its_way_out: bool = it.being_deleted || it.meta.is_terminating() || it.recycle_bin_entry.is_some();
        it.recycle_bin.is_some() && it.policy == Policy::Delete && it.has_been_ready() && !is_on_its_way_out
    };
    contents.iter().copied().filter(|it| is_full && is_bound_for_bin(it) && is_terminating(it)).collect()
}

/// A snapshot controller may not read namespaces. But it may create VolumeSnapshots, and the admission plugin
/// NamespaceLifecycle refuses a dry run of that, ahead of all other checks, in a namespace that is being deleted.
fn is_namespace_terminating(view: &View, snapshot: &Snapshot) -> Flow<bool> {
    let Key { namespace, name, .. } = &snapshot.meta.key;
    let probe: Write = Draft::of(&Key::snapshot(Family::Single, namespace.clone(), name.clone()), &[])
        .set(&["spec", "source", "persistentVolumeClaimName"], name)
        .to("find out whether the namespace is being deleted");
    let words: String = format!("unable to create new content in namespace {namespace} because it is being terminated");
    Ok(view.dry_run(probe)?.is_err_and(|refusal| refusal.contains(&words)))
}
