//! `kubectl volumesnapshot doctor`. It reads the whole cluster, so its checks share one of their own.

use jiff::Timestamp;
use serde_json::{Value, json};
use testbed::{Crds, Kind, Options, Output, World, free_port, until};

use super::{TENANT, run, run_as, says, start};
use crate::common::text;

const DOCTOR: &str = "volumesnapshot doctor -o json";

fn findings(output: &Output) -> Vec<Value> {
    let report: Value = serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    report["findings"].as_array().unwrap().clone()
}

fn reasons(output: &Output, severity: &str) -> Vec<String> {
    findings(output).iter().filter(|it| it["severity"] == severity).map(|it| text(&it["reason"]).into()).collect()
}

/// Runs the first command of a finding's fix, as a user would paste it.
fn apply_fix(world: &World, output: &Output, reason: &str) {
    let finding = findings(output).into_iter().find(|it| it["reason"] == reason).unwrap();
    let script = format!("kubectl() {{ \"$0\" \"$@\"; }}; {}", text(&finding["fix"]["commands"][0]));
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", &script]).arg(testbed::tool("kubectl")).current_dir(testbed::repository());
    Output::of(shell.env_clear().env("HOME", world.folder()).env("KUBECONFIG", world.kubeconfig())).success();
}

#[test]
fn following_the_fixes_makes_a_cluster_healthy() {
    let world = World::private(Options { crds: Crds::None, ..Options::default() });
    let bare = run(&world, DOCTOR);
    assert_eq!((bare.code, reasons(&bare, "error")), (Some(1), vec!["CRDsMissing".into()]));
    apply_fix(&world, &bare, "CRDsMissing");
    world.cluster.install_crds(Crds::All);

    world.pvc("data");
    world.create(Kind::StorageClass, "not-csi", json!({"provisioner": "example.com/local-path"}));
    world.snapshot("monday", "data", None);
    start(&world, &["--leader-election"]);
    world.error(Kind::Snapshot, "monday", "default");
    let classless = run(&world, DOCTOR);
    assert_eq!((classless.code, reasons(&classless, "warning")), (Some(0), vec!["NoClass".into(), "Waiting".into()]));
    says(&classless.stdout, &["with the wait NoDefaultClass", "(snapwarden) holds"]);
    apply_fix(&world, &classless, "NoClass");
    world.ready(Kind::Snapshot, "monday");

    let secret = |part| format!("csi.storage.k8s.io/snapshotter-secret-{part}");
    let parameters = json!({secret("name"): "key", secret("namespace"): world.namespace()});
    world.patch(Kind::Class, &world.default_class(Kind::Class, "zinc"), json!({"parameters": parameters}));
    let broken = run(&world, DOCTOR);
    assert_eq!(reasons(&broken, "error"), ["ManyDefaultClasses", "SecretMissing"]);
    says(&run(&world, "volumesnapshot doctor").stdout, &["Classes\n  error    ", "Fix: ", "Errors: 2. Warnings: 0."]);
    ["ManyDefaultClasses", "SecretMissing"].iter().for_each(|reason| apply_fix(&world, &broken, reason));

    says(&run(&world, "volumesnapshot doctor").success(), &["Errors: 0. Warnings: 0. Skipped: 0."]);
    upstream_is_checked_too(&world);
    a_tenant_gets_what_they_may_read(&world);
    a_dead_conversion_webhook_is_found(&world);
}

fn a_dead_conversion_webhook_is_found(world: &World) {
    let convert_with = |client: Value| {
        let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": client});
        let patch = json!({"spec": {"conversion": {"strategy": "Webhook", "webhook": webhook}}}).to_string();
        let crd = "crd/volumegroupsnapshotcontents.groupsnapshot.storage.k8s.io";
        world.kubectl(&["patch", crd, "--type=merge", "-p", &patch]).success();
    };
    let finds = |words: &str| {
        let is_it = |it: &Value| it["reason"] == "ConversionWebhookDown" && text(&it["message"]).contains(words);
        until("doctor names the webhook", || findings(&run(world, DOCTOR)).iter().any(is_it));
    };
    let reference = json!({"namespace": world.namespace(), "name": "db"});
    let spec = json!({"driver": "other.example.com", "deletionPolicy": "Retain", "source": {"volumeHandles": ["a"]}, "volumeGroupSnapshotRef": reference});
    world.create(Kind::GroupContent, "stored", json!({"spec": spec}));
    convert_with(json!({"service": {"namespace": world.namespace(), "name": "gone"}}));
    finds("/gone does not exist");
    convert_with(json!({"service": null, "url": format!("https://127.0.0.1:{}/convert", free_port())}));
    finds("a list in v1");
}

/// Upstream's sidecar appears as its Lease and its pods, in another namespace than snapwarden's.
fn upstream_is_checked_too(world: &World) {
    let system = world.within("kube-system");
    let name = format!("external-snapshotter-leader-{}", world.driver.name().replace('.', "-"));
    let now = format!("{:.6}", Timestamp::now());
    let spec = json!({"holderIdentity": "disk-0", "renewTime": now, "leaseDurationSeconds": 3600});
    system.create(Kind::Lease, &name, json!({"spec": spec}));
    for pod in ["disk-0", "disk-1"] {
        let owner =
            json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "disk", "uid": "1", "controller": true});
        let container = json!({"name": "snap", "image": "registry.example.com/csi-snapshotter:v8.6.0"});
        system.create(
            Kind::Pod,
            pod,
            json!({"metadata": {"ownerReferences": [owner]}, "spec": {"containers": [container]}}),
        );
        system.patch_status(Kind::Pod, pod, json!({"phase": "Running"}));
    }
    let output = run(world, DOCTOR);
    assert_eq!(reasons(&output, "error"), ["ManyLeaders", "Duplicates"]);
    assert_eq!(reasons(&output, "warning"), ["NoLease"]);
    says(
        &output.stdout,
        &["disk-0 (not snapwarden) holds kube-system/", "kubectl edit statefulset/disk -n kube-system"],
    );
}

fn a_tenant_gets_what_they_may_read(world: &World) {
    world.snapshot("stuck", "missing", None);
    world.error(Kind::Snapshot, "stuck", "missing");
    let output = run_as(world, &world.tenant(TENANT), DOCTOR);
    assert_eq!((output.code, reasons(&output, "warning")), (Some(0), vec!["Waiting".into()]));
    assert_eq!(reasons(&output, "ok"), ["Served", "Served"]);
    says(&output.stdout, &["you may not list the cluster's leases", "you may not list volumesnapshotclasses"]);

    let reader = world.user(&[("snapshot.storage.k8s.io", "volumesnapshotclasses", "list")]);
    says(&run_as(world, &reader, DOCTOR).success(), &["you may not get the Secret"]);
}
