//! Restore drills: make a scratch volume from a snapshot, have the driver vouch for it, and delete it.
//!
//! A tenant's annotation only asks for a drill. All that is sent to the driver comes from the content, the
//! StorageClass and the driver's own replies.

mod hazard;
pub(super) mod request;
pub(super) mod run;
mod volume;

/// How many calls of one drill may fail in a way that could pass before the drill does.
const MAX_FAILURES: u32 = 5;
