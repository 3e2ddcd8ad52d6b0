//! `kubectl volumesnapshot verify` with a command, `--read` or `--like`: runs each check, and records its result.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::builder::ArgPredicate;
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use snapwarden_model::check::CheckResult;
use snapwarden_model::drill::Phase;
use snapwarden_model::wire::check as wire;
use snapwarden_model::{Family, Key, Kind, Snapshot, Str, Time};
use snapwarden_plan::Write;
use snapwarden_plan::check::{self, Outcome};
use snapwarden_plan::job::{self, Container, Refusal, Task};

use super::Verify;
use crate::args::flags::{self, DryRun};
use crate::args::target;
use crate::cluster::api::{Api, Error, Object};
use crate::cluster::inventory::Inventory;
use crate::cluster::job::{Run, image};
use crate::commands::restore;
use crate::output::failures::Failures;
use crate::output::progress::Progress;
use crate::output::{self, terminal};
use crate::signals::Signals;

/// How often recording a result may lose against another writer.
const ATTEMPTS: usize = 5;

#[derive(Debug, clap::Args)]
pub struct CheckFlags {
    /// Read every byte of a temporary copy
    #[arg(long)]
    read: bool,
    /// Use the image and environment of sts/NAME, deploy/NAME or pod/NAME, with copies in place of its PVCs
    #[arg(long, value_name = "WORKLOAD", conflicts_with = "image")]
    like: Option<String>,
    /// The container of that workload [default: the first that mounts a PVC of the snapshot]
    #[arg(short = 'c', long, value_name = "NAME", requires = "like")]
    container: Option<String>,
    /// Let a pod with --like use the network, although it has the workload's credentials
    #[arg(long)]
    network: bool,
    /// The image for the command, which finds the copy at /snapshot [default: $SNAPWARDEN_IMAGE, or busybox]
    #[arg(long)]
    image: Option<String>,
    /// The StorageClass of the copy [default: the source's]
    #[arg(long, value_name = "CLASS", value_parser = flags::name_of(Kind::StorageClass))]
    storage_class: Option<Str>,
    /// The check passes if this exits with 0
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<String>,
}

impl CheckFlags {
    /// `None` if no check is asked for.
    pub fn container(&self) -> Result<Option<Container>> {
        ensure!(!self.read || self.command.is_empty(), "give either --read or a command");
        if !self.read && self.command.is_empty() {
            let has_flag: bool =
                self.network || self.like.is_some() || self.image.is_some() || self.storage_class.is_some();
            ensure!(!has_flag, "a check needs a command after --, or --read");
            return Ok(None);
        }
        let verify = wire::Verify {
            like: self.like.clone(),
            container: self.container.clone(),
            network: self.network.then_some(true),
            image: self.image.clone(),
            command: Some(self.command.clone()),
            ..wire::Verify::default()
        };
        check::container(&verify, &image(None)).map(Some).map_err(anyhow::Error::msg)
    }
}

/// Gives `flag` another default when a check is asked for.
pub fn default_for_checks(flag: clap::Arg, value: &'static str) -> clap::Arg {
    flag.default_value_if("read", "true", value).default_value_if("command", ArgPredicate::IsPresent, value)
}

pub async fn run_all(
    verify: &Verify,
    api: &Api,
    container: &Container,
    objects: &[Object],
    mut failures: Failures,
) -> Result<()> {
    let snapshots = objects.iter().filter_map(|object| failures.check(target::snapshot(object)));
    let all: BTreeMap<&Key, &Snapshot> = snapshots.map(|snapshot| (&snapshot.meta.key, snapshot)).collect();
    // With --all, a member is checked with its group.
    let is_in_group =
        |it: &Snapshot| verify.selection.targets.is_empty() && it.group_key().is_some_and(|key| all.contains_key(&key));
    let runs: Vec<(&Snapshot, Run)> =
        all.values().filter(|it| !is_in_group(it)).map(|it| (*it, Run::new(api, "check"))).collect();

    let mut items: BTreeMap<&Key, Value> = BTreeMap::new();
    let work = async {
        let each = runs.iter().map(|(snapshot, run)| async move {
            (&snapshot.meta.key, run_one(verify, api, container, snapshot, run).await)
        });
        let mut checks = stream::iter(each).buffer_unordered(verify.concurrency.into());
        while let Some((key, outcome)) = checks.next().await {
            let Some(result) = failures.check(outcome) else { continue };
            report(verify, key, result.as_ref(), &mut failures)?;
            items.insert(
                key,
                json!({"kind": key.kind.name(), "namespace": key.namespace, "name": key.name, "check": result}),
            );
        }
        Ok(())
    };
    let mut signals: Signals = Signals::listen()?;
    let finished: Result<()> = signals.unless_interrupted(work).await;
    for (_, run) in &runs {
        signals.outlast("the Job to be removed", run.remove()).await.unwrap_or_else(terminal::warn);
    }
    finished?;

    let list = || json!({"items": Vec::from_iter(items.values())});
    let document: Option<Value> =
        if verify.selection.targets.len() == 1 { items.values().next().cloned() } else { Some(list()) };
    verify.output.format.zip(document).map_or(Ok(()), |(format, it)| format.print(&it, items.keys().copied()))?;
    failures.into_result()
}

/// A dry run has no result.
async fn run_one(
    verify: &Verify,
    api: &Api,
    container: &Container,
    snapshot: &Snapshot,
    run: &Run<'_>,
) -> Result<Option<CheckResult>> {
    let timeout: Duration = verify.writing.timeout.min(job::LONGEST_TIMEOUT);
    let task: Task = check::task(snapshot, container, verify.check.storage_class.clone(), timeout);
    let outcome: Outcome = match (run.plan(&task).await, verify.writing.dry_run) {
        (Ok(write), DryRun::None) => {
            let outcome: Outcome = carry_out(api, snapshot, run, &write, timeout).await?;
            // If this fails, it is tried again and reported at the end.
            run.remove().await.ok();
            outcome
        }
        (Ok(write), DryRun::Server) => return run.create(&write, true).await.map(|()| None),
        (Ok(_), DryRun::Client) => return Ok(None),
        (Err(error), DryRun::None) if error.is::<Refusal>() => Outcome::skipped(error),
        (Err(error), _) => return Err(error),
    };
    let result: CheckResult = outcome.into_result(snapshot, Time::now());
    if let Err(error) = record(api, snapshot, &result).await {
        terminal::warn(format_args!("the result is not recorded on {}: {error:#}", snapshot.meta.key));
    }
    Ok(Some(result))
}

async fn carry_out(api: &Api, snapshot: &Snapshot, run: &Run<'_>, write: &Write, timeout: Duration) -> Result<Outcome> {
    let parts: Vec<Snapshot> = match snapshot.family {
        Family::Single => vec![snapshot.clone()],
        Family::Group => restore::members(&mut Inventory::new(api, api.namespace.clone()), snapshot).await?,
    };
    let parts: Vec<&Snapshot> = parts.iter().collect();
    run.create(write, false).await?;
    let began: Instant = Instant::now();
    let outcome = |state: &job::Progress| Outcome::of(state, &parts, began.elapsed(), timeout);
    let mut progress: Progress = Progress::start(timeout + check::GRACE);
    let state: job::Progress = run.wait(&mut progress, |state| outcome(state).is_some()).await?;
    outcome(&state).with_context(|| progress.timed_out())
}

async fn record(api: &Api, checked: &Snapshot, result: &CheckResult) -> Result<()> {
    for _ in 0..ATTEMPTS {
        let object: Object = api.get(&checked.meta.key).await?;
        let snapshot: &Snapshot = target::snapshot(&object)?;
        ensure!(snapshot.meta.uid == checked.meta.uid, "it was deleted and made again");
        let Some(write) = check::record(snapshot, result) else {
            ensure!(
                result.claims.is_none(),
                "it has a result about other PVCs. To replace that, check the whole group"
            );
            return Ok(());
        };
        match api.send(&write, false).await {
            Err(Error::Conflict(_)) => {}
            sent => return Ok(sent.map(drop)?),
        }
    }
    bail!("it keeps changing")
}

fn report(verify: &Verify, key: &Key, result: Option<&CheckResult>, failures: &mut Failures) -> Result<()> {
    let news: String = match result {
        None => format!("would be checked{}", verify.writing.dry_run.suffix()),
        Some(result @ CheckResult { phase: Phase::Passed, message, restore_seconds, .. }) => {
            let restore = restore_seconds.map(|seconds| format!("; the restore took {seconds}s")).unwrap_or_default();
            format!("{}: {}{restore}", terminal::state(result.summary()), terminal::clean(message))
        }
        Some(CheckResult { phase: Phase::Skipped, message, .. }) => {
            failures.add(anyhow!("the check of {key} was skipped: {message}"));
            terminal::state("skipped").to_string()
        }
        Some(CheckResult { message, .. }) => {
            let mut lines = message.lines();
            failures.add(anyhow!("{key} failed its check: {}", lines.next().unwrap_or_default()));
            lines.for_each(terminal::note);
            terminal::state("failed").to_string()
        }
    };
    if verify.output.format.is_none() {
        terminal::print(format_args!("{} {news}", output::name(key)))?;
    }
    Ok(())
}
