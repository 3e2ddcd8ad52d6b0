//! Shells that run in a session of their own, and so have no controlling terminal.
//!
//! Nothing that is typed there signals them, and a program that asks for a password fails to open `/dev/tty`. In a mere
//! background process group, that program would be stopped until someone brought it to the foreground.
//!
//! The standard library cannot call `setsid` for a child without `unsafe`, so the plugin starts itself to do that.

use std::env;
use std::os::unix::process::CommandExt;
use std::process::Stdio;

use anyhow::{Context, Result};
use tokio::io::AsyncReadExt;
use tokio::process::{Child, Command};

/// The name under which the plugin does nothing but [`exec_shell`].
pub const PROGRAM: &str = "kubectl-volumesnapshot-sh";

/// Starts `script` with `argument` as `$1`, and returns once the script has printed a line to say that it is set up.
/// The child's process id is also that of its process group.
pub async fn spawn(script: &str, argument: &str, stdin: Stdio, stderr: Stdio) -> Result<Child> {
    let mut command = Command::new(env::current_exe().context("cannot find the plugin's own file")?);
    command.arg0(PROGRAM).args(["-c", "--", script, "sh", argument]);
    let mut child = command.stdin(stdin).stdout(Stdio::piped()).stderr(stderr).spawn().context("cannot start sh")?;
    let mut stdout = child.stdout.take().context("cannot read from sh")?;
    stdout.read_u8().await.context("sh did not start")?;
    Ok(child)
}

/// Starts a session, and replaces this process with `sh`. It returns only if that fails.
pub fn exec_shell() -> Result<()> {
    rustix::process::setsid().context("cannot start a session")?;
    Err(std::process::Command::new("sh").args(env::args_os().skip(1)).exec()).context("cannot start sh")
}
