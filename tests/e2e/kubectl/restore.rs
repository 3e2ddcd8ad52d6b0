use std::fs;

use serde_json::json;
use testbed::{Kind, World};

use super::{TENANT, db_claim, document, run, run_as, says, with_snapshot};

fn remove_claim(world: &World, name: &str) {
    world.patch(Kind::Claim, name, json!({"metadata": {"finalizers": null}}));
    world.delete(Kind::Claim, name);
    world.gone(Kind::Claim, name);
}

#[test]
fn a_tenant_gets_the_old_bytes_back_after_the_pvc_is_gone() {
    let world = with_snapshot(&[]);
    world.start_provisioner();
    fs::write(world.driver.volume_folder("vol-data").join("file"), "old").unwrap();
    run(&world, "create volumesnapshot monday --pvc data --wait").success();
    remove_claim(&world, "data");

    let (tenant, line) = (world.tenant(TENANT), "volumesnapshot restore monday --to copy --wait");
    let output = run_as(&world, &tenant, line);
    says(&output.stderr, &["you may not read", "storageclasses"]);
    says(&output.success(), &["persistentvolumeclaim/copy created", "is bound"]);
    let claim = world.get(Kind::Claim, "copy");
    assert_eq!(claim["spec"]["accessModes"], json!(["ReadWriteMany"]));
    assert_eq!(
        fs::read_to_string(world.driver.volume_folder(&world.volume_handle("copy")).join("file")).unwrap(),
        "old"
    );

    says(&run_as(&world, &tenant, line).success(), &["unchanged"]);
    says(&run(&world, "volumesnapshot restore monday --to copy --size 2Gi").stderr, &["bound to 1Gi", "2Gi"]);
    assert_eq!(world.get(Kind::Claim, "copy"), claim);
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
    assert!(!world.exists(Kind::Claim, "copy"));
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
    let line = |claim| format!("volumesnapshot restore snap --to {claim} --storage-class {lazy} --wait --timeout 1m");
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

    remove_claim(&world, "data");
    says(&run(&world, "volumesnapshot restore snap --to b").failure(), &["--storage-class"]);
    let line = format!("volumesnapshot restore snap --to b --storage-class {} -o json", world.scoped("disk"));
    assert_eq!(document(run(&world, &line))["spec"]["resources"]["requests"]["storage"], "1Gi");
}

#[test]
fn a_group_is_restored_whole_or_not_at_all() {
    let world = with_snapshot(&[]);
    world.start_provisioner();
    db_claim(&world, "wal");
    run(&world, "create volumegroupsnapshot nightly -l app=db --wait").success();
    says(&run(&world, "volumesnapshot restore nightly --to copy").failure(), &["--group"]);

    world.claim("taken-wal");
    says(&run(&world, "volumesnapshot restore nightly --group --to taken").failure(), &["taken-wal", "other contents"]);
    assert!(!world.exists(Kind::Claim, "taken-data"));

    let line = "volumesnapshot restore --group nightly --to copy --wait -o name";
    let names = run_as(&world, &world.tenant(TENANT), line).success();
    assert_eq!(names, "persistentvolumeclaim/copy-data\npersistentvolumeclaim/copy-wal\n");
    assert_eq!(world.get(Kind::Claim, "copy-wal")["status"]["phase"], "Bound");
    assert_eq!(run(&world, line).success(), names);
}
