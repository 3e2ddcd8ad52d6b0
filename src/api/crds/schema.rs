//! From a Rust type to the OpenAPI schema of one version of a CRD.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::JSONSchemaProps;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::Value;

use super::{Crd, Error, Role, Version, rules};
use crate::api::Family;
use crate::api::wire::{group, single};

pub(super) fn of(crd: Crd, version: Version) -> Result<JSONSchemaProps, Error> {
    let mut root = match (crd.family, crd.role) {
        (Family::Single, Role::Snapshot) => generate::<single::VolumeSnapshot>(),
        (Family::Single, Role::Content) => generate::<single::VolumeSnapshotContent>(),
        (Family::Single, Role::Class) => generate::<single::VolumeSnapshotClass>(),
        (Family::Group, Role::Snapshot) => generate::<group::VolumeGroupSnapshot>(),
        (Family::Group, Role::Content) => generate::<group::VolumeGroupSnapshotContent>(),
        (Family::Group, Role::Class) => generate::<group::VolumeGroupSnapshotClass>(),
    }?;
    for (name, type_) in [("apiVersion", "string"), ("kind", "string"), ("metadata", "object")] {
        let schema = JSONSchemaProps { type_: Some(type_.into()), ..JSONSchemaProps::default() };
        root.properties.get_or_insert_default().insert(name.into(), schema);
    }
    if (crd.family, crd.role, version) == (Family::Group, Role::Content, Version::V1beta1) {
        let status = field(&mut root, "status")?.properties.get_or_insert_default();
        status.remove(group::INFO_LIST);
        status.insert(group::PAIR_LIST.into(), generate::<group::HandlePairList>()?);
    }
    for &(path, rule) in rules::of(crd, version) {
        field(&mut root, path)?.x_kubernetes_validations.get_or_insert_default().push(rule.to_cel());
    }
    Ok(root)
}

fn generate<T: JsonSchema>() -> Result<JSONSchemaProps, Error> {
    let mut settings = SchemaSettings::draft07().with_transform(RecursiveTransform(tidy));
    settings.inline_subschemas = true;
    settings.meta_schema = None;
    serde_json::from_value(settings.into_generator().into_root_schema_for::<T>().to_value()).map_err(Error::Schema)
}

fn tidy(schema: &mut Schema) {
    schema.remove("title");
    // An `Option` is a field that may be absent, not one that may be null. The API server drops a null from such a
    // field, whereas it would store one in a nullable field, where `has()` in a rule then sees it.
    if let Some(Value::Array(types)) = schema.get("type")
        && let Some(type_) = types.iter().find(|&type_| type_ != "null").cloned()
    {
        schema.insert("type".into(), type_);
    }
    if let Some(Value::String(description)) = schema.get_mut("description") {
        *description = description.replace('\n', " ");
    }
}

fn field<'a>(root: &'a mut JSONSchemaProps, path: &'static str) -> Result<&'a mut JSONSchemaProps, Error> {
    path.split('.')
        .try_fold(root, |parent, name| parent.properties.as_mut()?.get_mut(name))
        .ok_or(Error::NoSuchField(path))
}
