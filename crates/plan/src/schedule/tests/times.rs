//! The times by which retention goes, and runs on request.

use super::*;

impl Cluster {
    fn take_on_request(&mut self, name: &str) {
        self.take(name);
        self.put(&snapshot(name), annotation(keys::ON_REQUEST, true));
    }
}

#[test]
fn under_calendar_rules_a_run_on_request_only_adds() {
    let mut cluster = Cluster::new(json!({"retention": {"daily": 1}}));
    cluster.take("due");
    cluster.take_on_request("first");
    cluster.take_on_request("second");
    cluster.pass(days(2));
    assert_eq!(cluster.left(), ["due", "first", "second"]);
    assert_eq!(cluster.kept_by("first"), "onRequest");
    cluster.pass(days(1));
    assert_eq!(cluster.left(), ["due", "second"]);
    cluster.take("next");
    assert_eq!(cluster.left(), ["next"]);
}

#[test]
fn under_last_and_within_a_run_on_request_is_like_any_other() {
    for retention in [json!({"last": 1}), json!({"within": "30min"})] {
        let mut cluster = Cluster::new(json!({"retention": retention}));
        cluster.take("due");
        cluster.take_on_request("first");
        cluster.take_on_request("second");
        assert_eq!(cluster.left(), ["second"]);
    }
}

#[test]
fn a_runs_snapshot_with_no_mark_is_from_a_request_if_no_run_was_due() {
    let mut cluster = Cluster::new(json!({"schedule": "0 13 * * *", "suspend": true, "retention": {"daily": 1}}));
    let names = ["130000", "140000", "150000"].map(|time| format!("plan-data-20270104-{time}-0123456789"));
    for name in &names {
        cluster.take(name);
        cluster.put(&snapshot(name), annotation(keys::SCHEDULED_FOR, cluster.now));
    }
    assert_eq!(names.map(|name| cluster.kept_by(&name)), ["daily", "onRequest", "newest,daily"]);
}

#[test]
fn a_time_from_before_the_request_is_believed_only_of_an_import() {
    let mut cluster = Cluster::new(json!({"retention": {"within": "7d"}}));
    cluster.take("misdated");
    cluster.take("new");
    cluster.put(&snapshot("misdated"), json!({"status": {"creationTime": "2020-01-01T00:00:00Z"}}));
    assert_eq!(cluster.kept_by("misdated"), "within");

    let source = json!({"persistentVolumeClaimName": null, "volumeSnapshotContentName": "misdated"});
    cluster.put(&snapshot("misdated"), json!({"spec": {"source": source}}));
    cluster.put(&snapshot("misdated"), annotation(keys::SOURCE, json!({"claim": "data"})));
    assert_eq!(cluster.kept_by("misdated"), "");
}

#[test]
fn nothing_is_deleted_while_our_clock_is_ahead_of_the_api_servers() {
    let mut cluster = Cluster::new(json!({"retention": {"last": 1}}));
    ["a", "b", "uncut"].iter().for_each(|name| cluster.take(name));
    cluster.put(&snapshot("uncut"), json!({"status": null}));
    cluster.clock_lead = days(2);
    assert_eq!(cluster.left(), ["a", "b", "uncut"]);
    assert!(cluster.status()["conditions"][0]["message"].as_str().unwrap().contains("clock"));
    cluster.clock_lead = SignedDuration::from_mins(1);
    assert_eq!(cluster.left(), ["b", "uncut"]);
}

#[test]
fn a_snapshot_from_the_future_or_of_two_schedules_stays_and_takes_no_place() {
    for mark in [annotation(keys::SCHEDULED_FOR, "2040-01-01T00:00:00Z"), label(keys::CLUSTER_SCHEDULE, "other")] {
        let mut cluster = Cluster::new(json!({"retention": {"last": 2}}));
        ["a", "b", "c"].into_iter().for_each(|name| cluster.take(name));
        cluster.put(&snapshot("c"), mark);
        assert_eq!(cluster.left(), ["a", "b", "c"]);
    }
}

#[test]
fn after_claim_gone_starts_again_for_a_snapshot_that_is_imported_meanwhile() {
    let mut cluster = Cluster::new(json!({"retention": {"last": 2, "afterClaimGone": "1d"}}));
    cluster.take("a");
    cluster.take("b");
    let late = cluster.objects.remove(&snapshot("b")).unwrap();
    cluster.delete(&pvc("data"));
    cluster.settle();
    cluster.pass(hours(23));
    cluster.put(&snapshot("b"), late);
    cluster.put(&snapshot("b"), json!({"metadata": {"creationTimestamp": cluster.now}}));
    cluster.pass(hours(2));
    assert_eq!(cluster.left(), ["a", "b"]);
}
