//! What the API server checks beyond the shape of an object, as CEL rules.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::ValidationRule;

use super::{Crd, Role, Version};
use crate::Family;

#[derive(Clone, Copy)]
pub(super) enum Rule {
    /// The value cannot be changed. Such a rule runs only when the field is in both the old and the new object, so
    /// it does not stop a field from being added or removed.
    Frozen,
    NotEmpty,
    /// This child cannot be removed.
    Keeps(&'static str),
    /// Exactly one of these children is set.
    OneOf(&'static str, &'static str),
    /// A reference has a name and a namespace.
    Addressed,
    /// A reference cannot be pointed at another name or namespace.
    SameAddress,
    /// A reference's uid can be filled in, but neither changed nor removed.
    SameUid,
}

/// Rules, each with the path of the field that it is on.
type Rules = &'static [(&'static str, Rule)];

pub(super) fn of(crd: Crd, version: Version) -> impl Iterator<Item = &'static (&'static str, Rule)> {
    let since_v1beta2 = if version == Version::V1beta1 { &[] } else { since_v1beta2(crd) };
    in_every_version(crd).iter().chain(since_v1beta2)
}

fn in_every_version(crd: Crd) -> Rules {
    use Rule::*;
    match (crd.family, crd.role) {
        (_, Role::Class) => &[],
        (Family::Single, Role::Snapshot) => &[
            ("spec.source", OneOf("persistentVolumeClaimName", "volumeSnapshotContentName")),
            ("spec.source", Keeps("persistentVolumeClaimName")),
            ("spec.source", Keeps("volumeSnapshotContentName")),
            ("spec.source.persistentVolumeClaimName", Frozen),
            ("spec.source.volumeSnapshotContentName", Frozen),
            ("spec.volumeSnapshotClassName", NotEmpty),
        ],
        (Family::Single, Role::Content) => &[
            ("spec.source", OneOf("volumeHandle", "snapshotHandle")),
            ("spec.source", Keeps("volumeHandle")),
            ("spec.source", Keeps("snapshotHandle")),
            ("spec.source.volumeHandle", Frozen),
            ("spec.source.snapshotHandle", Frozen),
            ("spec", Keeps("sourceVolumeMode")),
            ("spec.sourceVolumeMode", Frozen),
            ("spec.volumeSnapshotRef", Addressed),
        ],
        (Family::Group, Role::Snapshot) => &[
            ("spec.source", OneOf("selector", "volumeGroupSnapshotContentName")),
            ("spec.source", Keeps("selector")),
            ("spec.source", Keeps("volumeGroupSnapshotContentName")),
            ("spec.source.selector", Frozen),
            ("spec.source.volumeGroupSnapshotContentName", Frozen),
            ("spec.volumeGroupSnapshotClassName", NotEmpty),
        ],
        (Family::Group, Role::Content) => &[
            ("spec.source", OneOf("volumeHandles", "groupSnapshotHandles")),
            ("spec.source", Keeps("volumeHandles")),
            ("spec.source", Keeps("groupSnapshotHandles")),
            ("spec.source.volumeHandles", Frozen),
            ("spec.source.groupSnapshotHandles", Frozen),
            ("spec.volumeGroupSnapshotRef", Addressed),
        ],
    }
}

fn since_v1beta2(crd: Crd) -> Rules {
    use Rule::*;
    match (crd.family, crd.role) {
        (Family::Single, _) => &[],
        (Family::Group, Role::Class) => &[("driver", Frozen), ("deletionPolicy", Frozen), ("parameters", Frozen)],
        (Family::Group, Role::Snapshot) => &[("status.boundVolumeGroupSnapshotContentName", Frozen)],
        (Family::Group, Role::Content) => &[
            ("spec.driver", Frozen),
            ("spec.volumeGroupSnapshotClassName", Frozen),
            ("spec.volumeGroupSnapshotRef", SameAddress),
            ("spec.volumeGroupSnapshotRef", SameUid),
            ("status.volumeGroupSnapshotHandle", Frozen),
        ],
    }
}

impl Rule {
    /// The API server puts the field's path in front of the message. `namespace` is a reserved word of CEL, and is
    /// reached as `__namespace__`.
    pub(super) fn to_cel(self) -> ValidationRule {
        let (rule, message): (String, String) = match self {
            Rule::Frozen => ("self == oldSelf".into(), "the field is immutable".into()),
            Rule::NotEmpty => ("self != ''".into(), "give a name or leave the field out".into()),
            Rule::Keeps(child) => {
                (format!("has(self.{child}) || !has(oldSelf.{child})"), format!("{child} cannot be removed"))
            }
            Rule::OneOf(one, other) => {
                (format!("has(self.{one}) != has(self.{other})"), format!("set exactly one of {one} and {other}"))
            }
            Rule::Addressed => {
                ("has(self.name) && has(self.__namespace__)".into(), "set both name and namespace".into())
            }
            Rule::SameAddress => (
                "self.name == oldSelf.name && self.__namespace__ == oldSelf.__namespace__".into(),
                "name and namespace are immutable".into(),
            ),
            Rule::SameUid => (
                "!has(oldSelf.uid) || (has(self.uid) && self.uid == oldSelf.uid)".into(),
                "uid cannot be changed or removed".into(),
            ),
        };
        ValidationRule { rule, message: Some(message), ..ValidationRule::default() }
    }
}
