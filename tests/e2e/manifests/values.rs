//! The chart's `values.schema.json`.

use super::*;

fn with_file(values: &str) -> Output {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("values.yaml");
    fs::write(&file, values).unwrap();
    template(&["--values", &file.to_string_lossy()])
}

#[test]
fn values_that_worked_with_the_first_release_pass() {
    for values in [
        include_str!("first-values.yaml"),
        "{global: {registry: x}, nameOverride: x, controller: {unknown: 1}, image: {tag: 1.2, pullSecrets: {}}}",
        "{controller: {replicas: '3', enabled: 'true', extraArgs: null, config: null, resources: null}}",
        "{pod: {annotations: [], priorityClassName: '', nodeSelector: null, securityContext: null}, crds: {install: 0}}",
        "{alerts: {enabled: true, waitSeconds: '600'}, webhook: {enabled: false, replicas: none}}",
    ] {
        find(&objects(&with_file(values).success()), "Deployment", "-controller");
    }
}

#[test]
fn values_that_cannot_work_are_refused_by_name() {
    let values = "{controller: {replicas: many, extraArgs: --v=4}, operator: {enabled: true, replicas: -1}, \
                  image: {pullPolicy: Sometimes}, pod: {tolerations: all}}";
    let refusal = with_file(values).failure().replace('/', ".");
    for name in ["controller.replicas", "controller.extraArgs", "operator.replicas", "pullPolicy", "tolerations"] {
        assert!(refusal.contains(name), "{name} is not in: {refusal}");
    }
}

#[test]
fn the_schema_describes_every_value() {
    let read = |name| fs::read_to_string(manifest(name)).unwrap();
    let schema: Value = serde_json::from_str(&read("chart/values.schema.json")).unwrap();
    for (section, values) in objects(&read("chart/values.yaml"))[0].as_object().unwrap() {
        let schema = &schema["properties"][section];
        for key in values.as_object().unwrap().keys() {
            assert!(
                schema["properties"][key].is_object() || schema["else"]["properties"][key].is_object(),
                "{section}.{key}"
            );
        }
    }
}

#[test]
fn the_notes_point_out_a_value_that_the_chart_does_not_have() {
    let world = World::new();
    let values = "--set=crds.install=false,controler.replicas=1,pod.label.team=a,global.registry=x";
    let printed = helm(Some(&world), &["install", "typo", &manifest("chart"), "--dry-run=server", values]).success();
    let warnings: Vec<_> =
        printed.lines().filter_map(|it| it.strip_prefix("Warning: the chart has no value ")).collect();
    assert_eq!(warnings, ["controler, and ignores it.", "pod.label, and ignores it."]);
}
