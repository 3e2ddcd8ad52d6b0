//! Which snapshots `sts/NAME` and `deploy/NAME` stand for: one of each of the workload's PVCs, all from one time.

use std::collections::{BTreeMap, BTreeSet};

use snapwarden_model::record::Workload;
use snapwarden_model::{IndexKey, Key, Kind, Pvc, Snapshot, Str, Time};

use crate::types::{View, some_of};
use crate::{lineage, restore};

type SnapshotsByPvc<'k, 'a> = BTreeMap<&'k Key, Vec<&'a Snapshot>>;

pub struct Choice<'a> {
    /// One for each PVC, in the order of the PVCs' names.
    pub snapshots: Vec<&'a Snapshot>,
    /// What they were taken by. `None` for a workload with one PVC.
    pub set: Option<Set>,
    /// Whether their group also has members for PVCs that are not the workload's.
    pub is_part_of_group: bool,
    /// The PVCs that have a newer snapshot, which does not go with one of each other PVC.
    pub passed_over: Vec<Str>,
}

/// Snapshots that belong to one time.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Set {
    Group(Key),
    Run { schedule: Key, time: Time },
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoChoice {
    #[error("it has no PVC")]
    NoPvcs,
    #[error(
        "there is no ready snapshot of {}, and a rollback leaves out no PVC{}",
        some_of(pvcs),
        earlier.as_ref().map(|it| format!(". An earlier PVC of that name has {it}")).unwrap_or_default()
    )]
    NoSnapshot { pvcs: Vec<Str>, earlier: Option<Key> },
    #[error(
        "no whole group and no run of a schedule has a snapshot of each of {}, and a rollback does not mix times",
        some_of(.0)
    )]
    MixedTimes(Vec<Str>),
}

/// The newest snapshots among `all` that cover `workload`, and that were cut at `before` or earlier.
pub fn choose<'a>(
    view: &View,
    workload: &Workload,
    all: &[&'a Snapshot],
    before: Option<Time>,
) -> Result<Choice<'a>, NoChoice> {
    let named: BTreeMap<Key, Vec<&Snapshot>> = by_pvc(view, workload, all, before);
    let of_own_data = named.iter().map(|(pvc, its)| (pvc, lineage::ready_snapshots(view, its.clone(), pvc, before)));
    let (missing, ready): (SnapshotsByPvc, SnapshotsByPvc) =
        of_own_data.partition(|(_, snapshots)| snapshots.is_empty());
    let names = |pvcs: &SnapshotsByPvc| pvcs.keys().map(|pvc| pvc.name.clone()).collect::<Vec<Str>>();
    if let Some(pvc) = missing.keys().next() {
        let earlier: Option<&&Snapshot> = named.get(*pvc).into_iter().flatten().max_by_key(|it| lineage::recency(it));
        let earlier: Option<Key> = earlier.map(|it| it.group_key().unwrap_or_else(|| it.meta.key.clone()));
        return Err(NoChoice::NoSnapshot { pvcs: names(&missing), earlier });
    }
    let newest: Vec<&Snapshot> = ready.values().filter_map(|snapshots| snapshots.first().copied()).collect();
    match newest.len() {
        0 => return Err(NoChoice::NoPvcs),
        1 => return Ok(Choice { snapshots: newest, set: None, is_part_of_group: false, passed_over: Vec::new() }),
        _ => {}
    }

    let (size, set, snapshots) = (covering_sets(&ready).into_iter())
        .find_map(|(set, snapshots)| Some((size_if_whole(view, &set, &snapshots)?, set, snapshots)))
        .ok_or_else(|| NoChoice::MixedTimes(names(&ready)))?;
    let compared = ready.keys().zip(newest.iter().zip(&snapshots));
    let passed_over = compared.filter(|(_, (newest, chosen))| newest.meta.uid != chosen.meta.uid);
    let passed_over: Vec<Str> = passed_over.map(|(pvc, _)| pvc.name.clone()).collect();
    Ok(Choice { is_part_of_group: size > snapshots.len(), snapshots, set: Some(set), passed_over })
}

/// The workload's PVCs, each with the ready snapshots that name it.
///
/// A PVC that is gone counts if it has a snapshot and a replica needs it. With no replicas, nothing says which ordinals
/// the workload will have, so then every such PVC counts.
fn by_pvc<'a>(
    view: &View,
    workload: &Workload,
    all: &[&'a Snapshot],
    before: Option<Time>,
) -> BTreeMap<Key, Vec<&'a Snapshot>> {
    let pvcs: Vec<&Pvc> = view.find(IndexKey::All { kind: Kind::Pvc, namespace: workload.meta.key.namespace.clone() });
    let existing: BTreeSet<&Key> =
        pvcs.iter().map(|pvc| &pvc.meta.key).filter(|pvc| workload.has_claim(&pvc.name)).collect();
    let is_needed = |pvc: &Key| workload.mounts(&pvc.name) || (workload.replicas == 0 && workload.has_claim(&pvc.name));
    let mut named: BTreeMap<Key, Vec<&Snapshot>> = existing.iter().map(|pvc| ((*pvc).clone(), Vec::new())).collect();
    for snapshot in all {
        let Some(pvc) = lineage::pvc_of(snapshot).filter(|pvc| existing.contains(pvc) || is_needed(pvc)) else {
            continue;
        };
        let is_usable: bool = lineage::is_ready_under_name(snapshot, &pvc) && lineage::is_cut_before(snapshot, before);
        named.entry(pvc).or_default().extend(is_usable.then_some(*snapshot));
    }
    // A pod would get an empty PVC in place of one that is gone and has no snapshot.
    let in_use = named.keys().filter(|pvc| is_needed(pvc));
    for name in in_use.flat_map(|pvc| workload.claims_beside(&pvc.name)).collect::<BTreeSet<Str>>() {
        named.entry(Key::pvc(workload.meta.key.namespace.clone(), name)).or_default();
    }
    named
}

/// The sets that have a snapshot of each PVC, the newest first.
fn covering_sets<'a>(ready: &SnapshotsByPvc<'_, 'a>) -> Vec<(Set, Vec<&'a Snapshot>)> {
    let mut sets: BTreeMap<Set, BTreeMap<&Key, &Snapshot>> = BTreeMap::new();
    for (pvc, snapshots) in ready {
        for (set, snapshot) in snapshots.iter().filter_map(|snapshot| Some((set_of(snapshot)?, snapshot))) {
            sets.entry(set).or_default().entry(*pvc).or_insert(*snapshot);
        }
    }
    let covering = sets.into_iter().filter(|(_, snapshots)| snapshots.len() == ready.len());
    let mut covering: Vec<(Set, Vec<&Snapshot>)> =
        covering.map(|(set, snapshots)| (set, snapshots.into_values().collect())).collect();
    covering.sort_by_key(|(_, snapshots)| snapshots.iter().map(|snapshot| lineage::recency(snapshot)).max());
    covering.reverse();
    covering
}

fn set_of(snapshot: &Snapshot) -> Option<Set> {
    snapshot.group_key().map(Set::Group).or_else(|| {
        let marks = snapshot.scheduled.as_ref()?;
        Some(Set::Run { schedule: marks.schedules.first()?.clone(), time: marks.scheduled_for? })
    })
}

/// How many snapshots `set` has. A run counts as having only `snapshots`, since its others do not depend on them.
fn size_if_whole(view: &View, set: &Set, snapshots: &[&Snapshot]) -> Option<usize> {
    let Set::Group(key) = set else { return Some(snapshots.len()) };
    let group: &Snapshot = view.get(key).filter(|group| snapshots.iter().all(|member| member.is_owned_by(group)))?;
    restore::members(view, group).ok().map(|members| members.len())
}
