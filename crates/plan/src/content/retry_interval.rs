//! How long to wait before a CSI call is repeated.

use std::time::Duration;

use snapwarden_model::Content;
use snapwarden_model::call::{Call, Failure, Outcome};

use crate::settle_timeout;
use crate::types::View;

/// A snapshot is polled at least this often until it is ten times as old.
const YOUNG_POLL: Duration = Duration::from_secs(10);
const POLLS_PER_AGE: u32 = 10;
/// The pause between the repeats of a create call that a VolumeSnapshot waits for, multiplied by the failures so far.
const REPLAY_PAUSE: Duration = Duration::from_secs(2);

/// The pause after a call that has failed or has found the snapshot unready. `backoff` is the exponential back-off for
/// that, and `longest` is `--retry-interval-max`.
pub fn retry_interval(
    view: &View,
    content: &Content,
    (call, outcome): (&Call, &Outcome),
    backoff: Duration,
    longest: Duration,
) -> Duration {
    let settling = view.memo().csi.settling;
    let pause = match (outcome, settling) {
        // Each poll costs a read of a cloud's API, which is throttled, and an upload that has taken hours takes more.
        (Ok(_), None) => {
            let age =
                content.meta.created.and_then(|created| Duration::try_from(view.at.now.duration_since(created)).ok());
            backoff.min(YOUNG_POLL).max(age.unwrap_or_default() / POLLS_PER_AGE).min(longest)
        }
        (Ok(_), Some(_)) => backoff.min(YOUNG_POLL),
        (Err(failure), Some(settling)) if is_awaited(view, content) && has_ended(view, content, call, failure) => {
            REPLAY_PAUSE.saturating_mul(settling.failed_replays.max(1))
        }
        (Err(_), _) => backoff,
    };
    // A long back-off must not carry a deletion far past `--settle-timeout`.
    let left = settling.and_then(|it| it.remaining(view.at.settings)).filter(|left| !left.is_zero());
    left.map_or(pause, |left| pause.min(left))
}

/// Whether the snapshot of `content` waits for the next repeat of the create call.
fn is_awaited(view: &View, content: &Content) -> bool {
    !content.outlives_snapshot() && !settle_timeout::is_out_of_first_replays(view)
}

/// Whether `failure` leaves no create call under way.
fn has_ended(view: &View, content: &Content, call: &Call, failure: &Failure) -> bool {
    matches!(call, Call::CreateSnapshot { .. })
        && content.status.handle.is_none()
        && view.memo().csi.settles(content.last_attempt(), failure)
}
