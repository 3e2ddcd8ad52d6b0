//! The benchmark. A trial runs one contender on a real control plane, and each figure is the median over the runs.

mod chart;
mod command;
mod contender;
mod environment;
mod figures;
pub mod files;
pub mod fleet;
pub mod floor;
mod goals;
pub mod hooks;
mod measure;
mod objects;
mod observer;
mod options;
mod progress;
mod report;
pub mod rollback;
mod scale;
pub mod schedule;
mod seed;
mod trials;
mod usage;

use std::sync::Mutex;
use std::thread;

use anyhow::{Result, ensure};
use indicatif::MultiProgress;

use self::contender::Contender;
use self::environment::TrialConfig;
use self::figures::{Figures, Results};
use self::measure::Measure;
pub use self::options::Options;
use self::progress::bar;
use self::seed::{LARGE_SCALE, Seeds};

/// Each control plane takes some 400 MiB, and a little CPU even when idle.
const PARALLEL_RATE_LIMITED_TRIALS: usize = 6;

/// Returns the values that a flag lists, or the defaults if it lists none, in the order of their declaration.
fn selected<T: clap::ValueEnum + Copy + PartialEq>(listed: &[T], is_default: impl Fn(T) -> bool) -> Vec<T> {
    let wanted = |value: &T| if listed.is_empty() { is_default(*value) } else { listed.contains(value) };
    T::value_variants().iter().copied().filter(wanted).collect()
}

pub fn run(options: &Options) -> Result<()> {
    let contenders = selected(&options.contenders, |each| !each.is_upstream() || options.upstream_bin.is_some());
    let measures = selected(&options.measures, |_| true);
    contenders.iter().try_for_each(|&contender| command::check_binaries(contender, options))?;
    let folder = testbed::built().with_file_name("bench");

    let earlier = options.keep.as_ref().map(std::fs::read).transpose()?;
    let earlier = earlier.map(|json| serde_json::from_slice(&json)).transpose()?;

    let bars = MultiProgress::new();
    let seeds = Seeds::prepare(&folder.join("seeds"), options.burst, options.finished, &bars)?;
    for (measure, seed, factor) in [(Measure::Scale, &seeds.small, 1), (Measure::LargeScale, &seeds.large, LARGE_SCALE)]
    {
        if measures.contains(&measure) {
            seeds.add_finished(seed, options.finished * factor, &command::snapwarden(options))?;
        }
    }
    // Contenders take turns, so that a drift in the machine's speed hits all of them alike.
    let turns = |measure: Measure| {
        let round = Vec::from_iter(contenders.iter().copied().filter(|&each| measure.applies_to(each)));
        round.repeat(measure.runs(options.runs))
    };
    let progress = bars.add(bar("trials", measures.iter().map(|&measure| turns(measure).len()).sum()));
    let results = Mutex::new(Results::default());
    let config = |contender: Contender| TrialConfig { options, seeds: &seeds, contender, bars: &bars };
    let record = |measure: Measure, contender: Contender, outcome: Result<Figures>| {
        let line = results.lock().unwrap().add(contender, measure, outcome);
        bars.suspend(|| eprintln!("[{:>4} s] {line}", progress.elapsed().as_secs()));
        progress.inc(1);
    };

    let mut rate_limited = Vec::new();
    for &measure in &measures {
        let mut shared = None;
        for contender in turns(measure) {
            if measure.is_rate_limited(contender) {
                rate_limited.push((measure, contender));
            } else {
                record(measure, contender, trials::run(measure, &config(contender), &mut shared));
            }
        }
    }
    for together in rate_limited.chunks(PARALLEL_RATE_LIMITED_TRIALS) {
        thread::scope(|scope| {
            for &(measure, contender) in together {
                scope.spawn(move || record(measure, contender, trials::run(measure, &config(contender), &mut None)));
            }
        });
    }
    progress.finish_and_clear();

    let mut results = results.into_inner()?;
    results.merge_earlier(earlier.unwrap_or_default());
    report::write(options.out.as_ref().unwrap_or(&folder), options, &results)?;
    ensure!(results.failures.is_empty(), "{} trial(s) failed", results.failures.len());
    Ok(())
}
