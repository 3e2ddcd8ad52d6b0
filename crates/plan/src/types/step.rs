//! A step says what to do next. It is plain data, which the engine carries out.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use snapwarden_model::call::{Call, SecretRef};
use snapwarden_model::{Family, Key, Kind, Meta, Selection, Str, Time};

use super::exec::Exec;
use super::memo::StateAtThaw;
use super::pool::Pool;
use super::wait::Wait;

/// The most requests in one step, which bounds its memory. The engine sends a few at a time, so a step can be large
/// enough that the largest group needs only a few plans. Only a schedule with many PVCs takes more.
pub const MAX_REQUESTS: usize = 256;

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Writes that do not depend on each other.
    Write(Vec<Write>),
    /// Read these objects from the API server, because the cache may be too old to act on, or lacks them.
    Get(Vec<Key>),
    /// Ask the API server for a list, because the cache may lack some of these objects or does not watch their kind.
    List(Selection),
    /// List this kind in each of these namespaces, for all subjects to share.
    SharedList(Kind, Vec<Str>),
    /// Ask the API server whether it would admit these writes. It stores nothing.
    DryRun(Vec<Write>),
    ReadSecret(SecretRef),
    Call(Box<CallRequest>),
    /// Exchanges with processes in different pods, all at once. The memo is changed before they are sent.
    Exec(Vec<Exec>, Option<MemoUpdate>),
    Wait(Wait),
    /// Like `Wait`, or like `Done` if there is no wait, but the plan may differ from this time on. Rules do not return
    /// this step: they call `View::is_before` or `View::look_again_in`, and [`crate::next`] adds the earliest time.
    WaitUntil(Time, Option<Box<Wait>>),
    Done,
}

/// `Ok` goes on to the next rule; `Err` is the step that comes first.
pub type Flow<T = ()> = Result<T, Step>;

/// A CSI call, with what it needs.
#[derive(Clone, Debug, PartialEq)]
pub struct CallRequest {
    pub call: Call,
    pub secret: Option<SecretRef>,
    /// The volumes on which no other call may run meanwhile. A drill has none.
    pub volumes: Vec<Str>,
    /// For a call that deletes data: the line to log once it has succeeded, which says what is gone and why.
    pub log_line: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Write {
    pub key: Key,
    /// The uid that the object must have; `None` for a create.
    pub uid: Option<Str>,
    pub action: Action,
    pub body: Value,
    /// The reason for the write, as a phrase that can follow the word "to" in a message.
    pub purpose: &'static str,
    /// The events to raise once the write has succeeded.
    pub events: Vec<Event>,
    /// For a write that deletes data or swaps a volume: the line to log once it has succeeded.
    pub log_line: Option<String>,
    /// The change to make to the memo once the write has succeeded.
    pub memo_update: Option<MemoUpdate>,
    /// Present for an independent write: if it fails, it backs off alone and the rest of its step goes on. These
    /// objects are read from the API server just before it is sent, and it is dropped if one of them has changed.
    pub preconditions: Option<Preconditions>,
    /// The pool to which it adds a member.
    pub pool: Option<&'static Pool>,
    /// The name of a histogram, and the duration that it gets once the write has succeeded.
    pub observation: Option<(&'static str, Duration)>,
}

/// Objects that justify a write, each with the version that the plan saw, or `None` if it saw no such object.
pub type Preconditions = Arc<[(Key, Option<u64>)]>;

/// All but `Create` carry the uid and resourceVersion that they were planned on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Create,
    /// A JSON merge patch.
    Patch,
    PatchStatus,
    /// A JSON merge patch of a workload's `scale` subresource.
    Scale,
    Replace,
    Delete,
}

#[derive(Clone, Debug, PartialEq)]
pub enum MemoUpdate {
    /// The content has the `being-created` annotation, so this process may send the create call.
    MarkedBeingCreated(Attempt),
    /// The driver's last reply is stored in the API server.
    ReplyRecorded,
    /// This error of ours is in the status.
    ErrorWritten(Str),
    /// This error has been replaced by what this version of the content says.
    ErrorReplaced(Str, u64),
    /// The PVC has its finalizer back, for this resourceVersion of the content.
    PvcFinalizerAdded(u64),
    /// A schedule has started a run, so what came of the writes of the last one is of no more use.
    RunStarted,
    /// A schedule has written its list of PVCs that are behind, at this time.
    ListedBehind(Time),
    /// The status of a freeze says that its pods are owed a thaw, so this process may freeze them.
    PodsRecorded,
    /// A freeze is about to thaw its pods.
    Thawing(Box<StateAtThaw>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attempt {
    pub number: u32,
    /// Whether every earlier attempt was known to have made nothing.
    pub alone: bool,
    pub sent: bool,
}

impl Attempt {
    /// The attempt after number `last`.
    pub(crate) fn after(last: u32, unsettled: bool) -> Attempt {
        Attempt { number: last.wrapping_add(1), alone: !unsettled, sent: false }
    }
}

/// A Kubernetes event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub about: Key,
    pub uid: Str,
    pub warning: bool,
    pub reason: String,
    pub message: String,
}

impl Event {
    pub const UNSETTLED: &str = "DeletionUnsettled";
    pub(crate) const DRILL_PASSED: &str = "RestoreDrillPassed";
    pub(crate) const DRILL_FAILED: &str = "RestoreDrillFailed";
    pub(crate) const DRILL_SKIPPED: &str = "RestoreDrillSkipped";
    pub(crate) const CHECK_PASSED: &str = "CheckPassed";
    pub(crate) const CHECK_FAILED: &str = "CheckFailed";
    pub(crate) const CHECK_SKIPPED: &str = "CheckSkipped";
    pub(crate) const SCRATCH_LEFT: &str = "ScratchVolumeLeft";
    pub(crate) const ROLLBACK_SUCCEEDED: &str = "RollbackSucceeded";
    pub(crate) const ROLLBACK_FAILED: &str = "RollbackFailed";
    pub(crate) const THAW_GIVEN_UP: &str = "ThawGivenUp";
    pub(crate) const WORKLOAD_STARTED: &str = "RollbackStartedWorkload";
    pub(crate) const WORKLOAD_LEFT_STOPPED: &str = "RollbackLeftWorkloadStopped";

    /// Whether this event is the last trace of something that may be left on the storage. Such an event is raised when
    /// its write is sent, because after a lost response or a crash no object is left to raise it again.
    pub fn names_a_leftover(&self) -> bool {
        [Event::UNSETTLED, Event::SCRATCH_LEFT].contains(&&*self.reason)
    }

    /// `reason` is the reason for a VolumeSnapshot. For a group, `Snapshot` in it becomes `GroupSnapshot`, except in
    /// `SnapshotDeletePending`.
    pub(crate) fn normal(about: &Meta, reason: &str, message: impl Into<String>) -> Event {
        let reason = match about.key.kind.family() {
            Some(Family::Group) if reason != "SnapshotDeletePending" => reason.replacen("Snapshot", "GroupSnapshot", 1),
            _ => reason.into(),
        };
        Event { about: about.key.clone(), uid: about.uid.clone(), warning: false, reason, message: message.into() }
    }

    pub fn warning(about: &Meta, reason: &str, message: impl Into<String>) -> Event {
        Event { warning: true, ..Event::normal(about, reason, message) }
    }
}

impl Write {
    pub(crate) fn with_events(mut self, events: impl IntoIterator<Item = Event>) -> Write {
        self.events.extend(events);
        self
    }

    /// Marks a write that deletes data or swaps a volume. `line` says what has happened and why, in the past tense.
    pub(crate) fn logged(self, line: impl Into<String>) -> Write {
        Write { log_line: Some(line.into()), ..self }
    }

    pub(crate) fn independent(self, preconditions: Preconditions) -> Write {
        Write { preconditions: Some(preconditions), ..self }
    }

    pub(crate) fn joining(self, pool: &'static Pool) -> Write {
        Write { pool: Some(pool), ..self }
    }

    pub(crate) fn with_memo_update(self, memo_update: MemoUpdate) -> Write {
        Write { memo_update: Some(memo_update), ..self }
    }
}

impl Step {
    pub(crate) fn shared_list(kind: Kind, mut namespaces: Vec<Str>) -> Step {
        namespaces.truncate(MAX_REQUESTS);
        Step::SharedList(kind, namespaces)
    }
}

/// Makes these writes first, if there are any.
pub(crate) fn first(writes: impl IntoIterator<Item = Write>) -> Flow {
    let writes: Vec<Write> = writes.into_iter().take(MAX_REQUESTS).collect();
    if writes.is_empty() { Ok(()) } else { Err(Step::Write(writes)) }
}

impl From<Write> for Step {
    fn from(write: Write) -> Step {
        Step::Write(vec![write])
    }
}

impl From<CallRequest> for Step {
    fn from(request: CallRequest) -> Step {
        Step::Call(Box::new(request))
    }
}

impl From<Wait> for Step {
    fn from(wait: Wait) -> Step {
        Step::Wait(wait)
    }
}
