//! Several contents with one snapshot handle, which is how people copy a snapshot to another namespace.

use serde_json::json;
use testbed::{Kind, Method, Role, World};

use crate::common::{running, start, text};

/// Makes the ready snapshot `original` and a ready copy for each name and policy. Gives the original's content.
fn with_copies(world: &World, class: &str, copies: &[(&str, &str)]) -> String {
    world.snapshot("original", "data", Some(class));
    world.ready(Kind::Snapshot, "original");
    for (name, policy) in copies {
        world.import_with(name, &world.snapshot_handle("original"), json!({"spec": {"deletionPolicy": policy}}));
        world.ready(Kind::Snapshot, name);
    }
    world.content_name(Kind::Snapshot, "original")
}

#[test]
fn the_snapshot_is_deleted_with_the_last_content_whose_policy_is_delete() {
    for [first, last] in [["copy", "original"], ["original", "copy"]] {
        let (world, class) = running(&[]);
        with_copies(&world, &class, &[("copy", "Delete")]);
        let content = world.content_name(Kind::Snapshot, first);
        world.delete(Kind::Snapshot, first);
        world.gone(Kind::Snapshot, first);
        let event = world.event(Kind::Content, &content, "SnapshotHandleShared");
        assert!(text(&event["message"]).contains(&world.content_name(Kind::Snapshot, last)), "{event}");
        assert_eq!(world.driver.count(Method::DeleteSnapshot), 0);
        world.delete(Kind::Snapshot, last);
        world.nothing_left();
    }
}

#[test]
fn a_content_waits_for_its_retained_copies_and_its_snapshot_does_not() {
    let (world, class) = running(&[]);
    let content = with_copies(&world, &class, &[("one", "Retain"), ("two", "Retain")]);
    world.delete(Kind::Snapshot, "original");
    world.gone(Kind::Snapshot, "original");
    world.event(Kind::Content, &content, "SnapshotDeletePending");
    for copy in ["one", "two"] {
        assert_eq!(world.driver.count(Method::DeleteSnapshot), 0);
        world.delete(Kind::Snapshot, copy);
        world.gone(Kind::Snapshot, copy);
    }
    world.gone(Kind::Content, &content);
    assert_eq!(world.driver.snapshots(), []);
}

#[test]
fn contents_that_are_deleted_together_leak_nothing() {
    let world = World::new();
    world.pvc("data");
    let program = start(&world, Role::Standalone, &[]);
    with_copies(&world, &world.class("gold"), &[("one", "Delete"), ("two", "Delete")]);
    program.kill();
    ["original", "one", "two"].into_iter().for_each(|name| world.delete(Kind::Snapshot, name));
    program.restart();
    world.nothing_left();
}

#[test]
fn a_group_stays_on_the_storage_while_a_copy_of_a_member_is_in_use() {
    let (world, _) = running(&[]);
    world.app_pvc("wal", "db");
    world.group("group", "db", Some(&world.group_class("groups")));
    world.ready(Kind::Group, "group");
    let content = world.content_name(Kind::Group, "group");
    world.import_with("copy", &world.driver.snapshots()[0].snapshot_id, json!({"spec": {"deletionPolicy": "Retain"}}));
    assert!(world.ready(Kind::Snapshot, "copy")["metadata"]["ownerReferences"].is_null(), "the copy is no member");

    world.delete(Kind::Group, "group");
    world.gone(Kind::Group, "group");
    assert!(world.get(Kind::Snapshot, "copy")["metadata"]["deletionTimestamp"].is_null());
    assert_eq!(world.driver.groups().len(), 1);
    world.delete(Kind::Snapshot, "copy");
    world.gone(Kind::GroupContent, &content);
    assert_eq!(world.driver.snapshots(), []);
}
