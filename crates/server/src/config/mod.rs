//! The settings that may change while the process runs, and the file that holds them.

pub mod flags;
pub mod reload;
pub mod values;

use std::num::NonZeroU32;
use std::time::Duration;

use serde::Deserialize;
use serde_saphyr::Spanned;
use snapwarden_engine as engine;

use crate::config::values::Parsed;
use crate::logging;

/// Settings from flags or from the file. Each one that is present replaces the earlier value.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Overrides {
    pub verbosity: Option<u32>,
    pub timeout: Option<Duration>,
    pub retry_start: Option<Duration>,
    pub retry_max: Option<Duration>,
    /// Zero is no limit.
    pub max_create_attempts: Option<u32>,
    /// Zero is no limit.
    pub settle_timeout: Option<Duration>,
    pub workers: Option<NonZeroU32>,
    pub drill_concurrency: Option<NonZeroU32>,
    /// Zero is no limit.
    pub drill_max_bytes: Option<i64>,
    pub drill_timeout: Option<Duration>,
}

type Entry = Option<Spanned<String>>;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct File {
    log_level: Entry,
    timeout: Entry,
    retry_interval_start: Entry,
    retry_interval_max: Entry,
    max_create_attempts: Entry,
    settle_timeout: Entry,
    worker_threads: Entry,
    drill_concurrency: Entry,
    drill_max_size: Entry,
    drill_timeout: Entry,
}

impl Overrides {
    /// Reads a configuration file. The error names the line.
    pub fn parse(yaml: &[u8]) -> Parsed<Overrides> {
        let file: Option<File> =
            serde_saphyr::from_reader(yaml).map_err(|error| error.without_snippet().to_string())?;
        let file = file.unwrap_or_default();
        Ok(Overrides {
            verbosity: value("log-level", file.log_level, level)?,
            timeout: value("timeout", file.timeout, values::period)?,
            retry_start: value("retry-interval-start", file.retry_interval_start, values::period)?,
            retry_max: value("retry-interval-max", file.retry_interval_max, values::period)?,
            max_create_attempts: value("max-create-attempts", file.max_create_attempts, values::count)?,
            settle_timeout: value("settle-timeout", file.settle_timeout, values::duration)?,
            workers: value("worker-threads", file.worker_threads, values::positive)?,
            drill_concurrency: value("drill-concurrency", file.drill_concurrency, values::positive)?,
            drill_max_bytes: value("drill-max-size", file.drill_max_size, values::bytes)?,
            drill_timeout: value("drill-timeout", file.drill_timeout, values::period)?,
        })
    }

    /// Settings that the role has no use for are passed over, so that one file can serve every role.
    pub fn apply(&self, mut config: engine::Config) -> engine::Config {
        let size = |number: NonZeroU32| usize::try_from(number.get()).unwrap_or(usize::MAX);
        config.timeout = self.timeout.unwrap_or(config.timeout);
        config.retry_max = self.retry_max.unwrap_or(config.retry_max);
        config.retry_start = self.retry_start.unwrap_or(config.retry_start).min(config.retry_max);
        if let Some(attempts) = self.max_create_attempts {
            config.settings.max_create_attempts = (attempts > 0).then_some(attempts);
        }
        config.settings.settle_timeout =
            self.settle_timeout.or(config.settings.settle_timeout).filter(|it| !it.is_zero());
        let workers = if config.settings.role.is_sidecar() { &mut config.max_calls } else { &mut config.max_requests };
        *workers = self.workers.map_or(*workers, size);
        if let Some(drills) = &mut config.settings.drills {
            drills.concurrency = self.drill_concurrency.map_or(drills.concurrency, size);
            drills.timeout = self.drill_timeout.unwrap_or(drills.timeout);
            drills.max_bytes = self.drill_max_bytes.or(drills.max_bytes).filter(|bytes| *bytes > 0);
        }
        config
    }
}

fn value<T>(key: &str, entry: Entry, parse: fn(&str) -> Parsed<T>) -> Parsed<Option<T>> {
    let parse = |Spanned { value, referenced, .. }: Spanned<String>| {
        parse(value.trim()).map_err(|reason| format!("{key} is {value:?} at line {}: {reason}", referenced.line()))
    };
    entry.map(parse).transpose()
}

fn level(text: &str) -> Parsed<u32> {
    match text.to_ascii_lowercase().as_str() {
        "info" => Ok(0),
        "debug" => Ok(logging::DEBUG),
        "trace" => Ok(logging::TRACE),
        _ => values::count(text).map_err(|_| "expected info, debug, trace, or a number as for --v".into()),
    }
}

#[cfg(test)]
mod tests {
    use snapwarden_plan::{Drills, Role};

    use super::*;

    const FULL: &str = "log-level: debug\ntimeout: 2m\nretry-interval-start: 2s\nretry-interval-max: \"1m\"\n\
                        max-create-attempts: 3 # then ask a human\nworker-threads: 8\ndrill-concurrency: 1\n\
                        drill-max-size: 10Gi\nsettle-timeout: 20m\n";

    #[test]
    fn every_key_reaches_the_engine() {
        let mut before = engine::Config::new(Role::Standalone);
        before.settings.drills = Some(Drills::default());
        let overrides = Overrides::parse(FULL.as_bytes()).unwrap();
        let after = overrides.apply(before);
        assert_eq!([after.timeout, after.retry_start, after.retry_max], [120, 2, 60].map(Duration::from_secs));
        assert_eq!((overrides.verbosity, after.max_calls, after.settings.max_create_attempts), (Some(4), 8, Some(3)));
        assert_eq!(
            after.settings.drills,
            Some(Drills { concurrency: 1, max_bytes: Some(10 << 30), ..Drills::default() })
        );
        assert_eq!(after.settings.settle_timeout, Some(Duration::from_secs(1200)));

        let lifted = Overrides::parse(b"settle-timeout: 0\nmax-create-attempts: 0\ndrill-max-size: 0")
            .unwrap()
            .apply(after)
            .settings;
        assert_eq!(lifted.settle_timeout, None);
        assert_eq!((lifted.max_create_attempts, lifted.drills.unwrap().max_bytes), (None, None));
    }

    #[test]
    fn a_file_saved_on_windows_means_the_same() {
        let windows = format!("\u{feff}{}", FULL.replace('\n', "\r\n"));
        let utf16: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [windows.as_bytes(), &utf16] {
            assert_eq!(Overrides::parse(bytes), Overrides::parse(FULL.as_bytes()));
        }
    }

    #[test]
    fn a_file_without_settings_changes_nothing() {
        for text in ["", "\n", "# nothing yet\n", "---\n", "{}", "timeout:\n"] {
            assert_eq!(Overrides::parse(text.as_bytes()), Ok(Overrides::default()), "{text:?}");
        }
    }

    #[test]
    fn a_mistake_is_refused_with_its_line() {
        for (line, named) in [
            ("timeot: 1m", "timeot"),
            ("timeout: 60", "unit"),
            ("worker-threads: 0", "worker-threads"),
            ("drill-max-size: 500m", "drill-max-size"),
            ("log-level: 2", "log-level"),
            ("timeout: [1m]", ""),
        ] {
            let error = Overrides::parse(format!("# settings\nlog-level: info\n{line}\n").as_bytes()).unwrap_err();
            assert!(error.contains("line 3") && error.contains(named), "{line}: {error}");
        }
    }
}
