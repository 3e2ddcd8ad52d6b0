//! snapwarden turns Kubernetes VolumeSnapshots and VolumeGroupSnapshots into CSI calls.
//!
//! This library exists for the package's own programs and tests. Its modules are hidden and may change in any
//! release; what is stable is the command line, the configuration file, the metrics and the objects.

#[doc(hidden)]
pub mod api;
#[doc(hidden)]
pub mod cache;
#[doc(hidden)]
pub mod csi;
#[doc(hidden)]
pub mod engine;
pub mod kubectl;
#[doc(hidden)]
pub mod plan;
mod process;
#[doc(hidden)]
pub mod webhook;

pub use process::main;
