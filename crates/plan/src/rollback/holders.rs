//! What would keep a PVC from going away once it is deleted: pods and finalizers. A rollback that had deleted such a PVC
//! could go neither forward nor back.

use std::collections::BTreeSet;

use jiff::SignedDuration;
use snapwarden_model::record::{Pod, Workload};
use snapwarden_model::{Key, Kind, Pvc, Selection, Str, keys, names};

use super::failure::{Checked, RollbackFailure, fail_on};
use super::workloads::Workloads;
use crate::types::{View, Wait, some_of};

/// Kubernetes removes this finalizer once no pod uses the PVC.
const PVC_PROTECTION: &str = "kubernetes.io/pvc-protection";
/// How often the pods are listed while one is terminating.
const POLL: SignedDuration = SignedDuration::from_secs(2);

/// Fails if something holds one of `pvcs`, which share a namespace. Gives a wait if that lets go by itself.
///
/// The pods of `workloads` are waited for once those have been scaled down, and do not count until then.
pub(super) fn check(view: &View, pvcs: &[&Pvc], workloads: &Workloads) -> Checked<Option<Wait>> {
    let for_pod = check_pods(view, pvcs, workloads)?;
    for pvc in pvcs {
        let is_foreign = |finalizer: &&Str| ![PVC_PROTECTION, keys::PVC_FINALIZER].contains(&&***finalizer);
        let finalizers: Vec<Str> = pvc.meta.finalizers.iter().filter(is_foreign).cloned().collect();
        if !finalizers.is_empty() {
            return fail_on(view, &pvc.meta.key, RollbackFailure::Finalizers { pvc: pvc.meta.key.clone(), finalizers });
        }
    }
    let being_cut = pvcs.iter().find(|pvc| pvc.has_our_finalizer());
    let holder = "a snapshot that is not ready yet".into();
    Ok(for_pod.or(being_cut.map(|pvc| Wait::RollbackHolder { pvc: pvc.meta.key.clone(), holder })))
}

/// A pod that has finished counts too, because it keeps a PVC from being deleted.
fn check_pods(view: &View, pvcs: &[&Pvc], workloads: &Workloads) -> Checked<Option<Wait>> {
    let Some(namespace) = pvcs.first().map(|pvc| &pvc.meta.key.namespace) else { return Ok(None) };
    let names: BTreeSet<&Str> = pvcs.iter().map(|pvc| &pvc.meta.key.name).collect();
    let pvc_among = |claims: &[Str]| {
        let name = claims.iter().find(|name| names.contains(name))?;
        Some(Key::pvc(namespace.clone(), name.clone()))
    };
    let mut users: Vec<&Pod> = view.list(Selection::all(Kind::Pod, namespace))?;
    users.retain(|pod| pvc_among(&pod.claims).is_some());

    // Any advice to stop such a pod would delete the data.
    let goes_with = |pod: &Pod| {
        let owned = pvcs.iter().find(|pvc| pvc.is_owned_by_pod && pod.claims.contains(&pvc.meta.key.name));
        pvc_among(&pod.ephemeral_claims).or(owned.map(|pvc| pvc.meta.key.clone()))
    };
    if let Some((pod, pvc)) = users.iter().find_map(|pod| Some((pod, goes_with(pod)?))) {
        return Err(RollbackFailure::Ephemeral { pvc, pod: pod.meta.key.name.clone() }.into());
    }
    users.retain(|pod| workloads.running.is_empty() || !workloads.removes(pod));
    let (leaving, staying): (Vec<&Pod>, Vec<&Pod>) =
        users.into_iter().partition(|pod| pod.meta.is_terminating() || workloads.removes(pod));
    if !staying.is_empty() {
        let sets = view.list(Selection::all(Kind::StatefulSet, namespace))?;
        return Err(in_use(&staying, &sets, &names).into());
    }
    Ok(leaving.first().and_then(|pod| {
        view.look_again_in(POLL);
        let holder: Str = match pod.meta.is_terminating() {
            true => format!("the terminating pod {}", pod.meta.key.name).into(),
            false => format!("pod {}, which its workload has yet to delete,", pod.meta.key.name).into(),
        };
        Some(Wait::RollbackHolder { pvc: pvc_among(&pod.claims)?, holder })
    }))
}

/// Names `pods` and the commands that stop them.
fn in_use(pods: &[&Pod], sets: &[&Workload], pvcs: &BTreeSet<&Str>) -> RollbackFailure {
    let used: Vec<_> = pvcs.iter().filter(|name| pods.iter().any(|pod| pod.claims.contains(name))).collect();
    let names: Vec<_> = pods.iter().map(|pod| &pod.meta.key.name).collect();
    let remedies = Vec::from_iter(pods.iter().map(|pod| remedy(pod, sets)).collect::<BTreeSet<_>>());
    RollbackFailure::InUse(format!(
        "PersistentVolumeClaim {} is in use by pod {}. First {}",
        some_of(&used),
        some_of(&names),
        some_of(&remedies)
    ))
}

fn remedy(pod: &Pod, sets: &[&Workload]) -> String {
    let kubectl = format!("kubectl -n {}", pod.meta.key.namespace);
    let delete_pod = format!("run `{kubectl} delete pod {}`", pod.meta.key.name);
    // A tenant can write anything into an owner reference, and someone may paste the command into a shell.
    let workload = pod.workload.as_ref().filter(|(_, name)| names::is_subdomain(name));
    let Some((kind, name)) = workload else { return delete_pod };
    let scale = format!("run `{kubectl} scale {}/{name} --replicas=0`", kind.to_lowercase());
    let scale_or_restart: String = format!("{scale}, or add --restart");
    match &**kind {
        "StatefulSet" if sets.iter().any(|set| set.meta.key.name == *name && set.deletes_when_scaled) => format!(
            "set persistentVolumeClaimRetentionPolicy.whenScaled of StatefulSet {name} to Retain, because with \
             `whenScaled: Delete` scaling down deletes its PVCs and their data, and only then {scale}"
        ),
        "StatefulSet" => scale_or_restart,
        _ if pod.has_finished => format!("{delete_pod}, since a finished pod still holds its PVCs"),
        "Deployment" => scale_or_restart,
        "ReplicaSet" | "ReplicationController" => scale,
        "Job" | "DaemonSet" => format!("run `{kubectl} delete {}/{name}`", kind.to_lowercase()),
        _ => format!("stop {} {name}", kind.escape_debug()),
    }
}
