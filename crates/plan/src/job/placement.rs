//! Where the pod runs. With `WaitForFirstConsumer` a copy is restored for the pod's node, and storage that is local to a
//! node or a zone can restore a snapshot only there.

use serde_json::{Value, json};
use snapwarden_model::selector::NODE_NAME;
use snapwarden_model::source::SourceRecord;
use snapwarden_model::{Parameters, Pvc, Snapshot};

use super::copy::TemporaryCopy;
use super::workload::Workload;
use super::{items, pick};
use crate::lineage;
use crate::resolve::sources::Bound;
use crate::types::View;

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
pub(super) const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

/// The places that could reach the volume of `snapshot`, by its `record` or else by its PV. Empty if that is not known.
pub(super) fn topology(view: &View, snapshot: &Snapshot, record: &SourceRecord) -> Vec<Parameters> {
    let of_live_volume = || {
        let pvc: &Pvc = view.get(&lineage::pvc_of(snapshot)?)?;
        let is_the_very_pvc: bool = pvc.meta.created <= snapshot.meta.created;
        Some(Bound::of_pvc(view, pvc).ok().filter(|_| is_the_very_pvc)?.full_record().volume?.topology)
    };
    let recorded = record.volume.as_ref().map(|volume| volume.topology.clone()).filter(|places| !places.is_empty());
    recorded.or_else(of_live_volume).unwrap_or_default()
}

/// Keeps the pod `spec` where the volumes of `copies` were or, if that is not known, where `workload` may run.
pub(super) fn place<'c>(spec: &mut Value, workload: Option<Workload>, copies: impl Iterator<Item = &'c TemporaryCopy>) {
    let waiting: Vec<&TemporaryCopy> = copies.filter(|copy| copy.waits_for_consumer).collect();
    if waiting.is_empty() {
        return;
    }
    let original: &Value = workload.map_or(&Value::Null, Workload::pod_spec);
    let places: Vec<&Parameters> = common_places(&waiting);
    if !places.is_empty() {
        require(spec, &places);
    } else if spec["nodeSelector"].is_null() && spec["affinity"]["nodeAffinity"].is_null() {
        spec["nodeSelector"] = original.get("nodeSelector").cloned().unwrap_or(json!({}));
        spec["affinity"] = pick(&original["affinity"], &["nodeAffinity"]);
    }
    if let Some(node) = original["nodeName"].as_str() {
        spec["affinity"]["nodeAffinity"][PREFERRED] = preference(node);
    }
}

/// The terms of a node affinity that prefers `node`.
pub(super) fn preference(node: &str) -> Value {
    json!([{"weight": 100, "preference": {"matchFields": [is_in("metadata.name", node)]}}])
}

/// Volumes that had no place in common can be brought together only by storage that restores anywhere.
fn common_places<'c>(copies: &[&'c TemporaryCopy]) -> Vec<&'c Parameters> {
    let known = || copies.iter().copied().map(|copy| &copy.topology).filter(|places| !places.is_empty());
    let is_common = |place: &&Parameters| !place.is_empty() && known().all(|places| places.contains(*place));
    known().next().into_iter().flatten().filter(is_common).collect()
}

/// A node must meet any one term, so each term that `spec` has already is joined with each place.
fn require(spec: &mut Value, places: &[&Parameters]) {
    let terms: &mut Value = &mut spec["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"];
    let mut own: Vec<Value> = items(terms).cloned().collect();
    if own.is_empty() {
        own.push(json!({}));
    }
    *terms = own.iter().flat_map(|term| places.iter().map(move |place| narrowed(term, place))).collect();
}

fn narrowed(term: &Value, place: &Parameters) -> Value {
    let mut term: Value = term.clone();
    for (label, value) in place {
        let (list, key): (&str, &str) =
            if label == NODE_NAME { ("matchFields", "metadata.name") } else { ("matchExpressions", label) };
        term[list] = items(&term[list]).cloned().chain([is_in(key, value)]).collect();
    }
    term
}

fn is_in(key: &str, value: &str) -> Value {
    json!({"key": key, "operator": "In", "values": [value]})
}
