//! The plugins' requests to the API server. Each has a time limit, and returns objects that are already decoded.

use std::borrow::Cow;
use std::time::Duration;

use futures::{Stream, StreamExt};
use http::Method;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ApiResource, AttachParams, AttachedProcess, DynamicObject, GroupVersionKind, ListParams};
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event, watcher};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
pub use snapwarden_client::rest::Error;
use snapwarden_client::rest::{self, Resource};
use snapwarden_model::call::SecretRef;
use snapwarden_model::selector::Labels;
use snapwarden_model::{Family, Key, Kind, Meta, Record, Str, Time, names, time};
use snapwarden_plan::{Action, Write};
use tokio::sync::OnceCell;

/// As in kubectl.
const PAGE_SIZE: u32 = 500;

/// An object, both whole and as `plan` reads it.
#[derive(Clone, Debug)]
pub struct Object {
    pub json: Value,
    pub record: Record,
    /// When it was last written, according to the managed fields, which `json` has only for a PVC.
    pub written: Option<Time>,
}

pub struct Page {
    pub objects: Vec<Object>,
    /// The token for the next page, if there is one.
    pub next: Option<String>,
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
        decode(key.kind, self.json(self.resource_of(key).await?.get(&key.name)).await?)
    }

    /// `None` if there is no such object.
    pub async fn find(&self, key: &Key) -> Result<Option<Object>, Error> {
        match self.get(key).await {
            Err(Error::NotFound(_)) => Ok(None),
            found => found.map(Some),
        }
    }

    /// An empty namespace stands for all.
    pub async fn list(&self, kind: Kind, namespace: &str) -> Result<Vec<Object>, Error> {
        self.list_matching(kind, namespace, "").await
    }

    /// `labels` is a label selector, and may be empty.
    pub async fn list_matching(&self, kind: Kind, namespace: &str, labels: &str) -> Result<Vec<Object>, Error> {
        let mut all = self.page(kind, namespace, labels, None).await?;
        while let Some(next) = all.next {
            let page = self.page(kind, namespace, labels, Some(next)).await?;
            all.objects.extend(page.objects);
            all.next = page.next;
        }
        Ok(all.objects)
    }

    /// Lists a kind page by page, so that only what `each` keeps stays in memory. An empty namespace stands for all.
    pub async fn for_each_object(
        &self,
        kind: Kind,
        namespace: &str,
        mut each: impl FnMut(Object),
    ) -> Result<(), Error> {
        let mut from: Option<String> = None;
        loop {
            let page: Page = self.page(kind, namespace, "", from).await?;
            page.objects.into_iter().for_each(&mut each);
            from = page.next;
            if from.is_none() {
                return Ok(());
            }
        }
    }

    /// The first page of a list, or the one that an earlier page's `next` names.
    pub async fn page(&self, kind: Kind, namespace: &str, labels: &str, from: Option<String>) -> Result<Page, Error> {
        let resource = Resource::of(&self.client, kind, self.version(kind).await?, namespace);
        let label_selector = Some(labels.to_owned()).filter(|labels| !labels.is_empty());
        let params =
            ListParams { label_selector, limit: Some(PAGE_SIZE), continue_token: from, ..ListParams::default() };
        let mut list = self.json(async { rest::read(resource.list(&params).await?).await }).await?;
        Ok(Page {
            next: next_page(&list),
            objects: take_items(&mut list).into_iter().map(|item| decode(kind, item)).collect::<Result<_, _>>()?,
        })
    }

    pub async fn create(&self, key: &Key, manifest: &Value, dry_run: bool) -> Result<Object, Error> {
        decode(key.kind, self.write(Method::POST, key, manifest, dry_run).await?)
    }

    pub async fn patch(&self, key: &Key, patch: &Value, dry_run: bool) -> Result<Object, Error> {
        decode(key.kind, self.write(Method::PATCH, key, patch, dry_run).await?)
    }

    /// Deletes this very object, and not a later one of the same name.
    pub async fn delete(&self, meta: &Meta, dry_run: bool) -> Result<(), Error> {
        self.delete_if(meta, json!({"uid": meta.uid}), dry_run).await
    }

    /// Deletes an object only if it is still as it was read.
    pub async fn delete_unchanged(&self, meta: &Meta, dry_run: bool) -> Result<(), Error> {
        self.delete_if(meta, json!({"uid": meta.uid, "resourceVersion": meta.version.to_string()}), dry_run).await
    }

    async fn delete_if(&self, meta: &Meta, preconditions: Value, dry_run: bool) -> Result<(), Error> {
        // The API server ignores the query of a DELETE that has a body.
        let options = json!({"preconditions": preconditions, "dryRun": dry_run.then_some(["All"])});
        self.write(Method::DELETE, &meta.key, &options, dry_run).await.map(drop)
    }

    /// Sends a write that `plan` has built.
    pub async fn send(&self, write: &Write, dry_run: bool) -> Result<Value, Error> {
        let (key, mut body): (&Key, Value) = (&write.key, write.body.clone());
        let method: Method = match write.action {
            Action::Create => Method::POST,
            Action::Patch => Method::PATCH,
            Action::Delete => Method::DELETE,
            _ => return Err(Error::Refused(format!("cannot {}", write.purpose))),
        };
        if write.action == Action::Create {
            body["apiVersion"] = key.kind.api_version(self.version(key.kind).await?).into();
            body["kind"] = key.kind.name().into();
        } else if write.action == Action::Delete && dry_run {
            body["dryRun"] = json!(["All"]);
        }
        self.write(method, key, &body, dry_run).await
    }

    /// Starts a command in a pod. The time limit is only for connecting.
    pub async fn exec(&self, pod: &Key, command: &[String], params: &AttachParams) -> Result<AttachedProcess, Error> {
        let pods: kube::Api<Pod> = kube::Api::namespaced(self.client.clone(), &pod.namespace);
        match tokio::time::timeout(self.timeout, pods.exec(&pod.name, command, params)).await {
            Ok(Ok(process)) => Ok(process),
            Ok(Err(kube::Error::Api(status))) => Err(Error::of(status.code, *status, Some(&pod.name))),
            Ok(Err(error)) => Err(Error::Unavailable(format!("cannot connect to {pod}: {error}"))),
            Err(_) => Err(Error::Unavailable(format!("cannot connect to {pod}: timed out after {:?}", self.timeout))),
        }
    }

    /// The events about an object, the oldest first.
    pub async fn events(&self, about: &Record) -> Result<Vec<Value>, Error> {
        self.events_about(about.meta()).await
    }

    pub async fn events_about(&self, meta: &Meta) -> Result<Vec<Value>, Error> {
        self.events_matching(&meta.key.namespace, &format!("involvedObject.uid={}", meta.uid)).await
    }

    /// Likewise for all objects of a kind in a namespace.
    pub async fn events_of_kind(&self, kind: Kind, namespace: &str) -> Result<Vec<Value>, Error> {
        self.events_matching(namespace, &format!("involvedObject.kind={}", kind.name())).await
    }

    async fn events_matching(&self, namespace: &str, fields: &str) -> Result<Vec<Value>, Error> {
        // Kubernetes keeps the events of cluster-scoped objects in this namespace.
        let namespace = if namespace.is_empty() { "default" } else { namespace };
        let (mut events, params) = (Vec::new(), ListParams::default().fields(fields));
        self.for_each("v1", "events", namespace, params, |event| events.push(event)).await?;
        events.sort_by_key(recency);
        Ok(events)
    }

    /// The latest event about an object. Events only add detail to an answer, so a failure counts as no event.
    pub async fn last_event(&self, about: &Record) -> Option<Value> {
        self.events(about).await.ok()?.pop()
    }

    /// Lists and then watches a kind. After an error, the stream backs off and goes on.
    pub async fn watch(
        &self,
        kind: Kind,
        namespace: &str,
    ) -> Result<impl Stream<Item = Result<Event<Object>, Error>> + use<>, Error> {
        let gvk = GroupVersionKind::gvk(kind.api_group(), self.version(kind).await?, kind.name());
        let resource = ApiResource::from_gvk_with_plural(&gvk, kind.plural());
        let objects: kube::Api<DynamicObject> = match namespace {
            "" => kube::Api::all_with(self.client.clone(), &resource),
            namespace => kube::Api::namespaced_with(self.client.clone(), namespace, &resource),
        };
        let read = move |object: DynamicObject| decode(kind, json!(object));
        Ok(watcher(objects, watcher::Config::default()).default_backoff().map(move |event| {
            Ok(match event.map_err(watch_error)? {
                Event::Init => Event::Init,
                Event::InitDone => Event::InitDone,
                Event::InitApply(object) => Event::InitApply(read(object)?),
                Event::Apply(object) => Event::Apply(read(object)?),
                Event::Delete(object) => Event::Delete(read(object)?),
            })
        }))
    }

    /// Whether a namespace exists and is not being deleted; `None` if that cannot be found out.
    pub async fn is_namespace_active(&self, name: &str) -> Option<bool> {
        let namespaces = names::is_label(name).then(|| Resource::named(&self.client, "v1", "namespaces", ""))?;
        match self.json(namespaces.get(name)).await {
            Ok(namespace) => Some(text(&namespace, "/metadata/deletionTimestamp").is_none()),
            Err(Error::NotFound(_)) => Some(false),
            Err(_) => None,
        }
    }

    /// An object of a kind that has no record, or a page of discovery; `None` if there is none.
    pub async fn get_at<T: DeserializeOwned>(&self, collection: &str, name: &str) -> Result<Option<T>, Error> {
        match self.json(Resource::at(&self.client, collection.into()).get(name)).await {
            Err(Error::NotServed(_) | Error::NotFound(_)) => Ok(None),
            other => typed(other?).map(Some),
        }
    }

    /// Lists a kind that has no record, one page at a time. An empty namespace stands for all.
    pub async fn for_each<T: DeserializeOwned>(
        &self,
        api_version: &str,
        plural: &str,
        namespace: &str,
        params: ListParams,
        mut each: impl FnMut(T),
    ) -> Result<(), Error> {
        let (resource, mut params) =
            (Resource::named(&self.client, api_version, plural, namespace), params.limit(PAGE_SIZE));
        loop {
            let mut list = self.json(async { rest::read(resource.list(&params).await?).await }).await?;
            take_items(&mut list).into_iter().try_for_each(|item| typed(item).map(&mut each))?;
            let Some(next) = next_page(&list) else { return Ok(()) };
            params.continue_token = Some(next);
        }
    }

    /// Lists one object of a kind in `version`, which makes the API server convert it if it is stored in another.
    pub async fn list_one(&self, kind: Kind, version: &str) -> Result<(), Error> {
        let (resource, params) = (Resource::of(&self.client, kind, version, ""), ListParams::default().limit(1));
        self.json(async { rest::read(resource.list(&params).await?).await }).await.map(drop)
    }

    /// The caller has checked that its names are valid.
    pub async fn secret_exists(&self, secret: &SecretRef) -> Result<bool, Error> {
        let secrets = Resource::named(&self.client, "v1", "secrets", &secret.namespace);
        match self.json(secrets.get_metadata(&secret.name)).await {
            Err(Error::NotFound(_)) => Ok(false),
            other => other.map(|_| true),
        }
    }

    /// The version to use for `kind`. Discovery is open to everyone, whereas RBAC refuses a missing kind like any other.
    pub async fn version(&self, kind: Kind) -> Result<&'static str, Error> {
        if kind.family() != Some(Family::Group) {
            return Ok("v1");
        }
        let discover = || async {
            let group = match self.json(Resource::at(&self.client, "/apis".into()).get(kind.api_group())).await {
                Err(Error::NotServed(_) | Error::NotFound(_)) => return Ok(None),
                other => other?,
            };
            let served = group.get("versions").and_then(Value::as_array);
            let is_served =
                |version: &&str| served.into_iter().flatten().any(|it| text(it, "/version") == Some(version));
            Ok(kind.versions().iter().copied().find(is_served))
        };
        self.group_version.get_or_try_init(discover).await?.ok_or_else(|| {
            let (plural, versions) = (kind.plural(), kind.versions().join(" or "));
            Error::NotServed(format!("the cluster does not serve {plural} in {versions}: install the CRDs"))
        })
    }

    async fn resource_of(&self, key: &Key) -> Result<Resource<'_>, Error> {
        if !key.is_valid() {
            return Err(Error::NotFound(format!("{key} is not a valid name")));
        }
        Ok(Resource::of(&self.client, key.kind, self.version(key.kind).await?, &key.namespace))
    }

    async fn write(&self, method: Method, key: &Key, body: &Value, dry_run: bool) -> Result<Value, Error> {
        let query = format!("fieldManager=kubectl-volumesnapshot{}", if dry_run { "&dryRun=All" } else { "" });
        let target = if method == Method::POST { "" } else { &key.name };
        self.json(self.resource_of(key).await?.write(method, target, &query, body.to_string())).await
    }

    /// Runs a request within the time limit. Every failure that may pass by itself becomes [`Error::Unavailable`].
    async fn json(&self, request: impl Future<Output = Result<String, Error>>) -> Result<Value, Error> {
        let unavailable = |cause| Error::Unavailable(format!("no answer from the server at {}: {cause}", self.server));
        match tokio::time::timeout(self.timeout, request).await {
            Ok(Ok(json)) => serde_json::from_str(&json).map_err(|error| unavailable(format!("not JSON: {error}"))),
            Ok(Err(Error::Unavailable(cause) | Error::TooManyRequests(cause))) => Err(unavailable(cause)),
            Ok(Err(error)) => Err(error),
            Err(_) => Err(unavailable(format!("timed out after {:?}", self.timeout))),
        }
    }
}

fn next_page(list: &Value) -> Option<String> {
    text(list, "/metadata/continue").filter(|token| !token.is_empty()).map(String::from)
}

fn typed<T: DeserializeOwned>(json: Value) -> Result<T, Error> {
    serde_json::from_value(json).map_err(|error| Error::Refused(format!("the server's reply cannot be read: {error}")))
}

fn watch_error(error: watcher::Error) -> Error {
    use watcher::Error::{InitialListFailed, WatchError, WatchStartFailed};
    match error {
        InitialListFailed(kube::Error::Api(status))
        | WatchStartFailed(kube::Error::Api(status))
        | WatchError(status) => Error::of(status.code, *status, None),
        error => Error::unavailable(error),
    }
}

fn take_items(list: &mut Value) -> Vec<Value> {
    if let Some(Value::Array(items)) = list.get_mut("items").map(Value::take) { items } else { Vec::new() }
}

/// When `event` was last raised, to the second.
pub fn raised_at(event: &Value) -> Option<Time> {
    let fields = ["/series/lastObservedTime", "/lastTimestamp", "/eventTime", "/metadata/creationTimestamp"];
    fields.into_iter().find_map(|field| text(event, field)?.parse::<Time>().ok()).map(time::whole_seconds)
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
    pub fn labels(&self) -> Labels {
        let labels = self.json.pointer("/metadata/labels").and_then(Value::as_object).into_iter().flatten();
        labels.filter_map(|(key, value)| Some((key.as_str().into(), value.as_str()?.into()))).collect()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.json.pointer("/metadata/annotations")?.get(key)?.as_str()
    }
}

/// kubectl does not print them either.
pub fn drop_managed_fields(object: &mut Value) {
    if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
        metadata.remove("managedFields");
    }
}

pub fn decode(kind: Kind, mut json: Value) -> Result<Object, Error> {
    let mut readable: Cow<Value> = Cow::Borrowed(&json);
    // The reply to a dry run was never stored.
    if json["metadata"].as_object().is_some_and(|metadata| !metadata.contains_key("resourceVersion")) {
        readable.to_mut()["metadata"]["resourceVersion"] = "0".into();
    }
    let record = Record::decode(kind, &readable.to_string());
    let record = record.map_err(|error| Error::Refused(format!("the server's {kind} cannot be read: {error}")))?;
    let managers = json["metadata"]["managedFields"].as_array().into_iter().flatten();
    let written = managers.filter_map(|manager| text(manager, "/time")?.parse().ok()).max();
    // A rollback's preview asks who manages a PVC.
    if kind != Kind::Pvc {
        drop_managed_fields(&mut json);
    }
    Ok(Object { json, record, written })
}

#[cfg(test)]
mod tests {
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
