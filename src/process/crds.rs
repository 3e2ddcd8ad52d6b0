//! The controller's wait for the CRDs, which a chart may install a moment after it.

use std::time::Duration;

use anyhow::Context;
use http::Request;
use kube::Client;
use tokio::time::{sleep, timeout};
use tracing::info;

use super::exit::Exit;
use crate::api::{Family, Kind};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// Group snapshots are not waited for: they come on by themselves.
pub async fn wait(client: &Client, patience: Duration) -> Result<(), Exit> {
    let mut reason = String::from("the API server did not answer");
    let attempts = async {
        let mut pause = FIRST_PAUSE;
        while let Err(error) = list_each(client).await {
            let latest = format!("{error:#}");
            if latest != reason {
                reason = latest;
                info!(reason, "waiting for the snapshot CRDs");
            }
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 3 / 2);
        }
    };
    timeout(patience, attempts).await.map_err(|_| {
        Exit::failure(format!(
            "gave up on the snapshot CRDs after {patience:?} (--retry-crd-interval-max): {reason}. \
             If they are missing, `snapwarden crds | kubectl apply -f -` installs them"
        ))
    })
}

async fn list_each(client: &Client) -> anyhow::Result<()> {
    for kind in [Kind::Snapshot(Family::Single), Kind::Content(Family::Single), Kind::Class(Family::Single)] {
        let request = Request::get(format!("/apis/{}/{}?limit=1", kind.api_version("v1"), kind.plural()));
        let listed = client.request_text(request.body(Vec::new())?).await;
        listed.map_err(super::client::explain).map_err(anyhow::Error::msg).context(kind.plural())?;
    }
    Ok(())
}
