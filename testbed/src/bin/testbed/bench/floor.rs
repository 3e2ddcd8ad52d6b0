//! The floor: the eleven writes and two CSI calls that creating and deleting a snapshot need, and nothing else.
//!
//! It watches snapshots only, derives the rest from names, checks nothing, raises no events and survives no fault.
//! No controller can do less, so its speed is the API server's limit.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt};
use serde::Deserialize;
use serde_json::{Value, json};
use testbed::csi::controller_client::ControllerClient;
use testbed::csi::{CreateSnapshotRequest, DeleteSnapshotRequest};
use testbed::{Client, Kind, merged};
use tokio::try_join;
use tonic::transport::{Channel, Endpoint};

use super::objects::*;

#[derive(clap::Args)]
pub struct Options {
    #[arg(long)]
    kubeconfig: PathBuf,
    #[arg(long)]
    csi_address: PathBuf,
    #[arg(long)]
    concurrency: usize,
}

#[derive(Deserialize)]
struct List {
    metadata: Metadata,
    items: Vec<PartialObject>,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(options: Options) -> Result<()> {
    let driver = Endpoint::from_shared(format!("unix://{}", options.csi_address.display()))?;
    let driver = ControllerClient::new(driver.origin("http://localhost".parse()?).connect().await?);
    let floor = Floor { api: Client::connect(&options.kubeconfig).await?, driver };

    let (queue, queued) = futures::channel::mpsc::unbounded();
    let mut started = HashSet::new();
    let mut enqueue = |snapshot: PartialObject| {
        let deleting = snapshot.metadata.deletion_timestamp.is_some();
        if (deleting || !snapshot.status.ready_to_use) && started.insert((snapshot.metadata.uid.clone(), deleting)) {
            queue.unbounded_send(snapshot).ok();
        }
    };
    let path = format!("{}?resourceVersion=0", Kind::Snapshot.collection(""));
    let list: List = floor.api.request("GET", &path, &Value::Null).await?;
    list.items.into_iter().for_each(&mut enqueue);

    let watch =
        watch_forever(&floor.api, Kind::Snapshot, list.metadata.resource_version, |event| enqueue(event.object));
    tokio::select! {
        error = watch => Err(error),
        ended = queued.map(Ok).try_for_each_concurrent(options.concurrency, |snapshot| floor.reconcile(snapshot)) => ended,
    }
}

struct Floor {
    api: Client,
    driver: ControllerClient<Channel>,
}

impl Floor {
    async fn reconcile(&self, snapshot: PartialObject) -> Result<()> {
        match snapshot.metadata.deletion_timestamp {
            None => self.create(&snapshot.metadata, &snapshot.spec.source.persistent_volume_claim_name).await,
            Some(_) => self.delete(&snapshot.metadata).await,
        }
    }

    async fn create(&self, metadata: &Metadata, pvc_name: &str) -> Result<()> {
        let (snapshot, content_path) = paths(metadata);
        let pvc = Kind::Pvc.path(&metadata.namespace, pvc_name);
        try_join!(
            self.patch(snapshot.clone(), finalizers(&[SOURCE_FINALIZER, BOUND_FINALIZER])),
            self.patch(pvc.clone(), finalizers(&[PVC_FINALIZER])),
        )?;
        let content = merged(content(metadata, pvc_name), annotation(BEING_CREATED, Some("yes")));
        send(&self.api, "POST", &Kind::Content.collection(""), &content).await?;

        let (name, source_volume_id) = (format!("snapshot-{}", metadata.uid), pv_name(pvc_name));
        let request = CreateSnapshotRequest { name, source_volume_id, ..Default::default() };
        let created =
            self.driver.clone().create_snapshot(request).await?.into_inner().snapshot.context("no snapshot")?;

        self.patch(format!("{content_path}/status"), content_status(&created.snapshot_id)).await?;
        try_join!(
            self.patch(format!("{snapshot}/status"), snapshot_status(&metadata.content_name())),
            self.patch(content_path, annotation(BEING_CREATED, None)),
        )?;
        self.patch(pvc, finalizers(&[])).await
    }

    async fn delete(&self, metadata: &Metadata) -> Result<()> {
        let (snapshot, content) = paths(metadata);
        let marked: PartialObject =
            self.api.request("PATCH", &content, &annotation(BEING_DELETED, Some("yes"))).await?;
        send(&self.api, "DELETE", &content, &Value::Null).await?;
        let request = DeleteSnapshotRequest { snapshot_id: marked.status.snapshot_handle, ..Default::default() };
        self.driver.clone().delete_snapshot(request).await?;
        self.patch(content, finalizers(&[])).await?;
        self.patch(snapshot, finalizers(&[])).await
    }

    async fn patch(&self, path: String, patch: Value) -> Result<()> {
        send(&self.api, "PATCH", &path, &patch).await.context(path)
    }
}

fn paths(snapshot: &Metadata) -> (String, String) {
    (Kind::Snapshot.path(&snapshot.namespace, &snapshot.name), Kind::Content.path("", &snapshot.content_name()))
}

fn finalizers(finalizers: &[&str]) -> Value {
    json!({"metadata": {"finalizers": finalizers}})
}

fn annotation(key: &str, value: Option<&str>) -> Value {
    json!({"metadata": {"annotations": {key: value}}})
}
