//! The real programs on a real control plane, one module for each topic.

mod common;
mod crds;
mod guides;
mod kubectl;
mod manifests;
mod process;
mod rollback;
mod schedules;
mod snapshots;
mod upgrade;
mod webhook;
