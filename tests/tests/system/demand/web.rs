//! Server-sent events and polling.

use super::*;
use crate::operating::Backup;

fn define(broker: &Broker, name: &str, method: &str, settings: Value) -> http::Response {
    let definition = json!({"type": "Frame", "on_demand": true, method: settings});
    http::put(broker.at(&format!("/v1/sources/{name}"))).json(&definition).send()
}

fn dead_letters(broker: &Broker) -> Vec<Value> {
    let page = http::get(broker.at("/v1/sources/cam/dead-letters")).send().expect_status(200).json();
    page["dead_letters"].as_array().unwrap().clone()
}

#[test]
fn only_the_wanted_source_is_connected_and_only_until_the_last_subscriber_goes() {
    let (mut network, one, two) = (Network::start(3, &[]), Server::start(), Server::start());
    advertise(&network[1]);
    let listed = define(&network[0], "cam1", "sse", json!({"url": one.url()})).expect_status(201).json();
    assert_eq!(
        [&listed["types"], &listed["state"], &listed["wanted"]],
        [&json!(["Frame"]), &json!("idle"), &json!(false)]
    );
    define(&network[0], "cam2", "sse", json!({"url": two.url()})).expect_status(201);
    assert!(numbers(&network[2]).is_empty());

    let mut near = network[0].subscribe(&["Frame", "--filter", "_source = 'cam1'"]);
    let mut far = network[2].subscribe(&["Frame", "--filter", "_source = 'cam1' AND n > 1"]);
    let mut first = one.stream();
    first.frame(1);
    assert_eq!(near.next_json()["data"]["n"], 1);
    near.kill();
    assert_eq!(once(&network[1], "cam1", |source| source["connected"] == true)["wanted"], true);
    assert!(!two.was_called());

    // The second source is released later than the first would have been.
    let mut passing = network[1].subscribe(&["Frame", "--filter", "_source = 'cam2'"]);
    let second = two.stream();
    passing.kill();
    second.wait_until_closed();
    first.frame(2);
    assert_eq!(far.next_json()["data"]["n"], 2);

    network[2].kill();
    first.wait_until_closed();
    let idle = once(&network[0], "cam1", |source| source["state"] == "idle");
    assert_eq!([&idle["wanted"], &idle["connected"]], [false, false]);
    assert!(!one.was_called() && !two.was_called());
}

#[test]
fn a_stream_goes_on_after_its_last_stored_id_through_breaks_and_crashes() {
    let (mut broker, server) = (broker(), Server::start());
    define(&broker, "cam", "sse", json!({"url": server.url()})).expect_status(201);
    subscribe_durably(&broker);
    let mut call = server.stream();
    assert_eq!(call.header("last-event-id"), None);
    call.frame(1);
    call.send("id: 2\ndata: {\"n\":");
    drop(call);

    let (mut last, mut random) = (1, tidings_tests::seeded_rng());
    for _ in 0..4 {
        let mut call = server.stream();
        let stored: u64 = call.header("last-event-id").unwrap().parse().unwrap();
        assert_eq!(numbers(&broker), Vec::from_iter(1..=stored));
        last = stored + random.u64(1..200);
        (stored + 1..=last).for_each(|n| call.frame(n));
        once(&broker, "cam", |source| source["last"].as_u64() > Some(stored));
        broker.restart();
    }
    let mut call = server.stream();
    (call.header("last-event-id").unwrap().parse::<u64>().unwrap() + 1..=last).for_each(|n| call.frame(n));
    once(&broker, "cam", |source| source["last"] == last && source["connected"] == true);
    assert_eq!(numbers(&broker), Vec::from_iter(1..=last));

    define(&broker, "cam", "sse", json!({"url": server.url() + "/other"})).expect_status(200);
    call.wait_until_closed();
    assert_eq!(server.call().header("last-event-id"), None);
}

#[test]
fn a_restored_stream_asks_again_for_what_came_after_the_backup() {
    let (mut broker, server) = (broker(), Server::start());
    define(&broker, "cam", "sse", json!({"url": server.url(), "headers": {"X-Key": "swordfish"}})).expect_status(201);
    subscribe_durably(&broker);
    let mut call = server.stream();
    call.frame(1);
    once(&broker, "cam", |source| source["last"] == 1);
    let backup = Backup::of(&broker);
    call.frame(2);
    once(&broker, "cam", |source| source["last"] == 2);

    backup.restore(&mut broker);
    let mut call = server.stream();
    assert_eq!([call.header("last-event-id"), call.header("x-key")], [Some("1"), Some("swordfish")]);
    (2..=3).for_each(|n| call.frame(n));
    once(&broker, "cam", |source| source["last"] == 3);
    assert_eq!(numbers(&broker), [1, 2, 3]);
}

#[test]
fn events_that_do_not_fit_are_set_aside_and_the_stream_goes_on() {
    let (broker, server) = (broker(), Server::start());
    define(&broker, "cam", "sse", json!({"url": server.url(), "event": "message"})).expect_status(201);
    subscribe_durably(&broker);
    server.call().answer(200, "content-type: text/html\r\n", "<p>Log in");
    once(&broker, "cam", |source| says(&source["last_error"], "not text/event-stream"));
    let mut call = server.stream();
    call.send(
        "\u{feff}id: 7\r\ndata: {\"n\":\r\ndata: 1}\r\n\r\n: still here\n\nevent: ping\ndata: hello\n\ndata:\n\n",
    );
    call.send("data: {\"n\":\"two\"}\n\ndata: []\n\n");
    call.send(&format!("data: {}\n\n", "x".repeat(17 << 20)));
    call.send("id: 7\ndata: [{\"n\":3},{\"n\":4}]\n\n");
    once(&broker, "cam", |source| source["last"] == 3);
    assert_eq!(numbers(&broker), [1, 3, 4]);
    let letters = dead_letters(&broker);
    assert!(
        letters.len() == 2 && says(&letters[0]["body"], "two") && says(&letters[1]["reason"], "16 MiB"),
        "{letters:?}"
    );
    let traced = broker.tidings(&["trace", "Frame", "--where", "n = 2"]).run().success().stdout;
    assert!(traced.starts_with("cannot tell") && traced.contains("2 of its messages did not fit"), "{traced}");
}

#[test]
fn a_url_is_polled_while_it_is_wanted() {
    let (mut broker, server) = (broker(), Server::start());
    let settings = json!({"url": server.url() + "?key=hunter2", "headers": {"X-Key": "swordfish"}, "every": "10ms"});
    define(&broker, "cam", "http", settings).expect_status(201);
    let mut subscriber = broker.subscribe(&["Frame"]);
    let call = server.call();
    assert_eq!((call.line(), call.header("x-key")), ("GET /feed?key=hunter2 HTTP/1.1", Some("swordfish")));
    call.answer(200, "etag: \"a\"\r\n", r#"{"n":1}"#);
    assert_eq!(subscriber.next_json()["data"]["n"], 1);
    for (status, headers, body) in [(304, "", ""), (200, "content-type: text/csv\r\n", "\u{feff}n\r\n2\r\n3\r\n")] {
        let call = server.call();
        assert_eq!(call.header("if-none-match"), Some("\"a\""));
        call.answer(status, headers, body);
    }
    ["", "[]", "{", "{"].into_iter().for_each(|body| server.call().answer(200, "", body));

    let mut shown = String::new();
    let (moved, large) = (format!("location: {}\r\n", server.url()), " ".repeat(17 << 20));
    for (status, headers, body, cause) in
        [(401, "", "swordfish is wrong", "401"), (302, &*moved, "", "redirects"), (200, "", &*large, "16 MiB")]
    {
        server.call().answer(status, headers, body);
        shown += &once(&broker, "cam", |source| says(&source["last_error"], cause)).to_string();
    }
    server.call().answer(200, "", r#"{"n":4}"#);
    once(&broker, "cam", |source| source["last"] == 4);
    assert_eq!((numbers(&broker), dead_letters(&broker).len()), (vec![1, 2, 3, 4], 1));

    let unanswered = server.call();
    subscriber.kill();
    unanswered.wait_until_closed();
    once(&broker, "cam", |source| source["state"] == "idle");
    assert!(!server.was_called());
    shown += &(broker.tidings(&["sources", "--json"]).run().stdout + &broker.process().stderr());
    assert!(!shown.contains("hunter2") && !shown.contains("swordfish"), "{shown}");
}

#[test]
fn a_bad_definition_is_refused_without_its_secrets() {
    let (broker, server) = (broker(), Server::start());
    let url = server.url();
    for (method, settings, cause) in [
        ("http", json!({"url": url.replace("http://", "ftp://ann:hunter2@")}), "begins with http://"),
        ("http", json!({"url": url, "every": "1ms"}), "every is from 10ms"),
        ("http", json!({"url": url, "headers": "X-Key: hunter2"}), "\"headers\":{"),
        ("sse", json!({"url": url, "headers": {"X-Key: hunter2": ""}}), "invalid name"),
        ("sse", json!({"url": url, "headers": {"X-Key": "hunter2\r\nHost: a"}}), "control character"),
        ("sse", json!({"url": url, "headers": {"Last-Event-ID": "hunter2"}}), "set by the broker"),
        ("sse", json!({"url": url, "headers": {"X-Key": "***"}}), "give the secret itself"),
        ("sse", json!({"url": url, "event": ""}), "1 to 255 bytes"),
    ] {
        let problem = define(&broker, "cam", method, settings).expect_status(400).json();
        assert!(says(&problem["detail"], cause) && !says(&problem["detail"], "hunter2"), "{problem}");
    }
}
