//! Moments, in the forms that the objects record them.

/// A moment.
pub type Time = jiff::Timestamp;

/// The moment that a content's status gives as nanoseconds since 1970.
pub fn from_nanos(nanos: i64) -> Time {
    // An `i64` of nanoseconds spans less than 300 years on each side, which a `Time` always holds.
    Time::from_nanosecond(nanos.into()).unwrap_or_default()
}

/// `time` as nanoseconds since 1970, if that fits the field of a content's status.
pub fn to_nanos(time: Time) -> Option<i64> {
    time.as_nanosecond().try_into().ok()
}

/// `time` without its fraction of a second, as Kubernetes stores times.
pub fn whole_seconds(time: Time) -> Time {
    Time::from_second(time.as_second()).unwrap_or(time)
}
