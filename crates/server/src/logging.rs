//! Logs in the two formats of Kubernetes components: one line for each event, whatever text it quotes.

use std::fmt::{Debug, Write as _};
use std::io::Write as _;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::{Value, json};
use snapwarden_model::Time;
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

/// The verbosity from which debug events are shown, by the convention of Kubernetes.
pub const DEBUG: u32 = 4;
pub const TRACE: u32 = 5;

#[derive(Clone, Copy)]
pub enum Format {
    Text,
    Json,
}

pub struct Options {
    pub format: Format,
    /// Whether all but warnings and errors go to stdout.
    pub split: bool,
    pub verbosity: u32,
    /// Patterns of source files, each with a verbosity of its own.
    pub files: Vec<(String, u32)>,
}

/// Changes the verbosity while the process runs.
pub struct Verbosity {
    flag: u32,
    current: Arc<AtomicU32>,
}

impl Verbosity {
    /// `None` goes back to the flag's.
    pub fn set(&self, verbosity: Option<u32>) {
        self.current.store(verbosity.unwrap_or(self.flag), Ordering::Relaxed);
        tracing::callsite::rebuild_interest_cache();
    }
}

pub fn start(options: Options) -> Verbosity {
    let verbosity = Verbosity { flag: options.verbosity, current: Arc::new(options.verbosity.into()) };
    // A program that embeds us and has a subscriber already keeps it.
    let _ = tracing_subscriber::registry().with(Logger { options, verbosity: verbosity.current.clone() }).try_init();
    verbosity
}

struct Logger {
    options: Options,
    verbosity: Arc<AtomicU32>,
}

impl<S: Subscriber> Layer<S> for Logger {
    fn enabled(&self, site: &Metadata<'_>, _: Context<'_, S>) -> bool {
        // Libraries' log lines are dropped, because kube logs each body that it cannot decode, a Secret's too.
        if !site.is_event() || !site.target().starts_with("snapwarden_") {
            return false;
        }
        let file = Path::new(site.file().unwrap_or_default()).file_stem().unwrap_or_default().to_string_lossy();
        let matches =
            |pattern: &str| pattern.strip_suffix('*').map_or(file == pattern, |start| file.starts_with(start));
        let own = self.options.files.iter().find(|(pattern, _)| matches(pattern)).map_or(0, |(_, own)| *own);
        verbosity_of(*site.level()) <= own.max(self.verbosity.load(Ordering::Relaxed))
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let site = event.metadata();
        let file = site.file().unwrap_or_default();
        let caller = format!("{}:{}", file.rsplit("src/").next().unwrap_or(file), site.line().unwrap_or_default());
        let mut entry = Entry { time: Time::now(), level: *site.level(), caller, fields: Fields::default() };
        event.record(&mut entry.fields);
        let line = entry.line(self.options.format);
        // There is nowhere to report that the log cannot be written.
        let _ = if self.options.split && entry.level > Level::WARN {
            std::io::stdout().write_all(line.as_bytes())
        } else {
            std::io::stderr().write_all(line.as_bytes())
        };
    }
}

fn verbosity_of(level: Level) -> u32 {
    match level {
        Level::TRACE => TRACE,
        Level::DEBUG => DEBUG,
        _ => 0,
    }
}

struct Entry {
    time: Time,
    level: Level,
    caller: String,
    fields: Fields,
}

impl Entry {
    fn line(&self, format: Format) -> String {
        let Fields { message, others } = &self.fields;
        let line = match format {
            Format::Text => {
                let severity = match self.level {
                    Level::ERROR => 'E',
                    Level::WARN => 'W',
                    _ => 'I',
                };
                let (time, pid) = (self.time.strftime("%m%d %H:%M:%S%.6f"), std::process::id());
                let head = format!("{severity}{time} {pid:7} {}] {}", self.caller, json!(message));
                others.iter().fold(head, |line, (key, value)| format!("{line} {key}={value}"))
            }
            Format::Json => {
                let own = [
                    ("ts", json!(self.time.as_microsecond() as f64 / 1e3)),
                    ("level", json!(self.level.as_str().to_lowercase())),
                    ("v", json!(verbosity_of(self.level))),
                    ("caller", json!(self.caller)),
                    ("msg", json!(message)),
                ];
                others.iter().cloned().chain(own).collect::<Value>().to_string()
            }
        };
        escaped(&line) + "\n"
    }
}

/// JSON's escapes leave in some characters that steer a terminal, break a line or reverse the text.
fn escaped(line: &str) -> String {
    let mut escaped = String::with_capacity(line.len() + 1);
    for character in line.chars() {
        if snapwarden_model::text::is_active(character) {
            let _ = write!(escaped, "\\u{:04x}", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    escaped
}

#[derive(Default)]
struct Fields {
    message: Value,
    others: Vec<(&'static str, Value)>,
}

impl Fields {
    fn add(&mut self, field: &Field, value: impl Into<Value>) {
        match field.name() {
            "message" => self.message = value.into(),
            name => self.others.push((name, value.into())),
        }
    }
}

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.add(field, format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.add(field, value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.add(field, value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.add(field, value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.add(field, value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str = "a\"\nE0101 forged\r\u{1b}[2J\u{9b}0m\u{2028}\u{202e}\u{61c}\u{200e}\u{200f}é";

    fn entry() -> Entry {
        let fields =
            Fields { message: "Call failed".into(), others: vec![("reason", HOSTILE.into()), ("n", 3.into())] };
        Entry {
            time: snapwarden_model::time::from_nanos(1_500_000),
            level: Level::WARN,
            caller: "a.rs:7".into(),
            fields,
        }
    }

    #[test]
    fn quoted_text_cannot_forge_a_line_or_steer_a_terminal() {
        let line = entry().line(Format::Text);
        let (head, rest) = line.split_once("] ").unwrap();
        assert!(head.starts_with("W0101 00:00:00.001500 ") && head.ends_with(" a.rs:7"), "{head}");
        assert_eq!(
            rest,
            concat!(
                r#""Call failed" reason="a\"\nE0101 forged\r\u001b[2J\u009b0m\u2028\u202e\u061c\u200e\u200fé" n=3"#,
                "\n"
            )
        );
    }

    #[test]
    fn json_keeps_the_text_exactly() {
        let line = entry().line(Format::Json);
        assert!(!line.trim_end().contains(char::is_control));
        assert_eq!(
            serde_json::from_str::<Value>(&line).unwrap(),
            json!({"ts": 1.5, "level": "warn", "v": 0, "caller": "a.rs:7", "msg": "Call failed", "reason": HOSTILE, "n": 3})
        );
    }

    #[test]
    fn only_our_own_events_are_heard_and_a_file_can_be_louder_than_the_rest() {
        let options = Options { format: Format::Text, split: false, verbosity: 0, files: vec![("log*".into(), DEBUG)] };
        let subscriber = tracing_subscriber::registry().with(Logger { options, verbosity: Arc::default() });
        tracing::subscriber::with_default(subscriber, || {
            assert!(tracing::event_enabled!(Level::DEBUG) && !tracing::event_enabled!(Level::TRACE));
            assert!(!tracing::event_enabled!(target: "kube_client::client", Level::ERROR));
        });
    }
}
