//! The snapshots that a workload stands for.

use snapwarden_model::Snapshot;
use snapwarden_model::record::{Variant, Workload};

use super::*;
use crate::rollback::choice::{NoChoice, choose};

const BOTH: [&str; 2] = ["data-db-0", "data-db-1"];

impl Shop {
    /// The StatefulSet `db` with two replicas, and their PVCs.
    fn with_set() -> Shop {
        let mut shop = Shop::new();
        let spec = json!({"replicas": 2, "volumeClaimTemplates": [{"metadata": {"name": "data"}}]});
        shop.put(&in_team(Kind::StatefulSet, "db"), json!({"spec": spec}));
        for name in BOTH {
            shop.put(&pvc(name), json!({"metadata": {"creationTimestamp": at_hour(0)}}));
            shop.bound_pvc(name);
        }
        shop
    }

    /// A ready snapshot `NAME-PVC` of each of `pvcs`.
    fn cut(&mut self, name: &str, hour: u8, pvcs: &[&str], metadata: Value) {
        for pvc in pvcs {
            let key = in_team(Kind::Snapshot(Family::Single), &format!("{name}-{pvc}"));
            let status = json!({"readyToUse": true, "creationTime": at_hour(hour)});
            self.put(&key, json!({"spec": {"source": {"persistentVolumeClaimName": pvc}}, "status": status}));
            self.put(&key, json!({"metadata": metadata}));
            self.put(&key, json!({"metadata": {"uid": key.name, "creationTimestamp": at_hour(hour)}}));
        }
    }

    fn cut_in_run(&mut self, name: &str, hour: u8, pvcs: &[&str]) {
        let marks = json!({"labels": {keys::SCHEDULE: "hourly"}, "annotations": {keys::SCHEDULED_FOR: at_hour(hour)}});
        self.cut(name, hour, pvcs, marks);
    }

    fn cut_in_group(&mut self, name: &str, hour: u8, pvcs: &[&str]) {
        let key = in_team(Kind::Snapshot(Family::Group), name);
        self.put(&key, json!({"spec": {"source": {"selector": {}}}, "status": {"readyToUse": true}}));
        let (kind, uid) = (key.kind, self.at(&key, "/metadata/uid"));
        let owner = json!({"apiVersion": kind.api_version("v1"), "kind": kind.name(), "name": name, "uid": uid});
        self.cut(name, hour, pvcs, json!({"ownerReferences": [owner]}));
    }

    /// The names of the chosen snapshots, and whether their group has others.
    fn chosen(&self, before: Option<u8>) -> Result<(String, bool), NoChoice> {
        self.ask(&in_team(Kind::StatefulSet, "db"), |view, set: &Workload| {
            let keys = self.scene.objects.keys().filter(|key| key.kind == Snapshot::KIND);
            let all: Vec<&Snapshot> = keys.filter_map(|key| view.get(key)).collect();
            let choice = choose(view, set, &all, before.map(|hour| at_hour(hour).parse().unwrap()))?;
            let names = Vec::from_iter(choice.snapshots.iter().map(|it| &*it.meta.key.name));
            Ok((names.join(" "), choice.is_part_of_group))
        })
    }
}

fn at_hour(hour: u8) -> String {
    format!("2026-01-01T{hour:02}:00:00Z")
}

fn both(name: &str) -> String {
    format!("{name}-data-db-0 {name}-data-db-1")
}

#[test]
fn the_newest_whole_group_or_run_is_chosen_and_times_are_never_mixed() {
    let mut shop = Shop::with_set();
    shop.cut("by-hand", 1, &BOTH, json!({}));
    shop.cut_in_run("half", 8, &BOTH[..1]);
    shop.cut_in_run("other-half", 9, &BOTH[1..]);
    assert!(matches!(shop.chosen(None), Err(NoChoice::MixedTimes(_))));

    shop.cut_in_group("group", 2, &BOTH);
    shop.cut_in_run("run", 3, &BOTH);
    shop.cut_in_group("wide", 4, &["data", BOTH[0], BOTH[1]]);
    assert_eq!(shop.chosen(None), Ok((both("wide"), true)));
    shop.put(&in_team(Snapshot::KIND, "wide-data"), json!({"status": {"readyToUse": false}}));
    assert_eq!(shop.chosen(None), Ok((both("run"), false)));
    assert_eq!(shop.chosen(Some(2)), Ok((both("group"), false)));
}

#[test]
fn a_pvc_with_no_snapshot_of_its_own_data_is_not_left_out() {
    let mut shop = Shop::with_set();
    shop.cut_in_run("run", 3, &BOTH);
    shop.bound_pvc("data-db-2");
    says(shop.chosen(None).unwrap_err(), &["no ready snapshot of data-db-2"]);
    shop.remove(&pvc("data-db-2"));
    shop.put(&pvc(BOTH[1]), json!({"metadata": {"creationTimestamp": at_hour(5)}}));
    says(shop.chosen(None).unwrap_err(), &["of data-db-1", "An earlier PVC of that name has", "run-data-db-1"]);
}

#[test]
fn a_pvc_that_is_gone_comes_back_if_a_replica_needs_it_and_a_single_pvc_takes_its_newest_snapshot() {
    let mut shop = Shop::with_set();
    shop.cut_in_run("run", 3, &BOTH);
    shop.remove(&pvc(BOTH[1]));
    shop.cut("by-hand", 4, &BOTH[..1], json!({}));
    for (replicas, expected) in [(2, both("run")), (0, both("run")), (1, "by-hand-data-db-0".into())] {
        shop.put(&in_team(Kind::StatefulSet, "db"), json!({"spec": {"replicas": replicas}}));
        assert_eq!(shop.chosen(None), Ok((expected, false)));
    }
}

#[test]
fn a_pvc_that_is_gone_and_has_no_snapshot_is_not_left_out_of_its_pod() {
    let mut shop = Shop::with_set();
    shop.cut_in_run("run", 3, &BOTH);
    let templates = json!([{"metadata": {"name": "data"}}, {"metadata": {"name": "wal"}}]);
    shop.put(&in_team(Kind::StatefulSet, "db"), json!({"spec": {"volumeClaimTemplates": templates}}));
    says(shop.chosen(None).unwrap_err(), &["no ready snapshot of wal-db-0, wal-db-1"]);
}

#[test]
fn of_two_groups_that_were_cut_in_one_second_an_edit_does_not_make_the_earlier_one_the_newest() {
    let mut shop = Shop::with_set();
    shop.cut_in_group("later", 3, &BOTH);
    shop.cut_in_group("earlier", 2, &BOTH);
    for pvc in BOTH {
        shop.put(&in_team(Snapshot::KIND, &format!("earlier-{pvc}")), json!({"status": {"creationTime": at_hour(3)}}));
    }
    assert_eq!(shop.chosen(None), Ok((both("later"), false)));
}
