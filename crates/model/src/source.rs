//! The source record, which describes a PVC when its snapshot was taken, so that a restore does not need that PVC.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::pvc_metadata::PvcMetadata;
use super::{Parameters, Str};

/// The value of [`super::keys::SOURCE`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SourceRecord {
    #[serde(rename = "claim")]
    pub pvc: Str,
    /// Tells that PVC from a later one of the same name.
    #[serde(rename = "claimUid", skip_serializing_if = "Option::is_none")]
    pub pvc_uid: Option<Str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage_class: Option<Str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub volume_attributes_class: Option<Str>,
    pub access_modes: Vec<Str>,
    /// `Filesystem` or `Block`.
    pub volume_mode: Str,
    /// Its capacity, as a Kubernetes quantity.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<Str>,
    /// What it asked for, which a driver may have rounded up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<Str>,
    #[serde(flatten)]
    pub metadata: PvcMetadata,
    /// Only on the content, which tenants can neither read nor edit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub volume: Option<VolumeRecord>,
}

/// The part of the record that comes from the PersistentVolume.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VolumeRecord {
    pub name: Str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fs_type: Option<Str>,
    #[serde(skip_serializing_if = "MountOptions::is_empty")]
    pub mount_options: MountOptions,
    /// The topologies from which the volume was accessible.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub topology: Vec<Parameters>,
}

/// Mount options can hold credentials, so printing them shows only how many there are.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct MountOptions(pub Vec<String>);

impl MountOptions {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl fmt::Debug for MountOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<{} mount options>", self.0.len())
    }
}

/// A source record as JSON text. Few are ever read, and text takes the least memory.
#[derive(Clone, PartialEq, Eq)]
pub struct StoredSource(pub Str);

impl StoredSource {
    /// `None` if the text does not parse.
    pub fn read(&self) -> Option<SourceRecord> {
        serde_json::from_str(&self.0).ok()
    }

    /// Likewise for the part that names the PVC and the PV, which is several times as quick to read.
    pub fn read_origin(&self) -> Option<RecordedOrigin> {
        serde_json::from_str(&self.0).ok()
    }
}

/// The fields of a [`SourceRecord`] that say where the snapshot was cut.
#[derive(Default, Deserialize)]
pub struct RecordedOrigin {
    #[serde(rename = "claimUid")]
    pub pvc_uid: Option<Str>,
    pub volume: Option<VolumeRecord>,
}

impl fmt::Debug for StoredSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.read().fmt(f)
    }
}
