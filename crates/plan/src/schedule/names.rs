//! The names of a run's snapshots. They follow from the schedule, the PVC and the run's time alone.

use sha2::{Digest, Sha256};
use snapwarden_model::names::shorten;
use snapwarden_model::{Key, Schedule, Time};

use super::series::Series;

const TIME_FORMAT: &str = "%Y%m%d-%H%M%S";

/// Tells apart the names that shortening or joining would make the same, and gives each PVC its offset in the spread.
pub(super) fn hash(schedule: &Schedule, series: &Series) -> u64 {
    let Key { kind, name, .. } = &schedule.meta.key;
    let pvc = series.claim_name().map_or("", |name| name);
    let digest = Sha256::digest(format!("{kind}/{name}/{}/{pvc}", series.namespace));
    digest.iter().take(8).fold(0, |hash, byte| hash << 8 | u64::from(*byte))
}

/// The name has at most 63 characters, because backup tools put the names of snapshots into labels.
pub(super) fn snapshot(schedule: &Schedule, series: &Series, time: Time) -> Key {
    let of_schedule = &schedule.meta.key.name;
    let stem = match series.claim_name() {
        Some(pvc) => &format!("{}-{pvc}", shorten(of_schedule, 16)),
        None => &**of_schedule,
    };
    let name = format!("{}-{}-{:010x}", shorten(stem, 36), time.strftime(TIME_FORMAT), hash(schedule, series) >> 24);
    Key::snapshot(series.family(), series.namespace.clone(), name)
}

/// Whether `snapshot` is named as a run at `time` names its snapshots.
pub(super) fn is_of_run(snapshot: &Key, time: Time) -> bool {
    snapshot.name.contains(&format!("-{}-", time.strftime(TIME_FORMAT)))
}
