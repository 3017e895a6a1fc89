//! Starting a broker and stopping it.

mod certificate;
mod door;
mod seats;

use std::{net::SocketAddr, sync::Arc};

use tidings_client::Options;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

pub(crate) use self::seats::Seat;
use self::{certificate::Certificate, door::Door, seats::Seats};
use crate::{
    Config, Error, delivery, demand, durable, holds, http, intake, journal, network, node::Node, retention, views,
};

/// A running broker. Dropping it stops it too, but without waiting.
pub struct Broker {
    node: Arc<Node>,
    door: Arc<Door>,
    address: SocketAddr,
    scheme: &'static str,
}

impl Broker {
    /// Takes the data folder, recovers its logs and starts to serve. If it has other brokers to find, it first
    /// looks for them for up to 3 seconds. With a journal it waits for RabbitMQ, and rebuilds an empty folder.
    pub async fn start(config: Config) -> Result<Self, Error> {
        config.check()?;
        let certificate = config.tls.as_ref().map(Certificate::load).transpose()?;
        let (seats, scheme) = (Seats::new(config.limits), config.scheme());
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
        let routes = http::routes(node.clone(), &config);
        node.tasks.spawn(journal::run(node.clone(), config.data.clone()));
        node.tasks.spawn(retention::run(node.clone(), config));
        if let Some(certificate) = certificate.clone() {
            node.tasks.spawn(node.stopping.clone().run_until_cancelled_owned(certificate.watch()));
        }
        let door = Arc::new(Door { node: node.clone(), routes, seats, tls: certificate.map(Certificate::acceptor) });
        node.tasks.spawn(door.clone().accept(listener));
        let broker = Self { node, door, address, scheme };
        match broker.node.network.settled().await {
            Ok(()) => Ok(broker),
            Err(error) => broker.shutdown().await.and(Err(error)),
        }
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Where it listens, as a URL.
    pub fn url(&self) -> String {
        format!("{}://{}", self.scheme, self.address)
    }

    /// With these a client or an adapter in this process reaches it directly, as an administrator.
    pub fn client_options(&self) -> Options {
        // Options that outlive the broker must not keep its data folder locked.
        let door = Arc::downgrade(&self.door);
        let options = self.node.access.own_token().cloned().into_iter().fold(Options::new(), Options::token);
        options.in_process(move || match door.upgrade() {
            Some(door) => door.open_in_process(),
            None => Box::new(tokio::io::empty()),
        })
    }

    /// Adds the backlog of a database that this process drains to the broker's metrics.
    pub fn watch(&self, database: tidings_pg_adapter::Database) {
        self.node.outboxes.watch(database);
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
