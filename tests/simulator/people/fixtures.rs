//! The objects that users make, and what a cluster has before its script begins.

use serde_json::{Value, json};
use snapwarden::api::{Family, Key, Kind, keys};
use snapwarden::plan::Action;

use crate::check::MOUNT_OPTION;
use crate::model::api::Reply;
use crate::model::layout::{Disk, Site};
use crate::script::Trait;
use crate::world::World;

const HOST_LABEL: &str = "kubernetes.io/hostname";

pub fn snapshot_key(namespace: &str, name: &str) -> Key {
    Key::snapshot(Family::Single, namespace, name)
}

/// There are only two in each namespace, so that they get used again.
pub fn slot(disk: &Disk, number: u8) -> Key {
    snapshot_key(&disk.claim.namespace, ["a", "b"][usize::from(number % 2)])
}

pub fn group_key(namespace: &str) -> Key {
    Key::snapshot(Family::Group, namespace, "g")
}

pub fn named(key: &Key, mut body: Value) -> Value {
    body["metadata"]["name"] = (*key.name).into();
    if key.kind.is_namespaced() {
        body["metadata"]["namespace"] = (*key.namespace).into();
    }
    body
}

/// A content for what is on the storage already.
pub fn import(site: Site, snapshot: &Key, source: Value, policy: &str) -> Value {
    let names = snapshot.kind.family().unwrap().names();
    let mut content = json!({"spec": {
        "driver": site.driver,
        "deletionPolicy": policy,
        "source": source,
        names.reference_field: {"namespace": snapshot.namespace, "name": snapshot.name},
    }});
    if let Some(node) = site.node {
        content["metadata"]["labels"] = json!({keys::NODE_LABEL: node});
    }
    content
}

impl World<'_> {
    pub fn furnish(&mut self) {
        let has_groups = self.case.has(Trait::Groups);
        for (place, site) in self.layout.sites.clone().into_iter().enumerate() {
            let has_classes = self.api.get(&site.class(Family::Single)).is_some();
            let disks = self.layout.disks.iter().filter(|disk| disk.site == site);
            let volumes: Vec<_> = disks.take(2).map(|disk| disk.handle.into()).collect();
            for family in Family::ALL.into_iter().filter(|family| has_groups || *family == Family::Single) {
                if !has_classes {
                    self.add_class(site, family);
                }
                // Left by an earlier cluster, for imports.
                let name = format!("old-{family:?}");
                self.drivers[place].inherit(family, &name, &volumes);
                self.ledger.released.insert(name);
            }
            if self.case.has(Trait::Drills) && !has_classes {
                self.add_storage_class(site);
            }
            if let Some(node) = site.node {
                self.add_missing_node(node);
            }
        }
        self.layout.disks.clone().iter().for_each(|disk| self.add_claim(disk));
        self.api.changes.clear();
    }

    pub fn add_missing_node(&mut self, name: &str) {
        let key = Key::global(Kind::Node, name);
        if self.api.get(&key).is_none() {
            self.add(&key, json!({"metadata": {"labels": {HOST_LABEL: name}}}));
        }
    }

    pub(super) fn add_class(&mut self, site: Site, family: Family) {
        let names = family.names();
        let class = json!({
            "metadata": {"annotations": {
                names.default_class: "true",
                keys::DRILL: self.case.has(Trait::DrillingClass).to_string(),
            }},
            "driver": site.driver,
            "deletionPolicy": if self.case.has(Trait::RetainingClass) { "Retain" } else { "Delete" },
            "parameters": self.parameters(names.secret_parameter),
        });
        self.add(&site.class(family), class);
    }

    pub(super) fn add_storage_class(&mut self, site: Site) {
        let mut class = json!({"provisioner": site.driver, "parameters": self.parameters("provisioner-secret")});
        if self.case.has(Trait::PinningClass) {
            class["parameters"]["subDir"] = "live".into();
        }
        if self.case.has(Trait::RetainingStorageClass) {
            class["reclaimPolicy"] = "Retain".into();
        }
        self.add(&site.storage_class(), class);
    }

    /// A bound claim. Its volume stays when it goes, and is bound to the next claim of that name.
    pub(super) fn add_claim(&mut self, Disk { claim, volume, handle, site, is_selected }: &Disk) {
        let volume_key = Key::global(Kind::Pv, *volume);
        let class = site.storage_class().name;
        let spec = json!({"volumeName": volume, "storageClassName": class, "accessModes": ["ReadWriteOnce"]});
        let labels = json!({"app": if *is_selected { "db" } else { "web" }});
        let uid = self.add(claim, json!({"metadata": {"labels": labels}, "spec": spec}));
        self.api.write(claim, Action::PatchStatus, json!({"status": {"phase": "Bound"}})).unwrap();
        let mut volume = json!({"spec": {
            "csi": {"driver": site.driver, "volumeHandle": handle},
            "claimRef": {"namespace": claim.namespace, "name": claim.name, "uid": uid},
            "mountOptions": [MOUNT_OPTION],
        }});
        if let Some(node) = site.node {
            let term = json!({"matchExpressions": [{"key": HOST_LABEL, "operator": "In", "values": [node]}]});
            volume["spec"]["nodeAffinity"] = json!({"required": {"nodeSelectorTerms": [term]}});
        }
        let action = if self.api.get(&volume_key).is_some() { Action::Patch } else { Action::Create };
        self.api.write(&volume_key, action, named(&volume_key, volume)).unwrap();
    }

    /// Gives the uid.
    fn add(&mut self, key: &Key, body: Value) -> String {
        match self.api.write(key, Action::Create, named(key, body)) {
            Ok(Reply::Object(object)) => object.uid().into(),
            other => panic!("cannot create {key}: {other:?}"),
        }
    }

    /// No two classes have the same.
    fn parameters(&mut self, secret: &str) -> Value {
        let mut parameters = json!({"edition": self.ledger.fresh().to_string()});
        if self.case.has(Trait::Secrets) {
            for part in ["name", "namespace"] {
                parameters[format!("{}{secret}-{part}", keys::RESERVED_PREFIX)] = "storage".into();
            }
        }
        parameters
    }
}
