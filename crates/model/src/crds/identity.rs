//! Which CRD and version is being generated, and what can go wrong with that.

use crate::{Family, Kind};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the schema generated for a CRD is not one that Kubernetes takes: {0}")]
    Schema(serde_json::Error),
    #[error("the schema generated for a CRD has no field {0}")]
    NoSuchField(&'static str),
    #[error("cannot write a CRD as YAML: {0}")]
    Yaml(serde_saphyr::ser::Error),
}

/// A [`Kind`] that is one of ours.
#[derive(Clone, Copy)]
pub(super) struct Crd {
    pub family: Family,
    pub role: Role,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Snapshot,
    Content,
    Class,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Version {
    V1,
    V1beta1,
    V1beta2,
}

impl Crd {
    pub(super) fn kind(self) -> Kind {
        match self.role {
            Role::Snapshot => Kind::Snapshot(self.family),
            Role::Content => Kind::Content(self.family),
            Role::Class => Kind::Class(self.family),
        }
    }
}
