//! Checks a driver's replies for the invariants that the rest of the program relies on.

use snapwarden_model::call::{Access, AccessMode, Capability, CsiSnapshot, Failure, Reply, ScratchVolume};
use snapwarden_model::source::MountOptions;
use snapwarden_model::{Str, Time, time};

use super::proto;
use super::proto::volume_capability::AccessType;
use super::proto::volume_capability::access_mode::Mode;

/// CSI allows an id 128 bytes. Drivers exceed that, but an id has to fit into an object many times over.
const MAX_ID_BYTES: usize = 4096;

pub fn snapshot(snapshot: Option<proto::Snapshot>) -> Result<CsiSnapshot, Failure> {
    let snapshot = snapshot.ok_or_else(|| Failure::malformed("the driver's reply holds no snapshot"))?;
    Ok(CsiSnapshot {
        handle: required_id("snapshot_id", snapshot.snapshot_id)?,
        volume: id("source_volume_id", snapshot.source_volume_id)?.unwrap_or_default(),
        created: snapshot.creation_time.and_then(time),
        ready: snapshot.ready_to_use,
        size: size(snapshot.size_bytes),
        group: id("group_snapshot_id", snapshot.group_snapshot_id)?,
        members: Vec::new(),
    })
}

pub fn group(group: Option<proto::VolumeGroupSnapshot>) -> Result<CsiSnapshot, Failure> {
    let group = group.ok_or_else(|| Failure::malformed("the driver's reply holds no group snapshot"))?;
    let handle = required_id("group_snapshot_id", group.group_snapshot_id)?;
    let members = group.snapshots.into_iter().map(member);
    // A group that is still being processed may not know all of its members yet.
    let members: Vec<_> =
        if group.ready_to_use { members.collect::<Result<_, _>>()? } else { members.flatten().collect() };
    if group.ready_to_use && members.is_empty() {
        return Err(Failure::malformed(format!("the driver calls group {handle} ready but names no snapshot in it")));
    }
    Ok(CsiSnapshot {
        handle,
        created: group.creation_time.and_then(time),
        ready: group.ready_to_use,
        members,
        ..CsiSnapshot::default()
    })
}

fn member(member: proto::Snapshot) -> Result<CsiSnapshot, Failure> {
    let checked = snapshot(Some(member))?;
    if checked.volume.is_empty() {
        return Err(Failure::malformed(format!("the driver's reply has no source_volume_id for {}", checked.handle)));
    }
    Ok(checked)
}

pub fn volume(volume: Option<proto::Volume>) -> Result<ScratchVolume, Failure> {
    let volume = volume.ok_or_else(|| Failure::malformed("the driver's reply holds no volume"))?;
    Ok(ScratchVolume {
        handle: required_id("volume_id", volume.volume_id)?,
        bytes: size(volume.capacity_bytes),
        context: volume.volume_context,
    })
}

pub fn validated(response: proto::ValidateVolumeCapabilitiesResponse) -> Reply {
    let confirmed = response.confirmed.map(|all| all.volume_capabilities.into_iter().filter_map(capability).collect());
    Reply::Validated { confirmed, message: response.message }
}

fn capability(capability: proto::VolumeCapability) -> Option<Capability> {
    let access = match capability.access_type? {
        AccessType::Block(_) => Access::Block,
        AccessType::Mount(mount) => {
            Access::Mount { fs_type: mount.fs_type.into(), options: MountOptions(mount.mount_flags) }
        }
    };
    let mode = match capability.access_mode?.mode() {
        Mode::SingleNodeWriter => AccessMode::SingleNodeWriter,
        Mode::SingleNodeSingleWriter => AccessMode::SingleNodeSingleWriter,
        Mode::SingleNodeMultiWriter => AccessMode::SingleNodeMultiWriter,
        Mode::MultiNodeReaderOnly => AccessMode::MultiNodeReaderOnly,
        Mode::MultiNodeMultiWriter => AccessMode::MultiNodeMultiWriter,
        Mode::Unknown | Mode::SingleNodeReaderOnly | Mode::MultiNodeSingleWriter => return None,
    };
    Some(Capability { access, mode })
}

fn required_id(field: &str, text: String) -> Result<Str, Failure> {
    id(field, text)?.ok_or_else(|| Failure::malformed(format!("the driver's reply has an empty {field}")))
}

fn id(field: &str, text: String) -> Result<Option<Str>, Failure> {
    match text.len() {
        0 => Ok(None),
        1..=MAX_ID_BYTES => Ok(Some(text.into())),
        length => Err(Failure::malformed(format!(
            "the driver's reply has a {field} of {length} bytes; the limit is {MAX_ID_BYTES}"
        ))),
    }
}

fn size(bytes: i64) -> Option<i64> {
    (bytes > 0).then_some(bytes)
}

fn time(stamp: prost_types::Timestamp) -> Option<Time> {
    let nanos = stamp.seconds.checked_mul(1_000_000_000)?.checked_add(stamp.nanos.into())?;
    (nanos > 0 && (0..1_000_000_000).contains(&stamp.nanos)).then(|| time::from_nanos(nanos))
}

#[cfg(test)]
mod tests {
    use snapwarden_model::call::Certainty;

    use super::*;

    fn described(id: &str, volume: &str) -> proto::Snapshot {
        proto::Snapshot { snapshot_id: id.into(), source_volume_id: volume.into(), ..Default::default() }
    }

    fn group_of(snapshots: Vec<proto::Snapshot>, ready_to_use: bool) -> Result<CsiSnapshot, Failure> {
        group(Some(proto::VolumeGroupSnapshot {
            group_snapshot_id: "g".into(),
            snapshots,
            ready_to_use,
            creation_time: None,
        }))
    }

    #[test]
    fn a_snapshot_without_a_usable_id_leaves_the_outcome_unknown() {
        for reply in [None, Some(described("", "v")), Some(described(&"x".repeat(4097), "v"))] {
            assert_eq!(snapshot(reply).unwrap_err().certainty, Certainty::Unknown);
        }
        assert!(snapshot(Some(described(&"x".repeat(4096), ""))).is_ok());
    }

    #[test]
    fn sizes_and_times_that_cannot_be_true_are_unknown() {
        assert_eq!([-1, 0, 1].map(size), [None, None, Some(1)]);
        let at = |seconds, nanos| time(prost_types::Timestamp { seconds, nanos });
        // The second is Go's zero time.
        for (seconds, nanos) in [(0, 0), (-62_135_596_800, 0), (i64::MAX, 0), (10_000_000_000, 0), (5, -1)] {
            assert_eq!(at(seconds, nanos), None, "{seconds} {nanos}");
        }
        assert_eq!(at(1_700_000_000, 7), Time::new(1_700_000_000, 7).ok());
    }

    #[test]
    fn a_ready_group_must_describe_its_members_in_full() {
        for members in [vec![], vec![described("", "v")], vec![described("a", "v"), described("b", "")]] {
            assert!(group_of(members, true).is_err());
        }
        let unready = group_of(vec![described("a", "v"), described("", "w")], false).unwrap();
        assert_eq!((&*unready.handle, unready.members.len()), ("g", 1));
    }

    #[test]
    fn a_capability_survives_the_wire_unless_the_driver_drops_part_of_it() {
        let access = Access::Mount { fs_type: "xfs".into(), options: MountOptions(vec!["nouuid".into()]) };
        let asked = Capability { access, mode: AccessMode::SingleNodeMultiWriter };
        let sent = crate::request::capability(&asked);
        assert_eq!(capability(sent.clone()), Some(asked));
        assert_eq!(capability(proto::VolumeCapability { access_mode: None, ..sent }), None);
    }
}
