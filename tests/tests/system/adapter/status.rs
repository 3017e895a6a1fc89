//! The view `tidings.status`.

use tidings_tests::{Adapter, Broker, rows};

use super::{Row, next, subscribe, until, watched};

const STATE: &str = "SELECT adapter_connected, backlog_events, backlog_age IS NOT NULL FROM tidings.status";

#[tokio::test]
async fn status_counts_committed_events_until_they_are_acknowledged() {
    let (database, mut broker) = (watched().await, Broker::start());
    assert_eq!(database.rows(STATE).await, ["f|0|f"]);
    let open = database.connect().await;
    rows(&open, "BEGIN; INSERT INTO t VALUES (9)").await;
    database.execute("BEGIN; INSERT INTO t VALUES (8); ROLLBACK").await;
    let before = database.rows("SELECT clock_timestamp()").await.remove(0);
    let between = database.rows("INSERT INTO t VALUES (1), (2); SELECT clock_timestamp()").await.remove(0);
    database.execute("INSERT INTO t VALUES (3)").await;
    assert_eq!(database.rows(STATE).await, ["f|3|t"]);
    let age = format!(
        "SELECT backlog_age BETWEEN now() - '{between}' AND clock_timestamp() - '{before}', outbox_bytes > 8192
         FROM tidings.status"
    );
    assert_eq!(database.rows(&age).await, ["t|t"]);

    let mut adapter = Adapter::start(&database, &broker);
    let event = next(&mut subscribe::<Row>(&broker, "t").await).await;
    until(&database, STATE, "t|0|f").await;
    let identity = format!("{}|{}|{}", event.source, event.position.incarnation, tidings_sql::SCHEMA_VERSION);
    assert_eq!(database.rows("SELECT source, incarnation, schema_version FROM tidings.status").await, [identity]);
    assert_eq!(watched().await.rows(STATE).await, ["f|0|f"], "another database's adapter was counted");

    broker.kill();
    rows(&open, "COMMIT").await;
    until(&database, STATE, "t|1|t").await;
    adapter.kill();
    until(&database, STATE, "f|1|t").await;
}

#[tokio::test]
async fn status_counts_the_rest_of_a_batch_that_is_partly_acknowledged() {
    let database = watched().await;
    database.execute("INSERT INTO t SELECT generate_series(1, 5)").await;
    database.execute("SELECT tidings._next_tick(0, NULL, '0')").await;
    database
        .execute("SELECT tidings._acknowledge(incarnation, 2) FROM tidings._source; INSERT INTO t VALUES (6)")
        .await;
    assert_eq!(database.rows(STATE).await, ["f|4|t"]);
}
