use testbed::{Kind, World};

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
    says(row("vgs/nightly"), &["ready"]);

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
            world.claim(&name);
            world.snapshot(&name, &name, Some(&class));
        }
        let output = run_as(&world, &user, "volumesnapshot list -o json");
        says(&output.stderr, &["you may not list", "volumesnapshotclasses"]);
        assert!(!output.stdout.contains("does not exist"), "{}", output.stdout);
        assert_eq!(document(output)["items"].as_array().unwrap().len(), names.end);
        // The audit log is written just after each reply, and the storage classes are asked for last.
        let is_complete = |all: &Vec<testbed::Request>| all.iter().any(|it| it.resource == "storageclasses");
        counts.push(testbed::until("the audit log is complete", || Some(world.requests()).filter(is_complete)).len());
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
