//! Adds, removes and queues tasks as the cache changes.

use snapwarden_cache::{Cause, Change};
use snapwarden_model::{IndexKey, Key, Record, Store};
use snapwarden_plan as plan;
use snapwarden_plan::{Evidence, Settling};

use super::pacing;
use super::state::Machine;
use super::task::{Task, Waiting};
use crate::queue::Priority;

impl Machine {
    /// Updates the task of a changed object, and queues every task whose last plan read that object.
    pub(super) fn absorb(&mut self, change: Change, priority: Priority) {
        let Change { key, index_keys, cause } = change;
        let subject = self.cache.get(&key).filter(|record| plan::is_subject(self.config.settings.role, record));
        let identity = subject.map(|record| {
            let lane = if let Record::Content(content) = record { &content.snapshot } else { &key };
            (record.meta().uid.clone(), lane.namespace.clone())
        });
        let is_abandoned = matches!(subject, Some(Record::Content(content)) if plan::is_abandoned(content));
        let is_deleting = matches!(subject, Some(Record::Content(content)) if plan::deletion_has_begun(content));
        let is_over = |task: &Task| is_abandoned || identity.as_ref().is_none_or(|(uid, _)| *uid != task.uid);
        if self.tasks.0.get(&key).is_some_and(is_over) {
            self.remove_task(&key);
        }
        if let Some((uid, lane)) = identity {
            self.last_id += 1;
            let new =
                Task { id: self.last_id, uid, lane, reads: Box::default(), queued: None, state: None, work: None };
            if let Some(work) = &mut self.tasks.0.entry(key.clone()).or_insert(new).work {
                work.memo.evidence.clear();
                // A deletion does not wait for the back-off that failed creates have built up.
                if is_deleting && work.memo.settling.is_none() {
                    (work.memo.settling, work.memo.backing_off) = (Some(Settling::default()), None);
                    work.pauses.clear();
                }
                // Another controller may have cleared our error. It gets a moment to act before we write the error
                // again.
                if work.waiting.as_ref().is_some_and(Waiting::is_shown_as_error) {
                    (work.waiting, work.memo.overdue) = (None, None);
                }
            }
            self.discard_plan(&key);
            self.wake(&key, priority);
        }
        if cause == Cause::Deletion {
            for reader in self.readers.keys(&IndexKey::Object(key.clone())) {
                if let Some(work) = self.tasks.work(reader) {
                    work.memo.evidence.entry(key.clone()).or_insert(Evidence::SawDeleted);
                }
            }
        }
        for index_key in &index_keys {
            // The next drill depends on this index key. It gets a low priority, since no drill may delay a snapshot.
            let priority = if *index_key == IndexKey::Drills { Priority::Background } else { priority };
            for reader in self.readers.keys(index_key).cloned().collect::<Vec<_>>() {
                if pacing::overtakes_plan(&reader, &key, index_key) {
                    self.discard_plan(&reader);
                }
                self.wake(&reader, priority);
            }
        }
    }

    fn remove_task(&mut self, key: &Key) {
        self.drop_work(key);
        if let Some(task) = self.tasks.0.remove(key) {
            self.readers.reindex(key, &task.reads, &[]);
        }
        self.end_drill_turn(key);
        self.metrics.schedules.remove(key);
        self.operations.gone(key, self.clock, &self.metrics);
    }
}
