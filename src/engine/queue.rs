//! Who goes next. Namespaces take turns; within one, work that has begun goes ahead of new work, so that a burst
//! finishes snapshots one after another instead of all at the end. Start-up and resync work comes last.

use std::collections::{BTreeMap, VecDeque};

use crate::api::{Key, Str};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Priority {
    Background,
    New,
    Begun,
}

/// The caller keeps a key from being queued twice at one priority.
#[derive(Debug, Default)]
pub(super) struct Queue {
    lanes: BTreeMap<Str, Lane>,
    /// The namespaces that have a lane, the next one first.
    rota: VecDeque<Str>,
    background: VecDeque<Key>,
}

#[derive(Debug, Default)]
struct Lane {
    begun: VecDeque<Key>,
    new: VecDeque<Key>,
}

impl Queue {
    pub fn push(&mut self, key: Key, namespace: &Str, priority: Priority) {
        if priority == Priority::Background {
            return self.background.push_back(key);
        }
        let lane = self.lanes.entry(namespace.clone()).or_insert_with(|| {
            self.rota.push_back(namespace.clone());
            Lane::default()
        });
        if priority == Priority::Begun { lane.begun.push_back(key) } else { lane.new.push_back(key) }
    }

    pub fn pop(&mut self) -> Option<Key> {
        self.pop_if(|_| true).or_else(|| self.background.pop_front())
    }

    /// The next key that `can_go`, background work aside.
    pub fn pop_if(&mut self, mut can_go: impl FnMut(&Key) -> bool) -> Option<Key> {
        let (place, key) = self.rota.iter().enumerate().find_map(|(place, namespace)| {
            let Lane { begun, new } = self.lanes.get_mut(namespace)?;
            let key = [begun, new].into_iter().find_map(|keys| keys.remove(keys.iter().position(&mut can_go)?))?;
            Some((place, key))
        })?;
        let namespace = self.rota.remove(place)?;
        if self.lanes.get(&namespace).is_some_and(|lane| lane.begun.is_empty() && lane.new.is_empty()) {
            self.lanes.remove(&namespace);
        } else {
            self.rota.push_back(namespace);
        }
        Some(key)
    }

    pub fn is_empty(&self) -> bool {
        self.rota.is_empty() && self.background.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn namespaces_take_turns_and_begun_work_goes_first() {
        let mut queue = Queue::default();
        for (namespace, name, priority) in [
            ("big", "resync", Priority::Background),
            ("big", "b1", Priority::New),
            ("big", "b2", Priority::New),
            ("big", "b0", Priority::Begun),
            ("small", "s1", Priority::New),
        ] {
            queue.push(Key::claim(namespace, name), &namespace.into(), priority);
        }
        let order: Vec<_> = std::iter::from_fn(|| queue.pop()).map(|key| key.name.to_string()).collect();
        assert_eq!(order, ["b0", "s1", "b1", "b2", "resync"]);
        assert!(queue.is_empty());
    }
}
