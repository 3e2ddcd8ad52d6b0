//! `kubectl volumesnapshot undelete`. `plan::recycle_bin::undelete` says what it writes, and why in that order.

mod steps;

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use serde_json::Value;
use snapwarden_model::record::Variant;
use snapwarden_model::{Class, Content, Key, Str};
use snapwarden_plan::recycle_bin::deleted::{Deleted, State};
use snapwarden_plan::recycle_bin::undelete::{self, Inputs, Refusal};

use crate::args::flags::{self, DryRun, Writing};
use crate::args::selection::SnapshotArgs;
use crate::args::target::{self, Target};
use crate::cluster::api::{Api, Error, Object};
use crate::cluster::connection::Connection;
use crate::cluster::deleted::{self, DeletedSnapshots};
use crate::output::failures::Failures;
use crate::output::progress::Progress;
use crate::output::{self, Output, terminal};

/// Bring back deleted snapshots and groups from the recycle bin, or from their retained contents
#[derive(Debug, clap::Args)]
#[command(mut_args(flags::switch), mut_arg("name", |name| name.value_parser(Target::parse_deleted)))]
#[command(after_help = "It waits until they are ready. If it is interrupted, nothing is lost: run it again.
If several had one name, it takes the latest. To take another, name its content as vsc/NAME or vgsc/NAME.

Examples:
  kubectl volumesnapshot undelete monday
  kubectl volumesnapshot undelete --all -n shop --to-namespace rescue")]
pub struct Undelete {
    #[command(flatten)]
    selection: SnapshotArgs,
    /// Bring one snapshot or group back under this name
    #[arg(long, value_name = "NAME", value_parser = flags::name, conflicts_with_all = ["all", "selector"])]
    to: Option<Str>,
    /// Bring them back in this namespace, in place of their own
    #[arg(long, value_name = "NAMESPACE", value_parser = flags::namespace)]
    to_namespace: Option<String>,
    #[command(flatten)]
    writing: Writing,
    #[command(flatten)]
    output: Output,
}

impl Undelete {
    pub async fn run(self, connection: &Connection) -> Result<()> {
        self.selection.ensure_given()?;
        ensure!(self.to.is_none() || self.selection.targets.len() == 1, "--to takes one snapshot or group");
        let (api, dry_run) = (connection.open().await?, self.writing.dry_run);
        let snapshots: DeletedSnapshots = DeletedSnapshots::read(&api, &api.namespace).await?;
        let mut failures: Failures = Failures::default();
        let selected: Vec<Deleted> = self.select(&snapshots, &api.namespace, &mut failures);
        let given: Option<&str> = self.to_namespace.as_deref().filter(|namespace| !namespace.is_empty());
        let namespace: &str = given.unwrap_or(&api.namespace);
        if selected.is_empty() && failures.is_empty() {
            output::note_none_found("deleted snapshots", &api.namespace);
        }
        if !selected.is_empty() && api.is_namespace_active(namespace).await == Some(false) {
            bail!("the namespace {namespace} is gone or being deleted. Create it again, or give --to-namespace");
        }

        let mut begun: Vec<(Key, undelete::Undelete)> = Vec::new();
        for deleted in &selected {
            let Key { kind, name, .. } = deleted.content.snapshot.clone();
            let target: Key = Key { kind, namespace: namespace.into(), name: self.to.clone().unwrap_or(name) };
            let plan: Result<undelete::Undelete> = plan(&api, &snapshots, deleted, target.clone()).await;
            let Some(plan) = failures.check(plan) else { continue };
            if failures.check(steps::begin(&api, &deleted.content.snapshot, &plan, dry_run).await).is_some() {
                begun.push((target, plan));
            }
        }
        let mut progress: Progress = Progress::start(self.writing.timeout);
        let (mut keys, mut manifests): (Vec<Key>, Vec<Value>) = (Vec::new(), Vec::new());
        for (target, plan) in begun {
            if dry_run == DryRun::None && failures.check(steps::finish(&api, &plan, &mut progress).await).is_none() {
                continue;
            }
            if self.output.format.is_none() {
                progress.aside(|| {
                    terminal::print(format_args!("{} undeleted{}", output::name(&target), dry_run.suffix()))
                })?;
            }
            keys.push(target);
            manifests.extend(plan.imports.into_iter().map(|import| import.snapshot.1));
        }
        drop(progress);
        if let Some(format) = self.output.format {
            format.print(&output::list(manifests), &keys)?;
        }
        failures.into_result()
    }

    /// At most one of each name.
    fn select<'a>(
        &self,
        snapshots: &'a DeletedSnapshots,
        namespace: &str,
        failures: &mut Failures,
    ) -> Vec<Deleted<'a>> {
        let mut selected: Vec<Deleted> = snapshots.matching(self.selection.selector.as_ref());
        let waiting: Vec<&Content> = snapshots.waiting_for_room();
        let waits =
            |it: &Content| Refusal::WaitsForRoom { snapshot: it.snapshot.clone(), content: it.meta.key.clone() };
        if self.selection.targets.is_empty() {
            // Their labels are not on record yet, so a selector may or may not mean them.
            for content in &waiting {
                match self.selection.selector {
                    Some(_) => terminal::warn(waits(content)),
                    None => failures.add(waits(content).into()),
                }
            }
            selected.retain(|it| {
                let is_usable: bool = it.content.has_been_ready() && it.state() != State::Deleting;
                if !is_usable {
                    terminal::warn(format_args!(
                        "{} has expired or was never ready, so it is left out",
                        it.content.snapshot
                    ));
                }
                is_usable
            });
        } else {
            // One that waits is the latest of its name, so no earlier one is taken in its place.
            let named = self.selection.targets.iter().map(|target| {
                match waiting.iter().find(|content| deleted::is_meant(content, target)) {
                    Some(content) => Err(waits(content).into()),
                    None => deleted::named(&selected, target, namespace),
                }
            });
            selected = named.filter_map(|found| failures.check(found)).flatten().collect();
        }
        let (mut names, mut contents) = (BTreeSet::new(), BTreeSet::new());
        selected.retain(|it| contents.insert(it.content.meta.key.clone()));
        selected.retain(|it| {
            let is_latest: bool = names.insert(it.content.snapshot.clone());
            if !is_latest {
                let (snapshot, content) = (&it.content.snapshot, target::spelling(&it.content.meta.key));
                terminal::warn(format_args!(
                    "an earlier {snapshot} stays deleted. For that, undelete {content} --to NAME"
                ));
            }
            is_latest
        });
        selected
    }
}

async fn plan(
    api: &Api,
    snapshots: &DeletedSnapshots,
    deleted: &Deleted<'_>,
    target: Key,
) -> Result<undelete::Undelete> {
    let class: Option<Object> = class_of(api, deleted.content).await?;
    let version: &str = api.version(target.kind).await?;
    let json = |content: &Key| snapshots.json(content).clone();
    let class: Option<&Class> = class.as_ref().and_then(|object| Class::of(&object.record));
    Ok(undelete::plan(deleted, &Inputs { target, class, json: &json, version })?)
}

/// The snapshot comes back without a class that is gone, or that the user may not read.
async fn class_of(api: &Api, content: &Content) -> Result<Option<Object>, Error> {
    let Some(name) = content.class.clone() else { return Ok(None) };
    match api.get(&Key::class(content.family, name)).await {
        Err(Error::NotFound(_) | Error::Forbidden(_)) => Ok(None),
        found => found.map(Some),
    }
}
