//! Carries out what `plan` decides.
//!
//! The [`Machine`] holds all state and does no I/O: it is told what has happened and answers with [`Effect`]s.
//! The server connects it to the API server, the driver and the clock; the simulator connects it to models of them.
//!
//! kube's `Controller` and `Store` do not fit. They have no indexes, priorities or fairness between namespaces, a write's
//! response cannot go into the `Store`, and they run on the real clock, which the simulator cannot drive.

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
pub use metrics::{Counts, Metrics};
pub use queue::Queue;
pub use snapwarden_model::ApiError;
