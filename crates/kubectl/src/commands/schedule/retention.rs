//! `kubectl volumesnapshot retention`: shows what the operator's rules say of each snapshot. It changes nothing.

use anyhow::Result;
use serde::Serialize;
use serde_json::json;
use snapwarden_model::{Key, Schedule, Scope, Str, Time};
use snapwarden_plan::schedule::{RetentionDecision, ValidSpec, all_series, decisions, time_of};
use snapwarden_plan::{View, lineage};

use super::keep::Keep;
use super::read::{self, local_time, read_series};
use crate::args::flags;
use crate::args::target::{self, Target};
use crate::cluster::connection::Connection;
use crate::output::columns::Columns;
use crate::output::{Output, terminal};

const HEADINGS: [&str; 6] = ["NAMESPACE", "NAME", "CLAIM", "TIME", "VERDICT", "KEPT BY"];

/// Show which of a schedule's snapshots are kept, and by which rule
#[derive(Debug, clap::Args)]
#[command(mut_args(flags::switch))]
#[command(after_help = "A --keep-* flag previews a change of that rule, and 0 turns the rule off. Nothing is changed.

Example:
  kubectl volumesnapshot retention nightly --keep-daily 3 --keep-weekly 0")]
pub struct Retention {
    /// A SnapshotSchedule or, failing that, a ClusterSnapshotSchedule, for which -n narrows the table
    #[arg(id = "name", value_name = "SCHEDULE", value_parser = Target::parse_schedule)]
    target: Target,
    #[command(flatten)]
    keep: Keep,
    /// Leave out the line of headings
    #[arg(long)]
    no_headers: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    #[serde(skip)]
    key: Key,
    kind: &'static str,
    namespace: Str,
    name: Str,
    #[serde(rename = "claim")]
    pvc: Option<Str>,
    time: Option<Time>,
    kept: bool,
    kept_by: Vec<String>,
}

impl Retention {
    pub async fn run(self, connection: &Connection) -> Result<()> {
        let api = connection.open().await?;
        let object = self.target.find_among(&api, &target::SCHEDULES).await?;
        let (mut schedule, is_preview) = (read::schedule(&object)?.clone(), self.keep != Keep::default());
        schedule.spec.retention = Some(self.keep.over(schedule.spec.retention.take().unwrap_or_default()));
        let spec = read::valid_spec(&schedule)?;
        let mut inventory = read_series(&api, &schedule, connection.namespace.as_deref()).await?;
        let (rows, _) =
            inventory.answer_in_bulk(|visibility| visibility.ask(|view| rows(view, &schedule, &spec)).0).await?;

        if let Some(format) = self.output.format {
            format.print(&json!({"items": rows}), rows.iter().map(|row| &row.key))?;
        } else {
            let mut columns = Columns::new(HEADINGS, !self.no_headers, schedule.scope == Scope::Cluster);
            columns.print(rows.iter().map(|row| row.cells(&spec)))?;
        }
        let (all, expired) = (rows.len(), rows.iter().filter(|row| !row.kept).count());
        let rules = if is_preview { "With these flags, the schedule would keep" } else { "The schedule keeps" };
        terminal::note(format_args!("{rules} {} of {all} snapshots.", all - expired));
        if schedule.spec.suspend && expired > 0 {
            terminal::note("It deletes nothing while it is suspended.");
        }
        Ok(())
    }
}

fn rows(view: &View, schedule: &Schedule, spec: &ValidSpec) -> Vec<Row> {
    let row = |RetentionDecision { snapshot, kept_by }: RetentionDecision| {
        let key = &snapshot.meta.key;
        Row {
            key: key.clone(),
            kind: key.kind.name(),
            namespace: key.namespace.clone(),
            name: key.name.clone(),
            pvc: lineage::pvc_of(snapshot).map(|pvc| pvc.name),
            time: time_of(snapshot),
            kept: !kept_by.is_empty(),
            kept_by: kept_by.iter().map(ToString::to_string).collect(),
        }
    };
    decisions(view, schedule, spec, &all_series(view, schedule, spec)).into_iter().map(row).collect()
}

impl Row {
    fn cells(&self, spec: &ValidSpec) -> [Option<String>; 6] {
        [
            Some(self.namespace.to_string()),
            Some(target::spelling(&self.key)),
            self.pvc.as_deref().map(|name| terminal::shorten(name, 253)),
            self.time.map(|time| local_time(time, &spec.timetable.zone)),
            Some(if self.kept { "keep" } else { "delete" }.into()),
            self.kept.then(|| self.kept_by.join(",")),
        ]
    }
}
