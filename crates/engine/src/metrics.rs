//! The engine's metrics: upstream's, under upstream's names, and our own gauges. No label holds an object's name.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use jiff::SignedDuration;
use prometheus_client::encoding::EncodeLabelSet;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family as Labelled;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::{Metric, Registry};
use snapwarden_cache::Cache;
use snapwarden_model::record::Variant;
use snapwarden_model::{Family, IndexKey, Key, Kind, Pvc, Store, Time};
use snapwarden_plan::leftover::Leftover;
use snapwarden_plan::{Event, Planner, Role, State, Wait};
use strum::VariantArray;

use super::declared_metrics::DeclaredMetrics;

pub(crate) const OPERATION_BUCKETS: [f64; 13] =
    [0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 15.0, 30.0, 60.0, 120.0, 300.0, 600.0];
const QUEUE_BUCKETS: [f64; 10] = [1e-8, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1.0, 10.0];

type MetricLabels<const N: usize> = [(&'static str, &'static str); N];
type Histograms<L> = Labelled<L, Histogram, fn() -> Histogram>;
type Seconds = Gauge<f64, AtomicU64>;

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
pub(crate) struct OperationLabels {
    pub driver_name: String,
    pub operation_name: &'static str,
    pub operation_status: &'static str,
    pub snapshot_type: &'static str,
}

#[derive(Clone)]
pub struct Metrics {
    pub(crate) declared: DeclaredMetrics,
    operations: Histograms<OperationLabels>,
    operations_in_flight: Gauge,
    snapshots: Labelled<MetricLabels<2>, Gauge>,
    waiting: Labelled<MetricLabels<2>, Gauge>,
    oldest_wait: Labelled<MetricLabels<2>, Seconds>,
    orphans: Gauge,
    recycled: Gauge,
    leftovers: Labelled<MetricLabels<1>, Gauge>,
    unsettled: Counter,
    dropped_events: Counter,
    depth: Labelled<MetricLabels<1>, Gauge>,
    adds: Labelled<MetricLabels<1>, Counter>,
    retries: Labelled<MetricLabels<1>, Counter>,
    unfinished: Labelled<MetricLabels<1>, Seconds>,
    longest: Labelled<MetricLabels<1>, Seconds>,
    queue_time: Histograms<MetricLabels<1>>,
    work_time: Histograms<MetricLabels<1>>,
}

/// Makes every metric, and registers those that the role serves.
struct Served<'a>(&'a mut Registry);

impl Served<'_> {
    fn add<M: Metric + Clone + Default>(&mut self, is_served: bool, name: &str, help: &str) -> M {
        self.with(is_served, name, help, M::default())
    }

    fn with<M: Metric + Clone>(&mut self, is_served: bool, name: &str, help: &str, metric: M) -> M {
        if is_served {
            self.0.register(name, help, metric.clone());
        }
        metric
    }
}

impl Metrics {
    pub fn register(registry: &mut Registry, role: Role) -> Metrics {
        let (is_controller, is_sidecar) = (role.is_controller(), role.is_sidecar());
        let counts_waits = is_controller || role == Role::Operator;
        let queue_times = || Histograms::new_with_constructor(|| Histogram::new(QUEUE_BUCKETS));
        let declared = DeclaredMetrics::register(registry, role);
        let mut served = Served(registry);
        Metrics {
            declared,
            operations: served.with(
                is_controller,
                "snapshot_controller_operation_total_seconds",
                "How long operations took",
                Histograms::new_with_constructor(|| Histogram::new(OPERATION_BUCKETS)),
            ),
            operations_in_flight: served.add(
                is_controller,
                "snapshot_controller_operations_in_flight",
                "Open operations",
            ),
            snapshots: served.add(is_controller, "snapwarden_snapshots", "Snapshots by state"),
            waiting: served.add(counts_waits, "snapwarden_waiting", "Objects by what they wait for"),
            oldest_wait: served.add(counts_waits, "snapwarden_oldest_wait_seconds", "Age of the oldest wait"),
            orphans: served.add(is_controller, "snapwarden_orphaned_contents", "Contents whose snapshot is gone"),
            recycled: served.add(is_controller, "snapwarden_recycled_contents", "Contents in the recycle bin"),
            leftovers: served.add(counts_waits, "snapwarden_leftovers", "Objects that are left over, by what they are"),
            unsettled: served.add(is_sidecar, "snapwarden_unsettled_deletions", "Deletions that may have left data"),
            dropped_events: served.add(true, "snapwarden_events_dropped", "Events that were not delivered"),
            depth: served.add(is_sidecar, "workqueue_depth", "Contents that are due to be planned"),
            adds: served.add(is_sidecar, "workqueue_adds", "Times that a content became due"),
            retries: served.add(is_sidecar, "workqueue_retries", "Pauses before another try"),
            unfinished: served.add(is_sidecar, "workqueue_unfinished_work_seconds", "Summed age of running steps"),
            longest: served.add(is_sidecar, "workqueue_longest_running_processor_seconds", "Age of the oldest step"),
            queue_time: served.with(
                is_sidecar,
                "workqueue_queue_duration_seconds",
                "Time from due to planned",
                queue_times(),
            ),
            work_time: served.with(is_sidecar, "workqueue_work_duration_seconds", "How long steps took", queue_times()),
        }
    }

    pub(crate) fn operation_opened(&self) {
        self.operations_in_flight.inc();
    }

    pub(crate) fn operation_closed(&self, labels: &OperationLabels, took: Duration) {
        self.operations_in_flight.dec();
        self.operations.get_or_create(labels).observe(took.as_secs_f64());
    }

    pub(crate) fn count_event(&self, event: &Event) {
        self.unsettled.inc_by((event.reason == Event::UNSETTLED).into());
        self.declared.count(event);
    }

    pub fn event_dropped(&self) {
        self.dropped_events.inc();
    }

    pub(crate) fn queued(&self, kind: Kind) {
        queue(kind).inspect(|queue| _ = self.adds.get_or_create(queue).inc());
    }

    pub(crate) fn retried(&self, kind: Kind) {
        queue(kind).inspect(|queue| _ = self.retries.get_or_create(queue).inc());
    }

    pub(crate) fn dequeued(&self, kind: Kind, after: Duration) {
        queue(kind).inspect(|queue| self.queue_time.get_or_create(queue).observe(after.as_secs_f64()));
    }

    pub(crate) fn worked(&self, kind: Kind, took: Duration) {
        queue(kind).inspect(|queue| self.work_time.get_or_create(queue).observe(took.as_secs_f64()));
    }

    /// A replica that has stopped working reports no snapshots, so that a sum over replicas counts each once.
    pub fn stand_by(&self) {
        self.publish(&Counts::default());
        self.operations_in_flight.set(0);
        self.declared.clear_gauges();
    }

    pub fn publish(&self, counts: &Counts) {
        self.orphans.set(counts.orphans);
        self.recycled.set(counts.recycled);
        for leftover in Leftover::VARIANTS {
            let count: i64 = counts.leftovers.get(leftover).copied().unwrap_or(0);
            self.leftovers.get_or_create(&[("reason", leftover.into())]).set(count);
        }
        self.waiting.clear();
        self.oldest_wait.clear();
        for ((kind, reason), (count, oldest)) in &counts.waits {
            let labels = [("kind", kind.name()), ("reason", *reason)];
            self.waiting.get_or_create(&labels).set(*count);
            self.oldest_wait.get_or_create(&labels).set(oldest.as_secs_f64());
        }
        for family in Family::ALL {
            let kind = Kind::Snapshot(family);
            for state in State::VARIANTS {
                let count = counts.states.get(&(kind, *state)).copied().unwrap_or(0);
                self.snapshots.get_or_create(&[("kind", kind.name()), ("state", state.into())]).set(count);
            }
            let load = counts.loads.get(&Kind::Content(family)).copied().unwrap_or_default();
            let Some(queue) = queue(Kind::Content(family)) else { continue };
            self.depth.get_or_create(&queue).set(load.due);
            self.unfinished.get_or_create(&queue).set(load.running.as_secs_f64());
            self.longest.get_or_create(&queue).set(load.longest.as_secs_f64());
            self.adds.get_or_create(&queue).inc_by(0);
            self.retries.get_or_create(&queue).inc_by(0);
        }
    }
}

/// The label of upstream's work queue for `kind`.
fn queue(kind: Kind) -> Option<MetricLabels<1>> {
    match kind {
        Kind::Content(Family::Single) => Some([("name", "csi-snapshotter-content")]),
        Kind::Content(Family::Group) => Some([("name", "csi-snapshotter-groupsnapshotcontent")]),
        _ => None,
    }
}

/// The few objects that may be leftovers, so that a count need not look at the whole cache.
#[derive(Clone, Debug, Default)]
pub(crate) struct PossibleLeftovers(BTreeSet<Key>);

impl PossibleLeftovers {
    pub(crate) fn note_change(&mut self, key: &Key, cache: &Cache) {
        if cache.get(key).is_some_and(Leftover::is_possible) {
            self.0.insert(key.clone());
        } else {
            self.0.remove(key);
        }
    }
}

/// A count of all tasks, for the gauges.
#[derive(Debug, Default)]
pub struct Counts {
    states: BTreeMap<(Kind, State), i64>,
    waits: BTreeMap<(Kind, &'static str), (i64, SignedDuration)>,
    loads: BTreeMap<Kind, Load>,
    orphans: i64,
    recycled: i64,
    pub(crate) leftovers: BTreeMap<Leftover, i64>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Load {
    due: i64,
    running: Duration,
    longest: Duration,
}

impl Counts {
    pub(crate) fn count(
        &mut self,
        kind: Kind,
        state: Option<State>,
        waiting: Option<(&Wait, SignedDuration)>,
        is_due: bool,
        running: Option<Duration>,
    ) {
        if let Some(state) = state {
            *self.states.entry((kind, state)).or_default() += 1;
        }
        match waiting {
            Some((wait, age)) if Planner::of(kind).counts_waits || wait.is_always_counted() => {
                let (count, oldest) = self.waits.entry((kind, wait.name())).or_default();
                (*count, *oldest) = (*count + 1, age.max(*oldest));
            }
            Some((Wait::Orphaned(_), _)) => self.orphans += 1,
            Some((Wait::InRecycleBin(_), _)) => self.recycled += 1,
            _ => {}
        }
        if is_due || running.is_some() {
            let (load, running) = (self.loads.entry(kind).or_default(), running.unwrap_or_default());
            *load = Load {
                due: load.due + i64::from(is_due),
                running: load.running + running,
                longest: load.longest.max(running),
            };
        }
    }

    pub(crate) fn count_leftovers(&mut self, possible: &PossibleLeftovers, cache: &Cache, now: Time) {
        let restored_from = |snapshot: &Key| {
            let index_keys: [IndexKey; 2] =
                [IndexKey::Restores(snapshot.clone()), IndexKey::Restored(snapshot.clone())];
            index_keys.iter().flat_map(|index_key| cache.find(index_key)).filter_map(Pvc::of).collect()
        };
        let records = possible.0.iter().filter_map(|key| cache.get(key));
        for leftover in records.filter_map(|record| Leftover::of(record, restored_from, now)) {
            *self.leftovers.entry(leftover).or_default() += 1;
        }
    }

    /// Whether the gauges will read the same until something happens.
    pub fn is_still(&self) -> bool {
        self.waits.is_empty() && self.loads.is_empty()
    }
}
