//! The ways in which kubectl lets users write a kind: `sts`, `StatefulSet`, `statefulsets.v1.apps`.

use super::{Family, Kind, Scope};

pub const SHORT_NAMES: [(&str, Kind); 14] = [
    ("vs", Kind::Snapshot(Family::Single)),
    ("vgs", Kind::Snapshot(Family::Group)),
    ("vsc", Kind::Content(Family::Single)),
    ("vgsc", Kind::Content(Family::Group)),
    ("vsclass", Kind::Class(Family::Single)),
    ("vgsclass", Kind::Class(Family::Group)),
    ("snapsched", Kind::Schedule(Scope::Namespaced)),
    ("csnapsched", Kind::Schedule(Scope::Cluster)),
    ("snaprb", Kind::Rollback),
    ("pvc", Kind::Pvc),
    ("sc", Kind::StorageClass),
    ("sts", Kind::StatefulSet),
    ("deploy", Kind::Deployment),
    ("po", Kind::Pod),
];

pub fn short_name(kind: Kind) -> &'static str {
    SHORT_NAMES.iter().find(|(_, it)| *it == kind).map_or(kind.plural(), |(short, _)| short)
}

/// The one of `kinds` that `spelling` stands for.
pub fn kind_of(spelling: &str, kinds: &[Kind]) -> Option<Kind> {
    let (resource, group): (&str, &str) = spelling.split_once('.').unwrap_or((spelling, ""));
    let is_named =
        |kind: Kind| [short_name(kind), kind.name(), kind.plural()].iter().any(|it| it.eq_ignore_ascii_case(resource));
    kinds.iter().copied().find(|kind| is_named(*kind) && is_group_of(*kind, group))
}

/// kubectl takes a version before the group, and the start of a group for the whole.
fn is_group_of(kind: Kind, typed: &str) -> bool {
    let is_version =
        |word: &str| word.strip_prefix('v').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
    let group: &str = typed.split_once('.').filter(|(first, _)| is_version(first)).map_or(typed, |(_, rest)| rest);
    kind.api_group().starts_with(&group.to_ascii_lowercase())
}
