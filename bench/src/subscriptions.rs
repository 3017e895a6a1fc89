//! What live subscriptions that match nothing cost the events that flow past them.
//!
//! The last event matches one of those subscriptions, and the clock runs until it has arrived. So matching cannot lag
//! behind unnoticed.

use std::fmt;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::json;
use tidings_client::Client;
use tokio::{sync::mpsc, task::JoinSet};

use crate::orders::{self, BATCH_EVENTS, Order, PRICE_LIMIT, SYMBOLS, TENANTS, TYPE};
use crate::report::{count, decimal, table};
use crate::samples::{Samples, interleave};

/// The id of the last event.
const LAST: u64 = i64::MAX as u64;
const PUBLISHES_IN_FLIGHT: usize = 4;
const SUBSCRIBES_IN_FLIGHT: usize = 1000;

/// Why the idle subscriptions match nothing.
#[derive(Clone, Copy, PartialEq)]
enum Idle {
    /// There are none.
    None,
    /// No event has their tenants and symbols.
    Absent,
    /// Events have their tenants and symbols, so an index on one attribute does not settle the matter.
    NearMiss,
}

struct Figures {
    events_a_second: f64,
    processor_micros_an_event: f64,
    subscribing: Duration,
    bytes_a_subscription: f64,
}

/// Measures the rate with and without `idle` subscriptions, and returns the table.
pub async fn measure(runs: u32, seconds: u32, idle: u32) -> Result<String> {
    let length = Duration::from_secs(seconds.into());
    let kinds = [Idle::Absent, Idle::NearMiss, Idle::None];
    let [absent, near, without] =
        interleave("Idle subscriptions", runs, kinds, async |kind| run(kind, idle, length).await).await?;
    let samples = |runs: &[Figures], figure: fn(&Figures) -> f64| runs.iter().map(figure).collect::<Samples>();
    let line = |name: &str, figure, show: fn(f64) -> String| {
        let [absent, near, without] = [&absent, &near, &without].map(|runs| samples(runs, figure));
        let (first, second) = (absent.against(&without), near.against(&without));
        [name.into(), without.summary(show), absent.summary(show), first, near.summary(show), second]
    };
    let lines = [
        line("Events a second", |run| run.events_a_second, count),
        line("Broker's processor time an event, µs", |run| run.processor_micros_an_event, decimal),
    ];
    let caption = format!(
        "With {} distinct subscriptions that match nothing, for {seconds} s. Runs: {runs}. Opening them took {} s, and \
         each took {} bytes of the broker's memory.",
        count(idle),
        samples(&near, |run| run.subscribing.as_secs_f64()).summary(decimal),
        samples(&near, |run| run.bytes_a_subscription).summary(count),
    );
    Ok(table(
        "Idle subscriptions",
        &caption,
        ["Figure", "Without", "Absent values", "Ratio", "Near misses", "Ratio"],
        lines,
    ))
}

impl fmt::Display for Idle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::None => "none",
            Self::Absent => "absent values",
            Self::NearMiss => "near misses",
        })
    }
}

impl Idle {
    /// Only the first filter ever matches, and only the last event.
    fn filter(self, n: u64) -> String {
        match (self, n % 2) {
            (Self::Absent, 0) if n > 0 => format!("tenant = {} AND status = 'open'", TENANTS + n),
            (Self::Absent, 1) => format!("symbol = 'T{}' AND price > {n}", n / 2 % SYMBOLS),
            (_, 0) => format!("tenant = {n} AND status = 'late'"),
            _ => format!("symbol = 'S{}' AND price > {}", n / 2 % SYMBOLS, PRICE_LIMIT + n),
        }
    }
}

async fn run(kind: Idle, idle: u32, length: Duration) -> Result<Figures> {
    let idle = if kind == Idle::None { 0 } else { idle };
    let (mut broker, client) = orders::broker().await?;
    let (began, memory) = (Instant::now(), broker.process().peak_rss_bytes());
    let (_listeners, mut heard) = listen(&broker.url(), kind, idle).await?;
    let (subscribing, memory) = (began.elapsed(), broker.process().peak_rss_bytes() - memory);

    let mut reader = Client::connect(&broker.url()).await?.subscribe(TYPE).open::<Order>().await?;
    let reading = tokio::spawn(async move {
        let mut received = 0;
        while let id = reader.try_next().await?.context("the subscription ended")?.data.id
            && id != LAST
        {
            ensure!(id == received, "expected event {received}, got {id}");
            received += 1;
        }
        Ok(received)
    });
    let (began, processor) = (Instant::now(), orders::processor_time(&mut broker)?);
    let published = publish(&client, length).await?;
    ensure!(reading.await?? == published, "not all of {published} events arrived");
    if idle > 0 {
        ensure!(heard.recv().await == Some((0, Some(LAST))), "an idle subscription failed, or got the wrong event");
    }
    let (time, processor) = (began.elapsed(), orders::processor_time(&mut broker)? - processor);
    ensure!(heard.is_empty(), "an idle subscription failed, or got an event");
    Ok(Figures {
        events_a_second: published as f64 / time.as_secs_f64(),
        processor_micros_an_event: processor.as_secs_f64() * 1e6 / published as f64,
        subscribing,
        bytes_a_subscription: memory as f64 / f64::from(idle.max(1)),
    })
}

/// Opens the idle subscriptions and keeps reading them. Each tells its number and the id of its first event, if any.
async fn listen(
    url: &str,
    kind: Idle,
    idle: u32,
) -> Result<(JoinSet<()>, mpsc::UnboundedReceiver<(u64, Option<u64>)>)> {
    let (client, mut listeners) = (Client::connect(url).await?, JoinSet::new());
    let (tell, heard) = mpsc::unbounded_channel();
    let open = |n| {
        let opening = client.subscribe(TYPE).filter(kind.filter(n)).open::<Order>();
        async move { opening.await.map(|subscription| (n, subscription)) }
    };
    let mut opened = stream::iter(0..u64::from(idle)).map(open).buffer_unordered(SUBSCRIBES_IN_FLIGHT);
    while let Some((n, mut subscription)) = opened.try_next().await? {
        let tell = tell.clone();
        listeners.spawn(async move {
            let _ = tell.send((n, subscription.try_next().await.ok().flatten().map(|event| event.data.id)));
        });
    }
    Ok((listeners, heard))
}

/// Publishes for so long, then the last event. Gives the number of events before that one.
async fn publish(client: &Client, length: Duration) -> Result<u64> {
    let (publisher, began) = (client.publisher(TYPE), Instant::now());
    let firsts = (0..).step_by(BATCH_EVENTS as usize).take_while(|_| began.elapsed() < length);
    let sent = stream::iter(firsts)
        .map(async |first| anyhow::Ok(publisher.send(orders::batch(first..first + BATCH_EVENTS)?).await?.count))
        .buffered(PUBLISHES_IN_FLIGHT);
    let published = sent.try_fold(0, async |sum, count| Ok(sum + count)).await?;
    publisher.publish(&json!({"id": LAST, "tenant": 0, "status": "late"})).await?;
    Ok(published)
}
