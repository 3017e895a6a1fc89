//! The brokers that a client may use, and whose turn it is. A client stays with one until that one fails.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use bytes::Bytes;
use futures_util::{StreamExt, stream::FuturesUnordered};
use tidings_model::{
    RefusalCode,
    wire::{self, Request},
};
use tokio::time::timeout;

use crate::{
    Error, Options,
    connection::{Connection, Pulse},
    handshake,
    transport::Endpoint,
};

/// How long a broker has to itself before the next is tried beside it. A frozen one accepts and never answers.
const HEAD_START: Duration = Duration::from_secs(1);

/// How long the function that supplies tokens may take.
const TOKEN_TIMEOUT: Duration = Duration::from_secs(30);

/// A broker that has missed this many pings is taken for dead.
const MISSED_PINGS: u32 = 3;

#[derive(Debug)]
pub(crate) struct Brokers {
    /// Never empty.
    endpoints: Vec<Endpoint>,
    options: Options,
    /// The one to try first.
    turn: Arc<AtomicUsize>,
}

impl Brokers {
    pub(crate) fn parse(urls: impl IntoIterator<Item = impl AsRef<str>>, options: Options) -> Result<Self, Error> {
        let endpoints: Result<Vec<_>, _> = urls.into_iter().map(|url| Endpoint::parse(url.as_ref())).collect();
        let endpoints = endpoints.map_err(|error| Error::Url(error.to_string()))?;
        if endpoints.is_empty() {
            return Err(Error::Url("no broker's URL was given".into()));
        }
        Ok(Self { endpoints, options, turn: Arc::default() })
    }

    pub(crate) fn count(&self) -> usize {
        self.endpoints.len()
    }

    pub(crate) fn options(&self) -> &Options {
        &self.options
    }

    /// A new connection to the first broker that answers, on which the client is heard every `ping_interval`.
    pub(crate) async fn dial(&self, ping_interval: Duration) -> Result<Connection, Error> {
        let authorization = timeout(TOKEN_TIMEOUT, self.options.authorization()).await;
        let authorization = authorization.map_err(|elapsed| Error::Token(elapsed.into()))??;
        let (first, count) = (self.turn.load(Ordering::Relaxed), self.count());
        let mut untried = (first..count).chain(0..first);
        let mut attempts = FuturesUnordered::new();
        let attempt = async |index: usize| {
            (index, handshake::upgrade(&self.endpoints[index], &self.options, authorization.as_ref()).await)
        };
        let mut failures = Vec::new();
        let (index, (socket, input)) = loop {
            attempts.extend(untried.next().map(attempt));
            match timeout(HEAD_START, attempts.next()).await {
                Ok(Some((index, Ok(connected)))) => break (index, connected),
                Ok(Some((_, Err(error)))) => {
                    tracing::debug!("{error}");
                    failures.push(error);
                    if failures.len() == count {
                        return Err(failures.into_iter().max_by_key(weight).unwrap_or(Error::Disconnected));
                    }
                }
                _ => {}
            }
        };
        self.turn.store(index, Ordering::Relaxed);

        // Quick pings cost the broker something, and gain nothing for a client that has nowhere else to go.
        let quick = count > 1;
        let silence = if quick { wire::QUICK_PING_INTERVAL } else { wire::PING_INTERVAL } * MISSED_PINGS;
        let turn = self.turn.clone();
        let pass_turn = move || turn.store((index + 1) % count, Ordering::Relaxed);
        let connection = Connection::start(socket, input, Pulse { ping_interval, silence }, pass_turn);
        if quick {
            drop(connection.send(Request::PingQuickly, Bytes::new()));
        }
        Ok(connection)
    }

    /// The broker that was last connected to, unless that has failed since.
    pub(crate) fn current(&self) -> &Endpoint {
        &self.endpoints[self.turn.load(Ordering::Relaxed)]
    }
}

/// A token that one broker refuses, all do. One broker's bad certificate is no reason to give up on those that are down.
fn weight(error: &Error) -> (bool, bool) {
    (matches!(error.code(), Some(RefusalCode::Unauthorized | RefusalCode::Forbidden)), error.is_transient())
}
