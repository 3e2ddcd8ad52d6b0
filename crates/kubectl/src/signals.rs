//! The signals that would end a command which has something to clean up.

use std::process::Command;

use anyhow::{Context, Result, bail};
use futures::future::select_all;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::output::terminal;

const QUIT: &str = "SIGQUIT";

pub struct Signals(Vec<(&'static str, Signal)>);

impl Signals {
    /// From here on, these signals do not end the process. All later waiting must go through this value.
    pub fn listen() -> Result<Signals> {
        let kinds = [
            ("SIGINT", SignalKind::interrupt()),
            ("SIGTERM", SignalKind::terminate()),
            // A stopped process would put off its clean-up for as long as nobody resumes it.
            ("SIGTSTP", SignalKind::from_raw(rustix::process::Signal::TSTP.as_raw())),
            (QUIT, SignalKind::quit()),
        ];
        let hangup = (!is_hangup_ignored()).then_some(("SIGHUP", SignalKind::hangup()));
        let listen = |(name, kind)| Ok((name, signal(kind).context("cannot handle signals")?));
        kinds.into_iter().chain(hangup).map(listen).collect::<Result<_>>().map(Signals)
    }

    /// Cancels `work` on any signal.
    pub async fn unless_interrupted<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            name = self.next() => bail!("interrupted by {name}"),
            outcome = work => outcome,
        }
    }

    /// Waits for `work`, which must not be interrupted. Only SIGQUIT ends the wait.
    pub async fn outlast(&mut self, what: &str, work: impl Future<Output = Result<()>>) -> Result<()> {
        let quit = async {
            while self.next().await != QUIT {
                terminal::note(format_args!("waiting for {what}; Ctrl-\\ leaves it running in the background"));
            }
        };
        tokio::select! {
            biased;
            outcome = work => outcome,
            () = quit => bail!("{what} is still running"),
        }
    }

    async fn next(&mut self) -> &'static str {
        let each = self.0.iter_mut().map(|(name, signal)| Box::pin(async { (signal.recv().await, *name).1 }));
        select_all(each).await.0
    }
}

/// Whether the plugin runs under `nohup`. Asking the kernel takes `unsafe`, but a child inherits an ignored signal.
fn is_hangup_ignored() -> bool {
    Command::new("sh").args(["-c", "kill -s HUP $$"]).output().is_ok_and(|output| output.status.success())
}
