//! Adds, removes and queues tasks as the cache changes.

use snapwarden_cache::{Cause, Change};
use snapwarden_model::{IndexKey, Key, Store};
use snapwarden_plan as plan;
use snapwarden_plan::Priority;

use super::state::Machine;
use super::task::{Task, Waiting};

impl Machine {
    /// Updates the task of a changed object, and queues every task whose last plan read that object.
    pub(super) fn absorb(&mut self, change: Change, priority: Priority) {
        let Change { key, index_keys, cause } = change;
        self.possible_leftovers.note_change(&key, &self.cache);
        let subject = self.cache.get(&key).filter(|record| plan::is_subject(self.config.settings.role, record));
        let identity = subject.map(|record| (record.meta().uid.clone(), plan::namespace_of(record).clone()));
        let is_abandoned = subject.is_some_and(plan::is_abandoned);
        let is_urgent: bool = subject.is_some_and(plan::is_urgent);
        let goes_ahead: bool = subject.is_some_and(|subject| self.goes_ahead(subject));
        let is_over = |task: &Task| is_abandoned || identity.as_ref().is_none_or(|(uid, _)| *uid != task.uid);
        if self.tasks.0.get(&key).is_some_and(is_over) {
            self.remove_task(&key);
        }
        if let Some((uid, lane)) = identity {
            self.last_id += 1;
            let new = Task {
                id: self.last_id,
                uid,
                lane,
                reads: Box::default(),
                queued: None,
                is_urgent,
                state: None,
                work: None,
            };
            let task: &mut Task = self.tasks.0.entry(key.clone()).or_insert(new);
            task.is_urgent = is_urgent;
            if let Some(work) = &mut task.work {
                work.memo.subject_changed();
                if self.cache.get(&key).is_some_and(|subject| work.memo.csi.begin_deletion(subject)) {
                    work.pauses.clear();
                }
                // Another controller may have cleared our error. It gets a moment to act before we write the error
                // again.
                if work.waiting.as_ref().is_some_and(Waiting::is_shown_as_error) {
                    work.stop_waiting();
                }
            }
            self.discard_plan(&key);
            self.wake(&key, if goes_ahead { priority.max(Priority::New) } else { priority });
        }
        if cause == Cause::Deletion {
            for reader in self.readers.keys(&IndexKey::Object(key.clone())) {
                if let Some(work) = self.tasks.work(reader) {
                    work.memo.reads.saw_deleted(&key);
                }
            }
        }
        for index_key in &index_keys {
            let priority = self.pools.priority_of(index_key).unwrap_or(priority);
            for reader in self.readers.keys(index_key).cloned().collect::<Vec<_>>() {
                if plan::drops_unsent_writes(reader.kind, &key, index_key) {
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
        self.end_turn(key);
        self.metrics.declared.remove(key);
        self.operations.gone(key, self.clock, &self.metrics);
    }
}
