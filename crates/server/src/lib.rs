//! The process around the engine: flags, configuration, election, HTTP, logs and signals.

mod admin;
mod audit;
mod client;
mod config;
mod crds;
mod election;
mod exit;
mod lifecycle;
mod logging;
mod runner;
mod signals;
mod webhook;

use std::fs::File;
use std::io::{self, Write};
use std::process::ExitCode;

use tokio_util::sync::CancellationToken;
use tracing::{error, info, warn};

pub use crate::config::Overrides;
use crate::config::flags::{self, Environment, Invocation, Service};
use crate::exit::Exit;
use crate::logging::Verbosity;

/// The kubelet copies this file into the pod's status as the termination message.
const TERMINATION_LOG: &str = "/dev/termination-log";

/// Runs the `snapwarden` program with this process's arguments and environment, and returns its exit code.
pub fn main() -> ExitCode {
    let outcome = match invocation() {
        Ok(Invocation::Print(text)) => print(&text).inspect_err(print_error),
        Ok(Invocation::Crds(set)) => {
            snapwarden_model::crds::yaml(set).map_err(Exit::failure).and_then(|t| print(&t)).inspect_err(print_error)
        }
        // It runs beside the container's own process, whose termination log is not for it to write.
        Ok(Invocation::Audit(options)) => return audit::main(&options),
        Ok(Invocation::Serve { service, logging, unread }) => {
            let verbosity = logging::start(logging);
            info!(version = env!("CARGO_PKG_VERSION"), "starting snapwarden");
            if let Some(argument) = unread {
                warn!(argument, "ignoring this argument and all after it; a switch takes its value only after =");
            }
            if let Service::Snapshots(options) = &service {
                for gate in &options.unsupported_gates {
                    warn!(gate, "ignoring this feature gate: snapwarden does not have the feature");
                }
            }
            serve(service, verbosity).inspect_err(|exit| error!(reason = exit.message, "exiting"))
        }
        Err(exit) => Err(exit).inspect_err(print_error),
    };
    let Err(exit) = outcome else { return ExitCode::SUCCESS };
    // The file exists only in a container.
    let _ = File::options().write(true).open(TERMINATION_LOG).and_then(|mut file| write!(file, "{}", exit.message));
    exit.code.into()
}

fn invocation() -> Result<Invocation, Exit> {
    let command_line: Result<Vec<_>, _> = std::env::args_os().map(|argument| argument.into_string()).collect();
    let command_line = command_line.map_err(|argument| Exit::usage(format!("{argument:?} is not UTF-8")))?;
    let variable = |name| std::env::var(name).ok();
    flags::parse(
        &command_line,
        Environment { node_name: variable("NODE_NAME"), pod_namespace: variable("POD_NAMESPACE") },
    )
}

fn serve(service: Service, verbosity: Verbosity) -> Result<(), Exit> {
    // The work is waiting for the API server and the driver. More threads would add only memory and wake-ups.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Exit::failure)?;
    let outcome = runtime.block_on(async {
        let (termination, hangup) = signals::listen()?;
        let stop = CancellationToken::new();
        let service = async {
            match service {
                Service::Snapshots(options) => lifecycle::run(*options, verbosity, hangup, stop.clone()).await,
                Service::Webhook(options) => webhook::serve(options, stop.clone()).await.map_err(Exit::setup),
            }
        };
        tokio::select! {
            outcome = service => outcome,
            exit = termination.run(&stop) => Err(exit),
        }
    });
    // A DNS lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

fn print(text: &str) -> Result<(), Exit> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Exit::failure(error)),
        _ => Ok(()),
    }
}

/// For failures that come before there is a log.
fn print_error(exit: &Exit) {
    let _ = writeln!(io::stderr(), "{}", exit.message);
}
