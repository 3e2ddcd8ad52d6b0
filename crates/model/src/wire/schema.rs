//! How the CRDs describe the fields that are decoded with another crate's type.

use std::collections::BTreeMap;

use schemars::JsonSchema;

#[derive(JsonSchema)]
#[schemars(extend("format" = "date-time"))]
pub struct Timestamp(pub String);

#[derive(JsonSchema)]
#[schemars(extend("pattern" = quantity_pattern(), "x-kubernetes-int-or-string" = true))]
pub struct Size(pub String);

/// The grammar of a Kubernetes quantity: a number, then a binary suffix, a decimal one or an exponent.
fn quantity_pattern() -> String {
    let number = r"(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))";
    format!("^{number}(([KMGTPE]i)|[numkMGTPE]|([eE]{number}))?$")
}

#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase", extend("x-kubernetes-map-type" = "atomic"))]
pub struct Reference {
    /// The object's API group and version.
    pub api_version: Option<String>,
    /// The object's kind.
    pub kind: Option<String>,
    /// The object's namespace.
    pub namespace: Option<String>,
    /// The object's name.
    pub name: Option<String>,
    /// The object's uid, which tells it from a later object of the same name.
    pub uid: Option<String>,
    /// The object's resourceVersion when this reference was made.
    pub resource_version: Option<String>,
    /// Not used.
    pub field_path: Option<String>,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase", extend("x-kubernetes-map-type" = "atomic"))]
pub struct Selector {
    /// Labels that a claim must have, with these values.
    pub match_labels: Option<BTreeMap<String, String>>,
    /// Conditions that a claim's labels must all meet.
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub match_expressions: Option<Vec<Requirement>>,
}

/// A condition on one label.
#[derive(JsonSchema)]
pub struct Requirement {
    /// The label.
    pub key: String,
    /// In, NotIn, Exists or DoesNotExist.
    pub operator: String,
    /// At least one value for In and NotIn, and none for the other two.
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub values: Option<Vec<String>>,
}
