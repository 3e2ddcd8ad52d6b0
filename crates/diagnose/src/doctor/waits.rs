//! The snapshots that have been unfinished for the longest.

use jiff::SignedDuration;
use snapwarden_model::{Key, Record, Time};
use snapwarden_plan::{State, state_of};

use super::{Command, Finding, Severity};
use crate::Diagnosis;
use crate::remedy::why;

/// How many are explained. Each takes several requests.
const SHOWN: usize = 5;
/// The default threshold of the alert `SnapwardenLongWait`.
const LONG: SignedDuration = SignedDuration::from_mins(30);

/// Counts the unfinished snapshots that it is shown, and keeps the oldest few.
#[derive(Default)]
pub struct Oldest {
    count: usize,
    oldest: Vec<(Time, Record)>,
}

impl Oldest {
    pub fn add(&mut self, snapshot: Record) {
        let since = snapshot.meta().deleted.or(snapshot.meta().created);
        let Some(since) = since.filter(|_| state_of(&snapshot) != State::Ready) else { return };
        self.count += 1;
        self.oldest.insert(self.oldest.partition_point(|(other, _)| *other <= since), (since, snapshot));
        self.oldest.truncate(SHOWN);
    }

    /// Each with the time at which it was created or deleted.
    pub fn snapshots(&self) -> &[(Time, Record)] {
        &self.oldest
    }

    /// What there is to say beyond those. An empty namespace stands for all.
    pub fn summary(&self, namespace: &str) -> Option<Finding> {
        let place = if namespace.is_empty() { "the cluster".into() } else { format!("the namespace {namespace}") };
        if self.count == 0 {
            return Some(Finding::ok("NoWaits", format!("no snapshot in {place} is unfinished")));
        }
        let more = Some(self.count - self.oldest.len()).filter(|more| *more > 0)?;
        let scope = if namespace.is_empty() { vec!["-A"] } else { vec!["-n", namespace] };
        let list = Command::of(["volumesnapshot", "list"]).then(scope);
        let message = format!("{place} has {more} more unfinished");
        Some(Finding::new(Severity::Note, "MoreWaits", message, "List them.", [list]))
    }
}

/// `age` is `waited` as kubectl prints it.
pub fn check(snapshot: &Record, diagnosis: &Diagnosis, waited: SignedDuration, age: &str) -> Finding {
    let (key, state): (&Key, &str) = (snapshot.key(), state_of(snapshot).into());
    let is_stuck =
        waited > LONG || state_of(snapshot) == State::Failed || matches!(diagnosis, Diagnosis::NoController(_));
    let severity = if is_stuck { Severity::Warning } else { Severity::Note };
    let wait = diagnosis.name().map(|name| format!(", with the wait {name}: {diagnosis}")).unwrap_or_default();
    let message = format!("{key} is {state} after {age}{wait}");
    Finding::new(severity, "Waiting", message, "Ask for the commands that would end the wait.", [why(key)])
}
