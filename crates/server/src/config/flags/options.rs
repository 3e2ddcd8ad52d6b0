//! What the flags come to.

use std::path::PathBuf;
use std::time::Duration;

use snapwarden_csi as csi;
use snapwarden_engine as engine;

use crate::admin::http;
use crate::{client, election, webhook};

/// The environment variables that act as flags.
#[derive(Default)]
pub struct Environment {
    pub node_name: Option<String>,
    pub pod_namespace: Option<String>,
}

pub enum Service {
    Snapshots(Box<Options>),
    Webhook(webhook::Options),
}

/// How `standalone`, `sidecar`, `controller` or `operator` is to run.
pub struct Options {
    pub engine: engine::Config,
    pub config_file: Option<PathBuf>,
    pub client: client::Options,
    pub driver: Option<DriverOptions>,
    /// How long to wait for the CRDs before giving up, in the role that does.
    pub crd_timeout: Option<Duration>,
    pub election: Option<election::Options>,
    pub http: Option<http::Options>,
    /// The feature gates that are on, and whose features we lack.
    pub unsupported_gates: Vec<&'static str>,
}

pub struct DriverOptions {
    pub socket: PathBuf,
    pub min_version: Option<csi::Version>,
}
