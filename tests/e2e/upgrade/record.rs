//! Records the fixtures of a release, with `RELEASE` set to a folder that has its programs:
//!
//! `RELEASE=FOLDER cargo test --workspace --test e2e -- --ignored upgrade::record`
//!
//! The files appear in that folder.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use serde_json::{Value, json};
use testbed::{Kind, Output, Role, World, until};

use super::workload::{Deployment, Workload};
use super::{STANDALONE, fixtures, operator_world};
use crate::common::annotate;

fn release(file: &str) -> PathBuf {
    PathBuf::from(env::var_os("RELEASE").expect("RELEASE names the folder of the release's programs")).join(file)
}

#[test]
#[ignore = "records fixtures, and needs the programs of a release"]
fn snapshots_in_flight_and_an_export() {
    let world = World::alone();
    Workload::new(&world, STANDALONE).leave_in_flight(&Deployment { binary: release("snapwarden"), roles: STANDALONE });
    fixtures::save(&world, &release("standalone.json"));
    let mut export = Command::new(release("kubectl-volumesnapshot"));
    export.args(["export", "vs/old-ready", "vgs/old-ready"]).env("KUBECONFIG", world.kubeconfig());
    fs::write(release("export.yaml"), Output::of(&mut export).success()).unwrap();
}

#[test]
#[ignore = "records fixtures, and needs the programs of a release"]
fn schedules_and_a_rollback_in_mid_swap() {
    let world = operator_world();
    let programs =
        Deployment { binary: release("snapwarden"), roles: &[Role::Standalone, Role::Operator] }.start(&world, &[]);
    world.default_class(Kind::Class, "gold");
    world.default_class(Kind::GroupClass, "gold");
    let class = world.storage_class("disk", json!({}));
    for (name, labels) in [("data", json!({"tier": "gold"})), ("logs", json!({"app": "logs"}))] {
        let pvc = json!({"metadata": {"labels": labels}, "spec": {"storageClassName": class}});
        world.pvc_with(
            name,
            pvc,
            json!({"spec": {"storageClassName": class, "persistentVolumeReclaimPolicy": "Delete"}}),
        );
    }
    world.snapshot("monday", "data", None);
    world.ready(Kind::Snapshot, "monday");

    let spec =
        json!({"schedule": "0 0 29 2 *", "selector": {"matchLabels": {"app": "logs"}}, "retention": {"last": 2}});
    run_twice(&world, Kind::Schedule, "hourly", spec.clone());
    let everywhere = json!({"mode": "Group", "namespaceSelector": {}});
    run_twice(&world, Kind::ClusterSchedule, &world.scoped("nightly"), testbed::merged(spec, everywhere));

    // A finalizer holds the rollback at the deletion of the old PVC, until the operator is dead.
    world.start_provisioner();
    world.patch(Kind::Pvc, "data", json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    world.create(Kind::Rollback, "undo", json!({"spec": {"volumeSnapshotName": "monday"}}));
    world.wait(Kind::Rollback, "undo", "waits for the PVC", |it| it["status"].to_string().contains("example.com/hold"));
    programs.iter().for_each(|program| program.kill());
    world.patch(Kind::Pvc, "data", json!({"metadata": {"finalizers": null}}));
    until("only the other PVC is left", || world.list(Kind::Pvc).len() == 1);
    fixtures::save(&world, &release("operator.json"));
}

fn run_twice(world: &World, kind: Kind, name: &str, spec: Value) {
    world.create(kind, name, json!({"spec": spec}));
    for request in ["first", "second"] {
        annotate(world, kind, name, "snapwarden.io/run", request);
        world.wait(kind, name, "has run", |schedule| {
            let status = &schedule["status"];
            status["lastRunRequest"] == request && status["lastSuccessfulTime"] == status["lastScheduleTime"]
        });
    }
}
