//! What a rollback refuses or waits for before it deletes a PVC.

use super::*;

#[test]
fn what_would_keep_the_swap_from_finishing_is_refused_by_the_preview_too() {
    let secret = "csi.storage.k8s.io/node-stage-secret-name";
    let applied = json!({"spec": {"volumeName": "pvc-data-uid"}}).to_string();
    let helm = json!([{"manager": "helm", "operation": "Update", "fieldsV1": {"f:spec": {"f:volumeName": {}}}}]);
    let quota =
        |resource: &str, limit: &str| (in_team(Kind::ResourceQuota, "q"), json!({"spec": {"hard": {resource: limit}}}));
    let of_data = |metadata: Value| (pvc("data"), json!({"metadata": metadata}));
    for ((key, patch), saying) in [
        (of_data(json!({"finalizers": ["example.com/hold"]})), "example.com/hold"),
        (
            of_data(json!({"annotations": {"kubectl.kubernetes.io/last-applied-configuration": applied}})),
            "names its volume",
        ),
        (of_data(json!({"managedFields": helm})), "names its volume"),
        (quota("requests.storage", "1536Mi"), "exceeded quota"),
        (quota("disk.storageclass.storage.k8s.io/persistentvolumeclaims", "1"), "exceeded quota"),
        ((class("disk"), json!({"parameters": {"subDir": "live"}})), "subDir"),
        ((class("disk"), json!({"parameters": {secret: "${pvc.name}-key"}})), "Secret after each PVC"),
        ((class("disk"), json!({"volumeBindingMode": "WaitForFirstConsumer"})), "no node"),
    ] {
        let mut shop = Shop::rolling_back();
        shop.put(&key, patch);
        shop.is_refused(&[saying]);
    }
}

#[test]
fn a_volume_name_that_the_binder_or_we_have_set_does_not_count() {
    for (manager, annotation) in [("kube-controller-manager", None), ("snapwarden", None), ("k3s", Some("yes"))] {
        let mut shop = Shop::rolling_back();
        let entry = json!({"manager": manager, "operation": "Update", "fieldsV1": {"f:spec": {"f:volumeName": {}}}});
        let metadata = json!({"managedFields": [entry], "annotations": {keys::BOUND_BY_CONTROLLER: annotation}});
        shop.put(&pvc("data"), json!({"metadata": metadata}));
        shop.restore();
    }
}

#[test]
fn room_for_two_copies_is_enough_and_is_proved_again_before_the_deletion() {
    let quota = |limit: &str| json!({"spec": {"hard": {"requests.storage": limit}}});
    let mut shop = Shop::rolling_back();
    shop.put(&in_team(Kind::ResourceQuota, "q"), quota("2Gi"));
    shop.restore();
    assert!(matches!(shop.run_until(ANNOUNCEMENT), Step::Write(_)));
    shop.put(&in_team(Kind::ResourceQuota, "q"), quota("1Gi"));
    shop.fails(&["exceeded quota"]);
}

#[test]
fn a_quota_with_a_scope_counts_only_the_pvcs_in_it() {
    let with_quota_for = |attributes_class: &str| {
        let mut shop = Shop::rolling_back();
        shop.put(&pvc("data"), json!({"spec": {"volumeAttributesClassName": "fast"}}));
        let scope = json!({"scopeName": "VolumeAttributesClass", "operator": "In", "values": [attributes_class]});
        let spec = json!({"hard": {"requests.storage": "1Gi"}, "scopeSelector": {"matchExpressions": [scope]}});
        shop.put(&in_team(Kind::ResourceQuota, "q"), json!({"spec": spec}));
        shop
    };
    with_quota_for("fast").is_refused(&["exceeded quota"]);
    with_quota_for("slow").restore();
}

#[test]
fn a_finalizer_that_comes_late_stops_the_deletion_and_that_of_a_snapshot_delays_it() {
    let mut shop = Shop::rolling_back();
    shop.restore();
    shop.run_until(DELETION);
    shop.put(&pvc("data"), json!({"metadata": {"finalizers": [keys::PVC_FINALIZER]}}));
    assert!(matches!(shop.run(), Step::Wait(Wait::RollbackHolder { .. })));
    shop.put(&pvc("data"), json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    shop.fails(&["example.com/hold"]);
}

#[test]
fn a_terminating_pod_is_waited_for_and_the_pod_of_an_ephemeral_volume_is_not_to_be_deleted() {
    let mut shop = Shop::rolling_back();
    shop.pod(json!({"metadata": {"deletionTimestamp": NOON}}));
    shop.restore();
    assert!(matches!(shop.run(), Step::Wait(Wait::RollbackHolder { .. })));
    shop.remove(&in_team(Kind::Pod, "db"));
    shop.new_pvc();

    let mut shop = Shop::new();
    shop.bound_pvc("db-work");
    shop.pod(json!({"spec": {"volumes": [{"name": "work", "ephemeral": {}}]}}));
    shop.roll_back(json!({"volumeSnapshotName": "monday", "claimName": "db-work"}));
    shop.is_refused(&["ephemeral"]);
    assert!(!shop.message().to_string().contains("delete pod"));
}

#[test]
fn a_new_volume_that_could_not_be_mounted_as_the_old_one_was_is_not_swapped_in() {
    let secret = |name: &str| json!({"csi": {"nodeStageSecretRef": {"namespace": "team", "name": name}}});
    for (old, new, saying) in [
        (secret("key"), secret("other"), "node-stage-secret"),
        (secret("key"), json!({}), "node-stage-secret"),
        (json!({"csi": {"fsType": "xfs"}}), json!({"csi": {"fsType": "ext4"}}), "file system xfs"),
        (json!({"csi": {"fsType": "xfs"}}), json!({}), "file system xfs"),
        (json!({"mountOptions": ["password=a"]}), json!({"mountOptions": ["password=b"]}), "option password=..."),
        (json!({"mountOptions": ["vers=3"]}), json!({"mountOptions": ["nfsvers=4.1"]}), "option nfsvers=..."),
    ] {
        let mut shop = Shop::rolling_back();
        shop.put(&pv("pvc-data-uid"), json!({"spec": old}));
        let copy = shop.restore();
        shop.put(&copy, json!({"spec": new}));
        shop.fails(&[saying]);
    }
}

#[test]
fn a_copy_does_not_go_to_a_pvc_that_has_come_back_in_another_class_or_mode() {
    for spec in [json!({"storageClassName": "cheap"}), json!({"volumeMode": "Block"})] {
        let mut shop = Shop::rolling_back();
        shop.restore();
        shop.put(&pvc("data"), json!({"spec": spec}));
        shop.fails(&["created, replaced or deleted"]);
    }
}

#[test]
fn no_pvc_is_deleted_once_another_has_taken_the_name_of_the_previous_pvc() {
    let mut shop = Shop::rolling_back();
    shop.restore();
    shop.run_until(ANNOUNCEMENT);
    shop.put(&pvc("data-before-20260101-1200"), request("1Mi"));
    shop.fails(&["data-before-20260101-1200 was created"]);
}

#[test]
fn a_pod_that_owns_its_pvc_is_not_to_be_deleted() {
    let mut shop = Shop::rolling_back();
    shop.pod(json!({}));
    let owner = json!({"apiVersion": "v1", "kind": "Pod", "name": "db", "uid": "db-uid"});
    shop.put(&pvc("data"), json!({"metadata": {"ownerReferences": [owner]}}));
    shop.is_refused(&["a pod owns it"]);
}

#[test]
fn a_pending_pvc_does_not_get_a_volume_that_the_quota_would_miss() {
    for spec in [json!({"storageClassName": "other"}), request("1Mi")["spec"].take()] {
        let mut shop = Shop::new();
        shop.put(&pvc("small"), json!({"spec": {"storageClassName": "disk", "volumeMode": "Filesystem"}}));
        shop.put(&pvc("small"), request("1Gi"));
        shop.put(&pvc("small"), json!({"spec": spec}));
        shop.roll_back(json!({"fromClaim": "data", "claimName": "small"}));
        shop.is_refused(&["does not fit"]);
    }
}

#[test]
fn the_temporary_pvc_of_a_running_rollback_is_not_taken_by_another() {
    let mut shop = Shop::rolling_back();
    shop.restore();
    let second = in_team(Kind::Rollback, "second");
    let spec = json!({"fromClaim": shop.temporary().unwrap().name, "claimName": "other"});
    shop.put(&second, json!({"metadata": {"creationTimestamp": NOON}, "spec": spec}));
    let Err(Stop::Refuse(failure)) = shop.ask(&second, rollback::preview) else { panic!("the preview passes") };
    assert!(matches!(*failure, rollback::RollbackFailure::Temporary(_)), "{failure}");
}

#[test]
fn a_member_that_is_rolled_back_alone_gets_a_warning() {
    let mut shop = Shop::rolling_back();
    let group = Kind::Snapshot(Family::Group);
    let owner = json!({"apiVersion": group.api_version("v1"), "kind": group.name(), "name": "nightly", "uid": "u"});
    let member =
        json!({"metadata": {"ownerReferences": [owner]}, "spec": {"source": {"persistentVolumeClaimName": "data"}}});
    shop.put(&monday(), member.clone());
    shop.put(&Key::snapshot(Family::Single, "team", "other"), member);
    says(shop.ask(&subject(), rollback::preview).ok().unwrap().warnings.concat(), &["one member", "nightly --group"]);
}

#[test]
fn one_of_several_previous_pvcs_that_is_taken_back_alone_gets_a_warning() {
    let mut shop = Shop::new();
    for name in ["data-before", "wal-before"] {
        shop.bound_pvc(name);
        shop.put(&pvc(name), json!({"metadata": {"labels": {keys::REPLACED_BY: "earlier"}}}));
    }
    shop.roll_back(json!({"fromClaim": "data-before", "claimName": "data"}));
    says(shop.ask(&subject(), rollback::preview).ok().unwrap().warnings.concat(), &["--undo earlier"]);
}
