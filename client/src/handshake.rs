//! From a broker's URL to a socket that speaks the native protocol.

use std::{io, time::Duration};

use bytes::{Buf, BytesMut};
use http::Uri;
use tidings_model::wire;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::Error;

const TIMEOUT: Duration = Duration::from_secs(5);
const DEFAULT_PORT: u16 = 8433;
const MAX_RESPONSE_BYTES: usize = 16 << 10;

/// Where a broker listens.
#[derive(Debug, PartialEq)]
pub(crate) struct Endpoint {
    address: String,
    /// What a reverse proxy puts before the broker's routes.
    prefix: String,
}

impl Endpoint {
    /// Errors do not repeat the URL, which may hold a secret.
    pub(crate) fn parse(url: &str) -> Result<Self, Error> {
        let bad = |what: &str| Error::Url(format!("the broker's URL {what}"));
        let uri: Uri = url.trim().parse().map_err(|_| bad("is malformed"))?;
        let authority = uri.authority().ok_or_else(|| bad("has no host"))?;
        if authority.as_str().contains('@') || uri.query().is_some() {
            return Err(bad("cannot have a user, password or query"));
        }
        let default_port = match uri.scheme_str() {
            None => DEFAULT_PORT,
            Some("http") => 80,
            Some(_) => return Err(bad("must begin with http://")),
        };
        let port = match authority.port_u16() {
            Some(port) => port,
            None if authority.as_str() == authority.host() => default_port,
            None => return Err(bad("has an impossible port")),
        };
        Ok(Self { address: format!("{}:{port}", authority.host()), prefix: uri.path().trim_end_matches('/').into() })
    }

    pub(crate) fn address(&self) -> &str {
        &self.address
    }

    /// Gives the socket, and the bytes that followed the HTTP response.
    pub(crate) async fn connect(&self) -> Result<(TcpStream, BytesMut), Error> {
        let attempt = tokio::time::timeout(TIMEOUT, self.upgrade()).await;
        let attempt = attempt.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()));
        attempt.map_err(|cause| Error::Connect { address: self.address.clone(), cause })
    }

    async fn upgrade(&self) -> io::Result<(TcpStream, BytesMut)> {
        let Self { address, prefix } = self;
        let mut socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        let (path, protocol) = (wire::PATH, wire::PROTOCOL);
        let request = format!(
            "GET {prefix}{path} HTTP/1.1\r\nHost: {address}\r\nConnection: upgrade\r\nUpgrade: {protocol}\r\n\r\n"
        );
        socket.write_all(request.as_bytes()).await?;

        let mut input = BytesMut::new();
        while input.len() < MAX_RESPONSE_BYTES && socket.read_buf(&mut input).await? > 0 {
            let mut headers = [httparse::EMPTY_HEADER; 64];
            let mut response = httparse::Response::new(&mut headers);
            match (response.parse(&input), response.code) {
                (Ok(httparse::Status::Partial), _) => {}
                (Ok(httparse::Status::Complete(length)), Some(101)) => {
                    input.advance(length);
                    return Ok((socket, input));
                }
                (Ok(_), Some(status)) => {
                    return Err(io::Error::other(format!("it answers HTTP {status} when asked for {protocol}")));
                }
                _ => break,
            }
        }
        Err(io::Error::other("what listens there does not answer in HTTP"))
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
