//! Compares the medians with snapwarden's performance goals.

use super::contender::Contender::{self, *};
use super::figures::Figure::{self, *};
use super::figures::{Results, round};

#[derive(Clone, Copy)]
enum Bound {
    AtLeast(f64),
    AtMost(f64),
    Under(f64),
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
    ("Creates, against the floor", Creates, Divisor::Peer(Floor), Bound::AtLeast(0.9)),
    ("Creates, against tuned upstream", Creates, Divisor::Peer(UpstreamTuned), Bound::AtLeast(2.0)),
    ("Creates, against default upstream", Creates, Divisor::Peer(Upstream), Bound::AtLeast(20.0)),
    ("Deletes, against the floor", Deletes, Divisor::Peer(Floor), Bound::AtLeast(0.9)),
    ("Deletes, against tuned upstream", Deletes, Divisor::Peer(UpstreamTuned), Bound::AtLeast(2.0)),
    ("Deletes, against default upstream", Deletes, Divisor::Peer(Upstream), Bound::AtLeast(20.0)),
    ("One snapshot, against the floor", Latency, Divisor::Peer(Floor), Bound::AtMost(1.25)),
    ("One snapshot, against tuned upstream", Latency, Divisor::Peer(UpstreamTuned), Bound::AtMost(0.5)),
    ("Requests", Requests, Divisor::One, Bound::AtMost(11.0)),
    ("Refused requests", Refused, Divisor::One, Bound::AtMost(0.0)),
    ("CPU, against upstream", Cpu, Divisor::BetterUpstream, Bound::AtMost(0.2)),
    ("Idle memory, against upstream", IdleMemory, Divisor::BetterUpstream, Bound::AtMost(0.25)),
    ("Peak memory, against upstream", PeakMemory, Divisor::BetterUpstream, Bound::AtMost(0.25)),
    ("Writes at a restart", RestartWrites, Divisor::One, Bound::AtMost(0.0)),
    ("Restart, against listing in pages", Restart, Divisor::Own(PagedList), Bound::AtMost(1.5)),
    ("CPU per create, large cluster against small", CpuWhenLarge, Divisor::Own(CpuWhenSmall), Bound::Under(1.2)),
    ("Share ready before another namespace's one (%)", Ahead, Divisor::One, Bound::Under(20.0)),
];

/// Returns a row for each measured goal: its name and bound, standalone's value and verdict, and the split's value.
pub fn rows(results: &Results) -> Vec<Vec<String>> {
    let row = |&(name, figure, divisor, bound): &(&str, Figure, Divisor, Bound)| {
        let value = |contender| Some(results.median(figure, contender)? / divisor.of(results, figure, contender)?);
        let ours = value(Standalone)?;
        let (wanted, met) = match bound {
            Bound::AtLeast(limit) => (format!("at least {limit}"), ours >= limit),
            Bound::AtMost(limit) => (format!("at most {limit}"), ours <= limit),
            Bound::Under(limit) => (format!("under {limit}"), ours < limit),
        };
        let verdict = if met { "yes" } else { "**no**" };
        Some(vec![name.into(), wanted, round(ours), verdict.into(), value(Split).map(round).unwrap_or_default()])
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
                "Creates, against tuned upstream|at least 2|3|yes|",
                "Creates, against default upstream|at least 20|90|yes|",
                "CPU, against upstream|at most 0.2|0.3|**no**|",
            ]
        );
    }
}
