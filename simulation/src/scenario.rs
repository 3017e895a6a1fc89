//! One seeded run: a storm, an outage of one home, a calm, and everybody's leaving. The checker sees every step, and each
//! phase adds its own checks.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::Hasher,
    time::Duration,
};

use fastrand::Rng;

use crate::{
    checker::Subscriber,
    clock::{millis, seconds},
    links::{Crossing, Traffic},
    source::Source,
    storm::{TROUBLES, USES},
    world::World,
};

const STEP: Duration = millis(100);
const STORM_STEPS: u32 = 200;
/// The longest that anything may take to come right, once nothing goes wrong any more.
pub(crate) const RECOVERY: Duration = seconds(90);
/// After this long, no router goes around a broker or keeps a session for one that has gone.
const FORGETTING: Duration = seconds(21);
/// The longest that a home's death may hold up the other sources.
const OUTAGE: Duration = seconds(10);

/// What happened in a run.
#[derive(Debug, PartialEq, Eq)]
pub struct Summary {
    /// How often each fault was injected, and each kind of step was checked.
    pub tally: BTreeMap<&'static str, u64>,
    /// What was sent.
    pub traffic: Traffic,
    /// A hash of every frame and the time at which it was sent.
    pub digest: u64,
}

/// Runs the scenario of a seed. If `traced`, it prints all that happens.
///
/// # Panics
/// If an invariant is broken.
pub fn run(seed: u64, traced: bool) -> Summary {
    let mut rng = Rng::with_seed(seed);
    let (brokers, fanout) = ([1, 2, 3, 4, 5, 5, 6, 6, 7, 9][rng.usize(..10)], [2, 2, 2, 3, 16][rng.usize(..5)]);
    let mut world = World::new(rng, brokers, fanout);
    world.traced = traced;
    world.storm();
    if world.rng.u8(..3) == 0 {
        world.outage();
    }
    world.calm();
    world.empty();
    Summary { tally: world.tally, traffic: world.links.traffic, digest: world.digest.finish() }
}

impl World {
    fn storm(&mut self) {
        let count = self.brokers.len();
        (0..self.rng.usize(count.min(2).max(count / 2)..=count)).for_each(|place| self.boot(place));
        self.pass(seconds(1));
        (0..self.rng.u8(1..4)).for_each(|_| self.add_source());
        (0..self.rng.u8(..8)).for_each(|_| self.subscribe());
        let troubles: Vec<_> = TROUBLES.into_iter().filter(|_| self.rng.bool()).collect();
        let calmness = self.rng.u8(5..25);
        for _ in 0..STORM_STEPS {
            if self.rng.u8(..6) == 0 {
                USES[self.rng.usize(..USES.len())](self);
            }
            if let Some(trouble) = self.rng.choice(&troubles).filter(|_| self.rng.u8(..calmness) == 0) {
                trouble(self);
            }
            self.step(true);
        }
        self.recover();
    }

    /// Some brokers without logs stay away for good.
    pub(crate) fn recover(&mut self) {
        self.heal();
        for place in 0..self.brokers.len() {
            let is_home = self.sources.iter().any(|source| source.home == place);
            let is_needed = place < 2 || is_home || !self.brokers[place].disk.logs.is_empty();
            match &mut self.brokers[place].process {
                Some(process) => process.subscriptions.values_mut().for_each(|one| one.pause = Duration::ZERO),
                None if is_needed || self.rng.bool() => self.boot(place),
                None => {}
            }
        }
        self.wait_until(RECOVERY, |world| world.disagreement().or_else(|| world.laggard(None)));
    }

    /// While one home is dead its subscribers are told so, and they keep up with the other sources.
    fn outage(&mut self) {
        let Some(dead) = self.rng.choice(&self.sources).map(|source| source.home) else { return };
        if self.brokers.len() < 3 {
            return;
        }
        self.note("outage", dead);
        self.kill(dead);
        (0..10).for_each(|_| self.step(true));
        self.wait_until(OUTAGE, |world| world.laggard(Some(dead)));
        self.recover();
    }

    /// Everybody is live, and each event crosses just the links to those who want it, once.
    fn calm(&mut self) {
        self.note("calm", ());
        // The first event of a version may break a cover, which rightly causes reads.
        for source in &mut self.sources {
            while source.current().events.last().is_none_or(|event| event.shape != source.shapes[0]) {
                source.commit(&mut self.rng, None);
            }
        }
        self.wait_until(RECOVERY, |world| world.laggard(None));
        self.pass(FORGETTING);
        self.wait_until(RECOVERY, |world| world.disagreement().or_else(|| world.laggard(None)));
        let heads: Vec<_> = self.sources.iter().map(|source| source.current().head()).collect();
        let (reads, staying) = (self.tally.get("read").copied(), self.subscribed().count());
        self.links.crossings = Some(Vec::new());
        (0..20).for_each(|_| self.step(true));
        self.wait_until(seconds(1), |world| world.laggard(None));
        let mut crossed = self.links.crossings.take().unwrap();
        // A filter that does not fit an event ends its subscription with a read.
        if self.subscribed().count() == staying {
            assert_eq!(self.tally.get("read").copied(), reads, "there are reads in the calm");
            crossed.sort();
            let needed = self.needed_crossings(&heads);
            let stray = crossed.iter().find(|crossing| !needed.contains(crossing));
            assert!(stray.is_none(), "an event crosses a link behind which nobody wants it: {stray:?}");
            assert!(crossed.iter().eq(&needed), "events do not cross each link of their routes once");
            *self.tally.entry("crossing").or_default() += crossed.len() as u64;
        }
    }

    fn empty(&mut self) {
        for id in 0..self.subscribers.len() {
            self.detach(id);
        }
        self.pass(millis(100));
        for (place, broker) in self.brokers.iter().enumerate() {
            let Some(router) = broker.process.as_ref().map(|process| &process.router) else { continue };
            assert!(router.is_idle(), "nobody is subscribed, but broker {place} keeps {:?}", router.entries());
        }
    }

    /// The links between each event after `heads` and those who want it.
    pub(crate) fn needed_crossings(&self, heads: &[u64]) -> BTreeSet<Crossing> {
        let mut needed = BTreeSet::new();
        for (source, head) in self.sources.iter().zip(heads) {
            for (subscriber, broker) in self.subscribed() {
                let (route, history) = (self.route(broker, source.home), source.current());
                for sequence in (head + 1..=history.head()).filter(|&one| subscriber.wants(history.event(one))) {
                    needed.extend(route.windows(2).map(|hop| (source.name.clone(), sequence, hop[1], hop[0])));
                }
            }
        }
        needed
    }

    pub(crate) fn route(&self, from: usize, home: usize) -> Vec<usize> {
        let ring = self.brokers[from].process.as_ref().unwrap().overlay.ring();
        ring.route(&self.brokers[from].name, &self.brokers[home].name).iter().map(|name| self.place(name)).collect()
    }

    fn subscribed(&self) -> impl Iterator<Item = (&Subscriber, usize)> {
        self.subscribers.iter().filter_map(|subscriber| Some((subscriber, subscriber.broker?)))
    }

    fn step(&mut self, committing: bool) {
        self.reconnect();
        for source in 0..self.sources.len() {
            if committing && self.rng.u8(..4) == 0 {
                (0..self.rng.u8(1..5)).for_each(|_| self.sources[source].commit(&mut self.rng, Some(40)));
            }
            self.feed(source, 4);
        }
        // Most steps leave messages on their way.
        let span = if committing && self.rng.bool() { Duration::from_micros(self.rng.u64(1..3000)) } else { 2 * STEP };
        self.pass(span);
    }

    /// Goes on until there is no complaint.
    pub(crate) fn wait_until(&mut self, limit: Duration, complaint: impl Fn(&Self) -> Option<String>) {
        let deadline = self.clock.now + limit;
        while let Some(complaint) = complaint(self) {
            assert!(self.clock.now < deadline, "after {limit:?}, {complaint}");
            self.step(false);
        }
    }

    fn disagreement(&self) -> Option<String> {
        let running = || self.brokers.iter().filter_map(|broker| Some((broker, broker.process.as_ref()?)));
        let names: BTreeSet<_> = running().map(|(broker, _)| &broker.name).collect();
        running().find_map(|(broker, process)| {
            let seen: BTreeSet<_> = process.overlay.ring().members().collect();
            let is_right = seen == names && broker.frozen_until <= self.clock.now;
            (!is_right).then(|| format!("broker {} takes {seen:?} to be alive, not {names:?}", broker.name))
        })
    }

    /// Somebody who has yet to catch up, leaving aside the sources of a dead home.
    pub(crate) fn laggard(&self, dead: Option<usize>) -> Option<String> {
        let flowing = || self.sources.iter().filter(|source| Some(source.home) != dead);
        if let Some(source) = flowing().find(|source| !self.is_drained(source)) {
            return Some(format!("the outbox of {} is not drained", source.name));
        }
        self.subscribers.iter().filter(|subscriber| !subscriber.ended).find_map(|subscriber| {
            let process = subscriber.broker.and_then(|broker| self.brokers[broker].process.as_ref());
            let is_live =
                process.is_some_and(|process| process.subscriptions[&(subscriber.id as u64)].follower.is_live());
            if !subscriber.ready || subscriber.until.is_some() || dead.is_none() && !is_live {
                return Some(format!("{subscriber} is neither live nor over"));
            }
            let is_untold = |source: &&Source| {
                let is_read = source.offered.iter().any(|shape| shape.is_a(subscriber.type_name))
                    && !(source.promises && subscriber.condition.contradicts(&source.values));
                Some(source.home) == dead && is_read && !subscriber.unavailable.contains(&source.name)
            };
            if let Some(source) = self.sources.iter().find(is_untold) {
                return Some(format!("{subscriber} is not told that {} is unavailable", source.name));
            }
            flowing().find_map(|source| {
                Some(format!("{subscriber} lacks {:?} of {}", subscriber.awaits(source)?, source.name))
            })
        })
    }
}
