//! Where a snapshot is restored to: the name of the new PVC and, in another namespace, the copy that it is filled from.

use sha2::{Digest, Sha256};
use snapwarden_diagnose::{Lookup, Visibility};
use snapwarden_model::record::snapshot::Source;
use snapwarden_model::{Content, Family, Key, Policy, Snapshot, Str, keys};

use super::messages::Refusal;
use crate::cluster::import::{Import, StoredSnapshot};
use crate::cluster::source;

/// How the new PVCs are named.
#[derive(Clone, Debug)]
pub enum Naming {
    /// Like the PVC that each snapshot was taken of.
    Original,
    Exactly(Str),
    /// `PREFIX-PVC`, for the members of a group.
    Prefixed(Str),
}

pub fn pvc_name(visibility: &Visibility, snapshot: &Snapshot, naming: &Naming) -> Result<Str, Refusal> {
    let key = &snapshot.meta.key;
    match naming {
        Naming::Original => source::pvc_name(visibility, snapshot).ok_or_else(|| Refusal::NoName(key.clone())),
        Naming::Exactly(name) => Ok(name.clone()),
        Naming::Prefixed(prefix) => {
            let name = source::pvc_name(visibility, snapshot).unwrap_or_else(|| key.name.clone());
            let joint = if prefix.ends_with(['-', '.']) { "" } else { "-" };
            Ok(format!("{prefix}{joint}{name}").into())
        }
    }
}

/// The snapshot that the PVC `pvc` names as its data source: `snapshot` itself or, in another namespace, its copy.
///
/// A copy's name follows from what it is for, so that a second run finds it. Its content has the same name.
pub fn data_source(snapshot: &Snapshot, pvc: &Key) -> Key {
    if pvc.namespace == snapshot.meta.key.namespace {
        return snapshot.meta.key.clone();
    }
    let hash = Sha256::digest(format!("{}/{}/{}", snapshot.meta.uid, pvc.namespace, pvc.name));
    let digits: String = hex::encode(hash).chars().take(20).collect();
    Key::snapshot(Family::Single, pvc.namespace.clone(), format!("clone-{digits}"))
}

/// The copy of `snapshot` that `pvc` is filled from, if it is in another namespace.
pub fn copy(visibility: &Visibility, snapshot: &Snapshot, pvc: &Key) -> Result<Option<Import>, Refusal> {
    let key = data_source(snapshot, pvc);
    if key == snapshot.meta.key {
        return Ok(None);
    }
    let original = source::content(visibility, snapshot);
    let Some((original, stored)) = original.and_then(|content| Some((content, StoredSnapshot::of(content)?))) else {
        return Err(Refusal::NoContent(snapshot.meta.key.clone()));
    };
    // The source record would tell the other namespace about the original PVC.
    let mut copy = Import::new(key.clone(), key.name.to_string(), StoredSnapshot { source: None, ..stored });
    copy.class = source::class_for_import(visibility, original);
    copy.labels.insert(keys::COPY_OF.into(), snapshot.meta.uid.clone());
    copy.stored.labels.extend(copy.labels.clone());
    check_leftovers(visibility, &copy)?;
    Ok(Some(copy))
}

/// Whatever already has the copy's names must be this very copy, from an earlier run.
fn check_leftovers(visibility: &Visibility, copy: &Import) -> Result<(), Refusal> {
    let snapshot = visibility.get::<Snapshot>(&copy.snapshot).found();
    let imports_it =
        |snapshot: &Snapshot| matches!(&snapshot.source, Source::Import(content) if *content == copy.content);
    if snapshot.is_some_and(|snapshot| !imports_it(snapshot)) {
        return Err(Refusal::NotOurCopy(copy.snapshot.clone()));
    }
    match visibility.get::<Content>(&copy.content) {
        Lookup::Found(content) if !is_copy(content, copy) => Err(Refusal::NotOurCopy(copy.content.clone())),
        _ => Ok(()),
    }
}

/// Whether `content` is the one that `copy` describes, so that deleting it leaves the data alone.
pub fn is_copy(content: &Content, copy: &Import) -> bool {
    content.is_import()
        && content.policy == Policy::Retain
        && content.snapshot == copy.snapshot
        && content.driver == copy.stored.driver
        && content.handles().any(|handle| *handle == copy.stored.handle)
}
