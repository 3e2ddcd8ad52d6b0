//! The events that `describe` adds to the answer of `why`.

use std::fmt;

use console::style;
use serde::Serialize;
use serde_json::Value;
use snapwarden_model::{Record, Time};

use super::event_log::EventLog;
use crate::cluster::api::{raised_at, text};
use crate::output;
use crate::output::terminal::{clean, shorten};

/// `-o json` has the rest.
const MAX_MESSAGE_CHARS: usize = 500;

/// The oldest first. `None` if they could not be listed.
#[derive(Serialize)]
pub struct Events(Option<Vec<Event>>);

#[derive(Serialize)]
struct Event {
    r#type: String,
    reason: String,
    time: Option<Time>,
    count: u64,
    /// The kind of the object that it is about.
    kind: &'static str,
    message: String,
}

impl Events {
    pub async fn of(log: &mut EventLog<'_>, subject: &Record, content: Option<&Record>) -> Events {
        let Some(own) = log.about(subject).await else { return Events(None) };
        let mut events: Vec<Event> = own.iter().map(|event| Event::of(subject, event)).collect();
        if let Some(content) = content {
            let listed = log.about(content).await.unwrap_or_default();
            events.extend(listed.iter().map(|event| Event::of(content, event)));
        }
        events.sort_by_key(|event| event.time);
        Events(Some(events))
    }
}

impl Event {
    fn of(about: &Record, event: &Value) -> Event {
        let field = |pointer| text(event, pointer).unwrap_or_default().to_owned();
        Event {
            r#type: field("/type"),
            reason: field("/reason"),
            time: raised_at(event),
            count: ["/series/count", "/count"].iter().find_map(|it| event.pointer(it)?.as_u64()).unwrap_or(1),
            kind: about.key().kind.name(),
            message: field("/message"),
        }
    }

    fn cells(&self, now: Time) -> Vec<String> {
        let age = self.time.map_or("<unknown>".into(), |time| output::age(time, now));
        let age = if self.count > 1 { format!("{age} (x{})", self.count) } else { age };
        let message = shorten(&self.message, MAX_MESSAGE_CHARS);
        [&format!("  {}", self.r#type), &self.reason, &age, self.kind, &message].map(clean).into()
    }
}

impl fmt::Display for Events {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", style("Events:").bold())?;
        let events = match self.0.as_deref() {
            None => return f.write_str(" <unknown>; listing them needs the permission `list` on events"),
            Some([]) => return f.write_str(" <none>"),
            Some(events) => events,
        };
        let (headings, now) = (["  TYPE", "REASON", "AGE", "OBJECT", "MESSAGE"].map(String::from), Time::now());
        write!(f, "\n{}", output::table([headings.into()].into_iter().chain(events.iter().map(|it| it.cells(now)))))
    }
}
