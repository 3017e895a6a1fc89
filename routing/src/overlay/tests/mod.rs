//! Overlays on a virtual network with a virtual clock. Every message passes through its JSON form.

mod directory;
mod membership;

use std::collections::{BTreeMap, BTreeSet};

use super::*;

const SECOND: Duration = Duration::from_secs(1);

struct World {
    now: Instant,
    random: fastrand::Rng,
    /// Broker `n` is named `bn`, and its URL is `n`.
    brokers: Vec<Option<Overlay>>,
    /// What each was told, other than to send or dial.
    told: Vec<Vec<Output>>,
    frozen: BTreeSet<usize>,
    cuts: BTreeSet<(usize, usize)>,
    loss: f64,
    flying: BTreeMap<(Instant, u64), (usize, usize, String, Bytes)>,
    /// Counts runs and messages, so that each has a number of its own.
    count: u64,
    bytes: usize,
}

fn name(broker: usize) -> BrokerName {
    format!("b{broker}").parse().unwrap()
}

fn number(name: &str) -> usize {
    name[1..].parse().unwrap()
}

impl World {
    fn empty() -> Self {
        Self {
            now: Instant::now(),
            random: tidings_test_seed::seeded_rng(),
            brokers: Vec::new(),
            told: Vec::new(),
            frozen: BTreeSet::new(),
            cuts: BTreeSet::new(),
            loss: 0.0,
            flying: BTreeMap::new(),
            count: 0,
            bytes: 0,
        }
    }

    /// A network in which all have joined through the first, and which has come to rest.
    fn new(size: usize) -> Self {
        let mut world = Self::empty();
        (0..size).for_each(|broker| world.start(broker, Some(0)));
        world.until(SECOND * 10, Self::agrees);
        world.pass(SECOND * 4);
        world.told.iter_mut().for_each(Vec::clear);
        world
    }

    fn start(&mut self, broker: usize, join: Option<usize>) {
        self.count += 1;
        let size = self.brokers.len().max(broker + 1);
        self.brokers.resize_with(size, || None);
        self.told.resize_with(size, Vec::new);
        let identity = Identity::new(name(broker), &broker.to_string(), self.count);
        self.brokers[broker] = Some(Overlay::new(identity, 16, self.random.u64(..)));
        self.act(broker, |overlay, now| join.inspect(|other| overlay.join(now, &other.to_string())));
    }

    fn cut(&mut self, a: usize, b: usize) {
        self.cuts.extend([(a, b), (b, a)]);
    }

    fn overlay(&self, broker: usize) -> &Overlay {
        self.brokers[broker].as_ref().unwrap()
    }

    fn running(&self) -> Vec<usize> {
        (0..self.brokers.len()).filter(|n| self.brokers[*n].is_some() && !self.frozen.contains(n)).collect()
    }

    /// Whether each running broker's ring has exactly the running brokers.
    fn agrees(&self) -> bool {
        let ring = Ring::new(self.running().into_iter().map(name), 16);
        self.running().into_iter().all(|broker| **self.overlay(broker).ring() == ring)
    }

    fn reaches(&self, from: usize, to: usize) -> bool {
        self.brokers.get(to).is_some_and(Option::is_some)
            && !self.frozen.contains(&to)
            && !self.cuts.contains(&(from, to))
    }

    fn act<T>(&mut self, broker: usize, input: impl FnOnce(&mut Overlay, Instant) -> T) -> T {
        let result = input(self.brokers[broker].as_mut().unwrap(), self.now);
        self.carry_out(broker);
        result
    }

    fn carry_out(&mut self, broker: usize) {
        while let Some(output) = self.brokers[broker].as_mut().unwrap().poll() {
            match output {
                Output::Send { to, message, payload } => {
                    let head = serde_json::to_string(&message).unwrap();
                    self.count += 1;
                    self.bytes += head.len() + payload.len();
                    let arrival = self.now + Duration::from_micros(self.random.u64(200..20_000));
                    self.flying.insert((arrival, self.count), (broker, number(&to), head, payload));
                }
                Output::Contact(url) => {
                    let other = url.parse().unwrap();
                    if self.reaches(broker, other) {
                        let (own, peer) =
                            (self.overlay(broker).identity().clone(), self.overlay(other).identity().clone());
                        self.act(other, |overlay, now| overlay.link_up(now, &own));
                        self.act(broker, |overlay, now| overlay.link_up(now, &peer));
                        self.act(broker, |overlay, now| overlay.contacted(now, &url, &peer));
                    }
                }
                output => self.told[broker].push(output),
            }
        }
    }

    /// Does the next thing that is due by `end`, and gives whether there was one.
    fn step(&mut self, end: Instant) -> bool {
        let ticks = self.running().into_iter().filter_map(|n| Some((self.overlay(n).next_deadline()?, Some(n))));
        let arrival = self.flying.first_key_value().map(|((at, _), _)| (*at, None));
        let Some((at, ticker)) = ticks.chain(arrival).min().filter(|(at, _)| *at <= end) else {
            self.now = end;
            return false;
        };
        self.now = self.now.max(at);
        if let Some(broker) = ticker {
            self.act(broker, Overlay::tick);
            return true;
        }
        let (_, (from, to, head, payload)) = self.flying.pop_first().unwrap();
        if self.reaches(from, to) && self.random.f64() >= self.loss {
            self.act(to, |overlay, now| {
                overlay.receive(now, &name(from), serde_json::from_str(&head).unwrap(), payload)
            });
        } else if !self.reaches(from, to) && self.brokers[from].is_some() {
            self.act(from, |overlay, now| overlay.link_down(now, &name(to)));
        }
        true
    }

    fn pass(&mut self, time: Duration) {
        let end = self.now + time;
        while self.step(end) {}
    }

    #[track_caller]
    fn until(&mut self, limit: Duration, holds: impl Fn(&Self) -> bool) {
        let end = self.now + limit;
        while !holds(self) {
            assert!(self.now < end, "it does not hold after {limit:?}");
            self.pass(Duration::from_millis(10));
        }
    }

    /// Runs until `broker` is told something that `pick` takes.
    #[track_caller]
    fn outcome<T>(&mut self, broker: usize, pick: impl Fn(&Output) -> Option<T>) -> T {
        let end = self.now + SECOND * 10;
        loop {
            if let Some(picked) = self.told[broker].iter().rev().find_map(&pick) {
                return picked;
            }
            assert!(self.step(end), "b{broker} is never told");
        }
    }
}
