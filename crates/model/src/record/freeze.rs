//! A SnapshotFreeze.

use super::{DecodeError, Meta, Object};
use crate::wire::freeze::{Phase, PodStatus, Spec, Status, Target, Thaw};
use crate::{Family, IndexKey, Key, Kind, Scope, Str};

#[derive(Clone, Debug)]
pub struct Freeze {
    pub meta: Meta,
    /// A tenant with a wide role can write this, so it holds no command.
    pub spec: Spec,
    pub status: Status,
}

impl Freeze {
    pub fn schedule(&self) -> Key {
        let name: Str = self.spec.schedule.name.clone();
        match self.spec.schedule.cluster {
            true => Key::global(Kind::Schedule(Scope::Cluster), name),
            false => self.neighbour(Kind::Schedule(Scope::Namespaced), &name),
        }
    }

    pub fn snapshot(&self, target: &Target) -> Key {
        let family: Family = if self.spec.group { Family::Group } else { Family::Single };
        self.neighbour(Kind::Snapshot(family), &target.name)
    }

    /// The key of another object in its namespace.
    pub fn neighbour(&self, kind: Kind, name: &Str) -> Key {
        Key { kind, namespace: self.meta.key.namespace.clone(), name: name.clone() }
    }

    /// The names of the PVCs of all its snapshots.
    pub fn claims(&self) -> impl Iterator<Item = &Str> {
        self.spec.snapshots.iter().flat_map(|target| &target.claims)
    }

    /// Whether it is known which snapshots are consistent. A thaw may still be owed.
    pub fn has_result(&self) -> bool {
        self.status.phase.is_some_and(|phase| phase != Phase::Running)
    }

    /// The pods that may be frozen.
    pub fn owed(&self) -> impl Iterator<Item = &PodStatus> {
        self.status.pods.iter().filter(|pod| pod.thaw == Thaw::Owed)
    }

    pub(super) fn index_keys(&self) -> Vec<IndexKey> {
        let snapshots = self.spec.snapshots.iter().map(|target| IndexKey::FreezesOf(self.snapshot(target)));
        let pods = self.owed().map(|pod| IndexKey::FreezesOf(self.neighbour(Kind::Pod, &pod.name)));
        let running: Option<IndexKey> = (self.status.phase == Some(Phase::Running)).then_some(IndexKey::Freezing);
        // The run that follows a rollback is on request and in no schedule's status, so it is found by its PVCs.
        let claims = self.claims().filter(|_| self.spec.on_request);
        let pvcs = claims.map(|claim| IndexKey::FreezesOf(self.neighbour(Kind::Pvc, claim)));
        snapshots.chain(pods).chain(pvcs).chain(running).collect()
    }

    pub(super) fn decode(json: &str) -> Result<Freeze, DecodeError> {
        let Object::<Spec, Status> { mut metadata, spec, status } = serde_json::from_str(json)?;
        Ok(Freeze { meta: metadata.reduce(Kind::Freeze)?, spec, status: status.unwrap_or_default() })
    }
}
