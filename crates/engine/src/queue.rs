//! The work queue. Namespaces take turns. Within a namespace, work that has begun goes ahead of new work, so that a
//! burst finishes snapshots one after another instead of all at the end. Urgent work comes first, and start-up and
//! resync work last.

use std::collections::{BTreeMap, VecDeque};

use snapwarden_model::{Key, Str};
use snapwarden_plan::Priority;

/// The caller keeps an item from being queued twice at one priority.
#[derive(Clone, Debug)]
pub struct Queue<T = Key> {
    urgent: VecDeque<T>,
    lanes: BTreeMap<Str, Lane<T>>,
    /// The namespaces that have a lane, the next one first.
    rota: VecDeque<Str>,
    background: VecDeque<T>,
    len: usize,
}

#[derive(Clone, Debug)]
struct Lane<T> {
    begun: VecDeque<T>,
    new: VecDeque<T>,
}

impl<T> Lane<T> {
    fn len(&self) -> usize {
        self.begun.len() + self.new.len()
    }
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Queue {
            urgent: VecDeque::new(),
            lanes: BTreeMap::new(),
            rota: VecDeque::new(),
            background: VecDeque::new(),
            len: 0,
        }
    }
}

impl<T> Queue<T> {
    pub fn push(&mut self, item: T, namespace: &Str, priority: Priority) {
        self.len += 1;
        match priority {
            Priority::Background => return self.background.push_back(item),
            Priority::Urgent => return self.urgent.push_back(item),
            Priority::New | Priority::Begun => {}
        }
        let lane = self.lanes.entry(namespace.clone()).or_insert_with(|| {
            self.rota.push_back(namespace.clone());
            Lane { begun: VecDeque::new(), new: VecDeque::new() }
        });
        if priority == Priority::Begun { lane.begun.push_back(item) } else { lane.new.push_back(item) }
    }

    pub fn pop(&mut self) -> Option<T> {
        let foreground: Option<T> = self.pop_urgent().or_else(|| self.pop_if(|_| true));
        foreground.or_else(|| self.background.pop_front().inspect(|_| self.len -= 1))
    }

    pub fn pop_urgent(&mut self) -> Option<T> {
        self.urgent.pop_front().inspect(|_| self.len -= 1)
    }

    pub fn has_urgent(&self) -> bool {
        !self.urgent.is_empty()
    }

    /// Whether any namespace has work that is new or has begun.
    pub fn has_foreground(&self) -> bool {
        !self.rota.is_empty()
    }

    /// The next item of the next namespace that `may_go`, urgent and background work aside.
    pub fn pop_if(&mut self, may_go: impl FnMut(&Str) -> bool) -> Option<T> {
        let namespace = self.rota.remove(self.rota.iter().position(may_go)?)?;
        let lane = self.lanes.get_mut(&namespace)?;
        let item = lane.begun.pop_front().or_else(|| lane.new.pop_front())?;
        if lane.len() == 0 {
            self.lanes.remove(&namespace);
        } else {
            self.rota.push_back(namespace);
        }
        self.len -= 1;
        Some(item)
    }

    /// How many items the namespace with the most has, and which that is.
    pub fn longest(&self) -> Option<(usize, Str)> {
        self.lanes.iter().map(|(namespace, lane)| (lane.len(), namespace)).max().map(|(len, it)| (len, it.clone()))
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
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
            ("big", "thaw", Priority::Urgent),
        ] {
            queue.push(Key::pvc(namespace, name), &namespace.into(), priority);
        }
        let order: Vec<_> = std::iter::from_fn(|| queue.pop()).map(|key| key.name.to_string()).collect();
        assert_eq!(order, ["thaw", "b0", "s1", "b1", "b2", "resync"]);
        assert!(queue.is_empty());
    }
}
