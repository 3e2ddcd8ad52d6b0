//! The indexed records of all watched objects. Both the watches and the responses to our own requests update them.
//!
//! A response is stored at once, so that the next step neither waits for the watch nor conflicts with the last one. The
//! two sources race, so neither may replace an object with an older version or bring back a deleted one.

mod entry;
mod index;
mod interner;
mod listing;
mod pvc_json;
mod trim;

use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};

pub use index::Index;
use serde::Deserialize;
use serde_json::value::RawValue;
use snapwarden_model::record::{DecodeError, Variant};
use snapwarden_model::{IndexKey, Key, Kind, Meta, Record, Selection, Snapshot, Store, Str};

use self::entry::Entry;
pub use self::interner::Interner;
pub use self::trim::trim;

/// How many snapshots that were deleted despite our finalizer are remembered. Each one's content is handled in moments.
const MAX_DELETED_UNPROTECTED: usize = 1024;

#[derive(Clone, Debug)]
pub struct Cache {
    records: HashSet<Entry>,
    index: Index,
    interner: Interner,
    tables: BTreeMap<Kind, Table>,
    /// The watches that select only some objects of their kind.
    selections: BTreeMap<Kind, Selection>,
    /// Whether PVCs of ordinary size are also kept whole, to be updated without losing a field that we do not know.
    whole_pvcs: bool,
    /// The uids of those snapshots. The content's memo cannot hold this, because the content may not be cached yet.
    deleted_unprotected: VecDeque<Str>,
}

/// Counts the listings of a kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Epoch(u32);

#[derive(Clone, Debug, Default)]
struct Table {
    phase: Phase,
    epoch: Epoch,
    /// The newest version that the watch has shown. It has shown everything older too.
    watch_version: u64,
    /// The objects that are known to be gone, until the watch catches up.
    tombstones: BTreeMap<Key, Tombstone>,
    /// The names that were missing when an object came or went during this listing, unless the list has shown them since.
    unlisted: BTreeSet<Key>,
    /// Whether the records were put to use during a listing, and no list has ended since.
    is_partial: bool,
}

#[derive(Clone, Debug)]
struct Tombstone {
    uid: Str,
    /// The last version that is known.
    version: u64,
    /// Whether no version of this object can follow. One that has only left a watch's selection can come back.
    is_final: bool,
}

/// | Phase | Responses are stored | [`Cache::is_current`] | [`Cache::is_synced`] | [`Store::is_partial`] |
/// |---|---|---|---|---|
/// | `Listing` | no | no | no | if it was in the phase before |
/// | `ListingAndWatching` | yes | yes | no | yes |
/// | `Live` | yes | yes | yes | no |
/// | `Off` | no | yes | yes | no |
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Phase {
    #[default]
    Listing,
    /// The list is still arriving, and a watch beside it keeps what has arrived up to date. If that watch fails, the
    /// records lag until the list has ended.
    ListingAndWatching,
    Live,
    Off,
}

/// What a watch reports. Objects are JSON.
#[derive(Clone, Debug)]
pub enum WatchEvent {
    ListBegins,
    Listed(Box<str>),
    /// With the resourceVersion of the list, from which the watch goes on.
    ListEnds(u64),
    Applied(Box<str>),
    Deleted(Box<str>),
    /// From a second watch, which runs beside a long first list and starts in the past.
    AppliedWhileListing(Box<str>),
    DeletedWhileListing(Box<str>),
    /// That watch has reached the present.
    CaughtUpWhileListing,
    /// The kind is optional, and the cluster does not have it or does not let us see it.
    Unavailable,
}

impl WatchEvent {
    pub fn object(&self) -> Option<&str> {
        use WatchEvent::*;
        match self {
            Listed(json) | Applied(json) | Deleted(json) | AppliedWhileListing(json) | DeletedWhileListing(json) => {
                Some(json)
            }
            ListBegins | ListEnds(_) | CaughtUpWhileListing | Unavailable => None,
        }
    }
}

/// A record that is new, different or gone.
#[derive(Debug)]
pub struct Change {
    pub key: Key,
    /// The index keys that it matched before or matches now, including its own key.
    pub index_keys: Vec<IndexKey>,
    pub cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// A listing, which does not say when the change happened.
    Listing,
    Update,
    Deletion,
}

impl Cache {
    pub fn new(watches: impl IntoIterator<Item = impl Into<Selection>>, whole_pvcs: bool) -> Cache {
        let watches: Vec<Selection> = watches.into_iter().map(Into::into).collect();
        let tables = watches.iter().map(|watch| (watch.kind, Table::default())).collect();
        let selections = watches.into_iter().filter(|it| !it.is_everything()).map(|it| (it.kind, it)).collect();
        Cache {
            records: HashSet::new(),
            index: Index::default(),
            interner: Interner::default(),
            tables,
            selections,
            whole_pvcs,
            deleted_unprotected: VecDeque::new(),
        }
    }

    /// Whether no kind is halfway through a listing.
    pub fn is_synced(&self) -> bool {
        !self.tables.values().any(Table::is_listing)
    }

    /// Whether every record is kept up to date, although some may have yet to be listed.
    pub fn is_current(&self) -> bool {
        self.tables.values().all(|table| table.phase != Phase::Listing)
    }

    /// The keys of all records, in order.
    pub fn keys(&self) -> BTreeSet<Key> {
        self.records.iter().map(Entry::key).cloned().collect()
    }

    /// The epoch to record with a request on `kind`, or `None` if the kind is not being watched.
    pub fn epoch(&self, kind: Kind) -> Option<Epoch> {
        let table: &Table = self.tables.get(&kind)?;
        matches!(table.phase, Phase::Live | Phase::ListingAndWatching).then_some(table.epoch)
    }

    /// Whether the process is meant to watch `kind`, even if it cannot at present.
    pub fn wants(&self, kind: Kind) -> bool {
        self.tables.contains_key(&kind)
    }

    /// Whether a watch will report what becomes of the object in a response. Any other must stay out of the cache, since
    /// nothing would ever update or remove it. `json` is `None` for a response without an object.
    pub fn covers(&self, kind: Kind, json: Option<&str>) -> bool {
        // An object that leaves the selection is reported once more, as deleted.
        let left: Option<(Key, Str)> = json.and_then(|json| self.unselected(kind, json));
        self.is_watched(kind) && left.is_none_or(|(key, uid)| self.contains(&key, &uid))
    }

    /// The key and uid of an object that the watch of its kind may not select.
    fn unselected(&self, kind: Kind, json: &str) -> Option<(Key, Str)> {
        #[derive(Deserialize)]
        struct Head {
            metadata: Identity,
        }
        #[derive(Deserialize)]
        struct Identity {
            #[serde(default)]
            namespace: Str,
            name: Str,
            uid: Str,
            labels: Option<BTreeMap<Str, Str>>,
        }
        let selection: &Selection = self.selections.get(&kind)?;
        let Head { metadata: Identity { namespace, name, uid, labels } } = serde_json::from_str(json).ok()?;
        let is_selected: bool = selection.surely_selects(&namespace, &labels.into_iter().flatten().collect());
        (!is_selected).then_some((Key { kind, namespace, name }, uid))
    }

    pub fn observe(&mut self, kind: Kind, watch_event: WatchEvent) -> Vec<Change> {
        let record: Option<Record> = watch_event.object().and_then(|json| {
            self.decode(kind, json).inspect_err(|error| tracing::warn!(%kind, %error, "ignoring an object")).ok()
        });
        let table = self.tables.entry(kind).or_default();
        if matches!(watch_event, WatchEvent::Listed(_) | WatchEvent::Applied(_) | WatchEvent::Deleted(_)) {
            table.watch_version = table.watch_version.max(record.as_ref().map_or(0, |record| record.meta().version));
        }
        let change = match (watch_event, record) {
            (WatchEvent::ListBegins, _) => return self.begin(kind, Phase::Listing),
            (WatchEvent::Unavailable, _) => return self.begin(kind, Phase::Off),
            (WatchEvent::CaughtUpWhileListing, _) => return self.use_while_listing(kind),
            (WatchEvent::ListEnds(version), _) => return self.end_listing(kind, version),
            (_, None) => None,
            (WatchEvent::Listed(_), Some(record)) => self.put_listed(record),
            (WatchEvent::AppliedWhileListing(_), Some(record)) => self.put_if_newer(record),
            (WatchEvent::DeletedWhileListing(_), Some(record)) => {
                self.remove_while_listing(&record).or(self.note_if_unprotected(&record))
            }
            (WatchEvent::Applied(_), Some(record)) => self.put_if_newer(record),
            (WatchEvent::Deleted(_), Some(record)) => {
                let Meta { key, uid, .. } = record.meta();
                if table.tombstones.get(key).is_some_and(|tombstone| tombstone.uid == *uid) {
                    table.tombstones.remove(key);
                }
                let removal = self.contains(key, uid).then(|| self.remove(key, Cause::Deletion)).flatten();
                removal.or(self.note_if_unprotected(&record))
            }
        };
        change.into_iter().collect()
    }

    /// Stores the response to a request on `key`, and returns its resourceVersion. The caller has checked the epoch.
    pub fn absorb(&mut self, key: &Key, uid: Option<&Str>, json: &str) -> (Option<u64>, Option<Change>) {
        #[derive(Deserialize)]
        struct Reply {
            kind: Str,
        }
        let Ok(record) = self.decode(key.kind, json) else {
            // A delete with no finalizer to wait for is answered with a Status.
            let is_status = serde_json::from_str::<Reply>(json).is_ok_and(|reply| &*reply.kind == "Status");
            return (None, uid.filter(|_| is_status).and_then(|uid| self.remove_deleted(key, uid)));
        };
        let meta = record.meta();
        // The write that takes off the last finalizer is answered with the object that it has just deleted.
        if meta.is_terminating() && meta.finalizers.is_empty() {
            return (None, self.remove_deleted(key, &meta.uid));
        }
        // The object may have left the selection before the list was made, and then no watch would say so.
        if self.is_partial(key.kind) && self.unselected(key.kind, json).is_some() {
            return (None, self.remove_while_listing(&record));
        }
        let is_newer = self.tables.get(&key.kind).is_some_and(|table| meta.version > table.shown_up_to());
        (Some(meta.version), if is_newer { self.put_if_newer(record) } else { None })
    }

    /// Returns the items of a list, unless it is malformed, and stores those that a watch covers. The caller has checked
    /// the epoch.
    pub fn absorb_list(&mut self, kind: Kind, json: &str) -> Option<(Vec<Record>, Vec<Change>)> {
        #[derive(Deserialize)]
        struct List<'a> {
            #[serde(borrow)]
            items: Vec<&'a RawValue>,
        }
        let seen = self.tables.get(&kind).map_or(0, Table::shown_up_to);
        let (mut records, mut changes) = (Vec::new(), Vec::new());
        for item in serde_json::from_str::<List>(json).ok()?.items {
            let Ok(record) = self.decode(kind, item.get()) else { continue };
            if record.meta().version > seen && self.covers(kind, Some(item.get())) {
                changes.extend(self.put_if_newer(record.clone()));
            }
            records.push(record);
        }
        Some((records, changes))
    }

    /// Removes the object with this uid, which a response has shown to be gone.
    pub fn remove_deleted(&mut self, key: &Key, uid: &Str) -> Option<Change> {
        let version = self.get(key).map(Record::meta).filter(|meta| meta.uid == *uid)?.version;
        let tombstone: Tombstone = Tombstone { uid: uid.clone(), version, is_final: true };
        self.tables.get_mut(&key.kind)?.tombstones.insert(key.clone(), tombstone);
        self.remove(key, Cause::Deletion)
    }

    /// Records a snapshot that was deleted despite our finalizer. That is a change even if it has left the cache.
    fn note_if_unprotected(&mut self, last: &Record) -> Option<Change> {
        let Meta { key, uid, .. } = &Snapshot::of(last).filter(|snapshot| snapshot.has_slipped_away())?.meta;
        self.deleted_unprotected.truncate(MAX_DELETED_UNPROTECTED - 1);
        self.deleted_unprotected.push_front(uid.clone());
        Some(Change { key: key.clone(), index_keys: vec![IndexKey::Object(key.clone())], cause: Cause::Update })
    }

    fn contains(&self, key: &Key, uid: &Str) -> bool {
        self.get(key).is_some_and(|record| record.meta().uid == *uid)
    }

    /// Stores `record` if it is newer than all that is known of its name.
    fn put_if_newer(&mut self, record: Record) -> Option<Change> {
        if self.knows_better(record.meta()) {
            return None;
        }
        self.note_unlisted(record.key());
        self.put(record, Cause::Update)
    }

    /// Whether this version of an object is known to be outdated or deleted, or is in the cache already. What an earlier
    /// listing has left does not count, since a list is older than that after etcd has been restored.
    fn knows_better(&self, meta: &Meta) -> bool {
        let Some(table) = self.tables.get(&meta.key.kind) else { return true };
        let tombstone: Option<&Tombstone> = table.tombstones.get(&meta.key);
        let held: Option<&Entry> = self.records.get(&meta.key).filter(|entry| entry.epoch == table.epoch);
        tombstone.is_some_and(|it| (it.is_final && it.uid == meta.uid) || it.version >= meta.version)
            || held.is_some_and(|held| held.record.meta().version >= meta.version)
    }

    fn put(&mut self, mut record: Record, cause: Cause) -> Option<Change> {
        self.interner.intern_record(&mut record);
        interner::share_with_counterpart(&mut record, self);
        let (key, version) = (record.key().clone(), record.meta().version);
        let table: &mut Table = self.tables.get_mut(&key.kind)?;
        // This record is newer than the tombstone, and keeps older versions out in its place.
        table.tombstones.remove(&key);
        let (epoch, after) = (table.epoch, record.index_keys());
        let before = self.records.replace(Entry { record, epoch }).map(|entry| entry.record);
        if before.as_ref().is_some_and(|before| before.meta().version == version) {
            return None;
        }
        Some(self.reindex(key, before.map(|before| before.index_keys()).unwrap_or_default(), after, cause))
    }

    fn remove(&mut self, key: &Key, cause: Cause) -> Option<Change> {
        let before = self.records.take(key)?.record.index_keys();
        Some(self.reindex(key.clone(), before, Vec::new(), cause))
    }

    fn reindex(&mut self, key: Key, before: Vec<IndexKey>, after: Vec<IndexKey>, cause: Cause) -> Change {
        self.index.reindex(&key, &before, &after);
        let mut index_keys = if before == after { after } else { [before, after].concat() };
        index_keys.push(IndexKey::Object(key.clone()));
        Change { key, index_keys, cause }
    }

    fn decode(&self, kind: Kind, json: &str) -> Result<Record, DecodeError> {
        let mut record = Record::decode(kind, json)?;
        if let Record::Pvc(pvc) = &mut record {
            pvc.whole = self.whole_pvcs.then(|| pvc_json::keep(json)).flatten();
        }
        Ok(record)
    }
}

impl Store for Cache {
    fn is_watched(&self, kind: Kind) -> bool {
        self.tables.get(&kind).is_some_and(|table| table.phase != Phase::Off)
    }

    fn is_partial(&self, kind: Kind) -> bool {
        self.tables.get(&kind).is_some_and(|table| table.is_partial)
    }

    fn watch_has_reached(&self, kind: Kind, version: u64) -> bool {
        self.tables.get(&kind).is_some_and(|table| table.shown_up_to() >= version)
    }

    fn saw_deleted_unprotected(&self, uid: &Str) -> bool {
        self.deleted_unprotected.contains(uid)
    }

    fn get(&self, key: &Key) -> Option<&Record> {
        self.records.get(key).map(|entry| &entry.record)
    }

    fn find_first(&self, index_key: &IndexKey, test: &dyn Fn(&Record) -> bool) -> Option<&Record> {
        match index_key {
            IndexKey::Object(key) => self.get(key).filter(|record| test(record)),
            _ => self.index.keys(index_key).filter_map(|key| self.get(key)).find(|record| test(record)),
        }
    }

    fn find(&self, index_key: &IndexKey) -> Vec<&Record> {
        match index_key {
            IndexKey::Object(key) => self.get(key).into_iter().collect(),
            _ => self.index.keys(index_key).filter_map(|key| self.get(key)).collect(),
        }
    }
}

#[cfg(test)]
mod tests;
