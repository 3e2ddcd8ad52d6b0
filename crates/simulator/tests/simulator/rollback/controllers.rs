//! What Kubernetes does besides binding: the provisioner, PVC protection, the garbage collector and the kubelet.

use std::rc::Rc;

use serde_json::json;
use snapwarden_engine::Request;
use snapwarden_model::{Key, Kind, keys};
use snapwarden_plan::Action;

use super::users::{create, delete, pod_key};
use super::world::{PVC_PROTECTION, World};
use crate::check::CheckResult;
use crate::model::api::Reply;
use crate::model::binder::patch;
use crate::model::object::{Object, text};
use crate::trace::{self, note};
use crate::world::Payload;

/// A volume's handle says what is in it: this, or the name of the snapshot that it was restored from.
const EMPTY: &str = "empty";

impl World<'_> {
    /// One of the controllers makes one write. Returns whether any had one to make.
    pub fn reconcile(&mut self) -> CheckResult<bool> {
        self.binder.catch_up(self.clock);
        let mut writes = self.binder.writes(&self.api);
        let of_the_binder = writes.len();
        writes.extend(self.api.all(Kind::Pvc).filter_map(|pvc| self.tend_pvc(pvc)));
        let released = self.api.all(Kind::Pv).filter(|pv| pv.phase() == "Released" && pv.reclaim_policy() == "Delete");
        writes.extend(released.map(|pv| delete(&pv.key)));
        if writes.is_empty() {
            return Ok(false);
        }
        let index = self.history.turn() % writes.len();
        let write = writes.swap_remove(index);
        note!(self, "Kubernetes: {}", trace::payload(&Payload::Request(write.clone())));
        if let (Ok(Reply::Object(object)), true) = (self.store(write)?, index < of_the_binder) {
            self.binder.remember(object);
        }
        Ok(true)
    }

    /// The kubelet mounts a PVC only while it and its PV name each other.
    pub fn start_pods(&mut self) {
        let has_pod = |pvc: &&Rc<Object>| self.api.get(&pod_key(&pvc.key)).is_some() && !pvc.is_terminating();
        let pvcs = self.api.all(Kind::Pvc).filter(has_pod).filter(|pvc| self.volume_of(pvc).is_some());
        let mountable: Vec<_> = pvcs.map(|pvc| pvc.key.clone()).collect();
        self.history.mounted.extend(mountable);
        self.history.mounted.retain(|pvc| self.api.get(&pod_key(pvc)).is_some());
    }

    /// The PV that `pvc` is bound to in both directions.
    pub fn volume_of(&self, pvc: &Object) -> Option<&Object> {
        let pv = self.api.get(&pvc.volume_key()?)?;
        (pvc.phase() == "Bound" && pv.pvc_uid() == Some(pvc.uid())).then_some(pv)
    }

    fn tend_pvc(&self, pvc: &Object) -> Option<Request> {
        if pvc.is_terminating() {
            let is_free = pvc.has_finalizer(PVC_PROTECTION) && !self.history.mounted.contains(&pvc.key);
            return is_free.then(|| patch(pvc, json!({"metadata": {"finalizers": []}})));
        }
        let owner = pvc.owner().filter(|_| pvc.meta("ownerReferences")[0]["kind"] == Kind::Rollback.name());
        if owner.is_some_and(|uid| self.api.all(Kind::Rollback).all(|rollback| rollback.uid() != uid)) {
            return Some(delete(&pvc.key));
        }
        let is_handed_over = pvc.annotation(keys::STORAGE_PROVISIONER[0]).is_some() && pvc.volume_key().is_none();
        is_handed_over.then(|| self.provision(pvc)).filter(|write| match write {
            Request::Write { key, action: Action::Create, .. } => self.api.get(key).is_none(),
            _ => false,
        })
    }

    fn provision(&self, pvc: &Object) -> Request {
        let snapshot = text(&pvc.spec("dataSource")["name"]);
        if self.lost_snapshots.contains(&snapshot) {
            let key = Key { kind: Kind::Event, namespace: pvc.key.namespace.clone(), name: pvc.uid().into() };
            let message = "rpc error: code = NotFound desc = no such snapshot";
            return create(
                &key,
                json!({"involvedObject": pvc.reference(), "reason": "ProvisioningFailed", "message": message}),
            );
        }
        let spec = json!({
            "csi": {"driver": "driver", "volumeHandle": if snapshot.is_empty() { EMPTY } else { snapshot }},
            "claimRef": pvc.reference(),
            "volumeMode": "Filesystem",
            "persistentVolumeReclaimPolicy": "Delete",
        });
        create(&Key::global(Kind::Pv, format!("pvc-{}", pvc.uid())), json!({"spec": spec}))
    }
}
