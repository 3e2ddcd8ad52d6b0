//! Everything that a rule may read. The view records each read, and a change to anything that was read plans the object
//! again, so no rule has to say what ends its wait. The object that is being planned is called the subject.

use std::cell::{Cell, RefCell};

use serde_json::Value;
use snapwarden_model::call::DriverInfo;
use snapwarden_model::record::Variant;
use snapwarden_model::selector::Selector;
use snapwarden_model::{IndexKey, Key, Kind, Meta, Pvc, Record, Store, Str, Time};

use super::gauges::ScheduleGauges;
use super::memo::{Evidence, Memo, Memos};
use super::settings::Settings;
use super::step::{Flow, MAX_REQUESTS, Preconditions, Selection, Step};
use super::wait::Wait;

/// The inputs that are the same for every object.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub settings: &'a Settings,
    /// The driver that this process serves, if it serves one.
    pub driver: Option<&'a DriverInfo>,
    pub connected: bool,
    /// The version in which the cluster serves the group kinds.
    pub group_version: &'a str,
    /// The time to write into errors and results. A rule that depends on it asks [`View::is_before`].
    pub now: Time,
}

pub struct View<'a> {
    pub(crate) at: Context<'a>,
    store: &'a dyn Store,
    /// The subject's memo. It is `None` when every record has just been read from the API server.
    memo: Option<&'a Memo>,
    others: Option<&'a dyn Memos>,
    reads: RefCell<Vec<IndexKey>>,
    unreadable: RefCell<Option<Wait>>,
    lookups: Cell<usize>,
    deadline: Cell<Option<Time>>,
    gauges: Cell<Option<ScheduleGauges>>,
}

impl<'a> View<'a> {
    /// A view of a cache, which may lag, for planning the one object that `memo` is about.
    pub fn cached(at: Context<'a>, store: &'a dyn Store, memo: Option<&'a Memo>) -> View<'a> {
        View { memo: memo.or(Some(Memo::EMPTY)), ..View::fresh(at, store) }
    }

    /// A view of records that have just been read, and need no confirming.
    pub fn fresh(at: Context<'a>, store: &'a dyn Store) -> View<'a> {
        View {
            at,
            store,
            memo: None,
            others: None,
            reads: RefCell::default(),
            unreadable: RefCell::default(),
            lookups: Cell::new(0),
            deadline: Cell::new(None),
            gauges: Cell::new(None),
        }
    }

    /// Adds what this process knows about objects other than the subject.
    pub fn with_memos(self, memos: &'a dyn Memos) -> View<'a> {
        View { others: Some(memos), ..self }
    }

    /// Everything that was looked at, sorted and without repeats.
    pub fn into_reads(self) -> Vec<IndexKey> {
        let mut reads = self.reads.into_inner();
        reads.sort_unstable();
        reads.dedup();
        reads
    }

    /// The cost of the plan: one for each lookup, and one for each record that an index returned.
    pub fn lookups(&self) -> usize {
        self.lookups.get() + self.reads.borrow().len()
    }

    /// What the plan of a schedule has counted.
    pub fn gauges(&self) -> Option<ScheduleGauges> {
        self.gauges.get()
    }

    pub(crate) fn publish(&self, gauges: ScheduleGauges) {
        self.gauges.set(Some(gauges));
    }

    /// When the plan may come out differently although nothing has changed.
    pub(crate) fn deadline(&self) -> Option<Time> {
        self.deadline.get()
    }

    /// Whether `time` is yet to come. If so, the subject is planned again then.
    pub(crate) fn is_before(&self, time: Time) -> bool {
        let is_before = self.at.now < time;
        if is_before {
            self.deadline.set(Some(self.deadline.get().map_or(time, |earlier| earlier.min(time))));
        }
        is_before
    }

    /// Like [`View::get`], for an object of another namespace: one that does not decode is neither waited for nor named.
    pub(crate) fn get_foreign<T: Variant>(&self, key: &Key) -> Option<&'a T> {
        self.reads.borrow_mut().push(IndexKey::Object(key.clone()));
        T::of(self.store.get(key)?)
    }

    /// Whether there is such an object, even one that does not decode.
    pub(crate) fn exists(&self, key: &Key) -> bool {
        self.reads.borrow_mut().push(IndexKey::Object(key.clone()));
        self.store.get(key).is_some()
    }

    /// These objects as this view has them, for a write that they justify.
    pub(crate) fn preconditions(&self, keys: impl Iterator<Item = Key>) -> Preconditions {
        keys.map(|key| (key.clone(), self.store.get(&key).map(|record| record.meta().version))).collect()
    }

    /// Whether any record under `index_key` passes `test`. The search stops at the first, and only a change to that
    /// record then plans the subject again.
    pub(crate) fn any<T: Variant>(&self, index_key: IndexKey, test: impl Fn(&T) -> bool) -> bool {
        let found = self.store.find_first(&index_key, &|record| {
            self.lookups.set(self.lookups.get() + 1);
            T::of(record).is_some_and(&test)
        });
        self.reads.borrow_mut().push(found.map_or(index_key, |record| IndexKey::Object(record.key().clone())));
        found.is_some()
    }

    pub(crate) fn get<T: Variant>(&self, key: &Key) -> Option<&'a T> {
        self.reads.borrow_mut().push(IndexKey::Object(key.clone()));
        self.readable(self.store.get(key)?)
    }

    fn readable<T: Variant>(&self, record: &'a Record) -> Option<&'a T> {
        if let Record::Unreadable(it) = record {
            self.unreadable.replace(Some(Wait::Unreadable { object: it.meta.key.clone(), reason: it.reason.clone() }));
        }
        T::of(record)
    }

    pub fn find<T: Variant>(&self, index_key: IndexKey) -> Vec<&'a T> {
        let found: Vec<_> = self.store.find(&index_key).into_iter().filter_map(T::of).collect();
        self.lookups.set(self.lookups.get() + found.len());
        self.reads.borrow_mut().push(index_key);
        found
    }

    pub(crate) fn saw_deleted_unprotected(&self, uid: &Str) -> bool {
        self.store.saw_deleted_unprotected(uid)
    }

    pub(crate) fn unreadable(&self) -> Option<Wait> {
        self.unreadable.take()
    }

    pub(crate) fn memo(&self) -> &'a Memo {
        self.memo.unwrap_or(Memo::EMPTY)
    }

    /// Whether the API server refuses a write that `other` needs.
    pub(crate) fn is_refused(&self, other: &Key) -> bool {
        self.others.and_then(|memos| memos.memo_of(other)).is_some_and(|memo| memo.refused.is_some())
    }

    pub(crate) fn is_overdue(&self, wait: &Wait) -> bool {
        self.memo().overdue.as_ref() == Some(wait)
    }

    /// Requires that the API server has just returned this version of `subject`. A step needs this if it cannot carry a
    /// precondition, as with a CSI call.
    pub(crate) fn confirm(&self, subject: &Meta) -> Flow {
        if self.memo.is_none_or(|memo| memo.confirmed == Some(subject.version)) {
            return Ok(());
        }
        Err(Step::Get(vec![subject.key.clone()]))
    }

    /// Requires that the cached state of `others` is at least as new as the subject, and otherwise reads them.
    pub(crate) fn confirm_others(&self, others: impl IntoIterator<Item = Key>) -> Flow {
        self.ask_unless(others, |_| true)
    }

    /// Like [`View::confirm_others`], but always reads the object. Its name may have been reused, so having seen a
    /// deletion proves nothing.
    pub(crate) fn confirm_by_asking(&self, other: &Key) -> Flow {
        self.confirm_all_by_asking([other.clone()])
    }

    pub(crate) fn confirm_all_by_asking(&self, others: impl IntoIterator<Item = Key>) -> Flow {
        self.ask_unless(others, |evidence| evidence == Evidence::Read)
    }

    /// For a rollback: an object of any kind, as the API server has shown it since the subject's last write.
    pub(crate) fn read<T: Variant>(&self, key: &Key) -> Flow<Option<&'a T>> {
        match self.memo().fetched.get(key) {
            _ if !key.is_valid() => Ok(None),
            Some(fetched) => Ok(fetched.as_ref().and_then(|fetched| self.readable(&fetched.record))),
            None => Err(Step::Get(vec![key.clone()])),
        }
    }

    /// For a rollback: all of `pvc` as JSON, of which its record has only a part.
    pub(crate) fn whole_pvc(&self, pvc: &Pvc) -> Flow<&'a Value> {
        let fetched = self.memo().fetched.get(&pvc.meta.key).and_then(Option::as_ref);
        let current = fetched.filter(|fetched| fetched.record.meta().version >= pvc.meta.version);
        current.map(|fetched| &fetched.json).ok_or_else(|| Step::Get(vec![pvc.meta.key.clone()]))
    }

    /// Requires a fresh list of the PVCs that `selector` matches, since the watch may be behind.
    pub(crate) fn confirm_pvcs(&self, namespace: &Str, selector: &Selector) -> Flow {
        self.confirm_list(Selection { labels: selector.query(), ..Selection::all(Kind::Pvc, namespace) })
    }

    /// Likewise for any kind that is watched.
    pub(crate) fn confirm_list(&self, selection: Selection) -> Flow {
        if self.memo.is_none_or(|memo| memo.listed.contains(&selection)) { Ok(()) } else { Err(Step::List(selection)) }
    }

    /// The objects of a kind that is not watched, as the API server has listed them since the subject's last write.
    ///
    /// A change to them wakes nobody. A fresh view gives all that its store has of that kind in the namespace.
    pub fn list<T: Variant>(&self, selection: Selection) -> Flow<Vec<&'a T>> {
        let Some(memo) = self.memo else {
            return Ok(self.find(IndexKey::All { kind: selection.kind, namespace: selection.namespace }));
        };
        let Some((_, records)) = memo.unwatched.iter().find(|(listed, _)| *listed == selection) else {
            return Err(Step::List(selection));
        };
        Ok(records.iter().filter_map(|record| self.readable(record)).collect())
    }

    /// Whether `kind` is being watched. An optional kind is not while its CRD or the permission is missing.
    pub fn is_watched(&self, kind: Kind) -> bool {
        self.reads.borrow_mut().push(IndexKey::Watched(kind));
        self.store.is_watched(kind)
    }

    fn ask_unless(&self, others: impl IntoIterator<Item = Key>, enough: fn(Evidence) -> bool) -> Flow {
        let Some(memo) = self.memo else { return Ok(()) };
        let doubtful = |key: &Key| key.is_valid() && !memo.evidence.get(key).copied().is_some_and(enough);
        let keys: Vec<Key> = others.into_iter().filter(doubtful).take(MAX_REQUESTS).collect();
        if keys.is_empty() { Ok(()) } else { Err(Step::Get(keys)) }
    }
}
