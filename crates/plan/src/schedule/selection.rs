//! Which PVCs a schedule takes snapshots of.
//!
//! A selector that requires no label, such as `{}`, means "our data". It leaves out what a rollback leaves behind and
//! what a pod owns. Those PVCs come and go, and each would leave its last snapshot behind for ever.
//!
//! A PVC must meet all of `selector`, `storageClassNames` and `claimNames`, and can always opt out with a label.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use snapwarden_model::selector::Test;
use snapwarden_model::wire::schedule::{Mode, Spec};
use snapwarden_model::{Key, Kind, Namespace, Pvc, Schedule, Scope, Str, keys, names, text};

use super::spec::ValidSpec;
use crate::lineage::visible;
use crate::resolve::sources;
use crate::types::{Patch, View, Write};

/// The labels that a rollback puts on its previous and its temporary PVCs.
const OF_A_ROLLBACK: [&str; 2] = [keys::REPLACED_BY, keys::ROLLBACK];

/// `spec.storageClassNames` and `spec.claimNames`.
#[derive(Clone, Debug)]
pub(super) struct NameFilter {
    storage_classes: Option<BTreeSet<Str>>,
    pvcs: Option<BTreeSet<Str>>,
}

impl NameFilter {
    /// The error has the field, and what is wrong with it.
    pub fn parse(spec: &Spec) -> Result<NameFilter, (&'static str, String)> {
        if spec.selector.is_none() && spec.storage_class_names.is_none() && spec.claim_names.is_none() {
            return Err(("selector", "it is missing; {} selects every PVC".into()));
        }
        let parse = |field: &'static str, list: &Option<Vec<Str>>| {
            let Some(list) = list else { return Ok(None) };
            let all: BTreeSet<Str> = list.iter().map(|name| name.trim().into()).collect();
            let problem: String = match all.iter().find(|name| !names::is_subdomain(name)) {
                _ if spec.mode == Mode::Group => "a VolumeGroupSnapshot selects its PVCs by label alone".into(),
                _ if all.is_empty() => "it is empty, so it would select nothing".into(),
                Some(name) => format!("{name:?} cannot be a name"),
                None => return Ok(Some(all)),
            };
            Err((field, problem))
        };
        Ok(NameFilter {
            storage_classes: parse("storageClassNames", &spec.storage_class_names)?,
            pvcs: parse("claimNames", &spec.claim_names)?,
        })
    }

    fn admits(&self, pvc: &Pvc) -> bool {
        let has_class = |all: &BTreeSet<Str>| pvc.storage_class.as_ref().is_some_and(|name| all.contains(name));
        self.storage_classes.as_ref().is_none_or(has_class)
            && self.pvcs.as_ref().is_none_or(|all| all.contains(&pvc.meta.key.name))
    }
}

/// The PVCs that `schedule` selects, in all of its namespaces.
pub fn selected_pvcs<'a>(view: &View<'a>, schedule: &Schedule, spec: &ValidSpec) -> Vec<&'a Pvc> {
    namespaces(view, schedule, spec).iter().flat_map(|namespace| selected_in(view, spec, namespace)).collect()
}

pub(super) fn selected_in<'a>(view: &View<'a>, spec: &ValidSpec, namespace: &Str) -> Vec<&'a Pvc> {
    let mut pvcs = matching(view, spec, namespace);
    pvcs.retain(|pvc| selects(spec, pvc));
    pvcs
}

/// Whether `schedule` selects `namespace`, and each of the PVCs there that `claims` names.
pub(super) fn covers<'c>(
    view: &View,
    schedule: &Schedule,
    spec: &ValidSpec,
    namespace: &Str,
    mut claims: impl Iterator<Item = &'c Str>,
) -> bool {
    let selects_namespace: bool = schedule.scope == Scope::Namespaced
        || visible::<Namespace>(view, &Key::global(Kind::Namespace, namespace.clone()))
            .is_some_and(|it| spec.namespace_selector.matches(&it.labels));
    let pvc = |claim: &Str| visible::<Pvc>(view, &Key::pvc(namespace.clone(), claim.clone()));
    selects_namespace && claims.all(|claim| pvc(claim).is_some_and(|pvc| selects(spec, pvc)))
}

fn selects(spec: &ValidSpec, pvc: &Pvc) -> bool {
    let is_asked_for: bool = requires_a_label(spec) || spec.names.pvcs.is_some();
    spec.selector.matches(&pvc.labels)
        && spec.names.admits(pvc)
        && exclusion(pvc).is_none()
        && (is_asked_for || !is_left_out(pvc))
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
pub(super) fn group_selector(view: &View, schedule: &Schedule, spec: &ValidSpec, namespace: &Str) -> LabelSelector {
    let mut selector = schedule.spec.selector.clone().unwrap_or_default();
    let excluded: BTreeSet<&Str> = matching(view, spec, namespace).into_iter().filter_map(exclusion).collect();
    if !excluded.is_empty() {
        let values: Option<Vec<String>> = Some(excluded.into_iter().map(ToString::to_string).collect());
        let requirement = LabelSelectorRequirement { key: keys::EXCLUDE.into(), operator: "NotIn".into(), values };
        selector.match_expressions.get_or_insert_default().push(requirement);
    }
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

/// Whether `pvc` keeps a volume that a rollback has replaced.
pub fn is_previous(pvc: &Pvc) -> bool {
    has_label(pvc, keys::REPLACED_BY) || is_unlabelled_leftover(pvc)
}

/// Whether `pvc` has data that a schedule for all PVCs would take snapshots of.
pub fn needs_snapshots(pvc: &Pvc) -> bool {
    pvc.volume.is_some() && !is_left_out(pvc) && exclusion(pvc).is_none()
}

/// The value of the label with which `pvc` has opted out, if it has.
fn exclusion(pvc: &Pvc) -> Option<&Str> {
    pvc.labels.iter().find(|(label, value)| **label == *keys::EXCLUDE && text::is_yes(value)).map(|(_, value)| value)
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
