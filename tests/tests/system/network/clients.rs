//! Clients that were given several brokers, when the one that they use fails.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use futures_util::StreamExt;
use serde::{Deserialize, Serialize};
use tidings_client::{Client, Event, EventType, Start, Subscription};
use tidings_tests::{Broker, Network, Signal, eventually, in_time, tidings};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, copy},
    net::{TcpListener, TcpStream},
};

#[derive(Debug, Serialize, Deserialize)]
struct Number {
    n: i32,
}

async fn connect(urls: &[String]) -> Client {
    in_time("a broker answers", Client::connect_any(urls)).await.unwrap()
}

/// A client of this broker alone, which has advertised `T (n int)`.
async fn advertiser(broker: &Broker) -> Client {
    let client = connect(&[broker.url()]).await;
    client.advertise(EventType::parse("T", "n int", &[]).unwrap()).send().await.unwrap();
    client
}

async fn publish(client: &Client, numbers: impl IntoIterator<Item = i32>) {
    let publisher = client.publisher("T").source("app");
    for n in numbers {
        in_time("a publish is answered", publisher.publish(&Number { n })).await.unwrap();
    }
}

async fn next(events: &mut Subscription<Number>) -> Event<Number> {
    in_time("an event arrives", events.next()).await.unwrap().unwrap()
}

async fn assert_next(events: &mut Subscription<Number>, numbers: impl IntoIterator<Item = i32>) {
    for n in numbers {
        assert_eq!(next(events).await.data.n, n);
    }
}

/// The URL of a relay to `broker`. Once the flag is set it still carries requests, but no answer and no close.
async fn relay_that_falls_silent(broker: &Broker) -> (String, Arc<AtomicBool>) {
    let (listener, address) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), broker.address());
    let (url, silent) = (format!("http://{}", listener.local_addr().unwrap()), Arc::new(AtomicBool::new(false)));
    let flag = silent.clone();
    tokio::spawn(async move {
        while let Ok((near, _)) = listener.accept().await {
            let ((mut from_near, mut to_near), silent) = (near.into_split(), silent.clone());
            let (mut from_far, mut to_far) = TcpStream::connect(&address).await.unwrap().into_split();
            tokio::spawn(async move { copy(&mut from_near, &mut to_far).await });
            tokio::spawn(async move {
                let mut buffer = [0; 4096];
                while let Ok(length @ 1..) = from_far.read(&mut buffer).await {
                    if !silent.load(Ordering::SeqCst) && to_near.write_all(&buffer[..length]).await.is_err() {
                        break;
                    }
                }
            });
        }
    });
    (url, flag)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_subscription_outlives_a_killed_and_a_frozen_broker() {
    let mut network = Network::start(3, &[]);
    let home = advertiser(&network[2]).await;
    let roaming = connect(&[0, 1, 2].map(|n| network[n].url())).await;
    let mut events = roaming.subscribe("T").filter("n % 2 = 0").open().await.unwrap();
    publish(&home, 0..20).await;
    assert_next(&mut events, (0..10).step_by(2)).await;

    network[0].kill();
    publish(&home, 20..40).await;
    assert_next(&mut events, (10..40).step_by(2)).await;

    network[1].process().signal(Signal::SIGSTOP);
    publish(&home, 40..61).await;
    assert_next(&mut events, (40..61).step_by(2)).await;
}

#[test]
fn a_command_passes_over_a_dead_and_a_frozen_broker_at_its_first_connection() {
    let [mut dead, mut frozen, live] = [(); 3].map(|()| Broker::start());
    live.tidings(&["advertise", "Live", "n int"]).run().success();
    dead.kill();
    frozen.process().signal(Signal::SIGSTOP);
    let urls = [dead.url(), frozen.url(), live.url()].join(",");
    assert!(tidings(&["types"]).env("TIDINGS_BROKER", urls).run().success().stdout.contains("Live"));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_idle_client_stays_with_a_broker_that_has_nothing_to_say() {
    let brokers = [Broker::start(), Broker::start()];
    let home = advertiser(&brokers[0]).await;
    let mut staying = brokers[0].subscribe(&["T", "--broker", &brokers[1].url()]);

    // Another client's wait for a silent broker, which begins later, is the measure of how long silence may last.
    let (relay, silent) = relay_that_falls_silent(&brokers[0]).await;
    let leaving = connect(&[relay, brokers[1].url()]).await;
    silent.store(true, Ordering::SeqCst);
    assert!(in_time("the other broker answers", leaving.types()).await.unwrap().is_empty());

    publish(&home, [1]).await;
    assert_eq!(staying.next_json()["data"]["n"], 1);
    assert!(!staying.stderr().contains("lost"), "{}", staying.stderr());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_subscription_waits_at_a_broker_that_does_not_know_its_type_yet() {
    let [mut first, second] = [Broker::start(), Broker::start()];
    advertiser(&first).await;
    let mut subscriber = first.subscribe(&["T", "--broker", &second.url()]);
    first.kill();
    subscriber.wait_for_stderr("has resumed");
    publish(&advertiser(&second).await, [7]).await;
    assert_eq!(subscriber.next_json()["data"]["n"], 7);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_publish_whose_answer_was_lost_is_stored_once_under_a_source_and_keeps_its_id_without() {
    let network = Network::start(2, &[]);
    let home = advertiser(&network[0]).await;
    publish(&home, [1]).await;
    let (relay, silent) = relay_that_falls_silent(&network[0]).await;
    let roaming = connect(&[relay, network[1].url()]).await;
    let mut events = home.subscribe("T").from(Start::Oldest).open().await.unwrap();

    silent.store(true, Ordering::SeqCst);
    let (named, anonymous) = (roaming.publisher("T").source("app"), roaming.publisher("T"));
    let both = async { tokio::join!(named.publish(&Number { n: 2 }), anonymous.publish(&Number { n: 20 })) };
    let (named, anonymous) = in_time("the second broker answers", both).await;
    assert!(named.unwrap().duplicate && !anonymous.unwrap().duplicate);
    publish(&roaming, [3]).await;

    let mut seen = Vec::new();
    for _ in 0..5 {
        seen.push(next(&mut events).await);
    }
    let (named, anonymous): (Vec<_>, Vec<_>) = seen.iter().partition(|event| &*event.source == "app");
    assert_eq!(named.iter().map(|event| event.data.n).collect::<Vec<_>>(), [1, 2, 3]);
    assert_eq!(anonymous[0].id, anonymous[1].id);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_publish_waits_for_the_home_of_its_source_while_others_go_on() {
    let mut network = Network::start(2, &[]);
    advertiser(&network[0]).await;
    let roaming = connect(&[network[0].url(), network[1].url()]).await;
    publish(&roaming, [1]).await;

    network[0].kill();
    let waiting = tokio::spawn({
        let roaming = roaming.clone();
        async move { publish(&roaming, [2]).await }
    });
    let other = roaming.publisher("T").source("other");
    eventually("another source is stored", async || other.publish(&Number { n: 0 }).await.is_ok()).await;
    assert!(!waiting.is_finished());

    network[0].restart();
    waiting.await.unwrap();
    let mut events = roaming.subscribe("T").filter("n > 0").from(Start::Oldest).open().await.unwrap();
    assert_next(&mut events, [1, 2]).await;
}
