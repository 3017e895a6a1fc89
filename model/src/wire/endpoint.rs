//! From a broker's URL to the HTTP exchange that switches a connection to frames. The caller has the socket.

use std::{fmt, io};

use http::Uri;

const DEFAULT_PORT: u16 = 8433;

/// Where a broker listens.
#[derive(Debug, PartialEq)]
pub struct Endpoint {
    address: String,
    /// What a reverse proxy puts before the broker's routes.
    prefix: String,
}

/// Text that is not a broker's URL.
#[derive(Debug, thiserror::Error)]
#[error("the broker's URL {0}")]
pub struct UrlError(&'static str);

impl Endpoint {
    /// Errors do not repeat the URL, which may hold a secret.
    pub fn parse(url: &str) -> Result<Self, UrlError> {
        let uri: Uri = url.trim().parse().map_err(|_| UrlError("is malformed"))?;
        let authority = uri.authority().ok_or(UrlError("has no host"))?;
        if authority.as_str().contains('@') || uri.query().is_some() {
            return Err(UrlError("cannot have a user, password or query"));
        }
        let default_port = match uri.scheme_str() {
            None => DEFAULT_PORT,
            Some("http") => 80,
            Some(_) => return Err(UrlError("must begin with http://")),
        };
        let port = match authority.port_u16() {
            Some(port) => port,
            None if authority.as_str() == authority.host() => default_port,
            None => return Err(UrlError("has an impossible port")),
        };
        Ok(Self { address: format!("{}:{port}", authority.host()), prefix: uri.path().trim_end_matches('/').into() })
    }

    /// `HOST:PORT`.
    pub fn address(&self) -> &str {
        &self.address
    }

    /// The request that asks for `protocol` at `path`. Each of the further `headers` ends in CR LF.
    pub fn upgrade_request(&self, path: &str, protocol: &str, headers: &str) -> String {
        let Self { address, prefix } = self;
        let upgrade = format!("Connection: upgrade\r\nUpgrade: {protocol}\r\n");
        format!("GET {prefix}{path} HTTP/1.1\r\nHost: {address}\r\n{upgrade}{headers}\r\n")
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "http://{}{}", self.address, self.prefix)
    }
}

/// The length of the response at the start of `input` that agrees to `protocol`, if all of it is there.
pub fn upgraded(input: &[u8], protocol: &str) -> io::Result<Option<usize>> {
    let mut headers = [httparse::EMPTY_HEADER; 64];
    let mut response = httparse::Response::new(&mut headers);
    match (response.parse(input), response.code) {
        (Ok(httparse::Status::Partial), _) => Ok(None),
        (Ok(httparse::Status::Complete(length)), Some(101)) => Ok(Some(length)),
        (Ok(_), Some(status)) => Err(io::Error::other(format!("it answers HTTP {status} when asked for {protocol}"))),
        _ => Err(io::Error::other("what listens there does not answer in HTTP")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_are_read_as_people_type_them() {
        for (url, address, prefix) in [
            ("http://127.0.0.1:8433/", "127.0.0.1:8433", ""),
            ("localhost", "localhost:8433", ""),
            ("localhost:9000", "localhost:9000", ""),
            ("HTTP://[::1]/events/", "[::1]:80", "/events"),
        ] {
            assert_eq!(Endpoint::parse(url).unwrap(), Endpoint { address: address.into(), prefix: prefix.into() });
        }
    }

    #[test]
    fn a_refused_url_is_not_repeated() {
        for url in ["postgres://app:hunter2@localhost/shop", "http://localhost:99999/hunter2", "http:// hunter2"] {
            assert!(!Endpoint::parse(url).unwrap_err().to_string().contains("hunter2"));
        }
    }
}
