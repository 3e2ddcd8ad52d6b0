//! The queue of restore drills. Namespaces take turns, and only the drill at the front looks at those that run, so the
//! others are not planned again each time that one of them makes progress.

use snapwarden_model::{IndexKey, Key};

use super::state::Machine;
use crate::queue::Priority;

impl Machine {
    /// Follows each plan of `key`. `is_queued` says whether that plan waits for a drill's turn.
    pub(super) fn queue_drill(&mut self, key: &Key, is_queued: bool) {
        #[cfg(test)]
        {
            self.drills.plans += 1;
        }
        let Some(task) = self.tasks.0.get(key) else { return };
        if self.drills.front.as_ref() == Some(key) {
            // Sending the write that starts the drill uses up the turn, so one that keeps failing holds up nobody.
            let is_writing = task.work.as_ref().is_some_and(|work| work.step.is_some());
            if is_writing || !task.reads.contains(&IndexKey::Drills) {
                self.end_drill_turn(key);
            }
        } else if is_queued && self.drills.members.insert(key.clone()) {
            self.drills.behind.push(key.clone(), &task.lane, Priority::New);
            self.give_drill_turn();
        }
    }

    pub(super) fn end_drill_turn(&mut self, key: &Key) {
        if self.drills.front.take_if(|front| front == key).is_some() {
            if let Some(work) = self.tasks.0.get_mut(key).and_then(|task| task.work.as_mut()) {
                work.memo.is_next_drill = false;
            }
            self.give_drill_turn();
        }
    }

    fn give_drill_turn(&mut self) {
        while self.drills.front.is_none() {
            let Some(key) = self.drills.behind.pop() else { return };
            self.drills.members.remove(&key);
            let Some(work) = self.tasks.work(&key) else { continue };
            work.memo.is_next_drill = true;
            // No drill may delay a snapshot.
            self.wake(&key, Priority::Background);
            self.drills.front = Some(key);
        }
    }
}

#[cfg(test)]
mod tests;
