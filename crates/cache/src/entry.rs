//! A record as a member of a set that is searched by key. A map would hold each key twice, in buckets of nearly three
//! times the size.

use std::borrow::Borrow;
use std::hash::{Hash, Hasher};

use snapwarden_model::{Key, Record};

use crate::Epoch;

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub(crate) record: Record,
    pub(crate) epoch: Epoch,
}

impl Entry {
    pub(crate) fn key(&self) -> &Key {
        self.record.key()
    }
}

impl Borrow<Key> for Entry {
    fn borrow(&self) -> &Key {
        self.key()
    }
}

impl Hash for Entry {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}

impl PartialEq for Entry {
    fn eq(&self, other: &Entry) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Entry {}
