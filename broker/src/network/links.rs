//! The table of links. A peer has up to two, one for each [`Lane`], and either end may have dialled them.
//!
//! When both ends dial at once, each sends on one connection and reads from both.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use serde::{Deserialize, Serialize};
use tidings_model::{LinkInfo, record};
use tidings_routing::{
    BrokerName,
    overlay::{Identity, Message},
    router::{Body, Item},
};

use super::outbox::{Outbox, Outgoing, outbox};

/// Gossip has a connection to itself. A place at the head of a shared queue would still leave it behind whatever
/// fills the sockets' buffers, and a busy broker would be taken for a dead one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Lane {
    Gossip,
    Data,
}

pub(super) type Place = (BrokerName, Lane);

#[derive(Default)]
pub(super) struct Links {
    links: HashMap<Place, Link>,
    last_id: u64,
    counts: BTreeMap<BrokerName, Arc<Counts>>,
    /// The broker is stopping.
    closed: bool,
}

struct Link {
    id: u64,
    outbox: Outbox,
    stage: Stage,
}

enum Stage {
    /// Frames wait for the first connection, whoever dials it.
    Dialling(Outgoing),
    /// To this run of the peer.
    Open(u64),
}

#[derive(Default)]
pub(super) struct Counts {
    sent: AtomicU64,
    received: AtomicU64,
}

impl Lane {
    pub(super) fn of(message: &Message) -> Self {
        if message.is_membership() { Self::Gossip } else { Self::Data }
    }
}

impl Links {
    pub(super) fn outbox(&self, place: &Place) -> Option<&Outbox> {
        self.links.get(place).map(|link| &link.outbox)
    }

    /// Makes an outbox for a link that is about to be dialled, and gives its id.
    pub(super) fn expect(&mut self, place: Place) -> Option<u64> {
        let (outbox, outgoing) = outbox();
        self.add(place, outbox, Stage::Dialling(outgoing))
    }

    /// A connection is open. Gives the link's id and its frames, unless another connection has them.
    pub(super) fn attach(&mut self, peer: &Identity, lane: Lane) -> Option<(u64, Outgoing)> {
        let place = (peer.name().clone(), lane);
        let (outbox, outgoing) = match self.links.remove(&place) {
            Some(Link { outbox, stage: Stage::Dialling(outgoing), .. }) => (outbox, outgoing),
            Some(link @ Link { stage: Stage::Open(run), .. }) if run == peer.run() => {
                self.links.insert(place, link);
                return None;
            }
            _ => outbox(),
        };
        Some((self.add(place, outbox, Stage::Open(peer.run()))?, outgoing))
    }

    /// Takes a link out of use, and gives whether it was in use. It still sends what it has.
    pub(super) fn detach(&mut self, place: &Place, id: u64) -> bool {
        self.links.get(place).is_some_and(|link| link.id == id) && self.links.remove(place).is_some()
    }

    pub(super) fn close(&mut self) {
        self.closed = true;
        self.links.clear();
    }

    pub(super) fn counts(&mut self, peer: &BrokerName) -> &Arc<Counts> {
        self.counts.entry(peer.clone()).or_default()
    }

    /// The peers that have a link now, or have ever been sent or have sent events.
    pub(super) fn infos(&self) -> Vec<LinkInfo> {
        let is_open = |peer: &BrokerName, lane| {
            self.links.get(&(peer.clone(), lane)).is_some_and(|link| matches!(link.stage, Stage::Open(_)))
        };
        let infos = self.counts.iter().map(|(peer, counts)| {
            let open = is_open(peer, Lane::Gossip) || is_open(peer, Lane::Data);
            let (sent, received) = (counts.sent.load(Ordering::Relaxed), counts.received.load(Ordering::Relaxed));
            LinkInfo::new(peer.clone(), open, sent, received)
        });
        infos.filter(|link| link.open || link.events_sent > 0 || link.events_received > 0).collect()
    }

    fn add(&mut self, place: Place, outbox: Outbox, stage: Stage) -> Option<u64> {
        self.last_id += 1;
        (!self.closed).then(|| {
            self.links.insert(place, Link { id: self.last_id, outbox, stage });
            self.last_id
        })
    }
}

impl Counts {
    pub(super) fn add(&self, sent: u64, received: u64) {
        self.sent.fetch_add(sent, Ordering::Relaxed);
        self.received.fetch_add(received, Ordering::Relaxed);
    }
}

/// How many live events a frame carries.
pub(super) fn events_in(message: &Message, payload: &[u8]) -> u64 {
    match message.tree().map(|message| &message.body) {
        Some(Body::Frame { item: Item::Events(..), .. }) => {
            record::records(payload).map_while(Result::ok).count() as u64
        }
        _ => 0,
    }
}
