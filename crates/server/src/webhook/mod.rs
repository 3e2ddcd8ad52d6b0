//! `snapwarden webhook`: the HTTPS server that the API server asks to convert VolumeGroupSnapshotContents.

mod budget;
mod certificate;
mod convert;
mod error;
mod review;
mod routes;

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::pin::pin;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{interval, sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use self::certificate::Certificate;
pub use self::error::Error;
use self::routes::TIME_LIMIT;

/// How long a connection may wait for the head of its next request.
const IDLE_LIMIT: Duration = Duration::from_secs(15);
/// Ends the connection of a client that has stopped reading, and lets the API server find new replicas.
const CONNECTION_LIFETIME: Duration = Duration::from_secs(300);
/// An API server has at most 600 requests in flight by default. Further connections wait in the kernel's queue.
const MAX_CONNECTIONS: usize = 1000;
/// What one connection may buffer outside the memory budget, and so the limit on the head of a request.
const READ_BUFFER: usize = 16 << 10;
const RELOAD_INTERVAL: Duration = Duration::from_secs(1);
/// `accept` fails again at once while the process is out of file descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Options {
    /// The certificate and then its chain, in PEM.
    pub cert_file: PathBuf,
    /// The certificate's private key, in PEM.
    pub key_file: PathBuf,
    /// The port to listen on, on all interfaces.
    pub port: u16,
}

/// Serves until `stop`, and then finishes the requests that it has begun.
pub async fn serve(options: Options, stop: CancellationToken) -> Result<(), Error> {
    let Options { cert_file, key_file, port } = options;
    let mut certificate = Certificate::load(cert_file, key_file)?;
    // The IPv6 socket takes IPv4 too. The second address is for a host without IPv6.
    let addresses = [SocketAddr::from((Ipv6Addr::UNSPECIFIED, port)), SocketAddr::from((Ipv4Addr::UNSPECIFIED, port))];
    let listener = TcpListener::bind(addresses.as_slice()).await.map_err(|cause| Error::Listen { port, cause })?;
    tracing::info!(port, "Serving conversions");

    let routes = routes::router();
    let mut connections = JoinSet::new();
    let mut reload = interval(RELOAD_INTERVAL);
    loop {
        tokio::select! {
            () = stop.cancelled() => break,
            _ = reload.tick() => certificate.reload(),
            Some(_) = connections.join_next() => {}
            accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                Ok((stream, peer)) => {
                    let served = connection(stream, certificate.acceptor(), routes.clone(), stop.clone());
                    connections.spawn(async move {
                        if let Err(error) = served.await {
                            tracing::debug!(%peer, %error, "A connection ended early");
                        }
                    });
                }
                Err(error) => {
                    tracing::warn!(%error, "Cannot accept a connection");
                    sleep(ACCEPT_PAUSE).await;
                }
            },
        }
    }
    drop(listener);
    while connections.join_next().await.is_some() {}
    Ok(())
}

async fn connection(
    stream: TcpStream,
    tls: TlsAcceptor,
    routes: Router,
    stop: CancellationToken,
) -> anyhow::Result<()> {
    stream.set_nodelay(true)?;
    let stream = timeout(TIME_LIMIT, tls.accept(stream)).await??;
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(IDLE_LIMIT).max_buf_size(READ_BUFFER);
    let mut served = pin!(http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes)));
    tokio::select! {
        ended = served.as_mut() => return Ok(ended?),
        () = stop.cancelled() => {}
        () = sleep(CONNECTION_LIFETIME) => {}
    }
    served.as_mut().graceful_shutdown();
    Ok(timeout(TIME_LIMIT, served).await??)
}
