//! Which snapshots are of the same PVC.

use snapwarden_model::{Pvc, Snapshot};

use super::*;
use crate::lineage;

const PREVIOUS: &str = "data-before-20270104-1500";

fn keeping_one() -> Cluster {
    Cluster::new(json!({"retention": {"last": 1}}))
}

impl Cluster {
    /// Gives `data` another volume, as a rollback does. `records` says whether it leaves its record on the new PVC.
    fn swap(&mut self, source: &str, records: bool) {
        self.now += hours(1);
        let (old, new) = (self.volume_of("data"), format!("pvc-temporary{}", self.version));
        let record = self.look(|_, cache| {
            let (current, source) = (cache.get(&pvc("data")), cache.get(&snapshot(source)));
            json!(lineage::rolled_back(current.and_then(Pvc::of), &new.as_str().into(), source.and_then(Snapshot::of)))
        });
        self.delete(&pvc("data"));
        self.put(&pvc("data"), label("app", "db"));
        self.bind("data", &new);
        if records {
            self.put(&pvc("data"), annotation(keys::ROLLED_BACK, record));
        } else {
            self.bind(PREVIOUS, &old);
        }
    }

    fn is_of_data(&self, name: &str) -> bool {
        self.look(|view, cache| {
            let (snapshot, pvc) = (cache.get(&snapshot(name)).unwrap(), cache.get(&pvc("data")).unwrap());
            lineage::is_snapshot_of(view, Snapshot::of(snapshot).unwrap(), Pvc::of(pvc).unwrap())
        })
    }
}

#[test]
fn a_pvc_that_comes_back_empty_does_not_push_out_the_last_snapshot_of_its_data() {
    for sees_contents in [true, false] {
        let mut cluster = Cluster { sees_contents, ..keeping_one() };
        cluster.take("a");
        cluster.take("b");
        cluster.replace("data");
        cluster.take("c");
        cluster.take("d");
        assert_eq!(cluster.left(), ["b", "d"]);
        assert_eq!(cluster.kept_by("b"), "earlierClaim");
    }
}

#[test]
fn neither_does_one_whose_volume_gets_the_old_handle() {
    let mut cluster = keeping_one();
    let handle = json!({"spec": {"csi": {"volumeHandle": "team-data"}}});
    let source = json!({"spec": {"source": {"volumeHandle": "team-data"}}});
    for names in [["a", "b"], ["c", "d"], ["e", "f"]] {
        cluster.replace("data");
        cluster.put(&Key::global(Kind::Pv, cluster.volume_of("data")), handle.clone());
        let asked_for = annotation(keys::PVC_UID, cluster.put(&pvc("data"), json!({})));
        for name in names {
            cluster.take(name);
            cluster.put(&snapshot(name), asked_for.clone());
            cluster.put(&Key::content(Family::Single, name), source.clone());
        }
    }
    assert_eq!(cluster.left(), ["b", "d", "f"]);
    assert_eq!(["b", "d", "f"].map(|name| cluster.is_of_data(name)), [false, false, true]);
}

#[test]
fn the_volume_that_was_cut_counts_and_not_the_pvc_that_was_asked_for() {
    let mut cluster = keeping_one();
    let asked_for = annotation(keys::PVC_UID, cluster.put(&pvc("data"), json!({})));
    cluster.take("full");
    cluster.replace("data");
    cluster.take("empty");
    ["full", "empty"].iter().for_each(|name| drop(cluster.put(&snapshot(name), asked_for.clone())));
    assert_eq!(cluster.left(), ["empty", "full"]);
}

#[test]
fn a_new_pvc_for_the_same_volume_has_the_same_data() {
    for sees_contents in [true, false] {
        let mut cluster = Cluster { sees_contents, ..keeping_one() };
        let (uid, volume) = (cluster.put(&pvc("data"), json!({})), cluster.volume_of("data"));
        cluster.take("a");
        cluster.put(&snapshot("a"), annotation(keys::SOURCE, json!({"claim": "data", "claimUid": uid})));
        cluster.delete(&pvc("data"));
        cluster.now += hours(1);
        cluster.bind("data", &volume);
        assert!(cluster.is_of_data("a"));
    }
}

#[test]
fn a_pvc_that_was_rolled_back_is_the_same_pvc() {
    for (records, sees_contents) in [(true, true), (true, false), (false, true), (false, false)] {
        let mut cluster = Cluster { sees_contents, ..keeping_one() };
        cluster.take("a");
        cluster.take("b");
        cluster.swap("a", records);
        assert!(cluster.is_of_data("a") && cluster.is_of_data("b"), "{records} {sees_contents}");
        cluster.take("c");
        cluster.pass(days(1));
        assert_eq!(cluster.left(), ["c"]);
    }
}

#[test]
fn a_pvc_is_the_same_after_any_number_of_rollbacks_but_not_the_one_before_it() {
    let mut cluster = keeping_one();
    cluster.take("earlier");
    cluster.replace("data");
    for name in ["a", "b", "c"] {
        cluster.take(name);
        cluster.swap(name, true);
    }
    assert_eq!(["earlier", "a", "b", "c"].map(|name| cluster.is_of_data(name)), [false, true, true, true]);
}

#[test]
fn a_pvc_that_comes_back_empty_after_a_rollback_is_another_even_with_a_copy_of_the_record() {
    for records in [true, false] {
        let mut cluster = keeping_one();
        cluster.take("a");
        cluster.swap("a", records);
        let annotations = cluster.objects[&pvc("data")]["metadata"]["annotations"].clone();
        cluster.delete(&pvc("data"));
        cluster.provision("data");
        cluster.put(&pvc("data"), json!({"metadata": {"annotations": annotations}}));
        assert!(!cluster.is_of_data("a"));
    }
}

#[test]
fn a_rollback_with_no_record_and_no_previous_pvc_is_known_by_its_object() {
    let mut cluster = keeping_one();
    cluster.take("a");
    cluster.swap("a", false);
    cluster.delete(&pvc(PREVIOUS));
    assert!(!cluster.is_of_data("a"));
    cluster.rollback(json!({"volumeSnapshotName": "a"}), "Succeeded");
    assert!(cluster.is_of_data("a"));
}

#[test]
fn a_pvc_that_is_restored_under_its_name_has_the_data_up_to_that_snapshot() {
    let mut cluster = keeping_one();
    ["a", "b", "c"].iter().for_each(|name| cluster.take(name));
    cluster.replace("data");
    let source = json!({"apiGroup": "snapshot.storage.k8s.io", "kind": "VolumeSnapshot", "name": "b"});
    cluster.put(&pvc("data"), json!({"spec": {"dataSource": source}}));
    assert_eq!(["a", "b", "c"].map(|name| cluster.is_of_data(name)), [true, true, false]);

    let volume = Key::global(Kind::Pv, cluster.volume_of("data"));
    cluster.put(&volume, annotation(keys::BOUND_BY_CONTROLLER, "yes"));
    assert!(!cluster.is_of_data("b"), "the binder has given it an Available PV");
}

#[test]
fn an_import_is_of_the_pvc_only_if_something_ties_it_to_the_volume() {
    let mut cluster = keeping_one();
    cluster.take("original");
    for (name, handle) in [("copy", "original"), ("foreign", "from-another-cluster")] {
        let status = json!({"readyToUse": true, "creationTime": cluster.now, "boundVolumeSnapshotContentName": name});
        cluster
            .put(&snapshot(name), json!({"spec": {"source": {"volumeSnapshotContentName": name}}, "status": status}));
        cluster.put(&snapshot(name), label(keys::SCHEDULE, "plan"));
        let uid = cluster.put(&snapshot(name), annotation(keys::SOURCE, json!({"claim": "data"})));
        let reference = json!({"namespace": "team", "name": name, "uid": uid});
        let source = json!({"snapshotHandle": handle});
        let spec =
            json!({"driver": DRIVER, "deletionPolicy": "Retain", "source": source, "volumeSnapshotRef": reference});
        cluster.put(&Key::content(Family::Single, name), json!({"spec": spec}));
    }
    cluster.take("new");
    assert_eq!(cluster.left(), ["foreign", "new"]);
}

#[test]
fn without_contents_the_uid_that_a_run_has_recorded_tells_the_pvcs_apart() {
    let mut cluster = Cluster { sees_contents: false, ..keeping_one() };
    cluster.take("a");
    let uid = cluster.put(&pvc("data"), json!({}));
    cluster.put(&snapshot("a"), annotation(keys::PVC_UID, uid));
    assert!(cluster.is_of_data("a"));
    cluster.replace("data");
    assert!(!cluster.is_of_data("a"));
}
