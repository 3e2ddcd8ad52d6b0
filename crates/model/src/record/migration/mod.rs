//! Volumes of Kubernetes' in-tree plugins, which a CSI driver serves after CSI migration.
//!
//! Such a PV keeps its in-tree source and never gets `spec.csi`. Each component works the volume handle out for itself,
//! in the formats that Kubernetes' csi-translation-lib defines.

#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{
    AWSElasticBlockStoreVolumeSource, AzureDiskVolumeSource, AzureFilePersistentVolumeSource,
    CinderPersistentVolumeSource, GCEPersistentDiskVolumeSource, PortworxVolumeSource, VsphereVirtualDiskVolumeSource,
};

use super::{CsiVolume, RawMeta, given};
use crate::selector::Selector;
use crate::{Key, Parameters, Str, keys};

/// The standard labels for a zone and for a region, each under its beta name and its present one.
const ZONE: [&str; 2] = ["failure-domain.beta.kubernetes.io/zone", "topology.kubernetes.io/zone"];
const REGION: [&str; 2] = ["failure-domain.beta.kubernetes.io/region", "topology.kubernetes.io/region"];
/// Stands in a GCE handle for a project or a zone that the PV does not name.
const UNSPECIFIED: &str = "UNSPECIFIED";

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::VariantArray)]
pub enum InTreePlugin {
    AwsEbs,
    AzureDisk,
    AzureFile,
    Cinder,
    GcePd,
    Portworx,
    Vsphere,
}

impl InTreePlugin {
    /// The plugin that a StorageClass with this `provisioner` is for.
    pub fn named(provisioner: &str) -> Option<InTreePlugin> {
        <Self as strum::VariantArray>::VARIANTS.iter().copied().find(|plugin| plugin.names().0 == provisioner)
    }

    /// The CSI driver that replaces it.
    pub fn driver(self) -> &'static str {
        self.names().1
    }

    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::AwsEbs => ("kubernetes.io/aws-ebs", "ebs.csi.aws.com"),
            Self::AzureDisk => ("kubernetes.io/azure-disk", "disk.csi.azure.com"),
            Self::AzureFile => ("kubernetes.io/azure-file", "file.csi.azure.com"),
            Self::Cinder => ("kubernetes.io/cinder", "cinder.csi.openstack.org"),
            Self::GcePd => ("kubernetes.io/gce-pd", "pd.csi.storage.gke.io"),
            Self::Portworx => ("kubernetes.io/portworx-volume", "pxd.portworx.com"),
            Self::Vsphere => ("kubernetes.io/vsphere-volume", "csi.vsphere.vmware.com"),
        }
    }

    /// The driver's topology keys for a zone and for a region.
    fn topology_keys(self) -> (Option<&'static str>, Option<&'static str>) {
        match self {
            Self::AwsEbs => (Some("topology.ebs.csi.aws.com/zone"), None),
            Self::AzureDisk => (Some("topology.disk.csi.azure.com/zone"), None),
            Self::Cinder => (Some("topology.cinder.csi.openstack.org/zone"), None),
            Self::GcePd => (Some("topology.gke.io/zone"), None),
            Self::Vsphere => (Some("topology.csi.vmware.com/zone"), Some("topology.csi.vmware.com/region")),
            Self::AzureFile | Self::Portworx => (None, None),
        }
    }
}

/// The fields that a PV with an in-tree source has in addition to its [`CsiVolume`].
#[derive(Clone, Debug)]
pub enum Migration {
    /// The volume's accessible topologies, under the driver's topology keys.
    Translated {
        topology: Vec<Parameters>,
    },
    Failed(NoHandle),
}

/// Why the handle of a migrated volume cannot be worked out.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoHandle {
    #[error("its annotation {} names {named:?}, but its source is one for driver {driver}", keys::MIGRATED_TO)]
    OtherDriver { named: Str, driver: &'static str },
    #[error("its volumeID {0:?} is neither vol-ID nor aws://ZONE/vol-ID")]
    EbsId(String),
    #[error("its zones, {0}, are not zones of one GCE region")]
    GceZones(String),
    #[error("its annotation {} is {:?}, which is no project ID", keys::GCE_PROJECT, .0)]
    GceProject(Str),
    #[error("its disk is of the kind {0}, and the driver serves only Managed disks")]
    UnmanagedDisk(String),
    #[error("it has neither a secretNamespace nor a claimRef, and the handle includes the Secret's namespace")]
    NoSecretNamespace,
}

/// The in-tree source in a PV's spec. The API server allows a PV only one source.
pub(super) enum InTreeSource {
    AwsEbs(AWSElasticBlockStoreVolumeSource),
    AzureDisk(AzureDiskVolumeSource),
    AzureFile(AzureFilePersistentVolumeSource),
    Cinder(CinderPersistentVolumeSource),
    GcePd(GCEPersistentDiskVolumeSource),
    Portworx(PortworxVolumeSource),
    Vsphere(VsphereVirtualDiskVolumeSource),
}

/// The rest of the PV, on which some handles depend.
pub(super) struct InTreeVolume<'a> {
    pub name: &'a str,
    pub metadata: &'a RawMeta,
    pub pvc: Option<&'a Key>,
    pub affinity: &'a [Selector],
}

impl InTreeVolume<'_> {
    /// The volume as the driver `migrated_to` knows it, and its topology.
    pub fn translate(&self, source: InTreeSource, migrated_to: Str) -> Result<(CsiVolume, Vec<Parameters>), NoHandle> {
        let (plugin, handle, fs_type) = match source {
            InTreeSource::AwsEbs(it) => (InTreePlugin::AwsEbs, ebs_handle(&it.volume_id)?, it.fs_type),
            InTreeSource::AzureDisk(it) => match it.kind.filter(|kind| !kind.eq_ignore_ascii_case("Managed")) {
                Some(kind) => return Err(NoHandle::UnmanagedDisk(kind)),
                None => (InTreePlugin::AzureDisk, it.disk_uri, it.fs_type),
            },
            InTreeSource::AzureFile(it) => (InTreePlugin::AzureFile, self.azure_file_handle(&it)?, None),
            InTreeSource::Cinder(it) => (InTreePlugin::Cinder, it.volume_id, it.fs_type),
            InTreeSource::GcePd(it) => (InTreePlugin::GcePd, self.gce_handle(&it.pd_name)?, it.fs_type),
            InTreeSource::Portworx(it) => (InTreePlugin::Portworx, it.volume_id, it.fs_type),
            InTreeSource::Vsphere(it) => (InTreePlugin::Vsphere, it.volume_path, it.fs_type),
        };
        if *migrated_to != *plugin.driver() {
            return Err(NoHandle::OtherDriver { named: migrated_to, driver: plugin.driver() });
        }
        Ok((CsiVolume { driver: migrated_to, handle: handle.into(), fs_type: given(fs_type) }, self.topology(plugin)))
    }

    /// `RESOURCE_GROUP#ACCOUNT#SHARE#PV#SECRET_NAMESPACE`. Only the Secret's name tells the storage account.
    fn azure_file_handle(&self, source: &AzureFilePersistentVolumeSource) -> Result<String, NoHandle> {
        let group = self.metadata.annotation(keys::AZURE_FILE_RESOURCE_GROUP).unwrap_or_default();
        let account = (source.secret_name.split_once("azure-storage-account-"))
            .and_then(|(_, rest)| Some(rest.rsplit_once("-secret")?.0))
            .filter(|account| !account.is_empty())
            .unwrap_or(&source.secret_name);
        let namespace = source.secret_namespace.as_deref().or(self.pvc.map(|pvc| &*pvc.namespace));
        let namespace = namespace.filter(|namespace| !namespace.is_empty()).ok_or(NoHandle::NoSecretNamespace)?;
        Ok([&group, account, &source.share_name, self.name, namespace].join("#"))
    }

    /// A disk in several zones is a regional one.
    ///
    /// csi-translation-lib reads only the labels, and leaves the rest `UNSPECIFIED`. The driver does not fill that in
    /// for CreateSnapshot, so the node affinity and our own annotation count too.
    fn gce_handle(&self, disk: &str) -> Result<String, NoHandle> {
        let project = self.metadata.annotation(keys::GCE_PROJECT).unwrap_or_else(|| UNSPECIFIED.into());
        let is_id = |id: &&str| !id.is_empty() && id.chars().all(|c| c.is_ascii_alphanumeric() || "-.:".contains(c));
        let project = Some(project.trim()).filter(is_id).ok_or_else(|| NoHandle::GceProject(project.clone()))?;
        let zones = self.in_labels(ZONE).or_else(|| self.in_affinity(ZONE)).unwrap_or_default();
        let location = match zones.as_slice() {
            [] => format!("zones/{UNSPECIFIED}"),
            [zone] => format!("zones/{zone}"),
            _ => format!("regions/{}", gce_region(&zones).ok_or_else(|| NoHandle::GceZones(zones.join(", ")))?),
        };
        Ok(format!("projects/{project}/{location}/disks/{disk}"))
    }

    /// Drivers do not all know the standard labels, and some refuse a key that they do not know.
    fn topology(&self, plugin: InTreePlugin) -> Vec<Parameters> {
        let (Some(zone_key), region_key) = plugin.topology_keys() else { return Vec::new() };
        let values = |labels| self.in_affinity(labels).or_else(|| self.in_labels(labels)).unwrap_or_default();
        let region = region_key.map(String::from).zip(values(REGION).first().map(ToString::to_string));
        // In an Azure region without zones, the label holds the number of a fault domain.
        let is_zone = |zone: &&Str| plugin != InTreePlugin::AzureDisk || zone.parse::<u32>().is_err();
        let segments = |zone: &Str| [(zone_key.into(), zone.to_string())].into_iter().chain(region.clone()).collect();
        values(ZONE).iter().filter(is_zone).map(segments).collect()
    }

    /// One label holds several zones, joined by `__`.
    fn in_labels(&self, labels: [&str; 2]) -> Option<Vec<Str>> {
        let value = labels.into_iter().find_map(|label| given(self.metadata.label(label)))?;
        Some(value.split("__").map(Str::from).collect())
    }

    fn in_affinity(&self, labels: [&str; 2]) -> Option<Vec<Str>> {
        labels.into_iter().rev().find_map(|wanted| {
            let listed = self.affinity.iter().flat_map(Selector::enumerated).filter(|(label, _)| ***label == *wanted);
            let values: BTreeSet<Str> = listed.flat_map(|(_, values)| values.iter().cloned()).collect();
            (!values.is_empty()).then(|| values.into_iter().collect())
        })
    }
}

/// A bare id, or the one in `aws://ZONE/ID`, where the zone may be empty.
fn ebs_handle(id: &str) -> Result<String, NoHandle> {
    let Some(url) = id.strip_prefix("aws://") else { return Ok(id.into()) };
    let path = url.split_once('/').map(|(_zone, path)| path.trim_matches('/'));
    let volume = path.filter(|path| path.starts_with("vol-") && !path.contains('/'));
    volume.map(String::from).ok_or_else(|| NoHandle::EbsId(id.into()))
}

/// `us-central1` for `us-central1-a` and `us-central1-c`.
fn gce_region(zones: &[Str]) -> Option<&str> {
    let mut regions = zones.iter().map(|zone| Some(zone.rsplit_once('-').filter(|_| zone.split('-').count() == 3)?.0));
    let first = regions.next()?;
    first.filter(|_| regions.all(|region| region == first))
}
