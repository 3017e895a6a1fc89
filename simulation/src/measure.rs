//! Counts what a calm network sends, while the checker sees that every subscriber gets its events.

use std::time::Duration;

use fastrand::Rng;
use tidings_model::{SourceKind, Start};
use tidings_routing::router::Entries;

use crate::{
    clock::{millis, seconds},
    events::{Condition, Shape},
    links::Traffic,
    source::Source,
    world::World,
};

/// Each has one source.
const KINDS: [(&str, Shape); 2] = [("Order", Shape::Order), ("Quote", Shape::Quote)];
/// A filter selects one of so many equally common values.
const VALUES: u32 = 100;
/// The time given to subscriptions to become live, which is not counted.
const WARM_UP: Duration = seconds(6);

/// A network with two sources, each of its own type. Every broker has a subscriber to one of the types, in turn.
#[derive(Clone, Copy, Debug)]
pub struct Workload {
    /// How many brokers there are.
    pub brokers: usize,
    /// The base of prefix routing.
    pub fanout: u32,
    /// The rate of both sources together. Each event is a batch of its own.
    pub events_per_second: u32,
    /// How long traffic is counted, on the virtual clock.
    pub seconds: u32,
}

/// What decides where an event goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Routing {
    /// Each subscriber's filter, which selects 1%.
    Content,
    /// Its type: the same subscribers have no filters.
    Type,
    /// Nothing: every broker gets every event, along a spanning tree.
    Flooding,
}

/// What a [`Workload`] came to.
#[derive(Debug)]
pub struct Measurement {
    /// How many events were published.
    pub events: u64,
    /// All that was sent meanwhile.
    pub traffic: Traffic,
    /// The fewest messages that could have carried the events along the routes to those who wanted them.
    pub least_messages: u64,
    /// The length of the route from each broker to each of up to 16 others.
    pub hops: Vec<usize>,
    /// Each broker's tables.
    pub entries: Vec<Entries>,
}

/// Runs a workload. The brokers, the sources and their events are the same for each kind of routing.
///
/// # Panics
/// If a subscriber does not get exactly its events.
pub fn measure(workload: Workload, routing: Routing) -> Measurement {
    let Workload { brokers, fanout, events_per_second, seconds: length } = workload;
    let (mut world, mut rng) = (World::new(Rng::with_seed(1), brokers, fanout), Rng::with_seed(2));
    let members: Vec<_> = (0..brokers).map(|place| world.start(place)).collect();
    for place in 0..brokers {
        let others = members.iter().filter(|member| **member != members[place]).cloned();
        world.drive(place, |process, now| process.overlay.introduce(now, others));
    }
    for (place, (name, shape)) in KINDS.into_iter().enumerate() {
        let (name, home) = (name.to_lowercase(), rng.usize(..brokers));
        world.sources.push(Source::new(&name, SourceKind::Database, vec![shape], 0..VALUES, home));
        world.feed(place, 0);
    }
    world.pass(seconds(1));
    for place in 0..brokers {
        let filter = Condition::Is(rng.u32(..VALUES));
        for (kind, (type_name, _)) in KINDS.into_iter().enumerate() {
            if routing == Routing::Flooding || kind == place % KINDS.len() {
                let condition = if routing == Routing::Content { filter } else { Condition::All };
                let id = world.add_subscriber(type_name, condition, Start::Now, None);
                world.attach(id, place);
            }
        }
    }
    world.pass(WARM_UP);

    world.links.traffic = Traffic::default();
    let events = u64::from(events_per_second * length);
    for source in (0..KINDS.len()).cycle().take(events as usize) {
        world.sources[source].commit(&mut rng, None);
        world.feed(source, 1);
        world.pass(seconds(1) / events_per_second);
    }
    // The last events are counted to the end of their routes.
    world.pass(millis(25));
    assert_eq!(world.laggard(None), None);

    let pairs = (0..brokers).flat_map(|from| (0..brokers.min(16)).map(move |home| (from, home)));
    Measurement {
        events,
        traffic: world.links.traffic,
        least_messages: world.needed_crossings(&[0; KINDS.len()]).len() as u64,
        hops: pairs.filter(|(from, home)| from != home).map(|(from, home)| world.route(from, home).len() - 1).collect(),
        entries: world.brokers.iter().filter_map(|broker| Some(broker.process.as_ref()?.router.entries())).collect(),
    }
}
