//! Keeps what has to wait for the first lists, while new snapshots go ahead of them. [`plan::listing`] decides.

use snapwarden_model::call::{Outcome, Reply};
use snapwarden_model::record::Variant;
use snapwarden_model::{Content, Family, Key, Kind, Store, Str, Time};
use snapwarden_plan::{self as plan, Footprint, Priority};

use super::in_flight::{InFlight, Purpose};
use super::state::Machine;
use crate::Effect;

const CONTENTS: Kind = Kind::Content(Family::Single);

/// The driver's replies that have come before all contents were listed.
#[derive(Clone, Debug, Default)]
pub(super) struct EarlyReplies {
    held: Vec<(InFlight, Outcome)>,
    /// The contents whose replies were taken at once, with the handles.
    taken: Vec<(Key, Str)>,
}

impl Machine {
    /// Plans `key` again when the lists have ended, or when something that it has read changes before that.
    pub(super) fn wait_for_lists(&mut self, key: &Key, Footprint { reads, .. }: Footprint) {
        let Some(task) = self.tasks.0.get_mut(key) else { return };
        self.readers.reindex(key, &task.reads, &reads);
        task.reads = reads.into();
        // What was read for a step that is not taken now would be stale by then, and others can use the slot.
        let slot = task.work.as_mut().and_then(|work| {
            work.forget_reads();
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
            self.early_replies.held.push((in_flight, outcome));
            return None;
        }
        if let (Ok(Reply::Snapshot(snapshot)), None) = (&outcome, &content.status.handle) {
            self.early_replies.taken.push((in_flight.subject.clone(), snapshot.handle.clone()));
        }
        Some((in_flight, outcome))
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
        for (in_flight, outcome) in held {
            self.take_outcome(in_flight, outcome);
        }
    }
}
