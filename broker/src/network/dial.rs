//! Opening links: to a member when there is something to send, and to a URL in search of members.

use std::{io, sync::Arc, time::Duration};

use tidings_client::transport::{Endpoint, Failure, Socket};
use tokio::time::timeout;

use super::{
    Phase,
    handshake::{self, Connection, Hello, PATH, PROTOCOL},
    link,
    links::{Lane, Place},
    proof::denied,
};
use crate::node::Node;

/// How long the other end has to accept a connection, prove itself and say hello.
const TIMEOUT: Duration = Duration::from_secs(2);

/// Dials a member. If that fails, what waits in the link `id` is lost.
pub(super) async fn member(node: Arc<Node>, place: Place, id: u64, url: Arc<str>) {
    let opened = open(&node, &url, place.1).await.and_then(|(connection, hello)| match hello.identity.name() {
        name if *name == place.0 => Ok((connection, hello)),
        name => Err(io::Error::other(format!("broker {name} is there now"))),
    });
    match opened {
        Ok((connection, hello)) => link::run(node, connection, hello.identity, place.1, None).await,
        Err(error) => {
            node.network.credentials.report(&format!("cannot reach broker {} at {url}", place.0), &error);
            node.network.drive(|state, now| {
                if state.links.detach(&place, id) {
                    state.overlay.link_down(now, &place.0);
                }
            });
        }
    }
}

/// Dials whatever is at `url`.
pub(super) async fn contact(node: Arc<Node>, url: Arc<str>) {
    match open(&node, &url, Lane::Gossip).await {
        Ok((_, hello)) if *hello.identity.name() == node.network.name => {
            node.network.drive(|state, now| {
                state.joins.remove(&url);
                state.overlay.contacted(now, &url, &hello.identity);
            });
            node.network.wake.notify_one();
        }
        Ok((connection, hello)) => link::run(node, connection, hello.identity, Lane::Gossip, Some(url)).await,
        // It is about to exit, and says why.
        Err(_) if matches!(*node.network.phase.borrow(), Phase::Displaced(_)) => {}
        Err(_) if node.stopping.is_cancelled() => {}
        Err(error) => {
            let (cause, mut state) = (error.to_string(), node.network.state.lock());
            match state.joins.get_mut(&url) {
                Some(told) if *told == cause => {}
                Some(told) => {
                    tracing::warn!("cannot join the broker at {url}, and will keep trying: {cause}");
                    *told = cause;
                }
                None => node.network.credentials.report(&format!("cannot reach a broker at {url}"), &error),
            }
        }
    }
}

/// Connects to `url` and hears who is there, without saying hello. Every link that this broker dials begins here.
pub(super) async fn listen_to(node: &Node, url: &str) -> io::Result<(Connection<Socket>, Hello)> {
    let attempt = async {
        let endpoint = Endpoint::parse(url).map_err(io::Error::other)?;
        let credentials = &node.network.credentials;
        let (socket, binding) = endpoint.open(&credentials.trust).await.map_err(cause)?;
        let name = percent_encoding::utf8_percent_encode(&node.network.name, percent_encoding::NON_ALPHANUMERIC);
        let name = name.to_string();
        let header = credentials.is_open().then_some(("tidings-broker", name.as_str()));
        let (socket, input) = endpoint.upgrade(socket, (PATH, PROTOCOL), header).await.map_err(cause)?;
        let mut connection = Connection { socket, input };
        credentials.as_dialler(&mut connection, binding.as_ref()).await?;
        let hello = connection.hello().await?;
        Ok((connection, hello))
    };
    let attempt = node.stopping.run_until_cancelled(timeout(TIMEOUT, attempt)).await;
    attempt.and_then(Result::ok).unwrap_or_else(|| Err(io::ErrorKind::TimedOut.into()))
}

pub(super) async fn open(node: &Arc<Node>, url: &str, lane: Lane) -> io::Result<(Connection<Socket>, Hello)> {
    let (mut connection, hello) = listen_to(node, url).await?;
    handshake::as_dialler(node, &mut connection, &hello, lane).await?;
    Ok((connection, hello))
}

fn cause(failure: Failure) -> io::Error {
    match failure {
        Failure::Io(error) => error,
        lasting => denied(lasting),
    }
}
