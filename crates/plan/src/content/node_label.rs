//! Where volumes are served node by node, a content needs the label of a node, or no sidecar takes it up.

use snapwarden_model::{Content, keys};

use crate::resolve::{ownership, sources};
use crate::types::{Flow, Patch, Placement, View, Wait, first};

/// Labels a content that was made while no node could reach its volumes, or by a controller that sets no such label.
pub fn plan(view: &View, content: &Content) -> Flow {
    if !lacks_label(view, content) {
        return Ok(());
    }
    let node = ownership::node_for(view, &sources::volumes_of(view, content)).ok().flatten();
    let patch =
        Patch::of(&content.meta).with(node, |it, node| it.set(&["metadata", "labels", keys::NODE_LABEL], &*node));
    first(patch.to("label the content with its node"))
}

/// The wait of a content that has no label because no node matches the node affinity of its PVs.
pub fn wait(view: &View, content: &Content) -> Option<Wait> {
    let volumes = lacks_label(view, content).then(|| sources::volumes_of(view, content))?;
    let is_local = volumes.first().is_some_and(|volume| !volume.affinity.is_empty());
    let has_no_node = is_local && !matches!(ownership::node_for(view, &volumes), Ok(Some(_)));
    has_no_node.then(|| Wait::NoNode(content.meta.key.clone()))
}

fn lacks_label(view: &View, content: &Content) -> bool {
    let settings = view.at.settings;
    let needs_one = match settings.placement {
        Placement::Anywhere => false,
        // The controller also sees drivers that are not deployed per node. Their finished contents cost no write.
        Placement::Distributed => !content.status.ready || content.meta.is_terminating(),
        Placement::Node(_) => true,
    };
    needs_one
        && settings.role.is_controller()
        && content.node.is_none()
        && ownership::is_our_driver(view, &content.driver)
}
