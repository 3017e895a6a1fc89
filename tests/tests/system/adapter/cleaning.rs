//! What the cleaner removes, and what it must not.

use std::sync::atomic::{AtomicBool, Ordering};

use tidings_tests::{Adapter, Broker, Database, rows};

use super::{ids, kill, subscribe, until, until_acknowledged, watch, watched};

const RING_BYTES: &str = "SELECT sum(pg_relation_size('tidings._outbox_' || slot)) FROM generate_series(0, 2) slot";

/// Cleans more often than it takes to go round the ring, and gives the `id` attributes that are left.
async fn left_after_cleaning(database: &Database, grace: &str) -> Vec<String> {
    for _ in 0..8 {
        database.execute(&format!("SELECT tidings._clean('{grace}')")).await;
    }
    database.rows("SELECT data::json ->> 'id' FROM tidings._ring ORDER BY serial").await
}

async fn seal(database: &Database) {
    database.execute("SELECT tidings._next_tick((SELECT max(id) FROM tidings._ticks), NULL, '0')").await;
}

async fn acknowledge(database: &Database, sequence: u64) {
    database.execute(&format!("SELECT tidings._acknowledge(incarnation, {sequence}) FROM tidings._source")).await;
}

#[tokio::test]
async fn the_ring_and_the_ticks_are_emptied_again_and_again_though_a_snapshot_stays_open() {
    let (database, broker) = (watched().await, Broker::start());
    let old = database.connect().await;
    rows(&old, "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT pg_current_xact_id()").await;
    let _adapter = Adapter::start_with(&database.url(), &broker.url(), &["--grace", "0s"]);
    let mut events = subscribe(&broker, "t").await;

    for round in 0..4 {
        for id in round * 10..round * 10 + 10 {
            database.execute(&format!("INSERT INTO t VALUES ({id})")).await;
            assert_eq!(ids(&mut events, 1).await, [id]);
        }
        until(&database, RING_BYTES, "0").await;
    }
    until(&database, "SELECT count(*) <= 11 FROM tidings._ticks", "t").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn every_table_is_emptied_under_steady_writers_and_an_old_transaction_without_vacuum() {
    let database = watch(Database::private_with(Database::server_builder().setting("autovacuum", "off")).await).await;
    let (broker, old) = (Broker::start(), database.connect().await);
    rows(&old, "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT pg_current_xact_id(); TABLE tidings.status").await;
    let _adapter = Adapter::start_with(&database.url(), &broker.url(), &["--grace", "1s"]);
    // TRUNCATE gives a table a new file, and UPDATE gives a row a new place.
    let tables = "FROM pg_class WHERE relnamespace = 'tidings'::regnamespace AND relkind = 'r'";
    let ring = "relname ~ '^_(outbox|ticks)_'";
    let files = database.rows(&format!("SELECT array_agg(relfilenode) {tables} AND {ring}")).await.remove(0);
    let others = format!(
        "SELECT relname, query_to_xml(format('SELECT ctid FROM %s', oid::regclass), false, true, '') {tables}
         AND NOT {ring} ORDER BY 1"
    );
    let unchanged = database.rows(&others).await;

    let done = AtomicBool::new(false);
    let write = async || {
        let writer = database.connect().await;
        while !done.load(Ordering::Relaxed) {
            let insert = "BEGIN; INSERT INTO t VALUES (pg_current_xact_id()::text::int); SELECT pg_sleep(0.02); COMMIT";
            rows(&writer, insert).await;
        }
    };
    let observe = async {
        until(&database, &format!("SELECT count(*) {tables} AND relfilenode = ANY ('{files}')"), "0").await;
        done.store(true, Ordering::Relaxed);
    };
    tokio::join!(write(), write(), write(), observe);

    assert_eq!(database.rows(&others).await, unchanged, "a table outside the ring was written");
    let mut committed: Vec<i32> =
        database.rows("SELECT id FROM t").await.iter().map(|id| id.parse().unwrap()).collect();
    let mut delivered = ids(&mut subscribe(&broker, "t").await, committed.len()).await;
    committed.sort_unstable();
    delivered.sort_unstable();
    assert_eq!(delivered, committed);
}

#[tokio::test]
async fn a_row_stays_until_it_is_sealed_acknowledged_and_past_its_grace() {
    let database = watched().await;
    database.execute("INSERT INTO t VALUES (1), (2)").await;
    assert_eq!(left_after_cleaning(&database, "0").await, ["1", "2"]);
    seal(&database).await;
    assert_eq!(left_after_cleaning(&database, "0").await, ["1", "2"]);
    acknowledge(&database, 1).await;
    assert_eq!(left_after_cleaning(&database, "0").await, ["1", "2"]);
    acknowledge(&database, 2).await;
    assert_eq!(left_after_cleaning(&database, "1 hour").await, ["1", "2"]);
    assert!(left_after_cleaning(&database, "0").await.is_empty());
}

#[tokio::test]
async fn a_late_row_keeps_its_table_from_being_truncated() {
    let (database, broker) = (watched().await, Broker::start());
    let mut adapter = Adapter::start(&database, &broker);
    let mut events = subscribe(&broker, "t").await;
    let late = database.connect().await;
    rows(&late, "BEGIN; INSERT INTO t VALUES (1)").await;
    database.execute("INSERT INTO t VALUES (2)").await;
    assert_eq!(ids(&mut events, 1).await, [2]);
    until_acknowledged(&database, 1).await;
    kill(&mut adapter, &database).await;

    // First the cleaner cannot see the row, then it can; every other row of the table is ready to go.
    assert_eq!(left_after_cleaning(&database, "0").await, ["2"]);
    rows(&late, "COMMIT").await;
    assert_eq!(left_after_cleaning(&database, "0").await, ["1", "2"]);
    adapter.restart();
    assert_eq!(ids(&mut events, 1).await, [1]);
}

#[tokio::test]
async fn reading_a_batch_does_not_read_the_rest_of_the_outbox() {
    let database = watched().await;
    let open = database.connect().await;
    // Statistics that call the ring empty invite a sequential scan.
    database.execute("ANALYZE tidings._outbox_0, tidings._outbox_1, tidings._outbox_2").await;
    rows(&open, "BEGIN; SELECT pg_current_xact_id()").await;
    database.execute("INSERT INTO t SELECT generate_series(1, 5000)").await;
    seal(&database).await;
    let uncommitted = database.connect().await;
    rows(&uncommitted, "BEGIN; INSERT INTO t SELECT generate_series(5001, 10000)").await;
    database.execute("INSERT INTO t VALUES (0)").await;

    let read = "SELECT count FROM tidings._next_tick(1, NULL, '0');
        DO $$ BEGIN PERFORM tidings._open_batch(2, 0, 1000); END $$;
        MOVE ALL IN tidings_batch;
        SELECT sum(pg_stat_get_xact_tuples_returned(oid)) BETWEEN 1 AND 10 FROM pg_class WHERE relname LIKE '\\_outbox%'";
    assert_eq!(database.rows(read).await, ["1", "t"]);
}
