//! From an accepted socket, through TLS if there is any, to the routes.

use std::{io, sync::Arc, time::Duration};

use axum::Router;
use hyper::{
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tidings_client::transport::{Socket, binding};
use tokio::{
    io::AsyncWriteExt,
    net::{TcpListener, TcpStream},
    time::timeout,
};
use tokio_rustls::TlsAcceptor;

use super::seats::{Seat, Seats};
use crate::node::Node;

/// How long requests under way may take once the broker is stopping.
const GRACE: Duration = Duration::from_secs(2);
/// The first byte of every TLS connection.
const TLS_HANDSHAKE: u8 = 0x16;
/// What a connection within the process holds in each direction.
const IN_PROCESS_BYTES: usize = 256 << 10;

pub(super) struct Door {
    pub(super) node: Arc<Node>,
    pub(super) routes: Router,
    pub(super) seats: Arc<Seats>,
    pub(super) tls: Option<TlsAcceptor>,
}

impl Door {
    pub(super) async fn accept(self: Arc<Self>, listener: TcpListener) {
        while let Some(accepted) = self.node.stopping.run_until_cancelled(listener.accept()).await {
            match accepted {
                Ok((socket, remote)) => {
                    let (seat, crowded) = self.seats.take(Some(remote.ip()));
                    self.node.tasks.spawn(self.clone().admit(socket, seat));
                    if crowded {
                        // The connection that gives way has yet to free its descriptor.
                        tokio::task::yield_now().await;
                    }
                }
                Err(error) => {
                    // Out of descriptors, most likely. Trying again at once would only spin.
                    tracing::warn!("cannot accept a connection: {error}");
                    tokio::time::sleep(Duration::from_millis(200)).await;
                }
            }
        }
    }

    /// A connection for a client in this process, which needs no address that the certificate names.
    pub(super) fn open_in_process(self: Arc<Self>) -> Socket {
        let (near, far) = tokio::io::duplex(IN_PROCESS_BYTES);
        let (seat, tasks) = (self.seats.take(None).0, self.node.tasks.clone());
        tasks.spawn(async move { self.serve(Box::new(far), &seat).await });
        Box::new(near)
    }

    async fn admit(self: Arc<Self>, socket: TcpStream, seat: Arc<Seat>) {
        let _ = socket.set_nodelay(true);
        let socket: Socket = match &self.tls {
            None => Box::new(socket),
            Some(tls) => {
                let securing = Box::pin(timeout(seat.limits().request_timeout, secure(tls, socket, &seat)));
                match self.node.stopping.run_until_cancelled(seat.evicted.run_until_cancelled(securing)).await {
                    Some(Some(Ok(Ok(socket)))) => socket,
                    Some(Some(Ok(Err(error)))) => return tracing::debug!("a TLS handshake failed: {error}"),
                    _ => return,
                }
            }
        };
        self.serve(socket, &seat).await;
    }

    async fn serve(&self, socket: Socket, seat: &Arc<Seat>) {
        let (routes, shared) = (TowerToHyperService::new(self.routes.clone()), seat.clone());
        let service = service_fn(move |mut request: hyper::Request<_>| {
            // An upgraded connection outlives this function.
            request.extensions_mut().insert(shared.clone());
            routes.call(request)
        });
        let mut connection = std::pin::pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(seat.limits().request_timeout)
                .serve_connection(TokioIo::new(socket), service)
                .with_upgrades()
        );
        tokio::select! {
            biased;
            _ = connection.as_mut() => return,
            () = seat.evicted.cancelled() => return,
            () = self.node.stopping.cancelled() => {}
        }
        connection.as_mut().graceful_shutdown();
        let _ = timeout(GRACE, connection).await;
    }
}

async fn secure(tls: &TlsAcceptor, socket: TcpStream, seat: &Seat) -> io::Result<Socket> {
    let mut first = [0];
    if socket.peek(&mut first).await? == 1 && first != [TLS_HANDSHAKE] {
        refuse_plain(socket).await?;
        return Err(io::Error::other("the client speaks plain HTTP"));
    }
    let socket = tls.accept(socket).await?;
    let _ = seat.binding.set(binding(socket.get_ref().1)?);
    Ok(Box::new(socket))
}

async fn refuse_plain(mut socket: TcpStream) -> io::Result<()> {
    let detail = "this broker speaks TLS; begin its URL with https://";
    let body = serde_json::json!({"title": "Bad Request", "status": 400, "code": "invalid", "detail": detail});
    let head = "HTTP/1.1 400 Bad Request\r\ncontent-type: application/problem+json\r\nconnection: close";
    socket.write_all(format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.to_string().len()).as_bytes()).await?;
    socket.shutdown().await?;
    // Closing with the request unread would reset the connection, and the answer might be lost.
    tokio::io::copy(&mut socket, &mut tokio::io::sink()).await.map(drop)
}
