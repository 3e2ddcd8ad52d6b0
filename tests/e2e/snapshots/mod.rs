//! What the controller does with snapshots and groups.

mod cost;
mod create;
mod delete;
mod drills;
mod events;
mod groups;
mod habits;
mod import;
mod limits;
mod migration;
mod refusals;
mod search;
mod shared_handles;
