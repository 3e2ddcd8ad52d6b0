//! Keeps a list of thousands of objects small while it is collected.

use serde_json::Value;
use snapwarden_model::Kind;
use snapwarden_model::record::Pod;

use crate::pvc_json;

/// An object up to this size is not worth parsing.
const SMALL: usize = 8 << 10;

/// Drops from an item of a list what its record does not need.
pub fn trim(kind: Kind, json: String) -> String {
    match kind {
        Kind::Pod => Pod::trim(json),
        Kind::Pvc => pvc_json::trim(json),
        _ if json.len() <= SMALL => json,
        _ => without_managed_fields(&json).unwrap_or(json),
    }
}

fn without_managed_fields(json: &str) -> Option<String> {
    let mut object: Value = serde_json::from_str(json).ok()?;
    object.get_mut("metadata")?.as_object_mut()?.remove("managedFields")?;
    Some(object.to_string())
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use snapwarden_model::Family;

    use super::*;

    #[test]
    fn a_large_snapshot_keeps_its_owner_and_annotations() {
        let kept = json!({"ownerReferences": [{"name": "group"}], "annotations": {"note": "x".repeat(SMALL)}});
        let mut listed = json!({"metadata": kept});
        listed["metadata"]["managedFields"] = json!([]);
        let trimmed = trim(Kind::Snapshot(Family::Single), listed.to_string());
        assert_eq!(trimmed, json!({"metadata": kept}).to_string());
    }
}
