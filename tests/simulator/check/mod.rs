//! The promises, as checks. [`safety`] and [`conduct`] run at every step, and [`rest`] once faults have stopped.

mod conduct;
mod rest;
mod safety;

use std::collections::BTreeSet;

/// Texts that must not turn up where users look.
pub const API_TROUBLE: &str = "etcd is unwell";
pub const SECRET_VALUE: &str = "hunter2";
pub const MOUNT_OPTION: &str = "password=swordfish";

#[derive(Debug)]
pub struct Violation {
    pub promise: &'static str,
    pub detail: String,
}

pub type Verdict<T = ()> = Result<T, Violation>;

macro_rules! ensure {
    ($holds:expr, $promise:literal, $($detail:tt)*) => {
        let holds: bool = $holds;
        if !holds {
            return Err($crate::check::Violation { promise: $promise, detail: format!($($detail)*) });
        }
    };
}
pub(crate) use ensure;

/// What the checks remember of the past.
#[derive(Default)]
pub struct Ledger {
    /// The names of snapshots and scratch volumes that may stay: they were retained or abandoned.
    pub released: BTreeSet<String>,
    /// The uids of the snapshots and contents that have had their cut.
    cut: BTreeSet<String>,
    /// The uids of the members that a backup tool has taken out of their group.
    pub detached: BTreeSet<String>,
    /// Whether a second replica has bound snapshots, or a write has landed late. A create takes no precondition, so
    /// either can make a content for a snapshot that has just gone.
    pub had_rivals: bool,
    /// Whether a snapshot has been deleted in spite of its finalizer. Only an unbroken watch can tell.
    pub had_slip: bool,
    /// Whether someone has imported, changed a policy, abandoned a content or taken members out of their group.
    pub was_meddled_with: bool,
    /// How many writes, and calls that change something, the processes have asked for.
    pub deeds: usize,
    serial: u32,
}

impl Ledger {
    /// A number that has not been used yet.
    pub fn fresh(&mut self) -> u32 {
        self.serial += 1;
        self.serial
    }
}
