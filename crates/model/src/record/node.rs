//! A Node, and the CSINode of the same name that lists its drivers.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::decode::{Condition, is_ready};
use super::{DecodeError, Meta, Object, RawMeta};
use crate::selector::{Labels, NODE_NAME};
use crate::{Kind, Str};

#[derive(Clone, Debug)]
pub struct Node {
    pub meta: Meta,
    pub labels: Labels,
    /// `None` if its kubelet has never reported.
    pub is_ready: Option<bool>,
    pub is_cordoned: bool,
}

#[derive(Deserialize)]
struct RawNode {
    metadata: RawMeta,
    spec: Option<NodeSpec>,
    status: Option<NodeStatus>,
}

#[derive(Deserialize)]
struct NodeSpec {
    unschedulable: Option<bool>,
}

#[derive(Deserialize)]
struct NodeStatus {
    conditions: Option<Vec<Condition>>,
}

impl Node {
    pub(super) fn decode(json: &str) -> Result<Node, DecodeError> {
        let RawNode { mut metadata, spec, status } = serde_json::from_str(json)?;
        let meta = metadata.reduce(Kind::Node)?;
        let name = (NODE_NAME.into(), meta.key.name.clone());
        Ok(Node {
            labels: metadata.take_labels().into_iter().chain([name]).collect(),
            is_ready: is_ready(status.and_then(|status| status.conditions)),
            is_cordoned: spec.and_then(|spec| spec.unschedulable) == Some(true),
            meta,
        })
    }
}

#[derive(Clone, Debug)]
pub struct CsiNode {
    pub meta: Meta,
    /// The drivers that have registered with the node's kubelet.
    pub drivers: Box<[Str]>,
}

#[derive(Deserialize)]
struct CsiNodeSpec {
    drivers: Option<Vec<Driver>>,
}

#[derive(Deserialize)]
struct Driver {
    name: Str,
}

impl CsiNode {
    pub(super) fn decode(json: &str) -> Result<CsiNode, DecodeError> {
        let Object::<CsiNodeSpec, IgnoredAny> { mut metadata, spec, .. } = serde_json::from_str(json)?;
        let drivers = spec.drivers.into_iter().flatten().map(|driver| driver.name).collect();
        Ok(CsiNode { meta: metadata.reduce(Kind::CsiNode)?, drivers })
    }
}
