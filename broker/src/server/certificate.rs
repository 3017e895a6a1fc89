//! The broker's own certificate. Its files are watched, and a pair that is not sound never replaces one that is.

use std::{
    path::Path,
    sync::Arc,
    time::{Duration, SystemTime},
};

use parking_lot::Mutex;
use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};
use tidings_client::transport::{provider, read_certificates, read_text};
use tokio_rustls::TlsAcceptor;
use x509_cert::{Version, der::Decode};

use crate::{Error, TlsFiles};

const LOOK_EVERY: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct Certificate {
    files: TlsFiles,
    current: Mutex<Arc<CertifiedKey>>,
}

impl Certificate {
    pub(super) fn load(files: &TlsFiles) -> Result<Arc<Self>, Error> {
        let current = chain(&files.certificate).and_then(|chain| with_key(chain, files)).map_err(Error::Setting)?;
        Ok(Arc::new(Self { files: files.clone(), current: Mutex::new(current) }))
    }

    pub(super) fn acceptor(self: Arc<Self>) -> TlsAcceptor {
        let builder = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
        let mut config = builder.expect("ring has TLS 1.2 and 1.3").with_no_client_auth().with_cert_resolver(self);
        // Without it, someone in between can give two sessions of TLS 1.2 the same binding.
        config.require_ems = true;
        Arc::new(config).into()
    }

    /// Takes up renewed files, for ever. Open connections are not affected.
    pub(super) async fn watch(self: Arc<Self>) {
        let mut told = None;
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            let shared = self.clone();
            let trouble = tokio::task::spawn_blocking(move || shared.renew()).await.ok().and_then(Result::err);
            if let Some(trouble) = trouble.as_ref().filter(|_| trouble != told) {
                tracing::warn!("{trouble}; still serving the certificate that was read before");
            }
            told = trouble;
        }
    }

    fn renew(&self) -> Result<(), String> {
        let chain = chain(&self.files.certificate)?;
        if chain != self.current.lock().cert {
            *self.current.lock() = with_key(chain, &self.files)?;
            tracing::info!("serving the renewed certificate in {}", self.files.certificate.display());
        }
        Ok(())
    }
}

impl ResolvesServerCert for Certificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.current.lock().clone())
    }
}

/// The certificates of a file whose first one clients can accept today.
fn chain(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let (chain, file) = (read_certificates(path)?, path.display());
    let own = x509_cert::Certificate::from_der(&chain[0]);
    let own = own.map_err(|error| format!("the certificate in {file} is damaged: {error}"))?.tbs_certificate;
    let (from, until, now) = (own.validity.not_before, own.validity.not_after, SystemTime::now());
    if until.to_system_time() < now {
        return Err(format!("the certificate in {file} expired at {until}"));
    }
    if from.to_system_time() > now {
        return Err(format!("the certificate in {file} is not valid until {from}"));
    }
    if own.version != Version::V3 {
        return Err(format!("the certificate in {file} names no host; make one with a subjectAltName"));
    }
    Ok(chain)
}

fn with_key(chain: Vec<CertificateDer<'static>>, files: &TlsFiles) -> Result<Arc<CertifiedKey>, String> {
    let (text, file, certificate) = (read_text(&files.key)?, files.key.display(), files.certificate.display());
    if text.contains("BEGIN ENCRYPTED") || text.contains("Proc-Type: 4,ENCRYPTED") {
        return Err(format!("the key in {file} has a passphrase; remove it with `openssl pkey`"));
    }
    let key = PrivateKeyDer::from_pem_slice(text.as_bytes()).map_err(|_| format!("{file} holds no PEM private key"))?;
    let key = provider().key_provider.load_private_key(key);
    let key = key.map_err(|_| format!("the key in {file} is not RSA of 2048 to 4096 bits, P-256, P-384 or Ed25519"))?;
    let certified = CertifiedKey::new(chain, key);
    match certified.keys_match() {
        Ok(()) => Ok(Arc::new(certified)),
        Err(rustls::Error::InconsistentKeys(_)) => {
            Err(format!("the key in {file} does not belong to the first certificate in {certificate}"))
        }
        Err(error) => Err(format!("the certificate in {certificate} cannot be used: {error}")),
    }
}
