//! The answer of `why` for a schedule, as text and as a document.

use std::fmt;

use anyhow::Result;
use console::style;
use jiff::tz::TimeZone;
use serde::Serialize;
use snapwarden_diagnose::Visibility;
use snapwarden_diagnose::schedule::{Census, NO_OPERATOR, explain};
use snapwarden_model::wire::schedule::Behind;
use snapwarden_model::{Key, Schedule, Str, Time};
use snapwarden_plan::schedule::ValidSpec;

use super::report::Fix;
use crate::cluster::api::{Api, Error};
use crate::cluster::connection::Connection;
use crate::commands::schedule::{local_time, read_series};
use crate::output;
use crate::output::terminal::{self, clean};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ScheduleReport {
    #[serde(skip)]
    key: Key,
    #[serde(skip)]
    zone: TimeZone,
    kind: &'static str,
    namespace: Str,
    name: Str,
    state: &'static str,
    schedule: String,
    /// `None` if the user may not list them, or the spec has a fault.
    #[serde(rename = "claims")]
    claims: Option<usize>,
    ready_snapshots: Option<usize>,
    last_schedule_time: Option<Time>,
    last_successful_time: Option<Time>,
    next_schedule_time: Option<Time>,
    waiting_for: Option<Problem>,
    behind: Vec<Behind>,
    fix: Option<Fix>,
}

#[derive(Serialize)]
struct Problem {
    reason: String,
    message: String,
}

impl ScheduleReport {
    pub async fn of(api: &Api, connection: &Connection, schedule: &Schedule) -> Result<ScheduleReport> {
        let (key, status, now) = (&schedule.meta.key, &schedule.status, Time::now());
        let spec = ValidSpec::of(schedule).ok();
        let census = match (&spec, read_series(api, schedule, None).await) {
            (None, _) | (_, Err(Error::Forbidden(_) | Error::NotServed(_))) => None,
            (Some(spec), read) => Some(Visibility::new(&read?, now).ask(|view| Census::of(view, schedule, spec)).0),
        };
        let finding = explain(schedule, census.as_ref(), now);
        let complete = |entry| if let Some(census) = &census { census.complete(entry) } else { entry };
        Ok(ScheduleReport {
            key: key.clone(),
            zone: spec.map_or(TimeZone::UTC, |spec| spec.timetable.zone),
            kind: key.kind.name(),
            namespace: key.namespace.clone(),
            name: key.name.clone(),
            state: finding.as_ref().map_or("ready", |it| it.state),
            schedule: schedule.spec.schedule.clone(),
            claims: census.as_ref().map(|it| it.pvcs),
            ready_snapshots: census.as_ref().map(|it| it.ready_snapshots),
            last_schedule_time: status.last_schedule_time,
            last_successful_time: status.last_successful_time,
            next_schedule_time: status.next_schedule_time,
            waiting_for: finding.as_ref().map(|it| Problem { reason: it.reason.clone(), message: it.message.clone() }),
            behind: status.behind.iter().flatten().cloned().map(complete).collect(),
            fix: finding.map(|mut it| {
                it.remedy.commands.iter_mut().for_each(|command| command.words.extend(connection.flags()));
                Fix::of(&it.remedy)
            }),
        })
    }

    pub fn finds_no_operator(&self) -> bool {
        self.waiting_for.as_ref().is_some_and(|it| it.reason == NO_OPERATOR)
    }
}

impl fmt::Display for ScheduleReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}: {}", style(clean(&self.key)).bold(), terminal::state(self.state))?;
        let time = |time: Option<Time>| time.map_or("<none>".into(), |time| local_time(time, &self.zone));
        let count = |count: Option<usize>| count.map_or("<unknown>".into(), |count| count.to_string());
        let facts = [
            ("Schedule", clean(&self.schedule)),
            ("PVCs", count(self.claims)),
            ("Ready snapshots", count(self.ready_snapshots)),
            ("Last run", time(self.last_schedule_time)),
            ("Last success", time(self.last_successful_time)),
            ("Next run", time(self.next_schedule_time)),
        ];
        writeln!(f, "{}\n", output::table(facts.map(|(label, value)| vec![format!("  {label}"), value])))?;
        let Some(Problem { reason, message }) = &self.waiting_for else {
            return write!(f, "{} its next run", style("Waits for:").bold());
        };
        write!(f, "{} {}", style(format!("Waits for ({}):", clean(reason))).bold(), clean(message))?;
        for entry @ Behind { reason, message, .. } in &self.behind {
            let subject = entry.subject();
            write!(f, "\n  {}", clean(terminal::shorten(&format!("{subject} ({reason}): {message}"), 2000)))?;
        }
        let Some(fix) = &self.fix else { return Ok(()) };
        write!(f, "\n{} {}", style("Fix:").bold(), fix.advice)?;
        fix.commands.iter().try_for_each(|command| write!(f, "\n  {}", style(command).cyan()))
    }
}
