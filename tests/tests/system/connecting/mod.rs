//! How commands reach a database. Where `psql` takes the same input, it is the oracle.

mod encodings;
mod hosts;
mod poolers;
mod site;
mod strings;
mod tls;

use tidings_tests::{Adapter, Broker, Database};

const WATCH: &str = "CREATE TABLE t (id int PRIMARY KEY); SELECT tidings.watch('t'); INSERT INTO t VALUES (7)";

/// Asserts that the event of [`WATCH`] reaches a broker.
fn assert_delivered(broker: &Broker) {
    assert_eq!(broker.subscribe(&["t", "--wait", "--from", "start"]).next_json()["data"]["id"], 7);
}

/// Asserts that an adapter installs and drains through a connection string.
async fn assert_drains(database: &Database, string: &str) {
    let broker = Broker::start();
    let mut adapter = Adapter::start_with(string, &broker.url(), &[]);
    adapter.process().wait_for_stderr("draining source");
    database.execute(WATCH).await;
    assert_delivered(&broker);
}
