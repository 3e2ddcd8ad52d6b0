//! A pod, or the pod template of a StatefulSet or Deployment, and the PVCs that it mounts.

use serde_json::Value;
use snapwarden_model::record::{self, Pod};
use snapwarden_model::{IndexKey, Key, Kind, Meta, Selection, Str};

use super::items;
use super::messages::{Checked, Refusal};
use crate::types::{Flow, View};

#[derive(Clone, Copy)]
pub(super) struct Workload<'a> {
    pub key: &'a Key,
    object: &'a Value,
    /// A pod has none.
    record: Option<&'a record::Workload>,
}

/// Where a workload has a PVC.
pub(super) struct Place<'a> {
    /// The name of the volume.
    pub volume: &'a str,
    /// The ordinal of the pod, for a PVC from a StatefulSet's `volumeClaimTemplates`.
    pub ordinal: Option<u64>,
}

impl<'a> Workload<'a> {
    pub fn named(view: &View<'a>, key: &Key) -> Checked<Workload<'a>> {
        match Workload::read(view, key)? {
            Some(workload) => Ok(workload),
            None if view.may_read(IndexKey::Object(key.clone())) => Err(Refusal::WorkloadMissing(key.clone()).into()),
            None => Err(Refusal::Forbidden { verb: "get", kind: key.kind }.into()),
        }
    }

    /// A pod that uses one of `pvcs` or, failing that, a workload that would if it had pods.
    pub fn using(view: &View<'a>, namespace: &Str, pvcs: &[&Str]) -> Flow<Option<Workload<'a>>> {
        if let Some(pod) = Workload::pod_using(view, namespace, pvcs)? {
            return Ok(Some(pod));
        }
        for kind in record::Workload::KINDS {
            let listed: Vec<&record::Workload> = view.list(Selection::all(kind, namespace))?;
            if let Some(found) = listed.into_iter().find(|it| pvcs.iter().any(|pvc| it.has_claim(pvc))) {
                return Workload::read(view, &found.meta.key);
            }
        }
        Ok(None)
    }

    /// A pod that is ready says most about the workload. One that has finished may be a one-off.
    pub fn pod_using(view: &View<'a>, namespace: &Str, pvcs: &[&Str]) -> Flow<Option<Workload<'a>>> {
        let pods: Vec<&Pod> = view.list(Selection::all(Kind::Pod, namespace))?;
        let users = pods.into_iter().filter(|pod| pod.claims.iter().any(|claim| pvcs.contains(&claim)));
        let best: Option<&Pod> = users.min_by_key(|pod| (pod.has_finished, !pod.is_ready, pod.workload.is_none()));
        best.map_or(Ok(None), |pod| Workload::read(view, &pod.meta.key))
    }

    fn read(view: &View<'a>, key: &Key) -> Flow<Option<Workload<'a>>> {
        let (meta, record): (Option<&Meta>, Option<&record::Workload>) = match key.kind {
            Kind::Pod => (view.fresh::<Pod>(key)?.map(|it| &it.meta), None),
            _ => view.fresh::<record::Workload>(key)?.map(|it| (&it.meta, it)).unzip(),
        };
        meta.map(|meta| Ok(Workload { key: &meta.key, object: view.fresh_json(meta)?, record })).transpose()
    }

    pub fn pod_spec(self) -> &'a Value {
        if self.key.kind == Kind::Pod { &self.object["spec"] } else { &self.object["spec"]["template"]["spec"] }
    }

    pub fn containers(self) -> impl Iterator<Item = &'a Value> {
        items(&self.pod_spec()["containers"])
    }

    /// The user that the container runtime has started `container` as. Not every cluster reports it.
    pub fn reported_user(self, container: &Value) -> Option<i64> {
        let status = items(&self.object["status"]["containerStatuses"]).find(|it| it["name"] == container["name"])?;
        status["user"]["linux"]["uid"].as_i64()
    }

    /// Whether the volume named `volume` is a PVC.
    pub fn is_pvc(self, volume: &str) -> bool {
        self.record.is_some_and(|record| record.has_template(volume))
            || items(&self.pod_spec()["volumes"])
                .any(|it| it["name"] == volume && it["persistentVolumeClaim"].is_object())
    }

    /// The volumes that are the PVC `pvc`.
    pub fn places_of(self, pvc: &str) -> impl Iterator<Item = Place<'a>> {
        let is_named = move |volume: &&Value| volume["persistentVolumeClaim"]["claimName"] == pvc;
        let named = items(&self.pod_spec()["volumes"]).filter(is_named);
        let named = named.filter_map(|volume| Some(Place { volume: volume["name"].as_str()?, ordinal: None }));
        let from_template: Option<(&str, u64)> = self.record.and_then(|record| record.template_of(pvc));
        named.chain(from_template.map(|(volume, ordinal)| Place { volume, ordinal: Some(ordinal) }))
    }
}

/// Whether `container` has the volume named `volume`, as a folder or as a device.
pub(super) fn has_volume(container: &Value, volume: &str) -> bool {
    items(&container["volumeMounts"]).chain(items(&container["volumeDevices"])).any(|mount| mount["name"] == volume)
}
