//! The log of one incarnation of a source: segment files of checksummed batches.
//!
//! Nothing is acknowledged or read before it is synced, and a sequence number that anybody has seen is never given to
//! another event, whatever happens to the files.

mod append;
mod copy;
mod end;
mod feed;
mod format;
mod keys;
mod read;
mod recovery;
mod scan;
mod segment;
mod summaries;
#[cfg(test)]
mod tests;
mod trim;
mod writer;

use std::{
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use parking_lot::{Mutex, RwLock};
pub(crate) use tidings_model::Tip;
use tidings_model::{Incarnation, Mark, Position, Refusal, SourceName};
use tokio::sync::{Semaphore, watch};

pub(crate) use self::{
    append::Pieces,
    feed::{Backlog, Feed, Unread},
    format::Batch,
    keys::{Key, forget_expired_keys},
    read::Read,
    summaries::Ahead,
};
use self::{append::Queue, keys::Keys, segment::Segment};
use crate::{health::Health, journal::Journal, metrics::Meters, store::Store};

/// The most bytes that may wait for a sync, in all logs together. Past it, appends wait.
const UNSYNCED_BYTES: usize = 32 << 20;

/// What the logs of one broker share.
pub(crate) struct Disk {
    pub(crate) store: Store,
    pub(crate) health: Health,
    pub(crate) feed: Feed,
    pub(crate) meters: Meters,
    folder: PathBuf,
    /// A segment this large gets no more appends.
    pub(crate) segment_bytes: u64,
    unsynced: Arc<Semaphore>,
}

pub(crate) struct Log {
    pub(crate) source: SourceName,
    pub(crate) incarnation: Incarnation,
    /// The sequence number before the first event that this broker ever had.
    pub(crate) start: u64,
    folder: PathBuf,
    disk: Arc<Disk>,
    queue: Mutex<Queue>,
    /// Held while the files change.
    writer: Mutex<()>,
    /// Oldest first, and never empty. The last is the one being written.
    segments: RwLock<Vec<Arc<Segment>>>,
    synced: watch::Sender<Tip>,
    keys: Keys,
    /// The mark of the events that the broker numbers until it stops.
    run: Mark,
    /// The last number that a database had given out when its adapter last began; the highest there is until then.
    numbered: AtomicU64,
    dispatched: AtomicU64,
}

impl Disk {
    pub(crate) fn new(folder: PathBuf, store: Store, health: Health, segment_bytes: u64) -> Arc<Self> {
        let unsynced = Arc::new(Semaphore::new(UNSYNCED_BYTES));
        Arc::new(Self {
            store,
            health,
            feed: Feed::default(),
            meters: Meters::default(),
            folder,
            segment_bytes,
            unsynced,
        })
    }

    /// Refuses unless a write can be made durable now.
    pub(crate) fn check(&self) -> Result<(), Refusal> {
        self.health.check().and(self.store.journal().map_or(Ok(()), Journal::check))
    }
}

impl Log {
    /// The end of what is synced.
    pub(crate) fn tip(&self) -> Tip {
        *self.synced.borrow()
    }

    pub(crate) fn position(&self, sequence: u64) -> Position {
        Position { incarnation: self.incarnation, sequence }
    }

    /// The position of the last synced event.
    pub(crate) fn head(&self) -> Position {
        self.position(self.tip().sequence)
    }

    /// The sequence number before the oldest event kept.
    pub(crate) fn oldest(&self) -> u64 {
        self.segments.read()[0].after
    }

    /// Its size on disk.
    pub(crate) fn bytes(&self) -> u64 {
        self.segments.read().iter().map(|segment| segment.bytes()).sum()
    }

    /// The sequence number up to which the [`Feed`]'s reader has dealt with it.
    pub(crate) fn dispatched(&self) -> u64 {
        self.dispatched.load(Ordering::Acquire)
    }

    pub(crate) fn set_dispatched(&self, sequence: u64) {
        self.dispatched.store(sequence, Ordering::Release);
    }

    /// Whether its database may still have the event of this number from before the adapter began.
    pub(crate) fn may_reach(&self, sequence: u64) -> bool {
        sequence <= self.numbered.load(Ordering::Acquire)
    }

    pub(crate) fn set_numbered(&self, sequence: u64) {
        self.numbered.store(sequence, Ordering::Release);
    }

    fn active(&self) -> Arc<Segment> {
        self.segments.read().last().expect("a log always has a segment").clone()
    }
}
