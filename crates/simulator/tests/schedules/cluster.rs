//! The operator's real machine on a model of the API server, which checks each create and delete against what it holds.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::SignedDuration;
use prometheus_client::registry::Registry;
use snapwarden_cache::WatchEvent;
use snapwarden_engine::{ApiError, Config, Effect, Machine, Metrics, Request};
use snapwarden_model::{Family, Key, Kind, Scope};
use snapwarden_plan::{Action, Role};

use super::*;

pub const SNAPSHOT: Kind = Kind::Snapshot(Family::Single);
pub const CLAIMS: [&str; 2] = ["data", "log"];
const KINDS: [Kind; 5] =
    [SNAPSHOT, Kind::Class(Family::Single), Kind::Pvc, Kind::Pv, Kind::Schedule(Scope::Namespaced)];

pub struct Cluster {
    pub random: fastrand::Rng,
    pub now: Time,
    pub objects: BTreeMap<Key, Value>,
    /// The share of requests that fail, lose their reply, or are the operator's last.
    pub fault_rate: f32,
    /// While this is set, the watches hold back their events.
    pub is_lagging: bool,
    pub is_quota_full: bool,
    /// The PVC and the time of every snapshot that the operator has created.
    pub created: BTreeSet<(String, Time)>,
    pub pruned: usize,
    pub requests: usize,
    /// How many of them were GETs of snapshots.
    pub snapshot_reads: usize,
    /// How long the API server takes for each batch of requests.
    pub latency: SignedDuration,
    machine: Machine,
    clock: Duration,
    version: u64,
    undelivered: Vec<(Kind, WatchEvent)>,
}

pub fn schedule_key() -> Key {
    Key { kind: Kind::Schedule(Scope::Namespaced), namespace: "team".into(), name: "nightly".into() }
}

pub fn time_of(snapshot: &Value) -> Time {
    time(snapshot["metadata"]["annotations"]["snapwarden.io/scheduled-for"].as_str().unwrap())
}

pub fn is_ready(snapshot: &Value) -> bool {
    snapshot["status"]["readyToUse"] == true
}

fn pvc_of(snapshot: &Value) -> &str {
    snapshot["spec"]["source"]["persistentVolumeClaimName"].as_str().unwrap()
}

fn is_pinned(snapshot: &Value) -> bool {
    snapshot["metadata"]["labels"]["snapwarden.io/keep"] == "true"
}

fn new_machine() -> Machine {
    Machine::new(Config::new(Role::Operator), KINDS, Metrics::register(&mut Registry::default(), Role::Operator))
}

impl Cluster {
    pub fn new(random: fastrand::Rng, spec: Value) -> Cluster {
        let mut cluster = Cluster {
            random,
            now: time("2027-01-01T00:00:01Z"),
            objects: BTreeMap::new(),
            fault_rate: 0.0,
            is_lagging: false,
            is_quota_full: false,
            created: BTreeSet::new(),
            pruned: 0,
            requests: 0,
            snapshot_reads: 0,
            latency: SignedDuration::ZERO,
            machine: new_machine(),
            clock: Duration::ZERO,
            version: 0,
            undelivered: Vec::new(),
        };
        cluster.put(&Key::class(Family::Single, "gold"), json!({"driver": "disk", "deletionPolicy": "Delete"}));
        for name in CLAIMS {
            let (csi, pvc) =
                (json!({"driver": "disk", "volumeHandle": name}), json!({"namespace": "team", "name": name}));
            cluster.put(&Key::global(Kind::Pv, name), json!({"spec": {"csi": csi, "claimRef": pvc}}));
            cluster.put(&Key::pvc("team", name), json!({"spec": {"volumeName": name}, "status": {"phase": "Bound"}}));
        }
        let usual = json!({"selector": {}, "template": {"className": "gold"}});
        cluster.put(&schedule_key(), json!({"spec": merged(usual, spec)}));
        cluster.restart();
        cluster
    }

    /// Creates or merge-patches an object.
    pub fn put(&mut self, key: &Key, patch: Value) -> String {
        self.version += 1;
        let (namespace, uid) = (key.kind.is_namespaced().then_some(&key.namespace), self.version.to_string());
        let metadata = json!({"namespace": namespace, "name": key.name, "uid": uid, "creationTimestamp": self.now});
        let object = self.objects.entry(key.clone()).or_insert(json!({"metadata": metadata}));
        json_patch::merge(object, &patch);
        object["metadata"]["resourceVersion"] = self.version.to_string().into();
        self.undelivered.push((key.kind, WatchEvent::Applied(object.to_string().into())));
        object.to_string()
    }

    pub fn delete(&mut self, key: &Key) -> String {
        let last = self.put(key, json!({"metadata": {"deletionTimestamp": self.now}}));
        self.objects.remove(key);
        self.undelivered.push((key.kind, WatchEvent::Deleted(last.as_str().into())));
        last
    }

    /// Replaces the operator with one that knows only what it can list.
    pub fn restart(&mut self) {
        (self.machine, self.undelivered) = (new_machine(), Vec::new());
        for (key, object) in &self.objects {
            self.machine.observe(key.kind, "v1", WatchEvent::Listed(object.to_string().into()));
        }
        KINDS.into_iter().for_each(|kind| self.machine.observe(kind, "v1", WatchEvent::ListEnds(0)));
    }

    pub fn deliver(&mut self) {
        self.undelivered.drain(..).for_each(|(kind, event)| self.machine.observe(kind, "v1", event));
    }

    /// Jumps ahead, and lets the operator work until it waits for time to pass.
    pub fn pass(&mut self, time: SignedDuration) {
        (self.now, self.clock) = (self.now + time, self.clock + time.unsigned_abs());
        for _ in 0..1000 {
            self.machine.set_time(self.clock, self.now);
            if !self.is_lagging {
                self.deliver();
            }
            let effects = self.machine.poll();
            if effects.is_empty() && !self.machine.has_work() {
                return;
            }
            if !effects.is_empty() {
                (self.now, self.clock) = (self.now + self.latency, self.clock + self.latency.unsigned_abs());
            }
            for effect in effects {
                let Effect::Request(id, request) = effect else { continue };
                self.requests += 1;
                self.snapshot_reads += usize::from(matches!(&request, Request::Get(key) if key.kind == SNAPSHOT));
                let fault = (self.random.f32() < self.fault_rate).then(|| self.random.u8(..3));
                let reply = (fault != Some(0)).then(|| self.serve(request));
                match (fault, reply) {
                    (None, Some(reply)) => self.machine.replied(id, reply.as_deref().map_err(Clone::clone)),
                    (Some(1), _) => {
                        self.restart();
                        break;
                    }
                    _ => self.machine.replied(id, Err(ApiError::Unavailable("timed out".into()))),
                }
            }
        }
        panic!("the operator does not come to rest at {}", self.now);
    }

    pub fn spec(&self) -> ValidSpec {
        parse(self.objects[&schedule_key()]["spec"].clone()).unwrap()
    }

    pub fn is_suspended(&self) -> bool {
        self.objects[&schedule_key()]["spec"]["suspend"] == true
    }

    pub fn snapshots_of(&self, pvc: &str) -> impl Iterator<Item = &Value> {
        let snapshots = self.objects.iter().filter(|(key, _)| key.kind == SNAPSHOT).map(|(_, object)| object);
        snapshots.filter(move |it| pvc_of(it) == pvc)
    }

    /// The times of the ready snapshots that no rule keeps.
    pub fn expired(&self, pvc: &str) -> Vec<Time> {
        let counted = self.snapshots_of(pvc).filter(|it| is_ready(it) && !is_pinned(it));
        let (mut times, spec) = (Vec::from_iter(counted.map(time_of)), self.spec());
        times.sort_by(|a, b| b.cmp(a));
        let verdicts = spec.retention.apply(&times, &spec.timetable.zone);
        times
            .into_iter()
            .zip(verdicts)
            .skip(1)
            .filter(|(_, kept_by)| kept_by.is_empty())
            .map(|(time, _)| time)
            .collect()
    }

    fn serve(&mut self, request: Request) -> Result<String, ApiError> {
        let (key, action, body) = match request {
            Request::Get(key) => return self.objects.get(&key).map(Value::to_string).ok_or(ApiError::NotFound),
            Request::DryRun { key, .. } => panic!("a schedule tries nothing out: {key}"),
            Request::List(selection) => panic!("a schedule lists nothing: {selection:?}"),
            Request::Write { key, action, body } => (key, action, body),
        };
        let planned_on = &body[if action == Action::Delete { "preconditions" } else { "metadata" }];
        let is_current = |it: &Value| ["uid", "resourceVersion"].iter().all(|at| it["metadata"][at] == planned_on[at]);
        match (action, self.objects.get(&key)) {
            (Action::Create, None) if self.is_quota_full => Err(ApiError::Refused("exceeded quota".into())),
            (Action::Create, None) => {
                self.check_create(&body);
                Ok(self.put(&key, body))
            }
            (_, None) => Err(ApiError::NotFound),
            (_, Some(object)) if !is_current(object) => Err(ApiError::Conflict),
            (Action::Delete, Some(snapshot)) => {
                self.check_delete(snapshot);
                self.pruned += usize::from(is_ready(snapshot));
                Ok(self.delete(&key))
            }
            _ => Ok(self.put(&key, body)),
        }
    }

    fn check_create(&mut self, snapshot: &Value) {
        let (pvc, time, now) = (pvc_of(snapshot), time_of(snapshot), self.now);
        assert!(self.snapshots_of(pvc).all(|it| time_of(it) != time), "{now}: {pvc} has two for {time}");
        assert!(time <= now && self.spec().timetable.latest(time) == Some(time), "{now}: no run is due at {time}");
        if !self.is_lagging {
            assert_eq!(self.spec().timetable.latest(now), Some(time), "{now}: only the latest run is caught up");
            assert!(!self.is_suspended(), "{now}: it is suspended");
        }
        self.created.insert((pvc.into(), time));
    }

    fn check_delete(&self, snapshot: &Value) {
        let (pvc, now) = (pvc_of(snapshot), self.now);
        assert!(!self.is_suspended() && !is_pinned(snapshot), "{now}: {snapshot} is protected");
        let age = now.duration_since(time(snapshot["metadata"]["creationTimestamp"].as_str().unwrap()));
        let may_go = match is_ready(snapshot) {
            true => self.expired(pvc).contains(&time_of(snapshot)),
            // One that has been cut goes only a whole deadline after its error.
            false if snapshot["status"]["creationTime"].is_string() => {
                let failed = snapshot["status"]["error"]["time"].as_str().map(time);
                failed.is_some_and(|failed| now.duration_since(failed) >= self.spec().deadline)
            }
            false => age >= self.spec().deadline || snapshot["status"]["error"].is_object(),
        };
        assert!(may_go, "{now}: {snapshot} must stay by {}", self.objects[&schedule_key()]["spec"]);
    }
}
