//! `--before` and `--after`. Each hook appends a line to a file, so the file shows what ran, and in which order.

use std::fs;
use std::io::{self, Read};
use std::process::Command;

use serde_json::json;
use testbed::csi::CreateSnapshotResponse;
use testbed::{Code, Fault, Kind, Method, Output, Program, World, until};

use super::{TENANT, db_pvc, document, says, with_snapshot};

const FREEZE: &str = "echo freeze >>hooks";
const THAW: &str = "echo thaw >>hooks";
const SINGLE: &str = "volumesnapshot db --pvc data";

/// The tests themselves may run under `nohup`, which the plugin would inherit.
fn command(world: &World, line: &str, before: &str, after: &str) -> Command {
    command_under(&["env", "--default-signal=HUP"], world, line, before, after)
}

/// `wrapper` is a program, with its arguments, that starts kubectl.
fn command_under(wrapper: &[&str], world: &World, line: &str, before: &str, after: &str) -> Command {
    fs::write(world.folder().join("hooks"), "").unwrap();
    let (kubectl, mut command) = (world.cluster.kubectl_command(&world.kubeconfig()), Command::new(wrapper[0]));
    for (name, value) in kubectl.get_envs() {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    command
        .args(&wrapper[1..])
        .arg(kubectl.get_program())
        .current_dir(world.folder())
        .arg("create")
        .args(line.split(' '))
        .args(["--before", before, "--after", after]);
    command
}

fn create(world: &World, line: &str, before: &str, after: &str) -> Output {
    Output::of(&mut command(world, line, before, after))
}

fn ran(world: &World) -> String {
    fs::read_to_string(world.folder().join("hooks")).unwrap().split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Starts the command, and returns while the driver is working on the cut.
fn stalled(world: &World, after: &str) -> Program {
    world.driver.forget_calls();
    world.driver.inject(Method::CreateSnapshot, Fault::stall());
    let program = world.run(command(world, SINGLE, FREEZE, after));
    world.driver.called(Method::CreateSnapshot, 1);
    program
}

/// Lets the driver go on, and waits until only the snapshot that every test starts with is left.
#[track_caller]
fn no_late_cut_is_kept(world: &World) {
    world.driver.heal(Method::CreateSnapshot);
    world.gone(Kind::Snapshot, "db");
    until("the late cut is deleted", || world.driver.snapshots().len() == 1);
}

#[test]
fn the_thaw_follows_the_cut_and_does_not_wait_for_readiness() {
    let world = with_snapshot(&[]);
    db_pvc(&world, "wal");
    world.driver.set(|driver| driver.slow = true);
    for (kind, line) in [(Kind::Snapshot, SINGLE), (Kind::Group, "volumegroupsnapshot db -l app=db")] {
        let resource = line.split(' ').next().unwrap();
        let look = |field| {
            format!(
                "'{}' get {resource} db --ignore-not-found -o jsonpath={{{field}}}",
                testbed::tool("kubectl").display()
            )
        };
        let before = format!("echo noise; {} >>hooks; {FREEZE}", look(".metadata.name"));
        let after = format!("test -n \"$({})\" && {THAW}", look(".status.creationTime"));
        let printed = document(create(&world, &format!("{line} -o json"), &before, &after));
        assert_eq!(ran(&world), "freeze thaw");
        assert_eq!(printed["metadata"]["name"], "db");
        assert_eq!(world.get(kind, "db")["status"]["readyToUse"], false);
    }

    let program = world.run(command(&world, "volumesnapshot late --pvc data --wait", FREEZE, THAW));
    program.logs("cut at");
    assert_eq!(ran(&world), "freeze thaw");
    program.signal("INT");
    assert_eq!(program.exited().code(), Some(1));
    world.driver.finish();
    world.ready(Kind::Snapshot, "late");
}

#[test]
fn a_failed_freeze_makes_no_snapshot_and_is_thawed() {
    let world = World::new();
    says(
        &create(&world, SINGLE, &format!("{FREEZE}; exit 3"), THAW).failure(),
        &["--before failed", "3", "No snapshot"],
    );
    assert_eq!(ran(&world), "freeze thaw");
    assert!(world.list(Kind::Snapshot).is_empty());
}

#[test]
fn an_error_or_a_timeout_thaws_and_deletes_the_snapshot() {
    let world = with_snapshot(&[]);
    world.driver.inject(Method::CreateSnapshot, Fault::fail(Code::Unavailable, "pool is busy"));
    says(&create(&world, SINGLE, FREEZE, THAW).failure(), &["pool is busy", "has been deleted"]);
    assert_eq!(ran(&world), "freeze thaw");
    no_late_cut_is_kept(&world);

    world.driver.inject(Method::CreateSnapshot, Fault::stall());
    let error = create(&world, &format!("{SINGLE} --timeout 3s"), FREEZE, THAW).failure();
    says(&error, &["timed out after 3s", "has been deleted"]);
    assert_eq!(ran(&world), "freeze thaw");
    no_late_cut_is_kept(&world);
}

#[test]
fn a_signal_thaws_and_deletes_the_snapshot_and_a_second_one_spares_the_thaw() {
    let world = with_snapshot(&[]);
    for signal in ["INT", "TERM", "HUP", "TSTP"] {
        let gate = format!("gate-{signal}");
        let program = stalled(&world, &format!("echo begun; until test -e {gate}; do sleep 0.05; done; {THAW}"));
        program.signal(signal);
        program.logs("begun");
        program.signal(signal);
        program.logs("waiting for --after");
        fs::write(world.folder().join(gate), "").unwrap();
        assert_eq!(program.exited().code(), Some(1));
        assert_eq!(ran(&world), "freeze thaw");
        no_late_cut_is_kept(&world);
    }
}

#[test]
fn an_interrupted_freeze_is_ended_before_the_thaw() {
    let world = World::new();
    // A child that ignores SIGTERM, and would freeze once it sees the thaw.
    let before = format!(
        "(trap '' TERM; echo begun; for i in $(seq 600); do grep -q thaw hooks && break; sleep 0.05; done; {FREEZE}) & wait"
    );
    for signal in ["INT", "TERM", "HUP", "KILL"] {
        let program = world.run(command(&world, SINGLE, &before, &format!("{THAW}; sleep 0.3; echo end >>hooks")));
        program.logs("begun");
        program.signal(signal);
        assert!(!program.exited().success());
        until("--after has ended", || ran(&world).contains("end"));
        assert_eq!(ran(&world), "thaw end", "{signal}");
    }
    assert!(world.list(Kind::Snapshot).is_empty());
}

#[test]
fn a_session_that_the_freeze_leaves_in_the_background_lasts_until_the_thaw() {
    let world = with_snapshot(&[]);
    let session = "for i in $(seq 1200); do grep -q thaw hooks && break; sleep 0.05; done; echo unlock >>hooks";
    create(&world, SINGLE, &format!("{FREEZE}; ({session}) &"), THAW).success();
    until("the session ends", || ran(&world) == "freeze thaw unlock");
}

#[test]
fn a_crash_of_the_plugin_still_thaws() {
    let world = with_snapshot(&[]);
    stalled(&world, THAW).kill();
    until("--after runs", || ran(&world) == "freeze thaw");
}

#[test]
fn the_thaw_runs_although_its_output_has_no_reader_or_one_that_goes_halfway() {
    let world = with_snapshot(&[]);
    for (name, bytes_read) in [("none", 0), ("some", 100)] {
        let (mut reader, writer) = io::pipe().unwrap();
        let after = format!("echo out && echo error >&2 && seq 100000 && {THAW}");
        let mut command = command(&world, &format!("volumesnapshot {name} --pvc data"), FREEZE, &after);
        let mut plugin = command.stdout(writer.try_clone().unwrap()).stderr(writer).spawn().unwrap();
        drop(command);
        reader.read_exact(&mut vec![0; bytes_read]).unwrap();
        drop(reader);
        assert!(plugin.wait().unwrap().success());
        assert_eq!(ran(&world), "freeze thaw");
    }
}

#[test]
fn under_nohup_a_hangup_interrupts_nothing() {
    let world = with_snapshot(&[]);
    let before = format!("echo begun; until test -e gate; do sleep 0.05; done; {FREEZE}");
    let program = world.run(command_under(&["nohup"], &world, SINGLE, &before, THAW));
    program.logs("begun");
    program.signal("HUP");
    fs::write(world.folder().join("gate"), "").unwrap();
    assert!(program.exited().success(), "{}", program.log());
    assert_eq!(ran(&world), "freeze thaw");
}

#[test]
fn a_command_that_asks_the_terminal_for_a_password_is_refused_and_does_not_hang() {
    let world = with_snapshot(&[]);
    let ask = |then: &str| format!("(read -r password </dev/tty) || {then}");
    // `script` gives the plugin a terminal. It passes no arguments on, so these go through a file.
    let on_terminal = r#"printf "'%s' " "$@" >line; exec script --quiet --return --command 'sh line' /dev/null"#;
    let program = world.run(command_under(&["sh", "-c", on_terminal, "sh"], &world, SINGLE, &ask(FREEZE), &ask(THAW)));
    assert!(program.exited().success(), "{}", program.log());
    assert_eq!(ran(&world), "freeze thaw");
}

#[test]
fn the_thaw_waits_for_a_driver_that_accepts_the_call_and_cuts_later() {
    let world = with_snapshot(&[]);
    world.driver.set(|driver| driver.slow = true);
    world.driver.tamper(|reply: &mut CreateSnapshotResponse| reply.snapshot.as_mut().unwrap().creation_time = None);
    world.driver.forget_calls();
    let program = world.run(command(&world, SINGLE, FREEZE, THAW));
    world.driver.called(Method::CreateSnapshot, 3);
    assert_eq!(
        (ran(&world), &world.get(Kind::Snapshot, "db")["status"]["creationTime"]),
        ("freeze".into(), &json!(null))
    );
    says(&world.kubectl(&["volumesnapshot", "why", "db"]).success(), &["Waits for (Cut)"]);
    world.driver.finish();
    assert!(program.exited().success());
    assert_eq!(ran(&world), "freeze thaw");
    assert!(world.ready(Kind::Snapshot, "db")["status"]["creationTime"].is_string());
}

#[test]
fn a_failed_thaw_fails_the_command_and_keeps_the_snapshot() {
    let world = with_snapshot(&[]);
    says(&create(&world, SINGLE, FREEZE, "exit 4").failure(), &["--after failed", "is kept"]);
    world.ready(Kind::Snapshot, "db");
}

#[test]
fn nothing_is_frozen_for_a_request_that_cannot_work_and_only_our_own_snapshot_is_deleted() {
    let world = with_snapshot(&[]);
    says(&create(&world, "volumesnapshot snap --pvc data", FREEZE, THAW).failure(), &["already exists"]);
    assert_eq!(ran(&world), "");
    create(&world, &format!("{SINGLE} --dry-run=server"), FREEZE, THAW).success();
    assert_eq!(ran(&world), "");
    assert_eq!(create(&world, SINGLE, " \r\n", THAW).code, Some(2));
    assert_eq!(create(&world, "volumesnapshot db --from-content old", FREEZE, THAW).code, Some(2));

    let rival = format!("'{}' create {SINGLE}", testbed::tool("kubectl").display());
    says(&create(&world, SINGLE, &rival, THAW).failure(), &["already exists", "No snapshot was made"]);
    assert_eq!(world.ready(Kind::Snapshot, "db")["metadata"]["deletionTimestamp"], json!(null));
}

#[test]
fn a_user_who_may_not_delete_is_told_to_have_it_done() {
    let world = with_snapshot(&[]);
    let arguments = ["create", "volumesnapshot", "db", "--pvc", "typo", "--after", "true"];
    says(&world.kubectl_as(&world.tenant(TENANT), &arguments).failure(), &["ClaimMissing", "delete it yourself"]);
}
