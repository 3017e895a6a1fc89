//! What each unit of work costs when there are ten times the events, types, sources or rules.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use tidings_client::{Client, EventType, Start, Until};
use tidings_tests::{Adapter, Broker, Database, in_time};

use crate::notes::{self, ATTRIBUTES, NAME, Sequence, race};
use crate::orders::{BATCH_EVENTS, Order};
use crate::report::{count, decimal, table};
use crate::samples::{Samples, interleave};
use crate::{server, usage};

const FACTOR: u32 = 10;
/// Types or sources that are dealt with at once.
const AT_ONCE: usize = 16;
/// Single events that are timed once all types, sources or rules are there.
const PINGS: u64 = 100;

/// The smaller of the two sizes of each kind.
#[derive(Clone, Copy, clap::Args)]
pub struct Sizes {
    /// Events in the smaller log, which growth compares with one of ten times as many
    #[arg(long, value_name = "N", default_value_t = 1_000_000, value_parser = clap::value_parser!(u32).range(1..=100_000_000))]
    growth_events: u32,
    /// Likewise for types
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    growth_types: u32,
    /// Likewise for the sources of one type
    #[arg(long, value_name = "N", default_value_t = 300, value_parser = clap::value_parser!(u32).range(1..=10_000))]
    growth_sources: u32,
    /// Likewise for rules, each on a table of its own
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..=10_000))]
    growth_rules: u32,
}

/// Each with its name, in the same order at either size.
type Figures = Vec<(&'static str, f64)>;

/// Measures each kind at both sizes, and returns the table.
pub async fn measure(runs: u32, sizes: Sizes) -> Result<String> {
    let lines = [
        compare("Events", runs, sizes.growth_events, events).await?,
        compare("Types", runs, sizes.growth_types, types).await?,
        compare("Sources", runs, sizes.growth_sources, sources).await?,
        compare("Rules", runs, sizes.growth_rules, rules).await?,
    ];
    let caption = format!("Runs: {runs}. A time whose ratio is near 1 grows as the work does.");
    Ok(table("Ten times as much", &caption, ["N", "Figure", "At N", "At 10 N", "Ratio"], lines.concat()))
}

async fn compare(
    kind: &str,
    runs: u32,
    size: u32,
    run: impl AsyncFn(u64) -> Result<Figures>,
) -> Result<Vec<[String; 5]>> {
    let results = interleave(kind, runs, [size, FACTOR * size], async |size| run(size.into()).await).await?;
    let line = |(index, (name, _)): (usize, &(&str, f64))| {
        let [small, large] = results.each_ref().map(|runs| runs.iter().map(|run| run[index].1).collect::<Samples>());
        let size = format!("{} {}", count(size), kind.to_lowercase());
        [size, name.to_string(), small.summary(decimal), large.summary(decimal), large.against(&small)]
    };
    Ok(results[0][0].iter().enumerate().map(line).collect())
}

async fn events(events: u64) -> Result<Figures> {
    let (mut broker, client) = notes::broker(&[], &[]).await?;
    let live = notes::pass(&broker, &client, events, BATCH_EVENTS).await?;
    let began = Instant::now();
    Sequence::default().read(&mut client.subscribe(NAME).from(Start::Oldest).open().await?, events).await?;
    let replay = began.elapsed();
    Ok(vec![
        ("Publishing and delivering one, µs", milliseconds(live, events) * 1000.0),
        ("Replaying one, µs", milliseconds(replay, events) * 1000.0),
        ("The log, MB", client.sources().await?.iter().map(|source| source.bytes as f64 / 1e6).sum()),
        peak(&mut broker)?,
    ])
}

async fn types(types: u64) -> Result<Figures> {
    let (mut broker, client) = notes::broker(&[], &[]).await?;
    let making = each(types, async |n| {
        client.advertise(EventType::parse(&format!("t{n}"), ATTRIBUTES, &[])?).send().await?;
        notes::send(&client.publisher(&format!("t{n}")), n..n + 1).await
    });
    let making = making.await?;
    let using = each(types, async |n| {
        let mut events = client.subscribe(&format!("t{n}")).open().await?;
        notes::send(&client.publisher(&format!("t{n}")), types + n..types + n + 1).await?;
        Sequence::from(types + n).read(&mut events, types + n + 1).await
    });
    Ok(vec![
        ("Advertising one, with its first event, ms", making),
        ("Subscribing to one, and passing an event, ms", using.await?),
        peak(&mut broker)?,
    ])
}

async fn sources(sources: u64) -> Result<Figures> {
    let (mut broker, client) = notes::broker(&[], &[]).await?;
    let publisher = |n| client.publisher(NAME).source(&format!("s{n}"));
    let mut live = client.subscribe(NAME).open::<Order>().await?;
    let began = Instant::now();
    let arrived = (&mut live).take(sources as usize).map_ok(|event| event.data.id).try_collect();
    let making = each(sources, async |n| notes::send(&publisher(n), n..n + 1).await);
    let (_, arrived) = tokio::try_join!(making, async { Ok(arrived.await?) })?;
    let making = milliseconds(began.elapsed(), sources);
    each_once(arrived, sources)?;

    let began = Instant::now();
    let replay = client.subscribe(NAME).from(Start::Oldest).until(Until::Now).open::<Order>().await?;
    each_once(replay.map_ok(|event| event.data.id).try_collect().await?, sources)?;
    let replay = milliseconds(began.elapsed(), sources);

    let publishers: Vec<_> = (0..PINGS).map(|id| publisher(id * 7919 % sources)).collect();
    let publishing = async move {
        for (id, publisher) in (0..).zip(publishers) {
            notes::send(&publisher, id..id + 1).await?;
        }
        Ok(())
    };
    let receiving =
        async move { each_once(live.take(PINGS as usize).map_ok(|event| event.data.id).try_collect().await?, PINGS) };
    Ok(vec![
        ("Beginning one, with its first event delivered, ms", making),
        ("Replaying one, ms", replay),
        ("Passing a later event, ms", milliseconds(race(publishing, receiving).await?, PINGS)),
        peak(&mut broker)?,
    ])
}

async fn rules(rules: u64) -> Result<Figures> {
    let database = Database::private_with(server::settings()).await;
    database.install().await;
    let writer = database.connect().await;
    for n in 0..rules {
        writer.batch_execute(&format!("CREATE TABLE t{n} (id bigint)")).await?;
    }
    let mut broker = Broker::start();
    let _adapter = Adapter::start(&database, &broker);
    let client = Client::connect(&broker.url()).await?;
    let subscribe =
        |n| in_time("the type is advertised", client.subscribe(&format!("t{n}")).wait(true).open::<Order>());

    let began = Instant::now();
    for n in 0..rules {
        let rule = format!(
            "SELECT tidings.notify_when(type => 't{n}', relation => 't{n}', event => 'AFTER INSERT',
                 condition => 'NEW.id >= 0', source => 'SELECT NEW.id')"
        );
        writer.batch_execute(&rule).await?;
    }
    subscribe(rules - 1).await?;
    let making = milliseconds(began.elapsed(), rules);

    let mut subscriptions: Vec<_> = stream::iter(0..rules).then(subscribe).try_collect().await?;
    let mut ping = async |table: u64, id: u64| {
        writer.batch_execute(&format!("INSERT INTO t{table} VALUES ({id})")).await?;
        let event = in_time("the row arrives", subscriptions[table as usize].try_next()).await?;
        ensure!(event.context("the subscription ended")?.data.id == id, "table t{table} gave the wrong row");
        Ok(())
    };
    let began = Instant::now();
    for table in 0..rules {
        ping(table, table).await?;
    }
    let (first, began) = (milliseconds(began.elapsed(), rules), Instant::now());
    for id in rules..rules + PINGS {
        ping(0, id).await?;
    }
    Ok(vec![
        ("Making one, until it is advertised, ms", making),
        ("Its first row, from commit to subscriber, ms", first),
        ("A later row, ms", milliseconds(began.elapsed(), PINGS)),
        peak(&mut broker)?,
    ])
}

/// Does the work for each number below `units`, and gives the milliseconds for each.
async fn each(units: u64, work: impl AsyncFn(u64) -> Result<()>) -> Result<f64> {
    let began = Instant::now();
    stream::iter(0..units).map(|n| work(n)).buffer_unordered(AT_ONCE).try_collect::<()>().await?;
    Ok(milliseconds(began.elapsed(), units))
}

/// Sources have no order among them.
fn each_once(mut ids: Vec<u64>, events: u64) -> Result<()> {
    ids.sort_unstable();
    ensure!(ids.into_iter().eq(0..events), "the events that arrived are not those published");
    Ok(())
}

fn milliseconds(time: Duration, units: u64) -> f64 {
    time.as_secs_f64() * 1000.0 / units as f64
}

fn peak(broker: &mut Broker) -> Result<(&'static str, f64)> {
    Ok(("Broker's peak memory, MB", usage::peak_megabytes(broker.process().pid())?))
}
