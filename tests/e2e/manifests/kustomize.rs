use std::fs;
use std::process::Command;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Value, json};
use testbed::{Crds, Output, World};

use super::*;

fn apply(world: &World, arguments: &[&str]) {
    world.cluster.kubectl(&[&["apply", "--validate=strict"], arguments].concat()).success();
}

#[test]
fn the_controller_and_a_sidecar_work_within_their_roles() {
    let world = empty_cluster();
    apply(&world, &["--warnings-as-errors", "-k", &manifest("")]);
    world.cluster.install_crds(Crds::All);
    start_pod(&world, "kube-system", "snapwarden-controller");
    start_sidecar(&world);
    assert_snapshots_work_with_no_request_refused(&world);
}

#[test]
fn the_operator_works_within_its_roles() {
    let world = empty_cluster();
    world.cluster.install_crds(Crds::All);
    apply(&world, &["--warnings-as-errors", "-k", &manifest("operator")]);
    world.cluster.install_crds(Crds::Operator);
    start_pod(&world, "kube-system", "snapwarden-operator");
    assert_schedules_work_with_no_request_refused(&world);
}

#[test]
fn standalone_works_within_its_role_in_a_drivers_pod() {
    let world = empty_cluster();
    apply(&world, &["-f", &manifest("crds")]);
    apply(&world, &["-k", &manifest("examples/driver")]);
    world.cluster.install_crds(Crds::All);
    start_pod(&world, "disk-driver", "disk-controller");
    assert_snapshots_work_with_no_request_refused(&world);
}

#[test]
fn the_standalone_component_fits_either_workload_with_or_without_a_sidecar() {
    let read = |name| fs::read_to_string(manifest(&format!("examples/driver/{name}"))).unwrap();
    let settings = read("snapwarden-driver.yaml").replace("csi.sock", "controller.sock");
    for (kind, sidecar, containers) in [
        ("Deployment", "csi-snapshotter", json!(["driver", "snapwarden"])),
        ("StatefulSet", "csi-snapshotter", json!(["driver", "snapwarden"])),
        ("StatefulSet", "csi-attacher", json!(["driver", "csi-attacher", "snapwarden"])),
    ] {
        let driver = read("driver.yaml").replace("Deployment", kind).replace("csi-snapshotter", sidecar);
        let overlay = json!({"resources": ["driver.yaml", "settings.yaml"], "components": ["manifests/standalone"]});
        let built = objects(&build(overlay, &[("driver.yaml", &driver), ("settings.yaml", &settings)]));
        let pod = &find(&built, kind, "disk-controller")["spec"]["template"]["spec"];
        assert_eq!(Value::from_iter(items(&pod["containers"]).map(|each| each["name"].clone())), containers);
        let ours = items(&pod["containers"]).last().unwrap();
        assert_eq!(ours["args"][1], "--csi-address=/csi/controller.sock");
        assert_eq!(ours["volumeMounts"], json!([{"name": "socket-dir", "mountPath": "/csi"}]));
        assert!(built.iter().all(|object| object["kind"] != "ConfigMap"));
    }
}

#[test]
fn the_standalone_component_finds_the_sidecar_by_its_name_or_its_image() {
    let read = |name| fs::read_to_string(manifest(&format!("examples/driver/{name}"))).unwrap();
    for (name, image) in [
        ("snapshotter", "registry.example.com/csi-snapshotter:v8.6.0"),
        ("snap", "registry.example.com/ose-csi-external-snapshotter-rhel9@sha256:0a"),
        ("csi-snapshotter", "registry.example.com/mirror:7"),
    ] {
        let driver = read("driver.yaml")
            .replace("name: csi-snapshotter", &format!("name: {name}"))
            .replace("registry.k8s.io/sig-storage/csi-snapshotter:v8.6.0", image)
            .replace("example.com/disk-driver", "example.com/csi-snapshotter/disk-driver");
        let overlay = json!({"resources": ["driver.yaml", "settings.yaml"], "components": ["manifests/standalone"]});
        let settings = read("snapwarden-driver.yaml");
        let built = objects(&build(overlay, &[("driver.yaml", &driver), ("settings.yaml", &settings)]));
        let containers = &find(&built, "Deployment", "disk-controller")["spec"]["template"]["spec"]["containers"];
        let names = Value::from_iter(items(containers).map(|each| each["name"].clone()));
        assert_eq!(names, json!(["driver", "snapwarden"]), "{image}");
    }
}

#[test]
fn cert_manager_is_asked_for_the_certificate_that_the_webhook_needs() {
    let overlay = json!({"resources": ["manifests"], "components": ["manifests/webhook", "manifests/cert-manager"]});
    assert_cert_manager_serves_the_webhook(&objects(&build(overlay, &[])));
}

#[test]
fn the_api_server_takes_the_webhook_the_node_role_and_the_examples() {
    let world = empty_cluster();
    world.cluster.install_crds(Crds::All);
    world.cluster.install_crds(Crds::Operator);
    let overlay = json!({"resources": ["manifests/crds", "manifests/rbac/nodes"], "components": ["manifests/webhook"]});
    let file = world.folder().join("webhook.yaml").display().to_string();
    fs::write(&file, build(overlay, &[])).unwrap();
    for path in [file, manifest("examples")] {
        apply(&world, &["--server-side", "--force-conflicts", "--dry-run=server", "--warnings-as-errors", "-f", &path]);
    }
}

#[test]
fn the_crds_command_prints_the_files() {
    let printed = Output::of(Command::new(env!("CARGO_BIN_EXE_snapwarden")).arg("crds")).success();
    let by_name = |yaml: &str| {
        let mut crds: Vec<CustomResourceDefinition> = serde_saphyr::from_multiple(yaml).unwrap();
        crds.sort_by_key(|crd| crd.metadata.name.clone());
        crds
    };
    assert_eq!(by_name(&printed), by_name(&build(json!({"resources": ["manifests/crds"]}), &[])));
}
