//! Group snapshots.

use serde_json::{Value, json};
use testbed::{Crds, Fault, Kind, Method, Options, Role, World, until};

use crate::common::{has_pvc_finalizer, start, text};

fn database(world: &World) -> String {
    world.app_pvc("data", "db");
    world.app_pvc("wal", "db");
    world.group_class("gold")
}

fn names(objects: &[Value]) -> Vec<&str> {
    objects.iter().map(|object| text(&object["metadata"]["name"])).collect()
}

#[test]
fn a_group_adds_finalizers_to_its_pvcs_and_turns_ready_only_after_its_members() {
    let world = World::new();
    let class = database(&world);
    world.driver.set(|settings| (settings.slow, settings.list_snapshots) = (true, false));
    world.driver.restart();
    start(&world, Role::Standalone, &[]);
    world.group("group", "db", Some(&class));
    let is_cut =
        |member: &Value| member["status"]["creationTime"].is_string() && member["status"]["readyToUse"] == false;
    until("both members are cut", || world.list(Kind::Snapshot).iter().filter(|member| is_cut(member)).count() == 2);
    assert!(has_pvc_finalizer(&world, "data") && has_pvc_finalizer(&world, "wal"));

    world.driver.finish();
    world.ready(Kind::Group, "group");
    for member in world.list(Kind::Snapshot) {
        assert_eq!(
            (&member["status"]["readyToUse"], &member["status"]["volumeGroupSnapshotName"]),
            (&json!(true), &json!("group"))
        );
    }
    world.delete(Kind::Group, "group");
    world.nothing_left();
}

#[test]
fn a_group_that_is_deleted_during_its_create_call_leaves_nothing() {
    let world = World::new();
    let class = database(&world);
    world.driver.inject(Method::CreateVolumeGroupSnapshot, Fault::stall().after_work());
    start(&world, Role::Standalone, &[]);
    world.group("group", "db", Some(&class));
    world.driver.called(Method::CreateVolumeGroupSnapshot, 1);
    world.delete(Kind::Group, "group");
    world.event(Kind::Group, "group", "SnapshotDeletePending");
    world.driver.heal(Method::CreateVolumeGroupSnapshot);
    world.nothing_left();
}

#[test]
fn members_that_a_backup_tool_detaches_are_left_alone() {
    let world = World::new();
    let class = database(&world);
    start(&world, Role::Standalone, &[]);
    world.group("group", "db", Some(&class));
    world.ready(Kind::Group, "group");
    let content = world.content_name(Kind::Group, "group");
    let members = world.list(Kind::Snapshot);
    let detach =
        |name| world.patch(Kind::Snapshot, name, json!({"metadata": {"ownerReferences": null, "finalizers": null}}));
    let detached: Vec<Value> = names(&members).into_iter().map(detach).collect();
    world.patch(Kind::GroupContent, &content, json!({"spec": {"deletionPolicy": "Retain"}}));
    world.delete(Kind::Group, "group");
    world.gone(Kind::Group, "group");
    world.stays("the members are untouched", || world.list(Kind::Snapshot) == detached);
    assert!(world.own(Kind::Content).iter().all(|content| content["metadata"]["deletionTimestamp"].is_null()));
    assert_eq!((world.own(Kind::Content).len(), world.driver.snapshots().len()), (2, 2));
}

#[test]
fn an_imported_group_adopts_its_members_and_is_deleted_with_them() {
    let world = World::new();
    let stored = world.driver.add_group("old", 2);
    let handles: Vec<&str> = stored.snapshots.iter().map(|member| member.snapshot_id.as_str()).collect();
    start(&world, Role::Standalone, &[]);
    for (name, handle) in ["one", "two"].into_iter().zip(&handles) {
        world.import(name, handle);
        world.ready(Kind::Snapshot, name);
    }
    let source = json!({"groupSnapshotHandles": {"volumeGroupSnapshotHandle": stored.group_snapshot_id, "volumeSnapshotHandles": handles}});
    let reference = json!({"namespace": world.namespace(), "name": "group"});
    let spec = json!({"driver": world.driver.name(), "deletionPolicy": "Delete", "source": source, "volumeGroupSnapshotRef": reference});
    world.create(Kind::GroupContent, &world.scoped("old"), json!({"spec": spec}));
    world.create(
        Kind::Group,
        "group",
        json!({"spec": {"source": {"volumeGroupSnapshotContentName": world.scoped("old")}}}),
    );
    let group = world.ready(Kind::Group, "group");
    for name in ["one", "two"] {
        let member =
            world.wait(Kind::Snapshot, name, "has joined", |it| it["status"]["volumeGroupSnapshotName"] == "group");
        assert_eq!(member["metadata"]["ownerReferences"][0]["uid"], group["metadata"]["uid"]);
    }
    world.delete(Kind::Group, "group");
    world.nothing_left();
    assert_eq!(world.driver.count(Method::DeleteSnapshot), 0);
}

#[test]
fn a_driver_without_the_capability_gets_an_error_on_the_group() {
    for roles in [&[Role::Standalone][..], &[Role::Controller, Role::Sidecar]] {
        let world = World::alone();
        let class = database(&world);
        world.driver.set(|settings| settings.groups = false);
        roles.iter().for_each(|role| _ = start(&world, *role, &[]));
        world.group("group", "db", Some(&class));
        world.error(Kind::Group, "group", "does not support group snapshots");
        world.delete(Kind::Group, "group");
        world.nothing_left();
    }
}

#[test]
fn without_rights_to_groups_there_is_one_warning_until_the_rights_come() {
    let world = World::new();
    let class = database(&world);
    let (of_groups, others): (Vec<_>, Vec<_>) =
        Role::Standalone.rules().into_iter().partition(|rule| format!("{rule:?}").contains("groupsnapshot"));
    let user = world.user(&others);
    let program = start(&world, Role::Standalone, &[&format!("--kubeconfig={}", user.kubeconfig.display())]);
    world.snapshot("snap", "data", Some(&world.class("gold")));
    world.ready(Kind::Snapshot, "snap");

    world.cluster.grant(&user, &of_groups);
    world.group("group", "db", Some(&class));
    world.ready(Kind::Group, "group");
    assert_eq!(program.log().matches("group snapshots are off").count(), 1);
}

#[test]
fn a_cluster_that_serves_only_v1beta2_is_used_in_that_version() {
    let world = World::private(Options { crds: Crds::All, ..Options::default() });
    let class = database(&world);
    for plural in ["volumegroupsnapshots", "volumegroupsnapshotcontents", "volumegroupsnapshotclasses"] {
        let name = format!("{plural}.groupsnapshot.storage.k8s.io");
        let mut versions = world.get(Kind::Crd, &name)["spec"]["versions"].take();
        versions.as_array_mut().unwrap().retain(|version| version["name"] != "v1");
        world.patch(Kind::Crd, &name, json!({"spec": {"versions": versions}}));
    }
    until("v1 is gone", || world.request("GET", &Kind::GroupClass.collection(""), Value::Null).is_err());
    start(&world, Role::Standalone, &[]);

    let groups = Kind::Group.collection(world.namespace()).replace("/v1/", "/v1beta2/");
    let spec = json!({"source": {"selector": {"matchLabels": {"app": "db"}}}, "volumeGroupSnapshotClassName": class});
    let group = json!({"apiVersion": "groupsnapshot.storage.k8s.io/v1beta2", "kind": "VolumeGroupSnapshot", "metadata": {"name": "group"}, "spec": spec});
    world.request("POST", &groups, group).unwrap();
    let path = format!("{groups}/group");
    until("the group is ready", || world.request("GET", &path, Value::Null).unwrap()["status"]["readyToUse"] == true);
    assert_eq!(
        world.list(Kind::Snapshot)[0]["metadata"]["ownerReferences"][0]["apiVersion"],
        "groupsnapshot.storage.k8s.io/v1beta2"
    );
    world.request("DELETE", &path, Value::Null).unwrap();
    until("all is gone", || world.list(Kind::Snapshot).is_empty() && world.driver.snapshots().is_empty());
}
