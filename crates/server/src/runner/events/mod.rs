//! Sends Kubernetes events. They wait in a bounded queue of their own until no other request is in flight.
//!
//! kube's `Recorder` does not fit: it writes `events.k8s.io` events, which upstream's roles do not allow, and it merges
//! events whose messages differ.

mod repeats;

use std::time::Duration;

use kube::Client;
use serde_json::{Value, json};
use snapwarden_engine::ApiError;
use snapwarden_engine::Queue;
use snapwarden_model::{Kind, Str, Time, time};
use snapwarden_plan::{Event, Priority};

use self::repeats::Repeats;
use crate::runner::requests;

/// The size of the queue. When it is full, the namespace with the most events loses its oldest. Once it is half full,
/// no event is held back.
const CAPACITY: usize = 16_384;
const IN_FLIGHT: usize = 8;
/// How long no request must have been in flight, so that an event does not slip in between two steps of one snapshot.
const LULL: Duration = Duration::from_millis(50);
/// The longest that a Normal event is held back while other requests are in flight. A Warning is never held back.
const LONGEST_HOLD: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Outbox {
    warnings: Queue<Outgoing>,
    normal: Queue<Outgoing>,
    /// When the Normal events stop being held back.
    hold_until: Duration,
    /// While both types are due they alternate, so that a flood of one does not hold back the other.
    last_was_warning: bool,
    repeats: Repeats,
    in_flight: usize,
    last_busy: Duration,
    serial: i64,
}

pub(super) struct Outgoing {
    namespace: String,
    /// A new Event. For a repeat, it is created only if the earlier one cannot be patched.
    body: String,
    repeat: Option<Box<Repeat>>,
}

/// An earlier Event that has happened again.
struct Repeat {
    name: String,
    count: i32,
    time: String,
}

#[derive(Default)]
pub(super) struct Delivery {
    pub patch_refused: bool,
    pub error: Option<ApiError>,
}

impl Outgoing {
    pub async fn send(self, client: Client) -> Delivery {
        let mut patch_refused = false;
        if let Some(Repeat { name, count, time }) = self.repeat.as_deref() {
            let patch = json!({"count": count, "lastTimestamp": time}).to_string();
            match requests::patch_event(&client, &self.namespace, name, patch).await {
                Err(ApiError::Refused(_)) => patch_refused = true,
                // The Event has expired, or was never sent. It is made under its name, for the next repeat to find.
                Err(ApiError::NotFound) => {
                    let mut body: Value = serde_json::from_str(&self.body).unwrap_or_default();
                    (body["metadata"]["name"], body["count"]) = (json!(name), json!(count));
                    let error = requests::create_event(&client, &self.namespace, body.to_string()).await.err();
                    return Delivery { patch_refused, error };
                }
                result => return Delivery { patch_refused, error: result.err() },
            }
        }
        Delivery { patch_refused, error: requests::create_event(&client, &self.namespace, self.body).await.err() }
    }
}

impl Outbox {
    /// Queues `event` in the turn of the namespace `lane`. `driver` is the driver that this process serves.
    /// Returns `false` if this event or another had to be dropped.
    pub fn push(&mut self, event: &Event, lane: &Str, version: &str, driver: Option<&str>, clock: Duration) -> bool {
        let now = Time::now();
        self.serial = time::to_nanos(now).unwrap_or(0).max(self.serial.wrapping_add(1));
        let Some(series) = self.repeats.admit(event, self.serial, clock) else { return false };
        let about = &event.about;
        let namespace = if about.kind.is_namespaced() { &about.namespace } else { "default" };
        let stem: String = about.name.chars().take(230).collect();
        let name = |serial: i64| format!("{}.{serial:x}", stem.trim_end_matches(['.', '-']));
        let component = match (about.kind, driver) {
            (Kind::Content(_), Some(driver)) => format!("csi-snapshotter {driver}"),
            (kind, _) if kind.api_group() == "snapwarden.io" || kind == Kind::Pv => "snapwarden-operator".into(),
            _ => "snapshot-controller".into(),
        };
        let time = format!("{now:.0}");
        let body: Value = json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": name(self.serial)},
            "involvedObject": {
                "apiVersion": about.kind.api_version(version),
                "kind": about.kind.name(),
                "namespace": about.namespace,
                "name": about.name,
                "uid": event.uid,
            },
            "type": if event.warning { "Warning" } else { "Normal" },
            "reason": event.reason,
            "message": event.message,
            "source": {"component": component},
            "reportingComponent": component,
            "firstTimestamp": time,
            "lastTimestamp": time,
            "count": 1,
        });
        let repeat =
            (series.count > 1).then(|| Box::new(Repeat { name: name(series.serial), count: series.count, time }));
        if self.normal.is_empty() {
            self.hold_until = clock + LONGEST_HOLD;
        }
        let queue = if event.warning { &mut self.warnings } else { &mut self.normal };
        queue.push(Outgoing { namespace: namespace.into(), body: body.to_string(), repeat }, lane, Priority::New);
        self.len() <= CAPACITY || self.evict().is_none()
    }

    /// Takes out the oldest event of the namespace that has the most.
    fn evict(&mut self) -> Option<Outgoing> {
        let (warnings, normal) = (self.warnings.longest(), self.normal.longest());
        let (queue, (_, longest)) =
            if warnings > normal { (&mut self.warnings, warnings?) } else { (&mut self.normal, normal?) };
        queue.pop_if(|namespace| *namespace == longest)
    }

    /// Notes that steps have requests in flight.
    pub fn yield_until_after(&mut self, clock: Duration) {
        self.last_busy = clock;
    }

    /// When the next event may leave.
    pub fn due(&self) -> Option<Duration> {
        let due = if self.warnings.is_empty() { self.normal_due() } else { Some(Duration::ZERO) };
        due.filter(|_| self.in_flight < IN_FLIGHT)
    }

    fn normal_due(&self) -> Option<Duration> {
        let is_crowded = self.len() > CAPACITY / 2;
        let due = if is_crowded { Duration::ZERO } else { (self.last_busy + LULL).min(self.hold_until) };
        (!self.normal.is_empty()).then_some(due)
    }

    /// The next event, if it is due. [`Outbox::delivered`] must follow.
    pub fn pop(&mut self, clock: Duration) -> Option<Outgoing> {
        self.due().filter(|due| *due <= clock)?;
        let is_normals_turn = self.last_was_warning && self.normal_due().is_some_and(|due| due <= clock);
        self.last_was_warning = !self.warnings.is_empty() && !is_normals_turn;
        self.in_flight += 1;
        if self.last_was_warning { self.warnings.pop() } else { self.normal.pop() }
    }

    pub fn delivered(&mut self, delivery: &Delivery, clock: Duration) {
        self.in_flight = self.in_flight.saturating_sub(1);
        if delivery.patch_refused {
            self.repeats.patch_refused(clock);
        }
    }

    fn len(&self) -> usize {
        self.warnings.len() + self.normal.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

#[cfg(test)]
mod tests;
