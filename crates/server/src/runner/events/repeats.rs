//! What has been raised lately, so that a repeated event is counted on its Event and no object makes Events without end.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, RandomState};
use std::time::Duration;

use snapwarden_plan::Event;

/// One object gets this many Events of one reason at once, and then one for each `INTERVAL`.
pub(super) const BURST: u32 = 10;
pub(super) const INTERVAL: Duration = Duration::from_secs(60);
/// After the API server has refused to patch an Event, it is not asked again for this long.
pub(super) const PATCH_RETRY: Duration = Duration::from_secs(600);
/// Between this many entries and twice as many are remembered. Forgetting one costs no more than a new Event.
const REMEMBERED: usize = 1024;

/// An Event, and how often it has happened.
#[derive(Clone, Copy)]
pub(super) struct Series {
    pub serial: i64,
    pub count: i32,
}

#[derive(Default)]
pub(super) struct Repeats {
    /// By object, reason and message.
    series: Recent<Series>,
    /// By object and reason: when its whole burst is available again.
    refilled: Recent<Duration>,
    no_patch_until: Duration,
}

impl Repeats {
    /// The Event that `event` goes on: an earlier one, or a new one with `serial`. `None` if it is over the rate.
    pub fn admit(&mut self, event: &Event, serial: i64, clock: Duration) -> Option<Series> {
        let source = (&event.about, &event.uid, event.warning, &event.reason);
        let earlier = self.series.get((source, &event.message)).filter(|_| self.no_patch_until <= clock);
        let series = match earlier {
            Some(earlier) => Series { count: earlier.count.saturating_add(1), ..earlier },
            None => {
                let refilled = self.refilled.get(source).unwrap_or_default().max(clock) + INTERVAL;
                if refilled > clock + INTERVAL * BURST {
                    return None;
                }
                self.refilled.insert(source, refilled);
                Series { serial, count: 1 }
            }
        };
        self.series.insert((source, &event.message), series);
        Some(series)
    }

    pub fn patch_refused(&mut self, clock: Duration) {
        self.no_patch_until = clock + PATCH_RETRY;
    }
}

/// A bounded map that keeps what was written last. It holds only the hashes of its keys, since messages can be long.
struct Recent<V> {
    hasher: RandomState,
    young: HashMap<u64, V>,
    old: HashMap<u64, V>,
}

impl<V> Default for Recent<V> {
    fn default() -> Self {
        Recent { hasher: RandomState::new(), young: HashMap::new(), old: HashMap::new() }
    }
}

impl<V: Copy> Recent<V> {
    fn get(&self, key: impl Hash) -> Option<V> {
        let hash = self.hasher.hash_one(key);
        self.young.get(&hash).or_else(|| self.old.get(&hash)).copied()
    }

    fn insert(&mut self, key: impl Hash, value: V) {
        if self.young.len() >= REMEMBERED {
            self.old = std::mem::take(&mut self.young);
        }
        self.young.insert(self.hasher.hash_one(key), value);
    }
}
