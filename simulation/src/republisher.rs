//! A simulated republisher: the glue between a subscription, a ledger and a disk.

use std::collections::BTreeMap;

use tidings_model::{Cursor, EventType, Incarnation, Position, SourceName, Start, VersionId};
use tidings_routing::{
    Root, Step,
    follower::{Answer, Read},
    ledger::{Account, Chunk, Ledger, Shelf},
    overlay::{Ticket, View},
    select::{self, Selector},
};

use crate::{
    broker::{Disk, Effect, Process, key},
    clock::Clock,
    events::{Condition, Shape},
    log::Interest,
};

/// The type of every republisher.
pub(crate) const TYPE: &str = "Order";
/// The ids of republishers' subscriptions begin here, above those of subscribers.
pub(crate) const FIRST_ID: u64 = 1 << 32;

/// What outlasts a crash.
pub(crate) struct Kept {
    pub name: SourceName,
    pub condition: Condition,
    pub ready: bool,
    accounts: BTreeMap<SourceName, Account>,
    /// By where they end.
    pub chunks: BTreeMap<(SourceName, Incarnation, u64), Chunk>,
}

/// What does not.
pub(crate) struct Pump {
    pub name: SourceName,
    ledger: Ledger,
    pub steps: Vec<Step>,
    /// The listing has changed since it was last looked up.
    pub outdated: bool,
    /// The steps that wait for a lookup.
    storing: Option<(Ticket, Vec<Step>)>,
}

impl Kept {
    pub(crate) fn new(id: u64, condition: Condition) -> Self {
        let name = format!("r{}", id - FIRST_ID).parse().unwrap();
        Self { name, condition, ready: false, accounts: BTreeMap::new(), chunks: BTreeMap::new() }
    }
}

impl Shelf for Kept {
    fn after(&self, source: &SourceName, Position { incarnation, sequence }: Position) -> Option<Chunk> {
        let key = |upto| (source.clone(), incarnation, upto);
        self.chunks.range(key(sequence + 1)..key(u64::MAX)).next().map(|(_, chunk)| chunk.clone())
    }

    fn version(&self, id: VersionId) -> Option<EventType> {
        let shapes = [Shape::Order, Shape::WideOrder, Shape::OddOrder, Shape::Rush];
        shapes.into_iter().map(Shape::version).find(|version| version.version() == id).cloned()
    }
}

impl Process {
    pub(crate) fn start_pump(&mut self, id: u64, kept: &Kept, clock: Clock) {
        let ledger = Ledger::new(kept.condition.text(), kept.accounts.clone());
        let cursor: Cursor = ledger.cursor(TYPE);
        let interest = Interest { type_name: TYPE.into(), filter: kept.condition.text(), until: None };
        self.subscribe(id, interest, Start::Cursor(cursor), None, clock);
        self.pumps
            .insert(id, Pump { name: kept.name.clone(), ledger, steps: Vec::new(), outdated: true, storing: None });
    }

    pub(crate) fn stop_pump(&mut self, id: u64) {
        self.unsubscribe(id);
        if let Some(pump) = self.pumps.remove(&id) {
            self.router.interrupt(&Root::Republisher(self.name.clone(), pump.name));
        }
    }

    /// Has a republisher that has something to store look up its listing. False if there is none.
    pub(crate) fn begin_storing(&mut self, clock: Clock) -> bool {
        let is_due = |pump: &&mut Pump| pump.storing.is_none() && (pump.outdated || !pump.steps.is_empty());
        let Some(pump) = self.pumps.values_mut().find(is_due) else { return false };
        let count = pump.steps.iter().position(Ledger::is_last).map_or(pump.steps.len(), |last| last + 1);
        pump.storing = Some((self.overlay.lookup(clock.now, key(TYPE), None), pump.steps.drain(..count).collect()));
        pump.outdated = false;
        true
    }

    /// Stores the steps that waited for this lookup, and passes them on.
    pub(crate) fn store(
        &mut self,
        (ticket, view): (Ticket, &View),
        disk: &mut Disk,
        clock: Clock,
        effects: &mut Vec<Effect>,
    ) {
        let listing = self.listing(TYPE, view);
        let waited = |(_, pump): &(_, &mut Pump)| pump.storing.as_ref().is_some_and(|(own, _)| *own == ticket);
        let Some((id, pump)) = self.pumps.iter_mut().find(waited) else { return };
        let (update, kept) =
            (pump.ledger.stage(pump.storing.take().unwrap().1), disk.republishers.get_mut(id).unwrap());
        kept.accounts.extend(update.accounts.clone());
        for chunk in &update.chunks {
            kept.chunks.insert((chunk.range.source.clone(), chunk.range.incarnation, chunk.range.upto), chunk.clone());
        }
        if let Some((rewound, at)) = &update.rewound {
            kept.chunks
                .retain(|(source, of, upto), _| (source, *of) != (rewound, at.incarnation) || *upto <= at.sequence);
        }
        let (root, is_news) = (Root::Republisher(self.name.clone(), pump.name.clone()), update.ready && !kept.ready);
        match pump.ledger.apply(update, listing) {
            Some(chunks) => chunks.iter().for_each(|chunk| {
                let versions = select::versions(&chunk.records, |id| kept.version(id).ok_or(id)).unwrap();
                self.router.append(&root, chunk.reach(), &versions, &chunk.records);
            }),
            None => self.router.interrupt(&root),
        }
        if is_news {
            kept.ready = true;
            self.register(disk, clock.now, effects);
        }
    }

    pub(crate) fn read_republisher(&self, disk: &Disk, read: &Read, interest: &Interest) -> Answer {
        let (id, pump) =
            self.pumps.iter().find(|(_, pump)| Some(&pump.name) == read.via.as_ref().map(|via| &via.name))?;
        let (wish, mut selector) = ((&*interest.type_name, interest.until), Selector::new(interest.filter()));
        pump.ledger.accept(read)?.answer(&disk.republishers[id], wish, &mut selector, || false)
    }
}
