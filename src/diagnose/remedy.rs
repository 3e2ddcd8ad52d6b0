//! What a user can do about each wait.

use serde_json::{Value, json};

use super::Finding;
use crate::api::call::SecretRef;
use crate::api::record::snapshot::Source;
use crate::api::{Class, Content, Family, Key, Kind, Record, keys, names};
use crate::plan::Wait;

/// How many commands of one kind are worth printing.
const MOST: usize = 10;

#[derive(Clone, Debug, PartialEq)]
pub struct Remedy {
    pub advice: &'static str,
    pub commands: Vec<Command>,
}

/// A kubectl command, not yet quoted for a shell. A word in capitals is for the user to fill in.
#[derive(Clone, Debug, PartialEq)]
pub struct Command {
    pub words: Vec<String>,
    /// What it reads from standard input.
    pub input: Option<Value>,
}

/// What the user could see around the subject, which makes a command more exact.
#[derive(Default)]
pub struct Surroundings<'a> {
    pub classes: Vec<&'a Class>,
    /// The driver of its volumes.
    pub driver: Option<&'a str>,
    /// Its content, or the subject if that is one.
    pub content: Option<&'a Content>,
    /// Whether a Secret can be created in the namespace of the one that cannot be read, if the user could look.
    pub is_secret_namespace_active: Option<bool>,
}

pub fn remedy(subject: &Record, finding: &Finding, around: &Surroundings) -> Option<Remedy> {
    let (advice, commands) = match finding {
        Finding::Nothing => return None,
        Finding::Controller(_) => ("Ask again in a moment.", vec![]),
        Finding::NoController(_) => (
            "Check that snapwarden, or another snapshot controller, runs for this driver, and read its log.",
            vec![pods()],
        ),
        Finding::Incomplete { usable, .. } => {
            let restore = |member: &Key| on("volumesnapshot restore", member, &["--to", "CLAIM"]);
            let another = ["create", "volumegroupsnapshot", "NAME", "-l", "SELECTOR", "-n", &subject.key().namespace];
            (
                "A deletion cannot be undone. Take a new group snapshot. The other members can be restored one by one.",
                [Command::of(another)].into_iter().chain(usable.iter().take(MOST).map(restore)).collect(),
            )
        }
        Finding::Wait(wait) => for_wait(subject, wait, around),
    };
    Some(Remedy { advice, commands })
}

fn for_wait(subject: &Record, wait: &Wait, around: &Surroundings) -> (&'static str, Vec<Command>) {
    use Wait::*;
    let ours = subject.key();
    let (describe, delete) = (|key: &Key| on("describe", key, &[]), |key: &Key| on("delete", key, &[]));
    let edit = |key: &Key| on("edit", key, &[]);
    let claims = || Command::of(["get", "persistentvolumeclaims", "--show-labels", "-n", &ours.namespace]);
    match wait {
        ClassMissing(class) => (
            "Create the class for the volume's driver, or delete the snapshot and ask for it with a class that exists.",
            vec![new_class(class, around.driver.unwrap_or("DRIVER"), false), list(class.kind)],
        ),
        NoDefaultClass { family, driver } => {
            match around.classes.iter().find(|class| class.family == *family && class.driver == *driver) {
                Some(class) => (
                    "Make one of the driver's classes the default, such as this one.",
                    vec![set_default(&class.meta.key, *family, true)],
                ),
                None => (
                    "Create a default class for the driver, with any parameters that the driver needs.",
                    vec![new_class(&Key::class(*family, driver.to_lowercase()), driver, true)],
                ),
            }
        }
        ManyDefaultClasses { family, classes, .. } => {
            let demote = |name: &_| set_default(&Key::class(*family, Clone::clone(name)), *family, false);
            ("Keep one default class. This keeps the first.", classes.iter().skip(1).take(MOST).map(demote).collect())
        }
        WrongDriver { class, .. } => (
            "Delete the request, and ask again with a class of the volume's driver. A group can span only one driver.",
            vec![list(class.kind), delete(ours)],
        ),
        BadParameters { class, .. } => ("Correct the parameters of the class.", vec![edit(class)]),
        SecretUnreadable { secret, .. } => for_secret(subject, secret, around),

        ClaimMissing(_) => {
            ("Create the claim. If its name is wrong, delete the snapshot and ask again.", vec![claims(), delete(ours)])
        }
        ClaimUnbound { claim, .. } => ("Get the claim bound. Its events say why it is not.", vec![describe(claim)]),
        FirstConsumer { claim, .. } => {
            ("Start a pod that uses the claim. Until then there is no data to snapshot.", vec![describe(claim)])
        }
        ClaimTerminating(_) => ("A claim on its way out gets no new snapshot. Delete the request.", vec![delete(ours)]),
        VolumeMissing { claim, .. } => {
            ("Create the PersistentVolume again, or delete the request.", vec![describe(claim), delete(ours)])
        }
        VolumeNotCsi { .. } => ("Move the data to a CSI volume, and delete this request.", vec![delete(ours)]),
        NoVolumeHandle { volume, .. } => (
            "Correct the PV's labels or annotations. If its source is at fault, move the data to a CSI volume.",
            vec![describe(volume)],
        ),
        VolumeMisbound { volume, .. } => {
            ("Make the volume's claimRef name this claim, uid included.", vec![edit(volume)])
        }
        BadSelector(_) => ("Delete the group, and ask again with a valid selector.", vec![delete(ours)]),
        NoClaims(_) => (
            "Label the claims to match the selector, or delete the group and ask again with another.",
            vec![claims(), Command::of(["label", "persistentvolumeclaim/CLAIM", "KEY=VALUE", "-n", &ours.namespace])],
        ),
        TooManyClaims { .. } => ("Delete the group, and ask for several smaller ones.", vec![delete(ours)]),
        NoCommonNode(_) => ("Delete the group, and ask for one group for each node.", vec![delete(ours)]),
        NoGroupSupport(_) => (
            "Upgrade the driver, or delete the group and snapshot each claim by itself.",
            vec![
                delete(ours),
                Command::of(["create", "volumesnapshot", "NAME", "--pvc", "CLAIM", "-n", &ours.namespace]),
            ],
        ),

        ContentMissing(content) => (
            "Create the content. If its name is wrong, delete the snapshot and ask again.",
            vec![list(content.kind), delete(ours)],
        ),
        ContentLost(_) => {
            ("Delete the snapshot. If the storage still has the data, import it under a new name.", vec![delete(ours)])
        }
        ContentMismatch(content) | ContentMisbound(content) => (
            "Delete the snapshot, and import from a content that has a snapshot handle and refers to the new one.",
            vec![describe(content), delete(ours)],
        ),
        ContentTerminating(content) => {
            ("Once the content is gone, create it again, if the storage still has the data.", vec![describe(content)])
        }
        ContentUnbound(content) => {
            ("Delete this content. The controller makes the contents of new snapshots itself.", vec![delete(content)])
        }
        Unreadable { object, .. } => ("Correct the object, or delete it.", vec![edit(object)]),
        Refused { .. } => (
            "Change the role, quota or admission policy that the message names, or correct what it calls invalid.",
            vec![describe(ours)],
        ),

        NoNode(content) => ("Bring back the node that has the volume, or correct its labels.", vec![describe(content)]),
        Sidecar { .. } => ("If this lasts, check that the driver's pod and its sidecar are running.", vec![pods()]),
        DriverDown(_) => ("Find out why the driver's container is not running.", vec![pods()]),
        Cut { content, .. } | Readiness { content, .. } => {
            ("The storage is at work. If this lasts, read the driver's log.", vec![describe(content)])
        }
        Failed { content, .. } if subject.meta().is_terminating() => (
            "Remove the cause; the call is retried. As a last resort, abandon the content, which may leave data on \
             the storage.",
            vec![describe(content), annotate(content, keys::ABANDON)],
        ),
        Failed { content, .. } => {
            let is_made = !matches!(subject, Record::Snapshot(it)
                if it.status.content.is_none() && !matches!(it.source, Source::Import(_)));
            (
                "Remove the cause that the message names; it is retried.",
                vec![describe(if is_made { content } else { ours })],
            )
        }
        GaveUp { snapshot, .. } => {
            ("Remove the cause of the last refusal, then start again.", vec![annotate(snapshot, keys::RETRY)])
        }
        Pause(_) => ("The next call follows by itself. The events tell of the last one.", vec![describe(ours)]),

        Members(_) => (
            "If this lasts, see what the members wait for.",
            vec![Command::of(["volumesnapshot", "list", "-n", &ours.namespace])],
        ),
        Group(content) => {
            let group = match subject {
                Record::Snapshot(it) => it.group_key(),
                _ => None,
            };
            (
                "If this lasts, see what the group waits for.",
                vec![group.map_or_else(|| describe(content), |it| why(&it))],
            )
        }

        Restore(claims) => (
            "Let each claim bind, which may take a pod that uses it. Or give the restore up, and delete the claim.",
            claims.iter().take(MOST).flat_map(|claim| [describe(claim), delete(claim)]).collect(),
        ),
        CrossNamespaceRestore => ("The deletion goes on by itself.", vec![why(ours)]),
        Provisioner(_) => ("If this lasts, check that the driver's external-provisioner is running.", vec![pods()]),
        InGroup(group) => ("Delete the group. That deletes all of its members.", vec![delete(group)]),
        Deletion { content, .. } | MemberIds { content, .. } | Scratch { content, .. } => (
            "If this lasts, check the driver's pod. If the driver is gone for good, abandon the content, which may \
             leave data on the storage.",
            vec![pods(), annotate(content, keys::ABANDON)],
        ),
        Finalizers { content, .. } => {
            ("Let the owners of those finalizers finish. Remove one only if its owner is gone.", vec![edit(content)])
        }
        Peer => ("This ends within seconds.", vec![why(ours)]),
        InUse(snapshot) => ("Delete the snapshot, if it is no longer needed.", vec![delete(snapshot)]),
        SharedHandle(contents) => (
            "The snapshot is deleted from the storage when the last of these contents is no longer in use.",
            contents.iter().take(MOST).map(describe).collect(),
        ),
        Orphaned(_) => (
            "Delete the content if it is no longer needed. With the policy Delete, that deletes the data too.",
            vec![delete(ours)],
        ),

        DrillQueued => ("It starts when another drill ends.", vec![Command::of(["volumesnapshot", "list", "-A"])]),
        Drill => ("The result follows by itself, also as an event.", vec![describe(ours)]),
    }
}

/// A namespace that is being deleted takes no new Secret. A content names its Secret in two annotations, which can be
/// changed. Before there is a content, and for the look-up of an import, the class names it.
fn for_secret(subject: &Record, secret: &SecretRef, around: &Surroundings) -> (&'static str, Vec<Command>) {
    let family = subject.key().kind.family().unwrap_or(Family::Single);
    let (content, class) = match subject {
        Record::Snapshot(it) => (it.status.content.clone().map(|name| Key::content(family, name)), it.class.clone()),
        _ => (None, None),
    };
    let content = match around.content {
        Some(seen) => (seen.secret.as_ref() == Some(secret)).then(|| seen.meta.key.clone()),
        None => content,
    };
    let elsewhere = Command::of(["create", "secret", "generic", "NAME", "-n", "NAMESPACE", "--from-literal=KEY=VALUE"]);
    let point = |content: &Key| {
        let names = family.names();
        let (name, namespace) =
            (format!("{}=NAME", names.secret_name), format!("{}=NAMESPACE", names.secret_namespace));
        on("annotate", content, &["--overwrite", &name, &namespace])
    };
    match (around.is_secret_namespace_active, content) {
        (Some(false), Some(content)) => (
            "The Secret's namespace is gone or being deleted. Create the Secret in another, and point the content at it.",
            vec![elsewhere, point(&content)],
        ),
        (Some(false), None) => (
            "The Secret's namespace does not exist or is being deleted. Create the Secret in another, and name it in \
             the class.",
            vec![elsewhere, on("edit", &Key::class(family, class.unwrap_or_else(|| "CLASS".into())), &[])],
        ),
        (None, Some(content)) if subject.meta().is_terminating() => (
            "Create the Secret, or let the sidecar's account read it. If its namespace is being deleted, create it in \
             another, and point the content at it.",
            vec![new_secret(secret), elsewhere, point(&content)],
        ),
        _ => (
            "Create the Secret with the keys that the driver needs, or let the sidecar's account read it.",
            vec![new_secret(secret)],
        ),
    }
}

impl Command {
    fn of<'a>(words: impl IntoIterator<Item = &'a str>) -> Command {
        Command { words: Vec::new(), input: None }.then(words)
    }

    fn then<'a>(mut self, words: impl IntoIterator<Item = &'a str>) -> Command {
        self.words.extend(words.into_iter().map(String::from));
        self
    }
}

/// `verb` on one object. References are free text, and as `KIND/NAME` none can be taken for a flag.
fn on(verb: &str, key: &Key, rest: &[&str]) -> Command {
    let object = format!("{}/{}", key.kind.name().to_lowercase(), key.name);
    let namespace = key.kind.is_namespaced().then_some(["-n", &key.namespace]);
    Command::of(verb.split(' ')).then([&*object]).then(namespace.into_iter().flatten()).then(rest.iter().copied())
}

fn why(key: &Key) -> Command {
    on("volumesnapshot why", key, &[])
}

fn list(kind: Kind) -> Command {
    Command::of(["get", kind.plural()])
}

fn pods() -> Command {
    Command::of(["get", "pods", "-A"])
}

fn annotate(key: &Key, annotation: &str) -> Command {
    on("annotate", key, &["--overwrite", &format!("{annotation}=true")])
}

fn set_default(class: &Key, family: Family, is_default: bool) -> Command {
    on("annotate", class, &["--overwrite", &format!("{}={is_default}", family.names().default_class)])
}

fn new_secret(secret: &SecretRef) -> Command {
    let name = if names::is_subdomain(&secret.name) { &secret.name } else { "NAME" };
    Command::of(["create", "secret", "generic", name, "-n", &secret.namespace, "--from-literal=KEY=VALUE"])
}

fn new_class(key: &Key, driver: &str, is_default: bool) -> Command {
    let annotation = key.kind.family().unwrap_or(Family::Single).names().default_class;
    let metadata = match is_default {
        true => json!({"name": key.name, "annotations": {annotation: "true"}}),
        false => json!({"name": key.name}),
    };
    let class = json!({
        "apiVersion": key.kind.api_version("v1"),
        "kind": key.kind.name(),
        "metadata": metadata,
        "driver": driver,
        "deletionPolicy": "Delete",
    });
    Command { input: Some(class), ..Command::of(["create", "-f", "-"]) }
}
