//! `kubectl volumesnapshot verify`: asks for a restore drill in one annotation, and reads its result from another.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use futures::{StreamExt, stream};
use serde_json::json;
use snapwarden_model::drill::{DrillResult, Phase};
use snapwarden_model::{Family, Key, Snapshot, Str, keys};
use snapwarden_plan::{State, state_of};

use crate::args::flags::{self, DryRun, Writing};
use crate::args::selection::SnapshotArgs;
use crate::args::target;
use crate::cluster::api::{Api, Error};
use crate::cluster::connection::Connection;
use crate::cluster::inventory::Inventory;
use crate::commands::{restore, why};
use crate::output::failures::Failures;
use crate::output::progress::Progress;
use crate::output::{self, Output, terminal};

/// A controller that offers drills acknowledges a request with its next write.
const ACKNOWLEDGEMENT: Duration = Duration::from_secs(10);
/// How often taking a request back may lose against another writer.
const WITHDRAWALS: usize = 5;

/// Have the storage prove that it can restore snapshots, or each member of a group
#[derive(Debug, clap::Args)]
#[command(
    after_help = "The driver makes a scratch volume from the snapshot, confirms it and deletes it. No data is read.
This needs `snapwarden standalone --restore-drills` beside the driver. The exit status is 0 only if every drill
passes, and not if one is skipped.

Examples:
  kubectl volumesnapshot verify monday --timeout 10m
  kubectl volumesnapshot verify -l snapwarden.io/schedule=nightly --timeout 1h"
)]
#[command(mut_args(flags::switch))]
pub struct Verify {
    #[command(flatten)]
    selection: SnapshotArgs,
    /// How many drills are requested at once; the controller has a limit of its own
    #[arg(long, value_name = "N", default_value = "8", overrides_with = "concurrency")]
    #[arg(value_parser = clap::value_parser!(u8).range(1..=64))]
    concurrency: u8,
    #[command(flatten)]
    writing: Writing,
    #[command(flatten)]
    output: Output,
}

impl Verify {
    pub async fn run(self, connection: &Connection) -> Result<()> {
        let (api, mut failures) = (connection.open().await?, Failures::default());
        let (snapshots, has_group) = self.select(&api, &mut failures).await?;
        let is_one = self.selection.targets.len() == 1 && !has_group;
        let progress = Progress::start(self.writing.timeout);
        let drill = async |snapshot| (snapshot, self.drill(&api, connection, snapshot, progress.clone()).await);
        let mut drills = stream::iter(snapshots.values()).map(drill).buffer_unordered(self.concurrency.into());
        let mut items = BTreeMap::new();
        while let Some((snapshot, outcome)) = drills.next().await {
            let key = &snapshot.meta.key;
            let Some(result) = failures.check(outcome) else { continue };
            let message = result.as_ref().map(|it| terminal::shorten(&it.message, 2000)).unwrap_or_default();
            let news = match result.as_ref().map(|it| it.phase) {
                Some(Phase::Failed) => {
                    failures.add(anyhow!("{key} failed its restore drill: {message}"));
                    terminal::state("failed").to_string()
                }
                Some(Phase::Skipped) => {
                    failures.add(anyhow!("the restore drill of {key} was skipped: {message}"));
                    terminal::state("skipped").to_string()
                }
                Some(_) => format!("{}: {}", terminal::state("passed"), terminal::clean(message)),
                None => format!("drill requested{}", self.writing.dry_run.suffix()),
            };
            if self.output.format.is_none() {
                progress.aside(|| terminal::print(format_args!("{} {news}", output::name(key))))?;
            }
            let item = json!({"kind": key.kind.name(), "namespace": key.namespace, "name": key.name, "drill": result});
            items.insert(key, item);
        }
        drop(drills);
        drop(progress);
        let list = || json!({"items": Vec::from_iter(items.values())});
        let document = if is_one { items.values().next().cloned() } else { Some(list()) };
        self.output.format.zip(document).map_or(Ok(()), |(format, it)| format.print(&it, items.keys().copied()))?;
        failures.into_result()
    }

    /// The snapshots to drill, each once, and whether a group was among the objects.
    async fn select(&self, api: &Api, failures: &mut Failures) -> Result<(BTreeMap<Key, Snapshot>, bool)> {
        let mut objects = Vec::new();
        // An unready snapshot would hold up the command until its timeout, and only one that is named may do that.
        for object in self.selection.unnamed(api).await? {
            match state_of(&object.record) {
                State::Ready => objects.push(object),
                state => terminal::warn(format_args!(
                    "{} is left out: its state is {}",
                    object.record.key(),
                    <&str>::from(state)
                )),
            }
        }
        ensure!(!objects.is_empty() || !self.selection.targets.is_empty(), "no ready snapshot is selected");
        for target in &self.selection.targets {
            objects.extend(failures.check(target.find(api).await));
        }
        let (mut inventory, mut snapshots) = (Inventory::new(api, api.namespace.clone()), Vec::new());
        let mut has_group = false;
        for object in &objects {
            let Some(subject) = failures.check(target::snapshot(object)) else { continue };
            has_group |= subject.family == Family::Group;
            snapshots.extend(match subject.family {
                Family::Single => vec![subject.clone()],
                Family::Group => failures.check(restore::members(&mut inventory, subject).await).unwrap_or_default(),
            });
        }
        Ok((snapshots.into_iter().map(|it| (it.meta.key.clone(), it)).collect(), has_group))
    }

    /// A dry run has no result.
    async fn drill(
        &self,
        api: &Api,
        connection: &Connection,
        snapshot: &Snapshot,
        mut progress: Progress,
    ) -> Result<Option<DrillResult>> {
        let (key, dry_run) = (&snapshot.meta.key, self.writing.dry_run);
        ensure!(!snapshot.meta.is_terminating(), "{key} is being deleted");
        ensure!(!progress.is_over(), "{} before a drill of {key} was requested", progress.timed_out());
        let token: Str = format!("verify-{:016x}", fastrand::u64(..)).into();
        if dry_run != DryRun::Client {
            let request = json!({"metadata": {"uid": snapshot.meta.uid, "annotations": {keys::DRILL: token}}});
            api.patch(key, &request, dry_run == DryRun::Server).await?;
        }
        match dry_run {
            DryRun::None => follow(api, connection, snapshot, &token, &mut progress).await.map(Some),
            DryRun::Client | DryRun::Server => Ok(None),
        }
    }
}

/// `before` is the snapshot as it was before the request `token`.
async fn follow(
    api: &Api,
    connection: &Connection,
    before: &Snapshot,
    token: &Str,
    progress: &mut Progress,
) -> Result<DrillResult> {
    let (key, asked) = (&before.meta.key, progress.elapsed());
    let mut acknowledged = false;
    loop {
        let Some(object) = progress.next(api, &before.meta).await? else {
            let timed_out = progress.timed_out();
            if !acknowledged && withdraw(api, before, token).await? {
                bail!("{timed_out} with no acknowledgement, so it seems that {}", no_offer(before));
            }
            bail!("{timed_out}. The drill goes on, and `{}` will show its result", why::command(connection, key));
        };
        let snapshot = target::snapshot(&object)?;
        match answer(snapshot, before, token) {
            Some(result) if result.phase != Phase::Running => return Ok(result.clone()),
            Some(_) => {
                acknowledged = true;
                let when = if snapshot.is_ready() { "is under way" } else { "starts once the snapshot is ready" };
                progress.say(format!("the drill of {} {when}", key.name));
            }
            None if acknowledged => {
                ensure!(snapshot.drill_request.is_some(), "someone has taken back the request for {key}")
            }
            None if progress.elapsed().saturating_sub(asked) < ACKNOWLEDGEMENT => {}
            None => ensure!(!withdraw(api, before, token).await?, no_offer(before)),
        }
    }
}

/// The result for our request, or for one that someone has made since, which is as fresh.
fn answer<'a>(snapshot: &'a Snapshot, before: &Snapshot, token: &Str) -> Option<&'a DrillResult> {
    let is_later = |request: &Str| {
        snapshot.drill_request.as_ref() == Some(request)
            && before.drill_result.as_ref().is_none_or(|old| old.request != *request)
    };
    snapshot.drill_result.as_deref().filter(|result| result.request == *token || is_later(&result.request))
}

/// Takes the request back, so that it starts no drill on some later day. False if it was acknowledged after all.
async fn withdraw(api: &Api, before: &Snapshot, token: &Str) -> Result<bool> {
    let key = &before.meta.key;
    let has_result = |request: &&Str| before.drill_result.as_ref().is_some_and(|it| it.request == **request);
    let earlier = before.drill_request.as_ref().filter(has_result);
    for _ in 0..WITHDRAWALS {
        let object = api.get(key).await?;
        let snapshot = target::snapshot(&object)?;
        let is_answered = answer(snapshot, before, token).is_some();
        if is_answered || snapshot.drill_request.as_ref() != Some(token) {
            return Ok(!is_answered);
        }
        let version = snapshot.meta.version.to_string();
        let patch = json!({"metadata": {"resourceVersion": version, "annotations": {keys::DRILL: earlier}}});
        match api.patch(key, &patch, false).await {
            Err(Error::Conflict(_)) => {}
            patched => return Ok(patched.map(|_| true)?),
        }
    }
    bail!("no drill is on offer, and the annotation {} could not be taken from {key}", keys::DRILL)
}

fn no_offer(snapshot: &Snapshot) -> String {
    format!(
        "no drill is on offer for {}, and the request was taken back. Drills need `snapwarden standalone \
         --restore-drills` beside the snapshot's driver",
        snapshot.meta.key
    )
}
