//! `tidings trace`: each of its answers, through the binary.

mod absent;
mod verdicts;

use serde_json::{Value, json};
use tidings_tests::{Broker, Run, binary, eventually_blocking, http};

const MANUAL: &str = include_str!("../../../../docs/trace.md");

fn advertise(broker: &Broker) {
    broker.tidings(&["advertise", "Order", "id int, total numeric, region text", "--key", "id"]).run().success();
}

fn publish(broker: &Broker, orders: Value) {
    let request = http::post(broker.at("/v1/types/Order/events")).query("source", "shop");
    request.json(&orders).send().expect_status(200);
}

#[track_caller]
fn put(broker: &Broker, name: &str, mut settings: Value) {
    settings.as_object_mut().unwrap().entry("type").or_insert("Order".into());
    let mut answer = http::put(broker.at(&format!("/v1/subscriptions/{name}"))).json(&settings).send();
    assert!(answer.status < 300, "{}", answer.text());
}

#[track_caller]
fn post(broker: &Broker, path: &str, body: Value) -> Value {
    http::post(broker.at(&format!("/v1/subscriptions/{path}"))).json(&body).send().expect_status(200).json()
}

/// Pulls the next event, and gives its `ack` in a list.
#[track_caller]
fn pull(broker: &Broker, name: &str) -> Value {
    json!([post(broker, &format!("{name}/pull"), json!({"max": 1, "wait": "60s"}))["messages"][0]["ack"]])
}

#[track_caller]
fn acknowledge(broker: &Broker, name: &str) {
    post(broker, &format!("{name}/ack"), json!({"acks": pull(broker, name)}));
}

#[track_caller]
fn fail(broker: &Broker, name: &str) {
    post(broker, &format!("{name}/nack"), json!({"acks": pull(broker, name), "reason": "out of paper"}));
}

fn command(broker: &Broker, filter: &str) -> Run {
    broker.tidings(&["trace", "Order", "--where", filter])
}

#[track_caller]
fn trace(broker: &Broker, filter: &str) -> Value {
    command(broker, filter).arg("--json").run().success().json()
}

/// What a subscription says of the first event found.
#[track_caller]
fn verdict(broker: &Broker, filter: &str, name: &str) -> Value {
    let trace = command(broker, filter).args(&["--subscription", name, "--json"]).run().success().json();
    assert_eq!(trace["events"][0]["subscriptions"].as_array().map(Vec::len), Some(1), "{trace}");
    trace["events"][0]["subscriptions"][0].clone()
}

#[track_caller]
fn assert_is(found: &Value, verdict: &str, detail: &str) {
    assert!(found["verdict"] == verdict && found["detail"].as_str().unwrap().contains(detail), "{found}");
}

/// Each subscription's name and verdict.
fn summary(traced: &Value) -> Value {
    traced["subscriptions"].as_array().unwrap().iter().map(|one| json!([one["name"], one["verdict"]])).collect()
}

#[test]
fn the_example_prints_what_the_manual_shows() {
    let block = |language: &str| MANUAL.split(&format!("```{language}\n")).nth(1).unwrap().split("```").next().unwrap();
    let broker = Broker::start();
    let path = format!("{}:{}", binary().parent().unwrap().display(), std::env::var("PATH").unwrap());
    let script = Run::program("sh").args(&["-ec", block("sh")]).env("PATH", path).env("TIDINGS_BROKER", broker.url());
    let printed = script.run().success().stdout;
    let mut rest = &printed[..];
    for piece in block("text").split('…') {
        rest = rest.split_once(piece).unwrap_or_else(|| panic!("{piece:?} is not in\n{printed}")).1;
    }
    assert_eq!(rest, "");
}

#[test]
fn the_limit_is_told_only_when_more_events_match() {
    let broker = Broker::start();
    advertise(&broker);
    publish(&broker, (1..=21).map(|id| json!({"id": id, "region": "\u{9b}2J"})).collect());
    let count = |trace: Value| (trace["events"].as_array().unwrap().len(), trace["limit_reached"] == true);
    assert_eq!(count(trace(&broker, "id > 0")), (20, true));
    assert_eq!(count(trace(&broker, "id > 1")), (20, false));
    let printed = command(&broker, "id > 0").args(&["--limit", "2"]).run().success().stdout;
    assert!(printed.contains("more events match, and the limit is reached at 2 events"), "{printed}");
    assert!(printed.contains("no durable subscription") && !printed.contains('\u{9b}'), "{printed}");
}

#[test]
fn bad_questions_are_refused_with_their_cause() {
    let broker = Broker::start();
    advertise(&broker);
    put(&broker, "invoices", json!({}));
    broker.tidings(&["trace", "Ordre"]).run().exits_with(2).says("did you mean Order?");
    command(&broker, "totl > 1").run().exits_with(2).says("did you mean total?");
    for (flag, value, cause) in [
        ("--subscription", "invoice", "did you mean invoices?"),
        ("--since", "yesterday", "such as 2h"),
        ("--since", "2999-01-01", "in the future"),
        ("--limit", "501", "from 1 to 500"),
    ] {
        command(&broker, "id = 1").args(&[flag, value]).run().exits_with(2).says(cause);
    }
    http::get(broker.at("/v1/types/Order/trace")).query("were", "id = 1").send().expect_status(400);
}
