//! Which kinds each role watches.

use snapwarden_client::watch::{Watch, Watcher};
use snapwarden_engine::Config;
use snapwarden_model::{Family, Kind, Scope, keys};
use snapwarden_plan::{Placement, Role};
use tokio::task::JoinSet;

/// Starts the watches that the role needs. They end when the set is dropped.
pub(super) fn start(watcher: &Watcher, config: &Config) -> (Vec<Kind>, JoinSet<()>) {
    let (role, placement) = (config.settings.role, &config.settings.placement);
    let feed = |kind: Kind| {
        let (labels, fields) = match (kind, placement) {
            (Kind::Content(_), Placement::Node(node)) if !role.is_controller() => {
                (Some(format!("{}={node}", keys::NODE_LABEL)), None)
            }
            (Kind::Node, Placement::Node(node)) => (None, Some(format!("metadata.name={node}"))),
            _ => (None, None),
        };
        Watch { kind, labels, fields }
    };
    let Kinds { required, optional } = if role == Role::Operator { of_operator(config) } else { of_others(config) };
    let kinds = required.iter().chain(optional.iter().flat_map(|(_, kinds)| kinds)).copied().collect();
    let mut watches = JoinSet::new();
    for kind in required {
        watches.spawn(watcher.clone().required(feed(kind)));
    }
    for (feature, kinds) in optional {
        watches.spawn(watcher.clone().optional(feature, kinds.into_iter().map(feed).collect()));
    }
    (kinds, watches)
}

struct Kinds {
    required: Vec<Kind>,
    /// Each feature is on only while all of its kinds can be listed, and the others work without it.
    optional: Vec<(&'static str, Vec<Kind>)>,
}

fn of_operator(config: &Config) -> Kinds {
    let of_family = |family| vec![Kind::Snapshot(family), Kind::Class(family)];
    let required = [of_family(Family::Single), vec![Kind::Pvc, Kind::Pv, Kind::Schedule(Scope::Namespaced)]].concat();
    let mut optional = vec![("ClusterSnapshotSchedules", vec![Kind::Schedule(Scope::Cluster), Kind::Namespace])];
    optional.push(("rollbacks", vec![Kind::Rollback]));
    optional.extend(config.groups.then(|| ("group snapshots", of_family(Family::Group))));
    Kinds { required, optional }
}

fn of_others(config: &Config) -> Kinds {
    let (role, placement) = (config.settings.role, &config.settings.placement);
    let of_family = |family: Family| -> Vec<Kind> {
        let snapshots = role.is_controller().then_some(Kind::Snapshot(family));
        [Kind::Content(family), Kind::Class(family)].into_iter().chain(snapshots).collect()
    };
    let mut required = of_family(Family::Single);
    if role.is_controller() {
        required.extend([Kind::Pvc, Kind::Pv]);
        required.extend((*placement != Placement::Anywhere).then_some(Kind::Node));
    }
    let mut optional = Vec::new();
    optional.extend(config.groups.then(|| ("group snapshots", of_family(Family::Group))));
    // The RBAC that clusters grant a snapshot controller does not cover StorageClasses.
    optional.extend((role == Role::Standalone).then(|| ("StorageClasses", vec![Kind::StorageClass])));
    Kinds { required, optional }
}
