//! The metadata that all records share.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::selector::Labels;
use crate::{Key, Kind, Str, Time};

#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error("it does not have exactly one source")]
    Source,
    #[error("its resourceVersion is not a number")]
    Version,
}

#[derive(Clone, Debug)]
pub struct Meta {
    pub key: Key,
    pub uid: Str,
    /// The resourceVersion. Kubernetes guarantees that those of one resource are ordered as numbers.
    pub version: u64,
    pub created: Option<Time>,
    /// The deletionTimestamp.
    pub deleted: Option<Time>,
    pub finalizers: Box<[Str]>,
    /// The size of all its annotations, keys and values together, which the API server limits.
    pub annotation_bytes: usize,
}

impl Meta {
    pub fn is_terminating(&self) -> bool {
        self.deleted.is_some()
    }

    pub fn has_finalizer(&self, name: &str) -> bool {
        self.finalizers.iter().any(|finalizer| **finalizer == *name)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct RawMeta {
    name: Str,
    namespace: Option<Str>,
    uid: Str,
    resource_version: Str,
    pub generation: Option<i64>,
    creation_timestamp: Option<Time>,
    deletion_timestamp: Option<Time>,
    finalizers: Option<Box<[Str]>>,
    labels: Option<BTreeMap<Str, Str>>,
    annotations: Option<BTreeMap<Str, Str>>,
    pub owner_references: Option<Vec<serde_json::Value>>,
}

impl RawMeta {
    pub fn annotation(&self, key: &str) -> Option<Str> {
        self.annotations.as_ref()?.get(key).cloned()
    }

    pub fn has(&self, annotation: &str) -> bool {
        self.annotation(annotation).is_some()
    }

    pub fn is_true(&self, annotation: &str) -> bool {
        self.annotation(annotation).as_deref() == Some("true")
    }

    /// Parses one of our own annotations. One that does not parse counts as absent.
    pub fn parsed<T: DeserializeOwned>(&self, annotation: &str) -> Option<T> {
        serde_json::from_str(&self.annotation(annotation)?).ok()
    }

    pub fn label(&self, key: &str) -> Option<Str> {
        self.labels.as_ref()?.get(key).cloned()
    }

    pub fn take_labels(&mut self) -> Labels {
        self.labels.take().into_iter().flatten().collect()
    }

    /// Every annotation. The keys and values are shared, not copied.
    pub fn annotations(&self) -> impl Iterator<Item = (Str, Str)> {
        self.annotations.iter().flatten().map(|(key, value)| (key.clone(), value.clone()))
    }

    pub fn reduce(&mut self, kind: Kind) -> Result<Meta, DecodeError> {
        Ok(Meta {
            key: Key { kind, namespace: self.namespace.clone().unwrap_or_default(), name: self.name.clone() },
            uid: self.uid.clone(),
            version: self.resource_version.parse().map_err(|_| DecodeError::Version)?,
            created: self.creation_timestamp,
            deleted: self.deletion_timestamp,
            finalizers: self.finalizers.take().unwrap_or_default(),
            annotation_bytes: self.annotations.iter().flatten().map(|(key, value)| key.len() + value.len()).sum(),
        })
    }
}
