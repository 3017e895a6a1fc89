//! A subscriber, who holds all that it is told against what the sources really did. It panics at the first wrong step.

use std::{
    collections::{BTreeMap, BTreeSet},
    iter::repeat,
};

use bytes::Bytes;
use tidings_model::{
    Cursor, Gap, Incarnation, Notice, Position, SourceName, Start, Timestamp, Until, record, wire::Range,
};
use tidings_routing::{Step, listing::Plan};

use crate::{
    broker::Told,
    events::{Condition, Event, Shape, Verdict},
    log::Interest,
    source::Source,
    world::{Broker, World},
};

const BEGINNING: Position = Position { incarnation: Incarnation(1), sequence: 0 };

pub(crate) struct Subscriber {
    pub id: usize,
    pub type_name: &'static str,
    pub condition: Condition,
    pub from: Start,
    pub until: Option<Until>,
    /// Where it is subscribed now.
    pub broker: Option<usize>,
    pub ended: bool,
    /// Whether its present subscription has said that it is ready.
    pub ready: bool,
    /// The sources that it was told are unavailable, and has had nothing of since.
    pub unavailable: BTreeSet<SourceName>,
    /// What it resumes from. The checker keeps its own positions.
    cursor: Option<Cursor>,
    positions: BTreeMap<SourceName, Position>,
    /// When it first opened, and when it last subscribed.
    opened: Option<Timestamp>,
    subscribed: Timestamp,
    /// The first plan of its present subscription, and the latest.
    plans: Option<(Plan, Plan)>,
    /// The logs that a plan of its present subscription has left out, by source and broker.
    overlooked: BTreeSet<(SourceName, usize)>,
    /// It has just been told of a gap without an end in this source.
    adrift: Option<SourceName>,
    stopped: bool,
}

/// How things really are.
pub(crate) struct Facts<'a> {
    pub sources: &'a [Source],
    pub brokers: &'a [Broker],
    pub now: Timestamp,
    /// Brokers or links have failed, so the directory may not have known every log.
    pub shaken: bool,
}

impl World {
    pub(crate) fn add_subscriber(
        &mut self,
        type_name: &'static str,
        condition: Condition,
        from: Start,
        until: Option<Until>,
    ) -> usize {
        let id = self.subscribers.len();
        self.note("subscriber", (id, type_name, condition, &from, until));
        self.subscribers.push(Subscriber {
            id,
            type_name,
            condition,
            from,
            until,
            broker: None,
            ended: false,
            ready: false,
            unavailable: BTreeSet::new(),
            cursor: None,
            positions: BTreeMap::new(),
            opened: None,
            subscribed: Timestamp::EPOCH,
            plans: None,
            overlooked: BTreeSet::new(),
            adrift: None,
            stopped: false,
        });
        id
    }

    /// Subscribes at a broker, from the subscriber's cursor if it has one.
    pub(crate) fn attach(&mut self, id: usize, broker: usize) {
        let (one, clock) = (&mut self.subscribers[id], self.clock);
        (one.broker, one.ready, one.subscribed, one.plans) = (Some(broker), false, clock.time_of_day(), None);
        one.unavailable.clear();
        one.overlooked.clear();
        one.stopped = false;
        let from = one.cursor.as_ref().map_or(one.from.clone(), |cursor| cursor.to_string().parse().unwrap());
        let interest = Interest { type_name: one.type_name.into(), filter: one.condition.text(), until: one.end() };
        let until = one.until;
        self.drive(broker, |process, _| process.subscribe(id as u64, interest, from, until, clock));
    }

    pub(crate) fn detach(&mut self, id: usize) {
        if let Some(broker) = self.subscribers[id].broker.take() {
            self.drive(broker, |process, _| process.unsubscribe(id as u64));
        }
    }
}

impl Subscriber {
    /// Checks one thing that it is told, and names its kind.
    pub(crate) fn hear(&mut self, told: Told, facts: &Facts<'_>) -> &'static str {
        match told {
            Told::Planned(plan) => {
                self.plans.get_or_insert_with(|| (plan.clone(), plan.clone())).1 = plan.clone();
                for (holders, (place, broker)) in
                    plan.iter().flat_map(|one| repeat(one).zip(facts.brokers.iter().enumerate()))
                {
                    if broker.disk.logs.contains_key(&holders.source) && !holders.brokers.contains(&broker.name) {
                        self.overlooked.insert((holders.source.clone(), place));
                    }
                }
                "plan"
            }
            Told::Asked(source) => {
                assert!(!self.is_pruned(facts.source(&source), facts.sources), "{self} asks {source} in vain");
                "read"
            }
            Told::Opened(cursor) => {
                self.opened.get_or_insert(facts.now);
                cursor
                    .sources()
                    .for_each(|name| self.stand_at(facts.source(name), cursor.position(name).unwrap(), facts));
                self.cursor = Some(cursor);
                "opening"
            }
            Told::Step(step) => {
                assert!(!self.stopped, "{self} gets a step after a fatal one");
                step.advance(self.cursor.as_mut().expect("a subscription opens before its first step"));
                match step {
                    Step::Range(range, records) => self.range(&range, &records, facts),
                    Step::Notice(notice) => self.notice(notice, facts),
                }
            }
            Told::End => {
                (self.broker, self.ended) = (None, true);
                if !self.stopped {
                    self.check_end(facts);
                }
                "end"
            }
        }
    }

    pub(crate) fn wants(&self, event: &Event) -> bool {
        self.condition.judge(self.type_name, event) != Verdict::Skip
    }

    /// Whether the source's predicate rules it out, as it does while the filter fits every version.
    pub(crate) fn is_pruned(&self, source: &Source, all: &[Source]) -> bool {
        let fits = all.iter().all(|source| !source.offered.contains(&Shape::OddOrder));
        fits && source.promises && self.condition.contradicts(&source.values)
    }

    /// The first event of a source that it should get and has not, with its time.
    pub(crate) fn awaits(&self, source: &Source) -> Option<(Position, Timestamp)> {
        let position = self.positions.get(&source.name);
        let mut ahead = source.after(position.copied().unwrap_or(BEGINNING));
        let owed = ahead.find(|(_, event, time)| self.wants(event) && (position.is_some() || *time > self.beginning()));
        owed.map(|(position, _, time)| (position, time))
    }

    /// It is owed the events that were first appended after this.
    fn beginning(&self) -> Timestamp {
        match self.from {
            Start::Time(time) => time,
            Start::Oldest => Timestamp::EPOCH,
            _ => self.opened.unwrap_or(self.subscribed),
        }
    }

    fn end(&self) -> Option<Timestamp> {
        if let Some(Until::Time(end)) = self.until { Some(end) } else { None }
    }

    /// The stream is at this position, which is where the checker has it, or else a fair place to start.
    fn stand_at(&mut self, source: &Source, position: Position, facts: &Facts<'_>) {
        if let Some(own) = self.positions.insert(source.name.clone(), position) {
            return assert_eq!(position, own, "{self} is not where it was in {}", source.name);
        }
        for (passed, event, time) in source.after(BEGINNING).take_while(|(one, ..)| order(*one) <= order(position)) {
            // Starting from the oldest it is owed only what is kept, and likewise if it cannot know what there was.
            let may_be_gone = self.from == Start::Oldest || self.is_blind(source, facts);
            let is_owed = time > self.beginning() && (!may_be_gone || self.holder(source, passed, facts).is_some());
            assert!(!(is_owed && self.wants(event)), "{self} starts {} at {position:?}, past {passed:?}", source.name);
        }
    }

    fn range(&mut self, range: &Range, records: &Bytes, facts: &Facts<'_>) -> &'static str {
        let source = facts.source(&range.source);
        self.stand_at(source, range.position(range.after), facts);
        let history = source.history(range.incarnation);
        assert!(range.after <= range.upto && range.upto <= history.head(), "{self} gets {range:?}, which never was");
        let expected = (range.after + 1..=range.upto).filter_map(|sequence| {
            let event = history.event(sequence);
            let verdict = self.condition.judge(self.type_name, event);
            (verdict != Verdict::Skip).then_some((sequence, u128::from(event.id), verdict))
        });
        let got = record::records(records).map(|one| {
            let record = one.unwrap().0;
            let is_late = self.end().is_some_and(|end| history.time(record.sequence) > end);
            assert!(!is_late, "{self} gets an event from after its end, in {range:?}");
            (record.sequence, record.id.0, if record.fault { Verdict::Fault } else { Verdict::Match })
        });
        assert_eq!(got.collect::<Vec<_>>(), expected.collect::<Vec<_>>(), "{self} gets the wrong events in {range:?}");
        self.positions.insert(range.source.clone(), range.position(range.upto));
        self.unavailable.remove(&range.source);
        if records.is_empty() { "silence" } else { "delivery" }
    }

    fn notice(&mut self, notice: Notice, facts: &Facts<'_>) -> &'static str {
        let name = notice.name();
        match notice {
            Notice::Ready => assert!(!std::mem::replace(&mut self.ready, true), "{self} is ready twice"),
            Notice::Cursor => {}
            Notice::Unavailable { source, .. } => drop(self.unavailable.insert(source)),
            Notice::Gap(gap) => self.gap(&gap, facts),
            Notice::Fork { source, position, .. } => self.fork(facts.source(&source), position, facts),
            Notice::Error { source: Some(source), position: Some(position), fatal: true, .. } => {
                let source = facts.source(&source);
                self.stand_at(source, Position { sequence: position.sequence - 1, ..position }, facts);
                let event = source.history(position.incarnation).event(position.sequence);
                assert_eq!(self.condition.judge(self.type_name, event), Verdict::Misfit, "{self} is stopped");
                self.stopped = true;
            }
            other => panic!("{self} is told: {other}"),
        }
        name
    }

    fn gap(&mut self, gap: &Gap, facts: &Facts<'_>) {
        let (source, at) = (facts.source(&gap.source), |sequence| Position { incarnation: gap.incarnation, sequence });
        self.stand_at(source, at(gap.first - 1), facts);
        for sequence in gap.first..=gap.last.unwrap_or(gap.first) {
            let holder = self.holder(source, at(sequence), facts);
            assert!(holder.is_none(), "{self} is told that {gap}, but broker {holder:?} has event {sequence}");
        }
        match gap.last {
            Some(last) => drop(self.positions.insert(gap.source.clone(), at(last))),
            None => self.adrift = Some(gap.source.clone()),
        }
    }

    fn fork(&mut self, source: &Source, to: Position, facts: &Facts<'_>) {
        let from = self.positions.insert(source.name.clone(), to).expect("a fork follows a start");
        let warned = self.adrift.take().as_ref() == Some(&source.name);
        // An old home that is the only one known looks like a broker that was restored.
        let is_fair = to.incarnation > from.incarnation || warned && self.is_blind(source, facts);
        assert!(is_fair, "{self} is sent back from {from:?} to {to:?} of {}", source.name);
        for (passed, ..) in source.after(from).take_while(|(one, ..)| order(*one) <= order(to)) {
            let is_gone = warned && self.holder(source, passed, facts).is_none();
            assert!(is_gone, "{self} is forked from {from:?} to {to:?} of {}, past {passed:?}", source.name);
        }
    }

    /// A stream that ends has had all up to its end, of each source that stayed at the home that it was planned at.
    fn check_end(&self, facts: &Facts<'_>) {
        assert!(self.until.is_some(), "{self} ends unasked");
        let end = self.end().unwrap_or(self.subscribed);
        assert!(facts.now >= end, "{self} ends early");
        let (first, last) = self.plans.as_ref().unwrap();
        for holders in
            first.iter().filter(|holders| last.contains(holders) && !self.unavailable.contains(&holders.source))
        {
            let source = facts.source(&holders.source);
            let home = &facts.brokers[source.home];
            let Some(log) = home.disk.logs.get(&source.name) else { continue };
            if home.name == *holders.home() && source.settled < self.subscribed {
                let missing = self.awaits(source).filter(|(at, _)| log.has_since(*at).is_some_and(|time| time < end));
                assert!(missing.is_none(), "{self} ends without {missing:?} of {}", source.name);
            }
        }
    }

    /// A broker that has an event, be it up or down, and that the subscription should have asked.
    fn holder(&self, source: &Source, position: Position, facts: &Facts<'_>) -> Option<usize> {
        facts.brokers.iter().enumerate().position(|(place, broker)| {
            let has = broker.disk.logs.get(&source.name).is_some_and(|log| log.has_since(position).is_some());
            has && !self.is_hidden(source, place, facts)
        })
    }

    fn is_blind(&self, source: &Source, facts: &Facts<'_>) -> bool {
        (0..facts.brokers.len()).any(|place| self.is_hidden(source, place, facts))
    }

    /// Whether failures have kept a broker's log out of the subscription's plans, as they can: the directory is soft
    /// state.
    fn is_hidden(&self, source: &Source, place: usize, facts: &Facts<'_>) -> bool {
        let planned = self.plans.iter().flat_map(|(_, last)| last.iter()).find(|one| one.source == source.name);
        let is_known = planned.is_some_and(|holders| holders.brokers.contains(&facts.brokers[place].name))
            && !self.overlooked.contains(&(source.name.clone(), place));
        facts.shaken && !is_known && facts.brokers[place].disk.logs.contains_key(&source.name)
    }
}

impl std::fmt::Display for Subscriber {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "subscriber {} ({} {:?}, from {:?})", self.id, self.type_name, self.condition, self.from)
    }
}

impl<'a> Facts<'a> {
    fn source(&self, name: &SourceName) -> &'a Source {
        self.sources.iter().find(|source| source.name == *name).unwrap()
    }
}

fn order(position: Position) -> (Incarnation, u64) {
    (position.incarnation, position.sequence)
}
