//! The decisions of a rollback, one write at a time. The simulator has what depends on timing.

use snapwarden_model::keys;
use snapwarden_model::record::Rollback;

use super::shop::*;
use super::*;
use crate::restore::Stop;
use crate::rollback;

const DELETION: &str = "delete the old PVC";
const ANNOUNCEMENT: &str = "announce the deletion of the old PVC";

fn subject() -> Key {
    in_team(Kind::Rollback, "undo")
}

impl Shop {
    fn roll_back(&mut self, spec: Value) {
        self.put(&subject(), json!({"metadata": {"creationTimestamp": NOON}, "spec": spec}));
    }

    fn rolling_back() -> Shop {
        let mut shop = Shop::new();
        shop.roll_back(json!({"volumeSnapshotName": "monday"}));
        shop
    }

    /// Makes the operator's writes until one has this purpose, or there is none. Gives the step that it stops at.
    fn run_until(&mut self, purpose: &str) -> Step {
        for _ in 0..100 {
            let step = self.ask(&subject(), |view, it: &Rollback| rollback::plan(view, it).err().unwrap_or(Step::Done));
            match step {
                Step::Write(writes) if writes.iter().all(|it| it.purpose != purpose) => {
                    writes.into_iter().for_each(|write| self.apply(write));
                }
                step => return step,
            }
        }
        panic!("the rollback does not come to rest");
    }

    fn run(&mut self) -> Step {
        self.run_until("")
    }

    /// The binder marks a reserved PV as Available at once, and one that has its PVC back as Bound.
    fn apply(&mut self, Write { key, action, body, .. }: Write) {
        if action == Action::Delete {
            return self.remove(&key);
        }
        let reference = body["spec"].get("claimRef").cloned();
        self.put(&key, body);
        if let Some(reference) = reference {
            self.put(
                &key,
                json!({"status": {"phase": if reference["uid"].is_null() { "Available" } else { "Bound" }}}),
            );
        }
    }

    fn temporary(&self) -> Option<Key> {
        self.scene.objects.keys().find(|key| key.kind == Kind::Pvc && key.name.contains("-rollback-")).cloned()
    }

    /// Runs until the temporary PVC exists, and gives it its PV.
    fn restore(&mut self) -> Key {
        self.run();
        self.provision(&self.temporary().unwrap_or_else(|| panic!("{}", self.message())))
    }

    fn at(&self, key: &Key, pointer: &str) -> Value {
        self.scene.objects.get(key).and_then(|object| object.pointer(pointer)).cloned().unwrap_or_default()
    }

    fn message(&self) -> Value {
        self.at(&subject(), "/status/message")
    }

    /// Runs to the end, which must be a failure that leaves `data` with its volume.
    #[track_caller]
    fn fails(&mut self, parts: &[&str]) {
        self.run();
        assert_eq!(self.at(&subject(), "/status/phase"), "Failed", "{}", self.message());
        says(self.message(), parts);
        assert_eq!(self.at(&pvc("data"), "/metadata/uid"), self.at(&pv("pvc-data-uid"), "/spec/claimRef/uid"));
    }

    /// The preview and the operator refuse alike, before anything is made.
    #[track_caller]
    fn is_refused(&mut self, parts: &[&str]) {
        let Err(Stop::Refuse(failure)) = self.ask(&subject(), rollback::preview) else { panic!("the preview passes") };
        says(failure, parts);
        assert_eq!(self.run_until("create the PVC to restore to"), Step::Done);
        self.fails(parts);
    }

    /// Runs until the new PVC is created, and gives it.
    #[track_caller]
    fn new_pvc(&mut self) -> Value {
        let Step::Write(writes) = self.run_until("create the new PVC") else { panic!("{}", self.message()) };
        writes.into_iter().find(|write| write.key == pvc("data")).unwrap().body
    }

    fn pod(&mut self, fields: Value) {
        let volume = json!({"name": "data", "persistentVolumeClaim": {"claimName": "data"}});
        self.put(&in_team(Kind::Pod, "db"), json!({"spec": {"volumes": [volume]}}));
        self.put(&in_team(Kind::Pod, "db"), fields);
    }

    fn report_failure(&mut self, code: &str) {
        let about = json!({"uid": self.at(&self.temporary().unwrap(), "/metadata/uid")});
        let event = json!({"involvedObject": about, "reason": "ProvisioningFailed", "message": format!("code = {code} desc = no")});
        self.put(&in_team(Kind::Event, "failure"), event);
    }
}

fn request(size: &str) -> Value {
    json!({"spec": {"resources": {"requests": {"storage": size}}}})
}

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
    let mut shop = Shop::rolling_back();
    shop.run();
    let (temporary, stored) = shop.temporary().map(|key| (key.clone(), shop.scene.objects[&key].clone())).unwrap();
    shop.report_failure("NotFound");
    shop.fails(&["the restore to"]);
    shop.put(&temporary, stored);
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
fn a_pod_that_owns_its_pvc_is_not_to_be_deleted() {
    let mut shop = Shop::rolling_back();
    shop.pod(json!({}));
    let owner = json!({"apiVersion": "v1", "kind": "Pod", "name": "db", "uid": "db-uid"});
    shop.put(&pvc("data"), json!({"metadata": {"ownerReferences": [owner]}}));
    shop.is_refused(&["a pod owns it"]);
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
fn a_volume_that_comes_too_late_stays_if_its_snapshot_is_gone() {
    let mut shop = Shop::rolling_back();
    shop.run();
    let (temporary, stored) = shop.temporary().map(|key| (key.clone(), shop.scene.objects[&key].clone())).unwrap();
    shop.report_failure("NotFound");
    shop.fails(&["the restore to"]);
    shop.put(&temporary, stored);
    let late = shop.provision(&temporary);
    shop.remove(&temporary);
    shop.remove(&monday());
    shop.put(&late, json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}, "status": {"phase": "Released"}}));
    shop.run();
    assert_eq!(shop.at(&late, "/spec/persistentVolumeReclaimPolicy"), "Retain");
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
fn the_new_volume_is_retained_if_the_old_one_was() {
    let mut shop = Shop::rolling_back();
    shop.put(&pv("pvc-data-uid"), json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}}));
    let copy = shop.restore();
    shop.run_until(DELETION);
    says(shop.at(&copy, "/metadata/annotations")[keys::SWAP].as_str().unwrap(), &[r#""finalPolicy":"Retain""#]);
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
