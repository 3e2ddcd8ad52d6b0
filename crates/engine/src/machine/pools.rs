//! The queue of each [`Pool`].

use std::collections::{BTreeMap, BTreeSet};

use snapwarden_model::{IndexKey, Key};
use snapwarden_plan::{Pool, Priority};

use super::state::Machine;
use crate::queue::Queue;

#[derive(Clone, Debug, Default)]
pub(super) struct Pools(BTreeMap<&'static Pool, PoolQueue>);

#[derive(Clone, Debug, Default)]
struct PoolQueue {
    front: Option<Key>,
    behind: Queue,
    /// The keys in `behind`.
    queued: BTreeSet<Key>,
}

impl Pools {
    /// The pool at the front of whose queue `key` is.
    pub fn turn_of(&self, key: &Key) -> Option<&'static Pool> {
        self.0.iter().find(|(_, queue)| queue.front.as_ref() == Some(key)).map(|(pool, _)| *pool)
    }

    /// The priority of the pool whose members `index_key` finds, if there is one.
    pub fn priority_of(&self, index_key: &IndexKey) -> Option<Priority> {
        self.0.keys().find(|pool| pool.members == *index_key).map(|pool| pool.priority)
    }
}

impl Machine {
    /// Follows each plan of `key`. `wanted` is the pool in which that plan has asked for a turn.
    pub(super) fn update_turn(&mut self, key: &Key, wanted: Option<&'static Pool>) {
        let held = self.pools.turn_of(key);
        if held.is_none() && wanted.is_none() {
            return;
        }
        let Some(task) = self.tasks.0.get(key) else { return };
        let lane = task.lane.clone();
        // Sending the write that joins the pool uses up the turn, so one that keeps failing holds up nobody.
        let is_sending = task.work.as_ref().is_some_and(|work| work.step.is_some());
        if is_sending || wanted != held {
            self.end_turn(key);
        }
        if let Some(pool) = wanted.filter(|_| wanted != held) {
            let queue = self.pools.0.entry(pool).or_default();
            if queue.queued.insert(key.clone()) {
                queue.behind.push(key.clone(), &lane, Priority::New);
                self.give_turn(pool);
            }
        }
    }

    pub(super) fn end_turn(&mut self, key: &Key) {
        if let Some(pool) = self.pools.turn_of(key) {
            self.pools.0.entry(pool).or_default().front = None;
            self.give_turn(pool);
        }
    }

    fn give_turn(&mut self, pool: &'static Pool) {
        let queue = self.pools.0.entry(pool).or_default();
        while queue.front.is_none() {
            let Some(key) = queue.behind.pop() else { return };
            queue.queued.remove(&key);
            if self.tasks.0.contains_key(&key) {
                queue.front = Some(key.clone());
                return self.wake(&key, pool.priority);
            }
        }
    }
}

#[cfg(test)]
mod tests;
