//! A PersistentVolume, and the Nodes that its affinity is matched against.

use k8s_openapi::api::core::v1::{ObjectReference, VolumeNodeAffinity};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{DecodeError, Head, Meta, Object, given};
use crate::api::selector::{Labels, NODE_NAME, Selector};
use crate::api::source::MountOptions;
use crate::api::{Key, Kind, Str, Topic};

#[derive(Clone, Debug)]
pub struct Volume {
    pub meta: Meta,
    /// `None` for a volume that no CSI driver serves.
    pub csi: Option<CsiVolume>,
    /// The claim that it says it is bound to.
    pub claim: Option<Key>,
    pub claim_uid: Option<Str>,
    pub volume_mode: Option<Str>,
    pub mount_options: MountOptions,
    /// A node can reach it if it matches any of these.
    pub affinity: Box<[Selector]>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CsiVolume {
    pub driver: Str,
    #[serde(rename = "volumeHandle")]
    pub handle: Str,
    pub fs_type: Option<Str>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    csi: Option<CsiVolume>,
    claim_ref: Option<ObjectReference>,
    volume_mode: Option<Str>,
    mount_options: Option<MountOptions>,
    node_affinity: Option<VolumeNodeAffinity>,
}

impl Volume {
    pub(super) fn topics(&self) -> Vec<Topic> {
        self.csi.iter().map(|csi| Topic::Volumes(csi.handle.clone())).collect()
    }

    pub(super) fn decode(json: &str) -> Result<Volume, DecodeError> {
        let Object::<Spec, IgnoredAny> { mut metadata, spec, .. } = serde_json::from_str(json)?;
        let ObjectReference { namespace, name, uid, .. } = spec.claim_ref.unwrap_or_default();
        let required = spec.node_affinity.and_then(|affinity| affinity.required);
        let terms = required.into_iter().flat_map(|required| required.node_selector_terms);
        Ok(Volume {
            meta: metadata.reduce(Kind::Volume)?,
            csi: spec.csi,
            claim: namespace.zip(name).map(|(namespace, name)| Key::claim(namespace, name)),
            claim_uid: given(uid),
            volume_mode: spec.volume_mode,
            mount_options: spec.mount_options.unwrap_or_default(),
            affinity: terms.filter_map(Selector::from_node_term).collect(),
        })
    }
}

#[derive(Clone, Debug)]
pub struct Node {
    pub meta: Meta,
    pub labels: Labels,
}

impl Node {
    pub(super) fn decode(json: &str) -> Result<Node, DecodeError> {
        let Head { mut metadata } = serde_json::from_str(json)?;
        let meta = metadata.reduce(Kind::Node)?;
        let name = (NODE_NAME.into(), meta.key.name.clone());
        Ok(Node { labels: metadata.take_labels().into_iter().chain([name]).collect(), meta })
    }
}
