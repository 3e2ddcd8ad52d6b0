//! Limits the CSI calls in flight: to a number in all, to one for each volume, and so that no namespace has every slot.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use snapwarden_model::{Key, Str};

use snapwarden_plan::Priority;

use crate::queue::Queue;

/// One slot in so many is kept for namespaces that have no call in flight.
const RESERVE_ONE_IN: usize = 8;

/// The right to make one call for this namespace on these volumes. It must be given back.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct CallSlot(Scope);

impl CallSlot {
    pub fn covers(&self, volumes: &[Str]) -> bool {
        self.0.volumes == volumes
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Scope {
    namespace: Str,
    volumes: Vec<Str>,
}

type Waiter = (Key, Scope);

#[derive(Clone, Debug, Default)]
pub(super) struct CallSlots {
    out: usize,
    out_by_namespace: BTreeMap<Str, usize>,
    busy: BTreeSet<Str>,
    /// Every waiter. Each is either in `line` or in `parked`.
    waiting: BTreeSet<Waiter>,
    /// Those that wait for a slot.
    line: Queue<Waiter>,
    /// Those that wait for a volume, by volume and namespace. They are not looked at until that volume is free.
    parked: BTreeMap<Str, BTreeMap<Str, VecDeque<Waiter>>>,
    #[cfg(test)]
    examined: usize,
}

impl CallSlots {
    /// Returns a slot if one is free, and otherwise puts `key` in line.
    pub fn take(&mut self, key: &Key, namespace: &Str, volumes: Vec<Str>, limit: usize) -> Option<CallSlot> {
        let wanted = Scope { namespace: namespace.clone(), volumes };
        let has_slot = self.out < slots(limit, self.out_by_namespace.contains_key(namespace));
        if has_slot && self.busy_volume(&wanted).is_none() {
            return Some(self.issue(wanted));
        }
        let waiter = (key.clone(), wanted);
        if self.waiting.insert(waiter.clone()) {
            self.line.push(waiter, namespace, Priority::New);
        }
        None
    }

    pub fn free_slot(&mut self, CallSlot(Scope { namespace, volumes }): CallSlot) {
        self.out -= 1;
        match self.out_by_namespace.get_mut(&namespace) {
            Some(out) if *out > 1 => *out -= 1,
            _ => _ = self.out_by_namespace.remove(&namespace),
        }
        for volume in &volumes {
            self.busy.remove(volume);
        }
        self.unpark(&volumes);
    }

    /// The next waiter that can have a slot now.
    pub fn grant(&mut self, limit: usize) -> Option<(Key, CallSlot)> {
        while self.out < limit {
            // Only namespaces with a call in flight are passed over, so this looks at no more than `limit` of them.
            let has_slot = |namespace: &Str| self.out < slots(limit, self.out_by_namespace.contains_key(namespace));
            let waiter = self.line.pop_if(has_slot)?;
            #[cfg(test)]
            (self.examined += 1);
            let Some(volume) = self.busy_volume(&waiter.1).cloned() else {
                self.waiting.remove(&waiter);
                return Some((waiter.0, self.issue(waiter.1)));
            };
            // It may have been the one in line for another of its volumes, which must not stay unused.
            self.unpark(&waiter.1.volumes);
            self.parked.entry(volume).or_default().entry(waiter.1.namespace.clone()).or_default().push_back(waiter);
        }
        None
    }

    /// For each of `volumes` that is free, puts the first waiter of each namespace back in line.
    fn unpark(&mut self, volumes: &[Str]) {
        for volume in volumes.iter().filter(|volume| !self.busy.contains(*volume)) {
            let Some(namespaces) = self.parked.get_mut(volume) else { continue };
            namespaces.retain(|namespace, waiters| {
                waiters.pop_front().into_iter().for_each(|first| self.line.push(first, namespace, Priority::New));
                !waiters.is_empty()
            });
            if namespaces.is_empty() {
                self.parked.remove(volume);
            }
        }
    }

    fn busy_volume<'w>(&self, wanted: &'w Scope) -> Option<&'w Str> {
        wanted.volumes.iter().find(|volume| self.busy.contains(*volume))
    }

    fn issue(&mut self, wanted: Scope) -> CallSlot {
        self.out += 1;
        *self.out_by_namespace.entry(wanted.namespace.clone()).or_default() += 1;
        self.busy.extend(wanted.volumes.iter().cloned());
        CallSlot(wanted)
    }
}

/// How many of `limit` slots a namespace may fill up to. A single slot cannot be shared, so namespaces take turns at it.
fn slots(limit: usize, has_call_in_flight: bool) -> usize {
    if has_call_in_flight { limit - limit.div_ceil(RESERVE_ONE_IN) } else { limit }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn take(
        call_slots: &mut CallSlots,
        namespace: &str,
        name: impl ToString,
        volumes: &[&str],
        limit: usize,
    ) -> Option<CallSlot> {
        let volumes = volumes.iter().map(|volume| Str::from(*volume)).collect();
        call_slots.take(&Key::pvc(namespace, name.to_string()), &namespace.into(), volumes, limit)
    }

    #[test]
    fn a_busy_volume_holds_up_only_its_own_calls() {
        let mut call_slots = CallSlots::default();
        let [first, second, third, fourth] = [(1, "a"), (2, "a"), (3, "b"), (4, "c")]
            .map(|(name, volume)| take(&mut call_slots, "n", name, &[volume], 3));
        assert!(second.is_none() && fourth.is_none());

        call_slots.free_slot(third.unwrap());
        assert_eq!(call_slots.grant(3).unwrap().0, Key::pvc("n", "4"));
        assert!(call_slots.grant(3).is_none());
        call_slots.free_slot(first.unwrap());
        assert_eq!(call_slots.grant(3).unwrap().0, Key::pvc("n", "2"));
    }

    #[test]
    fn one_namespace_leaves_slots_for_others_and_the_limit_holds() {
        for (limit, for_one) in [(1, 1), (2, 1), (3, 2), (16, 14), (64, 56)] {
            let mut call_slots = CallSlots::default();
            let hung = (0..100).filter_map(|name| take(&mut call_slots, "hung", name, &[], limit)).count();
            assert!(call_slots.grant(limit).is_none());
            let others = (0..100).filter_map(|other| take(&mut call_slots, &other.to_string(), 0, &[], limit)).count();
            assert_eq!((hung, others), (for_one, limit - for_one));
            assert!(call_slots.grant(limit).is_none());
        }
    }

    #[test]
    fn namespaces_take_turns_at_a_single_slot() {
        let mut call_slots = CallSlots::default();
        let mut slot = take(&mut call_slots, "big", 0, &[], 1).unwrap();
        for (namespace, name) in [("big", 1), ("big", 2), ("big", 3), ("small", 4)] {
            assert!(take(&mut call_slots, namespace, name, &[], 1).is_none());
        }
        for expected in ["1", "4", "2", "3"] {
            call_slots.free_slot(slot);
            let key;
            (key, slot) = call_slots.grant(1).unwrap();
            assert_eq!(&*key.name, expected);
        }
    }

    #[test]
    fn a_group_that_waits_for_one_volume_does_not_keep_another_unused() {
        let mut call_slots = CallSlots::default();
        let [a, _b] = ["a", "b"].map(|volume| take(&mut call_slots, "n", volume, &[volume], 8).unwrap());
        assert!(take(&mut call_slots, "n", "group", &["a", "b"], 8).is_none());
        assert!(take(&mut call_slots, "n", "single", &["a"], 8).is_none() && call_slots.grant(8).is_none());
        call_slots.free_slot(a);
        assert_eq!(call_slots.grant(8).unwrap().0, Key::pvc("n", "single"));
    }

    #[test]
    fn each_of_many_calls_on_one_volume_is_examined_at_most_twice() {
        let mut call_slots = CallSlots::default();
        let mut slot = (0..1000).filter_map(|name| take(&mut call_slots, "n", name, &["a"], 64)).last();
        let mut served = 0;
        while let Some(ended) = slot {
            assert!(call_slots.grant(64).is_none());
            call_slots.free_slot(ended);
            (slot, served) = (call_slots.grant(64).map(|(_, slot)| slot), served + 1);
        }
        assert_eq!(served, 1000);
        assert!(call_slots.examined <= 2000 && call_slots.waiting.is_empty() && call_slots.parked.is_empty());
    }
}
