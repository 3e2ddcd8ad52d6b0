//! Which objects one watch follows.

use crate::api::Kind;

/// One kind to watch, with optional selectors.
#[derive(Clone, Debug)]
pub struct Watch {
    pub kind: Kind,
    pub labels: Option<String>,
    pub fields: Option<String>,
}
