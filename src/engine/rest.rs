//! Sends the machine's requests to the API server, and sorts what comes back.

use http::header::CONTENT_TYPE;
use http::{Method, StatusCode};
use k8s_openapi::api::core::v1::Secret;
use kube::Client;
use kube::client::Body;
use kube::core::Status;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::{ApiError, Request};
use crate::api::call::{SecretRef, Secrets};
use crate::api::{Key, Kind};
use crate::cache::split::Objects;
use crate::cache::whole;
use crate::plan::{Action, Role, Selection};

const JSON: &str = "application/json";
const MERGE_PATCH: &str = "application/merge-patch+json";
/// We write no unknown field, so the API server is spared looking for one.
const WRITE_OPTIONS: &str = "?fieldManager=snapwarden&fieldValidation=Ignore";

/// Gives the object as JSON. `version` is the API version of the request's kind.
pub(super) async fn send(client: &Client, request: Request, version: &str, role: Role) -> Result<String, ApiError> {
    let (key, mut action, mut body) = match request {
        Request::Get(key) => (key, None, Value::Null),
        Request::Write { key, action, body } => (key, Some(action), body),
        Request::List(selection) => return list(client, selection, version).await,
    };
    if !key.is_valid() {
        return Err(ApiError::Refused(format!("{key} is not a valid name")));
    }
    // The controller may not patch a PVC. It plans a patch only for one that was too large to keep whole.
    if (role, key.kind, action) == (Role::Controller, Kind::Pvc, Some(Action::Patch)) {
        (action, body) = (Some(Action::Replace), as_update(client, &key, &body).await?);
    }
    let (all, name) = (collection(&key, version), &key.name);
    let (method, path, media) = match action {
        None => (Method::GET, format!("{all}/{name}"), JSON),
        Some(Action::Create) => (Method::POST, format!("{all}{WRITE_OPTIONS}"), JSON),
        Some(Action::Patch) => (Method::PATCH, format!("{all}/{name}{WRITE_OPTIONS}"), MERGE_PATCH),
        Some(Action::PatchStatus) => (Method::PATCH, format!("{all}/{name}/status{WRITE_OPTIONS}"), MERGE_PATCH),
        Some(Action::Replace) => (Method::PUT, format!("{all}/{name}{WRITE_OPTIONS}"), JSON),
        Some(Action::Delete) => (Method::DELETE, format!("{all}/{name}"), JSON),
    };
    if let (Some(Action::Create | Action::Replace), Value::Object(object)) = (action, &mut body) {
        object.insert("apiVersion".into(), key.kind.api_version(version).into());
        object.insert("kind".into(), key.kind.name().into());
    }
    exchange(client, method, &path, media, action.map(|_| body.to_string()).unwrap_or_default(), name).await
}

async fn list(client: &Client, selection: Selection, version: &str) -> Result<String, ApiError> {
    let Selection { kind, namespace, labels } = selection;
    let all = collection(&Key { kind, namespace, name: "".into() }, version);
    let path = format!("{all}?labelSelector={}", utf8_percent_encode(&labels, NON_ALPHANUMERIC));
    let mut items = Objects::of_list(open(client, Method::GET, &path, JSON, String::new(), "").await?);
    let mut trimmed = Vec::new();
    while let Some(item) = items.next().await.map_err(unavailable)? {
        trimmed.push(whole::trim(item));
    }
    // A list that was cut short would leave PVCs out of a group.
    serde_json::from_slice::<Value>(items.envelope()).map_err(unavailable)?;
    Ok(format!(r#"{{"items":[{}]}}"#, trimmed.join(",")))
}

/// Reads a PVC and gives it the finalizers of `patch`, provided that it is the version that the patch was planned on.
async fn as_update(client: &Client, key: &Key, patch: &Value) -> Result<Value, ApiError> {
    // A list, because the controller's role need not have `get` on PVCs.
    let path = format!("{}?fieldSelector=metadata.name%3D{}", collection(key, "v1"), key.name);
    let list = exchange(client, Method::GET, &path, JSON, String::new(), "").await?;
    let mut list: Value = serde_json::from_str(&list).map_err(unavailable)?;
    let mut claim = list.pointer_mut("/items/0").map(Value::take).ok_or(ApiError::Conflict)?;
    let planned = &patch["metadata"];
    let metadata = claim.get_mut("metadata").and_then(Value::as_object_mut);
    let metadata = metadata.filter(|it| ["uid", "resourceVersion"].iter().all(|&key| it.get(key) == planned.get(key)));
    let metadata = metadata.ok_or(ApiError::Conflict)?;
    metadata.remove("managedFields");
    metadata.insert("finalizers".into(), planned["finalizers"].clone());
    Ok(claim)
}

/// The plan has checked that `secret` is a valid name.
pub(super) async fn read_secret(client: &Client, secret: &SecretRef) -> Result<Secrets, ApiError> {
    let path = format!("/api/v1/namespaces/{}/secrets/{}", secret.namespace, secret.name);
    let json = exchange(client, Method::GET, &path, JSON, String::new(), &secret.name).await?;
    // A decoder's error may quote its input.
    let secret: Secret =
        serde_json::from_str(&json).map_err(|_| ApiError::Unavailable("the reply is not a Secret".into()))?;
    let entries = secret.data.into_iter().flatten().map(|(key, value)| match String::from_utf8(value.0) {
        Ok(text) => Ok((key, text.into())),
        Err(_) => Err(ApiError::Refused(format!("the value of key {key:?} is not UTF-8 text, which CSI requires"))),
    });
    entries.collect()
}

pub(super) async fn create_event(client: &Client, namespace: &str, event: String) -> Result<(), ApiError> {
    let path = format!("/api/v1/namespaces/{namespace}/events{WRITE_OPTIONS}");
    exchange(client, Method::POST, &path, JSON, event, "").await.map(drop)
}

pub(super) async fn patch_event(client: &Client, namespace: &str, name: &str, patch: String) -> Result<(), ApiError> {
    let path = format!("/api/v1/namespaces/{namespace}/events/{name}{WRITE_OPTIONS}");
    exchange(client, Method::PATCH, &path, MERGE_PATCH, patch, name).await.map(drop)
}

fn collection(key: &Key, version: &str) -> String {
    let root = if key.kind.api_group().is_empty() { "api" } else { "apis" };
    let (api, plural) = (key.kind.api_version(version), key.kind.plural());
    match key.kind.is_namespaced() {
        true => format!("/{root}/{api}/namespaces/{}/{plural}", key.namespace),
        false => format!("/{root}/{api}/{plural}"),
    }
}

async fn exchange(
    client: &Client,
    method: Method,
    path: &str,
    media: &str,
    body: String,
    name: &str,
) -> Result<String, ApiError> {
    let body = open(client, method, path, media, body, name).await?;
    String::from_utf8(body.collect_bytes().await.map_err(unavailable)?.into()).map_err(unavailable)
}

fn unavailable(error: impl ToString) -> ApiError {
    ApiError::Unavailable(error.to_string())
}

/// Sends a request, and gives the body of a successful response unread.
async fn open(
    client: &Client,
    method: Method,
    path: &str,
    media: &str,
    body: String,
    name: &str,
) -> Result<Body, ApiError> {
    let body = Body::from(body.into_bytes());
    let request = http::Request::builder().method(method).uri(path).header(CONTENT_TYPE, media).body(body);
    let response = client.send(request.map_err(unavailable)?).await.map_err(unavailable)?;
    let code = response.status();
    if code.is_success() {
        return Ok(response.into_body());
    }
    let bytes = response.into_body().collect_bytes().await.map_err(unavailable)?;
    Err(classify(code, serde_json::from_slice(&bytes).ok(), name))
}

fn classify(code: StatusCode, status: Option<Status>, name: &str) -> ApiError {
    // A missing CRD, or a proxy on the way, answers 404 too. That is no evidence about the object.
    let is_about_it =
        status.as_ref().and_then(|status| status.details.as_ref()).is_some_and(|about| about.name == name);
    let message =
        status.map(|status| status.message).filter(|text| !text.is_empty()).unwrap_or_else(|| code.to_string());
    match code.as_u16() {
        404 if is_about_it => ApiError::NotFound,
        409 => ApiError::Conflict,
        401 | 408 | 429 => ApiError::Unavailable(message),
        400..500 => ApiError::Refused(message),
        _ => ApiError::Unavailable(message),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_404_about_the_object_says_that_it_is_gone() {
        let about =
            |name: &str| serde_json::from_value(serde_json::json!({"code": 404, "details": {"name": name}})).ok();
        assert_eq!(classify(StatusCode::NOT_FOUND, about("snap"), "snap"), ApiError::NotFound);
        for status in [about("its-namespace"), None] {
            assert_eq!(classify(StatusCode::NOT_FOUND, status, "snap"), ApiError::Refused("404 Not Found".into()));
        }
    }
}
