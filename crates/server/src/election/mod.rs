//! Leader election on a Lease that a client-go program can share.

mod lease;
mod record;

use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};
use tracing::{info, warn};

use self::lease::Handle;
pub use self::lease::LeaseLabels;
use self::record::Observer;
use crate::client::explain;
use crate::exit::Exit;

const NAMESPACE_FILE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";
/// How long past the Lease's end a leader may live before its liveness probe fails.
const PROBE_GRACE: Duration = Duration::from_secs(20);
const RELEASE_TIMEOUT: Duration = Duration::from_secs(2);
const NO_ANSWER: &str = "the API server did not answer in time";

#[derive(Clone)]
pub struct Options {
    /// `None` is the pod's own.
    pub namespace: Option<String>,
    pub labels: LeaseLabels,
    pub lease: Duration,
    pub renew: Duration,
    pub retry: Duration,
    /// Whether to free the Lease on an orderly exit, instead of letting it expire.
    pub release: bool,
}

#[derive(Clone, Default)]
pub struct Metrics {
    leading: Gauge,
    slow_renewals: Counter,
}

impl Metrics {
    pub fn register(registry: &mut Registry) -> Metrics {
        let metrics = Metrics::default();
        // The Go programs leave this label empty too.
        let registry = registry.sub_registry_with_label(("name".into(), "".into()));
        registry.register("leader_election_master_status", "Whether this replica leads", metrics.leading.clone());
        registry.register("leader_election_slowpath", "Renewals that needed a read", metrics.slow_renewals.clone());
        metrics
    }
}

pub struct Candidate {
    handle: Handle,
    options: Options,
    metrics: Metrics,
}

pub struct Leader {
    candidate: Candidate,
    lease: Lease,
    /// When the latest renewal was sent. No standby can have seen it before that.
    renewed: Instant,
}

impl Candidate {
    pub fn new(client: kube::Client, options: Options, lease_name: String, metrics: Metrics) -> Candidate {
        let own = || std::fs::read_to_string(NAMESPACE_FILE).ok().map(|text| text.trim().to_owned());
        let namespace = options.namespace.clone().or_else(own).filter(|name| !name.is_empty());
        let namespace = namespace.as_deref().unwrap_or("default");
        let handle = Handle::new(client, namespace, lease_name, options.labels.clone(), options.lease);
        info!(lease = format!("{namespace}/{}", handle.name), identity = handle.identity, "standing for election");
        Candidate { handle, options, metrics }
    }

    /// Waits until we lead. Each attempt first waits for `eligible`.
    pub async fn acquire<F: Future<Output = ()>>(self, eligible: impl Fn() -> F) -> Leader {
        let (mut observer, mut reported) = (Observer::default(), String::new());
        loop {
            eligible().await;
            let sent = Instant::now();
            let reason = match timeout(self.options.renew / 2, self.try_acquire(&mut observer)).await {
                Ok(Ok(lease)) => {
                    info!("became the leader");
                    self.metrics.leading.set(1);
                    tokio::spawn(self.handle.record_event(&lease, "became leader"));
                    return Leader { candidate: self, lease, renewed: sent };
                }
                Ok(Err(reason)) => reason,
                Err(_) => NO_ANSWER.into(),
            };
            if reason != reported {
                info!(reason, "waiting for the Lease");
                reported = reason;
            }
            sleep(self.options.retry.mul_f64(1.0 + 1.2 * fastrand::f64())).await;
        }
    }

    async fn try_acquire(&self, observer: &mut Observer) -> Result<Lease, String> {
        let seen = self.handle.read().await.map_err(explain)?;
        if let Some(lease) = &seen
            && let (Some(other_holder), Some(spec)) = (self.handle.other_holder(lease), &lease.spec)
            && observer.expiry(spec, Instant::now()) > Instant::now()
        {
            return Err(format!("{other_holder} holds it"));
        }
        self.handle.acquire_or_renew(seen).await.map_err(explain)
    }
}

enum RenewError {
    Failed(String),
    TakenBy(String),
}

impl Leader {
    /// Renews the Lease, and returns when we must assume that another replica leads.
    pub async fn keep_renewing(&mut self, overdue: &watch::Sender<Option<Instant>>) -> Exit {
        let Options { lease, renew, retry, .. } = self.candidate.options;
        // The renew deadline runs from when a renewal is due, but must pass before a standby can take over.
        let renew_limit = (retry + renew).min(lease * 9 / 10).max(renew);
        let mut reason = String::from(NO_ANSWER);
        let mut due = self.renewed + retry;
        loop {
            overdue.send_replace(Some(self.renewed + lease + PROBE_GRACE));
            let deadline = self.renewed + renew_limit;
            sleep_until(due.min(deadline)).await;
            let sent = Instant::now();
            if sent >= deadline {
                break;
            }
            // A connection that hangs must leave time to try another.
            match timeout_at(deadline.min(sent + renew / 2), self.renew()).await {
                Ok(Ok(lease)) => {
                    (self.lease, self.renewed, due) = (lease, sent, sent + retry);
                    reason = NO_ANSWER.into();
                    continue;
                }
                Ok(Err(RenewError::TakenBy(other_holder))) => {
                    reason = format!("{other_holder} has taken it");
                    break;
                }
                Ok(Err(RenewError::Failed(failure))) => reason = failure,
                Err(_) => reason = NO_ANSWER.into(),
            }
            warn!(reason, "cannot renew the Lease");
            due = sent + retry / 4;
        }
        Exit::failure(format!("lost the Lease {}: {reason}", self.candidate.handle.name))
    }

    async fn renew(&self) -> Result<Lease, RenewError> {
        let Candidate { handle, metrics, .. } = &self.candidate;
        let failed = |error| RenewError::Failed(explain(error));
        if let Ok(lease) = handle.acquire_or_renew(Some(self.lease.clone())).await {
            return Ok(lease);
        }
        metrics.slow_renewals.inc();
        let seen = handle.read().await.map_err(failed)?;
        match seen.as_ref().and_then(|lease| handle.other_holder(lease)) {
            Some(other_holder) => Err(RenewError::TakenBy(other_holder.into())),
            None => handle.acquire_or_renew(seen).await.map_err(failed),
        }
    }

    /// To be called once the work has stopped. `urgent` frees the Lease whatever the options say.
    pub async fn step_down(self, urgent: bool) -> Candidate {
        let Candidate { handle, options, metrics } = &self.candidate;
        metrics.leading.set(0);
        if options.release || urgent {
            match timeout(RELEASE_TIMEOUT, handle.release()).await.map(|released| released.map_err(explain)) {
                Ok(Ok(())) => info!("released the Lease"),
                Ok(Err(reason)) => warn!(reason, "cannot release the Lease"),
                Err(_) => warn!(reason = NO_ANSWER, "cannot release the Lease"),
            }
        }
        let _ = timeout(RELEASE_TIMEOUT, handle.record_event(&self.lease, "stopped leading")).await;
        self.candidate
    }
}
