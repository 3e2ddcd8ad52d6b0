//! The swap, its point of no return, and its undo.

use super::*;

#[test]
fn only_our_own_deletion_is_the_point_of_no_return() {
    let is_swapped_after_deletion_at = |purpose: &str| {
        let mut shop = Shop::rolling_back();
        shop.restore();
        shop.run_until(purpose);
        shop.remove(&pvc("data"));
        matches!(shop.run_until("create the new PVC"), Step::Write(_))
    };
    assert!(!is_swapped_after_deletion_at(ANNOUNCEMENT));
    assert!(is_swapped_after_deletion_at(DELETION));
}

#[test]
fn a_swap_whose_records_say_nothing_of_the_deletion_is_finished_or_aborted() {
    for is_deleted in [true, false] {
        let mut shop = Shop::rolling_back();
        let new = shop.restore();
        shop.run_until(ANNOUNCEMENT);
        let text = shop.at(&new, "/metadata/annotations/snapwarden.io~1swap");
        let mut record: Value = serde_json::from_str(text.as_str().unwrap()).unwrap();
        json_patch::merge(
            &mut record,
            &json!({"incoming": {"deletion": null, "snapshot": null, "managedFields": null}}),
        );
        shop.put(&new, json!({"metadata": {"annotations": {keys::SWAP: record.to_string()}}}));
        if is_deleted {
            shop.remove(&pvc("data"));
            assert_eq!(shop.new_pvc()["spec"]["volumeName"], *new.name);
        } else {
            shop.pod(json!({}));
            shop.fails(&["in use"]);
        }
    }
}

#[test]
fn a_rollback_needs_no_snapshot_once_it_has_its_copy() {
    let mut shop = Shop::rolling_back();
    shop.record(json!({"labels": {"app": "db"}}));
    shop.remove(&pvc("data"));
    shop.restore();
    shop.remove(&monday());
    assert_eq!(shop.new_pvc()["metadata"]["labels"], json!({"app": "db"}));
}

#[test]
fn a_swap_that_comes_back_from_a_backup_of_the_cluster_deletes_no_volume() {
    let (namespace, later) = (Key::global(Kind::Namespace, "team"), "2026-01-02T00:00:00Z");
    let terminating = (namespace.clone(), json!({"deletionTimestamp": later}));
    let restored = |key: &Key| (key.clone(), json!({"creationTimestamp": later}));
    for (changes, policy) in [
        (vec![terminating.clone()], "Delete"),
        (vec![restored(&namespace)], "Retain"),
        (vec![terminating, restored(&pv("pvc-data-uid"))], "Retain"),
    ] {
        let mut shop = Shop::rolling_back();
        shop.restore();
        shop.new_pvc();
        changes.into_iter().for_each(|(key, metadata)| shop.put(&key, json!({"metadata": metadata})));
        let Step::Write(writes) = shop.run_until("release the PV of a deleted namespace") else { panic!() };
        let policies = Vec::from_iter(writes.iter().map(|it| &it.body["spec"]["persistentVolumeReclaimPolicy"]));
        assert_eq!(policies, [policy, policy]);
        assert!(writes.iter().all(|write| write.events.len() == usize::from(policy == "Retain")));
    }
}

#[test]
fn an_undo_is_for_all_pvcs_of_a_rollback_or_none() {
    let undoing = |previous_of_wal: Value, its_label: &str| {
        let mut shop = Shop::new();
        ["wal", "data-before", "wal-before"].into_iter().for_each(|name| shop.bound_pvc(name));
        shop.put(&pvc("wal-before"), json!({"metadata": {"labels": {keys::REPLACED_BY: its_label}}}));
        let claims = json!([{"name": "data", "previous": "data-before"}, {"name": "wal", "previous": previous_of_wal}]);
        let earlier =
            json!({"spec": {"volumeGroupSnapshotName": "nightly"}, "status": {"phase": "Succeeded", "claims": claims}});
        shop.put(&in_team(Kind::Rollback, "earlier"), earlier);
        shop.roll_back(json!({"undo": "earlier"}));
        shop
    };
    assert_eq!(undoing(json!("wal-before"), "earlier").new_pvc()["spec"]["volumeName"], "pvc-data-before-uid");
    for (previous, label) in [(Value::Null, "earlier"), (json!("gone"), "earlier"), (json!("wal-before"), "later")] {
        undoing(previous, label).is_refused(&["cannot be undone as a whole"]);
    }
}

#[test]
fn a_copy_that_loses_its_pvc_during_the_swap_stays_if_its_snapshot_is_gone() {
    let mut shop = Shop::rolling_back();
    let copy = shop.restore();
    shop.run_until(ANNOUNCEMENT);
    shop.remove(&shop.temporary().unwrap());
    shop.remove(&monday());
    shop.run();
    assert_eq!(shop.at(&subject(), "/status/outcome"), "Failed");
    assert!(shop.at(&copy, "/metadata/annotations").get(keys::SWAP).is_none());
    assert_eq!(shop.at(&copy, "/spec/persistentVolumeReclaimPolicy"), "Retain");
}

#[test]
fn the_volume_of_a_pvc_that_a_user_deletes_during_the_swap_is_retained() {
    let mut shop = Shop::rolling_back();
    shop.restore();
    shop.run_until(ANNOUNCEMENT);
    shop.remove(&pvc("data"));
    shop.run();
    assert_eq!(shop.at(&subject(), "/status/phase"), "Failed");
    assert_eq!(shop.at(&pv("pvc-data-uid"), "/spec/persistentVolumeReclaimPolicy"), "Retain");
}

#[test]
fn an_aborted_rollback_first_cancels_a_deletion_that_may_be_on_its_way() {
    let mut shop = Shop::rolling_back();
    shop.restore();
    shop.run_until(DELETION);
    let mark = |shop: &Shop| shop.at(&pvc("data"), "/metadata/annotations")[keys::ROLLBACK].clone();
    let before = mark(&shop);
    shop.pod(json!({}));
    assert!(matches!(shop.run_until("take back the reservation"), Step::Write(_)));
    assert_ne!(mark(&shop), before);
}

#[test]
fn no_pvc_is_made_in_a_namespace_that_is_being_deleted() {
    let mut shop = Shop::rolling_back();
    shop.restore();
    shop.new_pvc();
    shop.put(&Key::global(Kind::Namespace, "team"), json!({"metadata": {"deletionTimestamp": NOON}}));
    let Step::Write(writes) = shop.ask(&subject(), |view, it: &Rollback| rollback::plan(view, it).unwrap_err()) else {
        panic!("the volumes are not released")
    };
    assert!(writes.iter().all(|write| write.key.kind == Kind::Pv));
}
