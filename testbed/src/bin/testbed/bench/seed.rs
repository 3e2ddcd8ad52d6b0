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
use super::progress::bar;

const CONCURRENCY: usize = 32;

/// Folders of etcd data.
pub struct Seeds {
    pub pvcs: usize,
    /// This seed holds the VolumeSnapshotClass and the bound PVCs.
    pub pvcs_only: PathBuf,
    /// This seed and `large` add finished snapshots, spread over the PVCs.
    pub small: PathBuf,
    pub large: PathBuf,
}

impl Seeds {
    /// Reuses the seeds that an earlier benchmark left in `cache`, if they were made from the same inputs.
    /// `small` and `large` are written only if `finished` gives the number of snapshots in the large one.
    pub fn prepare(cache: &Path, pvcs: usize, finished: Option<usize>, bars: &MultiProgress) -> Result<Self> {
        let many = finished.unwrap_or(0);
        let mut inputs = DefaultHasher::new();
        (Crds::All.read(), testbed::tool("etcd"), testbed::tool("kube-apiserver")).hash(&mut inputs);
        (include_str!("seed.rs"), include_str!("objects.rs")).hash(&mut inputs);
        let folder = |snapshots: usize| cache.join(format!("{pvcs}-{snapshots}-{:016x}", inputs.finish()));
        let seeds = Self { pvcs, pvcs_only: folder(0), small: folder(many / 10), large: folder(many) };

        let finished =
            |numbers: Range<usize>| numbers.map(|number| SnapshotRequest::busy("finished", number, pvcs)).collect();
        write_seed(None, &seeds.pvcs_only, seeds.one_request_per_pvc().collect(), create_bound_pvc, bars)?;
        if many > 0 {
            write_seed(Some(&seeds.pvcs_only), &seeds.small, finished(0..many / 10), create_finished_snapshot, bars)?;
            write_seed(Some(&seeds.small), &seeds.large, finished(many / 10..many), create_finished_snapshot, bars)?;
        }
        Ok(seeds)
    }

    pub fn one_request_per_pvc(&self) -> impl Iterator<Item = SnapshotRequest> {
        (0..self.pvcs)
            .map(|number| SnapshotRequest::busy("", number, self.pvcs))
            .chain(iter::once(SnapshotRequest::other("")))
    }
}

fn write_seed(
    from: Option<&Path>,
    to: &Path,
    requests: Vec<SnapshotRequest>,
    write: impl AsyncFn(&Client, &SnapshotRequest) -> Result<()>,
    bars: &MultiProgress,
) -> Result<()> {
    if to.exists() {
        return Ok(());
    }
    bars.suspend(|| eprintln!("Seeding {}", to.display()));
    let progress = bars.add(bar("seeding", requests.len()));
    let cluster = Cluster::start(testbed::Options { audit: false, saved: from.map(Into::into), ..Default::default() });
    if from.is_none() {
        cluster.api.create(Kind::Namespace, BUSY_NAMESPACE, json!({}));
        cluster.api.create(Kind::Namespace, OTHER_NAMESPACE, json!({}));
        cluster.api.create(Kind::Class, CLASS, json!({"driver": DRIVER, "deletionPolicy": "Delete"}));
    }
    tokio::runtime::Runtime::new()?.block_on(async {
        let client = Client::connect(cluster.kubeconfig()).await?;
        let writes = stream::iter(&requests).map(|request| write(&client, request)).buffer_unordered(CONCURRENCY);
        writes.inspect_ok(|()| progress.inc(1)).try_collect::<()>().await
    })?;
    progress.finish_and_clear();

    // An interrupted copy must not be taken for a seed.
    let partial = to.with_extension("partial");
    fs::remove_dir_all(&partial).ok();
    cluster.save(&partial);
    Ok(fs::rename(partial, to)?)
}

async fn create_bound_pvc(client: &Client, request: &SnapshotRequest) -> Result<()> {
    let SnapshotRequest { namespace, pvc: name, .. } = request;
    let (modes, size, pv_name) = (json!(["ReadWriteOnce"]), json!({"storage": "1Gi"}), pv_name(name));
    let spec = json!({"accessModes": modes, "resources": {"requests": size}, "volumeName": pv_name});
    let pvc = object(Kind::Claim, name, json!({"spec": spec}));
    let pvc: PartialObject = client.request("POST", &Kind::Claim.collection(namespace), &pvc).await?;
    let spec = json!({
        "accessModes": modes,
        "capacity": size,
        "claimRef": {"namespace": namespace, "name": name, "uid": pvc.metadata.uid},
        "csi": {"driver": DRIVER, "volumeHandle": pv_name},
    });
    send(client, "POST", &Kind::Volume.collection(""), &object(Kind::Volume, &pv_name, json!({"spec": spec}))).await?;
    let status = json!({"status": {"phase": "Bound", "accessModes": modes, "capacity": size}});
    Ok(send(client, "PATCH", &format!("{}/status", Kind::Claim.path(namespace, name)), &status).await?)
}

/// Writes only the fields that every implementation writes, and no annotations.
async fn create_finished_snapshot(client: &Client, request: &SnapshotRequest) -> Result<()> {
    let snapshot = merged(request.snapshot(), json!({"metadata": {"finalizers": [SOURCE_FINALIZER, BOUND_FINALIZER]}}));
    let PartialObject { metadata, .. } =
        client.request("POST", &Kind::Snapshot.collection(request.namespace), &snapshot).await?;
    send(client, "POST", &Kind::Content.collection(""), &content(&metadata, &request.pvc)).await?;
    let status = format!("{}/status", Kind::Content.path("", &metadata.content_name()));
    send(client, "PATCH", &status, &content_status(&request.name)).await?;
    let status = format!("{}/status", Kind::Snapshot.path(request.namespace, &request.name));
    Ok(send(client, "PATCH", &status, &snapshot_status(&metadata.content_name())).await?)
}
