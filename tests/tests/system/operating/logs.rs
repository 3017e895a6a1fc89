//! The log on standard error.

use tidings_tests::{Database, Signal};

use super::*;

/// All that a broker logs while users' text and secrets pass through it.
fn log_of(format: &str) -> String {
    let mut broker = broker_with(&["--log", "trace", "--log-format", format]);
    let sink = json!({"webhook": {"url": broker.at("/hook?key=hunter2"), "headers": {"x-key": "hunter2"}}});
    create(&broker, "/v1/subscriptions/hook", json!({"type": "T", "sink": sink}));
    publish(&broker, 1..=1);
    // The filter does not fit the type once that comes, and the warning quotes it on a line of its own.
    let filter = "\"x\u{2028}ERROR forged\" > 1";
    create(&broker, "/v1/subscriptions/early", json!({"type": "U", "wait": true, "filter": filter}));
    broker.tidings(&["advertise", "U", "n int"]).run().success();
    http::get(broker.at("/v1/nothing?access_token=hunter2")).send().expect_status(404);
    for awaited in ["forged", "/hook", "/v1/nothing"] {
        broker.process().wait_for_stderr(awaited);
    }
    broker.process().signal(Signal::SIGTERM);
    let log = broker.process().finish().success().stderr;
    assert!(!log.contains("hunter2"), "{log}");
    log
}

fn records(log: &str) -> Vec<Value> {
    let parse = |line| serde_json::from_str::<Value>(line).unwrap_or_else(|_| panic!("not JSON: {line}"));
    let records: Vec<_> = log.lines().map(parse).collect();
    for record in &records {
        assert!(["timestamp", "level", "message"].iter().all(|member| record[member].is_string()), "{record}");
    }
    records
}

#[test]
fn a_record_of_text_is_one_line() {
    let log = log_of("text");
    assert!(!log.contains('\u{2028}'), "{log:?}");
    for line in log.lines().filter(|line| !line.starts_with("listening on")) {
        assert!(line.split(' ').next().unwrap().parse::<tidings_model::Timestamp>().is_ok(), "{line}");
    }
}

#[test]
fn every_line_is_json_from_the_first_to_a_failure() {
    let all = records(&log_of("json"));
    assert!(all.iter().any(|record| record["path"] == "/v1/nothing" && record["status"] == 404), "{all:?}");

    let first = Broker::start();
    let second = tidings(&["broker", "--log", "off", "--listen", "127.0.0.1:0", "--data"]).arg(first.data_folder());
    let failed = records(&second.env("TIDINGS_LOG_FORMAT", "json").run().exits_with(1).stderr);
    assert_eq!((failed.len(), &failed[0]["level"]), (1, &json!("ERROR")));
    assert!(failed[0]["message"].as_str().unwrap().starts_with("another broker is using"));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_adapter_logs_json_too_and_never_its_token() {
    let (database, broker) = (Database::new().await, Broker::start());
    let adapter = broker.tidings(&["adapter", "--log", "trace", "--log-format", "json", "--database", &database.url()]);
    let adapter = adapter.env("TIDINGS_TOKEN", "hunter2").spawn();
    adapter.wait_for_stderr("draining source");
    assert!(records(&adapter.stderr()).iter().any(|record| record["level"] == "INFO"));
    assert!(!adapter.stderr().contains("hunter2"));
}
