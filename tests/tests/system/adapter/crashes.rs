//! Every kind of process is killed, again and again, under concurrent writers.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    time::Duration,
};

use fastrand::Rng;
use serde::Deserialize;
use tidings_tests::{Adapter, Broker, Database, connect, eventually, seeded_rng};
use tokio::{task::block_in_place, time::sleep};
use tokio_postgres::Client;

use super::{next, subscribe};

const WRITERS: usize = 6;
const ACCOUNTS: i32 = 60;
const KILLS_OF_EACH: usize = 5;

/// `history` is written in the same statement as each change, and so is the record of what committed.
const SCHEMA: &str = "
    CREATE TABLE accounts (id int PRIMARY KEY, version int NOT NULL DEFAULT 0, token bigint NOT NULL DEFAULT 0);
    CREATE TABLE history (LIKE accounts)";

#[derive(Deserialize)]
struct Change {
    id: i32,
    version: i32,
    token: i64,
}

#[tokio::test(flavor = "multi_thread")]
async fn the_events_are_exactly_the_committed_changes_whatever_is_killed() {
    let mut rng = seeded_rng();
    let mut database = Database::private().await;
    database.install().await;
    database.execute(&format!("{SCHEMA}; INSERT INTO accounts SELECT generate_series(0, {ACCOUNTS})")).await;
    database.execute("SELECT tidings.watch('accounts')").await;
    let mut broker = Broker::start();
    // With no grace, a row that was cleaned too early could not be sent again.
    let mut adapter = Adapter::start_with(&database.url(), &broker.url(), &["--grace", "0s"]);

    let (received, done) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicBool::new(false)));
    let (mut events, count) = (subscribe::<Change>(&broker, "accounts").await, received.clone());
    let subscriber = tokio::spawn(async move {
        let mut all = Vec::new();
        loop {
            let event = next(&mut events).await;
            if event.data.id == 0 {
                return all;
            }
            all.push(event);
            count.fetch_add(1, Ordering::Relaxed);
        }
    });
    let writers: Vec<_> = (0..WRITERS).map(|_| tokio::spawn(write(database.url(), rng.fork(), done.clone()))).collect();

    let mut victims = ["broker", "adapter", "database"].repeat(KILLS_OF_EACH);
    rng.shuffle(&mut victims);
    for victim in victims {
        // One kill in three lands while the last one is still being recovered from.
        if rng.u8(..3) > 0 {
            let target = received.load(Ordering::Relaxed) + rng.usize(200..1500);
            eventually("events flow", async || received.load(Ordering::Relaxed) >= target || subscriber.is_finished())
                .await;
        }
        block_in_place(|| match victim {
            "broker" => broker.restart(),
            "adapter" => {
                assert!(adapter.process().is_running(), "the adapter gave up");
                adapter.restart();
            }
            _ => {
                database.server_mut().kill();
                database.server_mut().start().unwrap();
            }
        });
    }
    done.store(true, Ordering::Relaxed);
    for writer in writers {
        writer.await.unwrap();
    }
    database.execute("UPDATE accounts SET version = 1 WHERE id = 0").await;

    let events = subscriber.await.unwrap();
    assert!(events.iter().map(|event| event.position.sequence).eq(1..=events.len() as u64), "the numbers have a gap");
    assert_eq!(events.iter().map(|event| event.position.incarnation).collect::<BTreeSet<_>>().len(), 1, "it forked");
    assert_eq!(events.iter().map(|event| event.id).collect::<BTreeSet<_>>().len(), events.len(), "an id is repeated");
    let mut by_row = BTreeMap::<_, Vec<_>>::new();
    for Change { id, version, token } in events.into_iter().map(|event| event.data) {
        by_row.entry(id).or_default().push(format!("{id}|{version}|{token}"));
    }
    let delivered: Vec<_> = by_row.into_values().flatten().collect();
    let committed = database.rows("SELECT id, version, token FROM history ORDER BY id, version").await;
    let difference = delivered.iter().zip(&committed).find(|(delivered, committed)| delivered != committed);
    assert_eq!((difference, delivered.len()), (None, committed.len()));
}

async fn write(url: String, mut rng: Rng, done: Arc<AtomicBool>) {
    while !done.load(Ordering::Relaxed) {
        if let Ok(connection) = connect(&url).await {
            while !done.load(Ordering::Relaxed) && transact(&connection, &mut rng).await.is_ok() {}
        }
        sleep(Duration::from_millis(20)).await;
    }
}

async fn transact(connection: &Client, rng: &mut Rng) -> Result<(), tokio_postgres::Error> {
    let durable = if rng.bool() { "on" } else { "off" };
    connection.batch_execute(&format!("BEGIN; SET LOCAL synchronous_commit = {durable}")).await?;
    // Rows are locked in order, so writers never deadlock.
    let mut ids: Vec<_> = (0..rng.usize(1..=5)).map(|_| rng.i32(1..=ACCOUNTS)).collect();
    ids.sort_unstable();
    for id in ids {
        let change = format!(
            "WITH changed AS (UPDATE accounts SET version = version + 1, token = {} WHERE id = {id} RETURNING *)
             INSERT INTO history TABLE changed",
            rng.i64(0..),
        );
        let statements = match rng.u8(..6) {
            0 => format!("SAVEPOINT s; {change}; ROLLBACK TO s"),
            1 => format!("SAVEPOINT s; {change}; RELEASE s"),
            _ => change,
        };
        connection.batch_execute(&statements).await?;
    }
    if rng.u8(..40) == 0 {
        sleep(Duration::from_millis(rng.u64(..100))).await;
    }
    connection.batch_execute(if rng.u8(..8) == 0 { "ROLLBACK" } else { "COMMIT" }).await
}
