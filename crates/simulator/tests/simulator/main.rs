//! A deterministic simulator: the real machine, cache and plan against models of the API server and of a driver.
//!
//! `docs/simulator.md` says what it checks, and how to read a failure.

mod actors;
mod check;
mod checks;
mod conformance;
mod freezes;
mod losses;
mod milestones;
mod model;
mod recycle_bin;
mod regressions;
mod restarts;
mod rollbacks;
mod script;
mod search;
mod slow_lists;
mod trace;
mod world;

use indicatif::{ProgressBar, ProgressStyle};
use snapwarden_model::Family;

use self::script::Setup;
use self::search::placements::Lifecycle;
use self::search::{in_parallel, random, run, run_and_shrink};
use self::trace::Trace;

fn try_seed(seed: u64) -> Result<(), String> {
    run_and_shrink(&random::case(seed))
        .map_err(|report| format!("{report}\nagain with: make soak SOAK_START={seed} SOAK_SEEDS=1"))
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect(name))
}

fn lifecycles() -> impl Iterator<Item = (Family, &'static [Setup])> {
    Family::ALL.into_iter().flat_map(|family| [(family, &[][..]), (family, &[Setup::Split])])
}

#[test]
fn the_promises_hold_in_a_quick_simulation() {
    in_parallel(160, try_seed);
}

#[test]
#[ignore = "needs an optimised build, which make test and make placements give it"]
fn the_promises_hold_for_random_seeds() {
    in_parallel(3000, try_seed);
}

#[test]
#[ignore = "needs an optimised build, which make test and make placements give it"]
fn the_promises_hold_with_any_one_fault() {
    let drilled: &[Setup] = &[Setup::Drills, Setup::DrillingClass];
    for (family, setup) in
        lifecycles().chain([(Family::Single, drilled), (Family::Single, &[Setup::Secrets, Setup::SlowDriver])])
    {
        println!("{family:?} {setup:?}: {} runs", Lifecycle::new(family, setup).explore(false));
    }
}

#[test]
#[ignore = "needs an optimised build, which make test and make placements give it"]
fn the_promises_hold_with_any_one_fault_after_a_deletion_that_raced_the_first_finalizer() {
    for (family, setup) in lifecycles() {
        println!("{family:?} {setup:?}: {} runs", Lifecycle::new(family, setup).with_raced_deletion().explore(false));
    }
}

#[test]
#[ignore = "needs an optimised build, which make test and make placements give it"]
fn the_promises_hold_with_any_two_faults() {
    for (family, setup) in lifecycles().chain([(Family::Single, &[Setup::Drills, Setup::DrillingClass][..])]) {
        println!("{family:?} {setup:?}: {} runs", Lifecycle::new(family, setup).explore(true));
    }
}

/// Like a soak, but it only names the first seed that fails, since shrinking takes longer than finding it.
#[test]
#[ignore = "is for scripts/mutants"]
fn first_seed_that_fails() {
    let (start, step) = (setting("SOAK_START", 0), setting("SOAK_STEP", 1));
    in_parallel(setting("SOAK_SEEDS", 1), |number| {
        let seed = start + number * step;
        run(&random::case(seed), &Trace::default()).map_err(|it| format!("seed {seed}: {}", it.promise))
    });
}

#[test]
#[ignore = "takes minutes: make soak"]
fn soak() {
    let (start, count) = (setting("SOAK_START", 0), setting("SOAK_SEEDS", 1_000_000));
    let style = ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len} seeds, {eta} left").unwrap();
    let bar = ProgressBar::new(count).with_style(style);
    in_parallel(count, |number| try_seed(start + number).inspect(|()| bar.inc(1)));
    bar.finish_and_clear();
    println!("{count} seeds from {start} passed in {:.0?}", bar.elapsed());
}
