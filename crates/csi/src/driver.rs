//! The connection to a driver that may restart. Calls are sent only over a connection that has passed the handshake.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use snapwarden_model::call::{Call, Certainty, CsiSnapshot, DriverInfo, Failure, Outcome, Secrets};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tonic::Code;
use tracing::{info, trace, warn};

use super::classify::spelling;
use super::exchange::Exchange;
use super::handshake::{self, Handshake, Incompatible};
use super::transport::{Closed, Transport};
use super::{Metrics, Version, list, redact, request};

/// Dialling a local socket costs next to nothing.
const DIAL_PERIOD: Duration = Duration::from_millis(100);
/// A probe may cost the driver a call to its storage.
const PROBE_PERIOD: Duration = Duration::from_secs(1);
const REMINDER_PERIOD: Duration = Duration::from_secs(30);

pub struct Options {
    pub socket: PathBuf,
    pub min_version: Option<Version>,
    /// The deadline of the handshake's calls.
    pub timeout: Duration,
    pub metrics: Metrics,
}

#[derive(Clone)]
struct Link {
    info: Arc<DriverInfo>,
    transport: Transport,
}

/// A handle for calling the driver.
#[derive(Clone)]
pub struct Driver {
    link: watch::Receiver<Link>,
    connected: watch::Receiver<bool>,
    metrics: Metrics,
}

/// Keeps a [`Driver`] connected for as long as it is run.
pub struct Supervisor {
    options: Options,
    closed: Closed,
    link: watch::Sender<Link>,
    connected: watch::Sender<bool>,
}

impl Driver {
    /// Waits, without limit, until the driver answers and is ready.
    pub async fn connect(options: Options) -> Result<(Driver, Supervisor), Incompatible> {
        info!(socket = %options.socket.display(), "connecting to the CSI driver");
        let (link, closed) = establish(&options, None).await?;
        let (link, connected) = (watch::Sender::new(link), watch::Sender::new(true));
        let driver =
            Driver { link: link.subscribe(), connected: connected.subscribe(), metrics: options.metrics.clone() };
        Ok((driver, Supervisor { options, closed, link, connected }))
    }

    /// What the driver said in the latest handshake.
    pub fn info(&self) -> Arc<DriverInfo> {
        self.link.borrow().info.clone()
    }

    pub fn connected(&self) -> watch::Receiver<bool> {
        self.connected.clone()
    }

    /// Makes one call. While the driver is disconnected, the call fails at once and nothing is sent.
    pub async fn call(&self, call: &Call, secrets: &Secrets, timeout: Duration) -> Outcome {
        let link = self.link.borrow().clone();
        if link.transport.is_closed() {
            return Err(Failure {
                code: spelling(Code::Unavailable),
                message: format!("CSI driver {} is not connected", link.info.name),
                certainty: Certainty::Refused,
                transient: true,
                answered: false,
            });
        }
        trace!(method = call.method(), request = ?call, "CSI request");
        let exchange = Exchange::new(&link.transport, &self.metrics, &link.info.name, timeout);
        let outcome = redact::outcome(request::perform(&exchange, &link.info, call, secrets).await, call, secrets);
        trace!(method = call.method(), response = ?outcome, "CSI response");
        outcome
    }

    /// Lists every snapshot on the storage. `timeout` is the deadline of each page.
    pub async fn list_all(&self, secrets: &Secrets, timeout: Duration) -> Result<Vec<CsiSnapshot>, Failure> {
        let link = self.link.borrow().clone();
        let exchange = || Exchange::new(&link.transport, &self.metrics, &link.info.name, timeout);
        list::all(exchange, "", request::expose(secrets)).await.map_err(|failure| redact::failure(failure, secrets))
    }
}

impl Supervisor {
    /// Reconnects whenever the connection ends. Returns only if a restarted driver fails the checks.
    pub async fn run(mut self) -> Incompatible {
        loop {
            let _ = (&mut self.closed).await;
            self.connected.send_replace(false);
            let earlier = self.link.borrow().info.clone();
            warn!(driver = &*earlier.name, "lost the connection to the CSI driver");
            match establish(&self.options, Some(&earlier)).await {
                Ok((link, closed)) => {
                    self.closed = closed;
                    self.link.send_replace(link);
                    self.connected.send_replace(true);
                }
                Err(incompatible) => return incompatible,
            }
        }
    }
}

async fn establish(options: &Options, earlier: Option<&DriverInfo>) -> Result<(Link, Closed), Incompatible> {
    let mut reported: Option<(Duration, Instant)> = None;
    loop {
        let (reason, pause) = match attempt(options).await {
            Ok((answers, transport, closed)) => {
                handshake::check(&answers, earlier, options.min_version.as_ref())?;
                let info = Arc::new(answers.info);
                info!(driver = &*info.name, version = &*info.version, "connected to the CSI driver");
                return Ok((Link { info, transport }, closed));
            }
            Err(setback) => setback,
        };
        if reported.is_none_or(|(stage, at)| stage != pause || at.elapsed() >= REMINDER_PERIOD) {
            info!(socket = %options.socket.display(), reason, "waiting for the CSI driver");
            reported = Some((pause, Instant::now()));
        }
        sleep(pause).await;
    }
}

/// An error has what went wrong, and how long to pause before the next attempt.
async fn attempt(options: &Options) -> Result<(Handshake, Transport, Closed), (String, Duration)> {
    let (transport, closed) =
        Transport::dial(&options.socket).await.map_err(|error| (error.to_string(), DIAL_PERIOD))?;
    match handshake::perform(&transport, &options.metrics, options.timeout).await {
        Ok(answers) => Ok((answers, transport, closed)),
        Err(reason) => Err((reason, if transport.is_closed() { DIAL_PERIOD } else { PROBE_PERIOD })),
    }
}
