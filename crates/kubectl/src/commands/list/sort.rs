//! `--sort-by`: a column, or the path of a field as kubectl takes it.

use serde_json::Value;
use snapwarden_model::{Str, quantity};

const COLUMNS: [(&str, &str); 7] = [
    ("name", "/metadata/name"),
    ("namespace", "/metadata/namespace"),
    ("age", "/metadata/creationTimestamp"),
    ("created", "/metadata/creationTimestamp"),
    ("size", "/status/restoreSize"),
    ("claim", "/spec/source/persistentVolumeClaimName"),
    ("pvc", "/spec/source/persistentVolumeClaimName"),
];
const FORMS: &str = "write name, state, claim, size or age, or a field under .metadata, .spec or .status";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SortBy {
    State,
    /// A JSON pointer into the object.
    Field(String),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SortKey {
    Missing,
    Number(i64),
    Text(Str),
}

impl SortBy {
    pub fn parse(text: &str) -> Result<SortBy, &'static str> {
        let path = text.trim().trim_start_matches(['{', '$', '.']).trim_end_matches('}');
        if path.eq_ignore_ascii_case("state") {
            return Ok(SortBy::State);
        }
        if let Some((_, pointer)) = COLUMNS.iter().find(|(column, _)| column.eq_ignore_ascii_case(path)) {
            return Ok(SortBy::Field((*pointer).into()));
        }
        let (mut pointer, mut chars, mut is_quoted) = (String::from("/"), path.chars(), false);
        while let Some(c) = chars.next() {
            match c {
                '\'' | '"' => is_quoted = !is_quoted,
                '.' | '[' if !is_quoted => pointer.push('/'),
                ']' if !is_quoted => {}
                '\\' => pointer.extend(chars.next()),
                '/' => pointer.push_str("~1"),
                '*' | '?' | '~' => return Err(FORMS),
                c => pointer.push(c),
            }
        }
        let is_field = ["/metadata/", "/spec/", "/status/"].iter().any(|root| pointer.starts_with(root));
        (is_field || pointer == "/kind").then_some(SortBy::Field(pointer)).ok_or(FORMS)
    }

    /// Sizes and numbers compare by their value, so 2Gi comes before 10Gi. Times are in UTC, and compare as text.
    pub fn key(&self, object: &Value) -> SortKey {
        let SortBy::Field(pointer) = self else { return SortKey::Missing };
        let text = match object.pointer(pointer) {
            None | Some(Value::Null) => return SortKey::Missing,
            Some(Value::String(text)) => text.clone(),
            Some(other) => other.to_string(),
        };
        text.parse().ok().or_else(|| quantity::parse(&text).ok()).map_or(SortKey::Text(text.into()), SortKey::Number)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_paths_that_kubectl_takes_are_read() {
        for (text, pointer) in [
            ("AGE", "/metadata/creationTimestamp"),
            ("{.status.restoreSize}", "/status/restoreSize"),
            ("metadata.finalizers[0]", "/metadata/finalizers/0"),
            (r".metadata.labels.example\.com/app", "/metadata/labels/example.com~1app"),
            (".metadata.labels['example.com/app']", "/metadata/labels/example.com~1app"),
        ] {
            assert_eq!(SortBy::parse(text), Ok(SortBy::Field(pointer.into())), "{text}");
        }
        for text in ["", "{", "colour", ".spec[*]", ".metdata.name"] {
            assert!(SortBy::parse(text).is_err(), "{text}");
        }
    }
}
