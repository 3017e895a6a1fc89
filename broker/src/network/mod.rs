//! This broker's part in the network: the shell that gives the [`Overlay`] sockets, a clock and a file.
//!
//! Whoever has an input locks the overlay, and sends what comes out before unlocking, so messages keep their order.
//! Nothing waits under that lock, and no other part of the broker is called under it.

mod dial;
mod directory;
mod driver;
mod handshake;
mod link;
mod links;
mod memory;
mod outbox;
mod proof;
mod question;

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock, Weak},
    time::Instant,
};

use bytes::Bytes;
use parking_lot::Mutex;
use tidings_model::NetworkInfo;
pub(crate) use tidings_routing::overlay::{Json, Key, View};
use tidings_routing::{
    BrokerName, Ring,
    overlay::{Identity, Overlay, Ticket},
    router,
};
use tokio::sync::{Notify, oneshot, watch};

pub(crate) use self::{
    directory::Watch,
    driver::start,
    handshake::{PATH, PROTOCOL},
    link::accept,
    question::Question,
};
use self::{directory::Watched, links::Links, memory::Memory, proof::Credentials};
use crate::{Config, Error, node::Node};

pub(crate) struct Network {
    name: BrokerName,
    fanout: u32,
    credentials: Credentials,
    state: Arc<Mutex<State>>,
    ring: watch::Sender<Arc<Ring>>,
    phase: watch::Sender<Phase>,
    /// The overlay's deadline has come forward.
    wake: Notify,
    memory: Memory,
    /// Set when the broker starts to listen.
    node: OnceLock<Weak<Node>>,
}

struct State {
    overlay: Overlay,
    links: Links,
    calls: HashMap<Ticket, oneshot::Sender<question::Reply>>,
    /// Registrations and lookups.
    errands: HashMap<Ticket, oneshot::Sender<View>>,
    watches: HashMap<Key, Watched>,
    /// The URLs that the user named, each with the last failure that was logged.
    joins: HashMap<Arc<str>, String>,
    /// Its part of the directory has had another broker's value in this run.
    is_acquainted: bool,
    /// When the driver will next tick by itself.
    alarm: Option<Instant>,
}

#[derive(Clone, PartialEq)]
enum Phase {
    /// Looking for the other brokers. Clients wait.
    Starting,
    Serving,
    /// The broker at this URL has had the name for longer.
    Displaced(Arc<str>),
}

impl Network {
    /// A network of one, which may be used at once. It blocks.
    pub(crate) fn open(config: &Config, name: BrokerName) -> Result<Self, Error> {
        let memory = Memory::load(&config.data)?;
        let identity = Identity::new(name.clone(), "", memory.next_run());
        let overlay = Overlay::new(identity, config.fanout, tidings_model::Incarnation::random().0);
        Ok(Self {
            name,
            fanout: config.fanout,
            credentials: Credentials::new(config)?,
            ring: watch::Sender::new(overlay.ring().clone()),
            phase: watch::Sender::new(Phase::Starting),
            state: Arc::new(Mutex::new(State {
                overlay,
                links: Links::default(),
                calls: HashMap::new(),
                errands: HashMap::new(),
                watches: HashMap::new(),
                joins: HashMap::new(),
                is_acquainted: !memory.directory().is_empty(),
                alarm: None,
            })),
            wake: Notify::new(),
            memory,
            node: OnceLock::new(),
        })
    }

    pub(crate) fn name(&self) -> &BrokerName {
        &self.name
    }

    /// The live brokers, this one included.
    pub(crate) fn ring(&self) -> Arc<Ring> {
        self.ring.borrow().clone()
    }

    pub(crate) fn ring_changes(&self) -> watch::Receiver<Arc<Ring>> {
        self.ring.subscribe()
    }

    /// Whether no other broker is alive. Dead ones may still have values in the directory.
    pub(crate) fn is_alone(&self) -> bool {
        self.ring.borrow().members().len() == 1
    }

    /// Never waits: a link that is full or broken drops the message.
    pub(crate) fn send_tree(&self, to: &BrokerName, message: router::Message, payload: Bytes) {
        self.drive(|state, now| state.overlay.send_tree(now, to, message, payload));
    }

    /// Adds to the counts of a link. Events in the router's frames are counted already.
    pub(crate) fn count_events(&self, peer: &BrokerName, sent: u64, received: u64) {
        self.state.lock().links.counts(peer).add(sent, received);
    }

    pub(crate) fn info(&self) -> NetworkInfo {
        let state = self.state.lock();
        NetworkInfo::new(self.name.clone(), state.overlay.brokers(), state.links.infos())
    }

    pub(crate) fn is_serving(&self) -> bool {
        *self.phase.borrow() == Phase::Serving
    }

    /// Waits until the broker has found the others, or has stopped waiting for them.
    pub(crate) async fn settled(&self) -> Result<(), Error> {
        match self.phase.subscribe().wait_for(|phase| *phase != Phase::Starting).await.as_deref() {
            Ok(Phase::Displaced(url)) => Err(Error::NameTaken { name: self.name.to_string(), url: url.to_string() }),
            _ => Ok(()),
        }
    }

    /// Waits until another broker turns out to have this one's name.
    pub(crate) async fn displaced(&self) -> Error {
        loop {
            let _ = self.phase.subscribe().wait_for(|phase| matches!(phase, Phase::Displaced(_))).await;
            if let Err(error) = self.settled().await {
                return error;
            }
        }
    }

    fn node(&self) -> Option<Arc<Node>> {
        self.node.get()?.upgrade()
    }
}
