//! Starting and stopping.

use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::process::Command;

use testbed::{Fault, Kind, Method, Program, Role, World};

use super::{ANY_PORT, SNAPWARDEN, answers, ask_for_snapshot, take_snapshot};

fn with_a_call_in_flight(world: &World) -> Program {
    let program = world.start(SNAPWARDEN, Role::Standalone, &[ANY_PORT]);
    world.driver.inject(Method::CreateSnapshot, Fault::stall());
    ask_for_snapshot(world, "last");
    world.driver.called(Method::CreateSnapshot, 1);
    program
}

#[test]
fn the_name_that_it_is_called_by_gives_its_role() {
    let world = World::alone();
    for (name, role) in [("/csi-snapshotter", Role::Sidecar), ("/snapshot-controller", Role::Controller)] {
        let mut command = Command::new(SNAPWARDEN);
        command.arg0(name).args(world.flags(role));
        world.run(command);
    }
    take_snapshot(&world, "split");
}

#[test]
fn a_bad_flag_is_named_on_stderr() {
    let output = Command::new(SNAPWARDEN).args(["sidecar", "-timeout", "60"]).output().unwrap();
    assert_eq!((output.status.code(), output.stdout.len()), (Some(2), 0));
    assert!(String::from_utf8_lossy(&output.stderr).contains("--timeout"));
}

#[test]
fn a_webhook_without_a_usable_key_pair_ends_at_once() {
    let empty = tempfile::NamedTempFile::new().unwrap();
    let mut command = Command::new(SNAPWARDEN);
    command.arg0("/snapshot-conversion-webhook");
    command.arg("--tls-cert-file").arg(empty.path()).arg("--tls-private-key-file").arg(empty.path());
    let output = command.output().unwrap();
    assert_eq!(output.status.code(), Some(255));
    assert!(String::from_utf8_lossy(&output.stderr).contains("no well-formed PEM certificate"));
}

#[test]
fn the_crds_are_printed_on_stdout() {
    let output = Command::new(SNAPWARDEN).arg("crds").output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty());
    assert_eq!(String::from_utf8_lossy(&output.stdout).matches("kind: CustomResourceDefinition").count(), 6);
}

#[test]
fn a_port_that_is_taken_ends_the_process() {
    let (world, taken) = (World::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let endpoint = format!("--http-endpoint={}", taken.local_addr().unwrap());
    assert_eq!(world.start(SNAPWARDEN, Role::Sidecar, &[&endpoint]).exited().code(), Some(255));
}

#[test]
fn a_controller_that_cannot_list_snapshots_gives_up_and_says_why() {
    let world = World::new();
    let kubeconfig = format!("--kubeconfig={}", world.user(&[]).kubeconfig.display());
    let program = world.start(SNAPWARDEN, Role::Controller, &[&kubeconfig, "--retry-crd-interval-max=5s"]);
    assert_eq!(program.exited().code(), Some(1));
    let log = program.log();
    assert!(log.lines().last().unwrap().contains("is forbidden"), "{log}");
}

#[test]
fn a_broken_kubeconfig_is_refused_without_quoting_its_token() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "users:\n- name: a\n  user:\n    token: hunter2\n   oops: [\n").unwrap();
    let output = Command::new(SNAPWARDEN).args(["controller", "--kubeconfig"]).arg(file.path()).output().unwrap();
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(1) && log.contains("--kubeconfig") && !log.contains("hunter2"), "{log}");
}

#[test]
fn sigterm_lets_a_call_in_flight_finish_and_records_its_result() {
    let world = World::new();
    let program = with_a_call_in_flight(&world);
    program.signal("TERM");
    answers(&program, "/readyz", 503, "shutting down");
    world.driver.heal(Method::CreateSnapshot);
    assert!(program.exited().success());
    let uid = world.get(Kind::Snapshot, "last")["metadata"]["uid"].take();
    let content = world.get(Kind::Content, &format!("snapcontent-{}", uid.as_str().unwrap()));
    assert_eq!(content["status"]["snapshotHandle"], world.driver.snapshots()[0].snapshot_id);
}

#[test]
fn a_call_that_hangs_does_not_delay_the_exit() {
    let world = World::new();
    let program = with_a_call_in_flight(&world);
    program.signal("TERM");
    assert!(program.exited().success());
}

#[test]
fn a_second_signal_ends_the_process_at_once() {
    let world = World::new();
    let program = with_a_call_in_flight(&world);
    program.signal("TERM");
    program.logs("shutting down");
    program.signal("INT");
    assert_eq!(program.exited().code(), Some(1));
}

#[test]
fn sigterm_ends_the_wait_for_the_driver() {
    let world = World::new();
    world.driver.stop();
    let program = world.start(SNAPWARDEN, Role::Sidecar, &[]);
    program.logs("waiting for the CSI driver");
    program.signal("TERM");
    assert!(program.exited().success());
}

#[test]
fn a_gate_for_a_feature_that_we_lack_is_a_warning() {
    let world = World::new();
    let program = world.start(SNAPWARDEN, Role::Standalone, &["--feature-gates=VolumeSnapshotTopology=true"]);
    take_snapshot(&world, "snap");
    let is_warning =
        |line: &str| line.contains("ignoring this feature gate") && line.contains("VolumeSnapshotTopology");
    assert!(program.log().lines().any(is_warning), "{}", program.log());
}
