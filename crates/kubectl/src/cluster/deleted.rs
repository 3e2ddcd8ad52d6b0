//! Reads the contents that deleted snapshots have left, in the recycle bin or retained.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use serde_json::Value;
use snapwarden_model::record::Variant;
use snapwarden_model::recycle_bin::DeletedMetadata;
use snapwarden_model::selector::{Labels, Selector};
use snapwarden_model::{Content, Family, Key, Kind, Meta, Str};
use snapwarden_plan::recycle_bin::capacity;
use snapwarden_plan::recycle_bin::deleted::{self, Deleted};

use crate::args::target::{self, NotFound, Target};
use crate::cluster::api::{Api, Error, Object};

pub struct DeletedSnapshots {
    contents: BTreeMap<Key, Object>,
    /// The uids of the snapshots that exist, each with whether it is terminating.
    snapshots: BTreeMap<Str, bool>,
}

impl DeletedSnapshots {
    /// An empty namespace stands for all. The namespace need not exist.
    ///
    /// Most contents belong to a snapshot that nobody has deleted, and are not kept. A first list of the snapshots tells which.
    pub async fn read(api: &Api, namespace: &str) -> Result<DeletedSnapshots> {
        let (mut contents, mut snapshots) = (BTreeMap::new(), BTreeMap::new());
        for family in Family::ALL {
            let mut earlier: BTreeMap<Str, bool> = BTreeMap::new();
            // If this fails, more contents are kept, and the lists that follow say what is wrong.
            _ = add_snapshots(api, family, namespace, &mut earlier).await;
            let is_in_use = |it: &Content| {
                it.recycle_bin_entry.is_none()
                    && it.snapshot_uid.as_ref().and_then(|uid| earlier.get(uid)) == Some(&false)
            };
            let count: usize = contents.len();
            let add_content = |object: Object| {
                let is_in_scope = |it: &Content| namespace.is_empty() || *it.snapshot.namespace == *namespace;
                if Content::of(&object.record).is_some_and(|it| is_in_scope(it) && !is_in_use(it)) {
                    contents.insert(object.record.key().clone(), object);
                }
            };
            match api.for_each_object(Kind::Content(family), "", add_content).await {
                Err(Error::NotServed(_)) if family == Family::Group => continue,
                listed => listed.context("deleted snapshots are known only by their contents")?,
            }
            // A snapshot is older than its content, so in this order no new content seems to have lost its snapshot.
            if contents.len() > count {
                add_snapshots(api, family, namespace, &mut snapshots).await?;
            }
        }
        Ok(DeletedSnapshots { contents, snapshots })
    }

    /// In the order of their names. Of one name, the latest comes first.
    pub fn all(&self) -> Vec<Deleted<'_>> {
        deleted::all(&self.contents(), |content| self.is_snapshot_terminating(content).is_some())
    }

    /// The contents of the deleted snapshots that are not in the bin because it is full. This is for one namespace.
    pub fn waiting_for_room(&self) -> Vec<&Content> {
        capacity::waiting(&self.contents(), |content| self.is_snapshot_terminating(content) == Some(true))
    }

    fn contents(&self) -> Vec<&Content> {
        self.contents.values().filter_map(|it| Content::of(&it.record)).collect()
    }

    /// `None` if it does not exist.
    fn is_snapshot_terminating(&self, content: &Content) -> Option<bool> {
        self.snapshots.get(content.snapshot_uid.as_ref()?).copied()
    }

    /// Those whose snapshot had labels that `selector` matches.
    pub fn matching(&self, selector: Option<&Selector>) -> Vec<Deleted<'_>> {
        let labels = |it: &Deleted| -> Labels { self.metadata(it.content).labels.into_iter().collect() };
        self.all().into_iter().filter(|it| selector.is_none_or(|selector| selector.matches(&labels(it)))).collect()
    }

    pub fn object(&self, content: &Key) -> Option<&Object> {
        self.contents.get(content)
    }

    pub fn json(&self, content: &Key) -> &Value {
        self.object(content).map_or(&Value::Null, |object| &object.json)
    }

    pub fn metadata(&self, content: &Content) -> DeletedMetadata {
        deleted::metadata(self.json(&content.meta.key))
    }
}

/// Adds the uid of each snapshot, with whether it is terminating.
async fn add_snapshots(api: &Api, family: Family, namespace: &str, to: &mut BTreeMap<Str, bool>) -> Result<(), Error> {
    let add = |object: Object| {
        let meta: &Meta = object.record.meta();
        to.insert(meta.uid.clone(), meta.is_terminating());
    };
    api.for_each_object(Kind::Snapshot(family), namespace, add).await
}

/// Those of `all` that `target` names, the latest first. A bare name is a snapshot's or, failing that, a group's.
pub fn named<'a>(all: &[Deleted<'a>], target: &Target, namespace: &str) -> Result<Vec<Deleted<'a>>> {
    for kind in kinds_of(target) {
        let has_name = |it: &Content| is_named(it, *kind, &target.name);
        let found: Vec<Deleted> = all.iter().filter(|it| has_name(it.content)).cloned().collect();
        if !found.is_empty() {
            return Ok(found);
        }
        if let Some(group) = all.iter().find(|it| it.members.iter().any(|member| has_name(member))) {
            let group: String = target::spelling(&group.content.snapshot);
            bail!("{} is a member of {group}, and stays and goes with it. Name the group instead", target.name);
        }
    }
    bail!(NotFound(format!(
        "{} is neither in the recycle bin of namespace {namespace}, nor retained. Its time there may be over, or its \
         deletion may still wait: `why` tells",
        target.name
    )))
}

/// Whether `target` can stand for `content` or its snapshot.
pub fn is_meant(content: &Content, target: &Target) -> bool {
    kinds_of(target).iter().any(|kind| is_named(content, *kind, &target.name))
}

fn kinds_of(target: &Target) -> &[Kind] {
    if target.kind.is_some() { target.kind.as_slice() } else { &target::SNAPSHOTS }
}

fn is_named(content: &Content, kind: Kind, name: &str) -> bool {
    [&content.snapshot, &content.meta.key].iter().any(|key| key.kind == kind && *key.name == *name)
}
