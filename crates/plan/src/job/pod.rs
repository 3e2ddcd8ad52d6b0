//! The pod for an image that the user has named. It runs as the workload that uses the source PVC does, so it can read
//! what that can, and passes the Pod Security level that that passes.

use serde_json::{Value, json};
use snapwarden_model::record::ResourceQuota;
use snapwarden_model::{Key, Kind, Namespace, Selection, Str};

use super::copy::TemporaryCopy;
use super::workload::{Workload, has_volume};
use super::{CONTAINER, items, pick, placement};
use crate::types::{Flow, View};

/// The user `nobody`.
pub const NOBODY: i64 = 65534;
const ENFORCED_LEVEL: &str = "pod-security.kubernetes.io/enforce";
/// The fields that a pod's security context shares with a container's.
pub(super) const IDENTITY: [&str; 6] =
    ["runAsUser", "runAsGroup", "runAsNonRoot", "seccompProfile", "seLinuxOptions", "appArmorProfile"];
const GROUPS: [&str; 3] = ["fsGroup", "supplementalGroups", "supplementalGroupsPolicy"];
/// Each resource with its request and its limit. They are set only where a ResourceQuota refuses a pod without them.
const RESOURCES: [(&str, &str, &str); 2] = [("cpu", "100m", "500m"), ("memory", "64Mi", "256Mi")];

const READ_EVERY_BYTE: &str = include_str!("read.sh");
/// The status with which that script says that it was not able to try.
const COULD_NOT_TRY: i64 = 77;

pub(super) fn of_image(
    view: &View,
    namespace: &Str,
    copies: &[TemporaryCopy],
    image: &str,
    command: &[String],
    is_read_only: bool,
) -> Flow<Value> {
    let (mut volumes, mut mounts, mut devices): (Vec<Value>, Vec<Value>, Vec<Value>) = Default::default();
    for (index, copy) in copies.iter().enumerate() {
        let name: String = format!("copy-{index}");
        volumes.push(copy.volume(&name));
        match copy.is_block {
            true => devices.push(json!({"name": name, "devicePath": copy.path})),
            false => mounts.push(json!({"name": name, "mountPath": copy.path, "readOnly": is_read_only})),
        }
    }
    let sources: Vec<&Str> = copies.iter().filter_map(|copy| copy.source.as_ref()).collect();
    let workload: Option<Workload> = Workload::using(view, namespace, &sources)?;
    let (of_pod, of_container): (Value, Value) = match workload {
        Some(workload) => security_of(workload, &sources),
        None => default_security(view, namespace)?,
    };
    let mut spec: Value =
        pick(workload.map_or(&Value::Null, Workload::pod_spec), &["tolerations", "imagePullSecrets", "hostUsers"]);
    spec["securityContext"] = of_pod;
    spec["enableServiceLinks"] = json!(false);
    spec["volumes"] = json!(volumes);
    spec["containers"] = json!([{
        "name": CONTAINER,
        "image": image,
        "command": command_or_read(command, copies.iter().map(|copy| copy.path.as_str())),
        "volumeMounts": mounts,
        "volumeDevices": devices,
        "securityContext": of_container,
        "resources": resources(view, namespace)?,
    }]);
    placement::place(&mut spec, workload, copies.iter());
    Ok(spec)
}

/// Makes the pod `spec` one that runs once, for at most `seconds`, and has no token.
pub(super) fn run_once(spec: &mut Value, seconds: u64) {
    spec["activeDeadlineSeconds"] = json!(seconds);
    spec["restartPolicy"] = json!("Never");
    spec["automountServiceAccountToken"] = json!(false);
    // With 0, the pod would be deleted by force, and its PVCs while they are still mounted.
    spec["terminationGracePeriodSeconds"] = json!(1);
}

/// The kubelet expands `$(NAME)` in a command and turns `$$` into `$`. A user's words must arrive as they were written.
pub(super) fn command_or_read<'p>(command: &[String], paths: impl Iterator<Item = &'p str>) -> Vec<String> {
    let words: Vec<&str> = match command {
        [] => ["sh", "-c", READ_EVERY_BYTE, "read"].into_iter().chain(paths).collect(),
        _ => command.iter().map(String::as_str).collect(),
    };
    words.into_iter().map(|word| word.replace("$$", "$$$$").replace("$(", "$$(")).collect()
}

/// Whether `pod` was to read every byte, and its exit `code` says that it lacked a permission or a program.
pub(super) fn could_not_try(pod: &Value, code: Option<i64>) -> bool {
    code == Some(COULD_NOT_TRY) && items(&pod["spec"]["containers"]).any(|it| it["command"][2] == READ_EVERY_BYTE)
}

/// The pod's security context, without its sysctls. The kubelet would otherwise change the group of every file, each time.
pub(super) fn pod_security(pod_spec: &Value) -> Value {
    let mut context: Value = pick(&pod_spec["securityContext"], &[&IDENTITY[..], &GROUPS[..]].concat());
    context["fsGroupChangePolicy"] = json!("OnRootMismatch");
    context
}

/// The security contexts of the pod and of its container.
fn security_of(workload: Workload, pvcs: &[&Str]) -> (Value, Value) {
    let volumes: Vec<&str> = pvcs.iter().flat_map(|pvc| workload.places_of(pvc)).map(|place| place.volume).collect();
    let user = workload.containers().find(|container| volumes.iter().any(|volume| has_volume(container, volume)));
    let user: &Value = user.or(workload.containers().next()).unwrap_or(&Value::Null);
    let mut of_pod: Value = pod_security(workload.pod_spec());
    let mut of_container: Value = pick(&user["securityContext"], &IDENTITY);
    of_container["allowPrivilegeEscalation"] = json!(false);
    of_container["capabilities"] = pick(&user["securityContext"]["capabilities"], &["drop", "add"]);
    if let Some(Value::Array(added)) = of_container["capabilities"].get_mut("add") {
        added.retain(|name| name == "DAC_OVERRIDE" || name == "DAC_READ_SEARCH");
    }

    let setting = |field: &str| of_container.get(field).or(of_pod.get(field)).cloned();
    let must_not_be_root: bool = setting("runAsNonRoot") == Some(json!(true));
    // The workload's user may come from its image, and ours starts as root.
    match (setting("runAsUser"), workload.reported_user(user)) {
        (None, Some(reported)) => of_container["runAsUser"] = json!(reported),
        (None, None) if must_not_be_root => {
            of_container["runAsUser"] = json!(NOBODY);
            of_pod["fsGroup"] = of_pod.get("fsGroup").cloned().unwrap_or(json!(NOBODY));
        }
        _ => {}
    }
    (of_pod, of_container)
}

/// With no workload to go by, root reads everything. Where root is not allowed, `fsGroup` opens the copy to another user.
fn default_security(view: &View, namespace: &Str) -> Flow<(Value, Value)> {
    let namespace: Option<&Namespace> = view.fresh(&Key::global(Kind::Namespace, namespace.clone()))?;
    let is_restricting = |(label, level): &(Str, Str)| **label == *ENFORCED_LEVEL && **level == *"restricted";
    let mut of_pod: Value = json!({"seccompProfile": {"type": "RuntimeDefault"}});
    let mut of_container: Value = json!({"allowPrivilegeEscalation": false});
    if namespace.is_none_or(|namespace| namespace.labels.iter().any(is_restricting)) {
        of_pod["runAsNonRoot"] = json!(true);
        of_pod["fsGroupChangePolicy"] = json!("OnRootMismatch");
        ["runAsUser", "runAsGroup", "fsGroup"].into_iter().for_each(|field| of_pod[field] = json!(NOBODY));
        of_container["capabilities"] = json!({"drop": ["ALL"]});
    }
    Ok((of_pod, of_container))
}

/// The least that the quotas of `namespace` demand of a container, which is nothing without them.
pub(super) fn resources(view: &View, namespace: &Str) -> Flow<Value> {
    let quotas: Vec<&ResourceQuota> = view.list(Selection::all(Kind::ResourceQuota, namespace))?;
    let is_counted = |name: &str| quotas.iter().any(|quota| quota.hard.contains_key(name));
    let mut resources: Value = json!({});
    for (name, request, limit) in RESOURCES {
        let needs_limit: bool = is_counted(&format!("limits.{name}"));
        if needs_limit {
            resources["limits"][name] = json!(limit);
        }
        if needs_limit || is_counted(name) || is_counted(&format!("requests.{name}")) {
            resources["requests"][name] = json!(request);
        }
    }
    Ok(resources)
}
