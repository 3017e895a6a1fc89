//! From a broker's URL to a socket, with or without TLS, and one HTTP exchange on it. Brokers dial each other by this too.
#![doc(hidden)]

mod endpoint;
mod exchange;
mod files;
mod trust;

use tokio::io::{AsyncRead, AsyncWrite};

pub use self::{
    endpoint::{Endpoint, UrlError},
    exchange::{Answer, Failure},
    files::{read_certificates, read_text},
    trust::{Binding, Trust, binding, provider},
};

/// A connection to a broker. What is written must be flushed.
pub type Socket = Box<dyn Duplex>;

/// What a [`Socket`] can do.
pub trait Duplex: AsyncRead + AsyncWrite + Unpin + Send {}
impl<S: AsyncRead + AsyncWrite + Unpin + Send> Duplex for S {}
