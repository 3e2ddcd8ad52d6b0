//! Carries out what `plan` decides.
//!
//! The [`Machine`] holds all state and does no I/O: it is told what has happened and answers with [`Effect`]s.
//! The server connects it to the API server, the driver and the clock; the simulator connects it to models of them.

mod call_slots;
mod config;
mod declared_metrics;
mod effect;
mod machine;
mod metrics;
mod operations;
mod queue;

pub use config::Config;
pub use effect::{Effect, Request, RequestId};
pub use machine::Machine;
pub use metrics::Metrics;
pub use queue::Queue;
pub use snapwarden_model::ApiError;
