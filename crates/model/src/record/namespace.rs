//! A Namespace, which a ClusterSnapshotSchedule selects by its labels.

use super::{DecodeError, Head, Meta};
use crate::Kind;
use crate::selector::Labels;

#[derive(Clone, Debug)]
pub struct Namespace {
    pub meta: Meta,
    pub labels: Labels,
}

impl Namespace {
    pub(super) fn decode(json: &str) -> Result<Namespace, DecodeError> {
        let Head { mut metadata } = serde_json::from_str(json)?;
        Ok(Namespace { meta: metadata.reduce(Kind::Namespace)?, labels: metadata.take_labels() })
    }
}
