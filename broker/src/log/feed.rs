//! Hands synced batches from the logs to live delivery. It never makes a log wait: when its reader falls behind, it
//! drops what it holds and says so, and subscribers read the log instead.

use std::sync::Arc;

use parking_lot::Mutex;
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
    pub(crate) broken: bool,
    pub(crate) batches: Vec<(Arc<Log>, Batch)>,
    bytes: usize,
}

impl Feed {
    pub(super) fn push(&self, log: &Arc<Log>, batches: Vec<Batch>) {
        let mut waiting = self.waiting.lock();
        waiting.bytes += batches.iter().map(Batch::bytes).sum::<usize>();
        if waiting.bytes > MAX_BYTES {
            *waiting = Fed { broken: true, ..Fed::default() };
        } else {
            waiting.batches.extend(batches.into_iter().map(|batch| (log.clone(), batch)));
        }
        drop(waiting);
        self.wake.notify_one();
    }

    /// Tells the reader that a source has begun again, perhaps with a fork or a gap, before any later batch reaches it.
    pub(crate) fn interrupt(&self) {
        self.waiting.lock().broken = true;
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
