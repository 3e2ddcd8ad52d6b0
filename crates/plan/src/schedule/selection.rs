//! Which PVCs a schedule takes snapshots of.
//!
//! A selector that requires no label, such as `{}`, means "our data". It leaves out what a rollback leaves behind and
//! what a pod owns. Those PVCs come and go, and each would leave its last snapshot behind for ever.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use snapwarden_model::selector::Test;
use snapwarden_model::{Kind, Namespace, Pvc, Schedule, Scope, Str, keys, names};

use super::spec::ValidSpec;
use crate::resolve::sources;
use crate::types::{Patch, View, Write};

/// The labels that a rollback puts on its previous and its temporary PVCs.
const OF_A_ROLLBACK: [&str; 2] = [keys::REPLACED_BY, keys::ROLLBACK];

/// The PVCs that `schedule` selects, in all of its namespaces.
pub fn selected_pvcs<'a>(view: &View<'a>, schedule: &Schedule, spec: &ValidSpec) -> Vec<&'a Pvc> {
    namespaces(view, schedule, spec).iter().flat_map(|namespace| selected_in(view, spec, namespace)).collect()
}

pub(super) fn selected_in<'a>(view: &View<'a>, spec: &ValidSpec, namespace: &Str) -> Vec<&'a Pvc> {
    let mut pvcs = matching(view, spec, namespace);
    if !requires_a_label(spec) {
        pvcs.retain(|pvc| !is_left_out(pvc));
    }
    pvcs
}

pub(super) fn namespaces(view: &View, schedule: &Schedule, spec: &ValidSpec) -> BTreeSet<Str> {
    if schedule.scope == Scope::Namespaced {
        return [schedule.meta.key.namespace.clone()].into();
    }
    let selector = &spec.namespace_selector;
    let candidates: Vec<&Namespace> = sources::candidates(view, Kind::Namespace, &Str::default(), selector);
    let selected = candidates.into_iter().filter(|it| selector.matches(&it.labels) && !it.meta.is_terminating());
    selected.map(|namespace| namespace.meta.key.name.clone()).collect()
}

/// The selector for a VolumeGroupSnapshot, which can leave out a PVC only by a label.
pub(super) fn group_selector(schedule: &Schedule, spec: &ValidSpec) -> LabelSelector {
    let mut selector = schedule.spec.selector.clone();
    if !requires_a_label(spec) {
        let lacks =
            |label: &str| LabelSelectorRequirement { key: label.into(), operator: "DoesNotExist".into(), values: None };
        let labels = OF_A_ROLLBACK.into_iter().chain([keys::LEFT_OUT]);
        selector.match_expressions.get_or_insert_default().extend(labels.map(lacks));
    }
    selector
}

/// The changes of labels after which [`group_selector`] matches just the selected PVCs of `namespace`.
pub(super) fn labels_for_a_group(view: &View, spec: &ValidSpec, namespace: &Str) -> Vec<Write> {
    if requires_a_label(spec) {
        return Vec::new();
    }
    let relabel = |pvc: &Pvc| {
        let needs_label = is_left_out(pvc) && !has_label_of_a_rollback(pvc);
        let patch = Patch::of(&pvc.meta).when(needs_label != has_label(pvc, keys::LEFT_OUT), |patch| {
            patch.set(&["metadata", "labels", keys::LEFT_OUT], needs_label.then_some("true"))
        });
        Some(patch.to("label a PVC for a group's selector")?.independent([].into()))
    };
    matching(view, spec, namespace).into_iter().filter_map(relabel).collect()
}

fn matching<'a>(view: &View<'a>, spec: &ValidSpec, namespace: &Str) -> Vec<&'a Pvc> {
    let mut pvcs: Vec<&Pvc> = sources::candidates(view, Kind::Pvc, namespace, &spec.selector);
    pvcs.retain(|pvc| spec.selector.matches(&pvc.labels));
    pvcs
}

fn requires_a_label(spec: &ValidSpec) -> bool {
    spec.selector.0.iter().any(|requirement| matches!(requirement.test, Test::In(_) | Test::Exists))
}

fn is_left_out(pvc: &Pvc) -> bool {
    pvc.is_owned_by_pod || has_label_of_a_rollback(pvc) || is_unlabelled_leftover(pvc)
}

/// A rollback may have left a PVC with no label at all. It is known by its name, and by having another PVC's volume.
fn is_unlabelled_leftover(pvc: &Pvc) -> bool {
    pvc.labels.iter().all(|(label, _)| **label == *keys::LEFT_OUT)
        && !pvc.has_its_first_volume()
        && ["before", "restored"].iter().any(|word| names::rolled_back_pvc(&pvc.meta.key.name, word).is_some())
}

fn has_label_of_a_rollback(pvc: &Pvc) -> bool {
    OF_A_ROLLBACK.iter().any(|label| has_label(pvc, label))
}

fn has_label(pvc: &Pvc, wanted: &str) -> bool {
    pvc.labels.iter().any(|(label, _)| **label == *wanted)
}
