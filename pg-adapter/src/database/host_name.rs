//! Matches a host to a certificate by libpq's rules, which are wider than the web's: the common name counts when no
//! alternative name is of the host's kind, and an address may be written as a name.

use std::net::IpAddr;

use x509_cert::{
    Certificate,
    der::oid::db::rfc4519::COMMON_NAME,
    ext::pkix::{SubjectAltName, name::GeneralName},
};

pub(crate) fn check(certificate: &Certificate, host: &str, common_name_counts: bool) -> Result<(), String> {
    let body = &certificate.tbs_certificate;
    let alternatives =
        body.get::<SubjectAltName>().map_err(|_| "the names in the server's certificate are malformed")?;
    let (mut names, mut addresses) = (Vec::new(), Vec::new());
    for alternative in alternatives.into_iter().flat_map(|(_, alternatives)| alternatives.0) {
        match alternative {
            GeneralName::DnsName(name) => names.push(name.to_string()),
            GeneralName::IpAddress(bytes) => addresses.extend(address(bytes.as_bytes())),
            _ => {}
        }
    }
    let wanted = host.parse::<IpAddr>().ok();
    if common_name_counts && if wanted.is_some() { addresses.is_empty() } else { names.is_empty() } {
        let common = body.subject.0.iter().flat_map(|part| part.0.iter()).find(|part| part.oid == COMMON_NAME);
        names.extend(common.map(|common| String::from_utf8_lossy(common.value.value()).into()));
    }
    if names.iter().any(|name| matches(name, host)) || wanted.is_some_and(|wanted| addresses.contains(&wanted)) {
        return Ok(());
    }
    names.extend(addresses.iter().map(ToString::to_string));
    Err(format!("the server's certificate is for {names:?}, not for the host {host:?}"))
}

fn address(bytes: &[u8]) -> Option<IpAddr> {
    <[u8; 4]>::try_from(bytes).map(IpAddr::from).or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok()
}

fn matches(name: &str, host: &str) -> bool {
    match (name.strip_prefix("*."), host.split_once('.')) {
        (Some(domain), Some((label, rest))) => {
            !label.is_empty() && !domain.is_empty() && domain.eq_ignore_ascii_case(rest)
        }
        _ => name.eq_ignore_ascii_case(host),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wildcard_stands_for_exactly_one_label() {
        let hosts = ["A.db.example", "db.example", ".db.example", "a.b.db.example", "a.db.example.org"];
        assert_eq!(hosts.map(|host| matches("*.DB.example", host)), [true, false, false, false, false]);
    }
}
