//! kubectl's syntax for label selectors, turned into the form that objects hold.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use snapwarden_model::names;
use snapwarden_model::selector::Selector;

const FORMS: &str = "write KEY=VALUE, KEY!=VALUE, KEY in (A,B), KEY notin (A,B), KEY or !KEY";

pub fn parse(text: &str) -> Result<LabelSelector, String> {
    if text.trim().is_empty() {
        return Err(format!("the selector is empty: {FORMS}"));
    }
    let mut selector = LabelSelector::default();
    let mut in_list = false;
    let ends_term = |c: char| {
        in_list = (in_list || c == '(') && c != ')';
        c == ',' && !in_list
    };
    for term in text.split(ends_term).map(str::trim) {
        let (key, operator, values) = requirement(term).ok_or_else(|| format!("cannot read {term:?}: {FORMS}"))?;
        check(key, &values)?;
        // A map holds a key once, and a second value must not replace the first.
        let is_taken = selector.match_labels.as_ref().is_some_and(|labels| labels.contains_key(key));
        if let ("=", [value], false) = (operator, values.as_slice(), is_taken) {
            selector.match_labels.get_or_insert_default().insert(key.into(), (*value).into());
            continue;
        }
        selector.match_expressions.get_or_insert_default().push(LabelSelectorRequirement {
            key: key.into(),
            operator: if operator == "=" { "In" } else { operator }.into(),
            values: (!values.is_empty()).then(|| values.into_iter().map(String::from).collect()),
        });
    }
    Ok(selector)
}

/// For a selector that the plugin applies itself.
pub fn parse_for_matching(text: &str) -> Result<Selector, String> {
    Selector::from_labels(parse(text)?).map_err(|error| error.to_string())
}

fn requirement(term: &str) -> Option<(&str, &str, Vec<&str>)> {
    if let Some(key) = term.strip_prefix('!') {
        return Some((key.trim(), "DoesNotExist", Vec::new()));
    }
    let end = term.find(|c: char| c.is_whitespace() || "=!<>()".contains(c)).unwrap_or(term.len());
    let (key, rest) = term.split_at(end);
    let rest = rest.trim_start();
    let with_value = |(sign, operator)| Some((operator, vec![rest.strip_prefix(sign)?.trim()]));
    let with_list = |(word, operator)| {
        let list = rest.strip_prefix(word)?.trim_start().strip_prefix('(')?.strip_suffix(')')?;
        Some((operator, list.split(',').map(str::trim).collect()))
    };
    let (operator, values) = (rest.is_empty().then_some(("Exists", Vec::new())))
        .or_else(|| [("==", "="), ("=", "="), ("!=", "NotIn")].into_iter().find_map(with_value))
        .or_else(|| [("in", "In"), ("notin", "NotIn")].into_iter().find_map(with_list))?;
    (!key.is_empty()).then_some((key, operator, values))
}

fn check(key: &str, values: &[&str]) -> Result<(), String> {
    let is_word = |text: &str| {
        let is_edge = |c: char| c.is_ascii_alphanumeric();
        let is_inner = |c: char| is_edge(c) || "-_.".contains(c);
        text.len() <= 63 && text.starts_with(is_edge) && text.ends_with(is_edge) && text.chars().all(is_inner)
    };
    if !key.split_once('/').map_or(is_word(key), |(prefix, name)| names::is_subdomain(prefix) && is_word(name)) {
        return Err(format!("{key:?} is not a valid label key"));
    }
    match values.iter().find(|value| !value.is_empty() && !is_word(value)) {
        Some(value) => Err(format!("{value:?} is not a valid label value")),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn any_text_is_an_error_or_a_selector_that_requires_something(text in "(a|in|notin|[ =!,()/\u{e9}]){0,8}") {
            if let Ok(selector) = parse(&text) {
                prop_assert!(Selector::from_labels(selector).is_ok_and(|it| !it.0.is_empty()));
            }
        }
    }

    #[test]
    fn every_form_that_kubectl_takes_is_read() {
        let text = " app=db, example.com/tier == gold,app=web,a!=b,c in (x, y),d notin(z),e,! f,g=\r\n";
        let expected = json!({
            "matchLabels": {"app": "db", "example.com/tier": "gold", "g": ""},
            "matchExpressions": [
                {"key": "app", "operator": "In", "values": ["web"]},
                {"key": "a", "operator": "NotIn", "values": ["b"]},
                {"key": "c", "operator": "In", "values": ["x", "y"]},
                {"key": "d", "operator": "NotIn", "values": ["z"]},
                {"key": "e", "operator": "Exists"},
                {"key": "f", "operator": "DoesNotExist"},
            ],
        });
        assert_eq!(json!(parse(text).unwrap()), expected);
    }

    #[test]
    fn a_typo_is_refused_and_never_widens_the_selection() {
        for text in ["", " ", ",", "a=b,", "=b", "a b", "a in b", "a in (b", "a>1", "!a=b", "a=b=c", "a=b c", "é", "!"]
        {
            assert!(parse(text).is_err(), "{text:?}");
        }
    }
}
