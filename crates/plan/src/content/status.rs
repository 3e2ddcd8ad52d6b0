//! What the driver's reply puts into a content's status.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use snapwarden_model::call::{Call, Certainty, CsiSnapshot, Failure, Reply};
use snapwarden_model::wire::group::MemberInfo;
use snapwarden_model::{Content, Family, Time, keys, time};

use crate::report;
use crate::types::{Event, MemoUpdate, Patch, View, WaitName, Write, seconds};

/// Writes the last call's result into the status, unless it says nothing new.
pub fn record(view: &View, content: &Content) -> Option<Write> {
    let memo = &view.memo().csi;
    // Once the next attempt is recorded, the `being-created` annotation belongs to it and says nothing about the last.
    let last = memo
        .unrecorded()
        .filter(|last| last.outcome.is_ok() || memo.unsent_attempt(content.last_attempt()).is_none())?;
    let write = match (&last.call, &last.outcome) {
        // A copy may be imported under either spelling, so both are recorded, and this one before the content is ready.
        (_, Ok(Reply::Snapshot(snapshot))) if is_new_spelling(content, snapshot) => {
            return Patch::of(&content.meta)
                .annotate(keys::DRIVER_HANDLE, &*snapshot.handle)
                .to("record the driver's handle");
        }
        (_, Ok(Reply::Snapshot(snapshot))) => patch(content, snapshot, last.time).to("record the snapshot")?,
        (Call::ListSnapshots(_), Err(_)) if content.is_released() => return None,
        (Call::CreateSnapshot { .. } | Call::ListSnapshots(_), Err(_))
            if content.status.ready || content.gave_up.is_some() =>
        {
            return None;
        }
        (Call::CreateSnapshot { .. } | Call::ListSnapshots(_) | Call::DeleteSnapshot(_), Err(failure)) => {
            // The annotation stays after a refusal if the outcome of an earlier attempt is still unknown.
            let message = WaitName::Failed.message(message(content, &last.call, failure, content.being_created));
            if report::says(&content.status.error, &message) {
                return None;
            }
            let event = Event::warning(&content.meta, report::failure_reason(content), &message);
            let patch = Patch::of(&content.meta).error(&message, last.time).status("readyToUse", content.status.ready);
            patch.to("record the failure")?.with_events([event])
        }
        _ => return None,
    };
    Some(write.with_memo_update(MemoUpdate::ReplyRecorded))
}

fn is_new_spelling(content: &Content, snapshot: &CsiSnapshot) -> bool {
    content.handles().next().is_some() && !content.handles().any(|known| *known == snapshot.handle)
}

/// Database operators read these words: `Retriable: true` and the driver's own text tell them to keep waiting.
pub fn message(content: &Content, call: &Call, failure: &Failure, is_unknown: bool) -> String {
    let Failure { code, message, certainty, .. } = failure;
    let code = if *code == "OK" { String::new() } else { format!(" with {code}") };
    let retriable = is_unknown || *certainty == Certainty::Unknown || failure.code == "Unavailable";
    let hint = if retriable { " (Retriable: true)" } else { "" };
    format!("{} for {} of {} failed{code}: {message}{hint}", call.method(), content.meta.key, content.snapshot)
}

/// The status for the driver's `snapshot`. Handle, time and size are each set once, and no later than readiness, which
/// is never undone.
///
/// A time says that the snapshot is cut, and people thaw their databases on it. So `now` stands in for a missing one only
/// once the snapshot is ready.
pub fn patch<'a>(content: &'a Content, snapshot: &CsiSnapshot, now: Time) -> Patch<'a> {
    let have = &content.status;
    let original = content.original.as_deref().cloned().unwrap_or_default();
    let created = have.created.or(original.creation_time).or(snapshot.created).or(snapshot.ready.then_some(now));
    let size = snapshot.size.or(original.restore_size);
    let time = created.filter(|_| have.created.is_none()).map(|created| match content.family {
        Family::Single => Value::from(time::to_nanos(created)),
        Family::Group => Value::from(seconds(created)),
    });
    let group = snapshot.group.as_deref().or(original.volume_group_snapshot_handle.as_deref());
    let group = group.filter(|_| content.is_import() && have.group.is_none());
    let handle = content.handles().next().unwrap_or(&snapshot.handle);
    let members = members(content, snapshot, created, now);
    Patch::of(&content.meta)
        .when(have.handle.is_none(), |it| it.status(content.family.names().handle_field, &**handle))
        .with(time, |it, time| it.status("creationTime", time))
        .when(!have.ready && (snapshot.ready || have.handle.is_none()), |it| it.status("readyToUse", snapshot.ready))
        .when(have.error.is_some(), |it| it.status("error", Value::Null))
        .with(size.filter(|_| have.size.is_none()), |it, size| it.status("restoreSize", size))
        .with(group, |it, group| it.status("volumeGroupSnapshotHandle", group))
        .with(members, |it, members| it.status("volumeSnapshotInfoList", json!(members)))
}

/// The group's list of members, if it has changed. An imported group has none: its members are imported one by one.
fn members(content: &Content, snapshot: &CsiSnapshot, created: Option<Time>, now: Time) -> Option<Vec<MemberInfo>> {
    let known = &content.status.members;
    if content.is_import() || content.status.ready || snapshot.members.len() < known.len() {
        return None;
    }
    let known: BTreeMap<_, _> = known.iter().map(|info| (info.snapshot_handle.as_ref(), info)).collect();
    let info = |member: &CsiSnapshot| {
        let before = known.get(&Some(&member.handle));
        let time = before.and_then(|info| info.creation_time);
        let cut = member.created.or(created).or(member.ready.then_some(now));
        MemberInfo {
            volume_handle: Some(member.volume.clone()),
            snapshot_handle: Some(member.handle.clone()),
            creation_time: time.or(cut.and_then(time::to_nanos)),
            ready_to_use: Some(member.ready || snapshot.ready),
            restore_size: member.size,
        }
    };
    let members: Vec<MemberInfo> = snapshot.members.iter().map(info).collect();
    (!members.iter().all(|member| known.get(&member.snapshot_handle.as_ref()) == Some(&member))).then_some(members)
}
