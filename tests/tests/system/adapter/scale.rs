//! Memory does not follow the size of a transaction, nor the pace of the slowest subscriber.

use tidings_tests::{Adapter, Broker};

use super::{Row, next, subscribe, watched};

const MEMORY_BYTES: u64 = 150_000_000;

async fn one_transaction_reaches_a_live_and_a_stalled_subscriber(events: i32, note_bytes: usize) {
    let (database, mut broker) = (watched().await, Broker::start());
    let mut adapter = Adapter::start(&database, &broker);
    let subscribers = [subscribe::<Row>(&broker, "t").await, subscribe::<Row>(&broker, "t").await];
    let insert = format!("INSERT INTO t SELECT id, repeat('x', {note_bytes}) FROM generate_series(1, {events}) id");
    database.connect().await.batch_execute(&insert).await.unwrap();

    // The second reads nothing until the first has everything.
    for mut subscriber in subscribers {
        for id in 1..=events {
            let row = next(&mut subscriber).await.data;
            assert_eq!((row.id, row.note.map(|note| note.len())), (id, Some(note_bytes)));
        }
    }
    let peaks = [broker.process().peak_rss_bytes(), adapter.process().peak_rss_bytes()];
    eprintln!("the broker and the adapter peaked at {peaks:?} bytes");
    assert!(peaks.iter().sum::<u64>() < MEMORY_BYTES);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_million_events_pass_in_bounded_memory() {
    one_transaction_reaches_a_live_and_a_stalled_subscriber(1_000_000, 100).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn two_hundred_events_of_a_megabyte_pass_in_bounded_memory() {
    one_transaction_reaches_a_live_and_a_stalled_subscriber(200, 1_000_000).await;
}
