//! Cases that once broke a promise, as the simulator shrank them.

use snapwarden::api::Family::*;
use snapwarden::api::Kind;

use crate::script::Act::*;
use crate::script::Case;
use crate::script::Loss;
use crate::script::Mishap::*;
use crate::script::Move::{self, *};
use crate::script::Trait::{self, *};
use crate::search::examine;

#[track_caller]
fn holds(traits: &[Trait], moves: &[Move]) {
    if let Err(report) = examine(&Case { traits: traits.into(), moves: moves.into() }) {
        panic!("{report}");
    }
}

#[test]
fn a_claim_is_not_held_and_freed_in_turns_while_the_secret_and_the_driver_are_both_away() {
    let class = User(ToggleClass(Single));
    holds(&[Secrets], &[User(Take(1)), Show(2), User(ToggleSecret), class, RestartDriver, class]);
}

#[test]
fn a_secret_that_goes_missing_again_replaces_the_error_of_the_call_between() {
    let secret = User(ToggleSecret);
    let (missing, back) =
        ([User(Take(3)), secret, Run(3), Stall(0, Kind::Content(Single)), Run(4)], [secret, Spoil(Hangup), Run(3)]);
    holds(&[Split, Secrets], &[&missing[..], &back, &[secret, Run(3)]].concat());
}

#[test]
fn an_old_failure_does_not_replace_the_error_of_a_secret_that_has_gone_since() {
    holds(&[Secrets], &[User(Take(6)), Run(4), RestartDriver, User(ToggleSecret), Lose(Loss::Reply), Run(2)]);
}

#[test]
fn the_late_write_of_a_dead_process_does_not_hide_an_error_that_its_successor_found_in_place() {
    let secret = User(ToggleSecret);
    let (missing, back) = ([User(Take(5)), Run(9), secret, Run(4)], [secret, Spoil(Hangup), Run(8)]);
    holds(&[Secrets, SlowDriver], &[&missing[..], &back, &[Crash(0), secret]].concat());
}

#[test]
fn a_conflict_on_a_content_undoes_what_was_confirmed_of_it() {
    let polling = [User(Take(7)), Run(5), Serve(3), Serve(3), Twin(0), Serve(1), Run(1)];
    let ending = [Stall(2, Kind::Content(Single)), Run(7), User(EndBackup(3)), User(FlipPolicy(3))];
    holds(&[Secrets, SlowDriver], &[&polling[..], &ending].concat());
}
