//! JSON over HTTP to the API server, with no retries. Tests use it through the blocking [`Api`](crate::Api).

use std::fmt;

use futures::stream::BoxStream;
use futures::{AsyncBufReadExt, StreamExt};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::{self};
use hyper_util::rt::TokioExecutor;
use kube::client::{Body, ConfigExt};
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tower::{BoxError, ServiceBuilder};

/// A request that failed. The code is 0 if no answer came.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ApiError {
    pub code: u16,
    pub reason: String,
    pub message: String,
}

impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}: {}", self.code, self.reason, self.message)
    }
}

impl std::error::Error for ApiError {}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self { code: status.code, reason: status.reason, message: status.message },
            other => Self { code: 0, reason: "NoAnswer".into(), message: format!("{other:?}") },
        }
    }
}

#[derive(Clone)]
pub struct Client(kube::Client);

impl Client {
    /// Its connections belong to the runtime that calls this.
    pub async fn connect(kubeconfig: impl AsRef<std::path::Path>) -> anyhow::Result<Self> {
        let kubeconfig = Kubeconfig::read_from(kubeconfig)?;
        let config = kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
        // kube's own stack leaves Nagle's algorithm on and retries by itself, and both would distort a measurement.
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let https = config.rustls_https_connector_with_connector(tcp)?;
        let service = ServiceBuilder::new()
            .layer(config.base_uri_layer())
            .option_layer(config.auth_layer()?)
            .map_err(BoxError::from)
            .service(legacy::Client::builder(TokioExecutor::new()).build::<_, Body>(https));
        Ok(Self(kube::Client::new(service, "default")))
    }

    /// Sends `body` unless it is null. A PATCH is a JSON patch if the body is an array, and else a merge patch.
    pub async fn request<T: DeserializeOwned>(&self, method: &str, path: &str, body: &Value) -> Result<T, ApiError> {
        Ok(self.0.request(build(method, path, body)).await?)
    }

    /// The body of a GET, undecoded.
    pub async fn read(&self, path: &str) -> Result<String, ApiError> {
        Ok(self.0.request_text(build("GET", path, &Value::Null)).await?)
    }

    /// The changes to a collection after a resource version, until the connection ends.
    pub async fn watch<T: DeserializeOwned>(&self, path: &str, after: &str) -> Result<BoxStream<'static, T>, ApiError> {
        let path = format!("{path}?watch=true&timeoutSeconds=86400&resourceVersion={after}");
        let lines = self.0.request_stream(build("GET", &path, &Value::Null)).await?.lines();
        let whole = lines.take_while(|line| std::future::ready(line.is_ok()));
        Ok(whole.map(|line| serde_json::from_str(&line.unwrap_or_default()).expect("a watch event")).boxed())
    }
}

fn build(method: &str, path: &str, body: &Value) -> http::Request<Vec<u8>> {
    let content_type = match method {
        "PATCH" if body.is_array() => "application/json-patch+json",
        "PATCH" => "application/merge-patch+json",
        _ => "application/json",
    };
    let bytes = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
    let request = http::Request::builder().method(method).uri(path);
    request.header("content-type", content_type).header("user-agent", "testbed").body(bytes).expect("a valid path")
}
