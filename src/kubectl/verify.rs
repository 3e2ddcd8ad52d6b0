//! `kubectl volumesnapshot verify`: asks for a restore drill in one annotation, and reads its result from another.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use super::api::{Api, Error};
use super::connection::Connection;
use super::flags::{DryRun, Writing};
use super::inventory::Inventory;
use super::output::{self, Output};
use super::progress::Progress;
use super::target::{self, Target};
use super::{restore, terminal, why};
use crate::api::drill::{DrillResult, Phase};
use crate::api::{Family, Snapshot, Str, keys};

/// A controller that offers drills acknowledges a request with its next write.
const ACKNOWLEDGEMENT: Duration = Duration::from_secs(10);
/// How often taking a request back may lose against another writer.
const WITHDRAWALS: usize = 5;

/// Have the storage prove that it can restore a snapshot, or each member of a group
#[derive(Debug, clap::Args)]
#[command(
    after_help = "The driver makes a scratch volume from the snapshot, confirms it and deletes it. No data is read.
This needs `snapwarden standalone --restore-drills` beside the driver. The exit status is 0 only if the drill passes,
and not if it is skipped.

Example:
  kubectl volumesnapshot verify monday --timeout 10m"
)]
pub struct Verify {
    /// A snapshot or a group; vs/NAME and vgs/NAME say which
    #[arg(id = "name", value_name = "NAME", value_parser = Target::parse)]
    target: Target,
    #[command(flatten)]
    writing: Writing,
    #[command(flatten)]
    output: Output,
}

impl Verify {
    pub async fn run(self, connection: &Connection) -> Result<()> {
        let api = connection.open().await?;
        let object = self.target.find(&api).await?;
        let subject = target::snapshot(&object)?;
        let snapshots = match subject.family {
            Family::Single => vec![subject.clone()],
            Family::Group => restore::members(&mut Inventory::new(&api, api.namespace.clone()), subject).await?,
        };
        let (dry_run, mut progress) = (self.writing.dry_run, Progress::start(self.writing.timeout));
        let (mut items, mut failures) = (Vec::new(), Vec::new());
        for snapshot in &snapshots {
            let key = &snapshot.meta.key;
            ensure!(!snapshot.meta.is_terminating(), "{key} is being deleted");
            let token: Str = format!("verify-{:016x}", fastrand::u64(..)).into();
            if dry_run != DryRun::Client {
                let request = json!({"metadata": {"uid": snapshot.meta.uid, "annotations": {keys::DRILL: token}}});
                api.patch(key, &request, dry_run == DryRun::Server).await?;
            }
            let result = match dry_run {
                DryRun::None => Some(follow(&api, connection, snapshot, &token, &mut progress).await?),
                DryRun::Client | DryRun::Server => None,
            };
            let news = match &result {
                Some(DrillResult { phase: Phase::Failed, message, .. }) => {
                    failures.push(format!("{key} failed its restore drill: {}", terminal::shorten(message, 2000)));
                    terminal::state("failed").to_string()
                }
                Some(DrillResult { phase: Phase::Skipped, message, .. }) => {
                    failures
                        .push(format!("the restore drill of {key} was skipped: {}", terminal::shorten(message, 2000)));
                    terminal::state("skipped").to_string()
                }
                Some(result) => format!("{}: {}", terminal::state("passed"), terminal::clean(&result.message)),
                None => format!("drill requested{}", dry_run.suffix()),
            };
            if self.output.format.is_none() {
                progress.aside(|| terminal::print(format_args!("{} {news}", output::name(key))))?;
            }
            items.push(json!({"kind": key.kind.name(), "namespace": key.namespace, "name": key.name, "drill": result}));
        }
        drop(progress);
        if let Some(format) = self.output.format {
            let document: Value = match subject.family {
                Family::Single => items.pop().unwrap_or_default(),
                Family::Group => json!({"items": items}),
            };
            format.print(&document, snapshots.iter().map(|snapshot| &snapshot.meta.key))?;
        }
        ensure!(failures.is_empty(), failures.join("; "));
        Ok(())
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
            None if acknowledged => ensure!(snapshot.drill_request.is_some(), "someone has taken the request back"),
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
