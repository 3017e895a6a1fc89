//! A database's types at the broker.

use serde_json::{Value, json};
use tidings_client::Client;
use tidings_tests::{Adapter, Broker, eventually};

use super::{client, ids, next, subscribe, watched};

async fn until_advertised(client: &Client, expected: &[&str]) {
    let advertised =
        async || client.types().await.unwrap().iter().map(|t| t.event_type.name()).eq(expected.iter().copied());
    eventually(&format!("the types are {expected:?}"), advertised).await;
}

#[tokio::test]
async fn a_type_is_advertised_while_it_exists() {
    let (database, broker) = (watched().await, Broker::start());
    let (mut adapter, client) = (Adapter::start(&database, &broker), client(&broker).await);
    until_advertised(&client, &["t"]).await;

    database.execute("INSERT INTO tidings.notification_types (name, attributes) VALUES ('Quiet', 'n int')").await;
    until_advertised(&client, &["Quiet", "t"]).await;
    database.execute("DELETE FROM tidings.notification_types WHERE name = 'Quiet'").await;
    until_advertised(&client, &["t"]).await;

    adapter.kill();
    database.execute("SELECT tidings.unwatch('t')").await;
    adapter.restart();
    until_advertised(&client, &[]).await;
}

#[tokio::test]
async fn the_adapter_hears_of_an_advertisement_that_is_put_right_by_itself() {
    let (database, broker) = (watched().await, Broker::start());
    let (_adapter, client) = (Adapter::start(&database, &broker), client(&broker).await);
    database.execute("INSERT INTO tidings.notification_types (name, attributes) VALUES ('Quiet', 'n int')").await;
    until_advertised(&client, &["Quiet", "t"]).await;

    database.execute("ALTER TABLE tidings.notification_types DISABLE TRIGGER USER").await;
    database.execute("DELETE FROM tidings.notification_types WHERE name = 'Quiet'").await;
    database.execute("SELECT tidings._advertise('Quiet')").await;
    until_advertised(&client, &["t"]).await;
}

#[tokio::test]
async fn pending_events_keep_the_version_that_they_were_written_with() {
    let (database, broker) = (watched().await, Broker::start());
    database.execute("INSERT INTO t VALUES (1, 'a')").await;
    database.execute("ALTER TABLE t ADD size int; SELECT tidings.watch('t'); INSERT INTO t VALUES (2, 'b', 3)").await;

    let _adapter = Adapter::start(&database, &broker);
    let mut events = subscribe::<Value>(&broker, "t").await;
    let (old, new) = (next(&mut events).await, next(&mut events).await);
    assert_eq!(old.data, json!({"id": 1, "note": "a", "_op": "insert"}));
    assert_eq!(new.data, json!({"id": 2, "note": "b", "size": 3, "_op": "insert"}));
    assert_eq!([old.event_type().attributes().len(), new.event_type().attributes().len()], [3, 4]);
    assert_eq!(client(&broker).await.types().await.unwrap()[0].event_type, *new.event_type());
}

#[tokio::test]
async fn a_type_that_lives_for_one_transaction_still_delivers_its_events() {
    let (database, broker) = (watched().await, Broker::start());
    let _adapter = Adapter::start(&database, &broker);
    until_advertised(&client(&broker).await, &["t"]).await;
    let mut events = subscribe(&broker, "u").await;
    database.execute("CREATE TABLE u (LIKE t INCLUDING ALL)").await;
    database.execute("SELECT tidings.watch('u'); INSERT INTO u VALUES (7); SELECT tidings.unwatch('u')").await;
    assert_eq!(ids(&mut events, 1).await, [7]);
}

#[tokio::test]
async fn a_truncate_arrives_although_its_key_is_null() {
    let (database, broker) = (watched().await, Broker::start());
    database.execute("TRUNCATE t").await;

    let _adapter = Adapter::start(&database, &broker);

    let event = next(&mut subscribe::<Value>(&broker, "t").await).await;
    assert_eq!(event.data, json!({"id": null, "note": null, "_op": "truncate"}));
}
