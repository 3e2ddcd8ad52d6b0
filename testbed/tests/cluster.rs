//! The testbed's own promises: rights, the audit log, provisioning and cleaning up.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use testbed::{Crds, Kind, Options, Role, World, stays, until};

#[test]
fn a_user_has_only_the_rights_granted_and_every_request_is_logged() {
    let world = World::new();
    world.pvc("data");
    let api = world.user(&Role::Controller.rules()).api();

    assert!(api.exists(Kind::Pvc, "data"));
    assert_eq!(api.try_patch(Kind::Pvc, "data", json!({})).unwrap_err().code, 403);

    let requests = until("both are logged", || Some(world.requests()).filter(|requests| requests.len() == 2));
    let mut seen: Vec<_> = requests.iter().map(|request| (request.action(), request.code)).collect();
    seen.sort();
    assert_eq!(seen, [("get persistentvolumeclaims".into(), 200), ("patch persistentvolumeclaims".into(), 403)]);
}

#[test]
fn kubectl_works_in_the_worlds_namespace_and_a_tenant_only_there() {
    let world = World::new();
    world.snapshot("snap", "data", None);
    assert_eq!(world.kubectl(&["get", "vs", "-o=name"]).success(), "volumesnapshot.snapshot.storage.k8s.io/snap\n");

    let tenant = world.tenant(&[("snapshot.storage.k8s.io", "volumesnapshots", "list")]);
    assert!(world.kubectl_as(&tenant, &["get", "vs"]).success().contains("snap"));
    assert!(world.kubectl_as(&tenant, &["get", "vs", "-A"]).failure().contains("forbidden"));
}

#[tokio::test]
async fn a_world_leaves_nothing_for_the_next_even_inside_a_runtime() {
    let world = World::alone();
    let content = world.import_with("old", "handle", json!({"metadata": {"finalizers": ["example.com/held"]}}));
    let cluster = world.cluster.clone();
    drop(world);
    assert!(!cluster.api.exists(Kind::Content, &content));
}

#[test]
fn a_private_cluster_takes_crds_late_and_comes_back_from_an_outage() {
    let world = World::private(Options { crds: Crds::Snapshots, controller_manager: true, ..Options::default() });
    let group = json!({"spec": {"source": {"selector": {}}}});
    assert_eq!(world.try_create(Kind::Group, "group", group.clone()).unwrap_err().code, 404);
    world.cluster.install_crds(Crds::Groups);
    world.create(Kind::Group, "group", group.clone());

    let uid = &world.secret("owner", &[("key", "value")])["metadata"]["uid"];
    let owner = json!({"apiVersion": "v1", "kind": "Secret", "name": "owner", "uid": uid});
    world.create(Kind::Secret, "dependent", json!({"metadata": {"ownerReferences": [owner]}}));
    world.delete(Kind::Secret, "owner");
    world.gone(Kind::Secret, "dependent");

    world.cluster.stop_api_server();
    assert_eq!(world.try_create(Kind::Group, "other", group).unwrap_err().code, 0);
    world.cluster.restart_api_server();
    assert!(world.exists(Kind::Group, "group"));
}

#[test]
fn a_program_can_be_signalled_and_restarted() {
    let world = World::new();
    let mut command = Command::new("sh");
    command.args(["-c", "echo started; exec sleep 60"]);
    let program = world.run(command);
    program.logs("started");
    program.signal("TERM");
    assert!(!program.exited().success());
    program.restart();
    program.logs("started\nstarted");
}

#[test]
fn a_pvc_is_restored_from_a_snapshot_unless_it_is_too_small() {
    let world = World::new();
    world.start_provisioner();
    let class = world.storage_class("fast", json!({}));
    let handle = world.driver.add_snapshot("old");
    fs::write(world.driver.snapshot_folder(&handle).join("file"), "old bytes").unwrap();
    let content = world.import("old", &handle);
    let uid = &world.get(Kind::Snapshot, "old")["metadata"]["uid"];
    world.patch(Kind::Content, &content, json!({"spec": {"volumeSnapshotRef": {"uid": uid}}}));
    world.patch_status(Kind::Content, &content, json!({"snapshotHandle": handle}));
    let status = json!({"boundVolumeSnapshotContentName": content, "readyToUse": true, "restoreSize": "1Gi"});
    world.patch_status(Kind::Snapshot, "old", status);

    for (name, size) in [("small", "1G"), ("restored", "1.5Gi")] {
        let source = json!({"apiGroup": "snapshot.storage.k8s.io", "kind": "VolumeSnapshot", "name": "old"});
        let resources = json!({"requests": {"storage": size}});
        let spec = json!({"storageClassName": class, "dataSource": source, "resources": resources});
        world.pending_pvc(name, json!({"spec": spec}));
    }

    let volume = world.driver.volume_folder(&world.volume_handle("restored"));
    assert_eq!(fs::read_to_string(volume.join("file")).unwrap(), "old bytes");
    assert!(world.finalizers(Kind::Snapshot, "old").is_empty());
    let refusal = world.event(Kind::Pvc, "small", "ProvisioningFailed");
    assert_eq!(refusal["message"], r#"the claim asks for "1G", and the snapshot has "1Gi""#);
}

#[test]
fn a_pvc_that_waits_for_a_consumer_is_provisioned_once_it_has_a_node() {
    let world = World::new();
    world.start_provisioner();
    let class = world.storage_class("late", json!({"volumeBindingMode": "WaitForFirstConsumer"}));
    let versions = world.record(Kind::Pvc);
    world.pending_pvc("data", json!({"spec": {"storageClassName": class}}));
    world.pending_pvc("later", json!({"spec": {"storageClassName": world.storage_class("early", json!({}))}}));
    world.volume_handle("later");
    stays("only the later PVC has a volume", || world.driver.volumes().len() == 1);

    world.patch(Kind::Pvc, "data", json!({"metadata": {"annotations": {"volume.kubernetes.io/selected-node": "a"}}}));
    let is_bound = |pvc: &Value| pvc["metadata"]["name"] == "data" && pvc["status"]["phase"] == "Bound";
    until("the PVC is bound", || versions.versions().iter().any(is_bound));
    assert_eq!(world.driver.volumes().len(), 2);
}
