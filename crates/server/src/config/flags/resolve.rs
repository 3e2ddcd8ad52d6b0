//! Checks flags against each other, and sorts them by the part of the program that they are for.

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use snapwarden_engine as engine;
use snapwarden_model::Str;
use snapwarden_model::names::{self, Naming};
use snapwarden_plan::{Drills, Placement, Role};

use super::gates::Gates;
use super::table::{
    AuditFlags, BasicFlags, BindingFlags, CommonFlags, DrillFlags, DriverFlags, ElectionFlags, WebhookFlags,
};
use super::{DriverOptions, Environment, Options, Service};
use crate::admin::http;
use crate::config::Overrides;
use crate::exit::Exit;
use crate::{audit, client, election, logging, webhook};

pub fn logging(flags: &BasicFlags) -> Result<logging::Options, Exit> {
    let files = flags.vmodule.concat();
    let (format, split) = match flags.logging_format.as_str() {
        "text" => (logging::Format::Text, flags.log_text_split_stream),
        "json" if files.is_empty() => (logging::Format::Json, flags.log_json_split_stream),
        "json" => return Err(Exit::failure("--vmodule needs --logging-format=text")),
        other => return Err(Exit::failure(format!("--logging-format is {other:?}; expected text or json"))),
    };
    Ok(logging::Options { format, split, verbosity: flags.v, files })
}

pub fn webhook(flags: WebhookFlags) -> Result<Service, Exit> {
    let required = |flag, value| path(value).ok_or_else(|| Exit::setup(format!("{flag} is required")));
    Ok(Service::Webhook(webhook::Options {
        cert_file: required("--tls-cert-file", flags.tls_cert_file)?,
        key_file: required("--tls-private-key-file", flags.tls_private_key_file)?,
        port: flags.port,
    }))
}

pub fn audit(flags: AuditFlags, environment: Environment) -> Result<audit::Options, Exit> {
    Ok(audit::Options {
        socket: flags.csi_address,
        kubeconfig: path(flags.kubeconfig),
        timeout: flags.timeout,
        all: flags.all,
        node: flags.node_deployment.then(|| node_name(environment.node_name)).transpose()?,
        json: flags.output == "json",
    })
}

pub fn snapshots(
    common: CommonFlags,
    driver: Option<DriverFlags>,
    binding: Option<BindingFlags>,
    drills: Option<DrillFlags>,
    environment: Environment,
) -> Result<Service, Exit> {
    let role = match (&driver, &binding) {
        (Some(_), Some(_)) => Role::Standalone,
        (Some(_), None) => Role::Sidecar,
        (None, Some(_)) => Role::Controller,
        (None, None) => Role::Operator,
    };
    let gates = Gates::new(common.feature_gates.concat())?;
    let mut engine = engine::Config { groups: gates.groups, resync: common.resync_period, ..engine::Config::new(role) };
    let settings = &mut engine.settings;
    if let Some(binding) = &binding {
        settings.record_volume_mode = binding.prevent_volume_mode_conversion;
        if binding.enable_distributed_snapshotting {
            settings.placement = Placement::Distributed;
        }
    }
    if let Some(driver) = &driver {
        settings.snapshot_naming = naming(&driver.snapshot_name_prefix, driver.snapshot_name_uuid_length);
        settings.group_naming = naming(&driver.groupsnapshot_name_prefix, driver.groupsnapshot_name_uuid_length);
        settings.extra_metadata = driver.extra_create_metadata;
        if driver.node_deployment {
            settings.placement = node(&common.election, environment.node_name)?;
        }
    }
    settings.drills = drills.as_ref().filter(|flags| flags.restore_drills).map(|_| Drills::default());
    let overrides = Overrides {
        verbosity: None,
        timeout: driver.as_ref().map(|flags| flags.timeout),
        retry_start: Some(common.retry_interval_start),
        retry_max: Some(common.retry_interval_max),
        max_create_attempts: driver.as_ref().map(|flags| flags.max_create_attempts),
        settle_timeout: driver.as_ref().map(|flags| flags.settle_timeout),
        workers: common.worker_threads,
        drill_concurrency: drills.as_ref().map(|flags| flags.drill_concurrency),
        drill_max_bytes: drills.as_ref().map(|flags| flags.drill_max_size),
        drill_timeout: drills.as_ref().map(|flags| flags.drill_timeout),
    };

    let labels = driver.iter().flat_map(|flags| flags.leader_election_labels.concat()).collect();
    let endpoint =
        endpoint(common.http.http_endpoint, driver.as_ref().and_then(|flags| flags.metrics_address.clone()))?;
    let rate = (common.api.kube_api_qps > 0.0).then(|| client::Rate {
        period: Duration::from_secs_f64(common.api.kube_api_qps.recip()),
        burst: NonZeroU32::new(common.api.kube_api_burst).unwrap_or(NonZeroU32::MIN),
    });
    let crd_timeout = binding.filter(|_| role == Role::Controller).map(|flags| flags.retry_crd_interval_max);
    Ok(Service::Snapshots(Box::new(Options {
        engine: overrides.apply(engine),
        config_file: path(common.config),
        client: client::Options { kubeconfig: path(common.api.kubeconfig), rate },
        driver: driver.map(|flags| DriverOptions { socket: flags.csi_address, min_version: flags.min_driver_version }),
        crd_timeout: crd_timeout.map(|limit| limit.max(Duration::from_secs(1))),
        election: election(common.election, labels, &gates, environment.pod_namespace)?,
        http: endpoint.map(|endpoint| http::Options { endpoint, metrics_path: common.http.metrics_path }),
        unsupported_gates: gates.unsupported,
    })))
}

fn naming(prefix: &str, uid_length: i64) -> Naming {
    Naming { prefix: prefix.into(), uid_length: uid_length.try_into().ok() }
}

fn node(election: &ElectionFlags, name: Option<String>) -> Result<Placement, Exit> {
    if election.leader_election {
        return Err(Exit::failure("--node-deployment and --leader-election exclude each other: every node must work"));
    }
    node_name(name).map(Placement::Node)
}

fn node_name(name: Option<String>) -> Result<Str, Exit> {
    match given(name) {
        Some(name) if names::is_subdomain(&name) => Ok(name.into()),
        Some(name) => Err(Exit::setup(format!("--node-deployment: NODE_NAME is {name:?}, which no node is called"))),
        None => Err(Exit::setup("--node-deployment needs the node's name in the environment variable NODE_NAME")),
    }
}

fn endpoint(new: Option<http::Endpoint>, old: Option<http::Endpoint>) -> Result<Option<http::Endpoint>, Exit> {
    match [new, old].map(|endpoint| endpoint.filter(|endpoint| *endpoint != http::Endpoint::Nowhere)) {
        [Some(_), Some(_)] => Err(Exit::failure("--http-endpoint and --metrics-address exclude each other")),
        [new, old] => Ok(new.or(old)),
    }
}

fn election(
    flags: ElectionFlags,
    labels: election::LeaseLabels,
    gates: &Gates,
    pod_namespace: Option<String>,
) -> Result<Option<election::Options>, Exit> {
    if !flags.leader_election {
        return Ok(None);
    }
    let (lease, renew, retry) = (
        flags.leader_election_lease_duration,
        flags.leader_election_renew_deadline,
        flags.leader_election_retry_period,
    );
    if lease <= renew || renew <= retry * 6 / 5 || retry.is_zero() {
        return Err(Exit::usage(format!(
            "--leader-election-lease-duration ({lease:?}) must exceed --leader-election-renew-deadline ({renew:?}), \
             which must exceed 1.2 times --leader-election-retry-period ({retry:?}), which must exceed zero"
        )));
    }
    let namespace = given(flags.leader_election_namespace).or(given(pod_namespace));
    if let Some(namespace) = namespace.as_ref().filter(|namespace| !names::is_label(namespace)) {
        return Err(Exit::usage(format!(
            "--leader-election-namespace, or else POD_NAMESPACE, is {namespace:?}, which no namespace is called"
        )));
    }
    Ok(Some(election::Options { namespace, labels, lease, renew, retry, release: gates.release_lease }))
}

/// In Go an empty string is how a value is left unset, and charts rely on that.
fn given(value: Option<String>) -> Option<String> {
    value.filter(|value| !value.is_empty())
}

fn path(value: Option<String>) -> Option<PathBuf> {
    given(value).map(PathBuf::from)
}
