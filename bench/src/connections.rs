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
use tidings_client::{Client, EventType, Options, Subscription, transport::Answer};
use tidings_tests::{Broker, Run, in_time};
use tokio::io::BufReader;
use tokio::net::TcpStream;
use tokio::task::JoinHandle;

use crate::orders::Order;
use crate::quotes::{Load, TYPE};
use crate::report::{count, decimal, table};
use crate::samples::{Samples, interleave};
use crate::{bare, usage};

const OPENED_AT_ONCE: usize = 64;
/// What the broker keeps for itself, with some to spare.
const OTHER_DESCRIPTORS: u64 = 4096;

#[derive(Clone, Copy, PartialEq)]
enum Protocol {
    Native,
    Tls,
    ServerSent,
    Bare,
}

enum Receiver {
    Native(Box<Subscription<Order>>),
    ServerSent(Answer),
    Bare(BufReader<TcpStream>),
}

/// The id of each event that a connection got, and when.
type Arrivals = Vec<(u64, Instant)>;

struct Figures {
    milliseconds: Samples,
    matches: f64,
    kilobytes_when_open: f64,
    kilobytes_at_peak: f64,
    server_micros: f64,
    load_micros: f64,
}

/// Measures each protocol, and returns the table.
pub async fn measure(runs: u32, seconds: u32, connections: u32, rate: u32) -> Result<String> {
    let load = Load::new(connections.into(), rate.into(), seconds.into());
    allow_descriptors(load.connections())?;
    let protocols = [Protocol::Native, Protocol::Tls, Protocol::ServerSent, Protocol::Bare];
    let results = interleave("Connections", runs, protocols, async |protocol| match protocol {
        Protocol::Bare => run_bare(load).await,
        _ => run(protocol, load).await,
    });
    let results = results.await?;

    let line = |name: &str, figure: fn(&Figures) -> f64| {
        let samples = results.each_ref().map(|runs| runs.iter().map(figure).collect::<Samples>());
        let [native, tls, sent, bare] = samples.each_ref().map(|samples| samples.summary(decimal));
        let ratio = if name.starts_with("Memory") { String::new() } else { samples[0].against(&samples[3]) };
        [name.into(), native, tls, sent, bare, ratio]
    };
    let lines = [
        line("p50, ms", |run| run.milliseconds.percentile(50)),
        line("p99, ms", |run| run.milliseconds.percentile(99)),
        line("Memory a connection once open, KB", |run| run.kilobytes_when_open),
        line("Memory a connection at the peak, KB", |run| run.kilobytes_at_peak),
        line("Server's processor time a delivery, µs", |run| run.server_micros),
        line("Load's processor time a delivery, µs", |run| run.load_micros),
    ];
    let caption = format!(
        "{} connections with distinct filters, and {} events/s for {seconds} s with {:.1} matches each. Runs: {runs}. \
         Lower is better.",
        count(load.connections() as f64),
        count(rate),
        results[0][0].matches,
    );
    let [native, tls, sent, bare] = protocols.map(|protocol| protocol.to_string());
    let header = ["Figure", &native, &tls, &sent, &bare, "The first against the last"];
    Ok(table(&format!("Many connections: {} events/s", count(rate)), &caption, header, lines))
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Native => "Rust client",
            Self::Tls => "Rust client over TLS",
            Self::ServerSent => "Server-sent events",
            Self::Bare => "Bare sockets",
        })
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
                Self::Bare(socket) => arrivals.push((bare::receive(socket).await?, Instant::now())),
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
    let pid = broker.process().pid();
    let client = || Client::unconnected([&url], options.clone());
    client()?.advertise(EventType::parse(TYPE, "id bigint, symbol text, price int", &[])?).send().await?;
    // The source exists, as it would on a broker that is in use. No filter selects this event.
    client()?.publisher(TYPE).publish(&serde_json::json!({"id": -1})).await?;

    let open = async |connection| Receiver::open(protocol, client()?, load.filter(connection)).await;
    let publisher = client()?;
    time(load, pid, open, async |began| {
        // On a thread of its own, the publisher does not queue behind the receivers.
        let publishing = tokio::task::spawn_blocking(move || {
            tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(load.publish(publisher, began))
        });
        publishing.await?
    })
    .await
}

async fn run_bare(load: Load) -> Result<Figures> {
    let sender = bare::Sender::start(load).await?;
    let open = async |connection| Ok(Receiver::Bare(sender.connect(connection).await?));
    time(load, sender.pid(), open, async |began| sender.begin(began).await).await
}

/// Opens every connection to the server with this process id, has the load published, and checks what arrives.
async fn time(
    load: Load,
    pid: u32,
    open: impl AsyncFn(u64) -> Result<Receiver>,
    publish: impl AsyncFnOnce(Instant) -> Result<()>,
) -> Result<Figures> {
    let (expected, before, own) = (load.expected(), usage::resident_megabytes(pid)?, std::process::id());
    let kilobytes_each = |megabytes: f64| (megabytes - before) * 1000.0 / load.connections() as f64;
    let opened = stream::iter((0..).zip(&expected))
        .map(async |(connection, ids)| anyhow::Ok(tokio::spawn(open(connection).await?.take(ids.len()))));
    let receivers: Vec<JoinHandle<_>> = opened.buffered(OPENED_AT_ONCE).try_collect().await?;
    let kilobytes_when_open = kilobytes_each(usage::resident_megabytes(pid)?);

    let times = (usage::processor_time(pid)?, usage::processor_time(own)?);
    let began = Instant::now() + Duration::from_millis(100);
    publish(began).await?;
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
    let timed = arrivals().filter(|(id, _)| load.is_timed(*id));
    let deliveries = arrivals().count() as f64;
    Ok(Figures {
        milliseconds: timed.map(|(id, at)| (*at - (began + load.due(*id))).as_secs_f64() * 1000.0).collect(),
        matches: deliveries / load.events as f64,
        kilobytes_when_open,
        kilobytes_at_peak,
        server_micros: times.0.as_secs_f64() * 1e6 / deliveries,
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
