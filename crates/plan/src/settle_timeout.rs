//! For how long a deletion tries to learn what an earlier create call has left on the storage: `--settle-timeout`.
//!
//! The count is kept in memory, so a restart begins it again. That only ever makes a deletion try for longer.

use snapwarden_model::Content;

use super::types::{Event, View};

/// How many repeats of a failed create call a VolumeSnapshot waits for.
const REPLAYS: u32 = 3;
/// How often a deletion tries to list the snapshots of its volumes.
const LISTS: u32 = 3;

/// Whether the driver has answered this deletion's calls for all of `--settle-timeout`.
pub(super) fn has_timed_out(view: &View) -> bool {
    view.memo().csi.settling.and_then(|it| it.remaining(view.at.settings)).is_some_and(|left| left.is_zero())
}

/// Whether this deletion has repeated the create call often enough to stop holding up its snapshot.
pub(super) fn is_out_of_first_replays(view: &View) -> bool {
    view.memo().csi.settling.is_some_and(|it| it.failed_replays >= REPLAYS) || has_timed_out(view)
}

pub(super) fn is_out_of_lists(view: &View) -> bool {
    view.memo().csi.settling.is_some_and(|it| it.failed_lists >= LISTS)
}

/// The Warning for letting `content` go although `what`, such as "a snapshot named x", may be on the storage.
pub(super) fn warning(content: &Content, what: &str) -> Event {
    let message = format!(
        "{what} may be left on the storage: driver {} did not say whether it made one, and the deletion went ahead",
        content.driver
    );
    Event::warning(&content.meta, Event::UNSETTLED, message)
}
