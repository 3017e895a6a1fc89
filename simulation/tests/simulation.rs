//! The routing core keeps its promises under seeded faults.

use std::{
    collections::BTreeMap,
    panic::catch_unwind,
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering},
    },
    thread,
};

use tidings_simulation::{Routing, Workload, measure, run, run_republishers};
use tidings_test_seed::setting;

/// A usual run always takes the same seeds, so that a failure points at the change under test.
const SEEDS: u64 = 200;

/// What must have happened in some run, lest a change to the scenario leave it untested.
const COVERED: &str = "join,restart,crash,leave,freeze,partition,cut,bad weather,moved database,restored database,\
    retention,widened type,retyped attribute,slow subscriber,overflow,moved subscriber,outage,delivery,silence,gap,fork,\
    unavailable,error,end,crossing";

#[test]
fn subscribers_get_exactly_their_events_through_every_fault() {
    if let Some(seed) = setting("TIDINGS_TEST_SEED") {
        return println!("{:#?}", run(seed, true));
    }
    let seeds = setting("TIDINGS_TEST_SEEDS").unwrap_or(SEEDS);
    let (next, failed, tally) = (AtomicU64::new(0), Mutex::new(Vec::new()), Mutex::new(BTreeMap::<_, u64>::new()));
    let work = || {
        while let seed = next.fetch_add(1, Ordering::Relaxed)
            && seed < seeds
            // A long run goes on, to find every kind of failure at once.
 && (seeds > SEEDS || failed.lock().unwrap().is_empty())
        {
            match catch_unwind(|| run(seed, false)) {
                Ok(summary) => {
                    let mut tally = tally.lock().unwrap();
                    summary.tally.into_iter().for_each(|(what, count)| *tally.entry(what).or_default() += count);
                }
                Err(cause) => {
                    println!(
                        "TIDINGS_TEST_SEED={seed} fails: {}",
                        cause.downcast_ref::<String>().map_or("", |why| why)
                    );
                    failed.lock().unwrap().push(seed);
                }
            }
        }
    };
    thread::scope(|scope| {
        (0..thread::available_parallelism().map_or(1, usize::from)).for_each(|_| drop(scope.spawn(work)))
    });
    let (failed, tally) = (failed.into_inner().unwrap(), tally.into_inner().unwrap());
    println!("{tally:?}");
    assert!(failed.is_empty(), "these seeds fail, and TIDINGS_TEST_SEED replays one: {failed:?}");
    for what in COVERED.split(',').filter(|_| seeds >= SEEDS) {
        assert!(tally.get(what).is_some_and(|count| *count > 0), "no run had any {what}");
    }
}

#[test]
fn republishers_that_come_and_go_carry_a_thousand_sources_without_loss_or_repeat() {
    let tally = run_republishers(setting("TIDINGS_TEST_SEED").unwrap_or(1), 1000, false, false).tally;
    println!("{tally:?}");
    for what in ["removed republisher", "delivery", "carried", "carried twice"] {
        assert!(tally.get(what).is_some_and(|count| *count > 0), "the run had no {what}");
    }
}

#[test]
fn republishers_lose_and_repeat_nothing_when_brokers_links_and_sources_fail() {
    if let Some(seed) = setting("TIDINGS_TEST_SEED") {
        return println!("{:#?}", run_republishers(seed, 8, true, true));
    }
    let seeds = 0..setting("TIDINGS_TEST_SEEDS").unwrap_or(SEEDS) / 20;
    let failed: Vec<_> =
        seeds.filter(|&seed| catch_unwind(|| run_republishers(seed, 8, true, false)).is_err()).collect();
    assert!(failed.is_empty(), "these seeds fail, and TIDINGS_TEST_SEED replays one: {failed:?}");
}

#[test]
fn a_seed_replays_exactly() {
    let runs: Vec<_> = (0..6).map(|seed| run(seed, false)).collect();
    assert!(runs.iter().any(|one| one.digest != runs[0].digest));
    for (seed, first) in (0..).zip(runs) {
        assert_eq!(run(seed, false), first, "seed {seed}");
    }
}

#[test]
fn filters_cost_the_fewest_messages_that_the_routes_allow_and_flooding_one_for_each_broker() {
    let workload = Workload { brokers: 24, fanout: 3, events_per_second: 100, seconds: 1 };
    let filtered = measure(workload, Routing::Content);
    assert!(filtered.least_messages > 0);
    assert_eq!(filtered.traffic.events.messages, filtered.least_messages);
    assert_eq!(measure(workload, Routing::Flooding).traffic.events.messages, 100 * 23);
}

#[test]
fn a_beat_leaves_out_the_sources_that_every_filter_rules_out_by_name() {
    use tidings_model::{EventType, Incarnation, Mark, Timestamp, Tip};
    use tidings_routing::{
        BrokerName, Budget, Ring, Root,
        router::{Body, Item, Message, Output, Reach, Router, Want},
    };

    let told = |attributes: &str, filters: &[&str]| {
        let [home, below] = ["home", "below"].map(|name| name.parse::<BrokerName>().unwrap());
        let (ring, root) = (Ring::new([home.clone(), below.clone()], 16), Root::Home(home.clone()));
        let (mut router, now) = (Router::new(home, ring.into(), Budget::default(), 1), std::time::Instant::now());
        let want = |(id, text): (u64, &&str)| Want { id, type_name: "T".into(), filter: Some(text.to_string()) };
        let body = Body::Change { generation: 1, add: (0..).zip(filters).map(want).collect(), remove: Vec::new() };
        let stored = |name: &str| vec![EventType::parse(name, attributes, &[]).unwrap()];
        router.receive(&below, (Message { home: root.clone(), session: 1, body }, Default::default()), stored, now);
        for source in ["a", "b", "c"] {
            let tip = Tip { sequence: 1, mark: Mark(1), time: Timestamp::EPOCH };
            let reach = Reach { source: source.parse().unwrap(), incarnation: Incarnation(1), tip, short: None };
            router.append(&root, reach, &Default::default(), &Default::default());
        }
        router.tick(now + std::time::Duration::from_secs(2));
        let reaches = std::iter::from_fn(|| router.poll(now)).flat_map(|output| match output {
            Output::Send { message: Message { body: Body::Frame { item: Item::Silence(all), .. }, .. }, .. } => all,
            _ => Vec::new(),
        });
        reaches.map(|reach| reach.source.to_string()).collect::<String>()
    };
    assert_eq!(told("n int", &["_source = 'a'", "n > 1 AND _source = 'c'"]), "ac");
    assert_eq!(told("n int", &["_source = 'a'", "n > 1 OR _source = 'c'"]), "abc");
    assert_eq!(told("_source text", &["_source = 'a'"]), "abc");
}
