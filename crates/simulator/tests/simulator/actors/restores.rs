//! `kubectl volumesnapshot restore`, in the snapshot's namespace and as a clone to another.

use serde_json::{Value, json};
use snapwarden_cache::{Cache, WatchEvent};
use snapwarden_model::record::Variant;
use snapwarden_model::{Family, Key, Kind, Snapshot, Store, keys};
use snapwarden_plan::restore::{self, Overrides, Purpose, Request};
use snapwarden_plan::{Context, Role, Settings, View};

use super::fixtures;
use crate::check::{CheckResult, Wish};
use crate::model::layout::{NAMESPACE, SECOND_NAMESPACE};
use crate::model::object::text;
use crate::trace::note;
use crate::world::World;

/// The kinds that the command reads.
const KINDS: [Kind; 5] =
    [Kind::Snapshot(Family::Single), Kind::Content(Family::Single), Kind::Pvc, Kind::Pv, Kind::StorageClass];

impl World<'_> {
    /// The real planner decides on the PVC, or refuses. The command's requests are made in one step.
    pub(super) fn restore_with_plugin(&mut self, bits: u8, is_clone: bool) -> CheckResult {
        let Some(snapshot) = self.a_usable_snapshot(Family::Single, bits >> 1) else { return Ok(()) };
        let Some(content) = self.api.content_of(&snapshot).cloned() else { return Ok(()) };
        let name = if bits & 1 == 0 { "data" } else { "report" };
        let key = Key::pvc(if is_clone { SECOND_NAMESPACE } else { NAMESPACE }, name);
        if self.api.get(&key).is_some() {
            return Ok(());
        }
        let manifest = match self.plan_restore(&snapshot.key, &key) {
            Ok(manifest) => manifest,
            Err(refusal) => {
                note!(self, "the command refuses: {refusal}");
                return Ok(());
            }
        };
        if is_clone {
            let copy = fixtures::snapshot_key(SECOND_NAMESPACE, text(&manifest["spec"]["dataSource"]["name"]));
            let handle = json!({"snapshotHandle": content.handle()});
            let imported = fixtures::import(self.layout.backends[0], &copy, handle, "Retain");
            self.create(&Key::content(Family::Single, copy.name.clone()), imported)?;
            let metadata = json!({"labels": {keys::COPY_OF: snapshot.uid()}});
            let spec = json!({"source": {"volumeSnapshotContentName": copy.name}});
            self.create(&copy, json!({"metadata": metadata, "spec": spec}))?;
        }
        let uid: String = self.add(&key, manifest).uid().into();
        self.ledger.created_by_us.insert(uid.clone());
        self.ledger.wishes.push(Wish { key, uid, data: self.all_data_of(&snapshot), since: self.clock });
        self.publish()
    }

    fn plan_restore(&self, snapshot: &Key, pvc: &Key) -> Result<Value, String> {
        let mut cache = Cache::new(KINDS, false);
        for kind in KINDS {
            let listed = self.api.all(kind).map(|object| WatchEvent::Listed(object.text.clone()));
            for event in [WatchEvent::ListBegins].into_iter().chain(listed).chain([WatchEvent::ListEnds(0)]) {
                cache.observe(kind, event);
            }
        }
        let (settings, now) = (&Settings::new(Role::Controller), self.api.now);
        let at = Context { settings, driver: None, connected: false, group_version: "v1", now, api_server_now: None };
        let request = Request {
            snapshot: cache.get(snapshot).and_then(Snapshot::of).expect("the snapshot has just been listed"),
            pvc,
            purpose: Purpose::Lasting { is_one_of_several: false },
            overrides: &Overrides { drops_metadata: *pvc.name != *"data", ..Overrides::default() },
        };
        let plan = restore::plan(&View::of_fresh_records(at, &cache), &request).map_err(|stop| format!("{stop:?}"))?;
        let metadata = json!({"labels": plan.metadata.labels, "annotations": plan.metadata.annotations});
        Ok(json!({"metadata": metadata, "spec": plan.spec}))
    }

    /// With `--wait`, the command removes a clone's copy of the snapshot once the PVC is bound.
    pub(super) fn end_clones(&mut self) -> CheckResult {
        let pvcs = self.api.all(Kind::Pvc).filter(|pvc| *pvc.key.namespace == *SECOND_NAMESPACE);
        let names = pvcs.filter(|pvc| pvc.phase() == "Bound").filter_map(|pvc| pvc.spec("dataSource")["name"].as_str());
        let copies = names.filter_map(|name| self.api.get(&fixtures::snapshot_key(SECOND_NAMESPACE, name)));
        let pairs = copies.flat_map(|copy| [Some(copy), self.api.content_of(copy)]).flatten();
        let keys: Vec<Key> = pairs.map(|object| object.key.clone()).collect();
        keys.iter().try_for_each(|key| self.delete(key))
    }
}
