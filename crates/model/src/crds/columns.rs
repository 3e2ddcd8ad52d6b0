//! What `kubectl get` shows. Scripts read these columns by name and position.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceColumnDefinition;

use super::{Crd, Role};
use crate::Family;

/// A heading, a type and a path.
type Column = (&'static str, &'static str, &'static str);

const READY: Column = ("ReadyToUse", "boolean", ".status.readyToUse");
const CREATION_TIME: Column = ("CreationTime", "date", ".status.creationTime");
const POLICY: Column = ("DeletionPolicy", "string", ".spec.deletionPolicy");
const DRIVER: Column = ("Driver", "string", ".spec.driver");
const GROUP_CLASS: Column = ("VolumeGroupSnapshotClass", "string", ".spec.volumeGroupSnapshotClassName");
const AGE: Column = ("Age", "date", ".metadata.creationTimestamp");

pub(super) fn of(crd: Crd) -> Vec<CustomResourceColumnDefinition> {
    let columns: &[Column] = match (crd.family, crd.role) {
        (_, Role::Class) => &[("Driver", "string", ".driver"), ("DeletionPolicy", "string", ".deletionPolicy"), AGE],
        (Family::Single, Role::Snapshot) => &[
            READY,
            ("SourcePVC", "string", ".spec.source.persistentVolumeClaimName"),
            ("SourceSnapshotContent", "string", ".spec.source.volumeSnapshotContentName"),
            ("RestoreSize", "string", ".status.restoreSize"),
            ("SnapshotClass", "string", ".spec.volumeSnapshotClassName"),
            ("SnapshotContent", "string", ".status.boundVolumeSnapshotContentName"),
            CREATION_TIME,
            AGE,
        ],
        (Family::Single, Role::Content) => &[
            READY,
            ("RestoreSize", "integer", ".status.restoreSize"),
            POLICY,
            DRIVER,
            ("VolumeSnapshotClass", "string", ".spec.volumeSnapshotClassName"),
            ("VolumeSnapshot", "string", ".spec.volumeSnapshotRef.name"),
            ("VolumeSnapshotNamespace", "string", ".spec.volumeSnapshotRef.namespace"),
            AGE,
        ],
        (Family::Group, Role::Snapshot) => &[
            READY,
            GROUP_CLASS,
            ("VolumeGroupSnapshotContent", "string", ".status.boundVolumeGroupSnapshotContentName"),
            CREATION_TIME,
            AGE,
        ],
        (Family::Group, Role::Content) => &[
            READY,
            POLICY,
            DRIVER,
            GROUP_CLASS,
            ("VolumeGroupSnapshotNamespace", "string", ".spec.volumeGroupSnapshotRef.namespace"),
            ("VolumeGroupSnapshot", "string", ".spec.volumeGroupSnapshotRef.name"),
            AGE,
        ],
    };
    let define = |&(name, type_, json_path): &Column| CustomResourceColumnDefinition {
        name: name.into(),
        type_: type_.into(),
        json_path: json_path.into(),
        ..CustomResourceColumnDefinition::default()
    };
    columns.iter().map(define).collect()
}
