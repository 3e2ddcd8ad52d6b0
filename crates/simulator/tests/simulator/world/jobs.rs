//! Models of what Kubernetes does for a check: the Job controller with its deadline and its time to live, the controller
//! of ephemeral volumes, the kubelet, and the garbage collector.

use std::rc::Rc;
use std::time::Duration;

use serde_json::{Value, json};
use snapwarden_engine::Request;
use snapwarden_model::{Key, Kind, Time};
use snapwarden_plan::Action;

use super::World;
use super::kubernetes::Chore;
use crate::check::CheckResult;
use crate::model::api::{create, delete, patch};
use crate::model::object::{Object, list, text};
use crate::model::volumes::Data;

/// Stands for the time that the kubelet needs to stop a pod.
const KUBELET: &str = "example.com/kubelet";

/// What the commands of checks do.
#[derive(Clone, Default)]
pub struct Commands {
    /// Whether data that is read for the first time turns out to be damaged.
    pub find_damage: bool,
    pub hang: bool,
    /// All data that a command has read, each with whether it is damaged.
    pub read: Vec<(Data, bool)>,
}

impl World<'_> {
    pub(super) fn job_chores(&self) -> Vec<Chore> {
        let pods = || self.api.all(Kind::Pod).filter(|pod| pod.is_of_a_job());
        let is_garbage =
            |it: &&Rc<Object>| !it.is_terminating() && self.api.all(Kind::Job).all(|job| it.owner() != Some(job.uid()));
        let garbage = pods().chain(self.api.all(Kind::NetworkPolicy)).filter(is_garbage).map(|it| delete(&it.key));
        let of_jobs = self.api.all(Kind::Job).filter_map(|job| self.chore_of_job(job));
        garbage.chain(of_jobs).map(Chore::Write).chain(pods().filter_map(|pod| self.chore_of_pod(pod))).collect()
    }

    fn chore_of_job(&self, job: &Object) -> Option<Request> {
        if job.owner().is_some() && self.api.owner_of(job).is_none() {
            return Some(delete(&job.key));
        }
        let has_passed = |since: &Value, seconds: &Value| {
            text(since).parse::<Time>().unwrap() + Duration::from_secs(seconds.as_u64().unwrap()) <= self.api.now
        };
        if let Some(ended) = list(job.status("conditions")).first() {
            return has_passed(&ended["lastTransitionTime"], job.spec("ttlSecondsAfterFinished"))
                .then(|| delete(&job.key));
        }
        let end = |kind: &str| {
            let condition = json!({"type": kind, "status": "True", "lastTransitionTime": self.api.now});
            Some(set_status(job, json!({"conditions": [condition]})))
        };
        let is_late = has_passed(job.meta("creationTimestamp"), job.spec("activeDeadlineSeconds"));
        let is_held = *job.spec("parallelism") == 0;
        let key = Key { kind: Kind::Pod, name: format!("{}-{}", job.key.name, job.uid()).into(), ..job.key.clone() };
        match self.api.get(&key) {
            Some(pod) if pod.has_finished() => end(if pod.phase() == "Succeeded" { "Complete" } else { "Failed" }),
            Some(pod) if is_late || is_held => (!pod.is_terminating()).then(|| delete(&key)),
            Some(_) => job.status("active").is_null().then(|| set_status(job, json!({"active": 1}))),
            None if is_late || (!is_held && !job.status("active").is_null()) => end("Failed"),
            None if is_held => None,
            None => {
                let mut pod = job.spec("template").clone();
                pod["metadata"]["ownerReferences"] = owner(job, "batch/v1");
                pod["metadata"]["finalizers"] = json!([KUBELET]);
                Some(create(&key, pod))
            }
        }
    }

    fn chore_of_pod(&self, pod: &Rc<Object>) -> Option<Chore> {
        if pod.is_terminating() {
            return Some(Chore::Write(patch(pod, json!({"metadata": {"finalizers": []}}))));
        }
        if pod.has_finished() {
            return None;
        }
        for (key, template) in pod.copies() {
            let Some(pvc) = self.api.get(&key) else {
                let mut pvc = template.clone();
                pvc["metadata"]["ownerReferences"] = owner(pod, "v1");
                let event =
                    json!({"involvedObject": pod.reference(), "reason": "FailedBinding", "message": "exceeded quota"});
                let event_key = Key { kind: Kind::Event, ..key.clone() };
                return match self.is_quota_full {
                    true => self.api.get(&event_key).is_none().then(|| Chore::Write(create(&event_key, event))),
                    false => Some(Chore::Write(create(&key, pvc))),
                };
            };
            self.api.volume_of(pvc)?;
        }
        match pod.phase() {
            _ if !list(pod.spec("schedulingGates")).is_empty() => None,
            "Running" => (!self.commands.hang).then(|| Chore::EndCommand(pod.clone())),
            _ => Some(Chore::Write(set_state(pod, "Running", json!({"running": {}})))),
        }
    }

    pub(super) fn end_command(&mut self, pod: &Object) -> CheckResult {
        let volumes = pod.copies().filter_map(|(key, _)| self.api.volume_of(self.api.get(&key)?));
        let mounted: Vec<Data> = volumes.filter_map(|pv| self.drivers[0].volumes.read(pv.volume_handle())).collect();
        let commands = &mut self.commands;
        for data in &mounted {
            if commands.read.iter().all(|(known, _)| known != data) {
                commands.read.push((*data, commands.find_damage));
            }
        }
        let has_failed = mounted.iter().any(|data| commands.read.contains(&(*data, true)));
        let state = json!({"terminated": {"exitCode": u8::from(has_failed), "startedAt": self.api.now}});
        self.write_as_kubernetes(set_state(pod, if has_failed { "Failed" } else { "Succeeded" }, state)).map(drop)
    }
}

impl Object {
    pub fn is_of_a_job(&self) -> bool {
        self.meta("ownerReferences")[0]["kind"] == "Job"
    }

    pub fn has_finished(&self) -> bool {
        matches!(self.phase(), "Succeeded" | "Failed")
    }

    /// Whether this is the PVC of a pod's ephemeral volume.
    pub fn is_ephemeral(&self) -> bool {
        self.meta("ownerReferences")[0]["kind"] == "Pod"
    }

    /// The PVC of each ephemeral volume of a pod, with its template.
    fn copies(&self) -> impl Iterator<Item = (Key, &Value)> {
        list(self.spec("volumes")).iter().filter(|volume| volume["ephemeral"].is_object()).map(|volume| {
            let name = format!("{}-{}", self.key.name, text(&volume["name"]));
            (Key::pvc(self.key.namespace.clone(), name), &volume["ephemeral"]["volumeClaimTemplate"])
        })
    }
}

fn owner(object: &Object, api_version: &str) -> Value {
    let Key { kind, name, .. } = &object.key;
    json!([{"apiVersion": api_version, "kind": kind.name(), "name": name, "uid": object.uid(), "controller": true}])
}

fn set_status(object: &Object, status: Value) -> Request {
    Request::Write { key: object.key.clone(), action: Action::PatchStatus, body: json!({"status": status}) }
}

fn set_state(pod: &Object, phase: &str, state: Value) -> Request {
    let container = json!({"name": pod.spec("containers")[0]["name"], "state": state});
    set_status(pod, json!({"phase": phase, "containerStatuses": [container]}))
}
