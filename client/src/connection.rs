//! One socket to a broker, shared by many requests. It never reconnects: when it ends, every exchange on it ends.
//!
//! The channels here have no bound of their own. Outgoing frames are bounded by callers, which wait for answers, and
//! incoming ones by each subscription's credit.

use std::{collections::HashMap, io, sync::Arc, time::Duration};

use bytes::{Bytes, BytesMut};
use parking_lot::Mutex;
use tidings_model::{
    Refusal, RefusalCode,
    durable::Command,
    wire::{Frame, Request, Response},
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, BufWriter, ReadHalf, WriteHalf},
    runtime::Handle,
    sync::mpsc,
    time::timeout,
};

use crate::{Error, transport::Socket};

/// How each side shows that it is alive.
pub(crate) struct Pulse {
    /// How long the client may have nothing to say before it sends a ping.
    pub(crate) ping_interval: Duration,
    /// A broker that sends no byte for this long is taken for dead. One that is slow to answer still pings.
    pub(crate) silence: Duration,
}

/// The socket closes when the last clone, and the last exchange, is dropped.
#[derive(Clone)]
pub(crate) struct Connection {
    outgoing: mpsc::UnboundedSender<Frame<Request>>,
    routes: Arc<Mutex<Routes>>,
    /// Where its task runs.
    pub(crate) runtime: Handle,
}

/// A request that has been sent, and its responses.
pub(crate) struct Exchange {
    id: u64,
    connection: Connection,
    /// Frames are boxed because a channel sets aside room for dozens, and there may be a million channels.
    incoming: mpsc::UnboundedReceiver<Box<Frame<Response>>>,
    /// The broker is told when it is dropped.
    lasting: bool,
}

/// The end of a connection that its task holds. However that task ends, even with its runtime, every exchange is told.
struct Inside {
    to_send: mpsc::UnboundedReceiver<Frame<Request>>,
    routes: Arc<Mutex<Routes>>,
}

#[derive(Default)]
struct Routes {
    last_id: u64,
    open: HashMap<u64, mpsc::UnboundedSender<Box<Frame<Response>>>>,
    closed: bool,
    /// What the broker said, if it closed because the token expired.
    expiry: Option<Refusal>,
}

impl Connection {
    /// If the connection breaks, `on_failure` is called before any exchange learns of it.
    pub(crate) fn start(
        socket: Socket,
        input: BytesMut,
        pulse: Pulse,
        on_failure: impl FnOnce() + Send + 'static,
    ) -> Self {
        let (outgoing, to_send) = mpsc::unbounded_channel();
        let routes = Arc::<Mutex<Routes>>::default();
        let mut inside = Inside { to_send, routes: routes.clone() };
        tokio::spawn(async move {
            let (reader, writer) = tokio::io::split(socket);
            let ended = tokio::select! {
                ended = read(reader, input, &inside.routes, pulse.silence) => ended,
                ended = write(writer, &mut inside.to_send, pulse.ping_interval) => ended,
            };
            if let Err(error) = ended {
                tracing::debug!("the connection to the broker ended: {error}");
                on_failure();
            }
            drop(inside);
        });
        Self { outgoing, routes, runtime: Handle::current() }
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.routes.lock().closed
    }

    /// Waits until the connection has ended.
    pub(crate) async fn closed(&self) {
        self.outgoing.closed().await;
    }

    /// Sends a request. Requests reach the broker in the order of these calls.
    pub(crate) fn send(&self, request: Request, payload: Bytes) -> Exchange {
        let (route, incoming) = mpsc::unbounded_channel();
        let lasting = matches!(
            request,
            Request::Subscribe(_)
                | Request::Query { .. }
                | Request::Demand { .. }
                | Request::Durable { command: Command::Pull { .. }, .. }
        );
        let mut routes = self.routes.lock();
        routes.last_id += 1;
        let id = routes.last_id;
        if !routes.closed && self.outgoing.send(Frame { id, message: request, payload }).is_ok() {
            routes.open.insert(id, route);
        }
        Exchange { id, connection: self.clone(), incoming, lasting }
    }

    /// Sends a request and waits for its one response.
    pub(crate) async fn call(&self, request: Request, payload: Bytes) -> Result<Response, Error> {
        Ok(self.send(request, payload).next().await?.message)
    }
}

impl Exchange {
    /// The next response. Cancelling the wait loses nothing.
    pub(crate) async fn next(&mut self) -> Result<Frame<Response>, Error> {
        match self.incoming.recv().await.map(|frame| *frame) {
            // The reason for closing the connection does not say whether a request was carried out. After a change of
            // role, another connection may still find out.
            Some(Frame { id: 0, message: Response::Refused(reason), .. }) if !self.lasting => {
                Err(if reason.code == RefusalCode::Forbidden {
                    Error::Disconnected
                } else {
                    Error::Unavailable(reason)
                })
            }
            Some(Frame { message: Response::Refused(refusal), .. }) => Err(refusal.into()),
            Some(frame) => Ok(frame),
            None => Err(Error::Disconnected),
        }
    }

    /// As [`Self::next`], for what cannot go on over another connection: it is told that the token has expired.
    pub(crate) async fn next_or_expiry(&mut self) -> Result<Frame<Response>, Error> {
        self.next().await.map_err(|error| match (error, self.connection.routes.lock().expiry.clone()) {
            (Error::Disconnected, Some(refusal)) => refusal.into(),
            (error, _) => error,
        })
    }

    /// Sends a message that belongs to this exchange. If the connection has ended, [`Self::next`] tells.
    pub(crate) fn tell(&self, request: Request) {
        let _ = self.connection.outgoing.send(Frame::new(self.id, request));
    }
}

impl Drop for Inside {
    fn drop(&mut self) {
        let mut routes = self.routes.lock();
        (routes.closed, routes.open) = (true, HashMap::new());
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.connection.routes.lock().open.remove(&self.id);
        if self.lasting {
            self.tell(Request::Unsubscribe);
        }
    }
}

async fn read(
    mut socket: ReadHalf<Socket>,
    mut input: BytesMut,
    routes: &Mutex<Routes>,
    silence: Duration,
) -> io::Result<()> {
    loop {
        while let Some(frame) = Frame::<Response>::decode(&mut input).map_err(io::Error::other)? {
            if let Response::Refused(refusal) = &frame.message
                && refusal.code == RefusalCode::Unauthorized
            {
                // The token has expired. The next connection has a fresh one, or is refused with the reason.
                routes.lock().expiry = Some(refusal.clone());
                return Ok(());
            } else if let (0, Response::Refused(_)) = (frame.id, &frame.message) {
                // The broker is closing the connection, and its reason answers everything that is open.
                routes.lock().open.values().for_each(|route| drop(route.send(frame.clone().into())));
            } else if let Some(route) = routes.lock().open.get(&frame.id) {
                let _ = route.send(frame.into());
            }
        }
        input.reserve(4 << 10);
        if timeout(silence, socket.read_buf(&mut input)).await?? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
}

async fn write(
    socket: WriteHalf<Socket>,
    frames: &mut mpsc::UnboundedReceiver<Frame<Request>>,
    ping_interval: Duration,
) -> io::Result<()> {
    let mut socket = BufWriter::new(socket);
    let mut head = Vec::new();
    while let Some(frame) = timeout(ping_interval, frames.recv()).await.unwrap_or(Some(Frame::new(0, Request::Ping))) {
        head.clear();
        frame.encode_head(&mut head);
        socket.write_all(&head).await?;
        socket.write_all(&frame.payload).await?;
        if frames.is_empty() {
            socket.flush().await?;
        }
    }
    Ok(())
}
