//! The workload's PVCs and pods, where Kubernetes' controllers run.

use std::rc::Rc;

use serde_json::{Value, json};
use snapwarden_model::{Key, Kind};
use snapwarden_plan::Action;

use crate::check::CheckResult;
use crate::model::api::named;
use crate::model::binder::BIND_COMPLETED;
use crate::model::layout::{Disk, NAMESPACE};
use crate::model::object::Object;
use crate::script::pick;
use crate::world::{World, pod_key};

/// A PVC that no workload uses and no selector matches.
pub(super) const SPARE: &str = "archive";

impl World<'_> {
    /// A PVC as the provisioner and the binder leave it.
    pub(super) fn add_provisioned_pvc(&mut self, key: &Key, is_selected: bool) {
        let mut manifest = self.pvc_manifest(is_selected);
        manifest["metadata"]["annotations"] = json!({BIND_COMPLETED: "yes"});
        manifest["spec"]["volumeName"] = json!(key.name);
        let pvc = self.add(key, manifest);
        let (pv_key, pv) = (Key::global(Kind::Pv, key.name.clone()), self.make_volume(&pvc, &key.name, None));
        self.api.write(&pv_key, Action::Create, named(&pv_key, pv)).unwrap();
        for key in [&pv_key, key] {
            self.api.write(key, Action::PatchStatus, json!({"status": {"phase": "Bound"}})).unwrap();
        }
    }

    pub(super) fn pvc_manifest(&self, is_selected: bool) -> Value {
        json!({
            "metadata": {"labels": {"app": if is_selected { "db" } else { "web" }}},
            "spec": {
                "storageClassName": self.layout.backends[0].storage_class().name,
                "accessModes": ["ReadWriteOnce"],
                "volumeMode": "Filesystem",
                "resources": {"requests": {"storage": "1Gi"}},
            },
        })
    }

    pub(super) fn make_pvc(&mut self, number: u8) -> CheckResult {
        self.create(&self.workload_pvc(number), self.pvc_manifest(true))
    }

    /// The workload's PVCs come first.
    pub(super) fn a_pvc(&self, number: u8) -> Option<Rc<Object>> {
        let mut pvcs: Vec<_> = self.api.all(Kind::Pvc).filter(|pvc| *pvc.key.namespace == *NAMESPACE).collect();
        pvcs.sort_by_key(|pvc| self.layout.disk_of(&pvc.key).is_none());
        pick(pvcs, number).cloned()
    }

    pub(super) fn toggle_selected(&mut self, number: u8) -> CheckResult {
        let Some(pvc) = self.api.get(&self.workload_pvc(number)).cloned() else { return Ok(()) };
        self.history.relabelled.insert(pvc.uid().into());
        let app = if pvc.meta("labels")["app"] == "db" { "web" } else { "db" };
        self.write(&pvc.key, Action::Patch, json!({"metadata": {"labels": {"app": app}}}))
    }

    pub(super) fn toggle_pod(&mut self, number: u8) -> CheckResult {
        let pvc = self.workload_pvc(number);
        let volume = json!({"name": "data", "persistentVolumeClaim": {"claimName": pvc.name}});
        match self.api.get(&pod_key(&pvc)) {
            Some(_) => self.delete(&pod_key(&pvc)),
            None => self.create(&pod_key(&pvc), json!({"spec": {"volumes": [volume]}})),
        }
    }

    pub(super) fn retain_volume(&mut self) -> CheckResult {
        let pv = self.api.get(&self.workload_pvc(0)).and_then(|pvc| self.api.volume_of(pvc));
        let Some(pv) = pv.filter(|_| self.ledger.rollbacks == 0).cloned() else { return Ok(()) };
        self.ledger.retained = Some(pv.uid().into());
        self.write(&pv.key, Action::Patch, json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}}))
    }

    pub(super) fn workload_pvc(&self, number: u8) -> Key {
        let Disk { pvc, .. } = &self.layout.disks[usize::from(number % 2)];
        pvc.clone()
    }
}
