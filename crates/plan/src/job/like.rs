//! The pod that is like a workload's: one of its containers, with copies in place of its PVCs.
//!
//! Fields are taken by name, so whatever else could reach the node or live data, today or in a later Kubernetes, stays out.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use snapwarden_model::{Key, Kind, Str, names, spelling};

use super::copy::TemporaryCopy;
use super::messages::{Checked, Refusal};
use super::workload::{Workload, has_volume};
use super::{MOUNT_PATH, items, pick, placement, pod};
use crate::types::View;

const OF_POD: [&str; 6] =
    ["tolerations", "nodeSelector", "imagePullSecrets", "runtimeClassName", "hostUsers", "enableServiceLinks"];
const OF_CONTAINER: [&str; 6] = ["name", "image", "imagePullPolicy", "env", "envFrom", "workingDir"];
const OF_MOUNT: [&str; 5] = ["name", "mountPath", "subPath", "subPathExpr", "readOnly"];
const OF_SECURITY_CONTEXT: [&str; 2] = ["readOnlyRootFilesystem", "allowPrivilegeEscalation"];
/// The capabilities that the Pod Security level `baseline` lets a container add.
const BASELINE: [&str; 13] = [
    "AUDIT_WRITE",
    "CHOWN",
    "DAC_OVERRIDE",
    "FOWNER",
    "FSETID",
    "KILL",
    "MKNOD",
    "NET_BIND_SERVICE",
    "SETFCAP",
    "SETGID",
    "SETPCAP",
    "SETUID",
    "SYS_CHROOT",
];
/// The sources of a volume that come along, by themselves or in a projected volume.
const CONFIGURATION: [&str; 3] = ["configMap", "secret", "downwardAPI"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Like {
    pub kind: Kind,
    pub name: Str,
    /// Left out, it is the first that mounts a PVC of the snapshot.
    pub container: Option<String>,
    /// Whether the pod may use the network.
    pub has_network: bool,
}

impl Like {
    /// Reads `TYPE/NAME` as kubectl does. The error says what was expected.
    pub fn parse(text: &str) -> Result<Like, String> {
        let expected = || String::from("expected statefulset/NAME, deployment/NAME or pod/NAME");
        let (kind, name) =
            text.trim().split_once('/').filter(|(_, name)| names::is_subdomain(name)).ok_or_else(expected)?;
        let kind: Kind =
            spelling::kind_of(kind, &[Kind::StatefulSet, Kind::Deployment, Kind::Pod]).ok_or_else(expected)?;
        Ok(Like { kind, name: name.into(), container: None, has_network: false })
    }
}

/// The copy that takes the place of each volume, by the volume's name.
type Replaced<'a> = BTreeMap<&'a str, &'a TemporaryCopy>;

/// The spec, and the names of the volumes that are empty although the workload has a PVC there.
pub(super) fn pod_spec(
    view: &View,
    namespace: &Str,
    like: &Like,
    copies: &[TemporaryCopy],
    command: &[String],
) -> Checked<(Value, Vec<String>)> {
    let key = Key { kind: like.kind, namespace: namespace.clone(), name: like.name.clone() };
    let workload: Workload = Workload::named(view, &key)?;
    let (replaced, ordinal): (Replaced, Option<u64>) = replaced(workload, copies);
    let original: &Value = container_of(workload, like, &replaced)?;

    let (mounts, devices): (Vec<Value>, Vec<Value>) =
        if command.is_empty() { whole_copies(original, &replaced) } else { mounts_of(original, &replaced) };
    let used = || mounts.iter().chain(&devices);
    let names: BTreeSet<&str> = used().filter_map(|mount| mount["name"].as_str()).collect();
    let paths = used().filter_map(|mount| mount["mountPath"].as_str().or(mount["devicePath"].as_str()));

    let mut container: Value = pick(original, &OF_CONTAINER);
    container["command"] = json!(pod::command_or_read(command, paths));
    container["volumeMounts"] = json!(mounts);
    container["volumeDevices"] = json!(devices);
    container["resources"] = pick(&original["resources"], &["requests", "limits"]);
    container["securityContext"] = security_context(&original["securityContext"]);
    match ordinal {
        Some(ordinal) => set_pod_name(&mut container, &format!("{}-{ordinal}", key.name)),
        None if key.kind == Kind::Pod => set_pod_name(&mut container, &key.name),
        None => {}
    }

    let mut spec: Value = pick(workload.pod_spec(), &OF_POD);
    spec["securityContext"] = pod::pod_security(workload.pod_spec());
    spec["affinity"] = pick(&workload.pod_spec()["affinity"], &["nodeAffinity"]);
    let is_emptied = |name: &&&str| workload.is_pvc(name) && !replaced.contains_key(**name);
    let emptied: Vec<String> = names.iter().filter(is_emptied).map(ToString::to_string).collect();
    spec["volumes"] = names.into_iter().map(|name| volume(workload, &replaced, name)).collect();
    spec["containers"] = json!([container]);
    let sources: Vec<&Str> = replaced.values().filter_map(|copy| copy.source.as_ref()).collect();
    let running: Option<Workload> = Workload::pod_using(view, namespace, &sources)?;
    // A pod also has the pull secrets of its service account, which the Job does not run under.
    if let Some(secrets) = running.and_then(|pod| pod.pod_spec().get("imagePullSecrets")) {
        spec["imagePullSecrets"] = secrets.clone();
    }
    placement::place(&mut spec, running, replaced.values().copied());
    Ok((spec, emptied))
}

/// The mounts of `container`, and those of its devices that are copies.
fn mounts_of(container: &Value, replaced: &Replaced) -> (Vec<Value>, Vec<Value>) {
    let is_copy = |device: &&Value| device["name"].as_str().is_some_and(|name| replaced.contains_key(name));
    let mounts = items(&container["volumeMounts"]).map(|mount| pick(mount, &OF_MOUNT));
    (mounts.collect(), items(&container["volumeDevices"]).filter(is_copy).cloned().collect())
}

/// The mounts and devices for reading every byte. The container's own may show only a part of a volume.
fn whole_copies(container: &Value, replaced: &Replaced) -> (Vec<Value>, Vec<Value>) {
    let (mut mounts, mut devices): (Vec<Value>, Vec<Value>) = Default::default();
    for (name, copy) in replaced.iter().filter(|(name, _)| has_volume(container, name)) {
        let path: String = format!("{MOUNT_PATH}/{name}");
        match copy.is_block {
            true => devices.push(json!({"name": name, "devicePath": path})),
            false => mounts.push(json!({"name": name, "mountPath": path, "readOnly": true})),
        }
    }
    (mounts, devices)
}

fn security_context(original: &Value) -> Value {
    let mut context: Value = pick(original, &[&pod::IDENTITY[..], &OF_SECURITY_CONTEXT[..]].concat());
    let added = items(&original["capabilities"]["add"])
        .filter(|name| BASELINE.iter().any(|allowed| name.as_str() == Some(*allowed)));
    context["capabilities"] = pick(&original["capabilities"], &["drop"]);
    context["capabilities"]["add"] = added.cloned().collect();
    context
}

/// One pod has the PVCs of one ordinal. If a group holds those of several, the lowest is taken.
fn replaced<'a>(workload: Workload<'a>, copies: &'a [TemporaryCopy]) -> (Replaced<'a>, Option<u64>) {
    let places = || {
        let sources = copies.iter().filter_map(|copy| Some((copy, copy.source.as_deref()?)));
        sources.flat_map(|(copy, pvc)| workload.places_of(pvc).map(move |place| (place, copy)))
    };
    let ordinal: Option<u64> = places().filter_map(|(place, _)| place.ordinal).min();
    let of_one_pod = places().filter(|(place, _)| place.ordinal.is_none() || place.ordinal == ordinal);
    (of_one_pod.map(|(place, copy)| (place.volume, copy)).collect(), ordinal)
}

fn container_of<'a>(workload: Workload<'a>, like: &Like, replaced: &Replaced) -> Result<&'a Value, Refusal> {
    let is_asked_for = |container: &&Value| like.container.as_ref().is_none_or(|name| container["name"] == **name);
    if let (Some(name), None) = (&like.container, workload.containers().find(is_asked_for)) {
        let containers = workload.containers().filter_map(|it| it["name"].as_str()).map(String::from).collect();
        return Err(Refusal::NoContainer { workload: workload.key.clone(), name: name.clone(), containers });
    }
    let mut candidates = workload.containers().filter(is_asked_for);
    candidates
        .find(|container| replaced.keys().any(|volume| has_volume(container, volume)))
        .ok_or_else(|| Refusal::NotMounted { workload: workload.key.clone(), container: like.container.clone() })
}

/// A workload may keep its data under the name of its pod, as with `subPathExpr`.
fn set_pod_name(container: &mut Value, name: &str) {
    for variable in container.get_mut("env").and_then(Value::as_array_mut).into_iter().flatten() {
        if variable["valueFrom"]["fieldRef"]["fieldPath"] == "metadata.name" {
            *variable = json!({"name": variable["name"], "value": name});
        }
    }
}

fn volume(workload: Workload, replaced: &Replaced, name: &str) -> Value {
    if let Some(copy) = replaced.get(name) {
        return copy.volume(name);
    }
    let original = items(&workload.pod_spec()["volumes"]).find(|volume| volume["name"] == name);
    let original: &Value = original.unwrap_or(&Value::Null);
    let is_configuration = |source: &&Value| CONFIGURATION.iter().any(|kind| source[*kind].is_object());
    if is_configuration(&original) || original["emptyDir"].is_object() {
        return original.clone();
    }
    let sources: Vec<&Value> = items(&original["projected"]["sources"]).filter(is_configuration).collect();
    if sources.is_empty() {
        return json!({"name": name, "emptyDir": {}});
    }
    let mut projected: Value = pick(&original["projected"], &["defaultMode"]);
    projected["sources"] = json!(sources);
    json!({"name": name, "projected": projected})
}
