//! Turns a [`Call`] into gRPC requests.

use std::error::Error;

use secrecy::ExposeSecret;
use snapwarden_model::call::{
    Access, AccessMode, Call, Capability, DriverInfo, Failure, Outcome, Reply, Secrets, SnapshotIds, VolumeRequest,
};
use snapwarden_model::handle::is_respelling;
use snapwarden_model::{Family, Parameters, Str};
use tonic::{Code, Status};

use super::exchange::Exchange;
use super::proto::volume_capability::access_mode::Mode;
use super::proto::volume_capability::{self, AccessType};
use super::{classify, list, proto, reply};

/// How far a list is followed for a driver that ignores the filter by id.
const MAX_PAGES: usize = 100;

pub async fn perform(exchange: &Exchange<'_>, driver: &DriverInfo, call: &Call, secrets: &Secrets) -> Outcome {
    let attempt = async |call: &Call| match send(exchange, call, expose(secrets)).await {
        Err(status) if matches!(call, Call::ListSnapshots(_)) && is_not_found(&status) => Ok(Ok(Reply::Missing)),
        result => result,
    };
    match (attempt(call).await, call) {
        (Ok(outcome), _) => outcome,
        // CSI wants OK for an unknown id. Some drivers return NOT_FOUND, but others return it for an offline pool.
        (Err(status), Call::DeleteSnapshot(stored)) if is_not_found(&status) && driver.can_list(stored.family) => {
            match attempt(&Call::ListSnapshots(stored.clone())).await {
                Ok(Ok(Reply::Missing)) => Ok(Reply::Deleted),
                _ => Err(classify(&status)),
            }
        }
        (Err(status), Call::DeleteVolume { .. }) if is_not_found(&status) => Ok(Reply::Deleted),
        (Err(status), _) => Err(classify(&status)),
    }
}

/// The data of a Secret as a request carries it.
pub fn expose(secrets: &Secrets) -> Parameters {
    secrets.iter().map(|(key, value)| (key.clone(), value.expose_secret().to_owned())).collect()
}

fn is_not_found(status: &Status) -> bool {
    status.code() == Code::NotFound && status.source().is_none()
}

async fn send(exchange: &Exchange<'_>, call: &Call, secrets: Parameters) -> Result<Outcome, Status> {
    Ok(match call {
        Call::CreateSnapshot { family: Family::Single, name, volumes, parameters } => {
            let request = proto::CreateSnapshotRequest {
                name: name.clone(),
                source_volume_id: volumes.first().map(Str::to_string).unwrap_or_default(),
                parameters: parameters.clone(),
                secrets,
            };
            reply::snapshot(exchange.send(request).await?.snapshot).map(Reply::Snapshot)
        }
        Call::CreateSnapshot { family: Family::Group, name, volumes, parameters } => {
            let request = proto::CreateVolumeGroupSnapshotRequest {
                name: name.clone(),
                source_volume_ids: strings(volumes),
                parameters: parameters.clone(),
                secrets,
            };
            reply::group(exchange.send(request).await?.group_snapshot).map(Reply::Snapshot)
        }
        Call::ListSnapshots(SnapshotIds { family: Family::Single, handle, .. }) => {
            find(exchange, handle, secrets).await?
        }
        Call::ListSnapshots(SnapshotIds { family: Family::Group, handle, members }) => {
            let request = proto::GetVolumeGroupSnapshotRequest {
                group_snapshot_id: handle.to_string(),
                snapshot_ids: strings(members),
                secrets,
            };
            match reply::group(exchange.send(request).await?.group_snapshot) {
                Ok(found) if !is_respelling(&found.handle, handle, "") => {
                    Err(Failure::malformed(format!("asked for group {handle}, the driver described {}", found.handle)))
                }
                other => other.map(Reply::Snapshot),
            }
        }
        Call::ListSnapshotsOfVolumes(volumes) => list::of_volumes(exchange, volumes, secrets).await.map(Reply::Listed),
        Call::DeleteSnapshot(SnapshotIds { family: Family::Single, handle, .. }) => {
            exchange.send(proto::DeleteSnapshotRequest { snapshot_id: handle.to_string(), secrets }).await?;
            Ok(Reply::Deleted)
        }
        Call::DeleteSnapshot(SnapshotIds { family: Family::Group, handle, members }) => {
            let request = proto::DeleteVolumeGroupSnapshotRequest {
                group_snapshot_id: handle.to_string(),
                snapshot_ids: strings(members),
                secrets,
            };
            exchange.send(request).await?;
            Ok(Reply::Deleted)
        }
        Call::CreateVolume { request, capabilities } => {
            reply::volume(exchange.send(create_volume(request, capabilities, secrets)).await?.volume).map(Reply::Volume)
        }
        Call::ValidateVolumeCapabilities { volume, context, parameters, capabilities } => {
            let request = proto::ValidateVolumeCapabilitiesRequest {
                volume_id: volume.to_string(),
                volume_context: context.clone(),
                volume_capabilities: capabilities.iter().map(capability).collect(),
                parameters: parameters.clone(),
                secrets,
            };
            Ok(reply::validated(exchange.send(request).await?))
        }
        Call::DeleteVolume { volume } => {
            exchange.send(proto::DeleteVolumeRequest { volume_id: volume.to_string(), secrets }).await?;
            Ok(Reply::Deleted)
        }
    })
}

async fn find(exchange: &Exchange<'_>, handle: &str, secrets: Parameters) -> Result<Outcome, Status> {
    let mut request = proto::ListSnapshotsRequest { snapshot_id: handle.to_owned(), secrets, ..Default::default() };
    for _ in 0..MAX_PAGES {
        let page = exchange.send(request.clone()).await?;
        // Among the entries of a driver that ignores the filter, only the very same id counts.
        let is_only = page.entries.len() == 1 && request.starting_token.is_empty() && page.next_token.is_empty();
        let found = page.entries.into_iter().filter_map(|entry| entry.snapshot).find(|it| {
            it.snapshot_id == handle || (is_only && is_respelling(&it.snapshot_id, handle, &it.source_volume_id))
        });
        if found.is_some() {
            return Ok(reply::snapshot(found).map(Reply::Snapshot));
        }
        if page.next_token.is_empty() {
            return Ok(Ok(Reply::Missing));
        }
        request.starting_token = page.next_token;
    }
    Ok(Err(Failure::malformed(format!("asked for snapshot {handle}, the driver listed {MAX_PAGES} pages of others"))))
}

fn create_volume(
    request: &VolumeRequest,
    capabilities: &[Capability],
    secrets: Parameters,
) -> proto::CreateVolumeRequest {
    let topology: Vec<_> = request.topology.iter().map(|place| proto::Topology { segments: place.clone() }).collect();
    proto::CreateVolumeRequest {
        name: request.name.clone(),
        capacity_range: request.min_bytes.or(request.max_bytes).map(|_| proto::CapacityRange {
            required_bytes: request.min_bytes.unwrap_or(0),
            limit_bytes: request.max_bytes.unwrap_or(0),
        }),
        volume_capabilities: capabilities.iter().map(capability).collect(),
        parameters: request.parameters.clone(),
        secrets,
        volume_content_source: Some(proto::VolumeContentSource {
            snapshot: Some(proto::volume_content_source::SnapshotSource { snapshot_id: request.snapshot.to_string() }),
        }),
        accessibility_requirements: (!topology.is_empty())
            .then(|| proto::TopologyRequirement { requisite: topology.clone(), preferred: topology }),
    }
}

pub(super) fn capability(capability: &Capability) -> proto::VolumeCapability {
    let access = match &capability.access {
        Access::Block => AccessType::Block(volume_capability::BlockVolume {}),
        Access::Mount { fs_type, options } => AccessType::Mount(volume_capability::MountVolume {
            fs_type: fs_type.to_string(),
            mount_flags: options.0.clone(),
        }),
    };
    let mode = match capability.mode {
        AccessMode::SingleNodeWriter => Mode::SingleNodeWriter,
        AccessMode::SingleNodeSingleWriter => Mode::SingleNodeSingleWriter,
        AccessMode::SingleNodeMultiWriter => Mode::SingleNodeMultiWriter,
        AccessMode::MultiNodeReaderOnly => Mode::MultiNodeReaderOnly,
        AccessMode::MultiNodeMultiWriter => Mode::MultiNodeMultiWriter,
    };
    proto::VolumeCapability {
        access_type: Some(access),
        access_mode: Some(volume_capability::AccessMode { mode: mode.into() }),
    }
}

fn strings(handles: &[Str]) -> Vec<String> {
    handles.iter().map(Str::to_string).collect()
}
