use testbed::{Code, Fault, Kind, Method};

use super::{TENANT, document, run, run_as, says, with_snapshot};

#[test]
fn each_run_reports_a_drill_of_its_own() {
    let world = with_snapshot(&["--restore-drills"]);
    says(&run(&world, "volumesnapshot verify snap --dry-run=server").success(), &["(server dry run)"]);
    says(&run_as(&world, &world.tenant(TENANT), "volumesnapshot verify snap").success(), &["passed"]);
    says(&run(&world, "volumesnapshot list").success(), &["passed"]);
    assert_eq!(world.driver.count(Method::CreateVolume), 1);

    world.driver.inject(Method::CreateVolume, Fault::fail(Code::NotFound, "bits have rotted"));
    says(&run(&world, "volumesnapshot verify snap").failure(), &["failed its restore drill", "bits have rotted"]);
}

#[test]
fn a_skipped_drill_is_no_success() {
    let world = with_snapshot(&["--restore-drills", "--drill-max-size=1Mi"]);
    says(&run(&world, "volumesnapshot verify snap").failure(), &["was skipped", "at most 1048576"]);
    says(&run(&world, "volumesnapshot list").success(), &["skipped"]);
}

#[test]
fn a_group_is_verified_member_by_member() {
    let world = with_snapshot(&["--restore-drills"]);
    run(&world, "create volumegroupsnapshot nightly -l app=db --wait").success();
    assert_eq!(document(run(&world, "volumesnapshot verify nightly -o json"))["items"][0]["drill"]["phase"], "Passed");
}

#[test]
fn a_request_that_nobody_acknowledges_is_taken_back() {
    let world = with_snapshot(&[]);
    for flags in ["", " --timeout=200ms"] {
        let error = run(&world, &format!("volumesnapshot verify snap{flags}")).failure();
        says(&error, &["no drill is on offer", "--restore-drills"]);
        assert!(world.get(Kind::Snapshot, "snap")["metadata"]["annotations"]["snapwarden.io/drill"].is_null());
    }
}

#[test]
fn many_are_verified_side_by_side_and_one_failure_stops_no_other() {
    let world = with_snapshot(&["--restore-drills"]);
    run(&world, "create volumesnapshot second --pvc data --labels set=1 --wait").success();
    run(&world, "create volumegroupsnapshot nightly -l app=db --labels set=1 --wait").success();
    world.snapshot("typo", "dta", None);
    world.driver.inject(Method::CreateVolume, Fault::stall());
    let mut command = world.cluster.kubectl_command(&world.kubeconfig());
    command.args(["volumesnapshot", "verify", "--all"]);
    let program = world.run(command);
    world.driver.called(Method::CreateVolume, 2);
    world.driver.heal(Method::CreateVolume);
    assert!(program.exited().success(), "{}", program.log());
    says(&program.log(), &["typo is left out"]);
    assert_eq!((program.log().matches(" passed").count(), world.driver.count(Method::CreateVolume)), (3, 3));

    world.driver.inject(Method::CreateVolume, Fault::fail(Code::NotFound, "bits have rotted"));
    let output = run(&world, "volumesnapshot verify -l set=1 --concurrency 1");
    assert_eq!(output.failure().matches("failed its restore drill").count(), 2);
    says(&run(&world, "volumesnapshot verify -l set=2").failure(), &["no ready snapshot"]);
}
