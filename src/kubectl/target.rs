//! The object that a command is about: `NAME`, or `TYPE/NAME` as kubectl spells it.

use anyhow::{Result, bail};

use super::api::{Api, Error, Object};
use super::flags;
use crate::api::{Family, Key, Kind, Record, Snapshot, Str};

const SHORT_NAMES: [(&str, Kind); 4] = [
    ("vs", Kind::Snapshot(Family::Single)),
    ("vgs", Kind::Snapshot(Family::Group)),
    ("vsc", Kind::Content(Family::Single)),
    ("vgsc", Kind::Content(Family::Group)),
];

#[derive(Clone, Debug)]
pub struct Target {
    pub kind: Option<Kind>,
    pub name: Str,
}

impl Target {
    pub fn parse(text: &str) -> Result<Target, &'static str> {
        let Some((spelling, name)) = text.trim().split_once('/') else {
            return Ok(Target { kind: None, name: flags::name(text)? });
        };
        let resource = spelling.split('.').next().unwrap_or(spelling);
        let is_meant = |(short, kind): &(&str, Kind)| {
            [short, kind.name(), kind.plural()].iter().any(|it| it.eq_ignore_ascii_case(resource))
        };
        let (_, kind) =
            SHORT_NAMES.into_iter().find(is_meant).ok_or("write NAME, vs/NAME or vgs/NAME, and -n NAMESPACE")?;
        Ok(Target { kind: Some(kind), name: flags::name(name)? })
    }

    /// A bare name is a snapshot's or, failing that, a group's.
    pub async fn find(&self, api: &Api) -> Result<Object> {
        let key = |kind: Kind| {
            let namespace = if kind.is_namespaced() { api.namespace.clone() } else { Str::default() };
            Key { kind, namespace, name: self.name.clone() }
        };
        let first = key(self.kind.unwrap_or(Kind::Snapshot(Family::Single)));
        let error = match api.get(&first).await {
            Ok(object) => return Ok(object),
            Err(error) => error,
        };
        let group = match (&error, self.kind) {
            (Error::NotFound(_) | Error::Forbidden(_), None) => {
                Some(api.get(&key(Kind::Snapshot(Family::Group))).await)
            }
            _ => None,
        };
        match (error, group) {
            (_, Some(Ok(group))) => Ok(group),
            (Error::NotFound(_), Some(Err(Error::Forbidden(_)))) => {
                bail!("{first} not found, and you may not read volumegroupsnapshots")
            }
            (Error::NotFound(_), Some(Err(error @ Error::Unavailable(_)))) => Err(error.into()),
            (Error::NotFound(_), _) => bail!("{first} not found"),
            (error, _) => Err(error.into()),
        }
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

/// The name under which [`Target::parse`] finds a snapshot or a group again.
pub fn spelling(key: &Key) -> String {
    if key.kind == Kind::Snapshot(Family::Group) { format!("vgs/{}", key.name) } else { key.name.to_string() }
}
