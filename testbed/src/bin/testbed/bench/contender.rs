//! The implementations that the benchmark compares.

use testbed::Role;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Contender {
    /// A plain client that makes only the writes that the protocol needs
    Floor,
    /// snapwarden standalone
    Standalone,
    /// snapwarden controller and snapwarden sidecar
    Split,
    /// external-snapshotter with a higher rate limit and more workers
    UpstreamTuned,
    /// external-snapshotter with its defaults
    Upstream,
}

impl Contender {
    pub fn label(self) -> &'static str {
        match self {
            Self::Floor => "floor",
            Self::Standalone => "standalone",
            Self::Split => "split",
            Self::UpstreamTuned => "upstream, tuned",
            Self::Upstream => "upstream, default",
        }
    }

    pub fn is_upstream(self) -> bool {
        matches!(self, Self::Upstream | Self::UpstreamTuned)
    }

    /// Upstream limits itself to five requests a second by default.
    pub fn is_throttled(self) -> bool {
        self == Self::Upstream
    }

    /// The contender runs one process for each role.
    pub fn roles(self) -> &'static [Role] {
        match self {
            Self::Floor | Self::Standalone => &[Role::Standalone],
            Self::Split | Self::UpstreamTuned | Self::Upstream => &[Role::Controller, Role::Sidecar],
        }
    }
}
