//! What the API server has shown for one subject, sorted by how long it counts as fresh. Each part is only ever
//! forgotten whole, so a new field cannot outlive its lifetime.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use serde_json::Value;
use snapwarden_model::{Key, Record, Selection, Str};

use crate::types::step::Write;

#[derive(Clone, Debug, Default)]
pub struct Reads {
    /// Whether the API server has ever returned the subject, to a write or a read.
    pub(crate) was_confirmed: bool,
    pub(crate) until_subject_changes: UntilSubjectChanges,
    pub(crate) until_pause: UntilPause,
    pub(crate) until_write: UntilWrite,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct UntilSubjectChanges {
    /// The other objects whose cached state is known to be at least as new as the subject's.
    pub evidence: BTreeMap<Key, Evidence>,
}

/// This counts only while the subject goes from step to step without a wait, a back-off or a CSI call.
#[derive(Clone, Debug, Default)]
pub(crate) struct UntilPause {
    /// The resourceVersion that the API server has just returned for the subject, to a write or a read.
    pub confirmed: Option<u64>,
    /// The lists whose items have just gone into the cache.
    pub listed: Vec<Selection>,
}

/// This counts until a pause too, and at most until the subject's next step of writes has succeeded.
#[derive(Clone, Debug, Default)]
pub(crate) struct UntilWrite {
    /// `None` stands for an object that does not exist.
    pub objects: BTreeMap<Key, Option<Fetched>>,
    pub lists: Vec<(Selection, Vec<Record>)>,
    /// The dry runs by their object and purpose, each with the reason if it was refused.
    pub dry_runs: BTreeMap<(Key, &'static str), Result<(), Str>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Evidence {
    /// The object was read from the API server.
    Read,
    /// The deletion of an object with that name was seen.
    SawDeleted,
}

/// The response to a GET.
#[derive(Clone, Debug)]
pub struct Fetched {
    pub(crate) record: Record,
    /// Whether a watch covers the object, so that the cache holds it too.
    pub(crate) is_cached: bool,
    text: Box<str>,
    json: OnceLock<Value>,
}

impl Fetched {
    /// `None` unless `text` is an object with usable metadata.
    pub fn decode(key: &Key, text: &str, is_cached: bool) -> Option<Fetched> {
        let record = Record::decode(key.kind, text).ok()?;
        Some(Fetched { record, is_cached, text: text.into(), json: OnceLock::new() })
    }

    /// Few rules need more than the record, so this is parsed on first use.
    pub(crate) fn json(&self) -> &Value {
        self.json.get_or_init(|| serde_json::from_str(&self.text).unwrap_or_default())
    }
}

impl Reads {
    /// The API server has returned this version of the subject.
    pub fn confirmed(&mut self, version: u64) {
        (self.until_pause.confirmed, self.was_confirmed) = (Some(version), true);
    }

    /// A GET has returned `object`, or `None` if there is no such object.
    pub fn fetched(&mut self, key: &Key, object: Option<Fetched>) {
        self.until_write.objects.insert(key.clone(), object);
    }

    pub fn tried(&mut self, write: &Write, answer: Result<(), Str>) {
        self.until_write.dry_runs.insert((write.key.clone(), write.purpose), answer);
    }

    /// A GET has shown that what the cache says of `key` is at least as new as the subject.
    pub fn cache_is_current(&mut self, key: &Key) {
        self.until_subject_changes.evidence.insert(key.clone(), Evidence::Read);
    }

    pub fn saw_deleted(&mut self, key: &Key) {
        self.until_subject_changes.evidence.entry(key.clone()).or_insert(Evidence::SawDeleted);
    }

    /// A list has returned `items`, and those that a watch covers are in the cache.
    pub fn listed(&mut self, selection: &Selection, items: Vec<Record>) {
        if !self.until_pause.listed.contains(selection) {
            self.until_pause.listed.push(selection.clone());
        }
        self.until_write.lists.push((selection.clone(), items));
    }
}
