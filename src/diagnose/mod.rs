//! Why an object is not finished, for a user. The controller's own rules give the answer; where they would need what
//! the user may not read, or what only a running process knows, the controller's last words do.

mod chain;
mod group;
mod hearsay;
mod remedy;
mod visibility;

pub use chain::{Link, chain};
use chrono::TimeDelta;
pub use group::incomplete;
pub use hearsay::recognise;
pub use remedy::{Command, Remedy, Surroundings, remedy};

pub use visibility::{Seen, Survey, Visibility, kind_of};

use crate::api::drill::Phase;
use crate::api::record::snapshot::Source;
use crate::api::{Content, IndexKey, Key, Kind, Record, Snapshot, Str, Time};
use crate::plan::snapshot::{delete, restores, status};
use crate::plan::{Shown, Step, Wait, content_key, decide, state_of};

/// A running controller takes its next step well within this time.
const PROMPT: TimeDelta = TimeDelta::seconds(30);
/// Stands for the driver's name, which only cluster-wide objects hold.
const SOME_DRIVER: &str = "(name not visible)";

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Finding {
    #[error("nothing")]
    Nothing,
    #[error("{0}")]
    Wait(Wait),
    /// The next step is a write, whose purpose this is.
    #[error("the controller has yet to {0}")]
    Controller(&'static str),
    /// The same, and it has been so for too long.
    #[error("the controller has yet to {0}, and none seems to be running")]
    NoController(&'static str),
    /// A ready group has lost members. `usable` are the others.
    #[error("only {} of its {expected} members can be restored; the rest are gone or being deleted", usable.len())]
    Incomplete { usable: Vec<Key>, expected: usize },
}

impl Finding {
    /// The row in the manual.
    pub fn name(&self) -> Option<&'static str> {
        match self {
            Finding::Nothing => None,
            Finding::Wait(wait) => Some(wait.name()),
            Finding::Controller(_) => Some("Controller"),
            Finding::NoController(_) => Some("NoController"),
            Finding::Incomplete { .. } => Some("Incomplete"),
        }
    }

    /// The state to show for `subject`, whose status does not tell of lost members.
    pub fn state(&self, subject: &Record) -> &'static str {
        match self {
            Finding::Incomplete { .. } => "incomplete",
            _ => state_of(subject).into(),
        }
    }

    /// Puts a refused write in place of the wait for the driver that it causes. `event` is the content's latest.
    pub fn unless_refused(self, content: &Key, event: &str) -> Finding {
        match (&self, recognise(content, event)) {
            (Finding::Wait(wait), Some(refused @ Wait::Refused { .. })) if is_for_driver(wait) => {
                Finding::Wait(refused)
            }
            _ => self,
        }
    }
}

/// `event` is the message of the subject's latest event, if that is known.
pub fn explain(visibility: &Visibility, subject: &Record, event: Option<&str>) -> Finding {
    let finding = match subject {
        Record::Snapshot(snapshot) => of_snapshot(visibility, snapshot, event),
        Record::Content(content) => of_content(visibility, subject, content),
        _ => match visibility.ask(|view| decide(view, subject)).0 {
            Step::Wait(wait) => Finding::Wait(wait),
            _ => Finding::Nothing,
        },
    };
    let told = event.and_then(|event| recognise(subject.key(), event));
    let wait = match (finding, &told) {
        (Finding::Controller(_) | Finding::NoController(_), Some(refused @ Wait::Refused { .. })) => refused.clone(),
        (Finding::Wait(wait), _) => wait,
        (finding, _) => return finding,
    };
    Finding::Wait(match (&wait, told) {
        // The sidecar's own waits reach the other half as the content's error.
        (Wait::Failed { message, .. }, _) => recognise(subject.key(), message).unwrap_or(wait),
        (_, Some(cause @ (Wait::DriverDown(_) | Wait::NoNode(_) | Wait::Refused { .. }))) if is_for_driver(&wait) => {
            cause
        }
        _ => wait,
    })
}

/// Whether `wait` says only that the next move is the sidecar's or the driver's.
fn is_for_driver(wait: &Wait) -> bool {
    use Wait::*;
    matches!(wait, Sidecar { .. } | Cut { .. } | Readiness { .. } | Deletion { .. } | MemberIds { .. })
}

fn of_snapshot(visibility: &Visibility, snapshot: &Snapshot, event: Option<&str>) -> Finding {
    let key = visibility.ask(|view| content_key(view, snapshot)).0;
    let content = visibility.get::<Content>(&key).found().filter(|content| content.is_for(snapshot));
    let step = decide_if_seen(visibility, snapshot, &key);
    let meta = &snapshot.meta;
    match step {
        Some(Step::Done) if meta.is_terminating() => {
            Finding::Wait(Wait::Finalizers { content: meta.key.clone(), finalizers: meta.finalizers.to_vec() })
        }
        // Only the StorageClass tells these two apart, and the user may not have seen it.
        Some(Step::Wait(wait @ Wait::ClaimUnbound { .. })) => {
            Finding::Wait(reported(snapshot).filter(|it| matches!(it, Wait::FirstConsumer { .. })).unwrap_or(wait))
        }
        Some(Step::Wait(wait)) => Finding::Wait(wait),
        // Writes to a ready snapshot are bookkeeping, which another controller may never do.
        step if snapshot.is_ready() && !meta.is_terminating() => {
            let is_due = step != Some(Step::Done) && (step.is_some() || has_open_drill(snapshot));
            match event.and_then(|event| recognise(&meta.key, event)) {
                Some(refused @ Wait::Refused { .. }) if is_due => Finding::Wait(refused),
                _ => incomplete(visibility, snapshot).unwrap_or_else(|| drill(snapshot, content)),
            }
        }
        Some(Step::Write(writes)) => match unforeseeable(snapshot, content) {
            Some(wait) => Finding::Wait(wait),
            None => overdue(visibility, snapshot, content, writes.first().map_or("act", |write| write.purpose)),
        },
        _ => by_status(visibility, snapshot, key, event),
    }
}

/// The controller's next step, unless it rests on something that the user has not seen.
fn decide_if_seen(visibility: &Visibility, snapshot: &Snapshot, content: &Key) -> Option<Step> {
    let terminating = snapshot.meta.is_terminating();
    // A content shows in the status within a moment of being made, so there is none to miss.
    let is_new = snapshot.status.content.is_none() && !terminating && !matches!(snapshot.source, Source::Import(_));
    let harmless = |index_key: &IndexKey| {
        kind_of(index_key) == Kind::StorageClass || (is_new && *index_key == IndexKey::Object(content.clone()))
    };
    let attempt = |snapshot: Snapshot| {
        let (step, unseen) = visibility.ask(|view| decide(view, &Record::Snapshot(Box::new(snapshot))));
        // With our finalizers gone, its content no longer matters.
        let is_released = terminating && step == Step::Done;
        (is_released || unseen.iter().all(harmless)).then_some(step)
    };
    // A named class is checked first, but a fault in the claims stands whatever that class is like.
    let of_claims = || {
        attempt(Snapshot { class: None, ..snapshot.clone() }).filter(|step| {
            matches!(step, Step::Wait(wait) if is_new
                && !matches!(wait, Wait::NoDefaultClass { .. } | Wait::ManyDefaultClasses { .. }))
        })
    };
    attempt(snapshot.clone()).or_else(of_claims)
}

/// A reported wait that the objects alone do not show, and which therefore outranks a write that seems due.
fn unforeseeable(snapshot: &Snapshot, content: Option<&Content>) -> Option<Wait> {
    let troubled = content.filter(|content| !content.status.ready || content.meta.is_terminating());
    let failure = troubled.and_then(|content| {
        let message = content.status.error.as_ref()?.message.clone()?;
        Some(Wait::Failed { content: content.meta.key.clone(), message })
    });
    let at_run_time =
        |wait: &Wait| matches!(wait, Wait::SecretUnreadable { .. } | Wait::NoGroupSupport(_) | Wait::NoCommonNode(_));
    let before_content = content.is_none() && !snapshot.meta.is_terminating();
    failure.or_else(|| reported(snapshot).filter(|wait| before_content && at_run_time(wait)))
}

/// The most that can be said without the cluster-wide objects.
fn by_status(visibility: &Visibility, snapshot: &Snapshot, content: Key, event: Option<&str>) -> Finding {
    let (status, terminating) = (&snapshot.status, snapshot.meta.is_terminating());
    if terminating && let Some(wait) = obstacle(visibility, snapshot) {
        return Finding::Wait(wait);
    }
    let failed = status.error.as_ref().and_then(|error| error.time);
    let predates_deletion = failed.zip(snapshot.meta.deleted).is_some_and(|(failed, deleted)| failed < deleted);
    if let Some(message) = error(snapshot).filter(|_| !predates_deletion) {
        return Finding::Wait(Wait::Failed { content, message: message.clone() });
    }
    let phase = if terminating { "SnapshotDeletePending" } else { "SnapshotPending" };
    let told = event.and_then(|event| recognise(&snapshot.meta.key, event));
    let driver = SOME_DRIVER.into();
    Finding::Wait(match told.filter(|wait| wait.shown() == Shown::Normal(phase)) {
        Some(wait) => wait,
        None if status.content.is_none() => return overdue(visibility, snapshot, None, "report on it"),
        None if terminating => Wait::Deletion { content, driver },
        None if status.created.is_some() => Wait::Readiness { content, driver },
        None => Wait::Cut { content, driver },
    })
}

/// What holds a deletion up from within the namespace.
fn obstacle(visibility: &Visibility, snapshot: &Snapshot) -> Option<Wait> {
    let members: Vec<&Snapshot> = chain::members(visibility, snapshot);
    let group = visibility.ask(|view| delete::wait_for_group(view, snapshot)).0;
    let restores = || visibility.ask(|view| restores::wait(view, snapshot, members.iter().copied())).0;
    match group.and_then(|()| restores()) {
        Err(Step::Wait(wait)) => Some(wait),
        _ => None,
    }
}

fn of_content(visibility: &Visibility, subject: &Record, content: &Content) -> Finding {
    let (step, unseen) = visibility.ask(|view| decide(view, subject));
    let wait = match step {
        Step::Wait(wait) if unseen.is_empty() && !content.being_deleted => Some(wait),
        _ if content.meta.is_terminating() => Some(visibility.ask(|view| delete::wait_for_content(view, content)).0),
        _ => visibility.ask(|view| status::pending(view, content)).0,
    };
    wait.map_or(Finding::Nothing, Finding::Wait)
}

fn has_open_drill(snapshot: &Snapshot) -> bool {
    let answered = snapshot.drill_result.as_ref().filter(|it| it.phase != Phase::Running).map(|it| &it.request);
    snapshot.drill_request.as_ref().is_some_and(|request| answered != Some(request))
}

fn drill(snapshot: &Snapshot, content: Option<&Content>) -> Finding {
    let request = snapshot.drill_request.as_ref();
    let running =
        snapshot.drill_result.as_ref().filter(|it| it.phase == Phase::Running && Some(&it.request) == request);
    match (running, content) {
        (None, _) => Finding::Nothing,
        (Some(_), Some(content)) if content.drill.as_ref().map(|drill| &drill.request) != request => {
            Finding::Wait(Wait::DrillQueued)
        }
        (Some(_), _) => Finding::Wait(Wait::Drill),
    }
}

fn overdue(visibility: &Visibility, snapshot: &Snapshot, content: Option<&Content>, purpose: &'static str) -> Finding {
    let (meta, failed) = (&snapshot.meta, snapshot.status.error.as_ref().and_then(|error| error.time));
    let times = [meta.created, meta.deleted, failed, content.and_then(|content| content.meta.created)];
    let latest: Option<Time> = times.into_iter().flatten().max();
    if latest.is_some_and(|latest| visibility.now - latest > PROMPT) {
        Finding::NoController(purpose)
    } else {
        Finding::Controller(purpose)
    }
}

/// The message in `status.error`.
pub fn error(snapshot: &Snapshot) -> Option<&Str> {
    snapshot.status.error.as_ref()?.message.as_ref()
}

fn reported(snapshot: &Snapshot) -> Option<Wait> {
    recognise(&snapshot.meta.key, error(snapshot)?)
}
