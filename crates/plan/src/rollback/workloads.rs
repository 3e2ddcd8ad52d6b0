//! Stops the workloads that use a rollback's PVCs, for `spec.restartWorkloads`. `restart.rs` starts them again.
//!
//! A workload's replica count goes into the swap records of the new PVs before it is scaled down. Tenants cannot write
//! those, and they outlive a rollback that loses its finalizer. The status only shows the count.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use snapwarden_model::record::{AdmissionPolicy, Pod, Rollback, Workload};
use snapwarden_model::swap::StoppedWorkload;
use snapwarden_model::{IndexKey, Key, Kind, Pvc, Selection, Str, Time};

use super::batch::all_checked;
use super::failure::{Checked, RollbackFailure};
use super::targets::Target;
use super::volumes::{self, Volume};
use crate::rights;
use crate::types::patch::scale;
use crate::types::{Event, Flow, View, Write, all, first};

/// The least and the most time between two lists of the pods, while a workload is stopping.
const FIRST_POLL: SignedDuration = SignedDuration::from_millis(100);
const LONGEST_POLL: SignedDuration = SignedDuration::from_secs(2);

/// The StatefulSets and Deployments whose PVCs a rollback replaces. There are none unless it is to restart them.
#[derive(Default)]
pub(super) struct Workloads<'a> {
    /// Those with a replica that uses one of the PVCs.
    pub running: Vec<&'a Workload>,
    /// Those that would use one of the PVCs if they had more replicas.
    pub stopped: Vec<&'a Workload>,
}

impl<'a> Workloads<'a> {
    /// Fails if one that is running cannot be stopped safely. A write that scales it is for the version that passed.
    pub fn of(view: &View<'a>, rollback: &Rollback, targets: &[Target]) -> Checked<Workloads<'a>> {
        if !rollback.restarts_workloads {
            return Ok(Workloads::default());
        }
        let pvcs: Vec<&Str> = targets.iter().filter_map(Target::replaced).map(|pvc| &pvc.meta.key.name).collect();
        let mut workloads: Vec<&Workload> = all_in(view, &rollback.meta.key.namespace)?;
        workloads.retain(|workload| pvcs.iter().any(|pvc| workload.has_claim(pvc)));
        let (running, stopped): (Vec<&Workload>, Vec<&Workload>) =
            workloads.into_iter().partition(|workload| pvcs.iter().any(|pvc| workload.mounts(pvc)));
        all_checked(running.iter().map(|workload| ensure_can_stop(view, workload)))?;
        running.iter().try_for_each(|workload| ensure_no_new_pvc(view, rollback, targets, workload))?;
        Ok(Workloads { running, stopped })
    }

    /// Whether `pod` goes away when these workloads are scaled down. A Deployment leaves its finished pods behind.
    pub fn removes(&self, pod: &Pod) -> bool {
        let owner: Option<&&Workload> = self.running.iter().chain(&self.stopped).find(|it| controls(it, pod));
        owner.is_some_and(|it| !(pod.has_finished && it.meta.key.kind == Kind::Deployment))
    }

    /// What the swap record of the new PV for `pvc` says of them.
    pub fn to_record(&self, pvc: &Key, now: Time) -> Vec<StoppedWorkload> {
        let record = |workload: &&Workload| StoppedWorkload {
            kind: workload.meta.key.kind.name().into(),
            name: workload.meta.key.name.clone(),
            uid: workload.meta.uid.clone(),
            replicas: workload.replicas,
            generation: workload.generation,
            time: now,
        };
        self.running.iter().filter(|workload| workload.mounts(&pvc.name)).map(record).collect()
    }

    /// Scales those that are running to zero, once every new PV has its record.
    pub fn stop(&self, view: &View, volumes: &[Volume]) -> Checked {
        let recorded: BTreeMap<&Str, &StoppedWorkload> = recorded(volumes);
        for workload in &self.running {
            if recorded.get(&workload.meta.uid).is_none_or(|record| record.generation != workload.generation) {
                let key: Key = workload.meta.key.clone();
                let managers: Vec<Str> =
                    view.fresh::<Workload>(&key)?.map(|it| it.scaled_by.clone()).unwrap_or_default();
                return Err(RollbackFailure::ScaledUp { workload: key, managers }.into());
            }
        }
        Ok(first(self.running.iter().map(|workload| scale_down(workload)))?)
    }
}

pub(super) fn controls(workload: &Workload, pod: &Pod) -> bool {
    let key: &Key = &workload.meta.key;
    pod.workload.as_ref().is_some_and(|(kind, name)| *key.kind.name() == **kind && key.name == *name)
}

pub(super) fn all_in<'a>(view: &View<'a>, namespace: &Str) -> Flow<Vec<&'a Workload>> {
    Ok(all(Workload::KINDS.map(|kind| view.list::<Workload>(Selection::all(kind, namespace))))?.concat())
}

/// The operator scales with its own rights, so the admission policy must have checked those of the rollback's author.
pub(super) fn ensure_authorised(view: &View, rollback: &Rollback) -> Checked {
    if !rollback.restarts_workloads {
        return Ok(());
    }
    rights::admitted_rollback(view, rollback)?.map_err(|wait| {
        // An operator that has only just started may not have listed the policy yet.
        match AdmissionPolicy::keys().iter().all(|key| view.is_watched(key.kind)) {
            true => RollbackFailure::Refused(wait.to_string().into()).into(),
            false => wait.into(),
        }
    })
}

fn ensure_can_stop(view: &View, workload: &Workload) -> Checked {
    let key: Key = workload.meta.key.clone();
    if let Some((kind, name)) = workload.controller.clone() {
        return Err(RollbackFailure::Controlled { workload: key, kind, name }.into());
    }
    if workload.deletes_when_scaled {
        return Err(RollbackFailure::DeletesWhenScaled(key).into());
    }
    view.dry_run(scale_down(workload))?.map_err(|reason| RollbackFailure::MayNotScale { workload: key, reason }.into())
}

/// A replica that was added during the restore would come back with today's data, beside others with the snapshots'.
fn ensure_no_new_pvc(view: &View, rollback: &Rollback, targets: &[Target], workload: &Workload) -> Checked {
    let pvcs: Vec<&Pvc> = view.find(IndexKey::All { kind: Kind::Pvc, namespace: rollback.meta.key.namespace.clone() });
    let is_new = |pvc: &&Pvc| {
        pvc.meta.created > rollback.meta.created
            && workload.mounts(&pvc.meta.key.name)
            && targets.iter().all(|target| target.key != pvc.meta.key)
    };
    pvcs.into_iter().find(is_new).map_or(Ok(()), |pvc| Err(RollbackFailure::Changed(pvc.meta.key.clone()).into()))
}

pub(super) fn scale_down(workload: &Workload) -> Write {
    let message: String = format!("scaled from {} to 0 replicas for a rollback", workload.replicas);
    let line: String = format!("{} was {message}", workload.meta.key);
    let event: Event = Event::normal(&workload.meta, "RollbackStoppedWorkload", message);
    scale(&workload.meta, 0, "scale the workload down").with_events([event]).logged(line)
}

/// The latest record of each workload, by its uid. No earlier one has led to a write.
pub(super) fn recorded<'a>(volumes: &[Volume<'a>]) -> BTreeMap<&'a Str, &'a StoppedWorkload> {
    let mut records: Vec<&StoppedWorkload> = volumes::incoming(volumes).flat_map(|(_, it)| &it.workloads).collect();
    records.sort_by_key(|record| record.generation);
    records.into_iter().map(|record| (&record.uid, record)).collect()
}

/// Has the pods listed again soon, since the workload is down meanwhile. That adds at most a tenth to a long wait.
pub(super) fn poll_pods(view: &View, volumes: &[Volume]) {
    if let Some(since) = recorded(volumes).values().map(|record| record.time).min() {
        view.look_again_in((view.at.now.duration_since(since) / 10).clamp(FIRST_POLL, LONGEST_POLL));
    }
}
