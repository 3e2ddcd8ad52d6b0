//! Which objects a list or a watch asks the API server for.

use crate::selector::{Labels, Requirement, Selector};
use crate::{Kind, Str};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selection {
    pub kind: Kind,
    /// Empty for all namespaces, and for a kind that has none.
    pub namespace: Str,
    pub labels: Selector,
    /// A field selector, in the API server's syntax.
    pub fields: String,
}

impl Selection {
    pub fn all(kind: Kind, namespace: &str) -> Selection {
        Selection { kind, namespace: namespace.into(), labels: Selector::default(), fields: String::new() }
    }

    /// Leaves out the requirements that the API server cannot evaluate, so it may select more than `selector` does.
    pub fn with_labels(self, selector: &Selector) -> Selection {
        let has_query = |requirement: &&Requirement| !Selector(vec![(*requirement).clone()]).query().is_empty();
        Selection { labels: Selector(selector.0.iter().filter(has_query).cloned().collect()), ..self }
    }

    pub fn with_fields(self, fields: impl Into<String>) -> Selection {
        Selection { fields: fields.into(), ..self }
    }

    /// Whether it selects every object of its kind.
    pub fn is_everything(&self) -> bool {
        self.namespace.is_empty() && self.labels.0.is_empty() && self.fields.is_empty()
    }

    /// Whether an object is sure to be selected. Only the API server evaluates a field selector.
    pub fn surely_selects(&self, namespace: &str, labels: &Labels) -> bool {
        let is_in_namespace = self.namespace.is_empty() || *self.namespace == *namespace;
        is_in_namespace && self.fields.is_empty() && self.labels.matches(labels)
    }
}

impl From<Kind> for Selection {
    fn from(kind: Kind) -> Selection {
        Selection::all(kind, "")
    }
}
