//! Copies and restores of a database.

use futures_util::StreamExt;
use tidings_client::{Message, Messages, Notice};
use tidings_tests::{Adapter, Broker, Database, Signal, connect, in_time, rows};

use super::{Row, ids, kill, next, subscribe, until, until_acknowledged, watch, watched};

/// Drains one event, then copies the database within its server. Gives the copy's URL.
async fn copy_after_one_event(database: &Database, broker: &Broker) -> String {
    let mut adapter = Adapter::start(database, broker);
    database.execute("INSERT INTO t VALUES (1)").await;
    until_acknowledged(database, 1).await;
    adapter.process().signal(Signal::SIGTERM);
    adapter.process().finish().success();
    let (name, owner) = (database.name(), database.owner());
    let copy = format!("CREATE DATABASE {name}_copy TEMPLATE {name} OWNER {owner}");
    rows(&database.connect_as_superuser().await, &copy).await;
    database.server().url(owner, &format!("{name}_copy"))
}

/// The next events as `sequence:id`, and the forks between them as `fork after sequence`.
async fn story(messages: &mut Messages<Row>, count: usize) -> Vec<String> {
    let mut told = Vec::new();
    while told.len() < count {
        match in_time("a message arrives", messages.next()).await.unwrap().unwrap() {
            Message::Event(event) => told.push(format!("{}:{}", event.position.sequence, event.data.id)),
            Message::Notice(Notice::Fork { parent, .. }) => {
                told.push(format!("fork after {}", parent.unwrap().sequence))
            }
            Message::Notice(Notice::Ready | Notice::Cursor) => {}
            Message::Notice(other) => panic!("{other}"),
        }
    }
    told
}

#[tokio::test]
async fn a_copy_that_gave_the_same_number_to_another_event_forks() {
    let (database, broker) = (watched().await, Broker::start());
    let copy_url = copy_after_one_event(&database, &broker).await;
    let mut messages = subscribe(&broker, "t").await.with_notices();
    let mut original = Adapter::start(&database, &broker);
    database.execute("INSERT INTO t VALUES (2)").await;
    assert_eq!(story(&mut messages, 2).await, ["1:1", "2:2"]);
    original.kill();

    // Only the mark tells the copy's event 2 from the one that the broker has.
    let copy = connect(&copy_url).await.unwrap();
    rows(&copy, "INSERT INTO t VALUES (20)").await;
    assert_eq!(rows(&copy, "SELECT first FROM tidings._next_tick(1, NULL, '0')").await, ["2"]);
    let _adapter = Adapter::start_with(&copy_url, &broker.url(), &[]);
    assert_eq!(story(&mut messages, 2).await, ["fork after 1", "2:20"]);
}

#[tokio::test]
async fn a_copy_beside_its_original_is_refused_until_it_is_renamed() {
    let (database, broker) = (watched().await, Broker::start());
    let copy_url = copy_after_one_event(&database, &broker).await;
    let mut original = Adapter::start(&database, &broker);
    original.process().wait_for_stderr("draining source");
    let copy = connect(&copy_url).await.unwrap();
    rows(&copy, "INSERT INTO t VALUES (20)").await;

    let mut adapter = Adapter::start_with(&copy_url, &broker.url(), &[]);
    adapter.process().finish().exits_with(1).says("SELECT tidings.set_source(");
    let mut events = subscribe::<Row>(&broker, "t").await;
    assert_eq!(ids(&mut events, 1).await, [1]);
    rows(&copy, "SELECT tidings.set_source('staging')").await;
    adapter.restart();
    let event = next(&mut events).await;
    assert_eq!((&*event.source, event.data.id), ("staging", 20));
}

#[tokio::test]
async fn a_running_adapter_follows_a_new_source_name() {
    let (database, broker) = (watched().await, Broker::start());
    let _adapter = Adapter::start(&database, &broker);
    let mut events = subscribe::<Row>(&broker, "t").await;
    database.execute("INSERT INTO t VALUES (1)").await;
    assert_eq!(next(&mut events).await.source, database.name());
    until_acknowledged(&database, 1).await;

    assert!(database.error("SELECT tidings.set_source('')").await.message().contains("cannot name a source"));
    database.execute("SELECT tidings.set_source('o''shop'); INSERT INTO t VALUES (2)").await;
    let event = next(&mut events).await;
    assert_eq!((&*event.source, event.data.id), ("o'shop", 2));
}

#[tokio::test]
async fn a_dump_restored_into_a_younger_cluster_delivers_its_pending_and_new_events() {
    let (database, broker) = (watch(Database::private().await).await, Broker::start());
    let burn = "DO $$ BEGIN FOR i IN 1..3000 LOOP PERFORM pg_current_xact_id(); COMMIT; END LOOP; END $$";
    database.execute(burn).await;
    let mut adapter = Adapter::start(&database, &broker);
    let mut messages = subscribe(&broker, "t").await.with_notices();
    database.execute("INSERT INTO t VALUES (1)").await;
    until_acknowledged(&database, 1).await;
    kill(&mut adapter, &database).await;
    database.execute("INSERT INTO t VALUES (2)").await;

    let restored = Database::private().await;
    restored.psql(&database.client("pg_dump").run().success().stdout).run().success();
    restored.execute("INSERT INTO t VALUES (3)").await;
    let _adapter = Adapter::start_with(&restored.url(), &broker.url(), &["--grace", "0s"]);
    assert_eq!(story(&mut messages, 3).await, ["1:1", "2:2", "3:3"]);
    restored.execute("INSERT INTO t VALUES (4)").await;
    assert_eq!(story(&mut messages, 1).await, ["4:4"]);
    until(&restored, "SELECT count(*) FROM tidings._ring", "0").await;
}
