//! Delivery across brokers, and what it puts on their links.
//!
//! With five brokers and a fanout of 2, the tree of b1 is b1 to b3, b3 to b2 and b4, and b2 to b0.

use std::collections::BTreeMap;

use futures_util::{StreamExt, TryStreamExt};
use serde_json::{Value, json};
use tidings_client::{Client, Subscription, Timestamp};
use tidings_tests::{Broker, Network, Signal, eventually_blocking, http, in_time};

use super::types::publish;

const HOME: usize = 1;

/// The events sent, by the brokers that they went from and to.
type Traffic = BTreeMap<(usize, usize), u64>;

/// Five brokers, and a source `roof` at [`HOME`] whose one event is -1.
fn network() -> Network {
    let network = Network::start(5, &["--fanout", "2"]);
    network[HOME].tidings(&["advertise", "T", "n int, note text"]).run().success();
    send(&network, [-1]);
    network
}

fn send(network: &Network, numbers: impl IntoIterator<Item = i64>) {
    send_as(&network[HOME], "roof", numbers);
}

fn send_as(broker: &Broker, source: &str, numbers: impl IntoIterator<Item = i64>) {
    let events = numbers.into_iter().map(|n| json!({"n": n})).collect();
    publish(broker, "T", events).query("source", source).send().expect_status(200);
}

fn events_at(broker: &Broker) -> http::Request {
    http::get(broker.at("/v1/types/T/events"))
}

/// A subscription that has caught up.
fn follow(broker: &Broker, filter: &str) -> http::Response {
    let mut stream = events_at(broker).query("filter", filter).send().expect_status(200);
    assert_eq!(next_notice(&mut stream)["notice"], "ready");
    stream
}

/// The next message that does more than move the cursor, which must be a notice.
#[track_caller]
fn next_notice(stream: &mut http::Response) -> Value {
    let message = std::iter::from_fn(|| stream.next_event()).find(|one| one.name.as_deref() != Some("cursor")).unwrap();
    assert!(message.name.is_some(), "expected a notice, got {message:?}");
    message.json()
}

#[track_caller]
fn expect(stream: &mut http::Response, numbers: impl IntoIterator<Item = i64>) {
    for n in numbers {
        assert_eq!(stream.next_data_event().json()["data"]["n"], n);
    }
}

/// What `work` adds to the links' counters.
fn traffic(network: &Network, work: impl FnOnce()) -> Traffic {
    let before = counters(network);
    work();
    let added = counters(network).into_iter().map(|(link, sent)| (link, sent - before.get(&link).unwrap_or(&0)));
    added.filter(|(_, sent)| *sent > 0).collect()
}

fn counters(network: &Network) -> Traffic {
    let mut all = Traffic::new();
    for from in 0..network.brokers().len() {
        for link in network.info(from)["links"].as_array().unwrap() {
            all.insert((from, Network::number(link["peer"].as_str().unwrap())), link["events_sent"].as_u64().unwrap());
        }
    }
    all
}

/// Sends `n`, which all of these want, until it reaches them over just these links, and so not from the log.
fn wait_until_live(network: &Network, streams: &mut [http::Response], n: i64, links: &[(usize, usize)]) {
    eventually_blocking("events come down the tree", || {
        let used = traffic(network, || {
            send(network, [n]);
            streams.iter_mut().for_each(|stream| expect(stream, [n]));
        });
        used == links.iter().map(|link| (*link, 1)).collect()
    });
}

#[test]
fn an_event_crosses_only_the_links_that_lead_to_its_subscribers_and_each_once() {
    let network = network();
    let wishes = [(0, 10), (0, 10), (0, 5), (2, 20), (2, 10), (3, 5), (4, 30), (4, 1)];
    let mut streams = wishes.map(|(broker, below)| follow(&network[broker], &format!("n < {below}")));
    wait_until_live(&network, &mut streams, 0, &[(1, 3), (3, 2), (3, 4), (2, 0)]);

    let used = traffic(&network, || {
        send(&network, 100..600);
        send(&network, (0..100).rev());
        streams.iter_mut().zip(wishes).for_each(|(stream, (_, below))| expect(stream, (0..below).rev()));
    });
    assert_eq!(used, Traffic::from([((1, 3), 30), ((3, 4), 30), ((3, 2), 20), ((2, 0), 10)]));
    let links = network.info(0)["links"].take();
    let from_b2 = links.as_array().unwrap().iter().find(|link| link["peer"] == "b2").unwrap();
    assert_eq!(from_b2["events_received"], counters(&network)[&(2, 0)]);
}

#[test]
fn a_replay_is_filtered_at_the_home() {
    let network = network();
    send(&network, 0..500);
    let used = traffic(&network, || assert_eq!(replay(&network[0], &["--from", "start", "--filter", "n = 7"]), [7]));
    assert_eq!(used, Traffic::from([((HOME, 0), 1)]));
}

#[test]
fn a_source_whose_predicate_contradicts_the_filter_is_not_asked() {
    let mut network = network();
    let advertise = ["advertise", "T", "n int, note text", "--source", "freezer", "--where", "n < 0"];
    network[4].tidings(&advertise).run().success();
    send_as(&network[4], "freezer", [-18]);
    send(&network, [1]);
    network[4].process().signal(Signal::SIGSTOP);

    let from_start = |filter| events_at(&network[0]).query("filter", filter).query("from", "start");
    let mut asking = from_start("n < -10").send().expect_status(200);
    let mut pruning = from_start("n > 0").query("until", "now").send().expect_status(200);
    let told = next_notice(&mut asking);
    assert_eq!(json!([told["notice"], told["source"]]), json!(["unavailable", "freezer"]));
    expect(&mut pruning, [1]);
    let rest = pruning.text();
    assert!(!rest.contains("unavailable"), "{rest}");

    network[4].process().signal(Signal::SIGCONT);
    expect(&mut asking, [-18]);
}

#[test]
fn a_cursor_works_at_any_broker() {
    let network = network();
    send(&network, 0..5);
    send_as(&network[4], "cellar", 10..15);
    let (mut cursor, mut got) = (String::from("start"), Vec::new());
    for turn in 0..11 {
        let request = events_at(&network[turn % 5]);
        let request =
            if turn % 2 == 0 { request.query("from", &cursor) } else { request.header("last-event-id", &cursor) };
        let event = request.send().expect_status(200).next_data_event();
        got.push(event.json()["data"]["n"].as_i64().unwrap());
        cursor = event.id.unwrap();
    }
    assert_eq!(by_source(got), [-1, 0, 1, 2, 3, 4, 10, 11, 12, 13, 14]);
    assert_eq!(replay(&network[3], &["--from", &cursor]), [0; 0]);
}

#[test]
fn a_replay_starts_and_ends_at_times_across_brokers() {
    let network = network();
    let [first, second, _] = [1, 2, 3].map(|n| {
        send(&network, [n]);
        send_as(&network[4], "cellar", [10 + n]);
        let now = Timestamp::now();
        eventually_blocking("the clock moves on", || Timestamp::now() > now);
        now.to_string()
    });
    for broker in network.brokers() {
        assert_eq!(replay(broker, &["--from", "start"]), [-1, 1, 2, 3, 11, 12, 13]);
        assert_eq!(replay(broker, &["--from", &first]), [2, 3, 12, 13]);
        assert_eq!(replay(broker, &["--from", &first, "--until", &second]), [2, 12]);
    }
}

/// What `tidings subscribe` prints, by default until it has caught up.
fn replay(broker: &Broker, args: &[&str]) -> Vec<i64> {
    let events = broker.tidings(&["subscribe", "T"]).args(args).env("TIDINGS_UNTIL", "now").run().success();
    by_source(events.json_lines().iter().map(|event| event["data"]["n"].as_i64().unwrap()).collect())
}

/// Puts the cellar's events, which are from 10 up, after the roof's. Each source keeps its order.
fn by_source(mut numbers: Vec<i64>) -> Vec<i64> {
    numbers.sort_by_key(|n| *n >= 10);
    numbers
}

#[test]
fn a_filter_that_fails_is_told_to_its_subscriber_alone_two_hops_away() {
    let network = network();
    let mut streams = ["100 / n > 1", "n > 0", "n >= 0"].map(|filter| follow(&network[2], filter));
    wait_until_live(&network, &mut streams[..], 1, &[(1, 3), (3, 2)]);
    let [mut failing, mut unconcerned, wanting] = streams;
    // Without this one, only the failure makes the event leave its home.
    for mut wanting in [Some(wanting), None] {
        send(&network, [0, 2]);
        let told = next_notice(&mut failing);
        assert_eq!(json!([told["notice"], told["source"], told["fatal"]]), json!(["error", "roof", false]));
        assert!(told["detail"].as_str().unwrap().contains("division by zero"), "{told}");
        expect(&mut failing, [2]);
        expect(&mut unconcerned, [2]);
        wanting.iter_mut().for_each(|stream| expect(stream, [0, 2]));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_slow_remote_subscriber_holds_up_nobody_and_catches_up() {
    const EVENTS: i64 = 150;
    async fn receive_all(events: Subscription<Value>) {
        let numbers = events.take(EVENTS as usize).map_ok(|event| event.data["n"].as_i64().unwrap());
        assert_eq!(in_time("all arrive", numbers.try_collect::<Vec<_>>()).await.unwrap(), Vec::from_iter(0..EVENTS));
    }

    let network = network();
    let client = Client::connect(&network[0].url()).await.unwrap();
    let slow = client.subscribe("T").open().await.unwrap();
    let quick = tokio::spawn(receive_all(client.subscribe("T").open().await.unwrap()));
    // Together they are more than twice what may wait for one subscriber.
    let publisher = Client::connect(&network[HOME].url()).await.unwrap().publisher("T").source("roof");
    for n in 0..EVENTS {
        publisher.publish(&json!({"n": n, "note": "x".repeat(100_000)})).await.unwrap();
    }
    quick.await.unwrap();

    let read_from_the_log = || counters(&network).get(&(HOME, 0)).copied().unwrap_or(0);
    let before = read_from_the_log();
    receive_all(slow).await;
    assert!(read_from_the_log() > before);
}
