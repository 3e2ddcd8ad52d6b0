//! The check that snapwarden never destroys the last copy of data that it has promised to keep, or that a user has asked
//! to get back. It goes by what the storage holds, and by [`super::promises`].
//!
//! A copy counts as destroyed at the step that dooms it, since Kubernetes and the driver do the rest by themselves.

use std::collections::BTreeSet;
use std::fmt;
use std::rc::Rc;

use snapwarden_engine::Request;
use snapwarden_model::{Family, Kind};
use snapwarden_plan::Action;

use super::ledger::Wish;
use super::promises::Promise;
use super::{CheckResult, ensure};
use crate::model::driver::canonical;
use crate::model::object::Object;
use crate::model::volumes::Data;
use crate::world::{Process, World};

/// What a process could know when it sent a request. It cannot be blamed for what happened too late for that.
#[derive(Clone)]
pub struct Knowledge {
    /// The API server's version when the process last had no request in flight. All that it read just before the
    /// request is at least as new.
    pub reads_began: u64,
    /// The uids of the rollbacks and restores that there were, unless its watches had yet to show them.
    pub wishes: Vec<String>,
}

/// The promises that were kept before a step of ours, and so must be kept after it.
pub struct Stake(Vec<Promise>);

impl World<'_> {
    pub fn knowledge_of(&self, process: &Process) -> Knowledge {
        let lags = process.watches.iter().any(|watch| !watch.events.is_empty());
        let has_seen = |wish: &&Wish| !lags || process.seen.get(&wish.key).is_some_and(|seen| seen.uid() == wish.uid);
        let wishes = self.ledger.wishes.iter().filter(has_seen).map(|wish| wish.uid.clone());
        Knowledge { reads_began: process.idle_at, wishes: wishes.collect() }
    }

    /// Only a deletion, or a change to a PV's policy or binding, can doom a copy.
    pub fn stake_in_request(&self, request: &Request, knowledge: &Knowledge) -> Option<Stake> {
        let Request::Write { key, action, .. } = request else { return None };
        (*action == Action::Delete || key.kind == Kind::Pv).then(|| self.stake(self.promises(knowledge)))
    }

    /// The provisioner acts for us if we have created the PVC. We answer for the volumes that were there by then.
    pub fn stake_in_volume_of(&self, pvc_uid: &str) -> Option<Stake> {
        let pvc =
            self.api.all(Kind::Pvc).find(|pvc| pvc.uid() == pvc_uid && self.ledger.created_by_us.contains(pvc_uid))?;
        let earlier = self.api.all(Kind::Pv).filter(|pv| pv.is_older_than(pvc));
        Some(self.stake(earlier.filter_map(|pv| self.promise_of_volume(pv)).collect()))
    }

    /// It also acts for us if we have deleted the PVC.
    pub fn stake_in_release_of(&self, pvc_uid: &str) -> Option<Stake> {
        let promises = || self.api.all(Kind::Pv).filter_map(|pv| self.promise_of_volume(pv)).collect();
        self.ledger.deleted_by_us.contains(pvc_uid).then(|| self.stake(promises()))
    }

    pub fn check_stake(&self, stake: Option<Stake>, step: fmt::Arguments) -> CheckResult {
        let Some(Stake(promises)) = stake else { return Ok(()) };
        let copies = self.copies();
        for Promise { data, about, reason } in promises {
            ensure!(
                copies.contains(&data),
                "no loss",
                "{step} destroys the last copy of the data of {about}, {reason}"
            );
        }
        Ok(())
    }

    /// What the storage holds under the handle of a single or a member's `content`.
    pub fn data_of(&self, content: &Object) -> Option<Data> {
        self.stored_for(content).filter(|stored| stored.exists)?.data_of(content.handle()?)
    }

    /// The data of a single snapshot, or of all members of a group.
    pub fn all_data_of(&self, snapshot: &Object) -> Vec<Data> {
        let Some(content) = self.api.content_of(snapshot) else { return Vec::new() };
        match snapshot.family() {
            Family::Single => Vec::from_iter(self.data_of(content)),
            Family::Group => {
                let stored = self.stored_for(content).filter(|stored| stored.exists);
                stored.iter().flat_map(|stored| stored.data.iter().flatten().copied()).collect()
            }
        }
    }

    fn stake(&self, mut promises: Vec<Promise>) -> Stake {
        let copies = self.copies();
        promises.retain(|promise| copies.contains(&promise.data));
        Stake(promises)
    }

    /// The data that a user can still get at, and that nothing is about to delete.
    fn copies(&self) -> BTreeSet<Data> {
        let lasts = |it: &&Rc<Object>| match it.family() {
            // Once a group is ready, only its members can be restored.
            Family::Group => !it.is_terminating() && !it.is_ready(),
            Family::Single if it.owner().is_none() => !it.is_terminating(),
            Family::Single => !it.is_terminating() && self.api.owner_of(it).is_some_and(|it| !it.is_terminating()),
        };
        let snapshots: Vec<_> = self.api.snapshots().filter(lasts).collect();
        let has_handle = |handle: &str| {
            let mut contents = snapshots.iter().filter_map(|snapshot| self.api.content_of(snapshot));
            contents.any(|it| it.handle().map(canonical) == Some(canonical(handle)) && self.data_of(it).is_some())
        };
        let volumes = &self.drivers[0].volumes;
        let in_volumes = self.api.all(Kind::Pv).filter(|pv| self.will_stay(pv)).filter_map(|pv| {
            let copying = volumes.all.get(pv.volume_handle())?.copying.as_ref();
            volumes.read(pv.volume_handle()).filter(|_| copying.is_none_or(|it| has_handle(&it.snapshot)))
        });
        snapshots.iter().flat_map(|snapshot| self.all_data_of(snapshot)).chain(in_volumes).collect()
    }

    pub(super) fn will_stay(&self, pv: &Object) -> bool {
        let has_pvc = |uid: &str| self.api.all(Kind::Pvc).any(|pvc| pvc.uid() == uid && !pvc.is_terminating());
        pv.reclaim_policy() == "Retain" || (pv.phase() != "Released" && pv.pvc_uid().is_none_or(has_pvc))
    }
}
