//! The instances of a document: those that are open, and the keys of those that have finished.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    sync::Arc,
};

use tidings_model::{CLOCK_SKEW, Timestamp};

use super::{Serial, blueprint::Stream};
use crate::pattern::State;

/// About what the maps and the allocator take for an instance, for its place in one stream's audience, and for a key.
const BYTES: (usize, usize, usize) = (200, 400, 110);

#[derive(Default)]
pub(super) struct Instances {
    pub open: BTreeMap<Serial, Instance>,
    pub keys: HashMap<Arc<str>, Standing>,
    /// When each key finished, earliest first.
    pub finished: VecDeque<(Timestamp, Arc<str>)>,
    finished_bytes: usize,
}

#[derive(Clone, Copy)]
pub(super) enum Standing {
    Open(Serial),
    Finished(bool),
}

pub(super) struct Instance {
    pub key: Arc<str>,
    /// The constants for its conditions' variables.
    pub values: Box<str>,
    /// When the event that made it was appended. A document's only instance begins at the first step.
    pub began: Option<Timestamp>,
    /// When its key's retraction was appended.
    pub ends: Option<Timestamp>,
    /// How many more events it takes of each stream, if that has a bound. It is zero once the stream is closed or useless.
    pub left: Box<[Option<u64>]>,
    pub state: State,
}

impl Instances {
    pub(crate) fn insert(&mut self, serial: Serial, instance: Instance) {
        self.keys.insert(instance.key.clone(), Standing::Open(serial));
        self.open.insert(serial, instance);
    }

    /// Keeps of a key only its verdict.
    pub(crate) fn finish(&mut self, key: Arc<str>, verdict: bool, time: Timestamp) {
        if let Some(Standing::Open(serial)) = self.keys.remove(&key) {
            self.open.remove(&serial);
        }
        self.keys.insert(key.clone(), Standing::Finished(verdict));
        self.finished_bytes += BYTES.2 + key.len();
        self.finished.push_back((time, key));
    }

    /// Forgets so many of the keys that finished first.
    pub(crate) fn forget(&mut self, count: usize) {
        for (_, key) in self.finished.drain(..count.min(self.finished.len())) {
            self.keys.remove(&key);
            self.finished_bytes -= BYTES.2 + key.len();
        }
        if self.keys.capacity() / 8 > self.keys.len() {
            self.keys.shrink_to_fit();
            self.finished.shrink_to_fit();
        }
    }

    pub(crate) fn finished_bytes(&self) -> usize {
        self.finished_bytes
    }
}

impl Instance {
    pub(crate) fn wants(&self, stream: usize) -> bool {
        self.left[stream] != Some(0)
    }

    pub(crate) fn wanted(&self) -> impl Iterator<Item = usize> {
        (0..self.left.len()).filter(|stream| self.wants(*stream))
    }

    /// The earliest append time of its streams' events, if it has a key.
    pub(crate) fn start(&self) -> Timestamp {
        self.began.map_or(Timestamp::EPOCH, |began| began.minus(CLOCK_SKEW))
    }

    /// The latest append time of a stream's events.
    pub(crate) fn limit(&self, stream: &Stream) -> Option<Timestamp> {
        let within = self.began.zip(stream.within).map(|(began, within)| began.plus(within));
        [within, stream.until, self.ends].into_iter().flatten().min()
    }

    pub(crate) fn bytes(&self) -> usize {
        let own = BYTES.0 + self.key.len() + self.values.len() + size_of_val(&*self.left) + self.state.bytes();
        own + self.wanted().count() * (BYTES.1 + self.values.len())
    }
}
