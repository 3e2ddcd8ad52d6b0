//! The state machine, which tracks the objects that are due to be planned. [`steps`] starts what a plan asks for, and
//! [`api_replies`] and [`csi_replies`] handle the results.

mod api_replies;
mod changes;
mod csi_replies;
mod delays;
mod exec;
mod in_flight;
mod independent;
mod listing;
mod pacing;
mod pools;
mod refusals;
mod send;
mod state;
mod steps;
mod task;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use snapwarden_cache::{Cause, Change, WatchEvent};
use snapwarden_model::call::DriverInfo;
use snapwarden_model::{Family, IndexKey, Key, Kind, Store, Str, Time};
use snapwarden_plan::Priority;

pub use self::state::Machine;
use self::task::{Timer, Work};
use crate::metrics::Counts;
use crate::{Config, Effect};

/// How many objects are planned before the caller can handle I/O again.
const PLANS_PER_POLL: usize = 256;
/// How often a wait that a lagging watch explains is looked at again.
const LAG_RECHECK: Duration = Duration::from_millis(100);

impl Machine {
    pub fn set_time(&mut self, since_start: Duration, now: Time) {
        (self.clock, self.now) = (since_start, now);
    }

    /// The time by the API server's clock, if that is known.
    pub fn set_api_server_time(&mut self, now: Option<Time>) {
        self.api_server_now = now;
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
        works.for_each(|work| work.memo.csi.connection_changed());
        self.requeue_unfinished(|work| is_new || !work.keeps_breaking());
    }

    pub fn observe(&mut self, kind: Kind, version: &'static str, watch_event: WatchEvent) {
        let was_watched = self.cache.is_watched(kind);
        for change in self.observe_as_standby(kind, version, watch_event) {
            let priority = if change.cause == Cause::Listing { Priority::Background } else { Priority::New };
            self.absorb(change, priority);
        }
        self.delays.watch_advanced(&self.cache, self.clock);
        self.validate_once_listed();
        if was_watched != self.cache.is_watched(kind) {
            for reader in self.readers.keys(&IndexKey::Watched(kind)).cloned().collect::<Vec<_>>() {
                self.discard_plan(&reader);
                self.wake(&reader, Priority::New);
            }
        }
    }

    /// Updates the cache and queues nothing. [`Machine::take_over`] must follow before the first poll.
    pub fn observe_as_standby(&mut self, kind: Kind, version: &'static str, watch_event: WatchEvent) -> Vec<Change> {
        // A watch that is off says nothing about the version, and another of a group kind may be on.
        if kind.family() == Some(Family::Group) && !matches!(watch_event, WatchEvent::Unavailable) {
            self.group_version = version;
        }
        self.cache.observe(kind, watch_event)
    }

    /// Queues every object in the cache, as if it had just been listed.
    pub fn take_over(&mut self) {
        for key in self.cache.keys() {
            self.absorb(Change { key, index_keys: Vec::new(), cause: Cause::Listing }, Priority::Background);
        }
    }

    /// Begins a graceful shutdown: only objects with a create call to send, a result to store or a pod to thaw are
    /// still planned.
    pub fn wind_down(&mut self) {
        self.is_winding_down = true;
        self.stop_urgent_work();
    }

    /// Queues every object at the lowest priority.
    pub fn resync(&mut self) {
        for key in self.tasks.keys(|_| true) {
            self.wake(&key, Priority::Background);
        }
    }

    /// Plans the objects that are due, and returns the effects to carry out. Call it again at once while
    /// [`Machine::has_work`].
    pub fn poll(&mut self) -> Vec<Effect> {
        self.shared_lists.expire(self.now);
        while self.timers.first().is_some_and(|(at, ..)| *at <= self.clock) {
            let Some((_, key, timer)) = self.timers.pop_first() else { break };
            self.fire(&key, timer);
        }
        for _ in 0..PLANS_PER_POLL {
            let Some(key) = self.has_work().then(|| self.queue.pop()).flatten() else { break };
            // A task whose priority was raised is in the queue twice, and served the first time.
            if let Some((_, since)) = self.tasks.0.get_mut(&key).and_then(|task| task.queued.take()) {
                self.metrics.dequeued(key.kind, self.clock.saturating_sub(since));
                let has_call = || self.tasks.memo(&key).is_some_and(|memo| memo.csi.has_unrecorded_call());
                if !self.is_winding_down || has_call() || self.is_urgent(&key) {
                    self.advance(&key);
                }
            }
        }
        std::mem::take(&mut self.effects)
    }

    pub fn has_work(&self) -> bool {
        let is_due: bool = match self.is_synced() {
            true => !self.queue.is_empty(),
            false => self.queue.has_foreground() && self.cache.is_current(),
        };
        self.queue.has_urgent() || (is_due && self.requests < self.config.max_requests)
    }

    /// When [`Machine::poll`] is next due if nothing else happens.
    pub fn next_timer(&self) -> Option<Duration> {
        self.timers.first().map(|(at, ..)| *at)
    }

    pub fn is_synced(&self) -> bool {
        self.cache.is_synced()
    }

    pub fn requests_in_flight(&self) -> usize {
        self.requests
    }

    pub fn version_of(&self, kind: Kind) -> &'static str {
        if kind.family() == Some(Family::Group) { self.group_version } else { "v1" }
    }

    /// The namespace in whose turn `key` is served. For a content, that is its snapshot's.
    pub fn namespace_of<'a>(&'a self, key: &'a Key) -> &'a Str {
        self.tasks.0.get(key).map_or(&key.namespace, |task| &task.lane)
    }

    pub fn counts(&self) -> Counts {
        let mut counts = Counts::default();
        for (key, task) in &self.tasks.0 {
            let work = task.work.as_deref();
            let waiting =
                work.and_then(|work| work.waiting.as_ref()).map(|it| (&it.wait, self.now.duration_since(it.since)));
            let running = work.and_then(|work| work.step.as_ref()).map(|step| self.clock.saturating_sub(step.since));
            counts.count(key.kind, task.state, waiting, task.queued.is_some(), running);
        }
        counts.count_leftovers(&self.possible_leftovers, &self.cache, self.now);
        counts
    }

    /// Ends the back-offs, since a call that failed may work with a new configuration or a new connection.
    fn requeue_unfinished(&mut self, ends_pause: impl Fn(&Work) -> bool) {
        for key in self.tasks.keys(|task| task.work.is_some()) {
            if let Some(work) = self.tasks.work(&key).filter(|work| ends_pause(work)) {
                work.memo.csi.end_back_off();
            }
            self.discard_plan(&key);
            self.wake(&key, Priority::New);
        }
        self.free_slot(None);
    }

    fn fire(&mut self, key: &Key, timer: Timer) {
        let Some(work) = self.tasks.work(key) else { return };
        work.timers.remove(&timer);
        match timer {
            Timer::ApiRetry | Timer::Deadline | Timer::CoolDown => {}
            Timer::CallRetry => work.memo.csi.end_back_off(),
            Timer::GracePeriod => {
                let waiting = work.waiting.as_ref();
                let on_sidecar =
                    waiting.filter(|it| it.wait.is_for_sidecar() && !self.config.settings.role.is_sidecar());
                let due = on_sidecar.map(|it| it.grace_ends.saturating_add(self.delays.of_watches(self.clock)));
                if due.is_some_and(|due| due > self.clock) {
                    return self.set_timer(key, Timer::GracePeriod, LAG_RECHECK);
                }
                work.memo.status.set_overdue(waiting.map(|waiting| waiting.wait.clone()));
            }
            Timer::SecretRetry => work.memo.csi.retry_secrets(),
            Timer::StepLimit => self.abandon_step(key),
        }
        self.wake(key, Priority::New);
    }
}
