//! Every decision, as pure functions from what is known to the next step. No I/O, no clock, no `async`.
//!
//! A rule is a list of early returns: each `?` leaves with the step that must come first. Planning again after a
//! step has landed never repeats it.
//!
//! | Question | File |
//! |---|---|
//! | Which class does a snapshot get, and which is the default? | `resolve/class.rs` |
//! | Why does a snapshot have no content? | `snapshot/create.rs` |
//! | When is CreateSnapshot called? | `content/create.rs` |
//! | Why is a snapshot still terminating? | `snapshot/delete.rs` |
//! | When is DeleteSnapshot called? | `content/delete.rs` |
//! | Why does a PVC have our finalizer? | `pvc_finalizer.rs` |
//! | Which data is this a snapshot of? | `lineage.rs` |
//! | Is this snapshot in use? | `usage.rs` |
//! | When does a schedule make or delete a snapshot? | `schedule/mod.rs` |
//! | How does a rollback replace a PVC? | `rollback/mod.rs` |

mod annotation_limit;
mod content;
mod csi_call;
mod drill;
pub mod lineage;
mod pvc_finalizer;
mod report;
pub mod resolve;
pub mod restore;
pub mod rollback;
pub mod schedule;
mod settle_timeout;
pub mod snapshot;
mod types;
pub mod usage;

pub use content::is_abandoned;
pub use content::retry_interval::retry_interval;
pub use content::validate::validate_reply;
pub use report::{State, event_for_refusal, event_for_wait, state, state_of, unfinished_since};
pub use resolve::binding::content_key;
pub use resolve::ownership::{Ours, our_snapshot};
pub use settle_timeout::has_begun as deletion_has_begun;
use snapwarden_model::{Kind, Record};
pub use types::{
    Action, Attempt, BadParameters, CallRequest, CallResult, Context, Drills, Event, Evidence, FailedWrite, Fetched,
    MAX_REQUESTS, Memo, MemoUpdate, Memos, Placement, Role, ScheduleGauges, SecretState, Selection, Settings, Settling,
    Shown, ShownError, Step, View, Wait, WaitName, Write,
};

/// The next step for `subject`, which includes showing a wait that the user must act on.
pub fn next(view: &View, subject: &Record) -> Step {
    match decide(view, subject) {
        Step::Wait(wait) => match (report::show(view, subject, &wait), view.deadline()) {
            (Some(write), _) => write.into(),
            (None, Some(time)) => Step::WaitUntil(time, Some(Box::new(wait))),
            (None, None) => Step::Wait(wait),
        },
        Step::Done => view.deadline().map_or(Step::Done, |time| Step::WaitUntil(time, None)),
        step => step,
    }
}

/// What `subject` needs. `why` asks this too.
pub fn decide(view: &View, subject: &Record) -> Step {
    let flow = match subject {
        Record::Snapshot(snapshot) => snapshot::plan(view, snapshot),
        Record::Content(content) => content::plan(view, content),
        Record::Pvc(pvc) => pvc_finalizer::plan(view, pvc),
        Record::Schedule(schedule) => schedule::plan(view, schedule),
        Record::Rollback(it) => rollback::plan(view, it),
        Record::Pv(pv) => rollback::plan_orphan(view, pv),
        Record::Unreadable(it) => {
            Err(Wait::Unreadable { object: it.meta.key.clone(), reason: it.reason.clone() }.into())
        }
        _ => Ok(()),
    };
    // The rules take an unreadable object for a missing one, so nothing that they conclude after meeting one stands.
    view.unreadable().map(Step::Wait).or(flow.err()).unwrap_or(Step::Done)
}

/// Whether a process in `role` plans `record` as it stands. It only looks at the others.
pub fn is_subject(role: Role, record: &Record) -> bool {
    let is_for_the_operator = matches!(record.key().kind, Kind::Schedule(_) | Kind::Rollback)
        || matches!(record, Record::Pv(pv) if pv.swap.is_some());
    match record {
        _ if role == Role::Operator || is_for_the_operator => role == Role::Operator && is_for_the_operator,
        Record::Snapshot(_) | Record::Content(_) | Record::Unreadable(_) => true,
        Record::Pvc(pvc) => pvc.has_our_finalizer(),
        _ => false,
    }
}

#[cfg(test)]
mod tests;
