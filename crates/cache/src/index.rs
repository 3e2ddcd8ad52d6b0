//! An index from each [`IndexKey`] to the objects that match it.

use std::collections::{BTreeMap, BTreeSet};

use snapwarden_model::{IndexKey, Key};

#[derive(Clone, Debug, Default)]
pub struct Index(BTreeMap<IndexKey, Matches>);

/// Most index keys match one object, for which a set would take several times the memory. A few match nearly all.
#[derive(Clone, Debug)]
enum Matches {
    One(Key),
    Many(BTreeSet<Key>),
}

impl Index {
    /// Moves `key` from the index keys `before` to the index keys `after`.
    pub fn reindex(&mut self, key: &Key, before: &[IndexKey], after: &[IndexKey]) {
        if before == after {
            return;
        }
        before.iter().for_each(|index_key| self.remove(index_key, key));
        after.iter().for_each(|index_key| self.insert(index_key, key));
    }

    /// Likewise for sorted index keys, of which there may be thousands. It touches only those that differ.
    pub fn reindex_sorted(&mut self, key: &Key, before: &[IndexKey], after: &[IndexKey]) {
        if before == after {
            return;
        }
        before.iter().filter(|it| after.binary_search(it).is_err()).for_each(|index_key| self.remove(index_key, key));
        after.iter().filter(|it| before.binary_search(it).is_err()).for_each(|index_key| self.insert(index_key, key));
    }

    /// In order.
    pub fn keys<'a>(&'a self, index_key: &'a IndexKey) -> impl Iterator<Item = &'a Key> {
        let (one, many): (Option<&Key>, Option<&BTreeSet<Key>>) = match self.0.get(index_key) {
            Some(Matches::One(key)) => (Some(key), None),
            Some(Matches::Many(keys)) => (None, Some(keys)),
            None => (None, None),
        };
        one.into_iter().chain(many.into_iter().flatten())
    }

    fn insert(&mut self, index_key: &IndexKey, key: &Key) {
        let matches: &mut Matches = self.0.entry(index_key.clone()).or_insert_with(|| Matches::One(key.clone()));
        match matches {
            Matches::One(only) if only == key => {}
            Matches::One(other) => *matches = Matches::Many([other.clone(), key.clone()].into()),
            Matches::Many(keys) => _ = keys.insert(key.clone()),
        }
    }

    fn remove(&mut self, index_key: &IndexKey, key: &Key) {
        let was_last: bool = match self.0.get_mut(index_key) {
            Some(Matches::One(only)) => only == key,
            Some(Matches::Many(keys)) => keys.remove(key) && keys.is_empty(),
            None => false,
        };
        if was_last {
            self.0.remove(index_key);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_come_in_order_and_once_and_the_last_to_go_leaves_nothing() {
        let (mut index, drills) = (Index::default(), [IndexKey::Drills]);
        let names = |index: &Index| Vec::from_iter(index.keys(&drills[0]).map(|key| key.name.to_string()));
        index.reindex(&Key::pvc("team", "b"), &[], &drills);
        index.reindex(&Key::pvc("team", "a"), &drills, &[]);
        assert_eq!(names(&index), ["b"]);
        ["b", "c", "a"].into_iter().for_each(|name| index.reindex(&Key::pvc("team", name), &[], &drills));
        assert_eq!(names(&index), ["a", "b", "c"]);
        ["b", "c", "a"].into_iter().for_each(|name| index.reindex(&Key::pvc("team", name), &drills, &[]));
        assert!(index.0.is_empty());
    }

    #[test]
    fn sorted_index_keys_that_stay_go_on_matching() {
        let (mut index, reader) = (Index::default(), Key::pvc("team", "reader"));
        let all = ["a", "b", "c"].map(|name| IndexKey::Object(Key::pvc("team", name)));
        index.reindex_sorted(&reader, &[], &all[..2]);
        index.reindex_sorted(&reader, &all[..2], &all[1..]);
        assert_eq!(all.map(|index_key| index.keys(&index_key).count()), [0, 1, 1]);
    }
}
