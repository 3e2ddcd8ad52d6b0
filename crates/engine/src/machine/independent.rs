//! Independent writes, with which one object looks after thousands of others.
//!
//! One that fails backs off alone, so the others go on. The objects that justify one are read again just before it is
//! sent, so a deletion never rests on a cache that lags, and that takes no second plan.

use std::collections::{BTreeSet, VecDeque};

use jiff::SignedDuration;
use snapwarden_model::{Key, Time, backoff};
use snapwarden_plan::{FailedWrite, Write};

use super::in_flight::InFlight;
use super::pacing::BATCH;
use super::state::Machine;
use super::task::Unsent;
use crate::ApiError;

/// After this many failures in a row, one that is not a refusal is shown too.
const SILENT_FAILURES: u32 = 3;

impl Machine {
    /// The requests for `writes`, in order. Each batch follows the reads of its preconditions.
    pub(super) fn requests_for(&self, writes: Vec<Write>) -> VecDeque<Unsent> {
        let (mut requests, mut writes) = (VecDeque::new(), writes.into_iter().peekable());
        while writes.peek().is_some() {
            let batch: Vec<Write> = writes.by_ref().take(BATCH).collect();
            let reads: BTreeSet<&Key> = batch.iter().flat_map(preconditions).map(|(key, _)| key).collect();
            if !reads.is_empty() {
                requests.extend(reads.into_iter().cloned().map(Unsent::Get).chain([Unsent::Barrier]));
            }
            requests.extend(batch.into_iter().map(|write| Unsent::Write(self.version(&write.key), Box::new(write))));
        }
        requests
    }

    pub(super) fn preconditions_hold(&self, write: &Write) -> bool {
        preconditions(write).all(|(key, version)| self.version(key) == *version)
    }

    pub(super) fn independent_write_failed(&mut self, in_flight: &InFlight, write: &Write, error: &ApiError) {
        let (now, first, longest) = (self.now, self.config.retry_start, self.config.retry_max);
        let Some(work) = self.work_of(in_flight) else { return };
        let earlier = work.memo.independent.failure_of(&write.key);
        let count = earlier.map_or(1, |earlier| earlier.count.saturating_add(1));
        let is_shown = count >= SILENT_FAILURES || matches!(error, ApiError::Refused(_));
        if is_shown && earlier.is_none_or(|earlier| earlier.reason.is_none()) {
            tracing::warn!(object = %write.key, by = %in_flight.subject, %error, "cannot {}; trying again", write.purpose);
        }
        let pause = SignedDuration::try_from(backoff::delay(first, longest, count)).ok();
        let retry_at = pause.and_then(|pause| now.checked_add(pause).ok()).unwrap_or(Time::MAX);
        let reason = is_shown.then(|| error.to_string().into());
        work.memo.independent.record_failure(&write.key, FailedWrite { count, retry_at, reason });
    }
}

fn preconditions(write: &Write) -> impl Iterator<Item = &(Key, Option<u64>)> {
    write.preconditions.iter().flat_map(|preconditions| preconditions.iter())
}
