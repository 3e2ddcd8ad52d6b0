//! Every decision, as pure functions from what is known to the next step. No I/O, no clock, no `async`.
//!
//! A rule is a list of early returns: each `?` leaves with the step that must come first. Planning again after a
//! step has landed never repeats it.
//!
//! | Question | File |
//! |---|---|
//! | Which process plans a kind, and what does it watch? | `planner.rs`, `watches.rs` |
//! | What goes on while the first lists are still arriving? | `listing.rs` |
//! | Which class does a snapshot get, and which is the default? | `resolve/class.rs` |
//! | Why does a snapshot have no content? | `snapshot/create.rs` |
//! | When is CreateSnapshot called? | `content/create.rs` |
//! | Why is a snapshot still terminating? | `snapshot/delete.rs` |
//! | When is DeleteSnapshot called? | `content/delete.rs` |
//! | Why does a content outlive its snapshot? | `content/search.rs` |
//! | When does a content enter the recycle bin, and leave it? | `recycle_bin/mod.rs` |
//! | When does a clone's copy go? | `content/copy.rs` |
//! | Why does a PVC have our finalizer? | `pvc_finalizer.rs` |
//! | Which data is this a snapshot of? | `lineage.rs` |
//! | Is this snapshot in use? | `usage.rs` |
//! | May the operator run this spec's hooks, checks or restart? | `rights.rs` |
//! | When does a schedule make or delete a snapshot? | `schedule/mod.rs` |
//! | When is a pod frozen, and thawed? | `freeze/mod.rs` |
//! | What PVC does a snapshot become, and is that safe? | `restore/mod.rs` |
//! | How does a pod get a temporary copy of a snapshot? | `job/mod.rs` |
//! | Is a snapshot's data good? | `check/mod.rs` |
//! | How does a rollback replace a PVC? | `rollback/mod.rs` |

mod annotation_limit;
pub mod check;
mod content;
mod csi_call;
mod drill;
pub mod freeze;
pub mod import;
pub mod job;
pub mod leftover;
pub mod lineage;
pub mod listing;
pub mod metrics;
mod planner;
mod pvc_finalizer;
pub mod recycle_bin;
mod report;
pub mod resolve;
pub mod restore;
pub mod rights;
pub mod rollback;
pub mod schedule;
mod settle_timeout;
pub mod snapshot;
mod types;
mod usage;
mod watches;

pub use content::retry_interval::retry_interval;
pub use content::validate::validate_reply;
pub use planner::{Planner, drops_unsent_writes, goes_on_without, is_abandoned, is_subject, is_urgent, namespace_of};
pub use report::{State, event_for_refusal, event_for_wait, state, state_of, unfinished_since};
pub use resolve::binding::content_key;
pub use resolve::ownership::{Ours, our_snapshot};
use snapwarden_model::Record;
pub use types::{
    Action, BadParameters, CallRequest, CallResult, Context, Drills, Event, EventCounter, Exec, ExecEnd, ExecResult,
    FailedWrite, Fetched, Footprint, Gauge, Histogram, Input, MAX_REQUESTS, Memo, MemoUpdate, Memos, Placement, Pool,
    Preconditions, Priority, Role, Sample, SecretState, Settings, SharedLists, Shown, Stage, Step, View, Wait,
    WaitName, Write,
};
pub use watches::Watches;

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
        Record::Unreadable(it) => {
            Err(Wait::Unreadable { object: it.meta.key.clone(), reason: it.reason.clone() }.into())
        }
        _ => (Planner::of(subject.key().kind).rules)(view, subject),
    };
    view.blind_spot().map(Step::Wait).or(flow.err()).unwrap_or(Step::Done)
}

#[cfg(test)]
mod tests;
