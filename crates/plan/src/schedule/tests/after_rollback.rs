//! The snapshot that follows a rollback.

use super::*;

fn rolled_back(spec: Value) -> Cluster {
    roll_back(Cluster::new(spec))
}

fn roll_back(mut cluster: Cluster) -> Cluster {
    cluster.provision("other");
    cluster.now += hours(1);
    cluster.delete(&pvc("data"));
    let volume = cluster.provision("data");
    cluster.put(&pvc("data"), annotation(keys::ROLLED_BACK, json!({"volume": volume})));
    cluster.rollback(json!({"volumeSnapshotName": "monday"}), "Running");
    assert!(cluster.left().is_empty());
    cluster.rollback(json!({}), "Succeeded");
    cluster.put(&namespaced(Kind::Rollback, "undo"), json!({"status": {"completionTime": cluster.now}}));
    cluster
}

#[test]
fn a_pvc_that_was_rolled_back_gets_one_snapshot_at_once_and_the_others_get_none() {
    for (mode, stem) in [("Each", "plan-data-2027"), ("Group", "plan-2027")] {
        let mut cluster = rolled_back(json!({"mode": mode, "spread": "1h"}));
        let taken = cluster.left();
        assert!(taken.len() == 1 && taken[0].starts_with(stem), "{taken:?}");
        cluster.pass(SignedDuration::from_mins(1));
        assert_eq!(cluster.left(), taken);
        assert!(cluster.status()["lastScheduleTime"].is_null());
    }
}

#[test]
fn a_suspended_schedule_takes_none_and_neither_does_one_that_is_resumed_much_later() {
    let mut cluster = rolled_back(json!({"suspend": true}));
    cluster.pass(hours(1));
    cluster.change(json!({"suspend": false}));
    assert!(cluster.left().is_empty());
}

#[test]
fn a_run_waits_while_a_rollback_has_stopped_the_workload() {
    let mut cluster = Cluster::new(json!({}));
    cluster.rollback(json!({"volumeSnapshotName": "monday"}), "Running");
    let workloads = json!([{"kind": "StatefulSet", "name": "db", "replicas": 1, "stopped": true}]);
    cluster.put(&namespaced(Kind::Rollback, "undo"), json!({"status": {"workloads": workloads}}));
    cluster.request_run();
    assert!(cluster.left().is_empty());
    cluster.rollback(json!({}), "Failed");
    assert_eq!(cluster.left().len(), 1);
}

#[test]
fn hooks_that_fail_after_a_rollback_make_the_schedule_behind_even_once_the_rollback_is_deleted() {
    for (on_error, without_freeze) in [("Continue", &["HookFailed"][..]), ("Fail", &[])] {
        let mut cluster = roll_back(super::hooks::with_hooks(json!({"onError": on_error}), json!({})));
        assert!(cluster.behind().is_empty());
        let freeze = cluster.objects.keys().find(|key| key.kind == Kind::Freeze).unwrap().clone();
        let hooks = json!({"before": ["sync"], "onError": on_error});
        let status = json!({"phase": "Failed", "hooks": hooks, "failure": {"message": "before has failed"}});
        cluster.put(&freeze, json!({"status": status}));
        assert_eq!(cluster.behind(), ["HookFailed"]);
        cluster.delete(&namespaced(Kind::Rollback, "undo"));
        assert_eq!(cluster.behind(), ["HookFailed"]);
        cluster.delete(&freeze);
        assert_eq!(cluster.behind(), without_freeze);
    }
}
