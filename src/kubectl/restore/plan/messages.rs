//! What a user is told about a restore.

use std::fmt;

use crate::api::{Key, Str, keys, quantity};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("{0:?} is not a valid name for a claim: use at most 253 lower-case letters, digits, '-' and '.'")]
    BadName(Str),
    #[error("{0} already exists with other contents, and is left as it is; choose another name with --to")]
    OtherContents(Key),
    #[error(
        "{0} already exists with the contents of an earlier snapshot of this name, and is left as it is; \
         choose another name with --to"
    )]
    OfNamesake(Key),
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
    #[error("{0} has no members")]
    NoMembers(Key),
    #[error("{group} has only {found} of its {expected} members; name each snapshot by itself")]
    Incomplete { group: Key, found: usize, expected: usize },
}

/// Worth knowing, and no reason to stop.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Caveat {
    #[error("{snapshot} has no source record, so the new claim is modelled on {claim} as it is now")]
    LiveClaim { snapshot: Key, claim: Key },
    #[error("{0} has no source record and no claim to go by, so only the flags and their defaults count")]
    NoSource(Key),
    #[error("could not check that {0} is for the snapshot's driver; if it is not, the claim stays Pending")]
    DriverUnchecked(Key),
    #[error("could not check that the content allows a change from {from} to {to}; if not, the claim stays Pending")]
    ModeUnchecked { from: Str, to: Str },
    #[error("{class} lacks mount options that the source had: {}", options.join(", "))]
    MountOptions { class: Key, options: Vec<String> },
    #[error("{claim} was restored earlier and differs from {flag}; it is left as it is")]
    Ignored { claim: Key, flag: &'static str },
    #[error("{claim} is bound to {has}, which is smaller than the {asked} asked for")]
    Smaller { claim: Key, has: Bytes, asked: Bytes },
}

/// A size that can be compared at a glance with one in another unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bytes(pub i64);

impl Bytes {
    /// As a claim asks for it. Nobody would know `2GB` again as `1953125Ki`; a plain number comes back as `2G`.
    pub fn quantity(self) -> String {
        let binary = quantity::format(self.0);
        if binary.ends_with("Ki") && self.0 % 1000 == 0 { self.0.to_string() } else { binary }
    }
}

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.quantity() {
            short if short.ends_with('i') => write!(f, "{short} ({} bytes)", self.0),
            plain => write!(f, "{plain} bytes"),
        }
    }
}
