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
    AdmissionPolicy,
    AdmissionPolicyBinding,
    Schedule(Scope),
    Rollback,
    Freeze,
    Pod,
    StatefulSet,
    Deployment,
    Event,
    Job,
    NetworkPolicy,
    CsiNode,
    ResourceQuota,
}

/// Whether the objects of a kind have a namespace. It tells a SnapshotSchedule from a ClusterSnapshotSchedule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Scope {
    Namespaced,
    Cluster,
}

/// Where the API server serves a kind.
struct Resource {
    api_group: &'static str,
    kind: &'static str,
    plural: &'static str,
    scope: Scope,
}

impl Kind {
    /// The kinds of the API group `snapwarden.io`.
    pub const OURS: &[Kind] =
        &[Kind::Schedule(Scope::Namespaced), Kind::Schedule(Scope::Cluster), Kind::Rollback, Kind::Freeze];

    const fn resource(self) -> Resource {
        use Family::{Group, Single};
        use Scope::{Cluster, Namespaced};
        const CORE: &str = "";
        const ADMISSION: &str = "admissionregistration.k8s.io";
        const SNAPWARDEN: &str = "snapwarden.io";
        const SINGLE: &str = Single.names().api_group;
        const GROUP: &str = Group.names().api_group;
        let (api_group, kind, plural, scope) = match self {
            Kind::Snapshot(Single) => (SINGLE, "VolumeSnapshot", "volumesnapshots", Namespaced),
            Kind::Content(Single) => (SINGLE, "VolumeSnapshotContent", "volumesnapshotcontents", Cluster),
            Kind::Class(Single) => (SINGLE, "VolumeSnapshotClass", "volumesnapshotclasses", Cluster),
            Kind::Snapshot(Group) => (GROUP, "VolumeGroupSnapshot", "volumegroupsnapshots", Namespaced),
            Kind::Content(Group) => (GROUP, "VolumeGroupSnapshotContent", "volumegroupsnapshotcontents", Cluster),
            Kind::Class(Group) => (GROUP, "VolumeGroupSnapshotClass", "volumegroupsnapshotclasses", Cluster),
            Kind::Pvc => (CORE, "PersistentVolumeClaim", "persistentvolumeclaims", Namespaced),
            Kind::Pv => (CORE, "PersistentVolume", "persistentvolumes", Cluster),
            Kind::StorageClass => ("storage.k8s.io", "StorageClass", "storageclasses", Cluster),
            Kind::Node => (CORE, "Node", "nodes", Cluster),
            Kind::Namespace => (CORE, "Namespace", "namespaces", Cluster),
            Kind::AdmissionPolicy => (ADMISSION, "ValidatingAdmissionPolicy", "validatingadmissionpolicies", Cluster),
            Kind::AdmissionPolicyBinding => {
                (ADMISSION, "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings", Cluster)
            }
            Kind::Schedule(Namespaced) => (SNAPWARDEN, "SnapshotSchedule", "snapshotschedules", Namespaced),
            Kind::Schedule(Cluster) => (SNAPWARDEN, "ClusterSnapshotSchedule", "clustersnapshotschedules", Cluster),
            Kind::Rollback => (SNAPWARDEN, "SnapshotRollback", "snapshotrollbacks", Namespaced),
            Kind::Freeze => (SNAPWARDEN, "SnapshotFreeze", "snapshotfreezes", Namespaced),
            Kind::Pod => (CORE, "Pod", "pods", Namespaced),
            Kind::StatefulSet => ("apps", "StatefulSet", "statefulsets", Namespaced),
            Kind::Deployment => ("apps", "Deployment", "deployments", Namespaced),
            Kind::Event => (CORE, "Event", "events", Namespaced),
            Kind::Job => ("batch", "Job", "jobs", Namespaced),
            Kind::NetworkPolicy => ("networking.k8s.io", "NetworkPolicy", "networkpolicies", Namespaced),
            Kind::CsiNode => ("storage.k8s.io", "CSINode", "csinodes", Cluster),
            Kind::ResourceQuota => (CORE, "ResourceQuota", "resourcequotas", Namespaced),
        };
        Resource { api_group, kind, plural, scope }
    }

    /// The `kind` field.
    pub const fn name(self) -> &'static str {
        self.resource().kind
    }

    /// The resource, as paths and RBAC spell it.
    pub const fn plural(self) -> &'static str {
        self.resource().plural
    }

    pub const fn family(self) -> Option<Family> {
        match self {
            Kind::Snapshot(family) | Kind::Content(family) | Kind::Class(family) => Some(family),
            _ => None,
        }
    }

    /// The API group; empty for the core one.
    pub const fn api_group(self) -> &'static str {
        self.resource().api_group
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
        matches!(self.resource().scope, Scope::Namespaced)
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
    /// The classes that are the default for the PVCs of a StorageClass.
    DefaultClassesFor(Family, Str),
    /// The snapshots of this PVC that are about to be bound: they have no content and no error yet.
    PendingSnapshots(Key),
    /// The group snapshots in this namespace that have a selector and are about to be bound.
    PendingGroups(Str),
    /// The unready contents whose source is the volume with this handle.
    BeingCreated(Str),
    /// The same contents, by the namespace of their snapshot.
    BeingCreatedIn(Str),
    /// The Pending PVCs that restore from this snapshot.
    Restores(Key),
    /// The bound PVCs that were restored from this snapshot.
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
    /// The VolumeSnapshotContents in this namespace's recycle bin that have the policy `Delete`.
    RecycleBin(Str),
    /// The contents with a restore drill under way.
    Drills,
    /// The snapshots and group snapshots whose check has started.
    Checks,
    /// The same, by their namespace.
    ChecksIn(Str),
    /// The running rollbacks that list this PVC.
    RollingBack(Key),
    /// The rollbacks to this snapshot or group, whether or not they have ended.
    RollbacksTo(Key),
    /// The PVs with a swap record of the rollback with this uid.
    Swapping(Str),
    /// The PVs whose `claimRef` names this PVC, if that is named like a rollback's temporary PVC.
    TemporaryVolumes(Key),
    /// The snapshots and group snapshots that carry a schedule's label. The key's name is the label's value.
    Scheduled(Key),
    /// The freezes that take this snapshot, owe this pod a thaw, or are of a run on request for this PVC.
    FreezesOf(Key),
    /// The freezes that have had their turn, and have no result yet.
    Freezing,
    /// No object answers this. It changes when an optional watch of this kind starts or stops.
    Watched(Kind),
}

impl IndexKey {
    /// The kind whose watch or list answers it. Where several do, this is the one that is always watched.
    pub fn kind(&self) -> Kind {
        match self {
            IndexKey::Object(Key { kind, .. }) | IndexKey::Labelled { kind, .. } | IndexKey::All { kind, .. } => *kind,
            IndexKey::DefaultClasses(family, _) | IndexKey::DefaultClassesFor(family, _) => Kind::Class(*family),
            IndexKey::PendingSnapshots(_) | IndexKey::Members { .. } => Kind::Snapshot(Family::Single),
            IndexKey::PendingGroups(_) => Kind::Snapshot(Family::Group),
            IndexKey::BeingCreated(_) | IndexKey::BeingCreatedIn(_) | IndexKey::Drills => Kind::Content(Family::Single),
            IndexKey::Scheduled(_) | IndexKey::Copies(_) => Kind::Snapshot(Family::Single),
            IndexKey::Checks | IndexKey::ChecksIn(_) => Kind::Snapshot(Family::Single),
            IndexKey::FreezesOf(_) | IndexKey::Freezing => Kind::Freeze,
            IndexKey::Watched(kind) => *kind,
            IndexKey::RecycleBin(_) => Kind::Content(Family::Single),
            IndexKey::SnapshotHandle(family, _) => Kind::Content(*family),
            IndexKey::ImportedMember(_) => Kind::Content(Family::Group),
            IndexKey::Restores(_) | IndexKey::Restored(_) | IndexKey::RestoredFrom(_) | IndexKey::PreviousPvcs(_) => {
                Kind::Pvc
            }
            IndexKey::VolumeHandle(_) | IndexKey::Swapping(_) | IndexKey::TemporaryVolumes(_) => Kind::Pv,
            IndexKey::RollingBack(_) | IndexKey::RollbacksTo(_) => Kind::Rollback,
        }
    }
}
