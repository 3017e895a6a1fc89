//! Drives the overlay: starts it, ticks it, carries out its outputs, and leaves the network at the end.

use std::{
    collections::BTreeSet,
    net::SocketAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use parking_lot::MutexGuard;
use tidings_client::transport::Endpoint;
use tidings_model::BrokerState;
use tidings_routing::{
    BrokerName, Ring,
    overlay::{Caller, Json, Message, Output, View},
};

use super::{
    Network, Phase, State, dial,
    links::{Lane, events_in},
    memory::MAX_MEMBERS,
    outbox::Encoded,
    question,
};
use crate::{
    Config, Error, delivery,
    node::{Node, blocking},
};

/// How long a starting broker keeps clients waiting while it looks for the others.
const FIRST_CONTACT: Duration = Duration::from_secs(3);
/// How often the members' file is brought up to date, unless the broker has never met another.
const MEMORY_PAUSE: Duration = Duration::from_millis(500);
const MAX_URL_BYTES: usize = 512;

/// Begins to look for the other brokers. This one listens on `address`.
pub(crate) fn start(node: &Arc<Node>, config: &Config, address: SocketAddr) -> Result<(), Error> {
    let network = &node.network;
    let joins = config.join.iter().map(|url| checked("--join", url)).collect::<Result<Vec<_>, _>>()?;
    let url = match &config.public_url {
        Some(url) => checked("--public-url", url)?,
        None if !address.ip().is_unspecified() => format!("{}://{address}", config.scheme()).into(),
        None if joins.is_empty() && network.memory.members().is_empty() => "".into(),
        None => return Err(Error::NoPublicUrl(address)),
    };
    let _ = network.node.set(Arc::downgrade(node));
    network.drive(|state, now| {
        state.overlay.set_url(&url);
        state.overlay.restore(now, network.memory.directory());
        joins.iter().for_each(|url| state.overlay.join(now, url));
        network.memory.members().iter().for_each(|url| state.overlay.recall(now, url));
        state.joins.extend(joins.into_iter().map(|url| (url, String::new())));
    });
    node.tasks.spawn(run(node.clone()));
    node.tasks.spawn(remember(node.clone()));
    Ok(())
}

impl Network {
    /// Gives the overlay an input, and carries out what comes of it.
    pub(super) fn drive<T>(&self, input: impl FnOnce(&mut State, Instant) -> T) -> T {
        // Taken first, so that if it turns out to be the last handle, it is not dropped under the lock.
        let node = self.node();
        let mut state = self.state.lock();
        let result = input(&mut state, Instant::now());
        self.carry_out(state, node.as_ref());
        result
    }

    fn carry_out(&self, mut state: MutexGuard<'_, State>, node: Option<&Arc<Node>>) {
        let mut for_router = Vec::new();
        while let Some(output) = state.overlay.poll() {
            match (output, node) {
                (Output::Tree { from, message, payload }, _) => for_router.push((from, message, payload)),
                (Output::Ring(ring), _) => log_changes(&self.ring.send_replace(ring.clone()), &ring),
                (Output::Answered(ticket, reply), _) => _ = state.calls.remove(&ticket).map(|to| to.send(reply)),
                (Output::Registered(ticket), _) => _ = state.errands.remove(&ticket).map(|to| to.send(View::default())),
                (Output::Found(ticket, view), _) => _ = state.errands.remove(&ticket).map(|to| to.send(view)),
                (Output::Changed(key, view), _) => _ = state.watches.get(&key).map(|to| to.view.send_replace(view)),
                (Output::Send { to, message, payload }, Some(node)) => state.send(node, to, &message, payload),
                (Output::Contact(url), Some(node)) => _ = node.tasks.spawn(dial::contact(node.clone(), url)),
                (Output::Asked { caller, name, question, payload }, Some(node)) => {
                    start_answering(node, caller, name, question, payload);
                }
                (_, None) => {}
            }
        }
        let deadline = state.overlay.next_deadline();
        let joining = *self.phase.borrow() == Phase::Starting;
        if joining || deadline.is_some_and(|deadline| state.alarm.is_none_or(|alarm| deadline < alarm)) {
            state.alarm = deadline;
            self.wake.notify_one();
        }
        drop(state);
        for (node, (from, message, payload)) in node.iter().cycle().zip(for_router) {
            delivery::receive(node, from, message, payload);
        }
    }
}

/// Apart from [`Network::drive`], which is generic and would otherwise be instantiated without end.
fn start_answering(node: &Arc<Node>, caller: Caller, name: String, question: Json, payload: Bytes) {
    let (node, tasks) = (node.clone(), &node.tasks);
    tasks.spawn(async move {
        let answering = question::answer(node.clone(), &name, question, payload);
        if let Some(reply) = node.stopping.run_until_cancelled(answering).await {
            node.network.drive(|state, now| state.overlay.answer(now, caller, reply));
        }
    });
}

impl State {
    fn send(&mut self, node: &Arc<Node>, to: BrokerName, message: &Message, payload: Bytes) {
        let place = (to, Lane::of(message));
        if self.links.outbox(&place).is_none()
            && let Some(url) = self.overlay.url_of(&place.0)
            && let Some(id) = self.links.expect(place.clone())
        {
            node.tasks.spawn(dial::member(node.clone(), place.clone(), id, url.clone()));
        }
        let events = events_in(message, &payload);
        if self.links.outbox(&place).is_some_and(|outbox| outbox.push(Encoded::new(message, payload))) && events > 0 {
            self.links.counts(&place.0).add(events, 0);
        }
    }
}

async fn run(node: Arc<Node>) {
    let network = &node.network;
    let mut serve_by = Some(Instant::now() + FIRST_CONTACT);
    while !node.stopping.is_cancelled() {
        if network.state.lock().overlay.next_deadline().is_some_and(|deadline| deadline <= Instant::now()) {
            network.drive(|state, now| state.overlay.tick(now));
        }
        let (alarm, found) = {
            let mut state = network.state.lock();
            state.alarm = state.overlay.next_deadline();
            (state.alarm, state.overlay.has_joined() || (state.joins.is_empty() && network.memory.members().is_empty()))
        };
        if serve_by.take_if(|by| found || *by <= Instant::now()).is_some() {
            if !found {
                let but = if network.is_stranger() { ", and taking no new names," } else { "" };
                tracing::warn!("no other broker has answered yet; serving alone{but} until one does");
            }
            network.phase.send_if_modified(|phase| {
                let starting = *phase == Phase::Starting;
                starting.then(|| *phase = Phase::Serving).is_some()
            });
        }
        let alarm = async {
            match alarm.into_iter().chain(serve_by).min() {
                Some(alarm) => tokio::time::sleep_until(alarm.into()).await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            () = alarm => {}
            () = network.wake.notified() => {}
            () = node.stopping.cancelled() => {}
        }
    }
    network.drive(|state, now| state.overlay.leave(now));
    let mut state = network.state.lock();
    state.links.close();
    state.errands.clear();
    network.phase.send_if_modified(|phase| (*phase == Phase::Starting).then(|| *phase = Phase::Serving).is_some());
}

/// Keeps the members' file current. Those that are gone stay in it, behind the living, since they may be back first.
async fn remember(node: Arc<Node>) {
    let (memory, mut rings) = (&node.network.memory, node.network.ring_changes());
    let mut stored = (memory.members().to_vec(), memory.directory().to_vec());
    let mut stored_run = None;
    loop {
        let stopping = node.stopping.is_cancelled();
        let (run, mut brokers, directory) = {
            let mut state = node.network.state.lock();
            let kept = state.overlay.kept();
            state.is_acquainted |= !kept.is_empty();
            (state.overlay.identity().run(), state.overlay.brokers(), kept)
        };
        brokers.retain(|broker| broker.name != node.network.name);
        brokers.sort_by_key(|broker| broker.state != BrokerState::Alive);
        let urls: Vec<_> = brokers.into_iter().take(MAX_MEMBERS).map(|broker| broker.url).collect();
        let is_alone = urls.is_empty() && directory.is_empty();
        let known = (if urls.is_empty() { stored.0.clone() } else { urls }, directory);
        if known != stored || !is_alone && stored_run != Some(run) {
            (stored, stored_run) = (known.clone(), Some(run));
            if let Err(error) = blocking(&node, move |node| node.network.memory.store(run, known.0, known.1)).await {
                tracing::warn!("cannot note the other brokers in the data folder: {error}");
            }
        }
        if stopping {
            return;
        }
        tokio::select! {
            () = tokio::time::sleep(MEMORY_PAUSE), if !is_alone => {}
            _ = rings.changed(), if is_alone => {}
            () = node.stopping.cancelled() => {}
        }
    }
}

/// The URL with its scheme and port spelt out. Errors do not repeat it, since it may hold a secret.
fn checked(flag: &'static str, url: &str) -> Result<Arc<str>, Error> {
    match Endpoint::parse(url).map(|endpoint| endpoint.to_string()) {
        Ok(url) if url.len() <= MAX_URL_BYTES => Ok(url.into()),
        Ok(_) => Err(Error::Url { flag, cause: format!("it is longer than {MAX_URL_BYTES} bytes") }),
        Err(cause) => Err(Error::Url { flag, cause: cause.to_string() }),
    }
}

fn log_changes(before: &Ring, after: &Ring) {
    let [before, after] = [before, after].map(|ring| ring.members().collect::<BTreeSet<_>>());
    after.difference(&before).for_each(|name| tracing::info!("broker {name} is in the network"));
    before.difference(&after).for_each(|name| tracing::info!("broker {name} is out of the network"));
}
