//! A source as it really is: every event that it has numbered, whichever brokers have it.

use std::ops::Range;

use fastrand::Rng;
use tidings_model::{Incarnation, Position, SourceKind, SourceName, Timestamp};

use crate::events::{Event, Shape};

pub(crate) struct Source {
    pub name: SourceName,
    pub kind: SourceKind,
    /// The shapes that it publishes now, and all that it ever has.
    pub shapes: Vec<Shape>,
    pub offered: Vec<Shape>,
    /// The values of `b`, and whether it advertises them as its predicate.
    pub values: Range<u32>,
    pub promises: bool,
    pub home: usize,
    pub epoch: u64,
    /// When it came to this home.
    pub settled: Timestamp,
    /// The sequence number after which it would go on at a home that has less.
    pub resume: u64,
    /// The last is the current one.
    pub histories: Vec<History>,
}

/// One incarnation.
pub(crate) struct History {
    pub incarnation: Incarnation,
    pub parent: Option<Position>,
    pub events: Vec<Event>,
    /// When a broker first had each. Later ones are only in the outbox.
    pub appended: Vec<Timestamp>,
    /// No event up to here is in the outbox any more.
    pub trimmed: u64,
}

impl Source {
    pub(crate) fn new(name: &str, kind: SourceKind, shapes: Vec<Shape>, values: Range<u32>, home: usize) -> Self {
        Self {
            name: name.parse().unwrap(),
            kind,
            offered: shapes.clone(),
            shapes,
            values,
            promises: false,
            home,
            epoch: 1,
            settled: Timestamp::EPOCH,
            resume: 0,
            histories: vec![History::new(1, None)],
        }
    }

    pub(crate) fn current(&self) -> &History {
        self.histories.last().unwrap()
    }

    pub(crate) fn current_mut(&mut self) -> &mut History {
        self.histories.last_mut().unwrap()
    }

    /// Incarnations are numbered from 1, which the product does not know.
    pub(crate) fn history(&self, incarnation: Incarnation) -> &History {
        &self.histories[incarnation.0 as usize - 1]
    }

    pub(crate) fn predicate(&self) -> Option<String> {
        self.promises.then(|| format!("b >= {} AND b < {}", self.values.start, self.values.end))
    }

    /// Puts an event in the outbox. One in `faults` is a fault.
    pub(crate) fn commit(&mut self, rng: &mut Rng, faults: Option<u32>) {
        let shape = self.shapes[rng.usize(..self.shapes.len())];
        let halves = if shape == Shape::WideOrder { rng.u32(..10) } else { 2 * rng.u32(..5) };
        let fault = !self.promises && faults.is_some_and(|one_in| rng.u32(..one_in) == 0);
        let event = Event { id: rng.u64(..), shape, halves, b: rng.u32(self.values.clone()), fault, bulky: false };
        self.current_mut().events.push(event);
    }

    pub(crate) fn alter(&mut self, shape: Shape) {
        self.shapes[0] = shape;
        self.offered.push(shape);
    }

    /// It is restored to a moment at which it had numbered up to `sequence`.
    pub(crate) fn fork(&mut self, sequence: u64) {
        let old = self.current_mut();
        old.events.truncate(old.appended.len());
        let parent = Position { incarnation: old.incarnation, sequence };
        self.histories.push(History::new(self.histories.len() as u64 + 1, Some(parent)));
        self.resume = sequence;
    }

    /// The events that follow `from` and were never undone by a fork, with when each was first appended.
    pub(crate) fn after(&self, from: Position) -> impl Iterator<Item = (Position, &Event, Timestamp)> {
        let line = &self.histories[from.incarnation.0 as usize - 1..];
        line.iter().enumerate().flat_map(move |(place, history)| {
            let after = if place == 0 { from.sequence } else { history.start() };
            let upto = line.get(place + 1).map_or(history.head(), History::start);
            (after + 1..=upto).map(|sequence| {
                let position = Position { incarnation: history.incarnation, sequence };
                (position, history.event(sequence), history.time(sequence))
            })
        })
    }
}

impl History {
    fn new(incarnation: u64, parent: Option<Position>) -> Self {
        let trimmed = parent.map_or(0, |parent| parent.sequence);
        Self { incarnation: Incarnation(incarnation), parent, events: Vec::new(), appended: Vec::new(), trimmed }
    }

    /// The sequence number before its first event.
    pub(crate) fn start(&self) -> u64 {
        self.parent.map_or(0, |parent| parent.sequence)
    }

    /// The last sequence number that a broker has had.
    pub(crate) fn head(&self) -> u64 {
        self.start() + self.appended.len() as u64
    }

    /// The last that it has given.
    pub(crate) fn end(&self) -> u64 {
        self.start() + self.events.len() as u64
    }

    pub(crate) fn event(&self, sequence: u64) -> &Event {
        &self.events[(sequence - self.start() - 1) as usize]
    }

    pub(crate) fn time(&self, sequence: u64) -> Timestamp {
        self.appended[(sequence - self.start() - 1) as usize]
    }
}
