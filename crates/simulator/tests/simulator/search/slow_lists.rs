//! Builds a case from a seed in which processes restart among lists that take long, so that new snapshots go ahead.

use fastrand::Rng;

use super::random;
use crate::script::{Act, Case, Move, Setup};

pub fn case(seed: u64) -> Case {
    let rng = &mut Rng::with_seed(seed);
    let Case { mut setup, mut moves } = random::case_of_snapshots(rng);
    setup.extend((rng.u8(..4) > 0).then_some(Setup::PunctualDriver));
    for _ in 0..rng.u8(1..4) {
        let restart = |rng: &mut Rng, process: u8| Move::ListSlowly(process, rng.u8(..4), rng.u8(..12));
        let mut added = vec![restart(rng, 0)];
        added.extend((setup.contains(&Setup::Split) && rng.bool()).then(|| restart(rng, 1)));
        added.insert(rng.usize(..=1), Move::User(Act::TakeSnapshot(rng.u8(..16))));
        added.push(Move::Run(rng.u8(..16)));
        let at = rng.usize(..=moves.len());
        moves.splice(at..at, added);
    }
    Case { setup, moves }
}
