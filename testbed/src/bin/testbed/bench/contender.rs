//! Who is measured, and with which command lines.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use testbed::{Role, built};

use super::Options;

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

pub const TUNING: [&str; 3] = ["--kube-api-qps=500", "--kube-api-burst=500", "--worker-threads=50"];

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

    /// Whether it keeps itself to five requests a second.
    pub fn is_throttled(self) -> bool {
        self == Self::Upstream
    }

    /// One for each process.
    pub fn roles(self) -> &'static [Role] {
        match self {
            Self::Floor | Self::Standalone => &[Role::Standalone],
            Self::Split | Self::UpstreamTuned | Self::Upstream => &[Role::Controller, Role::Sidecar],
        }
    }

    /// Finds a missing program before any time is spent.
    pub fn check(self, options: &Options) -> Result<()> {
        for &role in self.roles() {
            let binary = self.binary(role, options)?;
            ensure!(binary.is_file(), "{} needs {}, which does not exist", self.label(), binary.display());
        }
        Ok(())
    }

    /// Without the flags that say where the cluster and the driver are.
    pub fn command(self, role: Role, options: &Options) -> Result<Command> {
        let mut command = Command::new(self.binary(role, options)?);
        match self {
            Self::Floor => command.arg("floor").arg(format!("--concurrency={}", options.floor_concurrency)),
            Self::Standalone | Self::Split => command.arg(role.name()).args(&options.snapwarden_flag),
            Self::UpstreamTuned => command.args(TUNING),
            Self::Upstream => &mut command,
        };
        Ok(command)
    }

    fn binary(self, role: Role, options: &Options) -> Result<PathBuf> {
        Ok(match self {
            Self::Floor => std::env::current_exe()?,
            Self::Standalone | Self::Split => options.snapwarden.clone().unwrap_or_else(|| built().join("snapwarden")),
            Self::UpstreamTuned | Self::Upstream => {
                let folder = options.upstream_bin.as_ref().context("upstream needs --upstream-bin or UPSTREAM_BIN")?;
                folder.join(if role == Role::Sidecar { "csi-snapshotter" } else { "snapshot-controller" })
            }
        })
    }
}
