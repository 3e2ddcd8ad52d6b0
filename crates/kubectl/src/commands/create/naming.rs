//! The new snapshot's name: `NAME`, or one that `--generate-name` makes up.
//!
//! The plugin adds the suffix itself, because an import's content and the clean-up after `--before` need the name before
//! the API server has answered.

use anyhow::{Result, bail};
use snapwarden_model::{Str, names};

use crate::args::target::Target;

/// The API server's own characters and lengths for `generateName`.
const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
const SUFFIX_CHARS: usize = 5;
const MAX_PREFIX_CHARS: usize = 63 - SUFFIX_CHARS;

#[derive(Debug, clap::Args)]
pub struct Naming {
    /// The name to give it
    #[arg(id = "new_name", value_name = "NAME", value_parser = name, required_unless_present = "generate_name")]
    name: Option<Str>,
    /// Name it PREFIX and five random characters [default PREFIX: NAME, or else the PVC's name, and a dash]
    #[arg(long, value_name = "PREFIX", num_args = 0..=1, value_parser = prefix)]
    generate_name: Option<Option<Str>>,
}

pub struct Name {
    pub name: Str,
    /// What the name was generated from, if it was.
    pub prefix: Option<String>,
}

impl Naming {
    pub fn choose(&self, pvc: Option<&Str>) -> Result<Name> {
        let prefix: String = match (&self.name, &self.generate_name) {
            (Some(name), None) => return Ok(Name { name: name.clone(), prefix: None }),
            (None, Some(Some(prefix))) => prefix.to_string(),
            (name, Some(None)) => format!("{}-", name.as_ref().or(pvc).map_or("snapshot", |name| name)),
            (Some(_), Some(Some(_))) | (None, None) => bail!("give either a name or --generate-name PREFIX"),
        };
        let suffix = std::iter::repeat_with(|| fastrand::choice(ALPHABET).map(|c| char::from(*c))).take(SUFFIX_CHARS);
        let name: String = prefix.chars().take(MAX_PREFIX_CHARS).chain(suffix.flatten()).collect();
        Ok(Name { name: name.into(), prefix: Some(prefix) })
    }
}

fn name(text: &str) -> Result<Str, String> {
    Target::parse(text).map(|target| target.name)
}

fn prefix(text: &str) -> Result<Str, &'static str> {
    let rule = "a prefix has lower-case letters, digits, '-' and '.', and starts with a letter or digit";
    Some(text.trim()).filter(|it| !it.is_empty() && names::is_subdomain(&format!("{it}x"))).map(Str::from).ok_or(rule)
}
