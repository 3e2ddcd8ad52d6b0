//! Label selectors and node affinity, which are both lists of requirements on labels. kube's `Selector` lacks
//! the operators `Gt` and `Lt` of node affinity.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{NodeSelectorRequirement, NodeSelectorTerm};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use super::{Str, names};

/// The most requirements in a label selector, and the most values in all of them. A group's CRD sets no limit.
pub(crate) const MAX_REQUIREMENTS: usize = 100;
pub(crate) const MAX_VALUES: usize = 2000;
/// No label's key is longer, so a message quotes no more.
pub(crate) const MAX_KEY_CHARS: usize = 317;

/// An object's labels.
pub type Labels = Box<[(Str, Str)]>;

/// Requirements that must all hold. An empty list selects everything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selector(pub Vec<Requirement>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Requirement {
    pub label: Str,
    pub test: Test,
}

/// Values are a set: sorted, and without repeats.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Test {
    In(Vec<Str>),
    NotIn(Vec<Str>),
    Exists,
    DoesNotExist,
    Above(i64),
    Below(i64),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadRequirement {
    /// A requirement that Kubernetes would refuse. The CRD does not check them, and a typo must not widen a selection.
    #[error(
        "the expression on label {label:?} has operator {operator:?} with {values} value(s); \
         In and NotIn take at least one, Exists and DoesNotExist take none"
    )]
    Malformed { label: String, operator: String, values: usize },
    #[error(
        "it has {requirements} requirement(s) with {values} value(s), and may have at most {MAX_REQUIREMENTS} \
         with {MAX_VALUES} in all"
    )]
    TooMany { requirements: usize, values: usize },
}

/// Each Node's name is added to its labels under this key, so that `matchFields` can be matched like a label.
pub const NODE_NAME: &str = "<name>";

impl Selector {
    pub fn from_labels(selector: LabelSelector) -> Result<Selector, BadRequirement> {
        let (exact, expressions) =
            (selector.match_labels.unwrap_or_default(), selector.match_expressions.unwrap_or_default());
        let listed: usize = expressions.iter().flat_map(|each| &each.values).map(Vec::len).sum();
        let (requirements, values) = (exact.len() + expressions.len(), exact.len() + listed);
        if requirements > MAX_REQUIREMENTS || values > MAX_VALUES {
            return Err(BadRequirement::TooMany { requirements, values });
        }
        let exact = exact.into_iter().map(|(label, value)| Requirement::new(label, "In", vec![value]));
        let expressions = expressions
            .into_iter()
            .map(|each| Requirement::new(each.key, &each.operator, each.values.unwrap_or_default()));
        exact.chain(expressions).collect::<Result<_, _>>().map(Selector)
    }

    /// `None` for a term that matches no node: an empty or malformed one.
    pub(crate) fn from_node_term(term: NodeSelectorTerm) -> Option<Selector> {
        let fields = term.match_fields.into_iter().flatten();
        let fields = fields.map(|field| NodeSelectorRequirement { key: NODE_NAME.into(), ..field });
        let all = term.match_expressions.into_iter().flatten().chain(fields).map(|each| {
            let values = each.values.unwrap_or_default();
            let number = || values.first()?.parse().ok();
            match each.operator.as_str() {
                "Gt" => Some(Requirement { label: each.key.into(), test: Test::Above(number()?) }),
                "Lt" => Some(Requirement { label: each.key.into(), test: Test::Below(number()?) }),
                operator => Requirement::new(each.key, operator, values).ok(),
            }
        });
        all.collect::<Option<Vec<_>>>().filter(|all| !all.is_empty()).map(Selector)
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|Requirement { label, test }| {
            let value = labels.iter().find(|(name, _)| name == label).map(|(_, value)| value);
            let number = || value?.parse::<i64>().ok();
            match test {
                Test::In(values) => value.is_some_and(|value| values.binary_search(value).is_ok()),
                Test::NotIn(values) => value.is_none_or(|value| values.binary_search(value).is_err()),
                Test::Exists => value.is_some(),
                Test::DoesNotExist => value.is_none(),
                Test::Above(bound) => number().is_some_and(|number| number > *bound),
                Test::Below(bound) => number().is_some_and(|number| number < *bound),
            }
        })
    }

    /// A `labelSelector` that matches at least what this does. Whatever is not plainly a label is left out of it.
    pub fn query(&self) -> String {
        let plain = self.0.iter().filter(|requirement| names::is_label_key(&requirement.label));
        let listed = |values: &[Str]| values.iter().all(|it| names::is_label_word(it)).then(|| values.join(","));
        let terms = plain.filter_map(|Requirement { label, test }| match test {
            Test::In(values) => Some(format!("{label} in ({})", listed(values)?)),
            Test::NotIn(values) => Some(format!("{label} notin ({})", listed(values)?)),
            Test::Exists => Some(label.to_string()),
            Test::DoesNotExist => Some(format!("!{label}")),
            Test::Above(_) | Test::Below(_) => None,
        });
        terms.collect::<Vec<_>>().join(",")
    }

    /// The requirements that list their values, which an index can answer.
    pub fn enumerated(&self) -> impl Iterator<Item = (&Str, &[Str])> {
        self.0.iter().filter_map(|requirement| match &requirement.test {
            Test::In(values) => Some((&requirement.label, values.as_slice())),
            _ => None,
        })
    }
}

impl Requirement {
    fn new(label: String, operator: &str, values: Vec<String>) -> Result<Requirement, BadRequirement> {
        let count = values.len();
        let values = Vec::from_iter(values.into_iter().map(Str::from).collect::<BTreeSet<_>>());
        let quote = |text: &str| text.chars().take(MAX_KEY_CHARS).collect();
        let test = match (operator, count) {
            ("In", 1..) => Test::In(values),
            ("NotIn", 1..) => Test::NotIn(values),
            ("Exists", 0) => Test::Exists,
            ("DoesNotExist", 0) => Test::DoesNotExist,
            (_, values) => {
                return Err(BadRequirement::Malformed { label: quote(&label), operator: quote(operator), values });
            }
        };
        Ok(Requirement { label: label.into(), test })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn labels() -> Labels {
        [("app", "db"), ("rack", "7"), (NODE_NAME, "near")].map(|(name, value)| (name.into(), value.into())).into()
    }

    fn expression(key: &str, operator: &str, values: &[&str]) -> Value {
        json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]})
    }

    #[test]
    fn every_operator_of_a_label_selector_counts() {
        for (selector, expected) in [
            (json!({}), true),
            (json!({"matchLabels": {"app": "web"}}), false),
            (expression("app", "In", &["web", "db"]), true),
            (expression("app", "NotIn", &["db"]), false),
            (expression("role", "NotIn", &["wal"]), true),
            (expression("role", "Exists", &[]), false),
            (expression("role", "DoesNotExist", &[]), true),
        ] {
            let parsed = Selector::from_labels(from_value(selector.clone()).unwrap()).unwrap();
            assert_eq!(parsed.matches(&labels()), expected, "{selector}");
        }
    }

    #[test]
    fn a_query_has_every_requirement_that_is_plain_and_nothing_of_the_others() {
        for (selector, expected) in [
            (
                json!({"matchLabels": {"app.example.com/Name": "a_B.1", "b": "c"}}),
                "app.example.com/Name in (a_B.1),b in (c)",
            ),
            (expression("app", "NotIn", &["a", "b"]), "app notin (a,b)"),
            (expression("app", "Exists", &[]), "app"),
            (expression("app", "DoesNotExist", &[]), "!app"),
            (expression("app", "In", &["a", "b),c in (d"]), ""),
            (expression("app", "In", &[""]), ""),
            (expression("a,b", "Exists", &[]), ""),
            (expression("A/b", "Exists", &[]), ""),
        ] {
            assert_eq!(Selector::from_labels(from_value(selector).unwrap()).unwrap().query(), expected);
        }
    }

    #[test]
    fn a_malformed_expression_is_refused() {
        for selector in [expression("a", "in", &["b"]), expression("a", "NotIn", &[]), expression("a", "Gt", &["1"])] {
            assert!(Selector::from_labels(from_value(selector).unwrap()).is_err());
        }
    }

    #[test]
    fn node_terms_compare_numbers_and_names() {
        let by_name = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["near"]}]});
        for (term, expected) in [
            (by_name, true),
            (expression("rack", "Gt", &["6"]), true),
            (expression("rack", "Lt", &["7"]), false),
            (json!({}), false),
        ] {
            let parsed = Selector::from_node_term(from_value(term.clone()).unwrap());
            assert_eq!(parsed.is_some_and(|parsed| parsed.matches(&labels())), expected, "{term}");
        }
    }

    #[test]
    fn repeated_values_count_once_and_a_selector_past_the_limits_is_refused() {
        let parse = |selector: Value| Selector::from_labels(from_value(selector).unwrap());
        assert_eq!(parse(expression("app", "In", &["db"; MAX_VALUES])).unwrap().query(), "app in (db)");
        let too_many = parse(expression("app", "In", &["db"; MAX_VALUES + 1]));
        assert_eq!(too_many, Err(BadRequirement::TooMany { requirements: 1, values: MAX_VALUES + 1 }));
        let exists = |count| json!({"matchExpressions": vec![json!({"key": "a", "operator": "Exists"}); count]});
        assert!(parse(exists(MAX_REQUIREMENTS)).is_ok() && parse(exists(MAX_REQUIREMENTS + 1)).is_err());
        assert!(parse(expression(&"k".repeat(100_000), "in", &[])).unwrap_err().to_string().len() < 1000);
    }
}
