//! One broker's log of one source, in memory, and its answers to reads. It survives a crash.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tidings_model::{
    Gap, GapCause, Incarnation, Mark, Notice, Position, SourceName, Timestamp, Tip, filter::Filter, wire::Range,
};
use tidings_routing::{
    follower::{Found, Outcome, Place, Query, Read},
    listing::Holding,
    select::{Candidates, Selector, Versions},
};

use crate::events::Shape;

/// The most batches in one answer. It is small, so that catching up takes many.
const READ_BATCHES: usize = 6;
const READ_BYTES: usize = 1 << 20;

pub(crate) struct Log {
    pub holding: Holding,
    pub shapes: Vec<Shape>,
    /// The incarnations that it has had, oldest first. Never empty.
    pub line: Vec<Stretch>,
}

pub(crate) struct Stretch {
    pub incarnation: Incarnation,
    pub parent: Option<Position>,
    /// The sequence number at which this broker took it up.
    pub start: u64,
    pub tip: Tip,
    /// There may be holes between them.
    pub batches: Vec<Batch>,
}

pub(crate) struct Batch {
    pub after: u64,
    pub tip: Tip,
    /// None once it has expired.
    pub records: Option<Bytes>,
}

/// What a subscription wants of the logs.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Interest {
    pub type_name: String,
    pub filter: Option<String>,
    pub until: Option<Timestamp>,
}

impl Interest {
    pub(crate) fn filter(&self) -> Option<Filter> {
        self.filter.as_ref().map(|text| Filter::parse(text).unwrap())
    }
}

impl Stretch {
    pub(crate) fn new(incarnation: Incarnation, parent: Option<Position>, start: u64, time: Timestamp) -> Self {
        Self { incarnation, parent, start, tip: tip(start, time), batches: Vec::new() }
    }

    fn position(&self, sequence: u64) -> Position {
        Position { incarnation: self.incarnation, sequence }
    }

    fn from(&self, sequence: u64) -> &[Batch] {
        &self.batches[self.batches.partition_point(|batch| batch.tip.sequence <= sequence)..]
    }
}

pub(crate) fn tip(sequence: u64, time: Timestamp) -> Tip {
    Tip { sequence, mark: Mark(sequence), time }
}

impl Log {
    pub(crate) fn current(&mut self) -> &mut Stretch {
        self.line.last_mut().unwrap()
    }

    /// When it got the event at `position`, if it still has it.
    pub(crate) fn has_since(&self, position: Position) -> Option<Timestamp> {
        let stretch = self.line.iter().find(|stretch| stretch.incarnation == position.incarnation)?;
        let batch = stretch.from(position.sequence - 1).first()?;
        (batch.after < position.sequence && batch.records.is_some()).then_some(batch.tip.time)
    }

    pub(crate) fn answer(
        &self,
        read: &Read,
        interest: &Interest,
        versions: &Versions,
        now: Timestamp,
    ) -> (Found, Bytes) {
        let current = self.line.last().unwrap();
        let (outcome, records) = match read.query {
            Query::After { position, seen } => self.after(position, seen, interest, versions, now),
            query => (Outcome::Start(self.start(query)), Bytes::new()),
        };
        (Found { head: current.position(current.tip.sequence), outcome, slow: false }, records)
    }

    fn start(&self, query: Query) -> Place {
        let (first, current) = (&self.line[0], self.line.last().unwrap());
        let mut batches = self.line.iter().flat_map(|stretch| stretch.batches.iter().map(move |one| (stretch, one)));
        let (stretch, sequence, proven) = match query {
            Query::Time(time) => match batches.rfind(|(_, batch)| batch.tip.time < time) {
                Some((stretch, batch)) => (stretch, batch.tip.sequence, true),
                None => (first, first.start, false),
            },
            Query::Oldest => match batches.find(|(_, batch)| batch.records.is_some()) {
                Some((stretch, batch)) => (stretch, batch.after, false),
                None => (current, current.tip.sequence, false),
            },
            _ => (current, current.tip.sequence, true),
        };
        let whole = sequence == 0 && stretch.parent.is_none();
        Place { position: stretch.position(sequence), tip: stretch.tip, proven, whole }
    }

    fn after(
        &self,
        position: Position,
        seen: Option<Tip>,
        interest: &Interest,
        versions: &Versions,
        now: Timestamp,
    ) -> (Outcome, Bytes) {
        let Some(place) = self.line.iter().position(|stretch| stretch.incarnation == position.incarnation) else {
            return (self.leave_unknown(position), Bytes::new());
        };
        let (stretch, next) = (&self.line[place], self.line.get(place + 1));
        let is_in_time = |batch: &&Batch| interest.until.is_none_or(|until| batch.tip.time <= until);
        let ahead = stretch.from(position.sequence);
        let outcome = match (ahead.first(), next) {
            (_, None) if seen.is_some_and(|seen| seen.sequence > stretch.tip.sequence) => Outcome::Undecided,
            (None, None) if position.sequence >= stretch.tip.sequence => {
                Outcome::End { late: interest.until.is_some_and(|until| now > until) }
            }
            (None, Some(next)) if position.sequence >= stretch.tip.sequence => self.leave_for(position, next),
            (Some(batch), _) if batch.after <= position.sequence && batch.records.is_none() => {
                self.gap(position, batch.tip.sequence, GapCause::Expired)
            }
            (Some(batch), _) if batch.after <= position.sequence && !is_in_time(&batch) => Outcome::Over,
            (Some(batch), _) if batch.after <= position.sequence => {
                return self.select(stretch, position, ahead.iter().take_while(is_in_time), interest, versions);
            }
            (batch, _) => self.gap(position, batch.map_or(stretch.tip.sequence, |batch| batch.after), GapCause::Lost),
        };
        (outcome, Bytes::new())
    }

    fn select<'a>(
        &self,
        stretch: &Stretch,
        Position { incarnation, sequence: after }: Position,
        batches: impl Iterator<Item = &'a Batch>,
        interest: &Interest,
        versions: &Versions,
    ) -> (Outcome, Bytes) {
        let (mut selector, mut selected, mut upto) = (Selector::new(interest.filter()), Vec::new(), after);
        for batch in batches.take(READ_BATCHES) {
            let Some(records) = batch.records.as_ref().filter(|_| batch.after <= upto) else { break };
            let candidates = Candidates::new(&interest.type_name, self.source(), incarnation, versions, records, upto);
            let selection = selector.select(&candidates, || false);
            selected.extend_from_slice(&selection.records);
            upto = selection.upto;
            match selection.misfit {
                Some(why) if upto == after => {
                    let event = (self.source().clone(), stretch.position(upto + 1));
                    return (Outcome::Tell(Notice::fatal(why, Some(event))), Bytes::new());
                }
                Some(_) => break,
                None if selected.len() > READ_BYTES => break,
                None => {}
            }
        }
        let range = Range { source: self.source().clone(), incarnation, after, upto, tip: stretch.tip };
        (Outcome::Range(range), selected.into())
    }

    fn leave_unknown(&self, position: Position) -> Outcome {
        let is_child = |next: &&Stretch| next.parent.is_some_and(|parent| parent.incarnation == position.incarnation);
        self.leave_for(position, self.line.iter().find(is_child).unwrap_or(&self.line[0]))
    }

    /// Goes on from one incarnation to a later one.
    fn leave_for(&self, position: Position, next: &Stretch) -> Outcome {
        let parent = next.parent.filter(|parent| parent.incarnation == position.incarnation);
        let gap = match parent {
            Some(parent) if parent.sequence <= position.sequence => None,
            _ => Some(self.notice(position, parent.map(|parent| parent.sequence), GapCause::Lost)),
        };
        let start = next.position(next.parent.map_or(0, |parent| parent.sequence));
        let notices = gap.into_iter().chain([Notice::fork(self.source().clone(), start, next.parent)]).collect();
        Outcome::Leave { notices, stranger: parent.is_none() }
    }

    fn gap(&self, position: Position, last: u64, cause: GapCause) -> Outcome {
        Outcome::Leave { notices: vec![self.notice(position, Some(last), cause)], stranger: false }
    }

    fn notice(&self, after: Position, last: Option<u64>, cause: GapCause) -> Notice {
        Notice::Gap(Gap::new(self.source().clone(), after, last, cause, true))
    }

    fn source(&self) -> &SourceName {
        &self.holding.source
    }
}
