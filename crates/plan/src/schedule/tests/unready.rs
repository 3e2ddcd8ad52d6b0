//! Snapshots that are not ready.

use super::*;

impl Cluster {
    fn take_with(&mut self, name: &str, status: Value) {
        self.take(name);
        self.put(&snapshot(name), json!({"status": {"readyToUse": false}}));
        self.put(&snapshot(name), json!({"status": status}));
    }

    fn error(&self) -> Value {
        json!({"message": "it has failed", "time": self.now + hours(1)})
    }
}

#[test]
fn an_upload_outlasts_the_deadline_and_then_holds_up_no_run() {
    let mut cluster = Cluster::new(json!({}));
    cluster.take_with("a", json!({}));
    cluster.take_with("b", json!({}));
    cluster.request_run();
    assert_eq!(cluster.behind(), ["RunSkipped"]);
    cluster.pass(days(30));
    cluster.request_run();
    assert_eq!(cluster.left().len(), 3);
}

#[test]
fn a_snapshot_that_is_not_cut_goes_at_the_deadline() {
    let mut cluster = Cluster::new(json!({}));
    cluster.take_with("a", json!({"creationTime": null}));
    cluster.pass(hours(23));
    assert_eq!(cluster.left(), ["a"]);
    cluster.pass(hours(1));
    assert_eq!(cluster.left(), [""; 0]);
}

#[test]
fn snapshots_that_were_ready_get_a_whole_deadline_from_their_error_and_make_no_room() {
    for sees_contents in [true, false] {
        let mut cluster = Cluster { sees_contents, ..Cluster::new(json!({})) };
        let names = ["a", "b", "c"];
        names.iter().for_each(|name| cluster.take(name));
        let status = json!({"status": {"readyToUse": false, "error": cluster.error()}});
        names.iter().for_each(|name| drop(cluster.put(&snapshot(name), status.clone())));
        cluster.pass(hours(2));
        cluster.request_run();
        cluster.pass(hours(22));
        assert_eq!(cluster.left().len(), 4);
        cluster.pass(hours(1));
        assert!(cluster.left().iter().all(|name| name.starts_with("plan-data-")));
    }
}

#[test]
fn a_failed_snapshot_that_has_never_been_ready_makes_room_and_an_uncut_one_first() {
    let mut cluster = Cluster::new(json!({}));
    cluster.take_with("cut", json!({"error": cluster.error()}));
    cluster.put(&Key::content(Family::Single, "cut"), json!({"status": {"readyToUse": false}}));
    cluster.take_with("uncut", json!({"creationTime": null, "error": cluster.error()}));
    cluster.request_run();
    assert!(matches!(&cluster.left()[..], [cut, _] if cut == "cut"));
    cluster.request_run();
    assert!(cluster.left().iter().all(|name| name.starts_with("plan-data-")));
}

#[test]
fn uploads_that_never_end_stop_the_runs_only_until_a_later_snapshot_is_ready() {
    let mut cluster = Cluster::new(json!({}));
    (0..10).for_each(|number| cluster.take_with(&format!("stuck-{number}"), json!({})));
    cluster.pass(days(2));
    cluster.request_run();
    assert_eq!(cluster.behind(), ["RunSkipped"]);
    cluster.take("ready");
    cluster.request_run();
    assert_eq!(cluster.left().len(), 12);
}

#[test]
fn snapshots_whose_error_is_always_new_do_not_pile_up() {
    let mut cluster = Cluster::new(json!({}));
    let names = Vec::from_iter((10..23).map(|number| format!("s{number}")));
    names.iter().for_each(|name| cluster.take_with(name, json!({})));
    cluster.now += days(2);
    for name in &names {
        cluster.put(&snapshot(name), json!({"status": {"error": cluster.error()}}));
        // The oldest has been ready, so it gets its whole deadline.
        cluster.put(&Key::content(Family::Single, name.as_str()), json!({"status": {"readyToUse": name == "s10"}}));
    }
    assert_eq!(cluster.left(), [&names[..1], &names[3..]].concat());
}
