//! A SnapshotRollback.

use super::{DecodeError, Meta, Object, given};
use crate::swap::RollbackRef;
use crate::wire::rollback::{Phase, Spec, Status};
use crate::{Family, IndexKey, Key, Kind, Str, keys};

#[derive(Clone, Debug)]
pub struct Rollback {
    pub meta: Meta,
    pub source: Source,
    pub timeout: Option<Str>,
    /// Tenants may be able to write this, so it can make a rollback do less, but never decides where a PV goes.
    pub status: Status,
    /// Whether it, or the object that it is a copy of, has been carried out.
    pub is_carried_out: bool,
}

#[derive(Clone, Debug)]
pub enum Source {
    /// `pvc` is the PVC to roll back, if the user has named one.
    Snapshot {
        snapshot: Key,
        pvc: Option<Key>,
    },
    Group(Key),
    Pvc {
        from: Key,
        to: Key,
    },
    /// The previous PVCs of this earlier rollback.
    Undo(Key),
}

impl Rollback {
    pub fn reference(&self) -> RollbackRef {
        let Meta { key, uid, created, .. } = &self.meta;
        let (namespace, name) = (key.namespace.clone(), key.name.clone());
        RollbackRef { namespace, name, uid: uid.clone(), created: created.unwrap_or_default() }
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.status.phase, Some(Phase::Succeeded | Phase::Failed))
    }

    /// The snapshot or group that it restores, if it restores one.
    pub fn snapshot(&self) -> Option<&Key> {
        let (Source::Snapshot { snapshot, .. } | Source::Group(snapshot)) = &self.source else { return None };
        Some(snapshot)
    }

    pub(super) fn index_keys(&self) -> Vec<IndexKey> {
        let source = self.snapshot().cloned().map(IndexKey::RollbacksTo);
        let all = IndexKey::All { kind: Kind::Rollback, namespace: self.meta.key.namespace.clone() };
        let claims = self.status.claims.iter().filter(|_| self.status.outcome.is_none() && !self.has_ended());
        let pvcs = claims.map(|it| IndexKey::RollingBack(Key::pvc(self.meta.key.namespace.clone(), it.name.clone())));
        pvcs.chain(source).chain([all]).collect()
    }

    pub(super) fn decode(json: &str) -> Result<Rollback, DecodeError> {
        let Object::<Spec, Status> { mut metadata, spec, status } = serde_json::from_str(json)?;
        let meta = metadata.reduce(Kind::Rollback)?;
        let namespace = || meta.key.namespace.clone();
        let pvc = given(spec.claim_name).map(|name| Key::pvc(namespace(), name));
        let source = match (spec.volume_snapshot_name, spec.volume_group_snapshot_name, spec.from_claim, spec.undo, pvc)
        {
            (Some(name), None, None, None, pvc) => {
                Source::Snapshot { snapshot: Key::snapshot(Family::Single, namespace(), name), pvc }
            }
            (None, Some(name), None, None, None) => Source::Group(Key::snapshot(Family::Group, namespace(), name)),
            (None, None, Some(name), None, Some(to)) => Source::Pvc { from: Key::pvc(namespace(), name), to },
            (None, None, None, Some(name), None) => Source::Undo(Key { name, ..meta.key.clone() }),
            _ => return Err(DecodeError::Source),
        };
        let is_carried_out = metadata.has(keys::CARRIED_OUT);
        Ok(Rollback { meta, source, timeout: spec.timeout, status: status.unwrap_or_default(), is_carried_out })
    }
}
