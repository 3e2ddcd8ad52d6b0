//! Stopping and starting the workloads of a rollback.

use snapwarden_model::record::AdmissionPolicy;

use super::*;

const DELETE_POD: &str = "delete a pod that is not ready";
const SCALE_DOWN: &str = "scale the workload down";
const SCALE_UP: &str = "scale the workload up again";

fn set() -> Key {
    in_team(Kind::StatefulSet, "db")
}

impl Shop {
    /// The StatefulSet `db`, with three replicas and a pod that uses `data`, and a rollback that is to restart it.
    fn restarting() -> Shop {
        let mut shop = Shop::new();
        for (key, manifest) in AdmissionPolicy::manifests() {
            shop.put(&key, manifest);
            shop.put(&key, json!({"metadata": {"creationTimestamp": "2026-01-01T00:00:00Z"}}));
        }
        shop.workload(&set(), &["data"]);
        shop.pod(json!({"metadata": {"ownerReferences": [controller("StatefulSet", "db")]}}));
        shop.roll_back(json!({"volumeSnapshotName": "monday", "restartWorkloads": true}));
        shop
    }

    fn workload(&mut self, key: &Key, pvcs: &[&str]) {
        let volumes =
            Vec::from_iter(pvcs.iter().map(|it| json!({"name": it, "persistentVolumeClaim": {"claimName": it}})));
        let spec = json!({"replicas": 3, "template": {"spec": {"volumes": volumes}}});
        self.put(key, json!({"metadata": {"generation": 1}, "spec": spec}));
    }

    /// Replaces the pod with one for each ordinal, which is ready or not.
    fn replica_pods(&mut self, pods: &[(u32, bool)]) {
        let template = self.scene.objects.remove(&in_team(Kind::Pod, "db")).unwrap();
        for (ordinal, is_ready) in pods {
            let ready = json!({"type": "Ready", "status": if *is_ready { "True" } else { "False" }});
            let metadata = json!({"ownerReferences": template["metadata"]["ownerReferences"]});
            let pod = json!({"metadata": metadata, "spec": template["spec"], "status": {"conditions": [ready]}});
            self.put(&in_team(Kind::Pod, &format!("db-{ordinal}")), pod);
        }
    }

    /// Runs until the workload is scaled down and its pod is gone.
    #[track_caller]
    fn stop(&mut self) {
        self.restore();
        assert!(matches!(self.run(), Step::Wait(Wait::RollbackHolder { .. })), "{}", self.message());
        assert_eq!(self.replicas(), 0);
        self.remove(&in_team(Kind::Pod, "db"));
    }

    /// Runs until the new PVCs exist, and binds them.
    fn bind_new_pvcs(&mut self) {
        self.run();
        let pvcs = self.scene.objects.iter().filter(|(key, _)| key.kind == Kind::Pvc);
        for (key, pvc) in Vec::from_iter(pvcs.map(|(key, pvc)| (key.clone(), pvc.clone()))) {
            let (volume, bound) =
                (pv(pvc["spec"]["volumeName"].as_str().unwrap()), json!({"status": {"phase": "Bound"}}));
            self.put(&volume, json!({"spec": {"claimRef": {"uid": pvc["metadata"]["uid"]}}}));
            [key, volume].iter().for_each(|key| self.put(key, bound.clone()));
        }
    }

    fn replicas(&self) -> Value {
        self.at(&set(), "/spec/replicas")
    }
}

fn controller(kind: &str, name: &str) -> Value {
    json!({"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": "owner", "controller": true})
}

#[test]
fn the_workload_runs_during_the_restore_and_is_down_only_for_the_swap() {
    let mut shop = Shop::restarting();
    assert!(matches!(shop.run(), Step::Wait(Wait::RollbackRestore { .. })));
    assert_eq!(shop.replicas(), 3);
    shop.stop();
    assert!(matches!(shop.run(), Step::Wait(Wait::RollbackBinding(_))));
    assert_eq!(shop.replicas(), 0);
    shop.bind_new_pvcs();
    assert_eq!(shop.run(), Step::Done);
    assert_eq!((shop.replicas(), shop.at(&subject(), "/status/phase")), (json!(3), json!("Succeeded")));
    let listed = json!([{"kind": "StatefulSet", "name": "db", "replicas": 3, "stopped": false}]);
    assert_eq!(shop.at(&subject(), "/status/workloads"), listed);
}

#[test]
fn a_workload_that_cannot_be_stopped_safely_is_refused_at_first_and_again_with_the_write() {
    let when_scaled = json!({"spec": {"persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}}});
    let owned = json!({"metadata": {"ownerReferences": [controller("Cluster", "main")]}});
    for (change, saying) in [(when_scaled, "whenScaled: Delete"), (owned, "is controlled by Cluster main")] {
        let mut shop = Shop::restarting();
        shop.put(&set(), change.clone());
        shop.is_refused(&[saying]);

        let mut shop = Shop::restarting();
        shop.run();
        shop.put(&set(), change);
        shop.restore();
        shop.fails(&[saying]);
        assert_eq!(shop.at(&set(), "/metadata/generation"), 1);
    }
    let mut shop = Shop::restarting();
    shop.restore();
    let Step::Write(writes) = shop.run_until(SCALE_DOWN) else { panic!("{}", shop.message()) };
    assert_eq!(writes[0].body["metadata"]["resourceVersion"], shop.at(&set(), "/metadata/resourceVersion"));
}

#[test]
fn a_pod_that_scaling_would_not_remove_is_refused_before_anything_stops() {
    let mut bare = Shop::restarting();
    bare.pod(json!({"metadata": {"ownerReferences": null}}));
    bare.is_refused(&["delete pod db"]);

    let mut evicted = Shop::restarting();
    evicted.workload(&in_team(Kind::Deployment, "web"), &["data"]);
    let metadata =
        json!({"labels": {"pod-template-hash": "5d9"}, "ownerReferences": [controller("ReplicaSet", "web-5d9")]});
    evicted.pod(json!({"metadata": metadata, "status": {"phase": "Failed"}}));
    evicted.is_refused(&["a finished pod still holds"]);
}

#[test]
fn a_workload_that_is_scaled_up_before_the_deletion_fails_the_rollback_and_keeps_that_count() {
    let mut shop = Shop::restarting();
    shop.stop();
    shop.run_until(DELETION);
    let managers = json!([{"manager": "argocd-controller", "fieldsV1": {"f:spec": {"f:replicas": {}}}}]);
    shop.put(&set(), json!({"metadata": {"generation": 3, "managedFields": managers}, "spec": {"replicas": 5}}));
    shop.fails(&["scaled up", "argocd-controller", "Nothing was changed"]);
    assert_eq!(shop.replicas(), 5);
}

#[test]
fn the_count_comes_from_the_pv_whatever_the_status_says_and_whatever_ends_the_rollback() {
    let forged = json!([{"kind": "StatefulSet", "name": "db", "replicas": 99, "stopped": true}]);
    for ending in [json!({"metadata": {"deletionTimestamp": NOON}}), json!({"spec": {"timeout": "0s"}})] {
        let mut shop = Shop::restarting();
        shop.stop();
        shop.put(&subject(), json!({"status": {"workloads": forged}}));
        shop.put(&subject(), ending);
        shop.fails(&["Nothing was changed"]);
        assert_eq!(shop.replicas(), 3);
    }
}

#[test]
fn a_request_to_scale_down_that_may_be_on_its_way_is_overtaken() {
    let mut shop = Shop::restarting();
    shop.restore();
    shop.run_until(SCALE_DOWN);
    shop.put(&subject(), json!({"metadata": {"deletionTimestamp": NOON}}));
    shop.fails(&["deleted"]);
    assert_eq!((shop.replicas(), shop.at(&set(), "/metadata/generation")), (json!(3), json!(3)));
}

#[test]
fn a_workload_that_has_lost_a_pvc_stays_down_and_is_shown_as_stopped_until_someone_starts_it() {
    let mut shop = Shop::restarting();
    shop.stop();
    shop.remove(&pvc("data"));
    let Step::Write(writes) = shop.run_until("let the workload go") else { panic!("{}", shop.message()) };
    says(&writes[0].events[0].message, &["PersistentVolumeClaim team/data has neither", "--replicas=3"]);
    assert_eq!(shop.run_until(SCALE_UP), Step::Done);
    says(shop.message(), &["stays at 0 replicas", "scale statefulset/db --replicas=3"]);
    assert!(!shop.message().to_string().contains("Nothing was changed"));
    assert_eq!(shop.at(&subject(), "/status/workloads/0/stopped"), true);

    shop.put(&set(), json!({"spec": {"replicas": 1}}));
    shop.run();
    assert_eq!(shop.at(&subject(), "/status/workloads/0/stopped"), false);
}

#[test]
fn a_workload_stays_down_if_another_volume_has_taken_the_name() {
    let mut shop = Shop::restarting();
    shop.stop();
    shop.new_pvc();
    shop.put(&pvc("data"), json!({"metadata": {"uid": "intruder"}}));
    shop.bound_pvc("data");
    shop.bind_new_pvcs();
    assert_eq!(shop.run_until(SCALE_UP), Step::Done);
    says(shop.message(), &["has taken the name data", "stays at 0 replicas"]);
}

#[test]
fn a_workload_has_one_rollback_at_a_time() {
    for (restarts, other_restarts) in [(true, false), (false, true)] {
        let mut shop = Shop::restarting();
        shop.workload(&set(), &["data", "wal"]);
        shop.put(&subject(), json!({"spec": {"restartWorkloads": restarts}}));
        let spec = json!({"volumeSnapshotName": "of-wal", "restartWorkloads": other_restarts});
        let status = json!({"phase": "Running", "claims": [{"name": "wal"}]});
        shop.put(&in_team(Kind::Rollback, "other"), json!({"spec": spec, "status": status}));
        shop.is_refused(&["StatefulSet team/db is being rolled back by SnapshotRollback team/other"]);
    }
}

#[test]
fn a_workload_that_was_stopped_already_is_not_started() {
    let mut shop = Shop::restarting();
    shop.put(&set(), json!({"spec": {"replicas": 0}}));
    shop.stop();
    shop.bind_new_pvcs();
    assert_eq!(shop.run_until(SCALE_UP), Step::Done);
    assert_eq!(shop.at(&subject(), "/status/phase"), "Succeeded");
}

#[test]
fn nothing_is_scaled_for_a_spec_that_the_admission_policy_has_not_seen() {
    let [policy, _] = AdmissionPolicy::keys();
    let mut too_late = Shop::restarting();
    too_late.put(&policy, json!({"metadata": {"creationTimestamp": NOON}}));
    too_late.fails(&["policy"]);
    assert!(too_late.temporary().is_none());

    let mut removed = Shop::restarting();
    removed.restore();
    removed.remove(&policy);
    removed.fails(&["snapwarden-workloads"]);
    assert_eq!(removed.at(&set(), "/metadata/generation"), 1);
}

#[test]
fn the_unready_pods_that_keep_a_stateful_set_from_scaling_down_are_deleted_in_order() {
    let mut shop = Shop::restarting();
    shop.replica_pods(&[(0, false), (9, false), (10, false)]);
    shop.restore();
    for name in ["db-10", "db-9"] {
        let Step::Write(writes) = shop.run_until(DELETE_POD) else { panic!("{}", shop.message()) };
        let [write] = &writes[..] else { panic!("{writes:?}") };
        assert_eq!((&*write.key.name, shop.replicas()), (name, json!(0)));
        assert!(write.body.get("gracePeriodSeconds").is_none());
        shop.put(&write.key, json!({"metadata": {"deletionTimestamp": NOON}}));
        assert!(matches!(shop.run_until(DELETE_POD), Step::Wait(Wait::RollbackHolder { .. })));
        shop.remove(&write.key);
    }
    assert!(matches!(shop.run_until(DELETE_POD), Step::Wait(Wait::RollbackHolder { .. })));
}

#[test]
fn no_pod_is_deleted_that_kubernetes_will_delete_or_that_takes_its_pvcs_with_it() {
    let deletes_a_pod = |spec: Value, [first, second]: [bool; 2]| {
        let mut shop = Shop::restarting();
        shop.put(&set(), json!({"spec": {"replicas": 0}}));
        shop.put(&set(), json!({"spec": spec}));
        shop.replica_pods(&[(0, first), (1, second)]);
        shop.restore();
        matches!(shop.run_until(DELETE_POD), Step::Write(_))
    };
    assert!(deletes_a_pod(json!({}), [false, false]));
    assert!(!deletes_a_pod(json!({}), [true, false]) && !deletes_a_pod(json!({}), [false, true]));
    assert!(!deletes_a_pod(json!({"podManagementPolicy": "Parallel"}), [false, false]));
    assert!(!deletes_a_pod(json!({"persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}}), [false, false]));
}

#[test]
fn the_workload_does_not_wait_for_the_previous_pvc() {
    let mut shop = Shop::restarting();
    shop.stop();
    shop.bind_new_pvcs();
    shop.remove(&pvc("data-before-20260101-1200"));
    assert!(matches!(shop.run_until("create the new PVC"), Step::Write(_)));
    assert_eq!(shop.replicas(), 3);
}

#[test]
fn a_workload_that_gains_a_pvc_during_the_restore_is_not_rolled_back() {
    let mut shop = Shop::restarting();
    shop.restore();
    shop.workload(&set(), &["data", "more"]);
    shop.bound_pvc("more");
    shop.put(&pvc("more"), json!({"metadata": {"creationTimestamp": "2026-01-01T12:00:01Z"}}));
    shop.fails(&["team/more was created"]);
}
