//! What has really happened to each PVC and its data, and what users have asked for. No process can read this.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use snapwarden_model::{Key, Kind, Str, keys};

use crate::model::api::Change;
use crate::model::object::{Object, text};
use crate::model::volumes::Data;
use crate::world::World;

/// A PVC as its user sees it. It outlasts a rollback, although that replaces the object and its volume.
#[derive(Clone)]
pub struct Life {
    pub pvc: Key,
    /// The handles of the volumes that it has had.
    volumes: Vec<Str>,
    /// How many times a PVC of this name had come back empty when this one began.
    pub emptied: usize,
    /// When its deletion was asked for.
    pub ended: Option<Duration>,
}

/// A rollback or a restore, with which a user has asked to get data back.
#[derive(Clone)]
pub struct Wish {
    pub key: Key,
    pub uid: String,
    pub data: Vec<Data>,
    pub since: Duration,
}

/// A PV is known by its uid, and a driver's volume by its handle.
#[derive(Clone, Default)]
pub struct Ledger {
    pub lives: Vec<Life>,
    /// For the handle of each snapshot or member, the index of the life that it was cut from.
    pub cut_from: BTreeMap<Str, usize>,
    pub wishes: Vec<Wish>,
    /// The data that a rollback, known by its uid, has put under the name of a workload's PVC.
    pub delivered: BTreeSet<(String, Data)>,
    /// For each volume, the uid of the rollback or else the PVC that it was provisioned for.
    pub made_for: BTreeMap<Str, String>,
    /// The uids of the PVCs that the operator or a plugin has created, and of those that the operator has deleted.
    pub created_by_us: BTreeSet<String>,
    pub deleted_by_us: BTreeSet<String>,
    /// The PVs that have been bound to a PVC other than a temporary one, and so may have been written to.
    pub in_service: BTreeSet<String>,
    /// The PVs that have been bound to a rollback's temporary PVC.
    pub restored_copies: BTreeSet<String>,
    /// The temporary PVCs that the operator has taken from their rollback because their snapshot was going.
    pub last_copies: BTreeSet<String>,
    /// On a `Retain` class, the temporary PVCs that a late request has created after their rollback was decided.
    pub late_copies: BTreeSet<String>,
    /// The PVs whose PVC a user has deleted, and the uids of those PVCs.
    pub given_up: BTreeSet<String>,
    /// The data in the volumes of the PVCs that users have deleted, each with the version just before that.
    pub discarded: Vec<(Data, u64)>,
    /// The PV that an admin has given the policy `Retain`.
    pub retained: Option<String>,
    /// The workload's PVCs that the operator has deleted, until the next PVC of that name has a volume.
    pub gaps: BTreeSet<Key>,
    /// For the uid of each rollback, the PVCs that it has deleted, each with the PV that it had.
    pub replaced: BTreeMap<String, BTreeMap<Key, Option<Key>>>,
    /// The times of the runs that a user has asked for or that follow a rollback, as `scheduled-for` spells them.
    pub requested_runs: BTreeSet<String>,
    /// Likewise for the runs of the timetable. One that starts as a rollback ends takes the place of the run after that.
    pub timed_runs: BTreeSet<String>,
    /// The version at which someone other than the operator last changed what a deletion may rest on.
    pub last_upset: u64,
    /// The uids of the rollbacks whose finalizer a user has removed.
    pub forced_away: BTreeSet<String>,
    /// The replica counts that users have given the workload, in order.
    pub replica_counts: Vec<u64>,
    pub rollbacks: usize,
    pub had_forgery: bool,
    /// Whether a user has deleted a check's Job, whose NetworkPolicy may then go before its pod.
    pub had_job_deleted: bool,
}

impl Ledger {
    pub fn note_volume(&mut self, handle: &str, pvc: &Object) {
        self.made_for.insert(handle.into(), pvc.owner().unwrap_or(pvc.uid()).into());
    }

    pub fn note_cut(&mut self, snapshot: Str, volume: &Str) {
        self.cut_from
            .extend(self.lives.iter().rposition(|life| life.volumes.contains(volume)).map(|it| (snapshot, it)));
    }

    pub fn is_given_up(&self, pv: &Object) -> bool {
        [pv.uid()].into_iter().chain(pv.pvc_uid()).any(|uid| self.given_up.contains(uid))
    }

    pub fn must_keep(&self, pv: &Object) -> bool {
        self.in_service.contains(pv.uid()) && !self.is_given_up(pv)
    }
}

impl World<'_> {
    pub fn note_deletion_by_user(&mut self, key: &Key) {
        let Some(pvc) = self.api.get(key) else { return };
        let its =
            self.api.all(Kind::Pv).filter(|pv| pv.is_meant_for(pvc) || pvc.volume_key().as_ref() == Some(&pv.key));
        self.ledger.given_up.extend(its.map(|pv| pv.uid()).chain([pvc.uid()]).map(str::to_owned));
        self.ledger.gaps.remove(key);
        let pv = pvc.volume_key().filter(|_| !pvc.is_terminating()).and_then(|pv| self.api.get(&pv));
        let data: Option<Data> = pv.and_then(|pv| self.drivers[0].volumes.read(pv.volume_handle()));
        self.ledger.discarded.extend(data.map(|data| (data, self.api.version())));
    }

    /// Runs after every change, whoever has made it.
    pub fn update_ledger(&mut self, change: &Change) {
        let Change { object, is_deletion, .. } = change;
        if self.is_upset(change) {
            self.ledger.last_upset = self.api.version();
        }
        match object.key.kind {
            Kind::Schedule(_) if object.status("activeRun")["manual"] == true => {
                self.ledger.requested_runs.insert(text(object.status("lastScheduleTime")).into());
            }
            Kind::Schedule(_) if object.status("activeRun").is_object() => {
                self.ledger.timed_runs.insert(text(object.status("lastScheduleTime")).into());
            }
            Kind::Rollback if object.phase() == "Succeeded" => {
                self.ledger.requested_runs.insert(text(object.status("completionTime")).into());
            }
            Kind::Pvc if *is_deletion || object.is_terminating() => {
                if let Some(life) = self.ledger.lives.iter_mut().rfind(|life| life.pvc == object.key) {
                    life.ended.get_or_insert(self.clock);
                }
            }
            Kind::Pvc if !object.is_ephemeral() => self.note_binding(object),
            _ => {}
        }
    }

    fn note_binding(&mut self, pvc: &Object) {
        let Some(pv) = self.api.volume_of(pvc) else { return };
        let ledger = &mut self.ledger;
        if pvc.is_temporary() {
            ledger.restored_copies.insert(pv.uid().into());
            return;
        }
        ledger.in_service.insert(pv.uid().into());
        let swaps_it_in = |rollback: &&Rc<Object>| {
            let record: &str = pv.annotation(keys::SWAP).unwrap_or_default();
            record.contains(rollback.uid()) && rollback.is_older_than(pvc) && self.layout.disk_of(&pvc.key).is_some()
        };
        let rollback: Option<String> = self.api.all(Kind::Rollback).find(swaps_it_in).map(|it| it.uid().into());
        ledger.delivered.extend(rollback.zip(self.drivers[0].volumes.read(pv.volume_handle())));
        let (handle, is_swapped) = (Str::from(pv.volume_handle()), ledger.gaps.remove(&pvc.key));
        let emptied = match ledger.lives.iter_mut().rfind(|life| life.pvc == pvc.key) {
            Some(life) if life.ended.is_none() => return,
            Some(life) if is_swapped => {
                life.ended = None;
                life.volumes.push(handle);
                ledger.last_upset = self.api.version();
                return;
            }
            Some(life) => {
                let is_empty = !pv.is_older_than(pvc) && pvc.spec("dataSource").is_null();
                life.emptied + usize::from(is_empty)
            }
            None => 0,
        };
        ledger.lives.push(Life { pvc: pvc.key.clone(), volumes: vec![handle], emptied, ended: None });
    }

    /// Whether `change` could make a deletion wrong that was right a moment ago.
    fn is_upset(&self, Change { before, object, is_deletion }: &Change) -> bool {
        let Some(before) = before else { return false };
        match object.key.kind {
            Kind::Schedule(_) => before.value["spec"] != object.value["spec"],
            // The members of a group that is being deleted only follow it.
            Kind::Snapshot(_)
                if object.owner().is_some() && !self.api.owner_of(object).is_some_and(|it| it.is_usable()) =>
            {
                false
            }
            Kind::Snapshot(_) => {
                (before.is_usable() && (*is_deletion || !object.is_usable()))
                    || before.annotation(keys::CHECK_RESULT) != object.annotation(keys::CHECK_RESULT)
                    || before.is_pinned() != object.is_pinned()
                    || before.annotation(keys::DRILL_RESULT) != object.annotation(keys::DRILL_RESULT)
            }
            _ => false,
        }
    }
}

impl Object {
    /// Whether a restore from this snapshot can begin.
    pub fn is_usable(&self) -> bool {
        self.is_ready() && !self.is_terminating()
    }

    pub fn is_pinned(&self) -> bool {
        self.annotation(keys::KEEP) == Some("true")
    }

    /// Whether this is the PVC that a rollback restores to.
    pub fn is_temporary(&self) -> bool {
        self.key.name.contains("-rollback-")
    }
}
