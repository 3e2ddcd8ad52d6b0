//! `kubectl volumesnapshot rollback`: shows what will happen, and creates the SnapshotRollback that the operator carries
//! out. It needs no right to PersistentVolumes, and may be interrupted at any time.

mod preview;
mod report;

use std::io::{self, IsTerminal};

use anyhow::{Result, bail, ensure};
use serde_json::json;
use snapwarden_model::{Family, Key, Kind, Str, text};

use crate::args::flags::{self, DryRun, Writing};
use crate::args::target::Target;
use crate::cluster::api::Error;
use crate::cluster::connection::Connection;
use crate::output::{self, Output, terminal};

/// Put a snapshot's data under the name of the PVC that it was taken of, and keep the old volume
#[derive(Debug, clap::Args)]
#[command(mut_args(flags::switch))]
#[command(
    after_help = "The snapshot is restored first, and the PVC is replaced only once that has worked. The old volume
stays, as the PVC NAME-before-TIME. Stop the pods that use the PVC first. This needs `snapwarden operator`.

Examples:
  kubectl volumesnapshot rollback monday --wait
  kubectl volumesnapshot rollback nightly --group --yes
  kubectl volumesnapshot rollback --from-claim data-before-20260101-0930 --to data    # undoes a rollback"
)]
pub struct Rollback {
    /// The snapshot or, with --group, the group
    #[arg(id = "name", value_name = "NAME", value_parser = Target::parse, required_unless_present = "from_claim")]
    target: Option<Target>,
    /// Roll back the PVC of every member of a group
    #[arg(long)]
    group: bool,
    /// Take the volume of this PVC in place of a snapshot; the PVC itself is deleted
    #[arg(long, value_name = "CLAIM", value_parser = flags::name_of(Kind::Pvc), conflicts_with = "name", requires = "to")]
    from_claim: Option<Str>,
    /// The PVC to roll back [default: the one that the snapshot was taken of]
    #[arg(long, value_name = "CLAIM", value_parser = flags::name_of(Kind::Pvc))]
    to: Option<Str>,
    /// How long the restore may take before the rollback fails [default: 1h]
    #[arg(long, value_name = "DURATION", value_parser = seconds, overrides_with = "restore_timeout")]
    restore_timeout: Option<String>,
    /// Do not ask for confirmation
    #[arg(short, long)]
    yes: bool,
    /// Wait until the rollback has succeeded or failed
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    writing: Writing,
    #[command(flatten)]
    output: Output,
}

impl Rollback {
    pub async fn run(mut self, connection: &Connection) -> Result<()> {
        let groups = Kind::Snapshot(Family::Group);
        if self.group {
            let target = self.target.as_mut().filter(|target| target.kind.is_none_or(|kind| kind == groups));
            let Some(target) = target else { bail!("--group takes the name of a group") };
            target.kind = Some(groups);
        }
        let api = connection.open().await?;
        let mut preview = match (&self.target, &self.from_claim, &self.to) {
            (Some(target), _, to) => preview::of_snapshot(&api, target, to.as_ref()).await?,
            (None, Some(from), Some(to)) => preview::of_pvc(&api, from, to).await?,
            (None, ..) => bail!("give a snapshot, or --from-claim and --to"),
        };
        preview.lines.iter().for_each(terminal::note);
        let dry_run = self.writing.dry_run;
        if dry_run == DryRun::None && !self.yes && io::stdin().is_terminal() {
            confirm()?;
        }

        preview.spec.timeout = self.restore_timeout.as_deref().map(Str::from);
        let key = Key { kind: Kind::Rollback, namespace: api.namespace.clone(), name: name_after(&preview.source) };
        let manifest = json!({
            "apiVersion": key.kind.api_version("v1"),
            "kind": key.kind.name(),
            "metadata": {"namespace": key.namespace, "name": key.name},
            "spec": preview.spec,
        });
        let mut created = match dry_run {
            DryRun::Client => None,
            DryRun::None | DryRun::Server => match api.create(&key, &manifest, dry_run == DryRun::Server).await {
                Err(Error::NotServed(_)) => bail!(
                    "the cluster has no SnapshotRollback kind: apply `snapwarden crds --operator`, and run `snapwarden \
                     operator`"
                ),
                created => Some(created?),
            },
        };
        let is_for_people = self.output.format.is_none();
        if is_for_people {
            terminal::print(format_args!("{} created{}", output::name(&key), dry_run.suffix()))?;
        }
        if let Some(object) = created.as_mut().filter(|_| dry_run == DryRun::None) {
            let report = report::RollbackReport { api: &api, connection, is_for_people };
            match self.wait {
                true => *object = report.follow(object, self.writing.timeout).await?,
                false => report.forecast(object, &preview.replaced).await?,
            }
        }
        if let Some(format) = self.output.format {
            format.print(created.as_ref().map_or(&manifest, |object| &object.json), [&key])?;
        }
        created.as_ref().map_or(Ok(()), report::ensure_not_failed)
    }
}

fn confirm() -> Result<()> {
    terminal::note("Roll back? [y/N]");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    ensure!(matches!(&*answer.trim().to_lowercase(), "y" | "yes"), "cancelled; nothing was changed");
    Ok(())
}

fn name_after(source: &str) -> Str {
    let start: String = source.chars().take(40).collect();
    format!("{}-rollback-{:05x}", start.trim_end_matches(['-', '.']), fastrand::u32(..1 << 20)).into()
}

/// A duration in the one spelling that the CRD always takes.
fn seconds(given: &str) -> Result<String, String> {
    match text::duration(given.trim())?.as_secs() {
        0 => Err("expected at least 1s".into()),
        seconds => Ok(format!("{seconds}s")),
    }
}
