//! What is left over from work that has ended, and stays until someone sees to it. `doctor` and the metrics count these.

use snapwarden_model::wire::rollback::Phase;
use snapwarden_model::{Key, Pvc, Record, Time};

use crate::content::copy;
use crate::schedule::is_previous;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr, strum::VariantArray)]
pub enum Leftover {
    /// A content whose deletion has begun. No snapshot may be left to show what it waits for.
    TerminatingContent,
    /// The content of a clone's copy that nothing uses.
    StaleCopy,
    /// A PVC with the volume that a rollback has replaced.
    PreviousClaim,
    FailedRollback,
}

impl Leftover {
    /// `restored_from` gives the PVCs that have a snapshot as their data source.
    pub fn of<'a>(record: &Record, restored_from: impl Fn(&Key) -> Vec<&'a Pvc>, now: Time) -> Option<Leftover> {
        match record {
            Record::Content(content) if content.meta.is_terminating() => Some(Leftover::TerminatingContent),
            Record::Content(content) if copy::is_temporary(content) => {
                let unused: Option<Time> = copy::unused_from(content, &restored_from(&content.snapshot));
                unused.filter(|time| *time <= now).map(|_| Leftover::StaleCopy)
            }
            Record::Pvc(pvc) if is_previous(pvc) => Some(Leftover::PreviousClaim),
            Record::Rollback(rollback) if rollback.status.phase == Some(Phase::Failed) => {
                Some(Leftover::FailedRollback)
            }
            _ => None,
        }
    }

    /// Whether `record` is a leftover, or can become one without a change to itself.
    pub fn is_possible(record: &Record) -> bool {
        matches!(record, Record::Content(content) if copy::is_temporary(content))
            || Leftover::of(record, |_| Vec::new(), Time::default()).is_some()
    }
}
