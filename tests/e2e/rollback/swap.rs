//! Rollbacks that succeed.

use super::*;

#[test]
fn the_pvc_gets_the_snapshots_data_and_stays_what_it_was_and_the_old_volume_is_kept() {
    let team = Team::new();
    let owner = &team.secret("owner", &[])["metadata"]["uid"];
    let metadata = json!({
        "labels": {"app": "db"},
        "annotations": {"team": "shop", "kubectl.kubernetes.io/last-applied-configuration": "x".repeat(20_000)},
        "ownerReferences": [{"apiVersion": "v1", "kind": "Secret", "name": "owner", "uid": owner}],
    });
    let team = team.damaged(json!({"metadata": metadata, "spec": {"accessModes": ["ReadWriteMany"]}}));
    let (old, old_volume) = (team.get(Kind::Pvc, "data"), team.volume_handle("data"));

    team.roll_back("undo", json!({}));
    let previous = team.succeeded("undo");
    assert_eq!([team.read("data"), team.read(&previous)], [MONDAY, DAMAGED]);
    assert_eq!(team.pvc_names(), ["data", &previous]);
    assert!(previous.starts_with("data-before-20"), "{previous}");

    // With no `dataSource` added, the PVC does not differ from its manifest in Git.
    let new = team.get(Kind::Pvc, "data");
    assert_eq!(merged(new["spec"].clone(), json!({"volumeName": old["spec"]["volumeName"]})), old["spec"]);
    for field in ["labels", "ownerReferences"] {
        assert_eq!(new["metadata"][field], metadata[field]);
    }
    let kept = &team.get(Kind::Pvc, &previous)["metadata"];
    assert_eq!(
        [&kept["labels"], &kept["ownerReferences"]],
        [&json!({"snapwarden.io/replaced-by": "undo"}), &Value::Null]
    );
    let added = json!({"pv.kubernetes.io/bind-completed": null, "snapwarden.io/rolled-back": null, "snapwarden.io/restored-from": null});
    let annotations = merged(new["metadata"]["annotations"].clone(), added);
    assert!(annotations == metadata["annotations"], "{:.500}", annotations.to_string());

    // Some storage loses a volume's snapshots with it, and some refuses to delete it. The old volume is never deleted.
    assert_eq!((team.volume_handle(&previous), team.driver.volumes().len()), (old_volume, 2));
    assert_eq!([policy(&team.pv("data")), policy(&team.pv(&previous))], ["Delete", "Delete"]);
    team.event(Kind::Rollback, "undo", "RollbackSucceeded");
    assert_eq!(team.operator.log().matches("swapped PersistentVolume").count(), 1);

    // A backup tool restores the object without its status.
    let done = team.wait(Kind::Rollback, "undo", "is let go", |it| it["metadata"]["finalizers"].is_null());
    let copy = json!({"metadata": {"annotations": done["metadata"]["annotations"]}, "spec": done["spec"]});
    team.create(Kind::Rollback, "copy", copy);
    says(text(&team.ended("copy", "Failed")["message"]), &["is a copy"]);
}

#[test]
fn the_request_is_the_larger_of_the_targets_and_the_sources() {
    let team = Team::new().damaged(json!({"spec": {"resources": {"requests": {"storage": "2Gi"}}}}));
    for (name, request, expected) in [("small", "1Gi", "2Gi"), ("large", "3Gi", "3Gi")] {
        team.pvc(name, json!({"spec": {"resources": {"requests": {"storage": request}}}}));
        team.write(name, DAMAGED);
        team.roll_back(name, json!({"claimName": name}));
        team.succeeded(name);
        assert_eq!(team.get(Kind::Pvc, name)["spec"]["resources"]["requests"]["storage"], expected);
        assert_eq!(team.read(name), MONDAY);
    }
}

#[test]
fn the_new_volume_is_in_the_old_ones_zone_and_inherits_retain() {
    for mode in ["WaitForFirstConsumer", "Immediate"] {
        let team = Team::with_class(json!({"volumeBindingMode": mode, "parameters": {"zonal": "true"}}));
        let team = team.damaged(json!({"metadata": {"annotations": {SELECTED_NODE: "b-2"}}}));
        let old = team.pv("data");
        let retain = json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}});
        team.patch(Kind::Volume, text(&old["metadata"]["name"]), retain);
        team.patch(Kind::Pvc, "data", json!({"metadata": {"annotations": {SELECTED_NODE: "scaled-away"}}}));

        team.roll_back("undo", json!({}));
        let previous = team.succeeded("undo");
        assert_eq!(team.pv("data")["spec"]["nodeAffinity"], old["spec"]["nodeAffinity"], "{mode}");
        assert_eq!([policy(&team.pv("data")), policy(&team.pv(&previous))], ["Retain", "Retain"]);
        assert_eq!([team.read("data"), team.read(&previous)], [MONDAY, DAMAGED]);
    }
}

#[test]
fn a_pvc_that_is_gone_is_made_again_in_its_zone_even_while_a_pod_waits_for_it() {
    let team = Team::with_class(json!({"volumeBindingMode": "WaitForFirstConsumer", "parameters": {"zonal": "true"}}));
    let metadata = json!({"labels": {"app": "db"}, "annotations": {"team": "shop", SELECTED_NODE: "b-2"}});
    let team = team.damaged(json!({"metadata": metadata}));
    let old = team.pv("data");
    team.delete(Kind::Pvc, "data");
    team.gone(Kind::Volume, text(&old["metadata"]["name"]));
    team.pod("waiting", "data", json!({}));

    team.roll_back("undo", json!({}));
    assert_eq!(team.ended("undo", "Succeeded")["claims"], json!([{"name": "data"}]));
    let new = &team.get(Kind::Pvc, "data")["metadata"];
    assert_eq!([&new["labels"]["app"], &new["annotations"]["team"]], ["db", "shop"]);
    assert_eq!(team.pv("data")["spec"]["nodeAffinity"], old["spec"]["nodeAffinity"]);
    assert_eq!((&*team.read("data"), team.pvc_names()), (MONDAY, vec!["data".to_owned()]));
}

#[test]
fn a_group_is_rolled_back_and_undone_with_all_of_its_pvcs_or_none() {
    let team = Team::new();
    let labels = json!({"metadata": {"labels": {"app": "db"}}});
    for name in ["data", "wal"] {
        team.pvc(name, labels.clone());
        team.write(name, name);
    }
    team.group("nightly", "db", None);
    team.ready(Kind::Group, "nightly");
    team.group("broken", "db", None);
    team.ready(Kind::Group, "broken");
    ["data", "wal"].into_iter().for_each(|name| team.write(name, DAMAGED));
    let of = |group: &str| json!({"volumeSnapshotName": null, "volumeGroupSnapshotName": group});

    let is_of_broken = |it: &Value| it["status"]["volumeGroupSnapshotName"] == "broken";
    let member = team.list(Kind::Snapshot).into_iter().find(is_of_broken).unwrap();
    team.driver.lose_snapshot(&team.snapshot_handle(text(&member["metadata"]["name"])));
    let pvs = || ["data", "wal"].map(|name| team.pv(name)["metadata"]["resourceVersion"].clone());
    let before = pvs();
    team.roll_back("half", of("broken"));
    says(text(&team.ended("half", "Failed")["message"]), &["NotFound", "Nothing was changed"]);
    assert_eq!(pvs(), before);
    until("the temporary PVCs and volumes are gone", || team.driver.volumes().len() == 2);

    team.roll_back("whole", of("nightly"));
    let status = team.ended("whole", "Succeeded");
    for (pvc, name) in [(&status["claims"][0], "data"), (&status["claims"][1], "wal")] {
        assert_eq!([team.read(name), team.read(text(&pvc["previous"]))], [name, DAMAGED]);
    }

    team.create(Kind::Rollback, "back", json!({"spec": {"undo": "whole"}}));
    let status = team.ended("back", "Succeeded");
    assert_eq!(["data", "wal"].map(|name| team.read(name)), [DAMAGED; 2]);

    let wal = text(&status["claims"][1]["previous"]);
    team.delete(Kind::Pvc, wal);
    team.gone(Kind::Pvc, wal);
    team.create(Kind::Rollback, "forth", json!({"spec": {"undo": "back"}}));
    says(text(&team.ended("forth", "Failed")["message"]), &["cannot be undone as a whole", "wal"]);
    assert_eq!(["data", "wal"].map(|name| team.read(name)), [DAMAGED; 2]);
}

#[test]
fn a_rollback_goes_on_however_often_the_operator_is_killed() {
    let team = Team::new().damaged(json!({}));
    team.roll_back("undo", json!({}));
    let writes = || team.requests().iter().filter(|it| it.verb != "get" && it.verb != "list").count();
    let has_ended = || team.get(Kind::Rollback, "undo")["status"]["phase"] == "Succeeded";
    while !has_ended() {
        let before = writes();
        team.operator.kill();
        team.operator.restart();
        until("the operator writes again", || writes() > before || has_ended());
    }
    let previous = team.succeeded("undo");
    assert_eq!([team.read("data"), team.read(&previous)], [MONDAY, DAMAGED]);
    assert_eq!(team.driver.volumes().len(), 2);
}
