//! The signals that a pod gets. The kernel delivers a signal to a container's process 1 only if it has a handler.

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing::info;

use crate::exit::Exit;

pub struct Termination {
    terminate: Signal,
    interrupt: Signal,
}

/// Installs the handlers. The second value receives SIGHUP, which then does not end the process.
pub fn listen() -> Result<(Termination, Signal), Exit> {
    let listen = |kind| signal(kind).map_err(|error| Exit::failure(format!("cannot handle signals: {error}")));
    let (terminate, interrupt) = (listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?);
    Ok((Termination { terminate, interrupt }, listen(SignalKind::hangup())?))
}

impl Termination {
    /// Asks for an orderly stop on the first signal, and returns on the second.
    pub async fn run(mut self, stop: &CancellationToken) -> Exit {
        let signal = self.next().await;
        info!(signal, "shutting down");
        stop.cancel();
        Exit::failure(format!("{} while shutting down", self.next().await))
    }

    async fn next(&mut self) -> &'static str {
        tokio::select! {
            _ = self.terminate.recv() => "SIGTERM",
            _ = self.interrupt.recv() => "SIGINT",
        }
    }
}
