//! What a schedule deletes, and what it must not.

use testbed::{Code, Fault, Method};

use super::*;

#[test]
fn the_last_good_snapshot_stays_while_new_ones_fail() {
    let world = world_with(&["data"]);
    hand_over(&world, "good", "data", "2001-01-01");
    world.driver.inject(Method::CreateSnapshot, Fault::fail(Code::InvalidArgument, "bad disk"));
    world.create(Kind::Schedule, "nightly", schedule(json!({"retention": {"last": 1, "within": "1h"}})));
    operator(&world);
    for request in ["1", "2", "3", "4"] {
        let time = run(&world, "nightly", request);
        let has_failed =
            |it: &Value| it["metadata"]["annotations"][SCHEDULED_FOR] == time && it["status"]["error"].is_object();
        until("the run's snapshot fails", || live(&world).iter().any(has_failed));
        assert!(names(&world).len() <= 3, "more than two are unready: {:?}", names(&world));
    }
    assert!(names(&world).contains(&"good".into()));
}

#[test]
fn slow_snapshots_may_finish_and_the_third_run_is_skipped_visibly() {
    let world = world_with(&["data"]);
    world.driver.set(|it| it.slow = true);
    world.create(Kind::Schedule, "nightly", schedule(json!({"retention": {"last": 1}})));
    operator(&world);
    for count in [1, 2] {
        run(&world, "nightly", &count.to_string());
        until("the snapshot is cut", || world.driver.snapshots().len() == count);
    }
    let slow = names(&world);
    run(&world, "nightly", "3");
    behind(&world, "data", "RunSkipped");
    assert_eq!(names(&world), slow);

    world.driver.finish();
    until("the newer one is kept", || names(&world) == slow[1..]);
}

#[test]
fn a_suspended_schedule_runs_on_request_and_deletes_nothing() {
    let world = world_with(&["data"]);
    hand_over(&world, "old", "data", "2001-01-01");
    let spec = json!({"schedule": "@every 1s", "suspend": true, "retention": {"last": 1}});
    world.create(Kind::Schedule, "nightly", schedule(spec));
    operator(&world);
    let made = run_to_success(&world, "nightly", "1");
    world.stays("nothing else is made or deleted", || names(&world) == [&made[0], "old"]);

    world.patch(Kind::Schedule, "nightly", json!({"spec": {"schedule": SELDOM, "suspend": false}}));
    world.gone(Kind::Snapshot, "old");
}

#[test]
fn a_full_quota_stops_no_pruning_and_the_run_goes_on_when_there_is_room() {
    let world = world_with(&["data"]);
    hand_over(&world, "monday", "data", "2001-01-01");
    hand_over(&world, "tuesday", "data", "2001-01-02");
    // No controller keeps the quota's status on this control plane.
    let count = |count: &str| json!({"count/volumesnapshots.snapshot.storage.k8s.io": count});
    let quotas = format!("/api/v1/namespaces/{}/resourcequotas", world.namespace());
    world.request("POST", &quotas, json!({"metadata": {"name": "quota"}, "spec": {"hard": count("2")}})).unwrap();
    let set_used = |used| {
        let status = json!({"status": {"hard": count("2"), "used": count(used)}});
        world.request("PATCH", &format!("{quotas}/quota/status"), status).unwrap();
    };
    set_used("2");
    world.create(Kind::Schedule, "nightly", schedule(json!({})));
    operator(&world);
    let time = run(&world, "nightly", "1");
    assert!(behind(&world, "data", "CreateFailed").contains("exceeded quota"));

    world.patch(Kind::Schedule, "nightly", json!({"spec": {"retention": {"last": 1}}}));
    world.gone(Kind::Snapshot, "monday");
    set_used("1");
    world.wait(Kind::Schedule, "nightly", "succeeds", |it| it["status"]["lastSuccessfulTime"] == time);
}

#[test]
fn pinned_and_future_snapshots_use_up_no_place_and_other_words_for_a_rule_delete_nothing() {
    let world = world_with(&["data"]);
    for day in 1..=6 {
        hand_over(&world, &format!("day-{day}"), "data", &format!("2001-01-0{day}"));
    }
    hand_over(&world, "future", "data", "2999-01-01");
    world.snapshot("unlabelled", "data", None);
    world.patch(Kind::Snapshot, "day-1", json!({"metadata": {"labels": {"snapwarden.io/keep": "true"}}}));
    annotate(&world, Kind::Snapshot, "day-6", "snapwarden.io/keep", "true");
    world.create(Kind::Schedule, "nightly", schedule(json!({"retention": {"within": "2d"}})));
    operator(&world);
    let kept = ["day-1", "day-4", "day-5", "day-6", "future", "unlabelled"];
    until("two are pruned", || names(&world) == kept);

    let reworded = json!({"schedule": "0 0 29 feb *", "retention": {"within": "48h"}});
    world.patch(Kind::Schedule, "nightly", json!({"spec": reworded}));
    world.wait(Kind::Schedule, "nightly", "is seen", |it| it["status"]["conditions"][0]["observedGeneration"] == 2);
    world.stays("the same are kept", || names(&world) == kept);
}

#[test]
fn the_snapshots_of_a_deleted_pvc_stay_until_after_claim_gone() {
    let world = world_with(&["gone", "there"]);
    for pvc in ["gone", "there"] {
        hand_over(&world, pvc, pvc, "2001-01-01");
    }
    world.delete(Kind::Pvc, "gone");
    world.gone(Kind::Pvc, "gone");
    world.create(Kind::Schedule, "nightly", schedule(json!({"retention": {"last": 1}})));
    operator(&world);
    world.wait(Kind::Schedule, "nightly", "is seen", |it| it["status"].is_object());
    world.stays("both stay", || names(&world).len() == 2);

    world.patch(Kind::Schedule, "nightly", json!({"spec": {"retention": {"afterClaimGone": "30d"}}}));
    world.wait(Kind::Schedule, "nightly", "records it", |it| it["status"]["goneClaims"].is_array());
    assert_eq!(names(&world).len(), 2);
    world.patch(Kind::Schedule, "nightly", json!({"spec": {"retention": {"afterClaimGone": "1s"}}}));
    until("only the existing PVC's is left", || names(&world) == ["there"]);
}

#[test]
fn a_pvc_that_comes_back_empty_does_not_push_out_all_of_its_old_data() {
    let world = world_with(&["data"]);
    world.create(Kind::Schedule, "nightly", schedule(json!({"retention": {"last": 1}})));
    let first = operator(&world);
    let old = run_to_success(&world, "nightly", "1");
    first.kill();
    world.delete(Kind::Pvc, "data");
    world.gone(Kind::Pvc, "data");
    world.delete(Kind::Volume, &world.scoped("data"));
    world.driver.add_volume("vol-empty");
    let labelled = json!({"metadata": {"labels": {"app": "db"}}});
    world.pvc_with("data", labelled, json!({"spec": {"csi": {"volumeHandle": "vol-empty"}}}));
    operator(&world);
    run_to_success(&world, "nightly", "2");
    let new = run_to_success(&world, "nightly", "3");
    until("the newest of each PVC is left", || names(&world) == [&*old[0], &*new[0]]);
}

#[test]
fn a_snapshot_stays_while_a_pvc_is_restored_from_it() {
    let world = world_with(&["data"]);
    for day in 1..=3 {
        hand_over(&world, &format!("day-{day}"), "data", &format!("2001-01-0{day}"));
    }
    world.restoring_pvc("copy", "day-1");
    world.create(Kind::Schedule, "nightly", schedule(json!({"retention": {"last": 1}})));
    operator(&world);
    world.gone(Kind::Snapshot, "day-2");
    assert_eq!(names(&world), ["day-1", "day-3"]);
    world.delete(Kind::Pvc, "copy");
    world.gone(Kind::Snapshot, "day-1");
}
