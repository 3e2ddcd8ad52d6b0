//! The watch that runs beside a long first list, so that a new snapshot need not wait for the end of that list.
//!
//! It starts at the oldest change that the API server's watch cache still has, which is usually over a minute old. So it
//! also shows what was asked for while no process ran. It only saves time: without it, the list shows the same.

use std::convert::Infallible;
use std::future::pending;
use std::time::Duration;

use snapwarden_cache::WatchEvent;
use snapwarden_model::Selection;
use tokio::sync::Notify;
use tokio::time::timeout;

use super::{Watcher, decode, open_watch};
use crate::json_stream::Objects;
use crate::rest::Error;

/// A version that is sure to be refused. The refusal says where the history begins.
const TOO_OLD: &str = "1";
/// One request learns where the history begins, and that can move on before the next arrives.
const TRIES: usize = 4;
/// The past arrives without a break, and nothing marks its end. A break can come too soon, so the rules read an
/// object from the API server before they act on it.
const BREAK: Duration = Duration::from_millis(10);

impl Watcher {
    /// Waits until the list `is_long`, and then runs until it is dropped.
    pub(super) async fn watch_while_listing(
        &self,
        watch: &Selection,
        version: &'static str,
        is_long: &Notify,
    ) -> Infallible {
        is_long.notified().await;
        let mut position: String = TOO_OLD.into();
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
        // The refusal of the first try comes as an event, and a break before that says nothing.
        let mut awaits_break: bool = position != TOO_OLD;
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

/// The version from which the watch cache can still serve a watch. The API server states it only in the words of its
/// refusal: `too old resource version: 1 (4711)`.
fn oldest_version(error: &Error) -> Option<u64> {
    let Error::Expired(message) = error else { return None };
    message.strip_suffix(')')?.rsplit_once('(')?.1.parse().ok()
}
