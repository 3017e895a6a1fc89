//! Starting a broker, accepting its connections, and stopping it.

use std::{io::Write, net::SocketAddr, sync::Arc, time::Duration};

use axum::Router;
use hyper::{
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::{OwnedSemaphorePermit, Semaphore},
};
use tokio_util::sync::CancellationToken;

use crate::{
    Config, Error, delivery, demand, descriptors, durable, holds, http, intake, journal, network, node::Node,
    retention, views,
};

/// How long a connection may take over a request's headers, or stay idle between requests.
const HEADER_TIMEOUT: Duration = Duration::from_secs(30);
/// How long requests under way may take once the broker is stopping.
const GRACE: Duration = Duration::from_secs(2);

/// A running broker. Dropping it stops it too, but without waiting.
pub struct Broker {
    node: Arc<Node>,
    address: SocketAddr,
}

impl Broker {
    /// Takes the data folder, recovers its logs and starts to serve. If it has other brokers to find, it first
    /// looks for them for up to 3 seconds. With a journal it waits for RabbitMQ, and rebuilds an empty folder.
    pub async fn start(config: Config) -> Result<Self, Error> {
        let most_connections = descriptors::connection_limit();
        let (opening, cancelled) = (config.clone(), CancellationToken::new());
        let _cancels = cancelled.clone().drop_guard();
        let node = tokio::task::spawn_blocking(move || Node::open(&opening, &cancelled)).await;
        let node = node.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))?;
        let unusable = |cause| Error::Listen { address: config.listen, cause };
        let listener = TcpListener::bind(config.listen).await.map_err(unusable)?;
        let address = listener.local_addr().map_err(unusable)?;

        network::start(&node, &config, address)?;
        crate::republish::start(&node).map_err(Error::at(&node.folder.state))?;
        node.listings.start(&node);
        crate::metadata::start(&node).map_err(Error::at(&node.folder.state))?;
        crate::access::start(&node).await?;
        durable::start(&node).map_err(Error::at(&node.folder.state))?;
        intake::start(&node).await.map_err(Error::at(&node.folder.state))?;
        views::start(&node).await.map_err(Error::at(&node.folder.state))?;
        node.tasks.spawn(delivery::dispatch(node.clone()));
        node.tasks.spawn(delivery::route(node.clone()));
        node.tasks.spawn(node.stopping.clone().run_until_cancelled_owned(holds::register(node.clone())));
        node.tasks.spawn(node.stopping.clone().run_until_cancelled_owned(demand::register(node.clone())));
        let routes = http::routes(node.clone(), &config.allow_origins);
        node.tasks.spawn(journal::run(node.clone(), config.data.clone()));
        node.tasks.spawn(retention::run(node.clone(), config));
        node.tasks.spawn(accept(node.clone(), routes, listener, most_connections));
        let broker = Self { node, address };
        match broker.node.network.settled().await {
            Ok(()) => Ok(broker),
            Err(error) => broker.shutdown().await.and(Err(error)),
        }
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.node.folder.name
    }

    /// An administrator's token for this process alone, which lasts as long as the broker does. None if it is open.
    pub fn own_token(&self) -> Option<tidings_model::Secret> {
        self.node.access.own_token().cloned()
    }

    /// Waits until a write or a sync fails, after which the broker accepts no write, or until an older broker turns out
    /// to have its name. It should then be shut down.
    pub async fn failed(&self) -> Error {
        tokio::select! {
            failure = self.node.disk.health.failed() => Error::Failed(failure.detail),
            error = self.node.network.displaced() => error,
        }
    }

    /// Ends every connection, and returns once all that was accepted is on disk.
    pub async fn shutdown(self) -> Result<(), Error> {
        self.node.stopping.cancel();
        self.node.disk.store.journal().inspect(|journal| journal.hurry());
        self.node.tasks.close();
        self.node.tasks.wait().await;
        for log in self.node.sources.logs() {
            log.settle().await.map_err(|failure| Error::Failed(failure.detail))?;
        }
        Ok(())
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        self.node.stopping.cancel();
        self.node.disk.store.journal().inspect(|journal| journal.hurry());
    }
}

async fn accept(node: Arc<Node>, routes: Router, listener: TcpListener, most_connections: usize) {
    let seats = Arc::new(Semaphore::new(most_connections));
    while let Some(accepted) = node.stopping.run_until_cancelled(listener.accept()).await {
        match accepted {
            Ok((socket, _)) => match seats.clone().try_acquire_owned() {
                Ok(seat) => drop(node.tasks.spawn(serve(node.clone(), routes.clone(), socket, seat))),
                Err(_) => turn_away(socket, most_connections),
            },
            Err(error) => {
                // Out of descriptors, most likely. Trying again at once would only spin.
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        }
    }
}

/// Answers without waiting for the request, so that the descriptor is free at once.
fn turn_away(socket: TcpStream, most_connections: usize) {
    let detail = format!("the broker has its most connections, {most_connections}; raise its limit of open files");
    let body = serde_json::json!({"status": 503, "code": "unavailable", "detail": detail});
    let head = "HTTP/1.1 503 Service Unavailable\r\ncontent-type: application/problem+json\r\nconnection: close";
    let answer = format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.to_string().len());
    let _ = socket.into_std().and_then(|mut socket| socket.write_all(answer.as_bytes()));
}

async fn serve(node: Arc<Node>, routes: Router, socket: TcpStream, seat: OwnedSemaphorePermit) {
    let (routes, seat) = (TowerToHyperService::new(routes), Arc::new(seat));
    let service = service_fn(move |mut request: hyper::Request<_>| {
        // An upgraded connection outlives this function.
        request.extensions_mut().insert(seat.clone());
        routes.call(request)
    });
    let _ = socket.set_nodelay(true);
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEADER_TIMEOUT)
        .serve_connection(TokioIo::new(socket), service)
        .with_upgrades();
    let mut connection = std::pin::pin!(connection);
    if node.stopping.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        let _ = tokio::time::timeout(GRACE, connection).await;
    }
}
