//! The objects that one command has read. Whatever a rule looks for and cannot find is fetched and added.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde_json::Value;
use snapwarden_cache::{Index, Interner};
use snapwarden_diagnose::{PartialStore, Visibility};
use snapwarden_model::record::Variant;
use snapwarden_model::{IndexKey, Key, Kind, Record, Store, Str, Time};

use crate::cluster::api::{Api, Error, Object};

/// After this many objects of one kind, as for a large group, one list is cheaper than going on.
const MAX_GETS: usize = 8;
/// A rule may look for one object after another, as for a group's PVs. The last scan of a kind therefore keeps all of it.
const MAX_SCANS: usize = 4;

pub struct Inventory<'a> {
    api: &'a Api,
    /// Where namespaced kinds are listed; empty for everywhere.
    namespace: Str,
    objects: BTreeMap<Key, Object>,
    index: Index,
    interner: Interner,
    /// Whether each kind that was asked for could be listed.
    lists: BTreeMap<Kind, bool>,
    /// Whether each object that was asked for by name could be read, or shown to be absent.
    gets: BTreeMap<Key, bool>,
    /// What a scan has kept every answer to, although it has not kept the whole kind.
    scanned_for: BTreeSet<IndexKey>,
}

impl<'a> Inventory<'a> {
    pub fn new(api: &'a Api, namespace: Str) -> Inventory<'a> {
        let (objects, index, interner, lists, gets, scanned_for) = Default::default();
        Inventory { api, namespace, objects, index, interner, lists, gets, scanned_for }
    }

    /// The first version that was read is kept, so that one command sees one version of it.
    pub fn add(&mut self, mut object: Object) {
        if !self.objects.contains_key(object.record.key()) {
            self.interner.intern_record(&mut object.record);
            let key: Key = object.record.key().clone();
            self.index.reindex(&key, &[], &object.record.index_keys());
            self.objects.insert(key, object);
        }
    }

    pub fn object(&self, key: &Key) -> Option<&Object> {
        self.objects.get(key)
    }

    pub fn all<T: Variant>(&self) -> Vec<&T> {
        self.objects.values().filter_map(|object| T::of(&object.record)).collect()
    }

    /// Runs `question` and fetches what it looked for, repeatedly, until only forbidden objects are missing.
    /// Returns the last answer, and the kinds of those objects.
    pub async fn answer<T>(&mut self, question: impl Fn(&Visibility) -> T) -> Result<(T, BTreeSet<Kind>)> {
        loop {
            let visibility = Visibility::new(self, Time::now());
            let answer = question(&visibility);
            let unseen = visibility.into_unseen();
            let asked = self.lists.len() + self.gets.len();
            for index_key in &unseen {
                self.fetch(index_key).await?;
            }
            if self.lists.len() + self.gets.len() == asked {
                return Ok((answer, unseen.iter().map(IndexKey::kind).collect()));
            }
        }
    }

    /// Like [`Inventory::answer`], for a question about many objects. It scans each kind for what was looked for, so the
    /// requests depend on the size of the cluster, and the memory on the size of the answer.
    pub async fn answer_in_bulk<T>(&mut self, question: impl Fn(&Visibility) -> T) -> Result<(T, BTreeSet<Kind>)> {
        let mut scans: BTreeMap<Kind, usize> = BTreeMap::new();
        loop {
            let visibility = Visibility::new(self, Time::now());
            let answer = question(&visibility);
            let unseen = visibility.into_unseen();
            let kinds: BTreeSet<Kind> = unseen.iter().map(IndexKey::kind).collect();
            let unlisted: Vec<Kind> = kinds.iter().copied().filter(|kind| !self.lists.contains_key(kind)).collect();
            if unlisted.is_empty() {
                return Ok((answer, kinds));
            }
            for kind in unlisted {
                let keeps_all = *scans.entry(kind).and_modify(|count| *count += 1).or_insert(1) >= MAX_SCANS;
                let is_wanted = |Object { record, .. }: &Object| {
                    let mut index_keys =
                        record.index_keys().into_iter().chain([IndexKey::Object(record.key().clone())]);
                    keeps_all || index_keys.any(|index_key| unseen.contains(&index_key))
                };
                if self.scan(kind, is_wanted).await?.is_ok() {
                    self.scanned_for.extend(unseen.iter().filter(|it| it.kind() == kind).cloned());
                }
            }
        }
    }

    /// Lists a kind, once. One that the cluster does not have has no objects.
    pub async fn list(&mut self, kind: Kind) -> Result<()> {
        if self.lists.contains_key(&kind) {
            return Ok(());
        }
        let listed = match self.api.list(kind, &self.namespace).await {
            Ok(objects) => Some(objects),
            Err(Error::NotServed(_)) => Some(Vec::new()),
            Err(Error::Forbidden(_)) => None,
            Err(error) => return Err(error.into()),
        };
        self.take_list(kind, listed);
        Ok(())
    }

    /// Lists a kind page by page, and shows each object to `keep`. Of those that it keeps, only the records are stored.
    /// A kind that fits into one page is stored whatever `keep` says. The inner error says why there is no list.
    pub async fn scan(&mut self, kind: Kind, mut keep: impl FnMut(&Object) -> bool) -> Result<Result<(), Error>> {
        let (mut from, mut is_whole) = (None, true);
        loop {
            let is_first = from.is_none();
            let page = match self.api.page(kind, &self.namespace, "", from).await {
                Err(refusal @ (Error::NotServed(_) | Error::Forbidden(_))) if is_first => {
                    self.lists.insert(kind, matches!(refusal, Error::NotServed(_)));
                    return Ok(Err(refusal));
                }
                page => page?,
            };
            for object in page.objects {
                if keep(&object) || (is_first && page.next.is_none()) {
                    self.add(Object { json: Value::Null, ..object });
                } else {
                    is_whole = false;
                }
            }
            from = page.next;
            if from.is_none() {
                break;
            }
        }
        if is_whole {
            self.lists.insert(kind, true);
        }
        Ok(Ok(()))
    }

    /// `None` for a list that was refused.
    pub fn take_list(&mut self, kind: Kind, objects: Option<Vec<Object>>) {
        self.lists.insert(kind, objects.is_some());
        objects.into_iter().flatten().for_each(|object| self.add(object));
    }

    pub async fn fetch(&mut self, index_key: &IndexKey) -> Result<()> {
        let IndexKey::Object(key) = index_key else { return self.list(index_key.kind()).await };
        let earlier: Vec<bool> = self.gets.iter().filter(|(it, _)| it.kind == key.kind).map(|(_, ok)| *ok).collect();
        if earlier.len() >= MAX_GETS {
            self.list(key.kind).await?;
        }
        let is_always_forbidden = earlier.len() >= MAX_GETS && !earlier.contains(&true);
        if self.covers(index_key) || self.gets.contains_key(key) || is_always_forbidden {
            return Ok(());
        }
        let allowed = match self.api.get(key).await {
            Ok(object) => {
                self.add(object);
                true
            }
            Err(Error::NotFound(_) | Error::NotServed(_)) => true,
            Err(Error::Forbidden(_)) => false,
            Err(error) => return Err(error.into()),
        };
        self.gets.insert(key.clone(), allowed);
        Ok(())
    }
}

impl Store for Inventory<'_> {
    fn get(&self, key: &Key) -> Option<&Record> {
        self.objects.get(key).map(|object| &object.record)
    }

    fn find(&self, index_key: &IndexKey) -> Vec<&Record> {
        match index_key {
            IndexKey::Object(key) => self.get(key).into_iter().collect(),
            _ => self.index.keys(index_key).filter_map(|key| self.get(key)).collect(),
        }
    }

    fn may_read(&self, index_key: &IndexKey) -> bool {
        self.covers(index_key)
    }

    fn json(&self, key: &Key) -> Option<&Value> {
        self.objects.get(key).map(|object| &object.json)
    }
}

impl PartialStore for Inventory<'_> {
    fn covers(&self, index_key: &IndexKey) -> bool {
        let is_listed = self.lists.get(&index_key.kind()) == Some(&true) || self.scanned_for.contains(index_key);
        let IndexKey::Object(key) = index_key else { return is_listed };
        let in_scope = !key.kind.is_namespaced() || self.namespace.is_empty() || self.namespace == key.namespace;
        self.objects.contains_key(key) || self.gets.get(key) == Some(&true) || (is_listed && in_scope)
    }
}

/// The kinds as RBAC spells them, for a sentence.
pub fn plurals(kinds: &BTreeSet<Kind>) -> String {
    kinds.iter().map(|kind| kind.plural()).collect::<Vec<_>>().join(", ")
}
