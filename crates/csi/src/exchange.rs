//! Sends gRPC requests that share one deadline, and records the duration of each.

use std::time::Duration;

use http::Uri;
use http::uri::PathAndQuery;
use tokio::time::Instant;
use tonic::client::Grpc;
use tonic::{Code, Status};
use tonic_prost::ProstCodec;

use super::transport::{MAX_REPLY_BYTES, Transport, attribute, local};
use super::{Metrics, proto};

/// tonic panics on a deadline that its header cannot express.
const MAX_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 3600);

/// A request message, which in CSI belongs to exactly one method.
pub trait Method: prost::Message + 'static {
    const PATH: &'static str;
    type Response: prost::Message + Default + 'static;
}

macro_rules! methods {
    ($($path:literal: $request:ident -> $response:ident,)*) => {$(
        impl Method for proto::$request {
            const PATH: &'static str = concat!("/csi.v1.", $path);
            type Response = proto::$response;
        }
    )*};
}

methods! {
    "Identity/GetPluginInfo": GetPluginInfoRequest -> GetPluginInfoResponse,
    "Identity/GetPluginCapabilities": GetPluginCapabilitiesRequest -> GetPluginCapabilitiesResponse,
    "Identity/Probe": ProbeRequest -> ProbeResponse,
    "Controller/ControllerGetCapabilities": ControllerGetCapabilitiesRequest -> ControllerGetCapabilitiesResponse,
    "Controller/CreateSnapshot": CreateSnapshotRequest -> CreateSnapshotResponse,
    "Controller/DeleteSnapshot": DeleteSnapshotRequest -> DeleteSnapshotResponse,
    "Controller/ListSnapshots": ListSnapshotsRequest -> ListSnapshotsResponse,
    "Controller/CreateVolume": CreateVolumeRequest -> CreateVolumeResponse,
    "Controller/ValidateVolumeCapabilities": ValidateVolumeCapabilitiesRequest -> ValidateVolumeCapabilitiesResponse,
    "Controller/DeleteVolume": DeleteVolumeRequest -> DeleteVolumeResponse,
    "GroupController/GroupControllerGetCapabilities":
        GroupControllerGetCapabilitiesRequest -> GroupControllerGetCapabilitiesResponse,
    "GroupController/CreateVolumeGroupSnapshot": CreateVolumeGroupSnapshotRequest -> CreateVolumeGroupSnapshotResponse,
    "GroupController/DeleteVolumeGroupSnapshot": DeleteVolumeGroupSnapshotRequest -> DeleteVolumeGroupSnapshotResponse,
    "GroupController/GetVolumeGroupSnapshot": GetVolumeGroupSnapshotRequest -> GetVolumeGroupSnapshotResponse,
}

#[derive(Clone)]
pub struct Exchange<'a> {
    transport: &'a Transport,
    metrics: &'a Metrics,
    driver: &'a str,
    timeout: Duration,
    deadline: Instant,
}

impl<'a> Exchange<'a> {
    pub fn new(transport: &'a Transport, metrics: &'a Metrics, driver: &'a str, timeout: Duration) -> Exchange<'a> {
        let timeout = timeout.min(MAX_TIMEOUT);
        Exchange { transport, metrics, driver, timeout, deadline: Instant::now() + timeout }
    }

    pub async fn send<M: Method>(&self, message: M) -> Result<M::Response, Status> {
        let started = Instant::now();
        let mut request = tonic::Request::new(message);
        request.set_timeout(self.deadline.saturating_duration_since(started));

        // Some gRPC servers refuse a socket's path as the authority.
        let mut client = Grpc::with_origin(self.transport.clone(), Uri::from_static("http://localhost"))
            .max_decoding_message_size(MAX_REPLY_BYTES);
        let response = client.unary(request, PathAndQuery::from_static(M::PATH), ProstCodec::default());
        let result = match tokio::time::timeout_at(self.deadline, response).await {
            Ok(Ok(response)) => Ok(response.into_inner()),
            Ok(Err(status)) => Err(self.explain(attribute(status))),
            Err(_) => Err(self.timed_out()),
        };

        let code = result.as_ref().map_or_else(Status::code, |_| Code::Ok);
        self.metrics.observe(self.driver, M::PATH, code, started.elapsed());
        result
    }

    /// The driver's gRPC library has our deadline too, and may end the call an instant before our own timer does. Many
    /// drivers wrap that in `INTERNAL`, so the code says nothing then.
    fn explain(&self, status: Status) -> Status {
        let due = Instant::now() + Duration::from_millis(5) >= self.deadline;
        if due { self.timed_out() } else { status }
    }

    fn timed_out(&self) -> Status {
        local(Code::DeadlineExceeded, format!("deadline exceeded: the driver did not answer in {:?}", self.timeout))
    }
}
