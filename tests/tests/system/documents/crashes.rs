//! Verdicts and matches come exactly once, and are right, whatever happens to the document's broker.

use std::{
    ops::Range,
    time::{Duration, Instant},
};

use tidings_tests::{Network, Rabbit, seeded_rng};

use super::*;
use crate::operating::Backup;

const BATCH: u32 = 90;

fn found(broker: &Broker) {
    define(broker);
    let definition = json!({"xml": XML, "pattern": PATTERN, "select": "//Payment/status", "for_each": "Order"});
    put(broker, "Fulfilled", definition).expect_status(201);
}

fn status(id: u32) -> &'static str {
    if id.is_multiple_of(3) { "declined" } else { "ok" }
}

/// Makes these orders, and pays for them at once.
fn order(broker: &Broker, ids: Range<u32>) {
    publish(broker, "Order", ids.clone().map(|id| json!({"id": id})).collect());
    publish(broker, "Payment", ids.map(|id| json!({"orderId": id, "status": status(id)})).collect());
}

fn ship_and_check(broker: &Broker, orders: u32) {
    publish(broker, "Shipment", (0..orders).map(|id| json!({"orderId": id})).collect());
    let counts = json!({"open": 0, "true": orders / 3 * 2, "false": orders / 3});
    eventually_blocking("every order has finished", || get(broker, "Fulfilled")["instances"] == counts);
    let mut told = results(broker, "Fulfilled");
    told.sort_by_key(|result| result["key"].as_str().unwrap().parse::<u32>().unwrap());
    let of = |id: u32| {
        let paid = json!({"key": id.to_string(), "verdict": null, "match": status(id)});
        [paid, verdict(id, if status(id) == "ok" { "true" } else { "false" })]
    };
    assert_eq!(told, (0..orders).flat_map(of).collect::<Vec<_>>());
}

#[test]
fn results_come_exactly_once_through_kills_while_instances_catch_up() {
    let (mut rng, mut broker) = (seeded_rng(), Broker::start());
    found(&broker);
    for batch in 0..12 {
        order(&broker, batch * BATCH..(batch + 1) * BATCH);
        (0..rng.u8(..3)).for_each(|_| drop(get(&broker, "Fulfilled")));
        if batch % 2 == 1 {
            broker.kill();
            broker.restart();
        }
    }
    ship_and_check(&broker, 12 * BATCH);
}

#[test]
fn instances_go_on_after_a_rebuild_from_the_journal() {
    let (name, url) = (Rabbit::unique_name("documenting"), Rabbit::shared().url());
    let args = ["--name", &name, "--journal", &url];
    let mut broker = Broker::start_with(&args);
    found(&broker);
    order(&broker, 0..BATCH);
    until_stands(&broker, &format!("Fulfilled/instances/{}", BATCH - 1), "maybe", &["ship"]);
    order(&broker, BATCH..2 * BATCH);
    broker.kill();
    drop(broker);

    let mut replacement = Broker::start_with(&args);
    replacement.process().wait_for_stderr("rebuilding from the journal");
    order(&replacement, 2 * BATCH..3 * BATCH);
    ship_and_check(&replacement, 3 * BATCH);
}

#[test]
fn a_time_limit_counts_what_was_appended_in_time_though_it_is_read_late() {
    let mut network = Network::start(2, &[]);
    define(&network[1]);
    let xml = "<order><t:stream type='Payment' filter='orderId = $id' within='3s'/></order>";
    put(&network[0], "Unpaid", json!({"xml": xml, "pattern": "/order[not(Payment)]", "for_each": "Order"}))
        .expect_status(201);
    publish(&network[1], "Payment", json!({"orderId": 0}));
    publish(&network[1], "Order", json!({"id": 0}));
    until_stands(&network[0], "Unpaid/instances/0", "false", &[]);

    network[0].kill();
    publish(&network[1], "Order", json!([{"id": 1}, {"id": 2}]));
    publish(&network[1], "Payment", json!({"orderId": 1}));
    let limit = Instant::now() + Duration::from_millis(3100);
    eventually_blocking("the time is up", || Instant::now() > limit);
    publish(&network[1], "Payment", json!({"orderId": 2}));
    network[0].restart();
    until_stands(&network[0], "Unpaid/instances/2", "true", &[]);
    assert_eq!(results(&network[0], "Unpaid"), [verdict(0, "false"), verdict(1, "false"), verdict(2, "true")]);
}

#[test]
fn instances_go_on_after_a_restore_from_a_backup() {
    let mut broker = Broker::start();
    found(&broker);
    order(&broker, 0..BATCH);
    until_stands(&broker, &format!("Fulfilled/instances/{}", BATCH - 1), "maybe", &["ship"]);
    // These may still be on their way through the document.
    order(&broker, BATCH..2 * BATCH);
    let backup = Backup::of(&broker);
    ship_and_check(&broker, 2 * BATCH);

    backup.restore(&mut broker);
    until_stands(&broker, "Fulfilled/instances/1", "maybe", &["ship"]);
    order(&broker, 2 * BATCH..3 * BATCH);
    ship_and_check(&broker, 3 * BATCH);
}
