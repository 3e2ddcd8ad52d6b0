//! Times each snapshot's creation and deletion, as upstream's `snapshot_controller_*` metrics define them.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::time::Duration;

use snapwarden_model::record::snapshot::Source;
use snapwarden_model::{Family, Key, Str};
use snapwarden_plan::Ours;

use super::Metrics;
use super::metrics::OperationLabels;

#[derive(Clone, Debug, Default)]
pub(super) struct Operations(BTreeMap<Key, Open>);

#[derive(Clone, Debug)]
struct Open {
    family: Family,
    is_import: bool,
    driver: Option<Str>,
    began: BTreeMap<Operation, Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Operation {
    Create,
    CreateAndReady,
    Delete,
}

impl Operations {
    pub fn see(&mut self, Ours { snapshot, driver }: &Ours, clock: Duration, metrics: &Metrics) {
        let (key, is_terminating) = (&snapshot.meta.key, snapshot.meta.is_terminating());
        let is_unready = !is_terminating && !snapshot.is_ready();
        if !is_terminating && !is_unready && !self.0.contains_key(key) {
            return;
        }
        let is_import = matches!(snapshot.source, Source::Import(_));
        let new = Open { family: snapshot.family, is_import, driver: None, began: BTreeMap::new() };
        let open = self.0.entry(key.clone()).or_insert(new);
        open.driver = driver.clone().or(open.driver.take());
        for (operation, is_open) in [
            (Operation::Create, is_unready && snapshot.status.created.is_none()),
            (Operation::CreateAndReady, is_unready),
            (Operation::Delete, is_terminating),
        ] {
            if !is_open {
                open.close(operation, !is_terminating, clock, metrics);
            } else if let Entry::Vacant(began) = open.began.entry(operation) {
                began.insert(clock);
                metrics.operation_opened();
            }
        }
        if open.began.is_empty() {
            self.0.remove(key);
        }
    }

    pub fn gone(&mut self, key: &Key, clock: Duration, metrics: &Metrics) {
        let Some(mut open) = self.0.remove(key) else { return };
        for operation in [Operation::Create, Operation::CreateAndReady, Operation::Delete] {
            open.close(operation, operation == Operation::Delete, clock, metrics);
        }
    }
}

impl Open {
    fn close(&mut self, operation: Operation, succeeded: bool, clock: Duration, metrics: &Metrics) {
        let Some(began) = self.began.remove(&operation) else { return };
        let labels = OperationLabels {
            driver_name: self.driver.as_deref().unwrap_or("unknown").into(),
            operation_name: match (operation, self.family) {
                (Operation::Create, Family::Single) => "CreateSnapshot",
                (Operation::CreateAndReady, Family::Single) => "CreateSnapshotAndReady",
                (Operation::Delete, Family::Single) => "DeleteSnapshot",
                (Operation::Create, Family::Group) => "CreateGroupSnapshot",
                (Operation::CreateAndReady, Family::Group) => "CreateGroupSnapshotAndReady",
                (Operation::Delete, Family::Group) => "DeleteGroupSnapshot",
            },
            operation_status: if succeeded { "success" } else { "cancel" },
            snapshot_type: if self.is_import { "pre-provisioned" } else { "dynamic" },
        };
        metrics.operation_closed(&labels, clock.saturating_sub(began));
    }
}
