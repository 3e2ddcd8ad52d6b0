//! `--config`, as the kubelet mounts it.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use testbed::{Fault, Kind, Method, Program, Role, World};

use super::{ANY_PORT, SNAPWARDEN, answers, ask_for_snapshot};

/// Writes a new version of the ConfigMap beside the old, and swaps the link.
fn publish(folder: &Path, yaml: &str) {
    let version = tempfile::tempdir_in(folder).unwrap().keep();
    fs::write(version.join("config.yaml"), yaml).unwrap();
    symlink(version, folder.join("..data_tmp")).unwrap();
    fs::rename(folder.join("..data_tmp"), folder.join("..data")).unwrap();
}

fn start(world: &World, yaml: &str) -> Program {
    let file = world.folder().join("config.yaml");
    publish(world.folder(), yaml);
    symlink("..data/config.yaml", &file).unwrap();
    world.start(SNAPWARDEN, Role::Standalone, &[ANY_PORT, "--timeout=1h", &format!("--config={}", file.display())])
}

#[test]
fn a_new_file_governs_new_calls_and_drops_none_in_flight() {
    let world = World::new();
    let program = start(&world, "worker-threads: 1\n");
    world.driver.inject(Method::CreateSnapshot, Fault::stall());
    ask_for_snapshot(&world, "first");
    world.driver.called(Method::CreateSnapshot, 1);

    publish(world.folder(), "worker-threads: 3\ntimeout: 200ms\nlog-level: trace\n");
    program.logs("reloaded the configuration");
    ask_for_snapshot(&world, "second");
    world.error(Kind::Snapshot, "second", "deadline exceeded");
    program.logs("CSI request");

    world.driver.heal(Method::CreateSnapshot);
    world.ready(Kind::Snapshot, "first");
    let (requests, volume) =
        (world.driver.requests::<testbed::csi::CreateSnapshotRequest>(), world.volume_handle("first"));
    assert_eq!(requests.iter().filter(|request| request.source_volume_id == volume).count(), 1);
}

#[test]
fn a_bad_file_leaves_the_last_good_one_in_force() {
    let world = World::new();
    let program = start(&world, "timeout: 200ms\n");
    answers(&program, "/metrics", 200, "snapwarden_config_last_reload_successful 1");
    for (yaml, reason) in [("timeout: 1h\nworkers: 3\n", "line 2"), (&"#".repeat(70_000), "limit of 64 KiB")] {
        publish(world.folder(), yaml);
        program.logs(reason);
        answers(&program, "/metrics", 200, "snapwarden_config_last_reload_successful 0");
    }
    world.driver.inject(Method::CreateSnapshot, Fault::stall());
    ask_for_snapshot(&world, "slow");
    world.error(Kind::Snapshot, "slow", "did not answer in 200ms");
}

#[test]
fn sighup_reloads_a_file_that_has_not_changed() {
    let world = World::new();
    let program = start(&world, "");
    program.logs("connected to the CSI driver");
    program.signal("HUP");
    program.logs("reloaded the configuration");
}

#[test]
fn a_bad_file_at_start_up_ends_the_process() {
    let world = World::new();
    let program = start(&world, "log-level: debug\ntimeout: soon\n");
    assert_eq!(program.exited().code(), Some(1));
    program.logs("line 2");
}
