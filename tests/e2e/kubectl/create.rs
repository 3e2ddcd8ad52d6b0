use std::sync::Arc;

use serde_json::json;
use testbed::{Cluster, Code, Crds, Fault, Kind, Method, Options, World};

use super::{TENANT, db_pvc, document, run, run_as, says, start, with_snapshot};

#[test]
fn a_tenant_waits_through_each_stage() {
    let world = with_snapshot(&[]);
    let output = run_as(&world, &world.tenant(TENANT), "create volumesnapshot monday --pvc data --wait");
    says(&output.stderr, &["requested", "bound to VolumeSnapshotContent snapcontent-", "cut at"]);
    assert!(!output.stderr.contains(['\x1b', '\r']), "progress is for terminals");
    says(&output.success(), &["volumesnapshot.snapshot.storage.k8s.io/monday created", "is ready to use"]);
    assert_eq!(world.get(Kind::Snapshot, "monday")["status"]["readyToUse"], true);
    says(&run(&world, "create volumesnapshot monday --pvc data").failure(), &["already exists"]);
}

#[test]
fn waiting_shows_the_error_and_ends_when_the_controller_gives_up() {
    let world = with_snapshot(&["--max-create-attempts=3"]);
    world.driver.inject(Method::CreateSnapshot, Fault::fail(Code::InvalidArgument, "disk \x1b[2Jon fire"));
    let error = run(&world, "create volumesnapshot monday --pvc data --wait").failure();
    says(&error, &["current error", "on fire", "error: gave up"]);
    assert!(!error.contains('\x1b'));
}

#[test]
fn a_timeout_names_the_wait_and_leaves_the_request() {
    let world = World::new();
    let error = run(&world, "create volumesnapshot monday --pvc dta --wait --timeout 300ms").failure();
    says(&error, &["Warning: PersistentVolumeClaim", "timed out after 300ms", "volumesnapshot why monday"]);
    assert!(world.exists(Kind::Snapshot, "monday"));
}

#[test]
fn an_import_becomes_ready() {
    let world = with_snapshot(&[]);
    let content = json!({"spec": {
        "driver": world.driver.name(),
        "deletionPolicy": "Retain",
        "source": {"snapshotHandle": world.driver.add_snapshot("old")},
        "volumeSnapshotRef": {"namespace": world.namespace(), "name": "old"},
    }});
    let name = world.scoped("old");
    world.create(Kind::Content, &name, content);
    let snapshot = document(run(&world, &format!("create volumesnapshot old --from-content {name} --wait -o json")));
    assert_eq!(snapshot["status"]["readyToUse"], true);
}

#[test]
fn a_group_takes_what_its_selector_matches() {
    let world = with_snapshot(&[]);
    db_pvc(&world, "wal");
    world.app_pvc("pages", "web");
    world.kubectl(&["create", "volumegroupsnapshot", "nightly", "-l", "app notin (web),app,!tmp", "--wait"]).success();
    assert_eq!(world.driver.groups()[0].snapshots.len(), 2);
}

#[test]
fn dry_runs_make_nothing() {
    let world = World::new();
    for (flag, suffix) in [("", "(dry run)"), ("=client", "(dry run)"), ("=server", "(server dry run)")] {
        says(&run(&world, &format!("create volumesnapshot --dry-run{flag} a --pvc b --wait")).success(), &[suffix]);
    }
    assert!(world.list(Kind::Snapshot).is_empty());

    let yaml = run(&world, "create volumesnapshot 123 --pvc no --class on --kubeconfig /absent --dry-run -o yaml");
    let file = world.folder().join("snapshot.yaml");
    std::fs::write(&file, yaml.success()).unwrap();
    world.kubectl(&["apply", "-f", file.to_str().unwrap()]).success();
    let expected = json!({"source": {"persistentVolumeClaimName": "no"}, "volumeSnapshotClassName": "on"});
    assert_eq!(world.get(Kind::Snapshot, "123")["spec"], expected);
}

#[test]
fn groups_may_be_absent_or_served_only_as_v1beta2() {
    let cluster = Arc::new(Cluster::start(Options { crds: Crds::Snapshots, ..Options::default() }));
    let world = World::on(cluster.clone());
    says(&run(&world, "create volumegroupsnapshot g -l app=db").failure(), &["install the CRDs"]);
    says(&run(&world, "volumesnapshot why g").failure(), &["not found"]);
    world.snapshot("snap", "data", None);
    says(&run(&world, "volumesnapshot list").success(), &["ClaimMissing"]);

    let mut crds = Crds::Groups.read();
    for crd in &mut crds {
        let versions = crd["spec"]["versions"].as_array_mut().unwrap();
        versions.retain(|version| version["name"] == "v1beta2");
        versions[0]["storage"] = json!(true);
    }
    cluster.install(&crds);
    world.app_pvc("data", "db");
    start(&world, &[]);
    let group = testbed::until("discovery has groups", || {
        Some(run(&world, "create volumegroupsnapshot g -l app=db -o json")).filter(|it| it.code == Some(0))
    });
    assert_eq!(document(group)["apiVersion"], "groupsnapshot.storage.k8s.io/v1beta2");
    says(&run(&world, "volumesnapshot why g").success(), &["NoDefaultClass", "groupsnapshot.storage.k8s.io/v1beta2"]);
}
