//! The state machine: which objects are due to be planned, and why. [`steps`] starts what a plan asks for, and
//! [`api_replies`] and [`csi_replies`] take in what comes of it.

mod api_replies;
mod csi_replies;
mod drills;
mod independent;
mod pacing;
mod refusals;
mod steps;
mod task;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use self::api_replies::InFlight;
use self::drills::DrillQueue;
use self::task::{Task, Tasks, Timer, Waiting, Work};
use super::call_slots::CallSlots;
use super::metrics::Counts;
use super::operations::Operations;
use super::queue::{Priority, Queue};
use super::{Config, Effect, Metrics, RequestId};
use crate::api::call::DriverInfo;
use crate::api::{Family, IndexKey, Key, Kind, Record, Store, Str, Time};
use crate::cache::{Cache, Cause, Change, Index, WatchEvent};
use crate::plan::{self, Context, Evidence, Memo, Role, SecretState, Settling, View};

/// How many objects are planned before the caller gets to look at the world again.
const PLANS_PER_POLL: usize = 256;

pub struct Machine {
    config: Config,
    driver: Option<Arc<DriverInfo>>,
    connected: bool,
    group_version: &'static str,
    /// The time since the start, by a clock that never goes back, and the time of day.
    clock: Duration,
    now: Time,

    cache: Cache,
    tasks: Tasks,
    /// Which tasks a change to each topic wakes.
    readers: Index,
    queue: Queue,
    timers: BTreeSet<(Duration, Key, Timer)>,
    call_slots: CallSlots,
    drills: DrillQueue,
    /// What is being written, and the tasks that wait for that to end.
    writing: BTreeMap<IndexKey, Vec<Key>>,
    in_flight: BTreeMap<RequestId, InFlight>,
    /// The contents that have been told their handle, and may not show it yet.
    newly_created: Vec<Key>,
    /// API requests in flight, and how long they have lately taken.
    requests: usize,
    latency: Duration,
    last_id: u64,
    is_winding_down: bool,

    effects: Vec<Effect>,
    operations: Operations,
    metrics: Metrics,
}

impl Machine {
    /// Plans nothing until each of `kinds` has been listed or has turned out to be unavailable.
    pub fn new(config: Config, kinds: impl IntoIterator<Item = Kind>, metrics: Metrics) -> Machine {
        Machine {
            cache: Cache::new(kinds, config.settings.role == Role::Controller),
            config,
            driver: None,
            connected: false,
            group_version: "v1",
            clock: Duration::ZERO,
            now: Time::default(),
            tasks: Tasks::default(),
            readers: Index::default(),
            queue: Queue::default(),
            timers: BTreeSet::new(),
            call_slots: CallSlots::default(),
            drills: DrillQueue::default(),
            writing: BTreeMap::new(),
            in_flight: BTreeMap::new(),
            newly_created: Vec::new(),
            requests: 0,
            latency: Duration::ZERO,
            last_id: 0,
            is_winding_down: false,
            effects: Vec::new(),
            operations: Operations::default(),
            metrics,
        }
    }

    pub fn set_time(&mut self, since_start: Duration, now: Time) {
        (self.clock, self.now) = (since_start, now);
    }

    pub fn set_config(&mut self, config: Config) {
        if config != self.config {
            self.config = config;
            self.requeue_unfinished(|_| true);
        }
    }

    pub fn set_driver(&mut self, driver: Arc<DriverInfo>, connected: bool) {
        let is_new = self.driver.as_ref() != Some(&driver);
        (self.driver, self.connected) = (Some(driver), connected);
        let works = self.tasks.0.values_mut().filter_map(|task| task.work.as_mut());
        works.filter_map(|work| work.memo.settling.as_mut()).for_each(Settling::interrupt);
        self.requeue_unfinished(|work| is_new || !work.keeps_breaking());
    }

    pub fn observe(&mut self, kind: Kind, version: &'static str, watch_event: WatchEvent) {
        if kind.family() == Some(Family::Group) {
            self.group_version = version;
        }
        let was_watched = self.cache.is_watched(kind);
        for change in self.cache.observe(kind, watch_event) {
            let priority = if change.cause == Cause::Listing { Priority::Background } else { Priority::New };
            self.absorb(change, priority);
        }
        if was_watched != self.cache.is_watched(kind) {
            for reader in self.readers.keys(&IndexKey::Watched(kind)).cloned().collect::<Vec<_>>() {
                self.discard_plan(&reader);
                self.wake(&reader, Priority::New);
            }
        }
    }

    /// From now on, only objects that have a call announced or an answer to record are planned.
    pub(super) fn wind_down(&mut self) {
        self.is_winding_down = true;
    }

    /// Plans everything again, when there is time.
    pub fn resync(&mut self) {
        for key in self.tasks.keys(|_| true) {
            self.wake(&key, Priority::Background);
        }
    }

    /// Plans what is due, and gives what is to be done. To be called again at once while [`Machine::has_work`].
    pub fn poll(&mut self) -> Vec<Effect> {
        while self.timers.first().is_some_and(|(at, ..)| *at <= self.clock) {
            let Some((_, key, timer)) = self.timers.pop_first() else { break };
            self.fire(&key, timer);
        }
        for _ in 0..PLANS_PER_POLL {
            let Some(key) = self.has_work().then(|| self.queue.pop()).flatten() else { break };
            // A task whose priority was raised is in the queue twice, and served the first time.
            if let Some((_, since)) = self.tasks.0.get_mut(&key).and_then(|task| task.queued.take()) {
                self.metrics.dequeued(key.kind, self.clock.saturating_sub(since));
                if !self.is_winding_down || self.tasks.memo(&key).is_some_and(Memo::has_loose_ends) {
                    self.advance(&key);
                }
            }
        }
        std::mem::take(&mut self.effects)
    }

    pub fn has_work(&self) -> bool {
        !self.queue.is_empty() && self.requests < self.config.max_requests && self.is_synced()
    }

    /// When [`Machine::poll`] is next due if nothing else happens.
    pub fn next_timer(&self) -> Option<Duration> {
        self.timers.first().map(|(at, ..)| *at)
    }

    pub fn is_synced(&self) -> bool {
        self.cache.is_synced()
    }

    pub(super) fn requests_in_flight(&self) -> usize {
        self.requests
    }

    pub(super) fn version_of(&self, kind: Kind) -> &'static str {
        if kind.family() == Some(Family::Group) { self.group_version } else { "v1" }
    }

    /// The namespace in whose turn `key` is served. For a content, that is its snapshot's.
    pub(super) fn namespace_of<'a>(&'a self, key: &'a Key) -> &'a Str {
        self.tasks.0.get(key).map_or(&key.namespace, |task| &task.lane)
    }

    pub(super) fn counts(&self) -> Counts {
        let mut counts = Counts::default();
        for (key, task) in &self.tasks.0 {
            let work = task.work.as_deref();
            let waiting = work.and_then(|work| work.waiting.as_ref()).map(|it| (&it.wait, self.now - it.since));
            let running = work.and_then(|work| work.step.as_ref()).map(|step| self.clock.saturating_sub(step.since));
            counts.count(key.kind, task.state, waiting, task.queued.is_some(), running);
        }
        counts
    }

    fn view(&self, subject: &Key) -> View<'_> {
        let context = Context {
            settings: &self.config.settings,
            driver: self.driver.as_deref(),
            connected: self.connected,
            group_version: self.group_version,
            now: self.now,
        };
        View::cached(context, &self.cache, self.tasks.memo(subject)).with_memos(&self.tasks)
    }

    /// Brings the tasks in line with a change to the cache, and wakes whoever has looked at what changed.
    fn absorb(&mut self, change: Change, priority: Priority) {
        let Change { key, index_keys, cause } = change;
        let subject = self.cache.get(&key).filter(|record| plan::is_subject(self.config.settings.role, record));
        let identity = subject.map(|record| {
            let lane = if let Record::Content(content) = record { &content.snapshot } else { &key };
            (record.meta().uid.clone(), lane.namespace.clone())
        });
        let is_abandoned = matches!(subject, Some(Record::Content(content)) if plan::is_abandoned(content));
        let is_deleting = matches!(subject, Some(Record::Content(content)) if plan::deletion_has_begun(content));
        let is_over = |task: &Task| is_abandoned || identity.as_ref().is_none_or(|(uid, _)| *uid != task.uid);
        if self.tasks.0.get(&key).is_some_and(is_over) {
            self.remove_task(&key);
        }
        if let Some((uid, lane)) = identity {
            self.last_id += 1;
            let new =
                Task { id: self.last_id, uid, lane, reads: Box::default(), queued: None, state: None, work: None };
            if let Some(work) = &mut self.tasks.0.entry(key.clone()).or_insert(new).work {
                work.memo.evidence.clear();
                // A deletion does not sit out the back-off that the creation has run up.
                if is_deleting && work.memo.settling.is_none() {
                    (work.memo.settling, work.memo.backing_off) = (Some(Settling::default()), None);
                    work.pauses.clear();
                }
                // Another controller may have taken our error away. It gets a moment to act before the error returns.
                if work.waiting.as_ref().is_some_and(Waiting::is_shown_as_error) {
                    (work.waiting, work.memo.overdue) = (None, None);
                }
            }
            self.discard_plan(&key);
            self.wake(&key, priority);
        }
        if cause == Cause::Deletion {
            for reader in self.readers.keys(&IndexKey::Object(key.clone())) {
                if let Some(work) = self.tasks.work(reader) {
                    work.memo.evidence.entry(key.clone()).or_insert(Evidence::SawDeleted);
                }
            }
        }
        for index_key in &index_keys {
            // The next drill reads this topic, and may not delay a snapshot.
            let priority = if *index_key == IndexKey::Drills { Priority::Background } else { priority };
            for reader in self.readers.keys(index_key).cloned().collect::<Vec<_>>() {
                if pacing::overtakes_plan(&reader, &key, index_key) {
                    self.discard_plan(&reader);
                }
                self.wake(&reader, priority);
            }
        }
    }

    fn wake(&mut self, key: &Key, priority: Priority) {
        let Some(task) = self.tasks.0.get_mut(key) else { return };
        if let Some(step) = task.work.as_mut().and_then(|work| work.step.as_mut()) {
            step.outdated = true;
            return;
        }
        let priority = if priority == Priority::New && task.work.is_some() { Priority::Begun } else { priority };
        if task.queued.is_none() {
            self.metrics.queued(key.kind);
        }
        if task.queued.is_none_or(|(queued, _)| queued < priority) {
            task.queued = Some((priority, task.queued.map_or(self.clock, |(_, since)| since)));
            self.queue.push(key.clone(), &task.lane, priority);
        }
    }

    fn remove_task(&mut self, key: &Key) {
        self.drop_work(key);
        if let Some(task) = self.tasks.0.remove(key) {
            self.readers.reindex(key, &task.reads, &[]);
        }
        self.end_drill_turn(key);
        self.metrics.schedules.remove(key);
        self.operations.gone(key, self.clock, &self.metrics);
    }

    fn drop_work(&mut self, key: &Key) {
        let Some(work) = self.tasks.0.get_mut(key).and_then(|task| task.work.take()) else { return };
        for (timer, at) in work.timers {
            self.timers.remove(&(at, key.clone(), timer));
        }
        self.free_slot(work.slot);
    }

    /// After a new configuration or a new connection, what failed before may well work, so its pause may end.
    fn requeue_unfinished(&mut self, ends_pause: impl Fn(&Work) -> bool) {
        for key in self.tasks.keys(|task| task.work.is_some()) {
            if let Some(work) = self.tasks.work(&key).filter(|work| ends_pause(work)) {
                work.memo.backing_off = None;
            }
            self.discard_plan(&key);
            self.wake(&key, Priority::New);
        }
        self.free_slot(None);
    }

    fn set_timer(&mut self, key: &Key, timer: Timer, after: Duration) {
        let at = self.clock.saturating_add(after);
        let Some(work) = self.tasks.work(key) else { return };
        if let Some(earlier) = work.timers.insert(timer, at) {
            self.timers.remove(&(earlier, key.clone(), timer));
        }
        self.timers.insert((at, key.clone(), timer));
    }

    fn fire(&mut self, key: &Key, timer: Timer) {
        let Some(work) = self.tasks.work(key) else { return };
        work.timers.remove(&timer);
        match timer {
            Timer::ApiRetry | Timer::Deadline | Timer::CoolDown => {}
            Timer::CallRetry => work.memo.backing_off = None,
            Timer::GracePeriod => work.memo.overdue = work.waiting.as_ref().map(|waiting| waiting.wait.clone()),
            Timer::SecretRetry => {
                for state in work.memo.secrets.values_mut() {
                    if let SecretState::Failed { due, .. } = state {
                        *due = true;
                    }
                }
            }
        }
        self.wake(key, Priority::New);
    }
}
