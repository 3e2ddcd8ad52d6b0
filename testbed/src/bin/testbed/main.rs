//! The demo, the playground and the benchmark.

mod bench;
mod demo;
mod playground;

use clap::Parser;

/// Runs snapwarden on a throwaway control plane on loopback. It expects snapwarden's binaries in its own folder.
#[derive(Parser)]
enum Command {
    /// Take, explain, verify, restore, delete and schedule snapshots with kubectl, and check every step
    Demo,
    /// Keep the demo's cluster running until Ctrl-C
    Playground {
        /// Run pods too, which needs root on Linux
        #[arg(long)]
        node: bool,
    },
    /// Measure snapwarden beside a plain client and, if given, external-snapshotter
    Bench(Box<bench::Options>),
    /// Measure what one schedule costs the operator, for several numbers of PVCs
    BenchSchedule(bench::schedule::Options),
    /// Measure the operator and `status -A` among many PVCs that keep 10 snapshots each
    BenchFleet(bench::fleet::Options),
    /// Measure a rollback's downtime and its swap, on the node
    BenchRollback(bench::rollback::Options),
    /// Measure `cp` and `files` on the node, beside a PVC and a pod that are written by hand
    BenchFiles(bench::files::Options),
    /// Measure how long hooks keep a pod frozen, and what many pods cost; this needs root
    BenchHooks(bench::hooks::Options),
    /// The benchmark's plain client
    #[command(hide = true)]
    Floor(bench::floor::Options),
}

fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Demo => demo::run(),
        Command::Playground { node: false } => playground::run(),
        Command::Playground { node: true } => playground::run_with_node(),
        Command::Bench(options) => bench::run(&options),
        Command::BenchSchedule(options) => bench::schedule::run(&options),
        Command::BenchFleet(options) => bench::fleet::run(&options),
        Command::BenchRollback(options) => bench::rollback::run(&options),
        Command::BenchFiles(options) => bench::files::run(&options),
        Command::BenchHooks(options) => bench::hooks::run(&options),
        Command::Floor(options) => bench::floor::run(options),
    }
}
