//! What a kubectl user types without thinking.

use serde_json::json;
use testbed::{Kind, World, until};

use super::{TENANT, document, run, run_as, says, with_snapshot};

#[test]
fn what_kubectl_prints_as_a_name_is_taken_by_every_command() {
    let world = with_snapshot(&["--restore-drills"]);
    let name = |object: &str| run(&world, &format!("get {object} -o name")).success().trim().to_owned();
    let (pvc, class) = (name("pvc data"), name(&format!("vsclass {}", world.scoped("gold"))));
    let storage_class = name(&format!("sc {}", world.scoped("disk")));
    let output = run(&world, &format!("create volumesnapshot second --pvc {pvc} --class {class} --wait"));
    assert!(!output.stderr.contains("Warning"), "{}", output.stderr);
    let group = run(&world, "create volumegroupsnapshot nightly -l app=db --wait -o name").success();
    let (snapshot, group) = (name("vs snap"), group.trim());
    let several = format!("{snapshot} {} {group}", name("vs second"));
    for command in ["get", "why", "describe", "verify", "export", "delete --dry-run"] {
        says(&run(&world, &format!("volumesnapshot {command} {several}")).success(), &["snap", "second"]);
    }
    let line = format!("volumesnapshot restore {snapshot} --to pvc/copy --storage-class {storage_class} -o name");
    assert_eq!(run(&world, &line).success(), "persistentvolumeclaim/copy\n");
    run(&world, &format!("volumesnapshot restore {group} --to copy --dry-run=server")).success();
    let namespace = name(&format!("namespace {}", world.namespace()));
    says(&run(&world, &format!("volumesnapshot list --pvc {pvc} -n {namespace}")).success(), &["second"]);
    says(&run(&world, &format!("create volumesnapshot a --pvc {snapshot}")).failure(), &["pvc/NAME"]);
    says(&run(&world, &format!("volumesnapshot delete {pvc}")).failure(), &["vs/NAME"]);
}

#[test]
fn describe_adds_the_events_and_goes_on_after_a_missing_name() {
    let world = with_snapshot(&[]);
    world.snapshot("typo", "dta", None);
    let describe = || run(&world, "volumesnapshot describe typo").success();
    let text = until("the event is shown", || Some(describe()).filter(|it| it.contains("Warning")));
    says(&text, &["Waits for (ClaimMissing)", "Events:", "REASON"]);
    let all = document(run(&world, "volumesnapshot describe -o json"));
    assert_eq!((&all["items"][0]["name"], &all["items"][1]["events"][0]["type"]), (&json!("snap"), &json!("Warning")));

    let output = run_as(&world, &world.tenant(TENANT), "volumesnapshot describe absent snap");
    says(&output.stdout, &["snap: ready", "Events: <unknown>"]);
    says(&output.failure(), &["absent not found"]);
}

#[test]
fn describe_makes_no_more_requests_for_more_snapshots() {
    let world = with_snapshot(&[]);
    let reader = world.user(&[("*", "*", "get list")]);
    let mut count = 0;
    let mut requests_for = |total: usize| {
        for name in (count..total).map(|number| format!("s{number}")) {
            world.pvc(&name);
            world.snapshot(&name, &name, None);
            world.ready(Kind::Snapshot, &name);
        }
        count = total;
        world.event(Kind::Snapshot, &format!("s{}", total - 1), "SnapshotReady");
        let requests = || world.cluster.audit().iter().filter(|it| it.user == reader.name).count();
        let before = requests();
        let all = document(run_as(&world, &reader, "volumesnapshot describe -o json"));
        let last = all["items"].as_array().unwrap().iter().find(|it| it["name"] == format!("s{}", total - 1)).unwrap();
        says(&last.to_string(), &["SnapshotReady", "PersistentVolume", "snapcontent-"]);
        requests() - before
    };
    let few = requests_for(10);
    assert_eq!(requests_for(20), few);
}

#[test]
fn create_takes_labels_annotations_and_a_prefix() {
    let world = with_snapshot(&[]);
    let flags = "--pvc data --labels a=b,c=d --labels a=e --annotations note=one,two -o json";
    let mut names = Vec::new();
    for (naming, prefix) in [
        ("--generate-name pre-", "pre-"),
        ("--generate-name=pre- --after true", "pre-"),
        ("--generate-name", "data-"),
        ("own --generate-name", "own-"),
    ] {
        let printed = document(run(&world, &format!("create volumesnapshot {naming} {flags}")));
        let name = printed["metadata"]["name"].as_str().unwrap().to_owned();
        assert!(name.strip_prefix(prefix).is_some_and(|suffix| suffix.len() == 5) && !names.contains(&name), "{name}");
        let stored = &world.ready(Kind::Snapshot, &name)["metadata"];
        assert_eq!(
            (&stored["labels"], &stored["annotations"]["note"]),
            (&json!({"a": "e", "c": "d"}), &json!("one,two"))
        );
        names.push(name);
    }
    let manifest = document(run(&world, "create volumegroupsnapshot --generate-name g- -l a --dry-run -o json"));
    assert_eq!(manifest["metadata"], json!({"generateName": "g-"}));
    for (flags, cause) in
        [("a --labels b", "KEY=VALUE"), ("a --generate-name b", "either"), ("--generate-name=B", "prefix")]
    {
        says(&run(&world, &format!("create volumesnapshot {flags} --pvc data")).failure(), &[cause]);
    }
}

#[test]
fn create_suggests_the_name_that_was_meant() {
    let world = World::new();
    world.pvc("data");
    let class = world.class("gold");
    let output = run(&world, &format!("create volumesnapshot a --pvc dta --class {class}x"));
    says(&output.stderr, &["dta does not exist", "Did you mean data?", &format!("Did you mean {class}?")]);
    says(&output.success(), &["created"]);
    says(&run(&world, "create volumegroupsnapshot a -l app=bd").stderr, &["matches no PersistentVolumeClaim"]);
}

#[test]
fn version_needs_no_cluster() {
    let printed = run(&World::new(), "volumesnapshot version --client --kubeconfig /absent").success();
    assert_eq!(printed, format!("kubectl-volumesnapshot {}\n", env!("CARGO_PKG_VERSION")));
}
