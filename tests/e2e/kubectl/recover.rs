//! `export`, imports by handle, and what `why` says about lost snapshots.

use std::fs;

use serde_json::{Value, json};
use testbed::{Crds, Fault, Kind, Method, Role, World, until};

use super::{
    TENANT, apply, db_pvc, document, read, remove_pvc, run, run_as, says, start, with_binder, with_snapshot, write,
};
use crate::common::{BINARY, text};

fn members(world: &World, group: &str) -> Vec<Value> {
    world.list(Kind::Snapshot).into_iter().filter(|it| it["status"]["volumeGroupSnapshotName"] == group).collect()
}

#[test]
fn an_export_brings_snapshots_and_groups_back_in_a_new_cluster() {
    let old = with_binder();
    db_pvc(&old, "wal");
    ["data", "wal"].iter().for_each(|pvc| write(&old, pvc, pvc));
    run(&old, "create volumegroupsnapshot nightly -l app=db --wait").success();
    write(&old, "data", "later");
    run(&old, "create volumesnapshot monday --pvc data --wait").success();
    // YAML 1.1, which kubectl reads, takes each of these for something other than text unless it is quoted.
    let labels = json!({"y": "on", "b": "0123", "c": "1e3", "d": "null", "e": "", "f": "0x1F", "g": "1_000", "h": "N"});
    let original = old.patch(Kind::Snapshot, "monday", json!({"metadata": {"labels": labels}}));
    let export = run(&old, "volumesnapshot export");
    says(&export.stderr, &["deletion policy is Delete", "monday", "nightly"]);
    run(&old, &export.stderr.trim_end().split_once("kubectl ").unwrap().1.replace('\'', "")).success();
    assert_eq!(run(&old, "volumesnapshot export").stderr, "");
    let (yaml, stored) = (export.success(), old.driver.snapshots());
    run(&old, "delete volumegroupsnapshot/nightly volumesnapshot/monday").success();
    assert!(!yaml.contains("hunter2") && !yaml.contains("Delete"), "{yaml}");

    // A driver that cannot list says nothing of times, sizes or groups, and the new cluster has no snapshot class.
    let new = old.in_new_cluster();
    new.driver.set(|settings| settings.list_snapshots = false);
    start(&new, &[]);
    new.storage_class("disk", json!({}));
    new.start_provisioner();
    apply(&new, &yaml);
    let imported = new.ready(Kind::Snapshot, "monday");
    assert_eq!(imported["metadata"]["labels"], labels);
    assert_eq!(
        ["creationTime", "restoreSize"].map(|it| &imported["status"][it]),
        ["creationTime", "restoreSize"].map(|it| &original["status"][it])
    );
    new.ready(Kind::Group, "nightly");
    until("the group has its members", || members(&new, "nightly").len() == 2);
    apply(&new, &yaml);

    let tenant = new.tenant(TENANT);
    assert_eq!(document(run_as(&new, &tenant, "volumesnapshot list -l y=on -o json"))["items"][0]["claim"], "data");
    run_as(&new, &tenant, "volumesnapshot restore nightly --group --wait").success();
    run_as(&new, &tenant, "volumesnapshot restore monday --to copy --wait").success();
    assert_eq!(["data", "wal", "copy"].map(|pvc| read(&new, pvc)), ["data", "wal", "later"]);
    assert_eq!(new.get(Kind::Pvc, "wal")["metadata"]["labels"]["app"], "db");

    new.cluster.install_crds(Crds::Operator);
    new.start(BINARY, Role::Operator, &[]);
    ["data", "wal"].iter().for_each(|pvc| write(&new, pvc, "damaged"));
    run(&new, "volumesnapshot rollback nightly --group --yes --wait").success();
    assert_eq!(["data", "wal"].map(|pvc| read(&new, pvc)), ["data", "wal"]);
    run(&new, "volumesnapshot rollback monday --yes --wait").success();
    assert_eq!(read(&new, "data"), "later");

    let again = run(&new, "volumesnapshot export -A -o json");
    assert_eq!(again.stderr, "");
    assert_eq!(document(again)["items"].as_array().unwrap().len(), 10);
    run(&new, "delete volumegroupsnapshot,volumesnapshot,volumegroupsnapshotcontent,volumesnapshotcontent --all")
        .success();
    assert_eq!(new.driver.snapshots(), stored);
}

#[test]
fn an_imported_group_turns_ready_only_after_the_imports_of_its_members_have_joined() {
    let world = with_snapshot(&[]);
    db_pvc(&world, "wal");
    let class = world.class_with(Kind::GroupClass, "kept", json!({"deletionPolicy": "Retain"}));
    run(&world, &format!("create volumegroupsnapshot nightly -l app=db --class {class} --wait")).success();
    let (yaml, original) =
        (run(&world, "volumesnapshot export nightly").success(), world.content_name(Kind::Group, "nightly"));
    run(&world, &format!("delete volumegroupsnapshot/nightly volumegroupsnapshotcontent/{original}")).success();

    world.driver.inject(Method::ListSnapshots, Fault::stall());
    apply(&world, &yaml);
    world.ready(Kind::GroupContent, &world.content_name(Kind::Group, "nightly"));
    world.stays("the group is not ready", || world.get(Kind::Group, "nightly")["status"]["readyToUse"] != true);
    world.driver.heal(Method::ListSnapshots);
    world.ready(Kind::Group, "nightly");
    let planned =
        run_as(&world, &world.tenant(TENANT), "volumesnapshot restore nightly --group --to x --dry-run -o name");
    assert_eq!(planned.success().lines().count(), 2);
}

#[test]
fn an_export_takes_what_is_asked_for_and_names_what_it_leaves_out() {
    let world = with_snapshot(&[]);
    world.secret("key", &[("token", "hunter2")]);
    let secret = |stem: &str| {
        let stem = format!("csi.storage.k8s.io/{stem}");
        [(format!("{stem}-name"), "key"), (format!("{stem}-namespace"), world.namespace())]
    };
    let parameters = Value::from_iter([secret("snapshotter-secret"), secret("snapshotter-list-secret")].concat());
    let class = world.class_with(Kind::Class, "kept", json!({"deletionPolicy": "Retain", "parameters": parameters}));
    run(&world, &format!("create volumesnapshot kept --pvc data --class {class} --wait")).success();
    run(&world, "create volumegroupsnapshot nightly -l app=db --wait").success();
    world.snapshot("typo", "dta", None);
    run(&world, "label volumesnapshot kept typo tier=gold").success();

    let export = run(&world, "volumesnapshot export -l tier=gold");
    says(&export.stderr, &["typo is not ready", &format!("needs VolumeSnapshotClass {class}")]);
    assert!(!export.stderr.contains("policy"));
    let yaml = export.success();
    says(&yaml, &["deletion-secret-name: key", &format!("volumeSnapshotClassName: {class}"), "name: kept"]);
    assert_eq!((yaml.matches("---\n").count(), yaml.contains("hunter2")), (2, false));

    let (handle, driver) = (world.snapshot_handle("kept"), world.driver.name());
    let line = format!("create volumesnapshot again --from-handle {handle} --driver {driver} --dry-run=server -o yaml");
    says(&run(&world, &line).success(), &["deletion-secret-name: key", &format!("volumeSnapshotClassName: {class}")]);

    assert_eq!(run(&world, "volumesnapshot export nightly -o name").success().lines().count(), 4);
    assert_eq!(run(&world, "volumesnapshot export -l tier=none").success(), "");
    says(&run(&world, "volumesnapshot export typo").failure(), &["not ready"]);
    says(&run_as(&world, &world.tenant(TENANT), "volumesnapshot export").failure(), &["you may not read", "contents"]);
}

#[test]
fn members_join_an_imported_group_although_the_driver_does_not_name_it() {
    let world = World::new();
    world.driver.set(|settings| settings.list_snapshots = false);
    start(&world, &[]);
    world.start_provisioner();
    let stored = world.driver.add_group("old", 2);
    let handles: Vec<&str> = stored.snapshots.iter().map(|member| member.snapshot_id.as_str()).collect();
    let source = json!({"volumeGroupSnapshotHandle": stored.group_snapshot_id, "volumeSnapshotHandles": handles});
    let spec = json!({
        "driver": world.driver.name(),
        "deletionPolicy": "Delete",
        "source": {"groupSnapshotHandles": source},
        "volumeGroupSnapshotRef": {"namespace": world.namespace(), "name": "old"},
    });
    world.create(Kind::GroupContent, &world.scoped("old"), json!({"spec": spec}));
    run(&world, &format!("create volumegroupsnapshot old --from-content {} --wait", world.scoped("old"))).success();

    let class = world.storage_class("disk", json!({}));
    let restore = format!("volumesnapshot restore old --group --to new --size 1Gi --storage-class {class} --wait");
    for (count, (name, handle)) in ["a", "b"].into_iter().zip(handles).enumerate() {
        says(&run(&world, &restore).failure(), &[handle, "--from-handle"]);
        fs::write(world.driver.snapshot_folder(handle).join("file"), name).unwrap();
        run(&world, &format!("create volumesnapshot {name} --from-handle {handle} --driver {}", world.driver.name()))
            .success();
        until("the member joins", || members(&world, "old").len() == count + 1);
    }
    run(&world, &restore).success();
    assert_eq!([read(&world, "new-a"), read(&world, "new-b")], ["a", "b"]);
    run(&world, "delete volumegroupsnapshot old").success();
    assert_eq!((world.driver.snapshots().len(), world.driver.count(Method::DeleteSnapshot)), (0, 0));
}

#[test]
fn a_lost_content_is_replaced_by_an_import_of_its_handle() {
    let world = with_binder();
    write(&world, "data", "old");
    run(&world, "create volumesnapshot monday --pvc data --wait").success();
    let (handle, content) = (world.snapshot_handle("monday"), world.content_name(Kind::Snapshot, "monday"));
    world.delete(Kind::Content, &content);
    world.patch(Kind::Content, &content, json!({"metadata": {"finalizers": null}}));
    let driver = format!("--driver={}", world.driver.name());
    says(&run(&world, "volumesnapshot why monday").success(), &["ContentLost", "--from-handle=HANDLE", &driver]);

    let create = |name, handle: &str| {
        world.kubectl(&["create", "volumesnapshot", name, "--from-handle", handle, &driver, "--wait"])
    };
    says(&create("monday", &handle).failure(), &["already exists"]);
    says(&create("found", " ").failure(), &["empty"]);
    says(&run(&world, "create volumesnapshot found --from-handle x").failure(), &["--driver"]);
    says(&run(&world, "create volumesnapshot found --pvc data --driver x").failure(), &["cannot be used with"]);
    run(&world, &format!("create volumesnapshot found --from-handle x {driver} --dry-run=server")).success();
    assert_eq!(world.own(Kind::Content).len(), 1);

    says(&create("found", &format!("{handle}\r\n")).success(), &["volumesnapshotcontent", "is ready to use"]);
    says(&run(&world, "volumesnapshot restore found").failure(), &["give --to"]);
    run(&world, &format!("volumesnapshot restore found --to copy --storage-class {}", world.scoped("disk"))).success();
    assert_eq!(read(&world, "copy"), "old");
    run(&world, "delete volumesnapshot found").success();
    create("found", &handle).success();
}

#[test]
fn why_says_when_applied_yaml_has_taken_a_new_snapshot() {
    let world = with_binder();
    let class = world.class_with(Kind::Class, "kept", json!({"deletionPolicy": "Retain"}));
    let yaml =
        run(&world, &format!("create volumesnapshot monday --pvc data --class {class} --dry-run -o yaml")).success();
    write(&world, "data", "old");
    apply(&world, &yaml);
    world.ready(Kind::Snapshot, "monday");
    let retained = world.content_name(Kind::Snapshot, "monday");
    let note = || document(run(&world, "volumesnapshot why monday -o json"))["note"].take();
    assert_eq!(note(), Value::Null);

    run(&world, "delete volumesnapshot monday").success();
    write(&world, "data", "damaged");
    apply(&world, &yaml);
    world.ready(Kind::Snapshot, "monday");
    says(&run(&world, "volumesnapshot why monday").success(), &["Note: This is a new snapshot", &retained]);

    // The import takes the source record from the retained content, so the restore needs no flag.
    let command = text(&note()["commands"][0]).replace("kubectl ", "").replace("NAME", "first") + " --wait";
    run(&world, &command).success();
    remove_pvc(&world, "data");
    run(&world, "volumesnapshot restore first --wait").success();
    assert_eq!(read(&world, "data"), "old");
}
