//! A model of the volume binder in kube-controller-manager. Like the real one, it decides from a cache that two
//! separate watches feed, and binds a PV to a PVC in four writes.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::time::Duration;

use serde_json::{Value, json};
use snapwarden_engine::Request;
use snapwarden_model::{Key, Kind, keys};
use snapwarden_plan::Action;

use super::api::{Api, Change, patch};
use super::object::{Object, text};

pub const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";

#[derive(Clone, Default)]
pub struct Binder {
    cache: BTreeMap<Key, Rc<Object>>,
    /// The objects that each watch has yet to deliver, and whether they were deleted.
    backlog: BTreeMap<Kind, VecDeque<(Rc<Object>, bool)>>,
    pub stalled_until: BTreeMap<Kind, Duration>,
}

impl Binder {
    pub fn enqueue(&mut self, Change { object, is_deletion, .. }: &Change) {
        if matches!(object.key.kind, Kind::Pvc | Kind::Pv) {
            self.backlog.entry(object.key.kind).or_default().push_back((object.clone(), *is_deletion));
        }
    }

    /// Takes in all events of the watches that are not stalled.
    pub fn catch_up(&mut self, clock: Duration) {
        self.stalled_until.retain(|_, until| *until > clock);
        let open = self.backlog.iter_mut().filter(|(kind, _)| !self.stalled_until.contains_key(kind));
        for (object, is_deletion) in open.flat_map(|(_, events)| events.drain(..)) {
            match is_deletion {
                true => self.cache.remove(&object.key),
                false => self.cache.insert(object.key.clone(), object),
            };
        }
    }

    /// The reply to its own write goes into the cache at once.
    pub fn remember(&mut self, object: Rc<Object>) {
        self.cache.insert(object.key.clone(), object);
    }

    /// The next write for each PV and PVC, apart from those that the API server would refuse as out of date.
    pub fn writes(&self, api: &Api) -> Vec<Request> {
        let sync = |object: &Rc<Object>| match object.key.kind {
            Kind::Pv => self.sync_volume(api, object),
            _ => self.sync_pvc(api, object),
        };
        let is_current = |write: &Request| match write {
            Request::Write { key, .. } => api.get(key).is_some_and(|stored| Rc::ptr_eq(stored, &self.cache[key])),
            _ => false,
        };
        self.cache.values().filter_map(sync).filter(is_current).collect()
    }

    fn sync_pvc(&self, api: &Api, pvc: &Object) -> Option<Request> {
        let Some(named) = pvc.volume_key() else {
            let pvs = || self.cache.values().filter(|it| it.key.kind == Kind::Pv);
            let free = || pvs().find(|pv| pv.pvc_key().is_none() && pv.phase() == "Available");
            if let Some(pv) = pvs().find(|pv| pv.is_meant_for(pvc)).or_else(free) {
                return bind(pv, pvc);
            }
            let class = api.get(&Key::global(Kind::StorageClass, pvc.spec("storageClassName").as_str()?))?;
            let annotations = || json!({keys::STORAGE_PROVISIONER[0]: class.value["provisioner"]});
            return (!pvc.is_handed_over()).then(|| patch(pvc, json!({"metadata": {"annotations": annotations()}})));
        };
        let was_bound = pvc.annotation(BIND_COMPLETED).is_some();
        let may_have = |pv: &&Rc<Object>| match was_bound {
            _ if pv.pvc_key().is_none() => true,
            true => pv.pvc_uid() == Some(pvc.uid()),
            false => pv.is_meant_for(pvc),
        };
        match self.cache.get(&named).filter(may_have) {
            Some(pv) => bind(pv, pvc),
            None => set_phase(pvc, if was_bound { "Lost" } else { "Pending" }),
        }
    }

    fn sync_volume(&self, api: &Api, pv: &Object) -> Option<Request> {
        let Some((key, uid)) = pv.pvc_key().zip(pv.pvc_uid()) else { return set_phase(pv, "Available") };
        // Before it releases a PV, it asks the API server for the PVC.
        let mut candidates = self.cache.get(&key).into_iter().chain(api.get(&key));
        let Some(pvc) = candidates.find(|pvc| pvc.uid() == uid) else { return set_phase(pv, "Released") };
        match pvc.volume_key()? {
            named if named == pv.key => set_phase(pv, "Bound"),
            _ if pv.reclaim_policy() == "Delete" => set_phase(pv, "Released"),
            _ if pv.annotation(keys::BOUND_BY_CONTROLLER).is_some() => {
                Some(patch(pv, json!({"spec": {"claimRef": null}})))
            }
            _ => Some(patch(pv, json!({"spec": {"claimRef": {"uid": null}}}))),
        }
    }
}

fn bind(pv: &Object, pvc: &Object) -> Option<Request> {
    let point_at_pvc = || {
        let annotations = json!({keys::BOUND_BY_CONTROLLER: pv.pvc_key().is_none().then_some("yes")});
        patch(pv, json!({"metadata": {"annotations": annotations}, "spec": {"claimRef": pvc.reference()}}))
    };
    let point_at_pv = || {
        patch(pvc, json!({"metadata": {"annotations": {BIND_COMPLETED: "yes"}}, "spec": {"volumeName": pv.key.name}}))
    };
    (pv.pvc_uid() != Some(pvc.uid()))
        .then(point_at_pvc)
        .or_else(|| set_phase(pv, "Bound"))
        .or_else(|| pvc.annotation(BIND_COMPLETED).is_none().then(point_at_pv))
        .or_else(|| set_phase(pvc, "Bound"))
}

fn set_phase(object: &Object, phase: &str) -> Option<Request> {
    let body = json!({"status": {"phase": phase}});
    (object.phase() != phase).then(|| Request::Write { key: object.key.clone(), action: Action::PatchStatus, body })
}

/// The methods for PVs and PVCs.
impl Object {
    pub fn phase(&self) -> &str {
        text(self.status("phase"))
    }

    pub fn reclaim_policy(&self) -> &str {
        text(self.spec("persistentVolumeReclaimPolicy"))
    }

    pub fn volume_key(&self) -> Option<Key> {
        self.spec("volumeName").as_str().map(|name| Key::global(Kind::Pv, name))
    }

    pub fn pvc_key(&self) -> Option<Key> {
        let reference = self.spec("claimRef");
        Some(Key::pvc(reference["namespace"].as_str()?, reference["name"].as_str()?))
    }

    pub fn pvc_uid(&self) -> Option<&str> {
        self.spec("claimRef")["uid"].as_str()
    }

    /// A `claimRef` to this PVC.
    pub fn reference(&self) -> Value {
        json!({"namespace": self.key.namespace, "name": self.key.name, "uid": self.uid()})
    }

    /// Whether this PV is bound to `pvc`, or reserved for its name.
    pub fn is_meant_for(&self, pvc: &Object) -> bool {
        self.pvc_key().as_ref() == Some(&pvc.key) && self.pvc_uid().is_none_or(|uid| uid == pvc.uid())
    }
}
