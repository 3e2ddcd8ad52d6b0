//! PVs with an in-tree source, which a CSI driver serves.

use std::fs;

use serde_json::{Value, json};
use testbed::csi::{CreateSnapshotRequest, CreateVolumeGroupSnapshotRequest};
use testbed::{Driver, Kind, Method, Role, World, until};

use crate::common::{annotate, has_pvc_finalizer, start, text};

/// A world whose driver has this name. No two tests may use the same, since they share a cluster.
fn world_of(driver: &str) -> World {
    let mut world = World::new();
    let folder = world.folder().join("migrated");
    fs::create_dir(&folder).unwrap();
    world.driver = Driver::on_disk(driver, &folder);
    world
}

fn migrated_pvc(world: &World, name: &str, class: Option<&str>, mut source: Value) {
    let pvc = json!({"metadata": {"labels": {"app": "db"}}, "spec": {"storageClassName": class}});
    source["csi"] = Value::Null;
    let metadata = json!({"annotations": {"pv.kubernetes.io/migrated-to": world.driver.name()}});
    world.pvc_with(name, pvc, json!({"metadata": metadata, "spec": source}));
}

#[test]
fn migrated_volumes_are_snapshotted_alone_and_in_a_group_with_csi_volumes() {
    let world = world_of("ebs.csi.aws.com");
    migrated_pvc(&world, "data", None, json!({"awsElasticBlockStore": {"volumeID": "aws://us-west-2a/vol-data"}}));
    world.app_pvc("wal", "db");
    start(&world, Role::Standalone, &[]);

    world.driver.set(|driver| driver.slow = true);
    world.snapshot("snap", "data", Some(&world.class("gold")));
    world.snapshot_handle("snap");
    assert!(has_pvc_finalizer(&world, "data"));
    world.driver.set(|driver| driver.slow = false);
    world.driver.finish();
    world.ready(Kind::Snapshot, "snap");
    assert_eq!(world.driver.requests::<CreateSnapshotRequest>()[0].source_volume_id, "vol-data");
    world.delete(Kind::Snapshot, "snap");
    world.gone(Kind::Snapshot, "snap");

    world.group("group", "db", Some(&world.group_class("gold")));
    world.ready(Kind::Group, "group");
    assert_eq!(
        world.driver.requests::<CreateVolumeGroupSnapshotRequest>()[0].source_volume_ids,
        ["vol-data", "vol-wal"]
    );
    let members = world.list(Kind::Snapshot);
    let mut claims: Vec<_> =
        members.iter().map(|it| text(&it["spec"]["source"]["persistentVolumeClaimName"])).collect();
    claims.sort_unstable();
    assert_eq!(claims, ["data", "wal"]);
    world.delete(Kind::Group, "group");
    world.nothing_left();
}

#[test]
fn a_handle_that_cannot_be_worked_out_is_an_error_until_the_pv_is_corrected() {
    let world = world_of("pd.csi.storage.gke.io");
    let zones = |zones: &str| {
        world.patch(
            Kind::Volume,
            &world.scoped("data"),
            json!({"metadata": {"labels": {"topology.kubernetes.io/zone": zones}}}),
        )
    };
    migrated_pvc(&world, "data", None, json!({"gcePersistentDisk": {"pdName": "data"}}));
    zones("us-east1-a__us-west1-a");
    start(&world, Role::Standalone, &[]);
    world.snapshot("snap", "data", Some(&world.class("gold")));
    world.error(Kind::Snapshot, "snap", "us-east1-a, us-west1-a, are not zones of one GCE region");
    assert!(!has_pvc_finalizer(&world, "data"));

    zones("us-east1-a__us-east1-b");
    world.driver.called(Method::CreateSnapshot, 1);
    let request = &world.driver.requests::<CreateSnapshotRequest>()[0];
    assert_eq!(request.source_volume_id, "projects/UNSPECIFIED/regions/us-east1/disks/data");
}

#[test]
fn a_restore_and_a_drill_need_a_class_of_the_csi_driver() {
    let world = world_of("cinder.csi.openstack.org");
    let old = world.storage_class("old", json!({"provisioner": "kubernetes.io/cinder"}));
    let new = world.storage_class("new", json!({}));
    migrated_pvc(&world, "data", Some(&old), json!({"cinder": {"volumeID": "vol-data"}}));
    start(&world, Role::Standalone, &["--restore-drills"]);
    world.snapshot("snap", "data", Some(&world.class("gold")));
    world.ready(Kind::Snapshot, "snap");

    let restore = ["volumesnapshot", "restore", "snap", "--to", "copy"];
    let refusal = world.kubectl(&restore).failure();
    assert!(refusal.contains("name a class of driver cinder.csi.openstack.org with --storage-class"), "{refusal}");
    world.kubectl(&[&restore[..], &["--storage-class", &new]].concat()).success();

    let drill = |request: &str| {
        annotate(&world, Kind::Snapshot, "snap", "snapwarden.io/drill", request);
        until("the drill has a result", || {
            let snapshot = world.get(Kind::Snapshot, "snap");
            let result = snapshot["metadata"]["annotations"]["snapwarden.io/drill-result"].as_str()?;
            serde_json::from_str::<Value>(result).ok().filter(|it| it["request"] == request && it["phase"] != "Running")
        })
    };
    let result = drill("first");
    assert!(text(&result["message"]).contains("kubernetes.io/cinder"), "{result}");
    assert!(text(&result["message"]).contains("snapwarden.io/drill-with=CLASS"), "{result}");
    assert_eq!(world.driver.count(Method::CreateVolume), 0);
}
