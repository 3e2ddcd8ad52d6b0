//! Rollbacks that fail, and change nothing.

use super::*;

#[track_caller]
fn failure(team: &Team, name: &str) -> String {
    text(&team.ended(name, "Failed")["message"]).to_owned()
}

#[test]
fn a_pod_that_uses_the_pvc_is_named_with_the_command_that_stops_it() {
    let team = Team::new();
    team.stateful_set(json!({"persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}}));
    team.damage("data-db-0");
    let before = team.get(Kind::Pvc, "data-db-0");
    team.pod("backup", "data-db-0", json!({}));
    team.patch_status(Kind::Pod, "backup", json!({"phase": "Succeeded"}));
    // The garbage collector would delete a pod whose owner is missing, unless it does not know the owner's API.
    let owner = json!({"apiVersion": "example.com/v1", "kind": "ReplicaSet", "name": "web-5d9", "uid": "u", "controller": true});
    let metadata = json!({"labels": {"pod-template-hash": "5d9"}, "ownerReferences": [owner]});
    team.pod("web-5d9-x", "data-db-0", json!({"metadata": metadata}));

    team.roll_back("undo", json!({}));
    let message = failure(&team, "undo");
    says(&message, &["backup, db-0, web-5d9-x", "whenScaled: Delete", "delete pod backup", "scale deployment/web "]);
    says(&message, &[&format!("kubectl -n {} scale statefulset/db --replicas=0", team.namespace())]);
    team.is_as(&before);
}

#[test]
fn a_pod_that_starts_during_the_restore_fails_the_rollback_for_good() {
    let team = Team::new().damaged(json!({}));
    let before = team.get(Kind::Pvc, "data");
    team.stop_provisioner();
    team.roll_back("undo", json!({}));
    team.shows("undo", "waiting for the provisioner");
    team.roll_back("second", json!({}));
    says(&failure(&team, "second"), &["is being rolled back by SnapshotRollback", "/undo"]);

    team.pod("late", "data", json!({}));
    team.start_provisioner();
    says(&failure(&team, "undo"), &["pod late"]);
    team.delete(Kind::Pod, "late");
    team.is_as(&before);
}

#[test]
fn the_temporary_pvc_of_another_rollback_is_neither_used_nor_replaced() {
    let team = Team::new().damaged(json!({}));
    team.stop_provisioner();
    team.roll_back("undo", json!({}));
    team.shows("undo", "waiting for the provisioner");
    let mut names = team.own(Kind::Pvc).into_iter().map(|pvc| text(&pvc["metadata"]["name"]).to_owned());
    let temporary = names.find(|name| name.starts_with("data-rollback-")).unwrap();

    team.create(Kind::Rollback, "from", json!({"spec": {"fromClaim": temporary, "claimName": "other"}}));
    team.roll_back("to", json!({"claimName": temporary}));
    for name in ["from", "to"] {
        says(&failure(&team, name), &[&temporary, "is the temporary PVC of another rollback", "Nothing was changed"]);
    }
    team.start_provisioner();
    team.ended("undo", "Succeeded");
}

#[test]
fn a_full_quota_a_timeout_and_a_failed_restore_change_nothing() {
    let team = Team::new().damaged(json!({}));
    let before = team.get(Kind::Pvc, "data");
    team.create(Kind::ResourceQuota, "disks", json!({"spec": {"hard": {"requests.storage": "1536Mi"}}}));
    team.wait(Kind::ResourceQuota, "disks", "is counted", |it| it["status"]["used"]["requests.storage"] == "1Gi");
    team.roll_back("full", json!({}));
    says(&failure(&team, "full"), &["exceeded quota: disks", "Nothing was changed"]);
    team.delete(Kind::ResourceQuota, "disks");

    team.stop_provisioner();
    team.roll_back("slow", json!({"timeout": "2s"}));
    says(&failure(&team, "slow"), &["timed out after 2s"]);
    team.is_as(&before);

    team.driver.lose_snapshot(&team.snapshot_handle("monday"));
    team.start_provisioner();
    team.roll_back("lost", json!({}));
    says(&failure(&team, "lost"), &["the restore to", "does not exist"]);
    team.roll_back("typo", json!({"volumeSnapshotName": "mnoday"}));
    says(&failure(&team, "typo"), &["mnoday does not exist"]);
    team.is_as(&before);
}

#[test]
fn no_pvc_is_deleted_that_a_policy_would_not_admit_again() {
    let team = Team::new().damaged(json!({"metadata": {"labels": {"tier": "gold"}}}));
    let before = team.get(Kind::Pvc, "data");
    let name = team.scoped("no-gold");
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["persistentvolumeclaims"]});
    let validation = json!({"expression": "!has(object.metadata.labels) || !('tier' in object.metadata.labels)", "message": "no tiers"});
    let namespace = json!({"matchLabels": {"kubernetes.io/metadata.name": team.namespace()}});
    let policy = json!({"matchConstraints": {"resourceRules": [rule], "namespaceSelector": namespace}, "validations": [validation]});
    let binding = json!({"policyName": name, "validationActions": ["Deny"]});
    for (plural, spec) in [("validatingadmissionpolicies", policy), ("validatingadmissionpolicybindings", binding)] {
        let path = format!("/apis/admissionregistration.k8s.io/v1/{plural}");
        team.request("POST", &path, json!({"metadata": {"name": name}, "spec": spec})).unwrap();
    }
    let preview = || team.kubectl(&["volumesnapshot", "rollback", "monday", "--dry-run=server"]);
    until("the policy is in force", || preview().stderr.contains("no tiers"));

    team.roll_back("undo", json!({}));
    says(&failure(&team, "undo"), &["create the new PVC", "no tiers", "Nothing was changed"]);
    team.is_as(&before);
}

#[test]
fn a_class_that_would_restore_over_the_old_volume_is_refused() {
    let team = Team::with_class(json!({"parameters": {"subDir": "shared"}})).damaged(json!({}));
    let before = team.get(Kind::Pvc, "data");
    team.roll_back("undo", json!({}));
    says(&failure(&team, "undo"), &["subDir"]);
    team.is_as(&before);
}

#[test]
fn a_rollback_that_is_deleted_before_the_old_pvc_puts_everything_back() {
    let team = Team::with_binder_resync().damaged(json!({}));
    let before = team.get(Kind::Pvc, "data");
    let manager = team.cluster.controller_manager().unwrap();
    for strips_finalizer in [false, true] {
        // With the binder stopped, the rollback gets as far as its last write before the deletion of the PVC.
        team.stop_after_restore();
        manager.signal("STOP");
        team.operator.signal("CONT");
        team.shows("undo", "waiting for the volume binder");
        assert_eq!(policy(&team.pv("data")), "Retain");

        team.operator.kill();
        team.delete(Kind::Rollback, "undo");
        if strips_finalizer {
            team.patch(Kind::Rollback, "undo", json!({"metadata": {"finalizers": null}}));
        }
        manager.signal("CONT");
        team.operator.restart();
        team.gone(Kind::Rollback, "undo");
        until("the PV has its policy back", || policy(&team.pv("data")) == "Delete");
        team.is_as(&before);
    }
}

#[test]
fn a_pvc_that_names_another_namespaces_pv_does_not_get_it() {
    let team = Team::new().damaged(json!({}));
    let before = team.get(Kind::Pvc, "data");
    let other = World::on(team.cluster.clone());
    let metadata = json!({"annotations": {"pv.kubernetes.io/bind-completed": "yes"}});
    let spec = json!({"volumeName": before["spec"]["volumeName"], "storageClassName": team.scoped("disk")});
    other.pending_pvc("copy", json!({"metadata": metadata, "spec": spec}));
    other.create(Kind::Rollback, "undo", json!({"spec": {"fromClaim": "copy", "claimName": "data"}}));
    let ended = other.wait(Kind::Rollback, "undo", "has failed", |it| it["status"]["phase"] == "Failed");
    says(text(&ended["status"]["message"]), &["is not bound to a volume"]);
    team.is_as(&before);
}

#[test]
fn the_schema_refuses_a_spec_that_makes_no_sense_and_any_change() {
    let team = Team::new();
    for (spec, saying) in [
        (json!({}), "exactly one"),
        (json!({"volumeSnapshotName": "a", "fromClaim": "b", "claimName": "c"}), "exactly one"),
        (json!({"fromClaim": "a"}), "needs claimName"),
        (json!({"undo": "a", "claimName": "b"}), "undo takes no claimName"),
        (json!({"volumeGroupSnapshotName": "a", "claimName": "b"}), "takes no claimName"),
        (json!({"volumeSnapshotName": "../a"}), "should match"),
        (json!({"volumeSnapshotName": "a", "timeout": "5"}), "should match"),
    ] {
        says(&team.try_create(Kind::Rollback, "bad", json!({"spec": spec})).unwrap_err().message, &[saying]);
    }
    team.roll_back("undo", json!({}));
    let changed = team.try_patch(Kind::Rollback, "undo", json!({"spec": {"claimName": "other"}}));
    says(&changed.unwrap_err().message, &["immutable"]);
}
