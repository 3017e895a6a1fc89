//! A database that changes home, and its copies at other brokers. It watches `t (id int PRIMARY KEY)`.

use futures_util::StreamExt;
use serde::Deserialize;
use tidings_client::{Client, EventType, Message, Messages, Notice, Start};
use tidings_tests::{Adapter, Broker, Database, Network, Signal, eventually, in_time};

const NO_GRACE: &[&str] = &["--grace", "0s"];

#[derive(Deserialize)]
struct Row {
    id: i32,
}

async fn watching(database: Database) -> Database {
    database.install().await;
    database.execute("CREATE TABLE t (id int PRIMARY KEY); SELECT tidings.watch('t')").await;
    database
}

/// An adapter that is draining to the first of these brokers.
fn adapter(database: &Database, brokers: &[&Broker], args: &[&str]) -> Adapter {
    let urls: Vec<_> = brokers.iter().map(|broker| broker.url()).collect();
    let mut adapter = Adapter::start_with(&database.url(), &urls.join(","), args);
    adapter.process().wait_for_stderr(&format!("to {}", brokers[0].address()));
    adapter
}

fn stop(mut adapter: Adapter) -> String {
    adapter.process().signal(Signal::SIGTERM);
    adapter.process().finish().success().stderr
}

async fn insert(database: &Database, ids: impl IntoIterator<Item = i32>) {
    let statements: String = ids.into_iter().map(|id| format!("BEGIN; INSERT INTO t VALUES ({id}); COMMIT;")).collect();
    database.execute(&statements).await;
}

async fn until(database: &Database, condition: &str) {
    eventually(condition, async || database.rows(&format!("SELECT ({condition})::int")).await == ["1"]).await;
}

async fn until_cleaned(database: &Database) {
    until(database, "NOT EXISTS (TABLE tidings._ring)").await;
}

async fn subscribe(broker: &Broker) -> Messages<Row> {
    let client = Client::connect(&broker.url()).await.unwrap();
    client.subscribe("t").from(Start::Oldest).wait(true).open().await.unwrap().with_notices()
}

/// The next event's `id`, or the next notice that tells of trouble.
async fn next(messages: &mut Messages<Row>) -> String {
    loop {
        return match in_time("a message arrives", messages.next()).await.unwrap().unwrap() {
            Message::Event(event) => event.data.id.to_string(),
            Message::Notice(Notice::Ready | Notice::Cursor) => continue,
            Message::Notice(Notice::Unavailable { .. }) => "unavailable".into(),
            Message::Notice(Notice::Fork { parent, .. }) => format!("fork after {}", parent.unwrap().sequence),
            Message::Notice(other) => panic!("{other}"),
        };
    }
}

/// A source may be called unavailable for the moment in which it has no home, so that is passed over.
async fn assert_next(messages: &mut Messages<Row>, story: impl IntoIterator<Item = impl ToString>) {
    for expected in story {
        let mut told = next(messages).await;
        while told == "unavailable" {
            told = next(messages).await;
        }
        assert_eq!(told, expected.to_string());
    }
}

/// A database and a copy of its disk, both running, made when event 1 had been drained to `broker`.
async fn original_and_copy(broker: &Broker) -> (Database, Database) {
    let mut database = watching(Database::private().await).await;
    let draining = adapter(&database, &[broker], &[]);
    insert(&database, [1]).await;
    until(&database, "SELECT acknowledged = 1 FROM tidings._source").await;
    stop(draining);
    let copy = database.server_mut().disk_copy().unwrap();
    let copy = database.on(copy);
    database.server_mut().start().unwrap();
    (database, copy)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_database_outlives_a_killed_home_and_a_frozen_one_and_returns_to_its_first() {
    let (database, mut network) = (watching(Database::new().await).await, Network::start(3, &[]));
    let draining = adapter(&database, &[&network[0], &network[1]], &[]);
    let mut live = subscribe(&network[2]).await;
    insert(&database, 1..=10).await;
    assert_next(&mut live, 1..=5).await;

    network[0].kill();
    insert(&database, 11..=20).await;
    assert_next(&mut live, 6..=20).await;
    // Only a refill can have given the new home the first events.
    assert_next(&mut subscribe(&network[1]).await, 1..=20).await;

    network[0].restart();
    network[1].process().signal(Signal::SIGSTOP);
    insert(&database, 21..=30).await;
    assert_next(&mut live, 21..=30).await;

    network[1].process().signal(Signal::SIGCONT);
    insert(&database, 31..=40).await;
    assert_next(&mut live, 31..=40).await;
    assert_next(&mut subscribe(&network[1]).await, 1..=40).await;
    let log = stop(draining);
    assert!(!log.contains("incarnation"), "{log}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_hole_that_another_home_fills_is_no_loss() {
    let (database, network) = (watching(Database::new().await).await, Network::start(2, &[]));
    let mut log = String::new();
    for (home, ids) in [(0, [1, 2]), (1, [3, 4]), (0, [5, 6])] {
        let draining = adapter(&database, &[&network[home]], NO_GRACE);
        insert(&database, ids).await;
        until_cleaned(&database).await;
        log = stop(draining);
    }
    assert!(log.contains("events 3 to 4") && !log.contains("gap"), "{log}");
    for home in 0..2 {
        assert_next(&mut subscribe(&network[home]).await, 1..=6).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn what_only_a_dead_home_has_is_unavailable_until_it_returns_and_other_sources_flow() {
    let (moving, other) = (watching(Database::new().await).await, watching(Database::new().await).await);
    let mut network = Network::start(2, &[]);
    let _other = adapter(&other, &[&network[1]], &[]);
    let mut draining = adapter(&moving, &[&network[0], &network[1]], NO_GRACE);
    insert(&moving, [1, 2]).await;
    until_cleaned(&moving).await;

    network[0].kill();
    draining.process().wait_for_stderr(&format!("from event 3 to {}", network[1].address()));
    insert(&moving, [3]).await;
    let mut messages = subscribe(&network[1]).await;
    assert_eq!(next(&mut messages).await, "unavailable");
    insert(&other, [100]).await;
    assert_next(&mut messages, [100]).await;

    network[0].restart();
    assert_next(&mut messages, 1..=3).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_copy_at_another_broker_is_refused_while_the_original_drains() {
    let network = Network::start(2, &[]);
    let (original, copy) = original_and_copy(&network[0]).await;
    let _draining = adapter(&original, &[&network[0]], &[]);
    insert(&copy, [20]).await;

    Adapter::start(&copy, &network[1]).process().finish().exits_with(1).says("SELECT tidings.set_source(");

    insert(&original, [2]).await;
    assert_next(&mut subscribe(&network[1]).await, [1, 2]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restored_database_forks_at_a_broker_that_never_held_it() {
    let network = Network::start(2, &[]);
    let (original, restored) = original_and_copy(&network[0]).await;
    // As if the original's clock had been far ahead: the restored one must learn the epoch from the network.
    original.execute("SELECT tidings._raise_epoch(1::bigint << 60)").await;
    let draining = adapter(&original, &[&network[0]], &[]);
    let mut messages = subscribe(&network[1]).await;
    insert(&original, [2]).await;
    assert_next(&mut messages, [1, 2]).await;
    stop(draining);

    // Only the mark tells this event 2 from the one that the first home has.
    insert(&restored, [20]).await;
    assert_eq!(restored.rows("SELECT first FROM tidings._next_tick(1, NULL, '0')").await, ["2"]);
    let mut draining = adapter(&restored, &[&network[1]], &[]);
    draining.process().wait_for_stderr("goes on after event 1");
    assert_next(&mut messages, ["fork after 1", "20"]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_home_that_wakes_to_a_successor_drops_its_adapter() {
    let mut network = Network::start(3, &[]);
    let (original, promoted) = original_and_copy(&network[0]).await;
    let mut stale = adapter(&original, &[&network[0]], &[]);
    let mut messages = subscribe(&network[2]).await;
    assert_next(&mut messages, [1]).await;

    network[0].process().signal(Signal::SIGSTOP);
    let _draining = adapter(&promoted, &[&network[1]], &[]);
    network[0].process().signal(Signal::SIGCONT);

    stale.process().wait_for_stderr("already has a live adapter");
    insert(&original, [2]).await;
    insert(&promoted, [20]).await;
    assert_next(&mut messages, [20]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_database_cannot_take_the_name_of_a_publisher_or_a_broker_elsewhere() {
    let (database, network) = (watching(Database::new().await).await, Network::start(2, &[]));
    let client = Client::connect(&network[0].url()).await.unwrap();
    client.advertise(EventType::parse("T", "n int", &[]).unwrap()).send().await.unwrap();
    let event = serde_json::json!({"n": 1});
    let publisher = client.publisher("T").source("app").publish(&event).await.unwrap().source;
    let broker = client.publisher("T").publish(&event).await.unwrap().source;

    for (name, owner) in [(publisher, "belongs to publishers"), (broker, "belongs to a broker")] {
        database.execute(&format!("SELECT tidings.set_source('{name}')")).await;
        Adapter::start(&database, &network[1]).process().finish().exits_with(1).says(owner);
    }
}

#[tokio::test]
async fn the_epoch_rises_though_a_restore_puts_it_back() {
    let database = Database::installed().await;
    let raise = "SELECT tidings._raise_epoch(0)";
    let lost: u64 = database.rows(&format!("BEGIN; {raise}; {raise}; ROLLBACK")).await[1].parse().unwrap();
    assert!(database.rows(raise).await[0].parse::<u64>().unwrap() > lost);
}
