//! One turn of a machine: it is given what has arrived, and ends a step. It blocks, and has no I/O.
//!
//! After a turn the machine's state, its results so far and its places agree with each other exactly.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use bytes::{Buf, Bytes};
use tidings_model::{
    EventId, EventRef, EventType, Notice, OnGap, Refusal, RefusalCode, SourceName, Timestamp, VersionId,
    record::{MAX_EVENT_BYTES, Record},
    wire::Range,
};
use tidings_views::{InputId, Machine, Output};

use super::input::{Arrival, News, Places, Reading};
use crate::{catalog::Catalog, delivery::Step, refusal::invalid};

/// Results are kept in chunks of about this size.
const CHUNK_BYTES: usize = 250 << 10;
/// A turn takes no further event once it has the first of these in results, and fails past the second.
const RESULT_BYTES: (usize, usize) = (16 << 20, 1 << 30);

/// A machine, and where it stands in its inputs.
pub(super) struct Fed {
    pub(super) machine: Box<dyn Machine>,
    pub(super) reading: Reading,
    pub(super) places: Places,
    pub(super) standings: BTreeMap<InputId, Standing>,
    pub(super) waiting: VecDeque<Arrival>,
}

#[derive(Default)]
pub(super) struct Standing {
    pub(super) caught_up: bool,
    ended: bool,
    /// The sources that the machine has met since it last caught up, and those of them that are unavailable.
    met: BTreeSet<SourceName>,
    pub(super) missing: BTreeSet<SourceName>,
}

/// What a turn did.
pub(super) struct Done {
    pub(super) results: Results,
    pub(super) notices: Vec<Notice>,
    pub(super) events: u64,
    /// A place has changed.
    pub(super) moved: bool,
    pub(super) finished: bool,
    /// Why there can be no next turn. This one is sound.
    pub(super) obstacle: Option<Refusal>,
}

/// Records, not yet numbered.
pub(super) struct Results {
    pub(super) chunks: Vec<Vec<u8>>,
    version: VersionId,
    id: EventId,
    bytes: usize,
    excess: Option<String>,
}

impl Results {
    pub(super) fn new(event_type: &EventType) -> Self {
        Self { chunks: Vec::new(), version: event_type.version(), id: EventId::random(), bytes: 0, excess: None }
    }

    pub(super) fn push(&mut self, Output { data, time, effect }: Output<'_>) {
        if data.len() > MAX_EVENT_BYTES {
            self.excess = Some(format!("a result is past the limit of {} MiB", MAX_EVENT_BYTES >> 20));
        } else if self.bytes > RESULT_BYTES.1 && self.excess.is_none() {
            self.excess = Some(format!("one step has more than {} MiB of results", RESULT_BYTES.1 >> 20));
        }
        if self.excess.is_some() {
            return;
        }
        if self.chunks.last().is_none_or(|chunk| chunk.len() >= CHUNK_BYTES) {
            self.chunks.push(Vec::new());
        }
        self.id = EventId(self.id.0.wrapping_add(1));
        let (version, id) = (self.version, self.id);
        let chunk = self.chunks.last_mut().expect("one was just added");
        let before = chunk.len();
        Record { effect, ..Record::unplaced(version, time, id, data) }.encode(chunk);
        self.bytes += chunk.len() - before;
    }

    /// Refuses results that are past a limit.
    pub(super) fn check(&self) -> Result<(), Refusal> {
        self.excess.as_ref().map_or(Ok(()), |excess| Err(Refusal::new(RefusalCode::TooLarge, excess)))
    }
}

impl Fed {
    /// Begins an input that has a place.
    pub(super) fn add(&mut self, input: InputId) {
        let met: BTreeSet<_> = self.places[&input].cursor.sources().cloned().collect();
        met.iter().for_each(|source| self.machine.meet(input, source));
        self.standings.insert(input, Standing { met, ..Standing::default() });
    }

    /// After an error the machine is of no use, and nothing of the turn counts.
    pub(super) fn turn(&mut self, catalog: &Catalog) -> Result<Done, Refusal> {
        let results = Results::new(self.machine.output());
        let mut done = Done { results, notices: Vec::new(), events: 0, moved: false, finished: false, obstacle: None };
        while done.obstacle.is_none()
            && done.results.bytes < RESULT_BYTES.0
            && let Some(mut arrival) = self.waiting.pop_front()
        {
            let input = arrival.input;
            let Some(standing) = self.standings.get_mut(&input) else { continue };
            match &mut arrival.news {
                News::Step(Step::Range(range, records)) => {
                    if !standing.caught_up && standing.met.insert(range.source.clone()) {
                        self.machine.meet(input, &range.source);
                    }
                    self.feed(catalog, input, (range, records), &mut done)?;
                    if !records.is_empty() {
                        self.waiting.push_front(arrival);
                    }
                }
                News::Step(Step::Notice(notice)) => self.hear(input, notice.clone(), &mut done),
                news @ (News::CaughtUp | News::Ended) => {
                    if !standing.caught_up {
                        self.machine.caught_up(input);
                    }
                    *standing = Standing { caught_up: true, ended: matches!(news, News::Ended), ..Standing::default() };
                    if standing.ended {
                        self.machine.ended(input);
                    }
                }
            }
        }
        let emit = &mut |output: Output<'_>| done.results.push(output);
        self.machine.step(Timestamp::now(), emit).map_err(invalid)?;
        let has_ended = |input| self.standings.get(&input).is_some_and(|standing: &Standing| standing.ended);
        let inputs = self.machine.inputs();
        if self.machine.is_over() || !inputs.is_empty() && inputs.iter().all(|input| has_ended(input.id)) {
            self.machine.finish(emit).map_err(invalid)?;
            done.finished = true;
        }
        done.results.check().map(|()| done)
    }

    /// Gives the machine some of a range's records, and leaves the rest in `records`.
    fn feed(
        &mut self,
        catalog: &Catalog,
        input: InputId,
        (range, records): (&Range, &mut Bytes),
        done: &mut Done,
    ) -> Result<(), Refusal> {
        let (mut version, mut rest, mut reached) = (None::<EventType>, &records[..], range.upto);
        while !rest.is_empty() {
            let (record, length) = Record::decode(rest).map_err(invalid)?;
            if record.fault {
                let fault = Notice::fault(range.source.clone(), range.position(record.sequence), record.data);
                self.pass_over(fault, done);
            }
            if done.obstacle.is_some() || done.results.bytes >= RESULT_BYTES.0 {
                reached = record.sequence - 1;
                break;
            }
            rest = &rest[length..];
            if !record.fault {
                let event_type = match &mut version {
                    Some(known) if known.version() == record.version => known,
                    other => other.insert(catalog.version(record.version)?),
                };
                let event = EventRef::new(&range.source, range.incarnation, event_type, &record);
                self.machine.appended(record.appended);
                self.machine.event(input, &event, &mut |output| done.results.push(output)).map_err(invalid)?;
                done.events += 1;
            }
        }
        records.advance(records.len() - rest.len());
        let cursor = &mut self.places.get_mut(&input).expect("an input has a place").cursor;
        done.moved |= cursor.position(&range.source) != Some(range.position(reached));
        range.advance(cursor, reached);
        Ok(())
    }

    fn hear(&mut self, input: InputId, notice: Notice, done: &mut Done) {
        match &notice {
            Notice::Ready | Notice::Cursor => {}
            Notice::Unavailable { source, .. } if self.reading.once => {
                let detail = format!("the answer would be incomplete: no broker within reach has source {source}");
                done.obstacle = Some(Refusal::new(RefusalCode::Unavailable, detail));
            }
            Notice::Unavailable { source, .. } => {
                let standing = self.standings.get_mut(&input).expect("the input has begun");
                standing.caught_up = false;
                if standing.met.insert(source.clone()) {
                    self.machine.meet(input, source);
                }
                done.notices.extend(standing.missing.insert(source.clone()).then(|| notice.clone()));
            }
            _ if notice.is_fatal() => done.obstacle = Some(Refusal::new(RefusalCode::Other, &notice)),
            Notice::Error { position: Some(_), .. } => self.pass_over(notice.clone(), done),
            _ => done.notices.push(notice.clone()),
        }
        if done.obstacle.is_none() {
            notice.advance(&mut self.places.get_mut(&input).expect("an input has a place").cursor);
        }
    }

    /// An event could not be carried.
    fn pass_over(&self, fault: Notice, done: &mut Done) {
        if self.reading.on_gap == OnGap::Skip {
            done.notices.push(fault);
        } else {
            let detail = format!("{fault}; to go on without it, set on-gap to skip");
            done.obstacle = Some(Refusal::new(RefusalCode::Other, detail));
        }
    }
}
