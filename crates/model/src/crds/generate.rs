//! From a Rust type to an OpenAPI schema that a CRD can hold.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::JSONSchemaProps;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::Value;

/// The schema of a whole object, with the fields that every kind has.
pub(super) fn object<T: JsonSchema>() -> serde_json::Result<JSONSchemaProps> {
    let mut root = field::<T>()?;
    for (name, type_) in [("apiVersion", "string"), ("kind", "string"), ("metadata", "object")] {
        let schema = JSONSchemaProps { type_: Some(type_.into()), ..JSONSchemaProps::default() };
        root.properties.get_or_insert_default().insert(name.into(), schema);
    }
    Ok(root)
}

pub(super) fn field<T: JsonSchema>() -> serde_json::Result<JSONSchemaProps> {
    let mut settings = SchemaSettings::draft07().with_transform(RecursiveTransform(tidy));
    settings.inline_subschemas = true;
    settings.meta_schema = None;
    serde_json::from_value(settings.into_generator().into_root_schema_for::<T>().to_value())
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
