//! The OpenAPI schema of one version of a CRD of the snapshot API.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::JSONSchemaProps;

use super::{Crd, Error, Role, Version, generate, rules};
use crate::Family;
use crate::wire::{group, single};

pub(super) fn of(crd: Crd, version: Version) -> Result<JSONSchemaProps, Error> {
    let mut root = match (crd.family, crd.role) {
        (Family::Single, Role::Snapshot) => generate::object::<single::VolumeSnapshot>(),
        (Family::Single, Role::Content) => generate::object::<single::VolumeSnapshotContent>(),
        (Family::Single, Role::Class) => generate::object::<single::VolumeSnapshotClass>(),
        (Family::Group, Role::Snapshot) => generate::object::<group::VolumeGroupSnapshot>(),
        (Family::Group, Role::Content) => generate::object::<group::VolumeGroupSnapshotContent>(),
        (Family::Group, Role::Class) => generate::object::<group::VolumeGroupSnapshotClass>(),
    }
    .map_err(Error::Schema)?;
    if (crd.family, crd.role, version) == (Family::Group, Role::Content, Version::V1beta1) {
        let status = field(&mut root, "status")?.properties.get_or_insert_default();
        status.remove(group::INFO_LIST);
        status.insert(group::PAIR_LIST.into(), generate::field::<group::HandlePairList>().map_err(Error::Schema)?);
    }
    for &(path, rule) in rules::of(crd, version) {
        field(&mut root, path)?.x_kubernetes_validations.get_or_insert_default().push(rule.to_cel());
    }
    Ok(root)
}

fn field<'a>(root: &'a mut JSONSchemaProps, path: &'static str) -> Result<&'a mut JSONSchemaProps, Error> {
    path.split('.')
        .try_fold(root, |parent, name| parent.properties.as_mut()?.get_mut(name))
        .ok_or(Error::NoSuchField(path))
}
