//! One HTTP/2 connection to the driver's socket.
//!
//! tonic's own channel redials behind the caller's back, which would let a call reach a driver that has not been
//! checked. It also makes statuses of its own that look like the driver's, such as `OUT_OF_RANGE` for a large reply.
//! This transport never redials, and remembers which statuses really came over the wire.

use std::error::Error;
use std::path::Path;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures::future::BoxFuture;
use http::{HeaderMap, Request, Response};
use http_body_util::{BodyExt, Limited};
use hyper::client::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use percent_encoding::percent_decode;
use tokio::net::UnixStream;
use tokio::task::JoinHandle;
use tonic::body::Body;
use tonic::{Code, Status};
use tower::BoxError;

/// The largest reply that is read. gRPC's usual limit is 4 MiB.
pub const MAX_REPLY_BYTES: usize = 16 << 20;

/// A status message travels in a header, where percent-encoding can triple 1 MiB of text.
const MAX_HEADER_BYTES: u32 = 4 << 20;

#[derive(Clone)]
pub struct Transport(http2::SendRequest<Body>);

/// Ends when the connection does, whether or not a call is in flight.
pub type Closed = JoinHandle<hyper::Result<()>>;

impl Transport {
    pub async fn dial(socket: &Path) -> Result<(Transport, Closed), BoxError> {
        let stream = TokioIo::new(UnixStream::connect(socket).await?);
        let (sender, connection) =
            http2::Builder::new(TokioExecutor::new()).max_header_list_size(MAX_HEADER_BYTES).handshake(stream).await?;
        Ok((Transport(sender), tokio::spawn(connection)))
    }

    pub fn is_closed(&self) -> bool {
        self.0.is_closed()
    }
}

impl tower::Service<Request<Body>> for Transport {
    type Response = Response<Body>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Response<Body>, BoxError>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.0.poll_ready(context).map_err(Into::into)
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let response = self.0.send_request(request);
        Box::pin(async move {
            let (mut head, body) = response.await?.into_parts();
            take_status(&mut head.headers)?;
            let body = Limited::new(body, MAX_REPLY_BYTES).collect().await?;
            let mut trailers = body.trailers().cloned().unwrap_or_default();
            take_status(&mut trailers)?;
            let body = http_body_util::Full::new(body.to_bytes()).with_trailers(async { Some(Ok(trailers)) });
            Ok(Response::from_parts(head, Body::new(body)))
        })
    }
}

/// A status other than OK that the driver itself sent.
#[derive(Debug, thiserror::Error)]
#[error("status {code:?}")]
struct Sent {
    code: Code,
    message: String,
}

/// Reads the status before tonic can: it loses the code of a message that is not UTF-8, and panics on details that
/// are not base64.
fn take_status(headers: &mut HeaderMap) -> Result<(), Sent> {
    headers.remove("grpc-status-details-bin");
    let message = headers.remove("grpc-message");
    match headers.get("grpc-status").map(|code| Code::from_bytes(code.as_bytes())) {
        None | Some(Code::Ok) => Ok(()),
        Some(code) => {
            let message = message.map(|text| percent_decode(text.as_bytes()).decode_utf8_lossy().into_owned());
            Err(Sent { code, message: message.unwrap_or_default() })
        }
    }
}

/// Restates what tonic returned, so that it has a `source` unless the driver sent it.
pub fn attribute(status: Status) -> Status {
    match status.source() {
        Some(source) => match source.downcast_ref::<Sent>() {
            Some(sent) => Status::new(sent.code, &sent.message),
            None => local(Code::Unavailable, format!("no complete reply from the driver: {}", status.message())),
        },
        None => local(Code::Internal, format!("cannot read the driver's reply: {}", status.message())),
    }
}

/// Makes a status for a failure that arose on our side.
pub fn local(code: Code, message: impl Into<String>) -> Status {
    #[derive(Debug, thiserror::Error)]
    #[error("not sent by the driver")]
    struct Local;

    let mut status = Status::new(code, message);
    status.set_source(Arc::new(Local));
    status
}
