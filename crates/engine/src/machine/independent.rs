//! Independent writes, with which one object looks after thousands of others.
//!
//! One that fails backs off alone, so the others go on. The objects that justify one are read again before it is sent,
//! so a deletion never rests on a cache that lags, and that takes no second plan.
//!
//! Many writes often rest on the same objects. Each of those is read once, however many batches and steps the writes take.
//! Only the subject is read for each batch, since a user changes that in order to stop them.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use jiff::SignedDuration;
use snapwarden_model::{Key, Time, backoff};
use snapwarden_plan::{FailedWrite, MAX_REQUESTS, Preconditions, Write};

use super::in_flight::InFlight;
use super::pacing::BATCH;
use super::state::Machine;
use super::task::Unsent;
use crate::ApiError;

/// After this many failures in a row, one that is not a refusal is shown too.
const SILENT_FAILURES: u32 = 3;

/// A step that begins later than this after the first read of a backlog reads everything again.
const LONGEST_BACKLOG: Duration = Duration::from_secs(60);

/// What the steps share that work off one lot of independent writes, with no wait or failure in between.
#[derive(Clone, Debug, Default)]
pub(super) struct Backlog {
    /// The preconditions that have been read, and when the first step began.
    read: BTreeSet<Key>,
    began: Duration,
    /// Whether the latest step has left writes for the next.
    is_unfinished: bool,
    /// When the subject is planned again, even if that step has requests left.
    deadline: Option<Time>,
}

impl Backlog {
    pub fn note_read(&mut self, key: &Key) {
        self.read.insert(key.clone());
    }

    /// Some of the latest step's writes will not be sent.
    pub fn leave_unfinished(&mut self) {
        self.is_unfinished = true;
    }
}

impl Machine {
    /// The requests for the `writes` of `subject`, in order. Each batch follows the reads of its preconditions.
    /// `deadline` is when the plan may come out differently.
    pub(super) fn requests_for(
        &mut self,
        subject: &Key,
        writes: Vec<Write>,
        deadline: Option<Time>,
    ) -> VecDeque<Unsent> {
        let mut read = self.continue_backlog(subject, &writes, deadline);
        let (mut requests, mut writes) = (VecDeque::new(), writes.into_iter().peekable());
        while let Some(first) = writes.next() {
            // A write that rests on nothing does not wait for the reads of those after it.
            let needs_reads = |write: &Write| preconditions(write).next().is_some();
            let is_alike = |write: &Write| needs_reads(write) == needs_reads(&first);
            let rest: Vec<Write> = std::iter::from_fn(|| writes.next_if(is_alike)).take(BATCH - 1).collect();
            let batch: Vec<Write> = [first].into_iter().chain(rest).collect();
            let mut lists = Vec::from_iter(batch.iter().filter_map(|write| write.preconditions.as_ref()));
            lists.dedup_by(|a, b| Arc::ptr_eq(a, b));
            let needed: BTreeSet<&Key> = lists.into_iter().flat_map(|list| list.iter()).map(|(key, _)| key).collect();
            let unread: Vec<&Key> =
                needed.into_iter().filter(|key| *key == subject || read.insert((*key).clone())).collect();
            if !unread.is_empty() {
                requests.extend(unread.into_iter().cloned().map(Unsent::Precondition).chain([Unsent::Barrier]));
            }
            requests.extend(batch.into_iter().map(|write| Unsent::Write(self.version(&write.key), Box::new(write))));
        }
        requests
    }

    /// Returns the preconditions that need no other read.
    fn continue_backlog(&mut self, subject: &Key, writes: &[Write], deadline: Option<Time>) -> BTreeSet<Key> {
        let clock = self.clock;
        let work = self.tasks.work(subject).filter(|_| writes.iter().all(|write| write.preconditions.is_some()));
        let Some(backlog) = work.map(|work| &mut work.backlog) else { return BTreeSet::new() };
        if !backlog.is_unfinished || clock.saturating_sub(backlog.began) > LONGEST_BACKLOG {
            *backlog = Backlog { began: clock, ..Backlog::default() };
        }
        // A step that rests on nothing may have come between two that do.
        let is_interlude = backlog.is_unfinished && writes.iter().flat_map(preconditions).next().is_none();
        backlog.is_unfinished = is_interlude || writes.len() >= MAX_REQUESTS;
        backlog.deadline = deadline;
        backlog.read.clone()
    }

    /// Drops the rest of a step of independent writes if a time that its plan has asked about has come. Otherwise a long
    /// step would hold up whatever is due then.
    pub(super) fn cut_short_at_deadline(&mut self, subject: &Key) {
        let Some(work) = self.tasks.0.get_mut(subject).and_then(|task| task.work.as_mut()) else { return };
        let is_over = |deadline: &mut Time| *deadline <= self.now && work.cools_until <= self.clock;
        if work.backlog.deadline.take_if(is_over).is_some() {
            self.discard_plan(subject);
        }
    }

    /// `last` is the answer for the previous write of the batch, which often has the very same list.
    pub(super) fn preconditions_hold(&self, write: &Write, last: &mut Option<(Preconditions, bool)>) -> bool {
        let Some(list) = &write.preconditions else { return true };
        last.take_if(|(checked, _)| !Arc::ptr_eq(checked, list));
        let check = || (list.clone(), list.iter().all(|(key, version)| self.version(key) == *version));
        last.get_or_insert_with(check).1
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
