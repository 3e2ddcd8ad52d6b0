//! Which pods and containers get the hooks.

use serde_json::{Value, json};
use snapwarden_cache::{Cache, WatchEvent};
use snapwarden_model::record::{Freeze, Variant};
use snapwarden_model::wire::freeze::Hooks;
use snapwarden_model::{Kind, Record, Time};

use crate::freeze::hold::Stop;
use crate::freeze::pods::choose;
use crate::types::{Context, Role, Settings, View};

pub(super) fn metadata(name: &str) -> Value {
    json!({"namespace": "team", "name": name, "uid": name, "resourceVersion": "1"})
}

fn mounting(name: &str) -> Value {
    json!({"name": name, "volumeMounts": [{"name": "volume"}]})
}

/// A running pod that uses the PVC `data`. All of its containers run.
fn pod(name: &str, containers: Value, change: Value) -> Value {
    let status = |name| json!({"name": name, "containerID": name, "state": {"running": {}}});
    let mut pod = json!({
        "metadata": metadata(name),
        "spec": {"containers": containers, "volumes": [{"name": "volume", "persistentVolumeClaim": {"claimName": "data"}}]},
        "status": {"phase": "Running", "containerStatuses": (["a", "b"].map(status)), "initContainerStatuses": [status("side")]},
    });
    json_patch::merge(&mut pod, &change);
    pod
}

/// A freeze of the PVC `data`.
pub(super) fn freeze(metadata: Value) -> Record {
    let spec = json!({
        "schedule": {"cluster": false, "name": "plan", "uid": "plan", "generation": 1},
        "scheduledFor": Time::UNIX_EPOCH, "onRequest": true, "group": false,
        "snapshots": [{"name": "monday", "claims": ["data"]}],
    });
    Record::decode(Kind::Freeze, &json!({"metadata": metadata, "spec": spec}).to_string()).unwrap()
}

/// `POD/CONTAINER` for each, or why the hooks cannot run.
fn chosen(container: Option<&str>, pods: &[Value]) -> Result<Vec<String>, String> {
    let mut cache = Cache::new([Kind::Pod], false);
    pods.iter().for_each(|pod| drop(cache.observe(Kind::Pod, WatchEvent::Listed(pod.to_string().into()))));
    let freeze = freeze(metadata("freeze"));
    let (settings, now) = (Settings::new(Role::Operator), Time::UNIX_EPOCH);
    let at =
        Context { settings: &settings, driver: None, connected: false, group_version: "v1", now, api_server_now: None };
    let hooks = Hooks { container: container.map(Into::into), ..Hooks::default() };
    match choose(&View::of_fresh_records(at, &cache), Freeze::of(&freeze).unwrap(), &hooks) {
        Ok(pods) => Ok(pods.iter().map(|pod| format!("{}/{}", pod.name, pod.container)).collect()),
        Err(Stop::Failed(failure)) => Err(failure.message),
        Err(Stop::Step(step)) => panic!("{step:?}"),
    }
}

#[test]
fn each_pod_gets_its_own_container_and_a_writer_goes_ahead_of_a_reader() {
    let reader = json!({"name": "a", "volumeMounts": [{"name": "volume", "readOnly": true}]});
    let device = json!({"name": "b", "volumeDevices": [{"name": "volume"}]});
    let pods = [
        pod("one", json!([mounting("a"), mounting("b")]), json!({})),
        pod("three", json!([{"name": "a"}, device]), json!({})),
        pod("two", json!([reader, mounting("b")]), json!({})),
    ];
    assert_eq!(chosen(None, &pods).unwrap(), ["one/a", "three/b", "two/b"]);
    assert_eq!(chosen(Some("a"), &pods).unwrap(), ["one/a", "three/a", "two/a"]);
    assert_eq!(chosen(Some("c"), &pods).unwrap_err(), "pod one has no container c");
}

#[test]
fn a_sidecar_container_counts_and_an_init_container_does_not() {
    let init = |policy: Value| {
        let side = json!({"name": "side", "restartPolicy": policy, "volumeMounts": [{"name": "volume"}]});
        [pod("db", json!([{"name": "a"}]), json!({"spec": {"initContainers": [side]}}))]
    };
    assert_eq!(chosen(None, &init("Always".into())).unwrap(), ["db/side"]);
    assert!(chosen(None, &init(Value::Null)).unwrap().is_empty());
}

#[test]
fn only_a_running_pod_gets_hooks_and_one_that_cannot_run_them_fails_the_freeze() {
    let with = |change| chosen(None, &[pod("db", json!([mounting("a")]), change)]);
    for phase in ["Succeeded", "Failed"] {
        assert!(with(json!({"status": {"phase": phase}})).unwrap().is_empty(), "{phase}");
    }
    let unscheduled = json!({"phase": "Pending", "containerStatuses": null, "initContainerStatuses": null});
    assert!(with(json!({"status": unscheduled})).unwrap().is_empty());
    let crashed =
        json!({"status": {"containerStatuses": [{"name": "a", "containerID": "a", "state": {"waiting": {}}}]}});
    assert_eq!(with(crashed).unwrap_err(), "container a of pod db is not running");
    assert_eq!(
        with(json!({"metadata": {"deletionTimestamp": Time::UNIX_EPOCH}})).unwrap_err(),
        "pod db is terminating"
    );
}

#[test]
fn a_pod_that_is_still_starting_fails_the_freeze_unless_it_can_only_read() {
    let reader = json!({"name": "side", "volumeMounts": [{"name": "volume", "readOnly": true}]});
    for (init, main, may_write) in [
        (mounting("side"), json!({"name": "a"}), true),
        (json!({"name": "side"}), mounting("a"), true),
        (reader, json!({"name": "a"}), false),
    ] {
        let change =
            json!({"spec": {"initContainers": [init]}, "status": {"phase": "Pending", "containerStatuses": null}});
        let pods = [pod("db-0", json!([mounting("a")]), json!({})), pod("db-1", json!([main]), change)];
        let failure = "pod db-1 is still starting, and may be writing".to_owned();
        assert_eq!(chosen(None, &pods), if may_write { Err(failure) } else { Ok(vec!["db-0/a".to_owned()]) });
    }
}
