//! Everything that a rule may read. The object that is being planned is called the subject.
//!
//! | Read | Methods | Cost | Kinds |
//! |---|---|---|---|
//! | Cached | `get`, `peek`, `find`, `any` | None. A change to what was read plans the subject again | Watched ones |
//! | Fresh | `fresh`, `fresh_json` | A GET after each write or wait | Any |
//! | Listed | `list` | A LIST after each write or wait | Any |
//! | Shared | `shared_list` | A LIST every few seconds, for all subjects together | Any |
//!
//! The cache may lag. Before a step that cannot carry a precondition, `confirm`, `confirm_others`, `reread` and `relist`
//! bring it up to date. A cached read of a kind that is not watched never passes for "absent": whatever the rule
//! concludes, the plan ends in [`Wait::NotWatched`]. Where a watch has a selector, the cache holds what that selects.

use std::borrow::Borrow;
use std::cell::{Cell, RefCell};
use std::mem::discriminant;
use std::sync::LazyLock;

use jiff::SignedDuration;
use serde_json::Value;
use snapwarden_model::call::DriverInfo;
use snapwarden_model::record::Variant;
use snapwarden_model::{IndexKey, Key, Kind, Meta, Record, Selection, Store, Str, Time};

use super::memo::{Evidence, Fetched, Memo, Memos};
use super::metrics::{Gauges, Sample};
use super::pool::Pool;
use super::settings::Settings;
use super::shared_lists::SharedLists;
use super::step::{Flow, MAX_REQUESTS, Preconditions, Step, Write};
use super::wait::Wait;

/// How often an object that no watch covers is read again while it holds up the subject.
const UNWATCHED_POLL: SignedDuration = SignedDuration::from_secs(30);

static EMPTY_MEMO: LazyLock<Memo> = LazyLock::new(Memo::default);

/// The inputs that are the same for every object.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub settings: &'a Settings,
    /// The driver that this process serves, if it serves one.
    pub driver: Option<&'a DriverInfo>,
    pub connected: bool,
    /// The version in which the cluster serves the group kinds.
    pub group_version: &'a str,
    /// The time to write into errors and results. A rule that depends on it asks `View::is_before`.
    pub now: Time,
    /// The time by the API server's clock, if that is known.
    pub api_server_now: Option<Time>,
}

pub struct View<'a> {
    pub(crate) at: Context<'a>,
    store: &'a dyn Store,
    /// The subject's memo. It is `None` when every record has just been read from the API server.
    memo: Option<&'a Memo>,
    others: Option<&'a dyn Memos>,
    shared_lists: Option<&'a SharedLists>,
    /// The pool at the front of whose queue the subject is.
    turn: Option<&'static Pool>,
    footprint: RefCell<Footprint>,
    unreadable: RefCell<Option<Wait>>,
    unwatched: Cell<Option<Kind>>,
    /// Whether a rule has searched a kind of which the cache has only some objects.
    has_searched_partial: Cell<bool>,
    deadline: Cell<Option<Time>>,
}

/// What a plan has looked at and asked for, apart from its step.
#[derive(Debug, Default)]
pub struct Footprint {
    /// Sorted, and without repeats.
    pub reads: Vec<IndexKey>,
    /// The cost of the plan: one for each lookup, and one for each record that an index returned.
    pub lookups: usize,
    /// When the plan may come out differently although nothing has changed.
    pub deadline: Option<Time>,
    pub samples: Vec<Sample>,
    /// The pool in which the subject wants a turn.
    pub pool: Option<&'static Pool>,
}

impl Footprint {
    /// A large plan asks about the same PVC and PV for one snapshot after another. Such repeats are dropped at once, since
    /// they would be most of what is kept and sorted.
    fn add_read(&mut self, index_key: IndexKey) {
        const RECENT: usize = 16;
        self.lookups += 1;
        if !self.reads.iter().rev().take(RECENT).any(|recent| *recent == index_key) {
            self.reads.push(index_key);
        }
    }
}

/// For those who run the rules.
impl<'a> View<'a> {
    /// A view of a cache, which may lag, for planning the one object that `memo` is about.
    pub fn of_cache(at: Context<'a>, cache: &'a dyn Store, memo: Option<&'a Memo>) -> View<'a> {
        View { memo: memo.or(Some(&EMPTY_MEMO)), ..View::of_fresh_records(at, cache) }
    }

    /// A view of records that have just been read, so that `store` answers fresh and listed reads too.
    pub fn of_fresh_records(at: Context<'a>, store: &'a dyn Store) -> View<'a> {
        View {
            at,
            store,
            memo: None,
            others: None,
            shared_lists: None,
            turn: None,
            footprint: RefCell::default(),
            unreadable: RefCell::default(),
            unwatched: Cell::default(),
            has_searched_partial: Cell::default(),
            deadline: Cell::default(),
        }
    }

    /// Adds what this process knows about other objects: their memos, and in which pool the subject is ahead of them.
    pub fn among(self, memos: &'a dyn Memos, turn: Option<&'static Pool>) -> View<'a> {
        View { others: Some(memos), turn, ..self }
    }

    pub fn sharing(self, lists: &'a SharedLists) -> View<'a> {
        View { shared_lists: Some(lists), ..self }
    }

    pub fn into_footprint(self) -> Footprint {
        let mut footprint = Footprint { deadline: self.deadline(), ..self.footprint.into_inner() };
        footprint.reads.sort_unstable();
        footprint.reads.dedup();
        footprint
    }

    /// The wait that outranks all that the rules have concluded, because they took something for missing that may exist.
    pub(crate) fn blind_spot(&self) -> Option<Wait> {
        self.unreadable().or(self.unwatched.get().map(Wait::NotWatched))
    }

    /// Whether a search may have missed an object that has yet to be listed.
    pub(crate) fn has_searched_partial(&self) -> bool {
        self.has_searched_partial.get()
    }

    /// When the plan may come out differently although nothing has changed.
    pub(crate) fn deadline(&self) -> Option<Time> {
        self.deadline.get()
    }
}

/// Cached reads.
impl<'a> View<'a> {
    /// An object that does not decode ends the plan in [`Wait::Unreadable`].
    pub(crate) fn get<T: Variant>(&self, key: &Key) -> Option<&'a T> {
        self.readable(self.peek(key)?)
    }

    /// The record, even of an object that does not decode. That is then neither waited for nor named, which matters for
    /// an object of another namespace.
    pub(crate) fn peek(&self, key: &Key) -> Option<&'a Record> {
        let found = self.store.get(key);
        self.record_read(IndexKey::Object(key.clone()), key.kind, found.is_some());
        found
    }

    pub fn find<T: Variant>(&self, index_key: IndexKey) -> Vec<&'a T> {
        let found: Vec<_> = self.store.find(&index_key).into_iter().filter_map(T::of).collect();
        self.footprint.borrow_mut().lookups += found.len();
        let kind = kind_under::<T>(&index_key);
        self.record_read(index_key, kind, !found.is_empty());
        found
    }

    /// Whether any record under `index_key` passes `test`. The search stops at the first, and only a change to that
    /// record then plans the subject again.
    pub(crate) fn any<T: Variant>(&self, index_key: IndexKey, test: impl Fn(&T) -> bool) -> bool {
        let found = self.store.find_first(&index_key, &|record| {
            self.footprint.borrow_mut().lookups += 1;
            T::of(record).is_some_and(&test)
        });
        let kind = kind_under::<T>(&index_key);
        let read = found.map_or(index_key, |record| IndexKey::Object(record.key().clone()));
        self.record_read(read, kind, found.is_some());
        found.is_some()
    }

    /// A rule that can do without an optional kind asks this before it reads one. Such a kind is not watched while its
    /// CRD or the permission is missing.
    pub(crate) fn is_watched(&self, kind: Kind) -> bool {
        if self.memo.is_some() {
            self.footprint.borrow_mut().add_read(IndexKey::Watched(kind));
        }
        self.store.is_watched(kind)
    }

    /// Whether finding nothing under `index_key` means that there is nothing. It does not for a user who may not read it.
    pub(crate) fn may_read(&self, index_key: IndexKey) -> bool {
        let may_read = self.store.may_read(&index_key);
        if !may_read {
            self.footprint.borrow_mut().add_read(index_key);
        }
        may_read
    }

    /// These objects as the cache has them, for a write that they justify.
    pub(crate) fn preconditions(&self, keys: impl Iterator<Item = Key>) -> Preconditions {
        let with_version = |key: Key| {
            let version = self.store.get(&key).map(|record| record.meta().version);
            if version.is_none() {
                self.require_watch(key.kind);
            }
            (key, version)
        };
        keys.map(with_version).collect()
    }

    /// Takes the wait for the last object that did not decode, for a rule that goes on without that object.
    pub(crate) fn unreadable(&self) -> Option<Wait> {
        self.unreadable.take()
    }

    fn record_read(&self, index_key: IndexKey, kind: Kind, has_found: bool) {
        if !has_found {
            self.require_watch(kind);
        }
        if !matches!(index_key, IndexKey::Object(_)) && self.store.is_partial(kind) {
            self.has_searched_partial.set(true);
        }
        self.footprint.borrow_mut().add_read(index_key);
    }

    fn require_watch(&self, kind: Kind) {
        if !self.store.is_watched(kind) {
            self.unwatched.set(Some(kind));
            self.footprint.borrow_mut().add_read(IndexKey::Watched(kind));
        }
    }

    fn readable<T: Variant>(&self, record: &'a Record) -> Option<&'a T> {
        if let Record::Unreadable(it) = record {
            self.unreadable.replace(Some(Wait::Unreadable { object: it.meta.key.clone(), reason: it.reason.clone() }));
        }
        T::of(record)
    }
}

/// The kind whose watch fills `index_key` with records of the type `T`. Some index keys hold several types.
fn kind_under<T: Variant>(index_key: &IndexKey) -> Kind {
    let kind = index_key.kind();
    if discriminant(&kind) == discriminant(&T::KIND) { kind } else { T::KIND }
}

/// Fresh and listed reads. A change to what they return wakes nobody, so a rule that waits on it adds `look_again_in`.
impl<'a> View<'a> {
    /// The object as the API server has shown it since the subject's last write or wait.
    pub(crate) fn fresh<T: Variant>(&self, key: &Key) -> Flow<Option<&'a T>> {
        match self.fetched(key) {
            _ if !key.is_valid() => Ok(None),
            _ if self.memo.is_none() => Ok(self.get(key)),
            Some(fetched) => Ok(fetched.and_then(|fetched| self.readable(&fetched.record))),
            None => Err(Step::Get(vec![key.clone()])),
        }
    }

    /// All of an object as JSON, of which its record has only a part. It is at least as new as `meta`.
    pub(crate) fn fresh_json(&self, meta: &Meta) -> Flow<&'a Value> {
        let current = self.fetched(&meta.key).flatten().filter(|it| it.record.meta().version >= meta.version);
        let json = current.map(Fetched::json).or_else(|| self.store.json(&meta.key));
        json.ok_or_else(|| Step::Get(vec![meta.key.clone()]))
    }

    /// Reads at once all of these objects that [`View::fresh_json`] would read one by one.
    pub(crate) fn read_json<'m>(&self, objects: impl Iterator<Item = &'m Meta>) -> Flow {
        self.read_all(objects.filter(|meta| self.fresh_json(meta).is_err()).map(|meta| meta.key.clone()))
    }

    /// Whether the API server would admit `write`, or else why not. A conflict counts as admitted, since it comes later.
    ///
    /// A view of fresh records cannot ask, and takes it for admitted.
    pub(crate) fn dry_run(&self, write: Write) -> Flow<Result<(), Str>> {
        let Some(memo) = self.memo else { return Ok(Ok(())) };
        match memo.reads.until_write.dry_runs.get(&(write.key.clone(), write.purpose)) {
            Some(answer) => Ok(answer.clone()),
            None => Err(Step::DryRun(vec![write])),
        }
    }

    /// The objects as the API server has listed them since the subject's last write or wait.
    ///
    /// A view of fresh records gives all that its store has of that kind in the namespace.
    pub(crate) fn list<T: Variant>(&self, selection: Selection) -> Flow<Vec<&'a T>> {
        let Some(memo) = self.memo else {
            return Ok(self.find(IndexKey::All { kind: selection.kind, namespace: selection.namespace }));
        };
        match memo.reads.until_write.lists.iter().find(|(listed, _)| *listed == selection) {
            Some((_, records)) => Ok(records.iter().filter_map(|record| self.readable(record)).collect()),
            None => Err(Step::List(selection)),
        }
    }

    /// All objects of a kind in `namespace`, as the API server has listed them in the last few seconds and not before
    /// `since`, or else why it refuses to.
    pub(crate) fn shared_list<T: Variant>(&self, namespace: &Str, since: Time) -> Flow<Result<Vec<&'a T>, Str>> {
        let Some(lists) = self.shared_lists else {
            return Ok(Ok(self.find(IndexKey::All { kind: T::KIND, namespace: namespace.clone() })));
        };
        // A time from a clock that is ahead of ours would have the list repeated until then.
        match lists.get(T::KIND, namespace).filter(|list| list.time >= since || since > self.at.now) {
            Some(list) => Ok(list.items.as_ref().map(|it| it.iter().filter_map(T::of).collect()).map_err(Str::clone)),
            None => Err(Step::SharedList(T::KIND, vec![namespace.clone()])),
        }
    }

    /// `None` if `key` has not been read, and `Some(None)` if the object does not exist.
    fn fetched(&self, key: &Key) -> Option<Option<&'a Fetched>> {
        self.memo?.reads.until_write.objects.get(key).map(Option::as_ref)
    }
}

/// Bringing the cache up to date.
impl View<'_> {
    /// Requires that the API server has just returned this version of `subject`.
    pub(crate) fn confirm(&self, subject: &Meta) -> Flow {
        if self.memo.is_none_or(|memo| memo.reads.until_pause.confirmed == Some(subject.version)) {
            return Ok(());
        }
        Err(Step::Get(vec![subject.key.clone()]))
    }

    /// Requires that what the cache says of `others` is at least as new as the subject. Having seen an object's deletion
    /// is enough for that.
    pub(crate) fn confirm_others(&self, others: impl IntoIterator<Item = Key>) -> Flow {
        let doubtful: Vec<Key> = others.into_iter().filter(|key| self.evidence(key).is_none()).collect();
        if let Some(key) = doubtful.iter().find(|key| self.exists_unwatched(key)) {
            self.require_watch(key.kind);
            self.look_again_in(UNWATCHED_POLL);
            return Err(Wait::NotWatched(key.kind).into());
        }
        self.read_all(doubtful.into_iter())
    }

    /// Requires that `others` have been read from the API server since the subject last changed. Use this where a name
    /// may have been reused, so that having seen a deletion proves nothing.
    pub(crate) fn reread(&self, others: impl IntoIterator<Item = impl Borrow<Key>>) -> Flow {
        let is_read = |key: &Key| self.evidence(key) == Some(Evidence::Read) || self.exists_unwatched(key);
        self.read_all(others.into_iter().filter(|key| !is_read(key.borrow())).map(|key| key.borrow().clone()))
    }

    /// Requires that the cache has just been given all objects of `selection`, since the watch may be late with some.
    pub(crate) fn relist(&self, selection: Selection) -> Flow {
        let is_listed = self.memo.is_none_or(|memo| memo.reads.until_pause.listed.contains(&selection));
        if is_listed { Ok(()) } else { Err(Step::List(selection)) }
    }

    /// Whether the watch has shown this version of `object`, and with it every earlier change to its kind.
    pub(crate) fn watch_has_shown(&self, object: &Meta) -> bool {
        self.store.watch_has_reached(object.key.kind, object.version)
    }

    fn evidence(&self, key: &Key) -> Option<Evidence> {
        self.memo?.reads.until_subject_changes.evidence.get(key).copied()
    }

    fn exists_unwatched(&self, key: &Key) -> bool {
        self.fetched(key).flatten().is_some_and(|fetched| !fetched.is_cached)
    }

    fn read_all(&self, keys: impl Iterator<Item = Key>) -> Flow {
        let keys: Vec<Key> = keys.filter(|key| self.memo.is_some() && key.is_valid()).take(MAX_REQUESTS).collect();
        if keys.is_empty() { Ok(()) } else { Err(Step::Get(keys)) }
    }
}

/// Time.
impl View<'_> {
    /// Whether `time` is yet to come. If so, the subject is planned again then.
    #[must_use = "to be planned again later, call `look_again_in`"]
    pub(crate) fn is_before(&self, time: Time) -> bool {
        let is_before = self.at.now < time;
        if is_before {
            self.look_again_at(time);
        }
        is_before
    }

    /// Has the subject planned again after `delay` at the latest.
    pub(crate) fn look_again_in(&self, delay: SignedDuration) {
        self.look_again_at(self.at.now.checked_add(delay).unwrap_or(Time::MAX));
    }

    fn look_again_at(&self, time: Time) {
        self.deadline.set(Some(self.deadline.get().map_or(time, |earlier| earlier.min(time))));
    }
}

/// What this process knows beyond the objects.
impl<'a> View<'a> {
    pub(crate) fn memo(&self) -> &'a Memo {
        self.memo.unwrap_or(&EMPTY_MEMO)
    }

    /// Whether the API server refuses a write that `other` needs.
    pub(crate) fn is_refused(&self, other: &Key) -> bool {
        self.memo_of(other).is_some_and(|memo| memo.refusal.write.is_some())
    }

    pub(crate) fn memo_of(&self, other: &Key) -> Option<&'a Memo> {
        self.others?.memo_of(other)
    }

    /// False for an independent write that has failed, and is backing off.
    pub(crate) fn is_due(&self, write: &Write) -> bool {
        self.memo().independent.failure_of(&write.key).is_none_or(|failure| !self.is_before(failure.retry_at))
    }

    pub(crate) fn is_overdue(&self, wait: &Wait) -> bool {
        self.memo().status.overdue.as_ref() == Some(wait)
    }

    pub(crate) fn saw_deleted_unprotected(&self, uid: &Str) -> bool {
        self.store.saw_deleted_unprotected(uid)
    }

    /// Queues the subject for `pool`. Once it is at the front, returns the pool's members.
    pub(crate) fn take_turn<T: Variant>(&self, pool: &'static Pool) -> Option<Vec<&'a T>> {
        self.footprint.borrow_mut().pool = Some(pool);
        (self.turn == Some(pool)).then(|| self.find(pool.members.clone()))
    }

    /// Sets the subject's gauges.
    pub(crate) fn publish(&self, gauges: impl Gauges) {
        self.footprint.borrow_mut().samples = gauges.samples();
    }
}
