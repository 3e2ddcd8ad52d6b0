//! When ListSnapshots and GetVolumeGroupSnapshot are called: for a pre-provisioned content, which we call an import,
//! and for a group's member. Neither has a create call of its own that could report its state.

use snapwarden_model::call::{Call, CsiSnapshot, SnapshotIds};
use snapwarden_model::record::content::Source;
use snapwarden_model::{Content, Family, IndexKey, Str, time};

use super::{secrets, status};
use crate::csi_call;
use crate::resolve::binding;
use crate::types::{Flow, View, first};

pub fn plan(view: &View, content: &Content) -> Flow {
    csi_call::check_family(view, content.family)?;
    let Some(stored) = snapshot_ids(content) else { return Ok(()) };
    if !can_list(view, content) {
        // If the driver cannot list snapshots, the administrator's word that this one exists has to do.
        let assumed = CsiSnapshot { handle: stored.handle, ready: true, ..CsiSnapshot::default() };
        return first(status::patch(content, &assumed, view.at.now).to("take the snapshot to be ready"));
    }
    let (call, secret) = (Call::ListSnapshots(stored), secrets::for_list(view, content)?);
    csi_call::prepare(view, &call, secret.as_ref())?;
    Err(csi_call::request(content, call, secret.as_ref()))
}

/// A member takes its status from its group's content, which is polled once for all members. ListSnapshots is called
/// only if that content cannot be found.
pub fn member(view: &View, content: &Content, group: &Str) -> Flow {
    let Some(handle) = &content.status.handle else { return Ok(()) };
    let groups = binding::group_contents(view, IndexKey::SnapshotHandle(Family::Group, group.clone()));
    let Some(group) = groups.into_iter().find(|group| group.driver == content.driver && group.status.handle.is_some())
    else {
        // The group may only be hidden from us, so a member that cannot be listed is not assumed to be ready.
        return if can_list(view, content) { plan(view, content) } else { Ok(()) };
    };
    let info = group.status.members.iter().find(|info| info.snapshot_handle.as_ref() == Some(handle));
    let snapshot = CsiSnapshot {
        handle: handle.clone(),
        created: info.and_then(|info| info.creation_time).map(time::from_nanos).or(group.status.created),
        ready: group.status.ready || info.is_some_and(|info| info.ready_to_use == Some(true)),
        size: info.and_then(|info| info.restore_size).filter(|size| *size > 0),
        ..CsiSnapshot::default()
    };
    first(status::patch(content, &snapshot, view.at.now).to("follow the group's status"))
}

pub fn can_list(view: &View, content: &Content) -> bool {
    view.at.driver.is_some_and(|driver| driver.can_list(content.family))
}

/// The ids of the snapshot on the storage, if a handle is known: from the status, or else from an import's spec.
pub fn snapshot_ids(content: &Content) -> Option<SnapshotIds> {
    let (imported, imported_members) = match &content.source {
        Source::Import { handle, members } => (Some(handle), &**members),
        _ => (None, &[][..]),
    };
    let listed: Vec<Str> = content.status.members.iter().filter_map(|info| info.snapshot_handle.clone()).collect();
    Some(SnapshotIds {
        family: content.family,
        handle: content.status.handle.as_ref().or(imported)?.clone(),
        members: if listed.is_empty() { imported_members.to_vec() } else { listed },
    })
}
