//! The API server's own record of who asked for what.

use std::fs;

use serde_json::{Value, json};

use super::Cluster;
use crate::api::text;

/// A request that the API server has answered.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    pub user: String,
    /// `get`, `list`, `watch`, `create`, `update`, `patch` or `delete`.
    pub verb: String,
    /// The plural, such as `volumesnapshots`. Empty for discovery.
    pub resource: String,
    pub subresource: String,
    pub namespace: String,
    pub name: String,
    pub code: u16,
}

impl Request {
    pub fn is_write(&self) -> bool {
        !matches!(self.verb.as_str(), "get" | "list" | "watch")
    }

    /// False for watches, events and Leases, which are left out when the cost of a snapshot is counted.
    pub fn is_work(&self) -> bool {
        self.verb != "watch" && !matches!(self.resource.as_str(), "events" | "leases")
    }

    /// Such as `patch volumesnapshots/status`.
    pub fn action(&self) -> String {
        format!("{} {}/{}", self.verb, self.resource, self.subresource).trim_end_matches('/').to_owned()
    }
}

pub(super) fn policy() -> Value {
    json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived", "ResponseStarted"],
        "rules": [{"level": "Metadata", "userGroups": ["system:serviceaccounts"]}],
    })
}

impl Cluster {
    /// Every finished request of every [`User`](super::User), oldest first.
    ///
    /// A request is logged just after it takes effect, so wait for the last one that is expected.
    pub fn audit(&self) -> Vec<Request> {
        let log = fs::read(self.folder().join("audit.log")).unwrap_or_default();
        let lines = log.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n"));
        lines.map(|line| parse(&serde_json::from_slice(line).expect("an audit entry"))).collect()
    }
}

fn parse(entry: &Value) -> Request {
    let object = |field: &str| text(&entry["objectRef"][field]).to_owned();
    Request {
        user: text(&entry["user"]["username"]).to_owned(),
        verb: text(&entry["verb"]).to_owned(),
        resource: object("resource"),
        subresource: object("subresource"),
        namespace: object("namespace"),
        name: object("name"),
        code: serde_json::from_value(entry["responseStatus"]["code"].clone()).unwrap_or_default(),
    }
}
