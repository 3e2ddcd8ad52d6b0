//! `pvc/NAME` and `--at`: a snapshot that is chosen by its PVC and a time.

use anyhow::{Result, anyhow, bail, ensure};
use snapwarden_model::record::Variant;
use snapwarden_model::{Family, Key, Kind, Snapshot, Time};
use snapwarden_plan::{View, lineage};

use crate::args::target::{NotFound, Target};
use crate::args::time::parse_now;
use crate::cluster::api::{Api, Object};
use crate::cluster::inventory::Inventory;
use crate::output::terminal;
use crate::output::time::local;

#[derive(Clone, Copy, Debug, Default, clap::Args)]
pub struct At {
    /// With a PVC or a workload, take the newest snapshot from before this time: 09:00 or 2026-12-29 in your time zone, or 2h for
    /// two hours ago
    #[arg(long, value_name = "TIME", value_parser = parse_now)]
    at: Option<Time>,
}

impl At {
    pub fn time(self) -> Option<Time> {
        self.at
    }

    /// The snapshot or group that `target` names. For `pvc/NAME`, this chooses one and says which.
    pub async fn find(self, api: &Api, target: &Target) -> Result<Object> {
        if target.kind != Some(Kind::Pvc) {
            ensure!(
                self.time().is_none(),
                "--at chooses among the snapshots of a PVC: write pvc/NAME, or leave it out"
            );
            return target.find(api).await;
        }
        let pvc: Key = target.key(api, Kind::Pvc);
        let mut objects: Vec<Object> = api.list(Kind::Snapshot(Family::Single), &api.namespace).await?;
        let mut inventory: Inventory = Inventory::new(api, api.namespace.clone());
        inventory.take_list(Kind::Snapshot(Family::Single), Some(objects.clone()));
        let snapshots = || objects.iter().filter_map(|object| Snapshot::of(&object.record));
        let (ready, _) =
            inventory.answer(|it| it.ask(|view| lineage::ready_snapshots(view, snapshots(), &pvc, None)).0).await?;

        let before: String = self.at.map(|time| format!(" from before {}", local(time))).unwrap_or_default();
        let Some(chosen) = ready.iter().find(|it| lineage::is_cut_before(it, self.at)) else {
            let is_of_earlier_pvc =
                |it: &&Snapshot| lineage::is_ready_under_name(it, &pvc) && lineage::is_cut_before(it, self.at);
            let earlier: Option<&Snapshot> =
                snapshots().filter(is_of_earlier_pvc).max_by_key(|it| lineage::recency(it));
            let hint: String = match (earlier, ready.last()) {
                (Some(earlier), _) => format!(". An earlier PVC of that name has {}", describe(earlier)),
                (None, Some(oldest)) => format!(". Its oldest is {}", describe(oldest)),
                (None, None) => String::new(),
            };
            bail!(NotFound(format!("{pvc} has no ready snapshot{before}{hint}")));
        };
        terminal::note(format_args!(
            "Using {}: the newest ready snapshot of pvc/{}{before}.",
            describe(chosen),
            pvc.name
        ));
        let warn = |view: &View| failed_check_warning(view, chosen, &ready);
        inventory.answer(|it| it.ask(warn).0).await?.0.into_iter().for_each(terminal::warn);
        let key: Key = chosen.meta.key.clone();
        objects.retain(|object| *object.record.key() == key);
        objects.pop().ok_or_else(|| anyhow!("{key} not found"))
    }
}

/// `ready` has all of the PVC's snapshots, the newest first.
fn failed_check_warning(view: &View, chosen: &Snapshot, ready: &[&Snapshot]) -> Option<String> {
    if lineage::has_passed_check(view, chosen)? {
        return None;
    }
    let mut older = ready.iter().skip_while(|it| it.meta.key != chosen.meta.key);
    let passed: Option<&&Snapshot> = older.find(|it| lineage::has_passed_check(view, it) == Some(true));
    let other: String =
        passed.map(|it| format!(". The newest before it that passed is {}", describe(it))).unwrap_or_default();
    Some(format!("{} has failed its check{other}", name(chosen)))
}

fn describe(snapshot: &Snapshot) -> String {
    let taken: String = lineage::cut_time(snapshot).map(|time| format!(", taken {}", local(time))).unwrap_or_default();
    format!("{}{taken}", name(snapshot))
}

/// A member's own name is a long hash, and people know it by its group.
fn name(snapshot: &Snapshot) -> String {
    let as_member = |group: Key| format!("a member of vgs/{}", group.name);
    snapshot.group_key().map_or_else(|| snapshot.meta.key.name.to_string(), as_member)
}
