//! How the engine is set up. All but `groups` and the role may change while it runs.

use std::time::Duration;

use snapwarden_plan::{Role, Settings};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Config {
    pub settings: Settings,
    /// Whether to serve group snapshots, where the cluster has them.
    pub groups: bool,
    /// The deadline of one CSI call.
    pub timeout: Duration,
    /// The pause after a first failed call. It doubles up to `retry_max`.
    pub retry_start: Duration,
    pub retry_max: Duration,
    /// How often every object is planned again although nothing has changed. Zero is never.
    pub resync: Duration,
    /// How many CSI calls may be in flight.
    pub max_calls: usize,
    /// How many API requests may be in flight, watches and events aside.
    pub max_requests: usize,
}

impl Config {
    /// The configuration of `role` when no flag is given.
    pub fn new(role: Role) -> Config {
        Config {
            settings: Settings::new(role),
            groups: true,
            timeout: Duration::from_secs(60),
            retry_start: Duration::from_secs(1),
            retry_max: Duration::from_secs(300),
            resync: Duration::from_secs(900),
            max_calls: 64,
            max_requests: 32,
        }
    }
}
