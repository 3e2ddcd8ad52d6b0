//! Keeps a pod with a workload's credentials off the network, where it could join that workload or write to its archive.
//!
//! The NetworkPolicy must exist before the pod, and belong to the Job so that it goes with it. So the Job begins with a
//! parallelism of 0. Unlike a suspended Job, it then has a deadline, and is removed even if we never get further.

use serde_json::{Value, json};
use snapwarden_model::record::{Job, NetworkPolicy};
use snapwarden_model::selector::Labels;
use snapwarden_model::{Key, Kind, Selection, Str, keys};

use super::messages::{Checked, Refusal};
use crate::types::{Draft, Patch, View, Write, first};

/// The labels that the pod of the Job `key` will have, as far as they are known before that exists.
pub(super) fn expected_labels(key: &Key) -> Labels {
    let labels = [keys::TEMPORARY_COPY, "job-name", "batch.kubernetes.io/job-name"];
    labels.into_iter().map(|label| (label.into(), key.name.clone())).collect()
}

/// Policies add up, so one that allows nothing is of no use beside one that allows something. Gives those that select the pod.
pub(super) fn ensure_no_egress<'a>(view: &View<'a>, namespace: &Str, pod: &Labels) -> Checked<Vec<&'a NetworkPolicy>> {
    super::ensure_listable(view, Kind::NetworkPolicy, namespace)?;
    let mut policies: Vec<&NetworkPolicy> = view.list(Selection::all(Kind::NetworkPolicy, namespace))?;
    policies.retain(|policy| policy.governs_egress && policy.pods.matches(pod));
    match policies.iter().find(|policy| policy.has_egress_rules) {
        Some(open) => Err(Refusal::Egress(open.meta.key.name.clone()).into()),
        None => Ok(policies),
    }
}

/// Creates the policy of a Job with a parallelism of 0, and then lets the Job start its pod.
pub(super) fn isolate(view: &View, job: &Job) -> Checked {
    let policies: Vec<&NetworkPolicy> = ensure_no_egress(view, &job.meta.key.namespace, &job.pod_labels)?;
    let is_in_place: bool = policies.iter().any(|policy| policy.owner.as_ref() == Some(&job.meta.uid));
    Ok(first(if is_in_place { set_parallelism(job, 1, "start a Job's pod") } else { Some(create_policy(job)) })?)
}

pub(super) fn set_parallelism(job: &Job, pods: u32, purpose: &'static str) -> Option<Write> {
    Patch::of(&job.meta).set(&["spec", "parallelism"], pods).to(purpose)
}

fn create_policy(job: &Job) -> Write {
    let labels: Value = json!({keys::TEMPORARY_COPY: job.meta.key.name});
    Draft::of(&Key { kind: Kind::NetworkPolicy, ..job.meta.key.clone() }, &[])
        .set(&["metadata", "labels"], &labels)
        .set(&["metadata", "ownerReferences"], [super::owner_reference(job)])
        .set(&["spec"], json!({"podSelector": {"matchLabels": labels}, "policyTypes": ["Ingress", "Egress"]}))
        .to("create a NetworkPolicy")
}
