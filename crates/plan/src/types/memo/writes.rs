//! What has become of the subject's requests.

use std::collections::{BTreeMap, BTreeSet};

use snapwarden_model::{Key, Str, Time};

use crate::types::step::{Action, Write};
use crate::types::wait::Wait;

/// What the API server has refused since the last step of writes succeeded.
#[derive(Clone, Debug, Default)]
pub struct Refusal {
    /// The object to which a write is refused, or keeps failing.
    pub(crate) write: Option<Key>,
    /// Why the last read or write was refused outright.
    pub(crate) reason: Option<Str>,
}

impl Refusal {
    /// Returns whether this is the first write that is refused.
    pub fn of_write(&mut self, key: &Key) -> bool {
        self.write.replace(key.clone()).is_none()
    }

    pub fn explain(&mut self, wait: &Wait) {
        self.reason = Some(wait.to_string().into());
    }
}

/// What has come of the [independent](Write::preconditions) writes.
#[derive(Clone, Debug, Default)]
pub struct IndependentWrites {
    /// The objects that they have created.
    pub(crate) created: BTreeSet<Key>,
    /// Those that have failed, by their object.
    pub(crate) failed: BTreeMap<Key, FailedWrite>,
}

#[derive(Clone, Debug)]
pub struct FailedWrite {
    /// The failures in a row.
    pub count: u32,
    pub retry_at: Time,
    /// The API server's answer, once that is a refusal or has lasted.
    pub reason: Option<Str>,
}

impl IndependentWrites {
    pub fn landed(&mut self, write: &Write) {
        self.failed.remove(&write.key);
        if write.action == Action::Create {
            self.created.insert(write.key.clone());
        }
    }

    pub fn failure_of(&self, key: &Key) -> Option<&FailedWrite> {
        self.failed.get(key)
    }

    pub fn record_failure(&mut self, key: &Key, failure: FailedWrite) {
        self.failed.insert(key.clone(), failure);
    }
}
