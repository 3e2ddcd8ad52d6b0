//! Runs cases, and turns one that fails into a report.

pub mod operator;
pub mod placements;
pub mod random;
pub mod recycle_bin;
pub mod slow_lists;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

use crate::check::{CheckResult, Violation};
use crate::script::{Case, Move};
use crate::trace::Trace;
use crate::world::{Milestone, World};

pub fn run(case: &Case, trace: &Trace) -> CheckResult {
    without_panic(|| finish(World::new(case, trace)?, &case.moves))
}

fn finish(mut world: World, moves: &[Move]) -> CheckResult {
    moves.iter().try_for_each(|next| world.play(*next))?;
    world.check_ending()
}

fn without_panic(attempt: impl FnOnce() -> CheckResult) -> CheckResult {
    let panicked = |_| Err(Violation { promise: "no panic", detail: "see above".into() });
    catch_unwind(AssertUnwindSafe(attempt)).unwrap_or_else(panicked)
}

/// Runs the rest of `case` in a clone of `world`, which has played its first `played` moves.
pub fn run_from(world: &World, case: &Case, played: usize) -> Result<(), String> {
    let Err(violation) = without_panic(|| finish(world.clone(), &case.moves[played..])) else { return Ok(()) };
    run_and_shrink(case).and(Err(format!("only a clone of the world fails on {case}: {violation:?}")))
}

/// Runs `case`. If it breaks a promise, the error is the report on the shrunk case.
pub fn run_and_shrink(case: &Case) -> Result<(), String> {
    let Err(Violation { promise, .. }) = run(case, &Trace::default()) else { return Ok(()) };
    let (case, trace) = (shrink(case.clone(), promise), Trace::kept());
    let Violation { detail, .. } = run(&case, &trace).expect_err("a case fails in the same way each time");
    Err(format!("\n{trace}\nbroken promise: {promise}: {detail}\nshrunk to: holds({case}, &[]);"))
}

/// Runs a case that keeps the promises. The error says that it does not pass through each of `milestones` in turn.
pub fn follow(case: &Case, milestones: &[Milestone]) -> Result<(), String> {
    let trace = Trace::kept();
    let walk = || -> CheckResult<usize> {
        let mut world = World::new(case, &trace)?;
        world.milestones = milestones;
        case.moves.iter().try_for_each(|next| world.play(*next))?;
        world.stop_faults()?;
        Ok(milestones.len() - world.milestones.len())
    };
    match walk().expect("the case keeps the promises") {
        reached if reached == milestones.len() => Ok(()),
        reached => Err(format!("\n{trace}\nthe run reaches {reached} of its {} milestones", milestones.len())),
    }
}

/// Leaves out all that is not needed to break `promise`.
fn shrink(mut case: Case, promise: &str) -> Case {
    let fails = |case: &Case| run(case, &Trace::default()).is_err_and(|violation| violation.promise == promise);
    loop {
        let Some(smaller) = simplifications(&case).find(fails) else { return case };
        case = smaller;
    }
}

fn simplifications(case: &Case) -> impl Iterator<Item = Case> {
    let edited = |edit: &dyn Fn(&mut Case)| {
        let mut case = case.clone();
        edit(&mut case);
        case
    };
    let count = case.moves.len();
    let spans = [8, 2, 1].into_iter().flat_map(move |length| (length..=count).rev().map(move |end| end - length..end));
    let fewer_moves = spans.map(move |span| edited(&|case| drop(case.moves.drain(span.clone()))));
    let fewer_traits = (0..case.setup.len()).map(move |index| edited(&|case| _ = case.setup.remove(index)));
    let shorter_runs = case.moves.iter().enumerate().filter_map(move |(index, next)| match next {
        Move::Run(steps @ 2..) => Some(edited(&|case| case.moves[index] = Move::Run(steps - 1))),
        _ => None,
    });
    fewer_moves.chain(fewer_traits).chain(shorter_runs)
}

/// Tries the numbers below `count` on all cores, and panics with the first report.
pub fn in_parallel(count: u64, attempt: impl Fn(u64) -> Result<(), String> + Sync) {
    let (next, failure) = (AtomicU64::new(0), OnceLock::new());
    let work = || {
        let numbers = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        let mut numbers = numbers.take_while(|number| *number < count && failure.get().is_none());
        if let Err(report) = numbers.try_for_each(&attempt) {
            failure.get_or_init(|| report);
        }
    };
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(work);
        }
    });
    if let Some(report) = failure.get() {
        panic!("{report}");
    }
}
