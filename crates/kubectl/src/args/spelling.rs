//! Names as kubectl takes and prints them: `NAME`, `pvc/NAME` or `volumesnapshot.snapshot.storage.k8s.io/NAME`.

use snapwarden_model::spelling::{kind_of, short_name};
use snapwarden_model::{Kind, Str, names};

const NAME_RULE: &str =
    "a name has at most 253 lower-case letters, digits, '-' and '.', and a letter or digit at each end";

/// Reads `NAME`, or `TYPE/NAME` where the type is one of `kinds`.
pub fn parse(text: &str, kinds: &[Kind]) -> Result<(Option<Kind>, Str), String> {
    let text = trim(text);
    let Some((spelling, rest)) = text.split_once('/') else { return Ok((None, name(text)?)) };
    let Some(kind) = kind_of(spelling, kinds) else {
        let forms: Vec<String> = kinds.iter().map(|kind| format!("{}/NAME", short_name(*kind))).collect();
        return Err(format!("write NAME or {}, and give a namespace with -n", forms.join(", ")));
    };
    Ok((Some(kind), name(rest)?))
}

/// Reads a name without a type.
pub fn name(text: &str) -> Result<Str, &'static str> {
    Some(trim(text)).filter(|name| names::is_subdomain(name)).map(Str::from).ok_or(NAME_RULE)
}

/// A name from a file may come with a byte-order mark or a carriage return.
pub fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}')
}

#[cfg(test)]
mod tests {
    use snapwarden_model::Key;
    use snapwarden_model::spelling::SHORT_NAMES;

    use super::*;
    use crate::output;

    #[test]
    fn whatever_is_printed_as_a_name_is_read_back() {
        let kinds = SHORT_NAMES.map(|(_, kind)| kind);
        for (short, kind) in SHORT_NAMES {
            let printed = output::name(&Key::global(kind, "a.b"));
            let versioned = format!("{}.v1.{}/a.b", kind.plural(), kind.api_group());
            for text in [format!("\u{feff}{printed}\r"), versioned, format!("{short}/a.b"), format!("{kind}/a.b")] {
                assert_eq!(parse(&text, &kinds), Ok((Some(kind), "a.b".into())), "{text}");
            }
        }
    }

    #[test]
    fn another_type_or_group_is_refused() {
        for text in ["pv/a", "vs/a", "pvc.example.com/a", "pvc/", "pvc/a/b", "/a", "team/a"] {
            assert!(parse(text, &[Kind::Pvc]).is_err(), "{text}");
        }
    }
}
