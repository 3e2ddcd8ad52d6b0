//! What is kept of a PVC's JSON. An update replaces the whole object, so a PVC is kept either whole or not at all.

use serde_json::{Map, Value, json};
use snapwarden_model::pvc_metadata::PvcMetadata;
use snapwarden_model::{Pvc, keys};

/// The largest PVC that is kept whole. An ordinary one has 1 to 2 KiB.
const MAX_WHOLE: usize = 8 << 10;
/// A field that no PVC has, which marks one that has been trimmed.
const TRIMMED: &str = "snapwarden.io/trimmed";

/// The PVC as the body of an update, unless it is large or has been trimmed.
///
/// `managedFields` is most of an ordinary PVC's size, and an update that leaves it out keeps it.
pub(super) fn keep(json: &str) -> Option<Box<str>> {
    let mut object: Map<String, Value> = serde_json::from_str(json).ok()?;
    object.get_mut("metadata")?.as_object_mut()?.remove("managedFields");
    let whole = (!object.contains_key(TRIMMED)).then(|| Value::from(object).to_string());
    whole.filter(|whole| whole.len() <= MAX_WHOLE).map(Box::from)
}

/// Drops from a large PVC the metadata that no decision reads.
pub(super) fn trim(json: String) -> String {
    let trimmed = || {
        let mut object: Map<String, Value> = serde_json::from_str(&json).ok()?;
        let metadata = object.get_mut("metadata")?.as_object_mut()?;
        metadata.remove("managedFields");
        if let Some(Value::Array(owners)) = metadata.get_mut("ownerReferences") {
            owners.retain(Pvc::is_reference_to_pod);
            owners.truncate(1);
        }
        if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
            let all = annotations.iter().filter_map(|(key, value)| Some((key.as_str().into(), value.as_str()?.into())));
            let recorded = PvcMetadata::of_annotations(all);
            annotations.retain(|key, _| {
                [keys::SELECTED_NODE, keys::ROLLBACK, keys::ROLLED_BACK, keys::RESTORED_FROM].contains(&key.as_str())
                    || [keys::BETA_STORAGE_CLASS, keys::PROVISIONED_FOR].contains(&key.as_str())
                    || recorded.annotations.contains_key(key.as_str())
            });
            annotations.extend(recorded.metadata_truncated.then(|| (keys::TRUNCATED.into(), json!(""))));
        }
        object.insert(TRIMMED.into(), json!(true));
        Some(Value::from(object).to_string())
    };
    (json.len() > MAX_WHOLE).then(trimmed).flatten().unwrap_or(json)
}

#[cfg(test)]
mod tests {
    use snapwarden_model::record::Variant;
    use snapwarden_model::{Kind, Record};

    use super::*;

    #[test]
    fn a_large_or_trimmed_pvc_is_never_kept_for_an_update() {
        let pvc = |size| json!({"metadata": {"annotations": {"note": "x".repeat(size)}}}).to_string();
        assert_eq!(keep(&trim(pvc(100))), Some(pvc(100).into()));
        let trimmed = trim(pvc(MAX_WHOLE));
        assert!(trimmed.len() < 100);
        assert_eq!([keep(&pvc(MAX_WHOLE)), keep(&trimmed)], [None, None]);
    }

    #[test]
    fn a_trimmed_pvc_gives_the_same_source_record() {
        let small = (0..500).map(|number| (format!("k{number}"), json!("v")));
        let annotations: Map<String, Value> = small.chain([("note".into(), json!("x".repeat(MAX_WHOLE)))]).collect();
        let metadata = json!({"name": "data", "uid": "u", "resourceVersion": "1", "annotations": annotations});
        let pvc = json!({"metadata": metadata, "spec": {}}).to_string();
        let recorded = |json: &str| Pvc::of(&Record::decode(Kind::Pvc, json).unwrap()).unwrap().recorded_metadata();
        assert_eq!(recorded(&trim(pvc.clone())), recorded(&pvc));
    }
}
