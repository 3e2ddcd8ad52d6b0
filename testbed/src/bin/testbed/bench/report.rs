//! The results as Markdown, as JSON and as a chart.

use std::path::Path;
use std::process::Command;
use std::{fs, iter, thread};

use anyhow::Result;
use serde_json::json;
use testbed::{Output, tool};

use super::command::TUNING;
use super::environment::USER_CONCURRENCY;
use super::figures::{Results, round};
use super::options::Options;
use super::trials::AUDITED_SNAPSHOTS;
use super::{chart, goals, usage};

pub fn write(folder: &Path, options: &Options, results: &Results) -> Result<()> {
    let machine = machine();
    let tables = tables(options, results);
    let json = json!({"machine": machine, "options": options, "runs": results.runs, "failures": results.failures});
    fs::create_dir_all(folder)?;
    fs::write(folder.join("results.md"), format!("{tables}\n## Method\n\n{machine}\n\n{}", method(options)))?;
    fs::write(folder.join("results.json"), format!("{json:#}\n"))?;
    fs::write(folder.join("chart.svg"), chart::draw(options, results))?;
    println!("\n{tables}\n{machine}\nThe method, each run's values and a chart are in {}", folder.display());
    Ok(())
}

fn tables(options: &Options, results: &Results) -> String {
    let contenders = results.contenders();
    let heading = format!("Median of {} run(s)", options.runs);
    let header: Vec<_> = iter::once(heading.as_str()).chain(contenders.iter().map(|each| each.label())).collect();
    let rows = results.runs.keys().map(|&figure| {
        let values = contenders.iter().map(|&each| results.median(figure, each).map(round).unwrap_or_default());
        iter::once(figure.title(options)).chain(values).collect()
    });
    let mut parts = vec![table(&header, rows.collect())];

    let goals = goals::rows(results);
    if !goals.is_empty() {
        parts.push(table(&["Goal", "Bound for standalone", "standalone", "Met", "split"], goals));
    }
    parts.extend(results.failures.iter().map(|failure| format!("**{failure}**\n")));
    parts.join("\n")
}

/// The cells are padded, so that the table reads well in a terminal too.
fn table(header: &[&str], mut rows: Vec<Vec<String>>) -> String {
    rows.insert(0, header.iter().map(|&cell| cell.to_owned()).collect());
    let width = |column: usize| rows.iter().map(|row| row[column].len()).fold(4, usize::max);
    let widths: Vec<_> = (0..header.len()).map(width).collect();
    let rule =
        widths.iter().enumerate().map(|(column, width)| "-".repeat(width - 1) + if column == 0 { "-" } else { ":" });
    rows.insert(1, rule.collect());
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).enumerate().map(|(column, (cell, &width))| match column {
            0 => format!("| {cell:<width$} "),
            _ => format!("| {cell:>width$} "),
        });
        cells.collect::<String>() + "|\n"
    };
    rows.iter().map(line).collect()
}

fn machine() -> String {
    let version = |program| {
        let printed = Output::of(Command::new(tool(program)).arg("--version")).stdout;
        printed.lines().next().and_then(|line| line.split(' ').next_back()).unwrap_or("unknown").to_owned()
    };
    let read = |file| fs::read_to_string(file).unwrap_or_default();
    let cpus = read("/proc/cpuinfo");
    let model = cpus.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": ")).map(|(_, model)| model);
    let memory = match usage::mebibytes(&read("/proc/meminfo"), "MemTotal:") {
        Some(mebibytes) => format!("{:.0} GiB", mebibytes / 1024.0),
        None => "no /proc, and so no figures for CPU and memory".into(),
    };
    format!(
        "{} cores ({}), {memory}; kube-apiserver {}, etcd {}; {} build.",
        thread::available_parallelism().map_or(1, usize::from),
        model.unwrap_or(std::env::consts::ARCH),
        version("kube-apiserver"),
        version("etcd"),
        if cfg!(debug_assertions) { "debug" } else { "release" },
    )
}

fn method(options: &Options) -> String {
    let Options { burst, throttled_burst, singles, finished, growth_burst, floor_concurrency, .. } = options;
    let [throttled_burst, growth_burst, counted] =
        [throttled_burst, growth_burst, &AUDITED_SNAPSHOTS].map(|n| n.min(burst));
    let (tuning, few) = (TUNING.join(" "), finished / 10);
    format!(
        "\
- Every trial has a fresh etcd and kube-apiserver on the same machine, a driver that answers at once, and {burst} bound
  PVCs. Their data is written once through the API and copied for each trial. Contenders take turns.
- The **floor** watches snapshots and makes the 11 writes and 2 CSI calls that the protocol needs, for
  {floor_concurrency} snapshots at a time, with no checks and no events. **Tuned** upstream has `{tuning}`.
- All times come from one set of watches. CPU and resident memory come from /proc, summed over a contender's processes.
- **Burst**: {burst} snapshots of as many PVCs are asked for, {USER_CONCURRENCY} requests at a time, and then one in
  another namespace. A create ends with its last write: the snapshot has its finalizers, the content has lost its
  `being-created` annotation, and the PVC has lost its finalizer. A delete ends when the snapshot and its content are
  gone. Default upstream gets {throttled_burst} snapshots. It mostly waits on its own rate
  limit, so its bursts and request counts run at the end, at the same time as each other.
- **One snapshot** is the median of {singles}, taken one by one (default upstream: 3, with pauses for its rate limit).
- **Requests** are read from the audit log in a trial of their own, over {counted} snapshots, without events, watches
  and Leases.
- **Restart**: the contender starts on {finished} finished snapshots in one namespace, which hold only the fields that
  every implementation writes, and a new one is asked for at once. Listing covers snapshots, contents, PVCs and
  PVs, side by side, on the same control plane just before.
- **CPU per create** is that of {growth_burst} more snapshots in that namespace, among {few} and among {finished}.
"
    )
}
