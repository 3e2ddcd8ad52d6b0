//! What keeps the webhook from serving.

use std::io;
use std::path::PathBuf;

/// Why the webhook cannot start, or cannot use a new certificate.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {path}: {cause}")]
    Read { path: PathBuf, cause: io::Error },
    #[error("{0} holds no well-formed PEM certificate")]
    NoCertificate(PathBuf),
    #[error("{0} holds no well-formed, unencrypted PEM private key")]
    NoKey(PathBuf),
    #[error("cannot use the certificate in {cert_file} with the key in {key_file}: {cause}")]
    Pair { cert_file: PathBuf, key_file: PathBuf, cause: rustls::Error },
    #[error("cannot listen on port {port}: {cause}")]
    Listen { port: u16, cause: io::Error },
}
