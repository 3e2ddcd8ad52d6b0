//! How a deletion searches for a snapshot that a failed create call may have left on the storage.
//!
//! Only the reply to a repeat of that call can give its handle. The VolumeSnapshot waits for the first few repeats. The
//! content then goes on alone for all of `--settle-timeout`, and after that for as long as the driver has listed a
//! snapshot of its volumes that no content stands for. An empty list proves nothing, because some drivers list only
//! finished snapshots, so the search then ends with a Warning.

use snapwarden_model::call::{Call, Certainty, CsiSnapshot, Reply};
use snapwarden_model::handle::is_respelling;
use snapwarden_model::record::content::Search;
use snapwarden_model::{Content, Family, IndexKey, Kind, Str, keys};

use super::{create, secrets, validate};
use crate::types::{CallResult, Flow, Patch, View, Wait, encode, first};
use crate::{csi_call, settle_timeout};

/// Continues once the deletion of `content` may give up. The content must be [replayed](Content::is_replayed).
pub fn plan(view: &View, content: &Content) -> Flow {
    let repeat = || create::plan(view, content, content.volumes());
    if !content.outlives_snapshot() && !settle_timeout::is_out_of_first_replays(view) {
        return repeat();
    }
    // external-snapshotter's controller keeps the VolumeSnapshot, and so its namespace, for as long as the content.
    let can_outlive = view.at.settings.role.is_controller() || content.search.is_some();
    if !can_outlive || has_denied_snapshot(view) {
        return Ok(());
    }
    if is_kept_for_listed_snapshot(view, content) {
        return repeat();
    }
    if !settle_timeout::has_timed_out(view) {
        record(content, Search::Repeating, "go on without the snapshot")?;
        return repeat();
    }
    match unclaimed_snapshot(view, content)? {
        Some(handle) => record(content, Search::Listed { handle }, "record a snapshot that no content stands for"),
        None => Ok(()),
    }
}

/// What a content that has outlived its snapshot waits for between two calls.
pub fn wait(content: &Content) -> Option<Wait> {
    let request = content.unsettled_request().filter(|_| content.is_replayed())?;
    let (name, driver) = (request.name.as_str().into(), content.driver.clone());
    match content.search.as_deref()? {
        Search::Allowed => None,
        Search::Repeating => Some(Wait::Unsettled { name, driver }),
        Search::Listed { handle } => Some(Wait::UnclaimedSnapshot { name, driver, handle: handle.clone() }),
    }
}

/// Whether `--settle-timeout` has ceased to apply. The snapshot that was listed may have got its content since.
pub fn is_kept_for_listed_snapshot(view: &View, content: &Content) -> bool {
    matches!(content.search.as_deref(), Some(Search::Listed { handle }) if !is_recorded(view, content, handle))
}

/// Whether the driver has said that no call with this name has made anything. `ALREADY_EXISTS` does not say so here,
/// since the call that failed may have had the parameters of a class that has been corrected since.
fn has_denied_snapshot(view: &View) -> bool {
    matches!(
        &view.memo().csi.last_call,
        Some(CallResult { call: Call::CreateSnapshot { .. }, outcome: Err(failure), .. })
            if failure.certainty == Certainty::Settled && failure.code != "AlreadyExists"
    )
}

fn record(content: &Content, search: Search, purpose: &'static str) -> Flow {
    let is_new = content.search.as_deref() != Some(&search);
    first(Patch::of(&content.meta).when(is_new, |it| it.annotate(keys::SEARCH, encode(&search))).to(purpose))
}

/// Calls ListSnapshots, and continues with a snapshot of the volumes of `content` that no content stands for.
fn unclaimed_snapshot(view: &View, content: &Content) -> Flow<Option<Str>> {
    if let Some(CallResult { outcome: Ok(Reply::Listed(snapshots)), .. }) = &view.memo().csi.last_call {
        // A driver may ignore the filter by volume.
        let mut of_ours = snapshots.iter().filter(|it| validate::is_one_of(content.volumes(), &it.volume));
        let is_unclaimed =
            |it: &&CsiSnapshot| !is_recorded(view, content, &it.handle) && !is_respelled(view, content, it);
        return Ok(of_ours.find(is_unclaimed).map(|it| it.handle.clone()));
    }
    if !view.at.driver.is_some_and(|driver| driver.lists_snapshots) || settle_timeout::is_out_of_lists(view) {
        return Ok(None);
    }
    let call = Call::ListSnapshotsOfVolumes(content.volumes().to_vec());
    let secret = secrets::for_list(view, content).ok().flatten().or_else(|| content.secret.clone());
    csi_call::prepare(view, &call, secret.as_ref())?;
    Err(csi_call::request(content, call, secret.as_ref()))
}

fn is_recorded(view: &View, content: &Content, handle: &Str) -> bool {
    view.any(IndexKey::SnapshotHandle(Family::Single, handle.clone()), |other: &Content| other.driver == content.driver)
}

/// Whether a content has `snapshot` under another spelling, or as a member that has no content of its own yet.
fn is_respelled(view: &View, content: &Content, snapshot: &CsiSnapshot) -> bool {
    let has_it = |other: &Content| {
        let may_be_of_volume = other.is_import() || validate::is_one_of(other.volumes(), &snapshot.volume);
        let members = other.status.members.iter().filter_map(|info| info.snapshot_handle.as_ref());
        let is_same = |handle: &Str| is_respelling(handle, &snapshot.handle, &snapshot.volume);
        other.driver == content.driver && may_be_of_volume && other.handles().chain(members).any(is_same)
    };
    let all = |family| IndexKey::All { kind: Kind::Content(family), namespace: Str::default() };
    view.any(all(Family::Single), has_it)
        || (view.is_watched(Kind::Content(Family::Group)) && view.any(all(Family::Group), has_it))
}
