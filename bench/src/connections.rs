//! Many connections with distinct filters under a steady load: how late their events are, and what each costs.
//!
//! An event's delay runs from when it was due to be sent, so a publisher that is held up hides nothing. Receivers only
//! note ids and times; those are checked once the clock has stopped.

use std::fmt;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tidings_client::{Batch, Client, EventType, Options, Subscription, transport::Answer};
use tidings_tests::{Broker, Run, in_time};

use crate::orders::Order;
use crate::report::{count, decimal, table};
use crate::samples::{Samples, interleave};
use crate::usage;

const TYPE: &str = "Quote";
/// A symbol has a connection for each of this many thresholds, and its prices pass half of them on average.
const THRESHOLDS: u64 = 20;
/// Sent first and checked, but not timed.
const WARM_UP_SECONDS: u64 = 1;
const OPENED_AT_ONCE: usize = 64;
const PUBLISHES_IN_FLIGHT: usize = 1000;
/// What the broker keeps for itself, with some to spare.
const OTHER_DESCRIPTORS: u64 = 4096;

#[derive(Clone, Copy, PartialEq)]
enum Protocol {
    Native,
    Tls,
    ServerSent,
}

#[derive(Clone, Copy)]
struct Load {
    symbols: u64,
    events_a_second: u64,
    events: u64,
}

enum Receiver {
    Native(Box<Subscription<Order>>),
    ServerSent(Answer),
}

/// The id of each event that a connection got, and when.
type Arrivals = Vec<(u64, Instant)>;

struct Figures {
    milliseconds: Samples,
    matches: f64,
    kilobytes_when_open: f64,
    kilobytes_at_peak: f64,
    broker_micros: f64,
    load_micros: f64,
}

/// Measures each protocol, and returns the table.
pub async fn measure(runs: u32, seconds: u32, connections: u32, rate: u32) -> Result<String> {
    let (symbols, events_a_second) = (u64::from(connections).div_ceil(THRESHOLDS), u64::from(rate));
    let load = Load { symbols, events_a_second, events: (WARM_UP_SECONDS + u64::from(seconds)) * events_a_second };
    allow_descriptors(load.connections())?;
    let protocols = [Protocol::Native, Protocol::Tls, Protocol::ServerSent];
    let results = interleave("Connections", runs, protocols, async |protocol| run(protocol, load).await).await?;

    let line = |name: &str, figure: fn(&Figures) -> f64| {
        let [native, tls, sent] = results.each_ref().map(|runs| runs.iter().map(figure).collect::<Samples>());
        [name.into(), native.summary(decimal), tls.summary(decimal), sent.summary(decimal), sent.against(&native)]
    };
    let lines = [
        line("p50, ms", |run| run.milliseconds.percentile(50)),
        line("p99, ms", |run| run.milliseconds.percentile(99)),
        line("Memory a connection once open, KB", |run| run.kilobytes_when_open),
        line("Memory a connection at the peak, KB", |run| run.kilobytes_at_peak),
        line("Broker's processor time a delivery, µs", |run| run.broker_micros),
        line("Load's processor time a delivery, µs", |run| run.load_micros),
    ];
    let caption = format!(
        "{} connections with distinct filters, and {} events/s for {seconds} s with {:.1} matches each. Runs: {runs}. \
         Lower is better.",
        count(load.connections() as f64),
        count(rate),
        results[0][0].matches,
    );
    let [native, tls, sent] = protocols.map(|protocol| protocol.to_string());
    Ok(table("Many connections", &caption, ["Figure", &native, &tls, &sent, "The last against the first"], lines))
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Native => "Rust client",
            Self::Tls => "Rust client over TLS",
            Self::ServerSent => "Server-sent events",
        })
    }
}

impl Load {
    fn connections(self) -> u64 {
        self.symbols * THRESHOLDS
    }

    fn filter(self, connection: u64) -> String {
        format!("symbol = 'S{}' AND price > {}", connection % self.symbols, connection / self.symbols)
    }

    /// An event's symbol and price.
    fn quote(self, id: u64) -> (u64, u64) {
        let mut random = fastrand::Rng::with_seed(id);
        (random.u64(..self.symbols), random.u64(..=THRESHOLDS))
    }

    /// The ids that each connection must get.
    fn expected(self) -> Vec<Vec<u64>> {
        let mut expected = vec![Vec::new(); self.connections() as usize];
        for id in 0..self.events {
            let (symbol, price) = self.quote(id);
            (0..price).for_each(|threshold| expected[(threshold * self.symbols + symbol) as usize].push(id));
        }
        expected
    }

    /// How long after the start an event is to be sent. Those of one millisecond go together.
    fn due(self, id: u64) -> Duration {
        Duration::from_millis(id * 1000 / self.events_a_second)
    }

    async fn publish(self, client: Client, began: Instant) -> Result<()> {
        let (publisher, ids) = (client.publisher(TYPE), Vec::from_iter(0..self.events));
        let batches = stream::iter(ids.chunk_by(|a, b| self.due(*a) == self.due(*b))).then(async |ids| {
            tokio::time::sleep_until((began + self.due(ids[0])).into()).await;
            ids
        });
        let sent = batches.map(async |ids| {
            let mut batch = Batch::new();
            for id in ids {
                let (symbol, price) = self.quote(*id);
                batch.push_json(format!(r#"{{"id":{id},"symbol":"S{symbol}","price":{price}}}"#).as_bytes(), None)?;
            }
            anyhow::Ok(publisher.send(batch).await.map(drop)?)
        });
        sent.buffered(PUBLISHES_IN_FLIGHT).try_collect().await
    }
}

impl Receiver {
    async fn open(protocol: Protocol, client: Client, filter: String) -> Result<Self> {
        if protocol != Protocol::ServerSent {
            return Ok(Self::Native(client.subscribe(TYPE).filter(filter).open().await?.into()));
        }
        let filter: String = filter.bytes().map(|byte| format!("%{byte:02X}")).collect();
        let answer = client.http_stream("GET", &format!("/v1/types/{TYPE}/events?filter={filter}"), None).await?;
        ensure!(answer.status() == 200, "the broker answered {}", answer.status());
        Ok(Self::ServerSent(answer))
    }

    /// Takes so many events. It is given back, so that no connection closes while others are timed.
    async fn take(mut self, events: usize) -> Result<(Self, Arrivals)> {
        let (mut arrivals, mut text) = (Vec::with_capacity(events), String::new());
        while arrivals.len() < events {
            match &mut self {
                Self::Native(subscription) => {
                    let event = subscription.try_next().await?.context("the subscription ended")?;
                    arrivals.push((event.data.id, Instant::now()));
                }
                Self::ServerSent(answer) => {
                    text += str::from_utf8(&answer.chunk().await?.context("the stream ended")?)?;
                    let (whole, now) = (text.rfind('\n').map_or(0, |at| at + 1), Instant::now());
                    for rest in text[..whole].split(r#""data":{"id":"#).skip(1) {
                        arrivals.push((rest.split(',').next().unwrap_or_default().parse()?, now));
                    }
                    text.drain(..whole);
                }
            }
        }
        Ok((self, arrivals))
    }
}

async fn run(protocol: Protocol, load: Load) -> Result<Figures> {
    let folder = tempfile::tempdir()?;
    let (mut broker, url, options) = start(protocol, folder.path())?;
    let (pid, own) = (broker.process().pid(), std::process::id());
    let client = || Client::unconnected([&url], options.clone());
    client()?.advertise(EventType::parse(TYPE, "id bigint, symbol text, price int", &[])?).send().await?;
    // The source exists, as it would on a broker that is in use. No filter selects this event.
    client()?.publisher(TYPE).publish(&serde_json::json!({"id": -1})).await?;

    let (expected, before) = (load.expected(), usage::resident_megabytes(pid)?);
    let kilobytes_each = |megabytes: f64| (megabytes - before) * 1000.0 / load.connections() as f64;
    let opened = stream::iter((0..).zip(&expected)).map(async |(connection, ids)| {
        let receiver = Receiver::open(protocol, client()?, load.filter(connection)).await?;
        anyhow::Ok(vec![tokio::spawn(receiver.take(ids.len()))])
    });
    let receivers = opened.buffered(OPENED_AT_ONCE).try_concat().await?;
    let kilobytes_when_open = kilobytes_each(usage::resident_megabytes(pid)?);

    let (publisher, times) = (client()?, (usage::processor_time(pid)?, usage::processor_time(own)?));
    let began = Instant::now() + Duration::from_millis(100);
    // On a thread of its own, the publisher does not queue behind the receivers.
    let publishing = tokio::task::spawn_blocking(move || {
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(load.publish(publisher, began))
    });
    publishing.await??;
    let mut received = Vec::new();
    for receiver in receivers {
        received.push(in_time("a connection has its events", receiver).await??);
    }
    let times = (usage::processor_time(pid)? - times.0, usage::processor_time(own)? - times.1);
    let kilobytes_at_peak = kilobytes_each(usage::peak_megabytes(pid)?);

    for (connection, ((_, arrivals), ids)) in (0..).zip(received.iter().zip(&expected)) {
        ensure!(arrivals.iter().map(|(id, _)| id).eq(ids), "{} gave the wrong events", load.filter(connection));
    }
    let arrivals = || received.iter().flat_map(|(_, arrivals)| arrivals);
    let timed = arrivals().filter(|(id, _)| *id >= WARM_UP_SECONDS * load.events_a_second);
    let deliveries = arrivals().count() as f64;
    Ok(Figures {
        milliseconds: timed.map(|(id, at)| (*at - (began + load.due(*id))).as_secs_f64() * 1000.0).collect(),
        matches: deliveries / load.events as f64,
        kilobytes_when_open,
        kilobytes_at_peak,
        broker_micros: times.0.as_secs_f64() * 1e6 / deliveries,
        load_micros: times.1.as_secs_f64() * 1e6 / deliveries,
    })
}

/// A broker, and how to reach it. Its certificate, if it has one, is made in `folder`.
fn start(protocol: Protocol, folder: &Path) -> Result<(Broker, String, Options)> {
    if protocol != Protocol::Tls {
        let broker = Broker::start();
        let url = broker.url();
        return Ok((broker, url, Options::new()));
    }
    let [certificate, key] = ["broker.crt", "broker.key"].map(|name| folder.join(name).display().to_string());
    Run::program("openssl")
        .args(&["req", "-x509", "-days", "2", "-nodes", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"])
        .args(&["-subj", "/CN=bench", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", &key, "-out", &certificate])
        .run()
        .success();
    let broker = Broker::start_with(&["--tls-cert", &certificate, "--tls-key", &key]);
    let url = format!("https://{}", broker.address());
    Ok((broker, url, Options::new().ca_file(certificate)?))
}

fn allow_descriptors(connections: u64) -> Result<()> {
    let ((soft, hard), needed) = (getrlimit(Resource::RLIMIT_NOFILE)?, connections + OTHER_DESCRIPTORS);
    ensure!(needed <= hard, "{connections} connections need {needed} open files, and `ulimit -Hn` allows {hard}");
    Ok(setrlimit(Resource::RLIMIT_NOFILE, soft.max(needed), hard)?)
}
