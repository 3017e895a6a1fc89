//! `tidings apply`.

mod changes;
mod mistakes;
mod pruning;

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;
use tidings_tests::{Broker, Run, http};

use crate::sinks::endpoint::Endpoint;

const MANUAL: &str = include_str!("../../../../docs/apply.md");
const ATTRIBUTES: &str = "id int, customer text, total numeric";

fn shop() -> Broker {
    let broker = Broker::start();
    broker.tidings(&["advertise", "Order", ATTRIBUTES, "--key", "id"]).run().success();
    broker
}

fn publish(broker: &Broker, id: u32, total: u32) {
    let order = json!({"id": id, "customer": "ann", "total": total});
    http::post(broker.at("/v1/types/Order/events")).json(&order).send().expect_status(200);
}

fn apply(broker: &Broker, file: impl Into<Vec<u8>>) -> Run {
    broker.tidings(&["apply", "-"]).stdin(file)
}

/// Each step's action and name.
#[track_caller]
fn steps(run: Run) -> String {
    let step = |step: &Value| format!("{} {}", step["action"].as_str().unwrap(), step["name"].as_str().unwrap());
    run.arg("--json").run().success().json().as_array().unwrap().iter().map(step).collect::<Vec<_>>().join(", ")
}

#[track_caller]
fn get(broker: &Broker, path: &str) -> Value {
    http::get(broker.at(&format!("/v1/{path}"))).send().expect_status(200).json()
}

/// The names of all views and subscriptions.
fn names(broker: &Broker) -> Value {
    let listed = ["views", "subscriptions"].map(|kind| get(broker, kind)[kind].as_array().unwrap().clone());
    listed.concat().iter().map(|one| one["name"].clone()).collect()
}

#[test]
fn the_example_does_what_the_manual_shows() {
    let block = |language: &str| MANUAL.split(&format!("```{language}\n")).nth(1).unwrap().split("```").next().unwrap();
    let (broker, endpoint, folder) = (shop(), Endpoint::start(), TempDir::new().unwrap());
    let file = folder.path().join("tidings.toml");
    fs::write(folder.path().join("loyalty.secret"), "hunter2\n").unwrap();
    let apply = || broker.tidings(&["apply"]).arg(&file).env("LOYALTY_URL", endpoint.url());
    publish(&broker, 1, 2000);

    fs::write(&file, block("toml").replace("max_attempts", "max_atempts")).unwrap();
    apply().run().exits_with(2).says(block("text").strip_prefix("error: ").unwrap());

    fs::write(&file, block("toml")).unwrap();
    let plan = block("console").split_once('\n').unwrap().1;
    assert_eq!(apply().arg("--dry-run").run().success().says("to create").stdout, plan);
    assert_eq!(names(&broker), json!([]));
    assert_eq!(apply().run().success().says("created, 0 changed, 0 removed, 0 unchanged").stdout, plan);
    let request = &endpoint.wait_for(1)[0];
    assert_eq!(request.event["data"], json!({"customer": "ann", "spent": 2000}));
    standardwebhooks::Webhook::from_bytes(b"hunter2".into()).unwrap().verify(&request.body, &request.headers).unwrap();
    assert_eq!(get(&broker, "subscriptions/invoices")["backoff"], json!(["1s", "1m"]));
    apply().run().success().says("0 created, 0 changed, 0 removed");
}
