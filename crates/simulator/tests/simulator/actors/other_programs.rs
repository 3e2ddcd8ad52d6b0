//! What other programs do: external-provisioner, Velero, and Kubernetes' garbage collector.

use std::rc::Rc;

use serde_json::{Value, json};
use snapwarden_model::{Family, Key, Kind, keys};
use snapwarden_plan::Action;

use super::fixtures::{self, group_key};
use super::users::forged_drill;
use crate::check::{CheckResult, FOREIGN_PVC};
use crate::model::driver::Snapshot;
use crate::model::layout::{Backend, NAMESPACE};
use crate::model::object::Object;
use crate::script::pick;
use crate::trace::note;
use crate::world::World;

/// With this, Kubernetes hands a Pending PVC to a driver.
pub const PROVISIONER_ANNOTATION: &str = "volume.kubernetes.io/storage-provisioner";

impl World<'_> {
    pub(super) fn restore(&mut self, snapshot: &Object, holds: bool) -> CheckResult {
        let source =
            json!({"apiGroup": snapshot.names().api_group, "kind": "VolumeSnapshot", "name": snapshot.key.name});
        self.create(&Key::pvc(snapshot.key.namespace.clone(), "restored"), json!({"spec": {"dataSource": source}}))?;
        if holds && snapshot.is_ready() && !snapshot.is_terminating() {
            self.set_finalizer(snapshot, keys::PROVISIONER_FINALIZER, true)?;
        }
        Ok(())
    }

    /// The PVC is handed to the driver only if `is_real` and the snapshot is usable.
    pub(super) fn restore_across(&mut self, snapshot: &Object, is_real: bool) -> CheckResult {
        let Key { namespace, name, .. } = &snapshot.key;
        let key = Key::pvc(self.layout.other_namespace(namespace), FOREIGN_PVC);
        let source = json!({
            "apiGroup": snapshot.names().api_group,
            "kind": "VolumeSnapshot",
            "namespace": namespace,
            "name": name,
        });
        let mut pvc = json!({"spec": {"dataSourceRef": source}});
        let content =
            self.api.content_of(snapshot).filter(|_| is_real && snapshot.is_ready() && !snapshot.is_terminating());
        if let Some(content) = content {
            pvc["metadata"] = json!({"annotations": {PROVISIONER_ANNOTATION: content.spec("driver")}, "labels": {"of": snapshot.uid()}});
        }
        if key.namespace == *namespace { Ok(()) } else { self.create(&key, pvc) }
    }

    /// Takes two calls, since the PVC and the provisioner's finalizer do not go at the same moment.
    pub fn end_restore(&mut self) -> CheckResult {
        let is_restoring = |pvc: &&Rc<Object>| {
            pvc.phase() == "Pending" && pvc.spec("storageClassName").is_null() && !pvc.is_terminating()
        };
        let pvc = self.api.all(Kind::Pvc).find(is_restoring).cloned();
        if let Some(pvc) = pvc {
            return self.delete(&pvc.key);
        }
        let held: Vec<_> =
            self.api.snapshots().filter(|it| it.has_finalizer(keys::PROVISIONER_FINALIZER)).cloned().collect();
        held.iter().try_for_each(|snapshot| self.set_finalizer(snapshot, keys::PROVISIONER_FINALIZER, false))
    }

    pub(super) fn end_backup(&mut self, snapshot: &Object) -> CheckResult {
        let Some(content) = self.api.content_of(snapshot).cloned() else { return Ok(()) };
        self.set_policy(&content, "Retain")?;
        self.delete(&content.key)?;
        self.delete(&snapshot.key)
    }

    pub(super) fn import(&mut self, bits: u8) -> CheckResult {
        let disk = self.layout.disk(bits);
        let Some(stored) = self.untracked(disk.backend, Family::Single) else { return Ok(()) };
        let (key, policy) = (fixtures::reusable_key(disk, bits), if bits & 4 == 0 { "Delete" } else { "Retain" });
        let content = saved(fixtures::import(disk.backend, &key, json!({"snapshotHandle": stored.handle}), policy));
        self.create_pair(&key, content, bits & 2 == 0)
    }

    pub(super) fn import_group(&mut self, bits: u8) -> CheckResult {
        let disk = self.layout.disk(0).clone();
        let Some(stored) = self.untracked(disk.backend, Family::Group) else { return Ok(()) };
        let members = stored.members();
        let handles = json!({"volumeGroupSnapshotHandle": stored.handle, "volumeSnapshotHandles": members});
        let policy = if bits & 4 == 0 { "Delete" } else { "Retain" };
        let content =
            fixtures::import(disk.backend, &group_key(NAMESPACE), json!({"groupSnapshotHandles": handles}), policy);
        self.create_pair(&group_key(NAMESPACE), content, bits & 2 == 0)?;
        let member = fixtures::reusable_key(&disk, bits);
        self.create_pair(
            &member,
            fixtures::import(disk.backend, &member, json!({"snapshotHandle": members[0]}), "Retain"),
            true,
        )
    }

    /// Makes the content the first time, and deletes it the second.
    pub(super) fn expire(&mut self) -> CheckResult {
        let key = Key::content(Family::Single, "expired");
        if self.api.get(&key).is_some() {
            return self.delete(&key);
        }
        let Some(stored) = self.untracked(self.layout.backends[0], Family::Single) else { return Ok(()) };
        let source = json!({"snapshotHandle": stored.handle});
        self.create(
            &key,
            saved(fixtures::import(stored.backend, &fixtures::snapshot_key(NAMESPACE, "made-up"), source, "Delete")),
        )
    }

    pub(super) fn move_data(&mut self, original: &Object) -> CheckResult {
        let key = fixtures::snapshot_key(self.layout.other_namespace(&original.key.namespace), "moved");
        let name = format!("moved-to-{}", key.namespace);
        let content = self.api.content_of(original).filter(|content| content.is_ready() && original.is_ready());
        let found =
            content.and_then(|content| Some((self.stored_for(content)?.backend, content.handle()?.to_string())));
        let Some((backend, handle)) = found else { return Ok(()) };
        self.create(&key, json!({"spec": {"source": {"volumeSnapshotContentName": name}}}))?;
        let mut content = fixtures::import(backend, &key, json!({"snapshotHandle": handle}), "Retain");
        content["spec"]["volumeSnapshotRef"]["uid"] = self.api.get(&key).unwrap().uid().into();
        self.create(&Key::content(Family::Single, name), content)
    }

    pub(super) fn detach(&mut self) -> CheckResult {
        let group =
            self.api.get(&group_key(NAMESPACE)).filter(|group| group.is_ready() && !group.is_terminating()).cloned();
        let Some(group) = group else { return Ok(()) };
        for member in self.members_of(&group) {
            self.history.detached.insert(member.uid().into());
            self.write(&member.key, Action::Patch, json!({"metadata": {"ownerReferences": null, "finalizers": null}}))?;
        }
        self.end_backup(&group)
    }

    /// Makes the garbage collector's next write, and returns whether there was one.
    pub fn collect_garbage(&mut self) -> CheckResult<bool> {
        let is_garbage = |it: &&Rc<Object>| {
            let has_lost_owner = || self.api.owner_of(it).is_none_or(|owner| owner.has_finalizer("foregroundDeletion"));
            it.owner().is_some() && !it.is_terminating() && has_lost_owner()
        };
        let garbage = self.api.all(Kind::Snapshot(Family::Single)).find(is_garbage).cloned();
        if let Some(member) = garbage {
            note!(self, "the garbage collector deletes a member");
            return self.delete(&member.key).map(|()| true);
        }
        let Some(group) = self.api.get(&group_key(NAMESPACE)).cloned() else { return Ok(false) };
        let owed = ["foregroundDeletion", "orphan"].into_iter().find(|name| group.has_finalizer(name));
        let Some(finalizer) = owed else { return Ok(false) };
        note!(self, "the garbage collector works on {finalizer}");
        match self.members_of(&group).first().filter(|_| finalizer == "orphan") {
            Some(member) => self.write(&member.key, Action::Patch, json!({"metadata": {"ownerReferences": null}}))?,
            None => self.set_finalizer(&group, finalizer, false)?,
        }
        Ok(true)
    }

    pub fn members_of(&self, group: &Object) -> Vec<Rc<Object>> {
        self.api.snapshots().filter(|member| member.owner() == Some(group.uid())).cloned().collect()
    }

    /// The newest ready snapshot on the storage that no content tracks.
    fn untracked(&self, backend: Backend, family: Family) -> Option<&Snapshot> {
        let untracked =
            self.driver(backend).snapshots.iter().rev().filter(|it| it.exists && it.was_ready && it.family == family);
        pick(untracked.filter(|it| !self.api.contents().any(|content| content.tracks(it))), 0)
    }

    pub(super) fn create_pair(&mut self, snapshot: &Key, content: Value, content_first: bool) -> CheckResult {
        let family = snapshot.kind.family().unwrap();
        let key = Key::content(family, format!("import-{}-{}", snapshot.namespace, snapshot.name));
        let field =
            if family == Family::Single { "volumeSnapshotContentName" } else { "volumeGroupSnapshotContentName" };
        let mut pair = [(key.clone(), content), (snapshot.clone(), json!({"spec": {"source": {field: key.name}}}))];
        if !content_first {
            pair.reverse();
        }
        self.history.had_manual_changes = true;
        pair.into_iter().try_for_each(|(key, body)| self.create(&key, body))
    }
}

/// Gives a content what it had in the backup: its finalizer and its stale annotations.
fn saved(mut content: Value) -> Value {
    let names = Family::Single.names();
    content["metadata"]["finalizers"] = json!([names.content_finalizer]);
    content["metadata"]["annotations"] = json!({
            names.being_created: "yes",
            names.being_deleted: "yes",
            keys::CREATE_REQUEST: r#"{"name":"snapshot-earlier","parameters":{},"attempt":1}"#,
            keys::DRILL_STATE: forged_drill("earlier"),
    });
    content
}
