//! When runs start, and what they make.

use std::collections::BTreeSet;

use jiff::Timestamp;
use testbed::{Code, Fault, Method};

use super::*;
use crate::process::answers;

#[test]
fn a_schedule_runs_by_the_clock_and_shows_how_it_is_doing() {
    let world = world_with(&["data"]);
    let operator = operator(&world);
    world.create(Kind::Schedule, "nightly", schedule(json!({"schedule": "@every 2s", "retention": {"last": 1}})));
    let first = until("the first run has a snapshot", || names(&world).pop());
    world.gone(Kind::Snapshot, &first);

    world.patch(Kind::Schedule, "nightly", json!({"spec": {"schedule": SELDOM, "timeZone": "Asia/Tokyo"}}));
    let is_next =
        |it: &Value| it["status"]["nextScheduleTime"].as_str().is_some_and(|it| it.ends_with("02-28T15:00:00Z"));
    world.wait(Kind::Schedule, "nightly", "is due at midnight in Tokyo", is_next);
    run_to_success(&world, "nightly", "now");
    let status = world.get(Kind::Schedule, "nightly")["status"].take();
    let seconds = |field: &str| text(&status[field]).parse::<Timestamp>().unwrap().as_second();
    for (metric, value) in [
        ("last_success_timestamp_seconds", seconds("lastScheduleTime")),
        ("next_run_timestamp_seconds", seconds("nextScheduleTime")),
        ("snapshots", 1),
        ("snapshot_bytes", 1 << 30),
        ("claims_behind", 0),
    ] {
        let labels = format!("namespace=\"{}\",schedule=\"nightly\"", world.namespace());
        answers(&operator, "/metrics", 200, &format!("snapwarden_schedule_{metric}{{{labels}}} {value}\n"));
    }
    let table = world.kubectl(&["get", "snapshotschedules"]).success();
    assert!(table.contains("True") && table.contains(text(&status["nextScheduleTime"])), "{table}");
}

#[test]
fn snapshots_inherit_no_label_and_outlive_their_schedule() {
    let world = world_with(&[]);
    let tracked = json!({"labels": {"app": "db", "app.kubernetes.io/instance": "shop"}, "annotations": {"a": "b"}});
    world.pvc_with("data", json!({"metadata": tracked}), json!({}));
    let class = world.class("gold");
    let template = json!({"className": class, "labels": {"tier": "1"}, "annotations": {"note": "n"}});
    world.create(
        Kind::Schedule,
        "nightly",
        merged(schedule(json!({"template": template})), json!({"metadata": tracked})),
    );
    operator(&world);

    let made = run_to_success(&world, "nightly", "1");
    let snapshot = world.get(Kind::Snapshot, &made[0]);
    let metadata = &snapshot["metadata"];
    assert_eq!(metadata["labels"], json!({LABEL: "nightly", "tier": "1"}));
    assert_eq!((&metadata["annotations"]["note"], &metadata["annotations"]["a"]), (&json!("n"), &Value::Null));
    assert_eq!(metadata["ownerReferences"], Value::Null);
    assert_eq!(snapshot["spec"]["volumeSnapshotClassName"], class);

    world.delete(Kind::Schedule, "nightly");
    world.stays("the snapshot outlives the schedule", || names(&world) == made);
}

#[test]
fn long_names_that_differ_only_at_their_ends_are_kept_apart() {
    let claims = ["a", "b"].map(|end| "c".repeat(200) + end);
    let world = world_with(&[&claims[0], &claims[1]]);
    operator(&world);
    let schedules = ["a", "b"].map(|end| "s".repeat(252) + end);
    for name in &schedules {
        world.create(Kind::Schedule, name, schedule(json!({"retention": {"last": 1}})));
        run_to_success(&world, name, "1");
    }
    world.stays("each schedule keeps a snapshot of each PVC", || names(&world).len() == 4);
    assert!(names(&world).iter().all(|name| name.len() <= 63));
}

#[test]
fn pvcs_that_cannot_have_snapshots_are_listed_and_stop_no_other() {
    let world = world_with(&["data", "broken"]);
    let labelled = json!({"metadata": {"labels": {"app": "db"}}});
    world.pending_pvc("unbound", labelled.clone());
    world.pvc_with("nfs", labelled, json!({"spec": {"csi": null, "nfs": {"server": "nfs.example.com", "path": "/"}}}));
    world
        .driver
        .inject(Method::CreateSnapshot, Fault::fail(Code::InvalidArgument, "bad disk").mentioning("vol-broken"));
    world.create(Kind::Schedule, "nightly", schedule(json!({})));
    let operator = operator(&world);

    let time = run(&world, "nightly", "1");
    behind(&world, "unbound", "ClaimUnbound");
    behind(&world, "nfs", "VolumeNotCsi");
    assert!(behind(&world, "broken", "SnapshotFailed").contains("bad disk"));
    answers(&operator, "/metrics", 200, "schedule=\"nightly\"} 2\n");
    until("the driver has the good PVC's snapshot", || world.driver.snapshots().len() == 1);
    assert_eq!(names(&world).len(), 2);
    assert_eq!(world.get(Kind::Schedule, "nightly")["status"]["lastSuccessfulTime"], Value::Null);

    world.driver.heal(Method::CreateSnapshot);
    world.wait(Kind::Schedule, "nightly", "succeeds", |it| it["status"]["lastSuccessfulTime"] == time);
}

#[test]
fn hundreds_of_missed_runs_are_caught_up_by_one() {
    let world = world_with(&["data"]);
    world.create(Kind::Schedule, "nightly", schedule(json!({"schedule": "@yearly"})));
    world.patch_status(Kind::Schedule, "nightly", json!({"lastScheduleTime": "1800-01-01T00:00:00Z"}));
    operator(&world);
    let new_year = format!("{}-01-01T00:00:00Z", Timestamp::now().strftime("%Y"));
    world.wait(Kind::Schedule, "nightly", "catches up", |it| it["status"]["lastSuccessfulTime"] == *new_year);
    world.stays("there is one snapshot", || names(&world).len() == 1);
}

#[test]
fn a_spread_run_that_is_killed_halfway_is_finished_by_two_replicas_with_no_double() {
    let claims = Vec::from_iter((0..12).map(|number| format!("data-{number}")));
    let world = world_with(&Vec::from_iter(claims.iter().map(String::as_str)));
    world.create(Kind::Schedule, "nightly", schedule(json!({"spread": "1h"})));
    world.patch_status(Kind::Schedule, "nightly", json!({"lastScheduleTime": "2001-01-01T00:00:00Z"}));
    let first = operator(&world);
    let started = world.wait(Kind::Schedule, "nightly", "runs", |it| it["status"]["activeRun"].is_object());
    let move_back = |minutes| {
        let start = text(&started["status"]["activeRun"]["startTime"]).parse::<Timestamp>().unwrap();
        let start = start - jiff::SignedDuration::from_mins(minutes);
        world.patch_status(Kind::Schedule, "nightly", json!({"activeRun": {"startTime": start}}));
    };
    move_back(30);
    until("a part of the run is done", || !names(&world).is_empty());
    first.kill();
    assert!(names(&world).len() < claims.len(), "the snapshots were not spread");

    move_back(60);
    operator(&world);
    operator(&world);
    world.wait(Kind::Schedule, "nightly", "succeeds", |it| {
        it["status"]["lastSuccessfulTime"] == started["status"]["lastScheduleTime"]
            && it["status"]["activeRun"].is_null()
    });
    let snapshots = live(&world);
    let sources =
        BTreeSet::from_iter(snapshots.iter().map(|it| text(&it["spec"]["source"]["persistentVolumeClaimName"])));
    assert_eq!((snapshots.len(), sources.len(), world.driver.snapshots().len()), (12, 12, 12));
}

#[test]
fn a_slow_upload_blocks_no_later_run_and_only_a_snapshot_that_is_not_cut_has_a_deadline() {
    let world = world_with(&["data"]);
    world.create(Kind::Schedule, "nightly", schedule(json!({"retention": {"last": 1}})));
    operator(&world);
    world.driver.set(|it| it.slow = true);
    run(&world, "nightly", "1");
    until("the first snapshot is cut", || world.driver.snapshots().len() == 1);

    world.driver.set(|it| it.slow = false);
    run_to_success(&world, "nightly", "2");
    world.patch(Kind::Schedule, "nightly", json!({"spec": {"deadline": "1s"}}));
    let both = names(&world);
    assert_eq!(both.len(), 2);

    world
        .driver
        .inject(Method::CreateSnapshot, Fault::fail(Code::InvalidArgument, "bad disk").mentioning("vol-broken"));
    world.app_pvc("broken", "other");
    world.snapshot("broken", "broken", None);
    world.patch(Kind::Snapshot, "broken", json!({"metadata": {"labels": {LABEL: "nightly"}}}));
    world.event(Kind::Schedule, "nightly", "UnreadySnapshotDeleted");
    assert_eq!(names(&world), both);
}

#[test]
fn a_group_schedule_takes_and_prunes_whole_groups() {
    let world = world_with(&["data", "log"]);
    world.default_class(Kind::GroupClass, "default");
    world.create(Kind::Schedule, "nightly", schedule(json!({"mode": "Group", "retention": {"last": 1}})));
    operator(&world);
    run_to_success(&world, "nightly", "1");
    let first = name_of(&world.list(Kind::Group)[0]);
    run_to_success(&world, "nightly", "2");
    world.gone(Kind::Group, &first);
    until("one group is left", || world.driver.groups().len() == 1 && names(&world).len() == 2);
}

#[test]
fn a_cluster_schedule_serves_the_selected_namespaces() {
    let world = world_with(&["data"]);
    let other = World::on(world.cluster.clone());
    other.default_class(Kind::Class, "default");
    other.app_pvc("data", "db");
    let (name, labels) = (world.scoped("nightly"), json!({"backup": world.namespace()}));
    world.patch(Kind::Namespace, world.namespace(), json!({"metadata": {"labels": labels}}));
    world.create(Kind::ClusterSchedule, &name, schedule(json!({"namespaceSelector": {"matchLabels": labels}})));
    annotate(&world, Kind::ClusterSchedule, &name, "snapwarden.io/run", "1");
    operator(&world);
    world.wait(Kind::ClusterSchedule, &name, "succeeds", |it| it["status"]["lastSuccessfulTime"].is_string());
    assert_eq!(live(&world)[0]["metadata"]["labels"], json!({"snapwarden.io/cluster-schedule": name}));
    assert!(names(&other).is_empty());
}
