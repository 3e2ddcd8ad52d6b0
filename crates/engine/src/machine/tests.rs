//! Runs the machine against a small API server and driver. Costs are counted in the look-ups that plans make.

use std::collections::{BTreeMap, VecDeque};

use prometheus_client::registry::Registry;
use serde_json::{Value, json};
use snapwarden_model::call::{Call, CsiSnapshot, Reply};
use snapwarden_model::keys;
use snapwarden_plan::leftover::Leftover;
use snapwarden_plan::{Action, MAX_REQUESTS, Role, Wait, Write};

use super::steps::LOOKUPS;
use super::*;
use crate::{ApiError, Metrics, Request};

const DRIVER: &str = "disk.example.com";
/// How long each request or call takes. They are served one by one, so no two changes come together.
const LATENCY: Duration = Duration::from_millis(1);

/// A machine, and just enough of an API server and a driver that never fail.
struct Rig {
    machine: Machine,
    objects: BTreeMap<Key, Value>,
    effects: VecDeque<Effect>,
    version: u64,
}

impl Rig {
    fn with_pvcs(count: usize) -> Rig {
        let kinds = Family::ALL.map(|family| [Kind::Snapshot(family), Kind::Content(family), Kind::Class(family)]);
        let kinds = [kinds.as_flattened(), &[Kind::Pvc, Kind::Pv]].concat();
        let metrics = Metrics::register(&mut Registry::default(), Role::Standalone);
        let mut machine = Machine::new(Config::new(Role::Standalone), kinds.clone(), metrics);
        machine.set_driver(
            Arc::new(DriverInfo { name: DRIVER.into(), supports_groups: true, ..Default::default() }),
            true,
        );
        kinds.into_iter().for_each(|kind| machine.observe(kind, "v1", WatchEvent::ListEnds(0)));
        let mut rig = Rig { machine, objects: BTreeMap::new(), effects: VecDeque::new(), version: 0 };
        for family in Family::ALL {
            rig.put(&Key::class(family, "gold"), json!({"driver": DRIVER, "deletionPolicy": "Delete"}));
        }
        for name in (0..count).map(|number| format!("data-{number}")) {
            let csi = json!({"driver": DRIVER, "volumeHandle": name});
            let spec = json!({"csi": csi, "claimRef": {"namespace": "team", "name": name}});
            rig.put(&Key::global(Kind::Pv, &*name), json!({"spec": spec}));
            rig.put(&Key::pvc("team", &*name), json!({"spec": {"volumeName": name}, "status": {"phase": "Bound"}}));
        }
        rig
    }

    fn ask(&mut self, family: Family, name: &str) -> Key {
        let source = match family {
            Family::Single => json!({"persistentVolumeClaimName": "data-0"}),
            Family::Group => json!({"selector": {}}),
        };
        let key = Key::snapshot(family, "team", name);
        self.put(&key, json!({"spec": {"source": source, family.names().class_field: "gold"}}));
        key
    }

    /// Creates or merge-patches an object, and shows it to the machine.
    fn put(&mut self, key: &Key, patch: Value) -> String {
        self.version += 1;
        let namespace = key.kind.is_namespaced().then_some(&key.namespace);
        let new = json!({"metadata": {"namespace": namespace, "name": key.name, "uid": self.version.to_string()}});
        let object = self.objects.entry(key.clone()).or_insert(new);
        json_patch::merge(object, &patch);
        object["metadata"]["resourceVersion"] = self.version.to_string().into();
        let (json, metadata) = (object.to_string(), &object["metadata"]);
        let is_gone = metadata["deletionTimestamp"].is_string() && metadata["finalizers"][0].is_null();
        if is_gone {
            self.objects.remove(key);
        }
        let watch_event = if is_gone { WatchEvent::Deleted } else { WatchEvent::Applied };
        self.machine.observe(key.kind, "v1", watch_event(json.as_str().into()));
        json
    }

    fn delete(&mut self, key: &Key) -> String {
        self.put(key, json!({"metadata": {"deletionTimestamp": self.machine.now}}))
    }

    /// Serves one effect, or lets time pass until the next alarm. Says whether there was either.
    fn step(&mut self) -> bool {
        self.effects.extend(self.machine.poll().into_iter().filter(|effect| !matches!(effect, Effect::Event(_))));
        let is_busy = !self.effects.is_empty() || self.machine.has_work();
        let Some(clock) = is_busy.then(|| self.machine.clock + LATENCY).or(self.machine.next_timer()) else {
            return false;
        };
        self.machine.set_time(clock, Time::default() + clock);
        match self.effects.pop_front() {
            Some(Effect::Request(request_id, request)) => {
                let reply = self.serve(request);
                self.machine.replied(request_id, reply.as_deref().ok_or(ApiError::NotFound));
            }
            Some(Effect::Call(request_id, call, _)) => self.machine.call_returned(request_id, Ok(answer(&call))),
            _ => {}
        }
        true
    }

    fn serve(&mut self, request: Request) -> Option<String> {
        match request {
            Request::Get(key) => self.objects.get(&key).map(Value::to_string),
            Request::DryRun { .. } => None,
            Request::List(_) => Some(json!({"items": []}).to_string()),
            Request::Write { key, action, .. } if action != Action::Create && !self.objects.contains_key(&key) => None,
            Request::Write { key, action: Action::Delete, .. } => Some(self.delete(&key)),
            Request::Write { key, body, .. } => Some(self.put(&key, body)),
        }
    }

    /// Runs until nothing is left to do, and gives the look-ups that this took.
    fn settle(&mut self) -> usize {
        LOOKUPS.set(0);
        assert!((0..1_000_000).any(|_| !self.step()), "it does not settle");
        LOOKUPS.get()
    }

    fn snapshots(&self) -> impl Iterator<Item = &Value> {
        self.objects.iter().filter(|(key, _)| matches!(key.kind, Kind::Snapshot(_))).map(|(_, object)| object)
    }

    /// The look-ups for making `expected` ready snapshots, and those for deleting them through `keys`.
    fn make_and_delete(&mut self, keys: &[Key], expected: usize) -> [usize; 2] {
        let making = self.settle();
        assert_eq!(self.snapshots().filter(|it| it["status"]["readyToUse"] == true).count(), expected);
        keys.iter().for_each(|key| _ = self.delete(key));
        let deleting = self.settle();
        assert!(self.objects.values().all(|object| object["metadata"]["finalizers"][0].is_null()));
        [making, deleting]
    }
}

fn answer(call: &Call) -> Reply {
    let Call::CreateSnapshot { family, name, volumes, .. } = call else { return Reply::Deleted };
    let cut = |volume: &str| CsiSnapshot {
        handle: format!("{name}-{volume}").into(),
        volume: volume.into(),
        ready: true,
        ..CsiSnapshot::default()
    };
    Reply::Snapshot(match family {
        Family::Single => cut(&volumes[0]),
        Family::Group => CsiSnapshot { members: volumes.iter().map(|volume| cut(volume)).collect(), ..cut("") },
    })
}

/// Four times the size may cost somewhat more than four times as much. A quadratic cost would be sixteen times.
fn assert_linear(cost: impl Fn(usize) -> [usize; 2]) {
    let (small, large) = (cost(100), cost(400));
    println!("look-ups to make and to delete: {small:?} for 100, {large:?} for 400");
    assert!(small.iter().zip(large).all(|(small, large)| large < small * 6), "{small:?} grows to {large:?}");
}

#[test]
fn many_snapshots_of_one_volume_cost_linear_time() {
    assert_linear(|count| {
        let mut rig = Rig::with_pvcs(1);
        let keys: Vec<Key> = (0..count).map(|number| rig.ask(Family::Single, &format!("snap-{number}"))).collect();
        rig.make_and_delete(&keys, count)
    });
}

#[test]
fn a_large_group_costs_linear_time() {
    assert_linear(|count| {
        let mut rig = Rig::with_pvcs(count);
        let group = rig.ask(Family::Group, "group");
        rig.make_and_delete(&[group], count + 1)
    });
}

#[test]
fn a_group_that_is_deleted_halfway_through_a_large_step_makes_no_more_members() {
    let mut rig = Rig::with_pvcs(100);
    let group = rig.ask(Family::Group, "group");
    while rig.snapshots().count() < 10 {
        assert!(rig.step());
    }
    rig.delete(&group);
    while rig.step() {
        assert!(rig.snapshots().count() <= 10 + pacing::BATCH);
    }
    assert_eq!(rig.snapshots().count(), 0);
}

#[test]
fn a_deletion_that_another_namespace_holds_up_goes_on_by_itself() {
    let mut rig = Rig::with_pvcs(1);
    let key = rig.ask(Family::Single, "snap");
    rig.settle();
    let source =
        json!({"apiGroup": key.kind.api_group(), "kind": key.kind.name(), "namespace": "team", "name": "snap"});
    let metadata = json!({"annotations": {keys::STORAGE_PROVISIONER[0]: DRIVER}});
    rig.put(&Key::pvc("other", "copy"), json!({"metadata": metadata, "spec": {"dataSourceRef": source}}));
    let asked = rig.machine.clock;
    rig.delete(&key);
    while rig.snapshots().count() > 0 {
        assert!(rig.step());
    }
    assert_eq!((rig.machine.clock - asked).as_secs(), 600);
}

#[test]
fn a_member_outlasts_its_group_even_while_groups_are_not_watched() {
    let mut rig = Rig::with_pvcs(1);
    let group = rig.ask(Family::Group, "group");
    rig.settle();
    let member = rig.objects.keys().find(|key| key.kind == Kind::Snapshot(Family::Single)).unwrap().clone();
    for kind in [Kind::Content(Family::Group), Kind::Class(Family::Group), group.kind] {
        rig.machine.observe(kind, "v1", WatchEvent::Unavailable);
    }
    rig.delete(&member);
    assert!((0..20).all(|_| rig.step()));
    let waiting = rig.machine.tasks.work(&member).unwrap().waiting.as_ref();
    assert_eq!(waiting.unwrap().wait, Wait::NotWatched(group.kind));

    rig.objects.remove(&group);
    rig.settle();
    assert_eq!(rig.snapshots().count(), 0);
}

fn write_of_a_pod(action: Action, body: Value) -> Write {
    Write {
        key: Key { kind: Kind::Pod, namespace: "team".into(), name: "db".into() },
        uid: Some("u".into()),
        action,
        body,
        purpose: "write the pod",
        events: Vec::new(),
        log_line: None,
        memo_update: None,
        preconditions: None,
        pool: None,
        observation: None,
    }
}

#[test]
fn only_a_large_step_of_creates_goes_on_past_its_deadline() {
    let grace = |action, count| pacing::grace(&vec![write_of_a_pod(action, json!({})); count], 10_000);
    assert_eq!(grace(Action::Create, MAX_REQUESTS), Duration::from_secs(1));
    assert_eq!(grace(Action::Create, MAX_REQUESTS - 1), Duration::ZERO);
    assert_eq!(grace(Action::Delete, MAX_REQUESTS), Duration::ZERO);
}

#[test]
fn a_write_to_an_unwatched_kind_succeeds_unless_it_changes_nothing() {
    for (version_after, failures) in [("8", 0), ("7", 1)] {
        let mut rig = Rig::with_pvcs(1);
        let subject = rig.ask(Family::Single, "snap");
        rig.settle();
        let pod = |version| json!({"metadata": {"name": "db", "uid": "u", "resourceVersion": version}, "spec": {}});
        rig.machine.send_write(&subject, write_of_a_pod(Action::Patch, pod("7")));
        let Some(Effect::Request(request_id, _)) = rig.machine.effects.pop() else { panic!("no request") };
        rig.machine.replied(request_id, Ok(&pod(version_after).to_string()));
        assert_eq!(rig.machine.tasks.work(&subject).unwrap().api_failures, failures);
    }
}

#[test]
fn a_group_kind_that_is_unavailable_does_not_change_the_version_of_the_others() {
    let (mut machine, groups) = (Rig::with_pvcs(0).machine, Kind::Snapshot(Family::Group));
    machine.observe(groups, "v1beta2", WatchEvent::ListEnds(0));
    machine.observe(Kind::Content(Family::Group), "v1", WatchEvent::Unavailable);
    assert_eq!(machine.version_of(groups), "v1beta2");
}

#[test]
fn leftovers_are_counted_as_they_come_and_go_and_a_copy_once_it_is_stale() {
    let mut rig = Rig::with_pvcs(2);
    let counted = |rig: &Rig| Vec::from_iter(rig.machine.counts().leftovers);
    let (pvc, copy) = (Key::pvc("team", "data-1"), Key::content(Family::Single, "copy"));
    rig.put(&pvc, json!({"metadata": {"labels": {keys::REPLACED_BY: "undo"}}}));
    let spec = json!({
        "driver": DRIVER,
        "deletionPolicy": "Retain",
        "source": {"snapshotHandle": "original"},
        "volumeSnapshotRef": {"namespace": "team", "name": "copy"},
    });
    let metadata = json!({"labels": {keys::COPY_OF: "uid"}, "creationTimestamp": Time::default()});
    rig.put(&copy, json!({"metadata": metadata, "spec": spec}));
    assert_eq!(counted(&rig), [(Leftover::PreviousClaim, 1)]);

    rig.delete(&pvc);
    rig.machine.set_time(Duration::ZERO, Time::default() + Duration::from_secs(7200));
    assert_eq!(counted(&rig), [(Leftover::StaleCopy, 1)]);
}

#[test]
fn a_reply_that_waits_for_the_list_of_contents_dates_its_snapshot_by_when_it_came() {
    let (mut rig, contents) = (Rig::with_pvcs(1), Kind::Content(Family::Single));
    rig.machine.observe(contents, "v1", WatchEvent::ListBegins);
    rig.machine.observe(contents, "v1", WatchEvent::CaughtUpWhileListing);
    let key = rig.ask(Family::Single, "snap");
    while !rig.machine.has_early_replies() {
        assert!(rig.step());
    }
    let minute = Duration::from_secs(60);
    rig.machine.set_time(minute, Time::default() + minute);
    rig.machine.observe(contents, "v1", WatchEvent::ListEnds(0));
    rig.settle();
    let created: Time = rig.objects[&key]["status"]["creationTime"].as_str().unwrap().parse().unwrap();
    assert!(created < Time::default() + minute, "{created}");
}
