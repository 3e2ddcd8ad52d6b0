//! How well each PVC is protected: its newest ready snapshot, the schedules that select it, and its last drill and check.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use snapwarden_model::check::CheckResult;
use snapwarden_model::consistency::Consistency;
use snapwarden_model::drill::DrillResult;
use snapwarden_model::wire::schedule::{Behind, Spec};
use snapwarden_model::{Key, Kind, Pvc, Schedule, Snapshot, Time};
use snapwarden_plan::schedule::{ValidSpec, selected_pvcs};
use snapwarden_plan::{View, freeze, lineage};

use super::run::reported_fault;

/// How long after its turn in a run a PVC may be without the snapshot, unless the operator reports a problem sooner.
const GRACE: SignedDuration = SignedDuration::from_hours(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum State {
    /// It has no ready snapshot.
    Unprotected,
    /// No working schedule selects it.
    Unscheduled,
    /// A schedule should have given it a newer snapshot.
    Behind,
    Scheduled,
}

pub struct Protection {
    pub pvc: Key,
    pub state: State,
    pub newest: Option<Newest>,
    /// Each schedule, and why it takes no snapshots if it does not.
    pub schedules: Vec<(Key, Option<&'static str>)>,
    /// The latest drill of any of its ready snapshots.
    pub last_drill: Option<DrillResult>,
    /// The result of its newest ready snapshot that has one, by itself or with its group.
    pub last_check: Option<CheckResult>,
}

/// A PVC's newest ready snapshot.
pub struct Newest {
    pub snapshot: Key,
    /// The group that it is a member of.
    pub group: Option<Key>,
    pub time: Option<Time>,
    pub consistency: Option<Consistency>,
}

/// The objects that the user may read.
pub struct Objects<'a> {
    pub pvcs: Vec<&'a Pvc>,
    pub snapshots: Vec<&'a Snapshot>,
    pub schedules: Vec<&'a Schedule>,
    /// The kinds of schedule that the user may not list. The labels on the snapshots stand in for them.
    pub unseen: Vec<Kind>,
}

pub fn protection(view: &View, objects: &Objects, now: Time) -> Vec<Protection> {
    let mut snapshots: BTreeMap<Key, Vec<&Snapshot>> = BTreeMap::new();
    for snapshot in objects.snapshots.iter().filter(|it| it.is_ready() && !it.meta.is_terminating()) {
        if let Some(pvc) = lineage::pvc_of(snapshot) {
            snapshots.entry(pvc).or_default().push(snapshot);
        }
    }
    let by_key: BTreeMap<&Key, &Snapshot> = objects.snapshots.iter().map(|it| (&it.meta.key, *it)).collect();
    let specs: Vec<_> = objects.schedules.iter().map(|it| (*it, selection(it))).collect();
    let mut selecting: BTreeMap<Key, Vec<(&Schedule, &ValidSpec)>> = BTreeMap::new();
    for (schedule, spec) in specs.iter().filter_map(|(schedule, spec)| Some((*schedule, spec.as_ref()?))) {
        for pvc in selected_pvcs(view, schedule, spec) {
            selecting.entry(pvc.meta.key.clone()).or_default().push((schedule, spec));
        }
    }

    let of_pvc = |pvc: &&Pvc| {
        let named = snapshots.get(&pvc.meta.key).into_iter().flatten().copied();
        let own: Vec<&Snapshot> = named.filter(|it| lineage::is_snapshot_of(view, it, pvc)).collect();
        let own = || own.iter().copied();
        let newest = own().max_by_key(|it| (lineage::cut_time(it), it.meta.created));
        let selecting = selecting.get(&pvc.meta.key).map_or(&[][..], Vec::as_slice);
        let mut schedules: Vec<_> = selecting.iter().map(|(it, _)| (it.meta.key.clone(), impediment(it))).collect();
        let labelled = own().map(|it| it.group_key().and_then(|group| by_key.get(&group).copied()).unwrap_or(it));
        for key in labelled.flat_map(|it| it.scheduled.iter().flat_map(|marks| &marks.schedules)) {
            if objects.unseen.contains(&key.kind) && schedules.iter().all(|(known, _)| known != key) {
                schedules.push((key.clone(), None));
            }
        }
        // An import is as old as its data.
        let requested = own().filter_map(|it| if it.is_import() { it.status.created } else { it.meta.created }).max();
        let is_behind = |(it, spec): &(&Schedule, &ValidSpec)| is_behind(it, spec, pvc, requested, now);
        let state = match newest {
            None => State::Unprotected,
            Some(_) if schedules.iter().all(|(_, impediment)| impediment.is_some()) => State::Unscheduled,
            Some(_) if selecting.iter().any(is_behind) => State::Behind,
            Some(_) => State::Scheduled,
        };
        let checked = own().filter_map(|it| {
            let of_group = it.group_key().and_then(|group| by_key.get(&group)?.check_result.as_deref());
            let results = of_group.filter(|result| result.covers(&pvc.meta.key.name)).into_iter();
            Some((it, results.chain(it.check_result.as_deref()).max_by_key(|it| (it.is_verdict(), it.time))?))
        });
        let last_check = checked.max_by_key(|(it, _)| (lineage::cut_time(it), it.meta.created));
        Protection {
            // Whatever it has left out of its group, it has had all of this PVC.
            last_check: last_check.map(|(_, result)| CheckResult { claims: None, ..result.clone() }),
            pvc: pvc.meta.key.clone(),
            state,
            newest: newest.map(|it| Newest {
                snapshot: it.meta.key.clone(),
                group: it.group_key(),
                consistency: freeze::consistency(view, it),
                time: lineage::cut_time(it).or(it.meta.created),
            }),
            schedules,
            last_drill: own().filter_map(|it| it.drill_result.as_deref()).max_by_key(|it| it.time).cloned(),
        }
    };
    objects.pvcs.iter().map(of_pvc).collect()
}

/// The spec or, if that has a fault, one with the same selectors, so that a broken schedule still shows beside its PVCs.
fn selection(schedule: &Schedule) -> Option<ValidSpec> {
    let parse = |spec| ValidSpec::parse(spec, schedule.namespace_selector.as_ref()).ok();
    let Spec { selector, storage_class_names, claim_names, .. } = schedule.spec.clone();
    let minimal = Spec { schedule: "@daily".into(), selector, storage_class_names, claim_names, ..Spec::default() };
    parse(&schedule.spec).or_else(|| parse(&minimal))
}

fn impediment(schedule: &Schedule) -> Option<&'static str> {
    let is_invalid = ValidSpec::of(schedule).is_err();
    let is_broken = is_invalid || reported_fault(schedule).is_some();
    is_broken.then_some("not ready").or(schedule.spec.suspend.then_some("suspended"))
}

/// `requested` is when the PVC's newest ready snapshot was requested. The timetable tells even if no operator runs.
fn is_behind(schedule: &Schedule, spec: &ValidSpec, pvc: &Pvc, requested: Option<Time>, now: Time) -> bool {
    let key = &pvc.meta.key;
    let mut listed = schedule.status.behind.iter().flatten().filter(|it| it.reason != Behind::NO_CLAIMS);
    let is_listed = listed.any(|it| it.namespace == key.namespace && it.pvc.as_ref().is_none_or(|it| *it == key.name));
    let settled = now.checked_sub(spec.spread).ok().and_then(|time| time.checked_sub(GRACE).ok());
    let due = settled.and_then(|time| spec.timetable.latest(time));
    impediment(schedule).is_none() && (is_listed || due > schedule.meta.created.max(pvc.meta.created).max(requested))
}
