//! A ResourceQuota. Nothing watches them: a rollback lists them when it needs them.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{DecodeError, Meta, Object};
use crate::{Kind, Str};

#[derive(Clone, Debug)]
pub struct ResourceQuota {
    pub meta: Meta,
    /// The limit of each resource, as a quantity.
    pub hard: BTreeMap<Str, Quantity>,
    /// Whether it counts only some of the namespace's objects.
    pub is_scoped: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    hard: Option<BTreeMap<Str, Quantity>>,
    scopes: Option<Vec<Str>>,
    scope_selector: Option<IgnoredAny>,
}

impl ResourceQuota {
    pub(super) fn decode(json: &str) -> Result<ResourceQuota, DecodeError> {
        let Object::<Spec, IgnoredAny> { mut metadata, spec, .. } = serde_json::from_str(json)?;
        Ok(ResourceQuota {
            meta: metadata.reduce(Kind::ResourceQuota)?,
            hard: spec.hard.unwrap_or_default(),
            is_scoped: spec.scope_selector.is_some() || spec.scopes.is_some_and(|scopes| !scopes.is_empty()),
        })
    }
}
