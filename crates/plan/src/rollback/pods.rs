//! Whether pods use the PVCs of a rollback, and what to tell the user if they do.

use std::collections::BTreeSet;

use snapwarden_model::record::{Pod, StatefulSet};
use snapwarden_model::{Key, Kind, Str, names};

use super::failure::{Checked, RollbackFailure};
use crate::types::{Selection, View, some_of};

/// Fails if a pod uses one of `pvcs`, which share a namespace. The list of pods is newer than our last write.
pub(super) fn ensure_unused(view: &View, pvcs: &[&Key]) -> Checked {
    let Some(namespace) = pvcs.first().map(|key| &key.namespace) else { return Ok(()) };
    let pods = users(view.list(Selection::all(Kind::Pod, namespace))?, pvcs);
    if pods.is_empty() {
        return Ok(());
    }
    let sets = view.list(Selection::all(Kind::StatefulSet, namespace))?;
    Err(in_use(&pods, &sets, pvcs).into())
}

/// The pods that use one of `pvcs`. A pod that has finished counts too, because it keeps a PVC from being deleted.
pub fn users<'a>(pods: Vec<&'a Pod>, pvcs: &[&Key]) -> Vec<&'a Pod> {
    let names: BTreeSet<&Str> = pvcs.iter().map(|key| &key.name).collect();
    pods.into_iter().filter(|pod| pod.claims.iter().any(|name| names.contains(name))).collect()
}

/// Names `pods` and the commands that stop them.
pub fn in_use(pods: &[&Pod], sets: &[&StatefulSet], pvcs: &[&Key]) -> RollbackFailure {
    let is_used = |key: &&&Key| pods.iter().any(|pod| pod.claims.contains(&key.name));
    let used: Vec<_> = pvcs.iter().filter(is_used).map(|key| &key.name).collect();
    let names: Vec<_> = pods.iter().map(|pod| &pod.meta.key.name).collect();
    let remedies = Vec::from_iter(pods.iter().map(|pod| remedy(pod, sets)).collect::<BTreeSet<_>>());
    RollbackFailure::InUse(format!(
        "PersistentVolumeClaim {} is in use by pod {}. First {}",
        some_of(&used),
        some_of(&names),
        some_of(&remedies)
    ))
}

fn remedy(pod: &Pod, sets: &[&StatefulSet]) -> String {
    let kubectl = format!("kubectl -n {}", pod.meta.key.namespace);
    let delete_pod = format!("run `{kubectl} delete pod {}`", pod.meta.key.name);
    // A tenant can write anything into an owner reference, and someone may paste the command into a shell.
    let workload = pod.workload.as_ref().filter(|(_, name)| names::is_subdomain(name));
    let Some((kind, name)) = workload else { return delete_pod };
    let scale = format!("run `{kubectl} scale {}/{name} --replicas=0`", kind.to_lowercase());
    match &**kind {
        "StatefulSet" if sets.iter().any(|set| set.meta.key.name == *name && set.deletes_when_scaled) => format!(
            "set persistentVolumeClaimRetentionPolicy.whenScaled of StatefulSet {name} to Retain, because with \
             `whenScaled: Delete` scaling down deletes its PVCs and their data, and only then {scale}"
        ),
        "StatefulSet" => scale,
        _ if pod.has_finished => format!("{delete_pod}, since a finished pod still holds its PVCs"),
        "Deployment" | "ReplicaSet" | "ReplicationController" => scale,
        "Job" | "DaemonSet" => format!("run `{kubectl} delete {}/{name}`", kind.to_lowercase()),
        _ => format!("stop {} {name}", kind.escape_debug()),
    }
}
