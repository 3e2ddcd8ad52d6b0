//! The client for the API server.
//!
//! It is assembled here because kube's own stack sets no socket options, repeats failed writes without telling the
//! caller, and opens a tracing span for each request.

mod clock;
mod deadline;
mod proxy;
mod rate_limit;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use http::header::USER_AGENT;
use http::{HeaderValue, Request};
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::legacy::connect::{Connect, HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{Body, ConfigExt};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use tower::{BoxError, ServiceBuilder};

pub use self::clock::ApiServerClock;
pub use self::rate_limit::Rate;
use self::rate_limit::RateLimits;

const AGENT: &str = concat!("snapwarden/", env!("CARGO_PKG_VERSION"));
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// A burst opens many connections, and each holds its buffers until it is closed.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
/// Without a limit, one large object leaves its connection with a buffer of 400 KiB.
const READ_BUFFER: usize = 64 << 10;
/// A watch is silent by nature, so only TCP can tell that its server has vanished. Three probes make that a minute.
const KEEP_ALIVE: Duration = Duration::from_secs(15);

pub struct Options {
    /// `None` inside a cluster.
    pub kubeconfig: Option<PathBuf>,
    pub rate: Option<Rate>,
}

/// The client sets `clock` by each response.
pub async fn connect(options: &Options, clock: ApiServerClock) -> anyhow::Result<Client> {
    let mut config = match &options.kubeconfig {
        Some(path) => load(path).await.with_context(|| format!("--kubeconfig {}", path.display()))?,
        None => Config::incluster().context("not in a cluster, and no --kubeconfig was given")?,
    };
    config.headers.push((USER_AGENT, HeaderValue::from_static(AGENT)));

    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    tcp.set_keepalive(Some(KEEP_ALIVE));
    tcp.set_keepalive_interval(Some(KEEP_ALIVE));
    tcp.set_keepalive_retries(Some(3));
    let direct = config.rustls_https_connector_with_connector(tcp)?;

    let rate_limit = RateLimits::new(options.rate);
    let Some(proxy) = proxy::choose(&config, |name| std::env::var(name).ok())? else {
        return assemble(&config, direct, rate_limit, clock);
    };
    let mut tunnel = Tunnel::new(proxy.uri().clone(), direct);
    if let Some(credentials) = proxy.basic_auth() {
        tunnel = tunnel.with_auth(credentials.clone());
    }
    assemble(&config, config.rustls_https_connector_with_connector(tunnel)?, rate_limit, clock)
}

async fn load(path: &Path) -> anyhow::Result<Config> {
    // The lines after the first quote the file, tokens and all.
    let file = Kubeconfig::read_from(path).map_err(|error| anyhow!("{}", first_line(&error.to_string())))?;
    let names_proxy = file.clusters.iter().flat_map(|named| &named.cluster).any(|cluster| cluster.proxy_url.is_some());
    let mut config = Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?;
    // kube fills this in from the environment, by other rules than Go's.
    config.proxy_url = config.proxy_url.filter(|_| names_proxy);
    Ok(config)
}

fn first_line(text: &str) -> &str {
    text.lines().next().unwrap_or_default()
}

fn assemble<C>(config: &Config, connector: C, rate_limit: RateLimits, clock: ApiServerClock) -> anyhow::Result<Client>
where
    C: Connect + Clone + Send + Sync + 'static,
{
    let pool = hyper_util::client::legacy::Builder::new(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(IDLE_TIMEOUT)
        .http1_max_buf_size(READ_BUFFER)
        .build(connector);
    let shared = Arc::new((pool, rate_limit, clock));
    let send = move |request: Request<Body>| {
        let shared = shared.clone();
        async move {
            let (pool, rate_limit, clock) = &*shared;
            let (lane, is_watch) = (rate_limit.lane(request.uri()), rate_limit::is_watch(request.uri()));
            lane.admit(is_watch).await;
            let response = deadline::within(REQUEST_TIMEOUT, is_watch, pool.request(request)).await?;
            lane.observe(response.status(), response.headers());
            clock.observe(response.headers());
            Ok::<_, BoxError>(response)
        }
    };
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .service_fn(send);
    Ok(Client::new(service, &config.default_namespace))
}

/// A failed request in the server's words, or else by its root cause.
pub fn explain(error: kube::Error) -> String {
    match error {
        kube::Error::Api(status) => format!("{} (HTTP {})", status.message.trim(), status.code),
        other => anyhow::Error::new(other).root_cause().to_string(),
    }
}
