//! Every reason for which a rollback fails before it has replaced a PVC.

use snapwarden_model::{Key, Str, keys};

use crate::types::{Step, Wait, Write};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RollbackFailure {
    #[error("the rollback was deleted")]
    Deleted,
    #[error("this is a copy of a rollback that has been carried out, as its annotation {} shows", keys::CARRIED_OUT)]
    Copy,
    #[error("spec.timeout cannot be used: {0}")]
    BadTimeout(String),
    #[error("timed out after {after}{}", doing.as_ref().map(|it| format!(" ({it})")).unwrap_or_default())]
    TimedOut { after: Str, doing: Option<Str> },
    /// The text is that of [`Wait::Refused`].
    #[error("{0}")]
    Refused(Str),

    #[error("{0} does not exist")]
    Missing(Key),
    #[error("{0} is being deleted")]
    Terminating(Key),
    #[error("{0} is not ready to use")]
    NotReady(Key),
    #[error("{group} has {found} of its {expected} members")]
    Incomplete { group: Key, found: usize, expected: usize },
    #[error("{0} does not record which PVC it was taken of: name one with --to, which sets spec.claimName")]
    NoClaimName(Key),
    #[error("{0} would be both replaced and used, or replaced twice")]
    Twice(Key),
    #[error("{0} is not bound to a volume")]
    Unbound(Key),
    #[error("{from} and {to} have different volume modes")]
    VolumeMode { from: Key, to: Key },
    #[error("{0} was created, replaced or deleted during the rollback")]
    Changed(Key),
    #[error("{pvc} is being rolled back by {other}")]
    Busy { pvc: Key, other: Key },
    #[error("{0} is the temporary PVC of another rollback, which will delete it")]
    Temporary(Key),
    /// The text names the pods, and says how to stop them.
    #[error("{0}")]
    InUse(String),
    #[error("the labels, annotations and owners of {pvc} take more than {limit} KiB")]
    TooLarge { pvc: Key, limit: usize },

    #[error("the StorageClass or size of {0} is unknown: `kubectl volumesnapshot restore` takes both as flags")]
    NoTemplate(Key),
    #[error("{class} has the parameter {parameter:?}, with which a restore could overwrite another volume's data")]
    SharedLocation { class: Key, parameter: Str },
    #[error(
        "no node can reach the place where the volume of {0} belongs, and its StorageClass needs one to restore to"
    )]
    NoNode(Key),
    #[error("the restore to {pvc} failed: {reason}")]
    Restore { pvc: Key, reason: Str },
    #[error("{0} was bound to a volume that no CSI driver has restored from the snapshot")]
    NotRestored(Key),
    #[error("the driver restored the snapshot to a zone or node other than that of {0}")]
    Elsewhere(Key),
}

/// Why the rules for a rollback that can still be undone go no further.
pub(super) enum Stop {
    Step(Step),
    Fail(Box<RollbackFailure>),
}

/// Like [`Flow`](crate::types::Flow), for a rule that can also fail the rollback.
pub(super) type Checked<T = ()> = Result<T, Stop>;

impl From<RollbackFailure> for Stop {
    fn from(failure: RollbackFailure) -> Stop {
        Stop::Fail(Box::new(failure))
    }
}

impl From<Step> for Stop {
    fn from(step: Step) -> Stop {
        Stop::Step(step)
    }
}

impl From<Wait> for Stop {
    fn from(wait: Wait) -> Stop {
        Stop::Step(wait.into())
    }
}

impl From<Write> for Stop {
    fn from(write: Write) -> Stop {
        Stop::Step(write.into())
    }
}
