//! How a deleted snapshot is brought back. A group's content can never be bound again, so every snapshot comes back as
//! an import of its handle, in three steps:
//!
//! 1. [`Undelete::hold`] sets the old content to `Retain`. It fails if the content has changed, as it has once its time
//!    in the bin is over. From then on nothing that happens to that content reaches the data.
//! 2. [`Undelete::imports`] are created, with the policy that the old content had.
//! 3. Once they are bound, and so in use, [`Undelete::replaced`] are deleted.
//!
//! The names follow from the old content's uid, so a second run finishes what a first has begun.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use snapwarden_model::record::content::OriginalStatus;
use snapwarden_model::recycle_bin::DeletedMetadata;
use snapwarden_model::source::SourceRecord;
use snapwarden_model::{Class, Content, Family, Key, Meta, Policy, Str, keys, names};

use super::deleted::{self, Deleted};
use crate::import::{Import, StoredSnapshot, entries};
use crate::types::encode;

#[derive(Clone, Debug)]
pub struct Undelete {
    /// The old content of the snapshot or group.
    pub content: Key,
    /// A merge patch of that content.
    pub hold: Value,
    /// A group comes after its members, so that it turns ready only once they have joined it.
    pub imports: Vec<Manifests>,
    /// The old contents. A group's comes last, because a second run needs it.
    pub replaced: Vec<Meta>,
}

/// A new content, and the snapshot that imports it.
#[derive(Clone, Debug)]
pub struct Manifests {
    pub content: (Key, Value),
    pub snapshot: (Key, Value),
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("{0} cannot be undeleted: it has left the recycle bin, and its data is being deleted")]
    Expired(Key),
    #[error("{0} cannot be undeleted: it was never ready to use")]
    NeverReady(Key),
    #[error(
        "{snapshot} cannot be undeleted yet: its deletion waits for room in the recycle bin, and its data is kept. A \
         retained content needs no room, so run this, and then undelete again: \
         kubectl patch {} {} --type merge -p '{{\"spec\":{{\"deletionPolicy\":\"Retain\"}}}}'",
        content.kind.plural(),
        content.name
    )]
    WaitsForRoom { snapshot: Key, content: Key },
}

/// What an undelete needs beyond the records.
pub struct Inputs<'a> {
    /// The snapshot or group that is to be made.
    pub target: Key,
    /// The class that the old content names, if it still exists. An import would wait for one that does not.
    pub class: Option<&'a Class>,
    /// The whole object of each old content.
    pub json: &'a dyn Fn(&Key) -> Value,
    /// The version in which the cluster serves the kind of `target`.
    pub version: &'a str,
}

pub fn plan(deleted: &Deleted, inputs: &Inputs) -> Result<Undelete, Refusal> {
    let old: &Content = deleted.content;
    if old.meta.is_terminating() {
        return Err(Refusal::Expired(old.snapshot.clone()));
    }
    let stored: Option<StoredSnapshot> = StoredSnapshot::of(old).filter(|_| old.has_been_ready());
    let stored: StoredSnapshot = stored.ok_or_else(|| Refusal::NeverReady(old.snapshot.clone()))?;
    let policy: Policy = old.undeleting.unwrap_or(old.policy);

    let by_handle: BTreeMap<&Str, &Content> =
        deleted.members.iter().flat_map(|member| member.handles().map(move |handle| (handle, *member))).collect();
    let of_member = |handle: &Str| member(old, &stored, handle, by_handle.get(handle).copied(), policy, inputs);
    let mut imports: Vec<Manifests> = stored.members.iter().map(of_member).collect();

    let mut import: Import = Import::new(inputs.target.clone(), format!("undeleted-{}", old.meta.uid), stored);
    import.class = inputs.class.filter(|class| class.driver == old.driver).map(|class| class.meta.key.name.clone());
    import.stored.annotations.extend(old.recycle_bin.clone().map(|period| (keys::RECYCLE_BIN.into(), period)));
    imports.push(manifests(with_metadata(import, old, inputs), Some(old), policy, inputs.version));

    let hold: Value = hold_of(old, policy);
    let replaced: Vec<Meta> = deleted.members.iter().chain([&old]).map(|content| content.meta.clone()).collect();
    Ok(Undelete { content: old.meta.key.clone(), hold, imports, replaced })
}

fn hold_of(old: &Content, policy: Policy) -> Value {
    json!({
        "metadata": {
            "uid": old.meta.uid,
            "resourceVersion": old.meta.version.to_string(),
            "annotations": {keys::UNDELETING: policy},
        },
        "spec": {"deletionPolicy": Policy::Retain},
    })
}

/// The import of one member of `group`. Without its `old` content, only its handle is known.
fn member(
    group: &Content,
    of_group: &StoredSnapshot,
    handle: &Str,
    old: Option<&Content>,
    policy: Policy,
    inputs: &Inputs,
) -> Manifests {
    let namespace: &Str = &inputs.target.namespace;
    let (new_snapshot, content) = names::member_of(namespace, &group.meta.uid, handle);
    let snapshot: Key = old.map_or(new_snapshot, |old| Key { namespace: namespace.clone(), ..old.snapshot.clone() });
    let stored: StoredSnapshot = old.and_then(StoredSnapshot::of).unwrap_or_else(|| {
        // This is what keeps its deletion from reaching the storage without its group.
        let original: OriginalStatus = OriginalStatus {
            creation_time: group.status.created,
            restore_size: None,
            volume_group_snapshot_handle: Some(of_group.handle.clone()),
        };
        let (mut stored, names) =
            (StoredSnapshot::with_handle(group.driver.clone(), handle.clone()), Family::Single.names());
        stored.labels = of_group.labels.clone();
        stored.annotations.insert(keys::ORIGINAL_STATUS.into(), encode(&original).into());
        if let Some(secret) = &group.secret {
            stored.annotations.insert(names.secret_name.into(), secret.name.clone());
            stored.annotations.insert(names.secret_namespace.into(), secret.namespace.clone());
        }
        stored
    });
    let mut import: Import = Import::new(snapshot, content.name.to_string(), stored);
    if let Some(old) = old {
        import = with_metadata(import, old, inputs);
    }
    manifests(import, old, old.map_or(policy, |old| old.policy), "v1")
}

/// Gives `import` the labels and annotations that `old` and its snapshot had.
fn with_metadata(mut import: Import, old: &Content, inputs: &Inputs) -> Import {
    let object: Value = (inputs.json)(&old.meta.key);
    let DeletedMetadata { pvc, labels, annotations } = deleted::metadata(&object);
    (import.labels, import.annotations) = (labels, annotations);
    import.annotations.insert(keys::UNDELETED_FROM.into(), old.meta.key.name.clone());

    let stored: &mut StoredSnapshot = &mut import.stored;
    stored.labels.extend(entries(&object, "labels"));
    stored.annotations.extend(old.driver_handle.clone().map(|handle| (keys::DRIVER_HANDLE.into(), handle)));
    // An import's spec names no PVC, so the record has to, even if that is all that is known.
    stored.source = stored.source.take().or(pvc.map(|pvc| SourceRecord { pvc, ..SourceRecord::default() }));
    import
}

/// Unlike other imports, this one takes over the data, and stays in the cluster that has it. So it gets the policy, and
/// the source record with its mount options.
fn manifests(import: Import, old: Option<&Content>, policy: Policy, version: &str) -> Manifests {
    let [(content_key, mut content), (snapshot_key, snapshot)] = import.manifests(version);
    content["spec"]["deletionPolicy"] = json!(policy);
    if let Some(record) = old.and_then(|old| old.source_record.as_ref()) {
        content["metadata"]["annotations"][keys::SOURCE] = json!(record.0);
    }
    Manifests { content: (content_key.clone(), content), snapshot: (snapshot_key.clone(), snapshot) }
}
