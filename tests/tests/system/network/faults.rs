//! Three databases write while five brokers are killed, frozen and cut off. Each subscriber must get just the rows that
//! PostgreSQL selects with its filter.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::StreamExt;
use serde_json::Value;
use tidings_client::Client;
use tidings_tests::{Adapter, Cut, Database, Network, Signal, eventually_blocking, http};
use tokio::task::JoinHandle;

use super::explain::explained;

const BROKERS: usize = 5;
const HOMES: [usize; 3] = [1, 1, 4];
/// Some cover others. All select the row that is written last.
const FILTERS: [&str; 2 * BROKERS] = [
    "amount < 50",
    "amount < 10",
    "region = 'EU'",
    "region = 'EU' AND amount < 30",
    "true",
    "amount % 7 = 0",
    "region IN ('EU', 'US') AND amount NOT BETWEEN 20 AND 80",
    "amount < 5 OR amount > 90",
    "region LIKE 'E%' AND amount < 70",
    "region <> 'US'",
];

#[tokio::test(flavor = "multi_thread")]
async fn every_subscriber_gets_exactly_its_events_through_kills_a_freeze_and_cuts() {
    let mut network = Network::start(BROKERS, &["--fanout", "2"]);
    let load = Load::start(&network).await;
    load.flows("at first", &[]);

    let rendezvous = brokers(&explained(&network[0], "orders")["rendezvous"])[0];
    let route = longest_route(&network);
    let (inner, leaf, home) = (route[route.len() - 2], route[0], route[route.len() - 1]);
    assert!(route.len() > 2 && !HOMES.contains(&inner) && !HOMES.contains(&rendezvous), "{route:?}, {rendezvous}");
    let victims = [("an inner broker", inner), ("a rendezvous", rendezvous), ("a leaf", leaf), ("a home", home)];
    for (part, victim) in victims {
        network[victim].kill();
        network.wait_until_sees((victim + 1) % BROKERS, victim, "down");
        load.flows(&format!("without {part}"), &[victim]);
        network[victim].restart();
        network.wait_until_whole();
        load.flows(&format!("with {part} back"), &[]);
    }
    let sources = explained(&network[0], "orders")["sources"].take();
    assert!(
        sources.as_array().unwrap().iter().any(|source| brokers(&source["earlier_holders"]) == [home]),
        "{sources}"
    );

    let frozen = HOMES[2];
    network[frozen].process().signal(Signal::SIGSTOP);
    load.flows("while a home is frozen", &[frozen]);
    network[frozen].process().signal(Signal::SIGCONT);
    network.wait_until_whole();
    load.flows("once it has woken", &[]);

    for how in [Cut::Reset, Cut::BlackHole] {
        let route = longest_route(&network);
        route.windows(2).for_each(|link| network.cut(link[0], link[1], how));
        load.flows(&format!("with {route:?} cut by {how:?}"), &[]);
        route.windows(2).for_each(|link| network.heal(link[0], link[1]));
        network.wait_until_whole();
    }

    let home = longest_route(&network).pop().unwrap();
    let others = || (0..BROKERS).filter(|other| *other != home);
    others().for_each(|other| network.cut(home, other, Cut::BlackHole));
    others().for_each(|other| network.wait_until_sees(home, other, "down"));
    others().for_each(|other| network.wait_until_sees(other, home, "down"));
    others().for_each(|other| network.heal(home, other));
    load.flows("after a home was cut off", &[]);

    load.finish().await;
}

fn brokers(names: &Value) -> Vec<usize> {
    names.as_array().unwrap().iter().map(|name| Network::number(name.as_str().unwrap())).collect()
}

/// Of all that lead from a broker to a home.
fn longest_route(network: &Network) -> Vec<usize> {
    let plans: Vec<_> = network.brokers().iter().map(|broker| explained(broker, "orders")).collect();
    let sources = plans.iter().flat_map(|plan| plan["sources"].as_array().unwrap());
    sources.map(|source| brokers(&source["route"])).max_by_key(Vec::len).unwrap()
}

/// Every broker's URL, from `first` round.
fn urls_from(network: &Network, first: usize) -> Vec<String> {
    (first..first + BROKERS).map(|broker| network[broker % BROKERS].url()).collect()
}

struct Load {
    writers: Vec<Writer>,
    subscribers: Vec<Subscriber>,
}

impl Load {
    /// Each broker has a subscriber that knows no other, and one that knows all.
    async fn start(network: &Network) -> Self {
        let mut subscribers = Vec::new();
        for (place, filter) in FILTERS.into_iter().enumerate() {
            subscribers.push(Subscriber::start(network, place / 2, place % 2 == 0, filter).await);
        }
        let mut writers = Vec::new();
        for home in HOMES {
            writers.push(Writer::start(network, home).await);
        }
        Self { writers, subscribers }
    }

    /// Waits until rows written from now on arrive from every database, wherever a subscriber has a broker.
    #[track_caller]
    fn flows(&self, when: &str, away: &[usize]) {
        eprintln!("waiting for events {when}");
        let marks: Vec<_> = self.writers.iter().map(|writer| writer.last_id.load(Ordering::SeqCst)).collect();
        for subscriber in self.subscribers.iter().filter(|one| one.only_broker.is_none_or(|own| !away.contains(&own))) {
            for (writer, mark) in self.writers.iter().zip(&marks) {
                subscriber.wait_past(writer.database.name(), *mark);
            }
        }
    }

    async fn finish(mut self) {
        self.writers.iter().for_each(|writer| writer.stop.store(true, Ordering::SeqCst));
        for Writer { database, task, last_id, .. } in &mut self.writers {
            task.await.unwrap();
            let last_id = last_id.load(Ordering::SeqCst);
            database.execute(&format!("INSERT INTO orders VALUES ({last_id} + 1, 0, 'EU')")).await;
            for subscriber in &self.subscribers {
                let (source, filter) = (database.name(), subscriber.filter);
                subscriber.wait_past(source, last_id);
                let got: Vec<_> = subscriber.got.lock().unwrap()[source].iter().map(i64::to_string).collect();
                let selected = database.rows(&format!("SELECT id FROM orders WHERE {filter} ORDER BY id")).await;
                let same = got.iter().zip(&selected).take_while(|(got, selected)| got == selected).count();
                assert_eq!(got.get(same), selected.get(same), "event {same} of {source} for {filter}");
            }
        }
    }
}

/// A database, its adapter, and one connection that inserts rows in the order of their ids.
struct Writer {
    _adapter: Adapter,
    database: Database,
    /// No later row has been written.
    last_id: Arc<AtomicI64>,
    stop: Arc<AtomicBool>,
    task: JoinHandle<()>,
}

impl Writer {
    const TRANSACTION_ROWS: i64 = 5;
    const PACE: Duration = Duration::from_millis(50);

    async fn start(network: &Network, home: usize) -> Self {
        let database = Database::installed().await;
        database.execute("CREATE TABLE orders (id bigint PRIMARY KEY, amount int, region text)").await;
        database.execute("SELECT tidings.watch('orders')").await;
        let adapter = Adapter::start_with(&database.url(), &urls_from(network, home).join(","), &[]);
        let source = network[home].at(&format!("/v1/sources/{}", database.name()));
        eventually_blocking("the source is known", || http::get(&source).send().status == 200);

        let (last_id, stop) = (Arc::new(AtomicI64::new(0)), Arc::new(AtomicBool::new(false)));
        let (connection, written, stopped) = (database.connect().await, last_id.clone(), stop.clone());
        let task = tokio::spawn(async move {
            let insert = "INSERT INTO orders SELECT n, n * 37 % 100, (ARRAY['EU', 'US', 'ES', NULL])[n % 7 % 4 + 1]
                          FROM generate_series($1::bigint + 1, $1::bigint + $2::bigint) n";
            while !stopped.load(Ordering::SeqCst) {
                let before = written.fetch_add(Self::TRANSACTION_ROWS, Ordering::SeqCst);
                connection.execute(insert, &[&before, &Self::TRANSACTION_ROWS]).await.unwrap();
                tokio::time::sleep(Self::PACE).await;
            }
        });
        Self { _adapter: adapter, database, last_id, stop, task }
    }
}

struct Subscriber {
    filter: &'static str,
    only_broker: Option<usize>,
    /// Each source's ids, as they came.
    got: Arc<Mutex<BTreeMap<String, Vec<i64>>>>,
    task: JoinHandle<()>,
}

impl Subscriber {
    async fn start(network: &Network, broker: usize, stays: bool, filter: &'static str) -> Self {
        let urls = urls_from(network, broker).into_iter().take(if stays { 1 } else { BROKERS });
        let subscribe = Client::connect_any(urls).await.unwrap().subscribe("orders").filter(filter).wait(true);
        let mut events = subscribe.open::<Value>().await.unwrap();
        let got = Arc::new(Mutex::new(BTreeMap::<_, Vec<_>>::new()));
        let shared = got.clone();
        let task = tokio::spawn(async move {
            while let Some(event) = events.next().await {
                let event = event.unwrap();
                let id = event.data["id"].as_i64().unwrap();
                shared.lock().unwrap().entry(event.source.to_string()).or_default().push(id);
            }
        });
        Self { filter, only_broker: stays.then_some(broker), got, task }
    }

    #[track_caller]
    fn wait_past(&self, source: &str, id: i64) {
        let Self { filter, only_broker, got, task } = self;
        eventually_blocking(&format!("{filter} (at {only_broker:?}) has a row of {source} after {id}"), || {
            assert!(!task.is_finished(), "the subscription to {filter} has ended");
            got.lock().unwrap().get(source).and_then(|ids| ids.last()).is_some_and(|last| *last > id)
        });
    }
}
