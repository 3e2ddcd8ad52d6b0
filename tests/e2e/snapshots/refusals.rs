//! Snapshots with no room for our annotations, and other writes that the API server refuses.

use serde_json::{Value, json};
use testbed::{Code, Fault, Kind, Method, Role, World, until};

use crate::common::{annotate, has_pvc_finalizer, running, start, text};
use crate::process::answers;

const ANY_PORT: &str = "--http-endpoint=127.0.0.1:0";
const COUNTED: &str = "reason=\"Refused\"} 1";
const SOURCE: &str = "snapwarden.io/source";
const DRILL: &str = "snapwarden.io/drill";

/// Creates the snapshot `snap` with `annotations`, and one more that leaves `room` bytes.
fn crowded_snapshot(world: &World, class: &str, room: usize, mut annotations: Value) {
    let used: usize = annotations.as_object().unwrap().iter().map(|(key, value)| key.len() + text(value).len()).sum();
    annotations["big"] = "x".repeat((256 << 10) - "big".len() - used - room).into();
    let spec = json!({"source": {"persistentVolumeClaimName": "data"}, "volumeSnapshotClassName": class});
    world.create(Kind::Snapshot, "snap", json!({"metadata": {"annotations": annotations}, "spec": spec}));
}

fn annotations(world: &World) -> Value {
    world.get(Kind::Snapshot, "snap")["metadata"]["annotations"].take()
}

/// Has an admission policy deny what meets `condition`. Gives the path to delete in order to lift it.
fn deny(world: &World, operation: &str, (group, resource): (&str, &str), condition: &str) -> String {
    let (api, name) = ("/apis/admissionregistration.k8s.io/v1", world.scoped("frozen"));
    let rule = json!({"apiGroups": [group], "apiVersions": ["*"], "operations": [operation], "resources": [resource]});
    let check = json!({"expression": format!("!({condition})"), "message": "frozen today"});
    let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [check]});
    let binding = json!({"policyName": name, "validationActions": ["Deny"]});
    for (kind, spec) in [("validatingadmissionpolicies", policy), ("validatingadmissionpolicybindings", binding)] {
        world.request("POST", &format!("{api}/{kind}"), json!({"metadata": {"name": name}, "spec": spec})).unwrap();
    }
    format!("{api}/validatingadmissionpolicybindings/{name}")
}

fn why_says(world: &World, cause: &str) {
    until("why tells of the refusal", || {
        let text = world.kubectl(&["volumesnapshot", "why", "snap"]).success();
        text.contains("Waits for (Refused)") && text.contains(cause)
    });
}

#[test]
fn a_snapshot_with_no_room_is_taken_without_our_annotations() {
    let (world, _) = running(&["--restore-drills"]);
    let class = world.class_with(Kind::Class, "drilled", json!({"metadata": {"annotations": {DRILL: "true"}}}));
    crowded_snapshot(&world, &class, 0, json!({SOURCE: r#"{"claim":"another"}"#}));
    world.ready(Kind::Snapshot, "snap");
    assert_eq!(annotations(&world).as_object().unwrap().keys().collect::<Vec<_>>(), ["big"]);
    let event = world.event(Kind::Snapshot, "snap", "SnapshotAnnotationsFull");
    assert!(text(&event["message"]).contains("source record, and without the restore drill"));
    let content = world.get(Kind::Content, &world.content_name(Kind::Snapshot, "snap"));
    assert!(content["metadata"]["annotations"][SOURCE].is_string());
    world.delete(Kind::Snapshot, "snap");
    world.nothing_left();
}

#[test]
fn a_drills_message_is_truncated_to_fit() {
    let (world, class) = running(&["--restore-drills"]);
    world.driver.inject(Method::CreateVolume, Fault::fail(Code::InvalidArgument, "\"é".repeat(500)));
    crowded_snapshot(&world, &class, 400, json!({DRILL: "now"}));
    until("the drill has a result", || {
        let result = annotations(&world)["snapwarden.io/drill-result"].take();
        result.as_str().is_some_and(|result| result.contains("CreateVolume"))
    });
}

#[test]
fn a_drill_with_no_room_for_a_result_is_a_wait_that_hides_no_other() {
    let (world, _) = running(&["--restore-drills"]);
    crowded_snapshot(&world, &world.scoped("late"), 0, json!({DRILL: "now"}));
    world.error(Kind::Snapshot, "snap", "does not exist");
    world.class("late");
    world.ready(Kind::Snapshot, "snap");
    why_says(&world, "metadata.annotations: Too long");
    until("the PVC loses our finalizer", || !has_pvc_finalizer(&world, "data"));

    annotate(&world, Kind::Snapshot, "snap", "big", "");
    world.event(Kind::Snapshot, "snap", "RestoreDrillPassed");
}

#[test]
fn a_snapshot_whose_write_is_refused_leaves_no_finalizer_on_its_pvc() {
    for (role, operation, resource, subject) in [
        (Role::Standalone, "UPDATE", "volumesnapshots", "object.metadata.namespace"),
        (Role::Controller, "CREATE", "volumesnapshotcontents", "object.spec.volumeSnapshotRef.namespace"),
    ] {
        let world = World::alone();
        world.pvc("data");
        world.snapshot("snap", "data", Some(&world.class("gold")));
        let name = world.scoped("probe");
        let condition = format!("{subject} == '{}'", world.namespace());
        let binding = deny(&world, operation, ("snapshot.storage.k8s.io", resource), &condition);
        until("the policy is in force", || {
            let content = json!({"apiVersion": "snapshot.storage.k8s.io/v1", "kind": "VolumeSnapshotContent", "metadata": {"name": name}, "spec": {
                "driver": "none", "deletionPolicy": "Retain", "source": {"snapshotHandle": "none"},
                "volumeSnapshotRef": {"namespace": world.namespace(), "name": "none"},
            }});
            let probe = match operation {
                "UPDATE" => world.try_patch(Kind::Snapshot, "snap", json!({})),
                _ => {
                    world.request("POST", "/apis/snapshot.storage.k8s.io/v1/volumesnapshotcontents?dryRun=All", content)
                }
            };
            probe.is_err_and(|error| format!("{error:?}").contains("frozen today"))
        });

        let program = start(&world, role, &[ANY_PORT]);
        if role == Role::Controller {
            start(&world, Role::Sidecar, &[]);
        }
        why_says(&world, "frozen today");
        answers(&program, "/metrics", 200, COUNTED);
        until("the PVC loses our finalizer", || !has_pvc_finalizer(&world, "data"));
        let unprotected = world.get(Kind::Pvc, "data");
        world.stays("the PVC is left alone", || world.get(Kind::Pvc, "data") == unprotected);
        assert!(world.get(Kind::Snapshot, "snap")["status"]["error"].is_null());

        world.driver.set(|driver| driver.slow = true);
        world.request("DELETE", &binding, json!({})).unwrap();
        world.snapshot_handle("snap");
        until("the PVC has our finalizer", || has_pvc_finalizer(&world, "data"));
        world.driver.finish();
        world.ready(Kind::Snapshot, "snap");
    }
}

#[test]
fn a_refused_write_to_the_content_is_a_wait_too() {
    let world = World::new();
    world.pvc("data");
    let mut rules = Role::Standalone.rules();
    rules.retain(|rule| !format!("{rule:?}").contains("volumesnapshotcontents/status"));
    let kubeconfig = format!("--kubeconfig={}", world.user(&rules).kubeconfig.display());
    let program = start(&world, Role::Standalone, &[&kubeconfig, ANY_PORT]);
    world.snapshot("snap", "data", Some(&world.class("gold")));
    why_says(&world, "forbidden");
    answers(&program, "/metrics", 200, COUNTED);
}

#[test]
fn a_group_that_cannot_add_one_pvc_finalizer_removes_the_others() {
    let world = World::new();
    ["data", "wal"].iter().for_each(|pvc| _ = world.app_pvc(pvc, "db"));
    let condition = format!("object.metadata.namespace == '{}' && object.metadata.name == 'wal'", world.namespace());
    let binding = deny(&world, "UPDATE", ("", "persistentvolumeclaims"), &condition);
    until("the policy is in force", || world.try_patch(Kind::Pvc, "wal", json!({})).is_err());
    start(&world, Role::Standalone, &[]);
    world.group("snap", "db", Some(&world.group_class("gold")));
    why_says(&world, "frozen today");
    until("the other PVC loses our finalizer", || !has_pvc_finalizer(&world, "data"));
    world.stays("no finalizer or content appears", || {
        !has_pvc_finalizer(&world, "data") && world.own(Kind::GroupContent).is_empty()
    });

    world.request("DELETE", &binding, json!({})).unwrap();
    world.ready(Kind::Group, "snap");
}
