//! `list --watch`: prints a snapshot's row again whenever it changes.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use futures::{StreamExt, stream};
use kube::runtime::watcher::Event;
use snapwarden_diagnose::Visibility;
use snapwarden_model::{Key, Kind, Str, Time};

use super::filter::Filter;
use super::row::{Layout, Row, Rows};
use crate::cluster::api::{Api, Error, Object};
use crate::cluster::inventory::Inventory;
use crate::output::terminal;

/// How many changes are explained together, when they come faster than they are printed.
const BATCH: usize = 500;

/// Goes on from `printed` until the user interrupts it, the reader has gone or a permission is withdrawn.
pub async fn watch(
    api: &Api,
    (kinds, namespace): (&[Kind], &Str),
    filter: &Filter,
    layout: Layout,
    printed: Vec<Row>,
    mut print: impl FnMut(&[Row]) -> Result<()>,
) -> Result<()> {
    let mut watches = Vec::new();
    for &kind in kinds {
        watches.push(api.watch(kind, namespace).await?.map(move |event| (kind, event)).boxed_local());
    }
    let mut batches = stream::select_all(watches).ready_chunks(BATCH);
    let shown = printed.into_iter().map(|row| (row.key.clone(), row)).collect();
    let (mut table, mut is_failing) = (Table { filter, layout, shown, unconfirmed: BTreeSet::new() }, false);
    while !terminal::reader_has_gone()
        && let Some(batch) = batches.next().await
    {
        let mut changes = Changes::new();
        for (kind, event) in batch {
            let was_failing = std::mem::replace(&mut is_failing, event.is_err());
            match event {
                Ok(event) => table.note(kind, event, &mut changes),
                Err(error @ (Error::Forbidden(_) | Error::Unauthorized(_))) => return Err(error.into()),
                Err(Error::Expired(_)) => {}
                Err(_) if was_failing => {}
                Err(error) => terminal::warn(format_args!("{error}; trying again")),
            }
        }
        print(&table.update(Inventory::new(api, namespace.clone()), changes).await)?;
    }
    Ok(())
}

/// The latest version of each object that has changed, or `None` if it is gone.
type Changes = BTreeMap<Key, Option<Object>>;

struct Table<'a> {
    filter: &'a Filter,
    layout: Layout,
    /// The last row of each snapshot that matches the filter.
    shown: BTreeMap<Key, Row>,
    /// The snapshots that the list with which a watch starts has not named yet.
    unconfirmed: BTreeSet<Key>,
}

impl Table<'_> {
    fn note(&mut self, kind: Kind, event: Event<Object>, changes: &mut Changes) {
        match event {
            Event::Init => self.unconfirmed.extend(self.shown.keys().filter(|key| key.kind == kind).cloned()),
            Event::InitDone => {
                changes.extend(self.unconfirmed.extract_if(.., |key| key.kind == kind).map(|key| (key, None)))
            }
            Event::Delete(object) => _ = changes.insert(object.record.key().clone(), None),
            Event::Apply(object) | Event::InitApply(object) => {
                let meta = object.record.meta();
                self.unconfirmed.remove(&meta.key);
                if self.shown.get(&meta.key).map_or(self.filter.admits(&object), |row| row.version != meta.version) {
                    changes.insert(meta.key.clone(), Some(object));
                }
            }
        }
    }

    /// The rows to print. A snapshot that stops matching the filter gets a last one, which shows why.
    async fn update(&mut self, mut inventory: Inventory<'_>, changes: Changes) -> Vec<Row> {
        let (mut rows, mut admitted, mut news) = (Rows::new(self.layout, None), Vec::new(), Vec::new());
        for (key, object) in changes {
            let Some(object) = object else {
                news.extend(self.shown.remove(&key).map(Row::deleted));
                continue;
            };
            admitted.push(self.filter.admits(&object));
            if rows.add(&object) {
                inventory.add(object);
            }
        }
        // The watch reports an outage. Meanwhile, the rows go by the objects that have been read.
        _ = inventory.answer(|visibility| rows.diagnose(visibility)).await;
        let now = Time::now();
        let diagnoses = rows.diagnose(&Visibility::new(&inventory, now));
        for (row, is_admitted) in rows.finish(diagnoses).into_iter().zip(admitted) {
            let matches = is_admitted && self.filter.admits_state(&row);
            let earlier =
                if matches { self.shown.insert(row.key.clone(), row.clone()) } else { self.shown.remove(&row.key) };
            if earlier.map_or(matches, |earlier| earlier.cells(self.layout, now) != row.cells(self.layout, now)) {
                news.push(row);
            }
        }
        news
    }
}
