//! The one exponential back-off. It has no jitter, so that the simulator's runs can be repeated.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

/// Enough doublings to get from a nanosecond to the longest `Duration`.
const MAX_DOUBLINGS: u32 = 94;

/// The delay after this many failures in a row: `first` after one, and twice as long after each further one.
pub fn delay(first: Duration, longest: Duration, failures: u32) -> Duration {
    let mut delays =
        ExponentialBuilder::new().with_min_delay(first).with_max_delay(longest).without_max_times().build();
    delays.nth(failures.saturating_sub(1).min(MAX_DOUBLINGS) as usize).unwrap_or(longest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_delay_doubles_up_to_its_limit_and_never_overflows() {
        let (first, longest) = (Duration::from_secs(1), Duration::from_secs(5));
        assert_eq!([1, 2, 3, 4, u32::MAX].map(|failures| delay(first, longest, failures).as_secs()), [1, 2, 4, 5, 5]);
        assert_eq!(delay(first, Duration::MAX, u32::MAX), Duration::MAX);
    }
}
