//! Plans one object and starts the step.

use std::time::Duration;

use snapwarden_model::call::Call;
use snapwarden_model::{IndexKey, Key, Record, Store, Str, Time};
use snapwarden_plan as plan;
use snapwarden_plan::{Action, CallRequest, Shown, ShownError, Step, Wait, Write};

use super::in_flight::Purpose;
use super::pacing::{self, BATCH};
use super::send::locks;
use super::state::Machine;
use super::task::{Timer, Unsent, Waiting, is_rollback_work};
use crate::queue::Priority;
use crate::{Effect, Request};

/// Timers run on the monotonic clock, so this bounds how late a jump of the wall clock is noticed.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);

#[cfg(test)]
thread_local! {
    /// How many look-ups all plans have made.
    pub(super) static LOOKUPS: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
}

impl Machine {
    pub(super) fn advance(&mut self, key: &Key) {
        let itself = IndexKey::Object(key.clone());
        if self.wait_for_writes(key, [&itself]) {
            return;
        }
        if self.continue_step(key) || self.is_cooling_down(key) {
            return;
        }
        let Some(subject) = self.cache.get(key) else { return };
        let view = self.view(key);
        let step = plan::next(&view, subject);
        let ours = plan::our_snapshot(&view, subject);

        let (lookups, gauges) = (view.lookups(), view.gauges());
        #[cfg(test)]
        LOOKUPS.set(LOOKUPS.get() + lookups);
        let mut reads = view.into_reads();
        reads.retain(|index_key| *index_key != itself);

        gauges.inspect(|gauges| self.metrics.schedules.set(key, gauges));
        if let Some(ours) = &ours {
            self.operations.see(ours, self.clock, &self.metrics);
        }
        let Some(task) = self.tasks.0.get_mut(key) else { return };
        task.state = ours.map(|ours| plan::state(ours.snapshot));
        self.readers.reindex(key, &task.reads, &reads);
        task.reads = reads.into();

        let is_queued_drill = matches!(step, Step::Wait(Wait::DrillQueued));
        let is_trickle = pacing::is_trickle(&step);
        match step {
            Step::Write(writes) => self.write(key, writes),
            Step::Get(others) => self.begin_step(key, others.into_iter().map(Unsent::Get).collect()),
            Step::List(selection) => {
                let purpose = Purpose::List { epoch: self.cache.epoch(selection.kind), selection: selection.clone() };
                self.send(key, purpose, |request_id| Effect::Request(request_id, Request::List(selection)));
            }
            Step::ReadSecret(secret) => {
                self.send(key, Purpose::Secret(secret.clone()), |request_id| Effect::ReadSecret(request_id, secret));
            }
            Step::Call(order) => self.call(key, *order),
            Step::Wait(wait) => self.wait(key, wait),
            Step::WaitUntil(time, wait) => self.wait_until(key, time, wait.map(|wait| *wait)),
            Step::Done => self.finish(key),
        }
        self.queue_drill(key, is_queued_drill);
        self.cool_down(key, lookups, is_trickle);
    }

    fn write(&mut self, key: &Key, writes: Vec<Write>) {
        let mut needed: Vec<IndexKey> = writes.iter().take(BATCH).flat_map(locks).collect();
        // A create has no precondition, so it also waits until nothing that it was planned on is being changed.
        if writes.iter().any(|write| write.action == Action::Create) {
            needed.extend(self.tasks.0.get(key).into_iter().flat_map(|task| task.reads.iter().cloned()));
        }
        if self.wait_for_writes(key, &needed) {
            return;
        }
        self.begin_step(key, self.requests_for(writes));
    }

    /// Whether one of `index_keys` is being written. If so, `key` is woken afterwards: we never conflict with ourselves.
    fn wait_for_writes<'t>(&mut self, key: &Key, index_keys: impl IntoIterator<Item = &'t IndexKey>) -> bool {
        let busy = index_keys.into_iter().find(|index_key| self.writing.contains_key(index_key));
        busy.and_then(|index_key| self.writing.get_mut(index_key)).map(|waiting| waiting.push(key.clone())).is_some()
    }

    fn call(&mut self, key: &Key, CallRequest { call, secret, volumes, log_line }: CallRequest) {
        let is_deleting = matches!(self.cache.get(key), Some(Record::Content(it)) if plan::deletion_has_begun(it));
        let is_replay = matches!(self.cache.get(key), Some(Record::Content(it)) if it.is_replayed());
        let Some(task) = self.tasks.0.get_mut(key) else { return };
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
        work.memo.last_call = None;
        if is_deleting {
            work.memo.settling.get_or_insert_default().is_replaying = is_replay;
        }
        // If a wait that came before this call returns, it gets a new event.
        work.memo.shown_error = None;
        if let (Call::CreateSnapshot { .. } | Call::CreateVolume { .. }, Some(attempt)) =
            (&call, &mut work.memo.attempt)
        {
            attempt.sent = true;
        }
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
        // Other controllers change PVs and PVCs during a rollback's waits, so what it has confirmed gets old.
        if is_rollback_work(key) {
            work.memo.evidence.clear();
        }
        let slot = work.slot.take();
        match &mut work.waiting {
            Some(waiting) if waiting.wait == wait => {
                if work.memo.overdue.is_some() && !std::mem::replace(&mut waiting.is_reported, true) {
                    if let Shown::Error(_) = wait.shown() {
                        let message: Str = wait.message().into();
                        let known = work.memo.shown_error.take().filter(|known| known.message == message);
                        work.memo.shown_error = known.or(Some(ShownError { message, written: false }));
                    }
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
                work.memo.overdue = None;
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
            work.memo.evidence.clear();
            (work.api_failures, work.waiting, work.memo.overdue) = (0, None, None);
        }
        let left = Duration::try_from(time.duration_since(self.now)).unwrap_or_default();
        self.set_timer(key, Timer::Deadline, left.min(LONGEST_SLEEP));
    }

    fn finish(&mut self, key: &Key) {
        let Some(work) = self.tasks.0.get_mut(key).and_then(|task| task.work.as_mut()) else { return };
        let replaced_error = work.memo.replaced_error.take();
        self.drop_work(key);
        if let Some((replaced_error, work)) =
            replaced_error.and_then(|replaced_error| Some((replaced_error, self.tasks.work(key)?)))
        {
            work.memo.replaced_error = Some(replaced_error);
        }
    }
}
