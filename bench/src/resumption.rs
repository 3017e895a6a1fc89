//! How long events are held up when a broker of five is killed, against killing none.

use std::fmt;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::TryStreamExt;
use tidings_client::{Client, Subscription};
use tidings_tests::{Adapter, Broker, Database, Network, eventually, in_time};
use tokio::time::MissedTickBehavior;

use crate::orders::Order;
use crate::report::{decimal, table};
use crate::samples::{Samples, interleave};
use crate::server;

const ROWS_A_SECOND: u32 = 100;
/// Rows that arrive one by one before the kill, by when the subscriber follows the live stream.
const FIRST_ROWS: u32 = 20;

/// The brokers' parts follow from their names. Each run checks them with `explain`.
const SUBSCRIBER: usize = 0;
const HOME: usize = 1;
const SPARE: usize = 2;
const INNER: usize = 3;
const RENDEZVOUS: usize = 4;

const VICTIMS: [Victim; 5] = [
    Victim("Nothing", None),
    Victim("A rendezvous", Some(RENDEZVOUS)),
    Victim("An inner broker", Some(INNER)),
    Victim("The subscriber's broker", Some(SUBSCRIBER)),
    Victim("The database's home", Some(HOME)),
];

#[derive(Clone, Copy)]
struct Victim(&'static str, Option<usize>);

/// Kills each kind of broker, watches for so many seconds, and returns the table.
pub async fn measure(runs: u32, seconds: u32) -> Result<String> {
    let delays = interleave("Kill", runs, VICTIMS, async |victim| longest_delay(victim, seconds * ROWS_A_SECOND).await);
    let delays = delays.await?.map(Samples::from_iter);
    let lines = VICTIMS.iter().zip(&delays);
    let lines = lines.map(|(victim, delay)| [victim.to_string(), delay.summary(decimal), delay.against(&delays[0])]);
    let caption =
        format!("Seconds that the slowest event took in the {seconds} s after SIGKILL. Runs: {runs}. Lower is better.");
    Ok(table("Resuming after a kill", &caption, ["Killed", "Longest delay", "Against nothing"], lines))
}

impl fmt::Display for Victim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

async fn longest_delay(Victim(_, victim): Victim, rows: u32) -> Result<f64> {
    let database = Database::private_with(server::settings()).await;
    database.install().await;
    database.execute("CREATE TABLE orders (id bigint PRIMARY KEY); SELECT tidings.watch('orders')").await;
    let mut brokers = start_brokers().await;
    let spare = brokers[SPARE].url();
    let _adapter = Adapter::start_with(&database.url(), &brokers[HOME].url(), &["--broker", &spare]);
    let client = Client::connect_any([brokers[SUBSCRIBER].url(), spare]).await?;
    let mut events = client.subscribe("orders").wait(true).open().await?;

    let writer = database.connect().await;
    let insert = async |id: u32| writer.execute("INSERT INTO orders VALUES ($1)", &[&i64::from(id)]).await;
    for id in 0..FIRST_ROWS {
        insert(id).await?;
        arrival(&mut events, id).await?;
    }
    check_parts(&client).await?;

    victim.into_iter().for_each(|victim| brokers[victim].kill());
    let ids = FIRST_ROWS..FIRST_ROWS + rows;
    let write = async {
        let (mut pace, mut times) = (tokio::time::interval(Duration::from_secs(1) / ROWS_A_SECOND), Vec::new());
        pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
        for id in ids.clone() {
            pace.tick().await;
            times.push(Instant::now());
            insert(id).await?;
        }
        anyhow::Ok(times)
    };
    let read = async {
        let mut times = Vec::new();
        for id in ids.clone() {
            times.push(arrival(&mut events, id).await?);
        }
        Ok(times)
    };
    let (written, arrived) = tokio::try_join!(write, read)?;
    let delays = written.into_iter().zip(arrived).map(|(written, arrived)| (arrived - written).as_secs_f64());
    Ok(delays.fold(0.0, f64::max))
}

/// Five brokers that dial each other directly, once each knows all.
async fn start_brokers() -> Vec<Broker> {
    let mut brokers: Vec<Broker> = Vec::new();
    for name in (0..5).map(Network::name) {
        let first = brokers.first().map(Broker::url);
        let mut args = vec!["--name", &name, "--fanout", "2"];
        args.extend(first.iter().flat_map(|url| ["--join", url]));
        brokers.push(Broker::start_with(&args));
    }
    for broker in &brokers {
        let known = async || Client::connect(&broker.url()).await?.network().await.map(|all| all.brokers.len());
        eventually("a broker knows all", async || known().await.is_ok_and(|known| known == brokers.len())).await;
    }
    brokers
}

async fn check_parts(client: &Client) -> Result<()> {
    let plan = client.explain("orders", None).await?;
    let route: Vec<_> = plan.sources.iter().flat_map(|source| &source.route).map(|one| Network::number(one)).collect();
    ensure!(route == [SUBSCRIBER, SPARE, INNER, HOME], "the route is {route:?}");
    let is_rendezvous = plan.rendezvous.iter().any(|one| Network::number(one) == RENDEZVOUS);
    ensure!(is_rendezvous, "the rendezvous are {:?}", plan.rendezvous);
    Ok(())
}

/// Requires that this row comes next, and gives the time.
async fn arrival(events: &mut Subscription<Order>, id: u32) -> Result<Instant> {
    let event = in_time("a row arrives", events.try_next()).await?.context("the stream ended")?;
    ensure!(event.data.id == u64::from(id), "expected row {id}, got {}", event.data.id);
    Ok(Instant::now())
}
