//! Asks the driver on a new connection for its name and capabilities, and checks that we can work with it.

use std::time::Duration;

use snapwarden_model::Str;
use snapwarden_model::call::DriverInfo;
use tonic::{Code, Status};

use super::exchange::{Exchange, Method};
use super::proto::controller_service_capability::rpc::Type as Rpc;
use super::proto::group_controller_service_capability::rpc::Type as GroupRpc;
use super::proto::plugin_capability::service::Type as Service;
use super::transport::Transport;
use super::{Metrics, Version, classify, proto, redact};

/// The driver's name in the metrics until GetPluginInfo has answered.
const UNKNOWN_DRIVER: &str = "unknown-driver";

/// CSI allows a name 63 bytes. This is the longer limit of a name in Kubernetes.
const MAX_NAME_BYTES: usize = 253;

/// A reason to refuse a driver that waiting will not cure.
#[derive(Debug, thiserror::Error)]
pub enum Incompatible {
    #[error("the CSI driver calls itself {0:?}, which is not a driver's name")]
    Nameless(Str),
    #[error("CSI driver {0} cannot take snapshots: it lacks the capability CREATE_DELETE_SNAPSHOT")]
    NoSnapshots(Str),
    #[error("CSI driver {name} has version {found}, but --min-driver-version is {minimum}")]
    TooOld { name: Str, found: Str, minimum: Version },
    #[error("CSI driver {name} reports {found:?}, which is no version, but --min-driver-version is {minimum}")]
    Unversioned { name: Str, found: Str, minimum: Version },
    #[error("the socket of CSI driver {was} is now served by {now}")]
    Replaced { was: Str, now: Str },
}

/// The driver's answers to the handshake.
pub struct Handshake {
    pub info: DriverInfo,
    takes_snapshots: bool,
}

/// Asks the driver about itself. The error says why it is not ready yet.
pub async fn perform(transport: &Transport, metrics: &Metrics, timeout: Duration) -> Result<Handshake, String> {
    let exchange = Exchange::new(transport, metrics, UNKNOWN_DRIVER, timeout);
    let plugin = ask(&exchange, proto::GetPluginInfoRequest {}).await?;
    let (name, version) = (redact::shorten(plugin.name), redact::shorten(plugin.vendor_version));

    let exchange = Exchange::new(transport, metrics, if is_name(&name) { &name } else { UNKNOWN_DRIVER }, timeout);
    if ask(&exchange, proto::ProbeRequest {}).await?.ready == Some(false) {
        return Err("it says that it is not ready".into());
    }
    let services = ask(&exchange, proto::GetPluginCapabilitiesRequest {}).await?.capabilities;
    let services: Vec<_> = services.iter().filter_map(|c| Some(c.service?.r#type())).collect();
    let rpcs = ask(&exchange, proto::ControllerGetCapabilitiesRequest {}).await?.capabilities;
    let rpcs: Vec<_> = rpcs.iter().filter_map(|c| Some(c.rpc?.r#type())).collect();
    // Some drivers serve groups without advertising the service, so all are asked. Only those that do must answer.
    let group_rpcs = match ask(&exchange, proto::GroupControllerGetCapabilitiesRequest {}).await {
        Ok(response) => response.capabilities,
        Err(reason) if services.contains(&Service::GroupControllerService) => return Err(reason),
        Err(_) => Vec::new(),
    };
    let group_rpcs: Vec<_> = group_rpcs.iter().filter_map(|c| Some(c.rpc?.r#type())).collect();

    let info = DriverInfo {
        name: name.as_str().into(),
        version: version.into(),
        lists_snapshots: rpcs.contains(&Rpc::ListSnapshots),
        supports_groups: group_rpcs.contains(&GroupRpc::CreateDeleteGetVolumeGroupSnapshot),
        creates_volumes: rpcs.contains(&Rpc::CreateDeleteVolume),
        has_topology: services.contains(&Service::VolumeAccessibilityConstraints),
        counts_writers: rpcs.contains(&Rpc::SingleNodeMultiWriter),
    };
    Ok(Handshake { info, takes_snapshots: rpcs.contains(&Rpc::CreateDeleteSnapshot) })
}

/// A method that the driver lacks counts as an empty answer.
async fn ask<M: Method>(exchange: &Exchange<'_>, request: M) -> Result<M::Response, String> {
    exchange.send(request).await.or_else(|status: Status| {
        if status.code() == Code::Unimplemented {
            return Ok(M::Response::default());
        }
        let failure = classify(&status);
        Err(format!("{} failed with {}: {}", M::PATH, failure.code, redact::shorten(failure.message)))
    })
}

/// `earlier` is the driver that this process has served so far.
pub fn check(answers: &Handshake, earlier: Option<&DriverInfo>, minimum: Option<&Version>) -> Result<(), Incompatible> {
    let name = answers.info.name.clone();
    if !is_name(&name) {
        return Err(Incompatible::Nameless(name));
    }
    if let Some(earlier) = earlier.filter(|earlier| earlier.name != name) {
        return Err(Incompatible::Replaced { was: earlier.name.clone(), now: name });
    }
    if let Some(minimum) = minimum.cloned() {
        let found = answers.info.version.clone();
        match found.parse::<Version>() {
            Ok(version) if version.is_older_than(&minimum) => {
                return Err(Incompatible::TooOld { name, found, minimum });
            }
            Ok(_) => {}
            Err(_) => return Err(Incompatible::Unversioned { name, found, minimum }),
        }
    }
    if !answers.takes_snapshots {
        return Err(Incompatible::NoSnapshots(name));
    }
    Ok(())
}

/// This is laxer than CSI's rule, which some real drivers break, but keeps a name safe in a metric's label.
fn is_name(name: &str) -> bool {
    (1..=MAX_NAME_BYTES).contains(&name.len()) && name.bytes().all(|b| b.is_ascii_graphic() && !b"\"\\".contains(&b))
}
