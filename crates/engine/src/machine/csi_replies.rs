//! Handles the result of a CSI call or of reading its Secret, and sets the back-off before the next try.

use std::sync::Arc;
use std::time::Duration;

use snapwarden_model::call::{Call, CsiSnapshot, Outcome, Reply, Secrets};
use snapwarden_model::{Key, Record, Store, Time};
use snapwarden_plan::{self as plan, CallResult, SecretState};

use super::in_flight::{InFlight, Purpose};
use super::state::Machine;
use super::task::Timer;
use crate::{ApiError, RequestId};

/// Missing Secrets are polled at least this often.
const LONGEST_POLL: Duration = Duration::from_secs(10);

impl Machine {
    pub fn secret_read(&mut self, request_id: RequestId, result: Result<Secrets, ApiError>) {
        let Some(in_flight) = self.collect(request_id) else { return };
        let (first, longest) = (self.config.retry_start, self.config.retry_max.min(LONGEST_POLL));
        let (Purpose::Secret(secret), Some(work)) = (&in_flight.purpose, self.work_of(&in_flight)) else { return };
        match result {
            Ok(data) => {
                work.memo.csi.set_secret(secret, SecretState::Read);
                work.secrets.insert(secret.clone(), Arc::new(data));
            }
            Err(error @ (ApiError::NotFound | ApiError::Refused(_))) => {
                let state = SecretState::Failed { reason: error.to_string().into(), due: false };
                work.memo.csi.set_secret(secret, state);
                let pause = work.pause("Secret", first, longest);
                self.set_timer(&in_flight.subject, Timer::SecretRetry, pause);
            }
            Err(error) => {
                self.read_failed(&in_flight, &format!("read {secret}"), &error);
                return self.finish_request(&in_flight, false);
            }
        }
        self.finish_request(&in_flight, true);
    }

    pub fn call_returned(&mut self, request_id: RequestId, outcome: Outcome) {
        let Some(mut in_flight) = self.in_flight.remove(&request_id) else { return };
        let Purpose::Call { slot, log_line, .. } = &mut in_flight.purpose else { return };
        if let (Some(line), Ok(_)) = (log_line, &outcome) {
            tracing::info!(object = %in_flight.subject, "{line}");
        }
        self.free_slot(slot.take());
        if let Some((in_flight, outcome)) = self.hold_until_listed(in_flight, outcome) {
            self.take_outcome(in_flight, outcome, self.now);
        }
    }

    /// `time` is when the reply came, which dates a snapshot that the driver has not dated.
    pub(super) fn take_outcome(&mut self, in_flight: InFlight, outcome: Outcome, time: Time) {
        let Purpose::Call { call, .. } = &in_flight.purpose else { return };
        let (call, key) = ((**call).clone(), &in_flight.subject);
        let outcome = self.validate_reply(key, &call, outcome);
        let (clock, first, longest) = (self.clock, self.config.retry_start, self.config.retry_max);
        let Some(work) = self.work_of(&in_flight) else {
            return tracing::warn!(object = %key, "it went while {} ran for it", call.method());
        };
        work.memo.csi.count_outcome(&call, &outcome, clock);
        let backoff = match &outcome {
            Err(failure) => {
                tracing::warn!(object = %key, code = failure.code, error = failure.message, "{} failed", call.method());
                Some(work.pause(call.method(), first, longest))
            }
            Ok(reply) => {
                work.pauses.remove(call.method());
                let is_unready = matches!(reply, Reply::Snapshot(CsiSnapshot { ready: false, .. }));
                is_unready.then(|| work.pause("readiness", first, longest))
            }
        };
        let pause = backoff.map(|backoff| match self.cache.get(key) {
            Some(Record::Content(it)) => plan::retry_interval(&self.view(key), it, (&call, &outcome), backoff, longest),
            _ => backoff,
        });
        let Some(work) = self.work_of(&in_flight) else { return };
        work.memo.csi.returned(CallResult { call, outcome, time, recorded: false }, pause.is_some());
        if let Some(pause) = pause {
            self.metrics.retried(key.kind);
            self.set_timer(key, Timer::CallRetry, pause);
        }
        self.finish_request(&in_flight, true);
    }

    fn validate_reply(&mut self, key: &Key, call: &Call, outcome: Outcome) -> Outcome {
        let Some(Record::Content(content)) = self.cache.get(key) else { return outcome };
        let unrecorded = |key: &Key| self.tasks.memo(key)?.csi.unrecorded_snapshot();
        self.newly_created.retain(|other| unrecorded(other).is_some());
        let others: Vec<_> = self.newly_created.iter().filter_map(|other| Some((other, unrecorded(other)?))).collect();
        let outcome = plan::validate_reply(&self.view(key), content, call, outcome, &others);
        if content.status.handle.is_none() && outcome.is_ok() {
            self.newly_created.push(key.clone());
            self.note_handle(key, &outcome);
        }
        outcome
    }
}
