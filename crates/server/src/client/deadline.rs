//! One deadline for a request, from its first byte to the last byte of the reply.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use http::Response;
use hyper::body::{Body, Frame, SizeHint};
use tokio::time::{Sleep, sleep};
use tower::BoxError;

/// A reply that fails once its time is up.
pub struct Timed<B> {
    body: B,
    timer: Option<Pin<Box<Sleep>>>,
}

/// A reply that is `endless` has to begin within the limit, and may then take as long as it likes.
pub async fn within<B, E: Into<BoxError>>(
    limit: Duration,
    endless: bool,
    request: impl Future<Output = Result<Response<B>, E>>,
) -> Result<Response<Timed<B>>, BoxError> {
    let mut timer = Box::pin(sleep(limit));
    let response = tokio::select! {
        biased;
        response = request => response.map_err(Into::into)?,
        () = &mut timer => return Err(too_late()),
    };
    Ok(response.map(|body| Timed { body, timer: (!endless).then_some(timer) }))
}

fn too_late() -> BoxError {
    io::Error::new(io::ErrorKind::TimedOut, "the API server did not answer in time").into()
}

impl<B: Body<Error: Into<BoxError>> + Unpin> Body for Timed<B> {
    type Data = B::Data;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<B::Data>, BoxError>>> {
        let frame = Pin::new(&mut self.body).poll_frame(cx).map_err(Into::into);
        if frame.is_pending() && self.timer.as_mut().is_some_and(|timer| timer.as_mut().poll(cx).is_ready()) {
            return Poll::Ready(Some(Err(too_late())));
        }
        frame
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

#[cfg(test)]
mod tests {
    use futures::{future, stream};
    use http_body_util::{BodyExt, StreamBody};
    use hyper::body::Bytes;

    use super::*;

    const LIMIT: Duration = Duration::from_millis(5);

    #[tokio::test]
    async fn a_reply_that_never_begins_fails() {
        assert!(within(LIMIT, true, future::pending::<io::Result<Response<()>>>()).await.is_err());
    }

    #[tokio::test]
    async fn a_reply_that_stalls_half_way_fails_unless_it_is_a_watch() {
        for endless in [false, true] {
            let stalled = StreamBody::new(stream::pending::<io::Result<Frame<Bytes>>>());
            let response = within(LIMIT, endless, future::ok::<_, io::Error>(Response::new(stalled))).await.unwrap();
            let read = tokio::time::timeout(LIMIT * 4, response.collect()).await;
            assert_eq!(read.ok().map(|body| body.is_err()), (!endless).then_some(true));
        }
    }
}
