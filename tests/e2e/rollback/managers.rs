//! A PVC still belongs to whoever manages it.

use super::*;

/// Applies the manifest of `data`, with these labels.
#[track_caller]
fn apply(team: &Team, flags: &[&str], labels: Value) {
    let spec = json!({
        "storageClassName": team.scoped("disk"),
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": "1Gi"}},
    });
    let metadata = json!({"name": "data", "labels": labels});
    let manifest = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec});
    let file = team.folder().join("pvc.json");
    fs::write(&file, manifest.to_string()).unwrap();
    team.kubectl(&[&["apply", "-f", file.to_str().unwrap()], flags].concat()).success();
    assert_eq!(team.get(Kind::Pvc, "data")["metadata"]["labels"], labels);
}

#[test]
fn a_manifest_with_other_labels_applies_after_a_rollback_and_after_a_restore() {
    let team = Team::with_binder_resync();
    let helm = ["--server-side", "--field-manager=helm"];
    apply(&team, &helm, json!({"version": "1", "old": "yes"}));
    team.damage("data");
    team.roll_back("undo", json!({}));
    team.succeeded("undo");
    apply(&team, &helm, json!({"version": "2"}));

    // The name of the volume is ours, and does not keep the PVC from being rolled back again.
    team.create(Kind::Rollback, "back", json!({"spec": {"undo": "undo"}}));
    team.succeeded("back");
    apply(&team, &helm, json!({"version": "3"}));

    team.delete(Kind::Pvc, "data");
    team.gone(Kind::Pvc, "data");
    team.kubectl(&["volumesnapshot", "restore", "monday", "--wait"]).success();
    apply(&team, &helm, json!({"version": "4", "old": "no"}));
}
