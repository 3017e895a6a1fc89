//! The journal: a copy of the logs and the store in a replicated RabbitMQ stream, from which a broker of the same name
//! can rebuild them.
//!
//! A write takes effect only once it is synced here and *stored*: read back from the stream with no higher term before
//! it. Whoever claims a higher term reads the stream up to that claim, and so has all that ever took effect.

mod entry;
mod link;
mod message;
mod note;
mod pump;
mod replay;
mod start;
mod upkeep;

use std::{
    collections::{BTreeMap, VecDeque},
    fmt,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::{Condvar, Mutex};
use tidings_bridge::amqp::Retention;
use tidings_model::{Refusal, RefusalCode};
use tokio::{runtime::Runtime, sync::Notify};

pub(crate) use self::{entry::Entry, replay::Replay, start::open, upkeep::run};
use self::{message::Term, note::Place};
use crate::health::Health;

/// How long writes may still wait for RabbitMQ once the broker is stopping.
const GRACE: Duration = Duration::from_secs(5);

pub(crate) struct Journal {
    shared: Arc<Shared>,
    term: Term,
    /// The stream's own, as far as it is known.
    retention: Retention,
    /// The pump has threads of its own, because writers that wait for it may hold all of the broker's.
    threads: Threads,
}

/// An entry's place in the order. Its holder says when the write is [`done`](Journal::done) on the disk too.
#[derive(Clone, Copy)]
#[must_use]
pub(crate) struct Ticket(u64);

struct Threads(Option<Runtime>);

/// What writers share with the pump.
struct Shared {
    state: Mutex<State>,
    health: Health,
    appended: Notify,
    stored: Condvar,
    done: Condvar,
    snapshot_due: Notify,
}

#[derive(Default)]
struct State {
    /// Entries that the pump has not taken. Their writers wait for them, which bounds this.
    pending: VecDeque<Vec<u8>>,
    /// The last ticket given out, and the last that is stored.
    appended: u64,
    stored: u64,
    /// Where the stream holds ticket `stored`.
    place: Place,
    /// With the time at which each was given out.
    undone: BTreeMap<u64, Instant>,
    /// Of all entries in this run.
    bytes: u64,
    /// At this many `bytes`.
    snapshot_due: u64,
    /// Why RabbitMQ is out of reach.
    trouble: Option<String>,
    /// Why nothing more will be stored.
    ended: Option<String>,
}

impl Journal {
    /// Sends an entry on its way. It does not block.
    pub(crate) fn append(&self, entry: &Entry) -> Ticket {
        let entry = entry.encode();
        let mut state = self.shared.state.lock();
        state.appended += 1;
        state.bytes += entry.len() as u64;
        state.pending.push_back(entry);
        let (ticket, is_due) = (state.appended, state.bytes >= state.snapshot_due);
        state.undone.insert(ticket, Instant::now());
        drop(state);
        self.shared.appended.notify_one();
        if is_due {
            self.shared.snapshot_due.notify_one();
        }
        Ticket(ticket)
    }

    /// Blocks until the entry is stored, however long RabbitMQ is away. After a failure the broker writes no more.
    pub(crate) fn wait(&self, Ticket(ticket): Ticket) -> Result<(), Refusal> {
        let mut state = self.shared.state.lock();
        self.shared.stored.wait_while(&mut state, |state| state.stored < ticket && state.ended.is_none());
        match state.ended.as_ref().filter(|_| state.stored < ticket) {
            Some(cause) => Err(self.shared.fail(cause)),
            None => Ok(()),
        }
    }

    pub(crate) fn is_stored(&self, Ticket(ticket): Ticket) -> bool {
        self.shared.state.lock().stored >= ticket
    }

    /// The disk has what the entry says, so a restart need not read it.
    pub(crate) fn done(&self, Ticket(ticket): Ticket) {
        self.shared.state.lock().undone.remove(&ticket);
        self.shared.done.notify_all();
    }

    /// Refuses while RabbitMQ is known to be out of reach.
    pub(crate) fn check(&self) -> Result<(), Refusal> {
        self.shared.state.lock().trouble.as_ref().map_or(Ok(()), |trouble| {
            Err(Refusal::new(RefusalCode::Unavailable, format!("the broker cannot reach its journal: {trouble}")))
        })
    }

    /// How many entries are not stored yet, and how long the oldest write among them has waited.
    pub(crate) fn lag(&self) -> (u64, Duration) {
        let state = self.shared.state.lock();
        let oldest = state.undone.range(state.stored + 1..).next();
        (state.appended - state.stored, oldest.map_or(Duration::ZERO, |(_, since)| since.elapsed()))
    }

    /// Higher than that of any broker that this one has replaced.
    pub(crate) fn epoch(&self) -> u64 {
        self.term.epoch
    }

    /// Fails the writes that still wait after a short while, so that the broker can stop without RabbitMQ.
    pub(crate) fn hurry(&self) {
        let shared = self.shared.clone();
        self.threads.runtime().spawn(async move {
            tokio::time::sleep(GRACE).await;
            shared.end("RabbitMQ did not answer before the broker stopped");
        });
    }

    /// Blocks until every ticket up to this one is done.
    fn settle(&self, Ticket(ticket): Ticket) -> Result<(), Refusal> {
        let mut state = self.shared.state.lock();
        while state.undone.first_key_value().is_some_and(|(first, _)| *first <= ticket) {
            self.shared.health.check()?;
            self.shared.done.wait_for(&mut state, Duration::from_millis(100));
        }
        Ok(())
    }

    /// Appends what the disk already has.
    fn copy(&self, entry: &Entry) -> Ticket {
        let ticket = self.append(entry);
        self.done(ticket);
        ticket
    }
}

impl Shared {
    fn fail(&self, cause: impl fmt::Display) -> Refusal {
        self.health.fail("its journal", cause)
    }

    fn end(&self, cause: impl fmt::Display) {
        self.state.lock().ended.get_or_insert_with(|| cause.to_string());
        self.stored.notify_all();
    }
}

impl Threads {
    fn runtime(&self) -> &Runtime {
        self.0.as_ref().expect("it is taken only on drop")
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        // A plain drop would block, which the caller's runtime forbids.
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
