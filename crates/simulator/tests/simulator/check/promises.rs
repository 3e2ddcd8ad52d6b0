//! The data that snapwarden must keep, as the manual promises it. Nothing here is shared with `plan`, and a snapshot is
//! of the PVC whose volume the driver has really cut, whatever its object says.
//!
//! Where the manual leaves room, the promise is the weaker one. `tests/schedules` has the calendar rules.

use std::time::Duration;

use serde_json::Value;
use snapwarden_model::{Family, Key, Kind, Time, keys};

use super::last_copy::Knowledge;
use super::ledger::{Life, Wish};
use crate::actors::{AFTER_CLAIM_GONE, schedule_key};
use crate::model::driver::canonical;
use crate::model::object::{Object, text};
use crate::model::volumes::Data;
use crate::world::World;

/// For how long the calendar rules keep the snapshots of a run on request.
const REQUESTED_RUN_STAYS: Duration = Duration::from_secs(3 * 24 * 3600);
/// For how long after its start a rollback that has failed keeps its snapshot.
const TIME_TO_TRY_AGAIN: Duration = Duration::from_secs(24 * 3600);

pub struct Promise {
    pub data: Data,
    pub about: Key,
    pub reason: &'static str,
}

/// A snapshot of one PVC that a schedule has taken, alone or as a member.
struct Scheduled<'w> {
    snapshot: &'w Object,
    /// What retention deletes: the snapshot itself, or its group.
    whole: &'w Object,
    time: &'w str,
    life: &'w Life,
    data: Data,
}

impl World<'_> {
    pub(super) fn promises(&self, knowledge: &Knowledge) -> Vec<Promise> {
        let volumes = self.api.all(Kind::Pv).filter(|pv| !self.is_copying_unbeknown(pv, knowledge));
        let mut promises: Vec<_> = volumes.filter_map(|pv| self.promise_of_volume(pv)).collect();
        // Kubernetes cannot make a deletion depend on another object, so a change to one can always come too late.
        let is_upset = self.ledger.last_upset > knowledge.reads_began;
        for wish in
            self.ledger.wishes.iter().filter(|it| self.is_open(it, is_upset) && knowledge.wishes.contains(&it.uid))
        {
            let promise = |&data| Promise { data, about: wish.key.clone(), reason: "which a user has asked for" };
            promises.extend(wish.data.iter().filter(|data| self.is_owed(wish, **data, knowledge)).map(promise));
        }
        promises.extend(self.promises_of_unscheduled());
        if !is_upset {
            promises.extend(self.promises_of_restored_copies());
            promises.extend(self.promises_of_retention());
        }
        promises
    }

    /// A volume that has been in service stays until a user deletes its PVC.
    pub(super) fn promise_of_volume(&self, pv: &Object) -> Option<Promise> {
        let data = self.drivers[0].volumes.read(pv.volume_handle()).filter(|_| self.ledger.must_keep(pv))?;
        Some(Promise { data, about: pv.key.clone(), reason: "which is in service" })
    }

    /// Whether `pv` still needs its snapshot, for a restore that the process could not know of.
    fn is_copying_unbeknown(&self, pv: &Object, knowledge: &Knowledge) -> bool {
        let handle = pv.volume_handle();
        self.drivers[0].volumes.all.get(handle).is_some_and(|volume| volume.copying.is_some())
            && self.ledger.made_for.get(handle).is_some_and(|uid| !knowledge.wishes.contains(uid))
    }

    /// Once a PVC has the data, its user may write over it, although the rollback has yet to record its success. And no
    /// process can save the data of a PVC that a user deletes after its last reads.
    fn is_owed(&self, wish: &Wish, data: Data, knowledge: &Knowledge) -> bool {
        let is_discarded_unseen = |(it, version): &(Data, u64)| *it == data && *version >= knowledge.reads_began;
        !self.ledger.delivered.contains(&(wish.uid.clone(), data))
            && !self.ledger.discarded.iter().any(is_discarded_unseen)
    }

    fn is_open(&self, wish: &Wish, is_upset: bool) -> bool {
        let object = self.api.get(&wish.key).filter(|it| it.uid() == wish.uid && !it.is_terminating());
        object.is_some_and(|it| match it.key.kind {
            Kind::Rollback if self.ledger.had_forgery => false,
            Kind::Rollback if it.status("outcome") == "Failed" => {
                !is_upset && self.clock < wish.since + TIME_TO_TRY_AGAIN
            }
            Kind::Rollback => it.status("outcome").is_null(),
            // A clone can never finish once a user has deleted its copy of the snapshot.
            _ => {
                let name = text(&it.spec("dataSource")["name"]);
                let source = self.api.get(&Key::snapshot(Family::Single, it.key.namespace.clone(), name));
                it.phase() == "Pending" && source.is_some_and(|source| !source.is_terminating())
            }
        })
    }

    /// However its rollback ends, a restored copy may go only while its snapshot stays.
    fn promises_of_restored_copies(&self) -> impl Iterator<Item = Promise> {
        let ledger = &self.ledger;
        self.api.all(Kind::Pv).filter_map(|pv| {
            let is_copy = ledger.restored_copies.contains(pv.uid())
                && !ledger.in_service.contains(pv.uid())
                && self.will_stay(pv);
            let data =
                self.drivers[0].volumes.read(pv.volume_handle()).filter(|_| is_copy && !ledger.is_given_up(pv))?;
            Some(Promise { data, about: pv.key.clone(), reason: "which a rollback has restored" })
        })
    }

    fn promises_of_unscheduled(&self) -> impl Iterator<Item = Promise> {
        self.api.all(Kind::Snapshot(Family::Single)).filter_map(|snapshot| {
            let whole = if snapshot.owner().is_some() { self.api.owner_of(snapshot)? } else { snapshot };
            // The copy through which a PVC is cloned is there only for that.
            let is_copy = snapshot.meta("labels")[keys::COPY_OF].is_string();
            let is_kept = snapshot.is_usable() && whole.is_usable() && !whole.is_scheduled() && !is_copy;
            let data = self.data_of(self.api.content_of(snapshot).filter(|_| is_kept)?)?;
            Some(Promise { data, about: snapshot.key.clone(), reason: "which no schedule covers" })
        })
    }

    fn promises_of_retention(&self) -> Vec<Promise> {
        let Some(schedule) = self.api.get(&schedule_key()) else { return Vec::new() };
        let singles = self.api.all(Kind::Snapshot(Family::Single));
        let all: Vec<Scheduled> = singles.filter_map(|snapshot| self.scheduled(snapshot)).collect();
        let promise = |it: &Scheduled| {
            let reason = self.reason_to_keep(schedule, it, &all)?;
            Some(Promise { data: it.data, about: it.snapshot.key.clone(), reason })
        };
        all.iter().filter_map(promise).collect()
    }

    fn scheduled<'w>(&'w self, snapshot: &'w Object) -> Option<Scheduled<'w>> {
        let whole = if snapshot.owner().is_some() { self.api.owner_of(snapshot)? } else { snapshot };
        let time = whole.annotation(keys::SCHEDULED_FOR).filter(|_| whole.is_scheduled())?;
        let content =
            self.api.content_of(snapshot).filter(|_| !snapshot.is_terminating() && !whole.is_terminating())?;
        let life = &self.ledger.lives[*self.ledger.cut_from.get(canonical(content.handle()?))?];
        Some(Scheduled { snapshot, whole, time, life, data: self.data_of(content)? })
    }

    fn reason_to_keep(&self, schedule: &Object, it: &Scheduled, all: &[Scheduled]) -> Option<&'static str> {
        let retention = schedule.spec("retention");
        if it.whole.awaits_its_hooks() && !it.whole.is_pinned() {
            return None;
        }
        if *schedule.spec("suspend") == true {
            return Some("whose schedule is suspended");
        }
        if it.snapshot.is_pinned() || it.whole.is_pinned() {
            return Some("which is pinned");
        }
        if !it.whole.is_ready() {
            let is_uploading = !it.whole.status("creationTime").is_null() && it.whole.error().is_none();
            return is_uploading.then_some("which is still uploading");
        }
        let has_expired =
            |ended: Duration| !retention["afterClaimGone"].is_null() && self.clock >= ended + AFTER_CLAIM_GONE;
        if !it.is_ready() || it.life.ended.is_some_and(has_expired) {
            return None;
        }

        // A run that sees its mode change takes two snapshots for one time.
        let newer =
            || all.iter().filter(|other| other.time >= it.time && other.whole.key != it.whole.key && other.is_ready());
        let successors: Vec<_> = newer().filter(|other| other.is_of_the_same_pvc_as(it)).collect();
        if successors.is_empty() {
            return Some("which is the newest of its PVC");
        }
        let is_consistent = |it: &Scheduled| it.whole.annotation(keys::CONSISTENCY) == Some("Application");
        if is_consistent(it) && !successors.iter().any(|other| is_consistent(other)) {
            return Some("which is the newest that is application-consistent");
        }
        if it.drill_phase() == "Passed" && successors.iter().all(|other| other.drill_phase() == "Failed") {
            return Some("which is the newest that has passed a drill");
        }
        let has_passed = |it: &Scheduled| it.whole.check_phase() == "Passed";
        if schedule.spec("verify").is_object() && has_passed(it) && !successors.iter().any(|other| has_passed(other)) {
            return Some("which is the newest that has passed a check");
        }
        let rivals = self.api.snapshots().filter(|other| other.is_scheduled() && other.is_usable());
        let rivals =
            rivals.filter(|other| other.annotation(keys::SCHEDULED_FOR) >= Some(it.time) && other.key != it.whole.key);
        let pvc = &*it.life.pvc.name;
        let rivals = rivals.filter(|other| {
            other.family() == Family::Group || other.spec("source")["persistentVolumeClaimName"] == pvc
        });
        if let Some(last) = retention["last"].as_u64() {
            return ((rivals.count() as u64) < last).then_some("which is among the `last`");
        }
        let is_recent = it.time.parse::<Time>().is_ok_and(|time| self.api.now < time + REQUESTED_RUN_STAYS);
        let is_timed =
            self.ledger.timed_runs.contains(it.time) && it.whole.annotation(keys::ON_REQUEST) != Some("true");
        let is_requested = self.ledger.requested_runs.contains(it.time) && !is_timed;
        (is_recent && is_requested).then_some("which a user has asked for lately")
    }
}

impl Scheduled<'_> {
    fn is_ready(&self) -> bool {
        self.snapshot.is_ready() && self.whole.is_ready() && !self.whole.awaits_its_hooks()
    }

    /// A PVC that was rolled back is the same PVC. One that came back empty is not, until it has its data again.
    fn is_of_the_same_pvc_as(&self, other: &Scheduled) -> bool {
        self.life.pvc == other.life.pvc
            && (self.life.emptied == other.life.emptied || self.data.origin == other.data.origin)
    }

    fn drill_phase(&self) -> Value {
        let result = self.snapshot.annotation(keys::DRILL_RESULT).unwrap_or_default();
        serde_json::from_str::<Value>(result).map_or(Value::Null, |result| result["phase"].clone())
    }
}

impl Object {
    fn awaits_its_hooks(&self) -> bool {
        self.annotation(keys::FREEZE).is_some_and(|it| it.contains("awaits"))
    }

    fn is_scheduled(&self) -> bool {
        self.meta("labels")[keys::SCHEDULE].is_string()
    }
}
