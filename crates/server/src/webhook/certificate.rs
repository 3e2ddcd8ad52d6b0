//! The serving certificate, which follows its two files.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

use super::Error;

pub struct Certificate {
    files: Files,
    /// What `acceptor` was made from.
    pem: Pem,
    acceptor: TlsAcceptor,
    /// Why the files as they are now cannot be used, so that it is logged once.
    complaint: Option<String>,
}

struct Files {
    cert: PathBuf,
    key: PathBuf,
}

#[derive(PartialEq)]
struct Pem {
    chain: String,
    key: String,
}

impl Certificate {
    pub fn load(cert: PathBuf, key: PathBuf) -> Result<Certificate, Error> {
        let files = Files { cert, key };
        let pem = files.read()?;
        Ok(Certificate { acceptor: files.parse(&pem)?, files, pem, complaint: None })
    }

    pub fn acceptor(&self) -> TlsAcceptor {
        self.acceptor.clone()
    }

    /// Compares contents, since the kubelet updates a Secret volume by swapping a symlink above the files. A pair that
    /// is read halfway through a change does not match, and is passed over like any other bad one.
    pub fn reload(&mut self) {
        let complaint = self.try_reload().err().map(|error| error.to_string());
        if let Some(error) = complaint.as_ref().filter(|_| complaint != self.complaint) {
            tracing::warn!(%error, "Keeping the last good certificate");
        }
        self.complaint = complaint;
    }

    fn try_reload(&mut self) -> Result<(), Error> {
        let pem = self.files.read()?;
        if pem != self.pem {
            self.acceptor = self.files.parse(&pem)?;
            self.pem = pem;
            tracing::info!("Loaded a new certificate");
        }
        Ok(())
    }
}

impl Files {
    fn read(&self) -> Result<Pem, Error> {
        let read = |path: &Path| match fs::read_to_string(path) {
            Ok(text) => Ok(text.trim_start_matches('\u{feff}').to_owned()),
            Err(cause) => Err(Error::Read { path: path.into(), cause }),
        };
        Ok(Pem { chain: read(&self.cert)?, key: read(&self.key)? })
    }

    /// The PEM parser's own errors are dropped, because they can quote a line of the key.
    fn parse(&self, pem: &Pem) -> Result<TlsAcceptor, Error> {
        let chain = CertificateDer::pem_slice_iter(pem.chain.as_bytes()).collect::<Result<Vec<_>, _>>().ok();
        let chain = chain.filter(|chain| !chain.is_empty()).ok_or_else(|| Error::NoCertificate(self.cert.clone()))?;
        let key = PrivateKeyDer::from_pem_slice(pem.key.as_bytes()).map_err(|_| Error::NoKey(self.key.clone()))?;
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but the alternative is a C library")]
        let provider = rustls::crypto::ring::default_provider();
        let config = ServerConfig::builder_with_provider(Arc::new(provider))
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
            .map_err(|cause| Error::Pair { cert_file: self.cert.clone(), key_file: self.key.clone(), cause })?;
        Ok(Arc::new(config).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pair() -> (String, String) {
        let pair = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
        (pair.cert.pem(), pair.signing_key.serialize_pem())
    }

    fn complaint(cert: &str, key: &str) -> Option<String> {
        let folder = tempfile::tempdir().unwrap();
        let [cert_file, key_file] = ["tls.crt", "tls.key"].map(|name| folder.path().join(name));
        fs::write(&cert_file, cert).unwrap();
        fs::write(&key_file, key).unwrap();
        Certificate::load(cert_file, key_file).err().map(|error| error.to_string())
    }

    #[test]
    fn files_saved_on_windows_are_read() {
        let (cert, key) = pair();
        let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
        assert_eq!(complaint(&windows(&cert), &windows(&key)), None);
    }

    #[test]
    fn a_bad_pair_is_refused_with_the_file_at_fault() {
        let ((cert, key), (_, other_key)) = (pair(), pair());
        assert!(complaint(&key, &key).unwrap().ends_with("tls.crt holds no well-formed PEM certificate"));
        assert!(complaint(&cert, &other_key).unwrap().contains("KeyMismatch"));
        for bad_key in [cert.clone(), key.replace('\n', " "), String::new()] {
            let complaint = complaint(&cert, &bad_key).unwrap();
            assert!(complaint.ends_with("tls.key holds no well-formed, unencrypted PEM private key"), "{complaint}");
        }
    }
}
