//! Restore drills use a pool.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};
use snapwarden_cache::WatchEvent;
use snapwarden_model::call::{Call, DriverInfo, Reply, ScratchVolume};
use snapwarden_model::{Family, Kind, Str, keys};
use snapwarden_plan::{Drills, Role};

use super::*;
use crate::machine::steps::PLANS;
use crate::{Config, Effect, Metrics, Request};

/// A ready snapshot that asks for a drill, and its content. The snapshot's handle starts with its namespace.
fn drilled(namespace: &str, number: usize) -> [(Key, Value); 2] {
    let (name, names) = (format!("{namespace}-{number}"), Family::Single.names());
    let snapshot = json!({
        "metadata": {
            "namespace": namespace, "name": name, "uid": name, "resourceVersion": "1",
            "annotations": {keys::DRILL: "now"}, "finalizers": [names.snapshot_finalizer, keys::BOUND_FINALIZER],
        },
        "spec": {"source": {"persistentVolumeClaimName": "data"}},
        "status": {"boundVolumeSnapshotContentName": name, "readyToUse": true},
    });
    let source = json!({"claim": "data", "accessModes": ["ReadWriteOnce"], "volume": {"name": "pv"}});
    let content = json!({
        "metadata": {
            "name": name, "uid": name, "resourceVersion": "1",
            "annotations": {keys::SOURCE: source.to_string()}, "finalizers": [names.content_finalizer],
        },
        "spec": {
            "driver": "driver", "deletionPolicy": "Delete", "source": {"volumeHandle": "volume"},
            "volumeSnapshotRef": {"namespace": namespace, "name": name, "uid": name},
        },
        "status": {"snapshotHandle": name, "readyToUse": true},
    });
    [(Key::snapshot(Family::Single, namespace, &*name), snapshot), (Key::content(Family::Single, &*name), content)]
}

/// Runs every drill. Gives the handles of the snapshots in the order of their restores, and how many plans that took.
fn run(mut objects: BTreeMap<Key, Value>) -> (Vec<Str>, usize) {
    let kinds = [Kind::Snapshot(Family::Single), Kind::Content(Family::Single), Kind::Pv];
    let mut config = Config::new(Role::Standalone);
    config.settings.drills = Some(Drills::default());
    let mut machine = Machine::new(config, kinds, Metrics::register(&mut <_>::default(), Role::Standalone));
    machine.set_driver(Arc::new(DriverInfo { name: "driver".into(), creates_volumes: true, ..<_>::default() }), true);
    for (key, object) in &objects {
        machine.observe(key.kind, "v1", WatchEvent::Listed(object.to_string().into()));
    }
    kinds.into_iter().for_each(|kind| machine.observe(kind, "v1", WatchEvent::ListEnds(0)));

    PLANS.set(0);
    let (mut restored, mut calls, mut version) = (Vec::new(), Vec::new(), 1);
    while machine.has_work() || !calls.is_empty() {
        assert!(PLANS.get() < 100 * objects.len(), "the queue is planned again and again");
        for effect in machine.poll() {
            match effect {
                Effect::Request(request_id, Request::Get(key)) => {
                    machine.replied(request_id, Ok(&objects[&key].to_string()))
                }
                Effect::Request(request_id, Request::Write { key, body, .. }) => {
                    let object = objects.get_mut(&key).unwrap();
                    json_patch::merge(object, &body);
                    version += 1;
                    object["metadata"]["resourceVersion"] = version.to_string().into();
                    machine.replied(request_id, Ok(&object.to_string()));
                }
                Effect::Call(request_id, call, _) => calls.push((request_id, call)),
                _ => {}
            }
        }
        // The driver is slower than everything else, which is when a queue forms.
        if machine.has_work() {
            continue;
        }
        assert!(calls.len() <= Drills::default().concurrency);
        for (request_id, call) in calls.drain(..) {
            let reply = match *call {
                Call::CreateVolume { request, .. } => {
                    restored.push(request.snapshot);
                    Reply::Volume(ScratchVolume { handle: request.name.into(), bytes: None, context: <_>::default() })
                }
                Call::ValidateVolumeCapabilities { .. } => Reply::Validated { confirmed: None, message: String::new() },
                _ => Reply::Deleted,
            };
            machine.call_returned(request_id, Ok(reply));
        }
    }
    (restored, PLANS.get())
}

#[test]
fn ten_times_the_drills_take_ten_times_the_plans() {
    let [few, many] = [100, 1000].map(|count| {
        let (restored, plans) = run((0..count).flat_map(|number| drilled("team", number)).collect());
        assert_eq!(restored.len(), count);
        plans
    });
    println!("{few} plans for 100 drills, {many} for 1,000");
    assert!(many <= 11 * few, "{few} plans for 100 drills, {many} for 1,000");
}

#[test]
fn a_namespace_does_not_wait_for_anothers_queue() {
    let big = (0..50).flat_map(|number| drilled("big", number));
    let (restored, _) = run(big.chain((0..2).flat_map(|number| drilled("small", number))).collect());
    let last = restored.iter().rposition(|handle| handle.starts_with("small"));
    assert!(restored.len() == 52 && last.is_some_and(|place| place < 8), "{restored:?}");
}
