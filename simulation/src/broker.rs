//! A simulated broker: the glue between an overlay, a router, followers and a disk.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use tidings_model::{Cursor, EventType, Position, SourceName, Start, Tip, Until};
use tidings_routing::{
    BrokerName, Budget, Root, Step,
    follower::{Action, Follower, Read, Surroundings},
    listing::{Listing, Plan, TypeRecord},
    overlay::{self, Identity, Json, Key, Message, Overlay, Ticket, View},
    planner::{Asker, Republisher},
    router::{self, Reach, Router},
    select::Versions,
};

use crate::{
    clock::{Clock, seconds},
    events::TYPES,
    log::{Interest, Log},
    republisher::{Kept, Pump, TYPE},
};

const READ_TIMEOUT: Duration = seconds(10);

/// What outlasts a crash.
#[derive(Default)]
pub(crate) struct Disk {
    pub logs: BTreeMap<SourceName, Log>,
    pub versions: Versions,
    /// By the id of their subscription.
    pub republishers: BTreeMap<u64, Kept>,
    pub runs: u64,
}

/// What does not.
pub(crate) struct Process {
    pub overlay: Overlay,
    pub router: Router,
    pub subscriptions: BTreeMap<u64, Subscription>,
    /// Nothing is appended until the rendezvous have what it has registered.
    pub registering: BTreeSet<Ticket>,
    pub pumps: BTreeMap<u64, Pump>,
    pub name: BrokerName,
    /// The last listing merged, with its type and the view that it is of.
    merged: Option<(String, View, Arc<Listing>)>,
    records: BTreeMap<&'static str, TypeRecord>,
    /// By type, the latest that it has heard from the directory.
    views: BTreeMap<String, View>,
    lookups: BTreeMap<Ticket, u64>,
    /// Each with its subscription and the follower's ticket.
    reads: BTreeMap<Ticket, (u64, u64)>,
    reaches: Reaches,
    next_tick: Instant,
}

pub(crate) struct Subscription {
    pub follower: Follower,
    /// None until the lookup of its type has ended.
    pub plan: Option<Plan>,
    /// How long the subscriber takes over each step.
    pub pause: Duration,
    interest: Interest,
    /// When to poll it next, which is never before `busy_until`.
    due: Instant,
    busy_until: Instant,
}

/// What a broker does to the world.
pub(crate) enum Effect {
    Send(BrokerName, Message, Bytes),
    Contact(Arc<str>),
    Subscriber(u64, Told),
}

/// What the checker learns of a subscription.
#[derive(Debug)]
pub(crate) enum Told {
    Planned(Plan),
    Asked(SourceName),
    Opened(Cursor),
    Step(Step),
    End,
}

#[derive(Default)]
struct Reaches(BTreeMap<Root, BTreeMap<SourceName, Reach>>);

impl Surroundings for Reaches {
    fn reach(&self, home: &Root, source: &SourceName) -> Option<(Position, Tip)> {
        self.0.get(home)?.get(source).map(|reach| (reach.position(), reach.tip))
    }

    fn newcomer(&self, _: &BrokerName, _: &SourceName) -> Option<(Position, Tip)> {
        None
    }

    fn subscriptions(&self) -> usize {
        1
    }
}

impl Disk {
    fn versions_of(&self, type_name: &str) -> Vec<EventType> {
        self.versions.values().filter(|version| version.is_a(type_name)).cloned().collect()
    }
}

impl Process {
    pub(crate) fn new(identity: Identity, fanout: u32, seed: u64, now: Instant) -> Self {
        let (name, overlay) = (identity.name().clone(), Overlay::new(identity, fanout, seed));
        let router = Router::new(name.clone(), overlay.ring().clone(), Budget::default(), seed);
        let (subscriptions, registering, records, views, lookups, reads, reaches) = Default::default();
        Self {
            overlay,
            router,
            subscriptions,
            registering,
            pumps: BTreeMap::new(),
            merged: None,
            name,
            records,
            views,
            lookups,
            reads,
            reaches,
            next_tick: now,
        }
    }

    /// The live stream of its own logs.
    pub(crate) fn home(&self) -> Root {
        Root::Home(self.name.clone())
    }

    /// Brings the directory up to date with the disk.
    pub(crate) fn register(&mut self, disk: &Disk, now: Instant, effects: &mut Vec<Effect>) {
        for type_name in TYPES {
            let logs = disk.logs.values().filter(|log| log.shapes.iter().any(|shape| shape.is_a(type_name)));
            let holdings: Vec<_> = logs.map(|log| log.holding.clone()).collect();
            let kept = disk.republishers.values().filter(|_| type_name == TYPE);
            let republishers: Vec<_> = kept
                .map(|one| Republisher { name: one.name.clone(), filter: one.condition.text(), ready: one.ready })
                .collect();
            let is_known = !holdings.is_empty() || !republishers.is_empty() || self.records.contains_key(type_name);
            let record = TypeRecord {
                versions: disk.versions_of(type_name),
                advertisements: Vec::new(),
                holdings,
                republishers,
            };
            if is_known && self.records.get(type_name) != Some(&record) {
                self.registering.insert(self.overlay.register(now, key(type_name), Some(Json::of(&record))));
                self.records.insert(type_name, record);
                self.merged = None;
                self.replan(type_name, None, now, effects);
            }
        }
    }

    pub(crate) fn subscribe(&mut self, id: u64, interest: Interest, from: Start, until: Option<Until>, clock: Clock) {
        let (now, type_name) = (clock.now, &interest.type_name);
        if !self.views.contains_key(type_name) {
            self.views.insert(type_name.clone(), View::default());
            self.overlay.watch(now, key(type_name));
        }
        self.lookups.insert(self.overlay.lookup(now, key(type_name), None), id);
        let follower = Follower::new(type_name, from, until, (now, clock.time_of_day()));
        let pause = Duration::ZERO;
        self.subscriptions
            .insert(id, Subscription { follower, plan: None, pause, interest, due: now, busy_until: now });
    }

    pub(crate) fn unsubscribe(&mut self, id: u64) {
        let Some(Subscription { follower, interest, .. }) = self.subscriptions.remove(&id) else { return };
        follower.wanted().for_each(|home| self.router.unwant(id, home));
        if self.subscriptions.values().all(|other| other.interest.type_name != interest.type_name) {
            self.views.remove(&interest.type_name);
            self.overlay.unwatch(&key(&interest.type_name));
        }
    }

    /// Does all that there is to do, and says when there will be more.
    pub(crate) fn work(&mut self, disk: &mut Disk, clock: Clock, effects: &mut Vec<Effect>) -> Option<Instant> {
        let now = clock.now;
        if self.overlay.next_deadline().is_some_and(|deadline| deadline <= now) {
            self.overlay.tick(now);
        }
        if self.next_tick <= now {
            self.router.tick(now);
            self.next_tick = now + router::TICK;
        }
        for turn in 0.. {
            assert!(turn < 100_000, "broker {} is busy for ever", self.name);
            if let Some(output) = self.overlay.poll() {
                self.hear_overlay(output, disk, clock, effects);
            } else if let Some(output) = self.router.poll(now) {
                self.hear_router(output, now);
            } else if let Some((&id, _)) = self.subscriptions.iter().find(|(_, one)| one.is_due(now)) {
                self.follow(id, now, effects);
            } else if !self.begin_storing(clock) {
                break;
            }
        }
        let timers = [self.overlay.next_deadline(), (!self.router.is_idle()).then_some(self.next_tick)];
        self.subscriptions.values().map(Subscription::next).chain(timers).flatten().min()
    }

    fn hear_overlay(&mut self, output: overlay::Output, disk: &mut Disk, clock: Clock, effects: &mut Vec<Effect>) {
        use overlay::Output;
        let now = clock.now;
        match output {
            Output::Send { to, message, payload } => effects.push(Effect::Send(to, message, payload)),
            Output::Contact(url) => effects.push(Effect::Contact(url)),
            Output::Ring(ring) => self.router.set_ring(ring, now),
            Output::Tree { from, message, payload } => {
                self.router.receive(&from, (message, payload), |type_name| disk.versions_of(type_name), now);
            }
            Output::Asked { caller, question, .. } => {
                let (read, interest): (Read, Interest) = question.parse().unwrap();
                let (found, records) = match read.via {
                    Some(_) => self.read_republisher(disk, &read, &interest),
                    None => Some(disk.logs[&read.source].answer(&read, &interest, &disk.versions, clock.time_of_day())),
                }
                .unzip();
                self.overlay.answer(now, caller, Ok((Json::of(&found), records.unwrap_or_default())));
            }
            Output::Answered(call, answer) => {
                let (id, ticket) = self.reads.remove(&call).expect("a call ends once");
                if let Some(subscription) = self.subscriptions.get_mut(&id) {
                    let answer =
                        answer.ok().and_then(|(found, records)| found.parse::<Option<_>>().unwrap().zip(Some(records)));
                    subscription.follower.answer(ticket, answer, now);
                    subscription.due = now;
                }
            }
            Output::Registered(ticket) => assert!(self.registering.remove(&ticket), "a registration ends twice"),
            Output::Found(ticket, view) => {
                let Some(id) = self.lookups.remove(&ticket) else {
                    return self.store((ticket, &view), disk, clock, effects);
                };
                if let Some(subscription) = self.subscriptions.get(&id) {
                    let type_name = subscription.interest.type_name.clone();
                    self.replan(&type_name, Some((id, &view)), now, effects);
                }
            }
            Output::Changed(key, view) => {
                if let Some(known) = self.views.get_mut(&*key.name) {
                    *known = view;
                    self.replan(&key.name, None, now, effects);
                }
            }
            #[allow(unreachable_patterns)]
            _ => {}
        }
    }

    fn hear_router(&mut self, output: router::Output, now: Instant) {
        use router::Output;
        match output {
            Output::Send { to, message, payload } => self.overlay.send_tree(now, &to, message, payload),
            Output::Signal { subscriber, home, signal } => {
                if let Some(subscription) = self.subscriptions.get_mut(&subscriber) {
                    subscription.follower.signal(&home, signal);
                    subscription.due = now;
                }
            }
            Output::Reached(home, reach) => {
                drop(self.reaches.0.entry(home).or_default().insert(reach.source.clone(), reach))
            }
            Output::Forget(home) => drop(self.reaches.0.remove(&home)),
            Output::Learn(_) => {}
        }
    }

    /// Plans a new subscription by the view that it looked up, or else all open ones by that of the watch.
    fn replan(&mut self, type_name: &str, new: Option<(u64, &View)>, now: Instant, effects: &mut Vec<Effect>) {
        let Some(view) = new.map(|(_, view)| view).or(self.views.get(type_name)).cloned() else { return };
        let listing = self.listing(type_name, &view);
        self.pumps.values_mut().for_each(|pump| pump.outdated = true);
        for (&id, subscription) in &mut self.subscriptions {
            let is_open = subscription.plan.is_some() && subscription.interest.type_name == type_name;
            if new.map_or(is_open, |(new, _)| new == id) {
                let asker = Asker { broker: &self.name, republisher: self.pumps.get(&id).map(|pump| &pump.name) };
                let plan = listing.route(subscription.interest.filter().as_ref(), asker);
                subscription.follower.set_plan(&plan, &listing.sources, now);
                effects.push(Effect::Subscriber(id, Told::Planned(plan.clone())));
                (subscription.plan, subscription.due) = (Some(plan), now);
            }
        }
    }

    /// Its own record merged with those in `view`.
    pub(crate) fn listing(&mut self, type_name: &str, view: &View) -> Arc<Listing> {
        if let Some((.., listing)) =
            self.merged.as_ref().filter(|(name, old, _)| name == type_name && old.values == view.values)
        {
            return listing.clone();
        }
        let others: Vec<(_, TypeRecord)> = view.parse().collect();
        let own = self.records.get(type_name).map(|record| (&self.name, record));
        let listing = Listing::merge(others.iter().map(|(broker, record)| (*broker, record)).chain(own));
        self.merged.insert((type_name.into(), view.clone(), Arc::new(listing))).2.clone()
    }

    fn follow(&mut self, id: u64, now: Instant, effects: &mut Vec<Effect>) {
        let Subscription { follower, interest, pause, due, busy_until, .. } = self.subscriptions.get_mut(&id).unwrap();
        let told = match follower.poll(now, &self.reaches) {
            Action::Wait(until) => return *due = until,
            Action::Want(home, token) => {
                return self.router.want(id, &home, token, &interest.type_name, interest.filter().as_ref());
            }
            Action::Unwant(home) => return self.router.unwant(id, &home),
            Action::Ask { ticket, holder, read } => {
                let question = Json::of(&(&read, interest));
                let call = self.overlay.call(now, &holder, "read", question, Bytes::new(), READ_TIMEOUT);
                self.reads.insert(call, (id, ticket));
                Told::Asked(read.source)
            }
            Action::Opened(cursor) => Told::Opened(cursor),
            Action::Step(step) => {
                *busy_until = now + *pause;
                if let Some(pump) = self.pumps.get_mut(&id) {
                    return pump.steps.push(step);
                }
                Told::Step(step)
            }
            Action::End => {
                self.unsubscribe(id);
                Told::End
            }
        };
        effects.push(Effect::Subscriber(id, told));
    }
}

impl Subscription {
    fn next(&self) -> Option<Instant> {
        self.plan.as_ref().map(|_| self.due.max(self.busy_until))
    }

    fn is_due(&self, now: Instant) -> bool {
        self.next().is_some_and(|next| next <= now)
    }
}

pub(crate) fn key(type_name: &str) -> Key {
    Key::new("type", type_name)
}
