//! What a cluster has before its script begins, and what users do to it.

use std::rc::Rc;

use serde_json::{Value, json};
use snapwarden_engine::Request;
use snapwarden_model::{Family, Key, Kind, keys};
use snapwarden_plan::Action;

use super::script::Act;
use super::world::World;
use crate::actors::named;
use crate::check::CheckResult;
use crate::model::binder::{BIND_COMPLETED, patch};
use crate::model::layout::NAMESPACE;
use crate::model::object::Object;
use crate::script::pick;

/// The PVCs that a workload uses, each with its snapshot. The two snapshots are the members of one group.
pub const WORKLOAD: [(&str, &str); 2] = [("data", "monday-data"), ("wal", "monday-wal")];
/// A third PVC, which no workload uses.
const SPARE: &str = "archive";
const GROUP: &str = "monday";
const OTHER_NAMESPACE: &str = "guests";

impl World<'_> {
    pub fn create_fixtures(&mut self) -> CheckResult {
        for namespace in [NAMESPACE, OTHER_NAMESPACE] {
            self.write(create(&Key::global(Kind::Namespace, namespace), json!({})))?;
        }
        self.write(create(&Key::global(Kind::StorageClass, "disk"), json!({"provisioner": "driver"})))?;
        self.write(create(&Key::pvc(NAMESPACE, SPARE), pvc_manifest()))?;
        let group = Key::snapshot(Family::Group, NAMESPACE, GROUP);
        self.create_ready(&group, json!({"spec": {"source": {"selector": {"matchLabels": {"app": "db"}}}}}))?;
        let uid = self.api.get(&group).unwrap().uid();
        let owner =
            json!({"apiVersion": group.kind.api_version("v1"), "kind": group.kind.name(), "name": GROUP, "uid": uid});
        for (pvc, snapshot) in WORKLOAD {
            self.write(create(&Key::pvc(NAMESPACE, pvc), pvc_manifest()))?;
            let record = json!({"claim": pvc, "storageClass": "disk", "volumeMode": "Filesystem", "size": "1Gi"});
            let metadata = json!({"annotations": {keys::SOURCE: record.to_string()}, "ownerReferences": [owner]});
            let member = json!({"metadata": metadata, "spec": {"source": {"persistentVolumeClaimName": pvc}}});
            self.create_ready(&Key::snapshot(Family::Single, NAMESPACE, snapshot), member)?;
        }
        Ok(())
    }

    pub fn act(&mut self, act: Act) -> CheckResult {
        let workload = |number: u8| WORKLOAD[usize::from(number % 2)];
        let (data, snapshot) = WORKLOAD[0];
        match act {
            Act::RollBack => self.roll_back(NAMESPACE, json!({"volumeSnapshotName": snapshot})),
            Act::RollBackInAHurry => {
                self.roll_back(NAMESPACE, json!({"volumeSnapshotName": snapshot, "timeout": "3s"}))
            }
            Act::RollBackGroup => self.roll_back(NAMESPACE, json!({"volumeGroupSnapshotName": GROUP})),
            Act::RollBackFromPvc(number) => {
                let is_idle = |pvc: &&Rc<Object>| WORKLOAD.iter().all(|(name, _)| *pvc.key.name != **name);
                let Some(from) = pick(self.claims().filter(is_idle), number).cloned() else { return Ok(()) };
                self.roll_back(NAMESPACE, json!({"fromClaim": from.key.name, "claimName": data}))
            }
            Act::DeleteRollback(number) | Act::ForceDeleteRollback(number) => {
                let Some(rollback) = pick(self.api.all(Kind::Rollback), number).cloned() else { return Ok(()) };
                self.write(delete(&rollback.key))?;
                match act {
                    Act::DeleteRollback(_) => Ok(()),
                    _ => self.write(patch(&rollback, json!({"metadata": {"finalizers": []}}))),
                }
            }
            Act::ForgeStatus(number) => self.forge_status(number),
            Act::ForgeMetadata(number) => {
                let Some(pvc) = pick(self.claims(), number / 2).cloned() else { return Ok(()) };
                let uid = self.api.all(Kind::Rollback).next().filter(|_| number % 2 == 0).map(|it| it.uid().to_owned());
                self.history.had_forgery = true;
                let forged = json!({keys::ROLLBACK: uid});
                self.write(patch(&pvc, json!({"metadata": {"labels": forged, "annotations": forged}})))
            }
            Act::ClaimFromOtherNamespace(number) => {
                let Some(pv) = pick(self.api.all(Kind::Pv), number).cloned() else { return Ok(()) };
                let (mut pvc, name) = (pvc_manifest(), format!("copy-{number}"));
                pvc["spec"]["volumeName"] = json!(pv.key.name);
                pvc["metadata"]["annotations"] = json!({BIND_COMPLETED: (number < 8).then_some("yes")});
                self.write(create(&Key::pvc(OTHER_NAMESPACE, &*name), pvc))?;
                self.roll_back(OTHER_NAMESPACE, json!({"fromClaim": name, "claimName": "mine"}))
            }
            Act::MakePvc(number) => self.write(create(&Key::pvc(NAMESPACE, workload(number).0), pvc_manifest())),
            Act::DeletePvc(number) => {
                let Some(pvc) = pick(self.claims(), number + 1).cloned() else { return Ok(()) };
                self.note_deletion_by_user(&pvc);
                self.write(delete(&pvc.key))
            }
            Act::TogglePod(number) => {
                let pvc = Key::pvc(NAMESPACE, workload(number).0);
                let volume = json!({"name": "data", "persistentVolumeClaim": {"claimName": pvc.name}});
                let (key, pod) = (pod_key(&pvc), json!({"spec": {"volumes": [volume]}}));
                self.write(if self.api.get(&key).is_some() { delete(&key) } else { create(&key, pod) })
            }
            Act::ToggleQuota => {
                self.is_quota_full = !self.is_quota_full;
                Ok(())
            }
            Act::LoseSnapshot(number) => {
                self.lost_snapshots.push(workload(number).1);
                Ok(())
            }
            Act::Retain => {
                let pv = self.api.get(&Key::pvc(NAMESPACE, data)).and_then(|pvc| self.volume_of(pvc));
                let Some(pv) = pv.filter(|_| self.history.rollbacks == 0) else { return Ok(()) };
                let (uid, write) =
                    (pv.uid().to_owned(), patch(pv, json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}})));
                self.history.retained = Some(uid);
                self.write(write)
            }
        }
    }

    /// A write that the API server refuses is ignored.
    pub fn write(&mut self, request: Request) -> CheckResult {
        self.store(request).map(drop)
    }

    fn claims(&self) -> impl Iterator<Item = &Rc<Object>> {
        self.api.all(Kind::Pvc).filter(|pvc| *pvc.key.namespace == *NAMESPACE)
    }

    /// There are only three names in each namespace, so that they get reused.
    fn roll_back(&mut self, namespace: &str, spec: Value) -> CheckResult {
        self.history.rollbacks += 1;
        let name = format!("undo-{}", self.history.rollbacks % 3).into();
        self.write(create(&Key { kind: Kind::Rollback, namespace: namespace.into(), name }, json!({"spec": spec})))
    }

    fn forge_status(&mut self, number: u8) -> CheckResult {
        self.history.had_forgery = true;
        let forgeries = [
            json!({"phase": "Failed"}),
            json!({"outcome": "Succeeded"}),
            json!({"claims": [{"name": SPARE, "previous": "data"}]}),
            json!({"phase": null, "outcome": null, "claims": null}),
        ];
        let body = json!({"status": pick(forgeries, number)});
        let keys: Vec<Key> = self.api.all(Kind::Rollback).map(|it| it.key.clone()).collect();
        keys.into_iter()
            .try_for_each(|key| self.write(Request::Write { key, action: Action::PatchStatus, body: body.clone() }))
    }

    fn create_ready(&mut self, key: &Key, body: Value) -> CheckResult {
        self.write(create(key, body))?;
        let body = json!({"status": {"readyToUse": true}});
        self.write(Request::Write { key: key.clone(), action: Action::PatchStatus, body })
    }
}

fn pvc_manifest() -> Value {
    json!({"spec": {"storageClassName": "disk", "volumeMode": "Filesystem", "resources": {"requests": {"storage": "1Gi"}}}})
}

/// The pod that uses a PVC has its name.
pub fn pod_key(pvc: &Key) -> Key {
    Key { kind: Kind::Pod, ..pvc.clone() }
}

pub fn create(key: &Key, body: Value) -> Request {
    Request::Write { key: key.clone(), action: Action::Create, body: named(key, body) }
}

pub fn delete(key: &Key) -> Request {
    Request::Write { key: key.clone(), action: Action::Delete, body: Value::Null }
}
