//! Rollbacks: the real operator against the model of the API server, and models of the binder and the provisioner.

mod check;
mod controllers;
mod script;
mod users;
mod world;

use snapwarden_model::Kind;

use self::script::{Act, DISTURBANCES, Move};
use self::world::World;
use crate::check::{CheckResult, Violation};
use crate::search::in_parallel;
use crate::trace::Trace;

const OPENINGS: [Act; 3] = [Act::RollBack, Act::RollBackGroup, Act::RollBackFromPvc(0)];
/// No undisturbed rollback takes more steps.
const LONGEST_ROLLBACK: u8 = 170;

fn run(moves: &[Move], trace: &mut Trace) -> CheckResult {
    let mut world = World::new(trace)?;
    moves.iter().try_for_each(|next| world.play(*next))?;
    world.check_ending()
}

/// If `moves` break a promise, the error is the report on the fewest of them that still do.
fn run_and_shrink(mut moves: Vec<Move>) -> Result<(), String> {
    let Err(Violation { promise, .. }) = run(&moves, &mut Trace(None)) else { return Ok(()) };
    let fails = |moves: &Vec<Move>| run(moves, &mut Trace(None)).is_err_and(|it| it.promise == promise);
    while let Some(fewer) = (0..moves.len()).rev().map(|at| [&moves[..at], &moves[at + 1..]].concat()).find(fails) {
        moves = fewer;
    }
    let mut trace = Trace(Some(Vec::new()));
    let Violation { detail, .. } = run(&moves, &mut trace).expect_err("a script fails in the same way each time");
    Err(format!("\n{trace}\nbroken promise: {promise}: {detail}\nshrunk to the rollback script: {moves:?}"))
}

pub fn try_seed(seed: u64) -> Result<(), String> {
    run_and_shrink(script::of_seed(seed))
}

#[test]
fn an_undisturbed_rollback_succeeds() {
    for opening in OPENINGS {
        let mut trace = Trace(Some(Vec::new()));
        let mut world = World::new(&mut trace).unwrap();
        [Move::User(opening), Move::Run(LONGEST_ROLLBACK)].into_iter().try_for_each(|next| world.play(next)).unwrap();
        let rollback = world.api.all(Kind::Rollback).next().unwrap().clone();
        assert!(rollback.phase() == "Succeeded" && rollback.finalizers().count() == 0, "{trace}\n{}", rollback.text);
    }
}

#[test]
fn a_rollback_succeeds_after_a_crash_at_any_step() {
    for opening in OPENINGS {
        in_parallel(LONGEST_ROLLBACK.into(), |step| {
            let moves = vec![Move::User(opening), Move::Run(step as u8), Move::Crash];
            let mut trace = Trace(None);
            let mut world = World::new(&mut trace).unwrap();
            match moves.iter().try_for_each(|next| world.play(*next)).and_then(|()| world.check_ending()) {
                Ok(()) if world.api.all(Kind::Rollback).all(|it| it.phase() == "Succeeded") => Ok(()),
                _ => run_and_shrink(moves.clone()).and(Err(format!("the rollback fails after {moves:?}"))),
            }
        });
    }
}

#[test]
#[ignore = "needs an optimised build, which make test and make placements give it"]
fn the_promises_hold_with_any_one_disturbance_at_any_step() {
    let at_step = |opening, step| DISTURBANCES.map(|it| vec![Move::User(opening), Move::Run(step), it(0)]);
    let all_steps = |opening| (0..LONGEST_ROLLBACK).flat_map(move |step| at_step(opening, step));
    let scripts: Vec<_> = OPENINGS.into_iter().flat_map(all_steps).collect();
    in_parallel(scripts.len() as u64, |index| run_and_shrink(scripts[index as usize].clone()));
}
