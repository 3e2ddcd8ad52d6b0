//! How a wait reaches the user: in `status.error`, in an event, and in the state that gauges and listings show.

use snapwarden_model::record::snapshot::Source;
use snapwarden_model::wire::StatusError;
use snapwarden_model::{Content, Kind, Record, Snapshot, Time};

use super::planner::Planner;
use super::types::{Action, Event, MemoUpdate, Patch, Role, Shown, View, Wait, WaitName, Write};

/// Puts a wait that the user must act on into the status.
///
/// Another error is replaced only once for each diagnosis of ours, so that two controllers that word it differently do
/// not take turns for ever.
pub(super) fn show(view: &View, subject: &Record, wait: &Wait) -> Option<Write> {
    // A snapshot's status belongs to its controller.
    if view.at.settings.role == Role::Operator {
        return None;
    }
    let meta = subject.meta();
    let Shown::Error(reason) = wait.shown() else { return None };
    let (error, reason) = match subject {
        Record::Snapshot(snapshot) => (&snapshot.status.error, reason_on(snapshot, wait).unwrap_or(reason)),
        Record::Content(content) => (&content.status.error, failure_reason(content)),
        _ => return None,
    };
    let message = wait.message();
    let was_written =
        view.memo().status.shown_error.as_ref().is_some_and(|ours| ours.written && *ours.message == message);
    if !view.is_overdue(wait) || says(error, &message) || (error.is_some() && was_written) {
        return None;
    }
    let patch =
        Patch::of(meta).error(&message, view.at.now).when(!meta.is_terminating(), |it| it.status("readyToUse", false));
    let event = Event::warning(meta, reason, &message);
    Some(patch.to("show an error")?.with_events([event]).with_memo_update(MemoUpdate::ErrorWritten(message.into())))
}

/// Two waits have another reason when they are met later, or from the other side.
fn reason_on(snapshot: &Snapshot, wait: &Wait) -> Option<&'static str> {
    match (wait, &snapshot.source) {
        (Wait::ContentMisbound(_), _) if snapshot.is_ready() => Some("SnapshotMisbound"),
        (Wait::ContentMismatch(_), Source::Pvc(_) | Source::Selector(_)) => Some("SnapshotHandleSet"),
        _ => None,
    }
}

/// The event for a wait that has just outlasted its grace period, unless the status shows it.
pub fn event_for_wait(subject: &Record, wait: &Wait) -> Option<Event> {
    match (wait.shown(), subject) {
        (Shown::Warning(reason), _) | (Shown::Error(reason), Record::Unreadable(_)) => {
            Some(Event::warning(subject.meta(), reason, wait.message()))
        }
        (Shown::Normal(reason), _) => Some(Event::normal(subject.meta(), reason, wait.message())),
        (Shown::Error(_) | Shown::Elsewhere, _) => None,
    }
}

/// The reason of the event for an error on `content`.
pub(super) fn failure_reason(content: &Content) -> &'static str {
    if content.meta.is_terminating() && content.being_deleted {
        "SnapshotDeleteError"
    } else if content.is_import() || content.status.handle.is_some() {
        "SnapshotContentCheckandUpdateFailed"
    } else {
        "SnapshotCreationFailed"
    }
}

/// Whether `error` has this message. The same text without the wait's name counts too: an older release wrote it, and
/// rewriting it would reset the error's time and raise its Warning again.
pub(super) fn says(error: &Option<StatusError>, message: &str) -> bool {
    let stored = error.as_ref().and_then(|error| error.message.as_deref());
    stored == Some(message) || WaitName::split(message).is_some_and(|(_, text)| stored == Some(text))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum State {
    Pending,
    Ready,
    Failed,
    Deleting,
}

pub fn state(snapshot: &Snapshot) -> State {
    if snapshot.meta.is_terminating() {
        State::Deleting
    } else if snapshot.is_ready() {
        State::Ready
    } else if snapshot.status.error.is_some() {
        State::Failed
    } else {
        State::Pending
    }
}

/// Likewise for a content, or for an object that does not decode.
pub fn state_of(record: &Record) -> State {
    match record {
        Record::Snapshot(snapshot) => state(snapshot),
        _ if record.meta().is_terminating() => State::Deleting,
        Record::Content(content) if content.status.ready => State::Ready,
        Record::Content(content) if content.status.error.is_none() => State::Pending,
        _ => State::Failed,
    }
}

/// When the work that `subject` is in the middle of began, as far as the object itself tells.
pub fn unfinished_since(subject: &Record) -> Option<Time> {
    let Record::Snapshot(snapshot) = subject else { return None };
    let failed = snapshot.status.error.as_ref().and_then(|error| error.time);
    snapshot.meta.deleted.or(failed.or(snapshot.meta.created).filter(|_| !snapshot.is_ready()))
}

/// The event for a write that the API server refuses. Backup tools give up on `status.error`, so it never goes there.
pub fn event_for_refusal(subject: &Record, write: &Write, wait: &Wait) -> Event {
    let warning = |reason: &str| Event::warning(subject.meta(), reason, wait.message());
    if let Some(reason) = Planner::of(subject.key().kind).refusal_reason {
        return warning(reason);
    }
    let reason = match (write.key.kind, write.action) {
        (Kind::Job | Kind::NetworkPolicy | Kind::Pod, _) => "CheckRefused",
        (Kind::Pvc, _) => "ErrorPVCFinalizer",
        (_, Action::Create) => "CreateSnapshotContentFailed",
        (Kind::Content(_), Action::Delete) => "SnapshotContentObjectDeleteError",
        // What a group fails to delete is a single snapshot, and the reason says so.
        (_, Action::Delete) => return Event { reason: "SnapshotDeleteError".into(), ..warning("") },
        (_, Action::PatchStatus) => "SnapshotStatusUpdateFailed",
        (_, Action::Patch | Action::Scale | Action::Replace) => "SnapshotFinalizerError",
    };
    warning(reason)
}
