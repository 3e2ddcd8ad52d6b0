//! One version of an object. The checks read it as JSON, so they share no decoding with the code that they judge.

use std::rc::Rc;

use serde_json::Value;
use snapwarden_model::family::Names;
use snapwarden_model::{Family, Key, Kind, keys};

#[derive(Debug)]
pub struct Object {
    pub key: Key,
    pub value: Value,
    pub text: Box<str>,
}

/// A string field, or `""` if it is absent.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A list field, which is empty if it is absent.
pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

impl Object {
    pub fn new(key: &Key, value: Value) -> Rc<Object> {
        let text = serde_json::to_string(&value).unwrap().into();
        Rc::new(Object { key: key.clone(), value, text })
    }

    pub fn meta(&self, field: &str) -> &Value {
        &self.value["metadata"][field]
    }

    pub fn spec(&self, field: &str) -> &Value {
        &self.value["spec"][field]
    }

    pub fn status(&self, field: &str) -> &Value {
        &self.value["status"][field]
    }

    pub fn uid(&self) -> &str {
        text(self.meta("uid"))
    }

    /// The API server's version when it was made, which its uid holds.
    pub fn created_at(&self) -> u64 {
        self.uid().trim_matches(['u', 'x']).parse().unwrap()
    }

    pub fn is_older_than(&self, other: &Object) -> bool {
        self.created_at() < other.created_at()
    }

    pub fn is_terminating(&self) -> bool {
        !self.meta("deletionTimestamp").is_null()
    }

    pub fn finalizers(&self) -> impl Iterator<Item = &str> {
        list(self.meta("finalizers")).iter().map(text)
    }

    pub fn has_finalizer(&self, name: &str) -> bool {
        self.finalizers().any(|each| each == name)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.meta("annotations")[key].as_str()
    }

    /// The uid of its owner.
    pub fn owner(&self) -> Option<&str> {
        self.meta("ownerReferences")[0]["uid"].as_str()
    }

    pub fn is_ready(&self) -> bool {
        *self.status("readyToUse") == true
    }

    pub fn error(&self) -> Option<&str> {
        self.status("error")["message"].as_str()
    }

    pub fn family(&self) -> Family {
        self.key.kind.family().unwrap_or(Family::Single)
    }

    pub fn names(&self) -> &'static Names {
        self.family().names()
    }
}

/// The methods for contents.
impl Object {
    pub fn is_content(&self) -> bool {
        matches!(self.key.kind, Kind::Content(_))
    }

    pub fn has_our_finalizer(&self) -> bool {
        self.has_finalizer(self.names().content_finalizer)
    }

    pub fn is_retained(&self) -> bool {
        self.spec("deletionPolicy") == "Retain"
    }

    pub fn is_abandoned(&self) -> bool {
        self.annotation(keys::ABANDON) == Some("true")
    }

    pub fn is_being_created(&self) -> bool {
        self.annotation(self.names().being_created).is_some()
    }

    pub fn is_being_deleted(&self) -> bool {
        self.annotation(self.names().being_deleted).is_some()
    }

    /// Whether it asks for its snapshot to be deleted from the storage.
    pub fn asks_for_deletion(&self) -> bool {
        self.is_terminating() && !self.is_retained() && (self.is_being_deleted() || self.snapshot_uid().is_none())
    }

    pub fn snapshot_key(&self) -> Key {
        let reference = self.spec(self.names().reference_field);
        Key::snapshot(self.family(), text(&reference["namespace"]), text(&reference["name"]))
    }

    pub fn snapshot_uid(&self) -> Option<&str> {
        self.spec(self.names().reference_field)["uid"].as_str()
    }

    pub fn imported_handle(&self) -> Option<&str> {
        let source = self.spec("source");
        source["snapshotHandle"].as_str().or(source["groupSnapshotHandles"]["volumeGroupSnapshotHandle"].as_str())
    }

    pub fn handle(&self) -> Option<&str> {
        self.status(self.names().handle_field).as_str().or_else(|| self.imported_handle())
    }

    /// Its handle and, if the driver has answered with another spelling, that one.
    pub fn spellings(&self) -> impl Iterator<Item = &str> {
        self.handle().into_iter().chain(self.annotation(keys::DRIVER_HANDLE))
    }

    pub fn is_cut_from(&self, volume: &str) -> bool {
        let source = self.spec("source");
        source["volumeHandle"] == volume || list(&source["volumeHandles"]).iter().any(|each| each == volume)
    }

    /// Whether the JSON in one of our annotations holds a request with this name.
    pub fn records(&self, annotation: &str, name: &str) -> bool {
        self.annotation(annotation).is_some_and(|json| json.contains(&format!("\"name\":\"{name}\"")))
    }
}
