//! The shortcut for subscriptions that have caught up: each synced batch is matched once and put in their inboxes.
//!
//! An *armed* inbox gets every match of every batch that is synced after it was armed. When that cannot be kept up,
//! because it is full or because something happened that batches do not show, it is emptied and disarmed, and its
//! subscription reads the logs. So nobody ever waits for a subscriber.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    sync::{
        Arc,
        atomic::{AtomicU64, AtomicUsize, Ordering},
    },
};

use bytes::Bytes;
use parking_lot::Mutex;
use tidings_model::Timestamp;
use tokio::sync::Notify;

use super::select::{self, Candidates, Selection, Selector};
use crate::{
    log::{Batch, Log},
    node::Node,
};

const INBOX_BYTES: usize = 4 << 20;
const ALL_INBOXES_BYTES: usize = 64 << 20;

/// The live subscriptions, by type.
#[derive(Default)]
pub(crate) struct Live {
    topics: Mutex<HashMap<String, HashMap<u64, Entry>>>,
    last_id: AtomicU64,
    held_bytes: Arc<AtomicUsize>,
}

struct Entry {
    selector: Selector,
    inbox: Arc<Inbox>,
}

/// One subscription's place in [`Live`], which it leaves when dropped.
pub(super) struct Listener {
    node: Arc<Node>,
    type_name: String,
    id: u64,
    inbox: Arc<Inbox>,
}

/// The matches of one batch.
pub(super) struct Delivery {
    pub(super) log: Arc<Log>,
    /// The batch's bounds, `(after, upto]`.
    pub(super) after: u64,
    pub(super) upto: u64,
    pub(super) appended: Timestamp,
    pub(super) records: Bytes,
}

struct Inbox {
    /// None while disarmed.
    queue: Mutex<Option<Queue>>,
    wake: Notify,
    held_bytes: Arc<AtomicUsize>,
}

#[derive(Default)]
struct Queue {
    deliveries: VecDeque<Delivery>,
    bytes: usize,
}

/// Feeds the inboxes until the broker stops.
pub(crate) async fn dispatch(node: Arc<Node>) {
    while let Some(fed) = node.stopping.run_until_cancelled(node.disk.feed.next()).await {
        if fed.broken {
            node.live.interrupt_all();
        }
        for (log, batch) in fed.batches {
            node.live.deliver(&node, &log, &batch);
            log.set_dispatched(batch.tip.sequence);
            tokio::task::consume_budget().await;
        }
    }
}

impl Live {
    /// Sends the subscriptions to a type back to the logs.
    pub(crate) fn interrupt(&self, type_name: &str) {
        self.topics.lock().get(type_name).into_iter().flat_map(HashMap::values).for_each(|entry| entry.inbox.disarm());
    }

    fn interrupt_all(&self) {
        self.topics.lock().values().flat_map(HashMap::values).for_each(|entry| entry.inbox.disarm());
    }

    fn deliver(&self, node: &Node, log: &Arc<Log>, batch: &Batch) {
        let Ok(versions) = select::versions(&node.catalog, &batch.records) else { return self.interrupt_all() };
        let mut topics = self.topics.lock();
        for type_name in versions.values().map(|version| version.name()).collect::<HashSet<_>>() {
            let Some(topic) = topics.get_mut(type_name) else { continue };
            let candidates = Candidates::new(type_name, log, &versions, &batch.records, 0);
            for Entry { selector, inbox } in topic.values_mut().filter(|entry| entry.inbox.queue.lock().is_some()) {
                match selector.select(&candidates) {
                    Selection { misfit: Some(_), .. } => inbox.disarm(),
                    Selection { records, .. } if records.is_empty() => {}
                    Selection { records, .. } => inbox.push(Delivery {
                        log: log.clone(),
                        after: batch.after,
                        upto: batch.tip.sequence,
                        appended: batch.tip.time,
                        records,
                    }),
                }
            }
        }
    }
}

impl Listener {
    /// Joins, disarmed.
    pub(super) fn new(node: &Arc<Node>, type_name: &str, selector: Selector) -> Self {
        let Live { topics, last_id, held_bytes } = &node.live;
        let inbox = Arc::new(Inbox { queue: Mutex::new(None), wake: Notify::new(), held_bytes: held_bytes.clone() });
        let id = last_id.fetch_add(1, Ordering::Relaxed);
        topics.lock().entry(type_name.into()).or_default().insert(id, Entry { selector, inbox: inbox.clone() });
        Self { node: node.clone(), type_name: type_name.into(), id, inbox }
    }

    /// Starts collecting afresh. What was synced before this call must be read from the logs.
    pub(super) fn arm(&self) {
        self.inbox.replace(Some(Queue::default()));
    }

    /// Whether it is armed and empty: then nothing that had been dispatched before this call matched.
    pub(super) fn is_quiet(&self) -> bool {
        self.inbox.queue.lock().as_ref().is_some_and(|queue| queue.deliveries.is_empty())
    }

    /// The next delivery; none once disarmed. Cancelling the wait loses nothing.
    pub(super) async fn next(&self) -> Option<Delivery> {
        loop {
            if let Some(delivery) = self.inbox.pop()? {
                return Some(delivery);
            }
            self.inbox.wake.notified().await;
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let mut topics = self.node.live.topics.lock();
        if let Some(topic) = topics.get_mut(&self.type_name) {
            topic.remove(&self.id);
            if topic.is_empty() {
                topics.remove(&self.type_name);
            }
        }
        self.inbox.disarm();
    }
}

impl Delivery {
    fn bytes(&self) -> usize {
        self.records.len() + size_of::<Self>()
    }
}

impl Inbox {
    fn push(&self, delivery: Delivery) {
        let bytes = delivery.bytes();
        let mut guard = self.queue.lock();
        let Some(queue) = &mut *guard else { return };
        queue.bytes += bytes;
        queue.deliveries.push_back(delivery);
        let full = self.held_bytes.fetch_add(bytes, Ordering::Relaxed) > ALL_INBOXES_BYTES || queue.bytes > INBOX_BYTES;
        drop(guard);
        if full { self.disarm() } else { self.wake.notify_one() }
    }

    /// None while disarmed.
    fn pop(&self) -> Option<Option<Delivery>> {
        let mut guard = self.queue.lock();
        let queue = guard.as_mut()?;
        Some(queue.deliveries.pop_front().inspect(|delivery| {
            queue.bytes -= delivery.bytes();
            self.held_bytes.fetch_sub(delivery.bytes(), Ordering::Relaxed);
        }))
    }

    fn disarm(&self) {
        self.replace(None);
        self.wake.notify_one();
    }

    fn replace(&self, queue: Option<Queue>) {
        if let Some(dropped) = std::mem::replace(&mut *self.queue.lock(), queue) {
            self.held_bytes.fetch_sub(dropped.bytes, Ordering::Relaxed);
        }
    }
}
