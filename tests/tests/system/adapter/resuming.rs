//! Going on from wherever the broker is.

use futures_util::StreamExt;
use tidings_client::{Error, Notice};
use tidings_tests::{Adapter, Broker, Signal, in_time};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, copy},
    net::{TcpListener, TcpStream},
};

use super::{ids, subscribe, take, until, until_acknowledged, watched};

/// The URL of a relay to `broker` that ends each connection once it has carried `bytes` towards it.
async fn cutting_relay(broker: &Broker, bytes: u64) -> String {
    let (listener, address) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), broker.address());
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((near, _)) = listener.accept().await {
            let (from_near, mut to_near) = near.into_split();
            let (mut from_far, mut to_far) = TcpStream::connect(&address).await.unwrap().into_split();
            tokio::spawn(async move { copy(&mut from_far, &mut to_near).await });
            tokio::spawn(async move {
                copy(&mut from_near.take(bytes), &mut to_far).await?;
                to_far.shutdown().await
            });
        }
    });
    url
}

#[tokio::test]
async fn a_tick_is_resumed_from_its_middle() {
    let (database, broker) = (watched().await, Broker::start());
    for first in [1, 10_001] {
        let insert =
            format!("INSERT INTO t SELECT id, repeat('x', 100) FROM generate_series({first}, {first} + 9999) id");
        database.execute(&insert).await;
    }

    // The tick has some four megabytes, so no one connection can carry it.
    let _adapter = Adapter::start_with(&database.url(), &cutting_relay(&broker, 1 << 20).await, &[]);
    let mut events = subscribe(&broker, "t").await;
    assert!(ids(&mut events, 20_000).await.into_iter().eq(1..=20_000));
    assert_eq!(database.rows("SELECT count FROM tidings._ticks WHERE count > 0").await, ["20000"]);
    database.execute("INSERT INTO t VALUES (0)").await;
    assert_eq!(ids(&mut events, 1).await, [0]);
}

#[tokio::test]
async fn an_empty_broker_is_refilled_with_the_same_events() {
    let (database, first, second) = (watched().await, Broker::start(), Broker::start());
    let mut adapter = Adapter::start(&database, &first);
    let mut events = subscribe(&first, "t").await;
    let mut original = Vec::new();
    for id in [1, 3, 5] {
        database.execute(&format!("INSERT INTO t VALUES ({id}), ({id} + 1)")).await;
        original.extend(take(&mut events, 2).await.into_iter().map(|event| (event.id, event.position, event.data.id)));
    }
    until_acknowledged(&database, 6).await;
    adapter.kill();

    let _adapter = Adapter::start(&database, &second);
    let refilled = take(&mut subscribe(&second, "t").await, 6).await;
    assert_eq!(refilled.iter().map(|event| (event.id, event.position, event.data.id)).collect::<Vec<_>>(), original);
}

#[tokio::test]
async fn an_empty_broker_starts_at_the_oldest_tick_that_is_kept() {
    let (database, first, second) = (watched().await, Broker::start(), Broker::start());
    let mut adapter = Adapter::start_with(&database.url(), &first.url(), &["--grace", "0s"]);
    database.execute("INSERT INTO t VALUES (1), (2)").await;
    until(&database, "SELECT count(*) FROM tidings._ring", "0").await;
    adapter.kill();
    database.execute("INSERT INTO t VALUES (3)").await;

    let _adapter = Adapter::start(&database, &second);
    let event = take(&mut subscribe(&second, "t").await, 1).await.remove(0);
    assert_eq!((event.position.sequence, event.data.id), (3, 3));
}

#[tokio::test]
async fn a_broker_that_missed_cleaned_events_reports_the_gap() {
    let (database, behind, other) = (watched().await, Broker::start(), Broker::start());
    let mut adapter = Adapter::start(&database, &behind);
    let mut events = subscribe(&behind, "t").await;
    database.execute("INSERT INTO t VALUES (1)").await;
    assert_eq!(ids(&mut events, 1).await, [1]);
    adapter.kill();

    database.execute("INSERT INTO t VALUES (2), (3)").await;
    let mut adapter = Adapter::start_with(&database.url(), &other.url(), &["--grace", "0s"]);
    until(&database, "SELECT count(*) FROM tidings._ring", "0").await;
    adapter.kill();

    let mut adapter = Adapter::start(&database, &behind);
    adapter.process().wait_for_stderr("lacks events 2 to 3");
    database.execute("INSERT INTO t VALUES (4)").await;
    match in_time("the gap is reported", events.next()).await {
        Some(Err(Error::Stream(Notice::Gap(gap)))) => assert_eq!((gap.first, gap.last), (2, Some(3))),
        other => panic!("{other:?}"),
    }
}

#[tokio::test]
async fn a_second_adapter_waits_and_takes_over() {
    let (database, broker) = (watched().await, Broker::start());
    let mut first = Adapter::start(&database, &broker);
    first.process().wait_for_stderr("draining source");
    let mut second = Adapter::start(&database, &broker);
    second.process().wait_for_stderr("waiting to take over");
    let mut events = subscribe(&broker, "t").await;
    database.execute("INSERT INTO t VALUES (1)").await;
    assert_eq!(ids(&mut events, 1).await, [1]);

    first.kill();
    database.execute("INSERT INTO t VALUES (2)").await;
    assert_eq!(ids(&mut events, 1).await, [2]);
    second.process().signal(Signal::SIGTERM);
    let log = second.process().finish().success().stderr;
    assert_eq!(log.matches("waiting to take over").count(), 1, "{log}");
    assert_eq!(database.rows("SELECT acknowledged FROM tidings._source").await, ["2"]);
}
