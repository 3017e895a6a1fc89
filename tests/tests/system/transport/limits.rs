//! Connections, subscriptions, bodies and slow requests.

use std::{
    io::{Read, Write},
    net::TcpStream,
    time::Duration,
};

use serde_json::json;
use tidings_client::{Client, RefusalCode};
use tidings_tests::{PATIENCE, binary, eventually};

use super::*;

const EVENTS: &str = "/v1/types/T/events";

fn broker(args: &[&str]) -> Broker {
    let broker = Broker::start_with(args);
    broker.tidings(&["advertise", "T", "note text"]).run().success();
    broker
}

fn connect(address: &str, first: &[u8]) -> TcpStream {
    let mut socket = TcpStream::connect(address).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket.write_all(first).unwrap();
    socket
}

/// What the broker sends until it closes the connection.
#[track_caller]
fn rest(mut socket: &TcpStream) -> String {
    let mut bytes = Vec::new();
    if let Err(error) = socket.read_to_end(&mut bytes) {
        assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset);
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

/// A stream, once there is room for it.
fn stream(broker: &Broker) -> http::Response {
    let mut opened = None;
    eventually_blocking("a stream opens", || opened.insert(http::get(broker.at(EVENTS)).send()).status == 200);
    opened.unwrap()
}

#[test]
fn a_broker_with_its_most_clients_still_serves_health_checks_and_brokers() {
    let mut full = broker(&["--max-connections", "2", "--name", "full"]);
    let (http_stream, mut native) = (stream(&full), full.subscribe(&["T"]));
    let refusal = http::get(full.at("/v1/types")).send().expect_status(503).text();
    assert!(refusal.contains("most connections, 2; see its --max-connections"), "{refusal}");
    full.tidings(&["types"]).run().exits_with(1).says("most connections, 2");

    http::get(full.at("/readyz")).send().expect_status(200);
    let other = Broker::start_with(&["--name", "other", "--join", &full.url()]);
    full.process().wait_for_stderr("broker other is in the network");
    eventually_blocking("the type is known", || http::get(other.at("/v1/types/T")).send().status == 200);
    other.tidings(&["publish", "T"]).stdin(r#"{"note": "across"}"#).run().success();
    assert_eq!(native.next_json()["data"]["note"], "across");

    drop((http_stream, native));
    let _both = [stream(&full), stream(&full)];
}

#[test]
fn connections_that_say_nothing_give_way_to_those_that_do() {
    let files = Files::new();
    let flags = format!("{} --secret-file ~/secret --ca ~/root.crt --listen 127.0.0.1:0", serving("broker"));
    let crowded = Run::program("sh").args(&["-c", r#"ulimit -n 200 && exec "$0" "$@""#]).arg(binary());
    let crowded = crowded.args(&files.words(&format!("broker --data ~/a --request-timeout 1h {flags}"))).spawn();
    let url = crowded.wait_for_stderr("listening on").rsplit(' ').next().unwrap().to_owned();

    let crowd: Vec<_> = (0..300).map(|_| connect(&url["https://".len()..], &[0x16])).collect();
    assert_eq!(rest(&crowd[100]), "");
    Run::program("curl").args(&files.words(&format!("-sSf --cacert ~/root.crt {url}/healthz"))).run().success();
    let _other = files.tidings(&format!("broker --data ~/b --name other {flags} --join {url}")).spawn();
    crowded.wait_for_stderr("broker other is in the network");
}

#[tokio::test(flavor = "multi_thread")]
async fn subscriptions_are_limited_for_a_connection_and_for_a_broker() {
    let broker = broker(&["--max-subscriptions", "3", "--max-connection-subscriptions", "2"]);
    let client = Client::connect(&broker.url()).await.unwrap();
    let open = async || client.subscribe("T").open::<Value>().await;
    let held = [open().await.unwrap(), open().await.unwrap()];
    let refused = open().await.unwrap_err();
    assert_eq!(refused.code(), Some(RefusalCode::TooLarge));
    assert!(refused.to_string().contains("at most 2 subscriptions"), "{refused}");

    let _third = stream(&broker);
    assert!(http::get(broker.at(EVENTS)).send().expect_status(503).text().contains("most subscriptions, 3"));
    broker.tidings(&["subscribe", "T"]).run().exits_with(1).says("--max-subscriptions");
    drop(held);
    eventually("there is room again", async || open().await.is_ok()).await;
}

#[test]
fn a_body_is_limited_whether_or_not_it_tells_its_length() {
    let broker = broker(&["--max-body", "2KiB"]);
    let event = |bytes: usize| json!({"note": "x".repeat(bytes - r#"{"note":""}"#.len())});
    http::post(broker.at(EVENTS)).json(&event(2048)).send().expect_status(200);
    let refusal = http::post(broker.at(EVENTS)).json(&event(2049)).send().expect_status(413).text();
    assert!(refusal.contains("at most 2048 bytes"), "{refusal}");
    let head = format!("POST {EVENTS} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nTransfer-Encoding: chunked");
    let chunked = format!("{head}\r\n\r\n801\r\n{}\r\n0\r\n\r\n", event(0x801));
    assert!(rest(&connect(&broker.address(), chunked.as_bytes())).starts_with("HTTP/1.1 413"));
}

#[test]
fn slow_large_bodies_do_not_hold_up_another() {
    let broker = broker(&["--request-timeout", "10m"]);
    let head = format!("POST {EVENTS} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n", 16 << 20);
    let _slow = [(); 3].map(|()| connect(&broker.address(), &[head.as_bytes(), &vec![b' '; 12 << 20]].concat()));
    let events = vec![json!({"note": "x".repeat(1 << 19)}); 4];
    http::post(broker.at(EVENTS)).json(&json!(events)).send().expect_status(200);
}

#[test]
fn a_slow_handshake_head_or_body_is_cut_off() {
    let files = Files::new();
    let secure = files.broker(&format!("--request-timeout 1s {}", serving("broker")));
    let plain = Broker::start_with(&["--request-timeout", "1s"]);
    let head = "PUT /v1/types/T HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1000000\r\n";
    let handshakes = [connect(&secure.address(), b""), connect(&secure.address(), &[0x16, 3, 1])];
    let unfinished = connect(&plain.address(), head.as_bytes());
    let [silent, dripping] = [(); 2].map(|()| connect(&plain.address(), format!("{head}\r\n").as_bytes()));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while (&dripping).write_all(b" ").is_ok() {
                std::thread::sleep(Duration::from_millis(100));
            }
        });
        let answer = std::panic::catch_unwind(|| rest(&dripping));
        let _ = dripping.shutdown(std::net::Shutdown::Both);
        assert!(answer.unwrap().starts_with("HTTP/1.1 408"));
    });
    assert!(rest(&silent).starts_with("HTTP/1.1 408"));
    handshakes.iter().chain([&unfinished]).for_each(|socket| assert_eq!(rest(socket), ""));

    for flag in ["--request-timeout 0s", "--max-body 1GiB", "--max-connections 0", "--max-subscriptions 0"] {
        files.refused_broker(flag).says(flag.split(' ').next().unwrap());
    }
}
