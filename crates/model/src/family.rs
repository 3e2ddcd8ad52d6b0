//! Single and group snapshots follow the same rules under different names. This is the table of those names.

/// Which of the two APIs an object belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Family {
    /// VolumeSnapshot, with its content and class.
    Single,
    /// VolumeGroupSnapshot, with its content and class.
    Group,
}

impl Family {
    pub const ALL: [Family; 2] = [Family::Single, Family::Group];

    pub const fn names(self) -> &'static Names {
        match self {
            Family::Single => &SINGLE,
            Family::Group => &GROUP,
        }
    }
}

/// The finalizers, annotations and fields that both families have, as one family names them.
#[derive(Debug)]
pub struct Names {
    pub api_group: &'static str,
    pub content_prefix: &'static str,

    /// The finalizer that every snapshot has before its content is made.
    pub snapshot_finalizer: &'static str,
    pub content_finalizer: &'static str,

    pub default_class: &'static str,
    pub being_created: &'static str,
    pub being_deleted: &'static str,
    pub secret_name: &'static str,
    pub secret_namespace: &'static str,

    pub class_field: &'static str,
    pub reference_field: &'static str,
    pub bound_field: &'static str,
    pub handle_field: &'static str,

    /// The common prefix of the class parameters that name the Secret for create and delete calls.
    pub secret_parameter: &'static str,
    /// The common prefix of the class parameters that name the Secret for looking a snapshot up.
    pub list_secret_parameter: &'static str,
    /// How templates and extra metadata spell the snapshot. Its content is the same with `content` appended.
    pub token: &'static str,
}

const SINGLE: Names = Names {
    api_group: "snapshot.storage.k8s.io",
    content_prefix: "snapcontent-",
    snapshot_finalizer: "snapshot.storage.kubernetes.io/volumesnapshot-as-source-protection",
    content_finalizer: "snapshot.storage.kubernetes.io/volumesnapshotcontent-bound-protection",
    default_class: "snapshot.storage.kubernetes.io/is-default-class",
    being_created: "snapshot.storage.kubernetes.io/volumesnapshot-being-created",
    being_deleted: "snapshot.storage.kubernetes.io/volumesnapshot-being-deleted",
    secret_name: "snapshot.storage.kubernetes.io/deletion-secret-name",
    secret_namespace: "snapshot.storage.kubernetes.io/deletion-secret-namespace",
    class_field: "volumeSnapshotClassName",
    reference_field: "volumeSnapshotRef",
    bound_field: "boundVolumeSnapshotContentName",
    handle_field: "snapshotHandle",
    secret_parameter: "snapshotter-secret",
    list_secret_parameter: "snapshotter-list-secret",
    token: "volumesnapshot",
};

const GROUP: Names = Names {
    api_group: "groupsnapshot.storage.k8s.io",
    content_prefix: "groupsnapcontent-",
    snapshot_finalizer: "groupsnapshot.storage.kubernetes.io/volumegroupsnapshot-bound-protection",
    content_finalizer: "groupsnapshot.storage.kubernetes.io/volumegroupsnapshotcontent-bound-protection",
    default_class: "groupsnapshot.storage.kubernetes.io/is-default-class",
    being_created: "groupsnapshot.storage.kubernetes.io/volumegroupsnapshot-being-created",
    being_deleted: "groupsnapshot.storage.kubernetes.io/volumegroupsnapshot-being-deleted",
    secret_name: "groupsnapshot.storage.kubernetes.io/deletion-secret-name",
    secret_namespace: "groupsnapshot.storage.kubernetes.io/deletion-secret-namespace",
    class_field: "volumeGroupSnapshotClassName",
    reference_field: "volumeGroupSnapshotRef",
    bound_field: "boundVolumeGroupSnapshotContentName",
    handle_field: "volumeGroupSnapshotHandle",
    secret_parameter: "group-snapshotter-secret",
    list_secret_parameter: "group-snapshotter-get-secret",
    token: "volumegroupsnapshot",
};
