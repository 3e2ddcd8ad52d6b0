//! Applies one rule to every PVC or PV of a group, so that their requests go out in one step.

use super::failure::{Checked, Stop};
use crate::types::{Flow, MAX_REQUESTS, Step};

/// Every result, or else the steps that come first, as one. A failure comes before them all.
pub(super) fn all_checked<T>(results: impl IntoIterator<Item = Checked<T>>) -> Checked<Vec<T>> {
    let mut flows = Vec::new();
    for result in results {
        flows.push(match result {
            Ok(value) => Ok(value),
            Err(Stop::Step(step)) => Err(step),
            Err(failure @ Stop::Fail(_)) => return Err(failure),
        });
    }
    Ok(all(flows)?)
}

/// Every result, or else the steps that come first, as one. One PVC's wait does not hold up the others.
pub(super) fn all<T>(flows: impl IntoIterator<Item = Flow<T>>) -> Flow<Vec<T>> {
    let (mut values, mut writes, mut reads, mut list, mut wait) = (Vec::new(), Vec::new(), Vec::new(), None, None);
    for flow in flows {
        match flow {
            Ok(value) => values.push(value),
            Err(Step::Write(more)) => writes.extend(more),
            Err(Step::Get(more)) => reads.extend(more),
            Err(step @ Step::List(_)) => list = list.or(Some(step)),
            Err(step) => wait = wait.or(Some(step)),
        }
    }
    reads.sort();
    reads.dedup();
    reads.truncate(MAX_REQUESTS);
    writes.truncate(MAX_REQUESTS);
    let writes = (!writes.is_empty()).then_some(Step::Write(writes));
    let reads = (!reads.is_empty()).then_some(Step::Get(reads));
    list.or(writes).or(reads).or(wait).map_or(Ok(values), Err)
}
