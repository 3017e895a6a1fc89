//! Where one subscription's live matches wait for it.
//!
//! An *armed* inbox gets every match of every batch that is synced after it was armed. When that cannot be kept up it
//! is emptied and disarmed, and its subscription reads the logs. So nobody ever waits for a subscriber.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
};

use bytes::Bytes;
use parking_lot::Mutex;
use tidings_model::Timestamp;
use tokio::sync::Notify;

use crate::log::Log;

const INBOX_BYTES: usize = 4 << 20;
const ALL_INBOXES_BYTES: usize = 64 << 20;

pub(super) struct Inbox {
    /// None while disarmed.
    queue: Mutex<Option<Queue>>,
    wake: Notify,
    /// In all inboxes together.
    held_bytes: Arc<AtomicUsize>,
    costly: AtomicBool,
}

pub(super) enum Mail {
    Delivery(Delivery),
    /// The type or a source has changed in a way that batches do not show. No match has been missed.
    Changed,
    Disarmed,
}

/// The matches in one batch, up to sequence number `upto`.
pub(super) struct Delivery {
    pub(super) log: Arc<Log>,
    pub(super) upto: u64,
    pub(super) appended: Timestamp,
    pub(super) records: Arc<Held>,
}

/// Records in any number of inboxes. They count once towards the limit of all inboxes together.
pub(super) struct Held {
    pub(super) bytes: Bytes,
    held_bytes: Arc<AtomicUsize>,
}

#[derive(Default)]
struct Queue {
    changed: bool,
    deliveries: VecDeque<Delivery>,
    bytes: usize,
}

impl Drop for Held {
    fn drop(&mut self) {
        self.held_bytes.fetch_sub(self.bytes.len(), Ordering::Relaxed);
    }
}

impl Delivery {
    fn bytes(&self) -> usize {
        self.records.bytes.len() + size_of::<Self>()
    }
}

impl Inbox {
    /// It begins disarmed.
    pub(super) fn new(held_bytes: Arc<AtomicUsize>) -> Self {
        Self { queue: Mutex::new(None), wake: Notify::new(), held_bytes, costly: AtomicBool::new(false) }
    }

    pub(super) fn arm(&self) {
        self.replace(Some(Queue::default()));
    }

    pub(super) fn disarm(&self) {
        self.replace(None);
        self.wake.notify_one();
    }

    /// Tells the subscription to do its own matching from now on.
    pub(super) fn mark_costly(&self) {
        self.costly.store(true, Ordering::Release);
        self.disarm();
    }

    pub(super) fn is_costly(&self) -> bool {
        self.costly.load(Ordering::Acquire)
    }

    /// Whether it is armed and has no mail.
    pub(super) fn is_quiet(&self) -> bool {
        self.queue.lock().as_ref().is_some_and(|queue| queue.deliveries.is_empty() && !queue.changed)
    }

    /// The subscription hears of this before any delivery, even one that is already waiting.
    pub(super) fn tell_change(&self) {
        self.queue.lock().iter_mut().for_each(|queue| queue.changed = true);
        self.wake.notify_one();
    }

    pub(super) fn hold(&self, records: &Bytes) -> Arc<Held> {
        self.held_bytes.fetch_add(records.len(), Ordering::Relaxed);
        Arc::new(Held { bytes: records.clone(), held_bytes: self.held_bytes.clone() })
    }

    pub(super) fn push(&self, delivery: Delivery) {
        let bytes = delivery.bytes();
        let mut guard = self.queue.lock();
        let Some(queue) = &mut *guard else { return };
        queue.bytes += bytes;
        queue.deliveries.push_back(delivery);
        let held_bytes = self.held_bytes.fetch_add(size_of::<Delivery>(), Ordering::Relaxed);
        let full = held_bytes > ALL_INBOXES_BYTES || queue.bytes > INBOX_BYTES;
        drop(guard);
        if full { self.disarm() } else { self.wake.notify_one() }
    }

    /// Cancelling the wait loses nothing.
    pub(super) async fn next(&self) -> Mail {
        loop {
            if let Some(mail) = self.pop() {
                return mail;
            }
            self.wake.notified().await;
        }
    }

    fn pop(&self) -> Option<Mail> {
        let mut guard = self.queue.lock();
        let Some(queue) = guard.as_mut() else { return Some(Mail::Disarmed) };
        if std::mem::take(&mut queue.changed) {
            return Some(Mail::Changed);
        }
        let delivery = queue.deliveries.pop_front()?;
        queue.bytes -= delivery.bytes();
        self.held_bytes.fetch_sub(size_of::<Delivery>(), Ordering::Relaxed);
        Some(Mail::Delivery(delivery))
    }

    fn replace(&self, queue: Option<Queue>) {
        if let Some(dropped) = std::mem::replace(&mut *self.queue.lock(), queue) {
            self.held_bytes.fetch_sub(dropped.deliveries.len() * size_of::<Delivery>(), Ordering::Relaxed);
        }
    }
}
