//! CSI calls a snapshot's id opaque, but drivers answer with other spellings of it than the one that they were given.

use std::collections::BTreeSet;

/// Whether two ids are spellings of one snapshot: they differ only in letter case, in parts that one of them adds, or
/// in the location that comes before the snapshot's own name, as `S3://remote/name` and `InCluster:///name` do.
///
/// Some drivers end every snapshot's id with that of its `volume`, so a part of that is never taken for the name.
pub fn is_respelling(one: &str, other: &str, volume: &str) -> bool {
    let (one, other, volume) = (parts(one), parts(other), parts(volume));
    let name = |id: &[String]| id.iter().rfind(|part| !volume.contains(part)).cloned();
    let contains = |id: &[String], other: &[String]| BTreeSet::from_iter(id).is_superset(&BTreeSet::from_iter(other));
    match (name(&one), name(&other)) {
        (Some(a), Some(b)) => a == b || contains(&one, &other) || contains(&other, &one),
        _ => one == other,
    }
}

fn parts(id: &str) -> Vec<String> {
    id.split(['/', '#', ':', '@', '?', ';']).filter(|part| !part.is_empty()).map(str::to_lowercase).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_in_another_spelling_is_told_from_the_id_of_another_snapshot() {
        for (one, other, is_same) in [
            ("snapshot-1", "S3://remote/vol/snapshot-1", true),
            ("InCluster://pool/vol/snapshot-1", "S3://remote/vol/snapshot-1", true),
            ("/resourceGroups/prod/snapshots/a", "/resourcegroups/PROD/snapshots/A", true),
            ("projects/shop/global/snapshots/a", "https://example.com/v1/projects/4711/global/snapshots/a", true),
            ("snap-1", "snap-1?region=west", true),
            ("snap-1", "snap-10", false),
            ("pool/snap-1", "pool/snap-2", false),
            ("server#share#snap-1#vol", "server#share#snap-2#vol", false),
            ("vol", "vol@snap-1", false),
            ("/", "snap-1", false),
        ] {
            assert_eq!([is_respelling(one, other, "vol"), is_respelling(other, one, "vol")], [is_same; 2], "{other}");
        }
    }
}
