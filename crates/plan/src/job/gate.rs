//! Keeps a Job's pod from being scheduled until each copy is bound to a volume that was restored from its snapshot.
//!
//! Kubernetes binds a PVC to any Available PV that fits. A selector would rule that out, but external-provisioner
//! refuses a PVC that has one. So the pod has a scheduling gate, and no kubelet mounts a copy before we have lifted that.
//!
//! With `WaitForFirstConsumer`, a copy is bound only when a pod that names it is scheduled. A second pod is that first
//! consumer. None of its containers mounts the copies, so the kubelet leaves them alone.

use serde_json::{Value, json};
use snapwarden_model::record::{Job, Pod};
use snapwarden_model::{Key, Kind, Pvc, StorageClass, Str, keys};

use super::{items, no_sidecars, owner_reference, pick, placement, pod};
use crate::types::{Draft, Flow, Patch, View, Write, first};

/// What decides on which nodes a pod can run, and whether it is admitted.
const OF_POD: [&str; 7] =
    ["nodeSelector", "affinity", "tolerations", "runtimeClassName", "imagePullSecrets", "hostUsers", "securityContext"];
const OF_CONTAINER: [&str; 5] = ["name", "image", "imagePullPolicy", "resources", "securityContext"];
/// The first consumer ends after this long on its node even without its image, since it holds a `ReadWriteOncePod` copy.
const CONSUMER_SECONDS: u64 = 5;

/// The `schedulingGates` of a new pod.
pub(super) fn gates() -> Value {
    json!([{"name": keys::RESTORED_GATE}])
}

/// `pod` is the whole object.
pub(super) fn is_gated(pod: &Value) -> bool {
    items(&pod["spec"]["schedulingGates"]).any(|gate| gate["name"] == keys::RESTORED_GATE)
}

/// Takes the next step for a gated `pod`, none of whose `copies` is bound to another's volume. Gives the pod whose
/// scheduling the copies wait for, or else `pod`.
pub(super) fn advance<'a>(view: &View<'a>, job: &Job, pod: &'a Pod, copies: &[&Pvc]) -> Flow<&'a Pod> {
    if copies.len() < pod.ephemeral_claims.len() {
        return Ok(pod);
    }
    let unbound: Vec<&Pvc> = copies.iter().copied().filter(|copy| copy.volume_key().is_none()).collect();
    if unbound.is_empty() {
        first(lift(view, pod, copies)?)?;
        return Ok(pod);
    }
    let key = Key { name: format!("{}-consumer", pod.meta.key.name).into(), ..pod.meta.key.clone() };
    if let Some(consumer) = view.fresh::<Pod>(&key)? {
        return Ok(consumer);
    }
    for class in unbound.iter().filter_map(|copy| copy.storage_class.clone()) {
        let class: Option<&StorageClass> = view.fresh(&Key::global(Kind::StorageClass, class))?;
        if class.is_some_and(|class| class.waits_for_consumer) {
            return Err(create_consumer(view, &key, job, pod)?.into());
        }
    }
    Ok(pod)
}

/// The pod prefers the node of the first consumer, to which its copies may be attached already.
fn lift(view: &View, pod: &Pod, copies: &[&Pvc]) -> Flow<Option<Write>> {
    let gates = items(&view.fresh_json(&pod.meta)?["spec"]["schedulingGates"]);
    let of_others: Value = gates.filter(|gate| gate["name"] != keys::RESTORED_GATE).cloned().collect();
    let mut patch: Patch = Patch::of(&pod.meta).set(&["spec", "schedulingGates"], of_others);
    if let Some(copy) = copies.iter().find(|copy| copy.has_consumer)
        && let Some(node) = view.fresh_json(&copy.meta)?["metadata"]["annotations"][keys::SELECTED_NODE].as_str()
    {
        patch = patch.set(&["spec", "affinity", "nodeAffinity", placement::PREFERRED], placement::preference(node));
    }
    Ok(patch.to("let a pod use its copies"))
}

/// It belongs to the Job, and has none of a workload's environment or configuration.
fn create_consumer(view: &View, key: &Key, job: &Job, pod: &Pod) -> Flow<Write> {
    let original: &Value = &view.fresh_json(&pod.meta)?["spec"];
    let container: Option<&Value> = items(&original["containers"]).find(|it| it["name"] == *job.container);
    let mut container: Value = pick(container.unwrap_or(&Value::Null), &OF_CONTAINER);
    container["command"] = json!(["true"]);
    // A quota counts both pods, and may have no room for a workload's resources twice.
    let least: Value = pod::resources(view, &key.namespace)?;
    if least != json!({}) {
        container["resources"] = least;
    }
    let volume = |(index, claim): (usize, &Str)| json!({"name": format!("copy-{index}"), "persistentVolumeClaim": {"claimName": claim}});
    let mut spec: Value = pick(original, &OF_POD);
    spec["containers"] = json!([container]);
    spec["volumes"] = pod.ephemeral_claims.iter().enumerate().map(volume).collect();
    spec["enableServiceLinks"] = json!(false);
    pod::run_once(&mut spec, CONSUMER_SECONDS);
    Ok(Draft::of(key, &[])
        .set(&["metadata", "labels", keys::TEMPORARY_COPY], &job.meta.key.name)
        .set(&["metadata", "annotations"], no_sidecars())
        .set(&["metadata", "ownerReferences"], [owner_reference(job)])
        .set(&["spec"], spec)
        .to("create the first consumer of the copies"))
}
