//! Applies one rule to every PVC or PV of a group, so that their requests go out in one step.

use std::collections::BTreeSet;

use super::failure::{Checked, Stop};
use crate::types::{Flow, MAX_REQUESTS, Step};

/// Every result, or else the steps that come first, as one. A failure comes before them all.
pub(super) fn all_checked<T>(results: impl IntoIterator<Item = Checked<T>>) -> Checked<Vec<T>> {
    let mut flows = Vec::new();
    for result in results {
        flows.push(match result {
            Ok(value) => Ok(value),
            Err(Stop::Step(step)) => Err(step),
            Err(failure @ Stop::Refuse(_)) => return Err(failure),
        });
    }
    Ok(all(flows)?)
}

/// Every result, or else the steps that come first, as one. One PVC's wait does not hold up the others.
pub(super) fn all<T>(flows: impl IntoIterator<Item = Flow<T>>) -> Flow<Vec<T>> {
    let (mut values, mut list, mut wait) = (Vec::new(), None, None);
    let (mut writes, mut dry_runs, mut reads) = (Vec::new(), Vec::new(), Vec::new());
    for flow in flows {
        match flow {
            Ok(value) => values.push(value),
            Err(Step::Write(more)) => writes.extend(more),
            Err(Step::DryRun(more)) => dry_runs.extend(more),
            Err(Step::Get(more)) => reads.extend(more),
            Err(step @ Step::List(_)) => list = list.or(Some(step)),
            Err(step) => wait = wait.or(Some(step)),
        }
    }
    reads.sort();
    reads.dedup();
    // A second write to one object would conflict with the first.
    let mut written = BTreeSet::new();
    writes.retain(|write| written.insert(write.key.clone()));
    let requests = step(writes, Step::Write).or(step(reads, Step::Get)).or(step(dry_runs, Step::DryRun));
    list.or(requests).or(wait).map_or(Ok(values), Err)
}

fn step<T>(mut requests: Vec<T>, wrap: fn(Vec<T>) -> Step) -> Option<Step> {
    requests.truncate(MAX_REQUESTS);
    (!requests.is_empty()).then(|| wrap(requests))
}
