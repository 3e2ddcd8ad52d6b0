//! What a user can do about each wait.

use serde_json::{Value, json};
use snapwarden_model::call::SecretRef;
use snapwarden_model::record::content::Source;
use snapwarden_model::{Class, Content, Family, Key, Kind, Record, keys, names};
use snapwarden_plan::resolve::parameters;
use snapwarden_plan::{Wait, WaitName};

use super::{Diagnosis, Link};

/// How many commands of one kind are worth printing.
pub(super) const MAX_COMMANDS: usize = 10;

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

/// The objects around the subject that the user may read. They replace the placeholders in a command.
#[derive(Default)]
pub struct Related<'a> {
    pub chain: &'a [Link],
    pub classes: Vec<&'a Class>,
    /// The driver of its volumes.
    pub driver: Option<&'a str>,
    /// Its content, or the subject if that is one.
    pub content: Option<&'a Content>,
    /// Whether a Secret can be created in the namespace of the one that cannot be read, if the user could look.
    pub is_secret_namespace_active: Option<bool>,
}

impl Related<'_> {
    /// The Secret for the next CSI call. The content names it, except before there is one and for an import.
    pub fn secret(&self, subject: &Record) -> Option<SecretRef> {
        let class = self.classes.iter().find(|class| self.chain.iter().any(|link| link.key == class.meta.key));
        let Some(content) = self.content else {
            let (class, meta) = (class?, subject.meta());
            return parameters::secret(class, &meta.key, &names::content_of(class.family, &meta.uid)).ok()?;
        };
        let is_listed = !matches!(content.source, Source::Volumes(_)) && !content.is_released();
        let of_class =
            class.filter(|_| is_listed).and_then(|it| parameters::list_secret(it, &content.meta.key).ok()?);
        let for_deletion = || {
            let class = class.filter(|_| content.is_import() && content.is_released())?;
            parameters::secret(class, &content.snapshot, &content.meta.key).ok()?
        };
        of_class.or_else(|| content.secret.clone()).or_else(for_deletion)
    }
}

pub fn remedy(subject: &Record, diagnosis: &Diagnosis, related: &Related) -> Option<Remedy> {
    let (advice, commands) = match diagnosis {
        Diagnosis::Nothing => return None,
        Diagnosis::Controller(_) => ("Ask again in a moment.", vec![]),
        Diagnosis::NoController(_) => (
            "Check that snapwarden, or another snapshot controller, runs for this driver, and read its log.",
            vec![pods()],
        ),
        Diagnosis::Incomplete { usable, .. } => {
            let restore = |member: &Key| on("volumesnapshot restore", member, &["--to", "CLAIM"]);
            let another = ["create", "volumegroupsnapshot", "NAME", "-l", "SELECTOR", "-n", &subject.key().namespace];
            (
                "A deletion cannot be undone. Take a new group snapshot. The other members can be restored one by one.",
                [Command::of(another)].into_iter().chain(usable.iter().take(MAX_COMMANDS).map(restore)).collect(),
            )
        }
        Diagnosis::Wait(wait) => for_wait(subject, wait.into(), &objects(wait), related),
        Diagnosis::Reported(name, _) => for_wait(subject, *name, &[], related),
    };
    Some(Remedy { advice, commands })
}

/// The objects that `wait` names and that the subject's chain may lack, or may have several of.
fn objects(wait: &Wait) -> Vec<Key> {
    use Wait::*;
    match wait {
        ManyDefaultClasses { family, classes, .. } | ManyStorageClassDefaults { family, classes, .. } => {
            classes.iter().map(|it| Key::class(*family, it.clone())).collect()
        }
        Restore(keys) | SharedHandle(keys) => keys.clone(),
        ClaimUnbound { pvc: key, .. }
        | FirstConsumer { pvc: key, .. }
        | VolumeMissing { pvc: key, .. }
        | NoVolumeHandle { volume: key, .. }
        | VolumeMisbound { volume: key, .. }
        | Unreadable { object: key, .. }
        | BadRecycleBin { object: key, .. }
        | Undeleting(key)
        | Finalizers { content: key, .. } => vec![key.clone()],
        _ => Vec::new(),
    }
}

/// `named` are the wait's [`objects`]. A wait that is only known by its name has none.
fn for_wait(subject: &Record, wait: WaitName, named: &[Key], related: &Related) -> (&'static str, Vec<Command>) {
    use WaitName::*;
    let ours = subject.key();
    let family = ours.kind.family().unwrap_or(Family::Single);
    let known = |kind: Kind| {
        let mut keys = related.chain.iter().map(|link| &link.key).chain([ours]).filter(|key| key.kind == kind);
        named.iter().find(|key| key.kind == kind).or(keys.next().filter(|_| keys.next().is_none())).cloned()
    };
    let object = |kind: Kind, placeholder: &str| {
        known(kind).unwrap_or_else(|| Key { kind, namespace: ours.namespace.clone(), name: placeholder.into() })
    };
    let (pvc, volume) = (&object(Kind::Pvc, "CLAIM"), &object(Kind::Pv, "VOLUME"));
    let (class, content) = (&object(Kind::Class(family), "CLASS"), &object(Kind::Content(family), "CONTENT"));
    let (snapshot, driver) = (&object(Kind::Snapshot(family), "NAME"), related.driver.unwrap_or("DRIVER"));
    let (describe, delete) = (|key: &Key| on("describe", key, &[]), |key: &Key| on("delete", key, &[]));
    let edit = |key: &Key| on("edit", key, &[]);
    let claims = || Command::of(["get", "persistentvolumeclaims", "--show-labels", "-n", &ours.namespace]);
    let deleted = |verb: &str| {
        let namespace: &str = related.content.map_or("NAMESPACE", |content| &content.snapshot.namespace);
        on(&format!("volumesnapshot {verb}"), named.first().unwrap_or(content), &["-n", namespace])
    };
    match wait {
        ClassMissing => (
            "Create the class for the volume's driver, or delete the snapshot and ask for it with a class that exists.",
            vec![new_class(class, driver, false), list(class.kind)],
        ),
        NoDefaultClass => {
            match related.classes.iter().find(|class| class.family == family && *class.driver == *driver) {
                Some(class) => (
                    "Make one of the driver's classes the default, such as this one.",
                    vec![set_default(&class.meta.key, family, true)],
                ),
                None => (
                    "Create a default class for the driver, with any parameters that the driver needs.",
                    vec![new_class(
                        &Key::class(family, related.driver.map_or("CLASS".into(), str::to_lowercase)),
                        driver,
                        true,
                    )],
                ),
            }
        }
        ManyDefaultClasses if named.is_empty() => {
            ("Keep one default class.", vec![list(class.kind), set_default(class, family, false)])
        }
        ManyDefaultClasses => (
            "Keep one default class. This keeps the first.",
            named.iter().skip(1).take(MAX_COMMANDS).map(|class| set_default(class, family, false)).collect(),
        ),
        ManyStorageClassDefaults => (
            "Let one class be the default for these StorageClasses, or ask for the snapshot again and name its class.",
            match named {
                [] => vec![list(class.kind), edit(class)],
                _ => named.iter().take(MAX_COMMANDS).map(edit).collect(),
            },
        ),
        WrongDriver => (
            "Delete the request, and ask again with a class of the volume's driver. A group can span only one driver.",
            vec![list(class.kind), delete(ours)],
        ),
        BadParameters => ("Correct the parameters of the class.", vec![edit(class)]),
        SecretUnreadable => for_secret(subject, class, known(content.kind), related),

        ClaimMissing => {
            ("Create the claim. If its name is wrong, delete the snapshot and ask again.", vec![claims(), delete(ours)])
        }
        ClaimUnbound => ("Get the claim bound. Its events say why it is not.", vec![describe(pvc)]),
        FirstConsumer => {
            ("Start a pod that uses the claim. Until then there is no data to snapshot.", vec![describe(pvc)])
        }
        ClaimTerminating => ("A claim on its way out gets no new snapshot. Delete the request.", vec![delete(ours)]),
        VolumeMissing => {
            ("Create the PersistentVolume again, or delete the request.", vec![describe(pvc), delete(ours)])
        }
        VolumeNotCsi => ("Move the data to a CSI volume, and delete this request.", vec![delete(ours)]),
        NoVolumeHandle => (
            "Correct the PV's labels or annotations. If its source is at fault, move the data to a CSI volume.",
            vec![describe(volume)],
        ),
        VolumeMisbound => ("Make the volume's claimRef name this claim, uid included.", vec![edit(volume)]),
        BadSelector => ("Delete the group, and ask again with a valid selector.", vec![delete(ours)]),
        NoClaims => (
            "Label the claims to match the selector, or delete the group and ask again with another.",
            vec![claims(), Command::of(["label", "persistentvolumeclaim/CLAIM", "KEY=VALUE", "-n", &ours.namespace])],
        ),
        TooManyClaims => ("Delete the group, and ask for several smaller ones.", vec![delete(ours)]),
        NoCommonNode => ("Delete the group, and ask for one group for each node.", vec![delete(ours)]),
        NoGroupSupport => (
            "Upgrade the driver, or delete the group and snapshot each claim by itself.",
            vec![
                delete(ours),
                Command::of(["create", "volumesnapshot", "NAME", "--pvc", "CLAIM", "-n", &ours.namespace]),
            ],
        ),

        ContentMissing => (
            "Create the content. If its name is wrong, delete the snapshot and ask again.",
            vec![list(content.kind), delete(ours)],
        ),
        ContentLost if family == Family::Single => (
            "If the storage still has the data, import it under a new name; `snapwarden audit` finds its handle. Then \
             delete this snapshot.",
            vec![import_by_handle("HANDLE", driver, &ours.namespace), delete(ours)],
        ),
        ContentLost => (
            "The members that still have a content can be restored one by one. Deleting the group deletes them too.",
            vec![Command::of(["volumesnapshot", "list", "-n", &ours.namespace]), delete(ours)],
        ),
        ContentMismatch | ContentMisbound => (
            "Delete the snapshot, and import from a content that has a snapshot handle and refers to the new one.",
            vec![describe(content), delete(ours)],
        ),
        ContentTerminating => {
            ("Once the content is gone, create it again, if the storage still has the data.", vec![describe(content)])
        }
        ContentUnbound => {
            ("Delete this content. The controller makes the contents of new snapshots itself.", vec![delete(content)])
        }
        Unreadable => ("Correct the object, or delete it.", vec![named.first().map_or_else(|| describe(ours), edit)]),
        Refused => (
            "Change the role, quota or admission policy that the message names, or correct what it calls invalid.",
            vec![describe(ours)],
        ),
        NotWatched => {
            ("Install the CRD of that kind, and let snapwarden's role list and watch it.", vec![describe(ours)])
        }

        NoNode => ("Bring back the node that has the volume, or correct its labels.", vec![describe(content)]),
        Sidecar => ("If this lasts, check that the driver's pod and its sidecar are running.", vec![pods()]),
        DriverDown => ("Find out why the driver's container is not running.", vec![pods()]),
        Cut | Readiness => ("The storage is at work. If this lasts, read the driver's log.", vec![describe(content)]),
        Failed if subject.meta().is_terminating() => (
            "Remove the cause; the call is retried. As a last resort, abandon the content, which may leave data on \
             the storage.",
            vec![describe(content), annotate(content, keys::ABANDON)],
        ),
        Failed => (
            "Remove the cause that the message names; it is retried.",
            vec![describe(known(content.kind).as_ref().unwrap_or(ours))],
        ),
        GaveUp => ("Remove the cause of the last refusal, then start again.", vec![annotate(snapshot, keys::RETRY)]),
        Pause => ("The next call follows by itself. The events tell of the last one.", vec![describe(ours)]),

        Members => (
            "If this lasts, see what the members wait for.",
            vec![Command::of(["volumesnapshot", "list", "-n", &ours.namespace])],
        ),
        Group => (
            "If this lasts, see what the group waits for.",
            vec![known(Kind::Snapshot(Family::Group)).map_or_else(|| describe(content), |group| why(&group))],
        ),

        // The PVC in the chain is the snapshot's source, which must never be offered for deletion.
        Restore => (
            "Let each claim bind, which may take a pod that uses it. Or give the restore up, and delete the claim.",
            match named {
                [] => vec![claims()],
                _ => named.iter().take(MAX_COMMANDS).flat_map(|pvc| [describe(pvc), delete(pvc)]).collect(),
            },
        ),
        CrossNamespaceRestore => ("The deletion goes on by itself.", vec![why(ours)]),
        Provisioner => ("If this lasts, check that the driver's external-provisioner is running.", vec![pods()]),
        InGroup => (
            "Delete the group. That deletes all of its members.",
            vec![delete(&object(Kind::Snapshot(Family::Group), "GROUP"))],
        ),
        Deletion | MemberIds | Scratch => (
            "If this lasts, check the driver's pod. If the driver is gone for good, abandon the content, which may \
             leave data on the storage.",
            vec![pods(), annotate(content, keys::ABANDON)],
        ),
        Finalizers => (
            "Let the owners of those finalizers finish. Remove one only if its owner is gone.",
            vec![edit(named.first().unwrap_or(content))],
        ),
        RollbackRestore | RollbackBinding | RollbackDeletion | RollbackHolder | RollbackUnreadyPods => {
            ("Only a rollback waits for this, and its status has the details.", Vec::new())
        }
        NoAdmissionPolicy | SpecNotAdmitted => {
            ("Only a schedule or a rollback waits for this, and its status says what to do.", Vec::new())
        }
        FreezeQueued | FreezeOfAnother | Freezing | ThawOwed => {
            ("Only a SnapshotFreeze waits for this, and its status has the details.", Vec::new())
        }
        Peer => ("This ends within seconds.", vec![why(ours)]),
        InUse => ("Delete the snapshot, if it is no longer needed.", vec![delete(snapshot)]),
        SharedHandle => (
            "The snapshot is deleted from the storage when the last of these contents is no longer in use.",
            named.iter().take(MAX_COMMANDS).map(describe).collect(),
        ),
        Unsettled => (
            "Remove the cause of the content's error. The call is repeated until the settle timeout ends.",
            vec![describe(content)],
        ),
        UnclaimedSnapshot => (
            "Remove the cause of the content's error; the call is repeated. Or look the snapshot up on the storage, delete \
             it there if it has that name, and abandon the content.",
            vec![describe(content), annotate(content, keys::ABANDON)],
        ),
        Orphaned => (
            "Delete the content if it is no longer needed. With the policy Delete, that deletes the data too.",
            vec![delete(ours)],
        ),

        InRecycleBin => (
            "Nothing is needed. Until then you can bring the snapshot back, or delete it early.",
            vec![deleted("undelete"), deleted("delete --deleted")],
        ),
        BadRecycleBin => (
            "Correct the period on the class. If the class is gone, correct it on the content.",
            vec![new_period(class), new_period(named.first().unwrap_or(content))],
        ),
        RecycleBinFull => (
            "Its data is kept, but cannot be undeleted until it is in the bin. That follows when others expire, or when \
             someone who may delete contents makes room. To get it back at once, retain its content, which then needs no room.",
            vec![
                Command::of(["volumesnapshot", "list", "--deleted", "-n", &ours.namespace]),
                Command::of(["volumesnapshot", "delete", "--deleted", "NAME", "-n", &ours.namespace]),
                on("patch", content, &["--type", "merge", "-p", r#"{"spec":{"deletionPolicy":"Retain"}}"#]),
                on("volumesnapshot undelete", ours, &[]),
            ],
        ),
        Undeleting => ("If the command was interrupted, run it again.", vec![deleted("undelete")]),

        CheckQueued => {
            ("It starts when another check ends.", vec![Command::of(["get", "jobs", "-A", "-l", keys::TEMPORARY_COPY])])
        }
        Check => ("The result follows by itself, also as an event.", vec![describe(ours)]),
        DrillQueued => ("It starts when another drill ends.", vec![Command::of(["volumesnapshot", "list", "-A"])]),
        Drill => ("The result follows by itself, also as an event.", vec![describe(ours)]),
    }
}

/// A namespace that is being deleted takes no new Secret. A content names its Secret in two annotations, which can be
/// changed. Before there is a content, and for the look-up of an import, the class names it.
fn for_secret(subject: &Record, class: &Key, content: Option<Key>, related: &Related) -> (&'static str, Vec<Command>) {
    let (family, secret) = (class.kind.family().unwrap_or(Family::Single), related.secret(subject));
    let content = content.filter(|_| related.content.is_none_or(|content| content.secret == secret));
    let elsewhere = new_secret(None);
    let point = |content: &Key| {
        let names = family.names();
        let (name, namespace) =
            (format!("{}=NAME", names.secret_name), format!("{}=NAMESPACE", names.secret_namespace));
        on("annotate", content, &["--overwrite", &name, &namespace])
    };
    match (related.is_secret_namespace_active, content) {
        (Some(false), Some(content)) => (
            "The Secret's namespace is gone or being deleted. Create the Secret in another, and point the content at it.",
            vec![elsewhere, point(&content)],
        ),
        (Some(false), None) => (
            "The Secret's namespace does not exist or is being deleted. Create the Secret in another, and name it in \
             the class.",
            vec![elsewhere, on("edit", class, &[])],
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
    pub(super) fn of<'a>(words: impl IntoIterator<Item = &'a str>) -> Command {
        Command { words: Vec::new(), input: None }.then(words)
    }

    pub(super) fn then<'a>(mut self, words: impl IntoIterator<Item = &'a str>) -> Command {
        self.words.extend(words.into_iter().map(String::from));
        self
    }
}

/// `verb` on one object. References are free text, and as `KIND/NAME` none can be taken for a flag.
pub(super) fn on(verb: &str, key: &Key, rest: &[&str]) -> Command {
    let object = format!("{}/{}", key.kind.name().to_lowercase(), key.name);
    let namespace = key.kind.is_namespaced().then_some(["-n", &key.namespace]);
    Command::of(verb.split(' ')).then([&*object]).then(namespace.into_iter().flatten()).then(rest.iter().copied())
}

/// A handle may start with a dash, so it is joined to its flag.
pub(super) fn import_by_handle(handle: &str, driver: &str, namespace: &str) -> Command {
    let (handle, driver) = (format!("--from-handle={handle}"), format!("--driver={driver}"));
    Command::of(["create", "volumesnapshot", "NAME", &handle, &driver, "-n", namespace])
}

pub(super) fn why(key: &Key) -> Command {
    on("volumesnapshot why", key, &[])
}

fn list(kind: Kind) -> Command {
    Command::of(["get", kind.plural()])
}

pub(super) fn pods() -> Command {
    Command::of(["get", "pods", "-A"])
}

fn annotate(key: &Key, annotation: &str) -> Command {
    on("annotate", key, &["--overwrite", &format!("{annotation}=true")])
}

pub(super) fn set_default(class: &Key, family: Family, is_default: bool) -> Command {
    on("annotate", class, &["--overwrite", &format!("{}={is_default}", family.names().default_class)])
}

pub(super) fn new_period(object: &Key) -> Command {
    on("annotate", object, &["--overwrite", &format!("{}=7d", keys::RECYCLE_BIN)])
}

pub(super) fn new_secret(secret: Option<SecretRef>) -> Command {
    let secret = secret.as_ref().filter(|secret| names::is_subdomain(&secret.name));
    let (name, namespace) = secret.map_or(("NAME", "NAMESPACE"), |secret| (&secret.name, &secret.namespace));
    Command::of(["create", "secret", "generic", name, "-n", namespace, "--from-literal=KEY=VALUE"])
}

pub(super) fn new_class(key: &Key, driver: &str, is_default: bool) -> Command {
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
