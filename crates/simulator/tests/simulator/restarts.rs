//! Rollbacks that stop and start the workload, each as one script.

use snapwarden_model::Kind;

use crate::regressions::holds;
use crate::script::Act::*;
use crate::script::Move::*;
use crate::script::Setup::*;
use crate::script::{Move, OPERATOR, RequestFault, Stage};
use crate::world::Milestone;

const IS_DOWN: Milestone = |world| world.workload().is_some_and(|it| it.replicas() == 0);
const IS_UP: Milestone = |world| world.workload().is_some_and(|it| it.replicas() == 2) && world.mounted.len() == 2;
const HAS_FAILED: Milestone = |world| world.has(Kind::Rollback, |it| it.phase() == "Failed");

#[track_caller]
fn restart(rest: &[Move], milestones: &[Milestone]) {
    let start = [User(StartWorkload(0)), User(TakeGroup(0)), Settle, User(RollBackGroup(0))];
    holds(&[Operator, Groups], &[&start[..], rest].concat(), milestones);
}

#[test]
fn the_workload_comes_back_after_a_rollback_is_deleted_or_loses_its_finalizer() {
    for stage in [Stage::Reservation, Stage::Gap] {
        for end in [DeleteRollback(0), ForceDeleteRollback(0)] {
            restart(&[RunUntil(stage), User(end), Crash(OPERATOR)], &[IS_DOWN, IS_UP]);
        }
    }
}

#[test]
fn a_late_request_does_not_stop_the_workload_after_the_rollback_has_ended() {
    let late = [RunUntil(Stage::ScaleDown), User(DeleteRollback(0)), FailRequest(RequestFault::LateRequest), Settle];
    restart(&late, &[|world| !world.late.is_empty(), |world| world.count(Kind::Rollback) == 0, IS_UP]);
}

#[test]
fn the_write_that_scales_down_is_refused_once_that_would_delete_the_pvcs() {
    restart(&[RunUntil(Stage::ScaleDown), User(ToggleWhenScaled)], &[HAS_FAILED]);
}

#[test]
fn a_workload_that_is_scaled_up_in_the_swap_is_not_scaled_down_again() {
    let keeps_its_count: Milestone = |world| HAS_FAILED(world) && world.workload().is_some_and(|it| it.replicas() == 1);
    restart(&[RunUntil(Stage::Reservation), User(ScaleWorkload(0))], &[IS_DOWN, keeps_its_count]);
}

#[test]
fn the_workload_stays_down_if_a_user_deletes_one_of_its_pvcs_in_the_swap() {
    restart(&[RunUntil(Stage::Reservation), User(DeletePvc(1))], &[|world| HAS_FAILED(world) && IS_DOWN(world)]);
}

#[test]
fn a_workload_that_is_shown_as_stopped_is_seen_to_run_again_without_a_resync() {
    let is_shown_as_stopped: Milestone =
        |world| world.has(Kind::Rollback, |it| it.status("workloads")[0]["stopped"] == true) && IS_DOWN(world);
    let start = [User(StartWorkload(0)), User(ScaleWorkload(2)), User(RollBackFromPvc(0)), User(ForgeStatus(9))];
    let moves = [&start[..], &[Run(2), User(ScaleWorkload(12))]].concat();
    holds(&[Operator], &moves, &[is_shown_as_stopped, |world| !IS_DOWN(world)]);
}
