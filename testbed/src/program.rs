//! A child process with a log file, which never outlives us.

use std::fs::{self, File};
use std::io::{self, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::until;
use crate::watchdog::Watchdog;

/// A loopback port that was free a moment ago.
pub fn free_port() -> u16 {
    TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).and_then(|probe| probe.local_addr()).expect("a free port").port()
}

/// Everything is on loopback, and not every client exempts that from a proxy.
pub(crate) fn without_proxy(command: &mut Command) -> &mut Command {
    for name in ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"] {
        command.env_remove(name);
    }
    command
}

/// The whole reply to a GET on loopback, if it is a success.
pub fn http_get(port: u16, path: &str) -> Option<String> {
    let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).ok()?;
    stream.set_read_timeout(Some(crate::PATIENCE)).ok()?;
    write!(stream, "GET {path} HTTP/1.1\r\nHost: pod\r\nConnection: close\r\n\r\n").ok()?;
    io::read_to_string(stream).ok().filter(|reply| reply.starts_with("HTTP/1.1 200"))
}

/// A handle on a process. It is killed when the last clone is dropped, and started again only when told.
#[derive(Clone)]
pub struct Program {
    process: Arc<Mutex<Process>>,
    log: PathBuf,
}

struct Process {
    command: Command,
    child: Child,
    watchdog: Option<Watchdog>,
}

impl Program {
    /// Starts the command, with both of its output streams appended to `log`.
    #[track_caller]
    pub fn start(mut command: Command, log: &Path) -> Self {
        let file = || File::options().create(true).append(true).open(log).expect("a log file");
        without_proxy(&mut command).stdin(Stdio::null()).stdout(file()).stderr(file()).process_group(0);
        let (child, watchdog) = spawn(&mut command);
        Self { process: Arc::new(Mutex::new(Process { command, child, watchdog })), log: log.to_owned() }
    }

    pub fn pid(&self) -> u32 {
        self.process().child.id()
    }

    pub fn is_running(&self) -> bool {
        self.process().status().is_none()
    }

    pub(crate) fn has_subcommand(&self, name: &str) -> bool {
        self.process().command.get_args().next().is_some_and(|first| first == name)
    }

    /// Waits for the process to end.
    #[track_caller]
    pub fn exited(&self) -> ExitStatus {
        until("the program exits", || self.process().status())
    }

    /// Sends a signal by its name, such as `TERM`, `HUP`, `STOP` or `CONT`.
    #[track_caller]
    pub fn signal(&self, name: &str) {
        let mut process = self.process();
        assert!(process.status().is_none(), "the program has ended, and cannot be sent {name}");
        let pid = process.child.id().to_string();
        let sent = Command::new("sh").args(["-c", r#"kill -s "$1" "$2""#, "sh", name, &pid]).status();
        assert!(sent.is_ok_and(|status| status.success()), "could not send {name} to {pid}");
    }

    /// Ends the process as a crash would.
    pub fn kill(&self) {
        self.process().kill();
    }

    /// Kills the process if it still runs, and starts the same command again.
    pub fn restart(&self) {
        let mut process = self.process();
        process.kill();
        (process.child, process.watchdog) = spawn(&mut process.command);
    }

    /// All that it has printed, restarts included.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// Waits until the log holds the text.
    #[track_caller]
    pub fn logs(&self, text: &str) {
        until(&format!("the log says {text:?}"), || self.log().contains(text));
    }

    /// The end of the log, under a heading, for a failure's report.
    pub fn tail(&self) -> String {
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        let shown = lines[lines.len().saturating_sub(60)..].iter().map(|line| format!("{line:.600}\n"));
        format!("---- {} ----\n{}", self.log.display(), shown.collect::<String>())
    }

    fn process(&self) -> MutexGuard<'_, Process> {
        self.process.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[track_caller]
fn spawn(command: &mut Command) -> (Child, Option<Watchdog>) {
    let child = command.spawn().unwrap_or_else(|error| panic!("{:?} does not start: {error}", command.get_program()));
    let watchdog = Watchdog::kill(child.id());
    (child, Some(watchdog))
}

impl Process {
    fn status(&mut self) -> Option<ExitStatus> {
        let status = self.child.try_wait().expect("the state of our own child")?;
        self.watchdog = None;
        Some(status)
    }

    fn kill(&mut self) {
        self.child.kill().ok();
        self.watchdog = None;
        self.child.wait().ok();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
