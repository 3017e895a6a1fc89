//! Brokers, links, sources and subscribers, and the queue of what happens to them next.

use std::{
    collections::{BTreeMap, HashMap},
    fmt,
    hash::{DefaultHasher, Hash},
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::{Bytes, BytesMut};
use fastrand::Rng;
use tidings_routing::{
    BrokerName,
    listing::Holding,
    overlay::{Identity, Message},
    router::Reach,
    select,
};

use crate::{
    broker::{Disk, Effect, Process},
    checker::{Facts, Subscriber},
    clock::{Clock, millis},
    links::{self, Links, pair},
    log::{self, Batch, Log, Stretch},
    republisher::FIRST_ID,
    source::Source,
};

const FAILURES: [&str; 6] = ["crash", "leave", "freeze", "partition", "cut", "bad weather"];

pub(crate) struct World {
    pub rng: Rng,
    pub clock: Clock,
    pub brokers: Vec<Broker>,
    pub links: Links,
    pub sources: Vec<Source>,
    /// A subscriber's place here is its id.
    pub subscribers: Vec<Subscriber>,
    /// How often each notable thing has happened.
    pub tally: BTreeMap<&'static str, u64>,
    /// Of every frame and its time.
    pub digest: DefaultHasher,
    /// Whether to print all that happens.
    pub traced: bool,
    fanout: u32,
    places: HashMap<BrokerName, usize>,
    /// By time, then by order of arrival.
    queue: BTreeMap<(Instant, u64), Happening>,
    queued: u64,
}

pub(crate) struct Broker {
    pub name: BrokerName,
    pub disk: Disk,
    pub process: Option<Process>,
    pub frozen_until: Instant,
    alarm: Option<Instant>,
}

/// It concerns one run of one broker.
struct Happening {
    broker: usize,
    run: u64,
    input: Input,
}

enum Input {
    Alarm,
    Frame(usize, BytesMut),
    LinkUp(Identity),
    LinkDown(usize),
    Contacted(Arc<str>, Identity),
}

impl World {
    /// No broker has started yet. A broker's URL is its name.
    pub(crate) fn new(mut rng: Rng, brokers: usize, fanout: u32) -> Self {
        let (clock, salt) = (Clock::new(), rng.u16(..));
        let broker = |place| Broker {
            name: format!("b{place}-{salt:04x}").parse().unwrap(),
            disk: Disk::default(),
            process: None,
            frozen_until: clock.now,
            alarm: None,
        };
        let brokers: Vec<_> = (0..brokers).map(broker).collect();
        let places = brokers.iter().enumerate().map(|(place, broker)| (broker.name.clone(), place)).collect();
        let (links, sources, subscribers, tally, digest, queue) = Default::default();
        Self {
            rng,
            clock,
            brokers,
            links,
            sources,
            subscribers,
            tally,
            digest,
            traced: false,
            fanout,
            places,
            queue,
            queued: 0,
        }
    }

    pub(crate) fn place(&self, broker: &BrokerName) -> usize {
        self.places[broker]
    }

    pub(crate) fn note(&mut self, what: &'static str, detail: impl fmt::Debug) {
        *self.tally.entry(what).or_default() += 1;
        self.trace(format_args!("{what}: {detail:?}"));
    }

    fn trace(&self, line: fmt::Arguments<'_>) {
        if self.traced {
            println!("{:9.4} {line}", self.clock.elapsed().as_secs_f64());
        }
    }

    /// Whether a broker is running and not frozen.
    pub(crate) fn is_awake(&self, broker: usize) -> bool {
        self.brokers[broker].process.is_some() && self.brokers[broker].frozen_until <= self.clock.now
    }

    /// Starts a broker, as a network of one.
    pub(crate) fn start(&mut self, place: usize) -> Identity {
        let broker = &mut self.brokers[place];
        broker.disk.runs += 1;
        let identity = Identity::new(broker.name.clone(), &broker.name, broker.disk.runs);
        let mut process = Process::new(identity.clone(), self.fanout, self.rng.u64(..), self.clock.now);
        process.register(&broker.disk, self.clock.now, &mut Vec::new());
        broker.disk.republishers.iter().for_each(|(id, kept)| process.start_pump(*id, kept, self.clock));
        (broker.process, broker.frozen_until, broker.alarm) = (Some(process), self.clock.now, None);
        identity
    }

    pub(crate) fn kill(&mut self, place: usize) {
        self.brokers[place].process = None;
        for other in 0..self.brokers.len() {
            if self.links.open.remove(&pair(place, other)) {
                self.schedule(other, self.clock.now + millis(1), Input::LinkDown(place));
            }
        }
        self.subscribers.iter_mut().filter(|one| one.broker == Some(place)).for_each(|one| one.broker = None);
    }

    /// Gives a running broker an input, and carries out all that follows.
    pub(crate) fn drive(&mut self, place: usize, input: impl FnOnce(&mut Process, Instant)) {
        let Broker { disk, process: Some(process), alarm, .. } = &mut self.brokers[place] else { return };
        let mut effects = Vec::new();
        input(process, self.clock.now);
        let next = process.work(disk, self.clock, &mut effects);
        if let Some(next) = next.filter(|next| alarm.is_none_or(|alarm| *next < alarm)) {
            // Time passes even for a broker that is always due.
            let next = next.max(self.clock.now + Duration::from_micros(10));
            *alarm = Some(next);
            self.schedule(place, next, Input::Alarm);
        }
        self.carry_out(place, effects);
    }

    /// Lets time pass.
    pub(crate) fn pass(&mut self, span: Duration) {
        let end = self.clock.now + span;
        while let Some(next) = self.queue.first_entry().filter(|next| next.key().0 <= end) {
            let ((time, _), Happening { broker: place, run, input }) = next.remove_entry();
            self.clock.now = time;
            let broker = &self.brokers[place];
            match input {
                _ if broker.disk.runs != run => {}
                Input::Alarm if broker.alarm != Some(time) => {}
                input if broker.frozen_until > time => {
                    // It goes behind whatever else has been waiting, so order is kept.
                    let thaw = broker.frozen_until;
                    self.brokers[place].alarm = Some(thaw);
                    self.schedule(place, thaw, Input::Alarm);
                    self.schedule(place, thaw, input);
                }
                input => self.happen(place, input),
            }
        }
        self.clock.now = end;
    }

    /// Has a source send its home up to so many events from its outbox, if the home takes any.
    pub(crate) fn feed(&mut self, source: usize, most: u64) {
        let place = self.sources[source].home;
        if !self.is_awake(place) {
            return;
        }
        self.claim(source);
        let (source, Broker { disk, process, .. }) = (&mut self.sources[source], &mut self.brokers[place]);
        let stretch = disk.logs.get_mut(&source.name).unwrap().current();
        let (name, history, time) = (source.name.clone(), source.current_mut(), self.clock.time_of_day());
        let (after, upto) = (stretch.tip.sequence, history.end().min(stretch.tip.sequence + most));
        if after == upto || !process.as_ref().unwrap().registering.is_empty() {
            return;
        }
        let mut records = Vec::new();
        (after + 1..=upto).for_each(|sequence| history.event(sequence).encode(sequence, &mut records));
        history.appended.resize((upto.max(history.head()) - history.start()) as usize, time);
        let (records, tip) = (Bytes::from(records), log::tip(upto, time));
        stretch.batches.push(Batch { after, tip, records: Some(records.clone()) });
        stretch.tip = tip;
        let batch = Reach { source: name, incarnation: history.incarnation, tip, short: None };
        let versions = select::versions(&records, |id| disk.versions.get(&id).cloned().ok_or(id)).unwrap();
        self.trace(format_args!("{place} appends {batch:?}"));
        self.drive(place, |process, _| process.router.append(&process.home(), batch, &versions, &records));
    }

    /// Whether a source's home has all that the source has numbered.
    pub(crate) fn is_drained(&self, source: &Source) -> bool {
        self.brokers[source.home].disk.logs.get(&source.name).is_some_and(|log| {
            let (stretch, history) = (log.line.last().unwrap(), source.current());
            log.holding.epoch == source.epoch
                && (stretch.incarnation, stretch.tip.sequence) == (history.incarnation, history.end())
        })
    }

    /// Readies the home's log for what the source sends next.
    fn claim(&mut self, source: usize) {
        if self.prepare_log(source) {
            self.register(self.sources[source].home);
        }
    }

    /// The same without telling the directory. Gives whether anything changed.
    pub(crate) fn prepare_log(&mut self, source: usize) -> bool {
        let (source, time) = (&self.sources[source], self.clock.time_of_day());
        let (place, history) = (source.home, source.current());
        let Broker { disk, process, .. } = &mut self.brokers[place];
        let mut interrupt = || process.iter_mut().for_each(|process| process.router.interrupt(&process.home()));
        let predicates = source.predicate().map(|predicate| vec![predicate]);
        let holding = Holding { source: source.name.clone(), kind: source.kind, epoch: source.epoch, predicates };
        let stretch = || Stretch::new(history.incarnation, history.parent, source.resume, time);
        let new = || Log { holding: holding.clone(), shapes: Vec::new(), line: vec![stretch()] };
        let log = disk.logs.entry(source.name.clone()).or_insert_with(new);
        if log.current().incarnation != history.incarnation {
            log.line.push(stretch());
            interrupt();
        } else if log.current().tip.sequence < source.resume {
            log.current().tip = log::tip(source.resume, time);
            interrupt();
        } else if (&log.holding, &log.shapes) == (&holding, &source.offered) {
            return false;
        }
        (log.holding, log.shapes) = (holding, source.offered.clone());
        disk.versions.extend(source.offered.iter().map(|shape| (shape.version().version(), shape.version().clone())));
        true
    }

    /// Has a running broker bring the directory up to date with its disk.
    pub(crate) fn register(&mut self, place: usize) {
        let Broker { disk, process: Some(process), .. } = &mut self.brokers[place] else { return };
        let mut effects = Vec::new();
        process.register(disk, self.clock.now, &mut effects);
        self.carry_out(place, effects);
        self.drive(place, |_, _| {});
    }

    fn happen(&mut self, place: usize, input: Input) {
        match input {
            Input::Alarm => {
                self.brokers[place].alarm = None;
                self.drive(place, |_, _| {});
            }
            Input::Frame(from, bytes) => {
                let (name, frame) = (self.brokers[from].name.clone(), links::decode(bytes));
                self.trace(format_args!("{from} -> {place} {:?}", frame.message));
                self.drive(place, |process, now| process.overlay.receive(now, &name, frame.message, frame.payload));
            }
            Input::LinkUp(peer) => self.drive(place, |process, now| process.overlay.link_up(now, &peer)),
            Input::LinkDown(peer) => {
                let name = self.brokers[peer].name.clone();
                self.drive(place, |process, now| process.overlay.link_down(now, &name));
            }
            Input::Contacted(url, peer) => {
                self.drive(place, |process, now| process.overlay.contacted(now, &url, &peer))
            }
        }
    }

    fn carry_out(&mut self, place: usize, effects: Vec<Effect>) {
        for effect in effects {
            match effect {
                Effect::Send(to, message, payload) => self.send(place, self.place(&to), message, payload),
                Effect::Contact(url) => {
                    let other = self.place(&url.parse().unwrap());
                    if self.is_awake(other) && self.connect(place, other) {
                        let input = Input::Contacted(url, self.identity(other));
                        self.schedule(place, self.clock.now + millis(1), input);
                    }
                }
                Effect::Subscriber(id, told) if id >= FIRST_ID => {
                    self.trace(format_args!("republisher {} at {place}: {told:?}", id - FIRST_ID));
                }
                Effect::Subscriber(id, told) => {
                    self.trace(format_args!("subscriber {id} at {place}: {told:?}"));
                    let (now, shaken) =
                        (self.clock.time_of_day(), FAILURES.iter().any(|one| self.tally.contains_key(one)));
                    let facts = Facts { sources: &self.sources, brokers: &self.brokers, now, shaken };
                    *self.tally.entry(self.subscribers[id as usize].hear(told, &facts)).or_default() += 1;
                }
            }
        }
    }

    fn send(&mut self, from: usize, to: usize, message: Message, payload: Bytes) {
        let bytes = self.links.encode((from, to), message, payload);
        (self.clock.elapsed(), from, to, &bytes[..8]).hash(&mut self.digest);
        if !self.connect(from, to) {
            let noticed = self.links.cuts.get(&pair(from, to)).copied().unwrap_or(millis(1));
            self.schedule(from, self.clock.now + noticed, Input::LinkDown(to));
        } else if let Some(time) = self.links.arrival((from, to), self.clock.now, &mut self.rng) {
            self.schedule(to, time, Input::Frame(from, bytes));
        }
    }

    /// Opens the link between two brokers if it is not open. False if it cannot be.
    fn connect(&mut self, from: usize, to: usize) -> bool {
        let link = pair(from, to);
        if self.brokers[to].process.is_none() || self.links.cuts.contains_key(&link) {
            self.links.open.remove(&link);
            return false;
        }
        if self.links.open.insert(link) {
            self.schedule(from, self.clock.now, Input::LinkUp(self.identity(to)));
            self.schedule(to, self.clock.now, Input::LinkUp(self.identity(from)));
        }
        true
    }

    fn identity(&self, place: usize) -> Identity {
        self.brokers[place].process.as_ref().unwrap().overlay.identity().clone()
    }

    fn schedule(&mut self, broker: usize, time: Instant, input: Input) {
        self.queued += 1;
        self.queue.insert((time, self.queued), Happening { broker, run: self.brokers[broker].disk.runs, input });
    }
}
