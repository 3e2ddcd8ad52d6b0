//! Which PVCs a rollback replaces, and where their new data comes from.

use std::collections::BTreeSet;

use snapwarden_model::record::rollback::Source;
use snapwarden_model::record::{Rollback, Variant, content, snapshot};
use snapwarden_model::{Content, Family, IndexKey, Key, Kind, Pv, Pvc, Snapshot};

use super::failure::{Checked, RollbackFailure};
use super::names;
use super::together::all_checked;
use crate::types::{Flow, Selection, View};

/// One PVC to roll back.
pub(super) struct Target<'a> {
    pub key: Key,
    /// The PVC that has the name, in whatever state.
    pub current: Option<&'a Pvc>,
    /// The PV of `current`, if it has one.
    pub volume: Option<&'a Pv>,
    pub origin: Origin<'a>,
}

#[derive(Clone, Copy)]
pub(super) enum Origin<'a> {
    Snapshot(&'a Snapshot),
    Pvc(Bound<'a>),
}

#[derive(Clone, Copy)]
pub(super) struct Bound<'a> {
    pub pvc: &'a Pvc,
    pub pv: &'a Pv,
}

impl<'a> Target<'a> {
    /// The PVC to delete. One that has never had a volume stays, and is bound to the new volume.
    pub fn replaced(&self) -> Option<&'a Pvc> {
        self.current.filter(|pvc| pvc.volume_name.is_some())
    }
}

pub(super) fn of<'a>(view: &View<'a>, rollback: &Rollback) -> Checked<Vec<Target<'a>>> {
    let origins = match &rollback.source {
        Source::Snapshot { snapshot, pvc } => {
            let snapshot = usable(view, existing(view, snapshot)?)?;
            vec![(pvc.clone().map_or_else(|| pvc_of(snapshot), Ok)?, Origin::Snapshot(snapshot))]
        }
        Source::Group(group) => {
            let with_pvc = |member| Ok((pvc_of(member)?, Origin::Snapshot(usable(view, member)?)));
            all_checked(members(view, rollback, group)?.into_iter().map(with_pvc))?
        }
        Source::Pvc { from, to } if from == to => return Err(RollbackFailure::Twice(to.clone()).into()),
        Source::Pvc { from, to } => {
            let pvc = lasting(view, existing(view, from)?)?;
            let Some(pv) = volume_of(view, rollback, pvc)? else {
                return fail_on(view, from, RollbackFailure::Unbound(from.clone()));
            };
            vec![(to.clone(), Origin::Pvc(Bound { pvc, pv }))]
        }
    };
    let mut seen = BTreeSet::new();
    if let Some((key, _)) = origins.iter().find(|(key, _)| !seen.insert(key)) {
        return Err(RollbackFailure::Twice(key.clone()).into());
    }
    let mut targets = all_checked(origins.into_iter().map(|(key, origin)| target(view, rollback, key, origin)))?;
    targets.sort_by(|one, other| one.key.cmp(&other.key));
    Ok(targets)
}

/// The PVC that `snapshot` was taken of.
pub fn pvc_of(snapshot: &Snapshot) -> Result<Key, RollbackFailure> {
    let key = &snapshot.meta.key;
    let recorded = || Some(Key::pvc(key.namespace.clone(), snapshot.source_record.as_ref()?.read()?.pvc));
    let named = match &snapshot.source {
        snapshot::Source::Pvc(pvc) => Some(pvc.clone()),
        _ => None,
    };
    named
        .filter(Key::is_valid)
        .or_else(recorded)
        .filter(Key::is_valid)
        .ok_or_else(|| RollbackFailure::NoClaimName(key.clone()))
}

fn target<'a>(view: &View<'a>, rollback: &Rollback, key: Key, origin: Origin<'a>) -> Checked<Target<'a>> {
    let current = view.get::<Pvc>(&key).map(|pvc| lasting(view, pvc)).transpose()?;
    let volume = current.map(|pvc| volume_of(view, rollback, pvc)).transpose()?.flatten();
    match (origin, current) {
        (Origin::Pvc(from), Some(to)) if from.pvc.volume_mode != to.volume_mode => {
            Err(RollbackFailure::VolumeMode { from: from.pvc.meta.key.clone(), to: key }.into())
        }
        _ => Ok(Target { key, current, volume, origin }),
    }
}

/// The PV of `pvc`. `None` if it has never had one, or if the PV has been deleted.
///
/// A tenant can write any name into `spec.volumeName`, so only the PV's own `claimRef` or swap record counts.
pub(super) fn volume_of<'a>(view: &View<'a>, rollback: &Rollback, pvc: &Pvc) -> Checked<Option<&'a Pv>> {
    let key = &pvc.meta.key;
    if pvc.meta.is_terminating() {
        return fail_on(view, key, RollbackFailure::Terminating(key.clone()));
    }
    let Some(volume) = pvc.volume_key() else { return Ok(None) };
    let Some(pv) = view.get::<Pv>(&volume) else {
        view.reread([&volume])?;
        return Ok(None);
    };
    let failure = match pv.swap.as_deref() {
        Some(record) if record.rollback.uid == rollback.meta.uid && record.from.uid == pvc.meta.uid => None,
        Some(record) if record.rollback.namespace == key.namespace => {
            Some(RollbackFailure::Busy { pvc: key.clone(), other: record.rollback.key() })
        }
        None if pv.is_bound_to(pvc) && pv.meta.is_terminating() => Some(RollbackFailure::Terminating(volume.clone())),
        None if pv.is_bound_to(pvc) => None,
        _ => Some(RollbackFailure::Unbound(key.clone())),
    };
    let Some(failure) = failure else { return Ok(Some(pv)) };
    view.reread([&volume])?;
    fail_on(view, key, failure)
}

/// The content of `snapshot`. The operator watches none.
pub(super) fn content_of<'a>(view: &View<'a>, snapshot: &Snapshot) -> Flow<Option<&'a Content>> {
    let Some(name) = &snapshot.status.content else { return Ok(None) };
    Ok(view.fresh::<Content>(&Key::content(snapshot.family, name.clone()))?.filter(|it| it.is_for(snapshot)))
}

/// All members of a group, since a part of a group is not consistent with the rest.
fn members<'a>(view: &View<'a>, rollback: &Rollback, key: &Key) -> Checked<Vec<&'a Snapshot>> {
    if !view.is_watched(key.kind) {
        return Err(RollbackFailure::Missing(key.clone()).into());
    }
    let group = usable(view, existing(view, key)?)?;
    let members: Vec<&Snapshot> = view.find(group.members());
    let expected = match rollback.status.claims.len() {
        0 => content_of(view, group)?.map_or(0, |content| match &content.source {
            content::Source::Import { members, .. } => members.len(),
            _ => content.status.members.len(),
        }),
        admitted => admitted,
    };
    let (found, expected) = (members.len(), expected.max(1));
    if found < expected {
        view.relist(Selection::all(Kind::Snapshot(Family::Single), &key.namespace))?;
        return Err(RollbackFailure::Incomplete { group: key.clone(), found, expected }.into());
    }
    Ok(members)
}

fn usable<'a>(view: &View, snapshot: &'a Snapshot) -> Checked<&'a Snapshot> {
    let key = &snapshot.meta.key;
    match snapshot {
        _ if snapshot.meta.is_terminating() => fail_on(view, key, RollbackFailure::Terminating(key.clone())),
        _ if !snapshot.is_ready() => fail_on(view, key, RollbackFailure::NotReady(key.clone())),
        _ => Ok(snapshot),
    }
}

/// Refuses another rollback's temporary PVC, which is deleted with whatever volume it has by then.
fn lasting<'a>(view: &View, pvc: &'a Pvc) -> Checked<&'a Pvc> {
    let key = &pvc.meta.key;
    if names::is_temporary(pvc) { fail_on(view, key, RollbackFailure::Temporary(key.clone())) } else { Ok(pvc) }
}

fn existing<'a, T: Variant>(view: &View<'a>, key: &Key) -> Checked<&'a T> {
    view.get(key).map_or_else(|| fail_on(view, key, RollbackFailure::Missing(key.clone())), Ok)
}

/// A failure is final, so the object that it rests on is read from the API server first.
pub(super) fn fail_on<T>(view: &View, evidence: &Key, failure: RollbackFailure) -> Checked<T> {
    view.reread([evidence])?;
    Err(failure.into())
}

/// Fails if another rollback has one of the PVCs. Of two that were admitted at the same time, the older goes on.
pub(super) fn ensure_free(view: &View, rollback: &Rollback, targets: &[Target]) -> Checked {
    let rank = |it: &Rollback| (it.status.claims.is_empty(), it.meta.created, it.meta.key.name.clone());
    for key in targets.iter().map(|target| &target.key) {
        let others: Vec<&Rollback> = view.find(IndexKey::RollingBack(key.clone()));
        if let Some(other) = others.into_iter().find(|other| rank(other) < rank(rollback)) {
            let other = &other.meta.key;
            return fail_on(view, other, RollbackFailure::Busy { pvc: key.clone(), other: other.clone() });
        }
    }
    Ok(())
}
