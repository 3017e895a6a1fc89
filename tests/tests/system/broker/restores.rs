//! A broker whose folder is put back to an older copy, or lost. It cannot know; its subscribers' cursors do.

use std::fs;

use tempfile::TempDir;
use tidings_tests::{Adapter, Database, Run, eventually, eventually_blocking};

use super::*;

/// Restarts the broker, with a copy taken of its folder meanwhile.
fn back_up(broker: &mut Broker) -> TempDir {
    let copy = TempDir::new().unwrap();
    broker.kill();
    Run::program("cp").arg("-aT").arg(broker.data_folder()).arg(copy.path()).run().success();
    broker.restart();
    copy
}

fn restore(broker: &mut Broker, copy: &TempDir) {
    broker.kill();
    fs::remove_dir_all(broker.data_folder()).unwrap();
    Run::program("cp").arg("-aT").arg(copy.path()).arg(broker.data_folder()).run().success();
    broker.restart();
}

async fn watched() -> Database {
    let database = Database::installed().await;
    database.execute("CREATE TABLE t (n int PRIMARY KEY); SELECT tidings.watch('t', type => 'T')").await;
    database
}

fn holds(broker: &Broker, last: u64) {
    eventually_blocking("the broker has the events", || {
        let source = http::get(broker.at("/v1/sources")).send().json()["sources"][0].clone();
        source["last"] == last && source["types"] == json!(["T"])
    });
}

#[test]
fn publishers_events_after_a_restore_are_not_mistaken_for_seen_ones() {
    let mut broker = broker();
    publish(&broker, [1]);
    let copy = back_up(&mut broker);
    let older = cursor_now(&broker);
    publish(&broker, [11, 12]);
    let (before, cursor) = (replay(&broker, "start"), cursor_now(&broker));
    restore(&mut broker, &copy);

    publish(&broker, [21]);
    assert_eq!(outline(&replay(&broker, &cursor)), json!(["fork", 21, "ready"]));
    publish(&broker, [22, 23]);
    let after = replay(&broker, &cursor);
    assert_eq!(outline(&after), json!(["fork", 21, 22, 23, "ready"]));
    assert_ne!(after[1]["id"], before[1]["id"]);
    assert_eq!(outline(&replay(&broker, &older)), json!([21, 22, 23, "ready"]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_database_restored_with_its_broker_is_a_fork_and_a_broker_restored_alone_is_refilled() {
    let (database, mut broker) = (watched().await, Broker::start());
    let mut adapter = Adapter::start(&database, &broker);
    database.execute("INSERT INTO t VALUES (1)").await;
    holds(&broker, 1);
    adapter.kill();
    let (copy, dump) = (back_up(&mut broker), database.client("pg_dump").run().success().stdout);
    adapter.restart();
    database.execute("INSERT INTO t VALUES (11), (12), (13)").await;
    holds(&broker, 4);
    let cursor = cursor_now(&broker);
    adapter.kill();

    restore(&mut broker, &copy);
    assert_eq!(outline(&replay(&broker, &cursor)), json!(["unavailable", "ready"]));
    adapter.restart();
    holds(&broker, 4);
    assert_eq!(outline(&replay(&broker, &cursor)), json!(["ready"]));
    adapter.kill();

    restore(&mut broker, &copy);
    database.execute("DROP SCHEMA tidings, tidings_rules CASCADE; DROP TABLE t").await;
    database.psql(&dump).run().success();
    database.execute("INSERT INTO t VALUES (21)").await;
    adapter.restart();
    holds(&broker, 2);
    assert_eq!(outline(&replay(&broker, &cursor)), json!(["fork", 21, "ready"]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cursor_from_before_a_types_first_event_is_told_what_a_lost_disk_took() {
    let (database, mut broker) = (watched().await, Broker::start());
    let _adapter = Adapter::start_with(&database.url(), &broker.url(), &["--grace", "0s"]);
    holds(&broker, 0);
    let cursor = cursor_now(&broker);
    database.execute("INSERT INTO t VALUES (1), (2)").await;
    eventually("the outbox is cleaned", async || database.rows("SELECT 1 FROM tidings._ring").await.is_empty()).await;
    restore(&mut broker, &TempDir::new().unwrap());
    holds(&broker, 2);
    assert_says(&replay(&broker, &cursor)[0]["message"], "events 1 to 2");
}
