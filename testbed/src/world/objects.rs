//! A user's objects, in one line each. Every `_with` form lays its JSON over the usual object, as a merge patch.

use k8s_openapi::ByteString;
use serde_json::{Map, Value, json};

use super::World;
use crate::api::text;
use crate::{Kind, merged};

/// Cluster-wide objects. Their names are [`World::scoped`], and these methods return them.
impl World {
    /// A name that no other world uses.
    pub fn scoped(&self, name: &str) -> String {
        format!("{name}-{}", self.namespace())
    }

    /// A VolumeSnapshotClass of this driver, with the policy `Delete`.
    pub fn class(&self, name: &str) -> String {
        self.class_with(Kind::Class, name, json!({}))
    }

    /// A VolumeGroupSnapshotClass of this driver, with the policy `Delete`.
    pub fn group_class(&self, name: &str) -> String {
        self.class_with(Kind::GroupClass, name, json!({}))
    }

    /// A [`Kind::Class`] or [`Kind::GroupClass`] that is annotated as this driver's default.
    pub fn default_class(&self, kind: Kind, name: &str) -> String {
        let family = if kind == Kind::GroupClass { "groupsnapshot" } else { "snapshot" };
        let annotation = format!("{family}.storage.kubernetes.io/is-default-class");
        self.class_with(kind, name, json!({"metadata": {"annotations": {annotation: "true"}}}))
    }

    /// A [`Kind::Class`] or [`Kind::GroupClass`].
    pub fn class_with(&self, kind: Kind, name: &str, fields: Value) -> String {
        self.create_scoped(
            kind,
            name,
            merged(json!({"driver": self.driver.name(), "deletionPolicy": "Delete"}), fields),
        )
    }

    /// A StorageClass of this driver.
    pub fn storage_class(&self, name: &str, fields: Value) -> String {
        self.create_scoped(Kind::StorageClass, name, merged(json!({"provisioner": self.driver.name()}), fields))
    }

    /// A content for a snapshot that the storage already has, and the VolumeSnapshot `name` that asks for it.
    /// See [`Driver::add_snapshot`](crate::Driver::add_snapshot) for a handle.
    pub fn import(&self, name: &str, handle: &str) -> String {
        self.import_with(name, handle, json!({}))
    }

    pub fn import_with(&self, name: &str, handle: &str, content: Value) -> String {
        let usual = json!({"spec": {
            "driver": self.driver.name(),
            "deletionPolicy": "Delete",
            "source": {"snapshotHandle": handle},
            "volumeSnapshotRef": {"namespace": self.namespace(), "name": name},
        }});
        let content = self.create_scoped(Kind::Content, name, merged(usual, content));
        self.create(Kind::Snapshot, name, json!({"spec": {"source": {"volumeSnapshotContentName": content}}}));
        content
    }

    fn create_scoped(&self, kind: Kind, name: &str, fields: Value) -> String {
        text(&self.create(kind, &self.scoped(name), fields)["metadata"]["name"]).to_owned()
    }
}

/// Objects in the world's namespace. They keep the names given, and these methods return the new object.
impl World {
    /// A PVC of 1Gi, bound to the PersistentVolume `scoped(name)`, whose volume on the storage is `vol-NAME`.
    pub fn pvc(&self, name: &str) -> Value {
        self.pvc_with(name, json!({}), json!({}))
    }

    /// The PersistentVolume takes its size, class and modes from the PVC.
    pub fn pvc_with(&self, name: &str, pvc: Value, volume: Value) -> Value {
        let (volume_name, handle) = (self.scoped(name), format!("vol-{name}"));
        self.driver.add_volume(&handle);
        let pvc = self.pending_pvc(name, merged(json!({"spec": {"volumeName": volume_name}}), pvc));
        let spec = &pvc["spec"];
        let usual = json!({"spec": {
            "accessModes": spec["accessModes"],
            "volumeMode": spec["volumeMode"],
            "storageClassName": spec["storageClassName"],
            "capacity": spec["resources"]["requests"],
            "claimRef": {"namespace": self.namespace(), "name": name, "uid": pvc["metadata"]["uid"]},
            "csi": {"driver": self.driver.name(), "volumeHandle": handle},
        }});
        self.create(Kind::Volume, &volume_name, merged(usual, volume));
        let status =
            json!({"phase": "Bound", "accessModes": spec["accessModes"], "capacity": spec["resources"]["requests"]});
        self.patch_status(Kind::Pvc, name, status)
    }

    /// A bound PVC with the label `app`, which [`World::group`] selects by.
    pub fn app_pvc(&self, name: &str, app: &str) -> Value {
        self.pvc_with(name, json!({"metadata": {"labels": {"app": app}}}), json!({}))
    }

    /// A PVC of 1Gi with no volume.
    pub fn pending_pvc(&self, name: &str, fields: Value) -> Value {
        let usual = json!({"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}});
        self.create(Kind::Pvc, name, merged(usual, fields))
    }

    /// A PVC that restores from the snapshot, and stays Pending because it has no class.
    pub fn restoring_pvc(&self, name: &str, snapshot: &str) -> Value {
        let source = json!({"apiGroup": "snapshot.storage.k8s.io", "kind": "VolumeSnapshot", "name": snapshot});
        self.pending_pvc(name, json!({"spec": {"dataSource": source}}))
    }

    pub fn secret(&self, name: &str, data: &[(&str, &str)]) -> Value {
        let entry = |&(key, value): &(&str, &str)| (key.to_owned(), json!(ByteString(value.into())));
        self.create(Kind::Secret, name, json!({"data": data.iter().map(entry).collect::<Map<_, _>>()}))
    }

    pub fn snapshot(&self, name: &str, pvc: &str, class: Option<&str>) -> Value {
        let spec = json!({"source": {"persistentVolumeClaimName": pvc}, "volumeSnapshotClassName": class});
        self.create(Kind::Snapshot, name, json!({"spec": spec}))
    }

    /// A VolumeGroupSnapshot of the PVCs whose label `app` has this value.
    pub fn group(&self, name: &str, app: &str, class: Option<&str>) -> Value {
        let source = json!({"selector": {"matchLabels": {"app": app}}});
        self.create(Kind::Group, name, json!({"spec": {"source": source, "volumeGroupSnapshotClassName": class}}))
    }
}

/// Look-ups that follow a reference from one object to another.
impl World {
    /// Waits until a [`Kind::Snapshot`] or [`Kind::Group`] names its content, and returns that name.
    #[track_caller]
    pub fn content_name(&self, kind: Kind, name: &str) -> String {
        let field = format!("bound{}ContentName", kind.type_meta().1);
        text(&self.wait(kind, name, "is bound", |object| object["status"][&field].is_string())["status"][&field]).into()
    }

    /// Waits until a snapshot has been cut, and returns its id on the storage.
    #[track_caller]
    pub fn snapshot_handle(&self, snapshot: &str) -> String {
        let name = self.content_name(Kind::Snapshot, snapshot);
        let content = self.wait(Kind::Content, &name, "is cut", |each| each["status"]["snapshotHandle"].is_string());
        text(&content["status"]["snapshotHandle"]).to_owned()
    }

    /// Waits until a PVC is bound, and returns the id of its volume on the storage.
    #[track_caller]
    pub fn volume_handle(&self, pvc: &str) -> String {
        let pvc = self.wait(Kind::Pvc, pvc, "is bound", |pvc| pvc["status"]["phase"] == "Bound");
        text(&self.get(Kind::Volume, text(&pvc["spec"]["volumeName"]))["spec"]["csi"]["volumeHandle"]).to_owned()
    }
}
