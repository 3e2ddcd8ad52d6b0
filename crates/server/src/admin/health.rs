//! The state that the readiness and liveness probes report.

use std::sync::OnceLock;

use snapwarden_client::outages::Outages;
use tokio::sync::watch;
use tokio::time::Instant;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    WaitingForDriver,
    WaitingForCrds,
    /// A standby counts as ready, or a rolling update would wait for ever for its new pod to lead.
    Standby,
    Working,
    Stopping,
}

pub struct Health {
    pub phase: watch::Sender<Phase>,
    pub synced: watch::Sender<bool>,
    pub outages: Outages,
    pub driver_connected: OnceLock<watch::Receiver<bool>>,
    /// For a leader, the time after which a missing renewal means that the process is stuck.
    pub renewal_overdue: watch::Sender<Option<Instant>>,
}

impl Health {
    pub fn new(phase: Phase) -> Health {
        Health {
            phase: watch::Sender::new(phase),
            synced: watch::Sender::new(false),
            outages: Outages::default(),
            driver_connected: OnceLock::new(),
            renewal_overdue: watch::Sender::new(None),
        }
    }

    pub fn readiness(&self) -> Result<(), String> {
        match (self.progress(), self.outages.reason()) {
            (Err(missing), Some(outage)) => Err(format!("{missing}; {outage}")),
            (Err(missing), None) => Err(missing.into()),
            (Ok(()), outage) => outage.map_or(Ok(()), Err),
        }
    }

    fn progress(&self) -> Result<(), &'static str> {
        let driver_away = self.driver_connected.get().is_some_and(|connected| !*connected.borrow());
        match *self.phase.borrow() {
            Phase::Stopping => Err("shutting down"),
            Phase::WaitingForDriver => Err("waiting for the CSI driver"),
            _ if driver_away => Err("waiting for the CSI driver"),
            Phase::WaitingForCrds => Err("waiting for the snapshot CRDs"),
            Phase::Working if !*self.synced.borrow() => Err("waiting for the caches to fill"),
            Phase::Standby | Phase::Working => Ok(()),
        }
    }

    pub fn leadership(&self) -> Result<(), &'static str> {
        match *self.renewal_overdue.borrow() {
            Some(overdue) if overdue < Instant::now() => Err("the leader has not renewed its Lease"),
            _ => Ok(()),
        }
    }
}
