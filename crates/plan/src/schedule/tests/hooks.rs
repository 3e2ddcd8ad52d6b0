//! What a schedule with hooks does itself. The simulator runs its freezes.

use snapwarden_model::record::Pod;

use super::*;

pub(super) fn with_hooks(hooks: Value, spec: Value) -> Cluster {
    let mut cluster = Cluster::new(json!({"hooks": {"before": ["sync"]}}));
    cluster.change(json!({"hooks": hooks}));
    cluster.change(spec);
    let admission = json!({"generation": 1, "admitted": true, "policyUid": "x"});
    cluster.put(&schedule_key(), json!({"metadata": {"generation": 1}, "status": {"admission": admission}}));
    cluster
}

fn add_pod(cluster: &mut Cluster, name: &str, claims: &[&str]) {
    let volumes = claims.iter().map(|claim| json!({"name": claim, "persistentVolumeClaim": {"claimName": claim}}));
    cluster.put(&namespaced(Pod::KIND, name), json!({"spec": {"volumes": Vec::from_iter(volumes)}}));
}

/// The PVCs of each freeze.
fn freezes(cluster: &Cluster) -> Vec<String> {
    let claims = |freeze: &Value| {
        let targets = freeze["spec"]["snapshots"].as_array().unwrap().iter();
        Vec::from_iter(targets.map(|target| target["claims"][0].as_str().unwrap())).join("+")
    };
    cluster.objects.iter().filter(|(key, _)| key.kind == Kind::Freeze).map(|(_, freeze)| claims(freeze)).collect()
}

#[test]
fn pvcs_that_share_pods_are_frozen_together_whatever_the_spread() {
    let mut cluster = with_hooks(json!({}), json!({"schedule": "@daily", "spread": "10h"}));
    ["alone", "shared", "wal", "web"].iter().for_each(|name| drop(cluster.provision(name)));
    add_pod(&mut cluster, "db", &["data", "wal", "shared", "unselected"]);
    add_pod(&mut cluster, "web", &["web", "shared"]);
    (0..24).for_each(|_| cluster.pass(hours(1)));
    assert_eq!(freezes(&cluster), ["alone", "data+shared+wal+web"]);
    assert!(cluster.left().is_empty());
}

#[test]
fn a_spec_that_the_admission_policy_has_not_seen_runs_no_hook() {
    for (on_error, snapshots) in [("Continue", 1), ("Fail", 0)] {
        let mut cluster = with_hooks(json!({"onError": on_error}), json!({}));
        cluster.put(&schedule_key(), json!({"metadata": {"generation": 2}}));
        cluster.request_run();
        let left = cluster.left();
        assert_eq!((freezes(&cluster).len(), left.len()), (0, snapshots));
        assert!(
            left.iter()
                .all(|it| cluster.objects[&snapshot(it)]["metadata"]["annotations"][keys::CONSISTENCY] == "Crash")
        );
        assert_eq!(cluster.behind(), ["NoAdmissionPolicy"]);
    }
}

#[test]
fn hooks_that_cannot_work_make_the_schedule_not_ready() {
    for (hooks, saying) in [
        (json!({"timeout": "0"}), "between 1s and 1h"),
        (json!({"timeout": "2h"}), "between 1s and 1h"),
        (json!({"timeout": "30"}), "with its units"),
        (json!({"after": [" "]}), "after names no program"),
        (json!({"container": "My DB"}), "name of a container"),
        (json!({"aftre": ["sync"]}), "spec.hooks.aftre"),
    ] {
        let ready = with_hooks(hooks, json!({})).status()["conditions"][0].take();
        assert!(ready["status"] == "False" && ready["message"].as_str().unwrap().contains(saying), "{ready}");
    }
}

#[test]
fn a_copy_of_a_consistent_snapshots_yaml_is_not_taken_for_consistent() {
    let mut cluster = with_hooks(json!({}), json!({"retention": {"last": 1}}));
    let uid = |cluster: &Cluster| cluster.objects[&snapshot("good")]["metadata"]["uid"].clone();
    for name in ["good", "copy"] {
        cluster.take(name);
        cluster.put(&snapshot(name), annotation(keys::CONSISTENCY, "Application"));
        cluster.put(&snapshot(name), annotation(keys::FREEZE, json!({"uid": uid(&cluster)})));
    }
    cluster.take("new");
    assert_eq!(cluster.left(), ["good", "new"]);
    assert_eq!(cluster.kept_by("good"), "applicationConsistent");
}
