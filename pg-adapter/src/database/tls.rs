//! Turns the `ssl*` options into a TLS client. Files are read for each connection, so renewed ones need no restart.

use std::{
    net::IpAddr,
    path::{Path, PathBuf},
    sync::Arc,
};

use rustls::{
    ClientConfig, SupportedProtocolVersion,
    crypto::{CryptoProvider, ring},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject},
    sign::{CertifiedKey, SingleCertAndKey},
    version::{TLS12, TLS13},
};
use tokio_postgres::config::SslNegotiation;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{files, options::Options, verifier::Verifier};

/// An `sslmode`, weakest first.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum Mode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

const MODES: &[(&str, Mode)] = &[
    ("disable", Mode::Disable),
    ("allow", Mode::Allow),
    ("prefer", Mode::Prefer),
    ("require", Mode::Require),
    ("verify-ca", Mode::VerifyCa),
    ("verify-full", Mode::VerifyFull),
];

/// How connections are encrypted, and who is trusted.
pub(crate) struct Tls {
    pub mode: Mode,
    pub negotiation: SslNegotiation,
    versions: Vec<&'static SupportedProtocolVersion>,
    send_name: bool,
    system_roots: bool,
    roots: Option<PathBuf>,
    revocations: Option<PathBuf>,
    certificate: Option<PathBuf>,
    key: Option<PathBuf>,
}

impl Tls {
    pub(crate) fn new(options: &Options) -> Result<Self, String> {
        let system_roots = options.text("sslrootcert") == Some("system");
        let mode = options.choice("sslmode", MODES)?;
        let mode = mode.unwrap_or(if system_roots { Mode::VerifyFull } else { Mode::Prefer });
        if system_roots && mode != Mode::VerifyFull {
            return Err("sslrootcert=system needs sslmode=verify-full".into());
        }
        let negotiations = [("postgres", SslNegotiation::Postgres), ("direct", SslNegotiation::Direct)];
        let negotiation = options.choice("sslnegotiation", &negotiations)?.unwrap_or(SslNegotiation::Postgres);
        if negotiation == SslNegotiation::Direct && mode < Mode::Require {
            return Err("sslnegotiation=direct needs sslmode=require or stronger".into());
        }
        let send_certificate = options.choice("sslcertmode", &[("disable", false), ("allow", true)])?.unwrap_or(true);
        Ok(Self {
            mode,
            negotiation,
            versions: versions(options)?,
            send_name: options.number("sslsni")? != Some(0),
            system_roots,
            roots: options.file("sslrootcert", ".postgresql/root.crt"),
            revocations: options.file("sslcrl", ".postgresql/root.crl"),
            certificate: options.file("sslcert", ".postgresql/postgresql.crt").filter(|_| send_certificate),
            key: options.file("sslkey", ".postgresql/postgresql.key"),
        })
    }

    pub(crate) fn checks_name(&self) -> bool {
        self.mode == Mode::VerifyFull
    }

    pub(crate) fn connector(&self, host: &str) -> Result<MakeRustlsConnect, String> {
        #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds with only a C compiler")]
        let provider = Arc::new(ring::default_provider());
        let verifier = Verifier {
            roots: self.roots()?,
            host: self.checks_name().then(|| host.into()),
            algorithms: provider.signature_verification_algorithms,
        };
        let identity = self.identity(&provider)?;
        let builder = ClientConfig::builder_with_provider(provider).with_protocol_versions(&self.versions);
        let builder = builder.map_err(|error| error.to_string())?;
        let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match identity {
            Some(identity) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity))),
            None => builder.with_no_client_auth(),
        };
        config.enable_sni = self.send_name;
        config.alpn_protocols = vec![b"postgresql".into()];
        Ok(MakeRustlsConnect::new(config))
    }

    /// In every mode, a root file that is there is used.
    fn roots(&self) -> Result<Option<Vec<CertificateDer<'static>>>, String> {
        if self.system_roots {
            return Ok(Some(rustls_native_certs::load_native_certs().certs));
        }
        let Some(path) = present(&self.roots) else {
            let path = self.roots.as_deref().unwrap_or(Path::new("~/.postgresql/root.crt")).display();
            return match self.mode >= Mode::VerifyCa {
                true => Err(format!("there is no root certificate file {path}; set sslrootcert to one, or to system")),
                false => Ok(None),
            };
        };
        if let Some(list) = present(&self.revocations) {
            return Err(format!("Tidings does not support revocation lists (sslcrl), and there is {}", list.display()));
        }
        certificates(path).map(Some)
    }

    /// The server matches the key to the certificate. rustls would refuse to, for a certificate of version 1.
    fn identity(&self, provider: &CryptoProvider) -> Result<Option<CertifiedKey>, String> {
        let Some(certificate) = present(&self.certificate) else { return Ok(None) };
        let path = present(&self.key).ok_or_else(|| format!("{} has no key; set sslkey", certificate.display()))?;
        let bytes = files::read_secret(path, 0o040)?.unwrap_or_default();
        let key = PrivateKeyDer::from_pem_slice(&bytes).ok().or_else(|| PrivateKeyDer::try_from(bytes).ok());
        let key = key.and_then(|key| provider.key_provider.load_private_key(key).ok()).ok_or_else(|| {
            format!("sslkey {} is not an unencrypted RSA, P-256, P-384 or Ed25519 key", path.display())
        })?;
        Ok(Some(CertifiedKey::new(certificates(certificate)?, key)))
    }
}

/// What the handshake calls a host. rustls refuses some names that resolve; the certificate is checked against the
/// host as it was written, whatever this gives.
pub(crate) fn server_name(host: &str, address: IpAddr) -> String {
    if ServerName::try_from(host).is_ok() { host.into() } else { address.to_string() }
}

fn present(path: &Option<PathBuf>) -> Option<&Path> {
    path.as_deref().filter(|path| path.exists())
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&files::read(path)?.unwrap_or_default()).collect();
    found.ok().filter(|found| !found.is_empty()).ok_or_else(|| format!("{} holds no PEM certificate", path.display()))
}

fn versions(options: &Options) -> Result<Vec<&'static SupportedProtocolVersion>, String> {
    let minor = |keyword, default| {
        let Some(name) = options.text(keyword) else { return Ok(default) };
        let known =
            ["TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3"].iter().position(|known| known.eq_ignore_ascii_case(name));
        known.ok_or_else(|| format!("{keyword} must be TLSv1.2 or TLSv1.3"))
    };
    let allowed = minor("ssl_min_protocol_version", 2)?..=minor("ssl_max_protocol_version", 3)?;
    let versions: Vec<_> = [(3, &TLS13), (2, &TLS12)]
        .into_iter()
        .filter_map(|(minor, version)| allowed.contains(&minor).then_some(version))
        .collect();
    if versions.is_empty() {
        return Err("ssl_min_protocol_version and ssl_max_protocol_version must allow TLSv1.2 or TLSv1.3".into());
    }
    Ok(versions)
}
