//! The fleet's objects. snapwarden takes one scheduled snapshot of one PVC, and copies of those go straight to etcd.

use std::collections::BTreeSet;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use testbed::{Api, Cluster, Crds, Driver, Kind, Program, Role, merged, until};

use crate::bench::objects::{BEING_CREATED, CLASS, DRIVER};
use crate::bench::seed::write_seed;

pub const SCHEDULE: &str = "nightly";
/// How many snapshots each PVC has, and the schedule keeps.
pub const KEPT: usize = 10;

const MODEL_NAMESPACE: &str = "model-namespace";
const MODEL_PVC: &str = "model-claim";

#[derive(Clone, Copy)]
pub struct Fleet {
    pub pvcs: usize,
    pub per_namespace: usize,
}

impl Fleet {
    pub fn namespace(self, pvc: usize) -> String {
        format!("team-{}", pvc / self.per_namespace)
    }

    pub fn pvc_name(self, pvc: usize) -> String {
        format!("data-postgres-{}", pvc % self.per_namespace)
    }

    /// The snapshot 0 is the oldest. The name is as long as one that the schedule gives.
    pub fn snapshot_name(self, pvc: usize, snapshot: usize) -> String {
        format!("{SCHEDULE}-{}-{snapshot:08}-020000-{pvc:010x}", self.pvc_name(pvc))
    }

    pub fn volume_handles(self) -> impl Iterator<Item = String> {
        (0..self.pvcs).map(|pvc| volume_handle(&uid(Kind::Pvc, pvc)))
    }

    /// Returns the folder of etcd data in `cache`, and writes it if it is not there. It has all but the schedule and the
    /// operator's CRDs. Its name depends on no path, so another checkout can use a copy.
    pub fn seed(self, cache: &Path, snapwarden: &Path) -> Result<PathBuf> {
        let mut inputs: DefaultHasher = DefaultHasher::new();
        let crds: BTreeSet<String> = Crds::All.read().iter().map(Value::to_string).collect();
        (crds, include_str!("seed.rs")).hash(&mut inputs);
        for tool in ["etcd", "kube-apiserver"] {
            fs::metadata(testbed::tool(tool))?.len().hash(&mut inputs);
        }
        let folder: PathBuf =
            cache.join(format!("fleet-{}-{}-{:016x}", self.pvcs, self.per_namespace, inputs.finish()));
        write_seed(None, &folder, |cluster| {
            let model: Model = Model::take(cluster, snapwarden)?;
            let namespaces = (0..self.pvcs).step_by(self.per_namespace).map(|pvc| model.namespace(self, pvc));
            cluster.store(namespaces.chain((0..self.pvcs).flat_map(|pvc| model.copies(self, pvc))))
        })?;
        Ok(folder)
    }
}

/// The schedule runs only on request, or in a leap year.
pub fn create_schedule(cluster: &Cluster) {
    cluster.install_crds(Crds::Operator);
    let spec: Value = json!({
        "schedule": "0 0 29 2 *",
        "namespaceSelector": {},
        "selector": {},
        "template": {"className": CLASS},
        "retention": {"last": KEPT},
    });
    cluster.api.create(Kind::ClusterSchedule, SCHEDULE, json!({"spec": spec}));
}

pub fn request_run(cluster: &Cluster) {
    let annotations: Value = json!({"snapwarden.io/run": "benchmark"});
    cluster.api.patch(Kind::ClusterSchedule, SCHEDULE, json!({"metadata": {"annotations": annotations}}));
}

/// The objects as the API server has stored them, with their managed fields.
struct Model {
    namespace: Value,
    pvc: Value,
    pv: Value,
    snapshot: Value,
    content: Value,
    taken: Timestamp,
}

impl Model {
    /// Leaves only the class and an empty namespace behind.
    fn take(cluster: &Cluster, snapwarden: &Path) -> Result<Model> {
        let api: Api = cluster.api.within(MODEL_NAMESPACE);
        let namespace: Value = api.create(Kind::Namespace, MODEL_NAMESPACE, json!({}));
        api.create(Kind::Class, CLASS, json!({"driver": DRIVER, "deletionPolicy": "Delete"}));
        let (pvc, pv) = create_bound_pvc(&api);
        create_schedule(cluster);
        let driver: Driver = Driver::in_memory(DRIVER, cluster.folder());
        driver.add_volume(&volume_handle(field(&pvc, "uid")));
        let _standalone: Program = super::start_standalone(cluster, &driver, snapwarden);
        let operator: Program = super::start(cluster, snapwarden, Role::Operator, cluster.kubeconfig(), &[]);

        request_run(cluster);
        let is_ready = |snapshot: &Value| snapshot["status"]["readyToUse"] == true;
        let snapshot: Value = until("the snapshot is ready", || api.list(Kind::Snapshot).into_iter().find(is_ready));
        let is_finished = |content: &Value| content["metadata"]["annotations"][BEING_CREATED].is_null();
        let content: String = format!("snapcontent-{}", field(&snapshot, "uid"));
        let content: Value = api.wait(Kind::Content, &content, "is finished", is_finished);

        operator.kill();
        let crds: Vec<Value> = Crds::Operator.read();
        let made = [(Kind::Snapshot, &snapshot), (Kind::Content, &content), (Kind::Pvc, &pvc), (Kind::Volume, &pv)];
        for (kind, object) in made.into_iter().chain(crds.iter().map(|crd| (Kind::Crd, crd))) {
            api.delete(kind, field(object, "name"));
            api.gone(kind, field(object, "name"));
        }
        let taken: Timestamp = field(&snapshot, "creationTimestamp").parse().context("the snapshot's time")?;
        Ok(Model { namespace, pvc, pv, snapshot, content, taken })
    }

    fn namespace(&self, fleet: Fleet, pvc: usize) -> (Kind, Value) {
        let names: [(&str, String); 1] = [(MODEL_NAMESPACE, fleet.namespace(pvc))];
        copy((Kind::Namespace, &self.namespace), pvc, &names, self.days_ago(KEPT + 1))
    }

    /// A PVC and its PV, and a snapshot and its content for each of the last days.
    fn copies(&self, fleet: Fleet, pvc: usize) -> Vec<(Kind, Value)> {
        let of_pvc: [(&str, String); 3] = [
            (MODEL_NAMESPACE, fleet.namespace(pvc)),
            (MODEL_PVC, fleet.pvc_name(pvc)),
            (field(&self.pvc, "uid"), uid(Kind::Pvc, pvc)),
        ];
        let volume = [(Kind::Pvc, &self.pvc), (Kind::Volume, &self.pv)];
        let mut copies: Vec<(Kind, Value)> = volume.map(|it| copy(it, pvc, &of_pvc, self.days_ago(KEPT + 1))).into();
        for day in 0..KEPT {
            let (number, time): (usize, Timestamp) = (pvc * KEPT + day, self.days_ago(KEPT - day));
            let of_snapshot: [(&str, String); 2] = [
                (field(&self.snapshot, "name"), fleet.snapshot_name(pvc, day)),
                (field(&self.snapshot, "uid"), uid(Kind::Snapshot, number)),
            ];
            let names: Vec<(&str, String)> = [&of_snapshot[..], &of_pvc].concat();
            let (_, mut snapshot) = copy((Kind::Snapshot, &self.snapshot), number, &names, time);
            snapshot["metadata"]["annotations"]["snapwarden.io/scheduled-for"] = json!(time);
            snapshot["status"]["creationTime"] = json!(time);
            let (_, mut content) = copy((Kind::Content, &self.content), number, &names, time);
            content["status"]["creationTime"] = json!(time.as_second() * 1_000_000_000);
            content["status"]["snapshotHandle"] = json!(format!("snap-{number:017x}"));
            copies.extend([(Kind::Snapshot, snapshot), (Kind::Content, content)]);
        }
        copies
    }

    fn days_ago(&self, days: usize) -> Timestamp {
        self.taken - SignedDuration::from_hours(24 * days as i64)
    }
}

/// Each of `names` has a text of the model and what takes its place. They apply in order.
fn copy((kind, model): (Kind, &Value), number: usize, names: &[(&str, String)], created: Timestamp) -> (Kind, Value) {
    let text: String = names.iter().fold(model.to_string(), |text, (old, new)| text.replace(old, new));
    let metadata: Value = json!({"uid": uid(kind, number), "creationTimestamp": created, "resourceVersion": null});
    (kind, merged(serde_json::from_str(&text).expect("JSON"), json!({"metadata": metadata})))
}

/// A PVC of a StatefulSet and its PV, as a provisioner and the volume binder leave them.
fn create_bound_pvc(api: &Api) -> (Value, Value) {
    let (modes, size): (Value, Value) = (json!(["ReadWriteOnce"]), json!({"storage": "1Gi"}));
    let metadata: Value = json!({
        "labels": {"app.kubernetes.io/name": "postgres", "app.kubernetes.io/instance": MODEL_NAMESPACE},
        "annotations": {
            "pv.kubernetes.io/bind-completed": "yes",
            "pv.kubernetes.io/bound-by-controller": "yes",
            "volume.kubernetes.io/storage-provisioner": DRIVER,
        },
    });
    let spec: Value = json!({"accessModes": modes, "resources": {"requests": size}, "storageClassName": CLASS});
    let pvc: Value = api.create(Kind::Pvc, MODEL_PVC, json!({"metadata": metadata, "spec": spec}));
    let (uid, pv_name): (&str, String) = (field(&pvc, "uid"), format!("pvc-{}", field(&pvc, "uid")));
    let spec: Value = json!({
        "accessModes": modes,
        "capacity": size,
        "claimRef": {"namespace": MODEL_NAMESPACE, "name": MODEL_PVC, "uid": uid},
        "csi": {"driver": DRIVER, "volumeHandle": volume_handle(uid), "fsType": "ext4"},
        "persistentVolumeReclaimPolicy": "Delete",
        "storageClassName": CLASS,
    });
    api.create(Kind::Volume, &pv_name, json!({"spec": spec}));
    api.patch(Kind::Pvc, MODEL_PVC, json!({"spec": {"volumeName": pv_name}}));
    let pvc: Value =
        api.patch_status(Kind::Pvc, MODEL_PVC, json!({"phase": "Bound", "accessModes": modes, "capacity": size}));
    (pvc, api.patch_status(Kind::Volume, &pv_name, json!({"phase": "Bound"})))
}

fn field<'a>(object: &'a Value, name: &str) -> &'a str {
    object["metadata"][name].as_str().expect("a field that every object has")
}

fn uid(kind: Kind, number: usize) -> String {
    format!("{number:08x}-0000-4000-8000-{:012x}", kind as u8)
}

fn volume_handle(pvc_uid: &str) -> String {
    format!("vol-{pvc_uid}")
}
