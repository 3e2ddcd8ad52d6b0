//! One rollback of each kind, with a crash or another disturbance at each of its steps.

use snapwarden_model::Kind;

use crate::script::{Act, Case, Move, OPERATOR, Setup};
use crate::search::operator::{FAULTS, ROLLBACK_ACTS, opening};
use crate::search::{follow, in_parallel, run_and_shrink};
use crate::trace::Trace;
use crate::world::{Milestone, World};

const ROLLBACKS: [Act; 3] = [Act::RollBack(0), Act::RollBackGroup(0), Act::RollBackFromPvc(0)];

const HAS_SUCCEEDED: Milestone =
    |world| world.has(Kind::Rollback, |it| it.phase() == "Succeeded" && it.finalizers().count() == 0);

fn case(rollback: Act, rest: &[Move]) -> Case {
    let groups = matches!(rollback, Act::RollBackGroup(_)).then_some(Setup::Groups);
    Case { setup: groups.into_iter().chain([Setup::Operator]).collect(), moves: [&opening(rollback), rest].concat() }
}

/// How many steps `rollback` takes to succeed if nothing disturbs it.
fn length(rollback: Act) -> u8 {
    let (case, mut trace) = (case(rollback, &[]), Trace(Some(Vec::new())));
    let mut world = World::new(&case, &mut trace).unwrap();
    case.moves.iter().try_for_each(|next| world.play(*next)).unwrap();
    let steps = (1..=u8::MAX).find(|_| world.step().unwrap() && HAS_SUCCEEDED(&world));
    steps.unwrap_or_else(|| panic!("{trace}\n{rollback:?} does not succeed"))
}

#[test]
fn a_rollback_succeeds_after_a_crash_at_any_step() {
    for rollback in ROLLBACKS {
        in_parallel(u64::from(length(rollback)) + 1, |step| {
            let case = case(rollback, &[Move::Run(step as u8), Move::Crash(OPERATOR)]);
            run_and_shrink(&case).and_then(|()| follow(&case, &[HAS_SUCCEEDED]))
        });
    }
}

#[test]
#[ignore = "needs an optimised build, which make test and make placements give it"]
fn the_promises_hold_with_any_one_disturbance_at_any_step() {
    let mut disturbances = Vec::from(FAULTS.map(|fault| fault(0)));
    disturbances.extend(ROLLBACK_ACTS.map(|act| Move::User(act(0))));
    disturbances.dedup();
    for rollback in ROLLBACKS {
        let steps = 0..=length(rollback);
        let at_step = |step| disturbances.iter().map(move |it| case(rollback, &[Move::Run(step), *it]));
        let cases: Vec<Case> = steps.flat_map(at_step).collect();
        in_parallel(cases.len() as u64, |index| run_and_shrink(&cases[index as usize]));
        println!("{rollback:?}: {} runs", cases.len());
    }
}
