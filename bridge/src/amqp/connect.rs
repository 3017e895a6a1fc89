//! Checks an AMQP URL, and connects to it. Nothing here prints or returns the URL's password.
//!
//! A connection never recovers by itself: whoever owns it knows what was confirmed or acknowledged, and connects anew.

use std::fmt;
use std::time::Duration;

use lapin::uri::AMQPUri;
use lapin::{Connection, ConnectionProperties, ErrorKind};
use tidings_model::Secret;

/// The longest URL.
const MAX_URL_BYTES: usize = 4096;

/// For TCP, TLS and logging in together, unless the URL has `connection_timeout`.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Unless the URL has `heartbeat`. A silent server is given up after two of them.
const HEARTBEAT_SECONDS: u16 = 10;

/// A checked `amqp://` or `amqps://` URL. It prints without its user, password and query.
#[derive(Clone)]
pub struct Address {
    uri: AMQPUri,
    shown: String,
}

/// Why a URL is no [`Address`].
#[derive(Debug, thiserror::Error)]
#[error("the AMQP URL is not valid: {0}. It should look like amqp://user:password@host:5672/vhost")]
pub struct AddressError(String);

/// Why there is no connection.
#[derive(Debug, thiserror::Error)]
#[error("cannot connect to RabbitMQ at {address}: {reason}")]
pub struct ConnectError {
    address: String,
    reason: String,
}

impl Address {
    /// Checks a URL. With no path, or just `/`, it means the default virtual host.
    pub fn parse(url: &Secret) -> Result<Self, AddressError> {
        let refuse = |reason: &str| Err(AddressError(reason.into()));
        if url.expose().len() > MAX_URL_BYTES {
            return refuse(&format!("it is longer than {MAX_URL_BYTES} bytes"));
        }
        if url.is_hidden() {
            return refuse("it comes from a listing, which hides the password");
        }
        let Some(("amqp" | "amqps", rest)) = url.expose().split_once("://") else {
            return refuse("it starts with neither amqp:// nor amqps://");
        };
        let (authority, tail) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        // Otherwise a part of the password would be taken for the host or virtual host, which errors name.
        if tail.contains('@') {
            return refuse("write / ? # in a password as %2F %3F %23, and @ in a virtual host as %40");
        }
        if authority.rsplit('@').next().is_none_or(|host| host.is_empty() || host.starts_with(':')) {
            return refuse("it names no host");
        }
        let mut uri: AMQPUri = url.expose().parse().map_err(AddressError)?;
        if uri.vhost.is_empty() {
            uri.vhost = "/".into();
        }
        uri.query.heartbeat.get_or_insert(HEARTBEAT_SECONDS);
        Ok(Self { uri, shown: url.hidden_url().expose().into() })
    }

    /// Connects and logs in. RabbitMQ lists the connection under `name`. It closes when it and its channels are dropped.
    pub(crate) async fn connect(&self, name: &str) -> Result<Connection, ConnectError> {
        let timeout = self.uri.query.connection_timeout().unwrap_or(CONNECT_TIMEOUT);
        let mut uri = self.uri.clone();
        // The library's own limit ends at the handshake, but without it its thread would outlive the attempt.
        uri.query.connection_timeout = Some(timeout.as_millis().try_into().unwrap_or(u64::MAX));
        let properties = ConnectionProperties::default().with_connection_name(name.into());
        let reason = match tokio::time::timeout(timeout, Connection::connect_uri(uri, properties)).await {
            Ok(Ok(connection)) => return Ok(connection),
            Ok(Err(error)) => describe(&error),
            Err(_) => format!("no answer within {timeout:?}"),
        };
        Err(ConnectError { address: self.shown.clone(), reason })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shown)
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// An error of the library in words for a user: RabbitMQ's own, where it gave any.
pub(crate) fn describe(error: &lapin::Error) -> String {
    match error.kind() {
        ErrorKind::ProtocolError(refusal) => refusal.get_message().to_string(),
        ErrorKind::IOError(cause) => cause.to_string(),
        ErrorKind::InvalidChannelState(..) | ErrorKind::InvalidConnectionState(_) => "the connection was closed".into(),
        _ => error.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_empty_path_is_the_default_virtual_host() {
        for (path, expected) in [("", "/"), ("/", "/"), ("/%2f", "/"), ("/?heartbeat=3", "/"), ("/shop", "shop")] {
            let address = Address::parse(&format!("amqps://ann:hunter2@mq{path}").into()).unwrap();
            assert_eq!(address.uri.vhost, expected, "{path}");
            assert!(!format!("{address} {address:?}").contains("hunter2"));
        }
    }

    #[test]
    fn a_refusal_names_the_cause_and_not_the_password() {
        for (url, cause) in [
            ("http://ann:hunter2@mq", "neither amqp://"),
            ("ann:hunter2@mq", "neither amqp://"),
            ("amqp://ann:12/hunter2@mq", "%2F"),
            ("amqp://ann:hunter2@", "no host"),
            ("amqp://ann:hunter2@mq:99999", "port"),
        ] {
            let message = Address::parse(&url.into()).unwrap_err().to_string();
            assert!(message.contains(cause) && !message.contains("hunter2"), "{message}");
        }
    }
}
