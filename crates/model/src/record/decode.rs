//! What the decoders of all kinds share.

use serde::Deserialize;

use super::meta::RawMeta;
use crate::selector::Labels;
use crate::{IndexKey, Key, Str};

#[derive(Deserialize)]
pub(super) struct Head {
    pub metadata: RawMeta,
}

#[derive(Deserialize)]
pub(super) struct Object<Spec, Status> {
    pub metadata: RawMeta,
    pub spec: Spec,
    pub status: Option<Status>,
}

/// One of the `status.conditions` of a node or pod.
#[derive(Deserialize)]
pub(super) struct Condition {
    r#type: String,
    status: String,
}

/// `None` if there is no condition `Ready`.
pub(super) fn is_ready(conditions: Option<Vec<Condition>>) -> Option<bool> {
    conditions?.into_iter().find(|it| it.r#type == "Ready").map(|it| it.status == "True")
}

pub(super) fn label_index_keys<'a>(key: &'a Key, labels: &'a Labels) -> impl Iterator<Item = IndexKey> + 'a {
    let kind = key.kind;
    let each = labels.iter().cloned();
    each.map(move |(label, value)| IndexKey::Labelled { kind, namespace: key.namespace.clone(), label, value })
        .chain([IndexKey::All { kind, namespace: key.namespace.clone() }])
}

/// Treats an empty string as absent, since that is how Go clients write an unset field.
pub(super) fn given(text: Option<impl Into<Str>>) -> Option<Str> {
    text.map(Into::into).filter(|text| !text.is_empty())
}
