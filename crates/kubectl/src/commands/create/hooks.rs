//! Runs the commands of `--before` and `--after` on this machine.
//!
//! Each runs in a process group of its own, so that a Ctrl-C on the terminal reaches only the plugin. Their output goes
//! to standard error, which keeps standard output for `-o`.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};

/// How long an interrupted `--before` has between SIGTERM and SIGKILL.
const TERMINATION_GRACE: Duration = Duration::from_secs(2);

/// Runs `$1` once its input is closed, which also happens if the plugin is killed. Each line of the input is the process
/// group of a `--before` that is running, or is empty. SIGHUP and SIGPIPE stay ignored, since the terminal may be gone.
const RUN_AT_END_OF_INPUT: &str = r#"trap '' HUP PIPE INT TERM
running=
while read -r line; do running=$line; done
[ -z "$running" ] || kill -s KILL -- "-$running"
trap - INT TERM
exec sh -c -- "$1" </dev/null"#;

pub struct Hooks {
    /// The shell that waits to run `--after`.
    after: Child,
    /// `--before`, while it runs.
    before: Option<Child>,
}

impl Hooks {
    /// From here on, `after` runs exactly once, however this process ends.
    pub fn arm(after: Option<&str>) -> Result<Hooks> {
        let after = shell(RUN_AT_END_OF_INPUT).args(["sh", after.unwrap_or(":")]).stdin(Stdio::piped()).spawn();
        Ok(Hooks { after: after.context("cannot start sh")?, before: None })
    }

    /// Processes that `command` leaves in the background go on, because a database's lock may last only as long as they do.
    pub async fn run_before(&mut self, command: &str) -> Result<()> {
        let child = shell(command).stdin(Stdio::null()).spawn().context("cannot start --before")?;
        let group = child.id().map(|id| id.to_string()).unwrap_or_default();
        let child = self.before.insert(child);
        tell(&mut self.after, &group).await?;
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
            _ = tokio::time::timeout(TERMINATION_GRACE, before.wait()).await;
            send(Signal::KILL);
            _ = tell(&mut self.after, "").await;
        }
        drop(self.after.stdin.take());
        let status = self.after.wait().await.context("cannot wait for --after")?;
        ensure!(status.success(), "--after failed ({status}), so what --before did may still be in effect");
        Ok(())
    }
}

async fn tell(after: &mut Child, line: &str) -> Result<()> {
    let input = after.stdin.as_mut().context("--after has already run")?;
    input.write_all(format!("{line}\n").as_bytes()).await.context("the shell that runs --after has ended")
}

fn shell(script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", "--", script]).stdout(io::stderr()).process_group(0);
    command
}
