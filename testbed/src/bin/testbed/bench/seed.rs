//! The data from which every trial's control plane starts. It is written once, and then copied.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, iter};

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use indicatif::MultiProgress;
use serde_json::{Value, json};
use testbed::{Client, Cluster, Crds, Driver, Kind, Program};

use super::objects::*;
use super::progress::bar;

const CONCURRENCY: usize = 32;
/// How many times as many finished snapshots the large seed has as the small one.
pub const LARGE_SCALE: usize = 5;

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
    /// `small` and `large` are written only by [`Seeds::add_finished`].
    pub fn prepare(cache: &Path, pvcs: usize, finished: usize, bars: &MultiProgress) -> Result<Self> {
        let mut inputs = DefaultHasher::new();
        (Crds::All.read(), testbed::tool("etcd"), testbed::tool("kube-apiserver")).hash(&mut inputs);
        (include_str!("seed.rs"), include_str!("objects.rs")).hash(&mut inputs);
        let folder = |snapshots: usize| cache.join(format!("{pvcs}-{snapshots}-{:016x}", inputs.finish()));
        let seeds = Self { pvcs, pvcs_only: folder(0), small: folder(finished), large: folder(finished * LARGE_SCALE) };
        write_seed(None, &seeds.pvcs_only, |cluster| {
            create_pvcs(cluster, seeds.one_request_per_pvc().collect(), bars)
        })?;
        Ok(seeds)
    }

    /// Writes the seed `to`, with `count` copies of a snapshot that the binary `snapwarden` has taken.
    pub fn add_finished(&self, to: &Path, count: usize, snapwarden: &Path) -> Result<()> {
        write_seed(Some(&self.pvcs_only), to, |cluster| {
            let model = SnapshotRequest::busy("model", 0, self.pvcs);
            let (texts, uid) = take_model(cluster, &model, snapwarden);
            let copies = (0..count).flat_map(|number| {
                let copy = SnapshotRequest::busy("finished", number, self.pvcs);
                let copy_uid = format!("{number:08x}{}", &uid[8..]);
                texts.clone().map(|(kind, text)| {
                    let text = text.replace(&uid, &copy_uid).replace(&model.name, &copy.name);
                    let mut object: Value = serde_json::from_str(&text.replace(&model.pvc, &copy.pvc)).expect("JSON");
                    object["metadata"]["resourceVersion"].take();
                    if kind == Kind::Content {
                        object["metadata"]["uid"] = format!("{number:08x}-0000-4000-8000-000000000000").into();
                        object["status"]["snapshotHandle"] = format!("snap-{number:017x}").into();
                    }
                    (kind, object)
                })
            });
            cluster.store(copies)
        })
    }

    pub fn one_request_per_pvc(&self) -> impl Iterator<Item = SnapshotRequest> {
        (0..self.pvcs)
            .map(|number| SnapshotRequest::busy("", number, self.pvcs))
            .chain(iter::once(SnapshotRequest::other("")))
    }
}

/// Writes the folder `to`, unless it exists, with the data of the seed `from` and what `fill` adds.
pub fn write_seed(from: Option<&Path>, to: &Path, fill: impl FnOnce(&Cluster) -> Result<()>) -> Result<()> {
    // Benchmarks that run side by side, as those of the tests do, share their seeds.
    fs::create_dir_all(to.parent().context("a folder for the seeds")?)?;
    let lock = fs::File::create(to.with_extension("lock"))?;
    lock.lock()?;
    if to.exists() {
        return Ok(());
    }
    eprintln!("Seeding {}", to.display());
    let cluster = Cluster::start(testbed::Options { audit: false, saved: from.map(Into::into), ..Default::default() });
    fill(&cluster)?;

    // An interrupted copy must not be taken for a seed.
    let partial = to.with_extension("partial");
    fs::remove_dir_all(&partial).ok();
    cluster.save(&partial);
    Ok(fs::rename(partial, to)?)
}

/// Has snapwarden take and delete one snapshot. Returns the finished snapshot and content as JSON, and the snapshot's uid.
fn take_model(cluster: &Cluster, model: &SnapshotRequest, snapwarden: &Path) -> ([(Kind, String); 2], String) {
    let driver = Driver::in_memory(DRIVER, cluster.folder());
    driver.add_volume(&pv_name(&model.pvc));
    let mut command = Command::new(snapwarden);
    command.args(["standalone", "--kubeconfig"]).arg(cluster.kubeconfig()).arg("--csi-address").arg(driver.socket());
    let _program = Program::start(command, &cluster.folder().join("snapwarden.log"));

    let api = cluster.api.within(model.namespace);
    api.create(Kind::Snapshot, &model.name, model.snapshot());
    let snapshot = api.ready(Kind::Snapshot, &model.name);
    let uid = snapshot["metadata"]["uid"].as_str().expect("a uid").to_owned();
    let is_finished = |content: &Value| content["metadata"]["annotations"][BEING_CREATED].is_null();
    let content = api.wait(Kind::Content, &format!("snapcontent-{uid}"), "is finished", is_finished);
    api.wait(Kind::Pvc, &model.pvc, "has no finalizer", |pvc| pvc["metadata"]["finalizers"].is_null());
    api.delete(Kind::Snapshot, &model.name);
    api.gone(Kind::Snapshot, &model.name);
    ([(Kind::Snapshot, snapshot.to_string()), (Kind::Content, content.to_string())], uid)
}

fn create_pvcs(cluster: &Cluster, requests: Vec<SnapshotRequest>, bars: &MultiProgress) -> Result<()> {
    cluster.api.create(Kind::Namespace, BUSY_NAMESPACE, json!({}));
    cluster.api.create(Kind::Namespace, OTHER_NAMESPACE, json!({}));
    cluster.api.create(Kind::Class, CLASS, json!({"driver": DRIVER, "deletionPolicy": "Delete"}));
    let progress = bars.add(bar("seeding", requests.len()));
    tokio::runtime::Runtime::new()?.block_on(async {
        let client = Client::connect(cluster.kubeconfig()).await?;
        let writes = requests.iter().enumerate().map(|(number, request)| create_bound_pvc(&client, request, number));
        stream::iter(writes).buffer_unordered(CONCURRENCY).inspect_ok(|()| progress.inc(1)).try_collect::<()>().await
    })?;
    progress.finish_and_clear();
    Ok(())
}

async fn create_bound_pvc(client: &Client, request: &SnapshotRequest, number: usize) -> Result<()> {
    let SnapshotRequest { namespace, pvc: name, .. } = request;
    let (modes, size, pv_name) = (json!(["ReadWriteOnce"]), json!({"storage": "1Gi"}), pv_name(name));
    let spec = json!({"accessModes": modes, "resources": {"requests": size}, "volumeName": pv_name});
    let labels = json!({"app": format!("app-{}", number / GROUP_SIZE)});
    let pvc = object(Kind::Pvc, name, json!({"metadata": {"labels": labels}, "spec": spec}));
    let pvc: PartialObject = client.request("POST", &Kind::Pvc.collection(namespace), &pvc).await?;
    let spec = json!({
        "accessModes": modes,
        "capacity": size,
        "claimRef": {"namespace": namespace, "name": name, "uid": pvc.metadata.uid},
        "csi": {"driver": DRIVER, "volumeHandle": pv_name},
    });
    send(client, "POST", &Kind::Volume.collection(""), &object(Kind::Volume, &pv_name, json!({"spec": spec}))).await?;
    let status = json!({"status": {"phase": "Bound", "accessModes": modes, "capacity": size}});
    Ok(send(client, "PATCH", &format!("{}/status", Kind::Pvc.path(namespace, name)), &status).await?)
}
