//! What an audit has found, as text or as JSON.

use std::fmt;

use serde::Serialize;
use snapwarden_model::call::CsiSnapshot;
use snapwarden_model::text::{clean, table};
use snapwarden_model::{Content, Key, Str, Time, quantity};

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AuditReport {
    pub driver: Str,
    /// How many snapshots the driver has listed.
    pub listed: usize,
    /// The snapshots that no content stands for.
    pub untracked: Vec<Untracked>,
    /// The ready contents whose snapshot is gone.
    pub missing: Vec<Missing>,
    /// How many snapshots were left out because a create call may have just made them.
    pub in_flight: usize,
    /// How many snapshots without a content were left out because their volume is not this cluster's.
    pub foreign: usize,
    /// What could not be checked.
    pub unchecked: Vec<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Untracked {
    snapshot_handle: Str,
    volume_handle: Str,
    /// The volume's PVC, as `NAMESPACE/NAME`.
    pvc: Option<String>,
    creation_time: Option<Time>,
    size_bytes: Option<i64>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Missing {
    snapshot_handle: Str,
    content: Str,
    /// The content's VolumeSnapshot, as `NAMESPACE/NAME`.
    snapshot: String,
}

impl Untracked {
    pub fn of(snapshot: &CsiSnapshot, pvc: Option<&Key>) -> Untracked {
        Untracked {
            snapshot_handle: snapshot.handle.clone(),
            volume_handle: snapshot.volume.clone(),
            pvc: pvc.map(address),
            creation_time: snapshot.created,
            size_bytes: snapshot.size,
        }
    }
}

impl Missing {
    pub fn of(content: &Content, handle: &Str) -> Missing {
        Missing {
            snapshot_handle: handle.clone(),
            content: content.meta.key.name.clone(),
            snapshot: address(&content.snapshot),
        }
    }
}

impl AuditReport {
    pub fn has_findings(&self) -> bool {
        !self.untracked.is_empty() || !self.missing.is_empty()
    }
}

impl fmt::Display for AuditReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unknown = || "-".to_owned();
        let untracked = self.untracked.iter().map(|it| {
            vec![
                it.snapshot_handle.to_string(),
                Some(it.volume_handle.to_string()).filter(|handle| !handle.is_empty()).unwrap_or_else(unknown),
                it.pvc.clone().unwrap_or_else(unknown),
                it.creation_time.map_or_else(unknown, |time| time.strftime("%FT%TZ").to_string()),
                it.size_bytes.map_or_else(unknown, quantity::format),
            ]
        });
        let headings = ["HANDLE", "VOLUME", "PVC", "CREATED", "SIZE"];
        section(f, "Snapshots that no content stands for:", &headings, untracked.collect())?;
        let missing = self
            .missing
            .iter()
            .map(|it| vec![it.snapshot_handle.to_string(), it.content.to_string(), it.snapshot.clone()]);
        section(f, "Ready contents whose snapshot is gone:", &["HANDLE", "CONTENT", "SNAPSHOT"], missing.collect())?;

        let AuditReport { driver, listed, untracked, missing, .. } = self;
        writeln!(
            f,
            "Driver {driver}: {listed} listed, {} without a content, {} gone.",
            untracked.len(),
            missing.len()
        )?;
        if self.in_flight > 0 {
            writeln!(f, "Left out: {} that may be in the making.", self.in_flight)?;
        }
        if self.foreign > 0 {
            writeln!(f, "Left out: {} of volumes that this cluster does not have; --all shows them.", self.foreign)?;
        }
        self.unchecked.iter().try_for_each(|reason| writeln!(f, "Not checked: {}", clean(reason)))
    }
}

fn section(f: &mut fmt::Formatter<'_>, title: &str, headings: &[&str], rows: Vec<Vec<String>>) -> fmt::Result {
    if rows.is_empty() {
        return Ok(());
    }
    let rows = rows.iter().map(|row| row.iter().map(clean).collect());
    writeln!(f, "{title}\n{}\n", table([headings.iter().map(clean).collect()].into_iter().chain(rows)))
}

fn address(key: &Key) -> String {
    format!("{}/{}", key.namespace, key.name)
}
