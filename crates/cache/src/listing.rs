//! How a list replaces the records of a kind.
//!
//! While a long first list arrives, a second watch and the responses to our requests update the records too. What they
//! show may be newer or older than the list, and the newer one stays. When the list ends, the cache holds that list and
//! whatever is newer, just as if those responses had come after it.

use std::collections::BTreeSet;

use snapwarden_model::{Key, Kind, Meta, Record};

use crate::{Cache, Cause, Change, Entry, Epoch, Phase, Table, Tombstone};

impl Table {
    pub(crate) fn is_listing(&self) -> bool {
        matches!(self.phase, Phase::Listing | Phase::ListingAndWatching)
    }

    /// The version up to which the cache has been shown every change. Part of a list is no such proof.
    pub(crate) fn shown_up_to(&self) -> u64 {
        if self.is_partial { 0 } else { self.watch_version }
    }
}

impl Cache {
    pub(crate) fn begin(&mut self, kind: Kind, phase: Phase) -> Vec<Change> {
        let table: &mut Table = self.tables.entry(kind).or_default();
        let epoch: Epoch = Epoch(table.epoch.0.wrapping_add(1));
        *table = Table { phase, epoch, is_partial: table.is_partial, ..Table::default() };
        if phase == Phase::Off { self.end(kind, phase, 0) } else { Vec::new() }
    }

    pub(crate) fn end_listing(&mut self, kind: Kind, list_version: u64) -> Vec<Change> {
        self.end(kind, Phase::Live, list_version)
    }

    pub(crate) fn put_listed(&mut self, record: Record) -> Option<Change> {
        self.tables.get_mut(&record.key().kind)?.unlisted.remove(record.key());
        if self.knows_better(record.meta()) { None } else { self.put(record, Cause::Listing) }
    }

    /// Returns a change for each record so far in the family of `kind`, since work on it may begin now.
    pub(crate) fn use_while_listing(&mut self, kind: Kind) -> Vec<Change> {
        let Some(table) = self.tables.get_mut(&kind).filter(|table| table.phase == Phase::Listing) else {
            return Vec::new();
        };
        (table.phase, table.is_partial) = (Phase::ListingAndWatching, true);
        let keys: BTreeSet<Key> =
            self.records.iter().map(Entry::key).filter(|key| key.kind.family() == kind.family()).cloned().collect();
        keys.into_iter().map(|key| Change { key, index_keys: Vec::new(), cause: Cause::Listing }).collect()
    }

    /// `last` is an object that is deleted, or no longer selected, as of its version. A tombstone keeps the list from bringing it back.
    pub(crate) fn remove_while_listing(&mut self, last: &Record) -> Option<Change> {
        let Meta { key, uid, version, .. } = last.meta();
        let held: Option<u64> = self.records.get(key).map(|entry| entry.record.meta().version);
        let buried: Option<u64> = self.tables.get(&key.kind)?.tombstones.get(key).map(|it| it.version);
        if held.max(buried) > Some(*version) {
            return None;
        }
        self.note_unlisted(key);
        let tombstone: Tombstone = Tombstone { uid: uid.clone(), version: *version, is_final: false };
        self.tables.get_mut(&key.kind)?.tombstones.insert(key.clone(), tombstone);
        self.remove(key, Cause::Deletion)
    }

    /// Call this before `key` is stored or removed on any other word than the list's.
    pub(crate) fn note_unlisted(&mut self, key: &Key) {
        if let Some(table) = self.tables.get_mut(&key.kind).filter(|table| table.is_listing())
            && !self.records.contains(key)
        {
            table.unlisted.insert(key.clone());
        }
    }

    /// Drops what the list did not show, unless it is newer than the list. The watch will report on that.
    fn end(&mut self, kind: Kind, phase: Phase, list_version: u64) -> Vec<Change> {
        let table: &mut Table = self.tables.entry(kind).or_default();
        (table.phase, table.is_partial) = (phase, false);
        let unlisted: BTreeSet<Key> = std::mem::take(&mut table.unlisted);
        table.tombstones.retain(|key, tombstone| tombstone.version > list_version || !unlisted.contains(key));
        let is_stale = |key: &Key, entry: &Entry| {
            entry.epoch != table.epoch || (unlisted.contains(key) && entry.record.meta().version <= list_version)
        };
        let stale = self.records.iter().filter(|entry| entry.key().kind == kind && is_stale(entry.key(), entry));
        let stale: BTreeSet<Key> = stale.map(Entry::key).cloned().collect();
        stale.iter().filter_map(|key| self.remove(key, Cause::Listing)).collect()
    }
}
