//! snapwarden turns Kubernetes VolumeSnapshots and VolumeGroupSnapshots into CSI calls.
//!
//! This library exists for the package's own programs and tests. All of it is hidden, and may change in any release.
//! `docs/architecture.md` lists what is stable.

#[doc(hidden)]
pub mod api;
mod backoff;
#[doc(hidden)]
pub mod cache;
#[doc(hidden)]
pub mod csi;
mod diagnose;
#[doc(hidden)]
pub mod engine;
#[doc(hidden)]
pub mod kubectl;
#[doc(hidden)]
pub mod plan;
mod process;
mod rest;
mod webhook;

#[doc(hidden)]
pub use process::main;
