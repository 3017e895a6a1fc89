//! The matching for some subscribers to one type, which goes at its own pace. Others only queue work for it, so a lane
//! that is slow holds up no other lane, no subscribing and no log.
//!
//! One thread at a time works on a lane. It admits new members, then tells of changes, and then matches batches.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tidings_model::{EventType, Incarnation, filter::Filter};

use super::{
    fanout::{Fanout, Share},
    inbox::{Delivery, Held, Inbox},
    select::{self, Candidates},
};
use crate::{
    log::{Backlog, Batch, Log, Read, Unread},
    node::Node,
};

/// Arrivals and departures wait for the next batch, unless there are this many.
const WAITING_MOVES: usize = 256;
/// A lane without filters and with no more members than this is served on the spot, which saves a change of thread.
const INLINE_MEMBERS: usize = 256;
/// A version's matcher is freed once this long has passed, at least, without an event of it.
const UNUSED_VERSION: Duration = Duration::from_secs(60);

pub(super) struct Lane {
    type_name: String,
    filtered: bool,
    queue: Mutex<Queue>,
    members: Mutex<Members>,
}

#[derive(Default)]
struct Queue {
    work: Work,
    /// Whether a thread is working, and will look here again before it stops.
    working: bool,
    /// How far that thread has matched each log.
    matched: HashMap<Incarnation, u64>,
    members: usize,
}

#[derive(Default)]
struct Work {
    moves: Vec<Move>,
    changed: bool,
    backlog: Backlog,
}

enum Move {
    Join(u64, Arc<Inbox>, Option<Filter>),
    Leave(u64),
}

struct Members {
    fanout: Fanout<u64>,
    inboxes: HashMap<u64, Arc<Inbox>>,
    next_sweep: Instant,
}

impl Lane {
    pub(super) fn new(type_name: &str, filtered: bool) -> Arc<Self> {
        let next_sweep = Instant::now() + UNUSED_VERSION;
        let members = Members { fanout: Fanout::default(), inboxes: HashMap::new(), next_sweep };
        Arc::new(Self { type_name: type_name.into(), filtered, queue: Mutex::default(), members: Mutex::new(members) })
    }

    pub(super) fn is_filtered(&self) -> bool {
        self.filtered
    }

    pub(super) fn type_name(&self) -> &str {
        &self.type_name
    }

    /// The member is in place for every batch that is fed after this call.
    pub(super) fn join(self: &Arc<Self>, node: &Arc<Node>, id: u64, inbox: Arc<Inbox>, filter: Option<Filter>) {
        self.queue.lock().members += 1;
        self.enqueue(node, false, |queue| queue.work.moves.push(Move::Join(id, inbox, filter)));
    }

    /// Gives the number of members left.
    pub(super) fn leave(self: &Arc<Self>, node: &Arc<Node>, id: u64) -> usize {
        self.enqueue(node, false, |queue| queue.work.moves.push(Move::Leave(id)));
        let mut queue = self.queue.lock();
        queue.members -= 1;
        queue.members
    }

    pub(super) fn tell_change(self: &Arc<Self>, node: &Arc<Node>) {
        self.enqueue(node, false, |queue| queue.work.changed = true);
    }

    /// Only the dispatcher feeds, so no more can come while it serves the lane itself.
    pub(super) fn feed(self: &Arc<Self>, node: &Arc<Node>, log: &Arc<Log>, batch: &Batch) {
        self.enqueue(node, !self.filtered, |queue| {
            if !queue.working {
                queue.matched.insert(log.incarnation, log.dispatched());
            }
            queue.work.backlog.push(log.clone(), batch.clone());
        });
    }

    pub(super) fn feed_unread(self: &Arc<Self>, node: &Arc<Node>, unread: Unread) {
        self.enqueue(node, false, |queue| queue.work.backlog.push_unread(unread));
    }

    /// The sequence number up to which every match in `log` had been put in its inbox before this call.
    pub(super) fn matched(&self, log: &Log) -> u64 {
        let dispatched = log.dispatched();
        let queue = self.queue.lock();
        if queue.working { queue.matched.get(&log.incarnation).copied().unwrap_or(0) } else { dispatched }
    }

    fn enqueue(self: &Arc<Self>, node: &Arc<Node>, quick: bool, add: impl FnOnce(&mut Queue)) {
        let mut queue = self.queue.lock();
        add(&mut queue);
        if !queue.work.is_due() || std::mem::replace(&mut queue.working, true) {
            return;
        }
        let inline = quick && queue.members <= INLINE_MEMBERS;
        drop(queue);
        if inline {
            self.work(node);
        } else if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            let (lane, shared) = (self.clone(), node.clone());
            node.tasks.spawn_blocking_on(move || lane.work(&shared), &runtime);
        }
    }

    fn work(&self, node: &Node) {
        while let Some(Work { moves, changed, backlog }) = self.take(node) {
            let mut members = self.members.lock();
            if let Some(version) = self.current_version(node).filter(|_| !moves.is_empty()) {
                members.fanout.prepare(&version);
            }
            moves.into_iter().for_each(|one| members.apply(one));
            if changed {
                members.inboxes.values().for_each(|inbox| inbox.tell_change());
            }
            for Unread { log, mut after, upto } in backlog.unread.into_values() {
                while after < upto && !node.stopping.is_cancelled() {
                    let Ok(Read::Batches(batches)) = log.read(after, upto) else {
                        // Each subscription finds for itself what is wrong, and tells its subscriber.
                        members.disarm();
                        break;
                    };
                    batches.iter().for_each(|batch| self.deliver(node, &mut members, &log, batch));
                    after = batches.last().map_or(upto, |last| last.tip.sequence);
                }
            }
            for (log, batch) in backlog.batches.iter().take_while(|_| !node.stopping.is_cancelled()) {
                self.deliver(node, &mut members, log, batch);
            }
        }
    }

    /// A lane that drops work because the broker is stopping stays `working`, so that it vouches for nothing more.
    fn take(&self, node: &Node) -> Option<Work> {
        let mut queue = self.queue.lock();
        if node.stopping.is_cancelled() {
            return None;
        }
        queue.working = queue.work.is_due();
        if !queue.working {
            queue.matched.clear();
        }
        queue.working.then(|| std::mem::take(&mut queue.work))
    }

    fn current_version(&self, node: &Node) -> Option<EventType> {
        node.catalog.version(node.catalog.entry(&self.type_name).current()?).ok()
    }

    fn deliver(&self, node: &Node, members: &mut Members, log: &Arc<Log>, batch: &Batch) {
        let Ok(versions) = select::versions(&node.catalog, &batch.records) else { return members.disarm() };
        let candidates = Candidates::new(&self.type_name, &log.source, log.incarnation, &versions, &batch.records, 0);
        let Members { fanout, inboxes, .. } = members;
        let mut last = None::<Arc<Held>>;
        fanout.select(&candidates, |id, share| match share {
            Share::Misfit => inboxes[id].disarm(),
            Share::Costly => {
                let type_name = &self.type_name;
                tracing::warn!("a subscription to {type_name:?} has a costly filter, and reads the log by itself");
                inboxes[id].mark_costly();
            }
            Share::Records { upto, records } => {
                let (inbox, same) = (&inboxes[id], last.take().filter(|last| std::ptr::eq(&*last.bytes, &**records)));
                let records = last.insert(same.unwrap_or_else(|| inbox.hold(records))).clone();
                inbox.push(Delivery { log: log.clone(), upto, appended: batch.tip.time, records });
            }
        });
        self.queue.lock().matched.insert(log.incarnation, batch.tip.sequence);
        members.sweep();
    }
}

impl Work {
    fn is_due(&self) -> bool {
        self.changed || !self.backlog.is_empty() || self.moves.len() >= WAITING_MOVES
    }
}

impl Members {
    fn apply(&mut self, one: Move) {
        match one {
            Move::Join(id, inbox, filter) => {
                self.fanout.insert(id, filter);
                self.inboxes.insert(id, inbox);
            }
            Move::Leave(id) => {
                self.fanout.remove(&id);
                self.inboxes.remove(&id);
            }
        }
    }

    fn disarm(&self) {
        self.inboxes.values().for_each(|inbox| inbox.disarm());
    }

    fn sweep(&mut self) {
        if Instant::now() >= self.next_sweep {
            self.fanout.forget_unused();
            self.next_sweep = Instant::now() + UNUSED_VERSION;
        }
    }
}
