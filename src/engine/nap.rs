//! Handles replies in batches while the API server is the bottleneck.
//!
//! Most of what a reply costs is waking up with cold caches. When requests queue at the API server anyway, a short nap
//! before the thread goes to sleep lets several replies share one waking, and takes nothing from the throughput.

use std::cell::Cell;
use std::time::Duration;

/// The share of a round trip that may be slept.
const SHARE: u32 = 12;
const LONGEST: Duration = Duration::from_millis(20);

thread_local! {
    static NAP: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

/// `round_trip` is given while there is more to do than may be in flight.
pub(super) fn allow(round_trip: Option<Duration>) {
    NAP.set(round_trip.map_or(Duration::ZERO, |round_trip| LONGEST.min(round_trip / SHARE)));
}

/// For the runtime to call when it has nothing left to run.
pub fn nap() {
    std::thread::sleep(NAP.get());
}
