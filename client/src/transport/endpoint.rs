//! A broker's URL.

use std::fmt;

use hyper::Uri;
use tokio::net::TcpStream;

use super::{Binding, Failure, Socket, Trust, binding};

const DEFAULT_PORT: u16 = 8433;

/// Where a broker listens.
#[derive(Debug, PartialEq)]
pub struct Endpoint {
    tls: bool,
    address: String,
    /// What a reverse proxy puts before the broker's routes.
    pub(super) prefix: String,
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
        let (tls, default_port) = match uri.scheme_str() {
            None => (false, DEFAULT_PORT),
            Some("http") => (false, 80),
            Some("https") => (true, 443),
            Some(_) => return Err(UrlError("must begin with http:// or https://")),
        };
        let port = match authority.port_u16() {
            Some(port) => port,
            None if authority.as_str() == authority.host() => default_port,
            None => return Err(UrlError("has an impossible port")),
        };
        let address = format!("{}:{port}", authority.host());
        Ok(Self { tls, address, prefix: uri.path().trim_end_matches('/').into() })
    }

    /// `HOST:PORT`.
    pub(crate) fn address(&self) -> &str {
        &self.address
    }

    /// The host's name or address, without brackets.
    pub fn host(&self) -> &str {
        self.address.rsplit_once(':').map_or("", |(host, _)| host.trim_matches(['[', ']']))
    }

    /// A new connection, with its binding if it has TLS.
    pub async fn open(&self, trust: &Trust) -> Result<(Socket, Option<Binding>), Failure> {
        let socket = TcpStream::connect(self.address()).await?;
        socket.set_nodelay(true)?;
        if !self.tls {
            return Ok((Box::new(socket), None));
        }
        let socket = Box::pin(trust.secure(self.host(), socket)).await?;
        let binding = binding(socket.get_ref().1)?;
        Ok((Box::new(socket), Some(binding)))
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}{}", if self.tls { "https" } else { "http" }, self.address, self.prefix)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_are_read_as_people_type_them() {
        for (typed, meant) in [
            ("http://127.0.0.1:8433/", "http://127.0.0.1:8433"),
            ("localhost", "http://localhost:8433"),
            ("localhost:9000", "http://localhost:9000"),
            ("HTTP://[::1]/events/", "http://[::1]:80/events"),
            ("HTTPS://events.example.com", "https://events.example.com:443"),
        ] {
            assert_eq!(Endpoint::parse(typed).unwrap().to_string(), meant);
        }
    }

    #[test]
    fn a_refused_url_is_not_repeated() {
        for url in ["postgres://app:hunter2@localhost/shop", "http://localhost:99999/hunter2", "http:// hunter2"] {
            assert!(!Endpoint::parse(url).unwrap_err().to_string().contains("hunter2"));
        }
    }
}
