//! Compares what a driver lists with what the cluster holds. No I/O.
//!
//! The cluster is read before and after the storage, since snapshots are made and deleted meanwhile. A content of
//! either reading stands for its snapshot, and only one that is ready in both can have lost it.

use std::collections::{BTreeMap, BTreeSet};

use jiff::SignedDuration;
use snapwarden_model::call::CsiSnapshot;
use snapwarden_model::record::content::Source;
use snapwarden_model::{Content, Family, Key, Pv, Str};

/// How far the storage's clock may be behind the API server's.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(2);

/// The snapshots and volumes that the cluster knows. Ids are in lower case, since some drivers list them so.
#[derive(Default)]
pub struct Known<'a> {
    handles: BTreeSet<String>,
    groups: BTreeSet<String>,
    /// Each volume, with its PVC if it has one.
    volumes: BTreeMap<String, Option<&'a Key>>,
    /// The contents that may have a snapshot on the storage whose handle they do not show yet.
    in_flight: Vec<&'a Content>,
}

/// What a listed snapshot is to this cluster.
#[derive(Debug, PartialEq, Eq)]
pub enum Comparison<'a> {
    HasContent,
    /// It may be the result of a create call that is not recorded yet.
    InFlight,
    /// It is of one of this cluster's volumes, and no content stands for it.
    Untracked {
        pvc: Option<&'a Key>,
    },
    /// It is of a volume that this cluster does not know, or the driver does not say of which.
    Foreign,
}

impl<'a> Known<'a> {
    /// `contents` and `pvs` are those of one driver.
    pub fn of(contents: impl IntoIterator<Item = &'a Content>, pvs: &'a [Pv]) -> Known<'a> {
        let mut known = Known::default();
        for content in contents {
            let ids = if content.family == Family::Single { &mut known.handles } else { &mut known.groups };
            ids.extend(content.handles().map(|handle| handle.to_lowercase()));
            let imported = match &content.source {
                Source::Import { members, .. } => &**members,
                _ => &[],
            };
            let members = content.status.members.iter().flat_map(|info| &info.snapshot_handle).chain(imported);
            known.handles.extend(members.map(|handle| handle.to_lowercase()));
            known.volumes.extend(content.volumes().iter().map(|volume| (volume.to_lowercase(), None)));
            known.in_flight.extend(is_in_flight(content).then_some(content));
        }
        known
            .volumes
            .extend(pvs.iter().filter_map(|pv| Some((pv.csi.as_ref()?.handle.to_lowercase(), pv.pvc.as_ref()))));
        known
    }

    /// Adds the driver's own spelling of a content's handle.
    pub fn add_spelling(&mut self, handle: &str) {
        self.handles.insert(handle.to_lowercase());
    }

    pub fn judge(&self, snapshot: &CsiSnapshot) -> Comparison<'a> {
        let is_of_known_group =
            snapshot.group.as_ref().is_some_and(|group| self.groups.contains(&group.to_lowercase()));
        if is_of_known_group || self.handles.contains(&snapshot.handle.to_lowercase()) {
            return Comparison::HasContent;
        }
        if self.in_flight.iter().any(|content| may_have_made(content, snapshot)) {
            return Comparison::InFlight;
        }
        match self.volumes.get(&snapshot.volume.to_lowercase()) {
            Some(pvc) => Comparison::Untracked { pvc: *pvc },
            None => Comparison::Foreign,
        }
    }
}

fn is_in_flight(content: &Content) -> bool {
    let lacks_handles = content.family == Family::Group || content.status.handle.is_none();
    content.needs_its_volumes() && lacks_handles
}

fn may_have_made(content: &Content, snapshot: &CsiSnapshot) -> bool {
    let is_its_volume = |volume: &Str| snapshot.volume.is_empty() || volume.eq_ignore_ascii_case(&snapshot.volume);
    let is_older = content.meta.created.zip(snapshot.created).is_some_and(|(asked, cut)| asked - cut > CLOCK_SKEW);
    !is_older && content.volumes().iter().any(is_its_volume)
}

/// The contents whose handle the listing lacks. That proves nothing yet: a listing can be partial, or spell it otherwise.
pub fn unlisted<'a>(contents: &'a [Content], listed: &[CsiSnapshot]) -> Vec<&'a Content> {
    let listed: BTreeSet<String> = listed.iter().map(|snapshot| snapshot.handle.to_lowercase()).collect();
    let is_unlisted = |content: &&Content| {
        content.handles().next().is_some() && !content.handles().any(|handle| listed.contains(&handle.to_lowercase()))
    };
    contents.iter().filter(|content| content.family == Family::Single).filter(is_unlisted).collect()
}

/// Whether `content` offered its snapshot for restores before the driver was asked, and still does in `after`.
pub fn is_still_ready(content: &Content, after: &BTreeMap<&Str, &Content>) -> bool {
    let is_ready = |content: &Content| content.status.ready && !content.is_released();
    is_ready(content) && after.get(&content.meta.uid).is_some_and(|after| is_ready(after))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use snapwarden_model::record::Variant;
    use snapwarden_model::{Kind, Record};

    use super::*;

    fn content(status: Value) -> Content {
        let metadata =
            json!({"name": "c", "uid": "u", "resourceVersion": "1", "creationTimestamp": "2026-01-01T12:00:00Z"});
        let spec = json!({"driver": "d", "deletionPolicy": "Delete", "source": {"volumeHandle": "Vol"}, "volumeSnapshotRef": {}});
        let json = json!({"metadata": metadata, "spec": spec, "status": status}).to_string();
        Content::of(&Record::decode(Kind::Content(Family::Single), &json).unwrap()).unwrap().clone()
    }

    fn listed(handle: &str, volume: &str, time: &str) -> CsiSnapshot {
        let created = format!("2026-01-01T{time}:00Z").parse().ok();
        CsiSnapshot { handle: handle.into(), volume: volume.into(), created, ..CsiSnapshot::default() }
    }

    #[test]
    fn a_create_call_hides_only_the_snapshots_that_it_may_have_made() {
        let pending = content(json!({}));
        let known = Known::of([&pending], &[]);
        assert_eq!(known.judge(&listed("a", "vol", "11:59")), Comparison::InFlight);
        assert_eq!(known.judge(&listed("a", "vol", "unknown")), Comparison::InFlight);
        assert_eq!(known.judge(&listed("a", "vol", "11:00")), Comparison::Untracked { pvc: None });
        assert_eq!(known.judge(&listed("a", "other", "12:01")), Comparison::Foreign);

        let uploading = content(json!({"snapshotHandle": "A", "readyToUse": false}));
        let known = Known::of([&uploading], &[]);
        assert_eq!(known.judge(&listed("a", "vol", "12:01")), Comparison::HasContent);
        assert_eq!(known.judge(&listed("b", "vol", "12:01")), Comparison::Untracked { pvc: None });
    }

    #[test]
    fn a_content_that_went_during_the_audit_has_lost_nothing() {
        let ready = content(json!({"snapshotHandle": "a", "readyToUse": true}));
        assert!(is_still_ready(&ready, &[(&ready.meta.uid, &ready)].into()));
        assert!(!is_still_ready(&ready, &BTreeMap::new()));
    }
}
