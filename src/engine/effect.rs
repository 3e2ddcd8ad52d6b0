//! The I/O that the machine asks for, and its possible results.

use std::sync::Arc;

use serde_json::Value;

use crate::api::call::{Call, SecretRef, Secrets};
use crate::api::{Key, Kind};
use crate::plan::{Action, Event, Selection};

/// Matches a result to its effect. Every effect with an id must get exactly one result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RequestId(pub(super) u64);

#[derive(Debug)]
pub enum Effect {
    /// Answered by [`super::Machine::replied`].
    Request(RequestId, Request),
    /// Answered by [`super::Machine::secret_read`].
    ReadSecret(RequestId, SecretRef),
    /// Answered by [`super::Machine::call_returned`].
    Call(RequestId, Box<Call>, Arc<Secrets>),
    /// An event, to be raised when there is time.
    Event(Event),
}

#[derive(Clone, Debug)]
pub enum Request {
    Get(Key),
    List(Selection),
    /// The body of a create lacks `apiVersion` and `kind`.
    Write {
        key: Key,
        action: Action,
        body: Value,
    },
}

impl Request {
    pub fn kind(&self) -> Kind {
        match self {
            Request::Get(key) | Request::Write { key, .. } => key.kind,
            Request::List(selection) => selection.kind,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ApiError {
    /// The API server says that this very object does not exist.
    #[error("it does not exist")]
    NotFound,
    /// The object has changed since we read it or, for a create, exists already.
    #[error("it has changed meanwhile")]
    Conflict,
    /// The request is refused until someone changes RBAC, an admission policy or a CRD.
    #[error("{0}")]
    Refused(String),
    /// The outcome is unknown: the request may have taken effect.
    #[error("{0}")]
    Unavailable(String),
}
