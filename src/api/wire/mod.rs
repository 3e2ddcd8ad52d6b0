//! The six snapshot kinds, field for field as the API server stores them.

pub mod group;
pub mod single;

use serde::{Deserialize, Serialize};

use super::{Parameters, Str, Time};

/// What becomes of the data when a snapshot is deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Policy {
    Delete,
    Retain,
}

/// The last thing that went wrong.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StatusError {
    pub message: Option<Str>,
    pub time: Option<Time>,
}

/// The fields of a class, which are the same in both families.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClassFields {
    pub driver: Str,
    pub deletion_policy: Policy,
    pub parameters: Option<Parameters>,
}
