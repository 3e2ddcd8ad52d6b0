//! Writes objects straight into etcd, which is some hundred times as fast as creating them through the API.

use anyhow::Result;
use k8s_openapi::ByteString;
use serde_json::{Value, json};

use super::Cluster;
use crate::Kind;

/// etcd's default for `--max-txn-ops`.
const MAX_OPERATIONS: usize = 128;

impl Cluster {
    /// Stops the API server and stores `objects`, which must be complete: nothing defaults or validates them. They are
    /// for [`Cluster::save`] to copy.
    pub fn store(&self, objects: impl Iterator<Item = (Kind, Value)>) -> Result<()> {
        self.stop_api_server();
        let mut puts = objects.map(|(kind, object)| put(kind, &object)).peekable();
        tokio::runtime::Runtime::new()?.block_on(async {
            let client = kube::Client::try_from(kube::Config::new(self.plane.etcd_url.parse()?))?;
            while puts.peek().is_some() {
                let transaction = json!({"success": Vec::from_iter(puts.by_ref().take(MAX_OPERATIONS))});
                client.request_text(http::Request::post("/v3/kv/txn").body(transaction.to_string().into())?).await?;
            }
            Ok(())
        })
    }
}

/// The key is `/registry[/GROUP]/PLURAL[/NAMESPACE]/NAME`, which holds for custom resources and most core kinds. The API
/// server stores the latter as protobuf, and reads JSON too.
fn put(kind: Kind, object: &Value) -> Value {
    let field = |pointer| object.pointer(pointer).and_then(Value::as_str);
    let group = field("/apiVersion").and_then(|version| Some(version.split_once('/')?.0));
    let collection = kind.collection("");
    let parts = [
        Some("/registry"),
        group,
        collection.rsplit('/').next(),
        field("/metadata/namespace"),
        field("/metadata/name"),
    ];
    let key = Vec::from_iter(parts.into_iter().flatten()).join("/");
    json!({"requestPut": {"key": ByteString(key.into()), "value": ByteString(object.to_string().into())}})
}
