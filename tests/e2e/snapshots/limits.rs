//! Drivers that answer badly, and requests that are very large. Each works or gets a clear error.

use std::time::Duration;

use serde_json::json;
use testbed::csi::{CreateSnapshotResponse, CreateVolumeGroupSnapshotResponse, ListSnapshotsResponse, Snapshot};
use testbed::{Code, Fault, Kind, Method, Role, World, until, until_within};

use crate::common::{has_pvc_finalizer, running, start};

fn tamper(world: &World, change: impl Fn(&mut Snapshot) + Send + 'static) {
    world.driver.tamper(move |reply: &mut CreateSnapshotResponse| change(reply.snapshot.as_mut().unwrap()));
}

fn tamper_with_members(world: &World, change: impl Fn(&mut Vec<Snapshot>) + Send + 'static) {
    world.driver.tamper(move |reply: &mut CreateVolumeGroupSnapshotResponse| {
        change(&mut reply.group_snapshot.as_mut().unwrap().snapshots)
    });
}

#[test]
fn a_message_of_a_mebibyte_is_truncated_and_its_code_still_counts() {
    let (world, class) = running(&[]);
    world.driver.inject(
        Method::CreateSnapshot,
        Fault::fail(Code::InvalidArgument, format!("no such pool{}", "x".repeat(1 << 20))),
    );
    world.snapshot("snap", "data", Some(&class));
    assert!(world.error(Kind::Snapshot, "snap", "InvalidArgument: no such pool").len() < 5000);
    world.delete(Kind::Snapshot, "snap");
    world.nothing_left();
}

#[test]
fn an_empty_reply_is_an_unknown_outcome() {
    let (world, class) = running(&[]);
    world.driver.tamper(|reply: &mut CreateSnapshotResponse| reply.snapshot = None);
    world.snapshot("snap", "data", Some(&class));
    world.error(Kind::Snapshot, "snap", "holds no snapshot (Retriable: true)");
    world.delete(Kind::Snapshot, "snap");
    world.driver.heal(Method::CreateSnapshot);
    world.nothing_left();
}

#[test]
fn another_snapshots_id_is_never_recorded() {
    let (world, class) = running(&[]);
    world.snapshot("first", "data", Some(&class));
    let taken = world.snapshot_handle("first");
    tamper(&world, move |snapshot| snapshot.snapshot_id.clone_from(&taken));
    world.snapshot("second", "data", Some(&class));
    world.error(
        Kind::Snapshot,
        "second",
        &format!("belongs to VolumeSnapshotContent {}", world.content_name(Kind::Snapshot, "first")),
    );

    // The driver is not healed in between, since a retry at that moment would succeed.
    world.pvc("data-2");
    tamper(&world, |snapshot| {
        (snapshot.snapshot_id, snapshot.source_volume_id) = ("unknown".into(), "vol-data-2".into())
    });
    world.error(Kind::Snapshot, "second", "of another volume, vol-data-2");

    world.driver.heal(Method::CreateSnapshot);
    world.delete(Kind::Snapshot, "second");
    world.gone(Kind::Snapshot, "second");
    let left: Vec<String> = world.driver.snapshots().into_iter().map(|snapshot| snapshot.snapshot_id).collect();
    assert_eq!(left, [world.snapshot_handle("first")]);
}

#[test]
fn of_two_snapshots_that_get_one_id_at_once_only_one_is_recorded() {
    let (world, class) = running(&[]);
    world.pvc("wal");
    tamper(&world, |snapshot| snapshot.snapshot_id = "same".into());

    let names = ["data", "wal"];
    names.iter().for_each(|name| _ = world.snapshot(name, name, Some(&class)));
    let status = |name: &str| world.get(Kind::Snapshot, name)["status"].clone();
    let refused = until("one is refused", || names.into_iter().find(|name| status(name)["error"].is_object()));
    world.error(Kind::Snapshot, refused, "same, which belongs to");
    assert_eq!(status(refused)["readyToUse"], false);
}

#[test]
fn a_group_is_not_ready_while_the_driver_describes_it_badly() {
    let (world, class) = running(&[]);
    world.snapshot("single", "data", Some(&class));
    let taken = world.snapshot_handle("single");
    ["heap", "wal"].iter().for_each(|pvc| _ = world.app_pvc(pvc, "db"));

    // Each fault comes on top of the last, so that no reply in between is sound.
    tamper_with_members(&world, move |members| members[0].snapshot_id.clone_from(&taken));
    world.group("group", "db", Some(&world.group_class("gold")));
    world.error(
        Kind::Group,
        "group",
        &format!("belongs to VolumeSnapshotContent {}", world.content_name(Kind::Snapshot, "single")),
    );
    tamper_with_members(&world, |members| members.truncate(1));
    world.error(Kind::Group, "group", "members for 1 of 2 volumes");
    tamper_with_members(&world, |members| members.push(members[0].clone()));
    world.error(Kind::Group, "group", "two members of volume");
    world.driver.tamper(|reply: &mut CreateVolumeGroupSnapshotResponse| reply.group_snapshot = None);
    world.error(Kind::Group, "group", "holds no group snapshot (Retriable: true)");

    world.driver.heal(Method::CreateVolumeGroupSnapshot);
    world.ready(Kind::Group, "group");
    world.delete(Kind::Group, "group");
    world.delete(Kind::Snapshot, "single");
    world.nothing_left();
}

#[test]
fn a_listing_of_another_snapshot_makes_no_import_ready() {
    let (world, _) = running(&[]);
    world.driver.tamper(|reply: &mut ListSnapshotsResponse| {
        reply.entries[0].snapshot.as_mut().unwrap().snapshot_id = "other".into()
    });
    let handle = world.driver.add_snapshot("old");
    world.import("snap", &handle);
    world.error(Kind::Snapshot, "snap", &format!("no snapshot with handle {handle}"));
}

#[test]
fn a_negative_size_is_left_out_and_a_missing_time_is_now() {
    let (world, class) = running(&[]);
    tamper(&world, |snapshot| (snapshot.size_bytes, snapshot.creation_time) = (-1, None));
    let asked = world.snapshot("snap", "data", Some(&class));
    let status = &world.ready(Kind::Snapshot, "snap")["status"];
    assert!(status["restoreSize"].is_null());
    assert!(status["creationTime"].as_str() >= asked["metadata"]["creationTimestamp"].as_str());
}

#[test]
fn parameters_too_large_to_record_are_refused_before_anything_is_made() {
    let (world, _) = running(&[]);
    let class = world.class_with(Kind::Class, "huge", json!({"parameters": {"blob": "x".repeat(300 << 10)}}));
    world.snapshot("snap", "data", Some(&class));
    world.error(Kind::Snapshot, "snap", "at most 65536 can be recorded");
    assert!(!has_pvc_finalizer(&world, "data") && world.own(Kind::Content).is_empty());
}

#[test]
fn a_group_of_two_hundred_pvcs_is_created_and_deleted() {
    let (world, patience) = (World::alone(), Duration::from_secs(300));
    (0..200).for_each(|number| _ = world.app_pvc(&format!("shard-{number}"), "db"));
    start(&world, Role::Standalone, &[]);
    world.group("group", "db", Some(&world.group_class("gold")));
    until_within(patience, "the group is ready", || world.get(Kind::Group, "group")["status"]["readyToUse"] == true);
    assert_eq!(world.list(Kind::Snapshot).iter().filter(|member| member["status"]["readyToUse"] == true).count(), 200);
    world.delete(Kind::Group, "group");
    until_within(patience, "the group is gone", || !world.exists(Kind::Group, "group"));
    world.nothing_left();
}
