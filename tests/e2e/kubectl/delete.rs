use serde_json::json;
use testbed::{Code, Fault, Kind, Method, until};

use super::{TENANT, db_pvc, document, run, run_as, says, with_snapshot};

#[test]
fn it_says_what_becomes_of_the_data_and_that_is_what_happens() {
    let world = with_snapshot(&[]);
    let class = world.class_with(Kind::Class, "keep", json!({"deletionPolicy": "Retain"}));
    run(&world, &format!("create volumesnapshot kept --pvc data --class {class} --wait")).success();
    world.snapshot("typo", "dta", None);
    for mode in ["client", "server"] {
        let items = &document(run(&world, &format!("volumesnapshot delete --all --dry-run={mode} -o json")))["items"];
        assert_eq!([0, 1, 2].map(|it| items[it]["data"].as_str().unwrap()), ["retained", "deleted", "none"]);
    }
    assert!(world.list(Kind::Snapshot).iter().all(|it| it["metadata"]["deletionTimestamp"].is_null()));

    let handle = world.snapshot_handle("kept");
    let output = run(&world, "volumesnapshot delete snap absent volumesnapshot.snapshot.storage.k8s.io/kept");
    says(&output.stdout, &["snap loses its data", "kept leaves its data on the storage", "/snap deleted"]);
    says(&output.failure(), &["absent not found"]);
    assert!(!world.exists(Kind::Snapshot, "snap") && !world.exists(Kind::Snapshot, "kept"));
    assert_eq!(Vec::from_iter(world.driver.snapshots().into_iter().map(|it| it.snapshot_id)), [handle]);
    run(&world, "volumesnapshot delete snap --ignore-not-found").success();
    for flags in ["", " --all=false", " --selector=", " typo --all"] {
        run(&world, &format!("volumesnapshot delete{flags}")).failure();
    }
    assert!(world.exists(Kind::Snapshot, "typo"));
}

#[test]
fn it_shows_what_the_deletion_waits_for() {
    let world = with_snapshot(&[]);
    world.driver.inject(Method::DeleteSnapshot, Fault::fail(Code::FailedPrecondition, "has clones"));
    let mut command = world.cluster.kubectl_command(&world.kubeconfig());
    command.args(["volumesnapshot", "delete", "snap"]);
    let program = world.run(command);
    program.logs("has clones");
    says(
        &run(&world, "volumesnapshot delete snap --timeout 200ms").failure(),
        &["timed out", "has clones", "why snap"],
    );
    run(&world, "volumesnapshot delete snap --wait=false").success();
    world.driver.heal(Method::DeleteSnapshot);
    assert!(program.exited().success());
    assert!(world.driver.snapshots().is_empty());
}

#[test]
fn a_group_is_deleted_only_whole_and_only_when_it_is_named_as_one() {
    let world = with_snapshot(&[]);
    db_pvc(&world, "wal");
    run(&world, "create volumegroupsnapshot nightly -l app=db --labels set=1 --wait").success();
    let members = || run(&world, "volumesnapshot list --pvc wal -o name").success();
    let member = until("the member exists", || Some(members()).filter(|it| !it.is_empty()));
    says(&run(&world, &format!("volumesnapshot delete {}", member.trim())).failure(), &["Delete vgs/nightly instead"]);
    says(&run(&world, "volumesnapshot delete nightly").failure(), &["write vgs/nightly"]);
    assert!(world.list(Kind::Snapshot).iter().all(|it| it["metadata"]["deletionTimestamp"].is_null()));
    says(&run(&world, "volumesnapshot delete -l set=1").success(), &["nightly loses its data"]);
    until("only the single snapshot is left", || world.list(Kind::Snapshot).len() == 1);
}

#[test]
fn a_tenant_is_never_promised_what_they_cannot_see() {
    let world = with_snapshot(&[]);
    let tenant = world.tenant(&[TENANT, &[("snapshot.storage.k8s.io", "volumesnapshots", "delete")]].concat());
    says(&run_as(&world, &tenant, "volumesnapshot delete snap --dry-run").success(), &["which you cannot see"]);
    world.cluster.grant(&tenant, &[("snapshot.storage.k8s.io", "volumesnapshotclasses", "get")]);
    run(&world, &format!("create volumesnapshot gold --pvc data --class {} --wait", world.scoped("gold"))).success();
    says(&run_as(&world, &tenant, "volumesnapshot delete gold").success(), &["probably loses its data for good"]);
    assert!(!world.exists(Kind::Snapshot, "gold"));
}
