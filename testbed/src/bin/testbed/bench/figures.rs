//! The figures that trials yield, and their medians.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::contender::Contender;
use super::measure::Measure;
use super::objects::GROUP_SIZE;
use super::options::Options;
use super::seed::LARGE_SCALE;

/// The table's rows follow the order of these variants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Figure {
    Creates,
    Deletes,
    SlowCreates,
    Latency,
    Group,
    Requests,
    Refused,
    Cpu,
    ControlPlaneCpu,
    IdleMemory,
    PeakMemory,
    LargePeakMemory,
    Restart,
    LargeRestart,
    RestartToLastWrite,
    LargeRestartToLastWrite,
    RestartWrites,
    CachedList,
    Takeover,
    CpuWhenSmall,
    CpuWhenLarge,
    Ahead,
}

impl Figure {
    pub fn title(self, options: &Options) -> String {
        let (many, few) = (options.finished * LARGE_SCALE, options.finished);
        match self {
            Self::Creates => "Creates per second".into(),
            Self::Deletes => "Deletes per second".into(),
            Self::SlowCreates => "Creates per second, driver takes 2 s a call".into(),
            Self::Group => format!("A group of {}, request to all members ready (s)", GROUP_SIZE.min(options.burst)),
            Self::Latency => "One snapshot, request to ready (ms)".into(),
            Self::Requests => "API requests per create and delete".into(),
            Self::Refused => "Of those, refused".into(),
            Self::Cpu => "CPU per create and delete (ms)".into(),
            Self::ControlPlaneCpu => "CPU of kube-apiserver and etcd for the same (ms)".into(),
            Self::IdleMemory => "Memory, idle (MiB)".into(),
            Self::PeakMemory => format!("Peak memory, {few} snapshots (MiB)"),
            Self::LargePeakMemory => format!("Peak memory, {many} snapshots (MiB)"),
            Self::Restart => format!("Restart among {few}, until a new one is ready (s)"),
            Self::LargeRestart => format!("Restart among {many}, until a new one is ready (s)"),
            Self::RestartToLastWrite => format!("Restart among {few}, until its last write (s)"),
            Self::LargeRestartToLastWrite => format!("Restart among {many}, until its last write (s)"),
            Self::RestartWrites => "Writes to finished snapshots at a restart".into(),
            Self::CachedList => format!("Listing {few} from the watch cache, undecoded (s)"),
            Self::Takeover => format!("Takeover among {few}, until a new one is ready (s)"),
            Self::CpuWhenSmall => format!("CPU per create among {few} (ms)"),
            Self::CpuWhenLarge => format!("CPU per create among {many} (ms)"),
            Self::Ahead => "Share of a burst ready before another namespace's one (%)".into(),
        }
    }
}

/// The result of one trial. A value is `None` if it cannot be measured on this system.
pub type Figures = Vec<(Figure, Option<f64>)>;

#[derive(Default, Serialize, Deserialize)]
pub struct Results {
    /// The value of each run.
    pub runs: BTreeMap<Figure, BTreeMap<Contender, Vec<f64>>>,
    pub failures: Vec<String>,
}

impl Results {
    /// Records a trial's outcome, and returns a line for the log.
    pub fn add(&mut self, contender: Contender, measure: Measure, outcome: anyhow::Result<Figures>) -> String {
        let trial = format!("{}, {measure:?}", contender.label());
        match outcome {
            Ok(figures) => {
                let mut shown = Vec::new();
                for (figure, value) in figures.into_iter().filter_map(|(figure, value)| Some((figure, value?))) {
                    self.runs.entry(figure).or_default().entry(contender).or_default().push(value);
                    shown.push(format!("{figure:?} {}", round(value)));
                }
                format!("{trial}: {}", shown.join(", "))
            }
            Err(error) => {
                let line = format!("{trial} failed: {error:#}");
                self.failures.extend(line.lines().next().map(str::to_owned));
                line
            }
        }
    }

    /// Takes over the earlier runs of whatever was not measured again.
    pub fn merge_earlier(&mut self, earlier: Results) {
        for (figure, mut runs) in earlier.runs {
            let again = self.runs.entry(figure).or_default();
            runs.append(again);
            *again = runs;
        }
    }

    pub fn median(&self, figure: Figure, contender: Contender) -> Option<f64> {
        median(self.runs.get(&figure)?.get(&contender)?)
    }

    pub fn contenders(&self) -> Vec<Contender> {
        let all: std::collections::BTreeSet<_> = self.runs.values().flat_map(BTreeMap::keys).copied().collect();
        all.into_iter().collect()
    }
}

pub fn median(values: &[f64]) -> Option<f64> {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    Some(sorted.get(sorted.len().checked_sub(1)? / 2)?.midpoint(*sorted.get(sorted.len() / 2)?))
}

/// Formats a value with about three significant digits, with no trailing zeros.
pub fn round(value: f64) -> String {
    let scale = match value {
        100.0.. => 1.0,
        10.0.. => 10.0,
        _ => 100.0,
    };
    ((value * scale).round() / scale).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_is_the_middle_value_or_the_mean_of_two() {
        assert_eq!([&[][..], &[9.0, 1.0, 2.0], &[4.0, 1.0, 2.0, 9.0]].map(median), [None, Some(2.0), Some(3.0)]);
    }

    #[test]
    fn a_new_measurement_replaces_only_its_own_earlier_runs() {
        let [mut earlier, mut now] = [Results::default(), Results::default()];
        earlier.add(Contender::Floor, Measure::Quiet, Ok(vec![(Figure::Latency, Some(1.0)), (Figure::Cpu, Some(2.0))]));
        now.add(Contender::Floor, Measure::Quiet, Ok(vec![(Figure::Latency, Some(3.0))]));
        now.merge_earlier(earlier);
        assert_eq!([Figure::Latency, Figure::Cpu].map(|it| now.median(it, Contender::Floor)), [Some(3.0), Some(2.0)]);
    }

    #[test]
    fn figures_keep_three_digits() {
        assert_eq!([0.504, 11.0, 17.26, 1234.5].map(round), ["0.5", "11", "17.3", "1235"]);
    }
}
