//! Every command and flag. The comments are the help text.

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand};
use snapwarden_csi::Version;

use crate::admin::http::Endpoint;
use crate::config::values::{self, Parsed};

/// Turns Kubernetes VolumeSnapshots and VolumeGroupSnapshots into CSI calls.
#[derive(Parser)]
#[command(name = "snapwarden", version, args_override_self = true, arg_required_else_help = true)]
#[command(after_help = "Called as csi-snapshotter, snapshot-controller or snapshot-conversion-webhook, \
                        it runs as sidecar, controller or webhook.")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Do all the work for one CSI driver, in that driver's controller pod
    Standalone {
        #[command(flatten)]
        driver: DriverFlags,
        #[command(flatten)]
        binding: BindingFlags,
        #[command(flatten)]
        drills: DrillFlags,
        #[command(flatten)]
        common: CommonFlags,
    },
    /// Call one CSI driver on behalf of a cluster-wide controller, as csi-snapshotter does
    Sidecar {
        #[command(flatten)]
        driver: DriverFlags,
        #[command(flatten)]
        common: CommonFlags,
    },
    /// Bind snapshots to contents for every driver, as snapshot-controller does
    Controller {
        #[command(flatten)]
        binding: BindingFlags,
        #[command(flatten)]
        common: CommonFlags,
    },
    /// Take snapshots on a schedule and prune them, beside any snapshot controller
    Operator {
        #[command(flatten)]
        common: CommonFlags,
    },
    /// Convert group snapshot contents between API versions, for the API server
    Webhook {
        #[command(flatten)]
        webhook: WebhookFlags,
        #[command(flatten)]
        basic: BasicFlags,
    },
    /// Compare the snapshots on the storage with the cluster's contents, and change neither
    #[command(
        after_help = "Run it in the driver's pod. It exits with 1 on a finding, and with 2 if it cannot check everything."
    )]
    Audit(AuditFlags),
    /// Print the six CustomResourceDefinitions of the snapshot API
    Crds {
        /// Print those of `snapwarden operator` instead
        #[arg(long)]
        operator: bool,
    },
}

#[derive(Args, Clone)]
pub struct AuditFlags {
    /// Also report the snapshots of volumes that this cluster does not have, such as deleted ones
    #[arg(long)]
    pub all: bool,
    /// Print for a program to read
    #[arg(short, long, value_name = "FORMAT", value_parser = ["text", "json"], default_value = "text")]
    pub output: String,
    /// The driver's socket: an absolute path or a unix:// address
    #[arg(long, value_name = "SOCKET", default_value = "/run/csi/socket", value_parser = socket)]
    pub csi_address: PathBuf,
    /// The deadline of one CSI call
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = values::period)]
    pub timeout: Duration,
    /// Check only the contents of the node in $NODE_NAME
    #[arg(long)]
    pub node_deployment: bool,
    /// The kubeconfig file, outside a cluster
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<String>,
}

#[derive(Args)]
#[command(next_help_heading = "Driver")]
pub struct DriverFlags {
    /// The driver's socket: an absolute path or a unix:// address
    #[arg(long, value_name = "SOCKET", default_value = "/run/csi/socket", value_parser = socket)]
    pub csi_address: PathBuf,
    /// The deadline of one CSI call
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = values::period)]
    pub timeout: Duration,
    /// Refuse a driver older than this, at start-up and whenever it restarts
    #[arg(long, value_name = "VERSION")]
    pub min_driver_version: Option<Version>,
    /// Give up on a snapshot once the driver has refused it this often in a row; 0 never does
    #[arg(long, value_name = "N", default_value = "0", value_parser = values::count)]
    pub max_create_attempts: u32,
    /// How long a deletion tries to learn what a create call has made while the driver keeps refusing; 0 is no limit
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = values::duration)]
    pub settle_timeout: Duration,
    /// What the names of snapshots on the storage start with
    #[arg(long, value_name = "PREFIX", default_value = "snapshot", value_parser = prefix)]
    pub snapshot_name_prefix: String,
    /// How many hex digits of the uid follow that prefix, from 1 to 32; -1 keeps the whole uid
    #[arg(long, value_name = "N", default_value = "-1", value_parser = uid_length)]
    pub snapshot_name_uuid_length: i64,
    /// What the names of group snapshots on the storage start with
    #[arg(long, value_name = "PREFIX", default_value = "groupsnapshot", value_parser = prefix)]
    pub groupsnapshot_name_prefix: String,
    /// How many hex digits of the uid follow that prefix, from 1 to 32; -1 keeps the whole uid
    #[arg(long, value_name = "N", default_value = "-1", value_parser = uid_length)]
    pub groupsnapshot_name_uuid_length: i64,
    /// Add the names of the Kubernetes objects to the parameters of each create call
    #[arg(long)]
    pub extra_create_metadata: bool,
    /// Serve only the volumes of the node in $NODE_NAME
    #[arg(long)]
    pub node_deployment: bool,
    /// LeaseLabels that the leader puts on the Lease; may be repeated
    #[arg(long, value_name = "KEY:VALUE,...", value_parser = labels, help_heading = "Leader election")]
    pub leader_election_labels: Vec<Pairs<String>>,
    /// An older name for --http-endpoint
    #[arg(long, value_name = "[HOST]:PORT", help_heading = "HTTP")]
    pub metrics_address: Option<Endpoint>,
}

#[derive(Args)]
#[command(next_help_heading = "Binding")]
pub struct BindingFlags {
    /// Label each content with a node that can reach its volume, for drivers that run on every node
    #[arg(long)]
    pub enable_distributed_snapshotting: bool,
    /// Record each source's volume mode, so that a restore cannot change it unless allowed to [default: true]
    #[arg(long, default_value = "true")]
    pub prevent_volume_mode_conversion: bool,
    /// How long `controller` waits for the CRDs at start-up; `standalone` waits without limit
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = values::duration)]
    pub retry_crd_interval_max: Duration,
}

#[derive(Args)]
#[command(next_help_heading = "Restore drills")]
pub struct DrillFlags {
    /// On request, test a snapshot by making a scratch volume from it
    #[arg(long)]
    pub restore_drills: bool,
    /// How many drills may run at once
    #[arg(long, value_name = "N", default_value = "2", value_parser = values::positive)]
    pub drill_concurrency: NonZeroU32,
    /// The largest scratch volume that a drill may ask for, such as 500Gi; 0 sets no limit
    #[arg(long, value_name = "SIZE", default_value = "0", value_parser = values::bytes)]
    pub drill_max_size: i64,
    /// How long a drill waits for a CreateVolume that keeps answering ABORTED or timing out
    #[arg(long, value_name = "DURATION", default_value = "6h", value_parser = values::period)]
    pub drill_timeout: Duration,
}

#[derive(Args)]
#[command(next_help_heading = "Work")]
pub struct CommonFlags {
    /// A YAML file of settings that win over flags, reloaded when it changes and on SIGHUP
    #[arg(long, value_name = "FILE")]
    pub config: Option<String>,
    /// How many CSI calls may be in flight [default: 64], or for `controller` and `operator` API requests [default: 32]
    #[arg(long, value_name = "N", value_parser = values::positive)]
    pub worker_threads: Option<NonZeroU32>,
    /// The pause after a first failure; it doubles with each further one
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = values::period)]
    pub retry_interval_start: Duration,
    /// The longest pause between retries
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = values::period)]
    pub retry_interval_max: Duration,
    /// How often every object is looked at again although nothing has changed; 0 is never
    #[arg(long, value_name = "DURATION", default_value = "15m", value_parser = values::duration)]
    pub resync_period: Duration,
    /// CSIVolumeGroupSnapshot [default: true] and ReleaseLeaderElectionOnExit [default: false]; may be repeated
    #[arg(long, value_name = "NAME=BOOL,...", value_parser = |text: &str| values::pairs(text, '=', values::boolean))]
    pub feature_gates: Vec<Pairs<bool>>,
    #[command(flatten)]
    pub api: ApiFlags,
    #[command(flatten)]
    pub election: ElectionFlags,
    #[command(flatten)]
    pub http: HttpFlags,
    #[command(flatten)]
    pub basic: BasicFlags,
}

#[derive(Args)]
#[command(next_help_heading = "API server")]
pub struct ApiFlags {
    /// The kubeconfig to use outside a cluster; $KUBECONFIG is not read
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<String>,
    /// Requests per second, for each of core kinds, snapshot kinds, events and Leases; 0 sets no limit
    #[arg(long, value_name = "RATE", default_value = "0", value_parser = rate)]
    pub kube_api_qps: f64,
    /// How many requests may go ahead of that rate
    #[arg(long, value_name = "N", default_value = "10", value_parser = values::count)]
    pub kube_api_burst: u32,
}

#[derive(Args)]
#[command(next_help_heading = "Leader election")]
pub struct ElectionFlags {
    /// Work only while holding a Lease, so that several replicas can run
    #[arg(long)]
    pub leader_election: bool,
    /// Where the Lease is [default: $POD_NAMESPACE, or else the pod's own]
    #[arg(long, value_name = "NAMESPACE")]
    pub leader_election_namespace: Option<String>,
    /// How long a standby waits for a silent leader
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = values::duration)]
    pub leader_election_lease_duration: Duration,
    /// How long a leader tries to renew before it exits
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = values::duration)]
    pub leader_election_renew_deadline: Duration,
    /// How often the Lease is renewed or tried for
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = values::duration)]
    pub leader_election_retry_period: Duration,
}

#[derive(Args)]
#[command(next_help_heading = "HTTP")]
pub struct HttpFlags {
    /// Where to serve metrics, /healthz and /readyz, such as :8080 [default: nowhere]
    #[arg(long, value_name = "[HOST]:PORT")]
    pub http_endpoint: Option<Endpoint>,
    /// The path of the metrics
    #[arg(long, value_name = "PATH", default_value = "/metrics", value_parser = url_path)]
    pub metrics_path: String,
}

#[derive(Args)]
#[command(next_help_heading = "Webhook")]
pub struct WebhookFlags {
    /// The certificate chain in PEM, reloaded when it changes (required)
    #[arg(long, value_name = "FILE")]
    pub tls_cert_file: Option<String>,
    /// Its private key in PEM (required)
    #[arg(long, value_name = "FILE")]
    pub tls_private_key_file: Option<String>,
    /// The HTTPS port, on all interfaces
    #[arg(long, value_name = "PORT", default_value = "443")]
    pub port: u16,
}

#[derive(Args)]
#[command(next_help_heading = "Logging")]
pub struct BasicFlags {
    /// Verbosity: 4 adds each step, and 5 each CSI call
    #[arg(long, value_name = "N", default_value = "0", value_parser = values::count)]
    pub v: u32,
    /// Verbosity by source file, named without .rs; a name may end in *
    #[arg(long, value_name = "FILE=N,...", value_parser = |text: &str| values::pairs(text, '=', values::count))]
    pub vmodule: Vec<Pairs<u32>>,
    /// text or json
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    pub logging_format: String,
    /// In text format, write all but warnings and errors to stdout
    #[arg(long)]
    pub log_text_split_stream: bool,
    /// In JSON format, write all but warnings and errors to stdout
    #[arg(long)]
    pub log_json_split_stream: bool,
    /// Print the version and exit
    #[arg(long, help_heading = None)]
    pub version: bool,

    // Accepted for the sake of existing manifests. Logs are not buffered, and there is one thread.
    #[arg(long, hide = true, value_parser = values::duration)]
    log_flush_frequency: Option<Duration>,
    #[arg(long, hide = true, value_parser = values::bytes)]
    log_text_info_buffer_size: Option<i64>,
    #[arg(long, hide = true, value_parser = values::bytes)]
    log_json_info_buffer_size: Option<i64>,
    #[arg(long, hide = true)]
    automaxprocs: bool,
}

type Pairs<T> = Vec<(String, T)>;

fn socket(text: &str) -> Parsed<PathBuf> {
    let path = PathBuf::from(text.strip_prefix("unix://").or(text.strip_prefix("unix:")).unwrap_or(text));
    if path.is_absolute() { Ok(path) } else { Err("expected /path/to/socket or unix:///path/to/socket".into()) }
}

fn prefix(text: &str) -> Parsed<String> {
    if text.is_empty() || text.contains(char::is_control) {
        return Err("expected some text, without control characters".into());
    }
    Ok(text.into())
}

/// No digits at all would give every snapshot the same name.
fn uid_length(text: &str) -> Parsed<i64> {
    match values::integer(text)? {
        length @ (-1 | 1..=32) => Ok(length),
        _ => Err("expected -1, or a number from 1 to 32".into()),
    }
}

fn labels(text: &str) -> Parsed<Pairs<String>> {
    values::pairs(text, ':', |value| Ok(value.into()))
}

/// A rate below zero is client-go's way to ask for no limit.
fn rate(text: &str) -> Parsed<f64> {
    let rate = text.parse().ok().filter(|rate| *rate <= 0.0 || (0.01..=1e9).contains(rate));
    rate.ok_or("expected 0, or a number from 0.01 to 1e9".into())
}

fn url_path(text: &str) -> Parsed<String> {
    if text.starts_with('/') { Ok(text.into()) } else { Err("expected a path that starts with /".into()) }
}
