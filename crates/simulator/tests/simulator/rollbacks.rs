//! One rollback of each kind, with a crash or another disturbance at each of its steps.

use snapwarden_model::Kind;

use crate::regressions::holds;
use crate::script::{Act, Case, Move, OPERATOR, Setup};
use crate::search::operator::{FAULTS, ROLLBACK_ACTS, WORKLOAD_ACTS, opening};
use crate::search::{follow, in_parallel, run_from};
use crate::trace::Trace;
use crate::world::{Milestone, World};

const ROLLBACKS: [Act; 5] =
    [Act::Undo(0), Act::RollBack(0), Act::RollBackGroup(0), Act::RollBackFromPvc(0), Act::StartWorkload(0)];

const HAS_SUCCEEDED: Milestone = |world| {
    let latest = world.api.all(Kind::Rollback).max_by_key(|rollback| rollback.created_at());
    let is_last = world.ledger.rollbacks == world.case.moves.iter().filter(|it| is_rollback(it)).count();
    is_last && latest.is_some_and(|it| it.phase() == "Succeeded" && it.finalizers().count() == 0)
};

fn is_rollback(next: &Move) -> bool {
    ROLLBACKS.map(Move::User).contains(next) && !matches!(next, Move::User(Act::StartWorkload(_)))
}

fn case(rollback: Act, rest: &[Move]) -> Case {
    let groups =
        matches!(rollback, Act::RollBackGroup(_) | Act::Undo(_) | Act::StartWorkload(_)).then_some(Setup::Groups);
    Case { setup: groups.into_iter().chain([Setup::Operator]).collect(), moves: [&opening(rollback), rest].concat() }
}

/// How many steps `rollback` takes to succeed if nothing disturbs it.
fn length(rollback: Act) -> u64 {
    let (case, trace) = (case(rollback, &[]), Trace::kept());
    let mut world = World::new(&case, &trace).unwrap();
    case.moves.iter().try_for_each(|next| world.play(*next)).unwrap();
    let steps = (1..=2 * u64::from(u8::MAX)).find(|_| world.step().unwrap() && HAS_SUCCEEDED(&world));
    steps.unwrap_or_else(|| panic!("{trace}\n{rollback:?} does not succeed"))
}

/// One move runs at most 255 steps.
fn run(steps: u64) -> [Move; 2] {
    [steps / 2, steps.div_ceil(2)].map(|half| Move::Run(u8::try_from(half).unwrap()))
}

#[test]
fn an_undisturbed_rollback_succeeds() {
    for rollback in ROLLBACKS {
        let case = case(rollback, &[]);
        holds(&case.setup, &case.moves, &[HAS_SUCCEEDED]);
    }
}

#[test]
fn a_copy_that_is_finished_after_its_rollback_was_deleted_is_not_retained() {
    const HAS_COPY: Milestone =
        |world| world.has(Kind::Pv, |pv| pv.pvc_key().is_some_and(|pvc| pvc.name.contains("-rollback-")));
    let rest = [Move::StallProvisioner, Move::Settle, Move::User(Act::DeleteRollback(0)), Move::Settle];
    let milestones: [Milestone; 3] = [
        |world| world.has(Kind::Rollback, |it| it.is_terminating() && it.phase() == "Failed"),
        HAS_COPY,
        |world| !HAS_COPY(world) && world.count(Kind::Rollback) == 0,
    ];
    holds(&[Setup::Operator, Setup::RetainingStorageClass], &case(Act::RollBack(0), &rest).moves, &milestones);
}

#[test]
#[ignore = "needs an optimised build, which make test and make placements give it"]
fn a_rollback_succeeds_after_a_crash_at_any_step() {
    for rollback in ROLLBACKS {
        in_parallel(length(rollback) + 1, |step| {
            follow(&case(rollback, &[&run(step)[..], &[Move::Crash(OPERATOR)]].concat()), &[HAS_SUCCEEDED])
        });
    }
}

#[test]
#[ignore = "needs an optimised build, which make test and make placements give it"]
fn the_promises_hold_with_any_one_disturbance_at_any_step() {
    let mut disturbances = Vec::from(FAULTS.map(|fault| fault(0)));
    disturbances.extend(ROLLBACK_ACTS.iter().chain(&WORKLOAD_ACTS).map(|act| Move::User(act(0))));
    disturbances.dedup();
    for rollback in ROLLBACKS {
        let steps = length(rollback) + 1;
        in_parallel(steps, |step| {
            let (run, trace) = (run(step), Trace::default());
            let beginning = case(rollback, &run);
            let mut world = World::new(&beginning, &trace).unwrap();
            beginning.moves.iter().try_for_each(|next| world.play(*next)).unwrap();
            disturbances
                .iter()
                .try_for_each(|it| run_from(&world, &case(rollback, &[run[0], run[1], *it]), beginning.moves.len()))
        });
        println!("{rollback:?}: {} runs", steps * disturbances.len() as u64);
    }
}
