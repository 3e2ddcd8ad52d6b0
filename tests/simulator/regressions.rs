//! Cases that once broke a promise, as the simulator shrank them.

use snapwarden::api::Family::*;
use snapwarden::api::Kind;
use tonic::Code;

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

#[test]
fn a_snapshot_says_so_when_only_a_foreign_finalizer_keeps_its_abandoned_content() {
    let abandon = [User(ToggleFinalizer(1)), User(DeleteContent(1)), User(Abandon(6))];
    for opening in [Import(7), Take(7)] {
        for steps in 0..12 {
            holds(&[SlowDriver], &[&[User(opening), Run(steps)][..], &abandon].concat());
        }
    }
}

#[test]
fn a_group_does_not_turn_ready_without_a_member_that_the_cache_has_lost_sight_of() {
    let contents = Kind::Content(Single);
    let late_listing = [User(TakeGroup(7)), Stall(0, contents), Relist(1, contents)];
    holds(&[Groups], &[&late_listing[..], &[Run(17), User(ToggleFinalizer(1))]].concat());
}

#[test]
fn a_group_that_turns_ready_loses_the_error_that_a_stale_replica_kept_writing() {
    let rivals = [User(TakeGroup(5)), Twin(3), Show(0), Serve(2), User(Delete(6)), User(TakeGroup(5))];
    let stale = [Spoil(After(Code::NotFound)), Run(16), Stall(1, Kind::Content(Group)), Run(17), Twin(3)];
    holds(&[Groups], &[&rivals[..], &stale].concat());
}

#[test]
fn a_member_that_is_made_after_its_group_has_turned_ready_says_that_its_content_is_lost() {
    let cut = [Twin(0), Stall(1, Kind::Snapshot(Group)), User(TakeGroup(0)), Spoil(Hangup), Run(11), Serve(3), Run(8)];
    let late = [Lose(Loss::Request), Twin(2), User(DeleteContent(3)), Lose(Loss::LateRequest), Run(3)];
    holds(&[Groups], &[&cut[..], &late].concat());
}

#[test]
fn a_group_waits_for_a_restore_from_an_imported_member_that_is_not_seen_to_have_joined() {
    let restoring = [Twin(0), User(ImportGroup(2)), User(RestoreUnheld(0))];
    holds(&[Groups], &[&restoring[..], &[Stall(0, Kind::Snapshot(Single)), Run(17), User(Delete(1))]].concat());
}
