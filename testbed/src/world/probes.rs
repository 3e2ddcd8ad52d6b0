//! Shows that something does not happen, although the programs have had their chance to do it.

use serde_json::{Value, json};

use super::World;
use crate::{Api, Kind, Role, stays};

impl World {
    /// Waits until the running programs have looked at every change so far, and then checks that the condition [`stays`].
    ///
    /// A watch delivers in order, so a program that has reacted to a new object has seen all earlier ones of that kind.
    /// These probes have a namespace of their own, lead to no CSI call, and are gone before the check.
    #[track_caller]
    pub fn stays(&self, what: &str, condition: impl FnMut() -> bool) {
        let roles = self.running_roles();
        assert!(!roles.is_empty(), "no program is running that could break this: {what}");
        let api = self.within(&format!("{}-probes", self.namespace()));
        if !api.exists(Kind::Namespace, api.namespace()) {
            api.create(Kind::Namespace, api.namespace(), json!({}));
        }
        if roles.iter().any(|role| *role != Role::Operator) {
            self.probe_snapshots(&api, &roles);
        }
        if roles.contains(&Role::Operator) {
            probe_operator(&api);
        }
        stays(what, condition);
    }

    fn probe_snapshots(&self, api: &Api, roles: &[Role]) {
        let (name, driver) = (self.scoped("probe"), self.driver.name());
        let reference = json!({"namespace": api.namespace(), "name": "import"});
        let content = json!({
            "driver": driver,
            "deletionPolicy": "Retain",
            "source": {"volumeHandle": "probe"},
            "volumeSnapshotRef": reference,
        });
        let pvc = json!({"accessModes": ["ReadWriteOnce"], "storageClassName": "", "resources": {"requests": {"storage": "1"}}});
        let of_pvc = json!({"source": {"persistentVolumeClaimName": "pending"}, "volumeSnapshotClassName": name});
        let probes = [
            (Kind::Class, &*name, json!({"driver": driver, "deletionPolicy": "Retain"})),
            (Kind::Content, &name, json!({"spec": content})),
            (Kind::Pvc, "pending", json!({"spec": pvc})),
            (Kind::Snapshot, "import", json!({"spec": {"source": {"volumeSnapshotContentName": name}}})),
            (Kind::Snapshot, "of-pvc", json!({"spec": of_pvc})),
        ];
        for (kind, name, fields) in &probes {
            api.create(*kind, name, fields.clone());
        }
        if roles.iter().any(|role| matches!(role, Role::Standalone | Role::Controller)) {
            api.error(Kind::Snapshot, "import", "ContentMismatch");
            api.error(Kind::Snapshot, "of-pvc", "ClaimUnbound");
        }
        if roles.iter().any(|role| matches!(role, Role::Standalone | Role::Sidecar)) {
            api.error(Kind::Content, &name, "ContentUnbound");
        }
        for (kind, name, _) in probes.iter().rev() {
            api.patch(*kind, name, json!({"metadata": {"finalizers": Value::Null}}));
            api.delete(*kind, name);
        }
    }
}

fn probe_operator(api: &Api) {
    let spec =
        json!({"schedule": "0 0 29 2 *", "selector": {"matchLabels": {"app": "none"}}, "retention": {"last": 1}});
    api.create(Kind::Schedule, "probe", json!({"spec": spec}));
    api.wait(Kind::Schedule, "probe", "has a status", |schedule| schedule["status"].is_object());
    api.delete(Kind::Schedule, "probe");
}
