//! What the API server accepts and refuses once it has the CRDs.
//!
//! The tables name fields and not messages, so with `CRDS` set to a folder of the Kubernetes project's definitions
//! they show that those agree with ours.

use serde_json::{Value, json};
use testbed::{ApiError, Kind, World, merged};

use self::Admission::*;

#[derive(Clone, Copy)]
enum Admission {
    Accepted,
    /// With the field that the refusal names.
    Refused(&'static str),
    RefusedSinceV1beta2(&'static str),
}

/// Every JSON value in it is a merge patch over `usual`.
struct Table {
    kind: Kind,
    usual: Value,
    creates: Vec<(Value, Admission)>,
    /// The object before, and the change to it.
    updates: Vec<(Value, Value, Admission)>,
}

impl Table {
    fn check(&self, world: &World) {
        let is_group = matches!(self.kind, Kind::Group | Kind::GroupContent | Kind::GroupClass);
        for version in if is_group { &["v1", "v1beta2", "v1beta1"][..] } else { &["v1"] } {
            let versioned = |text: &str| text.replacen("/v1", &format!("/{version}"), 1);
            let collection = versioned(&self.kind.collection(world.namespace()));
            let (api_version, kind) = self.kind.type_meta();
            let create = |name: &str, fields: &Value, query: &str| {
                let head = json!({"apiVersion": versioned(api_version), "kind": kind, "metadata": {"name": name}});
                let object = merged(merged(head, self.usual.clone()), fields.clone());
                world.request("POST", &format!("{collection}{query}"), object)
            };
            let patch = |name: &str, change: &Value| {
                let subresource = if change["status"].is_null() { "" } else { "/status" };
                world.request("PATCH", &format!("{collection}/{name}{subresource}"), change.clone())
            };
            for (fields, verdict) in &self.creates {
                let reply = create(&world.scoped("new"), fields, "?dryRun=All");
                verdict.check(version, reply, &format!("creating {fields}"));
            }
            for (index, (before, change, verdict)) in self.updates.iter().enumerate() {
                let name = world.scoped(&format!("{version}-{index}"));
                create(&name, before, "").unwrap();
                patch(&name, before).unwrap();
                verdict.check(version, patch(&name, change), &format!("changing {before} by {change}"));
            }
        }
    }
}

impl Admission {
    fn check(self, version: &str, reply: Result<Value, ApiError>, case: &str) {
        let field = match self {
            Accepted => None,
            Refused(field) => Some(field),
            RefusedSinceV1beta2(field) => (version != "v1beta1").then_some(field),
        };
        match (field, &reply) {
            (None, Ok(_)) => {}
            (Some(field), Err(error)) if error.code == 422 && error.message.contains(&format!("{field}: ")) => {}
            _ => panic!("{case} in {version}: expected the refusal of {field:?}, got {reply:?}"),
        }
    }
}

/// `{"a": {"b": value}}` for the path `a.b`.
fn set(path: &str, value: impl Into<Value>) -> Value {
    path.rsplit('.').fold(value.into(), |inner, field| json!({field: inner}))
}

fn unset(path: &str) -> Value {
    set(path, Value::Null)
}

fn source(fields: Value) -> Value {
    set("spec.source", fields)
}

/// The cases of a source that is one of two fields, each given with two values. The usual object has the first field.
fn add_source_cases(table: &mut Table, [(one, a, other_a), (two, b, other_b)]: [(&'static str, Value, Value); 2]) {
    let (first, second) = (source(json!({one: a, two: null})), source(json!({one: null, two: b})));
    table.creates.extend([
        (first.clone(), Accepted),
        (second.clone(), Accepted),
        (source(json!({two: b})), Refused("spec.source")),
        (source(json!({one: null})), Refused("spec.source")),
        (unset("spec.source"), Refused("spec.source")),
        (unset("spec"), Refused("spec")),
    ]);
    table.updates.extend([
        (first.clone(), second.clone(), Refused("spec.source")),
        (second.clone(), first.clone(), Refused("spec.source")),
        (first, source(json!({one: other_a})), Refused(one)),
        (second, source(json!({two: other_b})), Refused(two)),
    ]);
}

#[test]
fn snapshots_are_validated() {
    let class = "spec.volumeSnapshotClassName";
    let mut table = Table {
        kind: Kind::Snapshot,
        usual: set("spec.source.persistentVolumeClaimName", "a"),
        creates: vec![
            (set(class, ""), Refused(class)),
            // A member of a group whose PVC is not known has this.
            (set("spec.source.persistentVolumeClaimName", ""), Accepted),
        ],
        updates: vec![
            (set(class, "a"), set(class, "b"), Accepted),
            (set(class, "a"), unset(class), Accepted),
            (json!({}), set("status.restoreSize", "1.5Gi"), Accepted),
            (json!({}), set("status.restoreSize", "1e9"), Accepted),
            (json!({}), set("status.restoreSize", 1024), Accepted),
            (json!({}), set("status.restoreSize", "5 GB"), Refused("status.restoreSize")),
            (json!({}), set("status.creationTime", "yesterday"), Refused("status.creationTime")),
            (json!({}), set("status.error.time", "yesterday"), Refused("status.error.time")),
        ],
    };
    let fields = ["persistentVolumeClaimName", "volumeSnapshotContentName"];
    add_source_cases(&mut table, fields.map(|field| (field, json!("a"), json!("b"))));
    table.check(&World::new());
}

#[test]
fn contents_are_validated() {
    let world = World::new();
    let mode = "spec.sourceVolumeMode";
    let mut table = Table {
        kind: Kind::Content,
        usual: json!({"spec": {
            "driver": world.driver.name(),
            "deletionPolicy": "Delete",
            "source": {"volumeHandle": "a"},
            "volumeSnapshotRef": {"namespace": world.namespace(), "name": "a"},
        }}),
        creates: vec![
            (unset("spec.driver"), Refused("spec.driver")),
            (unset("spec.deletionPolicy"), Refused("spec.deletionPolicy")),
            (set("spec.deletionPolicy", "delete"), Refused("spec.deletionPolicy")),
            (unset("spec.volumeSnapshotRef.name"), Refused("spec.volumeSnapshotRef")),
            (unset("spec.volumeSnapshotRef.namespace"), Refused("spec.volumeSnapshotRef")),
        ],
        updates: vec![
            (json!({}), set("spec.deletionPolicy", "Retain"), Accepted),
            (json!({}), set("spec.driver", "b"), Accepted),
            (set("spec.volumeSnapshotRef.uid", "a"), set("spec.volumeSnapshotRef.uid", "b"), Accepted),
            (json!({}), set(mode, "Block"), Accepted),
            (set(mode, "Block"), set(mode, "Filesystem"), Refused(mode)),
            (set(mode, "Block"), unset(mode), Refused("spec")),
            (json!({}), set("status.restoreSize", 0), Accepted),
            (json!({}), set("status.restoreSize", -1), Refused("status.restoreSize")),
            (json!({}), set("status.creationTime", 1_767_225_600_123_456_789_i64), Accepted),
            (json!({}), set("status.creationTime", "2026-01-01T00:00:00Z"), Refused("status.creationTime")),
        ],
    };
    add_source_cases(&mut table, ["volumeHandle", "snapshotHandle"].map(|field| (field, json!("a"), json!("b"))));
    table.check(&world);
}

#[test]
fn groups_are_validated() {
    let (class, bound) = ("spec.volumeGroupSnapshotClassName", "status.boundVolumeGroupSnapshotContentName");
    let expression = |fields: Value| set("spec.source.selector.matchExpressions", vec![fields]);
    let mut table = Table {
        kind: Kind::Group,
        usual: set("spec.source.selector.matchLabels.app", "a"),
        creates: vec![
            (set(class, ""), Refused(class)),
            (unset("spec.source.selector.matchLabels"), Accepted),
            (expression(json!({"key": "a", "operator": "Unknown"})), Accepted),
            (expression(json!({"key": "a"})), Refused("operator")),
        ],
        updates: vec![
            (set(class, "a"), set(class, "b"), Accepted),
            (set(bound, "a"), set(bound, "b"), RefusedSinceV1beta2(bound)),
            (set(bound, "a"), unset(bound), Accepted),
        ],
    };
    let selectors = ("selector", set("matchLabels.app", "a"), set("matchLabels.app", "b"));
    add_source_cases(&mut table, [selectors, ("volumeGroupSnapshotContentName", json!("a"), json!("b"))]);
    table.check(&World::new());
}

#[test]
fn group_contents_are_validated() {
    let world = World::new();
    let (class, handle) = ("spec.volumeGroupSnapshotClassName", "status.volumeGroupSnapshotHandle");
    let (reference, uid) = ("spec.volumeGroupSnapshotRef", "spec.volumeGroupSnapshotRef.uid");
    let mut table = Table {
        kind: Kind::GroupContent,
        usual: json!({"spec": {
            "driver": world.driver.name(),
            "deletionPolicy": "Delete",
            "source": {"volumeHandles": ["a", "b"]},
            "volumeGroupSnapshotRef": {"namespace": world.namespace(), "name": "a"},
        }}),
        creates: vec![
            (unset("spec.volumeGroupSnapshotRef.namespace"), Refused(reference)),
            (set("spec.source.volumeHandles", json!(["a", "a"])), Accepted),
            (source(json!({"volumeHandles": null, "groupSnapshotHandles": {}})), Refused("volumeSnapshotHandles")),
        ],
        updates: vec![
            (json!({}), set("spec.deletionPolicy", "Retain"), Accepted),
            (json!({}), set("spec.driver", "b"), RefusedSinceV1beta2("spec.driver")),
            (json!({}), set(class, "a"), Accepted),
            (set(class, "a"), set(class, "b"), RefusedSinceV1beta2(class)),
            (json!({}), set("spec.volumeGroupSnapshotRef.name", "b"), RefusedSinceV1beta2(reference)),
            (json!({}), set("spec.volumeGroupSnapshotRef.namespace", "b"), RefusedSinceV1beta2(reference)),
            (json!({}), set(uid, "a"), Accepted),
            (set(uid, "a"), set(uid, "b"), RefusedSinceV1beta2(reference)),
            (set(uid, "a"), unset(uid), RefusedSinceV1beta2(reference)),
            (set(handle, "a"), set(handle, "b"), RefusedSinceV1beta2(handle)),
            (set(handle, "a"), unset(handle), Accepted),
            (json!({}), set("status.volumeSnapshotInfoList", json!([{"restoreSize": -1}])), Accepted),
            (json!({}), set("status.volumeSnapshotInfoList", "a"), RefusedSinceV1beta2("volumeSnapshotInfoList")),
        ],
    };
    let import = |member: &str| json!({"volumeGroupSnapshotHandle": "a", "volumeSnapshotHandles": [member]});
    let volumes = ("volumeHandles", json!(["a", "b"]), json!(["b", "a"]));
    add_source_cases(&mut table, [volumes, ("groupSnapshotHandles", import("a"), import("b"))]);
    table.check(&world);
}

#[test]
fn classes_are_validated_and_only_those_of_groups_are_immutable() {
    let world = World::new();
    for kind in [Kind::Class, Kind::GroupClass] {
        let changed = |field| if kind == Kind::Class { Accepted } else { RefusedSinceV1beta2(field) };
        let table = Table {
            kind,
            usual: json!({"driver": world.driver.name(), "deletionPolicy": "Delete"}),
            creates: vec![
                (json!({}), Accepted),
                (unset("driver"), Refused("driver")),
                (unset("deletionPolicy"), Refused("deletionPolicy")),
                (set("deletionPolicy", "Recycle"), Refused("deletionPolicy")),
                (set("parameters.copies", 2), Refused("parameters.copies")),
            ],
            updates: vec![
                (json!({}), set("driver", "b"), changed("driver")),
                (json!({}), set("deletionPolicy", "Retain"), changed("deletionPolicy")),
                (json!({}), set("parameters.a", "a"), Accepted),
                (set("parameters.a", "a"), set("parameters.a", "b"), changed("parameters")),
            ],
        };
        table.check(&world);
    }
}

#[test]
fn a_null_is_the_same_as_no_field_and_nothing_is_defaulted() {
    let world = World::new();
    let (api_version, kind) = Kind::Snapshot.type_meta();
    let fields = json!({"persistentVolumeClaimName": "a", "volumeSnapshotContentName": null});
    let spec = json!({"source": fields, "volumeSnapshotClassName": null});
    let object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "a"}, "spec": spec});
    let path = format!("{}?dryRun=All", Kind::Snapshot.collection(world.namespace()));
    assert_eq!(world.request("POST", &path, object).unwrap()["spec"], set("source.persistentVolumeClaimName", "a"));
}

#[test]
fn kubectl_knows_the_short_names_and_shows_the_columns() {
    let world = World::new();
    world.import("old", "snap-1");
    let headings = |arguments: &[&str]| {
        let table = world.kubectl(arguments).success();
        table.lines().next().unwrap().split_whitespace().collect::<Vec<_>>().join(" ")
    };
    assert_eq!(
        headings(&["get", "vs"]),
        "NAME READYTOUSE SOURCEPVC SOURCESNAPSHOTCONTENT RESTORESIZE SNAPSHOTCLASS SNAPSHOTCONTENT CREATIONTIME AGE"
    );
    assert_eq!(
        headings(&["get", "vsc"]),
        "NAME READYTOUSE RESTORESIZE DELETIONPOLICY DRIVER VOLUMESNAPSHOTCLASS VOLUMESNAPSHOT VOLUMESNAPSHOTNAMESPACE AGE"
    );
    world.kubectl(&["get", "vscs,vsclass,vsclasses,vgs,vgsc,vgscs,vgsclass,vgsclasses"]).success();
}
