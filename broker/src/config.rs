//! A broker's settings.

use std::{
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
    time::Duration,
};

use tidings_model::Secret;

use crate::{Jwks, Origin};

/// What a [`Broker`](crate::Broker) starts with. Make one with [`Config::new`], then set its fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// The folder of its data, which is made if need be.
    pub data: PathBuf,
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
        }
    }
}
