//! Carries out what `plan` decides.
//!
//! The [`Machine`] holds all state and does no I/O: it is told what has happened and answers with [`Effect`]s.
//! [`run`] connects it to the API server, the driver and the clock; the simulator connects it to models of them.

mod call_slots;
mod config;
mod effect;
mod events;
mod machine;
mod metrics;
mod operations;
mod queue;
mod requests;
mod runner;
mod schedule_metrics;
mod standby;
mod watches;

pub use config::Config;
pub use effect::{ApiError, Effect, Request, RequestId};
pub use machine::Machine;
pub use metrics::Metrics;
pub(crate) use requests::read_secret;
pub(crate) use runner::{Parts, run};
pub(crate) use standby::Standby;
