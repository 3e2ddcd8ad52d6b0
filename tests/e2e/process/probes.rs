//! What the kubelet, Prometheus and a log collector see.

use serde_json::{Value, json};
use testbed::{Code, Fault, Kind, Method, Role, World};

use super::{ANY_PORT, SNAPWARDEN, answers, get, take_snapshot};

#[test]
fn readiness_follows_the_driver_and_liveness_does_not() {
    let world = World::new();
    world.driver.stop();
    let program = world.start(SNAPWARDEN, Role::Standalone, &[ANY_PORT]);
    for _ in 0..2 {
        answers(&program, "/readyz", 503, "waiting for the CSI driver");
        answers(&program, "/healthz", 200, "ok");
        world.driver.restart();
        answers(&program, "/readyz", 200, "ok");
        world.driver.stop();
    }
}

#[test]
fn a_process_that_may_not_list_is_not_ready() {
    let world = World::new();
    let kubeconfig = format!("--kubeconfig={}", world.user(&[]).kubeconfig.display());
    let program = world.start(SNAPWARDEN, Role::Sidecar, &[ANY_PORT, &kubeconfig]);
    answers(&program, "/readyz", 503, "waiting for the caches");
}

#[test]
fn metrics_are_served_in_the_classic_format_at_the_chosen_path() {
    let world = World::new();
    let program = world.start(SNAPWARDEN, Role::Standalone, &[ANY_PORT, "--metrics-path=/stats/{all}"]);
    take_snapshot(&world, "counted");
    let (_, reply) = get(&program, "/stats/{all}");
    let create = format!(
        "csi_sidecar_operations_seconds_count{{driver_name=\"{}\",grpc_status_code=\"OK\",\
         method_name=\"/csi.v1.Controller/CreateSnapshot\"}} 1\n",
        world.driver.name()
    );
    for text in ["text/plain; version=0.0.4", &create, "\nprocess_start_time_seconds ", "\nsnapwarden_build_info{"] {
        assert!(reply.contains(text), "{text} is missing from {reply}");
    }
    assert_eq!(reply.contains("\nprocess_cpu_seconds_total "), cfg!(target_os = "linux"));
    assert_eq!(get(&program, "/metrics").0, 404);
}

#[test]
fn the_most_verbose_log_is_one_json_object_a_line_and_holds_no_secret() {
    let world = World::new();
    let program = world.start(SNAPWARDEN, Role::Standalone, &["--v=10", "--logging-format=json"]);
    world.secret("login", &[("password", "hunter2")]);
    let parameters = json!({
        "csi.storage.k8s.io/snapshotter-secret-name": "login",
        "csi.storage.k8s.io/snapshotter-secret-namespace": world.namespace(),
    });
    let class = world.class_with(Kind::Class, "secret", json!({"parameters": parameters}));
    world.driver.inject(Method::CreateSnapshot, Fault::fail(Code::Internal, "hunter2\nforged\u{1b}[2J").times(1));
    world.pvc("data");
    world.snapshot("logged", "data", Some(&class));
    world.ready(Kind::Snapshot, "logged");
    program.kill();

    let log = program.log();
    let entries: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(entries.iter().any(|entry| entry["msg"] == "CSI request" && entry["method"] == "CreateSnapshot"));
    // The last is the Secret as the API server sends it.
    assert!(log.contains("forged") && !["\u{1b}", "hunter2", "aHVudGVyMg"].iter().any(|text| log.contains(text)));
}
