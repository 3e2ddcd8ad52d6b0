//! What the controller does with snapshots and groups.

mod cost;
mod create;
mod delete;
mod drills;
mod groups;
mod import;
mod limits;
mod migration;
mod refusals;
