//! The calls on volumes, and the habits that real drivers have with them.
//!
//! Two parameters work as in the NFS driver, in any letter case. `subDir` is the volume's folder, even if that is
//! another volume's: CreateVolume restores over it, and DeleteVolume removes it. With `onDelete: retain` or `archive`,
//! DeleteVolume succeeds and keeps the volume. An error after the volume is made, as in NFS's `INTERNAL` or CephFS's long
//! `ABORTED`, is a [`Fault`](super::Fault) with `after_work`.

use tonic::{Result, Status};

use super::State;
use super::services::{offered, required};
use super::storage::{Parameters, name_taken};
use crate::csi::validate_volume_capabilities_response::Confirmed;
use crate::csi::*;

pub(super) const DEFAULT_SIZE: i64 = 1 << 30;

/// How ValidateVolumeCapabilities answers for a sound volume.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Validation {
    Faithful,
    /// Cinder and DigitalOcean confirm the access mode alone.
    NoAccessType,
    /// Synology answers with an empty message.
    Empty,
    /// Ceph RBD confirms no other access mode.
    OnlySingleNodeWriter,
    /// GCE PD confirms nothing for a request that carries secrets, and quotes them.
    RefusesSecrets,
}

impl State {
    pub(super) fn create_volume(&mut self, request: &CreateVolumeRequest) -> Result<CreateVolumeResponse> {
        offered(self.settings.volumes)?;
        required("name", request.name.is_empty())?;
        check_capabilities(&request.volume_capabilities)?;
        let is_pvc = |(_, uid): (&str, &str)| uid.starts_with(|digit: char| digit.is_ascii_hexdigit());
        if self.settings.needs_pvc_names && !request.name.split_once("pvc-").is_some_and(is_pvc) {
            return Err(Status::invalid_argument("the name is not that of a PVC's volume"));
        }
        let range = request.capacity_range.unwrap_or_default();
        required("a bound in capacity_range", request.capacity_range == Some(CapacityRange::default()))?;
        if request.accessibility_requirements.is_some() && !self.settings.topology {
            return Err(Status::invalid_argument("this driver takes no accessibility_requirements"));
        }
        if let Some((id, parameters)) = self.storage.names.get(&request.name)
            && let Some(volume) = self.storage.volumes.get(id)
        {
            let same = volume.content_source == request.volume_content_source && *parameters == request.parameters;
            if !same || !is_in_range(range, volume.capacity_bytes) {
                return Err(name_taken(&request.name));
            }
            return Ok(CreateVolumeResponse { volume: Some(volume.clone()) });
        }

        let capacity_bytes = size(range, self.source_size(request)?)?;
        let wanted = request.accessibility_requirements.iter();
        let places = wanted.flat_map(|wanted| wanted.preferred.iter().chain(&wanted.requisite));
        let volume = Volume {
            capacity_bytes,
            volume_id: match parameter(&request.parameters, "subDir") {
                Some(folder) => format!("{folder}#{}", request.name),
                None => self.storage.new_id("vol"),
            },
            volume_context: [("name".into(), request.name.clone())].into(),
            content_source: request.volume_content_source.clone(),
            accessible_topology: places.take(1).cloned().collect(),
        };
        self.storage.add_volume(volume.clone())?;
        self.storage.names.insert(request.name.clone(), (volume.volume_id.clone(), request.parameters.clone()));
        Ok(CreateVolumeResponse { volume: Some(volume) })
    }

    fn source_size(&self, request: &CreateVolumeRequest) -> Result<Option<i64>> {
        let Some(source) = &request.volume_content_source else { return Ok(None) };
        let id = &source.snapshot.as_ref().ok_or_else(|| Status::invalid_argument("unsupported source"))?.snapshot_id;
        match self.storage.snapshots.get(id) {
            None => Err(Status::not_found(format!("snapshot {id} does not exist"))),
            Some(snapshot) if !snapshot.ready_to_use => Err(Status::unavailable(format!("snapshot {id} is not ready"))),
            Some(snapshot) => Ok(Some(snapshot.size_bytes)),
        }
    }

    pub(super) fn validate(
        &mut self,
        request: &ValidateVolumeCapabilitiesRequest,
    ) -> Result<ValidateVolumeCapabilitiesResponse> {
        required("volume_id", request.volume_id.is_empty())?;
        check_capabilities(&request.volume_capabilities)?;
        if self.storage.volume(&request.volume_id)?.volume_context != request.volume_context {
            let message = "volume_context is not the one that CreateVolume returned".into();
            return Ok(ValidateVolumeCapabilitiesResponse { confirmed: None, message });
        }
        let mut volume_capabilities = request.volume_capabilities.clone();
        let single_writer = volume_capability::access_mode::Mode::SingleNodeWriter;
        let is_shared = volume_capabilities.iter().any(|it| it.access_mode.unwrap_or_default().mode() != single_writer);
        match self.settings.validation {
            Validation::NoAccessType => volume_capabilities.iter_mut().for_each(|each| each.access_type = None),
            Validation::Empty => return Ok(ValidateVolumeCapabilitiesResponse::default()),
            Validation::OnlySingleNodeWriter if is_shared => return Ok(ValidateVolumeCapabilitiesResponse::default()),
            Validation::RefusesSecrets if !request.secrets.is_empty() => {
                let message = format!("secrets are not supported: {:?}", request.secrets);
                return Ok(ValidateVolumeCapabilitiesResponse { confirmed: None, message });
            }
            Validation::Faithful | Validation::OnlySingleNodeWriter | Validation::RefusesSecrets => {}
        }
        let confirmed = Confirmed {
            volume_context: request.volume_context.clone(),
            volume_capabilities,
            parameters: request.parameters.clone(),
        };
        Ok(ValidateVolumeCapabilitiesResponse { confirmed: Some(confirmed), message: String::new() })
    }

    pub(super) fn delete_volume(&mut self, request: &DeleteVolumeRequest) -> Result<DeleteVolumeResponse> {
        offered(self.settings.volumes)?;
        required("volume_id", request.volume_id.is_empty())?;
        let made_with = self.storage.names.values().find(|(id, _)| *id == request.volume_id);
        let policy = made_with.and_then(|(_, parameters)| parameter(parameters, "onDelete"));
        if policy.is_none_or(|policy| policy.eq_ignore_ascii_case("delete")) {
            self.storage.remove_volume(&request.volume_id)?;
        }
        Ok(DeleteVolumeResponse {})
    }
}

fn parameter<'p>(parameters: &'p Parameters, name: &str) -> Option<&'p String> {
    parameters.iter().find(|(key, value)| key.eq_ignore_ascii_case(name) && !value.is_empty()).map(|(_, value)| value)
}

fn check_capabilities(capabilities: &[VolumeCapability]) -> Result<()> {
    required("volume_capabilities", capabilities.is_empty())?;
    required("access_type", capabilities.iter().any(|each| each.access_type.is_none()))?;
    required("access_mode", capabilities.iter().any(|each| each.access_mode.unwrap_or_default().mode == 0))
}

fn is_in_range(range: CapacityRange, bytes: i64) -> bool {
    bytes >= range.required_bytes && (range.limit_bytes == 0 || bytes <= range.limit_bytes)
}

fn size(range: CapacityRange, source: Option<i64>) -> Result<i64> {
    let bytes = match (range.required_bytes, range.limit_bytes) {
        (0, 0) => source.unwrap_or(DEFAULT_SIZE),
        (0, limit) => source.unwrap_or(limit),
        (required, _) => required,
    };
    let least = source.unwrap_or(1);
    if bytes < least || !is_in_range(range, bytes) {
        return Err(Status::out_of_range(format!("{range:?} does not suit a volume of at least {least} bytes")));
    }
    Ok(bytes)
}
