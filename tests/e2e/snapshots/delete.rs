//! Deleting a snapshot, and what holds that up.

use serde_json::json;
use testbed::{Code, Fault, Kind, Method, Role, World};

use crate::common::{annotate, running, start, text};

fn ready() -> (World, String) {
    let (world, class) = running(&[]);
    world.snapshot("snap", "data", Some(&class));
    world.ready(Kind::Snapshot, "snap");
    let content = world.content_name(Kind::Snapshot, "snap");
    (world, content)
}

#[test]
fn deletion_names_the_restore_that_it_waits_for() {
    let (world, _) = ready();
    world.restoring_pvc("copy", "snap");
    // The PVC and the deletion arrive on separate watches. A snapshot of the PVC shows that it has been seen.
    world.snapshot("probe", "copy", Some(&world.scoped("gold")));
    world.error(Kind::Snapshot, "probe", "is not bound");
    world.delete(Kind::Snapshot, "probe");

    world.delete(Kind::Snapshot, "snap");
    let event = world.event(Kind::Snapshot, "snap", "SnapshotDeletePending");
    assert!(text(&event["message"]).ends_with(&format!("{}/copy", world.namespace())));
    assert_eq!(world.driver.snapshots().len(), 1);
    world.delete(Kind::Pvc, "copy");
    world.nothing_left();
}

#[test]
fn deletion_waits_for_the_provisioners_finalizer() {
    let (world, _) = ready();
    let ours = world.finalizers(Kind::Snapshot, "snap");
    let theirs = "provisioner.storage.kubernetes.io/volumesnapshot-as-source-protection".to_owned();
    world.patch(Kind::Snapshot, "snap", json!({"metadata": {"finalizers": ([ours.clone(), vec![theirs]].concat())}}));
    world.delete(Kind::Snapshot, "snap");
    assert!(text(&world.event(Kind::Snapshot, "snap", "SnapshotDeletePending")["message"]).contains("provisioner"));
    assert_eq!(world.driver.snapshots().len(), 1);
    world.patch(Kind::Snapshot, "snap", json!({"metadata": {"finalizers": ours}}));
    world.nothing_left();
}

#[test]
fn a_refused_deletion_shows_on_the_snapshot_and_can_be_abandoned() {
    let (world, content) = ready();
    let handle = world.snapshot_handle("snap");
    world.driver.inject(Method::DeleteSnapshot, Fault::fail(Code::FailedPrecondition, "has clones"));
    world.delete(Kind::Snapshot, "snap");
    world.error(Kind::Snapshot, "snap", "has clones");
    assert_eq!(world.event(Kind::Snapshot, "snap", "SnapshotDeleteError")["type"], "Warning");

    annotate(&world, Kind::Content, &content, "snapwarden.io/abandon", "true");
    world.gone(Kind::Snapshot, "snap");
    assert!(text(&world.event(Kind::Content, &content, "SnapshotContentAbandoned")["message"]).contains(&handle));
    assert_eq!(world.driver.snapshots().len(), 1);
}

#[test]
fn an_orphan_is_reported_and_kept_until_it_is_deleted() {
    let world = World::new();
    let handle = world.driver.add_snapshot("old");
    let content = world.scoped("orphan");
    let reference = json!({"namespace": world.namespace(), "name": "gone", "uid": "an-old-uid"});
    let spec = json!({"driver": world.driver.name(), "deletionPolicy": "Delete", "source": {"snapshotHandle": handle}, "volumeSnapshotRef": reference});
    world.create(Kind::Content, &content, json!({"spec": spec}));
    crate::common::start(&world, testbed::Role::Standalone, &[]);
    assert_eq!(world.event(Kind::Content, &content, "SnapshotContentOrphaned")["type"], "Warning");
    world.stays("it is kept", || world.driver.snapshots().len() == 1);
    world.delete(Kind::Content, &content);
    world.nothing_left();
}

#[test]
fn a_content_with_another_finalizer_stops_offering_its_deleted_snapshot() {
    let (world, content) = ready();
    let finalizers = [world.finalizers(Kind::Content, &content), vec!["example.com/hold".into()]].concat();
    world.patch(Kind::Content, &content, json!({"metadata": {"finalizers": finalizers}}));
    world.delete(Kind::Snapshot, "snap");
    let remaining = world.wait(Kind::Content, &content, "is theirs alone", |it| {
        it["metadata"]["finalizers"] == json!(["example.com/hold"])
    });
    assert_eq!(remaining["status"], json!({}));
    assert!(
        text(&world.event(Kind::Snapshot, "snap", "SnapshotDeletePending")["message"]).contains("example.com/hold")
    );
    world.patch(Kind::Content, &content, json!({"metadata": {"finalizers": null}}));
    world.nothing_left();
}

#[test]
fn any_instance_releases_a_snapshot_whose_driver_is_gone_with_its_content() {
    let (world, _) = running(&[]);
    let class = world.class_with(Kind::Class, "theirs", json!({"driver": "uninstalled.example.com"}));
    let finalizers = ["snapshot.storage.kubernetes.io/volumesnapshot-as-source-protection"];
    let spec = json!({"source": {"persistentVolumeClaimName": "gone"}, "volumeSnapshotClassName": class});
    world.create(Kind::Snapshot, "snap", json!({"metadata": {"finalizers": finalizers}, "spec": spec}));
    world.delete(Kind::Snapshot, "snap");
    world.gone(Kind::Snapshot, "snap");
}

#[test]
fn abandoning_does_not_wait_for_a_call_that_hangs() {
    let (world, class) = running(&["--timeout=1h"]);
    world.driver.inject(Method::CreateSnapshot, Fault::stall());
    world.snapshot("snap", "data", Some(&class));
    let content = world.content_name(Kind::Snapshot, "snap");
    world.delete(Kind::Snapshot, "snap");
    annotate(&world, Kind::Content, &content, "snapwarden.io/abandon", "true");
    world.nothing_left();
    assert!(
        text(&world.event(Kind::Content, &content, "SnapshotContentAbandoned")["message"]).contains("named snapshot-")
    );
}

#[test]
fn an_unready_content_of_ours_goes_by_its_policy_if_its_snapshot_went_while_nothing_ran() {
    let world = World::new();
    world.pvc("data");
    world.driver.set(|settings| settings.slow = true);
    let program = crate::common::start(&world, testbed::Role::Standalone, &[]);
    world.snapshot("snap", "data", Some(&world.class("gold")));
    world.content_name(Kind::Snapshot, "snap");
    program.kill();
    world.patch(Kind::Snapshot, "snap", json!({"metadata": {"finalizers": null}}));
    world.delete(Kind::Snapshot, "snap");
    program.restart();
    world.nothing_left();
}

#[test]
fn each_deletion_from_the_storage_leaves_one_line_in_the_log_at_the_default_level() {
    let world = World::new();
    let program = start(&world, Role::Standalone, &["--restore-drills"]);
    world.storage_class("disk", json!({}));
    let pvc = json!({"metadata": {"labels": {"app": "db"}}, "spec": {"storageClassName": world.scoped("disk")}});
    world.pvc_with("data", pvc, json!({}));
    world.default_class(Kind::Class, "gold");
    world.default_class(Kind::GroupClass, "gold");
    world.kubectl(&["create", "volumesnapshot", "snap", "--pvc=data", "--wait"]).success();
    world.kubectl(&["create", "volumegroupsnapshot", "db", "-l", "app=db", "--wait"]).success();
    world.kubectl(&["volumesnapshot", "verify", "snap"]).success();
    let handle = world.snapshot_handle("snap");
    world.driver.inject(Method::DeleteSnapshot, Fault::fail(Code::Internal, "busy").times(1));
    world.delete(Kind::Snapshot, "snap");
    world.delete(Kind::Group, "db");
    world.nothing_left();
    let log = program.log();
    for what in [&format!("deleted snapshot {handle} from"), "deleted group snapshot", "deleted scratch volume"] {
        assert_eq!(
            log.lines().filter(|line| line.contains(what) && line.contains("because")).count(),
            1,
            "{what}\n{log}"
        );
    }
}
