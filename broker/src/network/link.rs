//! One open connection between two brokers. Anything malformed ends this connection only.
//!
//! A frame's id says what it is for. Each end pings when it has nothing to send, so silence means a dead link. An end
//! that is done says goodbye, which tells the other that nothing is broken.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    time::Duration,
};

use bytes::{Buf, BytesMut};
use tidings_model::wire::{Frame, FrameError};
use tidings_routing::overlay::{Identity, Message};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufWriter},
    time::timeout,
};

use super::{
    handshake::{self, Connection, Socket},
    links::{Lane, Place, events_in},
    outbox::{Outgoing, outbox},
};
use crate::{node::Node, server::Seat};

const PING_INTERVAL: Duration = Duration::from_millis(500);
/// A link is dead after this many intervals without a byte. Counting them, not the time, forgives a pause of our own.
const MAX_SILENCES: u32 = 5;
/// A link is closed after this many intervals with nothing but pings, so a large network is not a full mesh.
const MAX_IDLE_PINGS: u32 = 20;
/// How long a stopping broker's links have to send their last frames.
const FAREWELL: Duration = Duration::from_millis(500);

const MESSAGE: u64 = 0;
const PING: u64 = 1;
const GOODBYE: u64 = 2;

struct Link {
    node: Arc<Node>,
    place: Place,
    /// In the table of links, if this connection is the one that sends.
    id: Option<u64>,
    /// Pings sent since the last message in either direction.
    idle: AtomicU32,
}

/// Serves a connection that another broker has dialled.
pub(crate) async fn accept(node: Arc<Node>, socket: impl AsyncRead + AsyncWrite + Unpin + Send, seat: Arc<Seat>) {
    let mut connection = Connection::new(socket);
    match seat.evicted.run_until_cancelled(handshake::as_dialled(&node, &mut connection, seat.binding.get())).await {
        Some(Ok(hello)) if *hello.identity.name() != node.network.name => {
            let _busy = seat.link();
            run(node, connection, hello.identity, hello.lane, None).await;
        }
        Some(Err(error)) => {
            let from = seat.remote.map(|address| format!(" from {address}")).unwrap_or_default();
            node.network.credentials.report(&format!("refusing a broker's link{from}"), &error);
        }
        _ => {}
    }
}

/// Carries messages until the link ends. `contact` is the URL that was dialled, if that was in search of members.
pub(super) async fn run(
    node: Arc<Node>,
    connection: Connection<impl Socket>,
    peer: Identity,
    lane: Lane,
    contact: Option<Arc<str>>,
) {
    let attached = node.network.drive(|state, now| {
        let attached = state.links.attach(&peer, lane);
        state.overlay.link_up(now, &peer);
        contact.inspect(|url| state.overlay.contacted(now, url, &peer));
        attached
    });
    // A second connection has an outbox that nobody fills, which lives as long as the other end has a use for it.
    let (spare, unused) = outbox();
    let (id, outgoing) = attached.map_or((None, unused), |(id, outgoing)| (Some(id), outgoing));
    let link = Link { node: node.clone(), place: (peer.name().clone(), lane), id, idle: AtomicU32::new(0) };

    let (reader, writer) = tokio::io::split(connection.socket);
    let reading = async {
        let ended = link.read(reader, connection.input).await;
        drop(spare);
        ended
    };
    let stopped = async {
        node.stopping.cancelled().await;
        tokio::time::sleep(FAREWELL).await;
    };
    let ended = tokio::select! {
        ended = async { tokio::try_join!(reading, link.write(writer, outgoing)) } => ended.map(drop),
        () = stopped => Ok(()),
    };
    if let Err(error) = ended {
        match error.kind() {
            io::ErrorKind::InvalidData => tracing::warn!("closing the link to broker {}: {error}", peer.name()),
            _ => tracing::debug!("the link to broker {} is broken: {error}", peer.name()),
        }
        node.network.drive(|state, now| {
            if id.is_some_and(|id| state.links.detach(&link.place, id)) {
                state.overlay.link_down(now, peer.name());
            }
        });
    }
}

impl Link {
    /// Ends well at a goodbye.
    async fn read(&self, mut socket: impl AsyncRead + Unpin, mut input: BytesMut) -> io::Result<()> {
        let (network, peer) = (&self.node.network, &self.place.0);
        let counts = network.state.lock().links.counts(peer).clone();
        let mut silences = 0;
        loop {
            match Frame::<Option<Message>>::decode(&mut input) {
                Ok(Some(Frame { id: MESSAGE, message: Some(message), payload })) => {
                    self.idle.store(0, Ordering::Relaxed);
                    counts.add(0, events_in(&message, &payload));
                    network.drive(|state, now| state.overlay.receive(now, peer, message, payload));
                }
                Ok(Some(Frame { id: GOODBYE, .. })) => {
                    self.retire();
                    return Ok(());
                }
                Ok(Some(_)) => {}
                Err(FrameError::Message(cause)) if cause.is_data() => {
                    tracing::debug!("ignoring a message that broker {peer} may have from a newer version: {cause:?}");
                }
                Err(error) => return Err(io::Error::new(io::ErrorKind::InvalidData, error)),
                Ok(None) => {
                    input.reserve(if self.place.1 == Lane::Data { 32 << 10 } else { 1 << 10 });
                    match timeout(PING_INTERVAL, socket.read_buf(&mut input)).await {
                        Ok(Ok(0)) => return Err(io::ErrorKind::UnexpectedEof.into()),
                        Ok(read) => silences = read.map(|_| 0)?,
                        Err(_) if silences + 1 == MAX_SILENCES => return Err(io::ErrorKind::TimedOut.into()),
                        Err(_) => silences += 1,
                    }
                }
            }
        }
    }

    /// Ends well, with a goodbye, once the link is out of use and its last frames are sent.
    async fn write(&self, socket: impl AsyncWrite + Unpin, mut outgoing: Outgoing) -> io::Result<()> {
        let mut socket = BufWriter::with_capacity(16 << 10, socket);
        loop {
            match timeout(PING_INTERVAL, outgoing.next()).await {
                Ok(Some(frame)) => {
                    self.idle.store(0, Ordering::Relaxed);
                    socket.write_all_buf(&mut Buf::chain(frame.head.as_slice(), frame.payload)).await?;
                }
                Ok(None) => break,
                Err(_) if self.idle.fetch_add(1, Ordering::Relaxed) < MAX_IDLE_PINGS => {
                    socket.write_all(&signal(PING)).await?;
                }
                Err(_) if self.id.is_some() => self.retire(),
                Err(_) => break,
            }
            if outgoing.is_empty() {
                socket.flush().await?;
            }
        }
        socket.write_all(&signal(GOODBYE)).await?;
        socket.flush().await
    }

    fn retire(&self) {
        self.id.inspect(|id| _ = self.node.network.state.lock().links.detach(&self.place, *id));
    }
}

fn signal(id: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    Frame::new(id, ()).encode_head(&mut bytes);
    bytes
}
