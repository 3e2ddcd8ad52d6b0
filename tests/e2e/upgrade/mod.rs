//! Upgrades from the first release, and rollbacks to it. The ignored tests need its binary: run `make upgrade-test`.

mod fixtures;
mod workload;

use std::env;
use std::path::PathBuf;

use testbed::{Role, World};

use self::workload::{Deployment, Workload};
use crate::common::BINARY;

const STANDALONE: &[Role] = &[Role::Standalone];
const SPLIT: &[Role] = &[Role::Controller, Role::Sidecar];

fn current(roles: &'static [Role]) -> Deployment {
    Deployment { binary: BINARY.into(), roles }
}

fn release(roles: &'static [Role]) -> Deployment {
    let binary = env::var_os("RELEASE_BIN").expect("RELEASE_BIN names the release's binary: run `make upgrade-test`");
    Deployment { binary: PathBuf::from(binary), roles }
}

/// Has the current binary finish, restore and delete everything that `leave` puts into the cluster and the storage.
fn upgrade(roles: &'static [Role], leave: impl FnOnce(&Workload)) {
    let world = World::alone();
    let old = Workload::new(&world, "old", roles);
    leave(&old);
    old.finish(&current(roles));
    old.restore();
    old.delete();
    world.nothing_left();
}

/// The release gets back its own objects as the current binary finished them, and new ones that are still in flight.
fn roll_back(roles: &'static [Role]) {
    let world = World::alone();
    let (old, new) = (Workload::new(&world, "old", roles), Workload::new(&world, "new", roles));
    old.leave_in_flight(&release(roles));
    old.finish(&current(roles)).iter().for_each(|program| program.kill());
    new.leave_in_flight(&current(roles));
    new.finish(&release(roles));
    for workload in [old, new] {
        workload.restore();
        workload.delete();
    }
    world.nothing_left();
}

#[test]
fn what_the_released_standalone_stored_is_finished_restored_and_deleted() {
    upgrade(STANDALONE, |old| fixtures::load(old.world, "standalone"));
}

#[test]
fn what_the_released_split_stored_is_finished_restored_and_deleted() {
    upgrade(SPLIT, |old| fixtures::load(old.world, "split"));
}

#[test]
#[ignore = "needs the release's binary"]
fn standalone_takes_over_from_the_release() {
    upgrade(STANDALONE, |old| {
        old.leave_in_flight(&release(STANDALONE));
        fixtures::save_if_asked(old.world, "standalone");
    });
}

#[test]
#[ignore = "needs the release's binary"]
fn the_split_takes_over_from_the_release() {
    upgrade(SPLIT, |old| {
        old.leave_in_flight(&release(SPLIT));
        fixtures::save_if_asked(old.world, "split");
    });
}

#[test]
#[ignore = "needs the release's binary"]
fn the_release_takes_over_again_from_standalone() {
    roll_back(STANDALONE);
}

#[test]
#[ignore = "needs the release's binary"]
fn the_release_takes_over_again_from_the_split() {
    roll_back(SPLIT);
}
