//! Saves what a release left in the cluster and on the storage, and loads it into another cluster.
//!
//! A fixture has a list of objects for each kind, and the CSI calls from which the storage is rebuilt.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use testbed::csi::controller_client::ControllerClient;
use testbed::csi::group_controller_client::GroupControllerClient;
use testbed::csi::volume_capability::{AccessMode, AccessType, MountVolume, access_mode};
use testbed::csi::volume_content_source::SnapshotSource;
use testbed::{Call, Kind, World, csi, repository};
use tonic::transport::Endpoint;

use super::workload::fill_volume;
use crate::common::text;

/// Each kind comes after those whose uids its names and specs contain.
const KINDS: [Kind; 12] = [
    Kind::Schedule,
    Kind::ClusterSchedule,
    Kind::Rollback,
    Kind::Class,
    Kind::GroupClass,
    Kind::StorageClass,
    Kind::Pvc,
    Kind::Volume,
    Kind::Group,
    Kind::GroupContent,
    Kind::Snapshot,
    Kind::Content,
];

/// `name` starts with the release's folder.
pub fn path(name: &str) -> PathBuf {
    repository().join("tests/e2e/upgrade/fixtures").join(name)
}

/// Writes one object or call to a line.
pub fn save(world: &World, file: &Path) {
    let list = |name: &str, items: &[Value]| {
        format!("\"{name}\": [\n{}\n]", items.iter().map(Value::to_string).collect::<Vec<_>>().join(",\n"))
    };
    let mut fields = vec![format!("\"namespace\": \"{}\"", world.namespace())];
    for kind in KINDS {
        let mut objects = world.own(kind);
        objects.iter_mut().for_each(|object| _ = object["metadata"].as_object_mut().unwrap().remove("managedFields"));
        fields.extend((!objects.is_empty()).then(|| list(kind.type_meta().1, &objects)));
    }
    let mut calls = Vec::new();
    for call in world.driver.calls().iter().filter_map(describe) {
        if !calls.contains(&call) {
            calls.push(call);
        }
    }
    fields.push(list("calls", &calls));
    fs::write(file, format!("{{\n{}\n}}\n", fields.join(",\n"))).unwrap();
}

/// Describes a call that changed the storage. The calls that delete snapshots were stalled, and changed nothing.
fn describe(call: &Call) -> Option<Value> {
    let mut fields = if let Some(it) = call.request::<csi::CreateSnapshotRequest>() {
        json!({"name": it.name, "parameters": it.parameters, "source": it.source_volume_id})
    } else if let Some(it) = call.request::<csi::CreateVolumeGroupSnapshotRequest>() {
        json!({"name": it.name, "parameters": it.parameters, "source": it.source_volume_ids})
    } else if let Some(it) = call.request::<csi::CreateVolumeRequest>() {
        let snapshot = it.volume_content_source.as_ref()?.snapshot.as_ref()?;
        json!({"name": it.name, "parameters": it.parameters, "source": snapshot.snapshot_id})
    } else {
        json!({"source": call.request::<csi::DeleteVolumeRequest>()?.volume_id})
    };
    fields["method"] = format!("{:?}", call.method).into();
    Some(fields)
}

/// The API server gives every object a new uid. This replaces the old uids, the names that are derived from them, a
/// rollback's creation time and the namespace wherever they occur. Nothing else in the objects changes.
struct Replacements(Vec<(String, String)>);

impl Replacements {
    fn apply(&self, value: &Value) -> Value {
        serde_json::from_str(&self.0.iter().fold(value.to_string(), |json, (old, new)| json.replace(old, new))).unwrap()
    }
}

fn read(name: &str) -> Value {
    serde_json::from_slice(&fs::read(path(name)).unwrap()).unwrap()
}

fn volume_handles(fixture: &Value) -> Vec<&str> {
    fixture["PersistentVolume"].as_array().unwrap().iter().map(|pv| text(&pv["spec"]["csi"]["volumeHandle"])).collect()
}

pub fn load(world: &World, name: &str) {
    let fixture = read(name);
    let saved =
        |kind: Kind| fixture[kind.type_meta().1].as_array().into_iter().flatten().map(move |object| (kind, object));
    let handles = volume_handles(&fixture);
    let mut replacements = Replacements(vec![(text(&fixture["namespace"]).into(), world.namespace().into())]);

    for (kind, object) in KINDS.into_iter().flat_map(saved) {
        let mut fields = replacements.apply(object);
        for assigned in ["uid", "resourceVersion", "deletionTimestamp", "deletionGracePeriodSeconds"] {
            fields["metadata"][assigned].take();
        }
        let created = world.create(kind, text(&fields["metadata"]["name"]), fields.clone());
        let uids = [object, &created].map(|it| text(&it["metadata"]["uid"]).to_owned());
        if kind == Kind::Group {
            let member = |handle| uids.each_ref().map(|uid| hex::encode(Sha256::digest(format!("{uid}{handle}"))));
            replacements.0.extend(handles.iter().map(member).map(<(String, String)>::from));
        }
        // A swap record that is older than its namespace is taken to be from a namespace that was deleted.
        if kind == Kind::Rollback {
            let times = [object, &created].map(|it| text(&it["metadata"]["creationTimestamp"]));
            replacements.0.push(times.map(|time| format!(r#"created\":\"{time}"#)).into());
        }
        replacements.0.push(uids.into());
    }
    // Annotations and status may contain the object's own uid, which is only known by now.
    for (kind, object) in KINDS.into_iter().flat_map(saved) {
        let object = replacements.apply(object);
        let (metadata, name) = (&object["metadata"], text(&object["metadata"]["name"]));
        if metadata["annotations"].is_object() {
            world.patch(kind, name, json!({"metadata": {"annotations": metadata["annotations"]}}));
        }
        if object["status"].is_object() {
            world.patch_status(kind, name, object["status"].clone());
        }
        if metadata["deletionTimestamp"].is_string() {
            world.delete(kind, name);
        }
    }
    rebuild_storage(world, &replacements.apply(&fixture));
}

/// Loads none of the objects of the fixture `name`, as after the loss of a cluster, and applies the file `export`.
pub fn load_export(world: &World, name: &str, export: &str) {
    let (fixture, file) = (read(name), world.folder().join("export.yaml"));
    rebuild_storage(world, &fixture);
    let export = fs::read_to_string(path(export)).unwrap();
    fs::write(&file, export.replace(text(&fixture["namespace"]), world.namespace())).unwrap();
    world.kubectl(&["apply", "-f", &file.to_string_lossy()]).success();
}

fn rebuild_storage(world: &World, fixture: &Value) {
    for handle in volume_handles(fixture) {
        world.driver.add_volume(handle);
        fill_volume(world, handle);
    }
    replay(world, &fixture["calls"]).unwrap();
}

/// The driver numbers its handles, so the same calls in the same order give the handles that the objects contain.
#[tokio::main(flavor = "current_thread")]
async fn replay(world: &World, calls: &Value) -> anyhow::Result<()> {
    let channel = Endpoint::from_shared(format!("unix://{}", world.driver.socket().display()))?;
    let channel = channel.origin("http://localhost".parse()?).connect().await?;
    let (mut controller, mut groups) = (ControllerClient::new(channel.clone()), GroupControllerClient::new(channel));
    for call in calls.as_array().unwrap() {
        let (name, source) = (call["name"].as_str().unwrap_or_default().to_owned(), &call["source"]);
        let parameters = serde_json::from_value::<Option<_>>(call["parameters"].clone())?.unwrap_or_default();
        match text(&call["method"]) {
            "CreateSnapshot" => {
                let source_volume_id = text(source).into();
                let request = csi::CreateSnapshotRequest { name, parameters, source_volume_id, ..Default::default() };
                controller.create_snapshot(request).await?;
            }
            "CreateVolumeGroupSnapshot" => {
                let source_volume_ids = serde_json::from_value(source.clone())?;
                let request =
                    csi::CreateVolumeGroupSnapshotRequest { name, parameters, source_volume_ids, ..Default::default() };
                groups.create_volume_group_snapshot(request).await?;
            }
            "CreateVolume" => {
                let snapshot = Some(SnapshotSource { snapshot_id: text(source).into() });
                let capability = csi::VolumeCapability {
                    access_type: Some(AccessType::Mount(MountVolume::default())),
                    access_mode: Some(AccessMode { mode: access_mode::Mode::MultiNodeMultiWriter.into() }),
                };
                let request = csi::CreateVolumeRequest {
                    name,
                    parameters,
                    volume_capabilities: vec![capability],
                    volume_content_source: Some(csi::VolumeContentSource { snapshot }),
                    ..Default::default()
                };
                controller.create_volume(request).await?;
            }
            "DeleteVolume" => {
                let request = csi::DeleteVolumeRequest { volume_id: text(source).into(), ..Default::default() };
                controller.delete_volume(request).await?;
            }
            method => anyhow::bail!("{method} cannot be replayed"),
        }
    }
    Ok(())
}
