//! What follows when the API server refuses a write or a read.

use super::Machine;
use super::results::{Errand, SETBACKS_IN_SILENCE};
use super::task::Waiting;
use crate::api::{Record, Store, Topic};
use crate::engine::queue::Priority;
use crate::engine::{ApiError, Effect};
use crate::plan::{self, Wait, Write};

/// At most half an hour. Events expire after an hour, and only the event tells a user of a refusal.
const SETBACKS_PER_EVENT: u32 = 60;

impl Machine {
    /// Gives a refusal the name of a wait and an event, and frees the PVCs that were kept for a cut that cannot begin.
    pub(super) fn refused(&mut self, errand: &Errand, write: &Write, reason: String) {
        let (wait, now) = (Wait::Refused { purpose: write.purpose.into(), reason: reason.into() }, self.now);
        let subject = self.cache.get(&errand.subject);
        let notice = subject.map(|subject| plan::notice_of_refusal(subject, write, &wait));
        let mut topics = subject.map(Record::topics).unwrap_or_default();
        topics.push(Topic::Object(errand.subject.clone()));
        let Some(work) = self.work_of(errand) else { return };

        let is_new = work.memo.refused.replace(write.key.clone()).is_none();
        let since = work.waiting.as_ref().filter(|waiting| waiting.wait.name() == wait.name()).map(|it| it.since);
        let is_due = is_new || since.is_none() || (work.setbacks > 0 && work.setbacks % SETBACKS_PER_EVENT == 0);
        work.waiting = Some(Waiting { wait, since: since.unwrap_or(now), is_announced: true });
        self.effects.extend(notice.filter(|_| is_due).map(Effect::Notice));
        if is_new {
            let readers: Vec<_> = topics.iter().flat_map(|topic| self.readers.keys(topic).cloned()).collect();
            readers.iter().for_each(|reader| self.wake(reader, Priority::Begun));
        }
    }

    /// Shows a read as a wait at once if it is refused, and otherwise once it has kept failing.
    pub(super) fn read_failed(&mut self, errand: &Errand, purpose: &str, error: &ApiError) {
        tracing::warn!(object = %errand.subject, %error, "cannot {purpose}; trying again");
        let (wait, now) = (Wait::Refused { purpose: purpose.into(), reason: error.to_string().into() }, self.now);
        let subject = self.cache.get(&errand.subject);
        let notice = subject.map(|it| plan::Notice::warning(it.meta(), "SnapshotReadFailed", wait.to_string()));
        let Some(work) = self.work_of(errand) else { return };
        let lasts = work.setbacks >= SETBACKS_IN_SILENCE || matches!(error, ApiError::Refused(_));
        if lasts && work.waiting.as_ref().is_none_or(|waiting| waiting.wait.name() != wait.name()) {
            work.waiting = Some(Waiting { wait, since: now, is_announced: true });
            self.effects.extend(notice.map(Effect::Notice));
        }
    }
}
