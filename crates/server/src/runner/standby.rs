//! The watches and the cache, without any work. A replica keeps them up to date while it waits for the Lease, so that it
//! need not list anything when it takes over.

use kube::Client;
use snapwarden_client::outages::Outages;
use snapwarden_client::watch::{WatchMessage, Watcher};
use snapwarden_engine::{Config, Machine, Metrics};
use snapwarden_plan::{Role, Watches, listing};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

/// How many watch events may wait for the machine. A full channel holds the watches back.
pub(super) const REPORTS: usize = 256;

pub struct Standby {
    pub(super) machine: Machine,
    pub(super) reports: mpsc::Receiver<WatchMessage>,
    /// The watches end when this is dropped.
    pub(super) watches: JoinSet<()>,
}

impl Standby {
    pub fn start(client: Client, config: Config, metrics: Metrics, outages: Outages) -> Standby {
        let (sender, reports) = mpsc::channel(REPORTS);
        let watcher = Watcher::new(client, sender, outages);
        let wanted = Watches::of(&config.settings, config.groups);
        let role: Role = config.settings.role;
        let machine = Machine::new(config, wanted.all(), metrics);
        let mut watches = JoinSet::new();
        for selection in wanted.required {
            let is_watched_early: bool = listing::is_watched_early(role, selection.kind);
            watches.spawn(watcher.clone().watching_while_listing(is_watched_early).required(selection));
        }
        for (feature, selections) in wanted.optional {
            watches.spawn(watcher.clone().optional(feature, selections));
        }
        Standby { machine, reports, watches }
    }

    /// Keeps the cache up to date until `event` completes.
    pub async fn until<T>(&mut self, event: impl Future<Output = T>) -> T {
        let mut event = std::pin::pin!(event);
        loop {
            tokio::select! {
                outcome = &mut event => return outcome,
                Some(WatchMessage { kind, version, watch_event, .. }) = self.reports.recv() => {
                    let was_synced = self.machine.is_synced();
                    self.machine.observe_as_standby(kind, version, watch_event);
                    if self.machine.is_synced() && !was_synced {
                        tracing::info!("the standby's caches are filled");
                    }
                }
            }
        }
    }
}
