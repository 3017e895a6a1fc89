//! `mode=state`.

use futures_util::StreamExt;
use serde::Deserialize;
use tidings_client::{Batch, Change, Client};
use tidings_tests::in_time;

use super::*;

#[test]
fn a_key_is_removed_when_it_stops_matching_and_only_if_the_subscriber_has_it() {
    let broker = broker_with(&[]);
    publish(&broker, "a", [order(1, "open"), order(2, "paid"), order(3, "open"), order(100, "open")]);
    let filter = "status = 'open' AND id < 100";
    let subscribing = || http::get(broker.at(EVENTS)).query("mode", "state").query("filter", filter);
    let mut events = subscribing().send().expect_status(200);
    let mut next = |count| (0..count).map(|_| events.next_data_event()).collect::<Vec<_>>();
    let told = |events: &[http::ServerSentEvent]| story(&events.iter().map(|one| one.json()).collect::<Vec<_>>());
    let first = next(2);
    assert_eq!(told(&first), ["upsert 1 open", "upsert 3 open"]);

    publish(&broker, "a", [order(2, "sent"), order(1, "paid"), order(1, "sent"), retraction(2), retraction(3)]);
    publish(&broker, "a", [order(2, "open"), reset()]);
    assert_eq!(told(&next(4)), ["remove 1", "remove 3", "upsert 2 open", "reset"]);

    // A browser that comes back may have any key, so it is told of each once.
    let mut again = subscribing().header("last-event-id", first[1].id.as_ref().unwrap()).send().expect_status(200);
    let missed = [(); 5].map(|()| again.next_data_event());
    assert_eq!(told(&missed), ["remove 2", "remove 1", "remove 3", "upsert 2 open", "reset"]);
}

#[test]
fn a_list_whose_events_have_expired_is_reset_and_given_again() {
    let broker = broker_with(&["--retain", "1s"]);
    publish(&broker, "a", [order(1, "open"), order(2, "open")]);
    let before = read(&broker, &[("mode", "state"), ("filter", OPEN)]);
    publish(&broker, "a", [retraction(1), order(3, "open")]);
    wait_until_expired(&broker);

    let after = read(&broker, &[("mode", "state"), ("filter", OPEN), ("from", last_cursor(&before))]);
    assert_eq!(story(&after), ["reset", "restart", "upsert 2 open", "upsert 3 open"]);
    assert!(story(&read(&broker, &[("mode", "state"), ("from", last_cursor(&after))])).is_empty());
    let command = ["subscribe", "Order", "--mode", "state", "--until", "now", "--from", last_cursor(&before)];
    let printed = broker.tidings(&command).run().success().says("have expired");
    assert_eq!(story(&printed.json_lines()), ["reset", "upsert 2 open", "upsert 3 open"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rust_client_retracts_and_keeps_a_list_through_a_restart() {
    #[derive(Deserialize)]
    struct Key {
        id: u32,
    }
    #[derive(Deserialize)]
    struct Order {
        id: u32,
        status: String,
    }

    let mut broker = broker_with(&[]);
    let client = Client::connect(&broker.url()).await.unwrap();
    let publisher = client.publisher("Order");
    publisher.publish_all([order(1, "open"), order(2, "paid")]).await.unwrap();
    let mut changes = client.subscribe("Order").filter(OPEN).state::<Key, Order>().await.unwrap();
    let mut next = async || match in_time("a change arrives", changes.next()).await.unwrap().unwrap() {
        Change::Upsert(event) => format!("{} {}", event.data.id, event.data.status),
        Change::Remove(event) => format!("remove {}", event.data.id),
        Change::Reset(_) => "reset".into(),
    };
    assert_eq!(next().await, "1 open");
    broker.restart();
    publisher.retract(&json!({"id": 1})).await.unwrap();
    assert_eq!(next().await, "remove 1");
    let mut batch = Batch::new();
    assert!(batch.is_empty());
    batch.retract_all().unwrap();
    assert!(!batch.is_empty());
    publisher.send(batch).await.unwrap();
    assert_eq!(next().await, "reset");

    let cursor = changes.cursor().clone();
    drop(changes);
    publisher.publish_all([order(3, "open")]).await.unwrap();
    let mut resumed = client.subscribe("Order").filter(OPEN).from(cursor).state::<Key, Order>().await.unwrap();
    let first = in_time("a change arrives", resumed.next()).await.unwrap().unwrap();
    assert!(matches!(first, Change::Upsert(event) if event.data.id == 3));
}
