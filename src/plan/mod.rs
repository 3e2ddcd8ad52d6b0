//! Every decision, as pure functions from what is known to the next step. No I/O, no clock, no `async`.
//!
//! A rule is a list of early returns: each `?` leaves with the step that must come first. Planning again after a
//! step has landed never repeats it.
//!
//! | To learn why… | Read |
//! |---|---|
//! | a snapshot gets no content | [`sources`], [`classes`], [`start`] |
//! | a snapshot is not ready | [`snapshot`], [`cut`], [`doubt`], [`inspect`], [`members`] |
//! | a snapshot is not deleted | [`delete`] and [`restores`], then [`erase`] |
//! | a claim is held | [`claim`] |

mod answer;
mod calling;
mod claim;
mod classes;
mod content;
mod cut;
mod delete;
mod doubt;
mod drill;
mod erase;
pub(crate) mod explain;
mod inspect;
mod members;
mod memo;
mod mirror;
mod node_label;
mod ownership;
mod parameters;
mod patch;
mod pause;
mod report;
pub(crate) mod restore;
mod restores;
mod room;
mod settings;
mod settle;
mod sharing;
mod sight;
mod snapshot;
mod sources;
mod start;
mod step;
mod view;
mod wait;

pub use content::is_abandoned;
pub use doubt::judge;
pub use memo::{Answer, Attempt, Diagnosis, Evidence, Memo, Memos, SecretState};
pub use ownership::{Ours, our_snapshot};
pub use parameters::BadParameters;
pub use pause::pause;
pub use report::{State, notice_of_refusal, notice_of_wait, state, state_of, unfinished_since};
pub use settings::{Drills, Placement, Role, Settings};
pub use settle::{Settling, has_begun as deletion_has_begun};
pub use sight::{Sight, Survey, kind_of};
pub use snapshot::content_key;
pub use step::{Action, Note, Notice, Order, Selection, Step, Write};
pub use view::{Situation, View};
pub use wait::{Shown, Wait};

use crate::api::Record;

/// The next step for `subject`, which includes showing a wait that the user must act on.
pub fn next(view: &View, subject: &Record) -> Step {
    match decide(view, subject) {
        Step::Wait(wait) => report::show(view, subject, &wait).map_or(Step::Wait(wait), Step::from),
        step => step,
    }
}

/// What `subject` needs. `why` asks this too.
pub fn decide(view: &View, subject: &Record) -> Step {
    let flow = match subject {
        Record::Snapshot(snapshot) => snapshot::plan(view, snapshot),
        Record::Content(content) => content::plan(view, content),
        Record::Claim(claim) => claim::plan(view, claim),
        Record::Unreadable(it) => {
            Err(Wait::Unreadable { object: it.meta.key.clone(), reason: it.reason.clone() }.into())
        }
        Record::Class(_) | Record::Volume(_) | Record::StorageClass(_) | Record::Node(_) => Ok(()),
    };
    // The rules take an unreadable object for a missing one, so nothing that they conclude after meeting one stands.
    view.unreadable().map(Step::Wait).or(flow.err()).unwrap_or(Step::Done)
}

/// Whether `record` can ever need a step as it stands. The others are only looked at.
pub fn is_subject(record: &Record) -> bool {
    match record {
        Record::Snapshot(_) | Record::Content(_) | Record::Unreadable(_) => true,
        Record::Claim(claim) => claim.is_held(),
        Record::Class(_) | Record::Volume(_) | Record::StorageClass(_) | Record::Node(_) => false,
    }
}

#[cfg(test)]
mod tests;
