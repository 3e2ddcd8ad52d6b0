//! Turns the API server's lists and watches into [`WatchEvent`]s, for as long as it takes.
//!
//! kube's watcher is not used, because it holds a whole page of a list in memory, and does not list again when the
//! request for a watch is answered with 410.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::future::select_all;
use kube::Client;
use kube::client::Body;
use kube::core::Status;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::time::{Instant, sleep, timeout};

use super::WatchEvent;
use super::outages::Outages;
use super::split::{self, Objects};
use crate::api::Kind;

/// How often kinds that are unavailable are tried again.
const PROBE_PERIOD: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// A watch that has gone this long without an error starts with a clean record.
const HEALTHY_AFTER: Duration = Duration::from_secs(60);
const PAGE_SIZE: &str = "500";
/// The API server is asked to end a watch after this many seconds, so one that is silent for longer is dead.
const WATCH_SECONDS: &str = "290";
const LONGEST_SILENCE: Duration = Duration::from_secs(300);
/// How many bytes of objects may wait for the cache. Past that, the watches are held back.
const BACKLOG_BYTES: u32 = 1 << 20;

/// One kind to follow, perhaps only in part.
#[derive(Clone, Debug)]
pub struct Watch {
    pub kind: Kind,
    pub labels: Option<String>,
    pub fields: Option<String>,
}

#[derive(Debug)]
pub struct Report {
    pub kind: Kind,
    /// The API version in which the kind is being read.
    pub version: &'static str,
    pub watch_event: WatchEvent,
    /// Its share of the backlog.
    _room: Option<OwnedSemaphorePermit>,
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("{message} (HTTP {code})")]
    Api { code: u16, message: String },
    #[error(transparent)]
    Request(#[from] http::Error),
    #[error(transparent)]
    Client(#[from] kube::Error),
    #[error(transparent)]
    Body(#[from] split::Error),
    #[error("the response is malformed: {0}")]
    Json(#[from] serde_json::Error),
}

impl Error {
    fn code(&self) -> Option<u16> {
        if let Error::Api { code, .. } = self { Some(*code) } else { None }
    }

    /// Whether the version that was asked for has expired, or is one that a restored etcd has not reached.
    fn needs_relist(&self) -> bool {
        self.code() == Some(410) || self.to_string().contains("Too large resource version")
    }
}

/// A list or an object, of which only the position in the API server's history is read.
#[derive(Deserialize)]
struct Head {
    metadata: Position,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Position {
    resource_version: String,
    r#continue: Option<String>,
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
    reports: mpsc::Sender<Report>,
    backlog: Arc<Semaphore>,
    outages: Outages,
}

impl Watcher {
    pub fn new(client: Client, reports: mpsc::Sender<Report>, outages: Outages) -> Watcher {
        Watcher { client, reports, backlog: Arc::new(Semaphore::new(BACKLOG_BYTES as usize)), outages }
    }

    /// Follows a kind that there is no working without.
    pub async fn required(self, feed: Watch) {
        self.follow(&feed, "v1", false).await;
    }

    /// Follows kinds that are only of use together, whenever the cluster has them all and lets us see them.
    pub async fn optional(self, feature: &'static str, feeds: Vec<Watch>) {
        let mut is_off = false;
        loop {
            let error = match served_version(&self.client, &feeds).await {
                Err(error) => error,
                Ok(version) => {
                    if is_off {
                        tracing::info!(version, "{feature} are available now");
                    }
                    let began = Instant::now();
                    // All begin at once, so that nothing is decided on one kind while another is still empty.
                    for feed in &feeds {
                        self.report(feed, version, WatchEvent::ListBegins).await;
                    }
                    let (error, ..) =
                        select_all(feeds.iter().map(|feed| Box::pin(self.follow(feed, version, true)))).await;
                    is_off &= began.elapsed() < HEALTHY_AFTER;
                    error
                }
            };
            if !std::mem::replace(&mut is_off, true) {
                tracing::warn!(reason = error.to_string(), "{feature} are off until they can be read");
            }
            for feed in &feeds {
                self.outages.end(feed.kind);
                self.report(feed, "v1", WatchEvent::Unavailable).await;
            }
            sleep(PROBE_PERIOD).await;
        }
    }

    /// Lists and watches, with a growing pause after each error. Only an optional kind is ever given up.
    async fn follow(&self, feed: &Watch, version: &'static str, is_optional: bool) -> Error {
        let (mut position, mut pause) = (None, None::<(Instant, Duration)>);
        loop {
            let Err(error) = self.list_and_watch(feed, version, &mut position).await;
            // Work pauses during a listing, so an optional one that fails must not be left hanging.
            let has_failed_to_list = position.is_none() && error.code() != Some(429);
            if is_optional && (has_failed_to_list || matches!(error.code(), Some(403 | 404))) {
                return error;
            }
            if position.take_if(|_| error.needs_relist()).is_some() {
                tracing::debug!(kind = %feed.kind, "listing again");
            } else {
                tracing::warn!(kind = %feed.kind, %error, "cannot watch; trying again");
                self.outages.failed(feed, version, error.to_string());
            }
            let recent = pause.filter(|(at, _)| at.elapsed() < HEALTHY_AFTER);
            let length = recent.map_or(FIRST_PAUSE, |(_, length)| LONGEST_PAUSE.min(length * 2));
            pause = Some((Instant::now(), length));
            sleep(length).await;
        }
    }

    /// `position` is the resourceVersion up to which all has been reported. Without one, the kind is listed first.
    async fn list_and_watch(
        &self,
        feed: &Watch,
        version: &'static str,
        position: &mut Option<String>,
    ) -> Result<Infallible, Error> {
        let position = match position {
            Some(position) => position,
            None => position.insert(self.list(feed, version).await?),
        };
        loop {
            // A proxy that ends every watch at once must not make us spin.
            let earliest = sleep(FIRST_PAUSE);
            self.watch(feed, version, position).await?;
            earliest.await;
        }
    }

    /// Gives the resourceVersion of the list.
    async fn list(&self, feed: &Watch, version: &'static str) -> Result<String, Error> {
        self.report(feed, version, WatchEvent::ListBegins).await;
        let mut token = String::new();
        loop {
            let query = [("limit", PAGE_SIZE), ("continue", &token)];
            let mut items = Objects::of_list(get(&self.client, feed, version, &query).await?);
            while let Some(item) = items.next().await? {
                self.report(feed, version, WatchEvent::Listed(item.into())).await;
            }
            let Head { metadata } = serde_json::from_slice(items.envelope())?;
            token = metadata.r#continue.unwrap_or_default();
            if token.is_empty() {
                self.report(feed, version, WatchEvent::ListEnds).await;
                self.outages.end(feed.kind);
                return Ok(metadata.resource_version);
            }
        }
    }

    async fn watch(&self, feed: &Watch, version: &'static str, position: &mut String) -> Result<(), Error> {
        let query = [
            ("watch", "true"),
            ("allowWatchBookmarks", "true"),
            ("timeoutSeconds", WATCH_SECONDS),
            ("resourceVersion", position.as_str()),
        ];
        let mut events = Objects::of_watch(get(&self.client, feed, version, &query).await?);
        self.outages.end(feed.kind);
        while let Some(event) = timeout(LONGEST_SILENCE, events.next()).await.unwrap_or(Ok(None))? {
            let RawEvent { r#type, object } = serde_json::from_str(&event)?;
            match r#type.as_str() {
                "ADDED" | "MODIFIED" => self.report(feed, version, WatchEvent::Applied(object.get().into())).await,
                "DELETED" => self.report(feed, version, WatchEvent::Deleted(object.get().into())).await,
                "ERROR" => {
                    let Status { code, message, .. } = serde_json::from_str(object.get())?;
                    return Err(Error::Api { code, message });
                }
                _ => {}
            }
            if let Ok(Head { metadata }) = serde_json::from_str(object.get()) {
                *position = metadata.resource_version;
            }
        }
        Ok(())
    }

    async fn report(&self, feed: &Watch, version: &'static str, watch_event: WatchEvent) {
        let size = match &watch_event {
            WatchEvent::Listed(json) | WatchEvent::Applied(json) | WatchEvent::Deleted(json) => json.len(),
            _ => 0,
        };
        let share = u32::try_from(size).unwrap_or(u32::MAX).min(BACKLOG_BYTES);
        let _room = self.backlog.clone().acquire_many_owned(share).await.ok();
        // Whoever stops listening drops the watches too.
        _ = self.reports.send(Report { kind: feed.kind, version, watch_event, _room }).await;
    }
}

/// For a process whose watches have stopped: returns once every kind that was failing can be listed or is gone.
pub async fn recovery(client: &Client, outages: &Outages) {
    while let Some(outage) = outages.any() {
        match get(client, &outage.feed, outage.version, &[("limit", "1")]).await {
            Err(error) if error.code() != Some(404) => {
                outages.failed(&outage.feed, outage.version, error.to_string());
                sleep(PROBE_PERIOD).await;
            }
            _ => outages.end(outage.feed.kind),
        }
    }
}

/// The first version in which every kind can be listed, or else why the preferred one cannot.
async fn served_version(client: &Client, feeds: &[Watch]) -> Result<&'static str, Error> {
    let mut found = probe(client, feeds, "v1").await;
    for fallback in feeds.first().map_or(&[][..], |feed| feed.kind.versions()).iter().skip(1) {
        if found.as_ref().is_err_and(|error| error.code() == Some(404)) {
            found = probe(client, feeds, fallback).await.or(found);
        }
    }
    found
}

async fn probe(client: &Client, feeds: &[Watch], version: &'static str) -> Result<&'static str, Error> {
    for feed in feeds {
        // The API server answers 429 while it fills the cache of a kind that nobody has asked for yet.
        let mut tries = 1..10;
        while let Err(error) = get(client, feed, version, &[("limit", "1")]).await {
            if error.code() != Some(429) || tries.next().is_none() {
                return Err(error);
            }
            sleep(FIRST_PAUSE).await;
        }
    }
    Ok(version)
}

/// Asks for the objects of `feed` in all namespaces. Parameters without a value are left out.
async fn get(client: &Client, feed: &Watch, version: &str, query: &[(&str, &str)]) -> Result<Body, Error> {
    let selectors = [("labelSelector", &feed.labels), ("fieldSelector", &feed.fields)];
    let selectors = selectors.map(|(name, value)| (name, value.as_deref().unwrap_or_default()));
    let given = query.iter().chain(&selectors).filter(|(_, value)| !value.is_empty());
    let query: Vec<String> =
        given.map(|(name, value)| format!("{name}={}", utf8_percent_encode(value, NON_ALPHANUMERIC))).collect();
    let root = if feed.kind.api_group().is_empty() { "api" } else { "apis" };
    let path = format!("/{root}/{}/{}?{}", feed.kind.api_version(version), feed.kind.plural(), query.join("&"));
    let response = client.send(http::Request::get(path).body(Body::empty())?).await?;
    let code = response.status();
    if code.is_success() {
        return Ok(response.into_body());
    }
    let status = serde_json::from_slice::<Status>(&response.into_body().collect_bytes().await?);
    Err(Error::Api { code: code.as_u16(), message: status.map_or_else(|_| code.to_string(), |it| it.message) })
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
            let task = tokio::spawn(watcher.required(Watch { kind: Kind::Pvc, labels: None, fields: None }));
            for expected in ["ListBegins", "ListEnds", "ListBegins", "ListEnds"] {
                let report = timeout(HEALTHY_AFTER, reports.recv()).await.unwrap().unwrap();
                assert_eq!(format!("{:?}", report.watch_event), expected);
            }
            task.abort();
        }
    }
}
