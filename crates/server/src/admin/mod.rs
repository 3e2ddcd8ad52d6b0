//! What the process serves about itself: metrics and probes.

pub mod health;
pub mod http;
pub mod metrics;
