//! Restore drills, asked for by annotation.

use serde_json::{Value, json};
use testbed::csi::volume_capability::AccessType;
use testbed::csi::{CreateVolumeRequest, CreateVolumeResponse, DeleteVolumeRequest, ValidateVolumeCapabilitiesRequest};
use testbed::{Code, Fault, Kind, Method, Program, Role, World, until};

use crate::common::{annotate, start, text};

mod habits;
mod hazards;

const DRILL: &str = "snapwarden.io/drill";

/// A world with the ready snapshot `snap`, of a PVC with everything that a drill must carry over.
fn ready() -> (World, Program) {
    ready_with(json!({}), &[])
}

/// `fields` are patched into the StorageClass `fast`.
fn ready_with(fields: Value, flags: &[&str]) -> (World, Program) {
    let world = World::new();
    world.driver.set(|settings| settings.topology = true);
    world.secret("for-data", &[("token", "provisioning")]);
    let parameters = json!({
        "tier": "fast",
        "csi.storage.k8s.io/fstype": "xfs",
        "csi.storage.k8s.io/provisioner-secret-name": "for-${pvc.name}",
        "csi.storage.k8s.io/provisioner-secret-namespace": "${pvc.namespace}",
    });
    let mut class = json!({"parameters": parameters, "volumeBindingMode": "WaitForFirstConsumer"});
    json_patch::merge(&mut class, &fields);
    let class = world.storage_class("fast", class);
    let zone =
        json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": "zone", "operator": "In", "values": ["a"]}]}]});
    let volume = json!({"spec": {"csi": {"fsType": "xfs"}, "mountOptions": ["password=hunter22"], "nodeAffinity": {"required": zone}}});
    world.pvc_with("data", json!({"spec": {"storageClassName": class}}), volume);
    let program = start(&world, Role::Standalone, &[&["--restore-drills", "--v=5"], flags].concat());
    world.snapshot("snap", "data", Some(&world.class("gold")));
    world.ready(Kind::Snapshot, "snap");
    (world, program)
}

fn result(world: &World, name: &str, request: &str) -> Value {
    until("the drill has a result", || {
        let snapshot = world.get(Kind::Snapshot, name);
        assert!(snapshot["status"]["error"].is_null());
        let result: Value =
            serde_json::from_str(snapshot["metadata"]["annotations"]["snapwarden.io/drill-result"].as_str()?).unwrap();
        (result["request"] == request && result["phase"] != "Running").then_some(result)
    })
}

fn drill(world: &World, request: &str) -> Value {
    annotate(world, Kind::Snapshot, "snap", DRILL, request);
    result(world, "snap", request)
}

#[track_caller]
fn assert_failed(result: &Value, saying: &str) {
    assert_ended(result, "Failed", saying);
}

#[track_caller]
fn assert_ended(result: &Value, phase: &str, saying: &str) {
    assert!(result["phase"] == phase && text(&result["message"]).contains(saying), "{result}");
}

fn only_the_source_is_left(world: &World) {
    until("the scratch volume is gone", || {
        world.driver.volumes().iter().map(|volume| &volume.volume_id).eq(["vol-data"])
    });
}

#[test]
fn a_drill_asks_for_a_volume_like_the_source_whatever_the_tenant_writes() {
    let (world, program) = ready();
    annotate(
        &world,
        Kind::Snapshot,
        "snap",
        "snapwarden.io/source",
        r#"{"storageClass":"other","volumeMode":"Block"}"#,
    );
    annotate(
        &world,
        Kind::Snapshot,
        "snap",
        "snapwarden.io/drill-state",
        r#"{"scratch":{"volume":{"handle":"vol-data"}}}"#,
    );
    assert_eq!(drill(&world, "now")["phase"], "Passed");
    world.event(Kind::Snapshot, "snap", "RestoreDrillPassed");
    only_the_source_is_left(&world);

    let create = world.driver.requests::<CreateVolumeRequest>().remove(0);
    let Some(AccessType::Mount(mount)) = &create.volume_capabilities[0].access_type else { panic!("{create:?}") };
    assert_eq!((mount.fs_type.as_str(), mount.mount_flags.as_slice()), ("xfs", &["password=hunter22".to_owned()][..]));
    assert_eq!(json!([create.parameters, create.secrets]), json!([{"tier": "fast"}, {"token": "provisioning"}]));
    assert_eq!(create.capacity_range.map(|range| (range.required_bytes, range.limit_bytes)), Some((1 << 30, 0)));
    assert_eq!(create.accessibility_requirements.unwrap().requisite[0].segments["zone"], "a");
    assert_eq!(
        world.driver.requests::<ValidateVolumeCapabilitiesRequest>()[0].volume_capabilities,
        create.volume_capabilities
    );
    assert_eq!(world.driver.requests::<DeleteVolumeRequest>()[0].secrets, create.secrets);
    assert!(!program.log().contains("hunter22") && !world.get(Kind::Snapshot, "snap").to_string().contains("hunter22"));
}

#[test]
fn a_volume_that_is_not_as_asked_fails_the_drill_and_is_deleted() {
    let (world, _) = ready();
    world.driver.tamper(|reply: &mut CreateVolumeResponse| reply.volume.as_mut().unwrap().capacity_bytes = 512);
    assert_failed(&drill(&world, "2"), "512 bytes, which is less than the snapshot's 1073741824");
    only_the_source_is_left(&world);
}

#[test]
fn a_volume_that_is_in_use_is_not_deleted_even_if_create_volume_returns_it() {
    let (world, _) = ready();
    world
        .driver
        .tamper(|reply: &mut CreateVolumeResponse| reply.volume.as_mut().unwrap().volume_id = "vol-data".into());
    assert_failed(&drill(&world, "now"), "in use");
    assert_eq!(world.driver.count(Method::DeleteVolume), 0);
}

#[test]
fn only_transient_errors_are_retried_and_only_a_few_times() {
    let (world, _) = ready();
    world.driver.inject(Method::CreateVolume, Fault::fail(Code::ResourceExhausted, "full").times(2));
    assert_eq!(drill(&world, "1")["phase"], "Passed");
    only_the_source_is_left(&world);

    world.driver.forget_calls();
    world.driver.inject(Method::CreateVolume, Fault::fail(Code::DataLoss, "snapshot is corrupt").times(1));
    assert_failed(&drill(&world, "2"), "snapshot is corrupt");
    // The call is repeated once, after the drill has failed, to find and delete a volume that it may have left.
    until("the clean-up deletes a volume", || world.driver.count(Method::DeleteVolume) == 1);
    assert_eq!(world.driver.count(Method::CreateVolume), 2);

    world.driver.inject(Method::CreateVolume, Fault::fail(Code::Unavailable, "reply lost").after_work());
    assert_failed(&drill(&world, "3"), "reply lost");
    world.driver.heal(Method::CreateVolume);
    only_the_source_is_left(&world);
}

#[test]
fn neither_a_crash_nor_the_snapshots_deletion_leaks_the_scratch_volume() {
    let (world, program) = ready();
    world.driver.inject(Method::CreateVolume, Fault::stall().after_work());
    annotate(&world, Kind::Snapshot, "snap", DRILL, "now");
    until("the scratch volume is made", || world.driver.volumes().len() == 2);
    program.kill();
    world.driver.heal(Method::CreateVolume);
    world.delete(Kind::Snapshot, "snap");
    start(&world, Role::Standalone, &[]);
    world.nothing_left();
    only_the_source_is_left(&world);
}

#[test]
fn a_class_drills_each_new_snapshot_two_at_a_time_and_delays_none() {
    let (world, _) = ready();
    let class = world.class_with(Kind::Class, "drilled", json!({"metadata": {"annotations": {DRILL: "true"}}}));
    world.driver.inject(Method::CreateVolume, Fault::stall());
    let names = ["a", "b", "c", "d"];
    for name in names {
        world.snapshot(name, "data", Some(&class));
        world.ready(Kind::Snapshot, name);
    }
    world.event(Kind::Snapshot, "d", "RestoreDrillQueued");
    world.stays("two drills run", || world.driver.count(Method::CreateVolume) == 2);
    world.driver.heal(Method::CreateVolume);
    assert_eq!(names.map(|name| result(&world, name, "on-create")["phase"].take()), ["Passed"; 4]);
    only_the_source_is_left(&world);
}

#[test]
fn an_import_skips_its_drill_because_it_has_no_source_record() {
    let (world, _) = ready();
    world.import("old", &world.driver.add_snapshot("old"));
    annotate(&world, Kind::Snapshot, "old", DRILL, "now");
    assert_ended(&result(&world, "old", "now"), "Skipped", "no source record");
    world.event(Kind::Snapshot, "old", "RestoreDrillSkipped");
}

#[test]
fn a_result_that_is_copied_to_another_snapshot_is_not_believed() {
    let (world, _) = ready();
    assert_eq!(drill(&world, "now")["uid"], world.get(Kind::Snapshot, "snap")["metadata"]["uid"]);
    let metadata = json!({"annotations": world.get(Kind::Snapshot, "snap")["metadata"]["annotations"]});
    let spec = json!({"source": {"volumeSnapshotContentName": "missing"}});
    let copy = world.create(Kind::Snapshot, "copy", json!({"metadata": metadata, "spec": spec}));
    until("the copy waits for a drill of its own", || {
        let shown = world.get(Kind::Snapshot, "copy")["metadata"]["annotations"]["snapwarden.io/drill-result"].take();
        let shown: Value = serde_json::from_str(text(&shown)).unwrap();
        shown["phase"] == "Running" && shown["uid"] == copy["metadata"]["uid"]
    });
}

#[test]
fn the_members_of_a_group_are_drilled_also_if_their_pvcs_have_no_class() {
    let (world, _) = ready();
    world.app_pvc("static", "db");
    let class = world.class_with(Kind::GroupClass, "drilled", json!({"metadata": {"annotations": {DRILL: "true"}}}));
    world.group("group", "db", Some(&class));
    world.ready(Kind::Group, "group");
    let member =
        world.list(Kind::Snapshot).into_iter().find(|it| it["status"]["volumeGroupSnapshotName"] == "group").unwrap();
    assert_eq!(result(&world, text(&member["metadata"]["name"]), "on-create")["phase"], "Passed");
    assert!(world.driver.requests::<CreateVolumeRequest>()[0].parameters.is_empty());
}
