//! Versions as drivers write them.

use std::fmt;
use std::str::FromStr;

use semver::Prerelease;

/// One to three numbers, with an optional `v` before them and a pre-release or build after them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Version {
    text: String,
    numbers: [u64; 3],
    prerelease: Prerelease,
}

#[derive(Debug, thiserror::Error)]
#[error("expected a version such as 1.2 or v1.2.3")]
pub struct NotAVersion;

impl Version {
    /// In the order of semantic versioning: a pre-release comes before its release, and a build does not count.
    pub fn is_older_than(&self, other: &Version) -> bool {
        (self.numbers, &self.prerelease) < (other.numbers, &other.prerelease)
    }
}

// `semver::Version` refuses both `1.2` and calendar versions such as `25.02.0`.
impl FromStr for Version {
    type Err = NotAVersion;

    fn from_str(text: &str) -> Result<Version, NotAVersion> {
        let text = text.trim();
        let rest = text.strip_prefix(['v', 'V']).unwrap_or(text);
        let rest = rest.split_once('+').map_or(rest, |(rest, _build)| rest);
        let (release, prerelease) = rest.split_once('-').unwrap_or((rest, ""));
        let mut numbers = [0; 3];
        for (position, number) in release.split('.').enumerate() {
            *numbers.get_mut(position).ok_or(NotAVersion)? = number.parse().map_err(|_| NotAVersion)?;
        }
        Ok(Version { text: text.into(), numbers, prerelease: prerelease.parse().map_err(|_| NotAVersion)? })
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_compare_by_number_not_by_spelling() {
        let ascending = ["1", "1.2", "1.2.3-rc1+x", "1.2.3-rc2", "v1.2.3", "V1.10.0+build", "25.02.0"];
        let versions = ascending.map(|text| text.parse::<Version>().unwrap());
        for (i, a) in versions.iter().enumerate() {
            for (j, b) in versions.iter().enumerate() {
                assert_eq!(a.is_older_than(b), i < j, "{a} and {b}");
            }
        }
    }

    #[test]
    fn other_text_is_no_version() {
        for text in ["", "v", "canary", "1..2", "1.2.3.4", "1.x", "-1", "3f2a9c1"] {
            assert!(text.parse::<Version>().is_err(), "{text:?}");
        }
    }
}
