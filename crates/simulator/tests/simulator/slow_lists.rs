//! Restarts among lists that take long.

use crate::milestones::*;
use crate::model::object::Object;
use crate::regressions::holds;
use crate::script::Act::*;
use crate::script::Move::*;
use crate::script::Setup::*;
use crate::search::{in_parallel, run_and_shrink, slow_lists};
use crate::setting;
use crate::world::{Milestone, World};

fn all_are_listing(world: &World) -> bool {
    world.processes.iter().all(|process| !process.machine.is_synced())
}

#[test]
fn a_snapshot_that_was_asked_for_before_the_restart_is_ready_before_the_lists_end() {
    let is_ready_early: Milestone = |world| world.has(SNAPSHOT, Object::is_ready) && all_are_listing(world);
    let moves = [User(TakeSnapshot(0)), ListSlowly(0, 0, 2), ListSlowly(1, 0, 2), Settle];
    holds(&[PunctualDriver], &moves, &[is_ready_early]);
    holds(&[PunctualDriver, Split], &moves, &[is_ready_early]);
}

#[test]
fn a_reply_with_an_old_date_is_recorded_only_once_the_contents_are_listed() {
    let is_cut_early: Milestone = |world| world.count_stored() == 1 && all_are_listing(world);
    let is_recorded_late: Milestone = |world| {
        let is_recorded = world.has(CONTENT, |content| content.handle().is_some());
        assert!(!is_recorded || !world.is_behind(CONTENT));
        is_recorded
    };
    holds(&[], &[User(TakeSnapshot(0)), ListSlowly(0, 0, 2), Settle], &[is_cut_early, is_recorded_late]);
}

#[test]
fn a_copy_that_has_yet_to_be_listed_keeps_the_snapshot_of_its_deleted_original() {
    let moves = [User(TakeSnapshot(0)), Settle, User(Copy(0)), Settle, ListSlowly(0, 0, 0), User(Delete(0)), Settle];
    let is_kept: Milestone = |world| world.count(SNAPSHOT) == 1 && world.count_stored() == 1;
    holds(&[PunctualDriver], &moves, &[|world| world.count(CONTENT) == 2, all_are_listing, is_kept]);
}

fn try_seeds(count: u64) {
    let start = setting("SOAK_START", 0);
    in_parallel(count, |number| run_and_shrink(&slow_lists::case(start + number)));
}

#[test]
fn the_promises_hold_with_slow_lists_in_a_quick_simulation() {
    try_seeds(40);
}

#[test]
#[ignore = "needs an optimised build, which make test gives it"]
fn the_promises_hold_with_slow_lists_for_random_seeds() {
    try_seeds(setting("SLOW_LIST_SEEDS", 2000));
}
