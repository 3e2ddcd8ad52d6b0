//! How often an unready snapshot is polled.

use std::time::Duration;

use jiff::SignedDuration;
use snapwarden_model::call::{Call, CsiSnapshot, Reply};

use super::takeover::bound;
use super::*;

#[test]
fn a_poll_waits_a_tenth_of_the_snapshots_age_within_the_retry_intervals() {
    let (name, volumes) = ("snapshot-1".into(), vec!["vol".into()]);
    let call = Call::CreateSnapshot { family: Family::Single, name, volumes, parameters: <_>::default() };
    let outcome = Ok(Reply::Snapshot(CsiSnapshot::default()));
    for (age, backoff, expected) in
        [(0, 1, 1), (-500, 2, 2), (60, 64, 10), (600, 64, 60), (600, 1, 60), (9000, 64, 300)]
    {
        let created = Time::default() - SignedDuration::from_secs(age);
        let (scene, key) = bound(Family::Single, Role::Sidecar, json!({"metadata": {"creationTimestamp": created}}));
        let interval = scene.look(&scene.cache(WatchEvent::Listed), &key, |view, record| {
            let Record::Content(content) = record else { panic!("{key} is no content") };
            retry_interval(view, content, (&call, &outcome), Duration::from_secs(backoff), Duration::from_secs(300))
        });
        assert_eq!(interval, Duration::from_secs(expected), "at the age of {age} s");
    }
}
