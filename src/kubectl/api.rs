//! Requests to the API server, with "not there" and "not allowed" kept apart.

use std::time::Duration;

use chrono::SubsecRound;
use http::{Method, header};
use kube::client::Body;
use kube::core::Status;
use serde_json::Value;
use tokio::sync::OnceCell;

use crate::api::{Family, Key, Kind, Record, Str, Time, names};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    Refused(String),
    #[error("the cluster does not serve {} in {}: install the CRDs", .0.plural(), .0.versions().join(" or "))]
    NotServed(Kind),
    #[error("no answer from the server at {server}: {cause}")]
    Unavailable { server: String, cause: String },
}

/// An object, both whole and as `plan` reads it.
#[derive(Clone, Debug)]
pub struct Object {
    pub json: Value,
    pub record: Record,
}

pub struct Api {
    pub namespace: Str,
    client: kube::Client,
    server: String,
    timeout: Duration,
    group_version: OnceCell<Option<&'static str>>,
}

impl Api {
    pub fn new(client: kube::Client, server: String, namespace: Str, timeout: Duration) -> Api {
        Api { namespace, client, server, timeout, group_version: OnceCell::new() }
    }

    pub async fn get(&self, key: &Key) -> Result<Object, Error> {
        decode(key.kind, self.send(key.kind, Method::GET, &self.path(key).await?, None).await?)
    }

    /// An empty namespace stands for all.
    pub async fn list(&self, kind: Kind, namespace: &str) -> Result<Vec<Object>, Error> {
        let path = self.collection(kind, namespace).await?;
        items(self.send(kind, Method::GET, &path, None).await?).into_iter().map(|item| decode(kind, item)).collect()
    }

    pub async fn create(&self, key: &Key, manifest: &Value, dry_run: bool) -> Result<Object, Error> {
        let path = self.collection(key.kind, &key.namespace).await? + write_options(dry_run);
        decode(key.kind, self.send(key.kind, Method::POST, &path, Some(manifest)).await?)
    }

    pub async fn patch(&self, key: &Key, patch: &Value, dry_run: bool) -> Result<Object, Error> {
        let path = self.path(key).await? + write_options(dry_run);
        decode(key.kind, self.send(key.kind, Method::PATCH, &path, Some(patch)).await?)
    }

    /// The latest event about an object. Events only ever add to an answer, so a failure is no event.
    pub async fn last_event(&self, about: &Record) -> Option<Value> {
        let meta = about.meta();
        let namespace = if meta.key.namespace.is_empty() { "default" } else { &meta.key.namespace };
        let uid = percent_encoding::utf8_percent_encode(&meta.uid, percent_encoding::NON_ALPHANUMERIC);
        let path = format!("/api/v1/namespaces/{namespace}/events?fieldSelector=involvedObject.uid%3D{uid}");
        let events = items(self.send(meta.key.kind, Method::GET, &path, None).await.ok()?);
        events.into_iter().max_by_key(recency)
    }

    /// Whether a namespace exists and is not being deleted; `None` if that cannot be found out.
    pub async fn is_namespace_active(&self, name: &str) -> Option<bool> {
        let path = names::is_label(name).then(|| format!("/api/v1/namespaces/{name}"))?;
        match self.send(Kind::Pvc, Method::GET, &path, None).await {
            Ok(namespace) => Some(text(&namespace, "/metadata/deletionTimestamp").is_none()),
            Err(Error::NotFound(_)) => Some(false),
            Err(_) => None,
        }
    }

    /// The version to use for `kind`. Discovery is open to everyone, whereas RBAC refuses a missing kind like any other.
    pub async fn version(&self, kind: Kind) -> Result<&'static str, Error> {
        if kind.family() != Some(Family::Group) {
            return Ok("v1");
        }
        let discover = || async {
            let group = match self.send(kind, Method::GET, &format!("/apis/{}", kind.api_group()), None).await {
                Err(Error::NotServed(_) | Error::NotFound(_)) => return Ok(None),
                other => other?,
            };
            let served = group.get("versions").and_then(Value::as_array);
            let is_served =
                |version: &&str| served.into_iter().flatten().any(|it| text(it, "/version") == Some(version));
            Ok(kind.versions().iter().copied().find(is_served))
        };
        self.group_version.get_or_try_init(discover).await?.ok_or(Error::NotServed(kind))
    }

    async fn path(&self, key: &Key) -> Result<String, Error> {
        if !key.is_valid() {
            return Err(Error::NotFound(format!("{key} is not a valid name")));
        }
        Ok(format!("{}/{}", self.collection(key.kind, &key.namespace).await?, key.name))
    }

    async fn collection(&self, kind: Kind, namespace: &str) -> Result<String, Error> {
        let root = if kind.api_group().is_empty() { "api" } else { "apis" };
        let (api, plural) = (kind.api_version(self.version(kind).await?), kind.plural());
        Ok(match kind.is_namespaced() && !namespace.is_empty() {
            true => format!("/{root}/{api}/namespaces/{namespace}/{plural}"),
            false => format!("/{root}/{api}/{plural}"),
        })
    }

    async fn send(&self, kind: Kind, method: Method, path: &str, body: Option<&Value>) -> Result<Value, Error> {
        let media = if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
        let body = Body::from(body.map(Value::to_string).unwrap_or_default().into_bytes());
        let exchange = async {
            let request = http::Request::builder().method(method).uri(path).header(header::CONTENT_TYPE, media);
            let response = self.client.send(request.body(body)?).await?;
            anyhow::Ok((response.status(), response.into_body().collect_bytes().await?))
        };
        let unavailable = |cause: String| Error::Unavailable { server: self.server.clone(), cause };
        let (code, bytes) = tokio::time::timeout(self.timeout, exchange)
            .await
            .map_err(|_| unavailable(format!("timed out after {:?}", self.timeout)))?
            .map_err(|error| unavailable(error.root_cause().to_string()))?;
        if code.is_success() {
            return serde_json::from_slice(&bytes).map_err(|error| unavailable(format!("not JSON: {error}")));
        }
        let status = serde_json::from_slice::<Status>(&bytes).ok();
        let names_object = status.as_ref().and_then(|it| it.details.as_ref()).is_some_and(|it| !it.name.is_empty());
        let message = status.map(|it| it.message).filter(|it| !it.is_empty()).unwrap_or_else(|| code.to_string());
        Err(match code.as_u16() {
            401 => Error::Refused(format!("you must be logged in to the server ({message})")),
            403 => Error::Forbidden(message),
            404 if names_object => Error::NotFound(message),
            404 => Error::NotServed(kind),
            409 => Error::Conflict(message),
            408 | 429 | 500.. => unavailable(message),
            _ => Error::Refused(message),
        })
    }
}

/// When `event` was last raised, to the second.
pub fn raised_at(event: &Value) -> Option<Time> {
    let fields = ["/series/lastObservedTime", "/lastTimestamp", "/eventTime", "/metadata/creationTimestamp"];
    fields.into_iter().find_map(|field| text(event, field)?.parse::<Time>().ok()).map(|time| time.trunc_subsecs(0))
}

/// Orders events. A Warning can be stored ahead of Normal events that were raised before it, so it wins a tie.
fn recency(event: &Value) -> (Option<Time>, bool, Option<u64>) {
    let version = text(event, "/metadata/resourceVersion").and_then(|version| version.parse().ok());
    (raised_at(event), text(event, "/type") == Some("Warning"), version)
}

/// The string at a JSON pointer.
pub fn text<'a>(object: &'a Value, pointer: &str) -> Option<&'a str> {
    object.pointer(pointer)?.as_str()
}

impl Object {
    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.json.pointer("/metadata/annotations")?.get(key)?.as_str()
    }
}

fn write_options(dry_run: bool) -> &'static str {
    if dry_run { "?fieldManager=kubectl-volumesnapshot&dryRun=All" } else { "?fieldManager=kubectl-volumesnapshot" }
}

fn items(mut list: Value) -> Vec<Value> {
    match list.get_mut("items").map(Value::take) {
        Some(Value::Array(items)) => items,
        _ => Vec::new(),
    }
}

fn decode(kind: Kind, mut json: Value) -> Result<Object, Error> {
    let mut readable = json.clone();
    if let Some(Value::Object(metadata)) = readable.get_mut("metadata") {
        // The reply to a dry run was never stored.
        metadata.entry("resourceVersion").or_insert("0".into());
    }
    let record = Record::decode(kind, &readable.to_string());
    let record = record.map_err(|error| Error::Refused(format!("the server's {kind} cannot be read: {error}")))?;
    if let Some(Value::Object(metadata)) = json.get_mut("metadata") {
        metadata.remove("managedFields");
    }
    Ok(Object { json, record })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_warning_is_not_hidden_by_an_earlier_event_that_was_stored_later() {
        let event = |kind: &str, second: u32, version: &str| {
            let time = format!("2026-01-01T00:00:0{second}Z");
            recency(&json!({"type": kind, "lastTimestamp": time, "metadata": {"resourceVersion": version}}))
        };
        let warning = event("Warning", 5, "10");
        assert!(event("Normal", 4, "11") < warning && event("Normal", 5, "11") < warning);
        assert!(warning < event("Normal", 6, "11") && warning < event("Warning", 5, "11"));
    }
}
