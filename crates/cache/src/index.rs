//! An index from each [`IndexKey`] to the objects that match it.

use std::collections::BTreeSet;

use snapwarden_model::{Family, IndexKey, Key, Str};

/// This is one set of pairs. Most index keys match one object, so a set for each would take several times the memory.
#[derive(Clone, Debug, Default)]
pub struct Index(BTreeSet<(IndexKey, Key)>);

impl Index {
    /// Moves `key` from the index keys `before` to the index keys `after`.
    pub fn reindex(&mut self, key: &Key, before: &[IndexKey], after: &[IndexKey]) {
        if before == after {
            return;
        }
        for index_key in before {
            self.0.remove(&(index_key.clone(), key.clone()));
        }
        self.0.extend(after.iter().map(|index_key| (index_key.clone(), key.clone())));
    }

    pub fn keys<'a>(&'a self, index_key: &'a IndexKey) -> impl Iterator<Item = &'a Key> {
        let least = Key::snapshot(Family::Single, Str::default(), Str::default());
        self.0.range((index_key.clone(), least)..).take_while(move |(each, _)| each == index_key).map(|(_, key)| key)
    }
}
