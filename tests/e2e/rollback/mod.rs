//! Rollbacks, with Kubernetes' own volume binder, PVC protection, garbage collector, and StatefulSet and ResourceQuota
//! controllers.

mod command;
mod copies;
mod failures;
mod gap;
mod managers;
mod restart;
mod swap;

use std::fs;
use std::ops::Deref;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use serde_json::{Value, json};
use testbed::{Cluster, Crds, Kind, Options, Program, Role, User, World, merged, until};

use crate::common::{BINARY, text};

const FILE: &str = "ledger.txt";
const MONDAY: &str = "balance: 100";
const DAMAGED: &str = "balance: 0";
const ZONE: &str = "topology.kubernetes.io/zone";
const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";

/// A namespace with a snapshot controller, a provisioner, and the StorageClass `scoped("disk")`.
struct Team {
    world: World,
    operator: Program,
    operator_account: User,
    /// The operator serves every namespace, so these tests take turns.
    _turn: MutexGuard<'static, ()>,
}

impl Team {
    fn new() -> Team {
        Team::with_class(json!({}))
    }

    fn with_class(class: Value) -> Team {
        static CLUSTER: OnceLock<Arc<Cluster>> = OnceLock::new();
        Team::on(|| CLUSTER.get_or_init(|| start_cluster(false)).clone(), class)
    }

    /// A swap does without the binder's resync. A PV that goes back to its PVC, and a PVC that `restore` patches just after
    /// its creation, can lose a race inside the binder that only the resync makes up for.
    fn with_binder_resync() -> Team {
        Team::on(|| start_cluster(true), json!({}))
    }

    fn on(cluster: impl FnOnce() -> Arc<Cluster>, class: Value) -> Team {
        static TURN: Mutex<()> = Mutex::new(());
        let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let world = World::on(cluster());
        world.start(BINARY, Role::Standalone, &[]);
        let operator_account = world.user(&Role::Operator.rules());
        let kubeconfig = format!("--kubeconfig={}", operator_account.kubeconfig.display());
        let operator = world.start(BINARY, Role::Operator, &[&kubeconfig]);
        world.default_class(Kind::Class, "gold");
        world.default_class(Kind::GroupClass, "gold");
        world.storage_class("disk", class);
        world.start_provisioner();
        Team { world, operator, operator_account, _turn: turn }
    }

    /// The PVC `data`, which said [`MONDAY`] when the snapshot `monday` was taken, and says [`DAMAGED`].
    fn damaged(self, pvc: Value) -> Team {
        self.pvc("data", pvc);
        self.damage("data");
        self
    }

    fn damage(&self, pvc: &str) {
        self.write(pvc, MONDAY);
        self.snapshot("monday", pvc, None);
        self.ready(Kind::Snapshot, "monday");
        self.wait(Kind::Pvc, pvc, "is free", |it| it["metadata"]["finalizers"][1].is_null());
        self.write(pvc, DAMAGED);
    }

    fn pvc(&self, name: &str, fields: Value) -> Value {
        self.pending_pvc(name, merged(json!({"spec": {"storageClassName": self.scoped("disk")}}), fields))
    }

    fn write(&self, pvc: &str, content: &str) {
        fs::write(self.driver.volume_folder(&self.volume_handle(pvc)).join(FILE), content).unwrap();
    }

    #[track_caller]
    fn read(&self, pvc: &str) -> String {
        fs::read_to_string(self.driver.volume_folder(&self.volume_handle(pvc)).join(FILE)).unwrap_or_default()
    }

    fn pv(&self, pvc: &str) -> Value {
        self.get(Kind::Volume, text(&self.get(Kind::Pvc, pvc)["spec"]["volumeName"]))
    }

    fn pod(&self, name: &str, pvc: &str, fields: Value) {
        let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": pvc}}]);
        let spec = json!({"containers": [{"name": "db", "image": "db"}], "volumes": volumes});
        self.create(Kind::Pod, name, merged(json!({"spec": spec}), fields));
    }

    /// The StatefulSet `db`, whose first PVC is `data-db-0`. No scheduler runs, so its pods go as soon as they are deleted.
    fn stateful_set(&self, fields: Value) {
        let labels = json!({"app": "db"});
        let pvc = json!({
            "storageClassName": self.scoped("disk"),
            "accessModes": ["ReadWriteOnce"],
            "resources": {"requests": {"storage": "1Gi"}},
        });
        let spec = json!({
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "db", "image": "db"}]}},
            "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": pvc}],
        });
        self.create(Kind::StatefulSet, "db", json!({"spec": merged(spec, fields)}));
        self.wait(Kind::Pod, "db-0", "exists", |_| true);
    }

    fn scale(&self, replicas: u32) {
        self.patch(Kind::StatefulSet, "db", json!({"spec": {"replicas": replicas}}));
    }

    fn roll_back(&self, name: &str, fields: Value) {
        self.create(Kind::Rollback, name, json!({"spec": merged(json!({"volumeSnapshotName": "monday"}), fields)}));
    }

    /// Waits for the end of a rollback, and returns its status.
    #[track_caller]
    fn ended(&self, name: &str, phase: &str) -> Value {
        let has_ended = |it: &Value| it["status"]["phase"] == "Succeeded" || it["status"]["phase"] == "Failed";
        let status = self.wait(Kind::Rollback, name, "has ended", has_ended)["status"].take();
        assert_eq!(status["phase"], phase, "{status}");
        for pv in self.own(Kind::Volume) {
            assert!(pv["metadata"]["annotations"]["snapwarden.io/swap"].is_null(), "{pv}");
        }
        status
    }

    /// Returns the name of the PVC with the old volume.
    #[track_caller]
    fn succeeded(&self, name: &str) -> String {
        self.ended(name, "Succeeded")["claims"][0]["previous"].as_str().unwrap_or_default().to_owned()
    }

    #[track_caller]
    fn shows(&self, name: &str, saying: &str) {
        let says = |it: &Value| it["status"]["message"].as_str().is_some_and(|message| message.contains(saying));
        self.wait(Kind::Rollback, name, saying, says);
    }

    /// Starts the rollback `undo`, and leaves the operator stopped once the snapshot is restored.
    fn stop_after_restore(&self) {
        self.stop_provisioner();
        self.roll_back("undo", json!({}));
        self.shows("undo", "waiting for the provisioner");
        self.operator.signal("STOP");
        self.start_provisioner();
        until("the snapshot is restored", || self.list(Kind::Pvc).iter().all(|it| it["status"]["phase"] == "Bound"));
    }

    fn pvc_names(&self) -> Vec<String> {
        self.list(Kind::Pvc).iter().map(|pvc| text(&pvc["metadata"]["name"]).to_owned()).collect()
    }

    /// Checks that `before` is the only PVC, with its damaged data, and that the storage has no other volume.
    #[track_caller]
    fn is_as(&self, before: &Value) {
        let name = text(&before["metadata"]["name"]);
        until("the temporary PVC and volume are gone", || {
            self.pvc_names() == [name] && self.driver.volumes().len() == 1
        });
        let now = self.get(Kind::Pvc, name);
        for path in ["/metadata/uid", "/metadata/annotations", "/metadata/deletionTimestamp", "/spec", "/status/phase"]
        {
            assert_eq!(now.pointer(path), before.pointer(path), "{path}");
        }
        let pv = self.pv(name);
        assert_eq!(pv["spec"]["claimRef"]["uid"], now["metadata"]["uid"]);
        assert_eq!((policy(&pv), &*self.read(name)), ("Delete", DAMAGED));
    }
}

impl Deref for Team {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Drop for Team {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for mut object in [Kind::Rollback, Kind::Pvc, Kind::Volume].into_iter().flat_map(|it| self.own(it)) {
                object["metadata"]["managedFields"].take();
                eprintln!("{object}");
            }
        }
    }
}

/// A cluster with one node in zone `a` and two in zone `b`. Without `binder_resync`, a rollback that waits for that never ends.
fn start_cluster(binder_resync: bool) -> Arc<Cluster> {
    let cluster = Cluster::start(Options { controller_manager: true, binder_resync, ..Options::default() });
    cluster.install_crds(Crds::Operator);
    for (node, zone) in [("a-1", "a"), ("b-1", "b"), ("b-2", "b")] {
        cluster.api.create(Kind::Node, node, json!({"metadata": {"labels": {ZONE: zone}}}));
    }
    Arc::new(cluster)
}

fn policy(pv: &Value) -> &str {
    text(&pv["spec"]["persistentVolumeReclaimPolicy"])
}

#[track_caller]
fn says(said: &str, parts: &[&str]) {
    for part in parts {
        assert!(said.contains(part), "{part:?} is not in:\n{said}");
    }
}
