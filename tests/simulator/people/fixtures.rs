//! The objects that users make, and what a cluster has before its script begins.

use serde_json::{Value, json};
use snapwarden::api::{Family, Key, Kind, Parameters, keys};
use snapwarden::plan::Action;

use crate::check::MOUNT_OPTION;
use crate::model::api::Reply;
use crate::model::driver;
use crate::script::Trait;
use crate::world::World;

const NAMESPACE: &str = "team";
/// The handles of the volumes, which are also their names and those of their claims.
pub const VOLUMES: [&str; 2] = ["data", "logs"];

pub fn claim_key(name: &str) -> Key {
    Key::claim(NAMESPACE, name)
}

pub fn class_key(family: Family) -> Key {
    Key::class(family, "gold")
}

pub fn storage_class_key() -> Key {
    Key::global(Kind::StorageClass, "fast")
}

pub fn snapshot_key(name: &str) -> Key {
    Key::snapshot(Family::Single, NAMESPACE, name)
}

/// There are only two, so that they get used again.
pub fn slot(number: u8) -> Key {
    snapshot_key(["a", "b"][usize::from(number % 2)])
}

pub fn group_key() -> Key {
    Key::snapshot(Family::Group, NAMESPACE, "g")
}

pub fn named(key: &Key, mut body: Value) -> Value {
    body["metadata"]["name"] = (*key.name).into();
    if key.kind.is_namespaced() {
        body["metadata"]["namespace"] = (*key.namespace).into();
    }
    body
}

/// A content for what is on the storage already.
pub fn import(snapshot: &Key, source: Value, policy: &str) -> Value {
    let words = snapshot.kind.family().unwrap().words();
    json!({"spec": {
        "driver": driver::NAME,
        "deletionPolicy": policy,
        "source": source,
        words.reference_field: {"namespace": snapshot.namespace, "name": snapshot.name},
    }})
}

impl World<'_> {
    pub fn furnish(&mut self) {
        let has_groups = self.case.has(Trait::Groups);
        for family in Family::ALL.into_iter().filter(|family| has_groups || *family == Family::Single) {
            self.add_class(family);
            // Left by an earlier cluster, for imports.
            let name = format!("old-{family:?}");
            self.driver.cut(family, &name, &VOLUMES.map(Into::into), &Parameters::new());
            self.driver.snapshots.last_mut().unwrap().was_ready = true;
            self.ledger.released.insert(name);
        }
        self.driver.slowness = if self.case.has(Trait::SlowDriver) { 2 } else { 0 };
        if self.case.has(Trait::Drills) {
            self.add_storage_class();
        }
        VOLUMES.into_iter().for_each(|name| self.add_claim(name));
        self.api.changes.clear();
    }

    pub(super) fn add_class(&mut self, family: Family) {
        let words = family.words();
        let class = json!({
            "metadata": {"annotations": {
                words.default_class: "true",
                keys::DRILL: self.case.has(Trait::DrillingClass).to_string(),
            }},
            "driver": driver::NAME,
            "deletionPolicy": if self.case.has(Trait::RetainingClass) { "Retain" } else { "Delete" },
            "parameters": self.parameters(words.secret_parameter),
        });
        self.add(&class_key(family), class);
    }

    pub(super) fn add_storage_class(&mut self) {
        let class = json!({"provisioner": driver::NAME, "parameters": self.parameters("provisioner-secret")});
        self.add(&storage_class_key(), class);
    }

    /// A bound claim. Its volume stays when it goes, and is bound to the next claim of that name.
    pub(super) fn add_claim(&mut self, name: &str) {
        let (claim_key, volume_key) = (claim_key(name), Key::global(Kind::Volume, name));
        let spec = json!({"volumeName": name, "storageClassName": "fast", "accessModes": ["ReadWriteOnce"]});
        let uid = self.add(&claim_key, json!({"metadata": {"labels": {"app": "db"}}, "spec": spec}));
        self.api.write(&claim_key, Action::PatchStatus, json!({"status": {"phase": "Bound"}})).unwrap();
        let volume = json!({"spec": {
            "csi": {"driver": driver::NAME, "volumeHandle": name},
            "claimRef": {"namespace": NAMESPACE, "name": name, "uid": uid},
            "mountOptions": [MOUNT_OPTION],
        }});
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
