//! Turns the API server's lists and watches into [`Sighting`]s, for as long as it takes.

use std::borrow::Cow;
use std::pin::pin;
use std::time::Duration;

use futures::{Stream, StreamExt, stream};
use kube::api::{ApiResource, ListParams, ObjectMeta};
use kube::core::DynamicResourceScope;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client, Resource};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use super::Sighting;
use crate::api::Kind;

/// How often optional kinds that are unavailable are tried again.
const PROBE_PERIOD: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// A watch that has gone this long without an error starts with a clean record.
const HEALTHY_AFTER: Duration = Duration::from_secs(60);

/// One kind to follow, perhaps only in part.
#[derive(Clone, Debug)]
pub struct Feed {
    pub kind: Kind,
    pub labels: Option<String>,
    pub fields: Option<String>,
}

#[derive(Debug)]
pub struct Report {
    pub kind: Kind,
    /// The API version in which the kind is being read.
    pub version: &'static str,
    pub sighting: Sighting,
}

/// Follows a kind that there is no working without. Returns when nobody listens any more.
pub async fn required(client: Client, feed: Feed, reports: mpsc::Sender<Report>) {
    let mut sightings = pin!(follow(client, feed.clone(), "v1"));
    while let Some(result) = sightings.next().await {
        match result {
            Ok(report) => {
                let Ok(()) = reports.send(report).await else { return };
            }
            Err(error) if code(&error) == Some(410) => tracing::debug!(kind = %feed.kind, "listing again"),
            Err(error) => tracing::warn!(kind = %feed.kind, %error, "cannot watch; trying again"),
        }
    }
}

/// Follows kinds that are only of use together, whenever the cluster has them all and lets us see them.
pub async fn optional(client: Client, feature: &'static str, feeds: Vec<Feed>, reports: mpsc::Sender<Report>) {
    let mut is_off = false;
    loop {
        let reason = match served_version(&client, &feeds).await {
            Err(error) => error.to_string(),
            Ok(version) => {
                if is_off {
                    tracing::info!(version, "{feature} are available now");
                }
                let began = Instant::now();
                let Some(error) = follow_all(&client, &feeds, version, &reports).await else { return };
                is_off &= began.elapsed() < HEALTHY_AFTER;
                error.to_string()
            }
        };
        if !std::mem::replace(&mut is_off, true) {
            tracing::warn!(reason, "{feature} are off until they can be read");
        }
        for Feed { kind, .. } in &feeds {
            let report = Report { kind: *kind, version: "v1", sighting: Sighting::Unavailable };
            let Ok(()) = reports.send(report).await else { return };
        }
        sleep(PROBE_PERIOD).await;
    }
}

/// Gives the error that ends the following, or `None` when nobody listens any more.
async fn follow_all(
    client: &Client,
    feeds: &[Feed],
    version: &'static str,
    reports: &mpsc::Sender<Report>,
) -> Option<watcher::Error> {
    // All begin at once, so that nothing is decided on one kind while another is still empty.
    for Feed { kind, .. } in feeds {
        reports.send(Report { kind: *kind, version, sighting: Sighting::ListBegins }).await.ok()?;
    }
    let mut sightings =
        stream::select_all(feeds.iter().map(|feed| follow(client.clone(), feed.clone(), version).boxed()));
    loop {
        match sightings.next().await? {
            Ok(report) => reports.send(report).await.ok()?,
            // Work pauses during a listing, so one that fails must not be left hanging.
            Err(error @ watcher::Error::InitialListFailed(_)) if code(&error) != Some(429) => return Some(error),
            Err(error) if matches!(code(&error), Some(403 | 404)) => return Some(error),
            Err(error) => tracing::debug!(%error, "cannot watch; trying again"),
        }
    }
}

/// The first version in which every kind can be listed, or else why the preferred one cannot.
async fn served_version(client: &Client, feeds: &[Feed]) -> Result<&'static str, kube::Error> {
    let probe = async |version: &'static str| {
        for feed in feeds {
            // The API server answers 429 while it fills the cache of a kind that nobody has asked for yet.
            let mut tries = 1..10;
            while let Err(error) = api(client.clone(), feed.kind, version).list(&ListParams::default().limit(1)).await {
                if !matches!(&error, kube::Error::Api(status) if status.code == 429) || tries.next().is_none() {
                    return Err(error);
                }
                sleep(FIRST_PAUSE).await;
            }
        }
        Ok(version)
    };
    let mut found = probe("v1").await;
    for fallback in feeds.first().map_or(&[][..], |feed| feed.kind.versions()).iter().skip(1) {
        if matches!(&found, Err(kube::Error::Api(status)) if status.code == 404) {
            found = probe(fallback).await.or(found);
        }
    }
    found
}

/// An endless watch that pauses after each error, for longer each time.
fn follow(client: Client, feed: Feed, version: &'static str) -> impl Stream<Item = Result<Report, watcher::Error>> {
    let kind = feed.kind;
    let config = watcher::Config { label_selector: feed.labels, field_selector: feed.fields, ..Default::default() };
    let start = move || watcher::watcher(api(client.clone(), kind, version), config.clone()).boxed();
    let state = (start(), start, Pause::default());
    stream::unfold(state, move |(mut events, start, mut pause)| async move {
        pause.serve().await;
        let sighting = events.next().await?.map(|event| match event {
            Event::Init => Sighting::ListBegins,
            Event::InitApply(object) => Sighting::Listed(object.json.into()),
            Event::InitDone => Sighting::ListEnds,
            Event::Apply(object) => Sighting::Applied(object.json.into()),
            Event::Delete(object) => Sighting::Deleted(object.json.into()),
        });
        if let Err(error) = &sighting {
            pause.lengthen();
            // The watcher would ask for ever for a version that a restored etcd has not reached.
            if error.to_string().contains("Too large resource version") {
                events = start();
            }
        }
        Some((sighting.map(|sighting| Report { kind, version, sighting }), (events, start, pause)))
    })
}

#[derive(Default)]
struct Pause {
    /// When the last error came, and the pause that it earned.
    last: Option<(Instant, Duration)>,
    is_due: bool,
}

impl Pause {
    fn lengthen(&mut self) {
        let recent = self.last.filter(|(at, _)| at.elapsed() < HEALTHY_AFTER);
        let length = recent.map_or(FIRST_PAUSE, |(_, length)| LONGEST_PAUSE.min(length * 2));
        *self = Pause { last: Some((Instant::now(), length)), is_due: true };
    }

    async fn serve(&mut self) {
        if let Some((_, length)) = self.last.filter(|_| std::mem::take(&mut self.is_due)) {
            sleep(length).await;
        }
    }
}

fn code(error: &watcher::Error) -> Option<u16> {
    use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
    match error {
        InitialListFailed(kube::Error::Api(status))
        | WatchStartFailed(kube::Error::Api(status))
        | WatchFailed(kube::Error::Api(status))
        | WatchError(status) => Some(status.code),
        _ => None,
    }
}

fn api(client: Client, kind: Kind, version: &str) -> Api<Raw> {
    let resource = ApiResource {
        group: kind.api_group().into(),
        version: version.into(),
        api_version: kind.api_version(version),
        kind: kind.name().into(),
        plural: kind.plural().into(),
    };
    Api::all_with(client, &resource)
}

/// An object left as text, so that one that does not decode cannot fail its whole page.
#[derive(Clone, Debug)]
struct Raw {
    /// Only the resourceVersion, which is all that the watcher reads.
    metadata: ObjectMeta,
    json: Box<RawValue>,
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Raw, D::Error> {
        #[derive(Deserialize)]
        struct Head {
            metadata: Version,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Version {
            resource_version: String,
        }
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let resource_version = serde_json::from_str::<Head>(json.get()).ok().map(|head| head.metadata.resource_version);
        Ok(Raw { metadata: ObjectMeta { resource_version, ..ObjectMeta::default() }, json })
    }
}

impl Resource for Raw {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        Cow::from(&resource.kind)
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        Cow::from(&resource.group)
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        Cow::from(&resource.version)
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        Cow::from(&resource.plural)
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
