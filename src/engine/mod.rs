//! Carries out what `plan` decides.

mod config;

pub use config::Config;
