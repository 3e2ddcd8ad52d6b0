//! Whether two sidecars work on one driver, or two controllers on the cluster, with no Lease between them.
//!
//! A pod does not say which driver it serves. Containers are taken to share one if their pods have the same owner, and
//! they use the same socket.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1 as core;
use snapwarden_plan::Role;

use super::{Command, Finding, Severity};

/// A container that runs a snapshot controller, a sidecar or the operator.
#[derive(Clone, Debug)]
pub struct Container {
    pub role: Role,
    /// Whether it has `--leader-election`.
    pub is_elected: bool,
    namespace: String,
    pod: String,
    name: String,
    /// As `KIND/NAME`. A Deployment stands for its ReplicaSets, and a pod with no owner for itself.
    owner: String,
    /// The volume and the path within it.
    socket: String,
    /// The node, if it has `--node-deployment` and so serves only that one.
    node: Option<String>,
}

impl Container {
    pub fn all_in(pod: &core::Pod) -> Vec<Container> {
        let (Some(spec), Some(namespace), Some(name)) = (&pod.spec, &pod.metadata.namespace, &pod.metadata.name) else {
            return Vec::new();
        };
        // An init container that always restarts runs beside the others.
        let beside = spec.init_containers.iter().flatten().filter(|it| it.restart_policy.as_deref() == Some("Always"));
        let of = |container: &core::Container| {
            Some(Container {
                role: role(container)?,
                is_elected: is_on(container, "leader-election"),
                namespace: namespace.clone(),
                pod: name.clone(),
                name: container.name.clone(),
                owner: owner(pod).unwrap_or_else(|| format!("pod/{name}")),
                socket: socket(container),
                node: spec.node_name.clone().filter(|_| is_on(container, "node-deployment")),
            })
        };
        spec.containers.iter().chain(beside).filter_map(of).collect()
    }
}

fn owner(pod: &core::Pod) -> Option<String> {
    let owner = pod.metadata.owner_references.iter().flatten().find(|owner| owner.controller == Some(true))?;
    let hash = pod.metadata.labels.as_ref().and_then(|labels| labels.get("pod-template-hash"));
    Some(match hash.and_then(|hash| owner.name.strip_suffix(&format!("-{hash}"))) {
        Some(deployment) => format!("deployment/{deployment}"),
        None => format!("{}/{}", owner.kind.to_lowercase(), owner.name),
    })
}

fn words(container: &core::Container) -> impl Iterator<Item = &str> {
    container.command.iter().chain(&container.args).flatten().map(String::as_str)
}

fn role(container: &core::Container) -> Option<Role> {
    let image = container.image.as_deref().unwrap_or_default().rsplit('/').next().unwrap_or_default();
    let is_named = |name: &str| image.contains(name) || container.name == name;
    let subcommand = words(container).find(|word| !word.ends_with("snapwarden")).filter(|_| is_named("snapwarden"));
    match subcommand {
        Some("standalone") => Some(Role::Standalone),
        Some("sidecar") => Some(Role::Sidecar),
        Some("controller") => Some(Role::Controller),
        Some("operator") => Some(Role::Operator),
        _ if is_named("csi-snapshotter") || is_named("csi-external-snapshotter") => Some(Role::Sidecar),
        // OpenShift has an operator and its images that are named after the controller.
        _ if image.contains("operator") => None,
        _ => is_named("snapshot-controller").then_some(Role::Controller),
    }
}

/// The last use of a flag, with one dash or two: its value after `=`, and the word that follows it.
fn flag<'a>(container: &'a core::Container, name: &str) -> Option<(Option<&'a str>, Option<&'a str>)> {
    let following = words(container).skip(1).map(Some).chain([None]);
    let uses = words(container).zip(following).filter_map(|(word, next)| {
        let rest = word.strip_prefix('-')?.trim_start_matches('-').strip_prefix(name)?;
        if rest.is_empty() { Some((None, next)) } else { Some((Some(rest.strip_prefix('=')?), next)) }
    });
    uses.last()
}

fn is_on(container: &core::Container, name: &str) -> bool {
    let is_false = |value: &str| ["false", "f", "0"].contains(&&*expand(container, value).to_ascii_lowercase());
    flag(container, name).is_some_and(|(value, _)| !value.is_some_and(is_false))
}

/// Fills in `$(NAME)` as the kubelet does, for the variables whose value is in the pod.
fn expand(container: &core::Container, word: &str) -> String {
    let known = container.env.iter().flatten().filter_map(|variable| Some((&variable.name, variable.value.as_ref()?)));
    known.fold(word.into(), |word, (name, value)| match word.len() {
        // No flag that we read has a longer value, and values that name each other could grow without bound.
        0..4096 => word.replacen(&format!("$({name})"), value, 1),
        _ => word,
    })
}

fn socket(container: &core::Container) -> String {
    let address = flag(container, "csi-address").and_then(|(value, next)| value.or(next));
    let address = expand(container, address.unwrap_or("/run/csi/socket"));
    let path = address.trim_start_matches("unix:").trim_start_matches('/');
    let within = container.volume_mounts.iter().flatten().filter_map(|mount| {
        Some((path.strip_prefix(mount.mount_path.trim_matches('/'))?.strip_prefix('/')?, &mount.name))
    });
    within.min_by_key(|(file, _)| file.len()).map_or_else(|| path.into(), |(file, volume)| format!("{volume}/{file}"))
}

pub fn check(containers: &[Container]) -> Vec<Finding> {
    let mut rivals: BTreeMap<_, Vec<&Container>> = BTreeMap::new();
    for it in containers {
        let work = match it.role {
            Role::Controller => ("controllers", None),
            Role::Operator => ("operators", None),
            Role::Sidecar | Role::Standalone => {
                ("sidecars of one driver", Some((&it.namespace, &it.owner, &it.socket, &it.node)))
            }
        };
        rivals.entry(work).or_default().push(it);
    }
    let unelected = rivals.into_iter().filter(|(_, all)| all.len() > 1 && all.iter().any(|it| !it.is_elected));
    let mut findings: Vec<Finding> = unelected.map(|((what, _), all)| at_once(what, &all)).collect();
    if findings.is_empty() {
        let message = match containers.len() {
            0 => "no running pod has a snapshot controller or a sidecar".into(),
            count => format!("no two of the {count} containers that handle snapshots do the same work unelected"),
        };
        findings.push(Finding::ok("NoDuplicates", message));
    }
    findings
}

fn at_once(what: &str, all: &[&Container]) -> Finding {
    let names: Vec<String> =
        all.iter().take(4).map(|it| format!("{} in {}/{}", it.name, it.namespace, it.pod)).collect();
    let message = format!("{} {what} work at once, not all with --leader-election: {}", all.len(), names.join(", "));
    let edit = |it: &&Container| Command::of(["edit", &it.owner, "-n", &it.namespace]);
    let mut commands: Vec<Command> = all.iter().filter(|it| !it.is_elected).map(edit).collect();
    commands.dedup();
    Finding::new(
        Severity::Error,
        "Duplicates",
        message,
        "Remove all but one, or give each --leader-election.",
        commands,
    )
}
