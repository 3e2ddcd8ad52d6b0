//! Gathers the answer of `why` for a snapshot, a group or a content.

use std::collections::BTreeMap;

use anyhow::Result;
use snapwarden_diagnose::{Related, Visibility, chain, earlier_snapshot, explain, remedy};
use snapwarden_model::record::Variant;
use snapwarden_model::{Content, IndexKey, Key, Kind, Record, Snapshot, Store, Str};
use snapwarden_plan::WaitName;

use super::event_log::EventLog;
use super::events::Events;
use super::report::WhyReport;
use crate::cluster::api::{Api, Object, raised_at, text};
use crate::cluster::connection::Connection;
use crate::cluster::inventory::Inventory;

/// Keeps what it has read, so that the number of requests does not grow with the number of subjects.
pub struct Investigation<'a> {
    api: &'a Api,
    connection: &'a Connection,
    inventory: Inventory<'a>,
    events: EventLog<'a>,
    active_namespaces: BTreeMap<Str, Option<bool>>,
}

impl<'a> Investigation<'a> {
    pub fn new(api: &'a Api, connection: &'a Connection) -> Investigation<'a> {
        let inventory = Inventory::new(api, api.namespace.clone());
        Investigation { api, connection, inventory, events: EventLog::new(api), active_namespaces: BTreeMap::new() }
    }

    pub async fn report(&mut self, object: &Object) -> Result<WhyReport> {
        let Investigation { api, connection, inventory, events, active_namespaces } = self;
        let subject = &object.record;
        let event = events.last(subject).await.and_then(|event| text(event, "/message"));
        inventory.add(object.clone());
        let question = |visibility: &Visibility| (explain(visibility, subject, event), chain(visibility, subject));
        let ((mut diagnosis, links), unseen) = inventory.answer(question).await?;

        let of_chain = || links.iter().filter_map(|link| inventory.get(&link.key));
        let content = of_chain().chain([subject]).find_map(Content::of);
        if diagnosis.wait_name().is_some()
            && let Some(content) = content.and_then(|it| inventory.object(&it.meta.key))
            && let Some(event) = event_since_last_write(events, content).await
        {
            diagnosis = diagnosis.unless_refused(&event);
        }
        let driver = of_chain().find_map(driver_of);
        let mut related = Related { chain: &links, classes: inventory.all(), driver, content, ..Related::default() };
        if let (Some(WaitName::SecretUnreadable), Some(secret)) = (diagnosis.wait_name(), related.secret(subject)) {
            related.is_secret_namespace_active = match active_namespaces.get(&secret.namespace) {
                Some(known) => *known,
                None => api.is_namespace_active(&secret.namespace).await,
            };
            active_namespaces.insert(secret.namespace, related.is_secret_namespace_active);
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

    /// The events of `subject`, and of its content if the user may read that.
    pub async fn events(&mut self, subject: &Record) -> Result<Events> {
        let key = Snapshot::of(subject).and_then(|it| Some(Key::content(it.family, it.status.content.clone()?)));
        if let Some(key) = &key {
            self.inventory.fetch(&IndexKey::Object(key.clone())).await?;
        }
        let content = key.and_then(|key| self.inventory.get(&key));
        Ok(Events::of(&mut self.events, subject, content).await)
    }
}

/// The message of the latest event about `object`, unless the object has changed since.
async fn event_since_last_write(events: &mut EventLog<'_>, object: &Object) -> Option<String> {
    let event = events.last(&object.record).await?;
    text(event, "/message").filter(|_| raised_at(event) >= object.written).map(String::from)
}

fn driver_of(record: &Record) -> Option<&str> {
    match record {
        Record::Pv(volume) => Some(&volume.csi.as_ref()?.driver),
        Record::Content(content) => Some(&content.driver),
        _ => None,
    }
}
