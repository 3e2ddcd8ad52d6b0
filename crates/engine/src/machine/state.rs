//! The machine's state, and the small changes to it that all of its parts make: queue a task, set a timer, free a slot.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use snapwarden_cache::{Cache, Index};
use snapwarden_model::call::DriverInfo;
use snapwarden_model::{IndexKey, Key, Selection, Time};
use snapwarden_plan::{Context, Priority, Role, SharedLists, View};

use super::delays::Delays;
use super::in_flight::InFlight;
use super::listing::EarlyReplies;
use super::pools::Pools;
use super::task::{Tasks, Timer};
use crate::call_slots::{CallSlot, CallSlots};
use crate::metrics::PossibleLeftovers;
use crate::operations::Operations;
use crate::queue::Queue;
use crate::{Config, Effect, Metrics, RequestId};

/// The simulator clones a machine, to try many faults from one state.
#[derive(Clone)]
pub struct Machine {
    pub(super) config: Config,
    pub(super) driver: Option<Arc<DriverInfo>>,
    pub(super) connected: bool,
    pub(super) group_version: &'static str,
    /// The time since the start, by a clock that never goes back, and the time of day.
    pub(super) clock: Duration,
    pub(super) now: Time,
    pub(super) api_server_now: Option<Time>,

    pub(super) cache: Cache,
    pub(super) shared_lists: SharedLists,
    pub(super) tasks: Tasks,
    /// The tasks to queue when something under an index key changes.
    pub(super) readers: Index,
    pub(super) queue: Queue,
    pub(super) timers: BTreeSet<(Duration, Key, Timer)>,
    pub(super) call_slots: CallSlots,
    pub(super) pools: Pools,
    /// What is being written, and the tasks that wait for that to end.
    pub(super) writing: BTreeMap<IndexKey, Vec<Key>>,
    pub(super) in_flight: BTreeMap<RequestId, InFlight>,
    /// The contents for which the driver has returned a handle that may not be in their status yet.
    pub(super) newly_created: Vec<Key>,
    pub(super) early_replies: EarlyReplies,
    /// API requests in flight.
    pub(super) requests: usize,
    pub(super) delays: Delays,
    pub(super) last_id: u64,
    pub(super) is_winding_down: bool,

    pub(super) effects: Vec<Effect>,
    pub(super) operations: Operations,
    pub(super) possible_leftovers: PossibleLeftovers,
    pub(super) metrics: Metrics,
}

impl Machine {
    /// Plans nothing until each of `watches` has been listed or has turned out to be unavailable. For the exception, see
    /// [`snapwarden_plan::listing`].
    pub fn new(config: Config, watches: impl IntoIterator<Item = impl Into<Selection>>, metrics: Metrics) -> Machine {
        Machine {
            cache: Cache::new(watches, config.settings.role == Role::Controller),
            config,
            driver: None,
            connected: false,
            group_version: "v1",
            clock: Duration::ZERO,
            now: Time::default(),
            api_server_now: None,
            shared_lists: SharedLists::default(),
            tasks: Tasks::default(),
            readers: Index::default(),
            queue: Queue::default(),
            timers: BTreeSet::new(),
            call_slots: CallSlots::default(),
            pools: Pools::default(),
            writing: BTreeMap::new(),
            in_flight: BTreeMap::new(),
            newly_created: Vec::new(),
            early_replies: EarlyReplies::default(),
            requests: 0,
            delays: Delays::default(),
            last_id: 0,
            is_winding_down: false,
            effects: Vec::new(),
            operations: Operations::default(),
            possible_leftovers: PossibleLeftovers::default(),
            metrics,
        }
    }

    pub(super) fn view(&self, subject: &Key) -> View<'_> {
        let context = Context {
            settings: &self.config.settings,
            driver: self.driver.as_deref(),
            connected: self.connected,
            group_version: self.group_version,
            now: self.now,
            api_server_now: self.api_server_now,
        };
        View::of_cache(context, &self.cache, self.tasks.memo(subject))
            .among(&self.tasks, self.pools.turn_of(subject))
            .sharing(&self.shared_lists)
    }

    pub(super) fn wake(&mut self, key: &Key, priority: Priority) {
        self.enqueue(key, if self.is_urgent(key) { Priority::Urgent } else { priority });
    }

    pub(super) fn enqueue(&mut self, key: &Key, priority: Priority) {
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

    pub(super) fn drop_work(&mut self, key: &Key) {
        let Some(work) = self.tasks.0.get_mut(key).and_then(|task| task.work.take()) else { return };
        for (timer, at) in work.timers {
            self.timers.remove(&(at, key.clone(), timer));
        }
        self.free_slot(work.slot);
    }

    pub(super) fn set_timer(&mut self, key: &Key, timer: Timer, after: Duration) {
        let at = self.clock.saturating_add(after);
        let Some(work) = self.tasks.work(key) else { return };
        if let Some(earlier) = work.timers.insert(timer, at) {
            self.timers.remove(&(earlier, key.clone(), timer));
        }
        self.timers.insert((at, key.clone(), timer));
    }

    pub(super) fn cancel_timer(&mut self, key: &Key, timer: Timer) {
        if let Some(at) = self.tasks.work(key).and_then(|work| work.timers.remove(&timer)) {
            self.timers.remove(&(at, key.clone(), timer));
        }
    }

    /// Frees `slot`, and gives the free slots to the tasks that wait for one.
    pub(super) fn free_slot(&mut self, slot: Option<CallSlot>) {
        slot.into_iter().for_each(|slot| self.call_slots.free_slot(slot));
        while let Some((key, slot)) = self.call_slots.grant(self.config.max_calls) {
            match self.tasks.work(&key) {
                Some(work) if work.slot.is_none() => work.slot = Some(slot),
                _ => self.call_slots.free_slot(slot),
            }
            self.wake(&key, Priority::Begun);
        }
    }
}
