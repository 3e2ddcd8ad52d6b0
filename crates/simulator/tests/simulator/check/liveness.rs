//! The checks for "never stuck". Once faults have stopped, work ends, each unfinished object has a reason to wait, and
//! everything can be deleted.

use std::rc::Rc;

use serde_json::json;
use snapwarden_model::{Family, Key, Kind, keys};

use super::{CheckResult, ensure};
use crate::actors::{FOREIGN_FINALIZER, schedule_key};
use crate::model::object::{Object, list, text};
use crate::script::Setup;
use crate::trace::note;
use crate::world::World;

impl World<'_> {
    pub fn check_ending(&mut self) -> CheckResult {
        self.stop_faults()?;
        for _ in 0..2 * usize::from(!self.history.undeletes.is_empty()) {
            self.continue_undeletes(16)?;
            self.settle()?;
        }
        self.check_waits()?;
        if self.has_operator() && !self.may_rollback_wait() {
            self.check_rollbacks_have_ended()?;
        }
        if self.has_operator() || self.api.snapshots().chain(self.api.contents()).next().is_some() {
            self.check_idle()?;
            self.clean_up()?;
        }
        if self.has_operator() {
            self.check_rollbacks_have_ended()?;
        }
        if let Some(left) = self.api.snapshots().chain(self.api.contents()).next() {
            ensure!(false, "never stuck", "{} cannot be deleted: {}", left.key, left.text);
        }
        self.check_waits()?;
        self.check_warnings()?;
        self.check_storage()
    }

    /// Checks that each unfinished object waits for something that only a user can change.
    pub fn check_waits(&self) -> CheckResult {
        for snapshot in self.api.snapshots() {
            let is_fine = match (snapshot.is_terminating(), snapshot.is_ready()) {
                (true, _) => self.may_stay_terminating(snapshot),
                (false, true) => snapshot.error().is_none() && !self.has_unanswered_drill(snapshot),
                (false, false) => self.may_be_unready(snapshot),
            };
            ensure!(is_fine, "never stuck", "{} is unfinished for no reason: {}", snapshot.key, snapshot.text);
        }
        for content in self.api.contents().filter(|_| self.has_secret) {
            let is_free =
                content.is_terminating() && content.has_our_finalizer() && self.api.snapshot_of(content).is_none();
            let is_free = is_free && !self.waits_for_imports(content) && !self.waits_for_listed_snapshot(content);
            let is_retried_for_ever =
                (self.always_fails(content) && !content.asks_for_deletion()) || self.waits_for_listed_snapshot(content);
            let is_open = content.is_being_created() && content.has_our_finalizer() && !is_retried_for_ever;
            ensure!(
                !is_free && !is_open,
                "never stuck",
                "{} is unfinished for no reason: {}",
                content.key,
                content.text
            );
        }
        for pvc in self.api.all(Kind::Pvc).filter(|pvc| pvc.has_finalizer(keys::PVC_FINALIZER)) {
            let is_wanted = |it: &Object| !it.is_being_deleted() && it.annotation(keys::GAVE_UP).is_none();
            let is_pending = |it: &Object| !it.is_ready() && (is_wanted(it) || it.is_unsettled());
            let is_needed = self.api.contents().any(|it| self.is_cut_from(it, pvc) && is_pending(it));
            ensure!(is_needed, "never stuck", "{} has our finalizer, and no snapshot of it is pending", pvc.key);
        }
        let scratch = self
            .drivers
            .iter()
            .flat_map(|driver| &driver.scratch)
            .find(|name| self.has_secret && !self.history.released.contains(*name));
        ensure!(scratch.is_none(), "no leak", "the scratch volume {scratch:?} is still there");
        Ok(())
    }

    fn may_stay_terminating(&self, snapshot: &Rc<Object>) -> bool {
        let is_restored = |source: &Rc<Object>| {
            source.has_finalizer(keys::PROVISIONER_FINALIZER)
                || self.api.all(Kind::Pvc).any(|pvc| pvc.restores(&source.key))
        };
        let content = self.api.content_of(snapshot);
        let group = content.filter(|it| !it.is_retained()).and_then(|it| it.handle()).map(|it| format!("{it}/"));
        let is_part = |it: &&Rc<Object>| it.handle().zip(group.as_ref()).is_some_and(|(it, of)| it.starts_with(of));
        let parts = self.api.contents().filter(is_part).filter_map(|part| self.api.snapshot_of(part));
        self.members_of(snapshot).iter().chain(parts).chain([snapshot]).any(is_restored)
            || self.api.owner_of(snapshot).is_some()
            || content.is_some_and(|content| !self.has_secret || content.has_finalizer(FOREIGN_FINALIZER))
    }

    fn may_be_unready(&self, snapshot: &Object) -> bool {
        let content = self.api.content_of(snapshot);
        // Only its group can finish a member. A group that is deleted halfway does not, and one that waits says why.
        let is_member = snapshot.has_finalizer(keys::MEMBER_FINALIZER);
        if is_member && self.api.owner_of(snapshot).is_none_or(|group| !self.is_healthy(group)) {
            return true;
        }
        let has_cause = match content {
            Some(content) => {
                let is_gone = self.stored_for(content).is_some_and(|it| !it.exists);
                let class = Key::class(content.family(), text(content.spec(content.names().class_field)));
                // An import that names a class is looked up with that class's Secret.
                let needs_class =
                    content.handle().is_none() || (content.imported_handle().is_some() && !class.name.is_empty());
                let lacks_class = needs_class && self.api.get(&class).is_none();
                let has_given_up = content.annotation(keys::GAVE_UP).is_some();
                !self.has_secret
                    || is_gone
                    || lacks_class
                    || has_given_up
                    || self.always_fails(content)
                    || !content.has_our_finalizer()
            }
            // A late create request can make a member whose content has been deleted meanwhile.
            None if is_member && self.history.had_concurrent_writers => true,
            None => !snapshot.status(snapshot.names().bound_field).is_null() || self.lacks_prerequisite(snapshot),
        };
        has_cause && snapshot.error().is_some()
    }

    fn is_healthy(&self, group: &Object) -> bool {
        !group.is_terminating()
            && group.error().is_none()
            && self.api.content_of(group).is_some_and(|content| content.has_our_finalizer())
    }

    /// Whether a snapshot without a content lacks its source, its class or its Secret.
    fn lacks_prerequisite(&self, snapshot: &Object) -> bool {
        let source = snapshot.spec("source");
        let imported =
            source["volumeSnapshotContentName"].as_str().or(source["volumeGroupSnapshotContentName"].as_str());
        if let Some(name) = imported {
            let is_free = |content: &Rc<Object>| content.snapshot_uid().is_none() && !content.is_terminating();
            let class = snapshot.spec(snapshot.names().class_field).as_str();
            let lacks_class = class.is_some_and(|name| self.api.get(&Key::class(snapshot.family(), name)).is_none());
            return lacks_class || !self.api.get(&Key::content(snapshot.family(), name)).is_some_and(is_free);
        }
        let namespace = &snapshot.key.namespace;
        let name = text(&source["persistentVolumeClaimName"]);
        let pvcs: Vec<_> = match snapshot.family() {
            Family::Single => Vec::from_iter(self.api.get(&Key::pvc(namespace.clone(), name))),
            Family::Group => self.api.selected_pvcs(namespace).collect(),
        };
        let is_unusable = |pvc: &&Rc<Object>| {
            let backend = self.layout.disk_of(&pvc.key).map_or(self.layout.backends[0], |disk| disk.backend);
            let lacks_class = self.api.get(&backend.class(snapshot.family())).is_none();
            lacks_class || pvc.is_terminating() || self.api.volume_of(pvc).is_none()
        };
        !self.has_secret || pvcs.is_empty() || pvcs.iter().any(is_unusable)
    }

    fn has_unanswered_drill(&self, snapshot: &Object) -> bool {
        let Some(request) = snapshot.annotation(keys::DRILL) else { return false };
        let result: serde_json::Value =
            serde_json::from_str(snapshot.annotation(keys::DRILL_RESULT).unwrap_or_default()).unwrap_or_default();
        let is_answered =
            result["request"] == request && ["Passed", "Failed", "Skipped"].iter().any(|it| result["phase"] == *it);
        let content = self.api.content_of(snapshot);
        let is_on_offer =
            self.processes.iter().any(|it| it.offers_drills && content.is_none_or(|content| it.backend.has(content)));
        !is_answered && self.has_secret && is_on_offer
    }

    /// Checks that an idle cluster stays idle through a resync and a restart.
    fn check_idle(&mut self) -> CheckResult {
        if self.api.get(&schedule_key()).is_some() {
            self.suspend(true)?;
            self.settle()?;
            self.check_jobs_end()?;
        }
        // A resync would find early what a poll is yet to find. What no poll finds still fails the check.
        if self.has_operator() {
            self.await_polls()?;
        }
        let mutations = self.history.mutations;
        note!(self, "resync");
        self.resync()?;
        self.settle()?;
        ensure!(self.history.mutations == mutations, "polite", "a resync of an idle cluster costs a write or a call");
        note!(self, "restart");
        (0..self.processes.len()).for_each(|index| self.restart(index, false));
        self.settle()?;
        ensure!(self.history.mutations == mutations, "polite", "a restart on an idle cluster costs a write or a call");
        Ok(())
    }

    /// Whether `content` may have turned ready before any process knew of a deletion that missed its snapshot's
    /// finalizer. Someone may rely on a ready snapshot, so only a process that has seen that deletion may act on it.
    fn may_be_orphaned(&self, content: &Object) -> bool {
        // A sidecar goes on while its controller restarts, and calls go on during a relist.
        let was_unwatched = self.history.had_relist || (self.case.has(Setup::Split) && self.history.had_crash);
        let was_ready = was_unwatched || self.history.ready_at_crash.contains(content.uid());
        self.history.had_raced_deletion && content.is_ready() && was_ready
    }

    /// Users end every wait and delete every snapshot, and then the contents that are left.
    fn clean_up(&mut self) -> CheckResult {
        note!(self, "users delete every snapshot");
        self.has_secret = true;
        // Two claims in each namespace, and then the finalizers.
        (0..5).try_for_each(|_| self.end_restore())?;
        let is_failed_restore = |pvc: &&Rc<Object>| {
            pvc.phase() == "Pending" && pvc.is_handed_over() && (!pvc.is_temporary() || self.ledger.had_forgery)
        };
        let failed: Vec<_> = self.api.all(Kind::Pvc).filter(is_failed_restore).cloned().collect();
        failed.iter().try_for_each(|pvc| self.delete(&pvc.key))?;
        let held: Vec<_> = self.api.contents().filter(|it| it.has_finalizer(FOREIGN_FINALIZER)).cloned().collect();
        held.iter().try_for_each(|content| self.set_finalizer(content, FOREIGN_FINALIZER, false))?;
        let snapshots: Vec<_> =
            self.api.snapshots().filter(|it| list(it.meta("ownerReferences")).is_empty()).cloned().collect();
        snapshots.iter().try_for_each(|snapshot| self.delete(&snapshot.key))?;
        self.settle_and_abandon()?;
        self.check_bin_empties()?;

        let contents: Vec<_> = self.api.contents().cloned().collect();
        for content in &contents {
            let is_meant =
                content.is_retained() || content.imported_handle().is_some() || self.waits_for_imports(content);
            let is_meant = is_meant || self.group_in_bin(content).is_some();
            let is_excused =
                self.history.had_concurrent_writers || self.history.had_manual_changes || self.may_be_orphaned(content);
            ensure!(is_meant || is_excused, "no leak", "{} outlives its snapshot: {}", content.key, content.text);
        }
        note!(self, "users delete every content");
        contents.iter().try_for_each(|content| self.delete(&content.key))?;
        self.settle_and_abandon()
    }

    /// An administrator abandons the contents that would otherwise stay for ever.
    fn settle_and_abandon(&mut self) -> CheckResult {
        self.settle()?;
        let kept: Vec<_> = self.api.contents().filter(|it| self.waits_for_listed_snapshot(it)).cloned().collect();
        if kept.is_empty() {
            return Ok(());
        }
        kept.iter().try_for_each(|content| self.annotate(&content.key, json!({keys::ABANDON: "true"})))?;
        self.settle()
    }
}
