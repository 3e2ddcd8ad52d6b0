//! The calls that a CSI driver takes, and their replies, without gRPC's types. Secrets are passed separately.

use std::collections::BTreeMap;
use std::fmt;

use secrecy::SecretString;
use serde::{Deserialize, Serialize};

use super::source::MountOptions;
use super::{Family, Parameters, Str, Time, names};

/// The driver's name and capabilities.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DriverInfo {
    pub name: Str,
    pub version: Str,
    /// `LIST_SNAPSHOTS`.
    pub lists_snapshots: bool,
    /// `CREATE_DELETE_GET_VOLUME_GROUP_SNAPSHOT`.
    pub supports_groups: bool,
    /// `CREATE_DELETE_VOLUME`.
    pub creates_volumes: bool,
    /// `VOLUME_ACCESSIBILITY_CONSTRAINTS`.
    pub has_topology: bool,
    /// `SINGLE_NODE_MULTI_WRITER`.
    pub counts_writers: bool,
}

impl DriverInfo {
    /// Whether the driver supports [`Call::ListSnapshots`] for this family.
    pub fn can_list(&self, family: Family) -> bool {
        match family {
            Family::Single => self.lists_snapshots,
            Family::Group => self.supports_groups,
        }
    }
}

/// The namespace and name of a Secret.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SecretRef {
    pub namespace: Str,
    pub name: Str,
}

impl SecretRef {
    /// Whether a Secret could have this address. Only a valid one may go into a path.
    pub fn is_valid(&self) -> bool {
        names::is_label(&self.namespace) && names::is_subdomain(&self.name)
    }
}

impl fmt::Display for SecretRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Secret {}/{}", self.namespace.escape_debug(), self.name.escape_debug())
    }
}

/// The data of a Secret.
pub type Secrets = BTreeMap<String, SecretString>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Call {
    /// CreateSnapshot, with one volume, or CreateVolumeGroupSnapshot. Answered by [`Reply::Snapshot`].
    CreateSnapshot { family: Family, name: String, volumes: Vec<Str>, parameters: Parameters },
    /// ListSnapshots by id, or GetVolumeGroupSnapshot. Answered by [`Reply::Snapshot`] or [`Reply::Missing`].
    ListSnapshots(SnapshotIds),
    /// ListSnapshots by source volume, for each of these. Answered by [`Reply::Listed`].
    ListSnapshotsOfVolumes(Vec<Str>),
    /// DeleteSnapshot or DeleteVolumeGroupSnapshot. Answered by [`Reply::Deleted`].
    DeleteSnapshot(SnapshotIds),
    /// CreateVolume from a snapshot. Answered by [`Reply::Volume`].
    CreateVolume { request: VolumeRequest, capabilities: Vec<Capability> },
    /// ValidateVolumeCapabilities. Answered by [`Reply::Validated`].
    ValidateVolumeCapabilities {
        volume: Str,
        context: Parameters,
        parameters: Parameters,
        capabilities: Vec<Capability>,
    },
    /// DeleteVolume. Answered by [`Reply::Deleted`].
    DeleteVolume { volume: Str },
}

impl Call {
    /// The name of the gRPC method.
    pub fn method(&self) -> &'static str {
        match self {
            Call::CreateSnapshot { family: Family::Single, .. } => "CreateSnapshot",
            Call::CreateSnapshot { family: Family::Group, .. } => "CreateVolumeGroupSnapshot",
            Call::ListSnapshots(SnapshotIds { family: Family::Single, .. }) | Call::ListSnapshotsOfVolumes(_) => {
                "ListSnapshots"
            }
            Call::ListSnapshots(SnapshotIds { family: Family::Group, .. }) => "GetVolumeGroupSnapshot",
            Call::DeleteSnapshot(SnapshotIds { family: Family::Single, .. }) => "DeleteSnapshot",
            Call::DeleteSnapshot(SnapshotIds { family: Family::Group, .. }) => "DeleteVolumeGroupSnapshot",
            Call::CreateVolume { .. } => "CreateVolume",
            Call::ValidateVolumeCapabilities { .. } => "ValidateVolumeCapabilities",
            Call::DeleteVolume { .. } => "DeleteVolume",
        }
    }
}

/// A snapshot or a group on the storage.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SnapshotIds {
    pub family: Family,
    pub handle: Str,
    /// The handles of a group's members.
    pub members: Vec<Str>,
}

/// A CreateVolume call, apart from its capabilities.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct VolumeRequest {
    pub name: String,
    /// The handle of the snapshot to fill the volume from.
    pub snapshot: Str,
    pub min_bytes: Option<i64>,
    pub max_bytes: Option<i64>,
    pub parameters: Parameters,
    /// Sent as both the requisite and the preferred topology.
    pub topology: Vec<Parameters>,
}

/// A CSI `VolumeCapability`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Capability {
    pub access: Access,
    pub mode: AccessMode,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Access {
    Block,
    Mount { fs_type: Str, options: MountOptions },
}

/// The access modes of CSI that a Kubernetes access mode can stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum AccessMode {
    SingleNodeWriter,
    SingleNodeSingleWriter,
    SingleNodeMultiWriter,
    MultiNodeReaderOnly,
    MultiNodeMultiWriter,
}

/// How a call ended.
pub type Outcome = Result<Reply, Failure>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    Snapshot(CsiSnapshot),
    /// The storage has no snapshot with the handle that was asked for.
    Missing,
    /// All that the driver has listed, which may include the snapshots of other volumes.
    Listed(Vec<CsiSnapshot>),
    Deleted,
    Volume(ScratchVolume),
    /// `confirmed` has the capabilities that the driver confirmed, without any incomplete entry.
    Validated {
        confirmed: Option<Vec<Capability>>,
        message: String,
    },
}

/// A snapshot or a group as the driver describes it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CsiSnapshot {
    /// Never empty.
    pub handle: Str,
    /// The handle of the source volume. Empty for a group, and where the driver left it out.
    pub volume: Str,
    /// Fits into nanoseconds since 1970.
    pub created: Option<Time>,
    pub ready: bool,
    /// Above zero.
    pub size: Option<i64>,
    /// The handle of the group that this is a member of.
    pub group: Option<Str>,
    pub members: Vec<CsiSnapshot>,
}

/// A volume that CreateVolume returned.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ScratchVolume {
    /// Never empty.
    pub handle: Str,
    /// Above zero.
    pub bytes: Option<i64>,
    pub context: Parameters,
}

/// A call that did not succeed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    /// The gRPC code, as Go spells it.
    pub code: &'static str,
    /// The driver's message, or ours if it sent none. It is truncated, and the call's secrets are redacted.
    pub message: String,
    pub certainty: Certainty,
    /// Whether the same call is likely to succeed later.
    pub transient: bool,
    /// Whether the driver answered. It did not if the call timed out or the connection broke.
    pub answered: bool,
}

/// What a failed create says about the storage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Certainty {
    /// The call may have taken effect, or may yet.
    Unknown,
    /// This call has ended, but drivers are known to fail in this way after they have made the snapshot or volume.
    MayExist,
    /// This call made nothing. An earlier one may have.
    Refused,
    /// No call under this name has made anything.
    Settled,
}

impl Failure {
    /// The failure for an invalid reply. Its outcome is unknown, because the driver may have done the work.
    pub fn malformed(message: impl Into<String>) -> Failure {
        Failure { code: "OK", message: message.into(), certainty: Certainty::Unknown, transient: false, answered: true }
    }
}
