//! `kubectl volumesnapshot why`.

mod report;
mod schedule;
#[cfg(test)]
mod tests;

use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use self::report::Report;
pub use self::report::{Fix, Waiting};
use self::schedule::ScheduleReport;
use super::api::{Api, Object, raised_at, text};
use super::connection::Connection;
use super::inventory::Inventory;
use super::output::Output;
use super::target::{self, Target};
use super::terminal;
use crate::api::record::Variant;
use crate::api::{Content, Key, Kind, Record, Snapshot, Store, Time};
use crate::diagnose::Visibility;
use crate::diagnose::{Diagnosis, Related, chain, earlier_snapshot, explain, remedy};
use crate::plan::WaitName;

/// The objects do not say when the last wait ended, so a controller gets this long to act before it is called absent.
const RECHECK_DELAY: Duration = Duration::from_secs(2);

/// Show what a snapshot, a group or a schedule waits for, and the command that would fix it
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  kubectl volumesnapshot why monday
  kubectl volumesnapshot why vgs/nightly -o json")]
pub struct Why {
    /// A snapshot, a group or a schedule; vs/, vgs/ and snapsched/ say which, and vsc/ and vgsc/ name a content
    #[arg(id = "name", value_name = "NAME", value_parser = Target::parse_any)]
    target: Target,
    #[command(flatten)]
    output: Output,
}

struct Answer {
    key: Key,
    text: String,
    document: Value,
    finds_no_controller: bool,
}

impl Why {
    pub async fn run(self, connection: &Connection) -> Result<()> {
        let api = connection.open().await?;
        let mut answer = self.answer(&api, connection).await?;
        if answer.finds_no_controller {
            tokio::time::sleep(RECHECK_DELAY).await;
            answer = self.answer(&api, connection).await?;
        }
        match self.output.format {
            Some(format) => format.print(&answer.document, [&answer.key]),
            None => Ok(terminal::print(answer.text)?),
        }
    }

    async fn answer(&self, api: &Api, connection: &Connection) -> Result<Answer> {
        let object = self.target.find_among(api, &[target::SNAPSHOTS, target::SCHEDULES].concat()).await?;
        let (text, document, finds_no_controller) = if let Record::Schedule(schedule) = &object.record {
            let report = ScheduleReport::of(api, connection, schedule).await?;
            (report.to_string(), json!(report), report.finds_no_operator())
        } else {
            let report = Why::investigate(api, connection, &object).await?;
            (report.to_string(), json!(report), matches!(report.diagnosis, Diagnosis::NoController(_)))
        };
        Ok(Answer { key: object.record.key().clone(), text, document, finds_no_controller })
    }

    async fn investigate(api: &Api, connection: &Connection, object: &Object) -> Result<Report> {
        let subject = &object.record;
        let event = api.last_event(subject).await;
        let event = event.as_ref().and_then(|event| text(event, "/message"));
        let mut inventory = Inventory::new(api, api.namespace.clone());
        inventory.add(object.clone());
        let question = |visibility: &Visibility| (explain(visibility, subject, event), chain(visibility, subject));
        let ((mut diagnosis, links), unseen) = inventory.answer(question).await?;

        let of_chain = || links.iter().filter_map(|link| inventory.get(&link.key));
        let content = of_chain().chain([subject]).find_map(Content::of);
        if let (Some(_), Some(content)) = (diagnosis.wait_name(), content.and_then(|it| inventory.object(&it.meta.key)))
            && let Some(event) = event_since_last_write(api, content).await
        {
            diagnosis = diagnosis.unless_refused(&event);
        }
        let driver = of_chain().find_map(driver_of);
        let mut related = Related { chain: &links, classes: inventory.all(), driver, content, ..Related::default() };
        if let (Some(WaitName::SecretUnreadable), Some(secret)) = (diagnosis.wait_name(), related.secret(subject)) {
            related.is_secret_namespace_active = api.is_namespace_active(&secret.namespace).await;
        }
        let mut remedy = remedy(subject, &diagnosis, &related);
        for command in remedy.iter_mut().flat_map(|remedy| &mut remedy.commands) {
            command.words.extend(connection.flags());
            if let Some(version) = command.input.as_mut().and_then(|class| class.get_mut("apiVersion")) {
                let kind = subject.key().kind;
                *version = kind.api_version(api.version(kind).await?).into();
            }
        }
        let mut note = None;
        if let Some(snapshot) = Snapshot::of(subject) {
            inventory.list(Kind::Content(snapshot.family)).await?;
            note = earlier_snapshot(snapshot, &inventory.all());
        }
        note.iter_mut().flat_map(|note| &mut note.commands).for_each(|it| it.words.extend(connection.flags()));
        Ok(Report::new(subject, diagnosis, links, remedy, &unseen).with_note(note))
    }
}

/// The message of the latest event about `object`, unless the object has changed since.
async fn event_since_last_write(api: &Api, object: &Object) -> Option<String> {
    let event = api.last_event(&object.record).await?;
    let managers = object.json.pointer("/metadata/managedFields").and_then(Value::as_array);
    let written =
        managers.into_iter().flatten().filter_map(|manager| text(manager, "/time")?.parse::<Time>().ok()).max();
    text(&event, "/message").filter(|_| raised_at(&event) >= written).map(String::from)
}

fn driver_of(record: &Record) -> Option<&str> {
    match record {
        Record::Pv(volume) => Some(&volume.csi.as_ref()?.driver),
        Record::Content(content) => Some(&content.driver),
        _ => None,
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
    let names = ["kubectl", "volumesnapshot", "why", &target::spelling(key), "-n", &key.namespace].map(String::from);
    terminal::quote(names.into_iter().chain(connection.flags()))
}
