//! What a rollback promises, as checks.

use std::collections::{BTreeMap, BTreeSet};

use snapwarden_engine::Request;
use snapwarden_model::{Key, Kind, keys};
use snapwarden_plan::{Action, Role};

use super::script::Move;
use super::users::{WORKLOAD, delete};
use super::world::World;
use crate::check::{CheckResult, ensure};
use crate::model::api::{Change, Refusal, Reply, Response};
use crate::model::object::{Object, list, text};
use crate::model::rbac;

/// What the checks remember of earlier steps. A PV is known by its uid.
#[derive(Default)]
pub struct History {
    /// The PVs that have been bound to a PVC other than a temporary one, and so may hold the only copy of some data.
    valuable: BTreeSet<String>,
    /// The PVs whose PVC a user has deleted, and the uids of those PVCs.
    given_up: BTreeSet<String>,
    /// The PV that an admin has given the policy `Retain`.
    pub retained: Option<String>,
    /// The workload's PVCs that the operator has deleted, until the next PVC of that name has a volume.
    gaps: BTreeSet<Key>,
    /// The PV of each PVC that the operator has deleted, by the uid of the rollback and the name of the PVC.
    replaced: BTreeMap<(String, String), Option<Key>>,
    /// The PVCs that a pod has mounted.
    pub mounted: BTreeSet<Key>,
    pub rollbacks: usize,
    pub had_forgery: bool,
    writes: usize,
    turns: usize,
}

impl History {
    /// A number that differs each time, so that the controllers take turns.
    pub fn turn(&mut self) -> usize {
        self.turns += 1;
        self.turns
    }
}

impl World<'_> {
    pub fn note_deletion_by_user(&mut self, pvc: &Object) {
        let its =
            self.api.all(Kind::Pv).filter(|pv| pv.is_meant_for(pvc) || pvc.volume_key().as_ref() == Some(&pv.key));
        self.history.given_up.extend(its.map(|pv| pv.uid()).chain([pvc.uid()]).map(str::to_owned));
        self.history.gaps.remove(&pvc.key);
    }

    /// Runs after every change, whoever has made it.
    pub fn check_change(&mut self, Change { before, object, .. }: &Change) -> CheckResult {
        let key = &object.key;
        if key.kind == Kind::Pv {
            let namespace = |pv: &Object| pv.pvc_key().map(|pvc| pvc.namespace);
            let has_stayed = before.as_ref().is_none_or(|before| namespace(before) == namespace(object));
            ensure!(has_stayed, "tenants", "{key} is offered to another namespace");
            // The provisioner acts on its cache, so a moment in this state is enough.
            let is_doomed = object.phase() == "Released" && object.reclaim_policy() == "Delete";
            ensure!(!is_doomed || !self.must_keep(object), "no loss", "{key} is released with the policy Delete");
        }
        if key.kind == Kind::Pvc && !is_temporary(object) && !object.is_terminating() {
            let is_handed_over = object.annotation(keys::STORAGE_PROVISIONER[0]).is_some();
            ensure!(!(is_handed_over && self.history.gaps.contains(key)), "no loss", "{key} is provisioned in the gap");
            let Some(pv) = self.volume_of(object) else { return Ok(()) };
            let (uid, was_waiting) = (pv.uid().to_owned(), pv.is_older_than(object));
            self.history.valuable.insert(uid);
            ensure!(
                !self.history.gaps.remove(key) || was_waiting,
                "no loss",
                "{key} has got an empty volume in the gap"
            );
        }
        Ok(())
    }

    pub fn check_request(&mut self, request: &Request) -> CheckResult {
        ensure!(rbac::permits(Role::Operator, request), "polite", "the role does not allow {request:?}");
        self.history.writes += usize::from(matches!(request, Request::Write { .. }));
        Ok(())
    }

    pub fn check_our_write(&mut self, request: &Request, before: Option<&Object>, response: &Response) -> CheckResult {
        let Request::Write { key, action, body } = request else { return Ok(()) };
        let is_same = before.is_some_and(|it| body["metadata"]["uid"] == it.uid());
        ensure!(
            !is_same || !matches!(response, Err(Refusal::Invalid)),
            "polite",
            "{key} gets an invalid write: {body}"
        );
        let (Some(before), Ok(Reply::Object(after))) = (before, response) else { return Ok(()) };
        if *action == Action::Delete && !before.is_terminating() {
            ensure!(!self.history.mounted.contains(key), "no loss", "{key} is deleted while a pod has it mounted");
            if WORKLOAD.iter().any(|(name, _)| *key.name == **name) {
                let rollback = before.annotation(keys::ROLLBACK).unwrap_or_default();
                self.history.replaced.insert((rollback.into(), key.name.to_string()), before.volume_key());
                self.history.gaps.insert(key.clone());
            }
        }
        if key.kind != Kind::Rollback || self.history.had_forgery {
            return Ok(());
        }
        if after.status("outcome") == "Succeeded" && before.status("outcome") != "Succeeded" {
            self.check_success(after)?;
        }
        Ok(())
    }

    /// Ends the run. Every rollback must end, and leave each volume bound and with the policy that it should have.
    pub fn check_ending(&mut self) -> CheckResult {
        let pods: Vec<Key> = self.api.all(Kind::Pod).map(|pod| pod.key.clone()).collect();
        pods.iter().try_for_each(|pod| self.write(delete(pod)))?;
        self.stop_faults()?;
        for rollback in self.api.all(Kind::Rollback) {
            let (key, status) = (&rollback.key, &rollback.value["status"]);
            let has_ended = matches!(rollback.phase(), "Succeeded" | "Failed") && rollback.finalizers().count() == 0;
            ensure!(has_ended, "never stuck", "{key} has not ended: {status}");
            let has_replaced = self.history.replaced.keys().any(|(uid, _)| uid == rollback.uid());
            let denies_it = text(&status["message"]).contains("Nothing was changed") && !self.history.had_forgery;
            ensure!(!(has_replaced && denies_it), "truthful status", "{key} has replaced a PVC, and says: {status}");
        }
        for pvc in self.api.all(Kind::Pvc) {
            ensure!(!is_temporary(pvc) || self.history.had_forgery, "no leak", "{} is left", pvc.key);
        }
        self.api.all(Kind::Pv).try_for_each(|pv| self.check_final_volume(pv))?;

        let writes = self.history.writes;
        self.play(Move::Crash)?;
        self.settle()?;
        ensure!(self.history.writes == writes, "polite", "a restart causes writes although all is done");
        Ok(())
    }

    /// Unless a user or a second rollback has interfered, each PVC has its snapshot's data and each old volume is kept.
    fn check_success(&self, rollback: &Object) -> CheckResult {
        if !self.history.given_up.is_empty() || self.history.rollbacks > 1 {
            return Ok(());
        }
        let volume = |name: &str| self.volume_of(self.api.get(&Key::pvc(rollback.key.namespace.clone(), name))?);
        let is_group = rollback.spec("volumeGroupSnapshotName").is_string();
        for (index, (name, snapshot)) in WORKLOAD.into_iter().enumerate().take(if is_group { 2 } else { 1 }) {
            let is_restored =
                |pv: &Object| pv.spec("csi")["volumeHandle"] == snapshot || rollback.spec("fromClaim").is_string();
            ensure!(volume(name).is_some_and(is_restored), "truthful status", "{name} lacks the data of {snapshot}");
            let previous = list(rollback.status("claims")).get(index).and_then(|it| volume(text(&it["previous"])));
            let old = self.history.replaced.get(&(rollback.uid().into(), name.into())).and_then(Option::as_ref);
            ensure!(
                previous.map(|pv| &pv.key) == old,
                "truthful status",
                "`previous` does not have the old volume of {name}"
            );
        }
        Ok(())
    }

    fn check_final_volume(&self, pv: &Object) -> CheckResult {
        let (key, policy) = (&pv.key, pv.reclaim_policy());
        ensure!(pv.annotation(keys::SWAP).is_none(), "never stuck", "{key} still has its swap record");
        if self.is_given_up(pv) {
            return Ok(());
        }
        let pvc = pv.pvc_key().and_then(|pvc| self.api.get(&pvc));
        let is_bound = pvc.and_then(|pvc| self.volume_of(pvc)).is_some_and(|bound| bound.key == *key);
        ensure!(is_bound || !self.must_keep(pv), "no loss", "{key} has no PVC");
        ensure!(is_bound, "no leak", "{key} has no PVC, and is not deleted");
        let is_right = match &self.history.retained {
            Some(uid) => uid != pv.uid() || policy == "Retain",
            None => policy == "Delete",
        };
        ensure!(is_right, "polite", "{key} is left with the reclaim policy {policy}");
        Ok(())
    }

    fn is_given_up(&self, pv: &Object) -> bool {
        [pv.uid()].into_iter().chain(pv.pvc_uid()).any(|uid| self.history.given_up.contains(uid))
    }

    fn must_keep(&self, pv: &Object) -> bool {
        self.history.valuable.contains(pv.uid()) && !self.is_given_up(pv)
    }
}

fn is_temporary(pvc: &Object) -> bool {
    pvc.key.name.contains("-rollback-")
}
