//! `afterClaimGone`: since when the PVCs of a schedule's snapshots have been gone.
//!
//! No object says when a PVC was deleted, so the schedule's status records when it first saw that. If a record is lost,
//! the count starts again, and the snapshots stay longer.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use sha2::{Digest, Sha256};
use snapwarden_model::record::Rollback;
use snapwarden_model::wire::schedule::GoneClaim;
use snapwarden_model::{IndexKey, Key, Kind, Schedule, Str, Time, time};

use super::entry::{Entry, Part};
use super::series::Series;
use super::spec::ValidSpec;
use crate::lineage::{Data, Origin};
use crate::types::View;

/// The most records in a status. Further PVCs get theirs as these expire.
const MAX_RECORDS: usize = 1000;

/// For each name, the PVCs that have had it and are gone. It is empty without `afterClaimGone`.
#[derive(Default)]
pub(super) struct Gone(BTreeMap<Key, BTreeMap<Origin, Absence>>);

struct Absence {
    since: Time,
    is_recorded: bool,
    has_expired: bool,
}

impl Gone {
    pub fn observe(view: &View, schedule: &Schedule, spec: &ValidSpec, all: &[Series]) -> Gone {
        let Some(period) = spec.retention.after_claim_gone else { return Gone::default() };
        let records = schedule.status.gone_claims.iter().flatten();
        let records: BTreeMap<_, _> = records.map(|it| ((&*it.namespace, &*it.pvc, &*it.volume), it.since)).collect();
        // A clock that is behind must not shorten the time, and neither must the rounding.
        let now = time::whole_seconds(view.at.api_server_now.map_or(view.at.now, |time| time.max(view.at.now)));
        let now = now.checked_add(SignedDuration::from_secs(1)).unwrap_or(now);

        let mut gone = Gone::default();
        for ((pvc, origin), newest) in earlier_data(view, all) {
            let recorded = records.get(&(&*pvc.namespace, &*pvc.name, &*fingerprint(origin))).copied();
            // A snapshot that is newer than the record has been imported, or its PVC has been back meanwhile.
            let since = recorded.map(|since| newest.map_or(since, |newest| newest.max(since)));
            let end = since.and_then(|since| period.after(since, &spec.timetable.zone));
            let has_expired = end.is_some_and(|end| !view.is_before(end));
            let absence = Absence { since: since.unwrap_or(now), is_recorded: since.is_some(), has_expired };
            gone.0.entry(pvc.clone()).or_default().insert(origin.clone(), absence);
        }
        gone
    }

    /// Whether the PVC of `part` has been gone for `afterClaimGone`, although another may have its name.
    pub fn has_expired(&self, part: &Part) -> bool {
        let (Some(pvc), Data::Earlier(origin)) = (&part.pvc, &part.data) else { return false };
        self.0.get(pvc).and_then(|earlier| earlier.get(origin)).is_some_and(|absence| absence.has_expired)
    }

    /// Whether all of its PVCs have been gone for that long, and so has every other PVC of their names.
    pub fn has_outlived_its_pvcs(&self, view: &View, entry: &Entry) -> bool {
        let is_name_unused = |pvc: &Key| {
            let mut earlier = self.0.get(pvc).into_iter().flat_map(BTreeMap::values);
            view.peek(pvc).is_none() && earlier.all(|absence| absence.has_expired)
        };
        let is_over = |part: &Part| self.has_expired(part) && part.pvc.as_ref().is_some_and(is_name_unused);
        // The member that a group lacks may be on its way to the cache, and of a PVC that exists.
        entry.has_all_parts && entry.parts.iter().all(is_over)
    }

    /// The value of `status.goneClaims`.
    pub fn records(&self) -> Option<Vec<GoneClaim>> {
        let mut all = Vec::new();
        for (pvc, earlier) in &self.0 {
            all.extend(earlier.iter().map(|(origin, absence)| (pvc, origin, absence)));
        }
        if all.len() > MAX_RECORDS {
            all = fair_share(all);
            all.sort_by_key(|(pvc, origin, _)| (*pvc, *origin));
        }
        let record = |(pvc, origin, absence): Record| GoneClaim {
            namespace: pvc.namespace.clone(),
            pvc: pvc.name.clone(),
            volume: fingerprint(origin),
            since: absence.since,
        };
        Some(Vec::from_iter(all.into_iter().map(record))).filter(|records| !records.is_empty())
    }
}

type Record<'g> = (&'g Key, &'g Origin, &'g Absence);

/// As many of `all` as a status holds. Namespaces take turns, so that no tenant can use up the records of the others.
fn fair_share(mut all: Vec<Record>) -> Vec<Record> {
    all.sort_by_key(|(pvc, _, absence)| (&pvc.namespace, !absence.is_recorded));
    let namespaces = all.chunk_by(|(a, ..), (b, ..)| a.namespace == b.namespace);
    let mut turns = Vec::from_iter(namespaces.flat_map(|records| records.iter().copied().enumerate()));
    turns.sort_by_key(|(turn, (.., absence))| (*turn, !absence.is_recorded));
    turns.into_iter().take(MAX_RECORDS).map(|(_, record)| record).collect()
}

/// The data whose PVC is gone, each with the creationTimestamp of its newest snapshot. A pinned snapshot does not expire,
/// so it would hold a record for ever.
fn earlier_data<'s>(view: &View, all: &'s [Series]) -> BTreeMap<(&'s Key, &'s Origin), Option<Time>> {
    let mut earlier = BTreeMap::new();
    let ready =
        all.iter().flat_map(Series::live_entries).filter(|entry| entry.snapshot.is_ready() && !entry.is_pinned());
    for part in ready.flat_map(|entry| &entry.parts) {
        if let (Some(pvc), Data::Earlier(origin)) = (&part.pvc, &part.data) {
            let newest = earlier.entry((pvc, origin)).or_default();
            *newest = part.snapshot.meta.created.max(*newest);
        }
    }
    earlier.retain(|(pvc, _), _| pvc.is_valid() && !is_being_rolled_back(view, pvc));
    earlier
}

/// A rollback deletes the PVC and makes it again.
fn is_being_rolled_back(view: &View, pvc: &Key) -> bool {
    view.is_watched(Kind::Rollback) && !view.find::<Rollback>(IndexKey::RollingBack(pvc.clone())).is_empty()
}

/// Tenants can read the status, and are not to learn the storage's handles from it.
fn fingerprint(origin: &Origin) -> Str {
    let text = match origin {
        Origin::Volume { handle, pvc_uid } => format!("{handle}/{}", pvc_uid.as_deref().unwrap_or_default()),
        Origin::PvcUid(text) | Origin::PvName(text) => text.to_string(),
        Origin::Unknown => String::new(),
    };
    format!("{:.12}", hex::encode(Sha256::digest(text))).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_namespace_cannot_use_up_the_records() {
        let absence =
            |is_recorded| [(Origin::Unknown, Absence { since: Time::default(), is_recorded, has_expired: false })];
        let crowd = (0..MAX_RECORDS).map(|number| (Key::pvc("a", format!("data-{number}")), absence(true).into()));
        let gone = Gone(crowd.chain([(Key::pvc("b", "data"), absence(false).into())]).collect());
        let records = gone.records().unwrap();
        assert_eq!((records.len(), &*records.last().unwrap().namespace), (MAX_RECORDS, "b"));
    }
}
