//! A namespace with a PVC and its snapshot, for the tests of restores and rollbacks.

use snapwarden_model::record::Variant;
use snapwarden_model::{IndexKey, keys};

use super::*;

pub const NOON: &str = "2026-01-01T12:00:00Z";

pub struct Shop {
    pub scene: Scene,
    /// The kinds that the user may not read.
    pub hidden: Vec<Kind>,
}

pub fn pvc(name: &str) -> Key {
    Key::pvc("team", name)
}

pub fn pv(name: &str) -> Key {
    Key::global(Kind::Pv, name)
}

pub fn class(name: &str) -> Key {
    Key::global(Kind::StorageClass, name)
}

pub fn in_team(kind: Kind, name: &str) -> Key {
    Key { kind, ..pvc(name) }
}

pub fn monday() -> Key {
    Key::snapshot(Family::Single, "team", "monday")
}

impl Shop {
    /// The PVC `data` of 1Gi in the class `disk`, with the PV `pvc-data-uid` and the ready snapshot `monday`.
    pub fn new() -> Shop {
        let mut scene = Scene::new(Role::Operator, Family::Single);
        scene.objects.clear();
        let mut shop = Shop { scene, hidden: Vec::new() };
        shop.put(&Key::global(Kind::Namespace, "team"), json!({}));
        shop.put(&class("disk"), json!({"provisioner": DRIVER}));
        shop.bound_pvc("data");
        shop.put(&monday(), json!({"spec": {"source": {"persistentVolumeClaimName": "data"}}}));
        shop.put(&monday(), json!({"status": {"readyToUse": true, "restoreSize": "1Gi"}}));
        shop.record(json!({}));
        shop
    }

    /// Leaves the user only what our own roles grant.
    pub fn as_tenant(&mut self) {
        self.hidden = vec![Kind::Pv, Kind::Node, Kind::CsiNode, Kind::Content(Family::Single)];
    }

    pub fn put(&mut self, key: &Key, patch: Value) {
        self.scene.put(key, patch);
    }

    pub fn remove(&mut self, key: &Key) {
        self.scene.objects.remove(key);
    }

    /// Gives `monday` a source record with these differences from `data`.
    pub fn record(&mut self, changes: Value) {
        let mut record = json!({
            "claim": "data", "storageClass": "disk", "accessModes": ["ReadWriteOnce"], "volumeMode": "Filesystem",
            "size": "1Gi", "request": "1Gi",
        });
        json_patch::merge(&mut record, &changes);
        self.put(&monday(), json!({"metadata": {"annotations": {keys::SOURCE: record.to_string()}}}));
    }

    pub fn bound_pvc(&mut self, name: &str) {
        let spec = json!({
            "storageClassName": "disk", "accessModes": ["ReadWriteOnce"], "volumeMode": "Filesystem",
            "resources": {"requests": {"storage": "1Gi"}},
        });
        self.put(&pvc(name), json!({"spec": spec}));
        self.provision(&pvc(name));
    }

    /// Gives a PVC a volume, as the provisioner and the binder would.
    pub fn provision(&mut self, key: &Key) -> Key {
        let uid = self.scene.objects[key]["metadata"]["uid"].clone();
        let volume = pv(&format!("pvc-{}", uid.as_str().unwrap()));
        let spec = json!({
            "csi": {"driver": DRIVER, "volumeHandle": volume.name}, "storageClassName": "disk",
            "claimRef": {"namespace": key.namespace, "name": key.name, "uid": uid},
            "volumeMode": "Filesystem", "persistentVolumeReclaimPolicy": "Delete",
        });
        self.put(&volume, json!({"metadata": {"uid": volume.name}, "spec": spec, "status": {"phase": "Bound"}}));
        let status = json!({"phase": "Bound", "capacity": {"storage": "1Gi"}});
        self.put(key, json!({"spec": {"volumeName": volume.name}, "status": status}));
        volume
    }

    /// Asks a rule about the object `key`.
    pub fn ask<T: Variant, R>(&self, key: &Key, rule: impl FnOnce(&View, &T) -> R) -> R {
        let store = Seen { shop: self, cache: self.scene.cache(WatchEvent::Listed) };
        let now = NOON.parse().unwrap();
        let at = Context {
            settings: &self.scene.settings,
            driver: None,
            connected: false,
            group_version: "v1",
            now,
            api_server_now: None,
        };
        rule(&View::of_fresh_records(at, &store), T::of(store.get(key).unwrap()).unwrap())
    }
}

/// What the user may see of a shop.
struct Seen<'a> {
    shop: &'a Shop,
    cache: Cache,
}

impl Store for Seen<'_> {
    fn get(&self, key: &Key) -> Option<&Record> {
        self.cache.get(key).filter(|_| !self.shop.hidden.contains(&key.kind))
    }

    fn find(&self, index_key: &IndexKey) -> Vec<&Record> {
        if self.may_read(index_key) { self.cache.find(index_key) } else { Vec::new() }
    }

    fn may_read(&self, index_key: &IndexKey) -> bool {
        !self.shop.hidden.contains(&index_key.kind())
    }

    fn json(&self, key: &Key) -> Option<&Value> {
        self.shop.scene.objects.get(key)
    }
}

#[track_caller]
pub fn says(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    assert!(parts.iter().all(|part| text.contains(part)), "not all of {parts:?} are in: {text}");
}
