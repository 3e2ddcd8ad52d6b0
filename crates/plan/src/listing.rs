//! What goes on while the first lists of snapshots and contents are still arriving, which takes seconds in a large cluster.
//!
//! A watch beside each list shows what has changed lately. Taking a snapshot of a PVC needs no other snapshot or content, so
//! it goes ahead. Everything else waits for the lists, and above all every deletion.

use jiff::SignedDuration;
use snapwarden_model::call::{Call, Outcome, Reply};
use snapwarden_model::record::{content, snapshot};
use snapwarden_model::{Content, Family, Key, Kind, Record, Snapshot, Str, Time, names};

use crate::content::validate;
use crate::report;
use crate::resolve::binding;
use crate::types::{Action, Event, Flow, Role, Step, View};

/// Many drivers give a snapshot's time in whole seconds.
const ROUNDING: SignedDuration = SignedDuration::from_secs(1);

/// Whether a process in `role` watches `kind` while it lists it.
pub fn is_watched_early(role: Role, kind: Kind) -> bool {
    role != Role::Operator && matches!(kind, Kind::Snapshot(Family::Single) | Kind::Content(Family::Single))
}

/// Whether `subject` is a snapshot of a PVC that is being taken, or its content.
pub fn goes_ahead(subject: &Record) -> bool {
    match subject {
        Record::Snapshot(it) => {
            // Only its content tells whether a snapshot with such a name is a group's member.
            let may_be_member: bool = names::content_of_member(&it.meta.key.name).is_some();
            let is_of_a_pvc: bool = matches!(it.source, snapshot::Source::Pvc(_)) && !may_be_member;
            is_of_a_pvc && !it.is_ready() && !it.meta.is_terminating()
        }
        Record::Content(it) => {
            let is_of_a_pvc: bool = it.family == Family::Single && matches!(it.source, content::Source::Volumes(_));
            is_of_a_pvc && (!it.status.ready || it.being_created) && !it.being_deleted && !it.meta.is_terminating()
        }
        _ => false,
    }
}

/// The next step for `subject`, or `None` if it has to wait for the lists.
pub fn next(view: &View, subject: &Record) -> Option<Step> {
    if !goes_ahead(subject) || has_no_live_snapshot(view, subject) {
        return None;
    }
    let step: Step = catch_up(view, subject).err().unwrap_or_else(|| crate::next(view, subject));
    (!view.has_searched_partial() && !deletes(&step)).then_some(step)
}

/// Whether the subject is known to be more than the past, which the watch beside a list starts with.
pub fn is_confirmed(view: &View) -> bool {
    view.memo().reads.was_confirmed
}

/// Whether the outcome of a call that was sent at `sent` can be validated before all contents are listed.
///
/// A handle that another content has must be refused. No other content can have the handle of a snapshot that was cut
/// during this very call, under a name that holds the whole uid. Any other reply waits for the list.
pub fn can_validate(content: &Content, call: &Call, outcome: &Outcome, sent: Time) -> bool {
    let (Call::CreateSnapshot { name, .. }, Ok(Reply::Snapshot(snapshot))) = (call, outcome) else { return true };
    let is_unique: bool = content.snapshot_uid.as_ref().is_some_and(|uid| name.ends_with(&**uid));
    let is_new: bool = snapshot.created.is_some_and(|created| sent.duration_since(created) < ROUNDING);
    content.status.handle.is_some() || (is_unique && is_new)
}

/// The warning for a content whose reply was validated early, if the whole list shows that the driver has dated an older
/// snapshot as new. `content/shared_handle.rs` keeps the deletion of either content from harming the other.
pub fn warn_of_shared_handle(view: &View, content: &Content, handle: &Str) -> Option<Event> {
    let holders: Vec<&Content> = validate::holders(view, content, Family::Single, handle);
    let other: &Key = holders.iter().map(|it| &it.meta.key).find(|key| **key != content.meta.key)?;
    let message: String = format!(
        "the driver answered with snapshot {handle} as a new one, but it belongs to {other}: {} may hold older data",
        content.snapshot
    );
    Some(Event::warning(&content.meta, report::failure_reason(content), message))
}

/// A controller decides on the deletion of a content whose snapshot is going or missing.
fn has_no_live_snapshot(view: &View, subject: &Record) -> bool {
    let Record::Content(content) = subject else { return false };
    let is_live = |snapshot: &Snapshot| content.is_for(snapshot) && !snapshot.meta.is_terminating();
    view.at.settings.role.is_controller() && !view.get::<Snapshot>(&content.snapshot).is_some_and(is_live)
}

/// The watch starts in the past, so the subject may be long finished or gone. And a snapshot that a controller has touched
/// may have a content that has yet to be listed, or whose error is long over.
fn catch_up(view: &View, subject: &Record) -> Flow {
    if !is_confirmed(view) {
        view.confirm(subject.meta())?;
    }
    let Record::Snapshot(snapshot) = subject else { return Ok(()) };
    let key: Key = binding::content_key(view, snapshot);
    let is_untouched: bool = snapshot.meta.finalizers.is_empty() && snapshot.status.content.is_none();
    let is_doubtful: bool = view.get::<Content>(&key).map_or(!is_untouched, |content| content.status.error.is_some());
    if is_doubtful { view.reread([key]) } else { Ok(()) }
}

fn deletes(step: &Step) -> bool {
    match step {
        Step::Write(writes) => writes.iter().any(|write| write.action == Action::Delete),
        Step::Call(request) => !matches!(request.call, Call::CreateSnapshot { .. }),
        _ => false,
    }
}
