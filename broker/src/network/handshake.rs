//! How a link begins. After the HTTP upgrade, brokers that have a secret [prove it](super::proof). Then the broker that
//! was dialled says hello, then the dialler; then each welcomes or refuses the other. Members that a receiver does not
//! know are ignored.
//!
//! Here, too, two live brokers of one name are found out. The one that came later gives way.

use std::{cmp::Ordering, io, sync::Arc, time::Duration};

use bytes::{Bytes, BytesMut};
use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use tidings_client::transport::Binding;
use tidings_model::wire::Frame;
use tidings_routing::overlay::Identity;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::{
    Phase, dial,
    links::Lane,
    outbox::Encoded,
    proof::{Denial, Nonce},
};
use crate::node::Node;

/// The route that is upgraded.
pub(crate) const PATH: &str = "/v1/peer";
/// The value of the `Upgrade` header, which names the protocol's version.
pub(crate) const PROTOCOL: &str = "tidings-peer/1";

/// It allows for the other end dialling a namesake before it answers.
const TIMEOUT: Duration = Duration::from_secs(4);
const MAX_GREETING_BYTES: usize = 16 << 10;

pub(super) trait Socket: AsyncRead + AsyncWrite + Unpin + Send {}
impl<S: AsyncRead + AsyncWrite + Unpin + Send> Socket for S {}

pub(super) struct Connection<S> {
    pub(super) socket: S,
    /// Read, but not yet decoded.
    pub(super) input: BytesMut,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Hello {
    pub(super) identity: Identity,
    /// It has not served a client yet.
    starting: bool,
    /// The epoch of its journal, if it has one.
    journal: Option<u64>,
    fanout: u32,
    /// Chosen by the dialler.
    pub(super) lane: Lane,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Greeting {
    /// It is `bound` if the proofs must cover the TLS session.
    Challenge {
        nonce: Nonce,
        bound: bool,
    },
    /// With the sender's own nonce.
    Proof {
        nonce: Nonce,
        proof: Vec<u8>,
    },
    Denied(Denial),
    Hello(Hello),
    Welcome {},
    /// This live broker has the receiver's name.
    Taken(Hello),
    Refused(String),
}

pub(super) async fn as_dialler(
    node: &Arc<Node>,
    connection: &mut Connection<impl Socket>,
    peer: &Hello,
    lane: Lane,
) -> io::Result<()> {
    bounded(node, async {
        connection.say(Greeting::Hello(own_hello(node, lane))).await?;
        agree(node, connection, peer).await
    })
    .await
}

pub(super) async fn as_dialled(
    node: &Arc<Node>,
    connection: &mut Connection<impl Socket>,
    binding: Option<&Binding>,
) -> io::Result<Hello> {
    bounded(node, async {
        node.network.credentials.as_dialled(connection, binding).await?;
        connection.say(Greeting::Hello(own_hello(node, Lane::Gossip))).await?;
        let peer = connection.hello().await?;
        agree(node, connection, &peer).await.map(|()| peer)
    })
    .await
}

async fn bounded<T>(node: &Node, steps: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    let ended = node.stopping.run_until_cancelled(tokio::time::timeout(TIMEOUT, steps)).await;
    ended.and_then(Result::ok).unwrap_or_else(|| Err(io::ErrorKind::TimedOut.into()))
}

fn own_hello(node: &Node, lane: Lane) -> Hello {
    let network = &node.network;
    let identity = network.state.lock().overlay.identity().clone();
    let journal = node.disk.store.journal().map(|journal| journal.epoch());
    Hello { identity, journal, starting: *network.phase.borrow() != Phase::Serving, fanout: network.fanout, lane }
}

async fn agree(node: &Arc<Node>, connection: &mut Connection<impl Socket>, peer: &Hello) -> io::Result<()> {
    node.listings.introduce(node).await;
    let verdict = judge(node, peer).await;
    let objection = match &verdict {
        Greeting::Taken(rival) => Some(format!("the broker at {} has its name too", rival.identity.url())),
        Greeting::Refused(why) => Some(why.clone()),
        _ => None,
    };
    // The other end may have spoken and gone, and what it said still matters.
    let said = connection.say(verdict).await;
    match connection.hear().await? {
        Greeting::Welcome {} => objection.map_or(said, |why| Err(io::Error::other(why))),
        Greeting::Taken(rival) => {
            // A namesake at the other end of this link has drawn its own conclusion.
            contest(node, &rival, *peer.identity.name() == node.network.name);
            Err(io::Error::other(format!("the broker at {} has this broker's name", rival.identity.url())))
        }
        Greeting::Refused(why) => Err(io::Error::other(why.replace(char::is_control, " "))),
        _ => Err(io::Error::other("it neither welcomes nor refuses this broker")),
    }
}

async fn judge(node: &Arc<Node>, peer: &Hello) -> Greeting {
    let (own, name) = (own_hello(node, peer.lane), peer.identity.name());
    if name == own.identity.name() {
        return if peer.identity.run() == own.identity.run() { Greeting::Welcome {} } else { Greeting::Taken(own) };
    }
    if own.identity.url().is_empty() {
        let name = own.identity.name();
        return Greeting::Refused(format!("broker {name} listens on every address; restart it with --public-url"));
    }
    let known = node.network.state.lock().overlay.member(name).cloned();
    if known.is_none() && peer.fanout != own.fanout {
        tracing::warn!("broker {name} has fanout {} and this one {}; give all the same", peer.fanout, own.fanout);
    }
    // It may be a restart that nobody has noticed yet, so only an answer from the other run proves a clash.
    if let Some(known) = known.filter(|known| known.run() != peer.identity.run())
        && let Ok((_, rival)) = dial::listen_to(node, known.url()).await
        && rival.identity.name() == name
        && rival.identity.run() != peer.identity.run()
    {
        return Greeting::Taken(rival);
    }
    Greeting::Welcome {}
}

/// Gives way to `rival` if it came first, and otherwise makes sure that it `knows` of this broker.
fn contest(node: &Arc<Node>, rival: &Hello, knows: bool) {
    let own = own_hello(node, rival.lane);
    let url = rival.identity.url().clone();
    // A broker that was rebuilt from the journal has fenced the older one, which may not know it yet.
    let by_journal = own.journal.zip(rival.journal).map_or(Ordering::Equal, |(own, rival)| rival.cmp(&own));
    if by_journal.then((own.starting, own.identity.run()).cmp(&(rival.starting, rival.identity.run()))).is_gt() {
        node.network.phase.send_replace(Phase::Displaced(url));
    } else if !knows {
        node.tasks.spawn(confront(node.clone(), url));
    }
}

/// Boxed, because a handshake leads to another here.
fn confront(node: Arc<Node>, url: Arc<str>) -> BoxFuture<'static, ()> {
    Box::pin(async move { drop(dial::open(&node, &url, Lane::Gossip).await) })
}

impl<S: Socket> Connection<S> {
    pub(super) fn new(socket: S) -> Self {
        Self { socket, input: BytesMut::new() }
    }

    pub(super) async fn hello(&mut self) -> io::Result<Hello> {
        match self.hear().await? {
            Greeting::Hello(hello) => Ok(hello),
            Greeting::Challenge { .. } => Err(self.deny(Denial::SenderHasNoSecret).await),
            _ => Err(io::Error::other("it does not say hello")),
        }
    }

    /// Tells the other end why there will be no link, and gives this end's error.
    pub(super) async fn deny(&mut self, denial: Denial) -> io::Error {
        let _ = self.say(Greeting::Denied(denial)).await;
        denial.sent()
    }

    pub(super) async fn say(&mut self, greeting: Greeting) -> io::Result<()> {
        self.socket.write_all(&Encoded::new(greeting, Bytes::new()).head).await?;
        self.socket.flush().await
    }

    pub(super) async fn hear(&mut self) -> io::Result<Greeting> {
        loop {
            if let Some(frame) = Frame::decode(&mut self.input).map_err(io::Error::other)? {
                return match frame.message {
                    Greeting::Denied(denial) => Err(denial.received()),
                    greeting => Ok(greeting),
                };
            }
            self.read_more().await?;
        }
    }

    async fn read_more(&mut self) -> io::Result<()> {
        if self.input.len() > MAX_GREETING_BYTES {
            return Err(io::Error::other(format!("its greeting is longer than {MAX_GREETING_BYTES} bytes")));
        }
        self.input.reserve(1 << 10);
        match self.socket.read_buf(&mut self.input).await? {
            0 => Err(io::Error::other("it closes the connection")),
            _ => Ok(()),
        }
    }
}
