//! From a command line to what the process should do. A pure function: the environment is an argument.

mod gates;
mod options;
mod resolve;
mod syntax;
mod table;
#[cfg(test)]
mod tests;

use std::path::Path;

use clap::{CommandFactory, FromArgMatches};
use snapwarden_model::crds;

pub use self::options::{DriverOptions, Environment, Options, Service};
use self::table::{Cli, Command};
use crate::exit::Exit;
use crate::{audit, logging};

/// The names of upstream's programs, each with the subcommand that replaces it.
const ALIASES: [(&str, &str); 3] =
    [("csi-snapshotter", "sidecar"), ("snapshot-controller", "controller"), ("snapshot-conversion-webhook", "webhook")];

pub enum Invocation {
    /// Help, or the version.
    Print(String),
    Crds(crds::Set),
    Audit(audit::Options),
    Serve {
        service: Service,
        logging: logging::Options,
        /// The first argument that was no flag. Go ignores it and all that follows, so we do too.
        unread: Option<String>,
    },
}

/// `command_line` starts with the name that the program was called by.
pub fn parse(command_line: &[String], environment: Environment) -> Result<Invocation, Exit> {
    let (program, arguments) = command_line.split_first().map_or(("snapwarden", command_line), |(a, b)| (a, b));
    let mut cli = Cli::command().display_name(program.to_owned()).mut_subcommands(syntax::with_go_switches);

    let alias = ALIASES.into_iter().find(|(alias, _)| Path::new(program).ends_with(alias));
    let (name, arguments) = match (alias, arguments.split_first()) {
        (Some((alias, name)), _) => {
            cli = cli.mut_subcommand(name, |command| command.override_usage(format!("{alias} [OPTIONS]")));
            (Some(name), arguments)
        }
        (None, Some((name, rest))) if cli.find_subcommand(name).is_some() => (Some(name.as_str()), rest),
        (None, _) => (None, arguments),
    };
    let (flags, unread) = match name {
        // No manifest of external-snapshotter has this command, so it need not follow Go's syntax.
        Some("audit") => (arguments.to_vec(), &[][..]),
        _ => syntax::respell(name.and_then(|name| cli.find_subcommand(name)).unwrap_or(&cli), arguments),
    };
    // Without a known command, clap handles the rest, which is `help` or a typing error.
    let rest = if name.is_none() { unread } else { &[] };
    let words = [program].into_iter().chain(name).chain(flags.iter().chain(rest).map(String::as_str));

    let command = match cli.try_get_matches_from(words).and_then(|matches| Cli::from_arg_matches(&matches)) {
        Ok(cli) => cli.command,
        Err(error) if error.use_stderr() => return Err(Exit::usage(error.to_string().trim_end())),
        Err(help) => return Ok(Invocation::Print(help.to_string())),
    };
    let basic = match &command {
        Command::Standalone { common, .. }
        | Command::Sidecar { common, .. }
        | Command::Controller { common, .. }
        | Command::Operator { common } => &common.basic,
        Command::Webhook { basic, .. } => basic,
        Command::Crds { operator } => return Ok(print_crds(*operator)),
        Command::Audit(flags) => return resolve::audit(flags.clone(), environment).map(Invocation::Audit),
    };
    if basic.version {
        return Ok(Invocation::Print(format!("{program} {}\n", env!("CARGO_PKG_VERSION"))));
    }
    let logging = resolve::logging(basic)?;
    let service = match command {
        Command::Standalone { driver, binding, drills, common } => {
            resolve::snapshots(common, Some(driver), Some(binding), Some(drills), environment)?
        }
        Command::Sidecar { driver, common } => resolve::snapshots(common, Some(driver), None, None, environment)?,
        Command::Controller { binding, common } => resolve::snapshots(common, None, Some(binding), None, environment)?,
        Command::Operator { common } => resolve::snapshots(common, None, None, None, environment)?,
        Command::Webhook { webhook, .. } => resolve::webhook(webhook)?,
        Command::Crds { operator } => return Ok(print_crds(operator)),
        Command::Audit(flags) => return resolve::audit(flags, environment).map(Invocation::Audit),
    };
    Ok(Invocation::Serve { service, logging, unread: unread.first().cloned() })
}

fn print_crds(operator: bool) -> Invocation {
    Invocation::Crds(if operator { crds::Set::Operator } else { crds::Set::Snapshots })
}
