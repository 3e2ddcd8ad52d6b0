//! Reloads the configuration file when it changes.
//!
//! The file is read each second instead of watched: the kubelet updates a ConfigMap by swapping a symlink two levels
//! up, which a watch on the file does not see.

use std::convert::Infallible;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use snapwarden_engine as engine;
use tokio::signal::unix::Signal;
use tokio::sync::watch;
use tracing::{error, info};

use crate::config::Overrides;
use crate::config::values::Parsed;
use crate::exit::Exit;
use crate::logging::Verbosity;

const PERIOD: Duration = Duration::from_secs(1);
const MAX_BYTES: u64 = 64 << 10;

pub struct Reloader {
    path: PathBuf,
    /// What the flags say. A key that leaves the file goes back to this.
    flags: engine::Config,
    config: watch::Sender<engine::Config>,
    verbosity: Verbosity,
    /// The latest reading, so that each mistake is reported once.
    seen: Parsed<Vec<u8>>,
    in_force: Gauge,
}

impl Reloader {
    /// Loads the file for the first time, when there is no good one to fall back on.
    pub fn start(
        path: PathBuf,
        config: watch::Sender<engine::Config>,
        verbosity: Verbosity,
        registry: &mut Registry,
    ) -> Result<Reloader, Exit> {
        let flags = config.borrow().clone();
        let reloader = Reloader { seen: read(&path), path, flags, config, verbosity, in_force: Gauge::default() };
        registry.register(
            "snapwarden_config_last_reload_successful",
            "Whether the configuration file is in force as it stands",
            reloader.in_force.clone(),
        );
        reloader.apply().map_err(|reason| Exit::failure(format!("--config {}: {reason}", reloader.path.display())))?;
        Ok(reloader)
    }

    pub async fn run(mut self, hangup: &mut Signal) -> Infallible {
        loop {
            let asked = tokio::time::timeout(PERIOD, hangup.recv()).await.is_ok();
            let reading = read(&self.path);
            if !asked && reading == self.seen {
                continue;
            }
            self.seen = reading;
            let file = self.path.display();
            match self.apply() {
                Ok(()) => info!(%file, "reloaded the configuration"),
                Err(reason) => error!(%file, reason, "refused the configuration; the last good one stays in force"),
            }
        }
    }

    fn apply(&self) -> Parsed<()> {
        let overrides = self.seen.as_deref().map_err(String::clone).and_then(Overrides::parse);
        self.in_force.set(overrides.is_ok().into());
        let overrides = overrides?;
        self.verbosity.set(overrides.verbosity);
        let new = overrides.apply(self.flags.clone());
        self.config.send_if_modified(|config| std::mem::replace(config, new) != *config);
        Ok(())
    }
}

fn read(path: &Path) -> Parsed<Vec<u8>> {
    // Opening a pipe would block the only thread.
    if !path.metadata().map_err(|error| error.to_string())?.is_file() {
        return Err("not a regular file".into());
    }
    let mut bytes = Vec::new();
    match File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes)) {
        Ok(length) if length as u64 > MAX_BYTES => Err(format!("larger than the limit of {} KiB", MAX_BYTES >> 10)),
        Ok(_) => Ok(bytes),
        Err(error) => Err(error.to_string()),
    }
}
