//! `snapwarden audit`.

use std::process::Command;

use serde_json::{Value, json};
use testbed::csi::{ListSnapshotsRequest, ListSnapshotsResponse};
use testbed::{Code, Fault, Kind, Method, Output, Role, World};

use super::SNAPWARDEN;
use crate::common::{running, text};

fn audit_as(world: &World, role: Role, flags: &[&str]) -> Output {
    Output::of(Command::new(SNAPWARDEN).arg("audit").args(world.flags(role)).args(flags).env("NODE_NAME", "node-1"))
}

fn audit(world: &World, flags: &[&str]) -> Output {
    audit_as(world, Role::Standalone, flags)
}

/// The exit code, and the handles of the untracked and of the missing snapshots.
fn findings(world: &World, flags: &[&str]) -> (i32, Vec<String>, Vec<String>) {
    let output = audit(world, &[&["-o", "json"], flags].concat());
    let report: Value = serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    let handles =
        |field: &str| report[field].as_array().unwrap().iter().map(|it| text(&it["snapshotHandle"]).into()).collect();
    (output.code.unwrap(), handles("untracked"), handles("missing"))
}

fn take(world: &World, name: &str, class: &str) -> String {
    world.snapshot(name, "data", Some(class));
    world.ready(Kind::Snapshot, name);
    world.snapshot_handle(name)
}

#[test]
fn it_finds_snapshots_without_a_content_and_contents_without_a_snapshot() {
    let (world, _) = running(&[]);
    let class = world.class_with(Kind::Class, "kept", json!({"deletionPolicy": "Retain"}));
    let [_, lost, leaked] = ["sound", "lost", "leaked"].map(|name| take(&world, name, &class));
    world.app_pvc("wal", "db");
    world.group("group", "db", Some(&world.group_class("gold")));
    world.ready(Kind::Group, "group");
    let (foreign, content) = (world.driver.add_snapshot("foreign"), world.content_name(Kind::Snapshot, "leaked"));
    world.delete(Kind::Snapshot, "leaked");
    world.gone(Kind::Snapshot, "leaked");
    assert_eq!(findings(&world, &[]), (0, vec![], vec![]));
    assert_eq!(findings(&world, &["--all"]), (1, vec![foreign], vec![]));

    world.delete(Kind::Content, &content);
    world.gone(Kind::Content, &content);
    world.driver.lose_snapshot(&lost);
    let stored = world.driver.snapshots();
    assert_eq!(findings(&world, &[]), (1, vec![leaked.clone()], vec![lost]));
    let shown = audit(&world, &[]).stdout;
    assert!(["/data", "/lost", "--all"].iter().all(|part| shown.contains(part)), "{shown}");
    let sidecars = audit_as(&world, Role::Sidecar, &[]).stdout;
    assert!(sidecars.contains(&leaked) && sidecars.contains("persistentvolumes may not be listed"), "{sidecars}");
    assert_eq!(world.driver.snapshots(), stored);
}

#[test]
fn a_snapshot_that_is_being_made_is_no_finding() {
    let (world, class) = running(&[]);
    world.driver.inject(Method::CreateSnapshot, Fault::stall().after_work());
    world.snapshot("snap", "data", Some(&class));
    testbed::until("the storage has the snapshot", || world.driver.snapshots().len() == 1);
    assert!(audit(&world, &["--all"]).success().contains("1 that may be in the making"));
}

#[test]
fn it_pages_and_starts_again_when_a_token_is_refused() {
    let world = World::new();
    let mut handles: Vec<String> = (0..520).map(|number| world.driver.add_snapshot(&number.to_string())).collect();
    handles.sort();
    world
        .driver
        .inject(Method::ListSnapshots, Fault::fail(Code::Aborted, "bad token").mentioning(&handles[500]).times(1));
    assert_eq!(findings(&world, &["--all"]), (1, handles.clone(), vec![]));
    let requests = world.driver.requests::<ListSnapshotsRequest>();
    assert_eq!(
        Vec::from_iter(requests.iter().map(|it| (it.max_entries, it.starting_token.is_empty()))),
        [(500, true), (500, false)].repeat(2)
    );

    world.driver.tamper(move |reply: &mut ListSnapshotsResponse| reply.next_token = handles[519].clone());
    assert!(audit(&world, &[]).failure().contains("same page token"));
}

#[test]
fn a_listing_that_is_partial_or_spells_ids_otherwise_is_not_believed() {
    let (world, class) = running(&[]);
    for name in ["one", "two", "three"] {
        take(&world, name, &class);
    }
    world.driver.tamper(|reply: &mut ListSnapshotsResponse| {
        reply.entries.truncate(2);
        for snapshot in reply.entries.iter_mut().flat_map(|entry| &mut entry.snapshot) {
            snapshot.snapshot_id = format!("S3://remote/{}", snapshot.snapshot_id);
        }
    });
    assert_eq!(findings(&world, &["--all"]), (0, vec![], vec![]));
}

#[test]
fn another_nodes_snapshot_is_not_called_gone() {
    let (world, class) = running(&[]);
    let lost = ["node-1", "node-2"].map(|node| {
        let (handle, label) = (take(&world, node, &class), json!({"snapshot.storage.kubernetes.io/managed-by": node}));
        world.patch(Kind::Content, &world.content_name(Kind::Snapshot, node), json!({"metadata": {"labels": label}}));
        world.driver.lose_snapshot(&handle);
        handle
    });
    assert_eq!(findings(&world, &[]), (2, vec![], vec![]));
    assert_eq!(findings(&world, &["--node-deployment"]), (1, vec![], lost[..1].to_vec()));
}

#[test]
fn it_says_when_the_driver_cannot_list_and_never_shows_a_secret() {
    let world = World::new();
    world.secret("key", &[("token", "hunter2")]);
    let stem = "csi.storage.k8s.io/snapshotter-list-secret";
    let parameters = json!({format!("{stem}-name"): "key", format!("{stem}-namespace"): world.namespace()});
    world.class_with(Kind::Class, "gold", json!({"parameters": parameters}));
    let refusal = |flags: &[&str], saying: &str| {
        let output = audit(&world, flags);
        assert!(output.code == Some(2) && output.stdout.is_empty() && output.stderr.contains(saying), "{output:?}");
    };
    world.driver.inject(Method::ListSnapshots, Fault::fail(Code::PermissionDenied, "hunter2 has expired"));
    refusal(&[], "[redacted] has expired");
    assert_eq!(world.driver.requests::<ListSnapshotsRequest>()[0].secrets["token"], "hunter2");
    world.driver.set(|settings| settings.list_snapshots = false);
    refusal(&[], "LIST_SNAPSHOTS");
    world.driver.stop();
    refusal(&["--timeout=200ms"], "--csi-address");
}
