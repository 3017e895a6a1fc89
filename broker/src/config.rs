//! A broker's settings.

use std::{
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
    time::Duration,
};

use tidings_model::Secret;

use crate::{Error, Jwks, Origin};

const MAX_BODY_BYTES: usize = 64 << 20;

/// What a [`Broker`](crate::Broker) starts with. Make one with [`Config::new`], then set its fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// The folder of its data, which is made if need be.
    pub(crate) data: PathBuf,
    /// Where it listens; by default `127.0.0.1:8433`.
    pub listen: SocketAddr,
    /// Its name, which is also the source of anonymous publishes. By default the one that the folder had last, or a
    /// new one.
    pub name: Option<String>,
    /// How long it keeps an event, at least; by default 7 days.
    pub retain: Duration,
    /// The most bytes of all logs together. Past it the oldest events go, whatever their age. By default no limit.
    pub retain_bytes: Option<u64>,
    /// The most bytes that are kept past their age because a durable subscription needs them; by default 10 GiB.
    pub hold_bytes: u64,
    /// The URLs of brokers whose network it joins. Any one member is enough.
    pub join: Vec<String>,
    /// Where other brokers reach it; by default the address on which it listens.
    pub public_url: Option<String>,
    /// The base of routes between brokers, at least 2; by default 16. All brokers should have the same.
    pub fanout: u32,
    /// The web pages that may use the API, besides the broker's own. By default none.
    pub allow_origins: Vec<Origin>,
    /// The AMQP URLs of the nodes of the RabbitMQ that keeps its journal; by default it has none. It needs a `name`.
    pub journal: Vec<Secret>,
    /// What signs tokens, and by which brokers know each other. By default none.
    pub secret: Option<Secret>,
    /// The identity provider whose tokens it takes. By default none.
    pub jwks: Option<Jwks>,
    /// It may listen beyond loopback though it takes no tokens. By default it refuses to.
    pub insecure: bool,
    /// Further host names by which HTTP clients reach it, if it has neither tokens nor TLS.
    pub allow_hosts: Vec<String>,
    /// With these its port speaks TLS only. They are read again when they change.
    pub tls: Option<TlsFiles>,
    /// A PEM file of the authorities that sign other brokers' certificates; by default the system's.
    pub ca: Option<PathBuf>,
    /// What clients may take.
    pub limits: Limits,
}

/// A broker's certificate and key, as PEM files. They may be one file.
#[derive(Clone, Debug)]
pub struct TlsFiles {
    /// Its certificate, followed by any intermediate ones.
    pub certificate: PathBuf,
    /// The private key, without a passphrase.
    pub key: PathBuf,
}

/// Bounds on what clients may take of a broker.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// Connections with a request, a stream or a native session. By default what the limit of open files allows.
    pub connections: Option<usize>,
    /// Open subscriptions; by default 2,000,000.
    pub subscriptions: usize,
    /// Subscriptions and queries on one connection; by default 1,048,576.
    pub connection_subscriptions: usize,
    /// An HTTP body; by default and at most 64 MiB.
    pub body_bytes: usize,
    /// The time for a TLS handshake, for a request's headers, and for a pause in its body; by default 30 seconds.
    pub request_timeout: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            connections: None,
            subscriptions: 2_000_000,
            connection_subscriptions: 1 << 20,
            body_bytes: MAX_BODY_BYTES,
            request_timeout: Duration::from_secs(30),
        }
    }
}

impl Config {
    /// The defaults, with the data in `data`.
    pub fn new(data: impl Into<PathBuf>) -> Self {
        Self {
            data: data.into(),
            listen: (Ipv4Addr::LOCALHOST, 8433).into(),
            name: None,
            retain: Duration::from_secs(7 * 24 * 3600),
            retain_bytes: None,
            hold_bytes: 10 << 30,
            join: Vec::new(),
            public_url: None,
            fanout: 16,
            allow_origins: Vec::new(),
            journal: Vec::new(),
            secret: None,
            jwks: None,
            insecure: false,
            allow_hosts: Vec::new(),
            tls: None,
            ca: None,
            limits: Limits::default(),
        }
    }

    pub(crate) fn takes_tokens(&self) -> bool {
        self.secret.is_some() || self.jwks.is_some()
    }

    pub(crate) fn scheme(&self) -> &'static str {
        if self.tls.is_some() { "https" } else { "http" }
    }

    /// Refuses settings that are unsafe or cannot work, and warns of those that are risky.
    pub(crate) fn check(&self) -> Result<(), Error> {
        let (listen, limits) = (self.listen, &self.limits);
        let require = |holds: bool, otherwise: &str| if holds { Ok(()) } else { Err(Error::Setting(otherwise.into())) };
        require((1 << 10..=MAX_BODY_BYTES).contains(&limits.body_bytes), "--max-body must be from 1KiB to 64MiB")?;
        let timeouts = Duration::from_millis(100)..=Duration::from_hours(24);
        require(timeouts.contains(&limits.request_timeout), "--request-timeout must be from 100ms to 24h")?;
        let is_name = |host: &String| host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
        require(self.allow_hosts.iter().all(is_name), "--allow-host takes a name alone, such as events.example.com")?;
        let may_join = self.join.is_empty() || self.secret.is_some() || self.jwks.is_none();
        require(may_join, "--join with --jwks needs --secret-file, by which brokers know each other")?;
        match (listen.ip().to_canonical().is_loopback(), self.takes_tokens()) {
            (false, false) if !self.insecure => {
                return Err(Error::Setting(format!(
                    "without a secret, whoever can reach {listen} could read and change everything; give \
                     --secret-file or --jwks, listen on 127.0.0.1, or accept that with --insecure"
                )));
            }
            (false, false) => tracing::warn!("whoever can reach {listen} can read and change everything"),
            (false, true) if self.tls.is_none() => {
                tracing::warn!("tokens and events reach {listen} unencrypted; give --tls-cert, unless a proxy has TLS");
            }
            _ => {}
        }
        Ok(())
    }
}
