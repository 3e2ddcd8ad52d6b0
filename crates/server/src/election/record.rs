//! What a Lease says and what we write into it, as client-go does, so that either can follow the other as leader.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::LeaseSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use tokio::time::Instant;

pub fn holder(spec: &LeaseSpec) -> Option<&str> {
    spec.holder_identity.as_deref().filter(|holder| !holder.is_empty())
}

/// Detects by our own clock that a holder has stopped renewing. The times in a Lease come from another machine's clock.
#[derive(Default)]
pub struct Observer(Option<(LeaseSpec, Instant)>);

impl Observer {
    /// When the Lease is free to take, if it stays as it is.
    pub fn expiry(&mut self, spec: &LeaseSpec, now: Instant) -> Instant {
        self.0.take_if(|(seen, _)| seen != spec);
        let (_, since) = self.0.get_or_insert_with(|| (spec.clone(), now));
        let seconds = holder(spec).and(spec.lease_duration_seconds).and_then(|seconds| seconds.try_into().ok());
        *since + Duration::from_secs(seconds.unwrap_or(0))
    }
}

/// The record with `identity` as its holder. `earlier` is `None` for a new Lease.
pub fn held(earlier: Option<LeaseSpec>, identity: &str, duration: Duration, now: Timestamp) -> LeaseSpec {
    let is_new = earlier.is_none();
    let mut spec = earlier.unwrap_or_default();
    if holder(&spec) != Some(identity) {
        spec.holder_identity = Some(identity.into());
        spec.acquire_time = Some(MicroTime(now));
        spec.lease_transitions = Some(if is_new { 0 } else { spec.lease_transitions.unwrap_or(0).saturating_add(1) });
    }
    // Rounded up, so that nobody takes over earlier than we expect.
    spec.lease_duration_seconds = Some(duration.as_nanos().div_ceil(1_000_000_000).try_into().unwrap_or(i32::MAX));
    spec.renew_time = Some(MicroTime(now));
    spec
}

pub fn released(earlier: LeaseSpec, now: Timestamp) -> LeaseSpec {
    LeaseSpec {
        holder_identity: Some(String::new()),
        lease_duration_seconds: Some(1),
        acquire_time: Some(MicroTime(now)),
        renew_time: Some(MicroTime(now)),
        ..earlier
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LEASE: Duration = Duration::from_secs(15);

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    #[test]
    fn a_lease_expires_by_our_clock_however_old_it_pvcs_to_be() {
        let (mut observer, start) = (Observer::default(), Instant::now());
        let spec = held(None, "other", LEASE, at(0));
        assert_eq!(observer.expiry(&spec, start), start + LEASE);
        assert_eq!(observer.expiry(&spec, start + LEASE), start + LEASE);
        let renewed = held(Some(spec), "other", LEASE, at(1));
        assert_eq!(observer.expiry(&renewed, start + LEASE), start + LEASE * 2);
        assert_eq!(observer.expiry(&released(renewed, at(2)), start + LEASE), start + LEASE);
    }

    #[test]
    fn only_a_change_of_holder_is_a_transition() {
        let renewed = held(Some(held(None, "a", LEASE, at(0))), "a", Duration::from_millis(1500), at(5));
        assert_eq!((renewed.lease_transitions, renewed.lease_duration_seconds), (Some(0), Some(2)));
        assert_eq!((&renewed.acquire_time, &renewed.renew_time), (&Some(MicroTime(at(0))), &Some(MicroTime(at(5)))));
        let taken = held(Some(renewed), "b", LEASE, at(9));
        assert_eq!((taken.lease_transitions, taken.acquire_time), (Some(1), Some(MicroTime(at(9)))));
    }
}
