//! The kinds that cannot be listed or watched at present, for the probes, the metrics and leader election.

use std::collections::BTreeMap;
use std::time::Duration;

use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use snapwarden_model::Kind;
use tokio::sync::watch;
use tokio::time::Instant;

/// Failures that end sooner than this are not reported.
const TOLERATED: Duration = Duration::from_secs(5);

#[derive(Clone, Default)]
pub struct Outages {
    kinds: watch::Sender<BTreeMap<Kind, Outage>>,
    gauge: Gauge,
}

struct Outage {
    since: Instant,
    /// From the first failure to the latest, so that a slow list that succeeds does not count.
    length: Duration,
    reason: String,
}

impl Outages {
    pub fn register(&self, registry: &mut Registry) {
        registry.register("snapwarden_failing_watches", "Kinds whose list or watch keeps failing", self.gauge.clone());
    }

    /// What keeps failing, and why.
    pub fn reason(&self) -> Option<String> {
        let kinds = self.kinds.borrow();
        let (kind, outage) = kinds.iter().find(|(_, outage)| outage.length >= TOLERATED)?;
        Some(format!("cannot list or watch {}: {}", kind.plural(), outage.reason))
    }

    /// Returns once some kind has kept failing for `grace_period`.
    pub async fn last_for(&self, grace_period: Duration) {
        let is_long = |outage: &Outage| outage.length >= grace_period.max(TOLERATED);
        _ = self.kinds.subscribe().wait_for(|kinds| kinds.values().any(is_long)).await;
    }

    /// Returns once no kind is failing.
    pub async fn are_over(&self) {
        _ = self.kinds.subscribe().wait_for(BTreeMap::is_empty).await;
    }

    pub(super) fn failed(&self, kind: Kind, reason: String) {
        self.change(|kinds| {
            let since = kinds.get(&kind).map_or_else(Instant::now, |outage| outage.since);
            kinds.insert(kind, Outage { since, length: since.elapsed(), reason });
        });
    }

    pub(super) fn end(&self, kind: Kind) {
        self.change(|kinds| _ = kinds.remove(&kind));
    }

    fn change(&self, change: impl FnOnce(&mut BTreeMap<Kind, Outage>)) {
        self.kinds.send_modify(change);
        self.gauge.set(self.kinds.borrow().values().map(|outage| i64::from(outage.length >= TOLERATED)).sum());
    }
}
