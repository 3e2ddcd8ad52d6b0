//! The `testbed` program, on counts too small to say anything about speed.

use std::fs;
use std::net::TcpStream;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;
use testbed::{Output, Program, until};

fn bench(folder: &TempDir, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_testbed"));
    command.arg("bench").args(arguments.split(' ')).arg("--out").arg(folder.path()).env_remove("UPSTREAM_BIN");
    command
}

#[test]
fn the_floor_makes_eleven_requests_and_none_is_refused() {
    let out = TempDir::new().unwrap();
    Output::of(&mut bench(&out, "--contenders=floor --measures=requests --runs=1 --burst=3 --deadline=60")).success();

    let results: Value = serde_json::from_slice(&fs::read(out.path().join("results.json")).unwrap()).unwrap();
    assert_eq!(results["runs"], json!({"requests": {"floor": [11.0]}, "refused": {"floor": [0.0]}}));
}

#[test]
fn upstream_without_its_folder_is_refused_at_once() {
    let out = TempDir::new().unwrap();
    assert!(Output::of(&mut bench(&out, "--contenders=upstream")).failure().contains("--upstream-bin"));
}

#[test]
fn a_killed_process_leaves_no_control_plane_and_no_files() {
    let (out, temporary) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let mut command = bench(&out, "--contenders=floor --measures=quiet --runs=1 --burst=2");
    command.env("TMPDIR", temporary.path());
    let program = Program::start(command, &out.path().join("log"));
    let folders = || fs::read_dir(temporary.path()).unwrap().flatten();
    let address = until("an API server listens", || {
        let kubeconfig = fs::read(folders().next()?.path().join("admin.kubeconfig")).ok()?;
        let kubeconfig: Value = serde_json::from_slice(&kubeconfig).ok()?;
        let address = kubeconfig["clusters"][0]["cluster"]["server"].as_str()?.strip_prefix("https://")?;
        TcpStream::connect(address).ok()?.peer_addr().ok()
    });

    program.kill();
    until("the API server has gone", || TcpStream::connect(address).is_err());
    until("its files have gone", || folders().next().is_none());
}

#[test]
fn a_schedule_makes_one_write_for_each_snapshot_and_no_request_between_runs() {
    let mut command = Command::new(env!("CARGO_BIN_EXE_testbed"));
    let table = Output::of(command.args(["bench-schedule", "--pvcs=3", "--pause=1"])).success();
    for row in ["made or pruned | 1 |", "Requests between runs | 0 |"] {
        assert!(table.contains(row), "{table}");
    }
}
