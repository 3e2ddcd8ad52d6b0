//! How objects are addressed: one by its [`Key`], and several by an [`IndexKey`].

use std::fmt;

use super::{Family, Str};

/// Every kind that we read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Snapshot(Family),
    Content(Family),
    Class(Family),
    Pvc,
    Pv,
    StorageClass,
    Node,
    Namespace,
    Schedule(Scope),
    Rollback,
    Pod,
    StatefulSet,
    Event,
}

/// Whether a schedule is a SnapshotSchedule or a ClusterSnapshotSchedule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Scope {
    Namespaced,
    Cluster,
}

impl Kind {
    /// The `kind` field.
    pub const fn name(self) -> &'static str {
        self.spelling().0
    }

    /// The resource, as paths and RBAC spell it.
    pub const fn plural(self) -> &'static str {
        self.spelling().1
    }

    const fn spelling(self) -> (&'static str, &'static str) {
        match self {
            Kind::Snapshot(Family::Single) => ("VolumeSnapshot", "volumesnapshots"),
            Kind::Content(Family::Single) => ("VolumeSnapshotContent", "volumesnapshotcontents"),
            Kind::Class(Family::Single) => ("VolumeSnapshotClass", "volumesnapshotclasses"),
            Kind::Snapshot(Family::Group) => ("VolumeGroupSnapshot", "volumegroupsnapshots"),
            Kind::Content(Family::Group) => ("VolumeGroupSnapshotContent", "volumegroupsnapshotcontents"),
            Kind::Class(Family::Group) => ("VolumeGroupSnapshotClass", "volumegroupsnapshotclasses"),
            Kind::Pvc => ("PersistentVolumeClaim", "persistentvolumeclaims"),
            Kind::Pv => ("PersistentVolume", "persistentvolumes"),
            Kind::StorageClass => ("StorageClass", "storageclasses"),
            Kind::Node => ("Node", "nodes"),
            Kind::Namespace => ("Namespace", "namespaces"),
            Kind::Schedule(Scope::Namespaced) => ("SnapshotSchedule", "snapshotschedules"),
            Kind::Schedule(Scope::Cluster) => ("ClusterSnapshotSchedule", "clustersnapshotschedules"),
            Kind::Rollback => ("SnapshotRollback", "snapshotrollbacks"),
            Kind::Pod => ("Pod", "pods"),
            Kind::StatefulSet => ("StatefulSet", "statefulsets"),
            Kind::Event => ("Event", "events"),
        }
    }

    pub const fn family(self) -> Option<Family> {
        match self {
            Kind::Snapshot(family) | Kind::Content(family) | Kind::Class(family) => Some(family),
            _ => None,
        }
    }

    /// The API group; empty for the core one.
    pub const fn api_group(self) -> &'static str {
        match (self.family(), self) {
            (Some(family), _) => family.names().api_group,
            (None, Kind::StorageClass) => "storage.k8s.io",
            (None, Kind::Schedule(_) | Kind::Rollback) => "snapwarden.io",
            (None, Kind::StatefulSet) => "apps",
            (None, _) => "",
        }
    }

    /// The versions that we can use, the preferred one first. They have the same fields.
    pub const fn versions(self) -> &'static [&'static str] {
        match self.family() {
            Some(Family::Group) => &["v1", "v1beta2"],
            _ => &["v1"],
        }
    }

    /// The `apiVersion` field for `version`.
    pub fn api_version(self, version: &str) -> String {
        match self.api_group() {
            "" => version.into(),
            group => format!("{group}/{version}"),
        }
    }

    pub const fn is_namespaced(self) -> bool {
        use Kind::*;
        matches!(self, Snapshot(_) | Pvc | Schedule(Scope::Namespaced) | Rollback | Pod | StatefulSet | Event)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// The address of one object. The object need not exist.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub kind: Kind,
    /// Empty for a kind that has none.
    pub namespace: Str,
    pub name: Str,
}

impl Key {
    pub fn global(kind: Kind, name: impl Into<Str>) -> Key {
        Key { kind, namespace: Str::default(), name: name.into() }
    }

    pub fn snapshot(family: Family, namespace: impl Into<Str>, name: impl Into<Str>) -> Key {
        Key { kind: Kind::Snapshot(family), namespace: namespace.into(), name: name.into() }
    }

    pub fn content(family: Family, name: impl Into<Str>) -> Key {
        Key::global(Kind::Content(family), name)
    }

    pub fn class(family: Family, name: impl Into<Str>) -> Key {
        Key::global(Kind::Class(family), name)
    }

    pub fn pvc(namespace: impl Into<Str>, name: impl Into<Str>) -> Key {
        Key { kind: Kind::Pvc, namespace: namespace.into(), name: name.into() }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.name.escape_debug();
        match &*self.namespace {
            "" => write!(f, "{} {name}", self.kind),
            namespace => write!(f, "{} {}/{name}", self.kind, namespace.escape_debug()),
        }
    }
}

/// A key into one of the cache's indexes. When the objects under a key change, every object whose plan looked
/// that key up is planned again.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum IndexKey {
    /// The object with this key.
    Object(Key),
    /// The default classes of a driver.
    DefaultClasses(Family, Str),
    /// The snapshots of this PVC that are about to be bound: they have no content and no error yet.
    PendingSnapshots(Key),
    /// The group snapshots in this namespace that have a selector and are about to be bound.
    PendingGroups(Str),
    /// The unready contents whose source is the volume with this handle.
    BeingCreated(Str),
    /// The same contents, by the namespace of their snapshot.
    BeingCreatedIn(Str),
    /// The Pending PVCs that restore from this snapshot, and the rollbacks to it that have not ended.
    Restores(Key),
    /// The bound PVCs that were restored from this snapshot, and the rollbacks to it that have been carried out.
    Restored(Key),
    /// The PVCs that `restore` has made from the snapshot with this uid, in any namespace.
    RestoredFrom(Str),
    /// The copies through which the snapshot with this uid is cloned.
    Copies(Str),
    /// The PVCs that are named as holding a previous volume of this PVC.
    PreviousPvcs(Key),
    /// The snapshots that the group with this uid owns. Anyone can write any uid into an owner reference, so only
    /// those in the group's namespace count.
    Members { namespace: Str, uid: Str },
    /// The contents that have this snapshot handle.
    SnapshotHandle(Family, Str),
    /// The imported group contents that list this snapshot handle as a member.
    ImportedMember(Str),
    /// The PVs with this CSI volume handle.
    VolumeHandle(Str),
    /// The objects of a kind, in a namespace, that have a label with a value.
    Labelled { kind: Kind, namespace: Str, label: Str, value: Str },
    /// All PVCs of a namespace, or all nodes: for a selector that only excludes.
    All { kind: Kind, namespace: Str },
    /// The contents with a restore drill under way.
    Drills,
    /// The running rollbacks that list this PVC.
    RollingBack(Key),
    /// The PVs with a swap record of the rollback with this uid.
    Swapping(Str),
    /// The snapshots and group snapshots that carry a schedule's label. The key's name is the label's value.
    Scheduled(Key),
    /// No object answers this. It changes when an optional watch of this kind starts or stops.
    Watched(Kind),
}
