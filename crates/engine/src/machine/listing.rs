//! Keeps what has to wait for the first lists, while new snapshots go ahead of them. [`plan::listing`] decides.

use snapwarden_model::call::{Outcome, Reply};
use snapwarden_model::record::Variant;
use snapwarden_model::{Content, Family, Key, Kind, Record, Store, Str, Time};
use snapwarden_plan::{self as plan, Priority};

use super::in_flight::{InFlight, Purpose};
use super::state::Machine;
use crate::Effect;

const SNAPSHOTS: Kind = Kind::Snapshot(Family::Single);
const CONTENTS: Kind = Kind::Content(Family::Single);

/// The driver's replies that have come before all contents were listed.
#[derive(Clone, Debug, Default)]
pub(super) struct EarlyReplies {
    /// Each with the time at which it came.
    held: Vec<(InFlight, Outcome, Time)>,
    /// The contents whose replies were taken at once, with the handles.
    taken: Vec<(Key, Str)>,
}

impl Machine {
    /// Whether a reply of the driver has yet to be validated against the whole list of contents.
    pub fn has_early_replies(&self) -> bool {
        !self.early_replies.held.is_empty() || !self.early_replies.taken.is_empty()
    }

    /// Whether `subject` is served now, although snapshots or contents are still being listed.
    pub(super) fn goes_ahead(&self, subject: &Record) -> bool {
        plan::listing::goes_ahead(subject) && [SNAPSHOTS, CONTENTS].iter().any(|kind| self.cache.is_partial(*kind))
    }

    /// Plans `key` again when the lists have ended, or when something that it has read changes before that.
    pub(super) fn wait_for_lists(&mut self, key: &Key) {
        // What was read for a step that is not taken now would be stale by then, and others can use the slot.
        let slot = self.tasks.0.get_mut(key).and_then(|task| task.work.as_mut()).and_then(|work| {
            work.forget_reads();
            work.stop_waiting();
            work.slot.take()
        });
        self.free_slot(slot);
        self.enqueue(key, Priority::Background);
    }

    /// Gives back the outcome of a call, unless it cannot be validated yet.
    pub(super) fn hold_until_listed(&mut self, in_flight: InFlight, outcome: Outcome) -> Option<(InFlight, Outcome)> {
        let content: Option<&Content> = self.cache.get(&in_flight.subject).and_then(Content::of);
        let (true, Some(content), Purpose::Call { call, .. }) =
            (self.cache.is_partial(CONTENTS), content, &in_flight.purpose)
        else {
            return Some((in_flight, outcome));
        };
        let sent: Time = self.now.checked_sub(self.clock.saturating_sub(in_flight.sent)).unwrap_or(self.now);
        if !plan::listing::can_validate(content, call, &outcome, sent) {
            self.early_replies.held.push((in_flight, outcome, self.now));
            return None;
        }
        Some((in_flight, outcome))
    }

    /// `outcome` has given the content `key` its handle. If that was checked against only some contents, it is checked again.
    pub(super) fn note_handle(&mut self, key: &Key, outcome: &Outcome) {
        if let (Ok(Reply::Snapshot(snapshot)), true) = (outcome, self.cache.is_partial(CONTENTS)) {
            self.early_replies.taken.push((key.clone(), snapshot.handle.clone()));
        }
    }

    pub(super) fn validate_once_listed(&mut self) {
        if self.cache.is_partial(CONTENTS) {
            return;
        }
        let EarlyReplies { held, taken } = std::mem::take(&mut self.early_replies);
        for (key, handle) in taken {
            let content: Option<&Content> = self.cache.get(&key).and_then(Content::of);
            let warning = content.and_then(|it| plan::listing::warn_of_shared_handle(&self.view(&key), it, &handle));
            self.effects.extend(warning.map(Effect::Event));
        }
        for (in_flight, outcome, time) in held {
            self.take_outcome(in_flight, outcome, time);
        }
    }
}
