//! Brokers find each other, notice who has gone, and refuse what would confuse them.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};
use tempfile::TempDir;
use tidings_model::wire::Frame;
use tidings_pg_scratch::ReservedPort;
use tidings_tests::{Broker, Cut, Network, Outcome, PATIENCE, Signal, eventually_blocking, http, tidings};

fn run_broker(args: &[&str]) -> Outcome {
    let data = TempDir::new().unwrap();
    tidings(&["broker", "--data"]).arg(data.path()).env("TIDINGS_LISTEN", "127.0.0.1:0").args(args).run()
}

fn state_of(broker: &Broker, name: &str) -> Value {
    let info = http::get(broker.at("/v1/network")).send().json();
    let found = info["brokers"].as_array().unwrap().iter().find(|broker| broker["name"] == name);
    found.map_or(Value::Null, |broker| broker["state"].clone())
}

#[test]
fn brokers_join_leave_die_and_come_back() {
    let mut network = Network::start(3, &[]);
    let listed = network[1].tidings(&["network", "--json"]).run().success().json();
    let expected = [0, 1, 2].map(|n| json!({"name": Network::name(n), "url": network.public_url(n), "state": "alive"}));
    assert_eq!((&listed["name"], &listed["brokers"]), (&json!("b1"), &json!(expected)));
    let table = network[1].tidings(&["network"]).run().success().stdout;
    assert!(table.lines().nth(2).is_some_and(|row| row.starts_with("b1") && row.contains("this broker")), "{table}");

    assert!(network[2].stop().success());
    network.wait_until_sees(0, 2, "left");
    network[2].restart();
    network.wait_until_whole();

    network[0].kill();
    network.wait_until_sees(1, 0, "down");
    network[0].restart();
    network.wait_until_whole();

    network[1].process().signal(Signal::SIGSTOP);
    network.wait_until_sees(0, 1, "down");
    network[1].process().signal(Signal::SIGCONT);
    network.wait_until_whole();
}

#[test]
fn a_first_broker_remembers_the_others_and_finds_them_before_it_serves() {
    let mut network = Network::start(2, &[]);
    eventually_blocking("b0 has noted b1", || network[0].data_folder().join("network.json").exists());
    network[0].restart();
    assert_eq!(state_of(&network[0], "b1"), "alive");
}

#[test]
fn a_partition_heals_by_itself() {
    let network = Network::start(3, &[]);
    network.cut(0, 1, Cut::BlackHole);
    network.cut(0, 2, Cut::Reset);
    for (observer, broker) in [(0, 1), (0, 2), (1, 0), (2, 0)] {
        network.wait_until_sees(observer, broker, "down");
    }
    eventually_blocking("b0 finds its links dead", || {
        network.info(0)["links"].as_array().unwrap().iter().all(|link| link["open"] == false)
    });
    network.heal(0, 1);
    network.heal(0, 2);
    network.wait_until_whole();
}

#[test]
fn the_later_of_two_brokers_with_one_name_exits() {
    let mut network = Network::start(2, &[]);
    for (name, through) in [(0, 0), (1, 0)] {
        run_broker(&["--name", &Network::name(name), "--join", &network[through].url()])
            .exits_with(1)
            .says(&format!("the broker at {} is already in the network as \"b{name}\"", network.public_url(name)));
    }
    network.wait_until_whole();
    assert_eq!(network.info(0)["brokers"][1]["url"], network.public_url(1));

    // A dead broker's name is free at once, at any address.
    network[1].kill();
    let heir = Broker::start_with(&["--name", "b1", "--join", &network[0].url()]);
    eventually_blocking("b0 knows the heir", || network.info(0)["brokers"][1]["url"] == heir.url());
}

#[test]
fn settings_that_cannot_work_are_refused_at_the_start() {
    let refused = run_broker(&["--join", "postgres://app:hunter2@localhost/shop"]).exits_with(2).says("--join");
    assert!(!refused.stderr.contains("hunter2"));
    run_broker(&["--public-url", "ftp://localhost"]).exits_with(2).says("--public-url: the broker's URL must begin");
    run_broker(&["--fanout", "1"]).exits_with(2).says("--fanout");
    let first = Broker::start();
    run_broker(&["--listen", "0.0.0.0:0", "--insecure", "--join", &first.url()])
        .exits_with(2)
        .says("with --public-url");
}

#[test]
fn a_broker_that_cannot_join_serves_alone_and_keeps_trying() {
    let (port, data) = (ReservedPort::new().unwrap(), TempDir::new().unwrap());
    let address = format!("127.0.0.1:{}", port.number());
    let mut early = Broker::start_with(&["--join", &address]);
    early.process().wait_for_stderr(&format!("cannot join the broker at http://{address}"));
    early.process().wait_for_stderr("serving alone");
    let _late = tidings(&["broker", "--name", "late", "--listen", &address, "--data"]).arg(data.path()).spawn();
    eventually_blocking("the two have met", || state_of(&early, "late") == "alive");
}

/// A connection on which the test is a broker named `mock`.
struct Peer(BufReader<TcpStream>);

impl Peer {
    fn connect(broker: &Broker, url: &str) -> Self {
        let mut socket = TcpStream::connect(broker.address()).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        write!(socket, "GET /v1/peer HTTP/1.1\r\nHost: x\r\nConnection: upgrade\r\nUpgrade: tidings-peer/1\r\n\r\n")
            .unwrap();
        let mut peer = Self(BufReader::new(socket));
        (&mut peer.0).lines().map(Result::unwrap).find(String::is_empty).unwrap();
        let identity = json!({"name": "mock", "url": url, "run": 1, "renewal": 0});
        peer.send(json!({"hello": {"identity": identity, "starting": false, "fanout": 16, "lane": "data", "new": 1}}));
        peer.send(json!({"welcome": {}}));
        peer
    }

    fn send(&mut self, message: Value) {
        let mut bytes = Vec::new();
        Frame::new(0, message).encode_head(&mut bytes);
        self.0.get_mut().write_all(&bytes).unwrap();
    }
}

#[test]
fn an_unknown_message_is_ignored_and_a_malformed_frame_closes_only_its_link() {
    let mut network = Network::start(2, &[]);
    let nowhere = ReservedPort::new().unwrap();
    let mut peer = Peer::connect(&network[0], &format!("http://127.0.0.1:{}", nowhere.number()));
    peer.send(json!({"from_the_future": [1]}));
    peer.send(json!({"call": {"id": 1, "name": "riddle", "question": null}}));
    let mut pieces = (&mut peer.0).split(b';').map(Result::unwrap);
    assert!(pieces.any(|piece| piece.ends_with(br#"does not know the question \"riddle\""#)));

    peer.0.get_mut().write_all(b"\x04\0\0\0not a frame").unwrap();
    let _ = peer.0.read_to_end(&mut Vec::new());
    network[0].process().wait_for_stderr("closing the link to broker mock: a frame fails its checksum");
    network.wait_until_whole();
    http::get(network[0].at("/v1/peer")).send().expect_status(426);
}
