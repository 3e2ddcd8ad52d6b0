//! What happens between the deletion of the old PVC and the creation of the new one.

use super::*;

/// Runs a rollback until the old PVC is gone, and leaves the operator dead.
fn open_gap(team: &Team, pvc: &str) {
    // The binder and PVC protection run in one process. It runs only for as long as the binder needs to see the
    // reservation, so the deleted PVC stays until the operator is dead.
    let manager = team.cluster.controller_manager().unwrap();
    team.stop_after_restore();
    manager.signal("STOP");
    team.operator.signal("CONT");
    team.shows("undo", "waiting for the volume binder");
    team.operator.signal("STOP");
    manager.signal("CONT");
    until("both PVs are Available", || team.own(Kind::Volume).iter().all(|pv| pv["status"]["phase"] == "Available"));
    manager.signal("STOP");
    team.operator.signal("CONT");
    team.shows("undo", "kubernetes.io/pvc-protection");
    team.operator.kill();
    manager.signal("CONT");
    team.gone(Kind::Pvc, pvc);
}

#[test]
fn a_pvc_that_a_stateful_set_makes_in_the_gap_gets_the_restored_volume() {
    let team = Team::new();
    team.stateful_set(json!({}));
    team.damage("data-db-0");
    team.patch(Kind::Pvc, "data-db-0", json!({"metadata": {"labels": {"tier": "gold"}}}));
    team.scale(0);
    team.gone(Kind::Pod, "db-0");
    open_gap(&team, "data-db-0");

    team.scale(1);
    assert_eq!(team.read("data-db-0"), MONDAY);
    team.operator.restart();
    let previous = team.succeeded("undo");
    assert_eq!([team.read("data-db-0"), team.read(&previous)], [MONDAY, DAMAGED]);
    assert_eq!(team.get(Kind::Pvc, "data-db-0")["metadata"]["labels"], json!({"app": "db", "tier": "gold"}));
    assert_eq!(team.driver.volumes().len(), 2);
}

#[test]
fn a_rollback_that_is_deleted_in_the_gap_finishes_first_whatever_its_status_says() {
    for strips_finalizer in [false, true] {
        let team = Team::new().damaged(json!({}));
        open_gap(&team, "data");
        team.patch_status(Kind::Rollback, "undo", json!({"phase": "Failed", "claims": [{"name": "other"}]}));
        team.delete(Kind::Rollback, "undo");
        if strips_finalizer {
            team.patch(Kind::Rollback, "undo", json!({"metadata": {"finalizers": null}}));
        }
        team.operator.restart();
        team.gone(Kind::Rollback, "undo");
        until("both PVs have their policy back", || team.own(Kind::Volume).iter().all(|pv| policy(pv) == "Delete"));
        assert_eq!(team.pvc_names().iter().map(|name| team.read(name)).collect::<Vec<_>>(), [MONDAY, DAMAGED]);
    }
}

#[test]
fn both_volumes_wait_while_the_new_pvc_is_refused() {
    let team = Team::new().damaged(json!({}));
    open_gap(&team, "data");
    team.create(Kind::ResourceQuota, "none", json!({"spec": {"hard": {"persistentvolumeclaims": "0"}}}));
    team.wait(Kind::ResourceQuota, "none", "is counted", |it| it["status"]["used"].is_object());
    team.operator.restart();
    team.shows("undo", "exceeded quota");
    assert_eq!(team.own(Kind::Volume).iter().map(policy).collect::<Vec<_>>(), ["Retain", "Retain"]);

    team.delete(Kind::ResourceQuota, "none");
    let previous = team.succeeded("undo");
    assert_eq!([team.read("data"), team.read(&previous)], [MONDAY, DAMAGED]);
}

#[test]
fn if_another_volume_takes_the_name_all_three_are_kept() {
    let team = Team::new().damaged(json!({}));
    open_gap(&team, "data");
    team.pvc("data", json!({"spec": {"resources": {"requests": {"storage": "9Gi"}}}}));
    team.write("data", "newer");
    team.operator.restart();

    let status = team.ended("undo", "Failed");
    let [restored, previous] = ["restored", "previous"].map(|field| text(&status["claims"][0][field]));
    assert_eq!(["data", restored, previous].map(|name| team.read(name)), ["newer", MONDAY, DAMAGED]);
    says(text(&status["message"]), &[&format!("--from-claim {restored} --to data")]);
}

#[test]
fn a_namespace_that_is_deleted_in_the_gap_goes_with_its_volumes() {
    let team = Team::new().damaged(json!({}));
    open_gap(&team, "data");
    // The operator's own account is in the namespace, so another one takes over.
    let elsewhere = World::on(team.cluster.clone());
    team.delete(Kind::Namespace, team.namespace());
    elsewhere.start(BINARY, Role::Operator, &[]);
    team.gone(Kind::Rollback, "undo");
    until("the volumes are deleted", || team.driver.volumes().is_empty());
}
