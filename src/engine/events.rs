//! Kubernetes events. They wait in a bounded queue of their own until the API server has nothing better to do for us.

use std::collections::VecDeque;
use std::time::Duration;

use chrono::{SecondsFormat, Utc};
use serde_json::{Value, json};

use crate::api::Kind;
use crate::plan::Notice;

/// Beyond this many, new events are dropped and counted. From half as many on, none is held back.
const CAPACITY: usize = 16_384;
const IN_FLIGHT: usize = 8;
/// How long no request must have been in flight, so that an event does not slip in between two steps of one snapshot.
const LULL: Duration = Duration::from_millis(50);
/// The longest that a Normal event is held back for a lull. A Warning never is.
const LONGEST_HOLD: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Outbox {
    /// Each with the time by which it is to leave.
    queue: VecDeque<(Duration, Event)>,
    in_flight: usize,
    last_busy: Duration,
    serial: i64,
}

pub(super) struct Event {
    pub namespace: String,
    pub body: String,
}

impl Outbox {
    /// `driver` is the driver that this process serves. Says whether there was room.
    pub fn push(&mut self, notice: &Notice, version: &str, driver: Option<&str>, clock: Duration) -> bool {
        if self.queue.len() >= CAPACITY {
            return false;
        }
        let now = Utc::now();
        self.serial = now.timestamp_nanos_opt().unwrap_or(0).max(self.serial.wrapping_add(1));
        let about = &notice.about;
        let namespace = if about.kind.is_namespaced() { &about.namespace } else { "default" };
        let stem: String = about.name.chars().take(230).collect();
        let component = match (about.kind, driver) {
            (Kind::Content(_), Some(driver)) => format!("csi-snapshotter {driver}"),
            _ => "snapshot-controller".into(),
        };
        let time = now.to_rfc3339_opts(SecondsFormat::Secs, true);
        let body: Value = json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": format!("{}.{:x}", stem.trim_end_matches(['.', '-']), self.serial)},
            "involvedObject": {
                "apiVersion": about.kind.api_version(version),
                "kind": about.kind.name(),
                "namespace": about.namespace,
                "name": about.name,
                "uid": notice.uid,
            },
            "type": if notice.warning { "Warning" } else { "Normal" },
            "reason": notice.reason,
            "message": notice.message,
            "source": {"component": component},
            "reportingComponent": component,
            "firstTimestamp": time,
            "lastTimestamp": time,
            "count": 1,
        });
        let event = Event { namespace: namespace.into(), body: body.to_string() };
        match notice.warning {
            true => self.queue.push_front((clock, event)),
            false => self.queue.push_back((clock + LONGEST_HOLD, event)),
        }
        true
    }

    /// Notes that steps have requests in flight.
    pub fn yield_until_after(&mut self, clock: Duration) {
        self.last_busy = clock;
    }

    /// When the next event may leave.
    pub fn due(&self) -> Option<Duration> {
        let (deadline, _) = self.queue.front().filter(|_| self.in_flight < IN_FLIGHT)?;
        Some(if self.queue.len() > CAPACITY / 2 { Duration::ZERO } else { (self.last_busy + LULL).min(*deadline) })
    }

    /// The next event, if it is due. [`Outbox::delivered`] must follow.
    pub fn pop(&mut self, clock: Duration) -> Option<Event> {
        self.due().filter(|due| *due <= clock)?;
        self.in_flight += 1;
        self.queue.pop_front().map(|(_, event)| event)
    }

    pub fn delivered(&mut self) {
        self.in_flight = self.in_flight.saturating_sub(1);
    }

    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::{Family, Key};

    #[test]
    fn a_queue_that_fills_up_holds_nothing_back_and_then_takes_no_more() {
        let (about, uid) = (Key::content(Family::Single, "content"), "uid".into());
        let notice = Notice { about, uid, warning: false, reason: "Reason".into(), message: String::new() };
        let (mut outbox, now) = (Outbox::default(), Duration::ZERO);
        assert!(outbox.push(&notice, "v1", None, now) && outbox.pop(now).is_none());
        let taken = (0..CAPACITY).filter(|_| outbox.push(&notice, "v1", None, now)).count();
        assert_eq!(taken, CAPACITY - 1);
        assert!(outbox.pop(now).is_some());
    }
}
