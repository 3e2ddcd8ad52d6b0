//! Polls an object and shows progress.
//!
//! It polls, because that takes only the right to `get`, and picks up again by itself after an outage.

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use snapwarden_model::{Meta, backoff};

use crate::cluster::api::{Api, Error, Object};
use crate::output::terminal;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// The pause doubles only after this many polls, so that a quick snapshot is seen quickly.
const POLLS_PER_PAUSE: u32 = 3;

/// Clones share the spinner and the time limit. The spinner is cleared when the last one is dropped.
#[derive(Clone)]
pub struct Progress {
    /// Draws only on a terminal.
    spinner: ProgressBar,
    started: Instant,
    limit: Duration,
    polls: u32,
    longest_pause: Duration,
    said: String,
}

impl Progress {
    pub fn start(limit: Duration) -> Progress {
        let style = ProgressStyle::with_template("{spinner} waiting ({elapsed})");
        let spinner = ProgressBar::new_spinner().with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()));
        spinner.enable_steady_tick(Duration::from_millis(100));
        Progress {
            spinner,
            started: Instant::now(),
            limit,
            polls: 0,
            longest_pause: LONGEST_PAUSE,
            said: String::new(),
        }
    }

    /// Polls at least this often.
    pub fn polling_every(mut self, period: Duration) -> Progress {
        self.longest_pause = period;
        self
    }

    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    /// Prints a line on standard error, unless it was the last one too.
    pub fn say(&mut self, line: String) {
        if self.said != line {
            self.aside(|| terminal::note(terminal::shorten(&line, 2000)));
            self.said = line;
        }
    }

    /// Keeps the spinner out of what `print` prints.
    pub fn aside<T>(&self, print: impl FnOnce() -> T) -> T {
        self.spinner.suspend(print)
    }

    pub fn is_over(&self) -> bool {
        self.elapsed() > self.limit
    }

    /// Sleeps until the next poll is due. False if the time was already up.
    pub async fn pause(&mut self) -> bool {
        let Some(left) = self.limit.checked_sub(self.elapsed()) else { return false };
        self.polls = self.polls.saturating_add(1);
        let pause = backoff::delay(FIRST_PAUSE, self.longest_pause, self.polls.div_ceil(POLLS_PER_PAUSE));
        tokio::time::sleep(pause.min(left)).await;
        true
    }

    /// The object after a pause, or `None` once the time is up.
    pub async fn next(&mut self, api: &Api, of: &Meta) -> Result<Option<Object>> {
        loop {
            let left = self.limit.saturating_sub(self.elapsed());
            if !self.pause().await {
                return Ok(None);
            }
            // The last request may run a moment past the limit, or it could never succeed.
            let Ok(reply) = tokio::time::timeout(left.max(LONGEST_PAUSE), api.get(&of.key)).await else { continue };
            match reply {
                Ok(object) => {
                    ensure!(object.record.meta().uid == of.uid, "{} was deleted and made again", of.key);
                    ensure!(!object.record.meta().is_terminating(), "{} is being deleted", of.key);
                    return Ok(Some(object));
                }
                Err(Error::NotFound(_)) => bail!("{} was deleted", of.key),
                Err(error @ Error::Unavailable(_)) => self.say(format!("{error}; trying again")),
                Err(error) => return Err(error.into()),
            }
        }
    }

    pub fn timed_out(&self) -> String {
        format!("timed out after {}", kube::core::Duration::from(self.limit))
    }
}
