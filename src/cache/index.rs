//! Which keys are filed under which topic.

use std::collections::BTreeSet;

use crate::api::{Family, Key, Str, Topic};

/// One ordered set of pairs. Most topics have one key, so a set for each would take several times the memory.
#[derive(Debug, Default)]
pub struct Index(BTreeSet<(Topic, Key)>);

impl Index {
    /// Moves `key` from the topics `before` to the topics `after`.
    pub fn refile(&mut self, key: &Key, before: &[Topic], after: &[Topic]) {
        if before == after {
            return;
        }
        for topic in before {
            self.0.remove(&(topic.clone(), key.clone()));
        }
        self.0.extend(after.iter().map(|topic| (topic.clone(), key.clone())));
    }

    pub fn keys<'a>(&'a self, topic: &'a Topic) -> impl Iterator<Item = &'a Key> {
        let least = Key::snapshot(Family::Single, Str::default(), Str::default());
        self.0.range((topic.clone(), least)..).take_while(move |(each, _)| each == topic).map(|(_, key)| key)
    }
}
