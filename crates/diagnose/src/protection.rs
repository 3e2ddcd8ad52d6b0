//! How well each PVC is protected: its newest ready snapshot, the schedules that select it, and its last drill and check.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use snapwarden_model::check::CheckResult;
use snapwarden_model::consistency::Consistency;
use snapwarden_model::drill::DrillResult;
use snapwarden_model::wire::schedule::{Behind, Spec};
use snapwarden_model::{Family, Key, Kind, Pvc, Schedule, Snapshot, Time};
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

pub fn protection<'a>(view: &View, objects: &Objects<'a>, now: Time) -> Vec<Protection> {
    let mut snapshots: BTreeMap<Key, Vec<&Snapshot>> = BTreeMap::new();
    for snapshot in objects.snapshots.iter().filter(|it| it.is_ready() && !it.meta.is_terminating()) {
        if let Some(pvc) = lineage::pvc_of(snapshot) {
            snapshots.entry(pvc).or_default().push(snapshot);
        }
    }
    let groups = objects.snapshots.iter().filter(|it| it.family == Family::Group);
    let groups: BTreeMap<&Key, &Snapshot> = groups.map(|it| (&it.meta.key, *it)).collect();
    let group_of = |member: &Snapshot| groups.get(&member.group_key()?).copied();
    let specs: Vec<_> = objects.schedules.iter().map(|it| (*it, selection(it))).collect();
    let mut selecting: BTreeMap<Key, Vec<(&Schedule, &ValidSpec)>> = BTreeMap::new();
    for (schedule, spec) in specs.iter().filter_map(|(schedule, spec)| Some((*schedule, spec.as_ref()?))) {
        for pvc in selected_pvcs(view, schedule, spec) {
            selecting.entry(pvc.meta.key.clone()).or_default().push((schedule, spec));
        }
    }

    let of_pvc = |pvc: &&Pvc| {
        let named: &[&Snapshot] = snapshots.get(&pvc.meta.key).map_or(&[], Vec::as_slice);
        let candidates: Candidates = Candidates { view, pvc, named };
        let age = |it: &Snapshot| lineage::recency(it);
        let newest: Option<&Snapshot> = candidates.latest_by(|it| Some(age(it)));
        let selecting = selecting.get(&pvc.meta.key).map_or(&[][..], Vec::as_slice);
        let mut schedules: Vec<_> = selecting.iter().map(|(it, _)| (it.meta.key.clone(), impediment(it))).collect();
        for snapshot in named {
            let labelled: &Snapshot = group_of(snapshot).unwrap_or(snapshot);
            for key in labelled.scheduled.iter().flat_map(|marks| &marks.schedules) {
                let is_unknown: bool = objects.unseen.contains(&key.kind) && schedules.iter().all(|(it, _)| it != key);
                if is_unknown && lineage::is_snapshot_of(view, snapshot, pvc) {
                    schedules.push((key.clone(), None));
                }
            }
        }
        // An import is as old as its data.
        let request_time = |it: &Snapshot| if it.is_import() { it.status.created } else { it.meta.created };
        let requested: Option<Time> = candidates.latest_by(request_time).and_then(request_time);
        let is_behind = |(it, spec): &(&Schedule, &ValidSpec)| is_behind(it, spec, pvc, requested, now);
        let state = match newest {
            None => State::Unprotected,
            Some(_) if schedules.iter().all(|(_, impediment)| impediment.is_some()) => State::Unscheduled,
            Some(_) if selecting.iter().any(is_behind) => State::Behind,
            Some(_) => State::Scheduled,
        };
        let check_of = |it: &'a Snapshot| {
            let of_group = group_of(it).and_then(|group| group.check_result.as_deref());
            let results = of_group.filter(|result| result.covers(&pvc.meta.key.name)).into_iter();
            results.chain(it.check_result.as_deref()).max_by_key(|it| (it.is_verdict(), it.time))
        };
        let checked: Option<&Snapshot> = candidates.latest_by(|it| check_of(it).map(|_| age(it)));
        let drilled: Option<&Snapshot> = candidates.latest_by(|it| Some(it.drill_result.as_ref()?.time));
        Protection {
            // Whatever it has left out of its group, it has had all of this PVC.
            last_check: checked.and_then(check_of).map(|result| CheckResult { claims: None, ..result.clone() }),
            pvc: pvc.meta.key.clone(),
            state,
            newest: newest.map(|it| Newest {
                snapshot: it.meta.key.clone(),
                group: it.group_key(),
                consistency: freeze::consistency(view, it),
                time: lineage::cut_time(it).or(it.meta.created),
            }),
            schedules,
            last_drill: drilled.and_then(|it| it.drill_result.as_deref()).cloned(),
        }
    };
    objects.pvcs.iter().map(of_pvc).collect()
}

/// The ready snapshots that name a PVC. Some may hold the data of an earlier PVC of that name.
struct Candidates<'c, 'v, 'a> {
    view: &'c View<'v>,
    pvc: &'c Pvc,
    named: &'c [&'a Snapshot],
}

impl<'a> Candidates<'_, '_, 'a> {
    /// Of those that hold the PVC's data and have a `rank`, the one with the highest.
    ///
    /// It takes a snapshot's content to tell which data it holds. The search starts from the top, so that a user's
    /// command has to keep about one content for each PVC, and not one for each snapshot.
    fn latest_by<R: Ord>(&self, rank: impl Fn(&'a Snapshot) -> Option<R>) -> Option<&'a Snapshot> {
        let mut ranked: Vec<(R, &Snapshot)> = self.named.iter().filter_map(|it| Some((rank(it)?, *it))).collect();
        ranked.sort_by(|(one, _), (other, _)| one.cmp(other));
        ranked.into_iter().rev().map(|(_, it)| it).find(|it| lineage::is_snapshot_of(self.view, it, self.pvc))
    }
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

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use snapwarden_model::record::Variant;
    use snapwarden_model::{IndexKey, Record, Store};

    use super::*;
    use crate::{PartialStore, Visibility};

    /// It covers only the objects that it has.
    struct Known(Vec<Record>);

    impl Store for Known {
        fn get(&self, key: &Key) -> Option<&Record> {
            self.0.iter().find(|record| record.key() == key)
        }

        fn find(&self, _: &IndexKey) -> Vec<&Record> {
            Vec::new()
        }
    }

    impl PartialStore for Known {
        fn covers(&self, index_key: &IndexKey) -> bool {
            matches!(index_key, IndexKey::Object(key) if self.get(key).is_some())
        }
    }

    impl Known {
        fn add(&mut self, kind: Kind, name: &str, day: u32, spec: Value, status: Value) {
            let (namespace, created) = (kind.is_namespaced().then_some("team"), format!("2027-01-0{day}T00:00:00Z"));
            let metadata = json!({"namespace": namespace, "name": name, "uid": name, "resourceVersion": "1", "creationTimestamp": created});
            let json = json!({"metadata": metadata, "spec": spec, "status": status});
            self.0.push(Record::decode(kind, &json.to_string()).unwrap());
        }

        /// The PVC's newest snapshot, and the contents that were looked for and are not known.
        fn newest(&self) -> (String, Vec<String>) {
            let objects = Objects {
                pvcs: self.0.iter().filter_map(Pvc::of).collect(),
                snapshots: self.0.iter().filter_map(Snapshot::of).collect(),
                schedules: Vec::new(),
                unseen: Vec::new(),
            };
            let (rows, unseen) = Visibility::new(self, Time::MAX).ask(|view| protection(view, &objects, Time::MAX));
            let contents = unseen.into_iter().filter_map(|index_key| match index_key {
                IndexKey::Object(Key { kind: Kind::Content(_), name, .. }) => Some(name.to_string()),
                _ => None,
            });
            (rows[0].newest.as_ref().unwrap().snapshot.name.to_string(), contents.collect())
        }
    }

    #[test]
    fn an_older_snapshots_content_is_needed_only_if_the_newer_is_of_another_volume() {
        let mut known = Known(Vec::new());
        known.add(Kind::Pvc, "data", 1, json!({"volumeName": "pv"}), json!({"phase": "Bound"}));
        known.add(Kind::Pv, "pv", 1, json!({"csi": {"driver": "disk", "volumeHandle": "ours"}}), json!({}));
        for (name, day) in [("newest", 4), ("older", 3), ("oldest", 2)] {
            let status = json!({"readyToUse": true, "boundVolumeSnapshotContentName": name});
            let spec = json!({"source": {"persistentVolumeClaimName": "data"}});
            known.add(Kind::Snapshot(Family::Single), name, day, spec, status);
        }
        assert_eq!(known.newest(), ("newest".into(), vec!["newest".into()]));

        let spec = json!({
            "driver": "disk",
            "deletionPolicy": "Delete",
            "source": {"volumeHandle": "another"},
            "volumeSnapshotRef": {"namespace": "team", "name": "newest", "uid": "newest"},
        });
        known.add(Kind::Content(Family::Single), "newest", 4, spec, json!({}));
        assert_eq!(known.newest(), ("older".into(), vec!["older".into()]));
    }
}
