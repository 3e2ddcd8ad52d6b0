//! What a user can see of a cluster. Unlike a controller, a user may be forbidden to read an object, which must not be
//! mistaken for its absence.

use std::cell::RefCell;
use std::collections::BTreeSet;

use snapwarden_model::record::Variant;
use snapwarden_model::{IndexKey, Key, Record, Store, Time};
use snapwarden_plan::{Context, Drills, Role, Settings, View};

/// A store that holds only a part of the cluster, and knows which.
pub trait PartialStore: Store {
    /// Whether the store's answer to `index_key` is the cluster's.
    fn covers(&self, index_key: &IndexKey) -> bool;
}

pub enum Lookup<'a, T> {
    Found(&'a T),
    Missing,
    Unknown,
}

impl<'a, T> Lookup<'a, T> {
    pub fn found(self) -> Option<&'a T> {
        match self {
            Lookup::Found(it) => Some(it),
            Lookup::Missing | Lookup::Unknown => None,
        }
    }
}

/// Reads a [`PartialStore`], and records every lookup that the store does not cover.
pub struct Visibility<'a> {
    store: &'a dyn PartialStore,
    pub now: Time,
    unseen: RefCell<BTreeSet<IndexKey>>,
}

impl<'a> Visibility<'a> {
    pub fn new(store: &'a dyn PartialStore, now: Time) -> Visibility<'a> {
        Visibility { store, now, unseen: RefCell::default() }
    }

    /// The lookups that the store did not cover.
    pub fn into_unseen(self) -> BTreeSet<IndexKey> {
        self.unseen.into_inner()
    }

    pub fn record(&self, key: &Key) -> Lookup<'a, Record> {
        match self.store.get(key) {
            Some(record) => Lookup::Found(record),
            None if self.sees(&IndexKey::Object(key.clone())) => Lookup::Missing,
            None => Lookup::Unknown,
        }
    }

    pub fn get<T: Variant>(&self, key: &Key) -> Lookup<'a, T> {
        match self.record(key) {
            Lookup::Found(record) => T::of(record).map_or(Lookup::Unknown, Lookup::Found),
            Lookup::Missing => Lookup::Missing,
            Lookup::Unknown => Lookup::Unknown,
        }
    }

    pub fn find<T: Variant>(&self, index_key: &IndexKey) -> Vec<&'a T> {
        self.sees(index_key);
        self.store.find(index_key).into_iter().filter_map(T::of).collect()
    }

    /// Runs one of the controller's rules. Also returns the rule's lookups that the store does not cover.
    pub fn ask<T>(&self, rule: impl FnOnce(&View) -> T) -> (T, Vec<IndexKey>) {
        let settings = Settings { drills: Some(Drills::default()), ..Settings::new(Role::Controller) };
        let at = Context {
            settings: &settings,
            driver: None,
            connected: false,
            group_version: "v1",
            now: self.now,
            api_server_now: None,
        };
        let view = View::of_fresh_records(at, self.store);
        let answer = rule(&view);
        (answer, view.into_footprint().reads.into_iter().filter(|index_key| !self.sees(index_key)).collect())
    }

    fn sees(&self, index_key: &IndexKey) -> bool {
        let cannot_exist = matches!(index_key, IndexKey::Object(key) if !key.is_valid());
        let sees = cannot_exist || self.store.covers(index_key);
        if !sees {
            self.unseen.borrow_mut().insert(index_key.clone());
        }
        sees
    }
}
