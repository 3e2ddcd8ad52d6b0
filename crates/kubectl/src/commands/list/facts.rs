//! What `list` shows of a ready snapshot that its own object does not say.

use snapwarden_diagnose::Visibility;
use snapwarden_model::drill::{DrillResult, Phase};
use snapwarden_model::{Pvc, Snapshot, Str, quantity};
use snapwarden_plan::lineage;

/// Whether another PVC, with other data, has the name of the PVC that `snapshot` was taken of.
pub fn is_of_earlier_pvc(visibility: &Visibility, snapshot: &Snapshot) -> bool {
    let Some(pvc) = lineage::pvc_of(snapshot).and_then(|key| visibility.get::<Pvc>(&key).found()) else { return false };
    !lineage::is_plainly_of(snapshot, pvc) && !visibility.ask(|view| lineage::is_snapshot_of(view, snapshot, pvc)).0
}

/// A group's facts come from its members.
pub struct GroupFacts {
    pub pvcs: Vec<Str>,
    /// The sum of their sizes, if each has one.
    pub size: Option<Str>,
    /// The latest drill that has failed, or else the latest.
    pub last_drill: Option<Box<DrillResult>>,
}

impl GroupFacts {
    pub fn of(visibility: &Visibility, group: &Snapshot) -> GroupFacts {
        let members: Vec<&Snapshot> = visibility.find(&group.members());
        let mut pvcs: Vec<Str> = members.iter().filter_map(|member| Some(lineage::pvc_of(member)?.name)).collect();
        pvcs.sort();
        let add_size = |sum: i64, member: &&Snapshot| sum.checked_add(quantity::stored(member.status.size.as_ref()?)?);
        let bytes = members.iter().try_fold(0, add_size).filter(|bytes| *bytes > 0);
        let drills = members.iter().filter_map(|member| member.drill_result.as_ref());
        GroupFacts {
            pvcs,
            size: bytes.map(|bytes| quantity::format(bytes).into()),
            last_drill: drills.max_by_key(|drill| (drill.phase == Phase::Failed, drill.time)).cloned(),
        }
    }
}
