//! `snapwarden audit`, which compares the storage with the cluster. It changes neither.

mod cluster;
mod compare;
mod report;
mod storage;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use prometheus_client::registry::Registry;
use snapwarden_csi as csi;
use snapwarden_model::call::{CsiSnapshot, SecretRef};
use snapwarden_model::text::clean;
use snapwarden_model::{Content, Str};

use self::cluster::Cluster;
use self::compare::{Comparison, Known};
use self::report::{AuditReport, Missing, Untracked};
use self::storage::Storage;
use crate::client;

/// The driver is running already, so its socket answers at once or not at all.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// After this many failed look-ups, the driver is not asked about the remaining snapshots.
const MAX_FAILED_LOOKUPS: usize = 10;

const FOUND_SOMETHING: u8 = 1;
/// The exit code of an audit that could not check everything, and found nothing in the rest.
const INCOMPLETE: u8 = 2;

pub struct Options {
    pub socket: PathBuf,
    pub kubeconfig: Option<PathBuf>,
    /// The deadline of one CSI call.
    pub timeout: Duration,
    /// Whether to report the snapshots of volumes that the cluster does not have.
    pub all: bool,
    /// The node whose storage the driver serves, if it runs on every node.
    pub node: Option<Str>,
    pub json: bool,
}

/// Runs the audit, prints its report, and gives the exit code.
pub fn main(options: &Options) -> ExitCode {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    match runtime.map_err(Into::into).and_then(|runtime| runtime.block_on(run(options))) {
        Ok((text, code)) => match io::stdout().write_all(text.as_bytes()) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => INCOMPLETE.into(),
            _ => code.into(),
        },
        Err(error) => {
            let _ = writeln!(io::stderr(), "{}", clean(format_args!("{error:#}")));
            INCOMPLETE.into()
        }
    }
}

/// Gives the text to print and the exit code.
async fn run(options: &Options) -> Result<(String, u8)> {
    let unlimited = client::Options { kubeconfig: options.kubeconfig.clone(), rate: None };
    let client = client::connect(&unlimited, client::ApiServerClock::default()).await?;
    let metrics = csi::Metrics::register(&mut Registry::default());
    let socket = options.socket.clone();
    let connect = csi::Driver::connect(csi::Options { socket, min_version: None, timeout: options.timeout, metrics });
    let connected = tokio::time::timeout(CONNECT_TIMEOUT.min(options.timeout), connect).await.ok();
    let (driver, _supervisor) = connected
        .with_context(|| format!("no CSI driver is ready at {}; check --csi-address", options.socket.display()))??;
    let info = driver.info();
    ensure!(
        info.lists_snapshots,
        "CSI driver {} cannot list snapshots: it lacks the capability LIST_SNAPSHOTS",
        info.name
    );

    let cluster = Cluster { client: &client, driver: &info.name };
    let classes = cluster.classes().await?;
    let storage = Storage {
        driver: &driver,
        client: &client,
        classes: &classes,
        timeout: options.timeout,
        secrets: BTreeMap::new(),
    };
    let report = AuditReport { driver: info.name.clone(), ..AuditReport::default() };
    let report = Audit { options, storage, report, failed_lookups: 0 }.run(&cluster).await?;

    let text = if options.json { serde_json::to_string_pretty(&report)? + "\n" } else { report.to_string() };
    let otherwise = if report.unchecked.is_empty() { 0 } else { INCOMPLETE };
    Ok((text, if report.has_findings() { FOUND_SOMETHING } else { otherwise }))
}

struct Audit<'a> {
    options: &'a Options,
    storage: Storage<'a>,
    report: AuditReport,
    failed_lookups: usize,
}

impl Audit<'_> {
    async fn run(mut self, cluster: &Cluster<'_>) -> Result<AuditReport> {
        let before = cluster.contents().await?;
        let (listed, secrets) = self.list(&before).await?;
        self.report.listed = listed.len();

        let (mut spellings, mut gone) = (Vec::new(), Vec::new());
        for content in compare::unlisted(&before, &listed) {
            let Some(handle) = content.handles().next() else { continue };
            if self.options.node.is_some() && content.node != self.options.node {
                continue;
            }
            match self.find(handle, &self.storage.secret_of(content)).await {
                Some(Some(snapshot)) => spellings.push(snapshot.handle),
                Some(None) => gone.push((content, handle)),
                None => {}
            }
        }

        let after = cluster.contents().await?;
        let by_uid = after.iter().map(|content| (&content.meta.uid, content)).collect();
        gone.retain(|(content, _)| compare::is_still_ready(content, &by_uid));
        self.report_gone(gone);

        let pvs = cluster.pvs().await?;
        let mut known = Known::of(before.iter().chain(&after), pvs.as_deref().unwrap_or_default());
        spellings.iter().for_each(|handle| known.add_spelling(handle));
        for (snapshot, secret) in listed.iter().zip(&secrets) {
            self.judge(&known, snapshot, secret).await;
        }
        if pvs.is_none() && self.report.foreign > 0 {
            let reason = "whether the volumes that were left out have a PV, since persistentvolumes may not be listed";
            self.report.unchecked.push(reason.into());
        }
        Ok(self.report)
    }

    /// Every listed snapshot, and for each the Secret that it was listed with. It fails if no listing succeeds.
    async fn list(&mut self, contents: &[Content]) -> Result<(Vec<CsiSnapshot>, Vec<Option<SecretRef>>)> {
        let (mut listed, mut failures) = (BTreeMap::new(), Vec::new());
        let secrets = self.storage.list_secrets(contents);
        for secret in &secrets {
            match self.storage.list(secret).await {
                Ok(all) => listed.extend(all.into_iter().map(|it| (it.handle.clone(), (it, secret.clone())))),
                Err(error) => failures.push(match secret {
                    Some(secret) => format!("the list with {secret}: {error}"),
                    None => format!("the list without a Secret: {error}"),
                }),
            }
        }
        ensure!(failures.len() < secrets.len(), "the driver cannot list snapshots: {}", failures.join("; "));
        self.report.unchecked.extend(failures);
        Ok(listed.into_values().unzip())
    }

    fn report_gone(&mut self, gone: Vec<(&Content, &Str)>) {
        let (of_a_node, gone): (Vec<_>, Vec<_>) =
            gone.into_iter().partition(|(content, _)| content.node.is_some() && self.options.node.is_none());
        self.report.missing = gone.into_iter().map(|(content, handle)| Missing::of(content, handle)).collect();
        if !of_a_node.is_empty() {
            let count = of_a_node.len();
            let reason = format!("{count} of the contents, which may be another node's; give --node-deployment");
            self.report.unchecked.push(reason);
        }
    }

    async fn judge(&mut self, known: &Known<'_>, snapshot: &CsiSnapshot, secret: &Option<SecretRef>) {
        match known.judge(snapshot) {
            Comparison::HasContent => {}
            Comparison::InFlight => self.report.in_flight += 1,
            Comparison::Foreign if self.options.all => self.report.untracked.push(Untracked::of(snapshot, None)),
            Comparison::Foreign => self.report.foreign += 1,
            // Its content may have come and gone between the two readings of the cluster.
            Comparison::Untracked { pvc } => {
                let is_gone = matches!(self.find(&snapshot.handle, secret).await, Some(None));
                self.report.untracked.extend((!is_gone).then(|| Untracked::of(snapshot, pvc)));
            }
        }
    }

    /// The driver's answer about one snapshot, or `None` if it gives none.
    async fn find(&mut self, handle: &Str, secret: &Option<SecretRef>) -> Option<Option<CsiSnapshot>> {
        if self.failed_lookups == MAX_FAILED_LOOKUPS {
            return None;
        }
        let error = match self.storage.find(handle, secret).await {
            Ok(found) => return Some(found),
            Err(error) => error,
        };
        self.failed_lookups += 1;
        let rest =
            if self.failed_lookups == MAX_FAILED_LOOKUPS { ", and all that were still to be looked up" } else { "" };
        self.report.unchecked.push(format!("snapshot {handle}{rest}: {error}"));
        None
    }
}
