//! A durable subscription's pending events, and whose turn it is. It has no I/O and no clock.
//!
//! An event is not copied while the logs can give it again: the [`Checkpoint`] says where to read, and what to pass
//! over. One that has failed, or that waits so long that it is in the way, is *parked*: copied to the store, so that the
//! cursor moves on and a failing key holds back only itself.

mod done;
mod intake;
#[cfg(test)]
mod tests;
mod turns;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque, hash_map::Entry},
    time::{Duration, Instant},
};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tidings_model::{
    Cursor, EventId, Incarnation, Position, SourceName, Timestamp,
    durable::{Ack, DeadLetter, Definition, Ordered},
};

pub(super) use self::done::Done;
pub(crate) use self::turns::Turn;
use super::Verdict;
use crate::delivery::Step;

/// The order in which events entered the queue.
pub(super) type Ordinal = u64;

pub(super) struct Queue {
    checkpoint: Checkpoint,
    ordered: Ordered,
    /// The steps after the checkpoint's cursor, without their records, each with the ordinal that follows its events.
    steps: VecDeque<(Ordinal, Step)>,
    /// For each incarnation, the last event that was read.
    read: HashMap<Incarnation, u64>,
    next: Ordinal,
    /// The events that the logs would give again, and the others.
    held: Messages,
    parked: Messages,
    by_place: HashMap<(Position, u32), Ordinal>,
    /// For each key that has an event whose turn it is, those behind that one.
    lines: HashMap<u64, VecDeque<Ordinal>>,
    ready: BTreeSet<Ordinal>,
    timers: BTreeSet<(Instant, Ordinal)>,
    leased: u64,
    writes: Vec<Write>,
}

/// Every event that the subscription selects is after `cursor` and not in `done`, or is parked, dead or acknowledged.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Checkpoint {
    /// It changes when the subscription is moved, which makes earlier messages stale.
    pub(super) generation: u32,
    pub(super) cursor: Cursor,
    pub(super) done: Done,
}

#[derive(Default)]
struct Messages {
    all: BTreeMap<Ordinal, Message>,
    bytes: usize,
}

pub(super) struct Message {
    pub(super) source: SourceName,
    pub(super) position: Position,
    pub(super) attempts: u32,
    pub(super) bytes: usize,
    /// None once it is parked and stored.
    pub(super) record: Option<Bytes>,
    id: EventId,
    time: Timestamp,
    /// No event between this sequence number and its own is selected.
    after: u64,
    key: Option<u64>,
    is_leased: bool,
    /// When its lease or its pause ends.
    timer: Option<Instant>,
}

/// What must be stored together with the next checkpoint.
pub(super) enum Write {
    Park(Ordinal, SourceName, Incarnation, Bytes),
    /// A parked event's failed attempts, the pause before the next, and why the last failed.
    Attempts(Ordinal, u32, Duration, String),
    Unpark(Ordinal),
    Bury(DeadLetter, Remains),
}

/// Where a dead letter's record is.
pub(super) enum Remains {
    None,
    Here(Bytes),
    Parked(Ordinal),
}

impl Checkpoint {
    pub(super) fn at(cursor: Cursor) -> Self {
        Self { generation: Incarnation::random().0 as u32, cursor, done: Done::default() }
    }
}

impl Queue {
    /// It needs its [parked events](Self::restore), and then the steps after the checkpoint's cursor.
    pub(super) fn new(checkpoint: Checkpoint, ordered: Ordered) -> Self {
        let (steps, read, held, parked, by_place, lines, ready, timers, writes) = Default::default();
        Self {
            checkpoint,
            ordered,
            steps,
            read,
            next: 0,
            held,
            parked,
            by_place,
            lines,
            ready,
            timers,
            leased: 0,
            writes,
        }
    }

    pub(super) fn checkpoint(&self) -> &Checkpoint {
        &self.checkpoint
    }

    pub(super) fn len(&self) -> usize {
        self.held.all.len() + self.parked.all.len()
    }

    pub(super) fn ready(&self) -> usize {
        self.ready.len()
    }

    pub(super) fn leased(&self) -> u64 {
        self.leased
    }

    /// The number and size of the parked events.
    pub(super) fn parked(&self) -> (usize, usize) {
        (self.parked.all.len(), self.parked.bytes)
    }

    /// When the oldest event happened.
    pub(super) fn oldest(&self) -> Option<Timestamp> {
        [&self.held, &self.parked].iter().filter_map(|some| Some(some.all.first_key_value()?.1.time)).min()
    }

    /// When [`Self::expire`] next has something to do.
    pub(super) fn deadline(&self) -> Option<Instant> {
        self.timers.first().map(|(time, _)| *time)
    }

    /// Once these are stored, parked events are read from there.
    pub(super) fn take_writes(&mut self) -> Vec<Write> {
        for write in &self.writes {
            if let Write::Park(ordinal, ..) = write
                && let Some(message) = self.parked.all.get_mut(ordinal)
            {
                message.record = None;
            }
        }
        std::mem::take(&mut self.writes)
    }

    /// Hands out the oldest event whose turn it is, until a time or until it is settled.
    pub(super) fn lease(&mut self, until: Option<Instant>) -> Option<(Ordinal, &Message)> {
        let ordinal = self.ready.pop_first()?;
        self.leased += 1;
        let message = self.set_timer(ordinal, until);
        (message.is_leased, message.attempts) = (true, message.attempts + 1);
        Some((ordinal, message))
    }

    /// Whether the attempt was still under way.
    pub(super) fn extend(&mut self, ack: Ack, until: Instant) -> bool {
        self.attempt(ack).map(|ordinal| self.set_timer(ordinal, Some(until))).is_some()
    }

    /// Whether it took effect. An event is done with even if its attempt is over, or was made before a restart.
    pub(super) fn settle(&mut self, ack: Ack, verdict: &Verdict, definition: &Definition, now: Instant) -> bool {
        match verdict {
            Verdict::Done => self.acknowledge(ack),
            Verdict::Failed { reason, delay } => {
                self.attempt(ack).map(|ordinal| self.fail(ordinal, reason, *delay, definition, now)).is_some()
            }
            Verdict::Untried => self.attempt(ack).map(|ordinal| self.give_back(ordinal)).is_some(),
        }
    }

    /// Takes back every event that is handed out, and counts no attempt.
    pub(super) fn recall(&mut self) {
        let leased = self.held.all.iter().chain(&self.parked.all).filter(|(_, message)| message.is_leased);
        let leased: Vec<_> = leased.map(|(ordinal, _)| *ordinal).collect();
        leased.into_iter().for_each(|ordinal| self.give_back(ordinal));
    }

    /// Ends the leases and pauses that are over.
    pub(super) fn expire(&mut self, definition: &Definition, now: Instant) {
        while let Some(&(_, ordinal)) = self.timers.first().filter(|(time, _)| *time <= now) {
            if self.set_timer(ordinal, None).is_leased {
                let reason = format!("it was not acknowledged within {}", definition.ack_wait);
                self.fail(ordinal, &reason, None, definition, now);
            } else {
                self.ready.insert(ordinal);
            }
        }
    }

    fn acknowledge(&mut self, ack: Ack) -> bool {
        if ack.generation != self.checkpoint.generation {
            return false;
        }
        let Some(&ordinal) = self.by_place.get(&(ack.position, ack.check)) else {
            return self.acknowledge_unread(ack.position);
        };
        self.remove(ordinal);
        true
    }

    fn attempt(&mut self, ack: Ack) -> Option<Ordinal> {
        let ordinal = *self.by_place.get(&(ack.position, ack.check))?;
        let is_current = ack.generation == self.checkpoint.generation;
        let message = self.message(ordinal);
        (is_current && message.is_leased && message.attempts == ack.attempt).then_some(ordinal)
    }

    fn give_back(&mut self, ordinal: Ordinal) {
        self.end_lease(ordinal).attempts -= 1;
        self.ready.insert(ordinal);
    }

    fn fail(&mut self, ordinal: Ordinal, reason: &str, delay: Option<Duration>, definition: &Definition, now: Instant) {
        // A dead letter is removed while it is still leased, which is what gives the next of its key a turn.
        let Message { id, ref source, position, attempts, ref record, .. } = *self.message(ordinal);
        if attempts >= definition.max_attempts {
            let letter = DeadLetter::new(id, source.clone(), position, attempts, reason.into());
            let remains = record.clone().map_or(Remains::Parked(ordinal), Remains::Here);
            self.writes.push(Write::Bury(letter, remains));
            return self.remove(ordinal);
        }
        self.end_lease(ordinal);
        let delay = delay.unwrap_or_else(|| definition.backoff.after(attempts));
        self.park(ordinal);
        self.writes.push(Write::Attempts(ordinal, attempts, delay, reason.into()));
        self.set_timer(ordinal, Some(now + delay));
    }

    fn end_lease(&mut self, ordinal: Ordinal) -> &mut Message {
        self.leased -= 1;
        let message = self.set_timer(ordinal, None);
        message.is_leased = false;
        message
    }

    /// Puts an event at the end of its key's line. `pause` applies if it is the first there.
    fn insert(&mut self, message: Message, is_parked: bool, pause: Option<Instant>) {
        let ordinal = self.next;
        self.next += 1;
        self.by_place.insert(message.place(), ordinal);
        let line = message.key.map(|key| self.lines.entry(key));
        if is_parked { &mut self.parked } else { &mut self.held }.insert(ordinal, message);
        match line {
            Some(Entry::Occupied(mut line)) => return line.get_mut().push_back(ordinal),
            Some(Entry::Vacant(line)) => drop(line.insert(VecDeque::new())),
            None => {}
        }
        match pause {
            Some(_) => drop(self.set_timer(ordinal, pause)),
            None => drop(self.ready.insert(ordinal)),
        }
    }

    fn remove(&mut self, ordinal: Ordinal) {
        let message = match self.held.remove(ordinal) {
            Some(message) => {
                self.checkpoint.done.insert(message.after, message.position);
                message
            }
            None => {
                self.writes.push(Write::Unpark(ordinal));
                self.parked.remove(ordinal).expect("an event is held or parked")
            }
        };
        self.by_place.remove(&message.place());
        self.leased -= u64::from(message.is_leased);
        let has_timer = message.timer.is_some_and(|time| self.timers.remove(&(time, ordinal)));
        let was_first = message.is_leased || has_timer || self.ready.remove(&ordinal);
        let Some(Entry::Occupied(mut line)) = message.key.map(|key| self.lines.entry(key)) else { return };
        if !was_first {
            return line.get_mut().retain(|other| *other != ordinal);
        }
        match line.get_mut().pop_front() {
            Some(next) => drop(self.ready.insert(next)),
            None => drop(line.remove()),
        }
    }

    fn park(&mut self, ordinal: Ordinal) {
        let Some(message) = self.held.remove(ordinal) else { return };
        self.checkpoint.done.insert(message.after, message.position);
        self.writes.push(message.parking(ordinal));
        self.parked.insert(ordinal, message);
    }

    fn set_timer(&mut self, ordinal: Ordinal, time: Option<Instant>) -> &mut Message {
        let message = self.held.all.get_mut(&ordinal).or_else(|| self.parked.all.get_mut(&ordinal));
        let message = message.expect("an event is held or parked");
        if let Some(old) = std::mem::replace(&mut message.timer, time) {
            self.timers.remove(&(old, ordinal));
        }
        self.timers.extend(time.map(|time| (time, ordinal)));
        message
    }

    fn message(&self, ordinal: Ordinal) -> &Message {
        self.held.all.get(&ordinal).unwrap_or_else(|| &self.parked.all[&ordinal])
    }
}

impl Messages {
    fn insert(&mut self, ordinal: Ordinal, message: Message) {
        self.bytes += message.bytes;
        self.all.insert(ordinal, message);
    }

    fn remove(&mut self, ordinal: Ordinal) -> Option<Message> {
        self.all.remove(&ordinal).inspect(|message| self.bytes -= message.bytes)
    }
}

impl Message {
    fn place(&self) -> (Position, u32) {
        (self.position, self.id.0 as u32)
    }

    fn parking(&self, ordinal: Ordinal) -> Write {
        let record = self.record.clone().expect("an event has its record until it is stored");
        Write::Park(ordinal, self.source.clone(), self.position.incarnation, record)
    }
}
