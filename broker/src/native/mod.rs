//! The native protocol's side of a connection: frames in, frames out. Anything malformed ends this connection only.

mod permit;
mod session;
mod stream;

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use bytes::BytesMut;
use futures_util::FutureExt;
use tidings_model::{
    Refusal, RefusalCode,
    wire::{Frame, PING_INTERVAL, QUICK_PING_INTERVAL, Request, Response},
};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    sync::mpsc,
    time::timeout,
};

use self::session::Session;
use crate::{access::Pass, node::Node};

/// How many frames may wait for the socket. When it is full, those who send wait.
const OUTGOING_FRAMES: usize = 32;
/// How long a closing connection may take to send its last frames.
const FAREWELL: Duration = Duration::from_secs(2);

/// Frames are gathered into writes of about this size. A larger payload is not copied.
const WRITE_BYTES: usize = 4 << 10;

/// Frames are boxed because a channel sets aside room for dozens, and there is one for each connection.
#[derive(Clone)]
struct Outgoing(mpsc::Sender<Box<Frame<Response>>>);

impl Outgoing {
    /// None if the connection has ended.
    fn send(&self, frame: Frame<Response>) -> impl Future<Output = Option<()>> {
        self.0.send(frame.into()).map(Result::ok)
    }
}

/// Serves one upgraded connection until it ends, its pass does, or the broker stops.
pub(crate) async fn serve(node: Arc<Node>, pass: Arc<Pass>, socket: impl AsyncRead + AsyncWrite) {
    let (reader, writer) = tokio::io::split(socket);
    let (outgoing, frames) = mpsc::channel(OUTGOING_FRAMES);
    let outgoing = Outgoing(outgoing);
    let mut session = Session::new(node.clone(), pass.clone(), outgoing.clone());
    let mut writing = std::pin::pin!(write(&node, writer, frames, session.quick_pings.clone()));
    let ended = tokio::select! {
        ended = read(reader, &mut session) => ended,
        _ = &mut writing => return,
        refusal = pass.ended() => Err(refusal),
        () = node.stopping.cancelled() => Ok(()),
    };
    // What has been accepted is still acknowledged.
    drop(session);
    let farewell = async move {
        if let Err(refusal) = ended {
            // Tokens expire and roles change in the ordinary course of things, and the client connects again.
            if matches!(refusal.code, RefusalCode::Unauthorized | RefusalCode::Forbidden) {
                tracing::info!("closing a client's connection: {:?}", refusal.detail);
            } else {
                tracing::warn!("closing a client's connection: {:?}", refusal.detail);
            }
            let _ = outgoing.send(Frame::new(0, Response::Refused(refusal))).await;
        }
    };
    let _ = timeout(FAREWELL, async { tokio::join!(farewell, writing) }).await;
}

async fn read(mut socket: impl AsyncRead + Unpin, session: &mut Session) -> Result<(), Refusal> {
    let mut input = BytesMut::new();
    loop {
        while let Some(frame) =
            Frame::<Request>::decode(&mut input).map_err(|e| Refusal::new(RefusalCode::Invalid, e))?
        {
            // Unboxed, every idle connection would keep room for the largest request's state.
            Box::pin(session.handle(frame)).await?;
        }
        input.reserve(2 << 10);
        session.listen();
        if !socket.read_buf(&mut input).await.is_ok_and(|bytes| bytes > 0) {
            return Ok(());
        }
        session.heard()?;
    }
}

/// It pings while the reader is busy with a request too, so that a client can tell a slow broker from a dead one.
async fn write(
    node: &Node,
    mut socket: impl AsyncWrite + Unpin,
    mut frames: mpsc::Receiver<Box<Frame<Response>>>,
    quick_pings: Arc<AtomicBool>,
) -> io::Result<()> {
    let (mut gathered, ping) = (Vec::new(), || Some(Frame::new(0, Response::Ping).into()));
    let interval = || if quick_pings.load(Ordering::Relaxed) { QUICK_PING_INTERVAL } else { PING_INTERVAL };
    while let Some(frame) = timeout(interval(), frames.recv()).await.unwrap_or_else(|_| ping()) {
        if let Response::Refused(refusal) = &frame.message {
            node.disk.meters.refused_native.add(refusal.code);
        }
        frame.encode_head(&mut gathered);
        let (small, large) =
            frame.payload.split_at(if frame.payload.len() < WRITE_BYTES { frame.payload.len() } else { 0 });
        gathered.extend_from_slice(small);
        if frames.is_empty() || gathered.len() + large.len() >= WRITE_BYTES {
            socket.write_all(&gathered).await?;
            socket.write_all(large).await?;
            socket.flush().await?;
            gathered.clear();
        }
    }
    socket.write_all(&gathered).await?;
    socket.shutdown().await
}
