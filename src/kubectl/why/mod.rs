//! `kubectl volumesnapshot why`.

mod report;
#[cfg(test)]
mod tests;

use std::time::Duration;

use anyhow::Result;
use serde_json::json;

use self::report::Report;
pub use self::report::Waiting;
use super::api::{Api, Object, text};
use super::connection::Connection;
use super::inventory::Inventory;
use super::output::Output;
use super::target::{self, Target};
use super::terminal;
use crate::api::{Key, Record, Store};
use crate::plan::Sight;
use crate::plan::explain::{Finding, Surroundings, chain, explain, remedy};

/// The objects do not tell when an old wait ended, so a controller gets this long to show that it has noticed.
const SECOND_LOOK: Duration = Duration::from_secs(2);

/// Show what a snapshot or a group rests on, what it waits for, and the command that would fix it
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  kubectl volumesnapshot why monday
  kubectl volumesnapshot why vgs/nightly -o json")]
pub struct Why {
    /// A snapshot or a group; vs/NAME and vgs/NAME say which, and vsc/NAME and vgsc/NAME name a content
    #[arg(id = "name", value_name = "NAME", value_parser = Target::parse)]
    target: Target,
    #[command(flatten)]
    output: Output,
}

impl Why {
    pub async fn run(self, connection: &Connection) -> Result<()> {
        let api = connection.open().await?;
        let mut report = self.investigate(&api, connection).await?;
        if matches!(report.finding, Finding::NoController(_)) {
            tokio::time::sleep(SECOND_LOOK).await;
            report = self.investigate(&api, connection).await?;
        }
        match self.output.format {
            Some(format) => format.print(&json!(report), [&report.key]),
            None => Ok(terminal::print(report)?),
        }
    }

    async fn investigate(&self, api: &Api, connection: &Connection) -> Result<Report> {
        let object = self.target.find(api).await?;
        let subject = &object.record;
        let event = api.last_event(subject).await;
        let event = event.as_ref().and_then(|event| text(event, "/message"));
        let mut inventory = Inventory::new(api, api.namespace.clone());
        inventory.add(object.clone());
        let question = |sight: &Sight| (explain(sight, subject, event), chain(sight, subject));
        let ((finding, links), unseen) = inventory.answer(question).await?;

        let mut of_chain = links.iter().filter_map(|link| inventory.get(&link.key));
        let driver = of_chain.find_map(driver_of);
        let mut remedy = remedy(subject, &finding, &Surroundings { classes: inventory.all(), driver });
        for command in remedy.iter_mut().flat_map(|remedy| &mut remedy.commands) {
            command.words.extend(connection.flags());
            if let Some(version) = command.input.as_mut().and_then(|class| class.get_mut("apiVersion")) {
                let kind = subject.key().kind;
                *version = kind.api_version(api.version(kind).await?).into();
            }
        }
        Ok(Report::new(subject, finding, links, remedy, &unseen))
    }
}

fn driver_of(record: &Record) -> Option<&str> {
    match record {
        Record::Volume(volume) => Some(&volume.csi.as_ref()?.driver),
        Record::Content(content) => Some(&content.driver),
        _ => None,
    }
}

/// What `object` waits for, to complete another command's error.
pub async fn in_short(api: &Api, object: &Object) -> Option<String> {
    let mut inventory = Inventory::new(api, api.namespace.clone());
    let answer = inventory.answer(|sight| explain(sight, &object.record, None));
    let (finding, _) = tokio::time::timeout(SECOND_LOOK, answer).await.ok()?.ok()?;
    Some(terminal::shorten(&Waiting::of(&finding)?.message, 2000))
}

/// The command that explains `key`.
pub fn command(connection: &Connection, key: &Key) -> String {
    let words = ["kubectl", "volumesnapshot", "why", &target::spelling(key), "-n", &key.namespace].map(String::from);
    terminal::quote(words.into_iter().chain(connection.flags()))
}
