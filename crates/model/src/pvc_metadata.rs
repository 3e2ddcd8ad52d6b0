//! The labels and annotations of a PVC that go into its source record, so that a restored PVC can have them too.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Str, keys};

/// The most bytes of labels in a record, as JSON. Together with [`MAX_ANNOTATION_BYTES`], it keeps a record within the
/// 8 KiB that are read from a snapshot.
pub(crate) const MAX_LABEL_BYTES: usize = 4 << 10;
/// The most bytes of annotations in a record, as JSON. The cache holds no more than this of any PVC's annotations.
pub const MAX_ANNOTATION_BYTES: usize = 2 << 10;

/// Annotations with these prefixes describe one PVC object or its binding, and would be wrong on another.
const NOT_COPIED: [&str; 11] = [
    "pv.kubernetes.io/",
    "volume.kubernetes.io/",
    "volume.beta.kubernetes.io/",
    "volume.alpha.kubernetes.io/",
    "control-plane.alpha.kubernetes.io/leader",
    "kubectl.kubernetes.io/last-applied-configuration",
    keys::PROVISIONED_FOR,
    keys::RESTORED_FROM,
    keys::ROLLBACK,
    keys::ROLLED_BACK,
    keys::SOURCE,
];

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PvcMetadata {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<Str, Str>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<Str, Str>,
    /// Whether the PVC had labels or annotations that did not fit.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub metadata_truncated: bool,
}

impl PvcMetadata {
    /// The metadata for these annotations of a PVC, without any label.
    pub fn of_annotations(all: impl IntoIterator<Item = (Str, Str)>) -> PvcMetadata {
        let copied = all.into_iter().filter(|(key, _)| !NOT_COPIED.iter().any(|prefix| key.starts_with(prefix)));
        let (marks, copied): (Vec<_>, Vec<_>) = copied.partition(|(key, _)| &**key == keys::TRUNCATED);
        let (annotations, is_truncated) = smallest(copied, MAX_ANNOTATION_BYTES);
        PvcMetadata { labels: BTreeMap::new(), annotations, metadata_truncated: is_truncated || !marks.is_empty() }
    }

    pub fn with_labels(self, all: impl IntoIterator<Item = (Str, Str)>) -> PvcMetadata {
        let (labels, is_truncated) = smallest(all, MAX_LABEL_BYTES);
        PvcMetadata { labels, metadata_truncated: self.metadata_truncated || is_truncated, ..self }
    }

    /// What is recorded in place of this where there is no room for it.
    pub fn dropped(&self) -> PvcMetadata {
        PvcMetadata { metadata_truncated: *self != PvcMetadata::default(), ..PvcMetadata::default() }
    }
}

/// As many entries as fit into `limit` bytes, and whether any was left out. The largest are left out first.
fn smallest(entries: impl IntoIterator<Item = (Str, Str)>, limit: usize) -> (BTreeMap<Str, Str>, bool) {
    let bytes = |(key, value): &(Str, Str)| match value.len() {
        length if length > limit => length,
        _ => json!({&**key: value}).to_string().len(),
    };
    let mut sized: Vec<(usize, (Str, Str))> = entries.into_iter().map(|entry| (bytes(&entry), entry)).collect();
    sized.sort();
    let (count, mut total) = (sized.len(), 0);
    let fitting = sized.into_iter().take_while(|(bytes, _)| {
        total += bytes;
        total <= limit
    });
    let kept: BTreeMap<Str, Str> = fitting.map(|(_, entry)| entry).collect();
    let is_truncated = kept.len() < count;
    (kept, is_truncated)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::{SourceRecord, StoredSource};

    fn entry(key: &str, value: &str) -> (Str, Str) {
        (key.into(), value.into())
    }

    #[test]
    fn what_the_binder_wrote_is_not_recorded_and_a_large_annotation_does_not_displace_small_ones() {
        let owner = entry("example.com/owner", "shop");
        let binder = [entry("pv.kubernetes.io/bind-completed", "yes"), entry(keys::SELECTED_NODE, "node-1")];
        let whole = PvcMetadata::of_annotations(binder.into_iter().chain([owner.clone()]));
        assert_eq!(whole, PvcMetadata { annotations: [owner.clone()].into(), ..PvcMetadata::default() });
        let partial = PvcMetadata::of_annotations([entry("a", &"x".repeat(MAX_ANNOTATION_BYTES)), owner]);
        assert_eq!(partial, PvcMetadata { metadata_truncated: true, ..whole });
    }

    #[test]
    fn the_largest_record_is_still_read_from_a_snapshot() {
        let many = |value: &'static str| (0..5000).map(move |number| entry(&format!("k{number}"), value));
        let record = SourceRecord {
            pvc: "c".repeat(253).into(),
            storage_class: Some("s".repeat(253).into()),
            metadata: PvcMetadata::of_annotations(many("\u{1}\"")).with_labels(many("v")),
            ..SourceRecord::default()
        };
        let stored = StoredSource(json!(record).to_string().into());
        assert!(record.metadata.metadata_truncated && stored.0.len() < 7 << 10, "{}", stored.0.len());
        assert_eq!(stored.read(), Some(record));
    }

    #[test]
    fn a_record_without_metadata_is_read_whole() {
        let stored = json!({"claim": "data", "accessModes": ["ReadWriteOnce"], "volumeMode": "Block", "size": "1Gi"});
        assert_eq!(json!(StoredSource(stored.to_string().into()).read()), stored);
    }
}
