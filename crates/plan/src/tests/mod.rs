//! Plans a handful of objects, written as the API server would send them.

mod classes;
mod copies;
mod errors;
mod jobs;
mod lifecycles;
mod listing;
mod polls;
mod recycle_bin;
mod replies;
mod restores;
mod rollbacks;
mod shop;
mod takeover;
mod templates;
mod tenants;
mod view;

use std::collections::BTreeMap;

use serde_json::{Value, json};
use snapwarden_cache::{Cache, WatchEvent};
use snapwarden_model::call::DriverInfo;
use snapwarden_model::{Family, Key, Kind, Selection, Store, Time};

use super::*;

const DRIVER: &str = "disk.example.com";

struct Scene {
    objects: BTreeMap<Key, Value>,
    memos: BTreeMap<Key, Memo>,
    settings: Settings,
    driver: DriverInfo,
}

fn snapshot_key(family: Family) -> Key {
    Key::snapshot(family, "team", "snap")
}

impl Scene {
    /// The bound PVC `data`, and a request `snap` for a snapshot of it in the class `gold`, which does not exist.
    fn new(role: Role, family: Family) -> Scene {
        let driver =
            DriverInfo { name: DRIVER.into(), supports_groups: true, lists_snapshots: true, ..Default::default() };
        let mut scene =
            Scene { objects: BTreeMap::new(), memos: BTreeMap::new(), settings: Settings::new(role), driver };
        let spec = json!({"volumeName": "pv", "accessModes": ["ReadWriteOnce"], "storageClassName": "fast"});
        let status = json!({"phase": "Bound", "capacity": {"storage": "1Gi"}});
        scene.put(
            &Key::pvc("team", "data"),
            json!({"metadata": {"labels": {"app": "db"}}, "spec": spec, "status": status}),
        );
        let csi = json!({"driver": DRIVER, "volumeHandle": "vol"});
        let spec = json!({"csi": csi, "volumeMode": "Filesystem", "claimRef": {"namespace": "team", "name": "data"}});
        scene.put(&Key::global(Kind::Pv, "pv"), json!({"spec": spec}));
        let source = match family {
            Family::Single => json!({"persistentVolumeClaimName": "data"}),
            Family::Group => json!({"selector": {"matchLabels": {"app": "db"}}}),
        };
        scene.put(&snapshot_key(family), json!({"spec": {"source": source, family.names().class_field: "gold"}}));
        scene
    }

    fn class(&mut self, family: Family, name: &str, fields: Value) {
        let key = Key::class(family, name);
        self.put(&key, json!({"driver": DRIVER, "deletionPolicy": "Delete"}));
        self.put(&key, fields);
    }

    /// Creates or merge-patches an object. Like a list's items, it has neither `kind` nor `apiVersion`.
    fn put(&mut self, key: &Key, patch: Value) {
        let namespace = key.kind.is_namespaced().then_some(&key.namespace);
        let uid = format!("{}-uid", key.name.chars().take(12).collect::<String>());
        let new = json!({"metadata": {"namespace": namespace, "name": key.name, "uid": uid, "resourceVersion": "0"}});
        let object = self.objects.entry(key.clone()).or_insert(new);
        json_patch::merge(object, &patch);
        let version: u64 = object["metadata"]["resourceVersion"].as_str().unwrap().parse().unwrap();
        object["metadata"]["resourceVersion"] = (version + 1).to_string().into();
    }

    fn cache(&self, watch_event: fn(Box<str>) -> WatchEvent) -> Cache {
        let mut cache = Cache::new(Watches::of(&self.settings, true).all(), false);
        for (key, object) in &self.objects {
            cache.observe(key.kind, watch_event(object.to_string().into()));
        }
        cache
    }

    fn look<T>(&self, cache: &Cache, key: &Key, ask: impl FnOnce(&View, &Record) -> T) -> T {
        let driver = self.settings.role.is_sidecar().then_some(&self.driver);
        let at = Context {
            settings: &self.settings,
            driver,
            connected: true,
            group_version: "v1",
            now: Time::default(),
            api_server_now: None,
        };
        ask(&View::of_cache(at, cache, self.memos.get(key)), cache.get(key).unwrap())
    }

    fn memo(&mut self, key: &Key) -> &mut Memo {
        self.memos.entry(key.clone()).or_default()
    }

    /// The next write for `key`, after the reads that it asks for.
    #[track_caller]
    fn write_for(&mut self, key: &Key) -> Write {
        for _ in 0..3 {
            match self.decide(key) {
                Step::Write(mut writes) => return writes.remove(0),
                Step::Get(others) => others.iter().for_each(|other| self.answer_get(key, other)),
                step => panic!("{step:?}"),
            }
        }
        panic!("{key} goes on reading");
    }

    fn answer_get(&mut self, reader: &Key, key: &Key) {
        let object = self.objects.get(key).and_then(|it| Fetched::decode(key, &it.to_string(), true));
        self.memo(reader).reads.fetched(key, object);
        self.memo(reader).reads.cache_is_current(key);
    }

    fn decide(&self, key: &Key) -> Step {
        self.look(&self.cache(WatchEvent::Listed), key, decide)
    }
}
