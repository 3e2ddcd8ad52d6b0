//! The connection to a CSI driver, its typed calls, and the one place where gRPC results are classified.

mod classify;
mod driver;
mod exchange;
mod handshake;
mod list;
mod metrics;
mod redact;
mod reply;
mod request;
mod transport;
mod version;

#[allow(clippy::all, reason = "generated")]
mod proto {
    tonic::include_proto!("csi.v1");
}

pub use classify::classify;
pub use driver::{Driver, Options, Supervisor};
pub use handshake::Incompatible;
pub use metrics::Metrics;
pub use version::Version;
