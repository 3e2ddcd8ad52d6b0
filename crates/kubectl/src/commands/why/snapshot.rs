//! Gathers the answer of `why` for a snapshot, a group or a content.

use anyhow::Result;
use snapwarden_diagnose::{Related, Visibility, chain, earlier_snapshot, explain, remedy};
use snapwarden_model::record::Variant;
use snapwarden_model::{Content, Kind, Record, Snapshot, Store};
use snapwarden_plan::WaitName;

use super::report::WhyReport;
use crate::cluster::api::{Api, Object, raised_at, text};
use crate::cluster::connection::Connection;
use crate::cluster::inventory::Inventory;

pub async fn investigate(api: &Api, connection: &Connection, object: &Object) -> Result<WhyReport> {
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
    Ok(WhyReport::new(subject, diagnosis, links, remedy, &unseen).with_note(note))
}

/// The message of the latest event about `object`, unless the object has changed since.
async fn event_since_last_write(api: &Api, object: &Object) -> Option<String> {
    let event = api.last_event(&object.record).await?;
    text(&event, "/message").filter(|_| raised_at(&event) >= object.written).map(String::from)
}

fn driver_of(record: &Record) -> Option<&str> {
    match record {
        Record::Pv(volume) => Some(&volume.csi.as_ref()?.driver),
        Record::Content(content) => Some(&content.driver),
        _ => None,
    }
}
