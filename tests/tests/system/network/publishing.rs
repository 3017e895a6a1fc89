//! Publishing at any broker: a named source has one home, to which the others forward.

use futures_util::future::try_join_all;
use serde_json::{Value, json};
use tidings_client::{Batch, Client};
use tidings_tests::{Broker, Network, eventually_blocking, http};

use super::types::{publish, refused, shown};

fn advertise(broker: &Broker) {
    broker.tidings(&["advertise", "T", "n int, note text"]).run().success();
}

fn as_roof(broker: &Broker, events: Value) -> http::Request {
    publish(broker, "T", events).query("source", "roof")
}

fn stored(broker: &Broker) -> Vec<Value> {
    broker.tidings(&["subscribe", "T", "--from", "start", "--until", "now"]).run().success().json_lines()
}

#[test]
fn a_forwarded_publish_is_numbered_checked_and_deduplicated_at_the_home() {
    let network = Network::start(3, &[]);
    let (a, b, c) = (&network[0], &network[1], &network[2]);
    advertise(c);
    let send = |broker, n: i64| {
        let receipt = as_roof(broker, json!({"n": n})).header("idempotency-key", &n.to_string()).send().json();
        json!([receipt["first"], receipt["duplicate"]])
    };
    let receipts = json!([send(a, 1), send(b, 2), send(c, 2), send(c, 3)]);
    assert_eq!(receipts, json!([[1, false], [2, false], [2, true], [3, false]]));

    let problem = refused(as_roof(b, json!([{"n": 4}, {"n": "x"}])), 400, "row 2");
    assert_eq!(json!([problem["row"], problem["attribute"]]), json!([2, "n"]));
    refused(publish(b, "T", json!({"n": 4})).query("source", "b2"), 409, "another broker's own");

    c.tidings(&["advertise", "T", "n int, note text", "--source", "roof", "--where", "n < 10"]).run().success();
    refused(as_roof(a, json!({"n": 10})), 400, "n < 10");
    let roof = shown(b, "/v1/sources/roof");
    assert_eq!(json!([roof["home"], roof["holders"], roof["last"]]), json!(["b0", [], 3]));
}

#[test]
fn a_publish_larger_than_a_frame_is_forwarded_whole() {
    let network = Network::start(2, &[]);
    let (a, b) = (&network[0], &network[1]);
    advertise(a);
    as_roof(a, json!({"n": 0})).send().expect_status(200);
    // Spaces make it large without making it slow to store.
    let body: String = (1..=18).map(|n| format!("{{\"n\":{n}}}{}\n", " ".repeat(1 << 20))).collect();
    as_roof(b, json!(null)).body("application/x-ndjson", body).send().expect_status(200);
    assert!(stored(a).iter().map(|event| event["data"]["n"].as_i64().unwrap()).eq(0..=18));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_connections_pipelined_publishes_keep_their_order() {
    let network = Network::start(2, &[]);
    let (a, b) = (&network[0], &network[1]);
    advertise(a);
    as_roof(a, json!({"n": 1})).send().expect_status(200);
    let publisher = Client::connect(&b.url()).await.unwrap().publisher("T").source("roof");
    let events: Vec<_> = (2..=30).map(|n| json!({"n": n, "note": "x".repeat(n % 2 * 100_000)})).collect();
    let calls = try_join_all(events.iter().map(|event| publisher.publish(event)));
    assert!(calls.await.unwrap().iter().map(|receipt| receipt.first).eq(2..=30));
}

#[test]
fn brokers_that_meet_a_new_source_at_once_agree_on_its_home() {
    let network = Network::start(3, &[]);
    advertise(&network[0]);
    for source in (0..100).map(|round| format!("s{round}")) {
        let mut numbers = std::thread::scope(|scope| {
            let requests = [0, 1, 2].map(|n| publish(&network[n], "T", json!({"n": 1})).query("source", &source));
            let sent = requests.map(|request| scope.spawn(|| request.send().expect_status(200).json()));
            sent.map(|one| one.join().unwrap()["first"].as_u64().unwrap())
        });
        numbers.sort_unstable();
        assert_eq!(numbers, [1, 2, 3], "{source}");
    }
}

#[test]
fn a_named_source_waits_for_its_home_while_anonymous_publishes_go_on() {
    let mut network = Network::start(3, &[]);
    advertise(&network[0]);
    as_roof(&network[0], json!({"n": 1})).send().expect_status(200);
    as_roof(&network[1], json!({"n": 2})).send().expect_status(200);
    network[0].kill();
    network.wait_until_sees(2, 0, "down");
    for broker in [&network[1], &network[2]] {
        refused(as_roof(broker, json!({"n": 3})), 503, "its home is broker b0");
        publish(broker, "T", json!({"n": 3})).send().expect_status(200);
    }
    assert_eq!(shown(&network[2], "/v1/sources/roof")["available"], false);

    network[0].restart();
    network.wait_until_whole();
    assert_eq!(as_roof(&network[2], json!({"n": 3})).send().expect_status(200).json()["first"], 3);
}

#[test]
fn a_broker_takes_no_name_until_it_has_met_its_network() {
    let mut home = Broker::start_with(&["--name", "home"]);
    advertise(&home);
    as_roof(&home, json!({"n": 1})).send().expect_status(200);
    home.kill();
    let new = Broker::start_with(&["--name", "early", "--join", &home.url()]);
    advertise(&new);
    let queue = || http::put(format!("{}/v1/subscriptions/q", new.url())).json(&json!({"type": "T"}));
    for request in [as_roof(&new, json!({"n": 2})), queue()] {
        let refusal = request.send().expect_status(503).json();
        assert!(refusal["detail"].as_str().unwrap().contains("has not reached any broker"), "{refusal}");
    }
    publish(&new, "T", json!({"n": 0})).send().expect_status(200);

    home.restart();
    eventually_blocking("the source is known", || new.tidings(&["sources"]).run().stdout.contains("roof"));
    assert_eq!(as_roof(&new, json!({"n": 2})).send().expect_status(200).json()["first"], 2);

    // Having met it, the broker goes on alone.
    let noted =
        || std::fs::read_to_string(new.data_folder().join("network.json")).is_ok_and(|text| text.contains("roof"));
    eventually_blocking("the directory is noted", noted);
    home.kill();
    eventually_blocking("a name is free", || queue().send().status == 201);
}

#[test]
fn a_clash_is_reported_and_its_loser_forwards() {
    let [a, mut b] = ["a", "b"].map(|name| Broker::start_with(&["--name", name]));
    [&a, &b].into_iter().for_each(advertise);
    as_roof(&a, json!([{"n": 1}, {"n": 2}])).send().expect_status(200);
    as_roof(&b, json!({"n": 1})).send().expect_status(200);

    let _between = Broker::start_with(&["--join", &a.url(), "--join", &b.url()]);
    b.process().wait_for_stderr("source roof clashes");
    assert_eq!(as_roof(&b, json!({"n": 3})).send().expect_status(200).json()["first"], 3);
    eventually_blocking("the clash is listed", || a.tidings(&["sources"]).run().stdout.contains("b (clash)"));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_anonymous_publish_that_is_sent_again_to_another_broker_keeps_its_ids() {
    let mut batch = Batch::new().idempotency_key("once");
    (1..=2).for_each(|n| batch.push(&json!({"n": n})).unwrap());
    let mut ids = Vec::new();
    for broker in [Broker::start(), Broker::start()] {
        advertise(&broker);
        let publisher = Client::connect(&broker.url()).await.unwrap().publisher("T");
        publisher.send(batch.clone()).await.unwrap();
        publisher.publish(&json!({"n": 1})).await.unwrap();
        ids.push(stored(&broker).iter().map(|event| event["id"].clone()).collect::<Vec<_>>());
    }
    assert_eq!(ids[0][..2], ids[1][..2]);
    assert!(ids[0][0] != ids[0][1] && ids[0][2] != ids[1][2]);
}

#[test]
fn a_home_that_is_down_is_not_forgotten_when_the_others_restart() {
    let mut network = Network::start(2, &[]);
    advertise(&network[1]);
    as_roof(&network[1], json!({"n": 1})).send().expect_status(200);
    network[1].kill();
    network[0].stop();
    network[0].restart();

    refused(as_roof(&network[0], json!({"n": 2})), 503, "b1");
    let export = network[0].tidings(&["subscribe", "T", "--from", "start", "--until", "now"]).run();
    export.exits_with(1).says("source roof was unavailable");

    network[1].restart();
    network.wait_until_whole();
    as_roof(&network[0], json!({"n": 2})).send().expect_status(200);
    assert!(stored(&network[0]).iter().map(|event| event["data"]["n"].as_i64().unwrap()).eq(1..=2));
}
