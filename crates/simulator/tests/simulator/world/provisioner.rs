//! A model of external-provisioner, which makes a volume for each PVC that is handed to it and deletes released ones.

use std::rc::Rc;
use std::time::Duration;

use serde_json::{Value, json};
use snapwarden_model::{Family, Key, Kind, Str, keys};

use super::World;
use super::kubernetes::Chore;
use crate::check::CheckResult;
use crate::model::api::{create, delete};
use crate::model::object::{Object, text};
use crate::model::volumes::{Copying, Data};
use crate::script::Setup;

/// How long a driver that goes on copying after CreateVolume needs its snapshot.
const COPY_TIME: Duration = Duration::from_secs(20 * 60);

impl World<'_> {
    pub(super) fn provisioner_chores(&self) -> Vec<Chore> {
        if self.provisioner_returns > self.clock {
            return Vec::new();
        }
        let is_due = |pvc: &&Rc<Object>| {
            let is_handed_over = pvc.spec("volumeName").is_null() && pvc.is_handed_over() && !pvc.is_terminating();
            is_handed_over
                && self.class_of(pvc).is_some()
                && self.api.get(&pv_key(pvc)).is_none()
                && (self.source_of(pvc).is_ok() || self.api.get(&event_key(pvc)).is_none())
        };
        let pvcs = self.api.all(Kind::Pvc).filter(is_due).cloned().map(Chore::Provision);
        let released = self.api.all(Kind::Pv).filter(|pv| pv.phase() == "Released" && pv.reclaim_policy() == "Delete");
        pvcs.chain(released.cloned().map(Chore::Reclaim)).collect()
    }

    pub(super) fn provision(&mut self, pvc: &Object) -> CheckResult {
        let source = match self.source_of(pvc) {
            Ok(source) => source,
            Err(message) => {
                let event =
                    json!({"involvedObject": pvc.reference(), "reason": "ProvisioningFailed", "message": message});
                return self.write_as_kubernetes(create(&event_key(pvc), event)).map(drop);
            }
        };
        let stake = self.stake_in_volume_of(pvc.uid());
        let pv = self.make_volume(pvc, &pv_key(pvc).name, source);
        self.check_stake(stake, format_args!("making the volume of {}", pvc.key))?;
        self.write_as_kubernetes(create(&pv_key(pvc), pv)).map(drop)
    }

    pub(super) fn reclaim(&mut self, pv: &Object) -> CheckResult {
        let stake = pv.pvc_uid().and_then(|uid| self.stake_in_release_of(uid));
        self.drivers[0].volumes.delete(pv.volume_handle());
        self.check_stake(stake, format_args!("deleting the volume of {}", pv.key))?;
        self.write_as_kubernetes(delete(&pv.key)).map(drop)
    }

    /// Makes a volume on the storage, and returns the manifest of its PV. `source` is a snapshot's handle with its data.
    pub fn make_volume(&mut self, pvc: &Object, name: &str, source: Option<(Str, Data)>) -> Value {
        let class = self.class_of(pvc).expect("only a PVC with a class is provisioned").clone();
        let folder = class.value["parameters"]["subDir"].as_str().map(|template| {
            let template = template.replace("${pvc.metadata.namespace}", &pvc.key.namespace);
            template.replace("${pvc.metadata.name}", &pvc.key.name)
        });
        let (snapshot, restored) = source.unzip();
        let copying = snapshot.filter(|_| self.case.has(Setup::CopyingDriver));
        let copying = copying.map(|snapshot| Copying { snapshot, ends: self.clock + COPY_TIME });
        self.drivers[0].volumes.create(name.into(), folder.clone().unwrap_or_else(|| name.into()), restored, copying);
        self.ledger.note_volume(name, pvc);

        let mut csi = json!({"driver": class.value["provisioner"], "volumeHandle": name});
        if let Some(folder) = folder {
            csi["volumeAttributes"] = json!({"subDir": folder});
        }
        json!({
            "metadata": {"annotations": {"pv.kubernetes.io/provisioned-by": class.value["provisioner"]}},
            "spec": {
                "csi": csi,
                "claimRef": pvc.reference(),
                "storageClassName": class.key.name,
                "accessModes": pvc.spec("accessModes"),
                "capacity": pvc.spec("resources")["requests"],
                "volumeMode": "Filesystem",
                "mountOptions": class.value["mountOptions"],
                "persistentVolumeReclaimPolicy": class.value["reclaimPolicy"].as_str().unwrap_or("Delete"),
            },
        })
    }

    fn class_of(&self, pvc: &Object) -> Option<&Rc<Object>> {
        self.api.get(&Key::global(Kind::StorageClass, pvc.spec("storageClassName").as_str()?))
    }

    /// The handle and the data of the snapshot that `pvc` is to be filled from. The error is the text of an event.
    fn source_of(&self, pvc: &Object) -> Result<Option<(Str, Data)>, &'static str> {
        let Some(name) = pvc.spec("dataSource")["name"].as_str() else { return Ok(None) };
        let snapshot = self.api.get(&Key::snapshot(Family::Single, pvc.key.namespace.clone(), name));
        let snapshot = snapshot.filter(|it| it.is_ready() && !it.is_terminating());
        let content = snapshot.and_then(|it| self.api.content_of(it));
        let content = content.ok_or("error getting handle for DataSource Type VolumeSnapshot")?;
        let source = content.handle().map(Str::from).zip(self.data_of(content));
        let source = source.filter(|(_, data)| !self.unrestorable.contains(data));
        source.map(Some).ok_or("rpc error: code = NotFound desc = no such snapshot")
    }
}

impl Object {
    /// Whether the binder has asked a provisioner for this PVC's volume.
    pub fn is_handed_over(&self) -> bool {
        self.annotation(keys::STORAGE_PROVISIONER[0]).is_some()
    }

    pub fn volume_handle(&self) -> &str {
        text(&self.spec("csi")["volumeHandle"])
    }
}

fn pv_key(pvc: &Object) -> Key {
    Key::global(Kind::Pv, format!("pvc-{}", pvc.uid()))
}

fn event_key(pvc: &Object) -> Key {
    Key { kind: Kind::Event, namespace: pvc.key.namespace.clone(), name: pvc.uid().into() }
}
