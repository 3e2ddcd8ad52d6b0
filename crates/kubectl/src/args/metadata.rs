//! `--labels` and `--annotations`, for the commands that create an object.

use serde_json::{Value, json};
use snapwarden_model::names;

#[derive(Debug, clap::Args)]
pub struct Metadata {
    /// Labels for the new object, as KEY=VALUE,KEY=VALUE; may be repeated
    #[arg(long, alias = "label", value_name = "LABELS", value_parser = labels)]
    labels: Vec<Pairs>,
    /// Annotations for the new object, as KEY=VALUE; may be repeated
    #[arg(long, alias = "annotation", value_name = "ANNOTATIONS", value_parser = annotations)]
    annotations: Vec<Pairs>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Pairs(Vec<(String, String)>);

impl Metadata {
    /// Of two values for one key, the last counts.
    pub fn apply(&self, manifest: &mut Value) {
        for (field, given) in [("labels", &self.labels), ("annotations", &self.annotations)] {
            for (key, value) in given.iter().flat_map(|pairs| &pairs.0) {
                manifest["metadata"][field][key] = json!(value);
            }
        }
    }
}

fn labels(text: &str) -> Result<Pairs, String> {
    let label = |text| {
        let (key, value) = pair(text, names::is_label_key)?;
        let is_valid = value.is_empty() || names::is_label_word(&value);
        if is_valid { Ok((key, value)) } else { Err(format!("{value:?} is not a valid label value")) }
    };
    text.split(',').map(label).collect::<Result<_, _>>().map(Pairs)
}

/// A value may hold commas, so they separate annotations only if every part is one.
fn annotations(text: &str) -> Result<Pairs, String> {
    let annotation = |text| pair(text, |key| names::is_label_key(&key.to_lowercase()));
    let several: Result<Vec<_>, _> = text.split(',').map(annotation).collect();
    several.or_else(|_| Ok(vec![annotation(text)?])).map(Pairs)
}

fn pair(text: &str, is_key: impl Fn(&str) -> bool) -> Result<(String, String), String> {
    let (key, value) = text.split_once('=').ok_or_else(|| format!("cannot read {:?}: write KEY=VALUE", text.trim()))?;
    let key = key.trim();
    if is_key(key) { Ok((key.into(), value.trim().into())) } else { Err(format!("{key:?} is not a valid key")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pairs(all: &[(&str, &str)]) -> Result<Pairs, String> {
        Ok(Pairs(all.iter().map(|(key, value)| ((*key).into(), (*value).into())).collect()))
    }

    #[test]
    fn commas_separate_pairs_and_may_be_part_of_an_annotation() {
        assert_eq!(labels(" a=b, example.com/c=\r\n"), pairs(&[("a", "b"), ("example.com/c", "")]));
        assert_eq!(annotations("a=b,c=d=e"), pairs(&[("a", "b"), ("c", "d=e")]));
        assert_eq!(annotations("note=before v2, just in case"), pairs(&[("note", "before v2, just in case")]));
        assert!(["", "a", "a=b,", "=b", "a=b c"].iter().all(|text| labels(text).is_err()));
    }
}
