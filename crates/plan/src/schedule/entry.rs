//! What a schedule knows of one of its snapshots. A group's facts come from its members.

use snapwarden_model::record::Variant;
use snapwarden_model::{Family, Key, Pvc, Snapshot, Time};

use crate::lineage::{self, Data};
use crate::restore::Members;
use crate::types::View;

/// A snapshot or a group snapshot that carries the schedule's label.
pub(super) struct Entry<'a> {
    pub snapshot: &'a Snapshot,
    pub time: Option<Time>,
    /// A group's members, or else the snapshot itself.
    pub parts: Vec<Part<'a>>,
    /// False for a group that lacks a member, or has one that cannot be restored.
    pub is_whole: bool,
    /// False for a group that has a member of which nothing is known.
    pub has_all_parts: bool,
}

/// The snapshot of one volume.
pub(super) struct Part<'a> {
    pub snapshot: &'a Snapshot,
    pub pvc: Option<Key>,
    pub data: Data,
}

/// The time by which retention goes: that of its run, or else that of its cut.
pub fn time_of(snapshot: &Snapshot) -> Option<Time> {
    snapshot.scheduled.as_ref().and_then(|it| it.scheduled_for).or(lineage::cut_time(snapshot))
}

impl<'a> Entry<'a> {
    pub fn of(view: &View<'a>, snapshot: &'a Snapshot) -> Entry<'a> {
        let parts = lineage::parts(view, snapshot);
        let members = (snapshot.family == Family::Group)
            .then(|| Members::of(snapshot, lineage::content_of(view, snapshot), parts.clone()));
        Entry {
            snapshot,
            time: time_of(snapshot),
            is_whole: members.as_ref().is_none_or(Members::is_whole),
            has_all_parts: members.is_none_or(|members| members.expected == parts.len()),
            parts: parts.into_iter().map(|part| Part::of(view, part)).collect(),
        }
    }

    pub fn key(&self) -> &'a Key {
        &self.snapshot.meta.key
    }

    /// A member goes with its group, so a pinned member pins the group.
    pub fn is_pinned(&self) -> bool {
        self.snapshot.is_pinned || self.parts.iter().any(|part| part.snapshot.is_pinned)
    }

    /// Whether it has the labels of both a SnapshotSchedule and a ClusterSnapshotSchedule.
    pub fn has_two_schedules(&self) -> bool {
        self.snapshot.scheduled.as_ref().is_some_and(|marks| marks.schedules.len() > 1)
    }

    /// The parts that can be restored.
    pub fn usable_parts(&self) -> impl Iterator<Item = &Part<'a>> {
        self.parts.iter().filter(|part| part.snapshot.is_ready() && !part.snapshot.meta.is_terminating())
    }

    /// The objects that hold its facts.
    pub fn keys(&self) -> impl Iterator<Item = &'a Key> {
        self.parts.iter().map(|part| &part.snapshot.meta.key).chain([self.key()])
    }
}

impl<'a> Part<'a> {
    fn of(view: &View<'a>, snapshot: &'a Snapshot) -> Part<'a> {
        let pvc = lineage::pvc_of(snapshot);
        let current = pvc.as_ref().and_then(|key| view.peek(key)).and_then(Pvc::of);
        Part { snapshot, data: lineage::data_of(view, snapshot, current), pvc }
    }
}
