//! The results as Markdown, as JSON and as a chart.

use std::path::Path;
use std::process::Command;
use std::{fs, iter, thread};

use anyhow::Result;
use serde_json::json;
use testbed::{Output, tool};

use super::figures::{Results, round};
use super::options::Options;
use super::{chart, goals, usage};

pub fn write(folder: &Path, options: &Options, results: &Results) -> Result<()> {
    let machine = machine();
    let tables = tables(options, results);
    let json = json!({"machine": machine, "options": options, "runs": results.runs, "failures": results.failures});
    fs::create_dir_all(folder)?;
    fs::write(folder.join("results.md"), format!("{tables}\n{machine}\n"))?;
    fs::write(folder.join("results.json"), format!("{json:#}\n"))?;
    fs::write(folder.join("chart.svg"), chart::draw(options, results))?;
    println!(
        "\n{tables}\n{machine}\nEach run's values and a chart are in {}. The method is in docs/performance.md",
        folder.display()
    );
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
        parts.push(table(&["Goal", "Bound for standalone, split", "standalone", "split"], goals));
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
