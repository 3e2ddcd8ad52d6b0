//! `kubectl volumesnapshot list`. It lists each kind at most once, however many snapshots there are.

use std::collections::BTreeSet;

use anyhow::Result;
use chrono::Utc;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::Serialize;
use serde_json::json;

use super::api::{Error, Object};
use super::connection::Connection;
use super::inventory::{Inventory, plurals};
use super::output::{self, Output};
use super::why::Waiting;
use super::{flags, selector, target, terminal};
use crate::api::drill::DrillResult;
use crate::api::record::Variant;
use crate::api::record::snapshot::Source;
use crate::api::selector::{Labels, Selector};
use crate::api::{Family, Key, Kind, Record, Snapshot, Str, Time};
use crate::diagnose::{Diagnosis, explain, incomplete};
use crate::diagnose::{Visibility, kind_of};
use crate::plan::{self, State};

const HEADINGS: [&str; 9] =
    ["NAMESPACE", "NAME", "STATE", "CLAIM", "SIZE", "AGE", "GROUP", "LAST DRILL", "WAITING FOR"];
/// `why` has the rest.
const MAX_MESSAGE_CHARS: usize = 160;

/// List snapshots and groups, with what each unready one waits for
#[derive(Debug, clap::Args)]
#[command(mut_args(flags::switch))]
pub struct List {
    /// List those of every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// List only those with these labels
    #[arg(short = 'l', long, value_parser = selector::parse)]
    selector: Option<LabelSelector>,
    /// Leave out the line of headings
    #[arg(long)]
    no_headers: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row<'a> {
    #[serde(skip)]
    key: &'a Key,
    kind: &'static str,
    namespace: &'a str,
    name: &'a str,
    state: &'static str,
    claim: Option<Str>,
    size: Option<&'a Str>,
    created: Option<Time>,
    group: Option<&'a Str>,
    last_drill: Option<&'a DrillResult>,
    waiting_for: Option<Waiting>,
}

impl List {
    pub async fn run(self, connection: &Connection) -> Result<()> {
        let api = connection.open().await?;
        let namespace = if self.all_namespaces { Str::default() } else { api.namespace.clone() };
        let (singles, groups) = (Kind::Snapshot(Family::Single), Kind::Snapshot(Family::Group));
        let found_singles = api.list(singles, &namespace).await?;
        let found_groups = match api.list(groups, &namespace).await {
            Err(Error::NotServed(_)) => Some(Vec::new()),
            Err(Error::Forbidden(_)) => None,
            listed => Some(listed?),
        };
        if found_groups.is_none() {
            terminal::warn("you may not list volumegroupsnapshots, so groups are left out");
        }
        let selector = Selector::from_labels(self.selector.clone().unwrap_or_default())?;
        let selected = found_singles.iter().chain(found_groups.iter().flatten());
        let mut records: Vec<Record> =
            selected.filter(|it| selector.matches(&labels(it))).map(|it| it.record.clone()).collect();
        records.sort_by(|one, other| one.key().namespace.cmp(&other.key().namespace));

        let mut inventory = Inventory::new(&api, namespace.clone());
        inventory.take_list(singles, Some(found_singles));
        inventory.take_list(groups, found_groups);
        let has_waits = !records.iter().all(is_ready);
        // Only a group's content tells how many members it should have.
        if records.iter().any(|record| record.key().kind == groups) {
            inventory.list(Kind::Content(Family::Group)).await?;
        }
        if has_waits {
            let of_families = Family::ALL.into_iter().flat_map(|it| [Kind::Content(it), Kind::Class(it)]);
            for kind in of_families.chain([Kind::Pvc, Kind::Pv, Kind::StorageClass]) {
                inventory.list(kind).await?;
            }
        }
        let now = Utc::now();
        let visibility = Visibility::new(&inventory, now);
        let rows: Vec<Row> = records.iter().map(|record| Row::of(&visibility, record)).collect();
        let unseen: BTreeSet<Kind> = visibility.into_unseen().iter().map(kind_of).collect();
        if has_waits && !unseen.is_empty() {
            terminal::warn(format_args!("you may not list {}, so waits go by each status", plurals(&unseen)));
        }

        if let Some(format) = self.output.format {
            return format.print(&json!({"items": rows}), rows.iter().map(|row| row.key));
        }
        if rows.is_empty() {
            let place = if namespace.is_empty() { String::new() } else { format!(" in {namespace} namespace") };
            terminal::note(format_args!("No snapshots found{place}."));
            return Ok(());
        }
        let headings = (!self.no_headers).then(|| HEADINGS.map(String::from));
        let lines = headings.into_iter().chain(rows.iter().map(|row| row.cells(now)));
        let skipped = usize::from(!self.all_namespaces);
        Ok(terminal::print(output::table(lines.map(|cells| cells.into_iter().skip(skipped).collect())))?)
    }
}

impl<'a> Row<'a> {
    fn of(visibility: &Visibility, record: &'a Record) -> Row<'a> {
        let (meta, snapshot) = (record.meta(), Snapshot::of(record));
        let diagnosis = match snapshot.filter(|_| is_ready(record)) {
            Some(ready) => incomplete(visibility, ready).unwrap_or(Diagnosis::Nothing),
            None => explain(visibility, record, None),
        };
        Row {
            key: &meta.key,
            kind: meta.key.kind.name(),
            namespace: &meta.key.namespace,
            name: &meta.key.name,
            state: diagnosis.state(record),
            claim: snapshot.and_then(|it| match &it.source {
                Source::Pvc(claim) if !claim.name.is_empty() => Some(claim.name.clone()),
                _ => Some(it.source_record.as_ref()?.read()?.claim).filter(|name| !name.is_empty()),
            }),
            size: snapshot.and_then(|it| it.status.size.as_ref()),
            created: meta.created,
            group: snapshot.and_then(|it| it.status.group.as_ref().or(it.owner.as_ref().map(|owner| &owner.name))),
            last_drill: snapshot.and_then(|it| it.drill_result.as_deref()),
            waiting_for: Waiting::of(&diagnosis),
        }
    }

    fn cells(&self, now: Time) -> [String; 9] {
        let drill = |it: &DrillResult| format!("{:?} {} ago", it.phase, output::age(it.time, now)).to_lowercase();
        let wait = |it: &Waiting| format!("{}: {}", it.reason, terminal::shorten(&it.message, MAX_MESSAGE_CHARS));
        let cells = [
            Some(self.namespace.into()),
            Some(target::spelling(self.key)),
            Some(self.state.into()),
            self.claim.as_ref().map(|name| terminal::shorten(name, 253)),
            self.size.map(ToString::to_string),
            self.created.map(|created| output::age(created, now)),
            self.group.map(|name| terminal::shorten(name, 253)),
            self.last_drill.map(drill),
            self.waiting_for.as_ref().map(wait),
        ];
        cells.map(|cell| cell.map_or_else(|| "<none>".into(), terminal::clean))
    }
}

fn is_ready(record: &Record) -> bool {
    Snapshot::of(record).is_some_and(|snapshot| plan::state(snapshot) == State::Ready)
}

fn labels(object: &Object) -> Labels {
    let labels = object.json.pointer("/metadata/labels").and_then(|labels| labels.as_object()).into_iter().flatten();
    labels.filter_map(|(key, value)| Some((key.as_str().into(), value.as_str()?.into()))).collect()
}
