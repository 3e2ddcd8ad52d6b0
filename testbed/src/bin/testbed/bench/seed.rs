//! The data from which every trial's control plane starts. It is written once through the API, and then copied.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::{fs, iter};

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use indicatif::MultiProgress;
use serde_json::json;
use testbed::{Client, Cluster, Crds, Kind, merged};

use super::objects::*;
use super::{Options, bar};

const CONCURRENCY: usize = 32;

/// Folders of etcd data.
pub struct Seeds {
    pub claims: usize,
    /// The class and the bound claims.
    pub bare: PathBuf,
    /// The same, with finished snapshots spread over the claims.
    pub small: PathBuf,
    pub large: PathBuf,
}

impl Seeds {
    /// Keeps what an earlier benchmark left in `home`, if it was made from the same inputs.
    pub fn prepare(home: &Path, options: &Options, with_snapshots: bool, bars: &MultiProgress) -> Result<Self> {
        let (claims, many) = (options.burst, options.finished);
        let mut inputs = DefaultHasher::new();
        (Crds::All.read(), testbed::tool("etcd"), testbed::tool("kube-apiserver")).hash(&mut inputs);
        (include_str!("seed.rs"), include_str!("objects.rs")).hash(&mut inputs);
        let folder = |snapshots: usize| home.join(format!("{claims}-{snapshots}-{:016x}", inputs.finish()));
        let seeds = Self { claims, bare: folder(0), small: folder(many / 10), large: folder(many) };

        let finish = |numbers: Range<usize>| numbers.map(|number| Ask::busy("finished", number, claims)).collect();
        grow(None, &seeds.bare, seeds.one_ask_per_claim().collect(), bound_claim, bars)?;
        if with_snapshots {
            grow(Some(&seeds.bare), &seeds.small, finish(0..many / 10), finished_snapshot, bars)?;
            grow(Some(&seeds.small), &seeds.large, finish(many / 10..many), finished_snapshot, bars)?;
        }
        Ok(seeds)
    }

    pub fn one_ask_per_claim(&self) -> impl Iterator<Item = Ask> {
        (0..self.claims).map(|number| Ask::busy("", number, self.claims)).chain(iter::once(Ask::other("")))
    }
}

fn grow(
    from: Option<&Path>,
    to: &Path,
    asks: Vec<Ask>,
    write: impl AsyncFn(&Client, &Ask) -> Result<()>,
    bars: &MultiProgress,
) -> Result<()> {
    if to.exists() {
        return Ok(());
    }
    bars.suspend(|| eprintln!("Seeding {}", to.display()));
    let progress = bars.add(bar("seeding", asks.len()));
    let cluster = Cluster::start(testbed::Options { audit: false, saved: from.map(Into::into), ..Default::default() });
    if from.is_none() {
        cluster.api.create(Kind::Namespace, BUSY, json!({}));
        cluster.api.create(Kind::Namespace, OTHER, json!({}));
        cluster.api.create(Kind::Class, CLASS, json!({"driver": DRIVER, "deletionPolicy": "Delete"}));
    }
    tokio::runtime::Runtime::new()?.block_on(async {
        let client = Client::connect(cluster.kubeconfig()).await?;
        let writes = stream::iter(&asks).map(|ask| write(&client, ask)).buffer_unordered(CONCURRENCY);
        writes.inspect_ok(|()| progress.inc(1)).try_collect::<()>().await
    })?;
    progress.finish_and_clear();

    // An interrupted copy must not be taken for a seed.
    let partial = to.with_extension("partial");
    fs::remove_dir_all(&partial).ok();
    cluster.save(&partial);
    Ok(fs::rename(partial, to)?)
}

async fn bound_claim(client: &Client, ask: &Ask) -> Result<()> {
    let Ask { namespace, claim: name, .. } = ask;
    let (modes, size, volume) = (json!(["ReadWriteOnce"]), json!({"storage": "1Gi"}), volume(name));
    let spec = json!({"accessModes": modes, "resources": {"requests": size}, "volumeName": volume});
    let claim = object(Kind::Claim, name, json!({"spec": spec}));
    let claim: Slim = client.request("POST", &Kind::Claim.collection(namespace), &claim).await?;
    let spec = json!({
        "accessModes": modes,
        "capacity": size,
        "claimRef": {"namespace": namespace, "name": name, "uid": claim.metadata.uid},
        "csi": {"driver": DRIVER, "volumeHandle": volume},
    });
    send(client, "POST", &Kind::Volume.collection(""), &object(Kind::Volume, &volume, json!({"spec": spec}))).await?;
    let status = json!({"status": {"phase": "Bound", "accessModes": modes, "capacity": size}});
    Ok(send(client, "PATCH", &format!("{}/status", Kind::Claim.path(namespace, name)), &status).await?)
}

/// With the fields that every implementation writes, and no annotation of any.
async fn finished_snapshot(client: &Client, ask: &Ask) -> Result<()> {
    let snapshot = merged(ask.snapshot(), json!({"metadata": {"finalizers": [SOURCE_FINALIZER, BOUND_FINALIZER]}}));
    let Slim { metadata, .. } = client.request("POST", &Kind::Snapshot.collection(ask.namespace), &snapshot).await?;
    send(client, "POST", &Kind::Content.collection(""), &content(&metadata, &ask.claim)).await?;
    let status = format!("{}/status", Kind::Content.path("", &metadata.content()));
    send(client, "PATCH", &status, &content_status(&ask.name)).await?;
    let status = format!("{}/status", Kind::Snapshot.path(ask.namespace, &ask.name));
    Ok(send(client, "PATCH", &status, &snapshot_status(&metadata.content())).await?)
}
