//! Which size to ask for. Storage refuses a volume that is smaller than its snapshot, and some refuses a larger one too.

use std::fmt;

use snapwarden_model::{Snapshot, quantity};

use super::messages::Refusal;
use super::{Overrides, SourcePvc};

const MEBIBYTE: i64 = 1 << 20;

/// The size of the volume when `snapshot` was cut.
///
/// `restoreSize` alone will not do: some drivers give none, and some give the bytes that were in use.
pub(crate) fn of_snapshot(snapshot: &Snapshot, source: &SourcePvc) -> Option<i64> {
    let reported = restore_size(snapshot);
    match source {
        // The PVC may have been expanded since. A round figure is a volume's size, and not a count of used bytes.
        SourcePvc::Live(_) if reported.is_some_and(|bytes| bytes % MEBIBYTE == 0) => reported,
        SourcePvc::Recorded(record) | SourcePvc::Live(record) => {
            reported.max(record.size.as_deref().and_then(quantity::stored))
        }
        SourcePvc::Unknown => reported,
    }
}

pub(super) fn to_request(snapshot: &Snapshot, source: &SourcePvc, overrides: &Overrides) -> Result<i64, Refusal> {
    match (overrides.size, restore_size(snapshot)) {
        (Some(asked), Some(least)) if asked < least => {
            Err(Refusal::TooSmall { asked: Bytes(asked), least: Bytes(least) })
        }
        (Some(asked), _) => Ok(asked),
        (None, _) => of_snapshot(snapshot, source).max(overrides.min_size).ok_or(Refusal::NoSize),
    }
}

fn restore_size(snapshot: &Snapshot) -> Option<i64> {
    snapshot.status.size.as_deref().and_then(quantity::stored)
}

/// A size that can be compared at a glance with one in another unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bytes(pub i64);

impl Bytes {
    /// The quantity for a PVC's request. `2GB` is written as a plain number, which the API server turns into `2G`,
    /// because nobody would recognise it as `1953125Ki`.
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
