//! What follows when the API server refuses a write or a read.

use snapwarden_model::{IndexKey, Record, Store};
use snapwarden_plan as plan;
use snapwarden_plan::{Priority, Wait, Write};

use super::in_flight::InFlight;
use super::state::Machine;
use super::task::Waiting;
use crate::{ApiError, Effect};

/// This many failures take about 13 s. After that a failure, such as an admission webhook that is down, is shown like a
/// refusal.
pub(super) const SILENT_API_FAILURES: u32 = 7;
/// A refused request is retried at least every half hour. Only its event tells a user of the refusal, and events expire
/// after an hour.
const API_FAILURES_PER_EVENT: u32 = 60;

impl Machine {
    /// Shows a refusal as a wait and an event, and lets the PVCs of a snapshot that cannot start lose their finalizer.
    pub(super) fn refused(&mut self, in_flight: &InFlight, write: &Write, reason: String) {
        let (wait, now) = (Wait::Refused { purpose: write.purpose.into(), reason: reason.into() }, self.now);
        let subject = self.cache.get(&in_flight.subject);
        let event = subject.map(|subject| plan::event_for_refusal(subject, write, &wait));
        let mut index_keys = subject.map(Record::index_keys).unwrap_or_default();
        index_keys.push(IndexKey::Object(in_flight.subject.clone()));
        let Some(work) = self.work_of(in_flight) else { return };

        let is_new = work.memo.refusal.of_write(&write.key);
        let since = work.waiting.as_ref().filter(|waiting| waiting.wait.name() == wait.name()).map(|it| it.since);
        let is_due =
            is_new || since.is_none() || (work.api_failures > 0 && work.api_failures % API_FAILURES_PER_EVENT == 0);
        work.waiting = Some(Waiting::reported(wait, since.unwrap_or(now)));
        self.effects.extend(event.filter(|_| is_due).map(Effect::Event));
        if is_new {
            let readers: Vec<_> =
                index_keys.iter().flat_map(|index_key| self.readers.keys(index_key).cloned()).collect();
            readers.iter().for_each(|reader| self.wake(reader, Priority::Begun));
        }
    }

    /// Tells the rules of a refusal, for those that have another way than to try again.
    pub(super) fn note_refusal(&mut self, in_flight: &InFlight, purpose: &str, error: &ApiError) {
        let (ApiError::Refused(reason), Some(work)) = (error, self.work_of(in_flight)) else { return };
        let wait = Wait::Refused { purpose: purpose.into(), reason: reason.as_str().into() };
        work.memo.refusal.explain(&wait);
    }

    /// Shows a read as a wait at once if it is refused, and otherwise once it has kept failing.
    pub(super) fn read_failed(&mut self, in_flight: &InFlight, purpose: &str, error: &ApiError) {
        tracing::warn!(object = %in_flight.subject, %error, "cannot {purpose}; trying again");
        self.note_refusal(in_flight, purpose, error);
        let (wait, now) = (Wait::Refused { purpose: purpose.into(), reason: error.to_string().into() }, self.now);
        let subject = self.cache.get(&in_flight.subject);
        let event = subject.map(|it| plan::Event::warning(it.meta(), "SnapshotReadFailed", wait.message()));
        let Some(work) = self.work_of(in_flight) else { return };
        let lasts = work.api_failures >= SILENT_API_FAILURES || matches!(error, ApiError::Refused(_));
        if lasts && work.waiting.as_ref().is_none_or(|waiting| waiting.wait.name() != wait.name()) {
            work.waiting = Some(Waiting::reported(wait, now));
            self.effects.extend(event.map(Effect::Event));
        }
    }
}
