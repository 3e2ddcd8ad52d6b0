//! The types that all rules share. They import no rule.

mod bad_parameters;
mod gauges;
mod memo;
pub(super) mod patch;
mod settings;
mod settling;
mod step;
mod view;
mod wait;

pub use bad_parameters::BadParameters;
pub(super) use bad_parameters::MAX_PARAMETER_BYTES;
pub use gauges::ScheduleGauges;
pub use memo::{CallResult, Evidence, FailedWrite, Fetched, Memo, Memos, SecretState, ShownError};
pub(super) use patch::{Draft, Patch, encode, seconds};
pub use settings::{Drills, Placement, Role, Settings};
pub use settling::Settling;
pub use step::{Action, Attempt, CallRequest, Event, MAX_REQUESTS, MemoUpdate, Selection, Step, Write};
pub(super) use step::{Flow, first};
pub use view::{Context, View};
pub(super) use wait::{FOREIGN_RESTORE_LIMIT, some_of};
pub use wait::{Shown, Wait, WaitName};
