//! Keeps the cost of a large plan, such as a group's, linear, and leaves room for others meanwhile.
//!
//! One plan of a group looks at every member, so it must not be repeated for each write or for each member's change.
//! The requests of one plan are sent in batches with no plan in between, and changes that find the group waiting are
//! taken together.

use std::collections::VecDeque;
use std::time::Duration;

use snapwarden_model::{Key, Store};
use snapwarden_plan::{Action, MAX_REQUESTS, Step, Write};

use super::send::locks;
use super::state::Machine;
use super::task::{Timer, Unsent};

/// The most requests that one object has in flight. For the next batch it queues again.
pub(super) const BATCH: usize = 16;
/// A plan with more lookups than this is followed by a pause, which grows with the number of lookups.
const CHEAP_LOOKUPS: usize = 64;
const PAUSE_PER_LOOKUP: Duration = Duration::from_micros(100);

/// Whether `step` is independent writes, and has room for more. More fall due one by one, and are better taken together.
pub(super) fn has_few_writes(step: &Step) -> bool {
    matches!(step, Step::Write(writes) if writes.len() < MAX_REQUESTS && writes.iter().all(|it| it.preconditions.is_some()))
}

/// For how long a step of `writes` goes on even if its plan's deadline comes. In a large run with a spread, another
/// snapshot falls due every second, and a new plan for each would leave no time to create them.
pub(super) fn grace(writes: &[Write], lookups: usize) -> Duration {
    let is_large_run: bool = writes.len() >= MAX_REQUESTS && writes.iter().all(|it| it.action == Action::Create);
    if is_large_run { pause_after(lookups) } else { Duration::ZERO }
}

fn pause_after(lookups: usize) -> Duration {
    PAUSE_PER_LOOKUP.saturating_mul(lookups.try_into().unwrap_or(u32::MAX))
}

impl Machine {
    pub(super) fn begin_step(&mut self, key: &Key, requests: VecDeque<Unsent>) {
        if let Some(work) = self.tasks.work(key) {
            work.unsent = requests;
        }
        self.continue_step(key);
    }

    /// Sends the next batch, and returns whether there was one. A write whose object has changed since is left to the
    /// next plan.
    pub(super) fn continue_step(&mut self, key: &Key) -> bool {
        let Some(work) = self.tasks.0.get_mut(key).and_then(|task| task.work.as_mut()) else { return false };
        let (mut unsent, mut backlog) = (std::mem::take(&mut work.unsent), std::mem::take(&mut work.backlog));
        let (mut sent, mut checked) = (0, None);
        while sent < BATCH {
            match unsent.pop_front() {
                None => break,
                Some(Unsent::Barrier) if sent > 0 => break,
                Some(Unsent::Barrier) => continue,
                Some(Unsent::Get(other)) => self.send_get(key, other),
                Some(Unsent::DryRun(write)) => self.send_dry_run(key, write),
                Some(Unsent::SharedList(selection)) => self.send_shared_list(key, selection),
                Some(Unsent::Precondition(other)) => {
                    backlog.note_read(&other);
                    self.send_get(key, other);
                }
                Some(Unsent::Write(version, write)) => {
                    let is_locked = locks(&write).any(|index_key| self.writing.contains_key(&index_key));
                    if is_locked
                        || self.version(&write.key) != version
                        || !self.preconditions_hold(&write, &mut checked)
                    {
                        backlog.leave_unfinished();
                        continue;
                    }
                    self.send_write(key, *write);
                }
            }
            sent += 1;
        }
        if let Some(work) = self.tasks.work(key) {
            work.backlog = backlog;
            work.unsent = if unsent.is_empty() { VecDeque::new() } else { unsent };
        }
        sent > 0
    }

    /// Starts a pause if the plan that has just been made was costly, and sent nothing or only a few independent writes.
    pub(super) fn cool_down(&mut self, key: &Key, lookups: usize, has_few_writes: bool) {
        if lookups <= CHEAP_LOOKUPS {
            return;
        }
        if let Some(work) = self.tasks.work(key).filter(|work| has_few_writes || work.step.is_none()) {
            work.cools_until = self.clock.saturating_add(pause_after(lookups));
        }
    }

    /// Whether `key` is in such a pause. If so, it is woken at the end.
    pub(super) fn is_cooling_down(&mut self, key: &Key) -> bool {
        let work = self.tasks.0.get(key).and_then(|task| task.work.as_ref());
        let left = work.map_or(Duration::ZERO, |work| work.cools_until.saturating_sub(self.clock));
        if !left.is_zero() {
            self.set_timer(key, Timer::CoolDown, left);
        }
        !left.is_zero()
    }

    /// Drops what is left of the last plan of `key`: its unsent requests and its pause.
    pub(super) fn discard_plan(&mut self, key: &Key) {
        if let Some(work) = self.tasks.0.get_mut(key).and_then(|task| task.work.as_mut()) {
            if !work.unsent.is_empty() {
                work.backlog.leave_unfinished();
            }
            (work.unsent, work.cools_until) = (VecDeque::new(), Duration::ZERO);
        }
    }

    pub(super) fn version(&self, key: &Key) -> Option<u64> {
        self.cache.get(key).map(|record| record.meta().version)
    }
}
