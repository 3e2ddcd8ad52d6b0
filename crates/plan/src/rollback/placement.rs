//! Keeps a restored volume in the zone, or on the node, of the volume that it replaces.
//!
//! external-provisioner prefers the topology of the node in a PVC's `selected-node` annotation, whatever the binding
//! mode. With `WaitForFirstConsumer` it does nothing until there is one.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use snapwarden_model::record::CsiNode;
use snapwarden_model::selector::{Requirement, Selector, Test};
use snapwarden_model::{IndexKey, Kind, Node, Parameters, Pv, Selection, StorageClass, Str, keys};

use super::failure::{Checked, RollbackFailure};
use super::targets::Target;
use crate::restore::{content_of, driver_of};
use crate::types::{Flow, View};

/// The node to restore for, if the restore needs one. The provisioner fails for a node that lacks the driver, and a
/// volume on a node that is down is of no use.
pub(super) fn select_node(view: &View, target: &Target, class: &StorageClass) -> Checked<Option<Str>> {
    let affinity = affinity(view, target)?;
    if affinity.is_empty() && !class.waits_for_consumer {
        return Ok(None);
    }
    let current = target.current.map(|pvc| view.fresh_json(&pvc.meta)).transpose()?;
    let earlier = current.and_then(|pvc| pvc["metadata"]["annotations"][keys::SELECTED_NODE].as_str());
    let mut nodes = nodes(view, &affinity)?;
    let csi_nodes: Vec<&CsiNode> = view.list(Selection::all(Kind::CsiNode, ""))?;
    let driver = driver_of(class);
    let has_driver: BTreeMap<&Str, bool> =
        csi_nodes.iter().map(|it| (&it.meta.key.name, it.drivers.iter().any(|name| **name == *driver))).collect();
    let has_driver = |node: &Node| has_driver.get(&node.meta.key.name).copied();

    // A node that has yet to report is taken only if there is no other.
    nodes.retain(|node| node.is_ready != Some(false) && has_driver(node) != Some(false));
    let merit =
        |node: &&Node| (has_driver(node), node.is_ready, !node.is_cordoned, earlier == Some(&node.meta.key.name));
    let may_read_nodes = view.may_read(IndexKey::All { kind: Kind::Node, namespace: Str::default() });
    match nodes.into_iter().min_by_key(|node| Reverse(merit(node))) {
        None if class.waits_for_consumer && may_read_nodes => {
            Err(RollbackFailure::NoNode { pvc: target.key.clone(), driver: driver.into() }.into())
        }
        node => Ok(node.map(|node| node.meta.key.name.clone())),
    }
}

/// A driver may overrule the preference, and then a pod could not reach this volume together with its others.
pub(super) fn ensure_same_place(view: &View, target: &Target, restored: &Pv) -> Checked {
    let Some(old) = target.volume.filter(|old| !old.affinity.is_empty()) else { return Ok(()) };
    if restored.affinity.is_empty() || restored.affinity.iter().any(|term| old.affinity.contains(term)) {
        return Ok(());
    }
    let reaches_it = |node: &&Node| restored.affinity.iter().any(|term| term.matches(&node.labels));
    match nodes(view, &old.affinity)?.iter().any(reaches_it) {
        true => Ok(()),
        false => Err(RollbackFailure::Elsewhere(target.key.clone()).into()),
    }
}

/// That of the old PV or, if it is gone, the topology that the snapshot's content records.
fn affinity(view: &View, target: &Target) -> Flow<Vec<Selector>> {
    let snapshot = match (target.volume, target.snapshot(view)) {
        (Some(pv), _) => return Ok(pv.affinity.to_vec()),
        (None, None) => return Ok(Vec::new()),
        (None, Some(snapshot)) => snapshot,
    };
    let volume = content_of(view, snapshot)?.and_then(|content| content.source_record.as_ref()?.read()?.volume);
    let exactly =
        |(label, value): (String, String)| Requirement { label: label.into(), test: Test::In(vec![value.into()]) };
    let term = |segments: Parameters| Selector(segments.into_iter().map(exactly).collect());
    Ok(volume.into_iter().flat_map(|volume| volume.topology).map(term).collect())
}

/// The nodes that match any term of `affinity`, or all nodes if it has none.
fn nodes<'a>(view: &View<'a>, affinity: &[Selector]) -> Flow<Vec<&'a Node>> {
    let anywhere = [Selector::default()];
    let mut matching = Vec::new();
    for term in if affinity.is_empty() { &anywhere } else { affinity } {
        let listed: Vec<&Node> = view.list(Selection::all(Kind::Node, "").with_labels(term))?;
        matching.extend(listed.into_iter().filter(|node| term.matches(&node.labels)));
    }
    Ok(matching)
}
