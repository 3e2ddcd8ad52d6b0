//! The kinds of trial that `--measures` selects.

use super::contender::Contender;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Measure {
    /// Idle memory, and the time that one snapshot takes
    Quiet,
    /// Creates and deletes per second, CPU per snapshot, and fairness between namespaces
    Burst,
    /// API requests per snapshot
    Requests,
    /// Memory, restart and CPU per snapshot among many finished snapshots
    Scale,
}

impl Measure {
    /// A rate-limited trial spends minutes waiting for the contender's own limit, so several can share the machine.
    pub fn is_rate_limited(self, contender: Contender) -> bool {
        contender.is_throttled() && matches!(self, Self::Burst | Self::Requests)
    }
}
