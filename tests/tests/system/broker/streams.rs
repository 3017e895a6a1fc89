//! Server-sent events and NDJSON: where they start and stop, and what they say when events are gone.

use std::{fs, time::Duration};

use tidings_model::Timestamp;
use tidings_tests::eventually_blocking;

use super::*;

#[test]
fn a_browser_that_reconnects_gets_exactly_what_it_missed() {
    let mut broker = broker();
    let mut stream = http::get(broker.at(EVENTS)).query("filter", "n <> 4").send().expect_status(200);
    assert_eq!(stream.header("content-type"), Some("text/event-stream"));
    assert_eq!(stream.next_event().unwrap().name.as_deref(), Some("ready"));
    publish(&broker, 1..=6);
    stream.next_data_event();
    let second = stream.next_data_event();
    broker.restart();

    let resumed = ndjson(&broker).query("filter", "n <> 4").query("from", "start").query("until", "now");
    assert_eq!(outline(&lines(resumed.header("Last-Event-ID", &second.id.unwrap()))), json!([3, 5, 6, "ready"]));
    assert_eq!(replay(&broker, "start")[1], serde_json::from_str::<Value>(&second.data).unwrap());
}

#[test]
fn the_cursor_moves_through_events_that_do_not_match() {
    let broker = broker();
    publish(&broker, [0]);
    let mut stream = ndjson(&broker).query("filter", "n > 100").send();
    assert_eq!(stream.next_json()["notice"], "ready");
    publish(&broker, 1..=3);
    let progress = stream.next_json();
    assert_eq!(progress["notice"], "cursor");
    assert_eq!(outline(&replay(&broker, progress["cursor"].as_str().unwrap())), json!(["ready"]));
}

#[test]
fn times_bound_a_replay_and_a_time_to_come_ends_a_live_stream() {
    let broker = broker();
    publish(&broker, [1]);
    let from = Timestamp::now().to_string();
    publish(&broker, [2, 3]);
    let until = Timestamp::now().to_string();
    publish(&broker, [4]);
    assert_eq!(outline(&lines(ndjson(&broker).query("from", &from).query("until", &until))), json!([2, 3, "ready"]));

    let soon = Timestamp::now().plus(Duration::from_secs(1));
    assert_eq!(
        outline(&lines(ndjson(&broker).query("from", &until).query("until", &soon.to_string()))),
        json!([4, "ready"])
    );
    assert!(Timestamp::now() >= soon);
}

#[test]
fn a_source_that_a_cursor_does_not_know_loses_nothing() {
    let broker = broker();
    let cursor = cursor_now(&broker);
    let mut live = http::get(broker.at(EVENTS)).send();
    for (source, n) in [("a", 1), ("b", 2)] {
        http::post(broker.at(EVENTS)).query("source", source).json(&json!({"n": n})).send().expect_status(200);
        assert_eq!(live.next_data_event().json()["source"], source);
    }
    // Sources have no order among themselves.
    let replayed = outline(&replay(&broker, &cursor));
    assert!(replayed == json!([1, 2, "ready"]) || replayed == json!([2, 1, "ready"]), "{replayed}");
}

#[test]
fn expired_events_end_the_stream_unless_they_are_skipped() {
    let broker = broker_with(&["--retain", "1s"]);
    publish(&broker, [1]);
    let cursor = cursor_now(&broker);
    publish(&broker, [2, 3]);
    eventually_blocking("the events expire", || {
        http::get(broker.at("/v1/sources")).send().json()["sources"][0]["first"] == 4
    });

    let told = lines(ndjson(&broker).query("from", &cursor));
    assert_eq!(outline(&told), json!(["gap"]));
    assert_says(&told[0]["message"], "events 2 to 3");
    assert_eq!((&told[0]["cause"], &told[0]["cursor"]), (&json!("expired"), &json!(cursor)));

    let mut skipping = ndjson(&broker).query("from", &cursor).query("on_gap", "skip").send();
    assert_eq!(outline(&[skipping.next_json(), skipping.next_json()]), json!(["gap", "ready"]));
    publish(&broker, [4]);
    assert_eq!(skipping.next_json()["sequence"], "00000000000000000004");
    assert!(!replay(&broker, "start").iter().any(|line| line["notice"] == "gap"));
}

#[test]
fn the_oldest_events_go_when_the_logs_outgrow_their_limit() {
    let broker = broker_with(&["--retain-size", "1MiB"]);
    for n in 1..=40 {
        http::post(broker.at(EVENTS)).json(&json!({"n": n, "note": "x".repeat(100_000)})).send().expect_status(200);
    }
    let bytes = || http::get(broker.at("/v1/sources")).send().json()["sources"][0]["bytes"].as_u64().unwrap();
    eventually_blocking("the log shrinks", || bytes() <= 1 << 20);
    let kept = outline(&replay(&broker, "start"));
    assert!(kept.as_array().unwrap().ends_with(&[
        json!(36),
        json!(37),
        json!(38),
        json!(39),
        json!(40),
        json!("ready")
    ]));
}

#[test]
fn a_damaged_event_is_named_and_its_neighbours_are_served() {
    let mut broker = broker();
    for n in [1111, 2222, 3333] {
        publish(&broker, [n]);
    }
    assert!(broker.stop().success());
    let log = fs::read_dir(broker.data_folder().join("logs")).unwrap().next().unwrap().unwrap().path();
    let segment = log.join("00000000000000000000.log");
    let mut bytes = fs::read(&segment).unwrap();
    let at = bytes.windows(5).position(|window| window == b":2222").unwrap();
    bytes[at + 1] ^= 1;
    fs::write(segment, bytes).unwrap();
    broker.restart();

    assert_eq!(outline(&replay(&broker, "start")), json!([1111, "gap"]));
    let skipping = lines(ndjson(&broker).query("from", "start").query("until", "now").query("on_gap", "skip"));
    assert_eq!(outline(&skipping), json!([1111, "gap", 3333, "ready"]));
    assert_eq!(
        (&skipping[1]["cause"], &skipping[1]["first"], &skipping[1]["last"]),
        (&json!("damaged"), &json!(2), &json!(2))
    );
}

#[test]
fn a_cursor_from_a_broker_that_lost_its_disk_is_not_taken_in_silence() {
    let old = broker_with(&["--name", "one"]);
    publish(&old, [1]);
    let cursor = cursor_now(&old);
    let new = broker_with(&["--name", "one"]);
    assert_eq!(outline(&replay(&new, &cursor)), json!(["unavailable", "ready"]));
    publish(&new, [2]);
    assert_eq!(outline(&replay(&new, &cursor)), json!(["gap"]));
    let skipping = ndjson(&new).query("from", &cursor).query("until", "now").query("on_gap", "skip");
    assert_eq!(outline(&lines(skipping)), json!(["gap", "fork", 2, "ready"]));
}

#[test]
fn a_cursor_of_another_type_is_refused() {
    let broker = broker();
    http::put(broker.at("/v1/types/U")).json(&json!({"attributes": []})).send().expect_status(201);
    let other = http::get(broker.at("/v1/types/U/events")).query("from", &cursor_now(&broker));
    assert_says(&problem(other, 400)["detail"], "another type");
}

#[test]
fn a_long_cursor_on_every_event_does_not_swell_the_broker() {
    let mut broker = broker();
    for source in 0..100 {
        http::post(broker.at(EVENTS))
            .query("source", &format!("{source:0100}"))
            .json(&json!({}))
            .send()
            .expect_status(200);
    }
    let mut stream = http::get(broker.at(EVENTS)).send();
    let before = broker.process().peak_rss_bytes();
    publish(&broker, 0..4000);
    assert!((0..4000).all(|n| stream.next_data_event().json()["data"]["n"] == n));
    assert!(broker.process().peak_rss_bytes() < before + (20 << 20));
}
