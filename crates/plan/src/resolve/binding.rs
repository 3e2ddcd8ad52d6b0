//! Which content a snapshot is bound to, and which group it is a member of.

use snapwarden_model::record::snapshot::Source;
use snapwarden_model::{Content, IndexKey, Key, Snapshot, keys, names};

use crate::types::View;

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
pub fn is_member(snapshot: &Snapshot) -> bool {
    let marked = snapshot.owner.is_some() || snapshot.meta.has_finalizer(keys::MEMBER_FINALIZER);
    marked && names::content_of_member(&snapshot.meta.key.name).is_some()
}

/// The group that owns `member`, if groups are watched.
pub fn group_of<'a>(view: &View<'a>, member: &Snapshot) -> Option<&'a Snapshot> {
    let key = member.group_key().filter(|key| view.is_watched(key.kind))?;
    view.get::<Snapshot>(&key).filter(|group| member.is_owned_by(group))
}

/// The group contents under `index_key`, if groups are watched. Single snapshots work without them.
pub(crate) fn group_contents<'a>(view: &View<'a>, index_key: IndexKey) -> Vec<&'a Content> {
    if view.is_watched(index_key.kind()) { view.find(index_key) } else { Vec::new() }
}
