//! Runs the commands of `--before` and `--after` on this machine.
//!
//! A thaw must not depend on the plugin or on its terminal, so each command is [detached], and writes to a pipe that a
//! relay keeps reading. The relay copies to standard error, which keeps standard output for `-o`.

use std::io::{self, PipeWriter};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::AsyncWriteExt;
use tokio::process::Child;
use tokio::time::timeout;

use crate::detached;

/// How long an interrupted `--before` has between SIGTERM and SIGKILL.
const TERMINATION_GRACE: Duration = Duration::from_secs(2);
/// How long the relay has to pass on the last output. A process in the background can keep it from ever ending.
const RELAY_GRACE: Duration = Duration::from_secs(1);

/// Copies its input to standard error. Once that fails, as when Ctrl-C has ended the `tee` behind it, the rest is thrown
/// away. A command that wrote there itself would fail at its first message, before it had thawed anything.
const RELAY: &str = r#"trap '' HUP INT TERM
echo
cat >&2 || while read -r _; do :; done"#;

/// Runs `$1` once its input has a line.
const RUN_ON_REQUEST: &str = r#"echo
read -r _ && exec sh -c -- "$1" </dev/null >&2"#;

/// Runs `$1` once its input is closed, which also happens if the plugin is killed. Each line of the input is the process
/// group of a `--before` that is running, or is empty.
const RUN_AT_END_OF_INPUT: &str = r#"trap '' HUP INT TERM
echo
running=
while read -r line; do running=$line; done
[ -z "$running" ] || kill -s KILL -- "-$running"
trap - INT TERM
exec sh -c -- "$1" </dev/null >&2"#;

pub struct Hooks {
    relay: Child,
    /// The relay's input.
    output: PipeWriter,
    /// The shell that waits to run `--after`.
    after: Child,
    /// `--before`, while it runs.
    before: Option<Child>,
}

impl Hooks {
    /// From here on, `after` runs exactly once, however this process ends.
    pub async fn arm(after: Option<&str>) -> Result<Hooks> {
        let (reader, output) = io::pipe().context("cannot make a pipe")?;
        let relay = detached::spawn(RELAY, "", reader.into(), Stdio::inherit()).await?;
        let stderr = output.try_clone()?.into();
        let after = detached::spawn(RUN_AT_END_OF_INPUT, after.unwrap_or(":"), Stdio::piped(), stderr).await?;
        Ok(Hooks { relay, output, after, before: None })
    }

    /// Processes that `command` leaves in the background go on, because a database's lock may last only as long as they do.
    pub async fn run_before(&mut self, command: &str) -> Result<()> {
        let child = detached::spawn(RUN_ON_REQUEST, command, Stdio::piped(), self.output.try_clone()?.into()).await?;
        let group = child.id().map(|id| id.to_string()).unwrap_or_default();
        let child = self.before.insert(child);
        // The command starts only when the shell that runs `--after` knows how to end it.
        tell(&mut self.after, &group).await?;
        tell(child, "").await?;
        let status = child.wait().await.context("cannot wait for --before")?;
        self.before = None;
        tell(&mut self.after, "").await?;
        ensure!(status.success(), "--before failed ({status})");
        Ok(())
    }

    /// First ends a `--before` that is still running, or it could freeze the database after the thaw.
    pub async fn run_after(mut self) -> Result<()> {
        if let Some(mut before) = self.before.take() {
            let group = before.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
            // The only error that matters here is that the group has ended, which is the aim.
            let send = |signal| _ = group.map(|group| kill_process_group(group, signal));
            send(Signal::TERM);
            _ = timeout(TERMINATION_GRACE, before.wait()).await;
            send(Signal::KILL);
            _ = tell(&mut self.after, "").await;
        }
        drop(self.after.stdin.take());
        let status = self.after.wait().await.context("cannot wait for --after")?;
        drop(self.output);
        _ = timeout(RELAY_GRACE, self.relay.wait()).await;
        ensure!(status.success(), "--after failed ({status}), so what --before did may still be in effect");
        Ok(())
    }
}

async fn tell(shell: &mut Child, line: &str) -> Result<()> {
    let input = shell.stdin.as_mut().context("the command has already run")?;
    input.write_all(format!("{line}\n").as_bytes()).await.context("the shell for --before or --after has ended")
}
