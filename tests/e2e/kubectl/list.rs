use serde_json::json;
use testbed::{Kind, World, until};

use super::{TENANT, document, run, run_as, says, with_snapshot};

#[test]
fn each_row_has_the_facts_and_the_wait() {
    let world = with_snapshot(&[]);
    world.snapshot("typo", "dta", None);
    world.group("nightly", "db", None);
    world.ready(Kind::Group, "nightly");
    let table = run(&world, "volumesnapshot list").success();
    let row = |start: &str| table.lines().find(|line| line.starts_with(start)).unwrap();
    says(row("NAME"), &["STATE", "CLAIM", "SIZE", "AGE", "GROUP", "LAST DRILL", "WAITING FOR"]);
    says(row("snap "), &["ready", "data", "1Gi"]);
    says(row("snapshot-"), &["ready", "data", "nightly"]);
    says(row("typo"), &["ClaimMissing", "dta does not exist"]);
    says(row("vgs/nightly"), &["ready", "data", "1Gi"]);

    says(&run(&world, "volumesnapshot list -A -n default").success(), &["NAMESPACE", world.namespace()]);
    run(&world, "label volumesnapshot snap keep=yes").success();
    let names = run(&world, "volumesnapshot list -l keep -o name").success();
    assert_eq!(names, "volumesnapshot.snapshot.storage.k8s.io/snap\n");
}

#[test]
fn requests_do_not_grow_with_the_snapshots() {
    let world = World::new();
    let user = world.tenant(TENANT);
    let class = world.class("gold");
    let mut counts = Vec::new();
    for names in [0..1, 1..20] {
        for name in names.clone().map(|number| format!("n{number}")) {
            world.pvc(&name);
            world.snapshot(&name, &name, Some(&class));
        }
        let output = run_as(&world, &user, "volumesnapshot list -o json");
        says(&output.stderr, &["you may not list", "volumesnapshotclasses"]);
        assert!(!output.stdout.contains("does not exist"), "{}", output.stdout);
        assert_eq!(document(output)["items"].as_array().unwrap().len(), names.end);
        // The audit log is written just after each reply, so a later request shows that it is complete.
        run_as(&world, &user, "get configmaps").failure();
        let is_complete = |all: &Vec<testbed::Request>| all.iter().any(|it| it.resource == "configmaps");
        let requests = until("the audit log is complete", || Some(world.requests()).filter(is_complete));
        counts.push(requests.iter().filter(|it| !it.resource.is_empty()).count());
        world.forget_requests();
    }
    assert_eq!(counts[0], counts[1]);
}

#[test]
fn an_empty_namespace_is_no_failure() {
    let world = World::new();
    let output = run(&world, "volumesnapshot list");
    says(&output.stderr, &["No snapshots found"]);
    assert_eq!(output.success(), "");
}

#[test]
fn names_filters_and_sorting_choose_the_rows() {
    // These snapshots have no PVC, so the controller of another test could overwrite their status.
    let world = World::alone();
    for (name, pvc, size) in [("a", "wal", "10Gi"), ("b", "data", "2Gi"), ("c", "data", "500Mi")] {
        world.snapshot(name, pvc, Some("gold"));
        world.patch_status(Kind::Snapshot, name, json!({"readyToUse": true, "restoreSize": size}));
    }
    world.snapshot("d", "data", None);
    run(&world, "label vs b tier=hot").success();
    for (flags, expected) in [
        ("c a", "c a"),
        ("--pvc pvc/data", "b c d"),
        ("--state Pending,failed", "d"),
        ("--pvc data --state ready -l !tier", "c"),
        ("--sort-by {.status.restoreSize}", "d c b a"),
        ("--sort-by claim", "b c d a"),
        ("--sort-by state", "d a b c"),
    ] {
        let table = run(&world, &format!("volumesnapshot get --no-headers {flags}")).success();
        assert_eq!(
            Vec::from_iter(table.lines().filter_map(|line| line.split(' ').next())).join(" "),
            expected,
            "{flags}"
        );
    }
    says(
        &run(&world, "volumesnapshot get b -o wide --show-labels").success(),
        &["CLASS", "gold", "LABELS", "tier=hot"],
    );
    says(&run(&world, "volumesnapshot get --sort-by .status.typo").stderr, &["no snapshot has the field"]);
    let output = run(&world, "volumesnapshot get absent d");
    says(&output.stdout, &["ClaimMissing"]);
    says(&output.failure(), &["absent not found"]);
}

#[test]
fn a_watch_prints_each_change_and_needs_the_permission() {
    let world = with_snapshot(&[]);
    let mut command = world.cluster.kubectl_command(&world.kubeconfig());
    command.args(["volumesnapshot", "list", "-w", "--pvc", "late"]);
    world.snapshot("first", "late", None);
    let program = world.run(command);
    let shows = |name: &str, state: &str| {
        until("the row is printed", || {
            program.log().lines().any(|line| line.split_whitespace().take(2).eq([name, state]))
        })
    };
    program.logs("ClaimMissing");
    world.pvc("late");
    shows("first", "ready");
    world.snapshot("other", "data", None);
    world.snapshot("second", "late", None);
    shows("second", "ready");
    world.delete(Kind::Snapshot, "first");
    shows("first", "deleted");
    let log = program.log();
    assert!(log.matches("STATE").count() == 1 && !log.contains("other"), "{log}");
    says(&run_as(&world, &world.tenant(TENANT), "volumesnapshot list -w").failure(), &["cannot watch"]);
}

#[test]
fn waits_are_found_across_pages() {
    let world = World::new();
    let class = world.class("gold");
    // One more than a page holds, of the snapshots and of the PVCs that explain them.
    for number in 0..=500 {
        world.pending_pvc(&format!("c{number:03}"), json!({}));
        world.snapshot(&format!("s{number:03}"), &format!("c{:03}", number + 1), Some(&class));
    }
    let listed = document(run(&world, "volumesnapshot list -o json"));
    let reasons = Vec::from_iter(listed["items"].as_array().unwrap().iter().map(|it| &it["waitingFor"]["reason"]));
    assert_eq!(reasons[..500], [&json!("ClaimUnbound"); 500]);
    assert_eq!(reasons[500..], [&json!("ClaimMissing")]);
}
