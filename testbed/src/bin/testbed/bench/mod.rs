//! The benchmark. Each *trial* is one contender on a fresh control plane; a figure is the median over the runs.

mod chart;
mod contender;
mod figures;
pub mod floor;
mod goals;
mod objects;
mod observer;
mod report;
mod seed;
mod stage;
mod trials;
mod usage;

use std::path::PathBuf;
use std::sync::Mutex;
use std::thread;

use anyhow::{Result, ensure};
use clap::builder::RangedU64ValueParser;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use self::contender::Contender;
use self::figures::Results;
use self::seed::Seeds;
use self::stage::Setting;
use self::trials::Measure;

/// Each control plane takes some 400 MiB, and a little CPU even when idle.
const WAITING_AT_ONCE: usize = 6;

#[derive(clap::Args, serde::Serialize)]
pub struct Options {
    /// Who takes part [default: all; upstream only with --upstream-bin]
    #[arg(long, value_delimiter = ',')]
    contenders: Vec<Contender>,
    /// What is measured [default: all]
    #[arg(long, value_delimiter = ',')]
    measures: Vec<Measure>,
    /// Runs of which the median is taken
    #[arg(long, default_value_t = 3, value_parser = count())]
    runs: usize,
    /// Snapshots in a burst, each of its own claim
    #[arg(long, default_value_t = 500, value_parser = count())]
    burst: usize,
    /// The same for upstream with its default rate limit
    #[arg(long, default_value_t = 100, value_parser = count())]
    throttled_burst: usize,
    /// Snapshots taken one by one on a quiet cluster
    #[arg(long, default_value_t = 21, value_parser = count())]
    singles: usize,
    /// Finished snapshots in the large cluster; the small one has a tenth
    #[arg(long, default_value_t = 10_000, value_parser = count())]
    finished: usize,
    /// Snapshots in the bursts that compare the small cluster with the large one
    #[arg(long, default_value_t = 200, value_parser = count())]
    growth_burst: usize,
    /// Snapshots on which the floor works at once
    #[arg(long, default_value_t = 64, value_parser = count())]
    floor_concurrency: usize,
    /// Seconds after which any one wait fails its trial
    #[arg(long, default_value_t = 600, value_parser = count())]
    deadline: usize,
    /// A folder with external-snapshotter's csi-snapshotter and snapshot-controller
    #[arg(long, env = "UPSTREAM_BIN")]
    #[serde(skip)]
    upstream_bin: Option<PathBuf>,
    /// The binary under test [default: the one beside this program]
    #[arg(long)]
    #[serde(skip)]
    snapwarden: Option<PathBuf>,
    /// An extra flag for snapwarden, for experiments; may be repeated
    #[arg(long, allow_hyphen_values = true)]
    snapwarden_flag: Vec<String>,
    /// Where results.md, results.json and chart.svg go [default: target/bench]
    #[arg(long)]
    #[serde(skip)]
    out: Option<PathBuf>,
    /// The results.json of an earlier benchmark with the same counts, whose figures stay unless measured again
    #[arg(long)]
    #[serde(skip)]
    keep: Option<PathBuf>,
}

fn count() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=100_000)
}

/// The values that were asked for, or else those of `all`, in the order of their declaration.
fn chosen<T: clap::ValueEnum + Copy + PartialEq>(asked: &[T], all: impl Fn(T) -> bool) -> Vec<T> {
    let wanted = |value: &T| if asked.is_empty() { all(*value) } else { asked.contains(value) };
    T::value_variants().iter().copied().filter(wanted).collect()
}

pub fn run(options: &Options) -> Result<()> {
    let contenders = chosen(&options.contenders, |each| !each.is_upstream() || options.upstream_bin.is_some());
    let measures = chosen(&options.measures, |_| true);
    contenders.iter().try_for_each(|contender| contender.check(options))?;
    let home = testbed::built().with_file_name("bench");

    let earlier = options.keep.as_ref().map(std::fs::read).transpose()?;
    let earlier = earlier.map(|json| serde_json::from_slice(&json)).transpose()?;

    let bars = MultiProgress::new();
    let seeds = Seeds::prepare(&home.join("seeds"), options, measures.contains(&Measure::Scale), &bars)?;
    let progress = bars.add(bar("trials", options.runs * contenders.len() * measures.len()));
    let results = Mutex::new(Results::default());
    let trial = |measure: Measure, contender: Contender| {
        let outcome = measure.run(&Setting { options, seeds: &seeds, contender, bars: &bars });
        let line = results.lock().unwrap().add(contender, measure, outcome);
        bars.suspend(|| eprintln!("[{:>4} s] {line}", progress.elapsed().as_secs()));
        progress.inc(1);
    };

    let mut waiting = Vec::new();
    for &measure in &measures {
        // Contenders take turns, so that a drift in the machine's speed hits all of them alike.
        for &contender in contenders.iter().cycle().take(options.runs * contenders.len()) {
            if measure.only_waits(contender) {
                waiting.push((measure, contender));
            } else {
                trial(measure, contender);
            }
        }
    }
    for together in waiting.chunks(WAITING_AT_ONCE) {
        thread::scope(|scope| {
            for &(measure, contender) in together {
                scope.spawn(move || trial(measure, contender));
            }
        });
    }
    progress.finish_and_clear();

    let mut results = results.into_inner()?;
    results.keep(earlier.unwrap_or_default());
    report::write(options.out.as_ref().unwrap_or(&home), options, &results)?;
    ensure!(results.failures.is_empty(), "{} trial(s) failed", results.failures.len());
    Ok(())
}

fn bar(what: &str, length: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg:32} {wide_bar} {pos}/{len} {elapsed}").expect("a valid template");
    ProgressBar::new(length as u64).with_style(style).with_message(what.to_owned())
}
