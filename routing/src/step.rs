//! What a subscription is given, and how its live matches wait for it.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tidings_model::{Cursor, Notice, SourceName, wire::Range};

use crate::{BrokerName, router::Reach};

/// The most bytes of live matches that wait for all of a broker's subscribers together.
const ALL_HELD_BYTES: usize = 64 << 20;

/// One item of a subscription's stream.
#[derive(Debug)]
pub enum Step {
    /// The records of a range that match.
    Range(Range, Bytes),
    /// Something else that the subscriber is told.
    Notice(Notice),
}

/// Where a live stream begins.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Root {
    /// At the logs of this broker.
    Home(BrokerName),
    /// At this broker's republisher of this name. The router and the followers treat it as one more home.
    Republisher(BrokerName, SourceName),
}

/// What one home's live stream tells a subscription.
#[derive(Debug)]
pub enum Signal {
    /// From now on it gets every match, for the want that had this token.
    InForce(u64),
    /// That no longer holds, until it is said again.
    Broken,
    /// It has not been given some matches of this source, or of any.
    Missed(Option<SourceName>),
    /// The matches in a batch.
    Delivery(Delivery),
}

/// The matches in one batch, up to sequence number `upto`.
#[derive(Debug)]
pub struct Delivery {
    /// The batch.
    pub batch: Reach,
    /// Usually the end of the batch.
    pub upto: u64,
    /// The matches.
    pub records: Arc<Held>,
}

/// Counts the bytes that wait for subscribers.
#[derive(Clone, Debug, Default)]
pub struct Budget(Arc<AtomicUsize>);

/// Records that are counted once, however many subscribers wait for them.
#[derive(Debug)]
pub struct Held {
    pub(crate) bytes: Bytes,
    budget: Budget,
}

impl Root {
    /// The broker that it is at.
    pub(crate) fn broker(&self) -> &BrokerName {
        let (Self::Home(broker) | Self::Republisher(broker, _)) = self;
        broker
    }

    /// Whether it is the logs of `broker`.
    pub fn is_home(&self, broker: &BrokerName) -> bool {
        matches!(self, Self::Home(home) if home == broker)
    }
}

impl Step {
    /// Moves the cursor past this step.
    pub fn advance(&self, cursor: &mut Cursor) {
        match self {
            Self::Range(range, _) => range.advance(cursor, range.upto),
            Self::Notice(notice) => notice.advance(cursor),
        }
    }
}

impl Budget {
    /// Counts `records`, unless they are the very ones that were held `last`.
    pub(crate) fn hold(&self, last: &mut Option<Arc<Held>>, records: &Bytes) -> Arc<Held> {
        let same = last.take().filter(|last| std::ptr::eq(&*last.bytes, &**records));
        let new = || {
            self.0.fetch_add(records.len(), Ordering::Relaxed);
            Arc::new(Held { bytes: records.clone(), budget: self.clone() })
        };
        last.insert(same.unwrap_or_else(new)).clone()
    }
}

impl Held {
    pub(crate) fn is_over_budget(&self) -> bool {
        self.budget.0.load(Ordering::Relaxed) > ALL_HELD_BYTES
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.budget.0.fetch_sub(self.bytes.len(), Ordering::Relaxed);
    }
}
