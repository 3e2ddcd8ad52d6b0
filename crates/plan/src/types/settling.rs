//! Counts the time that `--settle-timeout` limits.

use std::time::Duration;

use snapwarden_model::call::{Call, Outcome};

use super::settings::Settings;

/// What the driver has answered since a content's deletion began.
#[derive(Clone, Copy, Debug, Default)]
pub struct Settling {
    /// How many of the deletion's own replays of the create call have failed.
    pub(crate) failed_replays: u32,
    /// How many of its lists of the snapshots of its volumes have failed.
    pub(crate) failed_lists: u32,
    /// Whether the last call was sent as a replay. One that was in flight when the deletion began was not.
    pub is_replaying: bool,
    /// For how long the driver has been answering without the deletion coming to an end.
    elapsed: Duration,
    /// When it last answered, unless it has been down or silent since.
    last_answer: Option<Duration>,
}

impl Settling {
    /// Takes in the outcome of a call. `clock` never goes back.
    pub fn count(&mut self, call: &Call, outcome: &Outcome, clock: Duration) {
        // The search for a snapshot that has replaced the deleted one begins only now, so it gets the whole time.
        if matches!((call, outcome), (Call::DeleteSnapshot(_), Ok(_))) {
            *self = Settling::default();
            return;
        }
        let is_answer = !matches!(outcome, Err(failure) if !failure.answered);
        let earlier = std::mem::replace(&mut self.last_answer, is_answer.then_some(clock)).filter(|_| is_answer);
        self.elapsed += earlier.map_or(Duration::ZERO, |earlier| clock.saturating_sub(earlier));
        if self.is_replaying && is_answer && outcome.is_err() && matches!(call, Call::CreateSnapshot { .. }) {
            self.failed_replays = self.failed_replays.saturating_add(1);
        }
        if outcome.is_err() && matches!(call, Call::ListSnapshotsOfVolumes(_)) {
            self.failed_lists = self.failed_lists.saturating_add(1);
        }
    }

    /// Notes that the connection to the driver was lost, so that the time until its next answer does not count.
    pub fn interrupt(&mut self) {
        self.last_answer = None;
    }

    /// What is left of `--settle-timeout`, if there is a limit.
    pub(crate) fn remaining(&self, settings: &Settings) -> Option<Duration> {
        Some(settings.settle_timeout?.saturating_sub(self.elapsed))
    }
}

#[cfg(test)]
mod tests {
    use snapwarden_model::Family;
    use snapwarden_model::call::{Reply, SnapshotIds};

    use super::*;

    fn answer(settling: &mut Settling, second: u64) {
        settling.count(&Call::DeleteVolume { volume: "a".into() }, &Ok(Reply::Deleted), Duration::from_secs(second));
    }

    #[test]
    fn the_time_in_which_the_driver_is_down_does_not_count() {
        let mut settling = Settling::default();
        answer(&mut settling, 0);
        answer(&mut settling, 5);
        settling.interrupt();
        answer(&mut settling, 1000);
        assert_eq!(settling.elapsed, Duration::from_secs(5));
    }

    #[test]
    fn the_search_for_a_replacement_gets_the_whole_time() {
        let mut settling = Settling::default();
        answer(&mut settling, 0);
        answer(&mut settling, 5);
        let deletion =
            Call::DeleteSnapshot(SnapshotIds { family: Family::Single, handle: "a".into(), members: vec![] });
        settling.count(&deletion, &Ok(Reply::Deleted), Duration::from_secs(6));
        assert_eq!(settling.elapsed, Duration::ZERO);
    }
}
