//! The chart's `values.schema.json`.

use snapwarden_server::Overrides;

use super::*;

fn with_file(values: &str) -> Output {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("values.yaml");
    fs::write(&file, values).unwrap();
    template(&["--values", &file.to_string_lossy()])
}

#[test]
fn the_values_file_of_an_earlier_chart_passes() {
    find(
        &objects(&with_file(include_str!("../upgrade/fixtures/710d41f/values.yaml")).success()),
        "Deployment",
        "-controller",
    );
}

#[test]
fn values_that_cannot_work_or_have_the_wrong_type_are_refused_by_name() {
    let values = "{controller: {replicas: '3', extraArgs: --v=4}, operator: {enabled: 'false', replicas: -1}, \
                  image: {pullPolicy: Sometimes, tag: 1.10}, pod: {tolerations: all, labels: {team: 7}}}";
    let refusal = with_file(values).failure().replace('/', ".");
    let names = "controller.replicas controller.extraArgs operator.enabled operator.replicas pullPolicy image.tag \
                 tolerations pod.labels";
    for name in names.split(' ') {
        assert!(refusal.contains(name), "{name} is not in: {refusal}");
    }
}

#[test]
fn the_schema_takes_a_config_only_if_the_program_does() {
    let good = [
        "log-level: Debug, timeout: 1h30m, retry-interval-start: 0.5s, retry-interval-max: 300ms, settle-timeout: 0",
        "log-level: 4, max-create-attempts: 0, worker-threads: '8', drill-concurrency: 1, drill-timeout: 1.5h",
        "settle-timeout: 0s, drill-max-size: 5.5 GiB",
        "drill-max-size: 10737418240, worker-threads: 1000000",
    ];
    for config in good {
        let rendered = objects(&with_file(&format!("controller: {{config: {{{config}}}}}")).success());
        let file = find(&rendered, "ConfigMap", "-controller")["data"]["config.yaml"].as_str().unwrap();
        assert_eq!(Overrides::parse(file.as_bytes()).err(), None, "{config}");
    }
    let bad = "timeot: 1m, timeout: 60, timeout: 0s, timeout: 0.5ms, timeout: 500us, timeout: 1d, timeout: 9999999h, \
               timeout: [1m], settle-timeout: -1s, settle-timeout: 60, worker-threads: 0, worker-threads: 1.5, \
               max-create-attempts: 4294967296, log-level: warn, drill-max-size: 500m, drill-max-size: 0Gi, \
               drill-max-size: 9000Pi";
    for entry in bad.split(", ") {
        assert!(Overrides::parse(entry.as_bytes()).is_err(), "{entry}");
        let refusal = with_file(&format!("operator: {{config: {{{entry}}}}}")).failure();
        assert!(refusal.contains(entry.split(':').next().unwrap()), "{entry}: {refusal}");
    }
}

#[test]
fn the_schema_describes_every_value() {
    let read = |name| fs::read_to_string(manifest(name)).unwrap();
    let schema: Value = serde_json::from_str(&read("chart/values.schema.json")).unwrap();
    for (section, values) in objects(&read("chart/values.yaml"))[0].as_object().unwrap() {
        let schema = &schema["properties"][section];
        for key in values.as_object().unwrap().keys() {
            assert!(schema["properties"][key].is_object(), "{section}.{key}");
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
