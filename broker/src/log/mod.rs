//! The log of one incarnation of a source: segment files of checksummed batches.
//!
//! Nothing is acknowledged or read before it is synced, and a sequence number that anybody has seen is never given to
//! another event, whatever happens to the files.

mod append;
mod feed;
mod format;
mod keys;
mod read;
mod recovery;
mod scan;
mod segment;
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
use tidings_model::{Incarnation, Position, SourceName};
use tokio::sync::{Semaphore, watch};

pub(crate) use self::{
    append::Pieces,
    feed::Feed,
    format::{Batch, Tip},
    keys::{Key, forget_expired_keys},
    read::Read,
};
use self::{append::Queue, keys::Keys, segment::Segment, writer::Writer};
use crate::{health::Health, store::Store};

/// The most bytes that may wait for a sync, in all logs together. Past it, appends wait.
const UNSYNCED_BYTES: usize = 32 << 20;

/// What the logs of one broker share.
pub(crate) struct Disk {
    pub(crate) store: Store,
    pub(crate) health: Health,
    pub(crate) feed: Feed,
    folder: PathBuf,
    /// A segment this large gets no more appends.
    segment_bytes: u64,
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
    writer: Mutex<Writer>,
    /// Oldest first, and never empty. The last is the one being written.
    segments: RwLock<Vec<Arc<Segment>>>,
    synced: watch::Sender<Tip>,
    keys: Keys,
    dispatched: AtomicU64,
}

impl Disk {
    pub(crate) fn new(folder: PathBuf, store: Store, health: Health, segment_bytes: u64) -> Arc<Self> {
        let unsynced = Arc::new(Semaphore::new(UNSYNCED_BYTES));
        Arc::new(Self { store, health, feed: Feed::default(), folder, segment_bytes, unsynced })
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

    fn active(&self) -> Arc<Segment> {
        self.segments.read().last().expect("a log always has a segment").clone()
    }
}
