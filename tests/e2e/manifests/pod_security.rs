//! Every pod, before the API server's own Pod Security admission.

use super::*;

#[test]
fn every_pod_is_admitted_at_the_restricted_level_and_reports_why_it_exited() {
    let world = World::new();
    let label = json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}});
    world.patch(Kind::Namespace, world.namespace(), label);
    let admit = |spec: &Value| {
        let path = Kind::Pod.collection(world.namespace()) + "?dryRun=All";
        world.request("POST", &path, json!({"metadata": {"name": "pod"}, "spec": spec}))
    };

    let bases = ["manifests", "manifests/operator", "manifests/examples/driver"];
    let built = objects(&build(json!({"resources": bases, "components": ["manifests/webhook"]}), &[]));
    let rendered = objects(&template(&["--set=operator.enabled=true,webhook.enabled=true"]).success());
    let deployments: Vec<_> = built.iter().chain(&rendered).filter(|it| it["kind"] == "Deployment").collect();
    assert_eq!(deployments.len(), 7);
    for deployment in deployments {
        let (name, mut spec) = (&deployment["metadata"]["name"], deployment["spec"]["template"]["spec"].clone());
        if name == "disk-controller" {
            // The driver's container and the pod's user are the driver's to choose.
            spec["containers"].as_array_mut().unwrap().remove(0);
            until("a pod that may run as root is refused", || {
                admit(&spec).is_err_and(|it| it.to_string().contains("runAsNonRoot"))
            });
            spec["securityContext"] = json!({"runAsNonRoot": true});
        }
        let pod = admit(&spec).unwrap_or_else(|error| panic!("{name}: {error}"));
        assert!(items(&pod["spec"]["containers"]).all(|it| it["terminationMessagePolicy"] == "FallbackToLogsOnError"));
    }
}
