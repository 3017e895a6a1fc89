//! A second adapter, and a first one that stands still.

use tidings_tests::{Adapter, Broker, Database, Signal};
use tokio::{io::copy_bidirectional, net::TcpListener, net::TcpStream, sync::watch};

use super::{ids, story, subscribe, until, watched};

const EVENTS: i32 = 600;

/// Some 60 MB, which is more than all the buffers between the database and the broker.
const LARGE_BATCH: &str = "INSERT INTO t SELECT id, repeat('x', 100000) FROM generate_series(1, 600) id";

async fn first_and_second(first_url: &str, database: &Database, broker: &Broker) -> (Adapter, Adapter) {
    let mut first = Adapter::start_with(first_url, &broker.url(), &[]);
    first.process().wait_for_stderr("draining source");
    let mut second = Adapter::start_with(&database.url(), &broker.url(), &["--grace", "0s"]);
    second.process().wait_for_stderr("waiting to take over");
    (first, second)
}

/// Stops the broker, and waits until the server has been blocked for `seconds` on writing a batch to the adapter.
async fn hold_up_a_batch(database: &Database, broker: &mut Broker, seconds: u32) {
    broker.process().signal(Signal::SIGSTOP);
    database.execute(LARGE_BATCH).await;
    let blocked = format!(
        "SELECT count(*) FROM pg_stat_activity
         WHERE datname = current_database() AND wait_event = 'ClientWrite' AND xact_start < now() - interval '{seconds} s'"
    );
    until(database, &blocked, "1").await;
}

#[tokio::test]
async fn an_adapter_frozen_in_a_batch_is_replaced_and_wakes_as_the_standby() {
    let (database, mut broker) = (watched().await, Broker::start());
    let (mut first, mut second) = first_and_second(&database.url(), &database, &broker).await;
    hold_up_a_batch(&database, &mut broker, 0).await;
    first.process().signal(Signal::SIGSTOP);
    broker.process().signal(Signal::SIGCONT);

    let mut events = subscribe(&broker, "t").await;
    assert!(ids(&mut events, EVENTS as usize).await.into_iter().eq(1..=EVENTS));
    // The frozen one's open read no longer keeps the cleaner out.
    until(&database, "SELECT count(*) FROM tidings._ring", "0").await;

    first.process().signal(Signal::SIGCONT);
    first.process().wait_for_stderr("waiting to take over");
    second.kill();
    database.execute("INSERT INTO t VALUES (0)").await;
    assert_eq!(story(&mut events.with_notices(), 1).await, [format!("{}:0", EVENTS + 1)]);
}

#[tokio::test]
async fn an_adapter_that_a_slow_broker_holds_up_keeps_its_lease() {
    let (database, mut broker) = (watched().await, Broker::start());
    let (mut first, mut second) = first_and_second(&database.url(), &database, &broker).await;

    hold_up_a_batch(&database, &mut broker, 5).await;
    broker.process().signal(Signal::SIGCONT);

    assert!(ids(&mut subscribe(&broker, "t").await, EVENTS as usize).await.into_iter().eq(1..=EVENTS));
    assert!(!second.process().stderr().contains("draining"), "{}", second.process().stderr());
    assert!(!first.process().stderr().contains("out of touch"), "{}", first.process().stderr());
}

#[tokio::test(flavor = "multi_thread")]
async fn an_adapter_cut_off_from_the_database_alone_gives_up_its_claim() {
    let (database, broker) = (watched().await, Broker::start());
    let (listener, port) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), database.server().port());
    let relayed = database.url().replace(&format!("127.0.0.1:{port}"), &listener.local_addr().unwrap().to_string());
    let (cut, is_cut) = watch::channel(false);
    tokio::spawn(async move {
        while let Ok((mut near, _)) = listener.accept().await {
            let (mut far, mut is_cut) = (TcpStream::connect(("127.0.0.1", port)).await.unwrap(), is_cut.clone());
            tokio::spawn(async move {
                tokio::select! {
                    biased;
                    _ = is_cut.wait_for(|is_cut| *is_cut) => {}
                    _ = copy_bidirectional(&mut near, &mut far) => return,
                }
                // Both sockets stay open, and carry nothing.
                std::future::pending::<()>().await;
            });
        }
    });
    let (mut first, _second) = first_and_second(&relayed, &database, &broker).await;

    cut.send_replace(true);
    database.execute("INSERT INTO t VALUES (1)").await;

    first.process().wait_for_stderr("out of touch");
    assert_eq!(ids(&mut subscribe(&broker, "t").await, 1).await, [1]);
}
