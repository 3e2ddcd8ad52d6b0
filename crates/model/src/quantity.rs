//! Sizes in bytes, read as people type them and written as Kubernetes does. Exact: no floats.

const UNITS: [char; 6] = ['K', 'M', 'G', 'T', 'P', 'E'];

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadSize {
    #[error("{0:?} is not a size: write a number and a unit, such as 10Gi, 5.5 GiB or 5GB")]
    Malformed(String),
    #[error("{0:?} is ambiguous: Kubernetes reads \"m\" as thousandths of a byte; write Mi or MB")]
    Ambiguous(String),
    #[error("{0:?} is out of range: a size is at least one byte and less than 8Ei")]
    OutOfRange(String),
}

/// Reads `10Gi`, `10gib`, `5.5 GiB`, `5GB` or `1e9`. A fraction of a byte is rounded up, as Kubernetes does.
pub fn parse(text: &str) -> Result<i64, BadSize> {
    let malformed = || BadSize::Malformed(text.into());
    let trimmed = text.trim();
    let trimmed = trimmed.strip_prefix('+').unwrap_or(trimmed);
    let (number, unit) =
        trimmed.split_at(trimmed.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(trimmed.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if fraction.contains('.') || (whole.is_empty() && fraction.is_empty()) {
        return Err(malformed());
    }
    if unit.trim_start() == "m" {
        return Err(BadSize::Ambiguous(text.into()));
    }
    let (factor, exponent) = scale(&unit.trim_start().to_ascii_uppercase()).ok_or_else(malformed)?;

    let fraction = fraction.trim_end_matches('0');
    let bytes = || {
        let digits = format!("0{whole}{fraction}").parse::<u128>().ok()?.checked_mul(factor)?;
        let exponent = exponent.checked_sub(fraction.len().try_into().ok()?)?;
        let power = 10_u128.checked_pow(exponent.unsigned_abs())?;
        let bytes = if exponent < 0 { digits.div_ceil(power) } else { digits.checked_mul(power)? };
        i64::try_from(bytes).ok().filter(|bytes| *bytes > 0)
    };
    bytes().ok_or_else(|| BadSize::OutOfRange(text.into()))
}

/// A quantity as the API server writes it, which turns `1.1Gi` into thousandths of a byte.
pub fn stored(quantity: &str) -> Option<i64> {
    match quantity.strip_suffix('m') {
        Some(thousandths) => parse(&format!("{thousandths}e-3")).ok(),
        None => parse(quantity).ok(),
    }
}

/// An upper-case unit as a factor and a power of ten.
fn scale(unit: &str) -> Option<(u128, i32)> {
    if let Some(exponent) = unit.strip_prefix('E').and_then(|exponent| exponent.parse().ok()) {
        return Some((1, exponent));
    }
    let unit = unit.strip_suffix('B').unwrap_or(unit);
    if unit.is_empty() {
        return Some((1, 0));
    }
    let (rest, rank) =
        UNITS.iter().zip(1_i32..).find_map(|(prefix, rank)| Some((unit.strip_prefix(*prefix)?, rank)))?;
    match rest {
        "" => Some((1, 3 * rank)),
        "I" => Some((1 << (10 * rank), 0)),
        _ => None,
    }
}

/// The largest binary unit that divides `bytes` exactly, or a plain integer.
pub fn format(bytes: i64) -> String {
    let fits = UNITS.iter().zip(1_u32..).filter(|(_, rank)| bytes != 0 && bytes % (1 << (10 * rank)) == 0).last();
    match fits {
        Some((unit, rank)) => format!("{}{unit}i", bytes >> (10 * rank)),
        None => bytes.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn sizes_are_read_as_people_type_them() {
        for (text, bytes) in [
            ("10Gi", 10 << 30),
            ("10gi", 10 << 30),
            ("10gib", 10 << 30),
            (" 5.5 GiB\r\n", 11 << 29),
            ("5\u{a0}GB", 5_000_000_000),
            ("500M", 500_000_000),
            ("500mb", 500_000_000),
            ("1e9", 1_000_000_000),
            ("1.5E+3", 1500),
            ("1E", 1_000_000_000_000_000_000),
            ("0.1Ki", 103),
            ("9007199254740993", 9_007_199_254_740_993),
            ("12 B", 12),
        ] {
            assert_eq!(parse(text), Ok(bytes), "{text:?}");
        }
    }

    #[test]
    fn what_is_not_clearly_a_size_is_refused() {
        assert_eq!(parse("500m"), Err(BadSize::Ambiguous("500m".into())));
        for text in ["", "Gi", "-1Gi", "1,5Gi", "1.2.3", "1 000", "10Gix", "."] {
            assert_eq!(parse(text), Err(BadSize::Malformed(text.into())));
        }
        for text in ["0", "8Ei", "1e400", "1e-2147483648"] {
            assert_eq!(parse(text), Err(BadSize::OutOfRange(text.into())));
        }
    }

    #[test]
    fn sizes_are_written_in_the_largest_unit_that_fits() {
        assert_eq!([1 << 30, 3 << 29, 1000, 1025].map(format), ["1Gi", "1536Mi", "1000", "1025"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn what_is_written_reads_back(units in 1..4096_i64, shift in 0..50_u32) {
            prop_assert_eq!(parse(&format(units << shift)), Ok(units << shift));
        }

        #[test]
        fn any_text_is_a_positive_size_or_an_error(text in "[0-9.eE+ KMGiBb\u{e9}-]{0,50}") {
            prop_assert!(parse(&text).ok().is_none_or(|bytes| bytes > 0));
        }
    }
}
