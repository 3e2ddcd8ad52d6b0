//! Leaves a PVC to whoever manages it, such as kubectl, Helm or a GitOps tool.
//!
//! Whoever creates an object becomes the manager of all its fields, and a later server-side apply that changes one of them
//! is refused as a conflict. So the new PVC gets the `managedFields` of the old one.

use serde_json::{Value, json};
use snapwarden_model::keys;

const BINDER: &str = "kube-controller-manager";
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// Whether the manifest that `pvc` comes from has `spec.volumeName`, which cannot be changed.
pub(super) fn manifest_names_volume(pvc: &Value) -> bool {
    let annotations = &pvc["metadata"]["annotations"];
    let applied = annotations[LAST_APPLIED].as_str().and_then(|text| serde_json::from_str::<Value>(text).ok());
    let names_it = |manifest: &Value| manifest["spec"]["volumeName"].as_str().is_some_and(|name| !name.is_empty());
    // The binder's name differs among distributions, but it marks a PVC whose volume it has chosen.
    let is_binders_choice = !annotations[keys::BOUND_BY_CONTROLLER].is_null();
    let has_set_it = |entry: &Value| {
        let is_a_users = entry["operation"] == "Apply" || (!is_binders_choice && entry["manager"] != BINDER);
        is_a_users && !is_ours(entry) && entry["fieldsV1"]["f:spec"]["f:volumeName"].is_object()
    };
    names_it(pvc) && (applied.as_ref().is_some_and(names_it) || entries(pvc).any(has_set_it))
}

/// The entries of the old PVC that the new one gets.
pub(super) fn to_carry_over(pvc: &Value) -> Vec<Value> {
    let is_a_users = |entry: &&Value| !is_ours(entry) && entry["manager"] != BINDER && entry["subresource"].is_null();
    entries(pvc).filter(is_a_users).cloned().collect()
}

/// The `managedFields` for the new `pvc`, if we manage more of it than its volume's name.
pub(super) fn handed_back(pvc: &Value, carried_over: &[Value]) -> Option<Vec<Value>> {
    let manages_more = |entry: &Value| {
        let fields = |part: &str| entry["fieldsV1"][part].as_object().into_iter().flatten().map(|(field, _)| &**field);
        fields("f:metadata").chain(fields("f:spec")).any(|field| !matches!(field, "f:volumeName" | "f:finalizers"))
    };
    entries(pvc).find(|entry| is_ours(entry) && manages_more(entry))?;

    let mut all: Vec<Value> = entries(pvc).filter(|entry| !is_ours(entry)).cloned().collect();
    let identity = |entry: &Value| ["manager", "operation", "subresource"].map(|field| entry[field].clone());
    let present: Vec<_> = all.iter().map(identity).collect();
    all.extend(carried_over.iter().filter(|entry| !present.contains(&identity(entry))).cloned());
    // With no entry at all, the first apply would put every field under a manager of its own, and conflict with that.
    all.push(json!({
        "manager": keys::FIELD_MANAGER,
        "operation": "Update",
        "apiVersion": "v1",
        "fieldsType": "FieldsV1",
        "fieldsV1": {"f:spec": {"f:volumeName": {}}},
    }));
    Some(all)
}

fn entries(pvc: &Value) -> impl Iterator<Item = &Value> {
    pvc["metadata"]["managedFields"].as_array().into_iter().flatten()
}

fn is_ours(entry: &Value) -> bool {
    entry["manager"] == keys::FIELD_MANAGER
}
