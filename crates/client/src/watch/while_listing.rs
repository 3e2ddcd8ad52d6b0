//! The watch that runs beside a long first list, so that a new snapshot need not wait for the end of that list.
//!
//! It starts a little in the past, so it also shows what was asked for just before the process started. It only saves
//! time: without it, the list shows the same.

use std::convert::Infallible;
use std::future::pending;
use std::time::Duration;

use kube::api::ListParams;
use snapwarden_cache::WatchEvent;
use snapwarden_model::Selection;
use tokio::time::{sleep, timeout};

use super::{Head, ListFrom, PAGE_SIZE, Watcher, decode, open_watch, page};
use crate::json_stream::Objects;
use crate::rest::Error;

/// The watch goes back one resourceVersion for this many objects. A past change costs the API server several times as
/// much as a listed object, so the whole history of a busy cluster would take longer than the list.
const OBJECTS_PER_PAST_VERSION: u64 = 50;
const FEWEST_PAST_VERSIONS: u64 = 100;
/// A long list slows every other request. It begins this late, which is enough for the short lists and a new snapshot.
const HEAD_START: Duration = Duration::from_millis(200);
/// A refusal says where the history begins, and that can move on before the next request arrives.
const TRIES: usize = 4;
/// The past arrives without a break, and nothing marks its end. A break can come too soon, so the rules read an
/// object from the API server before they act on it.
const BREAK: Duration = Duration::from_millis(10);

impl Watcher {
    /// Lists from the watch cache, and watches meanwhile if the list is long. Gives the resourceVersion of the list.
    pub(super) async fn list_beside_a_watch(&self, watch: &Selection, version: &'static str) -> Result<String, Error> {
        let list = self.list(watch, version, ListFrom::WatchCache);
        let Some(since) = self.recent_past(watch, version).await else { return list.await };
        tokio::select! {
            listed = async { sleep(HEAD_START).await; list.await } => listed,
            never = self.watch_since(watch, version, since.to_string()) => match never {},
        }
    }

    /// Where the watch starts, if the list is known to be long. With a selector, the API server would not count.
    async fn recent_past(&self, watch: &Selection, version: &'static str) -> Option<u64> {
        let all: Selection = Selection::all(watch.kind, &watch.namespace);
        let mut items: Objects =
            Objects::of_list(page(&self.client, &all, version, ListParams::default().limit(1)).await.ok()?);
        while items.next().await.ok()?.is_some() {}
        let Head { metadata } = serde_json::from_slice(items.envelope()).ok()?;
        start_of_watch(metadata.resource_version.parse().ok()?, metadata.remaining_item_count?)
    }

    /// Runs until it is dropped.
    async fn watch_since(&self, watch: &Selection, version: &'static str, mut position: String) -> Infallible {
        for _ in 0..TRIES {
            let Err(error) = self.report_since(watch, version, &mut position).await else { continue };
            match oldest_version(&error) {
                Some(oldest) => position = oldest.to_string(),
                None => {
                    tracing::debug!(kind = %watch.kind, %error, "cannot watch during the list");
                    break;
                }
            }
        }
        pending().await
    }

    async fn report_since(&self, watch: &Selection, version: &'static str, position: &mut String) -> Result<(), Error> {
        let mut events: Objects = open_watch(&self.client, watch, version, position).await?;
        let mut awaits_break: bool = true;
        loop {
            let event = match timeout(if awaits_break { BREAK } else { Duration::MAX }, events.next()).await {
                Ok(event) => event.map_err(Error::unavailable)?,
                Err(_) => {
                    awaits_break = false;
                    self.report(watch, version, WatchEvent::CaughtUpWhileListing).await;
                    continue;
                }
            };
            let Some(event) = event else { return Ok(()) };
            let watch_event: WatchEvent = match decode(&event, position)? {
                Some(WatchEvent::Applied(json)) => WatchEvent::AppliedWhileListing(json),
                Some(WatchEvent::Deleted(json)) => WatchEvent::DeletedWhileListing(json),
                _ => continue,
            };
            self.report(watch, version, watch_event).await;
        }
    }
}

/// `None` for a list of `count` objects that is too short for a watch to save time.
fn start_of_watch(present: u64, count: u64) -> Option<u64> {
    let past: u64 = (count / OBJECTS_PER_PAST_VERSION).max(FEWEST_PAST_VERSIONS);
    // A watch from version 0 would send every object.
    (count >= u64::from(PAGE_SIZE)).then_some(present.saturating_sub(past).max(1))
}

/// The version from which the watch cache can still serve a watch. The API server states it only in the words of its
/// refusal: `too old resource version: 1 (4711)`.
fn oldest_version(error: &Error) -> Option<u64> {
    let Error::Expired(message) = error else { return None };
    message.strip_suffix(')')?.rsplit_once('(')?.1.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_watch_goes_further_back_beside_a_longer_list_and_never_to_version_0() {
        let starts = [10, 600, 50_000, 5_000_000].map(|count| start_of_watch(90_000, count));
        assert_eq!(starts, [None, Some(89_900), Some(89_000), Some(1)]);
    }
}
