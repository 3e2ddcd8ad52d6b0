//! What a user is told about a restore.

use snapwarden_model::{Key, Str, keys};

use super::size::Bytes;
use crate::types::{Step, some_of};

/// Why a rule goes no further: something has to be read or done first, or there is a reason to refuse.
#[derive(Debug)]
pub enum Stop<Reason> {
    Step(Step),
    Refuse(Box<Reason>),
}

pub type Checked<T = ()> = Result<T, Stop<Refusal>>;

impl<Reason> From<Step> for Stop<Reason> {
    fn from(step: Step) -> Self {
        Stop::Step(step)
    }
}

impl From<Refusal> for Stop<Refusal> {
    fn from(refusal: Refusal) -> Self {
        Stop::Refuse(Box::new(refusal))
    }
}

/// Why a restore is not started.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("{0:?} is not a valid name for a PVC: use at most 253 lower-case letters, digits, '-' and '.'")]
    BadName(Str),
    #[error(
        "{0} already exists with other contents, and is left as it is; choose another name with --to, or see \
         `kubectl volumesnapshot rollback`"
    )]
    OtherContents(Key),
    #[error(
        "{0} already exists with the contents of an earlier snapshot of this name, and is left as it is; \
         choose another name with --to"
    )]
    OfEarlierSnapshot(Key),
    #[error("{0} is being deleted")]
    Terminating(Key),
    #[error("{0} is not ready to use; `kubectl volumesnapshot why` says what it waits for")]
    NotReady(Key),
    #[error("--size {asked} is below the snapshot's restoreSize, {least}")]
    TooSmall { asked: Bytes, least: Bytes },
    #[error("the size of the source is not known; give --size")]
    NoSize,
    #[error("the storage class of the source is not known, or it had none; give --storage-class")]
    NoClass,
    #[error("{0} does not exist; name another with --storage-class")]
    ClassMissing(Key),
    #[error("{class} is for driver {provisioner}, but the snapshot belongs to driver {driver}")]
    OtherDriver { class: Key, provisioner: Str, driver: Str },
    #[error(
        "{class} has the in-tree provisioner {provisioner}, which cannot restore snapshots; name a class of driver \
         {driver} with --storage-class"
    )]
    InTreeClass { class: Key, provisioner: Str, driver: Str },
    #[error(
        "{content} does not allow a change of volume mode from {from} to {to}; an administrator can annotate it with \
         {}=true",
        keys::ALLOW_MODE_CHANGE
    )]
    ModeChange { content: Key, from: Str, to: Str },
    #[error(
        "{class} has the parameter {parameter:?}, with which the new volume {}. The restore would overwrite that data, \
         and deleting either PVC could delete both. {}",
        occupant.as_ref().map_or("could land in the place of another".into(), |it| format!("would land in the place of {it}")),
        other_class(parameter, alternatives)
    )]
    SharedLocation { class: Key, parameter: Str, occupant: Option<Key>, alternatives: Vec<Str> },
    #[error(
        "{class} has the parameter {parameter:?}, which fills a volume from another source than the snapshot; name a \
         class without it with --storage-class"
    )]
    OtherSource { class: Key, parameter: Str },
    #[error(
        "Kubernetes would bind {0}, which is Available, and restore nothing. An administrator can reserve it for \
         another PVC in its claimRef, or you can name another class with --storage-class"
    )]
    AvailableVolume(Key),
    #[error(
        "{pvc} is bound to {volume}, which was not restored from the snapshot and may hold someone else's data. \
         Deleting the PVC could delete that data, so tell an administrator, and choose another name with --to"
    )]
    NotRestored { pvc: Key, volume: Key },
    #[error(
        "the snapshot holds the file system {has}, and the new volume would be mounted as {gets}; name a class for \
         {has} with --storage-class"
    )]
    FileSystem { has: Str, gets: Str },
    #[error(
        "{class} names a Secret after each PVC or PV in {parameter:?}, so a volume that is restored under a temporary \
         name could not be mounted. Restore to a PVC of its own with `kubectl volumesnapshot restore --to`, and give \
         that PVC a copy of the Secret"
    )]
    SecretPerVolume { class: Key, parameter: Str },
    #[error(
        "the new volume would differ from the old one in its {0}, which can keep it from being mounted. Restore to a \
         PVC of its own with `kubectl volumesnapshot restore --to`, and try that"
    )]
    MountDiffers(String),
    #[error("{0} does not record the name of its PVC; give --to")]
    NoName(Key),
    #[error("the content of {0} is missing or you may not read it, and another namespace needs a copy of it")]
    NoContent(Key),
    #[error(
        "{0} has the name of the copy that this restore needs, but is something else; choose another name with --to"
    )]
    NotOurCopy(Key),
    #[error(
        "{group} lacks the members with the handles {}; each joins it once it is imported with `kubectl create \
         volumesnapshot NAME --from-handle HANDLE --driver {driver}`",
        handles.join(", ")
    )]
    NotImported { group: Key, driver: Str, handles: Vec<Str> },
    #[error("{0} has no members")]
    NoMembers(Key),
    #[error("{group} has only {found} of its {expected} members; name each snapshot by itself")]
    Incomplete { group: Key, found: usize, expected: usize },
}

fn other_class(parameter: &str, alternatives: &[Str]) -> String {
    match alternatives {
        [] => format!(
            "Give --storage-class a class of the same driver that lacks {parameter:?}, or has ${{pv.metadata.name}} in it"
        ),
        _ => format!("These classes would do for --storage-class: {}", some_of(alternatives)),
    }
}

/// Something that the user should know, but that does not stop the restore.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Warning {
    #[error("{snapshot} has no source record, so the new PVC is modelled on {pvc} as it is now")]
    LivePvc { snapshot: Key, pvc: Key },
    #[error("{0} has no source record and no PVC to go by, so only the flags and their defaults count")]
    NoSource(Key),
    #[error("some labels or annotations of the source were too large for the source record of {0}, and are missing")]
    MetadataTruncated(Key),
    #[error(
        "you may not read storageclasses, so it is unknown whether {0} gives the new volume a place of its own; if it \
         does not, the restore overwrites another volume"
    )]
    ClassUnreadable(Key),
    #[error("the new volume is mounted with the Secret {0}, which must hold what the source's did")]
    OwnSecret(String),
    #[error("could not check that {0} is for the snapshot's driver; if it is not, the PVC stays Pending")]
    DriverUnchecked(Key),
    #[error("could not check that the content allows a change from {from} to {to}; if not, the PVC stays Pending")]
    ModeUnchecked { from: Str, to: Str },
    #[error("{class} lacks mount options that the source had: {}", options.join(", "))]
    MountOptions { class: Key, options: Vec<String> },
    #[error("{pvc} was restored earlier and differs from {flag}; it is left as it is")]
    Ignored { pvc: Key, flag: &'static str },
    #[error("{pvc} is bound to {has}, which is smaller than the {asked} asked for")]
    Smaller { pvc: Key, has: Bytes, asked: Bytes },
}

impl Warning {
    /// Whether it says that a check which guards data could not be made.
    pub(crate) fn is_about_safety(&self) -> bool {
        matches!(self, Warning::ClassUnreadable(_))
    }
}
