//! In which pods and containers the hooks run.

use std::collections::BTreeSet;

use snapwarden_model::record::{Container, Freeze, Pod};
use snapwarden_model::wire::freeze::{Hooks, PodStatus, Thaw};
use snapwarden_model::{Key, Kind, Str, Time};

use super::hold::{Stop, fail};
use crate::types::{Flow, MAX_REQUESTS, View, all};

/// Each running pod that mounts a PVC of `freeze`.
pub(super) fn choose(view: &View, freeze: &Freeze, hooks: &Hooks) -> Result<Vec<PodStatus>, Stop> {
    let claims: BTreeSet<&Str> = freeze.claims().collect();
    let listed: Vec<&Pod> = match view.shared_list(&freeze.meta.key.namespace, Time::MIN)? {
        Ok(listed) => listed,
        Err(reason) => return fail(format!("the pods cannot be listed: {reason}")),
    };
    let may_mount = |pod: &&Pod| !pod.has_finished && pod.claims.iter().any(|claim| claims.contains(claim));
    let keys: Vec<Key> = listed.into_iter().filter(may_mount).map(|pod| pod.meta.key.clone()).collect();
    if keys.len() > MAX_REQUESTS {
        return fail(format!("{} pods use the PVCs, and at most {MAX_REQUESTS} are frozen together", keys.len()));
    }
    // A listed pod has no containers, and may be a few seconds old.
    let pods: Vec<Option<&Pod>> = all(keys.iter().map(|key| view.fresh(key)))?;
    if let Some(pod) = pods.iter().flatten().find(|pod| may_write_while_starting(pod, &claims)) {
        return fail(format!("pod {} is still starting, and may be writing", pod.meta.key.name));
    }
    let running = pods.into_iter().flatten().filter(|pod| pod.is_running);
    running.filter_map(|pod| Some(target(pod, mounting(pod, &claims)?, hooks))).collect()
}

/// A pod is Pending while its init containers run, and until the last of the others has started. Any of them may be
/// next, and the container for the hooks may not be there yet.
fn may_write_while_starting(pod: &Pod, claims: &BTreeSet<&Str>) -> bool {
    let mut mounts = pod.init_containers.iter().chain(&pod.containers).flat_map(|container| &container.mounts);
    let is_starting: bool = pod.has_started && !pod.is_running && !pod.has_finished;
    is_starting && mounts.any(|mount| claims.contains(&mount.claim) && !mount.is_read_only)
}

/// The first container that can write to one of `claims`, or else the first that can read one.
fn mounting<'p>(pod: &'p Pod, claims: &BTreeSet<&Str>) -> Option<&'p Container> {
    let find = |is_read_only: bool| {
        let mounts =
            |it: &&Container| it.mounts.iter().any(|it| claims.contains(&it.claim) && it.is_read_only == is_read_only);
        pod.containers.iter().find(mounts)
    };
    find(false).or_else(|| find(true))
}

fn target(pod: &Pod, default: &Container, hooks: &Hooks) -> Result<PodStatus, Stop> {
    let (name, wanted): (&Str, &Str) = (&pod.meta.key.name, hooks.container.as_ref().unwrap_or(&default.name));
    let Some(container) = pod.containers.iter().find(|container| container.name == *wanted) else {
        return fail(format!("pod {name} has no container {wanted}"));
    };
    // A frozen file system would outlive it, and no container would be left to thaw in.
    if pod.meta.is_terminating() {
        return fail(format!("pod {name} is terminating"));
    }
    let Some(id) = &container.id else { return fail(format!("container {wanted} of pod {name} is not running")) };
    Ok(PodStatus {
        name: name.clone(),
        uid: pod.meta.uid.clone(),
        container: wanted.clone(),
        container_id: id.clone(),
        frozen: false,
        thaw: Thaw::Owed,
        failure: None,
    })
}

/// What has become of the container in which `before` ran.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ContainerState {
    Same,
    /// It has ended, and its pod or a pod of the same name with the same PVC has or will have another.
    Restarted,
    Gone,
}

pub(super) fn container_state(view: &View, freeze: &Freeze, recorded: &PodStatus) -> Flow<ContainerState> {
    let pod: Option<&Pod> = view.fresh(&freeze.neighbour(Kind::Pod, &recorded.name))?;
    let has_a_pvc = |pod: &Pod| freeze.claims().any(|claim| pod.claims.contains(claim));
    let pod: Option<&Pod> = pod.filter(|pod| !pod.has_finished && has_a_pvc(pod));
    Ok(match pod.and_then(|pod| pod.containers.iter().find(|it| it.name == recorded.container)) {
        Some(container) if container.id.as_ref() == Some(&recorded.container_id) => ContainerState::Same,
        Some(_) => ContainerState::Restarted,
        None => ContainerState::Gone,
    })
}
