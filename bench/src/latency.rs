//! The time from a commit to its subscriber under a steady load, against LISTEN/NOTIFY.
//!
//! Each row carries the clock's reading from just before its commit, and both receivers run in this process.

use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use futures_util::StreamExt;
use serde::Deserialize;
use tidings_client::Client;
use tidings_tests::{Adapter, Broker, Database, eventually, in_time};

use crate::chart::Headline;
use crate::listener::{Listener, NOTIFY_FUNCTION};
use crate::report::{Section, count, decimal, table};
use crate::samples::{Samples, interleave};
use crate::server;

const TRANSACTIONS_PER_SECOND: u32 = 1000;
const CLIENTS: u32 = 8;
/// Sent first and checked, but not timed: connections and plan caches are cold.
const WARM_UP_TRANSACTIONS: u32 = 400;

const TABLE: &str = "CREATE TABLE pings (id bigserial PRIMARY KEY, sent_us bigint NOT NULL)";
const PING: &str = "INSERT INTO pings (sent_us) VALUES (extract(epoch FROM clock_timestamp()) * 1000000)";

const TIDINGS: &str = "Tidings";
const NOTIFY: &str = "LISTEN/NOTIFY";

/// Measures both contenders, and returns the table.
pub async fn measure(runs: u32, seconds: u32) -> Result<Section> {
    let transactions = WARM_UP_TRANSACTIONS + seconds * TRANSACTIONS_PER_SECOND;
    let results = interleave("Latency", runs, [TIDINGS, NOTIFY], async |contender| {
        let database = Database::private_with(server::settings()).await;
        database.execute(TABLE).await;
        match contender {
            TIDINGS => through_tidings(&database, transactions).await,
            _ => through_notify(&database, transactions).await,
        }
    });
    let results = results.await?;

    let samples = |figure: &dyn Fn(&Timing) -> f64| {
        results.each_ref().map(|timings| timings.iter().map(figure).collect::<Samples>())
    };
    let line = |name: &str, figure: &dyn Fn(&Timing) -> f64, show: fn(f64) -> String| {
        let [tidings, baseline] = samples(figure);
        [name.into(), tidings.summary(show), baseline.summary(show), tidings.against(&baseline)]
    };
    let lines = [
        line("p50, ms", &|timing| timing.milliseconds.percentile(50), decimal),
        line("p99, ms", &|timing| timing.milliseconds.percentile(99), decimal),
        line("Transactions/s achieved", &|timing| timing.rate, count),
    ];
    let rate = count(TRANSACTIONS_PER_SECOND);
    let caption =
        format!("Commit to subscriber at {rate} transactions/s for {seconds} s. Runs: {runs}. Lower is better.");
    let headlines = [50, 99].map(|percent| {
        let [tidings, baseline] = samples(&|timing| timing.milliseconds.percentile(percent));
        Headline::of_times(&format!("Commit to subscriber, p{percent}"), NOTIFY, &tidings, &baseline)
    });
    let markdown = table("Latency", &caption, ["Measure", TIDINGS, NOTIFY, "Ratio"], lines);
    Ok(Section { markdown, headlines: headlines.into() })
}

#[derive(Deserialize)]
struct Ping {
    id: i64,
    sent_us: i64,
}

struct Timing {
    milliseconds: Samples,
    rate: f64,
}

async fn through_tidings(database: &Database, transactions: u32) -> Result<Timing> {
    database.install().await;
    database.execute("SELECT tidings.watch('pings')").await;
    let broker = Broker::start();
    let _adapter = Adapter::start(database, &broker);
    let client = Client::connect(&broker.url()).await?;
    let mut events = in_time("the type is advertised", client.subscribe("pings").wait(true).open::<Ping>()).await?;
    // Rows must not pile up behind an adapter that is still starting.
    eventually("the adapter has advertised the type", async || client.types().await.is_ok_and(|all| !all.is_empty()))
        .await;
    time(database, transactions, async || Ok(events.next().await.context("the subscription ended")??.data)).await
}

async fn through_notify(database: &Database, transactions: u32) -> Result<Timing> {
    let trigger = "CREATE TRIGGER notify AFTER INSERT ON pings FOR EACH ROW EXECUTE FUNCTION notify_row()";
    database.execute(&format!("{NOTIFY_FUNCTION}; {trigger}")).await;
    let mut listener = Listener::open(database).await?;
    time(database, transactions, async || listener.next().await).await
}

async fn time(
    database: &Database,
    transactions: u32,
    mut receive: impl AsyncFnMut() -> Result<Ping>,
) -> Result<Timing> {
    server::checkpoint(database).await?;
    let each = transactions.div_ceil(CLIENTS);
    let pace = ["--rate", &TRANSACTIONS_PER_SECOND.to_string(), "--transactions", &each.to_string()];
    let mut load = server::pgbench(database, CLIENTS, PING).args(&pace).spawn();

    let mut arrivals = Vec::new();
    for _ in 0..each * CLIENTS {
        let ping = in_time("the next row arrives", receive()).await?;
        let now_us = i64::try_from(SystemTime::now().duration_since(UNIX_EPOCH)?.as_micros())?;
        arrivals.push((ping, now_us));
    }
    let rate = server::transactions_per_second(load.finish())?;

    let timed = arrivals.iter().skip(WARM_UP_TRANSACTIONS as usize);
    let milliseconds = timed.map(|(ping, now_us)| (now_us - ping.sent_us) as f64 / 1000.0).collect();
    arrivals.sort_by_key(|(ping, _)| ping.id);
    let arrived = arrivals.iter().map(|(ping, _)| format!("{}|{}", ping.id, ping.sent_us));
    let committed = database.rows("SELECT id, sent_us FROM pings ORDER BY id").await;
    ensure!(arrived.eq(committed), "the rows that arrived are not those committed");
    Ok(Timing { milliseconds, rate })
}
