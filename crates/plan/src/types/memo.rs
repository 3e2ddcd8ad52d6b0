//! What a process knows about an object beyond what the API server holds. Losing all of it is always safe.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use snapwarden_model::call::{Call, Certainty, CsiSnapshot, Failure, Outcome, Reply, SecretRef};
use snapwarden_model::{Key, Record, Str, Time};

use super::settling::Settling;
use super::step::{Attempt, Selection};
use super::wait::Wait;

#[derive(Clone, Debug, Default)]
pub struct Memo {
    /// The resourceVersion that the API server has just returned for this object, to a write or a read.
    pub confirmed: Option<u64>,
    /// The other objects whose cached state is known to be at least as new as this object's.
    pub evidence: BTreeMap<Key, Evidence>,
    /// The list requests for watched kinds whose results have just gone into the cache.
    pub listed: Vec<Selection>,
    /// The lists of other kinds, with their items. They are dropped after each step of writes.
    pub unwatched: Vec<(Selection, Vec<Record>)>,
    /// What a rollback's reads have returned, `None` for a missing object. It is dropped after each step of writes.
    pub fetched: BTreeMap<Key, Option<Fetched>>,
    /// The create call for which this process last set the `being-created` annotation.
    pub attempt: Option<Attempt>,
    pub secrets: BTreeMap<SecretRef, SecretState>,
    /// How the last call ended.
    pub last_call: Option<CallResult>,
    /// The call whose back-off has not ended yet.
    pub backing_off: Option<Call>,
    /// Present once the content's deletion has begun.
    pub settling: Option<Settling>,
    /// The wait that has lasted longer than its grace period.
    pub overdue: Option<Wait>,
    /// The error that this process last found to be true.
    pub shown_error: Option<ShownError>,
    /// The error that this process last replaced, with the resourceVersion of the content that the change was based on.
    pub replaced_error: Option<(Str, u64)>,
    /// The PVCs on which this process has put its finalizer back, each with the content's resourceVersion at that time.
    pub finalized_pvcs: BTreeMap<Key, u64>,
    /// Whether the snapshot is at the front of the queue of drills.
    pub is_next_drill: bool,
    /// The object to which the API server has refused a write, until a step of writes succeeds.
    pub refused: Option<Key>,
    /// Why the API server has refused the last read or write outright, until a step of writes succeeds.
    pub refusal: Option<Str>,
    /// The objects that independent writes have created.
    pub created: BTreeSet<Key>,
    /// The independent writes that have failed, by their object.
    pub failed_writes: BTreeMap<Key, FailedWrite>,
    /// When a schedule last wrote its list of PVCs that are behind.
    pub listed_behind_at: Option<Time>,
}

#[derive(Clone, Debug)]
pub struct FailedWrite {
    /// The failures in a row.
    pub count: u32,
    pub retry_at: Time,
    /// The API server's answer, once that is a refusal or has lasted.
    pub reason: Option<Str>,
}

#[derive(Clone, Debug)]
pub struct Fetched {
    pub record: Record,
    /// The whole object if it is a PVC, and otherwise null.
    pub json: Value,
}

/// The memos of all objects.
pub trait Memos {
    fn memo_of(&self, key: &Key) -> Option<&Memo>;
}

#[derive(Clone, Debug)]
pub struct ShownError {
    pub message: Str,
    /// Whether this process wrote the error into the status, as opposed to finding it there.
    pub written: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Evidence {
    /// The object was read from the API server.
    Read,
    /// The deletion of an object with that name was seen.
    SawDeleted,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SecretState {
    Read,
    Failed { reason: Str, due: bool },
}

#[derive(Clone, Debug)]
pub struct CallResult {
    pub call: Call,
    pub outcome: Outcome,
    pub time: Time,
    /// Whether a write has stored the outcome in the API server.
    pub recorded: bool,
}

impl Memo {
    pub(crate) const EMPTY: &Memo = &Memo {
        confirmed: None,
        evidence: BTreeMap::new(),
        listed: Vec::new(),
        unwatched: Vec::new(),
        fetched: BTreeMap::new(),
        attempt: None,
        secrets: BTreeMap::new(),
        last_call: None,
        backing_off: None,
        settling: None,
        overdue: None,
        shown_error: None,
        replaced_error: None,
        finalized_pvcs: BTreeMap::new(),
        is_next_drill: false,
        refused: None,
        refusal: None,
        created: BTreeSet::new(),
        failed_writes: BTreeMap::new(),
        listed_behind_at: None,
    };

    /// Our attempt with the number `latest`, if the content is annotated for it and the call has not been sent yet.
    pub(crate) fn unsent_attempt(&self, latest: u32) -> Option<Attempt> {
        self.attempt.filter(|attempt| attempt.number == latest && !attempt.sent)
    }

    /// Whether `failure` of our last attempt proves that every attempt up to number `latest` has ended. None of them
    /// has made anything, unless the failure is one after which that [may exist](Certainty::MayExist).
    pub(crate) fn settles(&self, latest: u32, failure: &Failure) -> bool {
        self.attempt.is_some_and(|attempt| {
            let proof = match failure.certainty {
                Certainty::Unknown => false,
                Certainty::MayExist => attempt.alone,
                Certainty::Refused => attempt.alone,
                Certainty::Settled => true,
            };
            proof && attempt.sent && attempt.number == latest
        })
    }

    /// Whether the next process could not tell the outcome of a call if this one stopped now.
    pub fn has_unrecorded_call(&self) -> bool {
        self.unrecorded().is_some() || self.attempt.is_some_and(|attempt| !attempt.sent)
    }

    /// The snapshot that the last call returned, until a write has stored its handle.
    pub fn unrecorded_snapshot(&self) -> Option<&CsiSnapshot> {
        match self.unrecorded()? {
            CallResult { call: Call::CreateSnapshot { .. }, outcome: Ok(Reply::Snapshot(cut)), .. } => Some(cut),
            _ => None,
        }
    }

    pub(crate) fn unrecorded(&self) -> Option<&CallResult> {
        self.last_call.as_ref().filter(|answer| !answer.recorded)
    }
}
