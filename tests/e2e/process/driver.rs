//! Which drivers the process works with.

use testbed::{Driver, Kind, Program, Role, World};

use super::{SNAPWARDEN, ask_for_snapshot, take_snapshot};

#[track_caller]
fn refuses(program: &Program, saying: &str) {
    assert_eq!(program.exited().code(), Some(1));
    assert!(program.log().contains(saying), "{}", program.log());
}

#[test]
fn it_waits_for_a_driver_that_starts_late() {
    let world = World::new();
    world.driver.stop();
    let program = world.start(SNAPWARDEN, Role::Standalone, &[]);
    ask_for_snapshot(&world, "early");
    program.logs("waiting for the CSI driver");
    world.driver.restart();
    world.ready(Kind::Snapshot, "early");
}

#[test]
fn an_incompatible_driver_is_refused_at_start_up() {
    let world = World::new();
    let start = || world.start(SNAPWARDEN, Role::Sidecar, &["--min-driver-version=1.10"]);
    world.driver.set(|settings| settings.version = "v1.9.3".into());
    refuses(&start(), "has version v1.9.3, but --min-driver-version is 1.10");
    world.driver.set(|settings| settings.version = "canary".into());
    refuses(&start(), "which is no version");
    world.driver.set(|settings| (settings.version, settings.snapshots) = ("2".into(), false));
    refuses(&start(), "CREATE_DELETE_SNAPSHOT");
}

#[test]
fn an_upgraded_driver_is_accepted_and_one_rolled_back_too_far_is_not() {
    let world = World::new();
    let program = world.start(SNAPWARDEN, Role::Standalone, &["--min-driver-version=v1.0.0"]);
    take_snapshot(&world, "before");
    world.driver.set(|settings| settings.version = "1.1.0".into());
    world.driver.restart();
    take_snapshot(&world, "after");

    world.driver.set(|settings| settings.version = "1.0.0-rc1".into());
    world.driver.restart();
    refuses(&program, "has version 1.0.0-rc1, but --min-driver-version is v1.0.0");
}

#[test]
fn another_driver_on_the_same_socket_is_refused() {
    let world = World::new();
    let program = world.start(SNAPWARDEN, Role::Sidecar, &[]);
    program.logs("connected to the CSI driver");
    world.driver.stop();
    let _other = Driver::in_memory("other.example.com", world.folder());
    refuses(&program, "is now served by other.example.com");
}
