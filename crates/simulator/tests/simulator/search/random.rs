//! Builds a case from a seed.
//!
//! Each seed uses only a few kinds of action and fault, and uses them often. That finds a bug which needs the same two
//! things to happen three times far sooner than an even mix of everything would.

use fastrand::Rng;
use snapwarden_model::{Family, Kind};

use super::operator;
use crate::model::layout::Layout;
use crate::script::{Act, CallFault, Case, Move, RequestFault, Setup, codes, raced_deletion};

pub type MoveGenerator = fn(&mut Rng) -> Move;

/// Each setup with its probability, in percent.
pub const SETUPS: [(Setup, u8); 16] = [
    (Setup::Split, 35),
    (Setup::Groups, 25),
    (Setup::Drills, 30),
    (Setup::DrillingClass, 60),
    (Setup::RetainingClass, 15),
    (Setup::Secrets, 30),
    (Setup::SlowDriver, 25),
    (Setup::NoListSnapshots, 15),
    (Setup::OneCreateAttempt, 15),
    (Setup::FewWorkers, 15),
    (Setup::TwoNamespaces, 25),
    (Setup::TwoDrivers, 12),
    (Setup::PerNode, 12),
    (Setup::PinningClass, 10),
    (Setup::RespellingDriver, 15),
    (Setup::RetainingStorageClass, 5),
];

pub const FAULTS: [MoveGenerator; 18] = [
    |rng| Move::FailRequest(rng.choice([RequestFault::Request, RequestFault::LateRequest]).unwrap()),
    |_| Move::FailRequest(RequestFault::Reply),
    |_| Move::FailRequest(RequestFault::SlowReply),
    |rng| Move::FailCall(CallFault::Before(code(rng))),
    |rng| Move::FailCall(CallFault::After(code(rng))),
    |rng| Move::FailCall(rng.choice([CallFault::BrokenConnection, CallFault::Timeout]).unwrap()),
    |rng| Move::Crash(rng.u8(..4)),
    |rng| Move::Reconfigure(rng.u8(..4)),
    |rng| Move::TakeOver(rng.u8(..4), kind(rng), rng.u8(1..8)),
    |rng| Move::ToggleReplica(rng.u8(..4)),
    |rng| Move::Stall(rng.u8(..4), kind(rng)),
    |rng| Move::Stall(rng.u8(..4), Kind::Content(family(rng))),
    |rng| Move::Relist(rng.u8(..4), kind(rng)),
    |rng| rng.choice([Move::RestartDriver, Move::RestartDriver, Move::StopDriver]).unwrap(),
    |rng| Move::FailCall(CallFault::Repeatedly(repeated_code(rng), rng.u8(1..6))),
    |rng| Move::FailCall(CallFault::Forever(repeated_code(rng))),
    |_| Move::FailCall(CallFault::Discard),
    |_| Move::Wait,
];

pub const ACTIONS: [fn(u8) -> Act; 23] = [
    Act::TakeSnapshot,
    Act::Delete,
    Act::DeleteInARace,
    Act::DeleteContent,
    Act::FlipPolicy,
    Act::Abandon,
    Act::Retry,
    |_| Act::ToggleClass(Family::Single),
    Act::TogglePvc,
    |_| Act::ToggleSecret,
    |_| Act::ToggleStorageClass,
    Act::ToggleFinalizer,
    Act::Label,
    Act::AskForDrill,
    Act::ForgeDrill,
    Act::Restore,
    Act::RestoreWithoutFinalizer,
    |_| Act::EndRestore,
    Act::EndBackup,
    Act::Import,
    |_| Act::Expire,
    Act::MoveData,
    Act::Copy,
];

pub const GROUP_ACTIONS: [fn(u8) -> Act; 7] = [
    |_| Act::DeleteGroup,
    Act::TakeGroup,
    Act::ImportGroup,
    |_| Act::DeleteInForeground,
    |_| Act::DeleteOrphaning,
    |_| Act::ToggleClass(Family::Group),
    |_| Act::Detach,
];

/// The operator's work takes more steps, so only every fifth seed has it.
pub fn case(seed: u64) -> Case {
    let rng = &mut Rng::with_seed(seed);
    if seed % 5 == 4 { operator::case(rng) } else { case_of_snapshots(rng) }
}

pub fn setup(rng: &mut Rng, chances: &[(Setup, u8)]) -> Vec<Setup> {
    chances.iter().filter(|(_, percent)| rng.u8(..100) < *percent).map(|(setup, _)| *setup).collect()
}

pub fn case_of_snapshots(rng: &mut Rng) -> Case {
    let setup = setup(rng, &SETUPS);
    let has_groups = setup.contains(&Setup::Groups);
    let faults = rng.choose_multiple(FAULTS, 4);
    let mut acts = rng.choose_multiple(ACTIONS, 3);
    acts.push(Act::Delete);
    acts.extend(rng.choice(GROUP_ACTIONS).filter(|_| has_groups));

    let has_third_pvc = Layout::of(&Case { setup: setup.clone(), moves: Vec::new() }).disks.len() > 2;
    acts.extend(has_third_pvc.then_some(Act::TakeSnapshot as fn(u8) -> Act));
    let across: [fn(u8) -> Act; 3] = [Act::RestoreInOtherNamespace, Act::StuckPvcInOtherNamespace, Act::Copy];
    acts.extend(rng.choice(across).filter(|_| setup.contains(&Setup::TwoNamespaces)));
    acts.extend((setup.contains(&Setup::PerNode) && rng.bool()).then_some(Act::ToggleNode as fn(u8) -> Act));

    let opening = match (has_groups, rng.u8(..8) == 0) {
        (false, false) => Act::TakeSnapshot,
        (false, true) => Act::Import,
        (true, false) => Act::TakeGroup,
        (true, true) => Act::ImportGroup,
    };
    let mut moves = vec![Move::User(opening(rng.u8(..16)))];
    // A group takes about three times as many steps.
    let longest_run = if has_groups { 12 } else { 5 };
    for _ in 0..rng.u8(8..48) {
        moves.push(match rng.u8(..20) {
            0..6 => Move::Run(rng.u8(1..=longest_run)),
            6..8 => Move::Serve(rng.u8(..4)),
            8..10 => Move::Deliver(rng.u8(..4)),
            10 => Move::ApplyLate(rng.u8(..4)),
            11..16 => rng.choice(&faults).unwrap()(rng),
            _ => Move::User(rng.choice(&acts).unwrap()(rng.u8(..16))),
        });
    }
    moves.splice(..0, prelude(rng, &setup));
    Case { setup, moves }
}

/// Some seeds begin in a state that random moves seldom reach, such as a watch that is already behind.
fn prelude(rng: &mut Rng, setup: &[Setup]) -> Vec<Move> {
    let family = if setup.contains(&Setup::Groups) { Family::Group } else { Family::Single };
    let has_second_backend = setup.contains(&Setup::TwoDrivers) || setup.contains(&Setup::PerNode);
    let replica = 1 + u8::from(setup.contains(&Setup::Split)) + u8::from(has_second_backend);
    let pvc = Move::User(Act::TogglePvc(rng.u8(..2)));
    match rng.u8(..24) {
        0 => vec![pvc, Move::CatchUp, Move::Stall(0, Kind::Pvc), pvc],
        1 => vec![Move::ToggleReplica(0), Move::Stall(replica, Kind::Snapshot(family))],
        2 => vec![Move::ToggleReplica(0), Move::Stall(replica, Kind::Content(family))],
        // A copy needs a ready snapshot, and most seeds are over before they have one.
        3..6 => {
            let copies = [Act::TakeSnapshot(rng.u8(..16)), Act::Copy(rng.u8(..16)), Act::Copy(rng.u8(..16))];
            copies.into_iter().flat_map(|act| [Move::User(act), Move::Run(rng.u8(8..16))]).collect()
        }
        6 => {
            let crash = [Move::Run(rng.u8(1..8)), Move::Crash(0)];
            [&[Move::User(Act::TakeSnapshot(rng.u8(..16)))][..], &raced_deletion(Family::Single), &crash].concat()
        }
        _ => Vec::new(),
    }
}

fn code(rng: &mut Rng) -> tonic::Code {
    codes().nth(rng.usize(..16)).unwrap()
}

/// A code that production drivers repeat although the snapshot exists.
fn repeated_code(rng: &mut Rng) -> tonic::Code {
    use tonic::Code::*;
    rng.choice([Internal, Internal, Unknown, Aborted, NotFound, FailedPrecondition, ResourceExhausted]).unwrap()
}

fn family(rng: &mut Rng) -> Family {
    if rng.u8(..4) == 0 { Family::Group } else { Family::Single }
}

fn kind(rng: &mut Rng) -> Kind {
    let family = family(rng);
    let (snapshot, content) = (Kind::Snapshot(family), Kind::Content(family));
    rng.choice([snapshot, snapshot, snapshot, content, content, Kind::Pvc, Kind::Pvc, Kind::Class(family), Kind::Pv])
        .unwrap()
}
