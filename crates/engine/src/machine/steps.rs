//! Plans one object and starts the step.

use std::time::Duration;

use snapwarden_model::{IndexKey, Key, Selection, Store, Time};
use snapwarden_plan as plan;
use snapwarden_plan::{Action, CallRequest, Footprint, Planner, Priority, Step, Wait, Write};

use super::in_flight::Purpose;
use super::pacing::{self, BATCH};
use super::send::locks;
use super::state::Machine;
use super::task::{Timer, Unsent, Waiting};
use crate::{Effect, Request};

/// Timers run on the monotonic clock, so this bounds how late a jump of the wall clock is noticed.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);

#[cfg(test)]
thread_local! {
    pub(super) static PLANS: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
    /// How many look-ups all plans have made.
    pub(super) static LOOKUPS: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
}

impl Machine {
    pub(super) fn advance(&mut self, key: &Key) {
        let itself = IndexKey::Object(key.clone());
        if self.wait_for_writes(key, [&itself]) {
            return;
        }
        self.cut_short_at_deadline(key);
        if self.continue_step(key) || self.is_cooling_down(key) {
            return;
        }
        let Some(subject) = self.cache.get(key) else { return };
        let view = self.view(key);
        let step: Option<Step> = match self.is_synced() || self.is_urgent(key) {
            true => Some(plan::next(&view, subject)),
            false => plan::listing::next(&view, subject),
        };
        let is_current: bool = self.is_synced() || plan::listing::is_confirmed(&view);
        let ours = plan::our_snapshot(&view, subject);

        let Footprint { mut reads, lookups, deadline, samples, pool } = view.into_footprint();
        #[cfg(test)]
        {
            PLANS.set(PLANS.get() + 1);
            LOOKUPS.set(LOOKUPS.get() + lookups);
        }
        reads.retain(|index_key| *index_key != itself);

        self.metrics.declared.set(key, &samples);
        if let Some(ours) = ours.as_ref().filter(|_| is_current) {
            self.operations.see(ours, self.clock, &self.metrics);
        }
        let Some(task) = self.tasks.0.get_mut(key) else { return };
        task.state = ours.map(|ours| plan::state(ours.snapshot));
        self.readers.reindex_sorted(key, &task.reads, &reads);
        task.reads = reads.into();
        let Some(step) = step else { return self.wait_for_lists(key) };

        // An exec has a limit of its own, and its result must not be lost.
        self.limit_step(key, deadline.filter(|_| !matches!(step, Step::Exec(..))));
        // Urgent objects are planned even while a kind is being listed, and they may then only thaw.
        if !self.cache.is_current() && matches!(step, Step::Write(_)) {
            return self.enqueue(key, Priority::Begun);
        }
        let has_few_writes = pacing::has_few_writes(&step);
        match step {
            Step::Exec(execs, update) => self.exec(key, execs, update),
            Step::SharedList(kind, namespaces) => {
                let selections = namespaces.iter().map(|namespace| Selection::all(kind, namespace));
                self.begin_step(key, selections.map(Unsent::SharedList).collect());
            }
            Step::Write(writes) => {
                let earliest: Time = self.now.checked_add(pacing::grace(&writes, lookups)).unwrap_or(Time::MAX);
                self.write(key, writes, deadline.map(|time| time.max(earliest)));
            }
            Step::Get(others) => self.begin_step(key, others.into_iter().map(Unsent::Get).collect()),
            Step::List(selection) => {
                let purpose = Purpose::List { epoch: self.cache.epoch(selection.kind), selection: selection.clone() };
                self.send(key, purpose, |request_id| Effect::Request(request_id, Request::List(selection)));
            }
            Step::DryRun(writes) => {
                self.begin_step(key, writes.into_iter().map(Box::new).map(Unsent::DryRun).collect())
            }
            Step::ReadSecret(secret) => {
                self.send(key, Purpose::Secret(secret.clone()), |request_id| Effect::ReadSecret(request_id, secret));
            }
            Step::Call(order) => self.call(key, *order),
            Step::Wait(wait) => self.wait(key, wait),
            Step::WaitUntil(time, wait) => self.wait_until(key, time, wait.map(|wait| *wait)),
            Step::Done => self.finish(key),
        }
        self.update_turn(key, pool);
        self.cool_down(key, lookups, has_few_writes);
    }

    fn write(&mut self, key: &Key, writes: Vec<Write>, deadline: Option<Time>) {
        let mut needed: Vec<IndexKey> = writes.iter().take(BATCH).flat_map(locks).collect();
        // A create has no precondition, so it also waits until nothing that it was planned on is being changed.
        if writes.iter().any(|write| write.action == Action::Create) {
            needed.extend(self.tasks.0.get(key).into_iter().flat_map(|task| task.reads.iter().cloned()));
        }
        if self.wait_for_writes(key, &needed) {
            return;
        }
        let requests = self.requests_for(key, writes, deadline);
        self.begin_step(key, requests);
    }

    /// Whether one of `index_keys` is being written. If so, `key` is woken afterwards: we never conflict with ourselves.
    fn wait_for_writes<'t>(&mut self, key: &Key, index_keys: impl IntoIterator<Item = &'t IndexKey>) -> bool {
        let busy = index_keys.into_iter().find(|index_key| self.writing.contains_key(index_key));
        busy.and_then(|index_key| self.writing.get_mut(index_key)).map(|waiting| waiting.push(key.clone())).is_some()
    }

    fn call(&mut self, key: &Key, CallRequest { call, secret, volumes, log_line }: CallRequest) {
        let Some((subject, task)) = self.cache.get(key).zip(self.tasks.0.get_mut(key)) else { return };
        let work = task.work.get_or_insert_default();
        let slot = match work.slot.take() {
            Some(granted) if granted.covers(&volumes) => Some(granted),
            unfit @ Some(_) => {
                self.free_slot(unfit);
                return self.wake(key, Priority::Begun);
            }
            None => match self.call_slots.take(key, &task.lane, volumes, self.config.max_calls) {
                // By the time a slot is free, the reads that were made for this call will be stale.
                None => return work.forget_reads(),
                slot => slot,
            },
        };
        let secrets = secret.and_then(|secret| work.secrets.remove(&secret)).unwrap_or_default();
        work.forget_reads();
        work.memo.csi.note_replay(subject);
        work.memo.calling(&call);
        tracing::debug!(object = %key, "calling {}", call.method());
        let call = Box::new(call);
        self.send(key, Purpose::Call { call: call.clone(), slot, log_line }, |request_id| {
            Effect::Call(request_id, call, secrets)
        });
    }

    fn wait(&mut self, key: &Key, wait: Wait) {
        let Some((subject, work)) = self.cache.get(key).zip(self.tasks.work(key)) else { return };
        work.forget_reads();
        work.api_failures = 0;
        work.memo.waits_for(&wait);
        if Planner::of(key.kind).rereads_after_waits {
            work.memo.paused_for_others();
        }
        let slot = work.slot.take();
        match &mut work.waiting {
            Some(waiting) if waiting.wait == wait => {
                if work.memo.status.is_overdue() && !std::mem::replace(&mut waiting.is_reported, true) {
                    work.memo.status.shown(&wait);
                    self.effects.extend(plan::event_for_wait(subject, &wait).map(Effect::Event));
                }
            }
            earlier => {
                tracing::debug!(object = %key, %wait, "waiting");
                let since = match earlier.take() {
                    Some(earlier) if earlier.wait.name() == wait.name() => earlier.since,
                    Some(_) => self.now,
                    None => plan::unfinished_since(subject).unwrap_or(self.now),
                };
                let grace_period = wait.grace_period() + self.delays.of_requests();
                let grace_ends = self.clock.saturating_add(grace_period);
                *earlier = Some(Waiting { wait, since, grace_ends, is_reported: false });
                work.memo.status.set_overdue(None);
                self.set_timer(key, Timer::GracePeriod, grace_period);
            }
        }
        if slot.is_some() {
            self.free_slot(slot);
        }
    }

    fn wait_until(&mut self, key: &Key, time: Time, wait: Option<Wait>) {
        if let Some(wait) = wait {
            self.wait(key, wait);
        } else if let Some(work) = self.tasks.work(key) {
            work.forget_reads();
            work.memo.paused_for_others();
            work.stop_waiting();
            work.api_failures = 0;
        }
        let left = Duration::try_from(time.duration_since(self.now)).unwrap_or_default();
        self.set_timer(key, Timer::Deadline, left.min(LONGEST_SLEEP));
    }

    fn finish(&mut self, key: &Key) {
        let Some(work) = self.tasks.0.get_mut(key).and_then(|task| task.work.as_mut()) else { return };
        let kept = work.memo.finished();
        self.drop_work(key);
        if let Some(memo) = kept
            && let Some(work) = self.tasks.work(key)
        {
            work.memo = memo;
        }
    }
}
