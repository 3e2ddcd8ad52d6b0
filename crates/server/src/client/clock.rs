//! The API server's clock, as the `Date` header of its responses shows it.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use http::HeaderMap;
use http::header::DATE;
use jiff::fmt::rfc2822::DateTimeParser;
use snapwarden_model::Time;

/// Between responses it runs on the monotonic clock, so a jump of our own wall clock shows at once.
#[derive(Clone, Debug, Default)]
pub struct ApiServerClock(Arc<Mutex<Option<(Time, Instant)>>>);

impl ApiServerClock {
    pub(super) fn observe(&self, headers: &HeaderMap) {
        let date = headers.get(DATE).and_then(|value| DateTimeParser::new().parse_timestamp(value).ok());
        if let (Some(date), Ok(mut latest)) = (date, self.0.lock()) {
            *latest = Some((date, Instant::now()));
        }
    }

    /// `None` until a response has had a date.
    pub fn now(&self) -> Option<Time> {
        let (date, received) = (*self.0.lock().ok()?)?;
        date.checked_add(jiff::SignedDuration::try_from(received.elapsed()).ok()?).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_date_that_can_be_read_counts() {
        let clock = ApiServerClock::default();
        assert_eq!(clock.now(), None);
        for date in ["Fri, 01 Jan 2027 09:30:00 GMT", "soon"] {
            clock.observe(&HeaderMap::from_iter([(DATE, date.parse().unwrap())]));
            assert_eq!(clock.now().unwrap().strftime("%F %R").to_string(), "2027-01-01 09:30");
        }
    }
}
