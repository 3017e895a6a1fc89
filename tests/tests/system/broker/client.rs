//! The Rust client against a real broker.

use std::time::Duration;

use futures_util::{
    FutureExt, StreamExt, TryStreamExt,
    future::{join_all, try_join_all},
};
use serde::{Deserialize, Serialize};
use tidings_client::{Batch, Client, Error, EventType, RefusalCode, Start, Subscription, Until, attr};
use tidings_tests::{in_time, seeded_rng};

use super::*;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct T {
    n: i32,
    note: Option<String>,
}

fn t(n: i32) -> T {
    T { n, note: None }
}

async fn take(subscription: &mut Subscription<T>, count: usize) -> Vec<i32> {
    in_time("the events arrive", subscription.take(count).map_ok(|event| event.data.n).try_collect()).await.unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn typed_events_arrive_filtered_and_a_cursor_resumes_mid_batch() {
    let broker = Broker::start();
    let client = Client::connect(&broker.url()).await.unwrap();
    client.advertise(EventType::parse("T", "n int, note text", &["n"]).unwrap()).send().await.unwrap();
    let filter = || attr("n").gt(2).or(attr("note").eq("it's"));
    let mut first = client.subscribe("T").filter(filter()).open().await.unwrap();
    let events = [T { n: 1, note: Some("it's".into()) }, t(2), t(3), t(4), t(5)];
    assert_eq!(client.publisher("T").source("app").publish_all(&events).await.unwrap().count, 5);

    assert_eq!(take(&mut first, 2).await, [1, 3]);
    let stored: tidings_client::Cursor = first.cursor().to_string().parse().unwrap();
    let mut second = client.subscribe("T").filter(filter()).from(stored).until(Until::Now).open().await.unwrap();
    assert_eq!(take(&mut second, 99).await, [4, 5]);
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_is_lost_or_repeated_while_the_broker_is_killed() {
    const PUBLISHERS: i32 = 3;
    let (mut broker, mut rng) = (broker(), seeded_rng());
    let client = Client::connect(&broker.url()).await.unwrap();
    let mut subscription = client.subscribe("T").open::<T>().await.unwrap();
    let (stop, stopped) = tokio::sync::watch::channel(false);
    let publishers = (0..PUBLISHERS).map(|id| {
        let (publisher, stopped) = (client.publisher("T"), stopped.clone());
        tokio::spawn(async move {
            let mut sent = Vec::new();
            while !*stopped.borrow() {
                let next = [0, 1].map(|offset| (sent.len() as i32 + offset) * PUBLISHERS + id);
                publisher.publish_all(next.map(t)).await.unwrap();
                sent.extend(next);
            }
            sent
        })
    });
    let publishers: Vec<_> = publishers.collect();
    let mut received = Vec::new();
    for _ in 0..8 {
        received.extend(take(&mut subscription, rng.usize(1..300)).await);
        tokio::time::sleep(Duration::from_micros(rng.u64(..3000))).await;
        broker.restart();
    }
    stop.send_replace(true);
    let sent = try_join_all(publishers).await.unwrap();

    let total = sent.iter().map(Vec::len).sum::<usize>();
    received.extend(take(&mut subscription, total - received.len()).await);
    assert_eq!(client.sources().await.unwrap()[0].last, total as u64);
    for (id, sent) in (0..).zip(sent) {
        assert!(received.iter().filter(|n| *n % PUBLISHERS == id).eq(&sent), "publisher {id}");
    }
}

#[tokio::test]
async fn concurrent_publishes_share_requests_and_each_has_its_own_answer() {
    let broker = broker();
    let client = Client::connect(&broker.url()).await.unwrap();
    let mut subscription = client.subscribe("T").open::<T>().await.unwrap();
    let publisher = client.publisher("T");

    let receipts = try_join_all((0..1000).map(|n| publisher.publish_all([t(2 * n), t(2 * n + 1)]))).await.unwrap();
    assert!(receipts.iter().map(|receipt| (receipt.first, receipt.count)).eq((0..1000).map(|n| (2 * n + 1, 2))));
    assert!(take(&mut subscription, 2000).await.into_iter().eq(0..2000));
    // A request of its own would add a header and a key of over 60 bytes to each publish.
    assert!(client.sources().await.unwrap()[0].bytes < 2000 * 80);

    let events = [json!({"n": 1}), json!({"n": "x"}), json!({"n": 3})];
    let outcomes = join_all(events.iter().map(|event| publisher.publish(event))).await;
    let [Ok(_), Err(Error::Refused(refusal)), Ok(_)] = &outcomes[..] else { panic!("{outcomes:?}") };
    assert_eq!(refusal.row, Some(1));

    // A key and a source are their call's alone.
    let keyed = || {
        let mut batch = Batch::new().idempotency_key("k");
        batch.push(&t(5)).unwrap();
        publisher.send(batch)
    };
    let named = publisher.clone().source("other");
    let (_, first, _, other) = tokio::try_join!(
        publisher.publish_all([t(4)]),
        keyed(),
        publisher.publish_all([t(6)]),
        named.publish_all([t(7)])
    )
    .unwrap();
    let again = keyed().await.unwrap();
    assert_eq!((again.first, again.duplicate, &*other.source), (first.first, true, "other"));
    let mut rest = take(&mut subscription, 6).await;
    rest.sort_unstable();
    assert_eq!(rest, [1, 3, 4, 5, 6, 7]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_publish_does_not_wait_for_another_callers_runtime() {
    let broker = broker();
    let publisher = Client::connect(&broker.url()).await.unwrap().publisher("T");
    let still = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let mut first = Box::pin(publisher.publish_all([t(1)]));
    let early = {
        let _inside = still.enter();
        (&mut first).now_or_never()
    };
    assert_eq!(in_time("the second is stored", publisher.publish_all([t(2)])).await.unwrap().first, 2);
    assert!(early.is_some() || first.await.is_ok());
    still.shutdown_background();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_request_outlives_the_runtime_that_made_its_connection() {
    let broker = broker();
    let (url, still) = (broker.url(), tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap());
    let client = tokio::task::block_in_place(|| still.block_on(Client::connect(&url))).unwrap();
    let mut asked = Box::pin(client.types());
    assert!((&mut asked).now_or_never().is_none());
    still.shutdown_background();
    assert_eq!(in_time("another connection answers", asked).await.unwrap().len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_subscription_that_is_not_read_holds_up_nothing_on_its_connection() {
    let broker = broker();
    let client = Client::connect(&broker.url()).await.unwrap();
    let mut stalled = client.subscribe("T").open().await.unwrap();
    let mut reading = client.subscribe("T").open().await.unwrap();
    for n in 0..200 {
        client.publisher("T").publish(&T { n, note: Some("x".repeat(100_000)) }).await.unwrap();
        assert_eq!(take(&mut reading, 1).await, [n]);
    }
    assert!(take(&mut stalled, 200).await.into_iter().eq(0..200));
}

#[tokio::test(flavor = "multi_thread")]
async fn refusals_and_events_that_do_not_fit_say_why() {
    let broker = broker();
    let client = Client::connect(&broker.url()).await.unwrap();
    assert_eq!(client.subscribe("U").open::<T>().await.unwrap_err().code(), Some(RefusalCode::NotFound));
    let Err(Error::Refused(refusal)) = client.publisher("T").publish_all([json!({}), json!({"n": "x"})]).await else {
        panic!("the publish was not refused");
    };
    assert_eq!((refusal.row, refusal.attribute.as_deref()), (Some(2), Some("n")));

    for duplicate in [false, true] {
        let mut batch = Batch::new().idempotency_key("once");
        [json!({"n": null}), json!({"n": 2})].iter().for_each(|event| batch.push(event).unwrap());
        assert_eq!(client.publisher("T").send(batch).await.unwrap().duplicate, duplicate);
    }
    let mut subscription = client.subscribe("T").from(Start::Oldest).until(Until::Now).open().await.unwrap();
    assert!(
        matches!(subscription.next().await, Some(Err(Error::Deserialize { position, .. })) if position.sequence == 1)
    );
    assert_eq!(take(&mut subscription, 99).await, [2]);
}

#[tokio::test(flavor = "multi_thread")]
async fn it_connects_to_the_first_broker_that_answers() {
    let (mut dead, alive) = (Broker::start(), broker());
    dead.kill();
    assert!(matches!(Client::connect(&dead.url()).await, Err(Error::Connect { .. })));
    let client = Client::connect_any([dead.url(), alive.url()]).await.unwrap();
    assert_eq!(client.types().await.unwrap()[0].event_type.name(), "T");
}
