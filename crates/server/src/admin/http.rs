//! Metrics and probes.

use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use http::header::CONTENT_TYPE;
use http::{HeaderValue, Response, StatusCode};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use prometheus_client::encoding::prometheus_text;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use crate::admin::health::Health;
use crate::exit::Exit;

/// Far above what probes and scrapers need, and far below what would starve the real work of descriptors.
const MAX_CONNECTIONS: usize = 256;
const HEADER_TIMEOUT: Duration = Duration::from_secs(10);
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Options {
    pub endpoint: Endpoint,
    pub metrics_path: String,
}

/// An address to listen on, in Go's syntax.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Endpoint {
    Nowhere,
    Everywhere(u16),
    Host(String, u16),
}

impl FromStr for Endpoint {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Endpoint, Self::Err> {
        match text.rsplit_once(':').map(|(host, port)| (host.trim_matches(['[', ']']), port.parse())) {
            None if text.is_empty() => Ok(Endpoint::Nowhere),
            Some(("", Ok(port))) => Ok(Endpoint::Everywhere(port)),
            Some((host, Ok(port))) => Ok(Endpoint::Host(host.into(), port)),
            _ => Err("expected an address such as :8080 or localhost:8080"),
        }
    }
}

impl Endpoint {
    /// In the order to try them. The IPv6 wildcard serves IPv4 too, and of a name's addresses Go prefers IPv4.
    fn addresses(&self) -> io::Result<Vec<SocketAddr>> {
        Ok(match *self {
            Endpoint::Nowhere => Vec::new(),
            Endpoint::Everywhere(port) => {
                vec![(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()]
            }
            Endpoint::Host(ref host, port) => {
                (host.as_str(), port).to_socket_addrs()?.min_by_key(SocketAddr::is_ipv6).into_iter().collect()
            }
        })
    }
}

struct Routes {
    metrics_path: String,
    registry: Registry,
    health: Arc<Health>,
}

/// Binds the port, and serves it in the background for as long as the process lives.
pub async fn start(options: Options, registry: Registry, health: Arc<Health>) -> Result<(), Exit> {
    let refused = |error| Exit::setup(format!("cannot listen on --http-endpoint: {error}"));
    let listener = TcpListener::bind(&*options.endpoint.addresses().map_err(refused)?).await.map_err(refused)?;
    info!(address = %listener.local_addr().map_err(refused)?, "serving metrics and probes");
    tokio::spawn(serve(listener, Arc::new(Routes { metrics_path: options.metrics_path, registry, health })));
    Ok(())
}

async fn serve(listener: TcpListener, routes: Arc<Routes>) {
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(place) = places.clone().acquire_owned().await {
        let stream = match listener.accept().await {
            Ok((stream, _)) => stream,
            Err(error) => {
                warn!(%error, "cannot accept an HTTP connection");
                sleep(Duration::from_secs(1)).await;
                continue;
            }
        };
        let routes = routes.clone();
        let service = service_fn(move |request| std::future::ready(routes.answer(request.uri().path())));
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEADER_TIMEOUT)
            .keep_alive(false)
            .serve_connection(TokioIo::new(stream), service);
        tokio::spawn(async move {
            // An error here concerns only that client's connection.
            let _ = timeout(CONNECTION_TIMEOUT, connection).await;
            drop(place);
        });
    }
}

impl Routes {
    fn answer(&self, path: &str) -> Result<Response<String>, Infallible> {
        let probe = |result: Result<(), &str>, failure| match result {
            Ok(()) => plain(StatusCode::OK, "ok"),
            Err(reason) => plain(failure, reason),
        };
        Ok(match path {
            _ if path == self.metrics_path => self.metrics(),
            "/healthz" | "/healthz/leader-election" => {
                probe(self.health.leadership(), StatusCode::INTERNAL_SERVER_ERROR)
            }
            "/readyz" => probe(
                self.health.readiness().as_ref().copied().map_err(String::as_str),
                StatusCode::SERVICE_UNAVAILABLE,
            ),
            _ => plain(StatusCode::NOT_FOUND, "not found"),
        })
    }

    fn metrics(&self) -> Response<String> {
        let mut text = String::new();
        match prometheus_text::encode(&mut text, &self.registry) {
            Ok(()) => response(StatusCode::OK, prometheus_text::CONTENT_TYPE, text),
            Err(_) => plain(StatusCode::INTERNAL_SERVER_ERROR, "cannot encode the metrics"),
        }
    }
}

fn plain(status: StatusCode, text: &str) -> Response<String> {
    response(status, "text/plain; charset=utf-8", text.into())
}

fn response(status: StatusCode, content_type: &'static str, body: String) -> Response<String> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_read_as_go_spells_them() {
        let first =
            |text: &str| text.parse::<Endpoint>().unwrap().addresses().unwrap().first().map(ToString::to_string);
        assert_eq!(first(":8080").unwrap(), "[::]:8080");
        assert_eq!(first("localhost:8080").unwrap(), "127.0.0.1:8080");
        assert_eq!(first("[::1]:80").unwrap(), "[::1]:80");
        assert_eq!(first(""), None);
        assert!(["8080", "localhost", ":", ":65536"].iter().all(|text| text.parse::<Endpoint>().is_err()));
    }
}
