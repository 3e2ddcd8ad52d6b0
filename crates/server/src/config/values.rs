//! Values as Go's `flag` package reads them. The configuration file spells them the same way.

use std::num::NonZeroU32;
use std::time::Duration;

use snapwarden_model::quantity;
pub use snapwarden_model::text::duration;

/// The error says what was expected. The caller adds the flag or the line.
pub type Parsed<T> = Result<T, String>;

pub fn boolean(text: &str) -> Parsed<bool> {
    match text {
        "1" | "t" | "T" | "true" | "TRUE" | "True" => Ok(true),
        "0" | "f" | "F" | "false" | "FALSE" | "False" => Ok(false),
        _ => Err("expected true or false".into()),
    }
}

pub fn integer(text: &str) -> Parsed<i64> {
    let digits = text.strip_prefix(['+', '-']).unwrap_or(text).replace('_', "").to_ascii_lowercase();
    let (radix, digits) = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8)]
        .into_iter()
        .find_map(|(prefix, radix)| Some((radix, digits.strip_prefix(prefix).filter(|rest| !rest.is_empty())?)))
        .unwrap_or((10, &digits));
    let sign = if text.starts_with('-') { '-' } else { '+' };
    i64::from_str_radix(&format!("{sign}{digits}"), radix).map_err(|_| "expected a whole number".into())
}

pub fn count(text: &str) -> Parsed<u32> {
    integer(text)?.try_into().map_err(|_| format!("expected a number from 0 to {}", u32::MAX))
}

pub fn positive(text: &str) -> Parsed<NonZeroU32> {
    let number = u32::try_from(integer(text)?).ok().and_then(NonZeroU32::new);
    number.ok_or_else(|| format!("expected a number from 1 to {}", u32::MAX))
}

pub fn period(text: &str) -> Parsed<Duration> {
    Some(duration(text)?).filter(|period| *period >= Duration::from_millis(1)).ok_or("expected at least 1ms".into())
}

/// A size, or 0.
pub fn bytes(text: &str) -> Parsed<i64> {
    if text == "0" { Ok(0) } else { quantity::parse(text).map_err(|error| error.to_string()) }
}

/// A list such as `a=1,b=2`.
pub fn pairs<T>(text: &str, separator: char, value: fn(&str) -> Parsed<T>) -> Parsed<Vec<(String, T)>> {
    let pair = |entry: &str| match entry.split_once(separator) {
        Some((key, text)) if !key.trim().is_empty() => Ok((key.trim().to_owned(), value(text.trim())?)),
        _ => Err(format!("expected NAME{separator}VALUE, found {entry:?}")),
    };
    text.split(',').filter(|entry| !entry.trim().is_empty()).map(pair).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_take_gos_prefixes() {
        for (text, number) in [("0", 0), ("-1", -1), ("+7", 7), ("1_000", 1000), ("0x1F", 31), ("010", 8), ("0b11", 3)]
        {
            assert_eq!(integer(text), Ok(number), "{text}");
        }
        for text in ["", "-", "--1", "0x", "0x-1", "09", "1.0", "1e3", "9223372036854775808"] {
            assert!(integer(text).is_err(), "{text}");
        }
    }

    #[test]
    fn durations_need_a_unit_and_must_fit_a_clock() {
        for (text, millis) in [("0", 0), ("300ms", 300), ("1m30s", 90_000), ("1.5h", 5_400_000)] {
            assert_eq!(duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for text in ["", "+", "60", "1d", "-1s", "1 m", "2562048h"] {
            assert!(duration(text).is_err(), "{text}");
        }
        assert!(period("0s").is_err());
    }
}
