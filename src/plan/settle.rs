//! How long a deletion tries to learn what an earlier create call has left on the storage.
//!
//! The count is kept in the memo, so a restart begins it again. That only ever makes a deletion try for longer.

use std::time::Duration;

use super::{Notice, Settings, View};
use crate::api::Content;
use crate::api::call::{Call, Outcome};

/// How often a deletion repeats a create call that has failed in a way that may leave a snapshot behind.
const REPLAYS: u32 = 3;

/// What the driver has answered since a content's deletion began.
#[derive(Clone, Copy, Debug, Default)]
pub struct Settling {
    /// How many create calls have failed.
    pub(super) failed_creates: u32,
    /// For how long the driver has been answering without the deletion coming to an end.
    elapsed: Duration,
    /// When it last answered, unless it has been down or silent since.
    last_answer: Option<Duration>,
}

impl Settling {
    /// Takes in the outcome of a call. `clock` never goes back.
    pub fn count(&mut self, call: &Call, outcome: &Outcome, clock: Duration) {
        let is_answer = !matches!(outcome, Err(failure) if !failure.answered);
        let earlier = std::mem::replace(&mut self.last_answer, is_answer.then_some(clock)).filter(|_| is_answer);
        self.elapsed += earlier.map_or(Duration::ZERO, |earlier| clock.saturating_sub(earlier));
        if is_answer && outcome.is_err() && matches!(call, Call::Create { .. }) {
            self.failed_creates = self.failed_creates.saturating_add(1);
        }
    }

    /// Notes that the connection to the driver was lost, so that the time until its next answer does not count.
    pub fn interrupt(&mut self) {
        self.last_answer = None;
    }

    /// What is left of `--settle-timeout`, if there is a limit.
    pub(super) fn remaining(&self, settings: &Settings) -> Option<Duration> {
        Some(settings.settle_timeout?.saturating_sub(self.elapsed))
    }
}

/// Whether the deletion of `content` has begun: its snapshot no longer needs it.
pub fn has_begun(content: &Content) -> bool {
    content.being_deleted || (content.meta.is_terminating() && content.snapshot_uid.is_none())
}

/// Whether the driver has answered this deletion's calls for all of `--settle-timeout`.
pub(super) fn has_timed_out(view: &View) -> bool {
    view.memo().settling.and_then(|it| it.remaining(view.at.settings)).is_some_and(|left| left.is_zero())
}

/// Whether this deletion has repeated the create call often enough to give up on a snapshot that only may exist.
pub(super) fn is_out_of_replays(view: &View) -> bool {
    view.memo().settling.is_some_and(|it| it.failed_creates >= REPLAYS) || has_timed_out(view)
}

/// The Warning for letting `content` go although `what`, such as "a snapshot named x", may be on the storage.
pub(super) fn warning(content: &Content, what: &str) -> Notice {
    let message = format!(
        "{what} may be left on the storage: driver {} did not say whether it made one, and the deletion went ahead",
        content.driver
    );
    Notice::warning(&content.meta, Notice::UNSETTLED, message)
}
