//! The benchmark's flags.

use std::path::PathBuf;

use clap::builder::RangedU64ValueParser;

use super::contender::Contender;
use super::measure::Measure;

#[derive(clap::Args, serde::Serialize)]
pub struct Options {
    /// Who takes part [default: all; upstream only with --upstream-bin]
    #[arg(long, value_delimiter = ',')]
    pub contenders: Vec<Contender>,
    /// What is measured [default: all]
    #[arg(long, value_delimiter = ',')]
    pub measures: Vec<Measure>,
    /// Runs of which the median is taken
    #[arg(long, default_value_t = 5, value_parser = count())]
    pub runs: usize,
    /// Snapshots in a burst, each of its own PVC
    #[arg(long, default_value_t = 500, value_parser = count())]
    pub burst: usize,
    /// The same for upstream with its default rate limit
    #[arg(long, default_value_t = 40, value_parser = count())]
    pub throttled_burst: usize,
    /// The same for the slow driver
    #[arg(long, default_value_t = 200, value_parser = count())]
    pub slow_burst: usize,
    /// Snapshots taken one by one on a quiet cluster
    #[arg(long, default_value_t = 21, value_parser = count())]
    pub singles: usize,
    /// Finished snapshots in the small cluster; the large one has five times as many
    #[arg(long, default_value_t = 10_000, value_parser = count())]
    pub finished: usize,
    /// Snapshots in the bursts that compare the small cluster with the large one
    #[arg(long, default_value_t = 100, value_parser = count())]
    pub growth_burst: usize,
    /// Snapshots on which the floor works at once
    #[arg(long, default_value_t = 64, value_parser = count())]
    pub floor_concurrency: usize,
    /// Seconds after which any one wait fails its trial
    #[arg(long, default_value_t = 600, value_parser = count())]
    pub deadline: usize,
    /// A folder with external-snapshotter's csi-snapshotter and snapshot-controller
    #[arg(long, env = "UPSTREAM_BIN")]
    #[serde(skip)]
    pub upstream_bin: Option<PathBuf>,
    /// The binary under test [default: the one beside this program]
    #[arg(long)]
    #[serde(skip)]
    pub snapwarden: Option<PathBuf>,
    /// An extra flag for snapwarden, for experiments; may be repeated
    #[arg(long, allow_hyphen_values = true)]
    pub snapwarden_flag: Vec<String>,
    /// Where results.md, results.json and chart.svg go [default: target/bench]
    #[arg(long)]
    #[serde(skip)]
    pub out: Option<PathBuf>,
    /// The results.json of an earlier benchmark with the same counts, whose figures stay unless measured again
    #[arg(long)]
    #[serde(skip)]
    pub keep: Option<PathBuf>,
}

fn count() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=100_000)
}
