//! The handle that everything starts from. It keeps a connection to one of its brokers, and replaces it when it ends.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use bytes::Bytes;
use tidings_model::{
    EventType, Explanation, Incarnation, NetworkInfo, RefusalCode, SourceInfo, TypeInfo,
    wire::{self, Frame, IdempotencyKey, Request, Response},
};
use tokio::{sync::Mutex, time::Instant};

use crate::{
    Advertise, Error, Options, Publisher, Subscribe,
    brokers::Brokers,
    connection::{Connection, Exchange},
    gather::Unsent,
};

/// How long a request is tried again while no broker answers. Brokers keep a retry's key for much longer.
const RETRY_FOR: Duration = Duration::from_secs(30);

/// A connection to a broker that mends itself. Clones share it.
#[derive(Clone)]
pub struct Client(Arc<Shared>);

struct Shared {
    brokers: Brokers,
    connection: Mutex<Option<Connection>>,
    /// With the counter, this makes each publish's key unique.
    id: u64,
    publishes: AtomicU64,
    unsent: Unsent,
}

/// Growing pauses between tries, spread so that clients do not return all at once.
pub(crate) struct Backoff(Duration);

impl Client {
    /// Connects to the broker at `url`, such as `http://127.0.0.1:8433`. It fails at once if none is there.
    pub async fn connect(url: &str) -> Result<Self, Error> {
        Self::connect_any([url]).await
    }

    /// Connects to the first of `urls` that answers. They should be brokers of one network.
    ///
    /// When that one closes the connection or is silent for 3 seconds, the client moves to the next that answers, and
    /// stays there. Subscriptions go on from their cursors, and unanswered requests are sent again.
    pub async fn connect_any(urls: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self, Error> {
        Self::connect_with(urls, Options::new()).await
    }

    /// Like [`Self::connect_any`], with a token or with authorities to trust.
    pub async fn connect_with(
        urls: impl IntoIterator<Item = impl AsRef<str>>,
        options: Options,
    ) -> Result<Self, Error> {
        let client = Self::unconnected(urls, options)?;
        client.connection().await?;
        Ok(client)
    }

    /// A client that connects only when it must, for requests that go over HTTP.
    #[doc(hidden)]
    pub fn unconnected(urls: impl IntoIterator<Item = impl AsRef<str>>, options: Options) -> Result<Self, Error> {
        let (brokers, id) = (Brokers::parse(urls, options)?, Incarnation::random().0);
        let (connection, publishes, unsent) = Default::default();
        Ok(Self(Arc::new(Shared { brokers, connection, id, publishes, unsent })))
    }

    /// Prepares to offer a type, so that it can be published and subscribed to.
    pub fn advertise(&self, event_type: EventType) -> Advertise {
        Advertise::new(self.clone(), event_type)
    }

    /// Withdraws a type, or only the offer of it by `source`. Its events stay until they expire.
    pub async fn unadvertise(&self, type_name: &str, source: Option<&str>) -> Result<(), Error> {
        let source = source.map(str::parse).transpose()?;
        self.call(Request::Unadvertise { type_name: type_name.into(), source }, Bytes::new()).await.map(drop)
    }

    /// A publisher of events of an advertised type.
    pub fn publisher(&self, type_name: &str) -> Publisher {
        Publisher::new(self.clone(), type_name)
    }

    /// Prepares a subscription to a type.
    pub fn subscribe(&self, type_name: &str) -> Subscribe {
        Subscribe::new(self.clone(), type_name)
    }

    /// The advertised types, by name.
    pub async fn types(&self) -> Result<Vec<TypeInfo>, Error> {
        match self.call(Request::Types, Bytes::new()).await? {
            Response::Types(types) => Ok(types),
            _ => Err(Error::unexpected()),
        }
    }

    /// One advertised type.
    pub async fn type_info(&self, type_name: &str) -> Result<TypeInfo, Error> {
        match self.call(Request::Type(type_name.into()), Bytes::new()).await? {
            Response::Types(mut types) => types.pop().ok_or_else(Error::unexpected),
            _ => Err(Error::unexpected()),
        }
    }

    /// The network's sources, by name.
    pub async fn sources(&self) -> Result<Vec<SourceInfo>, Error> {
        match self.call(Request::Sources, Bytes::new()).await? {
            Response::Sources(sources) => Ok(sources),
            _ => Err(Error::unexpected()),
        }
    }

    /// The brokers that this client's broker knows, and its links to them.
    pub async fn network(&self) -> Result<NetworkInfo, Error> {
        match self.call(Request::Network, Bytes::new()).await? {
            Response::Network(network) => Ok(network),
            _ => Err(Error::unexpected()),
        }
    }

    /// Which sources a subscription at this client's broker would ask, and by which routes.
    pub async fn explain(&self, type_name: &str, filter: Option<&str>) -> Result<Explanation, Error> {
        let request = Request::Explain { type_name: type_name.into(), filter: filter.map(String::from) };
        match self.call(request, Bytes::new()).await? {
            Response::Explanation(explanation) => Ok(explanation),
            _ => Err(Error::unexpected()),
        }
    }

    /// Sends a request that is safe to repeat, again and again until it is answered or time is up.
    pub(crate) async fn call(&self, request: Request, payload: Bytes) -> Result<Response, Error> {
        Ok(self.exchange(request, payload).await?.message)
    }

    /// Like [`Self::call`], for an answer that has a payload.
    pub(crate) async fn exchange(&self, request: Request, payload: Bytes) -> Result<Frame<Response>, Error> {
        self.exchange_after(None, request, payload).await
    }

    /// Like [`Self::exchange`], for a request whose first try may be under way.
    pub(crate) async fn exchange_after(
        &self,
        mut first: Option<Exchange>,
        request: Request,
        payload: Bytes,
    ) -> Result<Frame<Response>, Error> {
        let mut backoff = Backoff::new();
        let mut deadline = None;
        let mut sent = first.is_some();
        loop {
            let is_repeated = sent && first.is_none();
            let answer = async {
                if let Some(mut first) = first.take() {
                    return first.next().await;
                }
                let connection = self.connection().await.map_err(|error| match error {
                    Error::Refused(refusal) if sent => Error::Unavailable(refusal),
                    error => error,
                })?;
                sent = true;
                connection.send(request.clone(), payload.clone()).next().await
            };
            match answer.await {
                Err(error) if error.is_transient() => {
                    if Instant::now() >= *deadline.get_or_insert_with(|| Instant::now() + RETRY_FOR) {
                        // A caller must not conclude that a request which once went out was not carried out.
                        return Err(match error {
                            Error::Refused(refusal) => Error::Unavailable(refusal),
                            _ if sent => Error::Disconnected,
                            error => error,
                        });
                    }
                    backoff.pause().await;
                }
                // Without the right, it cannot learn what became of the earlier try.
                Err(Error::Refused(refusal)) if is_repeated && refusal.code == RefusalCode::Forbidden => {
                    return Err(Error::Unavailable(refusal));
                }
                answer => return answer,
            }
        }
    }

    /// The shared connection, made anew if it has ended.
    pub(crate) async fn connection(&self) -> Result<Connection, Error> {
        let mut shared = self.0.connection.lock().await;
        match shared.as_ref().filter(|connection| !connection.is_closed()) {
            Some(connection) => Ok(connection.clone()),
            None => {
                // Unboxed, every request would keep room for the state of a handshake.
                let connection = shared.insert(Box::pin(self.0.brokers.dial(wire::PING_INTERVAL)).await?);
                self.0.unsent.send_beside(connection);
                Ok(connection.clone())
            }
        }
    }

    pub(crate) fn brokers(&self) -> &Brokers {
        &self.0.brokers
    }

    pub(crate) fn unsent(&self) -> &Unsent {
        &self.0.unsent
    }

    pub(crate) fn retry_key(&self) -> IdempotencyKey {
        IdempotencyKey::Retry(self.0.id, self.0.publishes.fetch_add(1, Ordering::Relaxed))
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Client").field(&self.0.brokers).finish()
    }
}

impl Backoff {
    pub(crate) fn new() -> Self {
        Self(Duration::from_millis(20))
    }

    pub(crate) async fn pause(&mut self) {
        tokio::time::sleep(self.0.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
        self.0 = (self.0 * 2).min(Duration::from_secs(1));
    }
}
