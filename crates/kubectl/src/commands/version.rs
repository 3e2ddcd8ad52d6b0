//! `kubectl volumesnapshot version`.

use anyhow::Result;
use serde_json::json;

use crate::args::flags;
use crate::output::{Format, Output, terminal};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Print the plugin's version; this needs no cluster
#[derive(Debug, clap::Args)]
#[command(mut_args(flags::switch))]
pub struct Version {
    /// Accepted as in `kubectl version`; only the client's version is ever printed
    #[arg(long)]
    client: bool,
    #[command(flatten)]
    output: Output,
}

impl Version {
    pub fn run(self) -> Result<()> {
        match self.output.format {
            None | Some(Format::Name) => Ok(terminal::print(format_args!("kubectl-volumesnapshot {VERSION}"))?),
            Some(format) => format.print(&json!({"clientVersion": {"gitVersion": format!("v{VERSION}")}}), []),
        }
    }
}
