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
use tidings_model::{
    Refusal, RefusalCode,
    wire::{Frame, PING_INTERVAL, QUICK_PING_INTERVAL, Request, Response},
};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufWriter},
    sync::mpsc,
    time::timeout,
};

use self::session::Session;
use crate::{access::Pass, node::Node};

/// How many frames may wait for the socket. When it is full, those who send wait.
const OUTGOING_FRAMES: usize = 32;
/// How long a closing connection may take to send its last frames.
const FAREWELL: Duration = Duration::from_secs(2);

type Outgoing = mpsc::Sender<Frame<Response>>;

/// Serves one upgraded connection until it ends, its pass does, or the broker stops.
pub(crate) async fn serve(node: Arc<Node>, pass: Arc<Pass>, socket: impl AsyncRead + AsyncWrite) {
    let (reader, writer) = tokio::io::split(socket);
    let (outgoing, frames) = mpsc::channel(OUTGOING_FRAMES);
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
            tracing::warn!("closing a client's connection: {:?}", refusal.detail);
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
            session.handle(frame).await?;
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
    socket: impl AsyncWrite + Unpin,
    mut frames: mpsc::Receiver<Frame<Response>>,
    quick_pings: Arc<AtomicBool>,
) -> io::Result<()> {
    let mut socket = BufWriter::with_capacity(4 << 10, socket);
    let mut head = Vec::new();
    let interval = || if quick_pings.load(Ordering::Relaxed) { QUICK_PING_INTERVAL } else { PING_INTERVAL };
    while let Some(frame) = timeout(interval(), frames.recv()).await.unwrap_or(Some(Frame::new(0, Response::Ping))) {
        if let Response::Refused(refusal) = &frame.message {
            node.disk.meters.refused_native.add(refusal.code);
        }
        head.clear();
        frame.encode_head(&mut head);
        socket.write_all(&head).await?;
        socket.write_all(&frame.payload).await?;
        if frames.is_empty() {
            socket.flush().await?;
        }
    }
    socket.shutdown().await
}
