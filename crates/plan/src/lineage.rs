//! Which data is this a snapshot of?
//!
//! A PVC's name does not say. A PVC that is deleted by mistake often comes back empty under the same name, and one that
//! is rolled back has a new uid and a new volume although it is the same PVC to its user.
//!
//! So the answer goes by the volume that was cut, which the content names. Without the content, as for a tenant, it goes
//! by the uid of the PVC, and failing that by time. A snapshot that cannot be tied to the PVC counts as one of other
//! data: retention then keeps more, and `status` promises less.
//!
//! A handle is unique only among the volumes that exist. Where the class or the driver makes it from the PVC's name, a PVC
//! that comes back empty has the old handle.

use std::cmp::Reverse;

use jiff::SignedDuration;
use snapwarden_model::record::snapshot::Source;
use snapwarden_model::record::{Rollback, Variant};
use snapwarden_model::rolled_back::RolledBack;
use snapwarden_model::wire::rollback::Phase;
use snapwarden_model::{Content, Family, IndexKey, Key, Kind, Pv, Pvc, Snapshot, Str, Time, drill, names};

use crate::types::View;

/// A rollback makes its PVCs within this time of its start and of each other, unless it is held up.
const ROLLBACK_TIME: SignedDuration = SignedDuration::from_hours(1);

/// Tells apart the snapshots that name the same PVC.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Data {
    /// The data of the PVC that has the name today.
    Current,
    /// The data of an earlier PVC of the name, or of one in another cluster.
    Earlier(Origin),
}

/// The best that is known of where a snapshot was cut.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    /// The uid of the volume's first PVC tells apart the volumes that have had this handle.
    Volume {
        handle: Str,
        pvc_uid: Option<Str>,
    },
    PvcUid(Str),
    PvName(Str),
    Unknown,
}

/// The name of the PVC that `snapshot` was taken of. An import has it only in its source record, and a group has none.
pub fn pvc_of(snapshot: &Snapshot) -> Option<Key> {
    let name = match &snapshot.source {
        Source::Pvc(pvc) if !pvc.name.is_empty() => pvc.name.clone(),
        _ => snapshot.source_record.as_ref()?.read()?.pvc,
    };
    (!name.is_empty()).then(|| Key::pvc(snapshot.meta.key.namespace.clone(), name))
}

/// The snapshots of single volumes that `snapshot` consists of: the members of a group, or else itself.
pub(crate) fn parts<'a>(view: &View<'a>, snapshot: &'a Snapshot) -> Vec<&'a Snapshot> {
    match snapshot.family {
        Family::Single => vec![snapshot],
        Family::Group => view.find(snapshot.members()),
    }
}

/// When `snapshot` was cut, if it has been. Some drivers report a time from before the request, such as the volume's
/// creation. Only an import can be older than its object.
pub fn cut_time(snapshot: &Snapshot) -> Option<Time> {
    let reported = snapshot.status.created?;
    if snapshot.is_import() { Some(reported) } else { snapshot.meta.created.max(Some(reported)) }
}

/// Which data the single `snapshot` holds. `pvc` is the PVC that has the name [`pvc_of`] today, if there is one.
pub(crate) fn data_of(view: &View, snapshot: &Snapshot, pvc: Option<&Pvc>) -> Data {
    // This is the usual case, and spares the reading of a source record.
    if content_of(view, snapshot).zip(pvc).and_then(|(content, pvc)| is_cut_from(view, content, pvc)) == Some(true) {
        return Data::Current;
    }
    let cut = Cut::of(view, snapshot);
    if pvc.is_some_and(|pvc| cut.belongs_to(view, pvc)) { Data::Current } else { Data::Earlier(cut.origin()) }
}

/// Whether the single `snapshot` holds the data of `pvc`, as it was at some time.
pub fn is_snapshot_of(view: &View, snapshot: &Snapshot, pvc: &Pvc) -> bool {
    pvc_of(snapshot).as_ref() == Some(&pvc.meta.key) && data_of(view, snapshot, Some(pvc)) == Data::Current
}

/// Those of `snapshots` that `pvc/NAME` can stand for, the newest first. Members of groups count.
///
/// While the PVC exists, they are the snapshots of its own data. Once it is gone, they are all that name it.
pub fn ready_snapshots<'a>(
    view: &View,
    snapshots: impl IntoIterator<Item = &'a Snapshot>,
    pvc: &Key,
    before: Option<Time>,
) -> Vec<&'a Snapshot> {
    let current: Option<&Pvc> = visible(view, pvc);
    let mut ready: Vec<&Snapshot> = (snapshots.into_iter())
        .filter(|it| is_ready_under_name(it, pvc) && is_cut_before(it, before))
        .filter(|it| current.is_none_or(|current| is_snapshot_of(view, it, current)))
        .collect();
    ready.sort_by_key(|it| Reverse(recency(it)));
    ready
}

/// Sorts the oldest first. Times are whole seconds, so of two that were cut together, the one that was requested later
/// is the newer. The resourceVersion comes last, because any edit raises it.
pub fn recency(snapshot: &Snapshot) -> impl Ord + use<> {
    (cut_time(snapshot).or(snapshot.meta.created), snapshot.meta.created, snapshot.meta.version)
}

/// Whether `snapshot` has passed its check, or else whether its group has. `None` if no check was of all of it.
pub fn has_passed_check(view: &View, snapshot: &Snapshot) -> Option<bool> {
    let of_group = || {
        let group: &Snapshot = visible(view, &snapshot.group_key()?).filter(|group| snapshot.is_owned_by(group))?;
        let pvc: Str = pvc_of(snapshot)?.name;
        group.check_verdict().filter(|verdict| verdict.covers(&pvc))
    };
    let own = snapshot.check_verdict().filter(|verdict| !verdict.has_passed_in_part());
    own.or_else(of_group).map(|verdict| verdict.phase == drill::Phase::Passed)
}

/// Whether `snapshot` can be restored, and was taken of a PVC with this name. A clone's copy is about to be deleted.
pub fn is_ready_under_name(snapshot: &Snapshot, pvc: &Key) -> bool {
    let is_usable: bool = snapshot.is_ready() && !snapshot.meta.is_terminating() && snapshot.copy_of.is_none();
    is_usable && pvc_of(snapshot).as_ref() == Some(pvc)
}

/// Whether `snapshot` was cut at `limit` or earlier. `None` is no limit.
pub fn is_cut_before(snapshot: &Snapshot, limit: Option<Time>) -> bool {
    limit.is_none_or(|limit| cut_time(snapshot).or(snapshot.meta.created).is_some_and(|time| time <= limit))
}

/// Whether `snapshot` alone shows that it was taken of this very PVC. If not, it takes other objects to tell.
pub fn is_plainly_of(snapshot: &Snapshot, pvc: &Pvc) -> bool {
    let cut = Cut::without_volume(snapshot, None);
    cut.pvc_uid.as_ref().map_or_else(|| cut.is_taken_since(pvc.meta.created), |uid| *uid == pvc.meta.uid)
}

/// The record for the PVC that takes the place of `current`, with the PV `volume` that was restored from `snapshot`.
pub(crate) fn rolled_back(current: Option<&Pvc>, volume: &Str, snapshot: Option<&Snapshot>) -> RolledBack {
    let earlier = current.and_then(|pvc| pvc.rolled_back.as_deref()).cloned().unwrap_or_default();
    RolledBack {
        volume: volume.clone(),
        snapshot: snapshot.map(|snapshot| snapshot.meta.key.name.clone()),
        original_uid: earlier.original_uid.or(current.map(|pvc| pvc.meta.uid.clone())),
        original_created: earlier.original_created.or(current.and_then(|pvc| pvc.meta.created)),
    }
}

/// The content that is bound to `snapshot`, if contents can be seen.
pub(crate) fn content_of<'a>(view: &View<'a>, snapshot: &Snapshot) -> Option<&'a Content> {
    let key = Key::content(snapshot.family, snapshot.status.content.clone()?);
    visible::<Content>(view, &key).filter(|content| content.is_for(snapshot))
}

/// All that the objects say of where one snapshot was cut.
struct Cut<'a> {
    snapshot: &'a Snapshot,
    /// The content that names the volume.
    content: Option<&'a Content>,
    pvc_uid: Option<Str>,
    /// Only a name that a provisioner has made from a uid, since any other can be used again.
    pv_name: Option<Str>,
}

impl<'a> Cut<'a> {
    fn of(view: &View<'a>, snapshot: &'a Snapshot) -> Cut<'a> {
        let content = content_of(view, snapshot);
        Cut {
            content: content.and_then(|content| content_with_volume(view, content)),
            ..Cut::without_volume(snapshot, content)
        }
    }

    fn without_volume(snapshot: &'a Snapshot, content: Option<&Content>) -> Cut<'a> {
        let stored = content.and_then(|content| content.source_record.as_ref()).or(snapshot.source_record.as_ref());
        let record = stored.and_then(|stored| stored.read_origin()).unwrap_or_default();
        // A schedule records the PVC that it asked for, and the controller the one that it found.
        let asked_for = snapshot.scheduled.as_ref().and_then(|marks| marks.pvc_uid.clone());
        Cut {
            snapshot,
            content: None,
            pvc_uid: record.pvc_uid.or(asked_for),
            pv_name: record.volume.map(|volume| volume.name).filter(|name| names::pvc_uid_in(name).is_some()),
        }
    }

    fn origin(&self) -> Origin {
        let pvc_uid = self.pv_name.as_deref().and_then(names::pvc_uid_in).map(Str::from).or(self.pvc_uid.clone());
        let handle = self.content.and_then(|content| content.volumes().first()).cloned();
        handle
            .map(|handle| Origin::Volume { handle, pvc_uid })
            .or(self.pvc_uid.clone().map(Origin::PvcUid))
            .or(self.pv_name.clone().map(Origin::PvName))
            .unwrap_or(Origin::Unknown)
    }

    fn belongs_to(&self, view: &View, pvc: &Pvc) -> bool {
        if self.is_of_volume(view, pvc).unwrap_or_else(|| self.is_taken_since(pvc.meta.created)) {
            return true;
        }
        if pvc.volume.is_none() {
            return false;
        }
        self.is_from_before_a_rollback(view, pvc) || sources_of(view, pvc).iter().any(|it| self.led_to(view, it))
    }

    /// Whether it was cut from the volume of `pvc`. `None` if nothing tells.
    fn is_of_volume(&self, view: &View, pvc: &Pvc) -> Option<bool> {
        if let Some(answer) = self.content.and_then(|content| is_cut_from(view, content, pvc)) {
            return Some(answer);
        }
        if let Some(uid) = &self.pvc_uid {
            // A PV that has gone to another PVC is still named after its first.
            let first_uid = pvc.volume_name.as_deref().and_then(names::pvc_uid_in);
            return Some(*uid == pvc.meta.uid || first_uid == Some(uid));
        }
        self.pv_name.as_ref().map(|name| pvc.volume_name.as_ref() == Some(name))
    }

    /// A snapshot may be requested before its PVC exists. An import may be of any PVC, whenever it was taken.
    fn is_taken_since(&self, time: Option<Time>) -> bool {
        !self.snapshot.is_import() && cut_time(self.snapshot).or(self.snapshot.meta.created) >= time
    }

    /// Whether it was cut from a volume that a rollback has taken from `pvc`.
    fn is_from_before_a_rollback(&self, view: &View, pvc: &Pvc) -> bool {
        if let Some(record) = pvc.rolled_back.as_deref() {
            let requested = self.snapshot.meta.created.filter(|_| !self.snapshot.is_import());
            let had_the_name = record.original_created.is_some()
                && record.original_created < requested
                && requested <= pvc.meta.created;
            if had_the_name || (self.pvc_uid.is_some() && self.pvc_uid == record.original_uid) {
                return true;
            }
        }
        let is_of = |previous: &&Pvc| {
            let provisioned = || pv_of(view, previous).and_then(|pv| pv.meta.created);
            self.is_of_volume(view, previous).unwrap_or_else(|| self.is_taken_since(provisioned()))
        };
        previous_pvcs(view, pvc).iter().any(is_of)
    }

    /// Whether it is `source`, or an older snapshot of the same volume. A newer one has data that `source` lacks.
    fn led_to(&self, view: &View, source: &Snapshot) -> bool {
        let is_same_volume = || self.origin() != Origin::Unknown && self.origin() == Cut::of(view, source).origin();
        self.snapshot.meta.uid == source.meta.uid || (cut_time(self.snapshot) < cut_time(source) && is_same_volume())
    }
}

/// Whether `content` was cut from the volume of `pvc`. `None` if the handles do not tell.
fn is_cut_from(view: &View, content: &Content, pvc: &Pvc) -> Option<bool> {
    let has_its_handle = content.volumes().first()? == handle_of(view, pvc)?;
    let may_be_older_than_the_volume = pvc.has_its_first_volume() && content.meta.created <= pvc.meta.created;
    (!has_its_handle || !may_be_older_than_the_volume).then_some(has_its_handle)
}

/// An import does not name its volume, but the content that took the same snapshot does.
fn content_with_volume<'a>(view: &View<'a>, content: &'a Content) -> Option<&'a Content> {
    let with_handle = |handle: &Str| view.find::<Content>(IndexKey::SnapshotHandle(Family::Single, handle.clone()));
    let names_a_volume = |content: &&Content| !content.volumes().is_empty();
    Some(content).filter(names_a_volume).or_else(|| {
        let mut others = content.handles().flat_map(with_handle).filter(|other| other.driver == content.driver);
        others.find(names_a_volume)
    })
}

/// The PVCs that hold the volumes which rollbacks have taken from `pvc`.
fn previous_pvcs<'a>(view: &View<'a>, pvc: &Pvc) -> Vec<&'a Pvc> {
    let all: Vec<&Pvc> = view.find(IndexKey::PreviousPvcs(pvc.meta.key.clone()));
    // A rollback that leaves no record is known by making both PVCs together, for volumes that exist by then.
    let provisioned = pv_of(view, pvc).and_then(|pv| pv.meta.created);
    let is_made_with =
        |previous: &&Pvc| is_made_around(pvc, previous.meta.created) && provisioned <= previous.meta.created;
    if pvc.rolled_back.is_some() || all.iter().any(is_made_with) { all } else { Vec::new() }
}

/// The snapshots that the volume of `pvc` was restored from.
fn sources_of<'a>(view: &View<'a>, pvc: &Pvc) -> Vec<&'a Snapshot> {
    // The binder gives a PVC any Available PV that fits, whatever its `dataSource` says.
    let may_be_restored = pv_of(view, pvc).is_none_or(|pv| !pv.is_bound_by_controller);
    let data_source = pvc.restores.clone().filter(|_| may_be_restored);
    let keys = data_source.into_iter().chain(pvc.rolled_back_to()).chain(unrecorded_rollback_source(view, pvc));
    let named = keys.filter(|key| key.namespace == pvc.meta.key.namespace).filter_map(|key| visible(view, &key));
    // A snapshot's name can be used again.
    named.filter(|it: &&Snapshot| it.meta.created <= pvc.meta.created).flat_map(|it| parts(view, it)).collect()
}

/// The snapshot or group of the SnapshotRollback that has made `pvc`, if that has left no record on it.
fn unrecorded_rollback_source(view: &View, pvc: &Pvc) -> Option<Key> {
    if pvc.rolled_back.is_some() {
        return None;
    }
    let has_made_it = |rollback: &&Rollback| {
        rollback.status.outcome == Some(Phase::Succeeded)
            && rollback.status.claims.iter().any(|claim| claim.name == pvc.meta.key.name)
            && rollback.meta.created <= pvc.meta.created
            && is_made_around(pvc, rollback.meta.created)
    };
    let made_it = rollbacks_in(view, &pvc.meta.key.namespace).into_iter().filter(has_made_it);
    made_it.max_by_key(|rollback| rollback.meta.created)?.snapshots().first().cloned()
}

/// Whether a rollback at `time` can have made `pvc`. It has not if the PVC's volume was provisioned for that very PVC.
fn is_made_around(pvc: &Pvc, time: Option<Time>) -> bool {
    let is_near = |(created, time): (Time, Time)| created.duration_since(time).abs() <= ROLLBACK_TIME;
    !pvc.has_its_first_volume() && pvc.meta.created.zip(time).is_some_and(is_near)
}

/// The rollbacks of a namespace, if rollbacks can be seen.
pub(crate) fn rollbacks_in<'a>(view: &View<'a>, namespace: &Str) -> Vec<&'a Rollback> {
    let all = IndexKey::All { kind: Kind::Rollback, namespace: namespace.clone() };
    if view.is_watched(Kind::Rollback) { view.find(all) } else { Vec::new() }
}

fn handle_of<'a>(view: &View<'a>, pvc: &Pvc) -> Option<&'a Str> {
    pv_of(view, pvc)?.csi.as_ref().map(|csi| &csi.handle)
}

pub(crate) fn pv_of<'a>(view: &View<'a>, pvc: &Pvc) -> Option<&'a Pv> {
    view.peek(pvc.volume.as_ref()?).and_then(Pv::of)
}

/// An object that does not decode, or whose kind is not watched, is only less evidence.
pub(crate) fn visible<'a, T: Variant>(view: &View<'a>, key: &Key) -> Option<&'a T> {
    view.is_watched(key.kind).then(|| view.peek(key).and_then(Variant::of)).flatten()
}
