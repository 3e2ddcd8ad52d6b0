//! Lists and watches kinds, retries for ever, and reports what it sees as [`WatchEvent`]s.
//!
//! kube's `watcher` does not fit: it holds a whole page of a list in memory, and does not list again when the request for
//! a watch gets a 410.

mod while_listing;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::future::select_all;
use kube::Client;
use kube::api::{ListParams, WatchParams};
use kube::client::Body;
use kube::core::Status;
use serde::Deserialize;
use serde_json::value::RawValue;
use snapwarden_cache::WatchEvent;
use snapwarden_model::{Kind, Selection, backoff};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::time::{Instant, sleep, timeout};

use super::json_stream::Objects;
use super::outages::Outages;
use crate::rest::{Error, Resource};

/// How often kinds that are unavailable are tried again.
const PROBE_PERIOD: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// The back-off starts again after this long without an error.
const HEALTHY_AFTER: Duration = Duration::from_secs(60);
const PAGE_SIZE: u32 = 500;
/// The API server is asked to end a watch after this many seconds, so a longer silence means a dead connection.
const WATCH_SECONDS: u32 = 290;
const LONGEST_SILENCE: Duration = Duration::from_secs(300);
/// How many bytes of objects may wait for the cache. Past that, the watches are held back.
const BACKLOG_BYTES: u32 = 1 << 20;

/// Where the API server reads a list from.
#[derive(Clone, Copy)]
enum ListFrom {
    /// Its watch cache, in one response. That is several times as fast, and may be as stale as a watch that lags. Only
    /// a process's first try is made this way: a later list must not undo what the process has seen since, and a list
    /// that is too large for one response can still be had in pages.
    WatchCache,
    /// etcd, in pages.
    Etcd,
}

#[derive(Debug)]
pub struct WatchMessage {
    pub kind: Kind,
    /// The API version in which the kind is being read.
    pub version: &'static str,
    pub watch_event: WatchEvent,
    /// Counts this report's bytes against the backlog until it is dropped.
    _permit: Option<OwnedSemaphorePermit>,
}

/// A list or an object, of which only the resourceVersion and what tells of further pages are read.
#[derive(Deserialize)]
struct Head {
    metadata: Position,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Position {
    resource_version: String,
    r#continue: Option<String>,
    remaining_item_count: Option<u64>,
}

#[derive(Deserialize)]
struct RawEvent<'a> {
    r#type: String,
    #[serde(borrow)]
    object: &'a RawValue,
}

/// What all watches of a process share. They run until they are dropped.
#[derive(Clone)]
pub struct Watcher {
    client: Client,
    reports: mpsc::Sender<WatchMessage>,
    backlog: Arc<Semaphore>,
    outages: Outages,
    watches_while_listing: bool,
}

impl Watcher {
    pub fn new(client: Client, reports: mpsc::Sender<WatchMessage>, outages: Outages) -> Watcher {
        let backlog: Arc<Semaphore> = Arc::new(Semaphore::new(BACKLOG_BYTES as usize));
        Watcher { client, reports, backlog, outages, watches_while_listing: false }
    }

    /// Whether to report recent changes while a long first list is still arriving.
    pub fn watching_while_listing(self, watches_while_listing: bool) -> Watcher {
        Watcher { watches_while_listing, ..self }
    }

    /// Watches a kind that the process cannot work without.
    pub async fn required(self, watch: Selection) {
        self.follow(&watch, "v1", ListFrom::WatchCache, false).await;
    }

    /// Watches kinds that are only useful together, for as long as the cluster serves them all and RBAC allows it.
    pub async fn optional(self, feature: &'static str, watches: Vec<Selection>) {
        let (mut is_off, mut from) = (false, ListFrom::WatchCache);
        loop {
            let error = match served_version(&self.client, &watches).await {
                Err(error) => error,
                Ok(version) => {
                    if is_off {
                        tracing::info!(version, "{feature} are available now");
                    }
                    let began = Instant::now();
                    // All begin at once, so that nothing is decided on one kind while another is still empty.
                    for watch in &watches {
                        self.report(watch, version, WatchEvent::ListBegins).await;
                    }
                    let (error, ..) =
                        select_all(watches.iter().map(|watch| Box::pin(self.follow(watch, version, from, true)))).await;
                    is_off &= began.elapsed() < HEALTHY_AFTER;
                    error
                }
            };
            from = ListFrom::Etcd;
            if !std::mem::replace(&mut is_off, true) {
                tracing::warn!(reason = error.to_string(), "{feature} are off until they can be read");
            }
            for watch in &watches {
                self.outages.end(watch.kind);
                self.report(watch, "v1", WatchEvent::Unavailable).await;
            }
            sleep(PROBE_PERIOD).await;
        }
    }

    /// Lists and watches, with back-off after each error. Only an optional kind is ever given up.
    async fn follow(&self, watch: &Selection, version: &'static str, mut from: ListFrom, is_optional: bool) -> Error {
        let (mut position, mut failures, mut last_failure) = (None, 0_u32, Instant::now());
        loop {
            let Err(error) = self.list_and_watch(watch, version, from, &mut position).await;
            from = ListFrom::Etcd;
            // Work pauses during a listing, so a failing list of an optional kind must not be retried here.
            let has_failed_to_list = position.is_none() && !matches!(error, Error::TooManyRequests(_));
            if is_optional && (has_failed_to_list || matches!(error, Error::Forbidden(_) | Error::NotServed(_))) {
                return error;
            }
            if position.take_if(|_| matches!(error, Error::Expired(_))).is_some() {
                tracing::debug!(kind = %watch.kind, "listing again");
            } else {
                tracing::warn!(kind = %watch.kind, %error, "cannot watch; trying again");
                self.outages.failed(watch.kind, error.to_string());
            }
            failures = if last_failure.elapsed() < HEALTHY_AFTER { failures.saturating_add(1) } else { 1 };
            last_failure = Instant::now();
            sleep(backoff::delay(FIRST_PAUSE, LONGEST_PAUSE, failures)).await;
        }
    }

    /// `position` is the resourceVersion up to which all has been reported. Without one, the kind is listed first.
    async fn list_and_watch(
        &self,
        watch: &Selection,
        version: &'static str,
        from: ListFrom,
        position: &mut Option<String>,
    ) -> Result<Infallible, Error> {
        let position = match position {
            Some(position) => position,
            None => {
                self.report(watch, version, WatchEvent::ListBegins).await;
                position.insert(match from {
                    ListFrom::WatchCache if self.watches_while_listing => {
                        self.list_beside_a_watch(watch, version).await?
                    }
                    _ => self.list(watch, version, from).await?,
                })
            }
        };
        loop {
            // A proxy that ends every watch at once must not make us spin.
            let earliest = sleep(FIRST_PAUSE);
            self.watch(watch, version, position).await?;
            earliest.await;
        }
    }

    /// Gives the resourceVersion of the list.
    async fn list(&self, watch: &Selection, version: &'static str, from: ListFrom) -> Result<String, Error> {
        let mut params = match from {
            ListFrom::WatchCache => ListParams::default().match_any(),
            ListFrom::Etcd => ListParams::default().limit(PAGE_SIZE),
        };
        loop {
            let mut items = Objects::of_list(page(&self.client, watch, version, params.clone()).await?);
            while let Some(item) = items.next().await.map_err(Error::unavailable)? {
                self.report(watch, version, WatchEvent::Listed(item.into())).await;
            }
            let Head { metadata } = serde_json::from_slice(items.envelope()).map_err(malformed)?;
            params.continue_token = metadata.r#continue.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                // Without a number to compare with, only what the list has shown stays.
                let listed_at: u64 = metadata.resource_version.parse().unwrap_or(u64::MAX);
                self.report(watch, version, WatchEvent::ListEnds(listed_at)).await;
                self.outages.end(watch.kind);
                return Ok(metadata.resource_version);
            }
        }
    }

    async fn watch(&self, watch: &Selection, version: &'static str, position: &mut String) -> Result<(), Error> {
        let mut events: Objects = open_watch(&self.client, watch, version, position).await?;
        self.outages.end(watch.kind);
        while let Some(event) =
            timeout(LONGEST_SILENCE, events.next()).await.unwrap_or(Ok(None)).map_err(Error::unavailable)?
        {
            if let Some(watch_event) = decode(&event, position)? {
                self.report(watch, version, watch_event).await;
            }
        }
        Ok(())
    }

    async fn report(&self, watch: &Selection, version: &'static str, watch_event: WatchEvent) {
        let size: usize = watch_event.object().map_or(0, str::len);
        let share = u32::try_from(size).unwrap_or(u32::MAX).min(BACKLOG_BYTES);
        let _permit = self.backlog.clone().acquire_many_owned(share).await.ok();
        // The receiver closes only when the engine stops, which also ends the watches.
        _ = self.reports.send(WatchMessage { kind: watch.kind, version, watch_event, _permit }).await;
    }
}

async fn open_watch(client: &Client, watch: &Selection, version: &str, position: &str) -> Result<Objects, Error> {
    let (label_selector, field_selector) = selectors(watch);
    let params = WatchParams { label_selector, field_selector, ..WatchParams::default() }.timeout(WATCH_SECONDS);
    let body: Body = Resource::of(client, watch.kind, version, &watch.namespace).watch(&params, position).await?;
    Ok(Objects::of_watch(body))
}

/// Moves `position` past `event`, and gives the change that it reports. A bookmark reports none.
fn decode(event: &str, position: &mut String) -> Result<Option<WatchEvent>, Error> {
    let RawEvent { r#type, object } = serde_json::from_str(event).map_err(malformed)?;
    let watch_event: Option<WatchEvent> = match r#type.as_str() {
        "ADDED" | "MODIFIED" => Some(WatchEvent::Applied(object.get().into())),
        "DELETED" => Some(WatchEvent::Deleted(object.get().into())),
        "ERROR" => {
            let status: Status = serde_json::from_str(object.get()).map_err(malformed)?;
            return Err(Error::of(status.code, status, None));
        }
        _ => None,
    };
    if let Ok(Head { metadata }) = serde_json::from_str(object.get()) {
        *position = metadata.resource_version;
    }
    Ok(watch_event)
}

/// The first version in which every kind can be listed, or else why the preferred one cannot.
async fn served_version(client: &Client, watches: &[Selection]) -> Result<&'static str, Error> {
    let mut found = probe(client, watches, "v1").await;
    for fallback in watches.first().map_or(&[][..], |watch| watch.kind.versions()).iter().skip(1) {
        if matches!(found, Err(Error::NotServed(_))) {
            found = probe(client, watches, fallback).await.or(found);
        }
    }
    found
}

async fn probe(client: &Client, watches: &[Selection], version: &'static str) -> Result<&'static str, Error> {
    for watch in watches {
        // The API server answers 429 while it fills the cache of a kind that nobody has asked for yet.
        let mut tries = 1..10;
        while let Err(error) = page(client, watch, version, ListParams::default().limit(1)).await {
            if !matches!(error, Error::TooManyRequests(_)) || tries.next().is_none() {
                return Err(error);
            }
            sleep(FIRST_PAUSE).await;
        }
    }
    Ok(version)
}

/// Asks for one page of the objects of `watch`.
async fn page(client: &Client, watch: &Selection, version: &str, params: ListParams) -> Result<Body, Error> {
    let (label_selector, field_selector) = selectors(watch);
    let params = ListParams { label_selector, field_selector, ..params };
    Resource::of(client, watch.kind, version, &watch.namespace).list(&params).await
}

/// The label selector and the field selector.
fn selectors(watch: &Selection) -> (Option<String>, Option<String>) {
    let given = |selector: String| Some(selector).filter(|it| !it.is_empty());
    (given(watch.labels.query()), given(watch.fields.clone()))
}

fn malformed(error: serde_json::Error) -> Error {
    Error::Unavailable(format!("the response is malformed: {error}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// kube-apiserver reports an expired version inside the watch; a proxy or another server may refuse the request.
    #[tokio::test]
    async fn a_410_at_the_start_of_a_watch_or_within_it_lists_again() {
        for (code, body) in [(410, ""), (200, r#"{"type":"ERROR","object":{"code":410}}"#)] {
            let answer = move |request: http::Request<Body>| {
                let is_watch = request.uri().to_string().contains("watch=true");
                let list = r#"{"metadata":{"resourceVersion":"7"},"items":[]}"#;
                let (code, body) = if is_watch { (code, body) } else { (200, list) };
                std::future::ready(http::Response::builder().status(code).body(Body::from(body.as_bytes().to_vec())))
            };
            let (sender, mut reports) = mpsc::channel(1);
            let watcher = Watcher::new(Client::new(tower::service_fn(answer), "default"), sender, Outages::default());
            let task = tokio::spawn(watcher.required(Kind::Pvc.into()));
            for expected in ["ListBegins", "ListEnds(7)", "ListBegins", "ListEnds(7)"] {
                let report = timeout(HEALTHY_AFTER, reports.recv()).await.unwrap().unwrap();
                assert_eq!(format!("{:?}", report.watch_event), expected);
            }
            task.abort();
        }
    }
}
