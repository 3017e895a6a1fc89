//! The inputs of one stream, which all instances share. Each instance gets each event once, in its source's order.
//!
//! Instances are numbered as they are made, and the *main* input serves those below some number. It is replaced in
//! *rounds*, one at a time, to take in newer instances, to narrow its filter, or to learn how far it has been read.
//!
//! Newer instances may need events that the main input has passed. So this *cohort* reads by itself from its earliest
//! start, while the next main input waits, paused, at the place that the old one had. Once the cohort has caught up, it is
//! past that place, and the next input takes over from both. It gives again some of what they gave, which their *marks*
//! tell apart. The round ends when it has caught up too.
//!
//! A time limit takes two proofs. A *probe*, which is an input that ends at some time, shows that every source's clock has
//! passed that time. A round that begins afterwards shows that all events up to it have been given.

use std::{collections::BTreeMap, ops::Range, time::Duration};

use serde::{Deserialize, Serialize};
use tidings_model::{EventRef, Timestamp};
use tidings_views::{Input, InputId, Reads};

use super::Serial;

/// A round is followed by a rest as long as itself, within these bounds, so that instances gather in larger cohorts.
const REST: (Duration, Duration) = (Duration::from_millis(5), Duration::from_secs(1));

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Feed {
    main: Option<Tap>,
    /// Instances below this are served.
    joined: Serial,
    round: Option<Round>,
    probe: Option<Tap>,
    /// Every source's clock has passed this.
    passed: Option<Timestamp>,
    /// An instance has left since the main input's filter was made.
    may_narrow: bool,
    /// It differs from what is stored.
    #[serde(skip)]
    pub changed: bool,
    #[serde(skip)]
    busy_since: Option<Timestamp>,
    #[serde(skip)]
    rests_until: Option<Timestamp>,
}

/// What a feed needs to know of the instances that want its stream.
pub(super) trait Demand {
    fn has_any(&self, among: Range<Serial>) -> bool;
    /// The earliest time from which one of these reads.
    fn start(&self, among: Range<Serial>) -> Timestamp;
    /// A filter that selects at least what these want.
    fn filter(&self, among: Range<Serial>) -> Option<String>;
    /// A filter that selects what any instance could want.
    fn widest(&self) -> Option<String>;
    /// The earliest time limit.
    fn limit(&self) -> Option<Timestamp>;
}

#[derive(Serialize, Deserialize)]
struct Tap {
    id: InputId,
    filter: Option<String>,
    origin: Origin,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Origin {
    Document,
    Time(Timestamp),
    Instant(Timestamp),
    Beside(InputId),
}

#[derive(Default, Serialize, Deserialize)]
struct Round {
    /// The first instance of the cohort.
    split: Serial,
    /// What the clocks had passed when it began.
    passed: Option<Timestamp>,
    catching: Option<Catching>,
    /// What the instances before the cohort, and those in it, were given until the next input took over.
    marks: [Marks; 2],
}

#[derive(Serialize, Deserialize)]
struct Catching {
    cohort: Tap,
    next: Tap,
    caught_up: bool,
}

/// The last sequence number given, by source and incarnation.
#[derive(Default, Serialize, Deserialize)]
struct Marks(BTreeMap<String, BTreeMap<u64, u64>>);

impl Feed {
    /// The feed of a document's only instance, which starts where the document does.
    pub(crate) fn of_one(id: InputId, filter: Option<String>) -> Self {
        Self { main: Some(Tap { id, filter, origin: Origin::Document }), joined: 1, changed: true, ..Self::default() }
    }

    pub(crate) fn inputs(&self, type_name: &str, out: &mut Vec<Input>) {
        let catching = self.round.as_ref().and_then(|round| round.catching.as_ref());
        let read = self.main.iter().chain(&self.probe).chain(catching.map(|catching| &catching.cohort));
        for (tap, paused) in read.map(|tap| (tap, false)).chain(catching.map(|catching| (&catching.next, true))) {
            let reads = match tap.origin {
                Origin::Document => Reads::Stream,
                Origin::Time(first) => Reads::Between(first, None),
                Origin::Instant(time) => Reads::Between(time, Some(time)),
                Origin::Beside(other) => Reads::Beside(other),
            };
            out.push(Input { id: tap.id, type_name: type_name.into(), filter: tap.filter.clone(), reads, paused });
        }
    }

    /// The instances that have not had this event of `input`, and may have it now.
    pub(crate) fn audience(&mut self, input: InputId, event: &EventRef<'_>) -> Range<Serial> {
        let is_main = self.is_main(input);
        let Some(Round { split, catching, marks: [early, late], .. }) = &mut self.round else {
            return 0..if is_main { self.joined } else { 0 };
        };
        let (marks, audience) = match catching {
            Some(_) if is_main => (early, 0..*split),
            Some(catching) if catching.cohort.id == input => (late, *split..self.joined),
            None if is_main => {
                let first = if early.cover(event) { *split } else { 0 };
                return first..if late.cover(event) { *split } else { self.joined };
            }
            _ => return 0..0,
        };
        marks.note(event);
        self.changed = true;
        audience
    }

    /// Gives a time, and the instances that have now had every event up to it.
    pub(crate) fn caught_up(&mut self, input: InputId) -> Option<(Timestamp, Range<Serial>)> {
        let is_main = self.is_main(input);
        match &mut self.round.as_mut()?.catching {
            Some(catching) => {
                catching.caught_up |= catching.cohort.id == input;
                None
            }
            None if is_main => {
                self.changed = true;
                Some((self.round.take()?.passed?, 0..self.joined))
            }
            None => None,
        }
    }

    pub(crate) fn ended(&mut self, input: InputId) {
        if let Some(Tap { origin: Origin::Instant(time), .. }) = self.probe.take_if(|probe| probe.id == input) {
            (self.passed, self.changed) = (Some(time), true);
        }
    }

    /// An instance no longer wants the stream.
    pub(crate) fn left(&mut self) {
        self.changed |= !std::mem::replace(&mut self.may_narrow, true);
    }

    /// Lets go of every input, if none of the instances that they serve wants the stream.
    fn release(&mut self, demand: &impl Demand) {
        if self.main.is_some() && !demand.has_any(0..self.joined) {
            (self.main, self.round, self.probe, self.may_narrow, self.changed) = (None, None, None, false, true);
        }
    }

    /// Changes the inputs. `made` is the number of the next instance, and `ids` that of the next input.
    pub(crate) fn step(&mut self, now: Timestamp, demand: &impl Demand, made: Serial, ids: &mut InputId) {
        self.release(demand);
        if let Some(round) = &mut self.round {
            if let Some(Catching { next, .. }) = round.catching.take_if(|catching| catching.caught_up) {
                (self.main, self.changed) = (Some(next), true);
            }
            return;
        }
        if let Some(began) = self.busy_since.take() {
            self.rests_until = Some(now.plus(now.since(began).clamp(REST.0, REST.1)));
        }
        // A rest that is longer than any can be is one during which the clock was set back.
        if self.rests_until.is_some_and(|end| now < end && end.since(now) <= REST.1) {
            return;
        }
        self.rests_until = None;
        let mut tap = |filter, origin| {
            *ids += 1;
            Tap { id: *ids - 1, filter, origin }
        };
        self.begin_round(now, demand, made, &mut tap);
        if self.unproven_limit(demand).is_some_and(|limit| limit <= now) {
            (self.probe, self.changed) = (Some(tap(demand.widest(), Origin::Instant(now))), true);
        }
    }

    /// When it next has something to do, though no input says anything.
    pub(crate) fn deadline(&self, demand: &impl Demand) -> Option<Timestamp> {
        if self.round.is_some() { None } else { self.rests_until.or_else(|| self.unproven_limit(demand)) }
    }

    fn begin_round(
        &mut self,
        now: Timestamp,
        demand: &impl Demand,
        made: Serial,
        tap: &mut impl FnMut(Option<String>, Origin) -> Tap,
    ) {
        let cohort = Some(self.joined..made).filter(|cohort| demand.has_any(cohort.clone()));
        let has_expired = demand.limit().is_some_and(|limit| Some(limit) <= self.passed);
        if cohort.is_none() && !has_expired && !self.may_narrow {
            return;
        }
        (self.may_narrow, self.changed) = (false, true);
        let (filter, start) = (demand.filter(0..made), |cohort| Origin::Time(demand.start(cohort).min(now)));
        let mut round = Round { split: self.joined, passed: self.passed, ..Round::default() };
        match (&self.main, cohort) {
            (None, None) => return,
            (Some(main), None) if main.filter == filter && !has_expired => return,
            (None, Some(cohort)) => self.main = Some(tap(filter, start(cohort))),
            (Some(main), None) => self.main = Some(tap(filter, Origin::Beside(main.id))),
            (Some(main), Some(cohort)) => {
                let next = tap(filter, Origin::Beside(main.id));
                let cohort = tap(demand.filter(cohort.clone()), start(cohort));
                round.catching = Some(Catching { cohort, next, caught_up: false });
            }
        }
        (self.round, self.joined, self.busy_since) = (Some(round), made, Some(now));
    }

    /// The earliest time limit, if it still needs a probe.
    fn unproven_limit(&self, demand: &impl Demand) -> Option<Timestamp> {
        demand.limit().filter(|limit| self.probe.is_none() && Some(*limit) > self.passed)
    }

    fn is_main(&self, input: InputId) -> bool {
        self.main.as_ref().is_some_and(|main| main.id == input)
    }
}

impl Marks {
    fn note(&mut self, EventRef { source, position, .. }: &EventRef<'_>) {
        let incarnations = match self.0.get_mut(*source) {
            Some(known) => known,
            None => self.0.entry((*source).into()).or_default(),
        };
        incarnations.insert(position.incarnation.0, position.sequence);
    }

    fn cover(&self, EventRef { source, position, .. }: &EventRef<'_>) -> bool {
        let mark = self.0.get(*source).and_then(|incarnations| incarnations.get(&position.incarnation.0));
        mark.is_some_and(|mark| position.sequence <= *mark)
    }
}
