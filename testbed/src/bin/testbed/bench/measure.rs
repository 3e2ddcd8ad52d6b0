//! The kinds of trial that `--measures` selects.

use super::contender::Contender;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Measure {
    /// Idle memory, and the time that one snapshot takes
    Quiet,
    /// Creates and deletes per second, CPU per snapshot, and fairness between namespaces
    Burst,
    /// Creates per second with a driver that takes 2 s for each call
    SlowDriver,
    /// The time that a large group takes
    Group,
    /// API requests per snapshot
    Requests,
    /// Restart, takeover, memory and CPU per snapshot among many finished snapshots
    Scale,
    /// Restart, memory and CPU per snapshot among five times as many
    LargeScale,
}

impl Measure {
    /// The floor knows no groups. Default upstream is the same code as tuned, and would only show its rate limit again.
    pub fn applies_to(self, contender: Contender) -> bool {
        match self {
            Self::Quiet | Self::Burst | Self::Requests => true,
            Self::Group => contender != Contender::Floor && !contender.is_throttled(),
            Self::SlowDriver | Self::Scale | Self::LargeScale => !contender.is_throttled(),
        }
    }

    /// Requests are counted, not timed, so one run is enough for them.
    pub fn runs(self, asked: usize) -> usize {
        if self == Self::Requests { 1 } else { asked }
    }

    /// A rate-limited trial spends minutes waiting for the contender's own limit, so several can share the machine.
    pub fn is_rate_limited(self, contender: Contender) -> bool {
        contender.is_throttled() && matches!(self, Self::Burst | Self::Requests)
    }
}
