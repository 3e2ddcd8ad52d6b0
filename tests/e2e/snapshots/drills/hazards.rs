//! A drill never aims at live data.

use super::*;

const DRILL_WITH: &str = "snapwarden.io/drill-with";
const STATE: &str = "snapwarden.io/drill-state";

fn no_volume_was_touched(world: &World) {
    assert_eq!([Method::CreateVolume, Method::DeleteVolume].map(|method| world.driver.count(method)), [0, 0]);
    assert!(world.driver.volumes().iter().any(|volume| volume.volume_id == "vol-data"));
}

/// Asks until a drill ends as expected, since a StorageClass and a request arrive on separate watches.
fn drill_until(world: &World, phase: &str, saying: &str) {
    until(&format!("a drill ends as {phase}, saying {saying}"), || {
        let result = drill(world, &fastrand::u64(..).to_string());
        result["phase"] == phase && text(&result["message"]).contains(saying)
    });
}

#[test]
fn a_fixed_folder_is_left_alone_and_another_class_can_stand_in() {
    let (world, _) = ready_with(json!({"parameters": {"SubDir": "vol-data"}}), &[]);
    let drill_with = |class: &str| annotate(&world, Kind::StorageClass, &world.scoped("fast"), DRILL_WITH, class);
    let result = drill(&world, "now");
    assert_ended(&result, "Skipped", "\"SubDir\", which pins");
    assert_ended(&result, "Skipped", DRILL_WITH);

    for (name, fields, saying) in [
        ("keeps", json!({"parameters": {"onDelete": "archive"}}), "keep deleted volumes"),
        ("template", json!({"parameters": {"dir": "${pvc.metadata.name}"}}), "a template"),
        ("retains", json!({"reclaimPolicy": "Retain"}), "policy Retain"),
        ("foreign", json!({"provisioner": "other.example.com"}), "is for driver other.example.com"),
    ] {
        drill_with(&world.storage_class(name, fields));
        drill_until(&world, "Skipped", saying);
    }
    drill_with("missing");
    drill_until(&world, "Skipped", "does not exist");
    drill_with(&world.scoped("fast"));
    drill_until(&world, "Skipped", "which pins");
    no_volume_was_touched(&world);

    drill_with(&world.storage_class("scratch", json!({"parameters": {"tier": "slow"}})));
    drill_until(&world, "Passed", "");
    assert_eq!(json!(world.driver.requests::<CreateVolumeRequest>()[0].parameters), json!({"tier": "slow"}));
    only_the_source_is_left(&world);
}

#[test]
fn a_class_that_retains_is_drilled_once_it_names_itself() {
    let (world, _) = ready_with(json!({"reclaimPolicy": "Retain"}), &[]);
    let class = world.scoped("fast");
    assert_ended(&drill(&world, "now"), "Skipped", &format!("{DRILL_WITH}={class}"));
    no_volume_was_touched(&world);
    annotate(&world, Kind::StorageClass, &class, DRILL_WITH, &class);
    drill_until(&world, "Passed", "");
}

#[test]
fn a_request_that_an_older_version_recorded_is_checked_before_any_call() {
    let made = json!({"handle": "vol-data#snapwarden-drill-1", "context": {}});
    let passed = json!({"passed": true, "time": "2026-01-01T00:00:00Z", "message": ""});
    let (pinned, retains) = (json!({"parameters": {"subDir": "vol-data"}}), json!({"reclaimPolicy": "Retain"}));
    for (class, volume, verdict) in
        [(&pinned, &Value::Null, &Value::Null), (&pinned, &made, &passed), (&retains, &Value::Null, &Value::Null)]
    {
        let (world, _) = ready_with(class.clone(), &[]);
        let name = text(&world.get(Kind::Snapshot, "snap")["status"]["boundVolumeSnapshotContentName"]).to_owned();
        let content = world.get(Kind::Content, &name);
        let request = json!({
            "name": "snapwarden-drill-1",
            "snapshot": content["status"]["snapshotHandle"],
            "parameters": class["parameters"].as_object().cloned().unwrap_or_default(),
            "topology": [],
        });
        let scratch = json!({
            "request": request, "capabilities": [{"access": "block", "mode": "SINGLE_NODE_WRITER"}],
            "attempt": 1, "unsettled": volume.is_null(), "failures": 0, "volume": volume,
        });
        let uid = &content["metadata"]["uid"];
        let state = json!({"content": uid, "request": "old", "serial": 1, "verdict": verdict, "scratch": scratch});
        annotate(&world, Kind::Content, &name, STATE, &state.to_string());
        world.event(Kind::Content, &name, "ScratchVolumeLeft");
        assert_ended(&drill(&world, "old"), "Skipped", "snapwarden-drill-1");
        world.delete(Kind::Snapshot, "snap");
        world.nothing_left();
        no_volume_was_touched(&world);
    }
}
