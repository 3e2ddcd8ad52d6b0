//! One memory budget for the requests of all connections.

use std::sync::Arc;

use axum::body::Bytes;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// A number of bytes. A request is charged for what has arrived, so that declaring a length reserves nothing.
#[derive(Clone)]
pub struct Budget(Arc<Semaphore>);

/// Bytes that count against the budget until they are dropped.
#[derive(Default)]
pub struct Charged {
    bytes: Vec<u8>,
    permit: Option<OwnedSemaphorePermit>,
}

impl Budget {
    pub fn new(bytes: usize) -> Budget {
        Budget(Arc::new(Semaphore::new(bytes)))
    }

    /// Appends `more`, or gives `None` if there is no room. Requests that waited for room could block each other.
    pub fn append(&self, to: &mut Charged, more: &[u8]) -> Option<()> {
        let permit = self.0.clone().try_acquire_many_owned(more.len().try_into().ok()?).ok()?;
        match &mut to.permit {
            Some(acquired) => acquired.merge(permit),
            None => to.permit = Some(permit),
        }
        to.bytes.extend_from_slice(more);
        Some(())
    }
}

impl Charged {
    /// Replaces the request with its response, which counts against the budget until the client has read it.
    pub fn replace(self, answer: String) -> Bytes {
        Bytes::from_owner(Charged { bytes: answer.into_bytes(), permit: self.permit })
    }
}

impl AsRef<[u8]> for Charged {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}
