//! Every reason for which an object is not finished. One value gives the status message, the event, the metric label
//! and the line that `why` prints.

use std::fmt::Display;
use std::time::Duration;

use jiff::SignedDuration;
use snapwarden_model::call::SecretRef;
use snapwarden_model::selector::BadRequirement;
use snapwarden_model::{Class, Family, Key, Kind, Str, Time, keys};

use super::bad_parameters::BadParameters;

/// For how long after a deletion was requested a restore in another namespace can delay it.
pub(crate) const FOREIGN_RESTORE_LIMIT: SignedDuration = SignedDuration::from_mins(10);

#[derive(
    Clone, Debug, PartialEq, Eq, thiserror::Error, strum::IntoStaticStr, strum::VariantNames, strum::EnumDiscriminants,
)]
#[strum_discriminants(name(WaitName), derive(strum::EnumString, strum::IntoStaticStr))]
pub enum Wait {
    // The class
    #[error("{0} does not exist: create the class, or ask for the snapshot again with another")]
    ClassMissing(Key),
    #[error("no class is named, and driver {driver} has no default {}", Kind::Class(*family))]
    NoDefaultClass { family: Family, driver: Str },
    #[error("no class is named, and driver {driver} has more than one default {}: {}", Kind::Class(*family), some_of(classes))]
    ManyDefaultClasses { family: Family, driver: Str, classes: Vec<Str> },
    #[error(
        "no class is named, and more than one {} is the default for StorageClass {}: {}",
        Kind::Class(*family), some_of(storage_classes), some_of(classes)
    )]
    ManyStorageClassDefaults { family: Family, storage_classes: Vec<Str>, classes: Vec<Str> },
    #[error("{class} is for driver {class_driver}, but {object} belongs to driver {driver}")]
    WrongDriver { class: Key, class_driver: Str, object: Key, driver: Str },
    #[error("{class} cannot be used: {problem}")]
    BadParameters { class: Key, problem: BadParameters },
    #[error("{secret} cannot be read: {reason}")]
    SecretUnreadable { secret: SecretRef, reason: Str },

    // The source
    #[error("{0} does not exist")]
    ClaimMissing(Key),
    #[error("{pvc} is not bound to a volume: its phase is {phase}")]
    ClaimUnbound { pvc: Key, phase: Str },
    #[error("{pvc} has no volume yet: it waits for its first consumer, since {storage_class} is WaitForFirstConsumer")]
    FirstConsumer { pvc: Key, storage_class: Key },
    #[error("{0} is being deleted")]
    ClaimTerminating(Key),
    #[error("{volume}, the volume of {pvc}, does not exist")]
    VolumeMissing { pvc: Key, volume: Key },
    #[error("{volume}, the volume of {pvc}, is not a CSI volume, so it cannot have snapshots")]
    VolumeNotCsi { pvc: Key, volume: Key },
    #[error("{volume}, the volume of {pvc}, was migrated to CSI, but its handle cannot be worked out: {reason}")]
    NoVolumeHandle { pvc: Key, volume: Key, reason: Str },
    #[error("{pvc} names {volume}, but that volume is not bound to it")]
    VolumeMisbound { pvc: Key, volume: Key },
    #[error("the selector cannot be used: {0}")]
    BadSelector(BadRequirement),
    #[error("the selector matches no PersistentVolumeClaim in namespace {0}")]
    NoClaims(Str),
    #[error("the selector matches {found} claims, and a group may have at most {limit}")]
    TooManyClaims { found: usize, limit: usize },
    #[error("snapshots are taken node by node, and no one node can reach all of {}", some_of(.0))]
    NoCommonNode(Vec<Key>),
    #[error(
        "driver {0} does not support group snapshots: it lacks the capability CREATE_DELETE_GET_VOLUME_GROUP_SNAPSHOT"
    )]
    NoGroupSupport(Str),

    // The content
    #[error("{0} does not exist")]
    ContentMissing(Key),
    #[error("{0}, which held this snapshot, is gone; no new snapshot is taken under the old name")]
    ContentLost(Key),
    #[error("{0} has the wrong kind of source: an import needs a snapshot handle, and a new snapshot a volume handle")]
    ContentMismatch(Key),
    #[error("{0} belongs to another snapshot")]
    ContentMisbound(Key),
    #[error("{0} is being deleted, so it cannot be bound")]
    ContentTerminating(Key),
    #[error("{0} has no snapshot uid in its reference, from which the name on the storage is made")]
    ContentUnbound(Key),
    #[error("{object} cannot be decoded: {reason}")]
    Unreadable { object: Key, reason: String },
    #[error("the API server does not let the controller {purpose}: {reason}")]
    Refused { purpose: Str, reason: Str },
    #[error("waiting until the controller can watch {}", .0.plural())]
    NotWatched(Kind),

    // The driver
    #[error("waiting for a node that matches the node affinity of the volumes of {0}")]
    NoNode(Key),
    #[error("waiting for the sidecar of driver {driver} to take up {content}")]
    Sidecar { content: Key, driver: Str },
    #[error("waiting for driver {0} to come back: its socket does not answer")]
    DriverDown(Str),
    #[error("waiting for driver {driver} to cut {content}")]
    Cut { content: Key, driver: Str },
    #[error("{content} is cut; waiting for driver {driver} to make it ready to use")]
    Readiness { content: Key, driver: Str },
    #[error("{message}")]
    Failed { content: Key, message: Str },
    #[error(
        "gave up after too many refusals; annotate {snapshot} with {}=true to start again. The last: {refusal}",
        keys::RETRY
    )]
    GaveUp { snapshot: Key, refusal: Str },
    #[error("pausing before the next {0} call")]
    Pause(&'static str),

    // Groups
    #[error("waiting for {0} member(s) to be bound and ready")]
    Members(usize),
    #[error("waiting for its group to fill in {0}")]
    Group(Key),

    // Deletion
    #[error("deletion waits until these Pending claims, which restore from it, are bound or deleted: {}", some_of(.0))]
    Restore(Vec<Key>),
    #[error(
        "deletion waits, for at most {} minutes, for a restore that may be under way in another namespace",
        FOREIGN_RESTORE_LIMIT.as_mins()
    )]
    CrossNamespaceRestore,
    #[error("deletion waits for external-provisioner to finish a restore and take its finalizer from {0}")]
    Provisioner(Key),
    #[error("deletion waits for {0}: a member goes only with its group")]
    InGroup(Key),
    #[error("deletion waits for driver {driver} to delete {content}")]
    Deletion { content: Key, driver: Str },
    #[error("deletion waits until driver {driver} has named every member of {content}")]
    MemberIds { content: Key, driver: Str },
    #[error("deletion waits for the other finalizers of {content}: {}", some_of(finalizers))]
    Finalizers { content: Key, finalizers: Vec<Str> },
    #[error("deletion waits for the scratch volume {volume} of a restore drill on {content} to be deleted")]
    Scratch { content: Key, volume: Str },
    #[error("deletion waits a moment, in case the instance for another driver or node is making its content")]
    Peer,
    #[error("deletion waits for {0}, which still uses it")]
    InUse(Key),
    #[error("deletion waits for these contents, which use the same snapshot on the storage: {}", some_of(.0))]
    SharedHandle(Vec<Key>),
    #[error("deletion waits for driver {driver} to say whether a failed call has made a snapshot named {name}")]
    Unsettled { name: Str, driver: Str },
    #[error(
        "deletion waits for driver {driver} to say whether {handle}, which it lists and no content stands for, is the \
         snapshot named {name}"
    )]
    UnclaimedSnapshot { name: Str, driver: Str, handle: Str },
    #[error("{0}, which it was bound to, is gone; it is left alone until it is deleted")]
    Orphaned(Key),

    // The admission policy
    #[error(
        "the ValidatingAdmissionPolicy snapwarden-workloads or its binding is missing or narrowed, or the operator may not read them: \
         apply the operator's manifests or chart, which need Kubernetes 1.30 for this"
    )]
    NoAdmissionPolicy,
    #[error(
        "the spec of {} was written before the admission policy was in force, so its author's rights are unchecked: {}",
        .0,
        if .0.kind == Kind::Rollback { "create a new rollback" } else { "change the spec, such as by suspending and resuming it" }
    )]
    SpecNotAdmitted(Key),

    // The recycle bin
    #[error("it is in the recycle bin until {0:.0}")]
    InRecycleBin(Time),
    #[error("{object} has {}={value:?}, so its recycle bin is never emptied: {problem}", keys::RECYCLE_BIN)]
    BadRecycleBin { object: Key, value: String, problem: String },
    #[error("deletion waits for room in the recycle bin of namespace {namespace}, which holds {limit} snapshots")]
    RecycleBinFull { namespace: Str, limit: usize },
    #[error("it stays until the undelete of {0} is finished")]
    Undeleting(Key),

    // Drills
    #[error("a restore drill waits for its turn")]
    DrillQueued,
    #[error("a restore drill is under way")]
    Drill,

    // Checks
    #[error("a check waits for its turn")]
    CheckQueued,
    #[error("a check is under way{}", .0.as_ref().map(|obstacle| format!(", and {obstacle}")).unwrap_or_default())]
    Check(Option<String>),

    // Hooks
    #[error("the hooks wait for their turn")]
    FreezeQueued,
    #[error("the hooks wait until {by} has thawed pod {pod}")]
    FreezeOfAnother { pod: Str, by: Key },
    #[error("the hooks wait for {0}")]
    Freezing(Key),
    #[error("pod {pod} may still be frozen: {reason}")]
    ThawOwed { pod: Str, reason: Str },

    // Rollbacks
    #[error("waiting for the provisioner to restore the snapshot to {pvc}{}", report.as_ref().map(|it| format!(": {it}")).unwrap_or_default())]
    RollbackRestore { pvc: Key, report: Option<Str> },
    #[error("waiting for the volume binder in kube-controller-manager to update {0}")]
    RollbackBinding(Key),
    #[error("waiting for {pvc} to be deleted; it has the finalizers {}", some_of(finalizers))]
    RollbackDeletion { pvc: Key, finalizers: Vec<Str> },
    #[error("waiting for {holder} to let go of {pvc}")]
    RollbackHolder { pvc: Key, holder: Str },
    #[error(
        "{set} does not scale down while several of its pods are not ready: run `kubectl -n {} delete pod {}`. The \
         operator may not: {reason}",
        set.namespace,
        pods.join(" ")
    )]
    RollbackUnreadyPods { set: Key, pods: Vec<String>, reason: Str },
}

/// How a user learns of a wait that has outlasted its grace period. The text is the event's reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shown {
    /// In `status.error`, with a Warning event: someone must act.
    Error(&'static str),
    Warning(&'static str),
    Normal(&'static str),
    /// Something else shows it already.
    Elsewhere,
}

impl BadParameters {
    pub(crate) fn of(self, class: &Class) -> Wait {
        Wait::BadParameters { class: class.meta.key.clone(), problem: self }
    }
}

impl Wait {
    /// The name of the variant: the metric label, and the row in the manual.
    pub fn name(&self) -> &'static str {
        self.into()
    }

    pub fn shown(&self) -> Shown {
        WaitName::from(self).shown()
    }

    /// The message for `status.error` or an event.
    pub fn message(&self) -> String {
        WaitName::from(self).message(self)
    }

    /// How long it lasts before it is shown or acted on.
    ///
    /// Objects that are applied together arrive on separate watches, in any order, and backup tools give up on the
    /// first error that they see. So even an error waits a moment.
    pub fn grace_period(&self) -> Duration {
        match self {
            Wait::GaveUp { .. } => Duration::ZERO,
            Wait::Cut { .. } => Duration::from_millis(250),
            Wait::Peer => Duration::from_secs(3),
            _ => Duration::from_secs(1),
        }
    }

    /// Whether `snapwarden_waiting` counts it for every kind of object, because no snapshot shows it.
    pub fn is_always_counted(&self) -> bool {
        use WaitName::*;
        matches!(WaitName::from(self), Refused | Unsettled | UnclaimedSnapshot | BadRecycleBin | Undeleting)
    }

    /// Whether this is one of the waits that the sidecar ends in moments, if all goes well.
    pub fn is_for_sidecar(&self) -> bool {
        matches!(self, Wait::Sidecar { .. } | Wait::Cut { .. })
    }
}

impl WaitName {
    /// Puts the name in front of `text`. Every stored message starts with our own words, so a driver cannot forge a name.
    pub fn message(self, text: impl Display) -> String {
        format!("{}: {text}", <&str>::from(self))
    }

    /// Splits a stored message into the name and the text. Other controllers and older releases store no name.
    pub fn split(message: &str) -> Option<(WaitName, &str)> {
        let (name, text) = message.split_once(": ")?;
        Some((name.parse().ok()?, text))
    }

    pub fn shown(self) -> Shown {
        use WaitName::*;
        match self {
            ClassMissing => Shown::Error("GetSnapshotClassFailed"),
            NoDefaultClass | ManyDefaultClasses | ManyStorageClassDefaults => {
                Shown::Error("SetDefaultSnapshotClassFailed")
            }
            WrongDriver | BadParameters | SecretUnreadable | ClaimMissing | ClaimUnbound | FirstConsumer
            | ClaimTerminating | VolumeMissing | VolumeNotCsi | NoVolumeHandle | VolumeMisbound | NoClaims
            | TooManyClaims | NoCommonNode | NoGroupSupport => Shown::Error("SnapshotContentCreationFailed"),
            BadSelector | ContentUnbound | Unreadable => Shown::Error("SnapshotValidationError"),
            ContentMissing | ContentLost => Shown::Error("SnapshotContentMissing"),
            ContentMismatch => Shown::Error("SnapshotContentMismatch"),
            ContentMisbound => Shown::Error("SnapshotContentMisbound"),
            ContentTerminating => Shown::Error("SnapshotBindFailed"),
            GaveUp => Shown::Error("SnapshotCreationFailed"),
            NotWatched => Shown::Warning("SnapshotReadFailed"),
            InRecycleBin => Shown::Elsewhere,
            BadRecycleBin => Shown::Warning("BadRecycleBin"),
            RecycleBinFull => Shown::Warning("SnapshotDeletePending"),
            Undeleting => Shown::Normal("SnapshotPending"),
            Orphaned => Shown::Warning("SnapshotContentOrphaned"),
            UnclaimedSnapshot => Shown::Warning("SnapshotDeletePending"),
            NoNode | Sidecar | DriverDown | Cut | Readiness | Members | Group => Shown::Normal("SnapshotPending"),
            Restore
            | CrossNamespaceRestore
            | Provisioner
            | InGroup
            | Deletion
            | MemberIds
            | Finalizers
            | Scratch
            | SharedHandle
            | Unsettled
            | InUse => Shown::Normal("SnapshotDeletePending"),
            RollbackRestore | RollbackBinding | RollbackDeletion | RollbackHolder | RollbackUnreadyPods => {
                Shown::Normal("RollbackPending")
            }
            NoAdmissionPolicy | SpecNotAdmitted => Shown::Elsewhere,
            CheckQueued | Check => Shown::Normal("CheckPending"),
            FreezeOfAnother => Shown::Normal("FreezePending"),
            FreezeQueued | Freezing | ThawOwed => Shown::Elsewhere,
            DrillQueued => Shown::Normal("RestoreDrillQueued"),
            Failed | Refused | Pause | Peer | Drill => Shown::Elsewhere,
        }
    }
}

/// The first few of a list, so that a message stays short.
pub(crate) fn some_of(items: &[impl ToString]) -> String {
    const SHOWN: usize = 10;
    let shown = items.iter().take(SHOWN).map(ToString::to_string).collect::<Vec<_>>().join(", ");
    match items.len().saturating_sub(SHOWN) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
