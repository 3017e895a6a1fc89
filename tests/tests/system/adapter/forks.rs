//! Copies of a database, and the names of sources.

use tidings_tests::{Adapter, Broker, Database, Signal, connect, rows, tidings};

use super::{Row, ids, next, story, subscribe, until_acknowledged, watch, watched};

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

#[tokio::test]
async fn a_copy_that_replaces_its_original_and_gave_the_same_number_to_another_event_forks() {
    let (database, broker) = (watched().await, Broker::start());
    let copy_url = copy_after_one_event(&database, &broker).await;
    let mut messages = subscribe(&broker, "t").await.with_notices();
    let mut original = Adapter::start(&database, &broker);
    database.execute("INSERT INTO t VALUES (2)").await;
    assert_eq!(story(&mut messages, 2).await, ["1:1", "2:2"]);
    original.kill();
    database.server().sql("postgres", &format!("DROP DATABASE {} WITH (FORCE)", database.name())).unwrap();

    // Only the mark tells the copy's event 2 from the one that the broker has.
    let copy = connect(&copy_url).await.unwrap();
    rows(&copy, "INSERT INTO t VALUES (20)").await;
    assert_eq!(rows(&copy, "SELECT first FROM tidings._next_tick(1, NULL, '0')").await, ["2"]);
    let _adapter = Adapter::start_with(&copy_url, &broker.url(), &[]);
    assert_eq!(story(&mut messages, 2).await, ["fork after 1", "2:20"]);
}

#[tokio::test]
async fn a_copy_in_the_same_cluster_is_refused_until_it_is_renamed_though_the_originals_adapter_is_down() {
    let (database, broker) = (watched().await, Broker::start());
    let copy_url = copy_after_one_event(&database, &broker).await;
    let copy = connect(&copy_url).await.unwrap();
    rows(&copy, "INSERT INTO t VALUES (20)").await;

    let mut adapter = Adapter::start_with(&copy_url, &broker.url(), &[]);
    adapter.process().finish().exits_with(1).says("SELECT tidings.set_source(");
    assert!(tidings(&["doctor", "--database", &copy_url]).run().stdout.contains("[copy]"));
    let _original = Adapter::start(&database, &broker);
    database.execute("INSERT INTO t VALUES (2)").await;
    let mut events = subscribe::<Row>(&broker, "t").await;
    assert_eq!(ids(&mut events, 2).await, [1, 2]);

    rows(&copy, "SELECT tidings.set_source('staging')").await;
    adapter.restart();
    let event = next(&mut events).await;
    assert_eq!((&*event.source, event.data.id), ("staging", 20));
}

#[tokio::test]
async fn a_copy_in_another_cluster_is_refused_while_the_originals_adapter_runs() {
    let (mut database, broker) = (watch(Database::private().await).await, Broker::start());
    let copy = database.server_mut().disk_copy().unwrap();
    let copy = database.on(copy);
    database.server_mut().start().unwrap();
    let mut original = Adapter::start(&database, &broker);
    original.process().wait_for_stderr("draining source");
    copy.execute("INSERT INTO t VALUES (20)").await;

    Adapter::start(&copy, &broker).process().finish().exits_with(1).says("SELECT tidings.set_source(");

    database.execute("INSERT INTO t VALUES (1)").await;
    assert_eq!(story(&mut subscribe(&broker, "t").await.with_notices(), 1).await, ["1:1"]);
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
