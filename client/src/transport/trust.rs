//! Whose certificates are believed, and what to say of one that is not.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;
use rustls::{
    CertificateError, ClientConfig, ConnectionCommon, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        Resumption,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{CryptoProvider, WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::ParsedCertificate,
};
use tokio::net::TcpStream;
use tokio_rustls::{TlsConnector, client::TlsStream};

use super::{Failure, read_certificates};

type Certificates = Vec<CertificateDer<'static>>;

/// A value that both ends of one TLS session have, and no other session has.
pub type Binding = [u8; 32];

/// The certificates of a file, or by default the system's.
#[derive(Debug, Default)]
pub struct Trust {
    file: Option<PathBuf>,
    /// What was last read. It stays in use while the file is being replaced.
    last: Mutex<Option<Arc<Verifier>>>,
}

#[derive(Debug)]
struct Verifier {
    certificates: Certificates,
    roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

/// The cryptography of every TLS connection to a broker.
pub fn provider() -> Arc<CryptoProvider> {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds with only a C compiler")]
    Arc::new(rustls::crypto::ring::default_provider())
}

/// The binding of a session whose handshake is done.
pub fn binding<Side>(session: &ConnectionCommon<Side>) -> io::Result<Binding> {
    session.export_keying_material([0; 32], b"EXPORTER-tidings-peer", None).map_err(io::Error::other)
}

impl Trust {
    /// Only the certificates in this PEM file.
    pub fn file(path: &Path) -> Result<Self, String> {
        Ok(Self { last: Mutex::new(Some(Verifier::of_file(path, read_certificates(path)?)?)), file: Some(path.into()) })
    }

    pub(super) async fn secure(&self, host: &str, socket: TcpStream) -> Result<TlsStream<TcpStream>, Failure> {
        let name = ServerName::try_from(host.to_owned());
        let name = name.map_err(|_| Failure::Tls("no certificate can have this host's name".into()))?;
        let builder = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
        let builder = builder.map_err(io::Error::other)?.dangerous();
        let mut config = builder.with_custom_certificate_verifier(self.verifier()).with_no_client_auth();
        config.resumption = Resumption::disabled();
        TlsConnector::from(Arc::new(config)).connect(name, socket).await.map_err(|error| {
            match error.get_ref().and_then(|cause| cause.downcast_ref()).map(|cause| self.explain(cause)) {
                Some(why) => Failure::Tls(why),
                None => Failure::Io(error),
            }
        })
    }

    fn verifier(&self) -> Arc<Verifier> {
        let mut last = self.last.lock();
        let last = last.get_or_insert_with(|| Verifier::new(rustls_native_certs::load_native_certs().certs));
        if let Some(path) = &self.file
            && let Ok(certificates) = read_certificates(path)
            && certificates != last.certificates
            && let Ok(verifier) = Verifier::of_file(path, certificates)
        {
            *last = verifier;
        }
        last.clone()
    }

    fn explain(&self, error: &rustls::Error) -> String {
        use CertificateError::{BadSignature, Expired, ExpiredContext, NotValidForNameContext, UnknownIssuer};
        let untrusted = || match &self.file {
            Some(path) => format!("its certificate is not signed by an authority in {}", path.display()),
            None => "its certificate is not signed by an authority that this system trusts; name one with --ca".into(),
        };
        match error {
            rustls::Error::InvalidMessage(_) => "it does not speak TLS; try http://".into(),
            rustls::Error::InvalidCertificate(UnknownIssuer | BadSignature) => untrusted(),
            rustls::Error::InvalidCertificate(Expired | ExpiredContext { .. }) => "its certificate has expired".into(),
            rustls::Error::InvalidCertificate(cause @ NotValidForNameContext { .. }) => {
                format!("its certificate is for another host: {cause}")
            }
            error if is_an_authority(error) => untrusted(),
            error => error.to_string(),
        }
    }
}

impl Verifier {
    fn new(certificates: Certificates) -> Arc<Self> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates.iter().cloned());
        Arc::new(Self { certificates, roots, algorithms: provider().signature_verification_algorithms })
    }

    fn of_file(path: &Path, certificates: Certificates) -> Result<Arc<Self>, String> {
        let verifier = Some(Self::new(certificates)).filter(|verifier| !verifier.roots.is_empty());
        verifier.ok_or_else(|| format!("the certificates in {} are damaged", path.display()))
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let parsed = ParsedCertificate::try_from(own)?;
        match verify_server_cert_signed_by_trust_anchor(&parsed, &self.roots, chain, now, self.algorithms.all) {
            // `openssl req -x509` marks a self-signed certificate as an authority. Its dates have been checked by now.
            Err(error) if is_an_authority(&error) && self.certificates.iter().any(|known| known[..] == own[..]) => {}
            verdict => verdict?,
        }
        verify_server_name(&parsed, name).map(|()| ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

/// Whether a server's certificate was refused for being that of an authority.
fn is_an_authority(error: &rustls::Error) -> bool {
    let rustls::Error::InvalidCertificate(CertificateError::Other(cause)) = error else { return false };
    cause.0.downcast_ref::<webpki::Error>() == Some(&webpki::Error::CaUsedAsEndEntity)
}
