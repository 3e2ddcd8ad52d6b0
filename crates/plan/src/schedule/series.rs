//! Sorts a schedule's PVCs and snapshots into series: one for each PVC, or for each namespace's group.
//!
//! A series never spans namespaces. Whatever a tenant labels or annotates can therefore affect only their own snapshots.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use snapwarden_model::record::snapshot::Source;
use snapwarden_model::{Family, Key, Kind, Namespace, Pvc, Schedule, Scope, Snapshot, Str, Time};

use super::spec::ValidSpec;
use crate::resolve::sources::{self, Bound, MAX_PVCS};
use crate::resolve::{binding, class};
use crate::types::{View, Wait};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    /// The PVC of this name, which need not exist.
    Pvc(Str),
    Group,
    /// An imported snapshot that records no PVC. It is alone in its series, so it is always the newest.
    Import(Str),
}

pub struct Series<'a> {
    pub namespace: Str,
    pub subject: Subject,
    /// The PVCs that the selector matches. Empty if the series only has snapshots from earlier.
    pub selected: Vec<&'a Pvc>,
    /// The snapshots that carry the schedule's label, the newest first.
    pub snapshots: Vec<&'a Snapshot>,
}

/// Every series of `schedule`, sorted. A namespace that is not selected is left alone, with its snapshots.
pub fn all_series<'a>(view: &View<'a>, schedule: &Schedule, spec: &ValidSpec) -> Vec<Series<'a>> {
    let namespaces = namespaces(view, schedule, spec);
    let mut all: BTreeMap<_, (Vec<&Pvc>, Vec<&Snapshot>)> = BTreeMap::new();
    for namespace in &namespaces {
        let candidates: Vec<&Pvc> = sources::candidates(view, Kind::Pvc, namespace, &spec.selector);
        for pvc in candidates.into_iter().filter(|pvc| spec.selector.matches(&pvc.labels)) {
            let subject = match spec.family {
                Family::Single => Subject::Pvc(pvc.meta.key.name.clone()),
                Family::Group => Subject::Group,
            };
            all.entry((namespace.clone(), subject)).or_default().0.push(pvc);
        }
    }
    for snapshot in view.find::<Snapshot>(schedule.snapshots()) {
        let namespace = &snapshot.meta.key.namespace;
        // A member goes with its group, whatever labels it carries.
        let is_member = snapshot.owner.is_some() || snapshot.status.group.is_some() || binding::is_member(snapshot);
        if namespaces.contains(namespace) && !is_member {
            all.entry((namespace.clone(), subject_of(snapshot))).or_default().1.push(snapshot);
        }
    }
    let series = all.into_iter().map(|((namespace, subject), (selected, mut snapshots))| {
        snapshots.sort_by_key(|it| Reverse((time_of(it), it.meta.created, &it.meta.key.name)));
        Series { namespace, subject, selected, snapshots }
    });
    series.collect()
}

/// The time by which retention goes.
pub fn time_of(snapshot: &Snapshot) -> Option<Time> {
    snapshot.scheduled.as_ref().and_then(|it| it.scheduled_for).or(snapshot.status.created)
}

pub(super) fn pvc_uid_of(snapshot: &Snapshot) -> Option<&Str> {
    snapshot.scheduled.as_ref()?.pvc_uid.as_ref()
}

pub(super) fn is_import(snapshot: &Snapshot) -> bool {
    matches!(snapshot.source, Source::Import(_))
}

impl<'a> Series<'a> {
    pub fn claim_name(&self) -> Option<&Str> {
        if let Subject::Pvc(name) = &self.subject { Some(name) } else { None }
    }

    pub(super) fn pvc_key(&self) -> Option<Key> {
        Some(Key::pvc(self.namespace.clone(), self.claim_name()?.clone()))
    }

    /// The snapshots that are not being deleted, the newest first.
    pub fn live(&self) -> impl DoubleEndedIterator<Item = &'a Snapshot> {
        self.snapshots.iter().copied().filter(|snapshot| !snapshot.meta.is_terminating())
    }

    /// Why a snapshot of the selected PVCs would fail, as far as the objects tell.
    pub(super) fn obstacle(&self, view: &View, spec: &ValidSpec) -> Option<Wait> {
        let check = |pvc: &&Pvc| {
            if pvc.meta.is_terminating() {
                return Err(Wait::ClaimTerminating(pvc.meta.key.clone()));
            }
            let driver = &Bound::of_pvc(view, pvc)?.csi.driver;
            let class = match &spec.class {
                Some(name) => class::named(view, spec.family, name)?,
                None => class::default(view, spec.family, driver)?,
            };
            class::check_driver(class, &pvc.meta.key, driver)
        };
        if self.selected.len() > MAX_PVCS {
            return Some(Wait::TooManyClaims { found: self.selected.len(), limit: MAX_PVCS });
        }
        let obstacle = self.selected.iter().try_for_each(check).err();
        // A PV or a class that does not decode stops this series, and not the whole schedule.
        view.unreadable().or(obstacle)
    }
}

fn namespaces(view: &View, schedule: &Schedule, spec: &ValidSpec) -> BTreeSet<Str> {
    if schedule.scope == Scope::Namespaced {
        return [schedule.meta.key.namespace.clone()].into();
    }
    let selector = &spec.namespace_selector;
    let candidates: Vec<&Namespace> = sources::candidates(view, Kind::Namespace, &Str::default(), selector);
    let selected = candidates.into_iter().filter(|it| selector.matches(&it.labels) && !it.meta.is_terminating());
    selected.map(|namespace| namespace.meta.key.name.clone()).collect()
}

fn subject_of(snapshot: &Snapshot) -> Subject {
    match (&snapshot.source, snapshot.family) {
        (Source::Pvc(pvc), _) => Subject::Pvc(pvc.name.clone()),
        (_, Family::Group) => Subject::Group,
        (_, Family::Single) => match snapshot.source_record.as_ref().and_then(|record| record.read()) {
            Some(record) if !record.pvc.is_empty() => Subject::Pvc(record.pvc),
            _ => Subject::Import(snapshot.meta.key.name.clone()),
        },
    }
}
