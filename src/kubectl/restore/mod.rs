//! `kubectl volumesnapshot restore`. It only ever creates claims, and none until all have passed every check.

mod binding;
mod plan;

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};

use self::plan::{Restoration, Wish};
use super::api::{Api, Object};
use super::connection::Connection;
use super::flags::{self, DryRun, Writing};
use super::inventory::{Inventory, plurals};
use super::output::{self, Output};
use super::target::{self, Target};
use super::terminal;
use crate::api::{Family, IndexKey, Key, Kind, Snapshot, Str, quantity};

/// Make a new claim from a snapshot, or one for each member of a group
#[derive(Debug, clap::Args)]
#[command(mut_args(flags::switch))]
#[command(after_help = "The claim is like the one that the snapshot was taken of, even if that one is gone.
Running the command again changes nothing, and a claim with other contents is never touched.

Examples:
  kubectl volumesnapshot restore monday --to data-copy --wait
  kubectl volumesnapshot restore monday --to data-copy --size '5.5 GiB' --storage-class fast
  kubectl volumesnapshot restore nightly --group --to copy    # makes copy-data, copy-wal, ...")]
pub struct Restore {
    /// The snapshot or, with --group, the group
    #[arg(id = "name", value_name = "NAME", value_parser = Target::parse)]
    target: Target,
    /// The name of the new claim; with --group, the PREFIX of the names PREFIX-CLAIM
    #[arg(long, visible_alias = "prefix", value_name = "CLAIM")]
    to: String,
    /// Restore every member of a group
    #[arg(long)]
    group: bool,
    /// As in 10Gi, '5.5 GiB', 5GB or 1e9; at least the snapshot's restoreSize [default: the source's]
    #[arg(long, value_parser = quantity::parse, allow_hyphen_values = true)]
    size: Option<i64>,
    /// A StorageClass of the snapshot's driver [default: the source's]
    #[arg(long, value_name = "CLASS", value_parser = flags::name)]
    storage_class: Option<Str>,
    /// The content must allow a change [default: the source's, or Filesystem]
    #[arg(long, value_name = "MODE", ignore_case = true)]
    volume_mode: Option<VolumeMode>,
    /// May be repeated [default: the source's, or ReadWriteOnce]
    #[arg(long, alias = "access-modes", value_name = "MODE", ignore_case = true, value_delimiter = ',')]
    access_mode: Vec<AccessMode>,
    /// Wait until the claim is bound, unless it needs a pod for that
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    writing: Writing,
    #[command(flatten)]
    output: Output,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum, strum::IntoStaticStr)]
#[value(rename_all = "verbatim")]
enum VolumeMode {
    Filesystem,
    Block,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum, strum::IntoStaticStr)]
#[value(rename_all = "verbatim")]
#[expect(clippy::enum_variant_names, reason = "these are the names in Kubernetes")]
enum AccessMode {
    #[value(alias = "RWO")]
    ReadWriteOnce,
    #[value(alias = "ROX")]
    ReadOnlyMany,
    #[value(alias = "RWX")]
    ReadWriteMany,
    #[value(alias = "RWOP")]
    ReadWriteOncePod,
}

impl Restore {
    pub async fn run(mut self, connection: &Connection) -> Result<()> {
        let groups = Kind::Snapshot(Family::Group);
        if self.group {
            ensure!(self.target.kind.is_none_or(|kind| kind == groups), "--group takes the name of a group");
            self.target.kind = Some(groups);
        }
        let api = connection.open().await?;
        let object = self.target.find(&api).await?;
        let snapshot = target::snapshot(&object)?;
        let is_group = self.target.kind == Some(groups);
        let key = &snapshot.meta.key;
        ensure!(is_group || key.kind != groups, "{key} is a group: add --group, and give a prefix with --to");

        let mut inventory = Inventory::new(&api, api.namespace.clone());
        let plans = self.plan(&mut inventory, snapshot).await?;
        let dry_run = self.writing.dry_run;
        // Rights and admission are the server's to check, and half a group is of no use.
        if is_group && dry_run == DryRun::None {
            for plan in &plans {
                let Some(manifest) = &plan.manifest else { continue };
                api.create(&plan.claim, manifest, true).await.context("no claim was made")?;
            }
        }
        let mut claims = Vec::new();
        for plan in &plans {
            claims.push(self.make(&api, &inventory, plan).await?);
        }
        let waiting = (self.wait && dry_run == DryRun::None).then_some(self.writing.timeout);
        binding::follow(&api, &plans, &mut claims, waiting, self.output.format.is_none()).await?;

        let Some(format) = self.output.format else { return Ok(()) };
        let document =
            |(plan, claim): (&Restoration, Option<Object>)| claim.map(|it| it.json).or(plan.manifest.clone());
        let mut items: Vec<_> = plans.iter().zip(claims).filter_map(document).collect();
        let document = if is_group { output::list(items) } else { items.pop().unwrap_or_default() };
        format.print(&document, plans.iter().map(|plan| &plan.claim))
    }

    /// One restoration for each claim, by name, with every warning printed.
    async fn plan(&self, inventory: &mut Inventory<'_>, snapshot: &Snapshot) -> Result<Vec<Restoration>> {
        let (to, namespace) = (self.to.trim(), &snapshot.meta.key.namespace);
        let mut jobs: Vec<(Key, Snapshot)> = match snapshot.family {
            Family::Single => vec![(Key::claim(namespace.clone(), to), snapshot.clone())],
            Family::Group => {
                let members = members(inventory, snapshot).await?.into_iter();
                members.map(|member| (plan::name_under(to, &member), member)).collect()
            }
        };
        jobs.sort_by(|one, other| one.0.cmp(&other.0));
        let (wish, mut plans, mut unseen) = (self.wish(), Vec::<Restoration>::new(), BTreeSet::new());
        for (claim, source) in &jobs {
            ensure!(plans.last().is_none_or(|last| last.claim != *claim), "two members would both become {claim}");
            inventory.fetch(&IndexKey::Object(claim.clone())).await?;
            let origin = inventory.object(claim).and_then(|it| it.annotation(plan::ORIGIN)).map(String::from);
            let (plan, kinds) =
                inventory.answer(|visibility| plan::plan(visibility, source, claim, origin.as_deref(), &wish)).await?;
            unseen.extend(kinds);
            plans.push(match plan {
                Ok(plan) => plan,
                Err(refusal) if snapshot.family == Family::Single => bail!(refusal),
                Err(refusal) => bail!("no claim was made, because {} cannot be: {refusal}", claim.name),
            });
        }
        if !unseen.is_empty() {
            terminal::warn(format_args!("you may not read {}, so not everything could be checked", plurals(&unseen)));
        }
        let caveats = plans.iter().flat_map(|plan| &plan.caveats).map(ToString::to_string);
        caveats.collect::<BTreeSet<_>>().into_iter().for_each(terminal::warn);
        Ok(plans)
    }

    fn wish(&self) -> Wish {
        Wish {
            size: self.size,
            storage_class: self.storage_class.clone(),
            volume_mode: self.volume_mode.map(|mode| <&str>::from(mode).into()),
            access_modes: self.access_mode.iter().map(|mode| <&str>::from(mode).into()).collect(),
        }
    }

    /// The claim as the server has it; `None` if the server was not asked.
    async fn make(&self, api: &Api, inventory: &Inventory<'_>, plan: &Restoration) -> Result<Option<Object>> {
        let dry_run = self.writing.dry_run;
        let (claim, verb) = match &plan.manifest {
            None => (inventory.object(&plan.claim).cloned(), "unchanged"),
            Some(_) if dry_run == DryRun::Client => (None, "created"),
            Some(manifest) => (Some(api.create(&plan.claim, manifest, dry_run == DryRun::Server).await?), "created"),
        };
        if self.output.format.is_none() {
            terminal::print(format_args!("{} {verb}{}", output::name(&plan.claim), dry_run.suffix()))?;
        }
        Ok(claim)
    }
}

/// The members of a group that is ready and whole.
pub async fn members(inventory: &mut Inventory<'_>, group: &Snapshot) -> Result<Vec<Snapshot>> {
    let (members, unseen) = inventory.answer(|visibility| plan::members(visibility, group)).await?;
    ensure!(
        !unseen.contains(&Kind::Snapshot(Family::Single)),
        "you may not list volumesnapshots, so the members cannot be found"
    );
    Ok(members?)
}
