//! What becomes of the copy of a rollback that has failed.

use super::*;

/// A rollback whose restore has failed, and a PVC like the Pending one that it has deleted.
fn failed_with_its_temporary_pvc_back() -> (Shop, Key) {
    let mut shop = Shop::rolling_back();
    shop.run();
    let (temporary, stored) = shop.temporary().map(|key| (key.clone(), shop.scene.objects[&key].clone())).unwrap();
    shop.report_failure("NotFound");
    shop.fails(&["the restore to"]);
    shop.put(&temporary, stored);
    (shop, temporary)
}

#[test]
fn a_last_copy_outlives_a_rollback_that_is_removed_and_can_be_swapped_in() {
    let mut shop = Shop::rolling_back();
    let copy = shop.restore();
    shop.remove(&monday());
    shop.pod(json!({"metadata": {"deletionTimestamp": NOON}}));
    shop.run();
    let kept = shop.temporary().unwrap();
    assert!(shop.at(&kept, "/metadata/ownerReferences").is_null());

    shop.remove(&in_team(Kind::Pod, "db"));
    shop.remove(&subject());
    shop.roll_back(json!({"fromClaim": kept.name, "claimName": "data"}));
    shop.put(&subject(), json!({"metadata": {"uid": "another"}}));
    assert_eq!(shop.new_pvc()["spec"]["volumeName"], *copy.name);
}

#[test]
fn a_failed_rollback_keeps_its_copy_unless_the_very_snapshot_stays() {
    let gone = [json!({"metadata": {"deletionTimestamp": NOON}}), json!({"metadata": {"uid": "another"}})];
    for (change, is_kept) in gone.map(|it| (it, true)).into_iter().chain([(json!({}), false)]) {
        let mut shop = Shop::rolling_back();
        let copy = shop.restore();
        shop.put(&copy, json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}}));
        shop.put(&monday(), change);
        shop.pod(json!({}));
        shop.fails(&["in use"]);
        assert_eq!(shop.temporary().is_some(), is_kept);
        assert_eq!(shop.at(&copy, "/spec/persistentVolumeReclaimPolicy"), if is_kept { "Retain" } else { "Delete" });
        assert!(shop.temporary().is_none_or(|kept| shop.at(&kept, "/metadata/ownerReferences").is_null()));
    }
}

#[test]
fn a_volume_that_is_provisioned_after_the_rollback_has_failed_is_deleted_too() {
    let (mut shop, temporary) = failed_with_its_temporary_pvc_back();
    let late = shop.provision(&temporary);
    shop.remove(&temporary);
    shop.put(&late, json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}, "status": {"phase": "Released"}}));
    shop.run();
    assert_eq!(shop.at(&late, "/spec/persistentVolumeReclaimPolicy"), "Delete");
}

#[test]
fn a_volume_that_was_not_provisioned_for_the_rollback_is_retained_before_its_pvc_goes() {
    let mut shop = Shop::rolling_back();
    let provisioned = shop.restore();
    let mut spare = shop.scene.objects.remove(&provisioned).unwrap();
    spare["metadata"] = json!({"annotations": {keys::BOUND_BY_CONTROLLER: "yes"}});
    shop.put(&pv("spare"), spare);
    shop.put(&shop.temporary().unwrap(), json!({"spec": {"volumeName": "spare"}}));
    assert!(matches!(shop.run_until("delete the temporary PVC"), Step::Write(_)));
    assert_eq!(shop.at(&pv("spare"), "/spec/persistentVolumeReclaimPolicy"), "Retain");
}

#[test]
fn a_tenant_cannot_have_a_volume_offered_to_other_namespaces() {
    // A volume that `fromClaim` has moved, and a static one that the tenant has bound.
    for by_controller in [None, Some("yes")] {
        let mut shop = Shop::rolling_back();
        let provisioned = shop.restore();
        let (temporary, stored) = shop.temporary().map(|key| (key.clone(), shop.scene.objects[&key].clone())).unwrap();
        shop.pod(json!({}));
        shop.fails(&["in use"]);
        let mut planted = shop.scene.objects.remove(&provisioned).unwrap();
        let annotations = by_controller.map(|yes| json!({keys::BOUND_BY_CONTROLLER: yes}));
        planted["metadata"] = json!({"annotations": annotations, "creationTimestamp": "2020-01-01T00:00:00Z"});
        shop.put(&pv("planted"), planted);
        shop.put(&temporary, stored);
        shop.put(&temporary, json!({"metadata": {"creationTimestamp": NOON}, "spec": {"volumeName": "planted"}}));
        assert_eq!(shop.run(), Step::Done);
        assert_eq!(shop.at(&temporary, "/spec/volumeName"), "planted");
        assert_eq!(shop.at(&pv("planted"), "/spec/claimRef/name"), *temporary.name);
    }
}

#[test]
fn a_volume_that_comes_too_late_stays_if_its_snapshot_is_gone() {
    let (mut shop, temporary) = failed_with_its_temporary_pvc_back();
    let late = shop.provision(&temporary);
    shop.remove(&temporary);
    shop.remove(&monday());
    shop.put(&late, json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}, "status": {"phase": "Released"}}));
    shop.run();
    assert_eq!(shop.at(&late, "/spec/persistentVolumeReclaimPolicy"), "Retain");
}

#[test]
fn a_copy_that_was_about_to_be_deleted_is_retained_again_if_its_snapshot_goes() {
    let mut shop = Shop::rolling_back();
    shop.put(&class("disk"), json!({"reclaimPolicy": "Retain"}));
    let copy = shop.restore();
    shop.put(&copy, json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}}));
    shop.pod(json!({}));
    shop.run_until("delete the temporary PVC");
    assert_eq!(shop.at(&copy, "/spec/persistentVolumeReclaimPolicy"), "Delete");
    shop.remove(&monday());
    shop.fails(&["in use"]);
    assert_eq!(shop.at(&copy, "/spec/persistentVolumeReclaimPolicy"), "Retain");
}

#[test]
fn a_failed_rollback_keeps_the_copy_of_a_member_whose_group_is_gone() {
    let mut shop = Shop::rolling_back();
    shop.restore();
    let group = Kind::Snapshot(Family::Group);
    let owner = json!({"apiVersion": group.api_version("v1"), "kind": group.name(), "name": "nightly", "uid": "u"});
    shop.put(&monday(), json!({"metadata": {"ownerReferences": [owner]}}));
    shop.pod(json!({}));
    shop.fails(&["in use"]);
    assert!(shop.temporary().is_some());
}

#[test]
fn the_label_of_a_rollback_does_not_make_a_pvc_its_temporary_one() {
    let mut shop = Shop::rolling_back();
    shop.bound_pvc("other");
    shop.put(&pvc("other"), json!({"metadata": {"labels": {keys::ROLLBACK: shop.at(&subject(), "/metadata/uid")}}}));
    let before = shop.scene.objects[&pvc("other")].clone();
    shop.pod(json!({}));
    shop.fails(&["in use"]);
    assert_eq!(shop.scene.objects.get(&pvc("other")), Some(&before));
}

#[test]
fn a_pvc_that_is_given_the_name_of_a_temporary_one_later_keeps_its_retained_volume() {
    let (mut shop, temporary) = failed_with_its_temporary_pvc_back();
    shop.put(&temporary, json!({"metadata": {"uid": "a-tenants"}}));
    let volume = shop.provision(&temporary);
    shop.put(&volume, json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}}));
    assert_eq!((shop.run(), shop.temporary()), (Step::Done, Some(temporary.clone())));

    shop.remove(&temporary);
    shop.put(&volume, json!({"status": {"phase": "Released"}}));
    assert_eq!(shop.run(), Step::Done);
    assert_eq!(shop.at(&volume, "/spec/persistentVolumeReclaimPolicy"), "Retain");
}

/// A rollback on a class with this reclaim policy, which is deleted while its snapshot is being restored.
fn deleted_during_the_restore(policy: &str) -> Shop {
    let mut shop = Shop::rolling_back();
    shop.put(&class("disk"), json!({"reclaimPolicy": policy}));
    shop.run();
    shop.put(&subject(), json!({"metadata": {"deletionTimestamp": NOON}}));
    shop.fails(&["deleted"]);
    shop
}

fn is_let_go(shop: &Shop) -> bool {
    shop.temporary().is_none() && shop.at(&subject(), "/metadata/finalizers") == json!([])
}

#[test]
fn on_a_retain_class_a_deleted_rollback_stays_until_it_can_delete_its_copy() {
    assert!(is_let_go(&deleted_during_the_restore("Delete")));

    let mut shop = deleted_during_the_restore("Retain");
    assert_eq!(shop.at(&subject(), "/metadata/finalizers"), json!([keys::ROLLBACK_FINALIZER]));
    let copy = shop.provision(&shop.temporary().unwrap());
    shop.put(&copy, json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}}));
    shop.run();
    assert_eq!(shop.at(&copy, "/spec/persistentVolumeReclaimPolicy"), "Delete");
    assert!(is_let_go(&shop));
}

#[test]
fn an_available_volume_that_is_bound_to_the_copy_after_the_end_is_not_offered_as_the_restored_data() {
    let mut shop = deleted_during_the_restore("Retain");
    let temporary = shop.temporary().unwrap();
    let provisioned = shop.provision(&temporary);
    let mut spare = shop.scene.objects.remove(&provisioned).unwrap();
    spare["metadata"] = json!({"annotations": {keys::BOUND_BY_CONTROLLER: "yes"}});
    shop.put(&pv("spare"), spare);
    shop.put(&temporary, json!({"spec": {"volumeName": "spare"}}));
    assert!(matches!(shop.run_until("delete the temporary PVC"), Step::Write(_)));
    assert_eq!(shop.at(&pv("spare"), "/spec/persistentVolumeReclaimPolicy"), "Retain");
    assert!(shop.at(&subject(), "/status/claims/0/restored").is_null());
}

#[test]
fn it_does_not_stay_for_a_restore_that_fails_or_times_out_or_whose_snapshot_goes() {
    let endings: [fn(&mut Shop); 4] = [
        |shop| shop.report_failure("NotFound"),
        |shop| shop.put(&subject(), json!({"spec": {"timeout": "0s"}})),
        |shop| shop.put(&monday(), json!({"metadata": {"deletionTimestamp": NOON}})),
        |shop| shop.remove(&shop.temporary().unwrap()),
    ];
    for end in endings {
        let mut shop = deleted_during_the_restore("Retain");
        end(&mut shop);
        shop.run();
        assert!(is_let_go(&shop));
    }
}
