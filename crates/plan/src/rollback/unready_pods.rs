//! Gets a StatefulSet whose pods are not ready to scale down.
//!
//! Under `podManagementPolicy: OrderedReady`, Kubernetes deletes the pod with the highest ordinal first, and leaves it
//! alone if neither it nor some lower one is ready. A database that crashes on its data thus never stops, and the policy
//! cannot be changed. So we delete that one pod, with its own grace period, and the order stays as Kubernetes has it.
//!
//! The rollback's author needs no right for this but that to scale, since zero replicas ask for the very same deletions.

use snapwarden_model::record::{Pod, Rollback, Workload};
use snapwarden_model::{Key, Kind, Pvc, Selection};

use super::batch::all_checked;
use super::failure::Checked;
use super::workloads::{self, Workloads};
use crate::types::patch::delete;
use crate::types::{Event, View, Wait, Write};

/// Deletes the next pod of each StatefulSet that holds one of `pvcs`, and is stuck on its way to zero replicas.
pub(super) fn unblock(view: &View, rollback: &Rollback, pvcs: &[&Pvc], workloads: &Workloads) -> Checked {
    // With `whenScaled: Delete`, a pod takes its PVCs with it.
    let sets = workloads.stopped.iter().filter(|set| set.is_ordered && set.replicas == 0 && !set.deletes_when_scaled);
    all_checked(sets.map(|set| unblock_set(view, rollback, pvcs, set))).map(drop)
}

fn unblock_set(view: &View, rollback: &Rollback, pvcs: &[&Pvc], set: &Workload) -> Checked {
    let pods: Vec<&Pod> = pods_in_order(set, view.list(Selection::all(Kind::Pod, &set.meta.key.namespace))?);
    let Some((last, lower)) = pods.split_last() else { return Ok(()) };
    let is_stuck: bool = !last.is_ready && !last.meta.is_terminating() && lower.iter().any(|pod| !pod.is_ready);
    let holds_a_pvc = |pod: &&Pod| pvcs.iter().any(|pvc| pod.claims.contains(&pvc.meta.key.name));
    if !is_stuck || !pods.iter().any(holds_a_pvc) {
        return Ok(());
    }
    workloads::ensure_authorised(view, rollback)?;
    if let Err(reason) = view.dry_run(delete_pod(set, last))? {
        let unready = pods.iter().filter(|pod| !pod.is_ready).map(|pod| pod.meta.key.name.to_string());
        return Err(Wait::RollbackUnreadyPods { set: set.meta.key.clone(), pods: unready.collect(), reason }.into());
    }
    Err(delete_pod(set, last).into())
}

/// Those of `pods` that are replicas of `set`, the lowest ordinal first.
fn pods_in_order<'a>(set: &Workload, mut pods: Vec<&'a Pod>) -> Vec<&'a Pod> {
    let prefix: String = format!("{}-", set.meta.key.name);
    let ordinal = |pod: &Pod| pod.meta.key.name.strip_prefix(prefix.as_str())?.parse::<u32>().ok();
    pods.retain(|pod| workloads::controls(set, pod) && ordinal(pod).is_some());
    pods.sort_by_key(|pod| ordinal(pod));
    pods
}

fn delete_pod(set: &Workload, pod: &Pod) -> Write {
    let key: &Key = &pod.meta.key;
    let reason: &str = "does not scale down for a rollback while several of its pods are not ready";
    let message: String = format!("deleted pod {}, because the StatefulSet {reason}", key.name);
    let event: Event = Event::normal(&set.meta, "RollbackDeletedPod", message);
    let line: String = format!("deleted {key}, because {} {reason}", set.meta.key);
    delete(&pod.meta, "delete a pod that is not ready").with_events([event]).logged(line)
}
