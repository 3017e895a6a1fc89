//! Memory does not follow the size of a transaction, nor the pace of the slowest subscriber, and the cost of a poll
//! does not follow the number of events since an idle transaction began.

use tidings_tests::{Adapter, Broker, Database, rows};

use super::{Row, ids, kill, next, subscribe, watched};

const MEMORY_BYTES: u64 = 150_000_000;

/// The buffers that it takes to find and seal one new event, once the session has made its plans.
async fn buffers_of_a_poll(database: &Database) -> u64 {
    let (poller, mut buffers) = (database.connect().await, 0);
    for _ in 0..2 {
        database.execute("INSERT INTO t SELECT least(min(id), 0) - 1 FROM t").await;
        let poll = "SELECT tidings._next_tick((SELECT last_tick FROM tidings._source), NULL, '0')";
        let plan = rows(&poller, &format!("EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) {poll}")).await.remove(0);
        let plan = &serde_json::from_str::<serde_json::Value>(&plan).unwrap()[0]["Plan"];
        buffers = plan["Shared Hit Blocks"].as_u64().unwrap() + plan["Shared Read Blocks"].as_u64().unwrap();
    }
    buffers
}

async fn one_transaction_reaches_a_live_and_a_stalled_subscriber(events: i32, note_bytes: usize) {
    let (database, mut broker) = (watched().await, Broker::start());
    let idle = database.connect().await;
    rows(&idle, "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT pg_current_xact_id()").await;
    let poll_before = buffers_of_a_poll(&database).await;
    let mut adapter = Adapter::start(&database, &broker);
    let subscribers = [subscribe::<Row>(&broker, "t").await, subscribe::<Row>(&broker, "t").await];
    let insert = format!("INSERT INTO t SELECT id, repeat('x', {note_bytes}) FROM generate_series(1, {events}) id");
    database.connect().await.batch_execute(&insert).await.unwrap();

    // The second reads nothing until the first has everything.
    for mut subscriber in subscribers {
        assert_eq!(ids(&mut subscriber, 2).await, [-1, -2]);
        for id in 1..=events {
            let row = next(&mut subscriber).await.data;
            assert_eq!((row.id, row.note.map(|note| note.len())), (id, Some(note_bytes)));
        }
    }
    let peaks = [broker.process().peak_rss_bytes(), adapter.process().peak_rss_bytes()];
    eprintln!("the broker and the adapter peaked at {peaks:?} bytes");
    assert!(peaks.iter().sum::<u64>() < MEMORY_BYTES);

    kill(&mut adapter, &database).await;
    let poll_after = buffers_of_a_poll(&database).await;
    eprintln!("a poll took {poll_before} buffers before and {poll_after} after");
    // The index is two levels deeper. Reading the events again would take thousands.
    assert!(poll_after < poll_before + 50);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_million_events_pass_an_idle_transaction_in_bounded_memory_and_a_poll_costs_no_more() {
    one_transaction_reaches_a_live_and_a_stalled_subscriber(1_000_000, 100).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn two_hundred_events_of_a_megabyte_pass_in_bounded_memory() {
    one_transaction_reaches_a_live_and_a_stalled_subscriber(200, 1_000_000).await;
}
