//! A drill fails only when the restore does, whatever else real drivers do.

use testbed::Validation;

use super::*;

const QUICK: &[&str] = &["--retry-interval-start=5ms", "--retry-interval-max=20ms"];

#[test]
fn an_odd_validation_is_a_remark() {
    let (world, _) = ready();
    world.driver.set(|settings| settings.needs_pvc_names = true);
    for (validation, remark) in [
        (Validation::NoAccessType, "confirmed it without its"),
        (Validation::Empty, "did not confirm it"),
        (Validation::RefusesSecrets, "secrets are not supported"),
    ] {
        world.driver.set(|settings| settings.validation = validation);
        assert_ended(&drill(&world, remark), "Passed", remark);
    }
    assert!(!world.get(Kind::Snapshot, "snap").to_string().contains("provisioning"), "the secret is shown");
    world.driver.inject(Method::ValidateVolumeCapabilities, Fault::fail(Code::Unimplemented, "no such call").times(1));
    assert_ended(&drill(&world, "refused"), "Passed", "no such call");

    world.driver.set(|settings| settings.validation = Validation::OnlySingleNodeWriter);
    world.pvc_with("shared", json!({"spec": {"accessModes": ["ReadWriteMany"]}}), json!({}));
    world.snapshot("shared", "shared", Some(&world.scoped("gold")));
    annotate(&world, Kind::Snapshot, "shared", DRILL, "now");
    assert_ended(&result(&world, "shared", "now"), "Passed", "did not confirm it");
    assert_eq!(world.driver.volumes().len(), 2);
}

#[test]
fn a_long_copy_is_waited_out() {
    let (world, _) = ready_with(json!({}), QUICK);
    world.driver.inject(Method::CreateVolume, Fault::fail(Code::Aborted, "copying").after_work().times(12));
    assert_eq!(drill(&world, "now")["phase"], "Passed");
    only_the_source_is_left(&world);
}

#[test]
fn a_copy_that_outlasts_the_timeout_fails_the_drill_and_is_deleted_when_it_ends() {
    let (world, _) = ready_with(json!({}), &[QUICK, &["--drill-timeout=200ms"]].concat());
    world.driver.inject(Method::CreateVolume, Fault::fail(Code::Aborted, "copying").after_work());
    assert_failed(&drill(&world, "now"), "--drill-timeout");
    world.driver.heal(Method::CreateVolume);
    only_the_source_is_left(&world);
}

#[test]
fn a_volume_that_internal_leaves_behind_is_deleted_or_named() {
    let (world, _) = ready_with(json!({}), QUICK);
    let fault = Fault::fail(Code::Internal, "cannot unpack").after_work();
    world.driver.inject(Method::CreateVolume, fault.clone().times(2));
    assert_failed(&drill(&world, "1"), "cannot unpack");
    only_the_source_is_left(&world);

    world.driver.forget_calls();
    world.driver.inject(Method::CreateVolume, fault);
    assert_failed(&drill(&world, "2"), "cannot unpack");
    let content = world.get(Kind::Snapshot, "snap")["status"]["boundVolumeSnapshotContentName"].take();
    let warning = world.event(Kind::Content, text(&content), "ScratchVolumeLeft");
    let requests = world.driver.requests::<CreateVolumeRequest>();
    assert!(requests.len() == 4 && warning.to_string().contains(&requests[0].name), "{warning}");
}

#[test]
fn a_volume_that_cannot_be_deleted_for_a_while_does_not_fail_the_drill() {
    let (world, _) = ready_with(json!({}), QUICK);
    world.driver.inject(Method::DeleteVolume, Fault::fail(Code::Internal, "still creating"));
    assert_ended(&drill(&world, "now"), "Passed", "not deleted yet");
    world.driver.heal(Method::DeleteVolume);
    only_the_source_is_left(&world);
}

#[test]
fn a_drill_holds_up_a_deletion_no_longer_than_the_settle_timeout() {
    for method in [Method::CreateVolume, Method::DeleteVolume] {
        let (world, _) = ready_with(json!({}), &[QUICK, &["--settle-timeout=300ms"]].concat());
        let content = world.get(Kind::Snapshot, "snap")["status"]["boundVolumeSnapshotContentName"].take();
        world.driver.inject(method, Fault::fail(Code::Aborted, "busy"));
        annotate(&world, Kind::Snapshot, "snap", DRILL, "now");
        world.driver.called(method, 1);
        world.delete(Kind::Snapshot, "snap");
        world.nothing_left();
        let warning = world.event(Kind::Content, text(&content), "DeletionUnsettled").to_string();
        assert!(warning.contains(&world.driver.requests::<CreateVolumeRequest>()[0].name), "{warning}");
    }
}
