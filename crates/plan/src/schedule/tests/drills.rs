//! What the results of drills keep.

use super::*;

impl Cluster {
    fn drill(&mut self, name: &str, phase: &str) {
        let result = json!({"request": "1", "phase": phase, "time": self.now});
        self.put(&snapshot(name), annotation(keys::DRILL_RESULT, result));
    }

    fn take_and_drill(&mut self, name: &str, phase: &str) {
        self.take(name);
        self.drill(name, phase);
    }
}

#[test]
fn the_last_snapshot_that_passed_stays_until_another_has() {
    let mut cluster = Cluster::new(json!({"retention": {"last": 1}}));
    cluster.take_and_drill("a", "Passed");
    cluster.take_and_drill("b", "Passed");
    cluster.take_and_drill("c", "Running");
    assert_eq!(cluster.left(), ["b", "c"]);
    cluster.drill("c", "Failed");
    cluster.take_and_drill("d", "Failed");
    assert_eq!(cluster.left(), ["b", "d"]);
    cluster.take("e");
    assert_eq!(cluster.left(), ["b", "d", "e"]);
    assert_eq!([cluster.kept_by("b"), cluster.kept_by("d")], ["passedDrill", "failedDrill"]);
    cluster.drill("e", "Passed");
    assert_eq!(cluster.left(), ["e"]);
}

#[test]
fn a_drill_that_passed_keeps_nothing_if_none_has_failed_since() {
    let mut cluster = Cluster::new(json!({"retention": {"last": 1}}));
    cluster.take_and_drill("a", "Failed");
    cluster.take_and_drill("b", "Passed");
    cluster.take_and_drill("c", "Skipped");
    assert_eq!(cluster.left(), ["c"]);
}

#[test]
fn a_snapshot_stays_while_it_is_drilled() {
    let mut cluster = Cluster::new(json!({"retention": {"last": 1}}));
    cluster.take_and_drill("a", "Running");
    cluster.take("b");
    assert_eq!(cluster.kept_by("a"), "drilling");
}

#[test]
fn a_group_has_passed_only_if_no_member_has_failed() {
    let mut cluster = Cluster::new(json!({"mode": "Group", "retention": {"last": 1}}));
    cluster.provision("wal");
    for (name, data, wal) in [("a", "Passed", "Passed"), ("b", "Passed", "Failed"), ("c", "Failed", "Passed")] {
        cluster.take_group(name, &["data", "wal"]);
        cluster.drill(&format!("{name}-data"), data);
        cluster.drill(&format!("{name}-wal"), wal);
    }
    assert_eq!(cluster.kept_by("a"), "passedDrill");
}

#[test]
fn a_drill_that_never_gets_its_turn_keeps_its_snapshot_for_a_day() {
    let mut cluster = Cluster::new(json!({"retention": {"last": 1}}));
    cluster.take_and_drill("begun", "Running");
    let content = Key::content(Family::Single, "begun");
    let request = json!({"name": "scratch", "snapshot": "begun", "parameters": {}, "topology": []});
    let scratch = json!({"request": request, "capabilities": [], "attempt": 1, "unsettled": false, "failures": 0});
    let state = json!({"content": cluster.put(&content, json!({})), "request": "1", "serial": 1, "scratch": scratch});
    cluster.put(&content, annotation(keys::DRILL_STATE, state));
    cluster.take_and_drill("queued", "Running");
    cluster.take("new");
    cluster.pass(hours(22));
    assert_eq!(cluster.left(), ["begun", "new", "queued"]);
    cluster.pass(hours(1));
    assert_eq!(cluster.left(), ["begun", "new"]);
}

#[test]
fn the_last_snapshot_that_passed_stays_before_the_next_drill_is_acknowledged() {
    let mut cluster = Cluster::new(json!({"retention": {"last": 1}}));
    cluster.take_and_drill("a", "Passed");
    cluster.take("b");
    cluster.put(&snapshot("b"), annotation(keys::DRILL, "1"));
    assert_eq!(cluster.left(), ["a", "b"]);
}
