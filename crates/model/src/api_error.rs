//! How a request to the API server can fail, as far as the engine tells failures apart.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ApiError {
    /// The API server says that this very object does not exist.
    #[error("it does not exist")]
    NotFound,
    /// The object has changed since we read it or, for a create, exists already.
    #[error("it has changed meanwhile")]
    Conflict,
    /// The request is refused until someone changes RBAC, an admission policy or a CRD.
    #[error("{0}")]
    Refused(String),
    /// The outcome is unknown: the request may have taken effect.
    #[error("{0}")]
    Unavailable(String),
}
