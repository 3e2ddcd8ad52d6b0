//! `kubectl volumesnapshot restore`, in the snapshot's namespace and as a clone to another.

use serde_json::json;
use snapwarden_model::{Family, Key, Kind, keys};

use super::fixtures;
use crate::check::{CheckResult, Wish};
use crate::model::layout::{NAMESPACE, SECOND_NAMESPACE};
use crate::world::World;

impl World<'_> {
    pub(super) fn restore_with_plugin(&mut self, bits: u8, is_clone: bool) -> CheckResult {
        let Some(snapshot) = self.a_usable_snapshot(Family::Single, bits >> 1) else { return Ok(()) };
        let Some(content) = self.api.content_of(&snapshot).cloned() else { return Ok(()) };
        let name = if bits & 1 == 0 { "data" } else { "report" };
        let key = Key::pvc(if is_clone { SECOND_NAMESPACE } else { NAMESPACE }, name);
        if self.api.get(&key).is_some() || self.ledger.gaps.contains(&key) {
            return Ok(());
        }
        let mut source = snapshot.key.clone();
        if is_clone {
            source = fixtures::snapshot_key(SECOND_NAMESPACE, &format!("clone-{}", snapshot.uid()));
            let handle = json!({"snapshotHandle": content.handle()});
            self.create_pair(&source, fixtures::import(self.layout.backends[0], &source, handle, "Retain"), true)?;
            let label = json!({"metadata": {"labels": {keys::COPY_OF: snapshot.uid()}}});
            self.write(&source, snapwarden_plan::Action::Patch, label)?;
        }
        let mut manifest = self.pvc_manifest(!is_clone && bits & 1 == 0);
        manifest["metadata"]["annotations"] = json!({keys::RESTORED_FROM: snapshot.uid()});
        manifest["spec"]["dataSource"] =
            json!({"apiGroup": source.kind.api_group(), "kind": source.kind.name(), "name": source.name});
        let uid: String = self.add(&key, manifest).uid().into();
        self.ledger.created_by_us.insert(uid.clone());
        self.ledger.wishes.push(Wish { key, uid, data: self.all_data_of(&snapshot) });
        self.publish()
    }

    /// With `--wait`, the command removes a clone's copy of the snapshot once the PVC is bound.
    pub(super) fn end_clones(&mut self) -> CheckResult {
        let pvcs = self.api.all(Kind::Pvc).filter(|pvc| *pvc.key.namespace == *SECOND_NAMESPACE);
        let names = pvcs.filter(|pvc| pvc.phase() == "Bound").filter_map(|pvc| pvc.spec("dataSource")["name"].as_str());
        let copies = names.filter_map(|name| self.api.get(&fixtures::snapshot_key(SECOND_NAMESPACE, name)));
        let pairs = copies.flat_map(|copy| [Some(copy), self.api.content_of(copy)]).flatten();
        let keys: Vec<Key> = pairs.map(|object| object.key.clone()).collect();
        keys.iter().try_for_each(|key| self.delete(key))
    }
}
