//! Cases that once broke a promise, as the simulator shrank them.

use snapwarden::api::Family::*;

use crate::script::Act::*;
use crate::script::Case;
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
    holds(&[Split, Secrets], &[secret, User(Take(0)), Settle, secret, Spoil(Hangup), Run(5), secret]);
}
