//! The answer of `why`, as text and as a document.

use std::collections::BTreeSet;
use std::fmt;

use console::style;
use serde::Serialize;
use snapwarden_diagnose::{self as diagnose, Command, Diagnosis, Link, Remedy};
use snapwarden_model::check::CheckResult;
use snapwarden_model::drill::DrillResult;
use snapwarden_model::record::Variant;
use snapwarden_model::{Key, Kind, Record, Snapshot, Str};

use crate::output;
use crate::output::terminal::{self, clean, quote, shorten};

/// `-o json` has the rest.
const MAX_MESSAGE_CHARS: usize = 2000;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WhyReport {
    #[serde(skip)]
    pub key: Key,
    #[serde(skip)]
    pub diagnosis: Diagnosis,
    kind: &'static str,
    namespace: Str,
    name: Str,
    state: &'static str,
    chain: Vec<Step>,
    waiting_for: Option<Waiting>,
    /// `status.error`, which may be older than the finding, or another controller's.
    error: Option<Str>,
    last_drill: Option<Box<DrillResult>>,
    last_check: Option<Box<CheckResult>>,
    fix: Option<Fix>,
    note: Option<Note>,
    /// The resources that the user may not read.
    unseen: Vec<&'static str>,
}

#[derive(Clone, Serialize)]
pub struct Waiting {
    pub reason: &'static str,
    pub message: String,
}

#[derive(Serialize)]
struct Step {
    kind: &'static str,
    name: Str,
    exists: Option<bool>,
    detail: String,
}

#[derive(Serialize)]
pub struct Fix {
    pub advice: &'static str,
    pub commands: Vec<String>,
}

impl Fix {
    pub fn of(remedy: &Remedy) -> Fix {
        Fix { advice: remedy.advice, commands: remedy.commands.iter().map(for_shell).collect() }
    }
}

#[derive(Serialize)]
struct Note {
    message: String,
    commands: Vec<String>,
}

impl Waiting {
    pub fn of(diagnosis: &Diagnosis) -> Option<Waiting> {
        Some(Waiting { reason: diagnosis.name()?, message: diagnosis.to_string() })
    }
}

impl WhyReport {
    pub fn new(
        subject: &Record,
        diagnosis: Diagnosis,
        links: Vec<Link>,
        remedy: Option<Remedy>,
        unseen: &BTreeSet<Kind>,
    ) -> WhyReport {
        let (key, snapshot) = (subject.key().clone(), Snapshot::of(subject));
        let step = |Link { key, exists, detail }| Step { kind: key.kind.name(), name: key.name, exists, detail };
        WhyReport {
            kind: key.kind.name(),
            namespace: key.namespace.clone(),
            name: key.name.clone(),
            state: diagnosis.state(subject),
            chain: links.into_iter().map(step).collect(),
            waiting_for: Waiting::of(&diagnosis),
            error: snapshot.and_then(diagnose::error).map(Str::from),
            last_check: snapshot.and_then(|it| it.check_result.clone()),
            last_drill: snapshot.and_then(|snapshot| snapshot.drill_result.clone()),
            fix: remedy.as_ref().map(Fix::of),
            unseen: unseen.iter().map(|kind| kind.plural()).collect(),
            note: None,
            key,
            diagnosis,
        }
    }

    pub fn with_note(self, note: Option<diagnose::Note>) -> WhyReport {
        let note = note.map(|it| Note { message: it.message, commands: it.commands.iter().map(for_shell).collect() });
        WhyReport { note, ..self }
    }
}

fn for_shell(command: &Command) -> String {
    let input = command.input.as_ref().map(|input| format!("printf %s {} | ", quote([input])));
    format!("{}kubectl {}", input.unwrap_or_default(), quote(&command.words))
}

impl fmt::Display for WhyReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let short = |text: &str| clean(shorten(text, MAX_MESSAGE_CHARS));
        writeln!(f, "{}: {}", style(clean(&self.key)).bold(), terminal::state(self.state))?;
        let rows = self.chain.iter().map(|it| vec![format!("  {}", it.kind), short(&it.name), short(&it.detail)]);
        if !self.chain.is_empty() {
            writeln!(f, "{}", output::table(rows))?;
        }
        let mut line = |label: &str, text: &str| write!(f, "\n{} {}", style(format!("{label}:")).bold(), short(text));
        match &self.waiting_for {
            Some(wait) => line(&format!("Waits for ({})", wait.reason), &wait.message)?,
            None => line("Waits for", "nothing")?,
        }
        let is_news = |error: &&str| {
            self.waiting_for.as_ref().is_none_or(|wait| wait.message != Diagnosis::of_error(error).to_string())
        };
        if let Some(error) = self.error.as_deref().filter(is_news) {
            line("Its status says", error)?;
        }
        if let Some(drill) = &self.last_drill {
            line(
                "Last drill",
                format!("{:?} at {}. {}", drill.phase, drill.time.strftime("%F %T UTC"), drill.message).trim(),
            )?;
        }
        if let Some(check) = &self.last_check {
            let part: &str = if check.has_passed_in_part() { " in part" } else { "" };
            let time = check.time.strftime("%F %T UTC");
            line("Last check", &format!("{:?}{part} at {time}. {}", check.phase, check.message))?;
        }
        if !self.unseen.is_empty() {
            line("Could not see", &format!("{} (not allowed); the status stands in for them", self.unseen.join(", ")))?;
        }
        let fix = self.fix.as_ref().map(|fix| ("Fix:", fix.advice, &fix.commands));
        let note = self.note.as_ref().map(|note| ("Note:", &*note.message, &note.commands));
        for (label, text, commands) in fix.into_iter().chain(note) {
            write!(f, "\n{} {}", style(label).bold(), short(text))?;
            commands.iter().try_for_each(|command| write!(f, "\n  {}", style(command).cyan()))?;
        }
        Ok(())
    }
}
