//! The command line that starts each process of a contender.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use testbed::{Role, built};

use super::contender::Contender;
use super::options::Options;

pub const TUNING: [&str; 3] = ["--kube-api-qps=500", "--kube-api-burst=500", "--worker-threads=50"];

/// Fails if a binary is missing, so that this is reported before the first trial.
pub fn check_binaries(contender: Contender, options: &Options) -> Result<()> {
    for &role in contender.roles() {
        let binary = binary(contender, role, options)?;
        ensure!(binary.is_file(), "{} needs {}, which does not exist", contender.label(), binary.display());
    }
    Ok(())
}

/// The caller adds `--kubeconfig` and `--csi-address`.
pub fn build(contender: Contender, role: Role, options: &Options) -> Result<Command> {
    let mut command = Command::new(binary(contender, role, options)?);
    match contender {
        Contender::Floor => command.arg("floor").arg(format!("--concurrency={}", options.floor_concurrency)),
        Contender::Standalone | Contender::Split => command.arg(role.name()).args(&options.snapwarden_flag),
        Contender::UpstreamTuned => command.args(TUNING),
        Contender::Upstream => &mut command,
    };
    Ok(command)
}

pub fn snapwarden(options: &Options) -> PathBuf {
    options.snapwarden.clone().unwrap_or_else(|| built().join("snapwarden"))
}

fn binary(contender: Contender, role: Role, options: &Options) -> Result<PathBuf> {
    Ok(match contender {
        Contender::Floor => std::env::current_exe()?,
        Contender::Standalone | Contender::Split => snapwarden(options),
        Contender::UpstreamTuned | Contender::Upstream => {
            let folder = options.upstream_bin.as_ref().context("upstream needs --upstream-bin or UPSTREAM_BIN")?;
            folder.join(if role == Role::Sidecar { "csi-snapshotter" } else { "snapshot-controller" })
        }
    })
}
