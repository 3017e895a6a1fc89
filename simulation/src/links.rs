//! The links between brokers: what they do to messages, and what has crossed them.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    time::{Duration, Instant},
};

use bytes::{Bytes, BytesMut};
use fastrand::Rng;
use tidings_model::{SourceName, record, wire::Frame};
use tidings_routing::{
    overlay::Message,
    router::{Body, Item},
};

/// What has been sent, by kind. A message counts on each link that it crosses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    /// Live events.
    pub events: Count,
    /// The rest of the trees' protocol: filters, beats and holds.
    pub upkeep: Count,
    /// Reads and their answers, and tries of broken links.
    pub reads: Count,
    /// Registrations, lookups and watches.
    pub directory: Count,
    /// Failure detection and gossip.
    pub membership: Count,
}

/// An amount of traffic.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Count {
    /// Frames.
    pub messages: u64,
    /// Their encoded size.
    pub bytes: u64,
}

impl Traffic {
    /// All kinds together.
    pub fn total(&self) -> Count {
        let kinds = [self.events, self.upkeep, self.reads, self.directory, self.membership];
        Count {
            messages: kinds.iter().map(|kind| kind.messages).sum(),
            bytes: kinds.iter().map(|kind| kind.bytes).sum(),
        }
    }
}

/// An event's source and sequence number, and the sender and receiver of a link that it crossed.
pub(crate) type Crossing = (SourceName, u64, usize, usize);

#[derive(Default)]
pub(crate) struct Links {
    pub weather: Weather,
    /// Each with how long it takes a sender to notice.
    pub cuts: BTreeMap<(usize, usize), Duration>,
    /// The pairs that have shaken hands.
    pub open: BTreeSet<(usize, usize)>,
    pub traffic: Traffic,
    /// Kept while it is not none.
    pub crossings: Option<Vec<Crossing>>,
    /// When the last message from one broker to another arrives.
    arrivals: BTreeMap<(usize, usize), Instant>,
}

#[derive(Clone, Debug)]
pub(crate) struct Weather {
    pub delay_micros: Range<u64>,
    /// The shares of messages that are lost, and that keep no order.
    pub loss: f32,
    pub disorder: f32,
}

impl Default for Weather {
    fn default() -> Self {
        Self { delay_micros: 200..2000, loss: 0.0, disorder: 0.0 }
    }
}

/// A link's name, from either end.
pub(crate) fn pair(one: usize, other: usize) -> (usize, usize) {
    (one.min(other), one.max(other))
}

impl Links {
    /// Encodes a message, and counts it.
    pub(crate) fn encode(&mut self, (from, to): (usize, usize), message: Message, payload: Bytes) -> BytesMut {
        let count = match message.tree().map(|tree| &tree.body) {
            Some(Body::Frame { item: Item::Events(batch), .. }) => {
                if let Some(crossings) = &mut self.crossings {
                    let sequences = record::records(&payload).map(|one| one.unwrap().0.sequence);
                    crossings.extend(sequences.map(|sequence| (batch.source.clone(), sequence, from, to)));
                }
                &mut self.traffic.events
            }
            Some(_) => &mut self.traffic.upkeep,
            None if message.is_membership() => &mut self.traffic.membership,
            None if message.is_directory() => &mut self.traffic.directory,
            None => &mut self.traffic.reads,
        };
        let (frame, mut bytes) = (Frame { id: 0, message, payload }, Vec::with_capacity(512));
        frame.encode_head(&mut bytes);
        bytes.extend_from_slice(&frame.payload);
        count.messages += 1;
        count.bytes += bytes.len() as u64;
        Bytes::from(bytes).into()
    }

    /// When a message that is sent now arrives, unless it is lost.
    pub(crate) fn arrival(&mut self, link: (usize, usize), now: Instant, rng: &mut Rng) -> Option<Instant> {
        let mut time = now + Duration::from_micros(rng.u64(self.weather.delay_micros.clone()));
        if rng.f32() >= self.weather.disorder {
            let last = self.arrivals.entry(link).or_insert(time);
            time = time.max(*last);
            *last = time;
        }
        (rng.f32() >= self.weather.loss).then_some(time)
    }
}

pub(crate) fn decode(mut bytes: BytesMut) -> Frame<Message> {
    Frame::decode(&mut bytes).expect("a frame can be read").expect("a frame is whole")
}
