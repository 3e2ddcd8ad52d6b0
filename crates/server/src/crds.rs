//! The controller's wait for the CRDs, which a chart may install a moment after it.

use std::time::Duration;

use anyhow::Context;
use kube::Client;
use kube::api::ListParams;
use snapwarden_client::rest::Resource;
use snapwarden_model::{Family, Kind, backoff};
use tokio::time::{sleep, timeout};
use tracing::info;

use crate::exit::Exit;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// The group CRDs are optional, and are picked up whenever they appear.
pub async fn wait(client: &Client, limit: Duration) -> Result<(), Exit> {
    let mut reason = String::from("the API server did not answer");
    let attempts = async {
        let mut failures = 0_u32;
        while let Err(error) = list_each(client).await {
            let latest = format!("{error:#}");
            if latest != reason {
                reason = latest;
                info!(reason, "waiting for the snapshot CRDs");
            }
            failures = failures.saturating_add(1);
            sleep(backoff::delay(FIRST_PAUSE, LONGEST_PAUSE, failures)).await;
        }
    };
    timeout(limit, attempts).await.map_err(|_| {
        Exit::failure(format!(
            "gave up on the snapshot CRDs after {limit:?} (--retry-crd-interval-max): {reason}. \
             If they are missing, `snapwarden crds | kubectl apply -f -` installs them"
        ))
    })
}

async fn list_each(client: &Client) -> anyhow::Result<()> {
    for kind in [Kind::Snapshot(Family::Single), Kind::Content(Family::Single), Kind::Class(Family::Single)] {
        Resource::of(client, kind, "v1", "").list(&ListParams::default().limit(1)).await.context(kind.plural())?;
    }
    Ok(())
}
