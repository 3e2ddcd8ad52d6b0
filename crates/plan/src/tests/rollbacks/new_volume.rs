//! What the new volume and its PVC are like.

use super::*;

#[test]
fn the_new_volume_gets_the_mount_options_that_it_lacks() {
    let mut shop = Shop::rolling_back();
    shop.put(&pv("pvc-data-uid"), json!({"spec": {"mountOptions": ["hard,nfsvers=4.1"]}}));
    let copy = shop.restore();
    shop.put(&copy, json!({"spec": {"mountOptions": ["hard", "noatime"]}}));
    shop.new_pvc();
    assert_eq!(shop.at(&copy, "/spec/mountOptions"), json!(["hard", "noatime", "nfsvers=4.1"]));
}

#[test]
fn a_class_whose_mount_options_have_been_tuned_gives_way_to_the_old_volume() {
    let mut shop = Shop::rolling_back();
    shop.put(&pv("pvc-data-uid"), json!({"spec": {"mountOptions": ["vers=4.1", "actimeo=30", "uid=1000"]}}));
    let tuned = json!({"mountOptions": ["nfsvers=4.1,actimeo=60", "uid=0", "nconnect=4"]});
    shop.put(&class("disk"), tuned.clone());
    let copy = shop.restore();
    shop.put(&copy, json!({"spec": tuned}));
    shop.new_pvc();
    assert_eq!(shop.at(&copy, "/spec/mountOptions"), json!(["nfsvers=4.1", "nconnect=4", "actimeo=30", "uid=1000"]));
}

#[test]
fn the_quota_counts_a_large_volume_whose_source_is_unknown_or_made_up() {
    let final_request = |restore_size: &str, change: &dyn Fn(&mut Shop)| {
        let mut shop = Shop::rolling_back();
        let spec = json!({
            "driver": DRIVER, "deletionPolicy": "Delete", "source": {"volumeHandle": "large"},
            "volumeSnapshotRef": {"namespace": "team", "name": "monday", "uid": "monday-uid"},
        });
        shop.put(&Key::content(Family::Single, "content"), json!({"spec": spec}));
        let status = json!({"restoreSize": restore_size, "boundVolumeSnapshotContentName": "content"});
        shop.put(&monday(), json!({"metadata": {"creationTimestamp": NOON}, "status": status}));
        shop.put(&subject(), json!({"spec": {"claimName": "data"}}));
        shop.put(&pvc("data"), request("500Mi"));
        shop.put(&pvc("data"), json!({"status": {"capacity": {"storage": "500Mi"}}}));
        shop.record(json!({"request": "500Mi", "size": "500Mi"}));
        shop.restore();
        change(&mut shop);
        shop.new_pvc()["spec"]["resources"]["requests"]["storage"].take()
    };
    let unrecorded = |source: &'static str| {
        move |shop: &mut Shop| {
            let spec = json!({"source": {"persistentVolumeClaimName": source}});
            shop.put(&monday(), json!({"metadata": {"annotations": null}, "spec": spec}));
        }
    };
    let on_content = |shop: &mut Shop| {
        let annotations = shop.at(&monday(), "/metadata/annotations");
        shop.put(&Key::content(Family::Single, "content"), json!({"metadata": {"annotations": annotations}}));
    };
    assert_eq!(final_request("100Gi", &|_| {}), "100Gi");
    assert_eq!(final_request("100Gi", &unrecorded("gone")), "100Gi");
    assert_eq!(final_request("100Gi", &|shop| shop.remove(&monday())), "100Gi");
    // These are the storage's rounding.
    assert_eq!(final_request("1Gi", &|_| {}), "500Mi");
    assert_eq!(final_request("100Gi", &on_content), "500Mi");
    assert_eq!(final_request("100Gi", &unrecorded("data")), "500Mi");
}

#[test]
fn the_request_is_the_larger_of_the_two_pvcs_whatever_the_restore_needs() {
    // What the source asked for, the snapshot's size, and the requests of the temporary and the new PVC.
    for (source, restore_size, expected) in [("1Gi", "4Gi", ["4Gi", "1Gi"]), ("3Gi", "4Gi", ["4Gi", "3Gi"])] {
        let mut shop = Shop::rolling_back();
        shop.record(json!({"request": source, "size": restore_size}));
        shop.put(&monday(), json!({"status": {"restoreSize": restore_size}}));
        shop.restore();
        let temporary = shop.at(&shop.temporary().unwrap(), "/spec/resources/requests/storage");
        assert_eq!([&temporary, &shop.new_pvc()["spec"]["resources"]["requests"]["storage"]], expected);
    }
    for (target, source) in [("1Gi", "5Gi"), ("5Gi", "1Gi")] {
        let mut shop = Shop::new();
        shop.bound_pvc("spare");
        shop.put(&pvc("data"), request(target));
        shop.put(&pvc("spare"), request(source));
        shop.roll_back(json!({"fromClaim": "spare", "claimName": "data"}));
        assert_eq!(shop.new_pvc()["spec"]["resources"]["requests"]["storage"], "5Gi");
    }
}

#[test]
fn an_expanded_pvc_is_restored_at_the_snapshots_size_if_the_storage_refuses_a_larger_one() {
    let mut shop = Shop::rolling_back();
    shop.put(&class("disk"), json!({"allowVolumeExpansion": true}));
    shop.put(&pvc("data"), request("2Gi"));
    shop.run();
    shop.report_failure("OutOfRange");
    shop.run_until("create the PVC to restore to");
    shop.remove(&in_team(Kind::Event, "failure"));
    shop.restore();
    assert_eq!(shop.at(&shop.temporary().unwrap(), "/spec/resources/requests/storage"), "1Gi");
    assert_eq!(shop.new_pvc()["spec"]["resources"]["requests"]["storage"], "2Gi");
}

#[test]
fn the_restore_goes_to_a_node_that_is_ready_and_has_the_driver() {
    let mut shop = Shop::rolling_back();
    shop.put(&class("disk"), json!({"volumeBindingMode": "WaitForFirstConsumer"}));
    shop.put(&pvc("data"), json!({"metadata": {"annotations": {keys::SELECTED_NODE: "down"}}}));
    for (name, ready, driver) in [("bare", "True", "other"), ("down", "Unknown", DRIVER), ("worker", "True", DRIVER)] {
        shop.put(
            &Key::global(Kind::Node, name),
            json!({"status": {"conditions": [{"type": "Ready", "status": ready}]}}),
        );
        shop.put(&Key::global(Kind::CsiNode, name), json!({"spec": {"drivers": [{"name": driver}]}}));
    }
    shop.run();
    assert_eq!(shop.at(&shop.temporary().unwrap(), "/metadata/annotations")[keys::SELECTED_NODE], "worker");
}

#[test]
fn the_new_volume_is_retained_if_the_old_one_was() {
    let mut shop = Shop::rolling_back();
    shop.put(&pv("pvc-data-uid"), json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}}));
    let copy = shop.restore();
    shop.run_until(DELETION);
    says(shop.at(&copy, "/metadata/annotations")[keys::SWAP].as_str().unwrap(), &[r#""finalPolicy":"Retain""#]);
}
