//! Whether our annotations fit on a snapshot. Its owner may have used up what the API server allows.

use serde_json::Value;
use snapwarden_model::drill::DrillResult;
use snapwarden_model::source::SourceRecord;
use snapwarden_model::{Snapshot, keys};

use super::types::{Write, encode};

/// The API server's limit for the annotations of one object, keys and values together.
const MAX_BYTES: usize = 256 * 1024;
/// What a drill's request and a result without a message take, with some to spare.
pub(super) const FOR_A_DRILL: usize = 512;

/// The bytes that are left for more annotations.
pub(super) fn left(snapshot: &Snapshot) -> usize {
    MAX_BYTES.saturating_sub(snapshot.meta.annotation_bytes)
}

/// Whether `record` can be the snapshot's source record, and still leave `reserve` bytes.
pub(super) fn fits_source(snapshot: &Snapshot, record: &str, reserve: usize) -> bool {
    let replaced = snapshot.source_record.as_ref().map_or(0, |stored| keys::SOURCE.len() + stored.0.len());
    keys::SOURCE.len() + record.len() + reserve <= left(snapshot) + replaced
}

/// The text of `record`, without the PVC's labels and annotations if they do not fit. The content's record has them.
pub(super) fn encode_source(snapshot: &Snapshot, record: SourceRecord, reserve: usize) -> String {
    let whole = Some(encode(&record)).filter(|whole| fits_source(snapshot, whole, reserve));
    whole.unwrap_or_else(|| encode(&SourceRecord { metadata: record.metadata.dropped(), ..record }))
}

/// Whether the drill's result that `write` sets fits.
pub(super) fn fits_result(snapshot: &Snapshot, write: &Write) -> bool {
    let annotations = write.body.pointer("/metadata/annotations");
    let result = annotations.and_then(|all| all.get(keys::DRILL_RESULT)).and_then(Value::as_str);
    result.is_none_or(|result| result.len() <= for_result(snapshot))
}

/// The text of `result`, with as much of its message as fits. The event has the whole message.
pub(super) fn encode_result(snapshot: &Snapshot, mut result: DrillResult) -> String {
    loop {
        let text = encode(&result);
        if text.len() <= for_result(snapshot) || result.message.is_empty() {
            return text;
        }
        // Escapes make the text longer than the message, so the excess does not tell how much to cut.
        let kept = result.message.chars().count() * 3 / 4;
        result.message = result.message.chars().take(kept).collect();
    }
}

fn for_result(snapshot: &Snapshot) -> usize {
    match snapshot.drill_result_bytes {
        Some(replaced) => left(snapshot) + replaced,
        None => left(snapshot).saturating_sub(keys::DRILL_RESULT.len()),
    }
}
