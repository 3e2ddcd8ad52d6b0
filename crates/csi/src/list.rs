//! Pages through ListSnapshots, for one volume or for all.

use std::collections::{BTreeMap, BTreeSet};

use snapwarden_model::call::{CsiSnapshot, Failure};
use snapwarden_model::{Parameters, Str};
use tonic::Code;

use super::exchange::Exchange;
use super::{classify, proto, reply};

/// EBS refuses a page of fewer than 5 entries, and GCE's API one of more than 500.
const PAGE_ENTRIES: i32 = 500;
const MAX_PAGES: usize = 10_000;
const MAX_SNAPSHOTS: usize = 500_000;
/// How often a listing starts again because the driver no longer accepts its page token. GCE PD forgets every token
/// when anyone starts another listing.
const MAX_RESTARTS: usize = 3;

/// Every snapshot that the driver lists, each once. An empty `volume` stands for all. `exchange` gives each page its
/// deadline.
pub async fn all<'a>(
    exchange: impl Fn() -> Exchange<'a>,
    volume: &str,
    secrets: Parameters,
) -> Result<Vec<CsiSnapshot>, Failure> {
    let source_volume_id = volume.to_owned();
    let mut request =
        proto::ListSnapshotsRequest { max_entries: PAGE_ENTRIES, source_volume_id, secrets, ..Default::default() };
    let (mut snapshots, mut tokens, mut restarts) = (BTreeMap::new(), BTreeSet::new(), 0);
    for _ in 0..MAX_PAGES {
        let page = match exchange().send(request.clone()).await {
            Ok(page) => page,
            Err(status) if status.code() == Code::Aborted && !tokens.is_empty() && restarts < MAX_RESTARTS => {
                restarts += 1;
                snapshots.clear();
                tokens.clear();
                request.starting_token.clear();
                continue;
            }
            Err(status) => return Err(classify(&status)),
        };
        for entry in page.entries {
            let snapshot = reply::snapshot(entry.snapshot)?;
            snapshots.insert(snapshot.handle.clone(), snapshot);
        }
        if snapshots.len() > MAX_SNAPSHOTS {
            return Err(Failure::malformed(format!("the driver lists more than {MAX_SNAPSHOTS} snapshots")));
        }
        if page.next_token.is_empty() {
            return Ok(snapshots.into_values().collect());
        }
        if !tokens.insert(page.next_token.clone()) {
            return Err(Failure::malformed("the driver gave the same page token twice"));
        }
        request.starting_token = page.next_token;
    }
    Err(Failure::malformed(format!("the driver's list has more than {MAX_PAGES} pages")))
}

/// What the driver lists for each of `volumes`, within one deadline.
pub async fn of_volumes(
    exchange: &Exchange<'_>,
    volumes: &[Str],
    secrets: Parameters,
) -> Result<Vec<CsiSnapshot>, Failure> {
    let mut snapshots = BTreeMap::new();
    for volume in volumes {
        let listed = all(|| exchange.clone(), volume, secrets.clone()).await?;
        snapshots.extend(listed.into_iter().map(|snapshot| (snapshot.handle.clone(), snapshot)));
    }
    Ok(snapshots.into_values().collect())
}
