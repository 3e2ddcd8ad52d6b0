//! The operator's gauges, by namespace and schedule. The namespace of a ClusterSnapshotSchedule is empty.

use prometheus_client::metrics::family::Family as Labelled;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use snapwarden_model::{Key, Kind};
use snapwarden_plan::ScheduleGauges;

type ScheduleLabels = [(&'static str, String); 2];
/// A gauge whose value is `None` is left out.
type Read = fn(&ScheduleGauges) -> Option<i64>;

const GAUGES: [(&str, &str, Read); 7] = [
    ("ready", "Whether the schedule's spec can be used", |it| Some(it.is_ready.into())),
    ("last_success_timestamp_seconds", "Time of the newest ready snapshot of the stalest PVC, or 0", |it| {
        it.is_ready.then(|| it.last_success.map_or(0, |time| time.as_second()))
    }),
    ("next_run_timestamp_seconds", "When the next run is due", |it| Some(it.next_run?.as_second())),
    ("snapshots", "Ready snapshots that are kept", |it| it.is_ready.then_some(it.snapshots)),
    ("snapshot_bytes", "Sum of the restoreSize of the kept snapshots", |it| it.is_ready.then_some(it.bytes)),
    ("claims_behind", "PVCs or groups that lack their latest snapshot", |it| it.is_ready.then_some(it.behind)),
    ("claims_skipped", "Selected PVCs that cannot have snapshots", |it| it.is_ready.then_some(it.skipped)),
];

#[derive(Clone, Default)]
pub(super) struct ScheduleMetrics([Labelled<ScheduleLabels, Gauge>; GAUGES.len()]);

impl ScheduleMetrics {
    pub fn register(registry: &mut Registry) -> ScheduleMetrics {
        let metrics = ScheduleMetrics::default();
        for ((name, help, _), family) in GAUGES.iter().zip(&metrics.0) {
            registry.register(format!("snapwarden_schedule_{name}"), *help, family.clone());
        }
        metrics
    }

    pub fn set(&self, schedule: &Key, gauges: &ScheduleGauges) {
        let labels = labels(schedule);
        for ((.., read), family) in GAUGES.iter().zip(&self.0) {
            match read(gauges) {
                Some(value) => _ = family.get_or_create(&labels).set(value),
                None => _ = family.remove(&labels),
            }
        }
    }

    pub fn remove(&self, key: &Key) {
        if let Kind::Schedule(_) = key.kind {
            self.0.iter().for_each(|family| _ = family.remove(&labels(key)));
        }
    }

    pub fn clear(&self) {
        self.0.iter().for_each(Labelled::clear);
    }
}

fn labels(schedule: &Key) -> ScheduleLabels {
    [("namespace", schedule.namespace.to_string()), ("schedule", schedule.name.to_string())]
}
