//! What goes wrong, and what users do meanwhile. Each run has its own choice of these, so that some are not drowned by others.

use tidings_model::{SourceKind, Start, Until};

use crate::{
    clock::millis,
    events::{Condition, Shape, TYPES},
    links::{Weather, pair},
    source::Source,
    world::World,
};

pub(crate) type Deed = fn(&mut World);

/// Every run has these.
pub(crate) const USES: [Deed; 6] =
    [World::subscribe, World::subscribe, World::unsubscribe, World::move_subscriber, World::bring_up, World::heal];

pub(crate) const TROUBLES: [Deed; 13] = [
    World::crash,
    World::leave,
    World::freeze,
    World::partition,
    World::cut,
    World::change_weather,
    World::add_source,
    World::move_database,
    World::fork,
    World::expire,
    World::widen,
    World::retype,
    World::slow_down,
];

impl World {
    /// One of the brokers of which this holds, if there is any.
    pub(crate) fn any_broker(&mut self, holds: impl Fn(&Self, usize) -> bool) -> Option<usize> {
        let fit: Vec<_> = (0..self.brokers.len()).filter(|&place| holds(self, place)).collect();
        self.rng.choice(fit)
    }

    /// A broker serves clients once it has joined.
    pub(crate) fn serves(&self, place: usize) -> bool {
        let has_joined = || self.brokers[place].process.as_ref().unwrap().overlay.has_joined();
        self.is_awake(place) && (self.brokers.len() == 1 || has_joined())
    }

    /// Starts a broker that joins the first, and looks for the others too if it has run before.
    pub(crate) fn boot(&mut self, place: usize) {
        let restarts = self.start(place).run() > 1;
        self.note(if restarts { "restart" } else { "join" }, place);
        let others = self.brokers.iter().enumerate().filter(|(other, broker)| *other != place && broker.disk.runs > 0);
        let urls: Vec<_> = others.map(|(_, broker)| broker.name.to_string()).collect();
        self.drive(place, |process, now| {
            urls.iter().take(1).for_each(|url| process.overlay.join(now, url));
            urls.iter().skip(1).filter(|_| restarts).for_each(|url| process.overlay.recall(now, url));
        });
    }

    pub(crate) fn subscribe(&mut self) {
        let (now, rng) = (self.clock.time_of_day(), &mut self.rng);
        let from = match rng.u8(..4) {
            0 => Start::Oldest,
            1 => Start::Time(now.minus(millis(rng.u64(..8000)))),
            _ => Start::Now,
        };
        let until = match rng.u8(..10) {
            0 => Some(Until::Now),
            1 => Some(Until::Time(now.plus(millis(rng.u64(..8000))).minus(millis(2000)))),
            _ => None,
        };
        let (type_name, condition) = (TYPES[rng.usize(..8).saturating_sub(5)], Condition::random(rng));
        self.add_subscriber(type_name, condition, from, until);
    }

    /// Those who have no broker look for one.
    pub(crate) fn reconnect(&mut self) {
        for id in 0..self.subscribers.len() {
            if self.subscribers[id].broker.is_none()
                && !self.subscribers[id].ended
                && let Some(broker) = self.any_broker(Self::serves)
            {
                self.attach(id, broker);
            }
        }
    }

    pub(crate) fn add_source(&mut self) {
        let Some(home) = self.any_broker(Self::serves).filter(|_| self.sources.len() < 4) else { return };
        let mut shapes = vec![Shape::Order];
        shapes.extend([Shape::Rush, Shape::Quote].into_iter().filter(|_| self.rng.u8(..3) == 0));
        if shapes.len() > 1 && self.rng.u8(..4) == 0 {
            shapes.remove(0);
        }
        let kind = if self.rng.u8(..4) == 0 { SourceKind::Publisher } else { SourceKind::Database };
        let values = [0..4, 0..4, 0..2, 2..4][self.rng.usize(..4)].clone();
        let mut source = Source::new(&format!("s{}", self.sources.len()), kind, shapes, values, home);
        source.promises = source.values.len() < 4;
        self.note("source", (&source.name, home, &source.shapes, source.predicate()));
        self.sources.push(source);
    }

    pub(crate) fn heal(&mut self) {
        self.links.cuts.clear();
        self.links.weather = Weather::default();
        self.note("healing", ());
    }

    fn any_subscriber(&mut self) -> Option<(usize, usize)> {
        let placed = self.subscribers.iter().filter_map(|one| Some((one.id, one.broker?)));
        let awake: Vec<_> = placed.filter(|(_, broker)| self.is_awake(*broker)).collect();
        self.rng.choice(awake)
    }

    fn any_source(&mut self, holds: impl Fn(&Source) -> bool) -> Option<usize> {
        let fit: Vec<_> = (0..self.sources.len()).filter(|&place| holds(&self.sources[place])).collect();
        self.rng.choice(fit)
    }

    fn unsubscribe(&mut self) {
        let Some((id, _)) = self.any_subscriber() else { return };
        self.note("unsubscription", id);
        self.detach(id);
        self.subscribers[id].ended = true;
    }

    pub(crate) fn move_subscriber(&mut self) {
        let Some((id, _)) = self.any_subscriber() else { return };
        self.note("moved subscriber", id);
        self.detach(id);
    }

    fn slow_down(&mut self) {
        let Some((id, broker)) = self.any_subscriber() else { return };
        let pause = millis(self.rng.u64(50..3000));
        self.note("slow subscriber", (id, pause));
        self.drive(broker, |process, _| process.subscriptions.get_mut(&(id as u64)).unwrap().pause = pause);
        // It takes long to simulate, so it is rare.
        if let Some(source) = self.any_source(|source| !source.promises).filter(|_| self.rng.u8(..12) == 0) {
            self.note("overflow", source);
            for _ in 0..9 {
                self.sources[source].commit(&mut self.rng, Some(1));
                self.sources[source].current_mut().events.last_mut().unwrap().bulky = true;
                self.feed(source, 1);
            }
        }
    }

    pub(crate) fn bring_up(&mut self) {
        if let Some(place) = self.any_broker(|world, place| world.brokers[place].process.is_none()) {
            self.boot(place);
        }
    }

    pub(crate) fn crash(&mut self) {
        let Some(place) = self.any_broker(Self::is_awake) else { return };
        self.note("crash", place);
        self.kill(place);
        if self.rng.u8(..3) == 0 {
            self.boot(place);
        }
    }

    fn leave(&mut self) {
        let Some(place) = self.any_broker(Self::is_awake) else { return };
        self.note("leave", place);
        self.drive(place, |process, now| process.overlay.leave(now));
        self.kill(place);
    }

    pub(crate) fn freeze(&mut self) {
        let Some(place) = self.any_broker(Self::is_awake) else { return };
        let span = millis(self.rng.u64(200..8000));
        self.note("freeze", (place, span));
        self.brokers[place].frozen_until = self.clock.now + span;
    }

    fn partition(&mut self) {
        let (one, other): (Vec<_>, Vec<_>) = (0..self.brokers.len()).partition(|_| self.rng.bool());
        let noticed = millis(self.rng.u64(1..3000));
        self.links.cuts.extend(one.iter().flat_map(|&a| other.iter().map(move |&b| (pair(a, b), noticed))));
        self.note("partition", (one, other));
    }

    pub(crate) fn cut(&mut self) {
        let Some(link) = self.rng.choice(&self.links.open).copied() else { return };
        self.links.cuts.insert(link, millis(self.rng.u64(1..3000)));
        self.note("cut", link);
    }

    pub(crate) fn change_weather(&mut self) {
        let delay_micros = 200..[2000, 50_000, 400_000][self.rng.usize(..3)];
        let [loss, disorder] = [(); 2].map(|()| [0.0, 0.02, 0.2][self.rng.usize(..3)]);
        self.links.weather = Weather { delay_micros, loss, disorder };
        self.note("bad weather", self.links.weather.clone());
    }

    /// The new home is refilled from what the outbox still has.
    pub(crate) fn move_database(&mut self) {
        let Some(place) = self.any_source(|source| source.kind == SourceKind::Database) else { return };
        let Some(home) = self.any_broker(Self::serves) else { return };
        let source = &mut self.sources[place];
        let history = source.current_mut();
        history.trimmed = self.rng.u64(history.trimmed..=history.head());
        (source.resume, source.settled) = (history.trimmed, self.clock.time_of_day());
        (source.home, source.epoch) = (home, source.epoch + 1);
        let detail = (place, home, source.resume);
        self.note("moved database", detail);
    }

    pub(crate) fn fork(&mut self) {
        let Some(place) = self.any_source(|source| source.kind == SourceKind::Database) else { return };
        // A restored database forks from the last numbering that a broker has had.
        if self.is_drained(&self.sources[place]) {
            let history = self.sources[place].current();
            let sequence = self.rng.u64(history.start()..=history.head());
            self.sources[place].fork(sequence);
            self.note("restored database", (place, sequence));
        }
    }

    /// Retention takes the older batches of one broker. It is longer than that of any outbox.
    pub(crate) fn expire(&mut self) {
        let Some(place) = self.any_broker(|world, place| !world.brokers[place].disk.logs.is_empty()) else { return };
        let before = self.clock.time_of_day().minus(millis(self.rng.u64(500..6000)));
        for source in &mut self.sources {
            let Some(log) = self.brokers[place].disk.logs.get_mut(&source.name) else { continue };
            for stretch in &mut log.line {
                let history = &mut source.histories[stretch.incarnation.0 as usize - 1];
                let is_trimmed = |sequence| sequence <= history.trimmed || source.home == place;
                let old =
                    stretch.batches.iter_mut().filter(|one| one.tip.time < before && is_trimmed(one.tip.sequence));
                let last = old.fold(0, |_, batch| {
                    batch.records = None;
                    batch.tip.sequence
                });
                history.trimmed = history.trimmed.max(last);
            }
        }
        self.note("retention", (place, before));
    }

    pub(crate) fn widen(&mut self) {
        if let Some(place) = self.any_source(|source| source.shapes[0] == Shape::Order) {
            self.sources[place].alter(Shape::WideOrder);
            self.note("widened type", place);
        }
    }

    /// It ends many subscriptions, so it is rare.
    fn retype(&mut self) {
        let place = self.any_source(|source| source.shapes[0] == Shape::Order && !source.promises);
        if let Some(place) = place.filter(|_| self.rng.u8(..4) == 0) {
            self.sources[place].alter(Shape::OddOrder);
            self.note("retyped attribute", place);
        }
    }
}
