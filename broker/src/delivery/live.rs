//! The shortcut for subscriptions that have caught up: each synced batch is matched once and put in their inboxes.
//!
//! The dispatcher only hands each batch to the lanes of the types in it. A type has one lane for the subscriptions with
//! a filter and one for those without, which therefore never wait for matching.

use std::{
    collections::{HashMap, HashSet},
    sync::{
        Arc,
        atomic::{AtomicU64, AtomicUsize, Ordering},
    },
};

use parking_lot::Mutex;
use tidings_model::filter::Filter;

use super::{
    inbox::{Inbox, Mail},
    lane::Lane,
    select,
};
use crate::{
    log::{Batch, Log, Unread},
    node::Node,
};

/// The live subscriptions.
#[derive(Default)]
pub(crate) struct Live {
    /// By type: the lane without filters, and the one with. A lane is here while it has members.
    lanes: Mutex<HashMap<String, [Option<Arc<Lane>>; 2]>>,
    last_id: AtomicU64,
    listeners: AtomicUsize,
    held_bytes: Arc<AtomicUsize>,
}

/// One subscription's place in [`Live`], which it leaves when dropped.
pub(super) struct Listener {
    node: Arc<Node>,
    lane: Arc<Lane>,
    id: u64,
    inbox: Arc<Inbox>,
}

/// Feeds the lanes until the broker stops.
pub(crate) async fn dispatch(node: Arc<Node>) {
    while let Some(fed) = node.stopping.run_until_cancelled(node.disk.feed.next()).await {
        if fed.changed {
            node.live.all_lanes().iter().for_each(|lane| lane.tell_change(&node));
        }
        for unread in fed.backlog.unread.into_values() {
            feed_unread(&node, &unread);
            unread.log.set_dispatched(unread.upto);
        }
        for (log, batch) in fed.backlog.batches {
            feed(&node, &log, &batch);
            log.set_dispatched(batch.tip.sequence);
            tokio::task::consume_budget().await;
        }
    }
}

/// Has the subscriptions to a type look at the catalog again.
pub(crate) fn tell_change(node: &Arc<Node>, type_name: &str) {
    node.live.lanes_of(type_name).for_each(|lane| lane.tell_change(node));
}

fn feed(node: &Arc<Node>, log: &Arc<Log>, batch: &Batch) {
    let Ok(versions) = select::versions(&node.catalog, &batch.records) else {
        return feed_unread(node, &Unread { log: log.clone(), after: batch.after, upto: batch.tip.sequence });
    };
    for type_name in versions.values().map(|version| version.name()).collect::<HashSet<_>>() {
        node.live.lanes_of(type_name).for_each(|lane| lane.feed(node, log, batch));
    }
}

fn feed_unread(node: &Arc<Node>, unread: &Unread) {
    let carried = |lane: &&Arc<Lane>| node.catalog.entry(lane.type_name()).carriers.contains_key(&unread.log.source);
    node.live.all_lanes().iter().filter(carried).for_each(|lane| lane.feed_unread(node, unread.clone()));
}

impl Live {
    /// How many subscriptions there are.
    pub(super) fn listeners(&self) -> usize {
        self.listeners.load(Ordering::Relaxed)
    }

    fn lanes_of(&self, type_name: &str) -> impl Iterator<Item = Arc<Lane>> + use<> {
        self.lanes.lock().get(type_name).cloned().unwrap_or_default().into_iter().flatten()
    }

    fn all_lanes(&self) -> Vec<Arc<Lane>> {
        self.lanes.lock().values().flatten().flatten().cloned().collect()
    }
}

impl Listener {
    /// Joins, disarmed.
    pub(super) fn new(node: &Arc<Node>, type_name: &str, filter: Option<Filter>) -> Self {
        Self::join(node, type_name, filter, Arc::new(Inbox::new(node.live.held_bytes.clone())))
    }

    fn join(node: &Arc<Node>, type_name: &str, filter: Option<Filter>, inbox: Arc<Inbox>) -> Self {
        let (id, filtered) = (node.live.last_id.fetch_add(1, Ordering::Relaxed), filter.is_some());
        node.live.listeners.fetch_add(1, Ordering::Relaxed);
        let mut lanes = node.live.lanes.lock();
        let place = &mut lanes.entry(type_name.into()).or_default()[usize::from(filtered)];
        let lane = place.get_or_insert_with(|| Lane::new(type_name, filtered)).clone();
        lane.join(node, id, inbox.clone(), filter);
        Self { node: node.clone(), lane, id, inbox }
    }

    /// Starts collecting afresh. What was synced before this call must be read from the logs.
    pub(super) fn arm(&mut self) {
        self.inbox.arm();
        // Asked second, so that a mark which this misses leaves the inbox disarmed.
        if self.is_costly() && self.lane.is_filtered() {
            *self = Self::join(&self.node, self.lane.type_name(), None, self.inbox.clone());
            self.inbox.arm();
        }
    }

    /// Whether its filter is no longer applied for it. Then a delivery only says that there is something to read.
    pub(super) fn is_costly(&self) -> bool {
        self.inbox.is_costly()
    }

    /// The sequence number up to which every match in `log` has been put in the inbox, if that is armed.
    pub(super) fn matched(&self, log: &Log) -> u64 {
        self.lane.matched(log)
    }

    /// Whether it is armed and empty.
    pub(super) fn is_quiet(&self) -> bool {
        self.inbox.is_quiet()
    }

    /// Cancelling the wait loses nothing.
    pub(super) async fn next(&self) -> Mail {
        self.inbox.next().await
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let (live, type_name) = (&self.node.live, self.lane.type_name());
        live.listeners.fetch_sub(1, Ordering::Relaxed);
        let mut lanes = live.lanes.lock();
        if self.lane.leave(&self.node, self.id) == 0
            && let Some(pair) = lanes.get_mut(type_name)
        {
            pair[usize::from(self.lane.is_filtered())] = None;
            if pair.iter().all(Option::is_none) {
                lanes.remove(type_name);
            }
        }
        self.inbox.disarm();
    }
}
