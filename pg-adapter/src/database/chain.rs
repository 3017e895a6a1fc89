//! Checks that a server's certificate leads to a root.
//!
//! rustls does so, but for two kinds that it refuses and PostgreSQL's manual has people make: a self-signed
//! certificate that is its own root, and one of version 1. For the second, any issuer with a limit that is not
//! checked here is not trusted.

use rustls::{
    CertificateError, Error, RootCertStore,
    client::verify_server_cert_signed_by_trust_anchor,
    pki_types::{CertificateDer, SignatureVerificationAlgorithm, UnixTime},
    server::ParsedCertificate,
};
use x509_cert::{
    Certificate, Version,
    der::{Decode, Encode, asn1::AnyRef, oid::AssociatedOid},
    ext::pkix::{BasicConstraints, ExtendedKeyUsage, KeyUsage, NameConstraints},
    spki::AlgorithmIdentifierOwned,
};

const MAX_INTERMEDIATES: u8 = 8;

/// What a server presented, and what to judge it by.
pub(crate) struct Chain<'a> {
    pub leaf: &'a CertificateDer<'a>,
    pub intermediates: &'a [CertificateDer<'a>],
    pub roots: &'a [CertificateDer<'a>],
    pub now: UnixTime,
    pub algorithms: &'a [&'static dyn SignatureVerificationAlgorithm],
}

impl Chain<'_> {
    pub(crate) fn verify(&self) -> Result<(), Error> {
        let leaf = parse(self.leaf)?;
        self.check_dates(&leaf)?;
        if self.roots.contains(self.leaf) {
            return Ok(());
        }
        if leaf.tbs_certificate.version == Version::V1 {
            return self.climb(leaf);
        }
        if leaf.tbs_certificate.issuer == leaf.tbs_certificate.subject {
            return Err(CertificateError::UnknownIssuer.into());
        }
        // rustls does not look at a root's dates.
        let current = self.roots.iter().filter(|root| parse(root).is_ok_and(|root| self.check_dates(&root).is_ok()));
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(current.cloned());
        let leaf = ParsedCertificate::try_from(self.leaf)?;
        verify_server_cert_signed_by_trust_anchor(&leaf, &roots, self.intermediates, self.now, self.algorithms)
    }

    /// Whether a possible issuer may sign only for certain names. Those limits are not applied to a common name.
    pub(crate) fn limits_names(&self) -> bool {
        let presented = self.intermediates.iter().chain([self.leaf]).map(parse).collect::<Result<Vec<_>, _>>();
        let Ok(presented) = presented else { return true };
        let roots: Vec<_> = self.roots.iter().flat_map(parse).collect();
        roots.iter().chain(&presented).map(|issuer| &issuer.tbs_certificate).any(|issuer| {
            presented.iter().any(|issued| issued.tbs_certificate.issuer == issuer.subject)
                && issuer.extensions.iter().flatten().any(|extension| extension.extn_id == NameConstraints::OID)
        })
    }

    fn climb(&self, mut certificate: Certificate) -> Result<(), Error> {
        let roots: Vec<_> = self.roots.iter().flat_map(parse).collect();
        let intermediates: Vec<_> = self.intermediates.iter().take(MAX_INTERMEDIATES.into()).flat_map(parse).collect();
        for below in 0..=MAX_INTERMEDIATES {
            // A root of version 1 has no way to say that it is an authority.
            let is_authority =
                |root: &Certificate| root.tbs_certificate.version == Version::V1 || may_issue(root, below);
            if roots.iter().any(|root| is_authority(root) && self.has_issued(root, &certificate)) {
                return Ok(());
            }
            let issuer =
                intermediates.iter().find(|next| may_issue(next, below) && self.has_issued(next, &certificate));
            let Some(issuer) = issuer else { break };
            certificate = issuer.clone();
        }
        Err(CertificateError::UnknownIssuer.into())
    }

    fn has_issued(&self, issuer: &Certificate, issued: &Certificate) -> bool {
        let (Ok(message), Some(signature)) = (issued.tbs_certificate.to_der(), issued.signature.as_bytes()) else {
            return false;
        };
        issuer.tbs_certificate.subject == issued.tbs_certificate.issuer
            && self.check_dates(issuer).is_ok()
            && self.algorithms.iter().any(|algorithm| {
                is_algorithm(&issued.signature_algorithm, &algorithm.signature_alg_id())
                    && has_signed(issuer, *algorithm, &message, signature)
            })
    }

    fn check_dates(&self, certificate: &Certificate) -> Result<(), CertificateError> {
        let (validity, now) = (certificate.tbs_certificate.validity, self.now.as_secs());
        if now < validity.not_before.to_unix_duration().as_secs() {
            Err(CertificateError::NotValidYet)
        } else if now > validity.not_after.to_unix_duration().as_secs() {
            Err(CertificateError::Expired)
        } else {
            Ok(())
        }
    }
}

pub(crate) fn parse(der: &CertificateDer<'_>) -> Result<Certificate, CertificateError> {
    let certificate = Certificate::from_der(der).ok().filter(|certificate| {
        certificate.tbs_certificate.version == Version::V3 || certificate.tbs_certificate.extensions.is_none()
    });
    certificate.ok_or(CertificateError::BadEncoding)
}

pub(crate) fn has_signed(
    signer: &Certificate,
    algorithm: &dyn SignatureVerificationAlgorithm,
    message: &[u8],
    signature: &[u8],
) -> bool {
    let key = &signer.tbs_certificate.subject_public_key_info;
    is_algorithm(&key.algorithm, &algorithm.public_key_alg_id())
        && algorithm.verify_signature(key.subject_public_key.raw_bytes(), message, signature).is_ok()
}

/// rustls identifies an algorithm by the contents of its DER sequence.
fn is_algorithm(identifier: &AlgorithmIdentifierOwned, contents: &[u8]) -> bool {
    identifier.to_der().is_ok_and(|der| AnyRef::from_der(&der).is_ok_and(|sequence| sequence.value() == contents))
}

/// Whether a certificate is that of an authority which may have `below` more authorities under it.
fn may_issue(certificate: &Certificate, below: u8) -> bool {
    let body = &certificate.tbs_certificate;
    let Ok(Some((_, basic))) = body.get::<BasicConstraints>() else { return false };
    basic.ca
        && basic.path_len_constraint.is_none_or(|limit| below <= limit)
        && body.get::<KeyUsage>().is_ok_and(|usage| usage.is_none_or(|(_, usage)| usage.key_cert_sign()))
        && body.extensions.iter().flatten().all(|extension| match extension.extn_id {
            BasicConstraints::OID | KeyUsage::OID => true,
            NameConstraints::OID | ExtendedKeyUsage::OID => false,
            _ => !extension.critical,
        })
}
