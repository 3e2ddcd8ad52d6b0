//! A ResourceQuota. Nothing watches them: a rollback lists them when it needs them.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{NodeSelectorRequirement, NodeSelectorTerm, ScopeSelector};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{DecodeError, Meta, Object};
use crate::selector::Selector;
use crate::{Kind, Str};

/// The only scope that a PVC can be in.
const ATTRIBUTES_CLASS: &str = "VolumeAttributesClass";

#[derive(Clone, Debug)]
pub struct ResourceQuota {
    pub meta: Meta,
    /// The limit of each resource, as a quantity.
    pub hard: BTreeMap<Str, Quantity>,
    /// Its scopes, as requirements on labels that are named after them.
    scopes: Selector,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    hard: Option<BTreeMap<Str, Quantity>>,
    scopes: Option<Vec<String>>,
    scope_selector: Option<ScopeSelector>,
}

impl ResourceQuota {
    /// Whether it counts a PVC with this VolumeAttributesClass.
    pub fn counts_pvc(&self, attributes_class: Option<&Str>) -> bool {
        self.scopes.matches(&attributes_class.map(|name| (ATTRIBUTES_CLASS.into(), name.clone())).into_iter().collect())
    }

    pub(super) fn decode(json: &str) -> Result<ResourceQuota, DecodeError> {
        let Object::<Spec, IgnoredAny> { mut metadata, spec, .. } = serde_json::from_str(json)?;
        let named = spec.scopes.into_iter().flatten();
        let named = named.map(|key| NodeSelectorRequirement { key, operator: "Exists".into(), values: None });
        let selected = spec.scope_selector.and_then(|selector| selector.match_expressions).into_iter().flatten();
        let selected =
            selected.map(|it| NodeSelectorRequirement { key: it.scope_name, operator: it.operator, values: it.values });
        let term = NodeSelectorTerm { match_expressions: Some(named.chain(selected).collect()), match_fields: None };
        Ok(ResourceQuota {
            meta: metadata.reduce(Kind::ResourceQuota)?,
            hard: spec.hard.unwrap_or_default(),
            scopes: Selector::from_node_term(term).unwrap_or_default(),
        })
    }
}
