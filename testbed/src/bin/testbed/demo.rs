//! Takes, restores, rolls back to and deletes one snapshot with kubectl, then runs a schedule, and checks each step.

use std::fs;
use std::io::{IsTerminal, stdout};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use testbed::{Kind, Method, World};

use crate::playground::{PVC, Playground};

const SNAPSHOT: &str = "monday";
const FILE: &str = "ledger.txt";
const OLD: &str = "balance: 100";
const NEW: &str = "balance: 0";
const SCHEDULE: &str = "\
apiVersion: snapwarden.io/v1
kind: SnapshotSchedule
metadata:
  name: nightly
spec:
  schedule: 30 2 * * *
  timeZone: Europe/Berlin
  selector: {matchLabels: {app: ledger}}
  retention: {last: 2}
";

pub fn run() -> Result<()> {
    let playground = Playground::start()?;
    let world = &playground.world;

    step("Write a file into a volume");
    let file = playground.volume_folder(PVC).join(FILE);
    kubectl(world, "get pvc")?;
    write(&file, OLD)?;

    step("Ask for a snapshot. There is no snapshot class yet, so it waits, and says why");
    kubectl(world, &format!("create volumesnapshot {SNAPSHOT} --pvc {PVC}"))?;
    world.error(Kind::Snapshot, SNAPSHOT, "default");
    let why = kubectl(world, &format!("volumesnapshot why {SNAPSHOT}"))?;
    ensure!(why.contains("default") && why.contains(world.driver.name()), "`why` does not name the missing class");
    ensure!(world.driver.snapshots().is_empty(), "a snapshot was taken with no class");

    step("Add a default class. That alone wakes the snapshot");
    fs::write(world.folder().join("class.yaml"), playground.default_class())?;
    println!("$ cat class.yaml\n{}", playground.default_class().trim_end());
    kubectl(world, "apply -f class.yaml")?;
    world.ready(Kind::Snapshot, SNAPSHOT);
    ensure!(kubectl(world, "volumesnapshot list")?.contains(SNAPSHOT), "`list` does not show the snapshot");

    step("Damage the file. The snapshot still has the old bytes");
    write(&file, NEW)?;
    let stored = world.driver.snapshot_folder(&world.snapshot_handle(SNAPSHOT));
    expect_file(&stored.join(FILE), OLD)?;

    step("Prove that the storage can restore it, with a scratch volume that is deleted again");
    kubectl(world, &format!("volumesnapshot verify {SNAPSHOT}"))?;
    ensure!(world.driver.count(Method::CreateVolume) > 0, "the drill made no volume");
    testbed::until("the scratch volume is gone", || world.driver.volumes().len() == 1);

    step("Restore it to a new PVC, and read the old bytes from there");
    kubectl(world, &format!("volumesnapshot restore {SNAPSHOT} --to restored --wait"))?;
    expect_file(&playground.volume_folder("restored").join(FILE), OLD)?;

    step("Roll the damaged PVC back. It keeps its name, and its damaged volume is kept under another");
    kubectl(world, &format!("volumesnapshot rollback {SNAPSHOT} --yes --wait"))?;
    expect_file(&playground.volume_folder(PVC).join(FILE), OLD)?;
    let rollbacks = world.list(Kind::Rollback);
    let previous = rollbacks.first().and_then(|rollback| rollback["status"]["claims"][0]["previous"].as_str());
    let previous = previous.context("the rollback names no PVC with the previous volume")?;
    expect_file(&playground.volume_folder(previous).join(FILE), NEW)?;

    step("Delete the snapshot. Nothing of it is left on the cluster or on the storage");
    kubectl(world, &format!("delete volumesnapshot {SNAPSHOT} --timeout=60s"))?;
    world.nothing_left();
    kubectl(world, "get volumesnapshots,volumesnapshotcontents")?;
    let snapshots_folder = stored.parent().unwrap_or(&stored);
    let left = fs::read_dir(snapshots_folder)?.count();
    println!("$ ls {} | wc -l\n{left}", snapshots_folder.display());
    ensure!(left == 0, "the storage still holds a snapshot");

    run_a_schedule(world)?;

    step("Every step passed. `make playground` keeps such a cluster running for you");
    Ok(())
}

fn run_a_schedule(world: &World) -> Result<()> {
    step("Take a snapshot every night, and keep the last two");
    kubectl(world, &format!("label pvc {PVC} app=ledger"))?;
    fs::write(world.folder().join("schedule.yaml"), SCHEDULE)?;
    print!("$ cat schedule.yaml\n{SCHEDULE}");
    kubectl(world, "apply -f schedule.yaml")?;

    step("Run it three times by hand. The third run prunes the first");
    for request in ["1", "2", "3"] {
        kubectl(world, &format!("annotate snapshotschedule nightly --overwrite snapwarden.io/run={request}"))?;
        world.wait(Kind::Schedule, "nightly", "has run", |schedule| {
            let status = &schedule["status"];
            status["lastRunRequest"] == request && status["lastSuccessfulTime"] == status["lastScheduleTime"]
        });
    }
    testbed::until("two are left", || world.list(Kind::Snapshot).len() == 2 && world.driver.snapshots().len() == 2);
    kubectl(world, "get snapshotschedules")?;
    kubectl(world, "volumesnapshot list")?;
    Ok(())
}

fn step(title: &str) {
    let (bold, plain) = if stdout().is_terminal() { ("\x1b[1m", "\x1b[0m") } else { ("", "") };
    println!("\n{bold}# {title}{plain}");
}

/// Shows the command and all that it prints, and returns its standard output.
fn kubectl(world: &World, arguments: &str) -> Result<String> {
    println!("$ kubectl {arguments}");
    let mut command = world.cluster.kubectl_command(&world.kubeconfig());
    let output = testbed::Output::of(command.args(arguments.split(' ')).current_dir(world.folder()));
    print!("{}{}", output.stderr, output.stdout);
    ensure!(output.code == Some(0), "`kubectl {arguments}` failed");
    Ok(output.stdout)
}

fn write(file: &Path, line: &str) -> Result<()> {
    println!("$ echo '{line}' > {}", file.display());
    Ok(fs::write(file, format!("{line}\n"))?)
}

fn expect_file(file: &Path, line: &str) -> Result<()> {
    let content = fs::read_to_string(file)?;
    print!("$ cat {}\n{content}", file.display());
    ensure!(content.trim_end() == line, "{} should say {line:?}", file.display());
    Ok(())
}
