//! Taking a snapshot, and the errors that say why one cannot be taken.

use serde_json::json;
use testbed::csi::CreateSnapshotRequest;
use testbed::{Code, Fault, Kind, Method, Role, World, until};

use crate::common::{annotate, has_pvc_finalizer, running, start, text};

#[test]
fn a_slow_snapshot_is_shown_as_bound_then_cut_then_ready() {
    let (world, class) = running(&[]);
    world.driver.set(|settings| settings.slow = true);
    world.driver.inject(Method::CreateSnapshot, Fault::stall());
    world.snapshot("snap", "data", Some(&class));
    world.content_name(Kind::Snapshot, "snap");
    assert!(text(&world.event(Kind::Snapshot, "snap", "SnapshotPending")["message"]).contains("to cut"));

    world.driver.heal(Method::CreateSnapshot);
    let cut = world.wait(Kind::Snapshot, "snap", "is cut", |it| it["status"]["creationTime"].is_string());
    assert_eq!(cut["status"]["readyToUse"], false);
    assert!(has_pvc_finalizer(&world, "data"));

    world.driver.finish();
    assert_eq!(world.ready(Kind::Snapshot, "snap")["status"]["restoreSize"], "1Gi");
    until("the PVC loses our finalizer", || !has_pvc_finalizer(&world, "data"));
    assert_eq!(world.driver.snapshots().len(), 1);
}

#[test]
fn a_missing_secret_is_named_and_the_pvc_has_no_finalizer_until_it_exists() {
    let (world, _) = running(&["--v=5"]);
    let parameters = json!({
        "csi.storage.k8s.io/snapshotter-secret-name": "for-${volumesnapshot.name}",
        "csi.storage.k8s.io/snapshotter-secret-namespace": world.namespace(),
    });
    world.snapshot("snap", "data", Some(&world.class_with(Kind::Class, "locked", json!({"parameters": parameters}))));
    world.error(Kind::Snapshot, "snap", &format!("Secret {}/for-snap", world.namespace()));
    assert!(!has_pvc_finalizer(&world, "data"));

    world.driver.inject(Method::CreateSnapshot, Fault::fail(Code::Unauthenticated, "tr0ub4dor is wrong"));
    world.secret("for-snap", &[("password", "tr0ub4dor")]);
    assert!(!world.error(Kind::Snapshot, "snap", "is wrong").contains("tr0ub4dor"));
    world.driver.heal(Method::CreateSnapshot);
    assert!(world.ready(Kind::Snapshot, "snap")["status"]["error"].is_null());
    assert_eq!(world.driver.requests::<CreateSnapshotRequest>()[0].secrets["password"], "tr0ub4dor");
}

#[test]
fn only_a_pvc_that_waits_for_a_consumer_says_so() {
    let (world, class) = running(&[]);
    for (name, mode) in [("lazy", "WaitForFirstConsumer"), ("eager", "Immediate")] {
        let storage_class = world.storage_class(name, json!({"volumeBindingMode": mode}));
        world.pending_pvc(name, json!({"spec": {"storageClassName": storage_class}}));
        world.snapshot(name, name, Some(&class));
    }
    world.error(Kind::Snapshot, "lazy", "waits for its first consumer");
    assert!(!world.error(Kind::Snapshot, "eager", "is not bound").contains("consumer"));
}

#[test]
fn an_unknown_outcome_is_replayed_unchanged_after_a_crash_with_other_flags_and_no_class() {
    let world = World::new();
    world.pvc("data");
    let class = world.class_with(Kind::Class, "gold", json!({"parameters": {"tier": "cold"}}));
    world.driver.inject(Method::CreateSnapshot, Fault::stall().after_work());
    let first = start(&world, Role::Standalone, &["--snapshot-name-prefix=before"]);
    world.snapshot("snap", "data", Some(&class));
    until("it is cut", || world.driver.snapshots().len() == 1);
    first.kill();
    world.driver.heal(Method::CreateSnapshot);
    world.delete(Kind::Class, &class);
    world.delete(Kind::Snapshot, "snap");

    start(&world, Role::Standalone, &["--snapshot-name-prefix=after"]);
    world.nothing_left();
    let calls = world.driver.requests::<CreateSnapshotRequest>();
    assert_eq!((calls.len(), &calls[0]), (2, &calls[1]));
}

#[test]
fn too_many_refusals_remove_the_pvc_finalizer_until_the_user_retries() {
    let (world, class) = running(&["--max-create-attempts=3"]);
    world.driver.inject(Method::CreateSnapshot, Fault::fail(Code::ResourceExhausted, "pool is full"));
    world.snapshot("snap", "data", Some(&class));
    assert!(world.error(Kind::Snapshot, "snap", "gave up").contains("pool is full"));
    until("the PVC loses our finalizer", || !has_pvc_finalizer(&world, "data"));
    world.stays("no more calls", || world.driver.count(Method::CreateSnapshot) == 3);

    world.driver.heal(Method::CreateSnapshot);
    annotate(&world, Kind::Snapshot, "snap", "snapwarden.io/retry", "true");
    world.ready(Kind::Snapshot, "snap");
    world.wait(Kind::Snapshot, "snap", "has lost the annotation", |it| {
        it["metadata"]["annotations"]["snapwarden.io/retry"].is_null()
    });
}

#[test]
fn unknown_outcomes_do_not_count_towards_the_limit() {
    let (world, class) = running(&["--max-create-attempts=1"]);
    world.driver.inject(Method::CreateSnapshot, Fault::fail(Code::Unavailable, "busy").times(3));
    let seen = world.record(Kind::Snapshot);
    world.snapshot("snap", "data", Some(&class));
    world.ready(Kind::Snapshot, "snap");
    let errors: Vec<_> = seen
        .versions()
        .into_iter()
        .filter_map(|it| Some(it["status"]["error"]["message"].as_str()?.to_owned()))
        .collect();
    assert!(!errors.is_empty() && errors.iter().all(|error| error.ends_with("busy (Retriable: true)")), "{errors:?}");
}

#[test]
fn a_snapshot_that_has_lost_its_content_is_never_created_again() {
    let (world, class) = running(&[]);
    world.snapshot("snap", "data", Some(&class));
    world.ready(Kind::Snapshot, "snap");
    let content = world.content_name(Kind::Snapshot, "snap");
    world.delete(Kind::Content, &content);
    world.patch(Kind::Content, &content, json!({"metadata": {"finalizers": null}}));
    world.error(Kind::Snapshot, "snap", "is gone");
    assert_eq!(world.get(Kind::Snapshot, "snap")["status"]["readyToUse"], false);
    world.stays("there is one create call", || world.driver.count(Method::CreateSnapshot) == 1);
    world.delete(Kind::Snapshot, "snap");
    world.gone(Kind::Snapshot, "snap");
}

#[test]
fn calls_on_one_volume_take_turns() {
    let (world, class) = running(&[]);
    world.pvc("other");
    world.driver.inject(Method::CreateSnapshot, Fault::stall().mentioning("vol-data"));
    for (name, pvc) in [("first", "data"), ("second", "data"), ("third", "other")] {
        world.snapshot(name, pvc, Some(&class));
    }
    world.ready(Kind::Snapshot, "third");
    world.content_name(Kind::Snapshot, "second");
    assert_eq!(world.driver.count(Method::CreateSnapshot), 2);
    world.driver.heal(Method::CreateSnapshot);
    world.ready(Kind::Snapshot, "first");
    world.ready(Kind::Snapshot, "second");
}

#[test]
fn the_split_controller_keeps_all_of_a_pvc_that_it_updates() {
    let world = World::alone();
    let theirs = json!({"metadata": {"finalizers": ["example.com/hold"], "annotations": {"example.com/note": "kept"}}});
    world.pvc_with("data", theirs, json!({}));
    let without_version =
        || testbed::merged(world.get(Kind::Pvc, "data"), json!({"metadata": {"resourceVersion": null}}));
    let before = without_version();
    start(&world, Role::Controller, &[]);
    start(&world, Role::Sidecar, &[]);
    world.snapshot("snap", "data", Some(&world.class("gold")));
    world.ready(Kind::Snapshot, "snap");
    until("the PVC loses our finalizer", || !has_pvc_finalizer(&world, "data"));
    assert_eq!(without_version(), before);
}

#[test]
fn a_write_that_the_api_server_refuses_is_an_event_and_never_an_error() {
    let world = World::new();
    world.pvc("data");
    let rules = Role::Standalone.rules().into_iter();
    let (on_status, others): (Vec<_>, Vec<_>) =
        rules.partition(|rule| format!("{rule:?}").contains("volumesnapshotcontents/status"));
    let user = world.user(&others);
    start(&world, Role::Standalone, &[&format!("--kubeconfig={}", user.kubeconfig.display())]);
    let seen = world.record(Kind::Snapshot);
    world.snapshot("snap", "data", Some(&world.class("gold")));
    let event = world.event(Kind::Content, &world.content_name(Kind::Snapshot, "snap"), "SnapshotStatusUpdateFailed");
    assert!(text(&event["message"]).contains("forbidden"));

    world.cluster.grant(&user, &on_status);
    world.ready(Kind::Snapshot, "snap");
    assert!(seen.versions().iter().all(|version| version["status"]["error"].is_null()));
    assert_eq!(world.driver.count(Method::CreateSnapshot), 1);
}

#[test]
fn a_write_that_keeps_failing_on_a_dead_admission_webhook_is_an_event() {
    let (world, class) = running(&[]);
    let (hooks, name) = ("/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations", world.scoped("dead"));
    let hook = json!({
        "name": "dead.example.com",
        "clientConfig": {"url": format!("https://127.0.0.1:{}/", testbed::free_port())},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": world.namespace()}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["persistentvolumeclaims"]}],
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
    });
    world.request("POST", hooks, json!({"metadata": {"name": name}, "webhooks": [hook]})).unwrap();
    let pvc = Kind::Pvc.path(world.namespace(), "data");
    until("the webhook is in force", || world.request("PATCH", &pvc, json!({})).is_err());

    world.snapshot("snap", "data", Some(&class));
    let event = world.event(Kind::Snapshot, "snap", "ErrorPVCFinalizer");
    assert!(text(&event["message"]).contains("failed calling webhook"));
    assert!(world.get(Kind::Snapshot, "snap")["status"]["error"].is_null());
    world.request("DELETE", &format!("{hooks}/{name}"), json!({})).unwrap();
    world.ready(Kind::Snapshot, "snap");
}
