//! A deterministic simulator: the real machine, cache and plan against models of the API server and of a driver.
//!
//! `docs/simulator.md` says what it checks, and how to read a failure.

mod check;
mod conformance;
mod milestones;
mod model;
mod people;
mod regressions;
mod script;
mod search;
mod trace;
mod world;

use indicatif::{ProgressBar, ProgressStyle};
use snapwarden::api::Family;

use self::script::Trait;
use self::search::placements::Life;
use self::search::{examine, in_parallel, random};

fn try_seed(seed: u64) -> Result<(), String> {
    examine(&random::case(seed))
        .map_err(|report| format!("{report}\nagain with: make soak SOAK_START={seed} SOAK_SEEDS=1"))
}

fn lives() -> impl Iterator<Item = (Family, &'static [Trait])> {
    Family::ALL.into_iter().flat_map(|family| [(family, &[][..]), (family, &[Trait::Split])])
}

#[test]
fn the_promises_hold_for_random_seeds() {
    in_parallel(3000, try_seed);
}

#[test]
fn the_promises_hold_with_any_one_fault() {
    let drilled: &[Trait] = &[Trait::Drills, Trait::DrillingClass];
    for (family, traits) in
        lives().chain([(Family::Single, drilled), (Family::Single, &[Trait::Secrets, Trait::SlowDriver])])
    {
        println!("{family:?} {traits:?}: {} runs", Life::new(family, traits).explore(false));
    }
}

#[test]
fn the_promises_hold_with_any_one_fault_after_a_deletion_that_raced_the_first_finalizer() {
    for (family, traits) in lives() {
        println!("{family:?} {traits:?}: {} runs", Life::new(family, traits).with_raced_deletion().explore(false));
    }
}

#[test]
#[ignore = "needs an optimised build, which make test and make placements give it"]
fn the_promises_hold_with_any_two_faults() {
    for (family, traits) in lives().chain([(Family::Single, &[Trait::Drills, Trait::DrillingClass][..])]) {
        println!("{family:?} {traits:?}: {} runs", Life::new(family, traits).explore(true));
    }
}

#[test]
#[ignore = "takes minutes: make soak"]
fn soak() {
    let setting = |name: &str, default: u64| std::env::var(name).map_or(default, |text| text.parse().expect(name));
    let (start, count) = (setting("SOAK_START", 0), setting("SOAK_SEEDS", 1_000_000));
    let style = ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len} seeds, {eta} left").unwrap();
    let bar = ProgressBar::new(count).with_style(style);
    in_parallel(count, |number| try_seed(start + number).inspect(|()| bar.inc(1)));
    bar.finish_and_clear();
    println!("{count} seeds from {start} passed in {:.0?}", bar.elapsed());
}
