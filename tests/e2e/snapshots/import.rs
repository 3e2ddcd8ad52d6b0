//! Snapshots that the storage already has, as administrators and backup tools bring them in.

use serde_json::json;
use testbed::csi::{DeleteSnapshotRequest, ListSnapshotsRequest};
use testbed::{Kind, Method};

use crate::common::{CONTENT_FINALIZER, running};

#[test]
fn annotations_that_a_backup_tool_restores_create_nothing_and_delete_nothing() {
    let (world, _) = running(&[]);
    let annotations = json!({
        "snapshot.storage.kubernetes.io/volumesnapshot-being-created": "yes",
        "snapshot.storage.kubernetes.io/volumesnapshot-being-deleted": "yes",
        "snapwarden.io/create-request": r#"{"name":"snapshot-old","parameters":{},"attempt":1}"#,
    });
    let saved = json!({"metadata": {"annotations": annotations, "finalizers": [CONTENT_FINALIZER]}});
    let content = world.import_with("snap", &world.driver.add_snapshot("old"), saved);
    world.ready(Kind::Snapshot, "snap");
    world.delete(Kind::Content, &content);
    world.stays("the storage keeps what a snapshot still uses", || world.driver.snapshots().len() == 1);
    world.delete(Kind::Snapshot, "snap");
    world.nothing_left();
    assert_eq!(world.driver.count(Method::CreateSnapshot), 0);
}

#[test]
fn the_class_gives_the_secret_for_listing() {
    let (world, _) = running(&[]);
    world.secret(&world.scoped("snap"), &[("token", "read-only")]);
    let parameters = json!({
        "csi.storage.k8s.io/snapshotter-list-secret-name": "${volumesnapshotcontent.name}",
        "csi.storage.k8s.io/snapshotter-list-secret-namespace": world.namespace(),
    });
    let class = world.class_with(Kind::Class, "listing", json!({"parameters": parameters}));
    world.import_with("snap", &world.driver.add_snapshot("old"), json!({"spec": {"volumeSnapshotClassName": class}}));
    world.ready(Kind::Snapshot, "snap");
    assert_eq!(world.driver.requests::<ListSnapshotsRequest>()[0].secrets["token"], "read-only");
}

#[test]
fn an_import_is_listed_with_its_own_secret_if_it_has_no_class_and_deleted_with_its_classs_if_it_has_none() {
    for (has_own, has_class, listed, deleted) in
        [(true, false, Some("own"), "own"), (false, true, None, "class"), (true, true, None, "own")]
    {
        let (world, _) = running(&[]);
        ["own", "class"].iter().for_each(|name| _ = world.secret(name, &[("token", name)]));
        let parameters = json!({
            "csi.storage.k8s.io/snapshotter-secret-name": "class",
            "csi.storage.k8s.io/snapshotter-secret-namespace": "${volumesnapshot.namespace}",
        });
        let class = has_class.then(|| world.class_with(Kind::Class, "locked", json!({"parameters": parameters})));
        let annotations = has_own.then(|| {
            json!({
                "snapshot.storage.kubernetes.io/deletion-secret-name": "own",
                "snapshot.storage.kubernetes.io/deletion-secret-namespace": world.namespace(),
            })
        });
        let content = json!({"metadata": {"annotations": annotations}, "spec": {"volumeSnapshotClassName": class}});
        world.import_with("snap", &world.driver.add_snapshot("old"), content);
        world.ready(Kind::Snapshot, "snap");
        world.delete(Kind::Snapshot, "snap");
        world.nothing_left();
        assert_eq!(world.driver.requests::<ListSnapshotsRequest>()[0].secrets.get("token").map(String::as_str), listed);
        assert_eq!(world.driver.requests::<DeleteSnapshotRequest>()[0].secrets["token"], deleted);
    }
}

#[test]
fn a_member_of_a_group_is_never_deleted_alone_even_if_nobody_has_looked_at_it() {
    let world = testbed::World::new();
    let member = world.driver.add_group("old", 2).snapshots.remove(0).snapshot_id;
    let content = world.import_with("snap", &member, json!({"metadata": {"finalizers": [CONTENT_FINALIZER]}}));
    world.delete(Kind::Snapshot, "snap");
    world.delete(Kind::Content, &content);
    crate::common::start(&world, testbed::Role::Sidecar, &[]);
    world.gone(Kind::Content, &content);
    assert_eq!(world.driver.count(Method::DeleteSnapshot), 0);
}

#[test]
fn an_invalid_content_name_is_an_error_and_does_not_block_deletion() {
    let (world, _) = running(&[]);
    let finalizers = ["snapshot.storage.kubernetes.io/volumesnapshot-as-source-protection"];
    let spec = json!({"source": {"volumeSnapshotContentName": "../nodes?x\n"}});
    world.create(Kind::Snapshot, "snap", json!({"metadata": {"finalizers": finalizers}, "spec": spec}));
    world.error(Kind::Snapshot, "snap", r"../nodes?x\n does not exist");
    world.delete(Kind::Snapshot, "snap");
    world.gone(Kind::Snapshot, "snap");
}
