//! What earlier releases stored must open. `fixtures/` has a folder for each, named after its commit, which `record.rs`
//! writes.

mod fixtures;
mod record;
mod workload;

use serde_json::{Value, json};
use testbed::{Crds, Kind, Options, Role, World, until};

use self::workload::{Deployment, Workload, read_volume};
use crate::common::{BINARY, annotate, start, text};
use crate::process::{ANY_PORT, answers};

const STANDALONE: &[Role] = &[Role::Standalone];
const SPLIT: &[Role] = &[Role::Controller, Role::Sidecar];

/// Has the current binary finish, restore and delete everything in a fixture of the [`Workload`].
fn upgrade(roles: &'static [Role], fixture: &str) {
    let world = World::alone();
    let old = Workload::new(&world, roles);
    fixtures::load(&world, fixture);
    old.finish(&Deployment { binary: BINARY.into(), roles });
    old.restore();
    old.delete();
    world.nothing_left();
}

/// A cluster of its own, with Kubernetes' volume binder and the operator's CRDs.
fn operator_world() -> World {
    let world = World::private(Options { controller_manager: true, audit: false, ..Options::default() });
    world.cluster.install_crds(Crds::Operator);
    world
}

#[test]
fn what_standalone_stored_is_finished_restored_and_deleted() {
    upgrade(STANDALONE, "710d41f/standalone.json");
    upgrade(STANDALONE, "260787e/standalone.json");
}

#[test]
fn what_the_split_stored_is_finished_restored_and_deleted() {
    upgrade(SPLIT, "710d41f/split.json");
}

#[test]
fn a_rollback_in_mid_swap_is_finished_and_schedules_go_on_with_their_snapshots() {
    let world = operator_world();
    // The binder must not see the objects half loaded.
    let controller_manager = world.cluster.controller_manager().unwrap();
    controller_manager.kill();
    fixtures::load(&world, "260787e/operator.json");
    controller_manager.restart();
    let volumes = world.own(Kind::Volume);
    let mut handles = volumes.iter().map(|pv| text(&pv["spec"]["csi"]["volumeHandle"]));
    let restored = handles.find(|handle| !["vol-data", "vol-logs"].contains(handle)).unwrap();
    let names = |kind| world.list(kind).iter().map(|it| text(&it["metadata"]["name"]).to_owned()).collect::<Vec<_>>();
    let scheduled = || Vec::from_iter(names(Kind::Snapshot).into_iter().filter(|name| name.starts_with("hourly-")));
    let (old_snapshots, old_groups) = (scheduled(), names(Kind::Group));
    start(&world, Role::Standalone, &[]);
    start(&world, Role::Operator, &[]);

    let rollback = world.wait(Kind::Rollback, "undo", "has succeeded", |it| it["status"]["phase"] == "Succeeded");
    assert_eq!(read_volume(&world, "data"), restored);
    assert_eq!(read_volume(&world, text(&rollback["status"]["claims"][0]["previous"])), "vol-data");
    assert_eq!(world.get(Kind::Pvc, "data")["metadata"]["labels"]["tier"], "gold");
    let is_back =
        |pv: &Value| pv["spec"]["persistentVolumeReclaimPolicy"] == "Delete" && pv["status"]["phase"] == "Bound";
    until("every PV is bound, and has its reclaim policy", || world.own(Kind::Volume).iter().all(is_back));

    // Each schedule keeps its last two runs.
    assert_eq!((old_snapshots.len(), old_groups.len()), (2, 2));
    annotate(&world, Kind::Schedule, "hourly", "snapwarden.io/run", "third");
    annotate(&world, Kind::ClusterSchedule, &world.scoped("nightly"), "snapwarden.io/run", "third");
    world.gone(Kind::Snapshot, &old_snapshots[0]);
    world.gone(Kind::Group, &old_groups[0]);
    world.stays("the second and the third run are kept", || {
        let keeps = |now: Vec<String>, old: &[String]| now.len() == 2 && now.contains(&old[1]);
        keeps(scheduled(), &old_snapshots) && keeps(names(Kind::Group), &old_groups)
    });
}

#[test]
fn an_export_is_applied_and_restored() {
    let world = World::new();
    start(&world, Role::Standalone, &[]);
    world.storage_class("old", json!({}));
    world.start_provisioner();
    fixtures::load_export(&world, "260787e/standalone.json", "260787e/export.yaml");
    world.ready(Kind::Snapshot, "old-ready");
    world.ready(Kind::Group, "old-ready");
    for snapshot in ["vs/old-ready", "vgs/old-ready"] {
        world.kubectl(&["volumesnapshot", "restore", snapshot]).success();
    }
    for pvc in ["old-ready-single", "old-ready-data", "old-ready-wal"] {
        assert_eq!(read_volume(&world, pvc), format!("vol-{pvc}"));
    }
}

#[test]
fn a_configuration_file_with_every_key_is_in_force() {
    let world = World::new();
    let config = format!("--config={}", fixtures::path("260787e/config.yaml").display());
    let program = start(&world, Role::Standalone, &[&config, ANY_PORT, "--restore-drills"]);
    answers(&program, "/metrics", 200, "snapwarden_config_last_reload_successful 1");
    // The file asks for the log level `debug`.
    world.snapshot("snap", "missing", None);
    program.logs("waiting");
}
