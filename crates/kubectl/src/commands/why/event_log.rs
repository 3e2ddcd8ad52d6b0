//! The events that one command has read.

use std::collections::BTreeMap;

use serde_json::Value;
use snapwarden_model::{Kind, Record, Str};

use crate::cluster::api::{Api, text};

/// After this many objects of one kind, one list of the events of all of them is cheaper than going on.
const MAX_QUERIES: usize = 3;

pub struct EventLog<'a> {
    api: &'a Api,
    /// The objects of one kind are all in one namespace, which is the command's.
    kinds: BTreeMap<Kind, OfKind>,
}

#[derive(Default)]
struct OfKind {
    by_uid: BTreeMap<Str, Vec<Value>>,
    is_complete: bool,
    has_failed: bool,
}

impl<'a> EventLog<'a> {
    pub fn new(api: &'a Api) -> EventLog<'a> {
        EventLog { api, kinds: BTreeMap::new() }
    }

    /// The events about an object, the oldest first. `None` if they could not be listed.
    pub async fn about(&mut self, object: &Record) -> Option<&[Value]> {
        let meta = object.meta();
        let known = self.kinds.entry(meta.key.kind).or_default();
        if !known.is_complete && !known.has_failed && !known.by_uid.contains_key(&meta.uid) {
            known.has_failed = known.fetch(self.api, object).await.is_none();
        }
        match known.by_uid.get(&meta.uid) {
            Some(events) => Some(events),
            None => known.is_complete.then_some(&[]),
        }
    }

    pub async fn last(&mut self, object: &Record) -> Option<&Value> {
        self.about(object).await?.last()
    }
}

impl OfKind {
    async fn fetch(&mut self, api: &Api, object: &Record) -> Option<()> {
        if self.by_uid.len() < MAX_QUERIES {
            self.by_uid.insert(object.meta().uid.clone(), api.events(object).await.ok()?);
            return Some(());
        }
        let events = api.events_of_kind(object.key().kind, &object.key().namespace).await.ok()?;
        *self = OfKind { is_complete: true, ..OfKind::default() };
        for event in events {
            let uid = text(&event, "/involvedObject/uid").unwrap_or_default().into();
            self.by_uid.entry(uid).or_default().push(event);
        }
        Some(())
    }
}
