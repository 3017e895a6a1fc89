//! Sources that are connected while they are wanted. Brokers know the type `Frame (n int)`.

mod described;
mod publishers;
pub(crate) mod server;
mod web;

use serde_json::{Value, json};
use tidings_tests::{Broker, Network, eventually_blocking, http};

use self::server::Server;

fn broker() -> Broker {
    let broker = Broker::start();
    advertise(&broker);
    broker
}

fn advertise(broker: &Broker) {
    let attributes = json!({"attributes": [{"name": "n", "type": "int"}]});
    http::put(broker.at("/v1/types/Frame")).json(&attributes).send().expect_status(201);
}

/// The source as it is shown once `check` holds of it.
#[track_caller]
fn once(broker: &Broker, name: &str, check: impl Fn(&Value) -> bool) -> Value {
    let mut source = Value::Null;
    eventually_blocking("the source is as expected", || {
        source = http::get(broker.at(&format!("/v1/sources/{name}"))).send().json();
        check(&source)
    });
    source
}

fn says(value: &Value, text: &str) -> bool {
    value.as_str().is_some_and(|said| said.contains(text))
}

/// The numbers of all frames so far.
fn numbers(broker: &Broker) -> Vec<u64> {
    let request = http::get(broker.at("/v1/types/Frame/events")).header("accept", "application/x-ndjson");
    let text = request.query("from", "start").query("until", "now").send().expect_status(200).text();
    text.lines().filter_map(|line| serde_json::from_str::<Value>(line).unwrap()["data"]["n"].as_u64()).collect()
}

/// A durable subscription wants its sources through any restart.
fn subscribe_durably(broker: &Broker) {
    http::put(broker.at("/v1/subscriptions/jobs")).json(&json!({"type": "Frame"})).send().expect_status(201);
}
