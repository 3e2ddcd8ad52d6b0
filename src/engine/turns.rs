//! Turns at the driver: a bounded number of calls at once, and one at a time for each volume.

use std::collections::{BTreeMap, BTreeSet};

use super::queue::{Priority, Queue};
use crate::api::{Key, Str};

/// The right to make one call on these volumes. It must be given back.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Turn(Vec<Str>);

impl Turn {
    pub fn covers(&self, volumes: &[Str]) -> bool {
        self.0 == volumes
    }
}

#[derive(Debug, Default)]
pub(super) struct Turns {
    out: usize,
    busy: BTreeSet<Str>,
    line: Queue,
    wanted: BTreeMap<Key, Vec<Str>>,
}

impl Turns {
    /// A turn now, or else a place in the line for `key`.
    pub fn take(&mut self, key: &Key, namespace: &Str, volumes: Vec<Str>, limit: usize) -> Option<Turn> {
        if self.out < limit && !volumes.iter().any(|volume| self.busy.contains(volume)) {
            return Some(self.issue(volumes));
        }
        if self.wanted.insert(key.clone(), volumes).is_none() {
            self.line.push(key.clone(), namespace, Priority::New);
        }
        None
    }

    pub fn give_back(&mut self, turn: Turn) {
        self.out -= 1;
        for volume in &turn.0 {
            self.busy.remove(volume);
        }
    }

    /// The next in line whose turn it can be now.
    pub fn grant(&mut self, limit: usize) -> Option<(Key, Turn)> {
        if self.out >= limit {
            return None;
        }
        let is_free = |volumes: &Vec<Str>| !volumes.iter().any(|volume| self.busy.contains(volume));
        let key = self.line.pop_if(|key| self.wanted.get(key).is_some_and(is_free))?;
        let volumes = self.wanted.remove(&key)?;
        Some((key, self.issue(volumes)))
    }

    fn issue(&mut self, volumes: Vec<Str>) -> Turn {
        self.out += 1;
        self.busy.extend(volumes.iter().cloned());
        Turn(volumes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_busy_volume_holds_up_only_its_own_calls() {
        let mut turns = Turns::default();
        let mut take =
            |name: &str, volume: &str| turns.take(&Key::claim("n", name), &"n".into(), vec![volume.into()], 2);
        let (first, second, third, fourth) = (take("1", "a"), take("2", "a"), take("3", "b"), take("4", "c"));
        assert!(second.is_none() && fourth.is_none());

        turns.give_back(third.unwrap());
        assert_eq!(turns.grant(2).unwrap().0, Key::claim("n", "4"));
        assert!(turns.grant(2).is_none());
        turns.give_back(first.unwrap());
        assert_eq!(turns.grant(2).unwrap().0, Key::claim("n", "2"));
    }
}
