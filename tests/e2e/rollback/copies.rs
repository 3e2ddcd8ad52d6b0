//! What becomes of the volume that a rollback has restored.

use super::*;

fn delete_snapshot(team: &Team) {
    team.delete(Kind::Snapshot, "monday");
    team.gone(Kind::Snapshot, "monday");
}

#[test]
fn a_rollback_goes_on_when_its_snapshot_is_deleted_after_the_restore() {
    let team = Team::new().damaged(json!({}));
    team.stop_after_restore();
    delete_snapshot(&team);
    team.operator.signal("CONT");
    team.succeeded("undo");
    assert_eq!(team.read("data"), MONDAY);
}

#[test]
fn a_failed_rollback_deletes_its_copy_on_a_retain_class_but_keeps_the_last_one() {
    let team = Team::with_class(json!({"reclaimPolicy": "Retain"})).damaged(json!({}));
    let fail = |meanwhile: fn(&Team)| {
        team.stop_after_restore();
        team.pod("late", "data", json!({}));
        meanwhile(&team);
        team.operator.signal("CONT");
        let status = team.ended("undo", "Failed");
        team.delete(Kind::Pod, "late");
        team.delete(Kind::Rollback, "undo");
        team.gone(Kind::Rollback, "undo");
        status
    };
    fail(|_| {});
    until("the copy is deleted", || team.driver.volumes().len() == 1 && team.pvc_names() == ["data"]);
    team.operator.logs("a copy of a snapshot that still exists");

    let status = fail(delete_snapshot);
    let kept = text(&status["claims"][0]["restored"]);
    says(text(&status["message"]), &[&format!("--from-claim {kept} --to data")]);
    team.create(Kind::Rollback, "again", json!({"spec": {"fromClaim": kept, "claimName": "data"}}));
    team.succeeded("again");
    assert_eq!(team.read("data"), MONDAY);
}

#[test]
fn an_available_volume_that_the_binder_takes_for_the_restore_is_given_back() {
    let team = Team::new().damaged(json!({}));
    team.stop_provisioner();
    team.roll_back("undo", json!({}));
    team.shows("undo", "waiting for the provisioner");
    let (name, spec) = (team.scoped("spare"), team.pv("data")["spec"].take());
    let spec = merged(spec, json!({"claimRef": null, "csi": {"volumeHandle": "someone-elses"}}));
    team.create(Kind::Volume, &name, json!({"spec": spec}));
    // The binder looks at a Pending PVC again when that changes.
    team.patch(Kind::Pvc, &team.pvc_names()[1], json!({"metadata": {"annotations": {"example.com/note": "1"}}}));

    says(text(&team.ended("undo", "Failed")["message"]), &["no CSI driver has restored"]);
    let spare = team.get(Kind::Volume, &name);
    assert_eq!((text(&spare["status"]["phase"]), policy(&spare)), ("Available", "Delete"));
    assert_eq!(team.pvc_names(), ["data"]);
    says(&team.kubectl(&["volumesnapshot", "rollback", "monday", "--dry-run"]).failure(), &[&name, "Available"]);
    team.delete(Kind::Volume, &name);
}
