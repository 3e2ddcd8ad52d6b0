//! The moves of a rollback's run, and the script of each seed. A `u8` that picks one of several things wraps around.

use fastrand::Rng;
use snapwarden_model::{Family, Kind};

use crate::script::RequestFault;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Move {
    /// Runs up to this many steps. In a step the watches catch up, and then the operator's oldest request is served.
    /// If there is none, one of Kubernetes' controllers writes, or else time passes.
    Run(u8),
    /// Runs until the rollback has reached a stage, if it does.
    RunUntil(Stage),
    /// Serves one of the operator's requests out of turn, and lets no watch catch up.
    Serve(u8),
    /// Kubernetes' controllers make up to this many writes, while the operator's requests wait.
    Reconcile(u8),
    /// Time passes until the next timer.
    Wait,
    User(Act),

    /// The operator's next request suffers this fault.
    FailRequest(RequestFault),
    /// A request that the operator has given up on takes effect.
    ApplyLate(u8),
    /// The operator dies and starts again. Its requests in flight may still take effect.
    Crash,
    /// One of the operator's watches delivers nothing for five seconds.
    Stall(Kind),
    StallBinder(Kind),
    Relist(Kind),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    /// The operator's next request reserves the new PV for `data`.
    Reservation,
    /// Its next request deletes the old PVC `data`.
    Deletion,
    /// That PVC is gone.
    Gap,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Act {
    /// Rolls `data` back to its snapshot.
    RollBack,
    /// Likewise, with a timeout of three seconds.
    RollBackInAHurry,
    /// Rolls `data` and `wal` back to their group snapshot.
    RollBackGroup,
    /// Moves the volume of another PVC to `data`.
    RollBackFromPvc(u8),
    DeleteRollback(u8),
    /// Deletes a rollback and removes its finalizer.
    ForceDeleteRollback(u8),
    /// A tenant overwrites the status of every rollback.
    ForgeStatus(u8),
    /// A tenant puts a rollback's label and annotation on a PVC, or removes them.
    ForgeMetadata(u8),
    /// A tenant of another namespace makes a PVC that names one of the PVs, and a rollback from that PVC.
    ClaimFromOtherNamespace(u8),
    /// A StatefulSet or a GitOps tool makes `data` or `wal`, if it is missing.
    MakePvc(u8),
    DeletePvc(u8),
    /// Starts or stops the pod that uses `data` or `wal`.
    TogglePod(u8),
    /// The quota has no room for another PVC, or has room again.
    ToggleQuota,
    /// The storage loses one of the snapshots, so that its restore fails.
    LoseSnapshot(u8),
    /// An admin gives the PV of `data` the reclaim policy `Retain`, unless a rollback has begun.
    Retain,
}

pub const DISTURBANCES: [fn(u8) -> Move; 24] = [
    |_| Move::Crash,
    |_| Move::Wait,
    |_| Move::FailRequest(RequestFault::Request),
    |_| Move::FailRequest(RequestFault::LateRequest),
    |_| Move::FailRequest(RequestFault::Reply),
    |_| Move::FailRequest(RequestFault::SlowReply),
    |n| Move::Stall(kind(n)),
    |n| Move::Relist(kind(n)),
    |_| Move::StallBinder(Kind::Pv),
    |_| Move::StallBinder(Kind::Pvc),
    |_| Move::User(Act::RollBack),
    |_| Move::User(Act::RollBackGroup),
    |n| Move::User(Act::RollBackFromPvc(n)),
    |n| Move::User(Act::DeleteRollback(n)),
    |n| Move::User(Act::ForceDeleteRollback(n)),
    |n| Move::User(Act::ForgeStatus(n)),
    |n| Move::User(Act::ForgeMetadata(n)),
    |n| Move::User(Act::ClaimFromOtherNamespace(n)),
    |n| Move::User(Act::MakePvc(n)),
    |_| Move::User(Act::MakePvc(0)),
    |n| Move::User(Act::DeletePvc(n)),
    |n| Move::User(Act::TogglePod(n)),
    |_| Move::User(Act::ToggleQuota),
    |n| Move::User(Act::LoseSnapshot(n)),
];

/// Each seed uses a few kinds of disturbance often, from a random point of the rollback on.
pub fn of_seed(seed: u64) -> Vec<Move> {
    let rng = &mut Rng::with_seed(seed);
    let disturbances = rng.choose_multiple(DISTURBANCES, 5);
    let mut moves = match rng.u8(..8) {
        0 => vec![Move::User(Act::Retain)],
        1 => vec![Move::User(Act::DeletePvc(0)), Move::Run(10)],
        _ => Vec::new(),
    };
    let openings = [Act::RollBack, Act::RollBackInAHurry, Act::RollBackGroup, Act::RollBackFromPvc(0)];
    moves.push(Move::User(rng.choice(openings).unwrap()));
    moves.extend(prelude(rng));
    for _ in 0..rng.u8(8..48) {
        moves.push(match rng.u8(..16) {
            0..6 => Move::Run(rng.u8(1..8)),
            6 => Move::Serve(rng.u8(..4)),
            7..9 => Move::Reconcile(rng.u8(1..8)),
            9 => Move::ApplyLate(rng.u8(..4)),
            _ => rng.choice(&disturbances).unwrap()(rng.u8(..16)),
        });
    }
    moves
}

/// Some seeds begin in a window that is only a few steps long, and that random moves seldom hit.
fn prelude(rng: &mut Rng) -> Vec<Move> {
    use Act::*;
    use Move::*;
    use Stage::*;
    let (some_steps, stall) = (Run(rng.u8(..16)), Stall(kind(rng.u8(..))));
    match rng.u8(..12) {
        0 => vec![RunUntil(Reservation), StallBinder(Kind::Pv), RunUntil(Gap), User(MakePvc(0)), Reconcile(4)],
        1 => vec![RunUntil(Reservation), User(ForgeStatus(0)), some_steps, User(ForgeStatus(3))],
        2 => vec![RunUntil(Reservation), some_steps, User(TogglePod(0))],
        3 => vec![RunUntil(Deletion), StallBinder(Kind::Pvc), Crash, User(DeleteRollback(0)), some_steps, ApplyLate(0)],
        4 => vec![RunUntil(Deletion), stall, FailRequest(RequestFault::Reply), User(DeleteRollback(0)), some_steps],
        5 => vec![RunUntil(Gap)],
        _ => vec![Run(rng.u8(..90))],
    }
}

fn kind(number: u8) -> Kind {
    [Kind::Pvc, Kind::Pv, Kind::Rollback, Kind::Snapshot(Family::Single)][usize::from(number % 4)]
}
