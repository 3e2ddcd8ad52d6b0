//! One VolumeGroupSnapshotContent from one version to another.
//!
//! `v1` and `v1beta2` have the same fields. `v1beta1` has only two handles for each member, so there the whole list
//! is stored in an annotation. The conversion works on JSON, which keeps every field that we do not know.

#[cfg(test)]
mod tests;

use std::collections::{HashMap, VecDeque};

use serde::Deserialize;
use serde_json::{Map, Value};
use snapwarden_model::wire::group::{INFO_LIST, MemberInfo, PAIR_LIST};
use snapwarden_model::{Family, Kind};

const KIND: Kind = Kind::Content(Family::Group);
/// On a `v1beta1` content: its members as the later versions have them, in JSON.
const SAVED_LIST: &str = "groupsnapshot.storage.kubernetes.io/volume-snapshot-info-list";
const HANDLES: [&str; 2] = ["volumeHandle", "snapshotHandle"];

pub type Object = Map<String, Value>;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("cannot convert the kind {0:?}, only {KIND}")]
    Kind(String),
    #[error("cannot convert from {from:?} to {to:?}")]
    Versions { from: String, to: String },
    #[error("status.{0} is not a list of objects")]
    List(&'static str),
    #[error("metadata or metadata.annotations is not an object")]
    Metadata,
}

#[derive(PartialEq)]
enum Members {
    Pairs,
    Infos,
}

/// `to` is a whole `apiVersion`.
pub fn convert(mut object: Object, to: &str) -> Result<Object, Error> {
    let text = |field| object.get(field).and_then(Value::as_str).unwrap_or_default();
    let (kind, from) = (text("kind"), text("apiVersion"));
    if kind != KIND.name() {
        return Err(Error::Kind(kind.into()));
    }
    match (members_in(from), members_in(to)) {
        (Some(Members::Infos), Some(Members::Pairs)) => to_pairs(&mut object)?,
        (Some(Members::Pairs), Some(Members::Infos)) => to_infos(&mut object)?,
        (Some(Members::Infos), Some(Members::Infos)) if from != to => {}
        _ => return Err(Error::Versions { from: from.into(), to: to.into() }),
    }
    object.insert("apiVersion".into(), to.into());
    Ok(object)
}

fn members_in(api_version: &str) -> Option<Members> {
    match api_version.strip_prefix(KIND.api_group())? {
        "/v1beta1" => Some(Members::Pairs),
        "/v1beta2" | "/v1" => Some(Members::Infos),
        _ => None,
    }
}

fn to_pairs(object: &mut Object) -> Result<(), Error> {
    take_saved_list(object);
    let Some(infos) = take_list(object, INFO_LIST)? else { return Ok(()) };
    let pairs: Vec<Object> = infos.iter().map(pair_of).collect();
    // Without this test, an object that was written as `v1beta1` would read back with an annotation that it never had.
    if pairs != infos {
        let annotations = child(object, "metadata").and_then(|metadata| child(metadata, "annotations"));
        annotations.ok_or(Error::Metadata)?.insert(SAVED_LIST.into(), Value::from(infos).to_string().into());
    }
    put_list(object, PAIR_LIST, pairs);
    Ok(())
}

/// The pairs say which members there are, since a `v1beta1` client may have edited them. The annotation only adds
/// the details of the pairs that it knows, and one that cannot be read adds nothing.
fn to_infos(object: &mut Object) -> Result<(), Error> {
    let saved = take_saved_list(object).and_then(|json| serde_json::from_str::<Vec<Object>>(json.as_str()?).ok());
    let Some(pairs) = take_list(object, PAIR_LIST)? else { return Ok(()) };
    let mut details = HashMap::<Object, VecDeque<Object>>::new();
    // The API server does not validate what we return, so an annotation must not bring in a value of the wrong type.
    for info in saved.into_iter().flatten().filter(|info| MemberInfo::deserialize(info).is_ok()) {
        details.entry(pair_of(&info)).or_default().push_back(info);
    }
    let infos = pairs.into_iter().map(|pair| details.get_mut(&pair).and_then(VecDeque::pop_front).unwrap_or(pair));
    put_list(object, INFO_LIST, infos.collect());
    Ok(())
}

fn pair_of(info: &Object) -> Object {
    HANDLES.into_iter().filter_map(|field| Some((field.into(), info.get(field)?.clone()))).collect()
}

fn take_list(object: &mut Object, field: &'static str) -> Result<Option<Vec<Object>>, Error> {
    let list = object.get_mut("status").and_then(Value::as_object_mut).and_then(|status| status.remove(field));
    serde_json::from_value(list.unwrap_or_default()).map_err(|_| Error::List(field))
}

fn put_list(object: &mut Object, field: &str, list: Vec<Object>) {
    if let Some(status) = child(object, "status") {
        status.insert(field.into(), list.into());
    }
}

fn take_saved_list(object: &mut Object) -> Option<Value> {
    let metadata = object.get_mut("metadata")?.as_object_mut()?;
    let annotations = metadata.get_mut("annotations")?.as_object_mut()?;
    let saved = annotations.remove(SAVED_LIST)?;
    if annotations.is_empty() {
        metadata.remove("annotations");
    }
    Some(saved)
}

/// The object in a field, which is made if the field is absent or null.
fn child<'a>(parent: &'a mut Object, field: &str) -> Option<&'a mut Object> {
    let value = parent.entry(field).or_insert(Value::Null);
    if value.is_null() {
        *value = Object::new().into();
    }
    value.as_object_mut()
}
