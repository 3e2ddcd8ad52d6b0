//! The checks for "no leak" and "no loss" where several contents have one handle.

use std::rc::Rc;

use super::{CheckResult, ensure};
use crate::model::driver::Snapshot;
use crate::model::object::Object;
use crate::world::World;

impl Object {
    fn is_in_use(&self) -> bool {
        let is_finished = self.is_terminating() && (self.is_abandoned() || !self.has_our_finalizer());
        self.snapshot_uid().is_some() && !self.is_being_deleted() && !is_finished
    }

    /// Whether its policy decides what becomes of the snapshot on the storage. That of a `Retain` import does not.
    fn decides_deletion(&self) -> bool {
        !self.is_retained() || self.imported_handle().is_none()
    }
}

impl World<'_> {
    /// Whether imports that will never delete the snapshot of `content`, or a member of it, are all that use it.
    pub(super) fn waits_for_imports(&self, content: &Object) -> bool {
        let Some(cut) = self.stored_for(content).filter(|_| !content.is_retained()) else { return false };
        let holds =
            |it: &&Rc<Object>| it.is_in_use() && self.stored_for(it).is_some_and(|other| std::ptr::eq(other, cut));
        // No process can tell that two spellings are one handle, unless some content records both.
        let is_alike = |one: &Object, other: &Object| one.spellings().any(|it| other.spellings().any(|its| it == its));
        let is_known = |it: &&Rc<Object>| {
            let links_them = |link: &Rc<Object>| is_alike(link, it) && is_alike(link, content);
            it.family() != content.family() || self.api.contents().any(links_them)
        };
        let holders = || self.api.contents().filter(holds).filter(is_known).filter(|it| it.key != content.key);
        holders().next().is_some() && !holders().any(|it| it.family() == content.family() && it.decides_deletion())
    }

    /// Runs when a process deletes `handle`. Only the contents that its watch has shown in use count.
    pub(super) fn check_holders(&self, index: usize, handle: &str) -> CheckResult {
        let process = &self.processes[index];
        let asks = |it: &&Rc<Object>| it.asks_for_deletion() && it.handle() == Some(handle) && process.backend.has(it);
        let spellings: Vec<&str> =
            self.api.contents().filter(asks).flat_map(|it| it.spellings()).chain([handle]).collect();
        let holds =
            |it: &Object| it.is_in_use() && it.spellings().any(|it| spellings.contains(&it)) && process.backend.has(it);
        let is_seen = |it: &Object| process.seen.get(&it.key).is_some_and(|seen| seen.uid() == it.uid() && holds(seen));
        let holder = self.api.contents().find(|it| holds(it) && is_seen(it)).map(|it| &it.key);
        ensure!(holder.is_none(), "no loss", "{handle} is deleted while {holder:?} is in use and has it");
        Ok(())
    }

    /// Records a content that will keep a shared snapshot on purpose: it is set to `Retain`, or goes without deleting
    /// it.
    pub(super) fn note_policy(&mut self, before: Option<&Object>, content: &Object, is_deletion: bool) {
        let Some(before) = before.filter(|it| it.decides_deletion()) else { return };
        let is_released = is_deletion || !content.has_our_finalizer();
        if !content.decides_deletion() || (is_released && (before.is_retained() || before.is_abandoned())) {
            self.history.kept_by_successor.extend(self.stored_for(before).map(|cut| cut.name.clone()));
        }
    }

    /// Whether a content with the policy `Delete` may leave `snapshot` to another content that decides its deletion.
    pub(super) fn has_successor(&self, content: &Object, snapshot: &Snapshot) -> bool {
        let is_successor = |it: &Object| it.key != content.key && it.tracks(snapshot) && it.decides_deletion();
        self.api.contents().any(|it| is_successor(it) && it.has_our_finalizer())
    }
}
