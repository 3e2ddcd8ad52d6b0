//! Compares the medians with snapwarden's performance goals.

use self::Bound::*;
use self::Divisor::*;
use super::contender::Contender::{self, *};
use super::figures::Figure::{self, *};
use super::figures::{Results, round};

/// The limits for `standalone` and for the split.
#[derive(Clone, Copy)]
enum Bound {
    AtLeast(f64, f64),
    AtMost(f64, f64),
}

#[derive(Clone, Copy)]
enum Divisor {
    One,
    Peer(Contender),
    /// The lower of upstream's two figures, which is the harder to beat.
    BetterUpstream,
    Own(Figure),
}

const GOALS: &[(&str, Figure, Divisor, Bound)] = &[
    ("Creates, against the floor", Creates, Peer(Floor), AtLeast(0.92, 0.8)),
    ("Creates, against tuned upstream", Creates, Peer(UpstreamTuned), AtLeast(2.0, 1.0)),
    ("Creates, against default upstream", Creates, Peer(Upstream), AtLeast(20.0, 20.0)),
    ("Deletes, against the floor", Deletes, Peer(Floor), AtLeast(0.95, 0.85)),
    ("Deletes, against tuned upstream", Deletes, Peer(UpstreamTuned), AtLeast(2.0, 1.0)),
    ("Deletes, against default upstream", Deletes, Peer(Upstream), AtLeast(20.0, 20.0)),
    ("Creates on a slow driver, against tuned upstream", SlowCreates, Peer(UpstreamTuned), AtLeast(1.0, 1.0)),
    ("One snapshot, against the floor", Latency, Peer(Floor), AtMost(1.05, 1.25)),
    ("One snapshot, against tuned upstream", Latency, Peer(UpstreamTuned), AtMost(0.5, 0.5)),
    ("A group, against tuned upstream", Group, Peer(UpstreamTuned), AtMost(0.333, 0.333)),
    ("Requests", Requests, One, AtMost(11.0, 13.0)),
    ("Refused requests", Refused, One, AtMost(0.0, 0.0)),
    ("CPU, against upstream", Cpu, BetterUpstream, AtMost(0.2, 0.3)),
    ("Idle memory, against upstream", IdleMemory, BetterUpstream, AtMost(0.25, 0.3)),
    ("Peak memory, against upstream", PeakMemory, BetterUpstream, AtMost(0.15, 0.25)),
    ("Restart, against tuned upstream", Restart, Peer(UpstreamTuned), AtMost(0.3, 0.5)),
    ("Writes at a restart", RestartWrites, One, AtMost(0.0, 0.0)),
    ("Takeover, against a whole restart", Takeover, Own(RestartToLastWrite), AtMost(0.2, 0.2)),
    ("Five times the size: restart grows by", LargeRestart, Own(Restart), AtMost(5.0, 5.0)),
    ("Five times the size: memory grows by", LargePeakMemory, Own(PeakMemory), AtMost(5.0, 5.0)),
    ("Five times the size: CPU per create grows by", CpuWhenLarge, Own(CpuWhenSmall), AtMost(1.2, 1.2)),
    ("Five times the size: restart, against upstream", LargeRestart, BetterUpstream, AtMost(0.25, 0.35)),
    ("Five times the size: memory, against upstream", LargePeakMemory, BetterUpstream, AtMost(1.0, 1.0)),
    ("Five times the size: CPU per create, against upstream", CpuWhenLarge, BetterUpstream, AtMost(1.0, 1.0)),
    ("Share ready before another namespace's one (%)", Ahead, One, AtMost(20.0, 20.0)),
];

/// Returns a row for each measured goal: its name, its bounds, and the values of `standalone` and the split.
pub fn rows(results: &Results) -> Vec<Vec<String>> {
    let row = |&(name, figure, divisor, bound): &(&str, Figure, Divisor, Bound)| {
        let (words, limits, meets): (_, _, fn(&f64, &f64) -> bool) = match bound {
            AtLeast(standalone, split) => ("at least", [standalone, split], f64::ge),
            AtMost(standalone, split) => ("at most", [standalone, split], f64::le),
        };
        let cell = |contender, limit| {
            let value = results.median(figure, contender)? / divisor.of(results, figure, contender)?;
            Some(if meets(&value, &limit) { round(value) } else { format!("**{}, missed**", round(value)) })
        };
        let wanted = format!("{words} {}, {}", limits[0], limits[1]);
        Some(vec![name.into(), wanted, cell(Standalone, limits[0])?, cell(Split, limits[1]).unwrap_or_default()])
    };
    GOALS.iter().filter_map(row).collect()
}

impl Divisor {
    fn of(self, results: &Results, figure: Figure, contender: Contender) -> Option<f64> {
        match self {
            Self::One => Some(1.0),
            Self::Peer(peer) => results.median(figure, peer),
            Self::Own(other) => results.median(other, contender),
            Self::BetterUpstream => {
                [Upstream, UpstreamTuned].into_iter().filter_map(|peer| results.median(figure, peer)).reduce(f64::min)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bench::measure::Measure;

    #[test]
    fn a_goal_is_judged_against_the_harder_peer_and_only_if_measured() {
        let mut results = Results::default();
        for (contender, creates, cpu) in [(Standalone, 45.0, 3.0), (UpstreamTuned, 15.0, 10.0), (Upstream, 0.5, 30.0)] {
            results.add(contender, Measure::Burst, Ok(vec![(Creates, Some(creates)), (Cpu, Some(cpu))]));
        }
        let rows: Vec<_> = rows(&results).iter().map(|row| row.join("|")).collect();
        assert_eq!(
            rows,
            [
                "Creates, against tuned upstream|at least 2, 1|3|",
                "Creates, against default upstream|at least 20, 20|90|",
                "CPU, against upstream|at most 0.2, 0.3|**0.3, missed**|",
            ]
        );
    }
}
