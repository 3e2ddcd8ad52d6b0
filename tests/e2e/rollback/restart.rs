//! Rollbacks that stop and start a StatefulSet. Its pods never run here: `tests/node/rollback.rs` has real ones.

use testbed::Output;

use super::*;

const PVCS: [&str; 2] = ["data-db-0", "data-db-1"];

impl Team {
    /// The StatefulSet `db` with a damaged `data-db-0`, and an operator that may scale it.
    fn with_workload() -> Team {
        let team = Team::new();
        team.cluster.install_admission_policy();
        team.cluster.grant_workloads(&team.operator_account, Some(team.namespace()));
        team.stateful_set(json!({"replicas": 2, "podManagementPolicy": "Parallel"}));
        team.wait(Kind::Pod, "db-1", "exists", |_| true);
        team.damage(PVCS[0]);
        team
    }

    /// Starts the rollback `undo`, and returns once it waits for a pod that does not go.
    fn stop_with_stuck_pod(&self) {
        self.patch(Kind::Pod, "db-0", json!({"metadata": {"finalizers": ["example.com/unmount"]}}));
        self.roll_back("undo", json!({"restartWorkloads": true}));
        self.shows("undo", "the terminating pod db-0");
        assert_eq!(self.replicas(), 0);
    }

    fn let_pod_go(&self) {
        self.patch(Kind::Pod, "db-0", json!({"metadata": {"finalizers": null}}));
    }

    fn replicas(&self) -> Value {
        self.get(Kind::StatefulSet, "db")["spec"]["replicas"].take()
    }

    fn editor(&self) -> User {
        self.cluster.install_user_roles();
        self.tenant_with_role("edit")
    }

    fn plugin(&self, user: &User, line: &str) -> Output {
        self.kubectl_as(user, &Vec::from_iter(["volumesnapshot"].into_iter().chain(line.split(' '))))
    }
}

#[test]
fn all_pvcs_of_a_workload_go_back_to_one_run_together_and_get_a_snapshot_afterwards() {
    let team = Team::with_workload();
    let tenant = team.editor();
    let refused = team.plugin(&tenant, "rollback sts/db --restart");
    says(&refused.stderr, &["no ready snapshot of data-db-1"]);
    team.snapshot("tuesday", PVCS[1], None);
    team.ready(Kind::Snapshot, "tuesday");
    says(&team.plugin(&tenant, "rollback sts/db --restart").stderr, &["does not mix times"]);

    PVCS.into_iter().for_each(|pvc| team.write(pvc, pvc));
    team.create(Kind::Schedule, "leap", json!({"spec": {"schedule": "0 0 29 2 *", "selector": {}}}));
    team.plugin(&tenant, "run leap --wait").success();
    PVCS.into_iter().for_each(|pvc| team.write(pvc, DAMAGED));
    says(&team.plugin(&tenant, "rollback sts/db --restart --at 1h").stderr, &["cannot be rolled back to before"]);
    says(&team.plugin(&tenant, "rollback sts/db").stderr, &["is in use", "or add --restart"]);

    // The snapshots that follow are named after the second in which the rollback ends.
    let run = text(&team.get(Kind::Schedule, "leap")["status"]["lastScheduleTime"]).parse::<jiff::Timestamp>().unwrap();
    until("the run's second is over", || jiff::Timestamp::now().as_second() > run.as_second());
    let done = team.plugin(&tenant, "rollback sts/db --restart --wait");
    says(&done.stderr, &["one run of SnapshotSchedule leap", "StatefulSet db will be stopped"]);
    says(&done.success(), &["statefulset.apps/db scaled back to 2", "rollback --restart --undo db-rollback-"]);
    assert_eq!((PVCS.map(|pvc| team.read(pvc)), team.replicas()), (PVCS.map(String::from), json!(2)));
    let is_of_new_volume =
        |pvc: &str| team.driver.snapshots().iter().any(|it| it.source_volume_id == team.volume_handle(pvc));
    until("the schedule has a snapshot of each new volume", || PVCS.into_iter().all(is_of_new_volume));
}

#[test]
fn a_stateful_set_whose_pods_all_crash_is_rolled_back_by_itself() {
    let team = Team::new();
    team.cluster.install_admission_policy();
    team.cluster.grant_workloads(&team.operator_account, Some(team.namespace()));
    team.stateful_set(json!({"replicas": 2}));
    let set_ready = |status: &str| {
        let conditions = json!([{"type": "Ready", "status": status}]);
        team.patch_status(Kind::Pod, "db-0", json!({"phase": "Running", "conditions": conditions}));
    };
    set_ready("True");
    team.wait(Kind::Pod, "db-1", "exists", |_| true);
    set_ready("False");
    team.damage(PVCS[0]);

    team.roll_back("undo", json!({"restartWorkloads": true}));
    team.succeeded("undo");
    assert_eq!((team.read(PVCS[0]), team.replicas()), (MONDAY.into(), json!(2)));
    says(text(&team.event(Kind::StatefulSet, "db", "RollbackDeletedPod")["message"]), &["pod db-1"]);
}

#[test]
fn a_pod_that_does_not_go_is_never_forced_and_a_deleted_rollback_gives_the_replicas_back() {
    for strips_finalizer in [false, true] {
        let team = Team::with_workload();
        team.stop_with_stuck_pod();
        team.operator.kill();
        team.delete(Kind::Rollback, "undo");
        if strips_finalizer {
            team.patch(Kind::Rollback, "undo", json!({"metadata": {"finalizers": null}}));
        }
        team.operator.restart();
        until("the workload has its replicas back", || team.replicas() == 2);
        team.gone(Kind::Rollback, "undo");
        assert!(team.exists(Kind::Pod, "db-0") && team.read(PVCS[0]) == DAMAGED);
        assert!(!team.requests().iter().any(|request| request.resource == "pods" && request.is_write()));
        team.let_pod_go();
    }
}

#[test]
fn a_workload_that_is_scaled_up_again_fails_the_rollback_and_has_one_rollback_at_a_time() {
    let team = Team::with_workload();
    let before = team.get(Kind::Pvc, PVCS[0]);
    team.stop_with_stuck_pod();
    team.roll_back("second", json!({"claimName": PVCS[1]}));
    team.shows("second", "/db is being rolled back by");

    let heal = ["patch", "sts/db", "--field-manager=argocd-controller", "-p", r#"{"spec":{"replicas":1}}"#];
    team.kubectl(&heal).success();
    says(text(&team.ended("undo", "Failed")["message"]), &["argocd-controller", "Nothing was changed"]);
    assert_eq!(team.get(Kind::Pvc, PVCS[0])["metadata"]["uid"], before["metadata"]["uid"]);
    assert_eq!(team.replicas(), 1);
    team.let_pod_go();
}

#[test]
fn a_workload_that_loses_a_pvc_stays_down_and_everything_says_why() {
    let team = Team::with_workload();
    let tenant = team.editor();
    team.stop_with_stuck_pod();
    team.delete(Kind::Pvc, PVCS[0]);
    says(text(&team.ended("undo", "Failed")["message"]), &["stays at 0 replicas", "--replicas=2"]);
    says(text(&team.event(Kind::StatefulSet, "db", "RollbackLeftWorkloadStopped")["message"]), &[PVCS[0]]);
    says(&team.plugin(&tenant, "why snaprb/undo").success(), &["StatefulSet", "stopped", "scale statefulset/db"]);
    assert_eq!(team.replicas(), 0);
    team.let_pod_go();
}

#[test]
fn without_the_right_to_scale_a_rollback_says_so_before_it_restores_anything() {
    let team = Team::new();
    team.cluster.install_admission_policy();
    team.stateful_set(json!({}));
    team.damage(PVCS[0]);
    let failed = team.plugin(&team.editor(), "rollback sts/db --restart --wait");
    assert_eq!(failed.code, Some(1));
    says(&failed.stderr, &["statefulsets/scale", "operator.workloads", "Nothing was changed"]);
    assert_eq!((team.replicas(), team.driver.volumes().len()), (json!(1), 1));
}
