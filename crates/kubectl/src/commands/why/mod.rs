//! `kubectl volumesnapshot why`, and `describe`, which adds the events.

mod event_log;
mod events;
mod report;
mod rollback;
mod schedule;
mod snapshot;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};
use snapwarden_diagnose::{Diagnosis, explain};
use snapwarden_model::selector::Selector;
use snapwarden_model::{Key, Kind, Record};

pub use self::report::{Fix, Waiting};
use self::rollback::RollbackReport;
use self::schedule::ScheduleReport;
use self::snapshot::Investigation;
use crate::args::target::{self, Target};
use crate::args::{selection, selector};
use crate::cluster::api::{Api, Object};
use crate::cluster::connection::Connection;
use crate::cluster::inventory::Inventory;
use crate::output::failures::Failures;
use crate::output::{self, Output, terminal};

/// The objects do not say when the last wait ended, so a controller gets this long to act before it is called absent.
const RECHECK_DELAY: Duration = Duration::from_secs(2);

/// Show what a snapshot, a group, a schedule or a rollback waits for, and the command that would fix it
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  kubectl volumesnapshot why monday
  kubectl volumesnapshot why vgs/nightly -o json")]
pub struct Why {
    /// Snapshots, groups, schedules or rollbacks; vs/, vgs/, snapsched/ and snaprb/ say which, and vsc/ and vgsc/ name a content
    #[arg(id = "name", value_name = "NAME", required = true, value_parser = Target::parse_any)]
    targets: Vec<Target>,
    #[command(flatten)]
    output: Output,
}

/// Show what `why` shows, and the events
#[derive(Debug, clap::Args)]
pub struct Describe {
    /// Anything that `why` takes [default: all snapshots and groups in the namespace]
    #[arg(id = "name", value_name = "NAME", value_parser = Target::parse_any)]
    targets: Vec<Target>,
    /// Describe the snapshots and groups with these labels
    #[arg(short = 'l', long, value_parser = selector::parse_for_matching, conflicts_with = "name")]
    selector: Option<Selector>,
    #[command(flatten)]
    output: Output,
}

impl Why {
    pub async fn run(self, connection: &Connection) -> Result<()> {
        let asking = Asking { api: &connection.open().await?, connection, with_events: false };
        asking.print(self.targets.into_iter().map(Subject::Named).collect(), &self.output).await
    }
}

impl Describe {
    pub async fn run(self, connection: &Connection) -> Result<()> {
        let api = &connection.open().await?;
        let mut subjects: Vec<Subject> = self.targets.into_iter().map(Subject::Named).collect();
        if subjects.is_empty() {
            let objects = selection::matching(api, self.selector.as_ref()).await?;
            subjects.extend(objects.into_iter().map(Box::new).map(Subject::Listed));
        }
        if subjects.is_empty() {
            output::note_none_found("snapshots", &api.namespace);
        }
        Asking { api, connection, with_events: true }.print(subjects, &self.output).await
    }
}

struct Asking<'a> {
    api: &'a Api,
    connection: &'a Connection,
    with_events: bool,
}

enum Subject {
    Named(Target),
    Listed(Box<Object>),
}

struct Answer {
    key: Key,
    text: String,
    document: Value,
    finds_no_controller: bool,
}

impl Asking<'_> {
    /// The document is the answer itself if one name was given, and otherwise has the answers under `items`.
    async fn print(&self, subjects: Vec<Subject>, output: &Output) -> Result<()> {
        let is_one = matches!(subjects[..], [Subject::Named(_)]);
        let mut investigation = Investigation::new(self.api, self.connection);
        let (mut failures, mut keys, mut documents) = (Failures::default(), Vec::new(), Vec::new());
        let mut has_waited = false;
        let mut subjects = VecDeque::from(subjects);
        while let Some(subject) = subjects.pop_front() {
            let answer = self.answer(&mut investigation, &subject).await;
            if !has_waited && answer.as_ref().is_ok_and(|it| it.finds_no_controller) {
                tokio::time::sleep(RECHECK_DELAY).await;
                subjects.push_front(subject);
                self.refresh(subjects.make_contiguous()).await?;
                (investigation, has_waited) = (Investigation::new(self.api, self.connection), true);
                continue;
            }
            let Some(answer) = failures.check(answer) else { continue };
            match output.format {
                Some(_) => documents.push(answer.document),
                None => terminal::print(format_args!("{}{}", if keys.is_empty() { "" } else { "\n\n" }, answer.text))?,
            }
            keys.push(answer.key);
        }
        let document = if is_one { documents.pop() } else { Some(json!({"items": documents})) };
        output.format.zip(document).map_or(Ok(()), |(format, document)| format.print(&document, &keys))?;
        failures.into_result()
    }

    /// Lists again those of `subjects` that came from a list. One that has gone keeps the state in which it was last seen.
    async fn refresh(&self, subjects: &mut [Subject]) -> Result<()> {
        let mut listed: BTreeMap<Key, &mut Object> = BTreeMap::new();
        for subject in subjects {
            if let Subject::Listed(object) = subject {
                listed.insert(object.record.key().clone(), object);
            }
        }
        for kind in BTreeSet::from_iter(listed.keys().map(|key| key.kind)) {
            for object in self.api.list(kind, &self.api.namespace).await? {
                if let Some(earlier) = listed.remove(object.record.key()) {
                    *earlier = object;
                }
            }
        }
        Ok(())
    }

    async fn answer(&self, investigation: &mut Investigation<'_>, subject: &Subject) -> Result<Answer> {
        let kinds = [&target::SNAPSHOTS[..], &target::SCHEDULES, &[Kind::Rollback]].concat();
        let object = match subject {
            Subject::Named(target) => &target.find_among(self.api, &kinds).await?,
            Subject::Listed(object) => &**object,
        };
        let (mut text, mut document, finds_no_controller) = if let Record::Schedule(schedule) = &object.record {
            let report = ScheduleReport::of(self.api, self.connection, schedule).await?;
            (report.to_string(), json!(report), report.finds_no_operator())
        } else if let Record::Rollback(rollback) = &object.record {
            let report = RollbackReport::of(self.api, self.connection, rollback).await?;
            (report.to_string(), json!(report), report.finds_no_operator())
        } else {
            let report = investigation.report(object).await?;
            (report.to_string(), json!(report), matches!(report.diagnosis, Diagnosis::NoController(_)))
        };
        if self.with_events {
            let events = investigation.events(&object.record).await?;
            text = format!("{text}\n\n{events}");
            document["events"] = json!(events);
        }
        Ok(Answer { key: object.record.key().clone(), text, document, finds_no_controller })
    }
}

/// What `object` waits for, to complete another command's error.
pub async fn in_short(api: &Api, object: &Object) -> Option<String> {
    let mut inventory = Inventory::new(api, api.namespace.clone());
    let answer = inventory.answer(|visibility| explain(visibility, &object.record, None));
    let (diagnosis, _) = tokio::time::timeout(RECHECK_DELAY, answer).await.ok()?.ok()?;
    Some(terminal::shorten(&Waiting::of(&diagnosis)?.message, 2000))
}

/// The command that explains `key`.
pub fn command(connection: &Connection, key: &Key) -> String {
    connection.command(&["volumesnapshot", "why", &target::spelling(key)], &key.namespace)
}
