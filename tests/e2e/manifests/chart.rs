use k8s_openapi::ByteString;
use serde_json::{Value, json};
use testbed::{Crds, Kind, World};

use super::*;
use crate::webhook::{Pair, Webhook};

fn install(world: &World, values: &[&str]) {
    let output = helm(Some(world), &[&["upgrade", "--install", "backup", &manifest("chart")], values].concat());
    assert!(!output.stderr.contains("PodSecurity") && !output.stderr.contains("unknown field"), "{}", output.stderr);
    output.success();
}

fn decode(base64: &Value) -> String {
    String::from_utf8(serde_json::from_value::<ByteString>(base64.clone()).unwrap().0).unwrap()
}

#[test]
fn the_charts_controller_works_within_its_roles() {
    let world = empty_cluster();
    install(&world, &["--set=controller.distributedSnapshotting=true"]);
    world.cluster.install_crds(Crds::All);
    start_pod(&world, "kube-system", "backup-snapwarden-controller");
    start_sidecar(&world);
    assert_snapshots_work_with_no_request_refused(&world);
}

#[test]
fn the_charts_operator_works_within_its_roles() {
    let world = empty_cluster();
    install(&world, &["--set=operator.enabled=true,controller.enabled=false"]);
    for crd in Crds::Operator.read() {
        let installed = world.get(Kind::Crd, text(&crd["metadata"]["name"]));
        assert_eq!(installed["metadata"]["annotations"]["helm.sh/resource-policy"], "keep");
    }
    world.cluster.install(&[Crds::All.read(), Crds::Operator.read()].concat());
    start_pod(&world, "kube-system", "backup-snapwarden-operator");
    assert_schedules_work_with_no_request_refused(&world);
}

#[test]
fn a_release_keeps_its_certificate_when_upgraded_and_its_crds_when_uninstalled() {
    let world = empty_cluster();
    let installed = |values: &[&str]| {
        install(&world, values);
        objects(&helm(Some(&world), &["get", "manifest", "backup"]).success())
    };
    let first = installed(&["--set=webhook.enabled=true"]);
    let (host, secret) = webhook_wiring(&first);
    let data = &find(&first, "Secret", secret)["data"];
    let webhook = Webhook::start(&Pair { cert: decode(&data["tls.crt"]), key: decode(&data["tls.key"]) });
    assert!(webhook.is_ready_for(&decode(&conversion(&first)["clientConfig"]["caBundle"]), &host));

    let second = installed(&["--set=webhook.enabled=true,webhook.replicas=3"]);
    assert_eq!((&find(&second, "Secret", secret)["data"], conversion(&second)), (data, conversion(&first)));

    // A CRD that outlived its webhook could no longer be read, so the manual says to do this first.
    installed(&["--set=webhook.enabled=false"]);
    helm(Some(&world), &["uninstall", "backup"]).success();
    let crds = world.list(Kind::Crd);
    assert_eq!(crds.len(), 6);
    assert!(crds.iter().all(|crd| crd["spec"]["conversion"] == json!({"strategy": "None"})));
}

#[test]
fn the_certificate_can_come_from_cert_manager_or_from_the_user() {
    let with = |tls: &str| template(&["--set=webhook.enabled=true", &format!("--set-json=webhook.tls={tls}")]);
    assert_cert_manager_serves_the_webhook(&objects(&with(r#"{"source": "cert-manager"}"#).success()));

    let own = objects(&with(r#"{"source": "secret", "secretName": "mine", "caBundle": "PEM"}"#).success());
    assert_eq!(webhook_wiring(&own).1, "mine");
    assert_eq!(decode(&conversion(&own)["clientConfig"]["caBundle"]), "PEM");

    assert!(with(r#"{"source": "secret", "secretName": "mine"}"#).failure().contains("webhook.tls.caBundle is needed"));
    assert!(with(r#"{"source": "vault"}"#).failure().contains("must be helm, cert-manager or secret"));
}

#[test]
fn the_service_monitor_and_the_disruption_budgets_find_their_pods() {
    let values = "--set=operator.enabled=true,webhook.enabled=true,pod.labels.team=a";
    let rendered = objects(&template(&[MONITORING, values]).success());
    let pod = |name| &find(&rendered, "Deployment", name)["spec"]["template"];
    for (name, other) in [("-controller", "-operator"), ("-operator", "-webhook"), ("-webhook", "-controller")] {
        let selector = &find(&rendered, "PodDisruptionBudget", name)["spec"]["selector"]["matchLabels"];
        assert!(selects(selector, &pod(name)["metadata"]["labels"]));
        assert!(!selects(selector, &pod(other)["metadata"]["labels"]));
    }
    for name in ["-controller", "-operator"] {
        let (monitor, service) = (find(&rendered, "ServiceMonitor", name), find(&rendered, "Service", name));
        let (pod, port) = (pod(name), &service["spec"]["ports"][0]);
        assert_eq!(monitor["metadata"]["labels"]["team"], "a");
        assert!(selects(&monitor["spec"]["selector"]["matchLabels"], &service["metadata"]["labels"]));
        assert!(selects(&service["spec"]["selector"], &pod["metadata"]["labels"]));
        assert_eq!(monitor["spec"]["endpoints"][0]["port"], port["name"]);
        assert_eq!(port["targetPort"], pod["spec"]["containers"][0]["ports"][0]["name"]);
    }
}

#[test]
fn the_chart_has_the_programs_version() {
    let rendered = objects(&template(&[]).success());
    let container = &find(&rendered, "Deployment", "")["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(container["image"], concat!("snapwarden:", env!("CARGO_PKG_VERSION")));
}
