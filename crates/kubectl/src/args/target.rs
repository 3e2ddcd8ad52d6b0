//! The object that a command is about.

use anyhow::{Result, bail};
use snapwarden_model::spelling::short_name;
use snapwarden_model::{Family, Key, Kind, Record, Scope, Snapshot, Str};

use crate::args::spelling;
use crate::cluster::api::{Api, Error, Object};
use crate::output::terminal;

pub const SNAPSHOTS: [Kind; 2] = [Kind::Snapshot(Family::Single), Kind::Snapshot(Family::Group)];
pub const SCHEDULES: [Kind; 2] = [Kind::Schedule(Scope::Namespaced), Kind::Schedule(Scope::Cluster)];
const CONTENTS: [Kind; 2] = [Kind::Content(Family::Single), Kind::Content(Family::Group)];

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NotFound(pub String);

#[derive(Clone, Debug)]
pub struct Target {
    pub kind: Option<Kind>,
    pub name: Str,
}

impl Target {
    /// Reads the name of a snapshot or a group.
    pub fn parse(text: &str) -> Result<Target, String> {
        Target::parse_among(text, &SNAPSHOTS)
    }

    /// Like [`Target::parse`], and also reads `pvc/NAME`, which [`At::find`](crate::args::at::At::find) resolves.
    pub fn parse_source(text: &str) -> Result<Target, String> {
        Target::parse_among(text, &[&SNAPSHOTS[..], &[Kind::Pvc]].concat())
    }

    /// Reads the name of a snapshot or a group, or of the content that a deleted one has left.
    pub fn parse_deleted(text: &str) -> Result<Target, String> {
        Target::parse_among(text, &[SNAPSHOTS, CONTENTS].concat())
    }

    /// Like [`Target::parse_source`], and also reads `sts/NAME` and `deploy/NAME`.
    pub fn parse_source_or_workload(text: &str) -> Result<Target, String> {
        Target::parse_among(text, &[&SNAPSHOTS[..], &[Kind::Pvc, Kind::StatefulSet, Kind::Deployment]].concat())
    }

    pub fn parse_schedule(text: &str) -> Result<Target, String> {
        Target::parse_among(text, &SCHEDULES)
    }

    /// Reads the name of a snapshot, a group, a content, a schedule or a rollback.
    pub fn parse_any(text: &str) -> Result<Target, String> {
        Target::parse_among(text, &[&SNAPSHOTS[..], &CONTENTS, &SCHEDULES, &[Kind::Rollback]].concat())
    }

    fn parse_among(text: &str, kinds: &[Kind]) -> Result<Target, String> {
        spelling::parse(text, kinds).map(|(kind, name)| Target { kind, name })
    }

    /// A bare name is a snapshot's or, failing that, a group's.
    pub async fn find(&self, api: &Api) -> Result<Object> {
        self.find_among(api, &SNAPSHOTS).await
    }

    /// A bare name is tried as each of `kinds` in turn.
    pub async fn find_among(&self, api: &Api, kinds: &[Kind]) -> Result<Object> {
        let (mut first, mut forbidden) = (None, Vec::new());
        for kind in if self.kind.is_some() { self.kind.as_slice() } else { kinds } {
            let key = self.key(api, *kind);
            let error = match api.get(&key).await {
                Ok(object) => return Ok(object),
                Err(error @ (Error::NotFound(_) | Error::NotServed(_) | Error::Forbidden(_))) => error,
                Err(error) => return Err(error.into()),
            };
            forbidden.extend(matches!(error, Error::Forbidden(_)).then_some(kind.plural()));
            first.get_or_insert((key, error));
        }
        match first {
            Some((key, Error::NotFound(_))) if forbidden.is_empty() => bail!(NotFound(format!("{key} not found"))),
            Some((key, Error::NotFound(_))) => {
                bail!(NotFound(format!("{key} not found, and you may not read {}", forbidden.join(", "))))
            }
            Some((_, error)) => Err(error.into()),
            None => bail!("{} not found", self.name),
        }
    }

    pub fn key(&self, api: &Api, kind: Kind) -> Key {
        let namespace = if kind.is_namespaced() { api.namespace.clone() } else { Str::default() };
        Key { kind, namespace, name: self.name.clone() }
    }
}

/// The snapshot or group that `object` is.
pub fn snapshot(object: &Object) -> Result<&Snapshot> {
    match &object.record {
        Record::Snapshot(snapshot) => Ok(snapshot),
        Record::Unreadable(it) => bail!("{} cannot be decoded: {}", it.meta.key, it.reason),
        other => bail!("{} is neither a snapshot nor a group", other.key()),
    }
}

/// A cluster without the group CRDs has no groups, which is not worth a warning.
pub fn warn_of_unlisted_groups(refusal: &Error) {
    if let Error::Forbidden(_) = refusal {
        terminal::warn("you may not list volumegroupsnapshots, so groups are left out");
    }
}

/// A short name under which a [`Target`] finds a snapshot, a group or a schedule again.
pub fn spelling(key: &Key) -> String {
    match key.kind {
        Kind::Snapshot(Family::Single) | Kind::Schedule(Scope::Namespaced) => key.name.to_string(),
        kind => format!("{}/{}", short_name(kind), key.name),
    }
}
