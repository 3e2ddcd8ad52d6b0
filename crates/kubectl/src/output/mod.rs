//! `-o`, tables and ages, as kubectl prints them.

pub mod columns;
pub mod exit;
pub mod failures;
pub mod file_name;
pub mod progress;
pub mod terminal;
pub mod time;

use anyhow::Result;
use serde::Serialize;
use serde_json::{Value, json};
use snapwarden_model::check::CheckResult;
use snapwarden_model::consistency::Consistency;
use snapwarden_model::drill::{DrillResult, Phase};
pub use snapwarden_model::text::table;
use snapwarden_model::{Key, Time, text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Json,
    Yaml,
    Name,
}

#[derive(Debug, clap::Args)]
pub struct Output {
    /// Print for a program to read
    #[arg(short = 'o', long = "output", id = "output", value_name = "FORMAT", overrides_with = "output")]
    pub format: Option<Format>,
}

impl Format {
    /// Prints `document`, which is about the objects `keys`.
    pub fn print<'a>(self, document: &impl Serialize, keys: impl IntoIterator<Item = &'a Key>) -> Result<()> {
        match self {
            Format::Json => terminal::print(inert(&serde_json::to_string_pretty(document)?))?,
            Format::Yaml => terminal::print(serde_saphyr::to_string(document)?.trim_end_matches('\n'))?,
            Format::Name => keys.into_iter().try_for_each(|key| terminal::print(name(key)))?,
        }
        Ok(())
    }

    /// Prints one of a stream of documents.
    pub fn print_one_of_many(self, document: &impl Serialize, key: &Key) -> Result<()> {
        if self == Format::Yaml {
            terminal::print("---")?;
        }
        self.print(document, [key])
    }
}

/// JSON needs only the first 32 control characters escaped, and a terminal acts on more.
fn inert(json: &str) -> String {
    let mut escaped: String = String::with_capacity(json.len());
    for c in json.chars() {
        if c != '\n' && text::is_active(c) { escaped += &format!("\\u{:04x}", u32::from(c)) } else { escaped.push(c) }
    }
    escaped
}

/// Several objects as one document.
pub fn list(items: Vec<Value>) -> Value {
    json!({"apiVersion": "v1", "kind": "List", "items": items})
}

/// The manifest of the object `key`. An empty namespace is left out, and so is each field of `spec` that is null.
pub fn manifest(key: &Key, version: &str, spec: Value) -> Value {
    let metadata = json!({"name": key.name, "namespace": Some(&key.namespace).filter(|it| !it.is_empty())});
    let api_version = key.kind.api_version(version);
    without_nulls(json!({"apiVersion": api_version, "kind": key.kind.name(), "metadata": metadata, "spec": spec}))
}

/// `value` without the fields that are null, for a manifest that a user may save.
pub fn without_nulls(value: Value) -> Value {
    let Value::Object(fields) = value else { return value };
    fields.into_iter().filter(|(_, it)| !it.is_null()).map(|(name, it)| (name, without_nulls(it))).collect()
}

/// An empty namespace stands for all.
pub fn note_none_found(what: &str, namespace: &str) {
    let place = if namespace.is_empty() { String::new() } else { format!(" in {namespace} namespace") };
    terminal::note(format_args!("No {what} found{place}."));
}

/// `passed 5m ago` for a drill, or `check passed 5m ago`. A check outranks a drill, unless it says nothing and that failed.
pub fn last_test(drill: Option<&DrillResult>, check: Option<&CheckResult>, now: Time) -> Option<String> {
    let has_failed: bool = drill.is_some_and(|drill| drill.phase == Phase::Failed);
    let check = check.filter(|check| check.is_verdict() || !has_failed);
    let of_check = check.map(|it| (format!("check {}", it.summary()), it.time));
    let (what, time): (String, Time) = of_check.or(drill.map(|it| (format!("{:?}", it.phase), it.time)))?;
    Some(format!("{what} {} ago", age(time, now)).to_lowercase())
}

/// `volumesnapshot.snapshot.storage.k8s.io/NAME`.
pub fn name(key: &Key) -> String {
    let (kind, name) = (key.kind.name().to_lowercase(), terminal::clean(&key.name));
    match key.kind.api_group() {
        "" => format!("{kind}/{name}"),
        group => format!("{kind}.{group}/{name}"),
    }
}

pub fn age(since: Time, now: Time) -> String {
    const MINUTE: i64 = 60;
    const HOUR: i64 = 60 * MINUTE;
    const DAY: i64 = 24 * HOUR;
    match now.duration_since(since).as_secs().max(0) {
        seconds if seconds < 2 * MINUTE => format!("{seconds}s"),
        seconds if seconds < 3 * HOUR => format!("{}m", seconds / MINUTE),
        seconds if seconds < 2 * DAY => format!("{}h", seconds / HOUR),
        seconds => format!("{}d", seconds / DAY),
    }
}

/// The end of a sentence about a snapshot's data.
pub fn in_brackets(of_data: Option<Consistency>) -> String {
    of_data.map(|it| format!(" ({})", consistency(it))).unwrap_or_default()
}

pub fn consistency(consistency: Consistency) -> &'static str {
    match consistency {
        Consistency::Application => "application-consistent",
        Consistency::Crash => "crash-consistent",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_keeps_its_value_and_does_nothing_to_a_terminal() {
        let document = json!({"name": "é\n\x1b\x7f\u{9b}\u{202e}"});
        let printed = inert(&serde_json::to_string_pretty(&document).unwrap());
        assert!(!printed.lines().any(|line| line.contains(text::is_active)));
        assert_eq!(serde_json::from_str::<Value>(&printed).unwrap(), document);
    }
}
