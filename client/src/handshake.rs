//! From a broker's URL to a socket that speaks the native protocol.

use std::{io, time::Duration};

use bytes::{Buf, BytesMut};
use tidings_model::wire;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::Error;

const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_RESPONSE_BYTES: usize = 16 << 10;

/// Where a broker listens.
#[derive(Debug)]
pub(crate) struct Endpoint(wire::Endpoint);

impl Endpoint {
    pub(crate) fn parse(url: &str) -> Result<Self, Error> {
        wire::Endpoint::parse(url).map(Self).map_err(|error| Error::Url(error.to_string()))
    }

    pub(crate) fn address(&self) -> &str {
        self.0.address()
    }

    /// Gives the socket, and the bytes that followed the HTTP response.
    pub(crate) async fn connect(&self) -> Result<(TcpStream, BytesMut), Error> {
        let attempt = tokio::time::timeout(TIMEOUT, self.upgrade()).await;
        let attempt = attempt.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()));
        attempt.map_err(|cause| Error::Connect { address: self.address().into(), cause })
    }

    async fn upgrade(&self) -> io::Result<(TcpStream, BytesMut)> {
        let mut socket = TcpStream::connect(self.address()).await?;
        socket.set_nodelay(true)?;
        socket.write_all(self.0.upgrade_request(wire::PATH, wire::PROTOCOL, "").as_bytes()).await?;

        let mut input = BytesMut::new();
        while input.len() < MAX_RESPONSE_BYTES && socket.read_buf(&mut input).await? > 0 {
            if let Some(length) = wire::upgraded(&input, wire::PROTOCOL)? {
                input.advance(length);
                return Ok((socket, input));
            }
        }
        Err(io::Error::other("what listens there does not answer in HTTP"))
    }
}
