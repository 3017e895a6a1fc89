//! Hands synced batches from the logs to live delivery. It never makes a log wait: when its reader falls behind, it
//! keeps only the batches' bounds, and they are read from the log again, once for all subscribers.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tidings_model::Incarnation;
use tokio::sync::Notify;

use super::{Batch, Log};

const MAX_BYTES: usize = 16 << 20;

#[derive(Default)]
pub(crate) struct Feed {
    waiting: Mutex<Fed>,
    wake: Notify,
}

/// What has been synced since the reader last looked.
#[derive(Default)]
pub(crate) struct Fed {
    /// Something happened before these batches that they do not show.
    pub(crate) changed: bool,
    pub(crate) backlog: Backlog,
}

/// Synced events that await matching, in bounded memory. Of each log, what is unread comes before the batches.
#[derive(Default)]
pub(crate) struct Backlog {
    pub(crate) unread: HashMap<Incarnation, Unread>,
    pub(crate) batches: Vec<(Arc<Log>, Batch)>,
    bytes: usize,
}

/// The events `(after, upto]` of a log.
#[derive(Clone)]
pub(crate) struct Unread {
    pub(crate) log: Arc<Log>,
    pub(crate) after: u64,
    pub(crate) upto: u64,
}

impl Feed {
    pub(super) fn push(&self, log: &Arc<Log>, batches: Vec<Batch>) {
        let mut waiting = self.waiting.lock();
        batches.into_iter().for_each(|batch| waiting.backlog.push(log.clone(), batch));
        drop(waiting);
        self.wake.notify_one();
    }

    /// Tells the reader that a source has begun again, perhaps with a fork or a gap, before any later batch reaches it.
    pub(crate) fn interrupt(&self) {
        self.waiting.lock().changed = true;
        self.wake.notify_one();
    }

    pub(crate) async fn next(&self) -> Fed {
        self.wake.notified().await;
        self.take()
    }

    pub(crate) fn take(&self) -> Fed {
        std::mem::take(&mut self.waiting.lock())
    }
}

impl Backlog {
    pub(crate) fn is_empty(&self) -> bool {
        self.unread.is_empty() && self.batches.is_empty()
    }

    pub(crate) fn push(&mut self, log: Arc<Log>, batch: Batch) {
        self.bytes += batch.bytes();
        self.batches.push((log, batch));
        if self.bytes > MAX_BYTES {
            self.keep_only_bounds();
        }
    }

    pub(crate) fn push_unread(&mut self, unread: Unread) {
        self.keep_only_bounds();
        self.extend(unread);
    }

    fn keep_only_bounds(&mut self) {
        for (log, batch) in std::mem::take(&mut self.batches) {
            self.extend(Unread { log, after: batch.after, upto: batch.tip.sequence });
        }
        self.bytes = 0;
    }

    fn extend(&mut self, unread: Unread) {
        let upto = unread.upto;
        self.unread.entry(unread.log.incarnation).or_insert(unread).upto = upto;
    }
}
