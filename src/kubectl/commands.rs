//! The subcommands of `kubectl volumesnapshot`.

use anyhow::Result;
use clap::{Parser, Subcommand};

use super::connection::Connection;
use super::{create, doctor, export, list, restore, rollback, schedule, status, verify, why};

/// List, explain, restore, roll back, export and verify volume snapshots
#[derive(Parser)]
#[command(name = "kubectl-volumesnapshot", bin_name = "kubectl volumesnapshot", version)]
pub struct Plugin {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub connection: Connection,
}

#[derive(Subcommand)]
pub enum Command {
    #[command(visible_alias = "ls")]
    List(list::List),
    Why(why::Why),
    Restore(restore::Restore),
    Rollback(rollback::Rollback),
    Export(export::Export),
    Verify(verify::Verify),
    Status(status::Status),
    Run(schedule::Run),
    Retention(schedule::Retention),
    Doctor(doctor::Doctor),
    // krew installs one program for each plugin, and kubectl completes no plugin under `create`.
    Create(create::Single),
    CreateGroup(create::Group),
    CreateSchedule(schedule::Create),
}

impl Command {
    pub async fn run(self, connection: &Connection) -> Result<()> {
        match self {
            Command::List(command) => command.run(connection).await,
            Command::Why(command) => command.run(connection).await,
            Command::Restore(command) => command.run(connection).await,
            Command::Rollback(command) => command.run(connection).await,
            Command::Export(command) => command.run(connection).await,
            Command::Verify(command) => command.run(connection).await,
            Command::Status(command) => command.run(connection).await,
            Command::Run(command) => command.run(connection).await,
            Command::Retention(command) => command.run(connection).await,
            Command::Doctor(command) => command.run(connection).await,
            Command::Create(command) => command.run(connection).await,
            Command::CreateGroup(command) => command.run(connection).await,
            Command::CreateSchedule(command) => command.run(connection).await,
        }
    }
}
