use std::process::Command;

use serde_json::{Value, json};
use testbed::{Code, Fault, Kind, Method, Output, World};

use super::{TENANT, document, run, run_as, says, start, with_snapshot};

/// Waits until the administrator and a tenant both get this answer, and returns the tenant's.
#[track_caller]
fn both_hear(world: &World, name: &str, reason: &str) -> Value {
    let (tenant, line) = (world.tenant(TENANT), format!("volumesnapshot why {name} -o json"));
    let matching = |output| Some(document(output)).filter(|report| report["waitingFor"]["reason"] == reason);
    testbed::until(&format!("why says {reason}"), || matching(run(world, &line)));
    testbed::until(&format!("why tells a tenant {reason}"), || matching(run_as(world, &tenant, &line)))
}

/// Pastes the first suggested command into a shell.
#[track_caller]
fn apply_fix(world: &World, name: &str) {
    let report = document(run(world, &format!("volumesnapshot why {name} -o json")));
    let kubectl = world.cluster.kubectl_command(&world.kubeconfig());
    let script = format!("kubectl() {{ \"$0\" \"$@\"; }}; {}", report["fix"]["commands"][0].as_str().unwrap());
    let mut shell = Command::new("sh");
    shell.args(["-c", &script]).arg(kubectl.get_program());
    for (name, value) in kubectl.get_envs() {
        match value {
            Some(value) => shell.env(name, value),
            None => shell.env_remove(name),
        };
    }
    Output::of(&mut shell).success();
}

#[test]
fn the_suggested_commands_end_the_wait() {
    let world = World::new();
    start(&world, &["--max-create-attempts=1"]);
    world.pvc("data");
    world.driver.inject(Method::CreateSnapshot, Fault::fail(Code::InvalidArgument, "no").times(1));
    world.snapshot("snap", "data", None);
    for reason in ["NoDefaultClass", "GaveUp"] {
        both_hear(&world, "snap", reason);
        apply_fix(&world, "snap");
    }
    world.ready(Kind::Snapshot, "snap");
    let text = run(&world, "volumesnapshot why vs/snap").success();
    says(&text, &["ready", "PersistentVolumeClaim", "vol-data", "VolumeSnapshotClass", "snapcontent-", "nothing"]);
    run(&world, &format!("delete volumesnapshotclass {}", world.driver.name())).success();
}

#[test]
fn a_tenant_is_never_told_that_what_it_may_not_read_is_missing() {
    let world = with_snapshot(&[]);
    let tenant = world.tenant(TENANT);
    let text = run_as(&world, &tenant, "volumesnapshot why snap").success();
    says(&text, &["Waits for: nothing", "Could not see", "volumesnapshotcontents", "persistentvolumes"]);
    assert!(!text.contains("does not exist"), "{text}");

    world.driver.set(|driver| driver.slow = true);
    world.snapshot("slow", "data", None);
    both_hear(&world, "slow", "Readiness");
}

#[test]
fn what_only_the_controller_knows_comes_through_the_status() {
    let world = with_snapshot(&[]);
    let parameters = json!({"parameters": {
        "csi.storage.k8s.io/snapshotter-secret-name": "login",
        "csi.storage.k8s.io/snapshotter-secret-namespace": world.namespace(),
    }});
    world.snapshot("locked", "data", Some(&world.class_with(Kind::Class, "locked", parameters)));
    says(&both_hear(&world, "locked", "SecretUnreadable").to_string(), &["/login", "create secret generic NAME"]);
    says(&run(&world, "volumesnapshot why locked").success(), &["create secret generic login"]);

    world.driver.inject(Method::CreateSnapshot, Fault::fail(Code::Internal, "GaveUp: disk on fire"));
    world.snapshot("burnt", "data", None);
    says(&both_hear(&world, "burnt", "Failed")["waitingFor"].to_string(), &["GaveUp: disk on fire"]);
}

#[test]
fn each_obstacle_to_a_deletion_is_named_in_turn() {
    let world = with_snapshot(&[]);
    world.restoring_pvc("copy", "snap");
    world.driver.inject(Method::DeleteSnapshot, Fault::fail(Code::Internal, "locked by a clone"));
    world.delete(Kind::Snapshot, "snap");
    says(&both_hear(&world, "snap", "Restore")["fix"].to_string(), &["persistentvolumeclaim/copy"]);
    world.patch(Kind::Pvc, "copy", json!({"metadata": {"finalizers": null}}));
    world.delete(Kind::Pvc, "copy");
    says(&both_hear(&world, "snap", "Failed").to_string(), &["locked by a clone", "snapwarden.io/abandon=true"]);
}

#[test]
fn anothers_finalizer_on_the_snapshot_is_named() {
    let world = World::new();
    world.snapshot("snap", "data", None);
    world.patch(Kind::Snapshot, "snap", json!({"metadata": {"finalizers": ["example.com/backup"]}}));
    world.delete(Kind::Snapshot, "snap");
    says(&both_hear(&world, "snap", "Finalizers").to_string(), &["example.com/backup"]);
}

#[test]
fn a_missing_class_is_made_for_the_volumes_driver() {
    let world = with_snapshot(&[]);
    world.snapshot("early", "data", Some(&world.scoped("late")));
    both_hear(&world, "early", "ClassMissing");
    apply_fix(&world, "early");
    world.ready(Kind::Snapshot, "early");
}

#[test]
fn groups_members_and_contents_are_explained_too() {
    let world = with_snapshot(&[]);
    world.group("empty", "nothing", None);
    both_hear(&world, "empty", "NoClaims");

    world.group("snap", "db", None);
    world.ready(Kind::Group, "snap");
    let report = document(run(&world, "volumesnapshot why vgs/snap -o json"));
    let member = report["chain"].as_array().unwrap().last().unwrap()["name"].as_str().unwrap();
    world.delete(Kind::Snapshot, member);
    both_hear(&world, member, "InGroup");

    let content = world.content_name(Kind::Snapshot, "snap");
    world.delete(Kind::Content, &content);
    says(&run(&world, &format!("volumesnapshot why vsc/{content}")).success(), &["InUse"]);
}

#[test]
fn a_write_that_nobody_makes_points_at_the_controller() {
    let world = World::new();
    world.pvc("data");
    world.snapshot("snap", "data", Some(&world.class("gold")));
    both_hear(&world, "snap", "Controller");
    both_hear(&world, "snap", "NoController");
}

#[test]
fn another_controllers_error_is_passed_on() {
    let world = World::new();
    world.pvc("data");
    world.snapshot("snap", "data", Some(&world.class("gold")));
    world.patch_status(Kind::Snapshot, "snap", json!({"error": {"message": "it \u{1b}[31mbroke"}}));
    for output in
        [run(&world, "volumesnapshot why snap"), run_as(&world, &world.tenant(TENANT), "volumesnapshot why snap")]
    {
        says(&output.success(), &[r"it \u{1b}[31mbroke"]);
    }
}

#[test]
fn the_chain_has_the_pv_that_the_snapshot_was_taken_of() {
    let world = with_snapshot(&[]);
    world.patch(Kind::Pvc, "data", json!({"metadata": {"finalizers": null}}));
    world.delete(Kind::Pvc, "data");
    world.gone(Kind::Pvc, "data");
    world.pending_pvc("data", json!({"spec": {"volumeName": "replacement"}}));
    world.patch_status(Kind::Pvc, "data", json!({"phase": "Bound"}));
    let volumes = || {
        let report = document(run(&world, "volumesnapshot why snap -o json"));
        let volumes = report["chain"].as_array().unwrap().iter().filter(|link| link["kind"] == "PersistentVolume");
        Value::from_iter(volumes.map(|link| link["name"].clone()))
    };
    assert_eq!(volumes(), json!([world.scoped("data")]));

    // Another controller's content has no source record, so the PV is found by its handle.
    let csi = json!({"driver": world.driver.name(), "volumeHandle": "vol-other"});
    let spec = json!({"csi": csi, "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}});
    world.create(Kind::Volume, "replacement", json!({"spec": spec}));
    let content = world.content_name(Kind::Snapshot, "snap");
    world.patch(Kind::Content, &content, json!({"metadata": {"annotations": {"snapwarden.io/source": null}}}));
    assert_eq!(volumes(), json!([world.scoped("data")]));
}

#[test]
fn a_secret_in_a_terminating_namespace_is_replaced_by_one_elsewhere() {
    let world = with_snapshot(&[]);
    let doomed = world.scoped("doomed");
    world.create(Kind::Namespace, &doomed, json!({}));
    let secrets = world.within(&doomed);
    secrets.create(Kind::Secret, "login", json!({}));
    let parameters = json!({"parameters": {
        "csi.storage.k8s.io/snapshotter-secret-name": "login",
        "csi.storage.k8s.io/snapshotter-secret-namespace": doomed,
    }});
    world.snapshot("locked", "data", Some(&world.class_with(Kind::Class, "locked", parameters)));
    world.ready(Kind::Snapshot, "locked");
    world.delete(Kind::Namespace, &doomed);
    secrets.delete(Kind::Secret, "login");
    world.delete(Kind::Snapshot, "locked");
    says(&both_hear(&world, "locked", "SecretUnreadable")["fix"].to_string(), &["deletion-secret-namespace"]);

    let report = document(run(&world, "volumesnapshot why locked -o json"));
    for command in report["fix"]["commands"].as_array().unwrap() {
        let command = command.as_str().unwrap().replace("NAMESPACE", world.namespace()).replace("NAME", "spare");
        run(&world, command.strip_prefix("kubectl ").unwrap()).success();
    }
    world.gone(Kind::Snapshot, "locked");
}

#[test]
fn a_group_that_has_lost_a_member_is_incomplete() {
    let world = with_snapshot(&[]);
    super::db_pvc(&world, "wal");
    world.group("nightly", "db", None);
    world.ready(Kind::Group, "nightly");
    let report = document(run(&world, "volumesnapshot why nightly -o json"));
    assert_eq!(report["state"], "ready");
    let member = report["chain"].as_array().unwrap().last().unwrap()["name"].as_str().unwrap();
    let is_incomplete = || {
        let report = document(run(&world, "volumesnapshot why nightly -o json"));
        assert_eq!(report["state"], "incomplete");
        assert!(!report["fix"].to_string().contains(member), "{report}");
        let table = run(&world, "volumesnapshot list").success();
        says(table.lines().find(|row| row.starts_with("vgs/")).unwrap(), &["incomplete", "only 1 of its 2 members"]);
    };
    world.delete(Kind::Snapshot, member);
    both_hear(&world, "nightly", "Incomplete");
    is_incomplete();
    world.patch(Kind::Snapshot, member, json!({"metadata": {"finalizers": null}}));
    world.gone(Kind::Snapshot, member);
    is_incomplete();
}
