//! What production drivers do with snapshots although CSI says otherwise. `docs/drivers.md` has the list.

use std::sync::atomic::{AtomicBool, Ordering};

use testbed::csi::{CreateSnapshotRequest, CreateSnapshotResponse, ListSnapshotsResponse};
use testbed::{Code, Fault, Kind, Method, World};

use crate::common::{running, text};

const S3: &str = "S3://remote/vol-data/";

/// Asks for the snapshot `snap` while `fault` meets CreateSnapshot, and gives its content's name once it shows `error`.
fn failing(world: &World, class: &str, fault: Fault, error: &str) -> String {
    world.driver.inject(Method::CreateSnapshot, fault);
    world.snapshot("snap", "data", Some(class));
    world.error(Kind::Snapshot, "snap", error);
    world.content_name(Kind::Snapshot, "snap")
}

fn assert_warned(world: &World, content: &str) {
    let warning = world.event(Kind::Content, content, "DeletionUnsettled");
    let name = &world.driver.requests::<CreateSnapshotRequest>()[0].name;
    assert!(warning["type"] == "Warning" && text(&warning["message"]).contains(name), "{warning}");
}

#[test]
fn a_snapshot_that_exists_despite_an_error_is_found_and_deleted() {
    for code in [Code::Internal, Code::Unknown, Code::NotFound] {
        // The long back-off leaves the next call to the deletion.
        let (world, class) = running(&["--retry-interval-start=1h", "--retry-interval-max=1h"]);
        failing(&world, &class, Fault::fail(code, "cannot read it back").after_work().times(1), "read it back");
        assert_eq!(world.driver.snapshots().len(), 1);
        world.delete(Kind::Snapshot, "snap");
        world.nothing_left();
    }
}

#[test]
fn a_refusal_does_not_prove_that_an_earlier_call_made_nothing() {
    let (world, class) = running(&[]);
    world.driver.inject(Method::CreateSnapshot, Fault::fail(Code::Unavailable, "lost").after_work().times(1));
    let content = failing(&world, &class, Fault::fail(Code::FailedPrecondition, "limit reached"), "limit reached");
    world.delete(Kind::Snapshot, "snap");
    world.stays("the content stands for the snapshot", || world.exists(Kind::Content, &content));
    world.driver.heal(Method::CreateSnapshot);
    world.nothing_left();
}

#[test]
fn a_driver_that_keeps_refusing_holds_up_a_deletion_only_until_the_settle_timeout() {
    let (world, class) = running(&["--settle-timeout=300ms"]);
    let content = failing(&world, &class, Fault::fail(Code::Aborted, "busy"), "busy");
    world.delete(Kind::Snapshot, "snap");
    world.nothing_left();
    assert_warned(&world, &content);
}

#[test]
fn the_settle_timeout_does_not_run_while_the_driver_is_down() {
    let (world, class) = running(&["--settle-timeout=1ms"]);
    let content = failing(&world, &class, Fault::fail(Code::Aborted, "busy").after_work(), "busy");
    world.driver.stop();
    world.delete(Kind::Snapshot, "snap");
    world.event(Kind::Content, &content, "SnapshotPending");
    world.driver.heal(Method::CreateSnapshot);
    world.driver.restart();
    world.nothing_left();
}

#[test]
fn an_import_that_is_listed_under_another_spelling_keeps_its_handle() {
    let (world, _) = running(&[]);
    let handle = world.driver.add_snapshot("old");
    world.driver.tamper(|reply: &mut ListSnapshotsResponse| {
        reply.entries.iter_mut().flat_map(|entry| &mut entry.snapshot).for_each(|it| it.snapshot_id.insert_str(0, S3));
    });
    world.import("snap", &handle);
    world.ready(Kind::Snapshot, "snap");
    assert_eq!(world.snapshot_handle("snap"), handle);
    world.delete(Kind::Snapshot, "snap");
    world.nothing_left();
}

#[test]
fn a_poll_that_is_answered_under_another_spelling_keeps_the_first_handle() {
    let (world, class) = running(&[]);
    let is_repeat = AtomicBool::new(false);
    world.driver.tamper(move |reply: &mut CreateSnapshotResponse| {
        let snapshot = reply.snapshot.as_mut().unwrap();
        snapshot.ready_to_use = is_repeat.swap(true, Ordering::Relaxed);
        snapshot.snapshot_id.insert_str(0, if snapshot.ready_to_use { S3 } else { "" });
    });
    world.snapshot("snap", "data", Some(&class));
    world.ready(Kind::Snapshot, "snap");
    assert_eq!(world.snapshot_handle("snap"), world.driver.snapshots()[0].snapshot_id);
    world.delete(Kind::Snapshot, "snap");
    world.nothing_left();
}

#[test]
fn a_snapshot_that_the_driver_has_replaced_is_never_ready_and_its_replacement_is_deleted() {
    let (world, class) = running(&[]);
    world.driver.set(|settings| settings.slow = true);
    world.snapshot("snap", "data", Some(&class));
    let content = world.content_name(Kind::Snapshot, "snap");
    let cut = world.wait(Kind::Content, &content, "has a handle", |it| it["status"]["snapshotHandle"].is_string());
    let first = text(&cut["status"]["snapshotHandle"]);
    world.driver.lose_snapshot(first);
    world.driver.set(|settings| settings.slow = false);
    world.error(Kind::Snapshot, "snap", &format!("but this one is {first}"));
    assert_eq!(world.driver.snapshots().len(), 1);
    world.delete(Kind::Snapshot, "snap");
    world.nothing_left();
}
