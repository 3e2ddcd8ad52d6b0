//! The plugins, through the real kubectl.

mod conventions;
mod create;
mod hooks;
mod list;
mod restore;
mod verify;
mod why;

use serde_json::{Value, json};
use testbed::{Kind, Output, Role, Rule, User, World};

/// What a team usually has in its own namespace.
const TENANT: &[Rule] = &[
    ("snapshot.storage.k8s.io", "volumesnapshots", "get list create patch"),
    ("groupsnapshot.storage.k8s.io", "volumegroupsnapshots", "get list create"),
    ("", "persistentvolumeclaims", "get list create"),
];

fn start(world: &World, flags: &[&str]) -> testbed::Program {
    world.start(env!("CARGO_BIN_EXE_snapwarden"), Role::Standalone, flags)
}

/// A controller, default classes, and the ready snapshot `snap` of the PVC `data`, whose storage class is `disk`.
fn with_snapshot(flags: &[&str]) -> World {
    let world = World::new();
    start(&world, flags);
    world.default_class(Kind::Class, "gold");
    world.default_class(Kind::GroupClass, "gold");
    world.storage_class("disk", json!({"mountOptions": ["noatime", "password=hunter2"]}));
    db_claim(&world, "data");
    world.snapshot("snap", "data", None);
    world.ready(Kind::Snapshot, "snap");
    world
}

fn db_claim(world: &World, name: &str) {
    let claim = json!({
        "metadata": {"labels": {"app": "db"}},
        "spec": {"storageClassName": world.scoped("disk"), "accessModes": ["ReadWriteMany"]},
    });
    world.claim_with(name, claim, json!({"spec": {"mountOptions": ["noatime", "password=hunter2"]}}));
}

#[track_caller]
fn run(world: &World, line: &str) -> Output {
    world.kubectl(&line.split(' ').collect::<Vec<_>>())
}

#[track_caller]
fn run_as(world: &World, user: &User, line: &str) -> Output {
    world.kubectl_as(user, &line.split(' ').collect::<Vec<_>>())
}

#[track_caller]
fn document(output: Output) -> Value {
    serde_json::from_str(&output.success()).unwrap()
}

#[track_caller]
fn says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}
