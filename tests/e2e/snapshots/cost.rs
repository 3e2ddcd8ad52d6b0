//! Pins the number of API requests, as the API server's audit log records them.

use serde_json::json;
use testbed::{Kind, Method, Role, World, until};

use crate::common::{has_pvc_finalizer, start};
use crate::process::{ANY_PORT, answers};

/// The requests since the last look, once there are `count`: sorted, since independent ones go out together.
fn spent(world: &World, count: usize) -> Vec<String> {
    let requests = until("the requests are logged", || Some(world.requests()).filter(|all| all.len() >= count));
    world.forget_requests();
    assert!(requests.iter().all(|request| request.code < 300), "{requests:#?}");
    let mut actions: Vec<String> = requests.iter().map(|request| request.action()).collect();
    actions.sort();
    actions
}

const CREATE: [&str; 7] = [
    "create volumesnapshotcontents",
    "patch persistentvolumeclaims",
    "patch persistentvolumeclaims",
    "patch volumesnapshotcontents",
    "patch volumesnapshotcontents/status",
    "patch volumesnapshots",
    "patch volumesnapshots/status",
];
const DELETE: [&str; 4] = [
    "delete volumesnapshotcontents",
    "patch volumesnapshotcontents",
    "patch volumesnapshotcontents",
    "patch volumesnapshots",
];

fn with(usual: &[&'static str], more: &[&'static str]) -> Vec<&'static str> {
    let mut all = [usual, more].concat();
    all.sort_unstable();
    all
}

fn take_and_delete(world: &World, class: Option<&str>, create: &[&str], delete: &[&str]) {
    world.forget_requests();
    world.snapshot("snap", "data", class);
    world.ready(Kind::Snapshot, "snap");
    world.event(Kind::Snapshot, "snap", "SnapshotReady");
    assert_eq!(spent(world, create.len()), create);
    world.delete(Kind::Snapshot, "snap");
    world.nothing_left();
    assert_eq!(spent(world, delete.len()), delete);
    assert_eq!([Method::CreateSnapshot, Method::DeleteSnapshot].map(|method| world.driver.count(method)), [1, 1]);
}

#[test]
fn standalone_creates_in_seven_writes_and_deletes_in_four() {
    let world = World::alone();
    world.pvc("data");
    world.default_class(Kind::Class, "gold");
    start(&world, Role::Standalone, &[]);
    take_and_delete(&world, None, &CREATE, &DELETE);
}

#[test]
fn a_secret_adds_one_read_for_each_call() {
    let world = World::alone();
    world.pvc("data");
    world.secret("login", &[("password", "tr0ub4dor")]);
    let parameters = json!({
        "csi.storage.k8s.io/snapshotter-secret-name": "login",
        "csi.storage.k8s.io/snapshotter-secret-namespace": "${volumesnapshot.namespace}",
    });
    let class = world.class_with(Kind::Class, "gold", json!({"parameters": parameters}));
    start(&world, Role::Standalone, &[]);
    take_and_delete(&world, Some(&class), &with(&CREATE, &["get secrets"]), &with(&DELETE, &["get secrets"]));
}

#[test]
fn the_split_creates_in_eight_requests_and_deletes_in_five() {
    let world = World::alone();
    world.pvc("data");
    let class = world.class("gold");
    start(&world, Role::Controller, &[]);
    start(&world, Role::Sidecar, &[]);
    let unpatched: Vec<&str> = CREATE.into_iter().filter(|action| !action.ends_with("claims")).collect();
    let more = ["update persistentvolumeclaims", "update persistentvolumeclaims", "patch volumesnapshotcontents"];
    take_and_delete(&world, Some(&class), &with(&unpatched, &more), &with(&DELETE, &["get volumesnapshotcontents"]));
}

#[test]
fn finished_objects_cost_nothing_at_start_up_or_at_a_resync() {
    let world = World::alone();
    world.app_pvc("data", "db");
    let (class, group_class) = (world.class("gold"), world.group_class("gold"));
    let first = start(&world, Role::Standalone, &[]);
    world.snapshot("snap", "data", Some(&class));
    world.group("group", "db", Some(&group_class));
    world.import("old", &world.driver.add_snapshot("old"));
    for (kind, name) in [(Kind::Snapshot, "snap"), (Kind::Group, "group"), (Kind::Snapshot, "old")] {
        world.ready(kind, name);
    }
    world.event(Kind::Group, "group", "GroupSnapshotReady");
    until("the PVC loses our finalizer", || !has_pvc_finalizer(&world, "data"));
    first.kill();
    world.forget_requests();
    world.driver.forget_calls();

    let program = start(&world, Role::Standalone, &["--resync-period=10ms", ANY_PORT]);
    answers(&program, "/metrics", 200, r#"snapwarden_snapshots{kind="VolumeGroupSnapshot",state="ready"} 1"#);
    testbed::stays("only lists are made", || world.requests().iter().all(|request| request.verb == "list"));
    let handshake = |method| {
        format!("{method:?}").contains("Capabilities") || matches!(method, Method::GetPluginInfo | Method::Probe)
    };
    assert!(world.driver.calls().iter().all(|call| handshake(call.method)));
}
