use serde_json::json;
use testbed::csi::CreateSnapshotResponse;
use testbed::{Kind, Method};

use super::{TENANT, apply, db_pvc, document, read, remove_pvc, run, run_as, says, with_binder, with_snapshot, write};

#[test]
fn a_tenant_gets_the_old_bytes_back_after_the_pvc_is_gone() {
    let world = with_snapshot(&[]);
    world.start_provisioner();
    write(&world, "data", "old");
    run(&world, "create volumesnapshot monday --pvc data --wait").success();
    remove_pvc(&world, "data");

    let (tenant, line) = (world.tenant(TENANT), "volumesnapshot restore monday --to copy --wait");
    let output = run_as(&world, &tenant, line);
    says(&output.stderr, &["you may not read", "storageclasses"]);
    says(&output.success(), &["persistentvolumeclaim/copy created", "is bound"]);
    let pvc = world.get(Kind::Pvc, "copy");
    assert_eq!(pvc["spec"]["accessModes"], json!(["ReadWriteMany"]));
    assert_eq!(read(&world, "copy"), "old");

    says(&run_as(&world, &tenant, line).success(), &["unchanged"]);
    says(&run(&world, "volumesnapshot restore monday --to copy --size 2Gi").stderr, &["bound to 1Gi", "2Gi"]);
    assert_eq!(world.get(Kind::Pvc, "copy"), pvc);
}

#[test]
fn a_pvc_with_other_contents_is_never_touched() {
    let world = with_snapshot(&[]);
    says(&run(&world, "volumesnapshot restore snap --to data").failure(), &["other contents"]);

    world.start_provisioner();
    run(&world, "volumesnapshot restore snap --to copy --wait").success();
    run(&world, "delete volumesnapshot snap").success();
    run(&world, "create volumesnapshot snap --pvc data --wait").success();
    says(&run(&world, "volumesnapshot restore snap --to copy").failure(), &["an earlier snapshot of this name"]);
}

#[test]
fn sizes_are_exact_and_checked() {
    let world = with_snapshot(&[]);
    let restore = |size| {
        world.kubectl(&["volumesnapshot", "restore", "snap", "--to=copy", "--dry-run=server", "-ojson", "--size", size])
    };
    for (typed, stored) in [("10gib", "10Gi"), ("5.5 GiB", "5632Mi"), ("5GB", "5G"), ("2e9", "2G")] {
        assert_eq!(document(restore(typed))["spec"]["resources"]["requests"]["storage"], stored);
    }
    says(&restore("500m").failure(), &["ambiguous"]);
    says(&restore("-5Gi").failure(), &["is not a size"]);
    says(&restore("1e9").failure(), &["1000000000", "1Gi", "1073741824"]);
    assert!(!world.exists(Kind::Pvc, "copy"));
}

#[test]
fn the_class_and_the_volume_mode_are_checked() {
    let world = with_snapshot(&[]);
    let restore = |flags: &str| run(&world, &format!("volumesnapshot restore snap --to copy --dry-run {flags}"));
    let foreign = world.storage_class("foreign", json!({"provisioner": "nfs.example.com"}));
    says(&restore(&format!("--storage-class {foreign}")).failure(), &["nfs.example.com", world.driver.name()]);
    says(&restore("--storage-class absent").failure(), &["does not exist"]);

    let warning = restore(&format!("--storage-class {}", world.storage_class("bare", json!({})))).stderr;
    says(&warning, &["lacks mount options", "noatime", "password=..."]);
    assert!(!warning.contains("hunter2"));
    assert_eq!(restore("--wait").stderr, "");

    says(&restore("--volume-mode block").failure(), &["allow-volume-mode-change"]);
    let allow =
        json!({"metadata": {"annotations": {"snapshot.storage.kubernetes.io/allow-volume-mode-change": "true"}}});
    world.patch(Kind::Content, &world.content_name(Kind::Snapshot, "snap"), allow);
    assert_eq!(document(restore("--volume-mode block -o json"))["spec"]["volumeMode"], "Block");

    world.snapshot("typo", "dta", None);
    says(&run(&world, "volumesnapshot restore typo --to copy").failure(), &["not ready"]);
}

#[test]
fn waiting_does_not_hang_on_a_pvc_that_needs_a_pod() {
    let world = with_snapshot(&[]);
    let lazy = world.storage_class("lazy", json!({"volumeBindingMode": "WaitForFirstConsumer"}));
    let line = |pvc| format!("volumesnapshot restore snap --to {pvc} --storage-class {lazy} --wait --timeout 1m");
    for output in [run(&world, &line("a")), run(&world, &line("a")), run_as(&world, &world.tenant(TENANT), &line("b"))]
    {
        says(&output.stderr, &["stays Pending until a pod uses it"]);
        output.success();
    }
    says(&run(&world, "volumesnapshot restore snap --to c --wait --timeout 200ms").failure(), &["still Pending"]);
}

#[test]
fn without_a_source_record_the_live_pvc_counts_and_then_the_flags() {
    let world = with_snapshot(&[]);
    let forget = json!({"metadata": {"annotations": {"snapwarden.io/source": null}}});
    world.patch(Kind::Content, &world.content_name(Kind::Snapshot, "snap"), forget.clone());
    world.patch(Kind::Snapshot, "snap", forget);
    let output = run(&world, "volumesnapshot restore snap --to a -o json");
    says(&output.stderr, &["no source record", "as it is now"]);
    assert_eq!(document(output)["spec"]["storageClassName"], world.scoped("disk"));

    remove_pvc(&world, "data");
    says(&run(&world, "volumesnapshot restore snap --to b").failure(), &["--storage-class"]);
    let line = format!("volumesnapshot restore snap --to b --storage-class {} -o json", world.scoped("disk"));
    assert_eq!(document(run(&world, &line))["spec"]["resources"]["requests"]["storage"], "1Gi");
}

#[test]
fn a_group_is_restored_whole_or_not_at_all() {
    let world = with_snapshot(&[]);
    world.start_provisioner();
    db_pvc(&world, "wal");
    run(&world, "create volumegroupsnapshot nightly -l app=db --wait").success();
    says(&run(&world, "volumesnapshot restore nightly --to copy").failure(), &["--group"]);

    world.pvc("taken-wal");
    says(&run(&world, "volumesnapshot restore nightly --group --to taken").failure(), &["taken-wal", "other contents"]);
    assert!(!world.exists(Kind::Pvc, "taken-data"));

    let line = "volumesnapshot restore --group nightly --to copy --wait -o name";
    let names = run_as(&world, &world.tenant(TENANT), line).success();
    assert_eq!(names, "persistentvolumeclaim/copy-data\npersistentvolumeclaim/copy-wal\n");
    assert_eq!(world.get(Kind::Pvc, "copy-wal")["status"]["phase"], "Bound");
    assert_eq!(run(&world, line).success(), names);
}

#[test]
fn without_to_a_pvc_gets_its_name_labels_and_annotations_back() {
    let world = with_binder();
    db_pvc(&world, "wal");
    world.patch(Kind::Pvc, "data", json!({"metadata": {"annotations": {"example.com/owner": "shop"}}}));
    world.patch(
        Kind::Pvc,
        "wal",
        json!({"metadata": {"annotations": {"small": "kept", "large": "x".repeat(100_000)}}}),
    );
    ["data", "wal"].iter().for_each(|pvc| write(&world, pvc, pvc));
    run(&world, "create volumesnapshot monday --pvc data --wait").success();
    run(&world, "create volumegroupsnapshot nightly -l app=db --wait").success();
    let (tenant, metadata) = (world.tenant(TENANT), |pvc| world.get(Kind::Pvc, pvc)["metadata"].take());

    run_as(&world, &tenant, "volumesnapshot restore monday --to plain").success();
    assert_eq!(
        [&metadata("plain")["labels"], &metadata("plain")["annotations"]["example.com/owner"]],
        [&json!(null); 2]
    );
    run_as(&world, &tenant, "volumesnapshot restore monday --to labelled --keep-labels").success();
    assert_eq!(metadata("labelled")["labels"], json!({"app": "db"}));
    says(&run(&world, "volumesnapshot restore monday").failure(), &["other contents", "rollback"]);

    ["data", "wal"].iter().for_each(|pvc| remove_pvc(&world, pvc));
    let planned = document(run(&world, "volumesnapshot restore monday --dry-run -o json"));
    let annotations = Vec::from_iter(planned["metadata"]["annotations"].as_object().unwrap().keys());
    assert_eq!(annotations, ["example.com/owner", "snapwarden.io/restored-from"]);
    run_as(&world, &tenant, "volumesnapshot restore monday --wait").success();
    assert_eq!((read(&world, "data"), &metadata("data")["labels"]), ("data".into(), &json!({"app": "db"})));
    assert_eq!(metadata("data")["annotations"]["example.com/owner"], "shop");

    remove_pvc(&world, "data");
    says(&run_as(&world, &tenant, "volumesnapshot restore nightly --group --wait").stderr, &["too large"]);
    assert_eq!([read(&world, "data"), read(&world, "wal")], ["data", "wal"]);
    assert_eq!([&metadata("wal")["labels"]["app"], &metadata("wal")["annotations"]["small"]], ["db", "kept"]);
}

#[test]
fn a_restored_pvc_is_as_large_as_its_snapshot_although_the_source_asked_for_less() {
    let world = with_binder();
    write(&world, "data", "old");
    world.driver.tamper(|reply: &mut CreateSnapshotResponse| reply.snapshot.as_mut().unwrap().size_bytes = 2 << 30);
    run(&world, "create volumesnapshot monday --pvc data --wait").success();
    world.driver.heal(Method::CreateSnapshot);
    remove_pvc(&world, "data");
    let restored = document(run(&world, "volumesnapshot restore monday --wait -o json"));
    assert_eq!((&restored["status"]["capacity"]["storage"], read(&world, "data")), (&json!("2Gi"), "old".into()));
}

/// A PVC's `dataSource` is immutable, and the manifest in Git has none.
#[test]
fn the_original_manifest_can_be_applied_to_a_pvc_that_was_restored_under_its_name() {
    let world = with_binder();
    let spec = json!({
        "storageClassName": world.scoped("disk"),
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": "1Gi"}},
    });
    let manifest =
        json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "shop"}, "spec": spec});
    apply(&world, &manifest.to_string());
    write(&world, "shop", "old");
    run(&world, "create volumesnapshot monday --pvc shop --wait").success();
    remove_pvc(&world, "shop");
    run(&world, "volumesnapshot restore monday --wait").success();
    apply(&world, &manifest.to_string());
    assert_eq!(read(&world, "shop"), "old");
}

/// Some storage refuses to delete a volume that has snapshots, so the PV of a deleted PVC stays.
#[test]
fn the_released_pv_of_the_source_is_neither_bound_again_nor_touched() {
    let world = with_binder();
    write(&world, "data", "old");
    run(&world, "create volumesnapshot monday --pvc data --wait").success();
    write(&world, "data", "damaged");
    let (pv, folder) = (
        world.get(Kind::Pvc, "data")["spec"]["volumeName"].take(),
        world.driver.volume_folder(&world.volume_handle("data")),
    );
    let pv = pv.as_str().unwrap();
    world.patch(Kind::Volume, pv, json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}}));
    remove_pvc(&world, "data");
    let released = world.wait(Kind::Volume, pv, "is released", |it| it["status"]["phase"] == "Released");

    run(&world, "volumesnapshot restore monday --wait").success();
    assert_eq!([read(&world, "data"), std::fs::read_to_string(folder.join("file")).unwrap()], ["old", "damaged"]);
    assert_eq!(world.get(Kind::Volume, pv), released);
}

/// Some storage deletes a volume's snapshots with it, and the content still says that it is ready.
#[test]
fn a_restore_of_a_snapshot_that_the_storage_has_lost_fails_and_gives_no_empty_volume() {
    let world = with_binder();
    world.driver.lose_snapshot(&world.snapshot_handle("snap"));
    remove_pvc(&world, "data");
    run(&world, "volumesnapshot restore snap").success();
    let uid = world.get(Kind::Pvc, "data")["metadata"]["uid"].take();
    world.wait(Kind::Event, uid.as_str().unwrap(), "reports the failure", |_| true);
    says(&run(&world, "volumesnapshot restore snap --wait --timeout 1s").failure(), &["still Pending"]);
    assert!(world.get(Kind::Pvc, "data")["spec"]["volumeName"].is_null());
}
