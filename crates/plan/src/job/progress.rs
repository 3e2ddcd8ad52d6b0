//! How far a Job has come. Kubernetes tries again for ever, and tells of most obstacles only in an event.

use jiff::SignedDuration;
use serde_json::Value;
use snapwarden_model::record::{CoreEvent, Job, Pod};
use snapwarden_model::{IndexKey, Key, Kind, Meta, Pvc, Selection, Str, Time, keys};

use super::messages::Refusal;
use super::pod::could_not_try;
use super::{gate, items, network, pod_of, removal};
use crate::restore::Stop;
use crate::restore::provisioning::{self, Progress as Provisioning};
use crate::types::{Flow, View};

/// How long the API server may refuse the pod or a PVC. A quota may still count the copy of the last command.
const REFUSAL_LIMIT: SignedDuration = SignedDuration::from_secs(10);
/// How long no node may fit, unless an autoscaler says that it is adding one.
const SCHEDULING_LIMIT: SignedDuration = SignedDuration::from_secs(20);
/// The reasons with which Cluster Autoscaler and Karpenter say so.
const SCALING_UP: [&str; 2] = ["TriggeredScaleUp", "Nominated"];
/// How the scheduler says that it only waits for a PVC.
const WAITS_FOR_PVC: [&str; 3] = ["ephemeral volume controller", "unbound immediate", "\" not found"];
/// The reasons of a waiting container that need no help.
const ON_ITS_WAY: [&str; 2] = ["ContainerCreating", "PodInitializing"];
/// The gRPC codes that blame the snapshot. Any other may come from full storage, a credential or a rate limit.
const SNAPSHOT_IS_BAD: [&str; 2] = ["NotFound", "DataLoss"];
/// Why reading every byte is stuck. The end of the log follows it.
pub const UNREADABLE: &str = "the pod lacks a permission or a program to read everything";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Progress {
    /// The command has not started. With what holds it up, if that is known.
    Starting(Option<String>),
    /// The command runs in this pod.
    Running(Key),
    Exited(Exit),
    /// The driver does not restore the snapshot.
    NotRestored(String),
    /// The command cannot run, or was disturbed. That says nothing about the snapshot.
    Stuck(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Exit {
    /// `None` if it was killed at its deadline.
    pub code: Option<i64>,
    /// The end of its log, unless it has succeeded.
    pub log: String,
    /// From the creation of the Job until the command started on the restored volumes.
    pub restore_time: Option<SignedDuration>,
    /// The snapshots whose copies it had.
    pub snapshots: Vec<Key>,
    /// The names of the volumes that were empty in place of a PVC, as one text.
    pub emptied: String,
}

/// `Err` is a read, or a write that the Job needs in order to start.
pub fn progress(view: &View, job: &Job) -> Flow<Progress> {
    let Some(pod) = pod_of(view, job)? else { return without_pod(view, job) };
    let Some(pod) = view.fresh::<Pod>(&pod.meta.key)? else { return Ok(Progress::Starting(None)) };
    let copies: Vec<&Pvc> = removal::copies_of(view, pod)?;
    if let Some((_, refusal)) = removal::not_restored(view, &copies)?.first() {
        return Ok(Progress::Stuck(refusal.clone()));
    }
    let object: &Value = view.fresh_json(&pod.meta)?;
    let status: &Value = &object["status"];
    let container = items(&status["containerStatuses"]).find(|it| it["name"] == *job.container);
    let state: &Value = container.map_or(&Value::Null, |container| &container["state"]);
    let is_late: bool = status["reason"] == "DeadlineExceeded";
    let started: Option<Time> = text(&state["terminated"]["startedAt"]).parse().ok();

    // A command that is told to end may well exit with 0.
    let disruption: Option<&Value> = condition(status, "DisruptionTarget", "True");
    if pod.meta.is_terminating() || disruption.is_some() {
        let why = disruption.map(|it| text(&it["message"])).or(job.failure.as_deref()).unwrap_or("it was deleted");
        return Ok(Progress::Stuck(format!("the pod was stopped: {why}")));
    }
    if pod.has_finished && (started.is_none() || !(is_late || status["reason"].is_null())) {
        return Ok(Progress::Stuck(format!("the pod has failed: {}", explanation(status))));
    }
    let is_hidden =
        |name: &Str| !view.may_read(IndexKey::Object(Key::pvc(job.meta.key.namespace.clone(), name.clone())));
    if pod.ephemeral_claims.iter().any(is_hidden) {
        return Ok(Progress::Stuck(Refusal::Forbidden { verb: "get", kind: Kind::Pvc }.to_string()));
    }
    if gate::is_gated(object) {
        let awaited: &Pod = gate::advance(view, job, pod, &copies)?;
        return pending(view, awaited, &view.fresh_json(&awaited.meta)?["status"], &copies);
    }
    let ended: &Value = &state["terminated"];
    Ok(match text(&ended["reason"]) {
        "StartError" | "ContainerCannotRun" => {
            Progress::Stuck(format!("the command cannot be started: {}", text(&ended["message"])))
        }
        "OOMKilled" => Progress::Stuck("the command ran out of memory".into()),
        // The container runtime says so after its node has restarted, and makes up an exit code.
        "Unknown" | "ContainerStatusUnknown" => Progress::Stuck("the node has lost track of the command".into()),
        _ if could_not_try(object, ended["exitCode"].as_i64()) => {
            Progress::Stuck(format!("{UNREADABLE}: {}", text(&ended["message"]).trim()))
        }
        _ if started.is_some() => Progress::Exited(Exit {
            code: ended["exitCode"].as_i64().filter(|_| !is_late),
            log: text(&ended["message"]).into(),
            restore_time: started.zip(job.meta.created).map(|(to, from)| to.duration_since(from)),
            emptied: text(&object["metadata"]["annotations"][keys::EMPTIED]).into(),
            snapshots: copies.iter().filter_map(|copy| copy.restores.clone()).collect(),
        }),
        _ if state["running"].is_object() => Progress::Running(pod.meta.key.clone()),
        _ => match state["waiting"]["reason"].as_str().filter(|reason| !ON_ITS_WAY.contains(reason)) {
            Some(reason) => {
                let what = if reason.contains("Image") { "image cannot be pulled" } else { "container cannot start" };
                Progress::Stuck(format!("the {what}: {}", explanation(&state["waiting"])))
            }
            None => pending(view, pod, status, &copies)?,
        },
    })
}

fn without_pod(view: &View, job: &Job) -> Flow<Progress> {
    if let Some(failure) = &job.failure {
        return Ok(Progress::Stuck(format!("{} has failed: {failure}", job.meta.key)));
    }
    if job.has_zero_parallelism {
        match network::isolate(view, job) {
            Ok(()) => {}
            Err(Stop::Step(step)) => return Err(step),
            Err(Stop::Refuse(refusal)) => return Ok(Progress::Stuck(refusal.to_string())),
        }
    }
    let events: Vec<&CoreEvent> = events_of(view, &job.meta)?;
    Ok(refused(view, &events, "FailedCreate", "the pod").unwrap_or(Progress::Starting(None)))
}

/// For a pod whose container has not been created.
fn pending(view: &View, pod: &Pod, status: &Value, copies: &[&Pvc]) -> Flow<Progress> {
    let events: Vec<&CoreEvent> = events_of(view, &pod.meta)?;
    if copies.len() < pod.ephemeral_claims.len() {
        return Ok(refused(view, &events, "FailedBinding", "the copy").unwrap_or(Progress::Starting(None)));
    }
    let mut last_error: Option<Str> = None;
    for copy in copies.iter().filter(|copy| copy.is_pending()) {
        match provisioning::progress(events_of(view, &copy.meta)?, view.at.now) {
            Provisioning::Running(error) => last_error = last_error.or(error),
            Provisioning::Failed(error) if !provisioning::has_code(&error, &SNAPSHOT_IS_BAD) => {
                return Ok(Progress::Stuck(format!("the copy cannot be made: {error}")));
            }
            Provisioning::Failed(error) => {
                return Ok(Progress::NotRestored(format!("the snapshot cannot be restored: {error}")));
            }
        }
    }
    if let Some(error) = last_error {
        return Ok(Progress::Starting(Some(format!("the restore is being tried again: {error}"))));
    }
    let is_obstacle = |message: &str| !WAITS_FOR_PVC.iter().any(|words| message.contains(words));
    let unschedulable = condition(status, "PodScheduled", "False").filter(|it| it["reason"] == "Unschedulable");
    if let Some(message) = unschedulable.map(|it| text(&it["message"])).filter(|message| is_obstacle(message)) {
        let failures = events.iter().filter(|it| *it.reason == *"FailedScheduling" && is_obstacle(&it.message));
        let is_scaling_up: bool = events.iter().any(|event| SCALING_UP.contains(&&*event.reason));
        let since: Option<Time> = failures.filter_map(|event| event.meta.created).min().filter(|_| !is_scaling_up);
        return Ok(obstacle(view, format!("the pod cannot be scheduled: {message}"), since, SCHEDULING_LIMIT));
    }
    let at_the_node = ["FailedAttachVolume", "FailedMount", "FailedMapVolume", "FailedCreatePodSandBox"];
    Ok(Progress::Starting(latest(&events, &at_the_node).map(|event| format!("the pod waits: {}", event.message))))
}

/// The obstacle, if a controller reports with `reason` that it cannot create `what`.
fn refused(view: &View, events: &[&CoreEvent], reason: &str, what: &str) -> Option<Progress> {
    let message: String = format!("{what} cannot be created: {}", latest(events, &[reason])?.message);
    let since = events.iter().filter(|event| *event.reason == *reason).filter_map(|event| event.meta.created).min();
    Some(obstacle(view, message, since, REFUSAL_LIMIT))
}

fn obstacle(view: &View, message: String, since: Option<Time>, limit: SignedDuration) -> Progress {
    match since.is_some_and(|since| view.at.now.duration_since(since) >= limit) {
        true => Progress::Stuck(message),
        false => Progress::Starting(Some(message)),
    }
}

fn events_of<'a>(view: &View<'a>, about: &Meta) -> Flow<Vec<&'a CoreEvent>> {
    let selection = Selection::all(Kind::Event, &about.key.namespace);
    let mut events: Vec<&CoreEvent> = view.list(selection.with_fields(format!("involvedObject.uid={}", about.uid)))?;
    events.retain(|event| event.about.as_ref() == Some(&about.uid));
    Ok(events)
}

fn latest<'a>(events: &[&'a CoreEvent], reasons: &[&str]) -> Option<&'a CoreEvent> {
    events.iter().copied().filter(|event| reasons.contains(&&*event.reason)).max_by_key(|event| event.meta.version)
}

fn condition<'a>(status: &'a Value, name: &str, value: &str) -> Option<&'a Value> {
    items(&status["conditions"]).find(|condition| condition["type"] == name && condition["status"] == value)
}

fn explanation(state: &Value) -> String {
    format!("{}: {}", text(&state["reason"]), text(&state["message"]))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
