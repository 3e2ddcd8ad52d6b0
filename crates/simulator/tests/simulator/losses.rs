//! Ways in which a schedule, a rollback or a restore could lose data, each as one script. They wait for states and
//! count few steps, so they hold while the operator's requests change.

use snapwarden_model::{Kind, Scope, keys};

use crate::milestones::*;
use crate::model::object::Object;
use crate::regressions::holds;
use crate::script::Act::*;
use crate::script::Move::*;
use crate::script::Setup::*;
use crate::script::{Move, OPERATOR, Stage};
use crate::world::Milestone;

const HAS_FAILED: Milestone = |world| world.has(Kind::Rollback, |it| it.phase() == "Failed");
const HAS_SUCCEEDED: Milestone = |world| world.has(Kind::Rollback, |it| it.phase() == "Succeeded");

#[test]
fn a_schedule_spares_the_snapshot_of_a_running_rollback() {
    let moves = [User(Schedule(0)), NextRun, Settle, User(RollBack(0)), RunUntil(Stage::Restored), NextRun];
    holds(&[Operator], &moves, &[|world| world.is_at(Stage::Restored), HAS_SUCCEEDED]);
}

#[test]
fn a_rollback_goes_on_when_its_snapshot_is_deleted_after_the_restore() {
    let moves = [User(TakeSnapshot(0)), Settle, User(RollBack(0)), RunUntil(Stage::Restored), User(Delete(0))];
    holds(
        &[Operator],
        &moves,
        &[|world| world.count(SNAPSHOT) == 0 && world.count(Kind::Rollback) == 1, HAS_SUCCEEDED],
    );
}

#[test]
fn a_schedule_spares_the_snapshot_of_a_rollback_that_has_just_failed() {
    let start = [User(Schedule(0)), NextRun, Settle, StallProvisioner, User(RollBack(0)), Settle, NextRun, Settle];
    let has_deleted_its_copy: Milestone = |world| HAS_FAILED(world) && !world.has(Kind::Pvc, |it| it.is_temporary());
    holds(&[Operator], &[&start[..], &[User(TogglePod(0)), NextRun, Settle]].concat(), &[has_deleted_its_copy]);
}

#[test]
fn a_clone_does_not_overwrite_the_folder_of_its_original() {
    let moves = [User(TakeSnapshot(0)), Settle, User(CloneWithPlugin(0))];
    holds(&[Operator, FolderPerName], &moves, &[|world| world.has(SNAPSHOT, |it| it.is_ready())]);
}

#[test]
fn an_undo_brings_back_the_volumes_of_all_pvcs_of_a_group_or_of_none() {
    let rolled_back = [User(TakeGroup(0)), Settle, User(RollBackGroup(0)), Settle];
    let has_replaced_none: Milestone = |world| HAS_FAILED(world) && world.ledger.replaced.len() == 1;
    let refused = [User(TogglePod(1)), User(Undo(0)), Settle];
    let has_replaced_both: Milestone = |world| world.ledger.replaced.values().filter(|it| it.len() == 2).count() == 2;
    let moves = [&rolled_back[..], &refused, &[User(TogglePod(1)), User(Undo(0))]].concat();
    holds(&[Operator, Groups], &moves, &[HAS_SUCCEEDED, has_replaced_none, has_replaced_both]);
}

#[test]
fn a_schedule_spares_a_snapshot_for_a_day_while_a_driver_may_be_copying_from_it() {
    let is_copying: Milestone = |world| world.drivers[0].volumes.all.values().any(|it| it.copying.is_some());
    let is_pruned: Milestone = |world| !world.stored_snapshots().any(|it| it.exists && *it.handle == *"cut1");
    for get_back in [RollBack(0), RestoreWithPlugin(1), CloneWithPlugin(1)] {
        let start = [User(Schedule(0)), NextRun, Settle, User(get_back), Settle];
        let rest = [User(EndClones), User(DeleteRollback(0)), NextRun, Settle, Sleep(25)];
        holds(&[Operator, CopyingDriver], &[&start[..], &rest].concat(), &[is_copying, is_pruned]);
    }
}

#[test]
fn a_rollback_that_is_being_undone_does_not_go_forward_when_a_user_deletes_one_of_its_pvcs() {
    let start = [User(TakeGroup(0)), Settle, User(RollBackGroup(0)), RunUntil(Stage::Reserved)];
    let rest = [User(TogglePod(0)), RunUntil(Stage::Retreat), User(DeletePvc(1)), Settle];
    let is_mounted_again: Milestone =
        |world| !world.mounted.is_empty() && world.has(Kind::Pvc, |it| *it.key.name == *"logs" && it.is_terminating());
    holds(&[Operator, Groups], &[&start[..], &rest].concat(), &[is_mounted_again, HAS_FAILED]);
}

/// Leaves a suspended schedule with two runs, of which retention keeps one.
fn suspended(schedule: u8) -> [Move; 6] {
    [User(Schedule(schedule)), NextRun, Settle, User(ToggleSuspend), User(AskForRun), Settle]
}

#[test]
fn a_prune_looks_for_a_rollback_that_its_watch_is_late_with() {
    let stale = [Stall(OPERATOR, Kind::Rollback), User(RollBack(0)), User(ToggleSuspend)];
    let milestones: [Milestone; 2] = [|world| world.is_behind(Kind::Rollback), HAS_SUCCEEDED];
    holds(&[Operator], &[&suspended(0)[..], &stale].concat(), &milestones);
}

#[test]
fn a_prune_looks_for_a_pin_on_a_member_that_its_watch_is_late_with() {
    for member in 0..4 {
        let stale = [Stall(OPERATOR, SNAPSHOT), User(TogglePin(member)), User(ToggleSuspend)];
        holds(&[Operator, Groups], &[&suspended(1)[..], &stale].concat(), &[|world| world.is_behind(SNAPSHOT)]);
    }
}

#[test]
fn a_prune_looks_for_the_deletion_of_a_newer_snapshot_that_its_watch_is_late_with() {
    let stale = [Stall(OPERATOR, SNAPSHOT), User(Delete(1)), Run(8), User(ToggleSuspend)];
    holds(&[Operator], &[&suspended(0)[..], &stale].concat(), &[|world| world.is_behind(SNAPSHOT)]);
}

#[test]
fn a_prune_looks_for_a_suspension_that_its_watch_is_late_with() {
    const SCHEDULE: Kind = Kind::Schedule(Scope::Namespaced);
    let pinned = [User(Schedule(0)), NextRun, Settle, User(TogglePin(0)), NextRun, Settle];
    let stale = [Stall(OPERATOR, SCHEDULE), User(ToggleSuspend), User(TogglePin(0))];
    holds(&[Operator], &[&pinned[..], &stale].concat(), &[|world| world.is_behind(SCHEDULE)]);
}

#[test]
fn a_pvc_that_is_made_in_the_gap_gets_the_restored_volume_although_the_binder_lags() {
    let start = [User(TakeSnapshot(0)), Settle, User(RollBack(0)), RunUntil(Stage::Reservation)];
    let rest = [StallBinder(Kind::Pv), RunUntil(Stage::Gap), User(MakePvc(0)), Reconcile(4)];
    holds(&[Operator], &[&start[..], &rest].concat(), &[|world| world.is_at(Stage::Gap), HAS_SUCCEEDED]);
}

#[test]
fn a_schedule_may_prune_its_snapshots_of_a_restored_volume_before_the_rollback_has_ended() {
    let start = [User(Schedule(2)), NextRun, Settle, User(RollBack(0))];
    let moves = [&start[..], &[Run(38), NextRun, Run(2), NextRun, User(Delete(0))]].concat();
    let prunes_meanwhile: Milestone = |world| {
        let is_running = world.has(Kind::Rollback, |it| it.status("outcome").is_null());
        is_running && !world.ledger.delivered.is_empty() && world.has(SNAPSHOT, |it| it.is_terminating())
    };
    holds(&[Operator], &moves, &[prunes_meanwhile, HAS_SUCCEEDED]);
}

#[test]
fn a_user_may_delete_a_previous_pvc_just_as_a_failed_undo_gives_its_volume_back() {
    let undoing = [User(StartWorkload(1)), User(TakeGroup(0)), Settle, User(RollBackGroup(0)), Settle, User(Undo(0))];
    let failing = [RunUntil(Stage::Deletion), StallBinder(Kind::Pvc), Crash(OPERATOR), User(DeleteRollback(0))];
    let meanwhile = [Run(13), Serve(2), User(Undo(4)), Run(5), User(DeletePvc(10)), Run(5), User(Undo(8)), Run(12)];
    let is_deleted_in_the_swap: Milestone = |world| {
        let has_record = |pvc: &Object| world.api.volume_of(pvc).is_some_and(|pv| pv.annotation(keys::SWAP).is_some());
        world.has(Kind::Pvc, |pvc| pvc.key.name.contains("-before-") && pvc.is_terminating() && has_record(pvc))
    };
    let moves = [&undoing[..], &failing, &meanwhile, &[User(DeletePvc(8))]].concat();
    holds(&[Groups, Operator], &moves, &[is_deleted_in_the_swap]);
}

#[test]
fn a_timed_run_that_starts_as_a_rollback_ends_is_pruned_like_any_other() {
    let start = [User(Schedule(7)), NextRun, Settle, User(RollBack(1)), Run(58), NextRun];
    let moves = [&start[..], &[Run(25), Reconcile(6), Run(18), NextRun]].concat();
    let share_a_second: Milestone = |world| !world.ledger.requested_runs.is_disjoint(&world.ledger.timed_runs);
    let is_pruned: Milestone = |world| {
        let is_of_that_run =
            |it: &Object| it.annotation(keys::SCHEDULED_FOR).is_some_and(|at| world.ledger.requested_runs.contains(at));
        world.has(GROUP, |it| it.is_terminating() && is_of_that_run(it))
    };
    holds(&[Groups, Operator], &moves, &[share_a_second, is_pruned]);
}
