//! The kubectl plugins. Each function is the whole `main` of one program.
//!
//! The commands only fetch, write and print. What a snapshot waits for and what a restore needs is decided in `plan`.

mod api;
mod columns;
mod commands;
mod complete;
mod connection;
mod create;
mod delete;
mod doctor;
mod export;
mod failures;
mod flags;
mod import;
mod inventory;
mod list;
mod metadata;
mod output;
mod progress;
mod restore;
mod rollback;
mod schedule;
mod selection;
mod selector;
mod signals;
mod source;
mod spelling;
mod status;
mod target;
mod terminal;
mod typos;
mod verify;
mod version;
mod why;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, FromArgMatches, Parser};

use self::commands::{Command, Plugin};
use self::connection::Connection;

/// `kubectl volumesnapshot`.
pub fn volumesnapshot() -> ExitCode {
    let Plugin { connection, command } = Plugin::parse();
    finish(command.run(&connection))
}

/// `kubectl create volumesnapshot`.
pub fn create_volumesnapshot() -> ExitCode {
    let (connection, command) = parse_alone("kubectl create volumesnapshot");
    finish(Command::Create(command).run(&connection))
}

/// `kubectl create volumegroupsnapshot`.
pub fn create_volumegroupsnapshot() -> ExitCode {
    let (connection, command) = parse_alone("kubectl create volumegroupsnapshot");
    finish(Command::CreateGroup(command).run(&connection))
}

/// `kubectl create snapshotschedule`.
pub fn create_snapshotschedule() -> ExitCode {
    let (connection, command) = parse_alone("kubectl create snapshotschedule");
    finish(Command::CreateSchedule(command).run(&connection))
}

/// The program that kubectl asks for completions of `kubectl volumesnapshot`.
pub fn complete_volumesnapshot() -> ExitCode {
    finish(complete::run(std::env::args_os().skip(1).collect()))
}

/// Parses the arguments of a program that is one command.
fn parse_alone<T: Args>(name: &'static str) -> (Connection, T) {
    let program = clap::Command::new(name).bin_name(name).version(env!("CARGO_PKG_VERSION"));
    let matches = T::augment_args(Connection::augment_args(program).next_help_heading(None::<&str>)).get_matches();
    let parsed = Connection::from_arg_matches(&matches).and_then(|it| Ok((it, T::from_arg_matches(&matches)?)));
    parsed.unwrap_or_else(|error| error.exit())
}

fn finish(command: impl Future<Output = Result<()>>) -> ExitCode {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let outcome = runtime.map_err(Into::into).and_then(|runtime| {
        let outcome = runtime.block_on(command);
        // A name lookup that has timed out still holds a thread.
        runtime.shutdown_background();
        outcome
    });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            terminal::error(format_args!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}
