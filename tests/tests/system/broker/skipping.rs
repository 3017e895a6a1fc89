//! A replay passes over what its filter cannot match, and still gives all that it would have given.

use std::{fs, ops::Range, path::PathBuf};

use tidings_tests::eventually_blocking;

use super::*;

/// Each publish is about 300 KB, and has its own summary.
const PUBLISH_EVENTS: i64 = 300;
const LOG_EVENTS: i64 = 20 * PUBLISH_EVENTS;

/// The notes are in no order.
fn note(n: i64) -> String {
    format!("{:04}{}", n * 7919 % 10_000, "x".repeat(1000))
}

fn fill(broker: &Broker, numbers: Range<i64>) {
    for first in numbers.step_by(PUBLISH_EVENTS as usize) {
        let events = (first..first + PUBLISH_EVENTS).map(|n| json!({"n": n, "note": note(n)})).collect();
        http::post(broker.at(EVENTS)).json(&events).send().expect_status(200);
    }
}

fn filtered(broker: &Broker, filter: &str) -> http::Request {
    ndjson(broker).query("from", "start").query("filter", filter)
}

fn selected(broker: &Broker, filter: &str) -> Value {
    outline(&lines(filtered(broker, filter).query("until", "now")))
}

/// Waits until a replay reads less than a quarter of the log. Every try must give `expected`.
fn skips(broker: &mut Broker, filter: &str, expected: &Value) {
    let counters = format!("/proc/{}/io", broker.process().pid());
    let bytes_read = || {
        let text = fs::read_to_string(&counters).unwrap();
        text.lines().find_map(|line| line.strip_prefix("rchar: ")?.parse::<i64>().ok()).unwrap()
    };
    eventually_blocking("the replay skips most of the log", || {
        let before = bytes_read();
        assert_eq!(selected(broker, filter), *expected);
        bytes_read() - before < LOG_EVENTS * 1000 / 4
    });
}

fn files(broker: &Broker, extension: &str) -> Vec<PathBuf> {
    let log = fs::read_dir(broker.data_folder().join("logs")).unwrap().next().unwrap().unwrap().path();
    let paths = fs::read_dir(log).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|own| own == extension)).collect()
}

#[test]
fn a_replay_reads_only_what_may_match_even_after_a_restart_or_damage_to_the_summaries() {
    let mut broker = broker_with(&["--retain-size", "20MB"]);
    fill(&broker, 0..LOG_EVENTS);
    let by_note = format!("note = '{}'", note(4321));
    skips(&mut broker, "n BETWEEN 899 AND 900", &json!([899, 900, "ready"]));
    broker.restart();
    skips(&mut broker, &by_note, &json!([4321, "ready"]));

    for damaged_byte in [10, 200] {
        broker.kill();
        for path in files(&broker, "summaries") {
            let mut bytes = fs::read(&path).unwrap();
            bytes[damaged_byte] ^= 0xff;
            fs::write(path, bytes).unwrap();
        }
        broker.restart();
        skips(&mut broker, &by_note, &json!([4321, "ready"]));
    }

    fill(&broker, 0..3 * LOG_EVENTS);
    eventually_blocking("the first segment is removed, and its summaries", || {
        let all = [files(&broker, "log"), files(&broker, "summaries")].concat();
        all.iter().all(|path| path.file_stem().unwrap() != "00000000000000000000")
    });
}

#[test]
fn summaries_of_another_history_are_not_believed() {
    let (mut broker, mut other) = (broker(), broker());
    fill(&broker, 100_000..100_000 + LOG_EVENTS);
    fill(&other, 200_000..200_000 + LOG_EVENTS);
    skips(&mut other, "n = 100001", &json!(["ready"]));
    broker.kill();
    fs::copy(&files(&other, "summaries")[0], files(&broker, "log")[0].with_extension("summaries")).unwrap();
    broker.restart();
    skips(&mut broker, "n = 100001", &json!([100_001, "ready"]));
}

#[test]
fn skipping_passes_neither_the_end_nor_a_version_that_does_not_fit() {
    let mut broker = broker();
    fill(&broker, 0..LOG_EVENTS);
    let end = http::get(broker.at("/v1/sources")).send().json()["sources"][0]["last_append"].clone();
    define(&broker, &[("n", "text"), ("note", "text")]).query("replace", "true").send().expect_status(200);
    let events = (0..PUBLISH_EVENTS).map(|n| json!({"n": "changed", "note": note(n)})).collect();
    http::post(broker.at(EVENTS)).json(&events).send().expect_status(200);
    skips(&mut broker, "note IS NULL", &json!(["ready"]));
    assert_eq!(selected(&broker, "n = 5"), json!([5, "error"]));

    let ended = lines(filtered(&broker, "note IS NULL").query("until", end.as_str().unwrap()));
    let rest = replay(&broker, ended.last().unwrap()["cursor"].as_str().unwrap());
    assert_eq!(rest[0]["data"]["n"], "changed");
}
